"""What the runs of one output folder say together: pooled proteins, hits, and the transition list."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from mzpilot.domain.findings import Alert, Change, ExperimentFindings
from mzpilot.domain.observations import Observations
from mzpilot.domain.scan import Scan
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.output import write_table
from mzpilot.transitions.hits import convincing_hits
from mzpilot.workflows.assays.evidence import observations_of_result
from mzpilot.workflows.assays.refresh import AssayKeeper
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.quantify import Evidence, quantify, write_further_tables
from mzpilot.workflows.results import RunResult

_SHOWN_CHANGES = 25


def top_changes(hits: pl.DataFrame) -> list[Change]:
    return [Change(*row) for row in hits.head(_SHOWN_CHANGES).select(Change.__struct_fields__).iter_rows()]


def _distinct(evidence: Sequence[Evidence], alerts: list[Alert]) -> list[Evidence]:
    """A copy, or an earlier and shorter reading, of the same measurement must not count twice."""
    fullest: dict[str, Evidence] = {}
    for run in sorted(evidence, key=lambda run: -run.scans):
        kept = fullest.setdefault(run.acquisition or run.run, run)
        if kept is not run:
            alerts.append(
                Alert(
                    "note",
                    "same-measurement",
                    f"{run.run} is the same measurement as {kept.run}, and is not pooled.",
                )
            )
    return sorted(fullest.values(), key=lambda run: run.run)


class Experiment:
    """Needs a FASTA file or a locked assay. Keeps `proteins.tsv`, `assay.tsv` and `methods/` up to date.

    Targeted evidence goes in through `keeper.observe`, and `keeper.assay` is the list as it stands.
    """

    def __init__(self, out: Path, inputs: Inputs) -> None:
        self._out, self._inputs = out, inputs
        self.keeper = AssayKeeper(out, inputs)

    def observe(self, run: str, result: RunResult, scans: Iterable[Scan] = ()) -> Observations | None:
        """Take in what a run shows, if it is unlabelled. `scans` give fragment ratios."""
        if observations := observations_of_result(run, result, scans):
            self.keeper.observe(observations, result.is_final)
        else:
            self.keeper.forget(run)
        return observations

    def refresh(self, evidence: Sequence[Evidence], is_final: bool) -> ExperimentFindings:
        """A file that cannot be written becomes an alert, and is tried again on the next call."""
        alerts: list[Alert] = []
        pooled = _distinct(evidence, alerts)
        if not pooled:
            if self.keeper.source == "hits":
                return ExperimentFindings()
            state, alerts = self.keeper.refresh(None, set(), "From the settings.", is_final=False)
            return ExperimentFindings(assay=state, alerts=alerts)
        quantities = quantify(pooled, self._inputs)
        alerts += quantities.alerts
        changes, hits = quantities.changes, convincing_hits(quantities.changes)
        names = [run.run for run in pooled]
        scans = sum(run.scans for run in pooled)
        reason = (
            f"{'Final' if is_final else 'Provisional'} evidence from {counted(scans, 'scan')} of "
            f"{', '.join(names)}."
        )
        state, assay_alerts = self.keeper.refresh(changes, quantities.identified, reason, is_final)
        try:
            write_table(changes, self._out / "proteins.tsv")
            if is_final:
                write_further_tables(quantities, self._out)
        except UserError as error:
            alerts.append(Alert("fault", "cannot-write", str(error)))
        return ExperimentFindings(
            runs=names,
            proteins_quantified=changes["protein"].n_unique(),
            hits=len(hits),
            p_value_basis=changes["p_value_basis"].mode().sort().first() if len(changes) else None,  # type: ignore[arg-type]
            top_changes=top_changes(hits),
            assay=state,
            alerts=alerts + assay_alerts,
        )
