"""What is known about a run and its experiment: the content of `summary.json`, `status` and the dashboard."""

from typing import Literal, get_args

from msgspec import Struct

from mzpilot.domain.assay_state import AssayState
from mzpilot.domain.text import counted

Severity = Literal["fault", "warning", "note"]
# "unchecked" is the verdict while there is too little to judge. It is never shown as good news.
Verdict = Literal["fault", "warning", "unchecked", "ok"]
# Certain is a plain fact, or evidence far beyond chance. Possible is what a sound run can also show.
Confidence = Literal["certain", "likely", "possible"]


class Alert(Struct, frozen=True):
    severity: Severity
    code: str
    message: str
    action: str = ""
    since_min: float | None = None  # retention time
    until_min: float | None = None  # set once the trouble has ended
    confidence: Confidence = "certain"
    evidence: str = ""  # the counts behind it
    subject: str = ""  # a channel or a FAIMS voltage: what tells two alerts of one code apart

    def gravity(self) -> int:
        """A sort key: faults first."""
        return get_args(Severity).index(self.severity)

    def summary(self) -> str:
        when = f"{self.when()}: " if self.since_min is not None else ""
        return " ".join(filter(None, (when + self.message, self.action, self.how_sure())))

    def when(self) -> str:
        if self.since_min is None:
            return ""
        until = "" if self.until_min is None else f" to {self.until_min:.1f}"
        return f"From {self.since_min:.1f}{until} min{', now cleared' if until else ''}"

    def how_sure(self) -> str:
        return f"({self.confidence.capitalize()}: {self.evidence}.)" if self.evidence else ""


class LevelFills(Struct, frozen=True):
    ms_level: int
    scans: int
    target_share: float | None  # of the fills that could be judged
    source: str
    target_share_by_time: list[float | None]

    def summary(self) -> str:
        share = "unknown" if self.target_share is None else f"{self.target_share:.1%} ({self.source})"
        return f"MS{self.ms_level} {share}"


class Identifications(Struct, frozen=True):
    """Counts at 1% FDR."""

    searched: int
    psms: int
    peptides: int
    proteins: int
    tolerances: str
    is_rescored: bool
    precursor_offset_ppm: float | None
    labelled_n_termini: float | None  # shares; None where not measured
    labelled_lysines: float | None
    over_labelled: float | None
    psms_by_time: list[float | None]

    def summary(self) -> str:
        return (
            f"{counted(self.psms, 'PSM')}, {counted(self.peptides, 'peptide')}, "
            f"{counted(self.proteins, 'protein')}"
        )

    def labelling(self) -> str:
        shares = (("N-termini", self.labelled_n_termini), ("lysines", self.labelled_lysines))
        return ", ".join(f"{share:.1%} of {sites}" for sites, share in shares if share is not None)


class ClassCall(Struct, frozen=True):
    """A purified protein's class, by one task."""

    task: str
    call: str
    probability: float | None  # of the class that is called
    reason: str  # why there is no call

    def summary(self) -> str:
        detail = self.reason if self.probability is None else f"probability {self.probability:.2f}"
        return f"Protein class, {self.task}: {self.call} ({detail}). See class.html for its accuracy."


class RunFindings(Struct, frozen=True):
    """Lists named `by_time` cut `first_min` to `last_min` into equal steps."""

    name: str
    is_final: bool
    is_simulated: bool
    verdict: Verdict
    headline: str
    alerts: list[Alert]
    checked: list[str]
    not_checked: list[str]
    scans: int
    chromatograms: int
    orphan_scans: int
    first_min: float | None
    last_min: float | None
    kit: str | None
    quant_level: int | None
    kit_reason: str
    channel_shares: dict[str, float]
    reporter_offset_ppm: float | None
    median_isolation_specificity: float | None
    ion_current_by_time: list[float | None]
    fills: list[LevelFills]
    identifications: Identifications | None
    why_not_checked: dict[str, str] = {}  # for each of `not_checked`
    median_sps_match: float | None = None
    protein_class: list[ClassCall] = []  # of a run that is declared to be of one purified protein

    def summary(self) -> list[str]:
        """The main figures, in sentences."""
        levels = ", ".join(f"{level.scans:,} MS{level.ms_level}" for level in self.fills)
        lines = [f"{counted(self.scans, 'scan')}{f' ({levels})' if levels else ''}. Kit: {self.kit_reason}."]
        if self.fills:
            lines.append(f"Fills at the AGC target: {', '.join(level.summary() for level in self.fills)}.")
        if found := self.identifications:
            lines.append(f"At 1% FDR: {found.summary()}.")
            if found.tolerances:
                lines.append(f"Searched with {found.tolerances}.")
            if found.labelled_n_termini is not None:
                lines.append(f"Labelled: {found.labelling()}.")
        if self.median_sps_match is not None:
            lines.append(
                f"In the typical MS3 scan, {self.median_sps_match:.0%} of notches are the peptide's."
            )
        return lines + [call.summary() for call in self.protein_class]


class Change(Struct, frozen=True):
    protein: str
    condition: str
    reference: str
    log2_fold_change: float
    lower95: float
    upper95: float
    q_value: float
    n_peptides: int


class ExperimentFindings(Struct, frozen=True):
    runs: list[str] = []  # those that are pooled
    proteins_quantified: int = 0
    hits: int = 0
    p_value_basis: str | None = None
    top_changes: list[Change] = []
    assay: AssayState | None = None
    alerts: list[Alert] = []
