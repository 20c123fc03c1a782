"""Designing an assay from files, and writing it with all that goes with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mzpilot.callbacks import Progress, no_progress
from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.export import ExportSettings
from mzpilot.errors import UserError
from mzpilot.formats.assay import write_assay
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.files import names_a_file
from mzpilot.formats.overwriting import protect_inputs
from mzpilot.formats.settings_file import load_settings
from mzpilot.formats.targets import read_targets
from mzpilot.reports.assay import write_assay_page
from mzpilot.transitions.evidence import Knowledge
from mzpilot.transitions.injections import energy_steps_assay, scouting_assay
from mzpilot.transitions.plan import Design
from mzpilot.transitions.targets import find_targets
from mzpilot.workflows.assays.evidence import read_calibration
from mzpilot.workflows.assays.files import write_order_list, write_reasons
from mzpilot.workflows.assays.inputs import load_designer
from mzpilot.workflows.assays.lists import ListWriter
from mzpilot.workflows.assays.source import Experiment
from mzpilot.workflows.wanted import read_wanted

_MAX_ENERGY_STEPS = 10


def design_settings(
    config: Path | None,
    overrides: Mapping[str, Any],
    experiment: Path | None,
    calibration: Sequence[Path],
    out: Path | None,
) -> Settings:
    """The settings, with what the experiment knows and any files of pins and bans.

    Refuses an `out` that would replace an input.
    """
    typed = {key: overrides[key] for key in ("pins", "bans") if overrides.get(key)}
    listed = {key: _peptide_lists(values) for key, values in typed.items()}
    settings = load_settings(config, {**overrides, **listed})
    source = Experiment.at(experiment) if experiment else None
    settings = source.completed(settings) if source else settings
    if out:
        names = [settings.search.fasta, settings.assay.targets, settings.assay.panel, settings.assay.library]
        names += [settings.export.template]
        names += [value for values in typed.values() for value in values if names_a_file(value)]
        hits = source.changes if source else None
        DesignFiles(out).check([*calibration, hits, *(Path(name) for name in names if name)])
    return settings


def _peptide_lists(values: Sequence[str]) -> list[str]:
    """Peptides as typed, with the lines of any files among them."""
    return [
        text for value in values for text in (read_targets(Path(value)) if names_a_file(value) else [value])
    ]


def design_assay(
    settings: Settings,
    experiment: Path | None = None,
    calibration: Sequence[Path] = (),
    on_progress: Progress = no_progress,
    any_order: bool = False,
) -> Design:
    """Design for the settings' targets, panel and pins or, without targets and panel, an experiment's hits.

    Parameters
    ----------
    experiment
        A table of changes, or an output folder, whose runs' findings outrank the models.
    calibration
        Unlabelled runs on the targeted gradient: spectra, MRM runs, tables of times, or output folders.
    any_order
        Fill `max_injections` with as many proteins as possible, whatever their places in the list.
    """
    settings.check()
    assay = settings.assay
    if not settings.search.fasta:
        raise UserError("Name the proteins of the sample's organism with --fasta.")
    if not (assay.targets or assay.panel or assay.pins or experiment):
        raise UserError("Say what to measure, with --targets, --from or --panel.")
    if any_order and not assay.max_injections:
        raise UserError("--any-order chooses which proteins to leave out, so it needs --max-injections.")
    source = Experiment.at(experiment) if experiment else None
    wanted = read_wanted(Path(assay.targets)) if assay.targets else []
    proteome = read_fasta(Path(settings.search.fasta))
    designer, targets, notes = load_designer(settings, proteome, find_targets(wanted, proteome))
    hits = source.hits(proteome) if source and not (assay.targets or assay.panel) else []
    if not targets and not hits:
        raise UserError(f"No protein of {experiment} has changed convincingly. Name some with --targets.")
    runs, identified = (source.observations(), source.identified()) if source else ([], set())

    def candidates() -> list[Peptide]:
        first = designer.design(targets, hits=hits)
        considered = (Peptide.parse(verdict[0]) for protein in first.proteins for verdict in protein.verdicts)
        return [*considered, *(row.peptide for row in first.assay)]

    runs += read_calibration(calibration, settings, proteome, on_progress, candidates)
    design = designer.design(targets, Knowledge(runs), identified, hits=hits, any_order=any_order)
    if source:
        unpinned = (row for row in design.assay if "pinned" not in row.evidence)
        notes += source.notes(settings, proteome, any("C" in row.peptide.sequence for row in unpinned))
    if not design.listed:
        raise UserError(" ".join(["No target can be measured.", *design.warnings]))
    if assay.library and not design.count("library"):
        notes.append(f"No chosen peptide is in {assay.library}. Check its organism, and --fixed-mod.")
    if len(hits) > len(design.proteins):
        notes.append(
            f"The clearest {assay.max_hits} of {len(hits):,} hits were taken; --max-hits changes that."
        )
    return replace(design, warnings=[*design.warnings, *notes])


@dataclass(frozen=True)
class DesignFiles:
    """Where a design goes, given the name of its assay."""

    assay: Path

    def beside(self, ending: str) -> Path:
        return self.assay.with_name(f"{self.assay.stem}.{ending}")

    page = property(lambda self: self.beside("html"))
    reasons = property(lambda self: self.beside("reasons.tsv"))
    order = property(lambda self: self.beside("order.tsv"))
    methods = property(lambda self: self.beside("methods"))

    def check(self, inputs: Sequence[Path | None]) -> None:
        if self.assay.is_dir() or self.assay.suffix.lower() not in (".tsv", ".txt", ".tab"):
            raise UserError(
                f"-o {self.assay} must be a file whose name ends in .tsv. Vendors' lists go beside it."
            )
        lists = [path for path in self.methods.glob("*") if path.is_file()]
        protect_inputs([self.assay, self.page, self.reasons, self.order, *lists], inputs)


def write_design(
    design: Design,
    path: Path,
    export: ExportSettings,
    energy_steps: int = 0,
    step_v: float = 2.0,
    command: str = "",
) -> list[str]:
    """Write the assay to `path` and the rest beside it. Gives sentences on those files and the next step.

    `command` is the one that made the design, for the user to repeat after scouting.
    """
    if not 0 <= energy_steps <= _MAX_ENERGY_STEPS or not 0 < step_v <= 20:
        raise UserError(f"--energy-steps goes from 0 to {_MAX_ENERGY_STEPS}, and --energy-step-v up to 20.")
    files, instrument = DesignFiles(path), design.limits.instrument
    scouting = scouting_assay(design) or None
    steps = energy_steps_assay(design, energy_steps, step_v) if energy_steps else None
    writer = ListWriter(instrument, export)
    lists, notes = writer.write(design.assay, files.methods, instrument.name, design.list_choices)
    (scouts, _), (stepped, _) = (
        writer.for_trials().write(assay, files.methods, stem, design.list_choices)
        for stem, assay in (("scouting", scouting), ("energy-steps", steps))
    )
    write_assay(design.assay, path)
    write_order_list(design, files.order)
    write_reasons(design, files.reasons)
    write_assay_page(design, files.page)

    def named(paths: list[Path]) -> str:
        tables = [path for path in paths if path.suffix != ".xml"]
        last = f" to {tables[-1].name}" * (len(tables) > 1)
        return f"{tables[0]}{last}{' (also as .xml)' * export.xml}"

    methods = ", ".join(named(paths) for paths in (lists, scouts, stepped) if paths)
    lines = [*notes, f"Wrote {path}, its page {files.page}, {files.reasons}, {files.order}, {methods}."]
    if stepped:
        lines.append(f"To tune energies, run {named(stepped)} and give the best with --energy PEPTIDE=VOLTS.")
    if scouts:
        lines.append(
            f"Next, for tight windows: order the peptides, run {named(scouts)} on them, and design "
            "again with --calibrate. Any unlabelled run on the same gradient also helps."
        )
        lines += [f"{command} --calibrate SCOUTING.mzML"] * bool(command)
    else:
        lines.append(f"Next: import the list, with a cycle time of {design.limits.cycle_s:.3g} s.")
    return lines
