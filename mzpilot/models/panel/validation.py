"""Trying a locked panel, unchanged, on a cohort whose classes are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mzpilot.domain.cohort import Cohort, Sample
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.numbers import MISSING, parse_number, proven_mark
from mzpilot.models.panel import metrics
from mzpilot.models.panel.levels import Floats, measure
from mzpilot.models.panel.locked import NO_CALL, Call, LockedPanel, Scoring
from mzpilot.models.panel.metrics import Estimate, Performance
from mzpilot.models.panel.options import Calibration, check_share
from mzpilot.models.panel.splits import Mask, Outcomes
from mzpilot.models.panel.study import fingerprint, listed, outcomes_of, sides

_MANY_NO_CALLS = 0.1


@dataclass(frozen=True, eq=False)
class Validation:
    """Everything here is by case or control of the cohort, in its order."""

    panel: LockedPanel
    scoring: Scoring  # of all the cohort's samples
    samples: tuple[Sample, ...]
    outcomes: Outcomes
    calls: tuple[Call, ...]
    logits: Floats  # NaN where a sample cannot be scored at all
    prevalence: float
    performance: Performance  # of the samples with a call
    warnings: tuple[str, ...]

    @property
    def is_called(self) -> Mask:
        return np.array([call.call != NO_CALL for call in self.calls])

    @property
    def scores(self) -> Floats:
        return np.array([call.score for call in self.calls], float)

    def auc_with_no_calls(self) -> Estimate:
        """The AUC if every sample that can be scored is, however much of it is imputed."""
        rows = np.isfinite(self.logits)
        return metrics.auc_interval(self.logits[rows], self.outcomes.take(rows))

    def lead_over(self, other: "Validation", *, with_no_calls: bool = False) -> tuple[Estimate, int]:
        """This panel's AUC less another's on the samples that both call, and how many those are."""
        rows = np.isfinite(self.logits + other.logits) if with_no_calls else self.is_called & other.is_called
        if len(set(self.outcomes.is_case[rows])) < 2:
            raise UserError("The two panels call no case and control in common, so they cannot be compared.")
        return metrics.auc_difference(self.logits[rows], other.logits[rows], self.outcomes.take(rows)), int(
            rows.sum()
        )

    def correlations(self) -> dict[str, list[Estimate]]:
        """Pearson's r of the score with each covariate: in all samples, in cases and in controls."""
        is_case, scores = self.outcomes.is_case, self.scores
        return {
            name: [
                metrics.correlation(scores[rows], values[rows])
                for rows in (is_case | ~is_case, is_case, ~is_case)
            ]
            for name, values in numeric_covariates(self.samples).items()
        }


def numeric_covariates(samples: Sequence[Sample]) -> dict[str, Floats]:
    """The covariates that are numbers, and those of two values as 0 and 1."""
    found = {}
    for name in dict.fromkeys(name for sample in samples for name in sample.covariates):
        cells = [sample.covariates.get(name, "").casefold() for sample in samples]
        kinds, mark = sorted(set(cells) - MISSING), proven_mark(cells) or "."
        numbers = {cell: parse_number(cell, mark) for cell in kinds}
        if len(kinds) == 2 and None in numbers.values():
            name, numbers = f"{name} ({kinds[1]} is 1)", {kinds[0]: 0, kinds[1]: 1}
        values = np.array([numbers.get(cell) for cell in cells], float)
        if len(kinds) > 1 and 2 * np.isfinite(values).sum() > sum(cell not in MISSING for cell in cells):
            found[name] = values
    return found


def _seen_in_discovery(panel: LockedPanel, cohort: Cohort) -> list[str]:
    levels = measure(cohort, [marker.input.recipe for marker in panel.definition.markers]).values
    known = set(panel.definition.discovery_samples)
    return [
        each.name
        for each, row in zip(cohort.samples, levels, strict=True)
        if fingerprint(each.name, row) in known
    ]


def validate(
    panel: LockedPanel,
    cohort: Cohort,
    case: str | None = None,
    controls: Sequence[str] = (),
    calibration: Calibration = "pools",
    prevalence: float | None = None,
) -> Validation:
    """`case` is this cohort's name for the panel's cases. It and `prevalence` default to the panel's."""
    definition = panel.definition
    prevalence = definition.prevalence if prevalence is None else prevalence
    check_share("prevalence", prevalence)
    if case and case.casefold() == definition.control.casefold():
        raise UserError(f"{case} is this panel's control class. Its cases were {definition.case}.")
    everyone = [sample for sample in cohort.samples if sample.type == "sample"]
    is_case, is_control, _, _ = sides(everyone, case or definition.case, controls)
    scoring, rows = panel.score(cohort, calibration), np.flatnonzero(is_case | is_control)
    samples, calls = tuple(everyone[row] for row in rows), tuple(scoring.calls[row] for row in rows)
    outcomes, logits = outcomes_of(samples, is_case[rows]), scoring.logits[rows]
    is_called = np.array([call.call != NO_CALL for call in calls])
    if len(set(outcomes.is_case[is_called])) < 2:
        first = next(call for call in calls if call.reason)
        raise UserError(f"No case, or no control, gets a call. For {first.sample}, {first.reason}.")
    called_case = np.array([call.call == definition.case for call in calls])
    result = metrics.performance(
        logits[is_called], called_case[is_called], outcomes.take(is_called), prevalence
    )

    warnings = list(scoring.warnings)
    if reused := _seen_in_discovery(panel, cohort):
        warnings.append(
            f"No independent test: {counted(len(reused), 'sample was', 'samples were')} used in "
            f"discovery ({listed(reused, 3)})."
        )
    if (~is_called).mean() > _MANY_NO_CALLS:
        cases, others = (1 - is_called[side].mean() for side in (outcomes.is_case, ~outcomes.is_case))
        warnings.append(
            f"{cases:.0%} of cases and {others:.0%} of controls get no call; the figures cover the rest."
        )
    return Validation(panel, scoring, samples, outcomes, calls, logits, prevalence, result, tuple(warnings))
