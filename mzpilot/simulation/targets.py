"""The peptides of a targeted run: what the assay names, as it really is in the vial and on the column."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mzpilot.chemistry.masses import RESIDUES
from mzpilot.chemistry.modifications import MODIFICATIONS
from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.proteases import digest
from mzpilot.domain.assay import Assay, Transition
from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.simulation import molecules
from mzpilot.simulation.faults import Fault
from mzpilot.simulation.molecules import Floats, Fragments
from mzpilot.simulation.sample import TYPICAL_FLUX
from mzpilot.simulation.seeds import quirks
from mzpilot.simulation.spec import RunSpec

_HEAVY_LABELS = {"K": MODIFICATIONS["Label:13C(6)15N(2)"].mass, "R": MODIFICATIONS["Label:13C(6)15N(4)"].mass}
_PEPTIDES_A_PROTEIN, _TRANSITIONS_A_PEPTIDE = 2, 3
_WINDOW_SIGMAS = 28
_SCHEDULE_ERROR_MIN = 0.03
_LEAST_CHARGE_SHARE = 0.05  # a precursor that someone put in an assay is taken to exist
_INTERFERENCE_DELAY_SIGMAS = 0.8


@dataclass(frozen=True)
class Vial:
    """One injection. A typical protein has the amount 1; a sequence with no apex elutes when scheduled."""

    amounts: Mapping[str, float]  # by protein
    standard_amount: float = 1.0  # of every heavy peptide
    apex_min: Mapping[str, float] = field(default_factory=dict)  # by sequence


@dataclass(frozen=True, eq=False)
class Target:
    """One precursor. Its ions come from its peptide, so a wrong m/z in the assay finds nothing."""

    transitions: tuple[Transition, ...]
    apex_min: float
    sigma_min: float
    flux: float  # charges a second at the apex, over all isotopes
    isotope_shares: Floats
    fragments: Fragments
    is_interference: bool = False

    @property
    def first(self) -> Transition:
        return self.transitions[0]

    @property
    def mz(self) -> float:
        return self.first.peptide.mz(self.first.precursor_charge)

    def flux_at(self, column_min: Floats) -> Floats:
        return self.flux * molecules.elution((column_min - self.apex_min) / self.sigma_min)


def window_min(transition: Transition) -> tuple[float, float]:
    """When a transition is monitored."""
    if transition.rt_min is None or transition.window_min is None:
        return 0.0, np.inf
    return transition.rt_min - transition.window_min / 2, transition.rt_min + transition.window_min / 2


def schedule_end_min(assay: Assay) -> float:
    """The latest time that the assay names; 0 if it names none."""
    return max((row.rt_min + (row.window_min or 0) / 2 for row in assay if row.rt_min is not None), default=0)


def scheduled_apexes(assay: Assay, duration_min: float) -> dict[str, float]:
    """When each sequence elutes from a fresh column: close to the assay's time, or else by hydrophobicity."""
    sequences = list(dict.fromkeys(row.peptide.sequence for row in assay))
    natural = molecules.apex_time_min(molecules.gradient_position(sequences), duration_min)
    planned = {row.peptide.sequence: row.rt_min for row in reversed(assay) if row.rt_min is not None}
    errors = _SCHEDULE_ERROR_MIN * quirks(sequences, "schedule")
    return {
        sequence: float(planned[sequence] + error if sequence in planned else own)
        for sequence, own, error in zip(sequences, natural, errors, strict=True)
    }


