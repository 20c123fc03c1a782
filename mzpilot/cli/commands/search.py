"""`mzpilot search`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from mzpilot.cli.options import SearchFlags
from mzpilot.cli.terminal import note, progress, say
from mzpilot.errors import UserError


def search(
    spectra: Path,
    /,
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    flags: SearchFlags | None = None,
) -> None:
    """Identify the peptides in a file, with the daemon's engine.

    Parameters
    ----------
    spectra
        An mzML, MGF or MS2 file, plain or gzipped.
    out
        The table of matches to write.
    """
    from mzpilot.formats.overwriting import protect_inputs
    from mzpilot.formats.spectra import read_spectra

    settings = (flags or SearchFlags()).settings()
    protect_inputs([out], [spectra, Path(settings.search.fasta or spectra)])
    read_spectra(spectra)  # refuses a bad file before the slow imports
    with progress(spectra.name) as on_progress:
        from mzpilot.formats.output import write_table
        from mzpilot.workflows.search_file import search_file

        found = search_file(spectra, settings, on_progress=on_progress)
        write_table(found.psms, out)
    for alert in found.alerts:
        note(alert.summary())
    next_step = " Next, give it to 'mzpilot quantify'." * ("is_labelled" in found.psms.columns)
    say("\n".join([*found.summary, f"Wrote {out}.{next_step}"]))
    if found.damage:
        raise UserError(found.damage)


def register(app: App) -> None:
    app.command(search)
