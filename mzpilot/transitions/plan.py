"""A finished design: the assay, and the reasons for it."""

from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from mzpilot.domain.assay import Assay
from mzpilot.domain.text import counted
from mzpilot.transitions.limits import Limits, Load
from mzpilot.transitions.timing import Gradient

PREDICTED_TIME = "time predicted"  # in `evidence`
MEASURED_TIME = "time measured"
STANDARD = "retention standard"
STAND_IN = "quieter time"
LOPSIDED = "another fragment adds to one form"


class Verdict(NamedTuple):
    """What became of one peptide."""

    peptide: str
    is_chosen: bool
    reason: str
    rank: int | None  # by predicted response, in its protein
    response: float | None
    irt: float


@dataclass(frozen=True)
class ProteinPlan:
    name: str
    verdicts: list[Verdict]  # the chosen first
    left_out: str = ""  # why, if it is not in the assay
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Swaps:
    """What fitting the schedule cost: the peptides that made way, and those that came in."""

    first_choices: list[Verdict]
    stand_ins: list[Verdict]

    def summary(self, peptides: int) -> str:
        def mean(verdicts: list[Verdict], field: str) -> float:
            return fmean(getattr(verdict, field) or 0 for verdict in verdicts)

        before, after = self.first_choices, self.stand_ins
        return (
            f"{len(after):,} of {peptides:,} peptides stand in for better ones that elute at busy times: "
            f"mean rank {mean(after, 'rank'):.1f} for {mean(before, 'rank'):.1f}, and mean response "
            f"score {mean(after, 'response'):.2f} for {mean(before, 'response'):.2f}."
        )


@dataclass(frozen=True)
class Design:
    assay: Assay
    proteins: list[ProteinPlan]
    limits: Limits
    loads: list[Load]  # one for each injection
    gradient: Gradient
    run_length_min: float
    swaps: Swaps
    warnings: list[str]

    @property
    def listed(self) -> list[str]:
        return [protein.name for protein in self.proteins if not protein.left_out]

    @property
    def list_choices(self) -> dict[str, float]:
        """What a vendor's list must say, beside the transitions, for the schedule to hold."""
        return {"run_length_min": self.run_length_min, "dwell_ms": self.limits.min_dwell_ms}

    def count(self, evidence: str = "") -> int:
        """The peptides, standards apart, whose evidence holds this text. A heavy pair counts once."""
        rows = [row for row in self.assay if evidence in row.evidence and STANDARD not in row.evidence]
        return len({row.peptide for row in rows if row.label == "light"})

    def summary(self) -> list[str]:
        limits, peptides, injections = self.limits, self.count(), len(self.loads)
        busiest = max(self.loads, key=lambda load: load.peak)
        return [
            f"{counted(len(self.listed), 'protein')}, {counted(peptides, 'peptide')} and "
            f"{counted(len(self.assay), 'transition')} in {counted(injections, 'injection')} "
            f"for {limits.instrument.name}.",
            f"At most {busiest.peak} {limits.unit} at once (limit {limits.capacity}): "
            f"{limits.points_per_peak} points across a {limits.peak_width_s:g} s peak leave "
            f"{busiest.dwell_ms:.1f} ms each (least {limits.min_dwell_ms:g}).",
            self._timing(peptides),
            *([self.swaps.summary(peptides)] if self.swaps.stand_ins else []),
        ]

    def _timing(self, peptides: int) -> str:
        measured, predicted = self.count(MEASURED_TIME), self.count(PREDICTED_TIME)
        if not measured and not predicted:
            return "Unscheduled: it fits without windows, and no run has given times yet."
        counts = f"Times are measured for {measured:,} of {counted(peptides, 'peptide')}"
        if not predicted:
            return f"{counts}{'' if measured == peptides else '; the rest are monitored throughout'}."
        if self.gradient.is_measured:
            return (
                f"{counts}. The rest are predicted, on a gradient fitted to {len(self.gradient.anchors):,} "
                "peptides; up to 1 in 10 of those will miss its window."
            )
        return (
            f"{counts}. The rest are predicted on an ASSUMED {self.run_length_min:g} min gradient: "
            "spend no sample on this schedule before a run has calibrated it."
        )
