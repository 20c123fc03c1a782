"""A cohort as it stands: its scores, its figures, and its files in the experiment's folder."""

import functools
import statistics
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec
import polars as pl

from mzpilot.domain.cohort import Cohort
from mzpilot.domain.cohort_findings import COHORT_FILES, CohortFindings, InjectionFindings
from mzpilot.domain.findings import Alert
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.cohort import cohort_frame
from mzpilot.formats.output import write_table
from mzpilot.models.panel.locked import LockedPanel, Scoring
from mzpilot.models.panel.study import listed
from mzpilot.reports.panel_text import calls_table
from mzpilot.reports.targeted import write_cohort_report
from mzpilot.workflows.targeted.quality import quality_table
from mzpilot.workflows.targeted.record import UNFINISHED, CohortRecord

_SHOWN_INJECTIONS, _CHARTED_INJECTIONS = 24, 300


def msstats_frame(cohort: pl.DataFrame) -> pl.DataFrame:
    """The samples that passed, from `cohort.tsv`'s table, as MSstats's `dataProcess` takes them."""

    def either(first: str, second: pl.Expr) -> pl.Expr:
        return pl.when(pl.col(first) != "").then(first).otherwise(second)

    rows = cohort.filter(pl.col("type") == "sample", pl.col("qc_failure") == "")
    labels = {"L": "light", "H": "heavy"} if rows["heavy"].is_not_nan().any() else {"L": "light"}
    return pl.concat(
        rows.select(
            ProteinName="protein",
            PeptideSequence=either("peptide", pl.col("protein")),
            PrecursorCharge="precursor_charge",
            FragmentIon=either("fragment", pl.col("product_mz").cast(pl.String)),
            ProductCharge="product_charge",
            IsotopeLabelType=pl.repeat(letter, pl.len()),
            Condition="class",
            BioReplicate=either("subject", pl.col("sample")),
            Run="sample",
            Intensity=column,
        )
        for letter, column in labels.items()
    )


@dataclass(frozen=True, eq=False)
class CohortState:
    record: CohortRecord
    panel: LockedPanel | None
    sheet_problem: str = ""

    @property
    def cohort(self) -> Cohort:
        return self.record.cohort

    @functools.cached_property
    def scoring(self) -> Scoring | None:
        return self.panel.score(self.cohort) if self.panel else None

    @functools.cached_property
    def injections(self) -> list[InjectionFindings]:
        """Each one's findings, with its score as the pools now give it."""
        calls = {each.sample: each for each in self.scoring.calls} if self.scoring else {}
        return [
            msgspec.structs.replace(
                each.findings, score=call.score and round(call.score, 6), call=call.call, reason=call.reason
            )
            if (call := calls.get(each.sample.name)) and each.sample.qc_failure != UNFINISHED
            else each.findings
            for each in self.record.judged
        ]

    @functools.cached_property
    def quality(self) -> pl.DataFrame:
        return quality_table(self.record)

    def _alerts(self, pool_cv: float | None, has_series: bool) -> list[Alert]:
        alerts = [Alert("warning", "panel", text) for text in self.scoring.warnings] if self.scoring else []
        if self.sheet_problem:
            alerts.append(
                Alert("warning", "sample-sheet", self.sheet_problem, "Its last good reading is used.")
            )
        if pool_cv is not None and pool_cv > self.record.settings.max_pool_cv:
            message = f"The typical transition varies by {pool_cv:.0%} between pools."
            alerts.append(
                Alert("warning", "pool-cv", message, "cohort.qc.tsv shows whether batches explain it.")
            )
        if self.cohort.usable("calibrant").any() and not has_series:
            message = "The calibrants give no LOD or LOQ."
            alerts.append(
                Alert("note", "calibrants", message, "Give them a concentration column in the sample sheet.")
            )
        if short := self.record.unjoined():
            message = f"Not used until all injections of the assay are there: {listed(short, 3)}."
            action = "Give a sample's files one `sample` in the sheet, or names such as A17_1of3, A17_2of3."
            alerts.append(Alert("note", "missing-injections", message, action))
        if failed := [each.run for each in self.injections if each.verdict == "fault"]:
            message = (
                f"{len(failed)} of {counted(len(self.injections), 'injection')} failed, "
                f"the last being {failed[-1]}."
            )
            alerts.append(Alert("note", "failed-injections", message, "injections.tsv says why."))
        return alerts

    @functools.cached_property
    def findings(self) -> CohortFindings:
        injections, charted = self.injections, self.injections[-_CHARTED_INJECTIONS:]
        pool_cv = self.quality.select(pl.col("pool_cv").median()).item()
        calls = {each.sample: each.call for each in injections if each.call}
        carried = [
            each.carry_over for each in injections if each.carry_over is not None and each.verdict != "fault"
        ]
        has_series = bool(self.record.sheet.concentrations) and bool(self.cohort.usable("calibrant").any())
        return CohortFindings(
            injections=len(injections),
            types=dict(Counter(each.type for each in self.cohort.samples).most_common()),
            verdicts=dict(Counter(each.verdict for each in injections).most_common()),
            calls=dict(Counter(calls.values()).most_common()),
            latest=injections[-_SHOWN_INJECTIONS:],
            shift_min_by_injection=[each.shift_min for each in charted],
            relative_signal_by_injection=[each.relative_signal for each in charted],
            median_pool_cv=pool_cv,
            median_carry_over=statistics.median(carried) if carried else None,
            analytes_with_loq=self.quality["loq"].count() if has_series else None,
            calibration=self.scoring.calibration if self.scoring else "",
            alerts=self._alerts(pool_cv, has_series),
        )

    def write(self, out: Path) -> list[Alert]:
        """A file that cannot be replaced, as when Excel has it open, is an alert and holds up no other."""
        areas = functools.cache(lambda: cohort_frame(self.cohort))
        scoring, reference = self.scoring, self.panel.definition.reference_value if self.panel else None
        is_simulated = any(each.is_simulated for each in self.record.injections)
        writers = (
            lambda path: write_table(calls_table(scoring.calls), path) if scoring else None,
            lambda path: write_table(
                pl.DataFrame(msgspec.to_builtins(self.injections), infer_schema_length=None), path
            ),
            lambda path: write_table(areas(), path),
            lambda path: write_table(msstats_frame(areas()), path),
            lambda path: write_table(self.quality, path),
            lambda path: write_cohort_report(
                path, self.findings, self.injections, self.quality, reference, is_simulated
            ),
        )
        alerts = []
        for name, write in zip(COHORT_FILES, writers, strict=True):
            try:
                write(out / name)
            except UserError as error:
                alerts.append(Alert("fault", "cannot-write", str(error), subject=name))
        return alerts
