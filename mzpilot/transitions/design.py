"""From targets to transitions, for the unlabelled peptide."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.assay import Assay, Transition
from mzpilot.domain.instruments import Instrument
from mzpilot.domain.proteome import Proteome
from mzpilot.models.charge import ChargeModel
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.response import ResponseModel
from mzpilot.models.retention import RetentionModel
from mzpilot.transitions.candidates import Background
from mzpilot.transitions.targets import Target

# Peptides are ranked by their place in the response model's order, from 0 to 1, with these added.
_SEEN_BONUS = 0.5
_DRAWBACK_COST = 0.35
_MIN_ORDINAL = 3  # shorter ions are common to too many peptides
_PRECURSOR_CLEARANCE_MZ = 5.0
_PRODUCT_CLEARANCE_MZ = 1.0
_B_ION_WORTH_IN_A_QUADRUPOLE = 0.5
_USUAL_IRT = (-30.0, 130.0)  # outside, a peptide is barely retained or barely eluted


@dataclass(frozen=True)
class Models:
    response: ResponseModel
    charge: ChargeModel
    fragments: FragmentModel
    retention: RetentionModel


@dataclass(frozen=True)
class _Option:
    peptide: Peptide
    charge: int
    irt: float
    merit: float
    drawbacks: tuple[str, ...]


@dataclass(frozen=True)
class Design:
    assay: Assay
    missing: list[str]  # targets without any usable peptide


class Designer:
    """Designs lists for one proteome and instrument. It remembers predictions, so a refresh is cheap.

    Evidence from a labelled run says only which peptides exist in the sample. Charges, fragments and iRT are
    always predicted for the unlabelled form.
    """

    def __init__(
        self,
        proteome: Proteome,
        instrument: Instrument,
        models: Models,
        fixed: Sequence[ModificationRule],
        peptides: int = 2,
        transitions: int = 4,
    ) -> None:
        self._proteome, self._instrument, self._models, self._fixed = proteome, instrument, models, fixed
        self._peptides, self._transitions = peptides, transitions
        self._background = Background(proteome)
        self._options: dict[Target, list[_Option]] = {}
        self._products: dict[_Option, list[tuple[str, int, float, float]]] = {}

    def design(
        self, targets: Sequence[Target], identified: Container[str], at_most: int | None = None
    ) -> Design:
        """Transitions for each target, or for the first `at_most` that can have any.

        `identified` holds bare sequences, with I written as L.
        """
        assay: list[Transition] = []
        missing: list[str] = []
        taken: set[Peptide] = set()
        for number, target in enumerate(targets):
            if number - len(missing) == at_most:
                break
            if target not in self._options:
                self._options[target] = self._weigh(target)

            def is_seen(option: _Option) -> bool:
                return option.peptide.sequence.replace("I", "L") in identified

            ranked = sorted(
                self._options[target], key=lambda option: -option.merit - _SEEN_BONUS * is_seen(option)
            )
            chosen = [option for option in ranked[: self._peptides] if option.peptide not in taken]
            taken.update(option.peptide for option in chosen)
            for option in chosen:
                assay += self._rows(target, option, is_seen(option))
            if not ranked:
                missing.append(str(target.peptide or target.name(self._proteome)))
        return Design(tuple(assay), missing)

    def _weigh(self, target: Target) -> list[_Option]:
        if target.peptide:
            own_sites = {position for position, _ in target.peptide.shifts}
            fixed = Peptide(target.peptide.sequence).with_fixed(self._fixed).shifts
            peptides = [target.peptide.shifted(shift for shift in fixed if shift[0] not in own_sites)]
            places, drawbacks = np.ones(1), [["shared by several proteins"] * (len(target.proteins) > 1)]
        else:
            candidates = self._background.candidates(target.proteins)
            if not candidates.sequences:
                return []
            peptides = [Peptide(sequence).with_fixed(self._fixed) for sequence in candidates.sequences]
            order = self._models.response.score(self._proteome, candidates.peptides).argsort(kind="stable")
            places, drawbacks = (order.argsort() + 1) / len(order), candidates.drawbacks
        options = []
        charges, irts = (
            self._models.charge.predict(peptides).tolist(),
            self._models.retention.predict(peptides).tolist(),
        )
        for peptide, charge, irt, place, against in zip(
            peptides, charges, irts, places.tolist(), drawbacks, strict=True
        ):
            charge = next((z for z in range(charge, 5) if peptide.mz(z) <= self._instrument.max_mz), 0)
            against = against + ["elutes very early or late"] * (not _USUAL_IRT[0] < irt < _USUAL_IRT[1])
            if charge:
                options.append(
                    _Option(peptide, charge, irt, place - _DRAWBACK_COST * len(against), tuple(against))
                )
        return options

    def _choose_products(self, option: _Option) -> list[tuple[str, int, float, float]]:
        """The name, charge, m/z and relative intensity of the best fragments."""
        peptide, instrument = option.peptide, self._instrument
        ions = self._models.fragments.predict([peptide], [option.charge])
        b_worth = _B_ION_WORTH_IN_A_QUADRUPOLE if instrument.is_triple_quad else 1.0
        chosen: list[tuple[str, int, float, float]] = []
        for ion in np.argsort(-ions.intensity * np.where(ions.ion_type == "b", b_worth, 1), kind="stable"):
            series, ordinal, charge = (
                str(ions.ion_type[ion]),
                int(ions.ordinal[ion]),
                int(ions.fragment_charge[ion]),
            )
            mz = float((peptide.b_ions if series == "b" else peptide.y_ions)(charge)[ordinal - 1])
            if (
                ordinal >= _MIN_ORDINAL
                and instrument.min_mz <= mz <= instrument.max_mz
                and abs(mz - peptide.mz(option.charge)) > _PRECURSOR_CLEARANCE_MZ
                and all(abs(mz - other[2]) > _PRODUCT_CLEARANCE_MZ for other in chosen)
            ):
                chosen.append((f"{series}{ordinal}", charge, mz, round(float(ions.intensity[ion]), 3)))
            if len(chosen) == self._transitions:
                break
        return sorted(chosen, key=lambda product: -product[3])

    def _rows(self, target: Target, option: _Option, is_seen: bool) -> list[Transition]:
        if option not in self._products:
            self._products[option] = self._choose_products(option)
        peptide, charge = option.peptide, option.charge
        evidence = [
            "identified" if is_seen else "predicted",
            *option.drawbacks,
            *self._models.fragments.flags([peptide], [charge]),
        ]
        return [
            Transition(
                protein=target.name(self._proteome),
                peptide=peptide,
                precursor_charge=charge,
                precursor_mz=peptide.mz(charge),
                fragment=fragment,
                product_charge=product_charge,
                product_mz=product_mz,
                collision_energy=self._instrument.collision_energy(peptide.mz(charge), charge),
                evidence="; ".join(filter(None, evidence)),
                irt=round(option.irt, 1),
                relative_intensity=intensity,
            )
            for fragment, product_charge, product_mz, intensity in self._products[option]
        ]
