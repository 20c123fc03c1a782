"""What is known about targeted injections and their cohort: the content of `injections.tsv` and `status`."""

from msgspec import Struct

from mzpilot.domain.cohort import SampleType
from mzpilot.domain.findings import Alert, Verdict
from mzpilot.domain.text import counted

COHORT_FILES = (
    "scores.tsv",
    "injections.tsv",
    "cohort.tsv",
    "cohort.msstats.tsv",
    "cohort.qc.tsv",
    "cohort.html",
)


class InjectionFindings(Struct, frozen=True, kw_only=True):
    """A row of `injections.tsv`. Counts are of precursors, and a light and heavy pair counts once."""

    order: int
    run: str
    sample: str
    type: SampleType
    batch: str
    verdict: Verdict
    headline: str
    method_version: int | None  # of `methods/history`, recognised by its transitions and windows
    precursors: int
    with_peak: int
    standards: int
    lost_standards: int
    truncated: int
    shifted_ion_ratios: int
    relative_signal: float | None  # of the standards, or else of all peaks, over that of recent injections
    shift_min: float | None  # later than in the first injections
    room_min: float | None  # the least between a peak and the edge of its window
    carry_over: float | None = None  # in a blank, its area as a share of that in the injection before
    haemolysis_fold: float | None = None  # over earlier samples
    platelet_fold: float | None = None
    fibrinogen_fold: float | None = None
    mass_offset_ppm: float | None = None  # of the fragments, in PRM
    score: float | None = None
    call: str = ""
    reason: str = ""  # why there is no call

    def outcome(self) -> str:
        if self.score is not None:
            return f"{self.call} ({self.score:.3f})"
        return f"{self.call}: {self.reason}" if self.call else ""

    def summary(self) -> list[str]:
        """The main figures, in sentences."""
        standards = (
            f", and {self.standards - self.lost_standards} of {counted(self.standards, 'heavy standard')}"
        )
        version = f" Acquired with version {self.method_version} of the list."
        lines = [
            f"Injection {self.order}, a {self.type}: peaks for {self.with_peak} of {self.precursors} "
            f"precursors{standards * bool(self.standards)}.{version * bool(self.method_version)}"
        ]
        return lines + [f"Panel: {self.outcome()}. For research use only."] * bool(self.call)


class CohortFindings(Struct, frozen=True):
    """Lists named `by_injection` cover the latest few hundred."""

    injections: int
    types: dict[str, int]
    verdicts: dict[str, int]
    calls: dict[str, int]
    latest: list[InjectionFindings]  # the newest last
    shift_min_by_injection: list[float | None]
    relative_signal_by_injection: list[float | None]
    median_pool_cv: float | None
    median_carry_over: float | None
    analytes_with_loq: int | None  # None without a dilution series
    calibration: str  # how the panel's levels were put on discovery's scale
    alerts: list[Alert]

    def of_run(self, run: str) -> InjectionFindings | None:
        return next((each for each in self.latest if each.run == run), None)

    def quality(self) -> list[str]:
        shares = (("pool CV", self.median_pool_cv, 1), ("carry-over", self.median_carry_over, 2))
        figures = [f"{name} {share:.{digits}%}" for name, share, digits in shares if share is not None]
        if self.analytes_with_loq is not None:
            figures.append(f"LOQ for {counted(self.analytes_with_loq, 'transition')}")
        return figures

    def summary(self) -> list[str]:
        def counts(by_name: dict[str, int]) -> str:
            return ", ".join(f"{count} {name}" for name, count in by_name.items())

        types = ", ".join(counted(count, name) for name, count in self.types.items())
        lines = [f"Cohort so far: {types}. Verdicts: {counts(self.verdicts)}."]
        lines += [f"Quality: {', '.join(self.quality())}."] * bool(self.quality())
        return lines + [f"Calls: {counts(self.calls)}. For research use only."] * bool(self.calls)
