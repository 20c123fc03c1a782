"""`mzpilot export`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from mzpilot.cli.terminal import note, progress, say
from mzpilot.domain.text import counted


@Parameter(name="*")
@dataclass(kw_only=True)
class ExportFlags:
    template: Path | None = None
    """A table exported from your method editor, whose columns are followed; or your own .meth file."""
    unscheduled: bool = False
    """Ignore the retention times, and monitor everything throughout the run."""
    triggered: bool = False
    """Write a triggered list (vantage, sciex, agilent, agilent12)."""
    primaries: int | None = None
    """Primary transitions of each precursor in a triggered list; by default 2."""
    energies: Literal["auto", "keep", "instrument"] = "auto"
    """auto keeps the assay's collision energies unless they were made for another instrument."""
    run_length_min: float | None = None
    """How long a transition without a time is monitored; by default the list's own length, or 60."""
    window_min: float | None = None
    """The full window of a transition that has a time but no window; by default 4."""
    dwell_ms: float | None = None
    """For lists with a dwell time; by default the list's own, or 20."""
    declustering_v: float | None = None
    """SCIEX's declustering potential; by default the list's own, or 80."""
    model: str | None = None
    """The Thermo model that method XML names, such as OrbitrapAscend."""
    experiment: int | None = None
    """The experiment of the Thermo method to fill, from 0; by default 1, or 0 with --inclusion."""
    inclusion: bool = False
    """In method XML, fill the inclusion filter of a data-dependent method."""


def export(
    assay: Path,
    /,
    *,
    instrument: str,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    flags: ExportFlags | None = None,
    changer: Path | None = None,
    tune_version: str | None = None,
) -> None:
    """Write an assay, or another program's transition list, for an instrument.

    Parameters
    ----------
    assay
        An assay.tsv; a Skyline, OpenSWATH or vendor's list; TraML; or Thermo's method XML.
    instrument
        altis, quantiva, vantage, sciex, agilent, agilent12, waters, shimadzu, bruker, qexactive, exploris,
        astral, tribrid, stellar, skyline, openswath or traml.
    out
        The file to write. A name ending in .xml asks for Thermo's method XML, and .meth for a method.
    changer
        Thermo's XmlMethodChanger.exe, which makes a .meth file; by default it is looked for on the PATH.
    tune_version
        The Tune version to make a .meth file for; by default the latest installed.
    """
    from mzpilot.domain.instruments import find_instrument
    from mzpilot.export.thermo_method import MethodChanger
    from mzpilot.workflows.export import export_file

    choices = {name: value for name, value in asdict(flags or ExportFlags()).items() if value is not None}
    with progress(assay.name):
        done = export_file(assay, instrument, out, MethodChanger(changer, tune_version), **choices)
    for text in done.notes:
        note(text)
    names = ", ".join(map(str, done.paths))
    transitions = (
        f"{counted(done.transitions, 'transition')} of " * find_instrument(instrument).is_triple_quad
    )
    say(f"Wrote {names}: {transitions}{counted(done.precursors, 'precursor')}.")
    say(done.next_step)


def register(app: App) -> None:
    app.command(export)
