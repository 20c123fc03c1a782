"""From targets to a scheduled assay for the unlabelled peptides, for the command and the daemon alike."""

from collections.abc import Container, Sequence
from dataclasses import replace

from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.domain.assay import Assay, Transition
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.settings.assay import AssaySettings
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.peptide_notation import ALKYLATION
from mzpilot.models.classes.transmembrane import likely_transmembrane
from mzpilot.transitions.candidates import CandidateFinder, Models
from mzpilot.transitions.energies import Energies
from mzpilot.transitions.evidence import Knowledge, Library
from mzpilot.transitions.labels import STANDARDS
from mzpilot.transitions.limits import Limits, injection_loads
from mzpilot.transitions.lookup import isobaric
from mzpilot.transitions.plan import (
    LOPSIDED,
    MEASURED_TIME,
    PREDICTED_TIME,
    STAND_IN,
    STANDARD,
    Design,
    ProteinPlan,
    Swaps,
)
from mzpilot.transitions.products import Product, ProductChooser
from mzpilot.transitions.ranking import Experience, Option, Ranker, Ranking
from mzpilot.transitions.requests import gather
from mzpilot.transitions.schedule import Demand, Slot, choose_slots, deal, peak_load
from mzpilot.transitions.targets import Target
from mzpilot.transitions.windows import Clock

# How much merit a stand-in may lack, and how many are tried: to save an injection, and to save a protein.
_TO_SAVE_AN_INJECTION, _TO_SAVE_A_PROTEIN = (0.45, 10), (0.9, 25)
_STANDARD_TRANSITIONS = 3
_SHOWN_WARNINGS = 30
_TRANSMEMBRANE = "Likely transmembrane, so expect poor digestion and recovery"


