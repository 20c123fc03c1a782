"""`mzpilot design`."""

import gc
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from mzpilot.cli.options import expanded, settings_path
from mzpilot.cli.terminal import note, progress, say
from mzpilot.domain.shell import quoted


@Parameter(name="*")
@dataclass(kw_only=True)
class DesignFlags:
    fasta: str | None = None
    """All proteins that may be in the sample. Peptides must be unique among them. --from knows its own."""
    targets: str | None = None
    """Accessions, entry names, gene names or peptides, one a line, the most wanted first."""
    panel: str | None = None
    """A locked panel. Its transitions and normalisers are pinned."""
    instrument: str | None = None
    """Whose list to write, such as altis (the default), sciex or exploris."""
    heavy: bool | None = None
    """Give each peptide a heavy partner: Lys +8, Arg +10."""
    peptides: int | None = None
    """Peptides for each protein; by default 2."""
    transitions: int | None = None
    """Transitions for each peptide; by default 4."""
    fixed_mods: Annotated[list[str] | None, Parameter(name="--fixed-mod")] = None
    """Such as C=45.987721; repeat for more. By default --from's, or carbamidomethyl."""
    library: str | None = None
    """A spectral library: MSP, blib, or an OpenSWATH, DIA-NN or Spectronaut table."""
    pins: Annotated[list[str] | None, Parameter(name="--pin")] = None
    """A peptide that must be used (VEIFYR, "VEIFYR/2 y4 y5", VEIFYR_413.73_598.30), or a file of them."""
    bans: Annotated[list[str] | None, Parameter(name="--ban")] = None
    """A peptide that must not be used, or a file of them."""
    allow_shared: bool | None = None
    """Measure a protein that has no unique peptide together with its relatives."""
    max_hits: int | None = None
    """How many hits --from takes; by default 10."""
    standards: str | None = None
    """Retention standards for every injection: biognosys, prtc or cirt."""
    energies: Annotated[list[str] | None, Parameter(name="--energy")] = None
    """A collision energy: 25 for all, "2=0.034*mz+2.3" for a charge or VEIFYR=17; repeat for more."""
    run_length_min: float | None = None
    """The length of the targeted run; by default 60."""
    peak_width_s: float | None = None
    """A peak's width at its base; by default 30."""
    points_per_peak: int | None = None
    """Cycles across a peak; by default 10."""
    min_dwell_ms: float | None = None
    """The shortest dwell time; by default 20 on a triple quadrupole and 54 on an Orbitrap."""
    max_concurrent: int | None = None
    """A further limit on the transitions (in PRM, precursors) at one time."""
    max_injections: int | None = None
    """The most injections; proteins that do not fit are listed. By default as many as are needed."""
    min_window_min: float | None = None
    """The narrowest window; by default 2."""


_SINGULAR = {"fixed_mods": "fixed-mod", "pins": "pin", "bans": "ban", "energies": "energy"}


def _typed(flags: dict[str, object]) -> str:
    """The command with these flags, to be pasted into any system's shell."""
    words = ["mzpilot", "design"]
    for key, given in flags.items():
        flag = _SINGULAR.get(key, key.replace("_", "-"))
        for value in given if isinstance(given, list) else [given] * (given is not None):
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
                words += [f"--{flag}", quoted(text)]
    return " ".join(words)


def design(
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    experiment: Annotated[Path | None, Parameter(name="--from")] = None,
    calibrate: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    flags: DesignFlags | None = None,
    any_order: bool = False,
    energy_steps: int = 0,
    energy_step_v: float = 2.0,
    config: Path | None = None,
) -> None:
    """Choose peptides and transitions for proteins, and schedule them.

    Parameters
    ----------
    out
        The assay to write. Its page, order list and vendor files go beside it.
    experiment
        An experiment's folder, for its hits, settings and what its runs observed; or quantify's table.
    calibrate
        Unlabelled runs on the targeted gradient: spectra, tables of peptide and rt_min, or output folders.
    any_order
        Fill --max-injections with as many proteins as possible, not with the first in the list.
    energy_steps
        Also write injections that try this many collision energies on either side.
    energy_step_v
        The size of those steps.
    config
        The settings file; by default mzpilot.toml, if this folder has one.
    """
    gc.set_threshold(200_000)  # a design makes many small objects, and no cycles to collect
    from mzpilot.workflows.assays.design import design_assay, design_settings, write_design

    overrides, runs = asdict(flags or DesignFlags()), expanded(calibrate or [])
    others = {"any_order": any_order or None, "config": config, "out": out, "calibrate": calibrate}
    command = _typed({"from": experiment, **overrides, **others})
    settings = design_settings(settings_path(config), overrides, experiment, runs, out)
    with progress("Designing") as on_progress:
        made = design_assay(settings, experiment, runs, on_progress, any_order)
        written = write_design(made, out, settings.export, energy_steps, energy_step_v, command)
    for warning in made.warnings:
        note(warning)
    say("\n".join([*made.summary(), *written]))


def register(app: App) -> None:
    app.command(design)
