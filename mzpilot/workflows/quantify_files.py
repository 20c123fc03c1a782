"""`mzpilot quantify`: from tables of PSMs and run folders to tables of fold changes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from mzpilot.callbacks import Progress, no_progress
from mzpilot.chemistry.kits import KITS
from mzpilot.chemistry.modifications import MODIFICATIONS
from mzpilot.chemistry.spellings import MAXQUANT_CODES
from mzpilot.domain.findings import Alert
from mzpilot.domain.reporters import ReporterTable
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.quant import QuantSettings
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.files import names_a_file
from mzpilot.formats.lot import read_lot_sheet
from mzpilot.formats.output import write_table
from mzpilot.formats.overwriting import protect_inputs
from mzpilot.formats.reporter_exports import is_psm_header, read_export
from mzpilot.formats.samples import read_sample_sheet
from mzpilot.formats.tables import column_key, read_rows
from mzpilot.formats.wide_tables import WideTable
from mzpilot.workflows.floors import above_floors
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.msstats import msstats_table
from mzpilot.workflows.plexes import Mix, join_runs
from mzpilot.workflows.protein_changes import Changes, protein_changes
from mzpilot.workflows.quantify import reporter_tables
from mzpilot.workflows.run_folders import PSMS, SCANS, read_evidence, run_folders

_SIGNIFICANT_Q = 0.05
_LIST_HEADERS = ("protein", "proteins", "accession", "name")


@dataclass(frozen=True)
class Quantification:
    proteins: pl.DataFrame
    modified: pl.DataFrame | None
    mixes: list[Mix]
    notes: list[str]

    def summary(self) -> str:
        table = self.proteins
        changed = table.filter(pl.col("q_value") < _SIGNIFICANT_Q)["protein"].n_unique()
        references = ", ".join(table["reference"].unique(maintain_order=True))
        text = (
            f"{counted(table['protein'].n_unique(), 'protein')} against {references}; "
            f"{counted(changed, 'changes', 'change')} at q < 0.05."
        )
        if (table["p_value_basis"] == "technical only").all():
            text += " The p-values cover measurement error only, not variation between biological replicates."
        return text if len(table) else "No proteins, since all PSMs are of modified peptides."


def protein_names(entries: Sequence[str]) -> tuple[str, ...]:
    """Each entry is a file with a protein a line, or names with commas between them."""
    names: list[str] = []
    for entry in entries:
        if names_a_file(entry):
            listed = [
                cells[0] for _, cells in read_rows(Path(entry)) if column_key(cells[0]) not in _LIST_HEADERS
            ]
            if not listed:
                raise UserError(f"{entry} lists no protein. Write one on each line.")
            names += listed
        else:
            names += filter(None, re.split(r"[,\s]+", entry))
    return tuple(names)


def _read(
    paths: Sequence[Path], quant: QuantSettings, notes: list[str], on_file: Callable[[], None]
) -> list[ReporterTable]:
    tables: list[ReporterTable] = []
    evidence, kit = [], KITS.get(quant.tags)
    for path in paths:
        folders = run_folders(path)
        evidence += [read_evidence(folder, kit) for folder in folders]
        if not folders:
            export = read_export(WideTable(path, is_psm_header), kit, uncorrected=bool(quant.lot))
            tables += export.tables
            count = sum(len(table.psms) for table in export.tables)
            left_out = "".join(f"; left out {count:,} {reason}" for reason, count in export.left_out.items())
            notes.append(f"{path}, read as {export.program}: {counted(count, 'PSM')}{left_out}.")
        on_file()
    if evidence:
        tables += reporter_tables(evidence)[0]
        notes.append(f"Read the runs {', '.join(run.run for run in evidence)}.")
    return tables


def _distinct(tables: Sequence[ReporterTable], notes: list[str]) -> list[ReporterTable]:
    """The same PSMs given twice would look like twice the evidence."""
    first: dict[tuple, ReporterTable] = {}
    for table in tables:
        kept = first.setdefault((len(table.psms), table.psms.select(table.channels).hash_rows().sum()), table)
        if kept is not table:
            notes.append(f"{table.run} has the same reporter values as {kept.run}, and is counted once.")
    return list(first.values())


def _split_modified(tables: Sequence[ReporterTable], name: str) -> list[ReporterTable]:
    """PSMs with the modification, by its name or its mass, leave their protein's evidence."""
    known = next((each for key, each in MODIFICATIONS.items() if key.casefold() == name.casefold()), None)
    marks = [name]
    if known:
        marks += [f"{known.mass:.4f}"[:-1], f"({MAXQUANT_CODES.get(known.name, known.name)})"]
    has_it = pl.col("peptide").str.contains_any(marks, ascii_case_insensitive=True)
    if known and known.name == "Phospho":
        has_it |= pl.col("peptide").str.contains(r"^[^ .]*p[STY]") & ~pl.col("peptide").str.contains(" ")
    modified = [replace(table, psms=table.psms.filter(has_it), is_enriched=True) for table in tables]
    if not any(len(table.psms) for table in modified):
        raise UserError(
            f"No peptide has the modification {name!r}. Write it as the table does, such as Phospho."
        )
    return [*(replace(table, psms=table.psms.filter(~has_it)) for table in tables), *modified]


