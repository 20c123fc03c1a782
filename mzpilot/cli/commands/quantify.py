"""`mzpilot quantify`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from mzpilot.cli.options import settings_path
from mzpilot.cli.terminal import note, progress, say
from mzpilot.domain.shell import quoted


def quantify(
    psms: list[Path],
    /,
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    samples: str | None = None,
    lot: str | None = None,
    reference: str | None = None,
    contrasts: Annotated[list[str] | None, Parameter(name="--contrast")] = None,
    normalize_to: list[str] | None = None,
    no_normalize: bool = False,
    as_measured: bool = False,
    min_average_sn: float | None = None,
    min_isolation_specificity: float | None = None,
    enriched: list[Path] | None = None,
    modification: str | None = None,
    model: str | None = None,
    covariate: str | None = None,
    tags: str | None = None,
    config: Path | None = None,
) -> None:
    """Estimate protein fold changes from PSMs with TMT or iTRAQ reporters.

    Parameters
    ----------
    psms
        Folders that mzpilot wrote, or PSM tables of Proteome Discoverer, FragPipe, MaxQuant or compMS, or any
        with a protein column and one for each channel.
    out
        The table of fold changes to write. The MSstatsTMT table goes beside it.
    samples
        A table of channel, condition and replicate. Without it each channel is a condition.
    lot
        The reagent lot's impurity sheet.
    reference
        The channel or condition that the others are compared with; by default the first.
    contrasts
        A comparison, such as treated:control; repeat for more.
    normalize_to
        Proteins that do not change: names with commas between them, or a file with one a line. By default
        channels are normalised on the unchanged majority.
    no_normalize
        Leave channels as they are, for samples in which most proteins change.
    as_measured
        Do not correct fold changes for co-isolated background.
    min_average_sn
        Leave out PSMs whose reporter signal-to-noise, averaged over the channels, is lower; such as 10.
    min_isolation_specificity
        Leave out PSMs whose precursor is less pure, from 0 to 1; by default 0.5.
    enriched
        PSMs of enriched modified peptides, to compare with their proteins; repeat for more.
    modification
        Such as Phospho: compare the peptides that have it with their proteins.
    model
        background (default), or paper for the model of compMS.
    covariate
        The covariate of the paper's model: ssn (default), isolation-specificity or none.
    tags
        The kit, such as tmt10, if the table's columns do not tell.
    config
        The settings file; by default mzpilot.toml, if this folder has one.
    """
    from mzpilot.formats.files import names_a_file
    from mzpilot.formats.settings_file import load_settings
    from mzpilot.workflows import quantify_files as job

    names = normalize_to or []
    is_off = no_normalize or [name.lower() for name in names] == ["none"]
    overrides = {
        "samples": samples,
        "lot": lot,
        "reference": reference,
        "contrasts": contrasts or (() if reference else None),
        "normalize": False if is_off else True if names else None,
        "normalize_to": () if is_off and not (no_normalize and names) else job.protein_names(names) or None,
        "subtract_background": False if as_measured else None,
        "min_average_sn": min_average_sn,
        "min_isolation_specificity": min_isolation_specificity,
        "model": model,
        "covariate": covariate,
        "tags": tags,
    }
    config = settings_path(config)
    quant = load_settings(config, overrides).quant
    lists = map(Path, filter(names_a_file, names))
    paths = job.output_paths(out, [*psms, *(enriched or ()), *lists, config], quant)
    with progress("Quantifying") as on_progress:
        result = job.quantify_files(
            psms, quant, enriched=enriched or (), modification=modification, on_progress=on_progress
        )
        written = job.write_quantification(result, paths)
    for line in result.notes:
        note(line)
    say(result.summary())
    say(f"Wrote {', '.join(map(str, written))}.")
    say(f"Next: mzpilot design --from {quoted(written[0])} --fasta PROTEINS -o assay.tsv")


def register(app: App) -> None:
    app.command(quantify)
