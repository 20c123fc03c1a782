"""From a yes or no for each scan to an alert that knows when it began, when it ended and how sure it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.findings import Alert, Confidence, Severity
from mzpilot.kernels import kernel
from mzpilot.workflows.checks.run import Flags, Rows, Run

_CERTAIN_EVIDENCE = 3.0  # times what raises an alert
# Trouble that has ended still marks the finished run if it took this share of the peptides' time.
_LASTING_SHARE = 0.05
_WASH_SHARE = 0.15  # of a finished run's time
_CLEAR_SIGMAS, _CERTAIN_SIGMAS = 2.5, 6.0


class Spell(NamedTuple):
    """A stretch of a series, by position."""

    first: int
    last: int
    is_over: bool


@dataclass(frozen=True)
class Detector:
    """Tells a series in which `usual` of the scans are flagged from one in which `faulty` are.

    It is Page's CUSUM on the log-likelihood ratio, held between 0 and `evidence`: reaching the top starts a
    spell, and only coming all the way back ends it, so an alert does not flicker.
    """

    usual: float
    faulty: float
    evidence: float

    def scores(self, flags: Flags) -> NDArray[np.float64]:
        return np.where(
            flags, math.log(self.faulty / self.usual), math.log((1 - self.faulty) / (1 - self.usual))
        )

    def spells(self, flags: Flags) -> list[Spell]:
        found = _spells(self.scores(flags), self.evidence).tolist()
        return [Spell(first, last, bool(is_over)) for first, last, is_over in found]

    def find(self, run: Run, rows: Rows, flags: Flags) -> "Trouble | None":
        spells = self.spells(flags) if flags.any() else []
        if not spells:
            return None
        trouble = Trouble.of(run, rows, flags, spells)
        if self.scores(flags[trouble.inside]).sum() >= _CERTAIN_EVIDENCE * self.evidence:
            trouble.confidence = "certain"
        return trouble


@kernel("i8[:, ::1](ro(f8), f8)")
def _spells(scores: NDArray, ceiling: float) -> NDArray:
    found, count = np.empty((len(scores) // 2 + 1, 3), np.int64), 0
    level, first, is_raised = 0.0, 0, False
    for at in range(len(scores)):
        level = min(max(level + scores[at], 0.0), ceiling)
        if level == ceiling:
            count += not is_raised
            found[count - 1, 0], found[count - 1, 1], found[count - 1, 2], is_raised = first, at, 0, True
        elif level == 0:
            if is_raised:
                found[count - 1, 2] = 1
            first, is_raised = at + 1, False
    return found[:count]


@dataclass
class Trouble:
    """The spells that one alert speaks of: the one going on, or else all that have been."""

    run: Run
    rows: Rows
    flags: Flags
    spells: Sequence[Spell]
    inside: Flags
    confidence: Confidence = "likely"

    @classmethod
    def of(cls, run: Run, rows: Rows, flags: Flags, spells: Sequence[Spell]) -> "Trouble":
        if not run.is_final and not spells[-1].is_over:
            spells = spells[-1:]
        inside = np.zeros(len(rows), np.bool_)
        for spell in spells:
            inside[spell.first : spell.last + 1 if spell.is_over else None] = True
        return cls(run, rows, flags, spells, inside)

    @classmethod
    def throughout(cls, run: Run, rows: Rows, flags: Flags, limit: float) -> "Trouble | None":
        """Trouble from the first scan on, if clearly more than the share `limit` of all are flagged."""
        sigmas = sigmas_above(int(flags.sum()), len(flags), limit)
        if sigmas < _CLEAR_SIGMAS:
            return None
        trouble = cls.of(run, rows, flags, [Spell(0, len(rows) - 1, False)])
        trouble.confidence = confidence_of(sigmas)
        return trouble

    @property
    def is_over(self) -> bool:
        return self.spells[-1].is_over

    @property
    def first_row(self) -> int:
        return int(self.rows[self.spells[0].first])

    @property
    def share(self) -> float:
        return float(self.flags[self.inside].mean())

    @property
    def is_wash(self) -> bool:
        """Whether it is only the end of a finished run, where the column is washed and nothing is lost."""
        if not self.run.is_final or self.is_over:
            return False
        rt_min = self.run["rt_min"]
        return bool(rt_min[self.first_row] > (1 - _WASH_SHARE) * rt_min[-1])

    def _has_left_a_mark(self) -> bool:
        lost_min = sum(self.run.minutes_between(self.rows[[first, last]]) for first, last, _ in self.spells)
        span_min = self.run.minutes_between(self.run.peptide_rows())
        return self.run.is_final and not lost_min < _LASTING_SHARE * span_min

    def alert(
        self,
        severity: Severity,
        code: str,
        message: str,
        action: str,
        *,
        counted: str = "scans",
        at_most: Confidence = "certain",
        subject: str = "",
    ) -> Alert:
        """Once the trouble is over, the alert clears to a note."""
        if self.is_over and severity != "note":
            severity = "warning" if self._has_left_a_mark() else "note"
        evidence = f"{int(self.flags[self.inside].sum()):,} of {int(self.inside.sum()):,} {counted}"
        return Alert(
            severity,
            code,
            message,
            action,
            self.run.minute(self.first_row),
            self.run.minute(self.rows[self.spells[-1].last]) if self.is_over else None,
            max(self.confidence, at_most, key=get_args(Confidence).index),
            evidence + (f", in {len(self.spells)} spells" if len(self.spells) > 1 else ""),
            subject,
        )


def sigmas_above(flagged: int, count: int, limit: float) -> float:
    """By how many standard errors a share exceeds a limit."""
    return (flagged - count * limit) / math.sqrt(count * limit * (1 - limit) + 1e-9)


def confidence_of(sigmas: float) -> Confidence:
    return "certain" if sigmas >= _CERTAIN_SIGMAS else "likely" if sigmas >= _CLEAR_SIGMAS else "possible"


def most_pressing(*troubles: Trouble | None) -> Trouble | None:
    """The first that is going on, or else the first that has been."""
    return min(filter(None, troubles), key=lambda trouble: trouble.is_over, default=None)