def _plex_by_plex(mixes: Sequence[Mix], inputs: Inputs, alerts: list[Alert]) -> Changes:
    results = {
        name: protein_changes([mix for mix in mixes if mix.name == name], inputs, alerts)
        for name in dict.fromkeys(mix.name for mix in mixes)
    }
    proteins = [each.proteins.with_columns(plex=pl.lit(name)) for name, each in results.items()]
    modified = [
        each.modified.with_columns(plex=pl.lit(name))
        for name, each in results.items()
        if each.modified is not None
    ]
    return Changes(pl.concat(proteins), pl.concat(modified) if modified else None)


def _check_conditions(mixes: Sequence[Mix], changes: Changes, alerts: Sequence[Alert]) -> None:
    unmet = next((alert.message for alert in alerts if alert.code == "contrast"), None)
    if not len(changes.proteins) and (changes.modified is None or not len(changes.modified)):
        conditions = dict.fromkeys(sample.condition for mix in mixes for sample in mix.samples.values())
        raise UserError(
            f"{unmet or 'There is nothing to compare.'} The conditions with signal are: "
            f"{', '.join(conditions)}. Check the sample sheet, --reference and --contrast."
        )


def quantify_files(
    paths: Sequence[Path],
    quant: QuantSettings | None = None,
    *,
    enriched: Sequence[Path] = (),
    modification: str | None = None,
    on_progress: Progress = no_progress,
) -> Quantification:
    """`paths` are tables of PSMs, or the daemon's folders. `enriched` are those of modified peptides.

    `modification` takes the peptides that have it, in `paths` too, as modified.
    """
    quant = quant or QuantSettings()
    quant.check()
    samples = read_sample_sheet(Path(quant.samples)) if quant.samples else None
    inputs = Inputs(
        Settings(quant=quant), samples=samples, lot=read_lot_sheet(Path(quant.lot)) if quant.lot else None
    )
    notes: list[str] = []
    steps = iter(range(1, len(paths) + len(enriched) + 1))

    def on_file() -> None:
        on_progress(next(steps), len(paths) + len(enriched) + 1)

    tables = _read(paths, quant, notes, on_file)
    tables += [replace(table, is_enriched=True) for table in _read(enriched, quant, notes, on_file)]
    alerts: list[Alert] = []
    tables = above_floors(_distinct(tables, notes), quant, alerts)
    mixes = join_runs(_split_modified(tables, modification) if modification else tables, inputs, alerts)
    if fault := next((alert for alert in alerts if alert.severity == "fault"), None):
        raise UserError(fault.message)
    if not mixes:
        notes += [alert.message for alert in alerts]
        raise UserError(
            " ".join([*notes, "No accepted PSM has reporter ions in two channels that hold samples."])
        )
    has_design = samples or all(table.samples for table in tables)
    fractions = max(Counter((table.plex, table.is_enriched) for table in tables).values())
    if not has_design and fractions > 1:
        notes.append(f"{fractions} runs are taken as fractions of one plex. If they are not, give --samples.")
    if not has_design and len({mix.name for mix in mixes}) > 1:
        notes.append(
            "Without --samples nothing links the plexes, so each has its own rows; see the column 'plex'."
        )
        changes = _plex_by_plex(mixes, inputs, alerts)
    else:
        changes = protein_changes(mixes, inputs, alerts)
    _check_conditions(mixes, changes, alerts)
    notes += dict.fromkeys(alert.summary() for alert in alerts)
    if not inputs.lot:
        notes.append(
            "No --lot was given, so tag impurities are corrected only if the table's program did so."
        )
    return Quantification(changes.proteins, changes.modified, mixes, notes)


def output_paths(out: Path, inputs: Sequence[Path | None], quant: QuantSettings) -> list[Path]:
    """For proteins, MSstatsTMT and modified peptides. Raises `UserError` if one of them is an input."""
    folders = [folder for path in filter(None, inputs) for folder in run_folders(path)]
    tables = [folder / name for folder in folders for name in (PSMS, SCANS)]
    protected = [*inputs, *tables, *(Path(name) for name in (quant.samples, quant.lot) if name)]
    protect_inputs([out], protected)
    beside = [out.with_name(f"{out.stem}.{ending}.tsv") for ending in ("msstats_tmt", "modified")]
    protect_inputs(beside, protected)
    return [out, *beside]


def write_quantification(result: Quantification, paths: Sequence[Path]) -> list[Path]:
    """`paths` are those of `output_paths`. Returns the ones written."""
    tables = result.proteins, msstats_table(result.mixes), result.modified
    written = {path: table for path, table in zip(paths, tables, strict=True) if table is not None}
    for path, table in written.items():
        write_table(table, path)
    return list(written)