def make_targets(spec: RunSpec, assay: Assay, vial: Vial) -> list[Target]:
    groups: dict[tuple[Peptide, int], list[Transition]] = {}
    for row in assay:
        groups.setdefault((row.peptide, row.precursor_charge), []).append(row)
    fresh_apex_min = scheduled_apexes(assay, spec.duration_min)
    # Forms of one sequence that are scheduled apart, such as an oxidised one, elute apart.
    planned_min = {row.peptide.sequence: row.rt_min for row in reversed(assay) if row.rt_min is not None}
    targets = []
    for (peptide, charge), rows in groups.items():
        first, sequence = rows[0], peptide.sequence
        amount = vial.standard_amount if first.label == "heavy" else vial.amounts.get(first.protein, 0.0)
        in_charge = molecules.charge_shares([sequence], False)[0, min(charge, molecules.CHARGES[-1]) - 1]
        # Assays hold peptides that fly, so their responses differ less than those of a digest.
        efficiency = np.sqrt(molecules.response([sequence])[0]) * max(in_charge, _LEAST_CHARGE_SHARE)
        # A heavy peptide breaks exactly as the light one does.
        bare = Peptide(sequence)
        fragments = molecules.fragment(bare, charge)._replace(mz=molecules.fragment(peptide, charge).mz)
        apart_min = 0.0 if first.rt_min is None else first.rt_min - planned_min[sequence]
        targets.append(
            Target(
                tuple(rows),
                vial.apex_min.get(sequence, fresh_apex_min[sequence]) + apart_min,
                float(molecules.peak_sigma_min([sequence], spec.duration_min)[0]),
                float(TYPICAL_FLUX * spec.load * amount * efficiency),
                molecules.isotope_shares(np.array([bare.mass]))[0],
                fragments,
            )
        )
    return targets


def interfere(fault: Fault, targets: list[Target]) -> tuple[Fault, Target]:
    """The fault with its transition named, and a compound with that transition, just behind the peptide."""
    for target in targets:
        for row in target.transitions:
            name = f"{row.peptide.sequence}/{row.fragment}"
            is_named = fault.target in (None, row.peptide.sequence, name)
            if is_named and row.label == "light" and fault.onset_min <= target.apex_min < fault.until_min:
                nearest = np.abs(target.fragments.mz - row.product_mz).argmin()
                return replace(fault, target=name), replace(
                    target,
                    apex_min=target.apex_min + _INTERFERENCE_DELAY_SIGMAS * target.sigma_min,
                    flux=target.flux * fault.amount,
                    fragments=Fragments._make(column[[nearest]] for column in target.fragments),
                    is_interference=True,
                )
    raise UserError(
        f"No light transition {fault.target or ''} elutes in the time of the fault interference. "
        "Name one of the assay as its target, such as PEPTIDEK/y5, or change the onset."
    )


def default_assay(proteome: Proteome, proteins: list[int], duration_min: float) -> Assay:
    """A scheduled assay of the best peptides and y ions of the simulation, each light and heavy."""
    peptides = digest(proteome.residues, proteome.offsets, min_length=7, max_length=20)
    peptides = peptides.take(np.isin(peptides.protein, proteins))
    sequences = peptides.sequences(proteome.residues)
    merit = molecules.response(sequences) * molecules.charge_shares(sequences, False)[:, 1]
    chosen: dict[int, list[str]] = {protein: [] for protein in proteins}
    taken = set()
    for row in np.argsort(-merit, kind="stable"):
        sequence, mates = sequences[row], chosen[int(peptides.protein[row])]
        is_stable = sequence[-1] in _HEAVY_LABELS and set(sequence) <= RESIDUES.keys() - set("CMOU")
        if is_stable and sequence not in taken and len(mates) < _PEPTIDES_A_PROTEIN:
            mates.append(sequence)
            taken.add(sequence)
    if not taken:
        raise UserError("The proteins have no peptide fit for an assay. Give a larger FASTA, or an assay.")
    return tuple(
        row
        for protein, mates in chosen.items()
        for sequence in mates
        for row in _transitions(proteome.names[protein], sequence, duration_min)
    )


def _transitions(protein: str, sequence: str, duration_min: float) -> list[Transition]:
    light, bonds = Peptide(sequence), len(sequence) - 1
    heavy = light.shifted([(len(sequence), _HEAVY_LABELS[sequence[-1]])])
    by_ordinal = molecules.fragment(light, 2).share[bonds : 2 * bonds][::-1]
    ordinals = (3 + np.argsort(-by_ordinal[2:], kind="stable")[:_TRANSITIONS_A_PEPTIDE]).tolist()
    apex_min = molecules.apex_time_min(molecules.gradient_position([sequence]), duration_min)[0]
    return [
        Transition(
            protein,
            peptide,
            2,
            peptide.mz(2),
            f"y{ordinal}",
            1,
            float(peptide.y_ions()[ordinal - 1]),
            "light" if peptide is light else "heavy",
            rt_min=round(float(apex_min), 2),
            window_min=round(_WINDOW_SIGMAS * molecules.typical_sigma_min(duration_min), 1),
            evidence="simulated",
        )
        for peptide in (light, heavy)
        for ordinal in ordinals
    ]