class Designer:
    """Designs for one proteome and one set of settings. It remembers predictions, so a refresh is cheap."""

    def __init__(
        self,
        proteome: Proteome,
        settings: AssaySettings | None = None,
        fixed: Sequence[ModificationRule] = (ALKYLATION,),
        models: Models | None = None,
        library: Library | None = None,
    ) -> None:
        settings, models, library = settings or AssaySettings(), models or Models(), library or Library()
        self._proteome, self._settings, self._fixed, self._models = proteome, settings, fixed, models
        self.limits = Limits.of(settings)
        self._energies = Energies(self.limits.instrument, settings.energies)
        self._finder = CandidateFinder(proteome, models, fixed)
        self._ranker = Ranker(proteome, self._finder, settings, self.limits.instrument, library)
        self._clock = Clock(models.retention, library, settings, self.limits)
        self._products = ProductChooser(proteome, fixed, models, self.limits, library)
        self._is_transmembrane: dict[int, bool] = {}

    def design(
        self,
        targets: Sequence[Target],
        knowledge: Knowledge | None = None,
        identified: Container[str] = frozenset(),
        *,
        hits: Sequence[Target] = (),
        previous: Assay = (),
        allow_swaps: bool = True,
        any_order: bool = False,
    ) -> Design:
        """Choose, schedule and check an assay.

        Parameters
        ----------
        targets
            Proteins and pinned peptides, the most wanted first.
        knowledge
            What unlabelled runs showed. It sets peptides, charges, fragments and times.
        identified
            Bare sequences, with I as L, that any run found. They inform only the choice of peptides.
        hits
            Further proteins, of which the first `max_hits` that can be measured are taken.
        previous
            The list so far, which is kept wherever the evidence has not clearly moved.
        allow_swaps
            Whether a peptide may make way for one that elutes at a quieter time.
        any_order
            Where not all proteins fit, take those that cost the least time, and not the most wanted.
        """
        if targets or hits:
            self._products.prepare()
        experience = Experience.of(knowledge or Knowledge(), identified, previous)
        rankings, standards = self._rank(targets, hits, experience), self._standards()
        gradient = self._clock.gradient(experience.knowledge)
        reach = _TO_SAVE_A_PROTEIN if self._settings.max_injections else _TO_SAVE_AN_INJECTION
        shortlists = [_shortlist(ranking, *(reach if allow_swaps else (0, 0))) for ranking in rankings]
        first_choices = [
            *standards,
            *(each for ranking in rankings for each in ranking.options[: ranking.count]),
        ]
        needs_windows = sum(map(self._size, first_choices)) > self.limits.capacity
        options = [*standards, *(option for shortlist in shortlists for option in shortlist)]
        self._clock.set_times(options, gradient, experience, gradient.is_measured or needs_windows)
        if self.limits.has_one_window:
            shortlists = _with_one_window(shortlists, options, first_choices)
        chosen, injections = self._schedule(rankings, shortlists, standards, experience, any_order)
        assay = self._assay(injections | dict.fromkeys(standards), experience)
        run_length_min = self._clock.run_length_min(experience.knowledge)
        loads = injection_loads(assay, self.limits, run_length_min)
        if any(load.peak > self.limits.capacity for load in loads):
            raise self._too_small()
        plans = list(map(_plan, rankings, chosen, self._notes(rankings)))
        design = Design(
            assay, plans, self.limits, loads, gradient, run_length_min, _swaps(rankings, chosen), []
        )
        return replace(design, warnings=self._warnings(design, targets, rankings, experience))

    def _rank(
        self, targets: Sequence[Target], hits: Sequence[Target], experience: Experience
    ) -> list[Ranking]:
        taken = self._settings.max_hits
        while True:
            requests = gather([*targets, *hits[:taken]], self._proteome, self._fixed)
            rankings = self._ranker.rank(requests, experience)
            wanted = {hit.proteins for hit in hits[:taken]}
            usable = sum(each.request.proteins in wanted for each in rankings if each.options)
            missing = self._settings.max_hits - usable
            if missing <= 0 or taken >= len(hits):
                return rankings
            taken += missing

    def _standards(self) -> list[Option]:
        kit = self._settings.standards
        labels = ("heavy",) if kit == "prtc" else ("light",)
        return [
            Option(candidate, f"iRT-{kit}", 2, 0.0, [STANDARD], True, labels=labels)
            for candidate in self._finder.loose(list(STANDARDS[kit]))
        ]

    def _count(self, option: Option) -> int:
        wanted = self._settings.transitions
        return max(
            min(wanted, _STANDARD_TRANSITIONS) if STANDARD in option.evidence else wanted, len(option.ions)
        )

    def _size(self, option: Option) -> int:
        ions = min(self._count(option), 4 * len(option.candidate.peptide.sequence))
        return len(option.labels) * (ions if self.limits.instrument.is_triple_quad else 1)

    def _slot(self, option: Option, experience: Experience) -> Slot:
        span = self.limits.span(option.rt_min, option.window_min)
        rows = experience.listed.get(option.candidate.text)
        return Slot(
            span, self._size(option), option.merit, option.is_pinned, rows[0].injection if rows else None
        )

    def _too_small(self) -> UserError:
        return UserError(
            f"The limit of {self.limits.capacity} {self.limits.unit} at once has no room for one peptide "
            "and any standards. Lower --transitions, or loosen --max-concurrent or --min-dwell-ms."
        )

    def _schedule(
        self,
        rankings: list[Ranking],
        shortlists: list[list[Option]],
        standards: list[Option],
        experience: Experience,
        any_order: bool,
    ) -> tuple[list[list[Option]], dict[Option, int | None]]:
        """Each protein's peptides, and each peptide's injection."""
        capacity = self.limits.capacity - peak_load([self._slot(option, experience) for option in standards])
        max_slots = self.limits.max_peptides and self.limits.max_peptides - len(standards)
        demands = [
            Demand(
                [self._slot(option, experience) for option in shortlist],
                ranking.count,
                ranking.request.is_required,
            )
            for ranking, shortlist in zip(rankings, shortlists, strict=True)
        ]
        if any(slot.size > capacity for demand in demands for slot in demand.slots):
            raise self._too_small()
        picks = choose_slots(demands, capacity, self._settings.max_injections, max_slots, any_order)
        chosen = [[shortlist[at] for at in each] for shortlist, each in zip(shortlists, picks, strict=True)]
        for ranking, taken in zip(rankings, chosen, strict=True):
            for option in taken:
                if option not in ranking.options[: ranking.count] and STAND_IN not in option.evidence:
                    option.evidence.append(STAND_IN)
        # Relatives that are measured together, and standards that are also targets, would be listed twice.
        distinct = {(each.candidate.text, each.charge, each.labels): each for each in standards}
        options = [
            option
            for each in chosen
            for option in each
            if distinct.setdefault((option.candidate.text, option.charge, option.labels), option) is option
        ]
        slots = [self._slot(option, experience) for option in options]
        numbers = deal(slots, [each.protein for each in options], capacity, max_slots)
        return chosen, dict(zip(options, numbers, strict=True))

    def _assay(self, injections: dict[Option, int | None], experience: Experience) -> Assay:
        options = list(injections)
        products = self._products.choose(options, [self._count(option) for option in options], experience)
        doubts = self._models.fragments.flags(
            [option.candidate.peptide for option in options], [option.charge for option in options]
        )
        return tuple(
            row
            for option, own, doubt in zip(options, products, doubts, strict=True)
            for row in self._rows(option, own, doubt, injections[option])
        )

    def _rows(
        self, option: Option, products: list[Product], doubt: str, injection: int | None
    ) -> list[Transition]:
        energy = self._energies.of(option.candidate.peptide, option.charge)
        evidence = ["; ".join(filter(None, [*option.evidence, *each.remarks, doubt])) for each in products]
        forms = [(label, peptide, peptide.mz(option.charge)) for label, peptide in option.forms()]
        return [
            Transition(
                protein=option.protein,
                peptide=peptide,
                precursor_charge=option.charge,
                precursor_mz=precursor_mz,
                fragment=product.ion.fragment,
                product_charge=product.ion.charge,
                product_mz=product.mz[form],
                label="heavy" if label == "heavy" else "light",
                collision_energy=energy,
                rt_min=option.rt_min,
                window_min=option.window_min,
                evidence=basis,
                irt=round(option.irt, 1),
                relative_intensity=product.intensity,
                injection=injection,
            )
            for form, (label, peptide, precursor_mz) in enumerate(forms)
            for product, basis in zip(products, evidence, strict=True)
        ]

    def _notes(self, rankings: list[Ranking]) -> list[tuple[str, ...]]:
        known, groups = self._is_transmembrane, [ranking.request.proteins for ranking in rankings]
        new = sorted({protein for group in groups for protein in group} - known.keys())
        known.update(zip(new, likely_transmembrane(self._proteome, new), strict=True))
        return [(_TRANSMEMBRANE,) * any(known[protein] for protein in group) for group in groups]

    def _warnings(
        self, design: Design, targets: Sequence[Target], rankings: list[Ranking], experience: Experience
    ) -> list[str]:
        settings, instrument, assay = self._settings, self.limits.instrument, design.assay
        left_out: dict[str, list[str]] = {}
        for plan in design.proteins:
            left_out.setdefault(plan.left_out, []).append(plan.name)
        warnings = [f"Left out, since {why}: {', '.join(names)}." for why, names in left_out.items() if why]
        shared = {
            f"{row.peptide.sequence} is {remark}": None
            for row in assay
            for remark in row.evidence.split("; ")
            if remark.startswith("shared by")
        }
        known = {isobaric(each.peptide) for plan in design.proteins for each in plan.verdicts}
        lists = {
            "Taken as entry names, not gene names, so check that they are the proteins you mean": [
                f"{each.guessed_from} as {each.name(self._proteome)}" for each in targets if each.guessed_from
            ],
            "Not unique, so they measure these proteins together": list(shared),
            _TRANSMEMBRANE: [plan.name for plan in design.proteins if _TRANSMEMBRANE in plan.notes],
            f"Fewer than {counted(settings.peptides, 'usable peptide')}": [
                each.request.name
                for each in rankings
                if each.request.is_whole and 0 < each.count < settings.peptides
            ],
            f"Pinned, but beyond the m/z range of some {instrument.name} models": [
                f"{row.peptide} {row.fragment}"
                for row in assay
                if max(row.precursor_mz, row.product_mz) > instrument.max_mz
            ],
            "Another fragment of the peptide may add to only the light or the heavy form of": [
                f"{row.peptide} {row.fragment}"
                for row in assay
                if LOPSIDED in row.evidence and row.label == "light"
            ],
            "An energy was set for peptides that are not in the assay": sorted(
                self._energies.sequences - {isobaric(row.peptide.sequence) for row in assay}
            ),
            "Banned, but no candidate of any target (I is shown as L)": sorted(
                self._ranker.bans
                - {"".join(filter(str.isalpha, text)) for text in known if self._ranker.bans}
            ),
        }
        for title, items in lists.items():
            more = f"; and {len(items) - _SHOWN_WARNINGS:,} more" if len(items) > _SHOWN_WARNINGS else ""
            warnings += [f"{title}: {'; '.join(items[:_SHOWN_WARNINGS])}{more}."] * bool(items)
        if settings.max_injections and len(design.loads) > settings.max_injections:
            warnings.append(
                f"What is pinned needs {counted(len(design.loads), 'injection')}, more than were allowed."
            )
        if experience.knowledge.measured.times and not design.gradient.is_measured:
            warnings.append(
                f"The peptides with measured times ({len(experience.knowledge.measured.times)}) are too "
                "few, too close in time or too disordered to show the gradient. Give a whole run, or one "
                "with retention standards."
            )
        return warnings


