"""The tryptic peptides that could stand for a protein, and what speaks against each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.proteases import Digest, digest
from mzpilot.domain.proteome import Proteome
from mzpilot.models.charge import CHARGES, ChargeModel
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.response import ResponseModel
from mzpilot.models.retention import RetentionModel
from mzpilot.transitions.lookup import SequenceLookup, isobaric

MIN_LENGTH, MAX_LENGTH = 6, 35
_USUAL_LENGTH = range(7, 26)
_USUAL_IRT = (-20.0, 125.0)
SIGNAL_PEPTIDE, NO_LABEL_SITE = "likely signal peptide", "no Lys or Arg to label"

# A peptide's merit is its place in its protein's order of response, from 0 to 1, less these costs.
# A cost of 1 or more puts a peptide behind every one that has no drawback.
COSTS = {
    "missed cleavage": 3.0,
    SIGNAL_PEPTIDE: 2.5,
    NO_LABEL_SITE: 2.5,
    "ragged end": 1.5,
    "very hydrophilic": 1.5,
    "very hydrophobic": 1.5,
    "under 7 or over 25 residues": 1.5,
    "protein N-terminus": 1.5,
    "likely glycosylated": 1.5,
    "contains Met": 1.2,
    "contains Cys": 1.1,
    "starts with Gln": 1.0,
    "Asn-Gly deamidates": 1.0,
    "Asp-Pro breaks": 0.5,
    "glycosylation motif": 0.4,
    "Lys or Arg before Pro": 0.4,
    "starts with Glu": 0.2,
    "contains Trp": 0.15,
}
_MOTIFS = {
    "M": "contains Met",
    "C": "contains Cys",
    "W": "contains Trp",
    "NG": "Asn-Gly deamidates",
    "DP": "Asp-Pro breaks",
    "KP": "Lys or Arg before Pro",
    "RP": "Lys or Arg before Pro",
}
_FIRST_RESIDUES = {"Q": "starts with Gln", "E": "starts with Glu"}
_SEQUON = re.compile("N[^P][ST]")
_UNCUT = re.compile("[KR][^P]")
_CORE_LENGTH, _CORE_HYDROPHOBIC, _LAST_CORE_START, _CORE_TO_CUT = 10, 8, 25, 6
_ACCESSION = re.compile(r"(?<![A-Z0-9])([OPQ]\d[A-Z0-9]{3}\d|[A-NR-Z]\d(?:[A-Z][A-Z0-9]{2}\d){1,2})(-\d+)?\b")


@dataclass(frozen=True)
class Models:
    response: ResponseModel = field(default_factory=ResponseModel.load)
    charge: ChargeModel = field(default_factory=ChargeModel.load)
    fragments: FragmentModel = field(default_factory=FragmentModel.load)
    retention: RetentionModel = field(default_factory=RetentionModel.load)


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    """A peptide with what the models and the proteome say of it."""

    peptide: Peptide
    text: str  # its ProForma
    charges: tuple[int, ...]  # the likeliest first
    irt: float
    others: tuple[int, ...] = ()  # the other proteins that hold it
    drawbacks: tuple[str, ...] = ()
    response: float | None = None  # the model's score
    rank: int | None = None  # by that score, among its protein's candidates
    place: float = 1.0


def signal_peptide_end(protein: str) -> int:
    """About where a signal peptide ends, judged by a hydrophobic core near the start; 0 if there is none."""
    head = protein[: _LAST_CORE_START + _CORE_LENGTH]
    for start in range(1, len(head) - _CORE_LENGTH + 1):
        core = head[start : start + _CORE_LENGTH]
        if (
            sum(map(core.count, "AILFVMWC")) >= _CORE_HYDROPHOBIC
            and core.count("A") <= _CORE_LENGTH // 2
            and not any(code in core for code in "DEKR")
        ):
            return start + _CORE_LENGTH + _CORE_TO_CUT
    return 0


def drawbacks_of(protein: str, start: int, end: int, signal_end: int, irt: float) -> tuple[str, ...]:
    sequence = protein[start:end]
    found = [drawback for motif, drawback in _MOTIFS.items() if motif in sequence]
    if sequence[0] in _FIRST_RESIDUES:
        found.append(_FIRST_RESIDUES[sequence[0]])
    if (start > 1 and protein[start - 2] in "KR") or protein[end : end + 1] in ("K", "R"):
        found.append("ragged end")
    if _SEQUON.search(protein, start, end + 2):
        found.append("likely glycosylated" if signal_end else "glycosylation motif")
    if start < signal_end:
        found.append(SIGNAL_PEPTIDE)
    elif start < 2:
        found.append("protein N-terminus")
    if len(sequence) not in _USUAL_LENGTH:
        found.append("under 7 or over 25 residues")
    if not _USUAL_IRT[0] <= irt <= _USUAL_IRT[1]:
        found.append("very hydrophobic" if irt > 0 else "very hydrophilic")
    if _UNCUT.search(sequence):
        found.append("missed cleavage")
    return tuple(dict.fromkeys(found))


class CandidateFinder:
    """Digests and scores proteins in batches, and remembers them."""

    def __init__(self, proteome: Proteome, models: Models, fixed: Sequence[ModificationRule]) -> None:
        self._proteome, self._models, self._fixed = proteome, models, fixed
        self._modifiable = re.compile("|".join(f"[{rule.residues or 'A-Z'}]" for rule in fixed))
        self._lookup = SequenceLookup(proteome)
        self._known: dict[tuple[int, ...], list[Candidate]] = {}
        self._loose: dict[Peptide, Candidate] = {}

    def of(self, groups: Sequence[tuple[int, ...]]) -> list[list[Candidate]]:
        """For each group of proteins that count as one, the peptides of its first, the strongest first."""
        new = [group for group in dict.fromkeys(groups) if group not in self._known]
        self._add(new, missed_cleavages=0)
        for missed_cleavages, too_few in ((0, 1), (1, 0)):
            new = [group for group in new if sum(not each.others for each in self._known[group]) <= too_few]
            self._add(new, missed_cleavages, is_last_resort=True)
        return [self._known[group] for group in groups]

    def loose(self, peptides: Sequence[Peptide]) -> list[Candidate]:
        """Peptides on their own, with no place in a protein."""
        new = [peptide for peptide in dict.fromkeys(peptides) if peptide not in self._loose]
        for peptide, charges, irt in zip(new, *self._predicted(new), strict=True):
            self._loose[peptide] = Candidate(peptide, str(peptide), charges, irt)
        return [self._loose[peptide] for peptide in peptides]

    def _predicted(self, peptides: Sequence[Peptide]) -> tuple[list[tuple[int, ...]], list[float]]:
        """Each peptide's charges, the likeliest first, and its iRT. Charge 4 is a last resort."""
        odds = self._models.charge.probabilities(peptides)
        is_doubly = odds[:, CHARGES.index(2)] >= odds[:, CHARGES.index(3)]
        charges: list[tuple[int, ...]] = [(2, 3, 4) if each else (3, 2, 4) for each in is_doubly]
        return charges, self._models.retention.predict(peptides).tolist()

    def strangers(self, group: tuple[int, ...], owners: Sequence[int]) -> tuple[int, ...]:
        """Owners outside the group. Isoforms and contaminant copies of a group's accession are inside."""
        others = [owner for owner in owners if owner not in group]
        if not others:
            return ()
        names = self._proteome.names
        own = {found[1] for at in group if (found := _ACCESSION.search(names[at])) and not found[2]}
        return tuple(
            at for at in others if not (found := _ACCESSION.search(names[at])) or found[1] not in own
        )

    def _add(
        self, groups: list[tuple[int, ...]], missed_cleavages: int, is_last_resort: bool = False
    ) -> None:
        """As a last resort, a protein shares a peptide only if trypsin would cut it from there too."""
        if not groups:
            return
        chosen = Proteome.from_entries(("", self._proteome.sequence(group[0])) for group in groups)
        found = _digested(chosen, missed_cleavages)
        scores = self._models.response.score(chosen, found)
        order = np.lexsort((-scores, found.protein))
        found, responses = found.take(order), scores[order].tolist()
        sequences = found.sequences(chosen.residues)
        peptides = [
            Peptide(sequence).with_fixed(self._fixed)
            if self._modifiable.search(sequence)
            else Peptide(sequence)
            for sequence in sequences
        ]
        owners, (charges, irts) = (
            self._lookup.owners(sequences, tryptic=is_last_resort),
            self._predicted(peptides),
        )
        starts = (found.start - chosen.offsets[found.protein]).tolist()
        bounds = found.protein.searchsorted(np.arange(len(groups) + 1)).tolist()
        for number, group in enumerate(groups):
            protein = chosen.sequence(number)
            signal_end = signal_peptide_end(protein)
            first_rows: dict[str, int] = {}
            for row in range(bounds[number], bounds[number + 1]):
                first_rows.setdefault(isobaric(sequences[row]), row)
            rows = [row for row in first_rows.values() if set(group) <= set(owners[row])]
            self._known[group] = [
                Candidate(
                    peptides[row],
                    str(peptides[row]),
                    charges[row],
                    irts[row],
                    self.strangers(group, owners[row]),
                    drawbacks_of(
                        protein, starts[row], starts[row] + len(sequences[row]), signal_end, irts[row]
                    ),
                    responses[row],
                    rank + 1,
                    1 - rank / len(rows),
                )
                for rank, row in enumerate(rows)
            ]


def _digested(proteome: Proteome, missed_cleavages: int) -> Digest:
    return digest(
        proteome.residues,
        proteome.offsets,
        missed_cleavages=missed_cleavages,
        min_length=MIN_LENGTH,
        max_length=MAX_LENGTH,
    )
