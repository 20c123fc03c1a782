"""Protein fold changes from the evidence of one run or of many."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from mzpilot.chemistry.kits import Kit
from mzpilot.domain.findings import Alert
from mzpilot.domain.reporters import ReporterTable
from mzpilot.errors import UserError
from mzpilot.formats.files import remove
from mzpilot.formats.output import write_table
from mzpilot.search.fdr import ACCEPTED_Q
from mzpilot.search.inference import infer_proteins
from mzpilot.workflows.floors import above_floors
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.msstats import msstats_table
from mzpilot.workflows.plexes import Mix, join_runs
from mzpilot.workflows.protein_changes import protein_changes


@dataclass(frozen=True)
class Evidence:
    """One run's share of an experiment."""

    run: str
    kit: Kit | None
    psms: pl.DataFrame  # as `evidence_table` gives them
    scans: int
    acquisition: str = ""  # the same for two runs that are copies of one measurement


@dataclass(frozen=True)
class Quantities:
    changes: pl.DataFrame
    identified: set[str]  # bare sequences, with I written as L
    alerts: list[Alert]
    modified: pl.DataFrame | None = None
    mixes: Sequence[Mix] = field(default=(), repr=False)


def _commonest_kit(evidence: Sequence[Evidence], alerts: list[Alert]) -> list[Evidence]:
    """Without a sample sheet all runs are one plex's fractions, which only those of one kit can be."""
    scans: Counter[Kit] = Counter()
    for run in evidence:
        scans.update({run.kit: run.scans} if run.kit else {})
    if len(scans) < 2:
        return list(evidence)
    ((kit, _),) = scans.most_common(1)
    others = ", ".join(run.run for run in evidence if run.kit and run.kit != kit)
    message = f"Left out of the pooled proteins, for having another kit than {kit.name}: {others}."
    action = "Declare the kit with --tags, or give each plex in --samples."
    alerts.append(Alert("warning", "mixed-kits", message, action))
    return [run for run in evidence if run.kit == kit]


def reporter_tables(evidence: Sequence[Evidence]) -> tuple[list[ReporterTable], set[str]]:
    """The unique PSMs of proteins inferred over all runs at 1% FDR, and all accepted sequences."""
    runs = [run.psms.with_columns(run=number) for number, run in enumerate(evidence)]
    accepted = infer_proteins(pl.concat(runs, how="diagonal_relaxed")).filter(
        pl.col("q_value") <= ACCEPTED_Q, ~pl.col("is_decoy")
    )
    usable = accepted.filter("is_unique", pl.col("protein_q_value") <= ACCEPTED_Q, "can_quantify")
    parts = usable.with_columns(protein="protein_group").partition_by("run", as_dict=True)
    tables = [
        ReporterTable(run.run, run.kit, parts[number,].select(run.psms.columns))
        for number, run in enumerate(evidence)
        if run.kit and (number,) in parts
    ]
    return tables, set(accepted["sequence"].unique().str.replace_all("I", "L"))


def quantify(evidence: Sequence[Evidence], inputs: Inputs) -> Quantities:
    """What stops a run or a contrast from being quantified is an alert, never an error."""
    alerts: list[Alert] = []
    tables, identified = reporter_tables(evidence)
    if not inputs.samples:
        kept = {run.run for run in _commonest_kit(evidence, alerts)}
        tables = [table for table in tables if table.run in kept]
    mixes = join_runs(above_floors(tables, inputs.settings.quant, alerts), inputs, alerts)
    try:
        changes = protein_changes(mixes, inputs, alerts)
    except UserError as error:
        alerts.append(Alert("fault", "not-quantified", f"No fold changes yet. {error}"))
        changes = protein_changes([], inputs, alerts)
    return Quantities(changes.proteins, identified, alerts, changes.modified, mixes)


def write_further_tables(quantities: Quantities, folder: Path) -> None:
    """What goes beside `proteins.tsv`. The MSstatsTMT table is large, so this is for final results only."""
    tables = {"msstats_tmt": msstats_table(quantities.mixes), "modified": quantities.modified}
    for name, table in tables.items():
        path = folder / f"proteins.{name}.tsv"
        if table is None:
            remove(path)
        else:
            write_table(table, path)