def _shortlist(ranking: Ranking, max_loss: float, max_stand_ins: int) -> list[Option]:
    first = ranking.options[: ranking.count]
    if not first or first[-1].is_pinned:
        return first
    others = ranking.options[ranking.count : ranking.count + max_stand_ins]
    return first + [option for option in others if option.merit >= first[-1].merit - max_loss]


def _with_one_window(
    shortlists: list[list[Option]], options: list[Option], first_choices: list[Option]
) -> list[list[Option]]:
    """Every window becomes as wide as the widest first choice's. Stand-ins that need more are given up."""
    width_min = max((option.window_min or 0 for option in first_choices), default=0)
    kept = [
        [option for option in shortlist if (option.window_min or 0) <= width_min] for shortlist in shortlists
    ]
    for option in options:
        option.window_min = option.window_min and width_min
    return kept


def _plan(ranking: Ranking, chosen: list[Option], notes: tuple[str, ...]) -> ProteinPlan:
    name, first = ranking.request.name, ranking.options[: ranking.count]
    verdicts = [option.verdict(True, "; ".join(option.evidence)) for option in chosen]
    for option in (option for option in ranking.options if option not in chosen):
        drawbacks = [
            each for each in option.evidence[1:] if each not in (MEASURED_TIME, PREDICTED_TIME, STAND_IN)
        ]
        reason = "no room at its time" if option in first else "; ".join(drawbacks) or "others rank higher"
        verdicts.append(option.verdict(False, reason))
    left_out = "" if chosen else ranking.obstacle or "the allowed injections are full"
    return ProteinPlan(name, verdicts + ranking.rejected, left_out, notes)


def _swaps(rankings: list[Ranking], chosen: list[list[Option]]) -> Swaps:
    swaps = Swaps([], [])
    for ranking, taken in zip(rankings, chosen, strict=True):
        first = ranking.options[: ranking.count]
        if len(taken) == len(first):
            swaps.first_choices.extend(option.verdict(False, "") for option in first if option not in taken)
            swaps.stand_ins.extend(option.verdict(True, "") for option in taken if option not in first)
    return swaps
