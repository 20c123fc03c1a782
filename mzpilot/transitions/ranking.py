"""Each target's peptides in order of merit, from the models, the library, the runs and the list so far."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.assay import Assay, Transition
from mzpilot.domain.instruments import Instrument
from mzpilot.domain.observations import Ion
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.settings.assay import AssaySettings
from mzpilot.errors import UserError
from mzpilot.formats.peptide_notation import parse_notation
from mzpilot.transitions.candidates import (
    COSTS,
    MAX_LENGTH,
    MIN_LENGTH,
    NO_LABEL_SITE,
    SIGNAL_PEPTIDE,
    Candidate,
    CandidateFinder,
)
from mzpilot.transitions.evidence import Knowledge, Library
from mzpilot.transitions.labels import can_be_labelled, heavy_form, light_form
from mzpilot.transitions.lookup import isobaric
from mzpilot.transitions.plan import STAND_IN, Verdict
from mzpilot.transitions.requests import Request
from mzpilot.transitions.targets import Target

# Added to a peptide's merit. Any evidence puts it ahead of all that are only predicted and no cleaner.
_OBSERVED, _IDENTIFIED, _IN_LIBRARY = 2.0, 1.0, 1.0
_LISTED, _LISTED_STAND_IN = 0.3, 0.95
_CHARGE_LEAD = 1.5  # by which another charge must beat the listed one
_LARGEST_LABEL_DA = 10.1
_SHOWN_SHARERS = 5


@dataclass(slots=True, eq=False)
class Option:
    """A precursor that could go into the assay."""

    candidate: Candidate
    protein: str
    charge: int
    merit: float
    evidence: list[str]
    is_pinned: bool = False
    ions: tuple[Ion, ...] = ()  # those that are pinned
    labels: tuple[str, ...] = ("light",)
    heavy: Peptide | None = None  # if the user wrote the label
    irt: float = 0.0
    rt_min: float | None = None
    window_min: float | None = None

    def forms(self) -> list[tuple[str, Peptide]]:
        light = self.candidate.peptide
        return [
            (label, light if label == "light" else self.heavy or heavy_form(light)) for label in self.labels
        ]

    def verdict(self, is_chosen: bool, reason: str) -> Verdict:
        return _verdict(self.candidate, is_chosen, reason)


@dataclass(frozen=True)
class Ranking:
    request: Request
    options: list[Option]  # pinned ones first, then by merit
    count: int  # how many to take
    rejected: list[Verdict]
    obstacle: str = ""  # why there is no option


@dataclass(frozen=True)
class Experience:
    """All that outranks prediction. `identified` holds bare sequences with I as L, from any run."""

    knowledge: Knowledge = field(default_factory=Knowledge)
    identified: Container[str] = frozenset()
    listed: dict[str, list[Transition]] = field(default_factory=dict)  # the list so far, by light ProForma

    @classmethod
    def of(cls, knowledge: Knowledge, identified: Container[str], previous: Assay) -> "Experience":
        listed: dict[str, list[Transition]] = {}
        texts = {peptide: str(light_form(peptide)) for peptide in {row.peptide for row in previous}}
        for row in previous:
            listed.setdefault(texts[row.peptide], []).append(row)
        return cls(knowledge, identified, listed)


def _verdict(candidate: Candidate, is_chosen: bool, reason: str) -> Verdict:
    return Verdict(candidate.text, is_chosen, reason, candidate.rank, candidate.response, candidate.irt)


class Ranker:
    def __init__(
        self,
        proteome: Proteome,
        finder: CandidateFinder,
        settings: AssaySettings,
        instrument: Instrument,
        library: Library,
    ) -> None:
        self._names, self._finder, self._settings = proteome.names, finder, settings
        self._instrument, self._library = instrument, library
        self._labels = ("light", "heavy") if settings.heavy else ("light",)
        self.bans = {isobaric(parse_notation(text).sequence) for text in settings.bans}

    def rank(self, requests: Sequence[Request], experience: Experience) -> list[Ranking]:
        whole = [request.proteins for request in requests if request.is_whole]
        candidates = dict(zip(whole, self._finder.of(whole), strict=True))
        pins = [target.pin for request in requests for target in request.pins if target.pin]
        loose = iter(self._finder.loose([light_form(pin.peptide) for pin in pins]))
        return [
            self._ranking(
                request,
                candidates[request.proteins] if request.is_whole else [],
                [self._pinned(request, target, next(loose), experience) for target in request.pins],
                experience,
            )
            for request in requests
        ]

    def _sharers(self, proteins: Sequence[int]) -> str:
        more = f" and {len(proteins) - _SHOWN_SHARERS} more" if len(proteins) > _SHOWN_SHARERS else ""
        return ", ".join(self._names[protein] for protein in proteins[:_SHOWN_SHARERS]) + more

    def _pinned(
        self, request: Request, target: Target, candidate: Candidate, experience: Experience
    ) -> Option:
        pin = target.pin
        assert pin
        if isobaric(pin.peptide.sequence) in self.bans:
            raise UserError(f"{pin.peptide.sequence} is both pinned and banned. Remove one of the two.")
        own = request.proteins if request.is_whole else target.proteins[:1]
        others = self._finder.strangers(own, target.proteins)
        owners = [*(at for at in own if at in target.proteins), *others]
        charge = pin.charge or self.charge(candidate, experience)
        if not charge:
            raise UserError(
                f"{pin.peptide} is beyond the m/z range of {self._instrument.name}. Choose another."
            )
        is_heavy = pin.peptide != candidate.peptide
        return Option(
            candidate,
            pin.protein or ";".join(self._names[at] for at in owners),
            charge,
            0.0,
            ["pinned", *([f"shared by {self._sharers(owners)}"] if others else [])],
            is_pinned=True,
            ions=pin.ions,
            labels=("light", "heavy") if is_heavy else self._labels,
            heavy=pin.peptide if is_heavy else None,
        )

    def charge(self, candidate: Candidate, experience: Experience) -> int:
        """The best charge within the instrument's range; 0 if there is none."""
        order = candidate.charges
        if signals := experience.knowledge.charges(candidate.text):
            listed = {row.precursor_charge for row in experience.listed.get(candidate.text, ())}
            seen = sorted(signals, key=lambda z: (z > 1, signals[z] * (_CHARGE_LEAD if z in listed else 1)))
            order = (*reversed(seen), *order)
        elif spectra := self._library.spectra.get(candidate.text):
            order = (*(z for z in order if z in spectra), *spectra, *order)
        peptide, instrument = candidate.peptide, self._instrument
        label_da = _LARGEST_LABEL_DA * self._settings.heavy
        return next(
            (z for z in order if instrument.min_mz <= peptide.mz(z) <= instrument.max_mz - label_da / z), 0
        )

    def _option(
        self, request: Request, candidate: Candidate, experience: Experience, place: float | None
    ) -> Option:
        """`place` is the peptide's in its protein's order of measured signal, if it was observed."""
        drawbacks, sequence = list(candidate.drawbacks), candidate.peptide.sequence
        if self._settings.heavy and sequence[-1] not in "KR":
            drawbacks.append(NO_LABEL_SITE)
        is_identified = isobaric(sequence) in experience.identified
        if (place is not None or is_identified) and SIGNAL_PEPTIDE in drawbacks:
            drawbacks.remove(SIGNAL_PEPTIDE)  # the guess was wrong
        if place is not None:
            basis, merit = "observed", _OBSERVED + 0.75 * place + 0.25 * candidate.place
        elif candidate.text in self._library.spectra:
            basis, merit = "library", _IN_LIBRARY + candidate.place
        else:
            basis, merit = "predicted", candidate.place
        if place is None and is_identified:
            basis, merit = (
                "identified" if basis == "predicted" else f"identified; {basis}",
                merit + _IDENTIFIED,
            )
        merit -= sum(map(COSTS.__getitem__, drawbacks))
        evidence, rows = [basis, *drawbacks], experience.listed.get(candidate.text)
        if rows and STAND_IN in rows[0].evidence:
            merit, evidence = merit + _LISTED_STAND_IN, [*evidence, STAND_IN]
        elif rows:
            merit += _LISTED
        charge = self.charge(candidate, experience)
        return Option(candidate, request.name, charge, merit, evidence, labels=self._labels)

    def _ranking(
        self, request: Request, candidates: list[Candidate], pinned: list[Option], experience: Experience
    ) -> Ranking:
        taken = {isobaric(option.candidate.peptide.sequence): option for option in pinned}
        sharers = self._sharers_to_accept(candidates) if not pinned else ()
        signals = {
            each: signal
            for each in candidates
            if (signal := experience.knowledge.signal(each.text)) is not None
        }
        order = sorted(signals.values())
        options, rejected = [], []
        for candidate in candidates:
            key = isobaric(candidate.peptide.sequence)
            if key in taken:
                known = replace(
                    candidate, peptide=taken[key].candidate.peptide, text=taken[key].candidate.text
                )
                taken[key].candidate = replace(known, irt=taken[key].candidate.irt)
                taken[key].evidence += candidate.drawbacks
            elif key in self.bans:
                rejected.append(_verdict(candidate, False, "banned"))
            elif self._settings.heavy and not can_be_labelled(key):
                rejected.append(_verdict(candidate, False, "no residue to label"))
            elif candidate.others != sharers:
                rejected.append(_verdict(candidate, False, f"also in {self._sharers(candidate.others)}"))
            else:
                place = (order.index(signals[candidate]) + 1) / len(order) if candidate in signals else None
                option = self._option(request, candidate, experience, place)
                if sharers:
                    option.protein = ";".join(self._names[at] for at in sorted({*request.proteins, *sharers}))
                    option.evidence.append(f"shared by {self._sharers([*request.proteins, *sharers])}")
                if option.charge:
                    options.append(option)
                else:
                    rejected.append(_verdict(candidate, False, "beyond the instrument's m/z range"))
        options = pinned + sorted(options, key=lambda option: -option.merit)
        count = min(max(self._settings.peptides * request.is_whole, len(pinned)), len(options))
        return Ranking(request, options, count, rejected, "" if options else _obstacle(candidates))

    def _sharers_to_accept(self, candidates: list[Candidate]) -> tuple[int, ...]:
        """The smallest family that stands in for a protein with no peptide of its own, if that is allowed."""
        if not self._settings.allow_shared or not candidates:
            return ()
        families = [candidate.others for candidate in candidates]
        return min(families, key=lambda family: (len(family), -families.count(family)))


def _obstacle(candidates: list[Candidate]) -> str:
    if not candidates:
        return f"it has no tryptic peptide of {MIN_LENGTH} to {MAX_LENGTH} residues"
    if all(candidate.others for candidate in candidates):
        return "all its peptides are also in other proteins (--allow-shared measures them together)"
    return "all its unique peptides are banned or beyond the instrument's m/z range"
