"""Working out the peptide, charge, label and fragments that a list's names and m/z values stand for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mzpilot.chemistry.masses import AMMONIA, CARBON_MONOXIDE, PROTON, WATER, mass_to_mz
from mzpilot.chemistry.modifications import MODIFICATIONS, label_masses
from mzpilot.chemistry.peptide import Peptide
from mzpilot.export.entries import Entry
from mzpilot.export.notation import peptides_in

# Lists round to as few as one decimal. Some hold average or tuned masses, which a quadrupole passes too.
_EXACT_MZ, _NOMINAL_MZ = 0.06, 0.8
_MAX_CHARGE = 6
# A shorter word in a name is as likely a gene's as a peptide.
_SURE_LENGTH = 7
_ALKYLATIONS = ("Carbamidomethyl", "Methylthio")
_PHOSPHORIC_ACID = MODIFICATIONS["Phospho"].mass + WATER
_LOSSES = {"-H2O": WATER, "-NH3": AMMONIA, "-H3PO4": _PHOSPHORIC_ACID}
_PLAIN_ION = re.compile(r"[abcxyz]\d+")


@dataclass(frozen=True)
class Identity:
    peptide: Peptide
    charge: int
    error_mz: float  # of the listed precursor, from the computed one

    @property
    def is_exact(self) -> bool:
        return abs(self.error_mz) <= _EXACT_MZ

    @property
    def is_explained(self) -> bool:
        return abs(self.error_mz) <= _NOMINAL_MZ


def identify(entries: list[Entry]) -> Identity | None:
    """What the rows of one precursor monitor; None if they name no peptide."""
    first = entries[0]
    sequence = first.sequence.upper() if first.sequence.islower() else first.sequence
    stated, guessed = peptides_in(sequence), peptides_in(first.name)
    named = sorted((*stated, *guessed), key=lambda peptide: -len(peptide.sequence))

    def fit(peptide: Peptide) -> Identity:
        mass = peptide.mass
        charge = first.charge or min(max(round(mass / first.precursor_mz), 1), _MAX_CHARGE)
        return Identity(peptide, charge, first.precursor_mz - mass_to_mz(mass, charge))

    usual = []
    for peptide in named:
        for form in _usual_forms(peptide):
            usual.append(fit(form))
            if usual[-1].is_exact:
                return usual[-1]
    sure = [peptide for peptide in named if peptide in stated or len(peptide.sequence) >= _SURE_LENGTH]
    # Where a label could sit on several residues, the product ions tell which.
    rare = [each for peptide in sure for each in map(fit, _rare_forms(peptide)) if each.is_exact]
    if rare:
        return max(rare, key=lambda each: sum(ion is not None for ion in find_ions(each, entries)))
    if not sure:
        return None
    near = (each for each in usual if each.is_explained and each.peptide.sequence == sure[0].sequence)
    return next(near, fit(sure[0]))


def _alkylated(peptide: Peptide) -> Iterator[Peptide]:
    """As it is written, and with the cysteine modification that many lists take for granted."""
    yield peptide
    shifted = dict(peptide.shifts)
    if bare := [at for at, code in enumerate(peptide.sequence, 1) if code == "C" and at not in shifted]:
        yield from (peptide.shifted((at, MODIFICATIONS[name].mass) for at in bare) for name in _ALKYLATIONS)


def _usual_forms(peptide: Peptide) -> Iterator[Peptide]:
    yield from _alkylated(peptide)
    for form in _alkylated(peptide):
        for shift in label_masses(form.sequence[-1]):
            yield form.shifted([(len(form.sequence), shift)])


def _rare_forms(peptide: Peptide) -> Iterator[Peptide]:
    """With every lysine and arginine heavy, or with one heavy residue anywhere."""
    for form in _alkylated(peptide):
        places = list(enumerate(form.sequence, 1))
        yield form.shifted((at, label_masses(code)[0]) for at, code in places if code in "KR")
        for at, code in reversed(places):
            yield from (form.shifted([(at, shift)]) for shift in label_masses(code))


@dataclass(frozen=True)
class Ion:
    name: str
    charge: int


def find_ions(identity: Identity, entries: list[Entry]) -> list[Ion | None]:
    """The fragment at each row's product m/z, or None. Plain y and b ions win over losses and a ions."""
    peptide = identity.peptide
    y, b = peptide.y_ions() - PROTON, peptide.b_ions() - PROTON
    kinds = [("y{}", y), ("b{}", b), ("a{}", b - CARBON_MONOXIDE)]
    kinds += [(name + loss, masses - lost) for loss, lost in _LOSSES.items() for name, masses in kinds[:2]]
    charges = np.arange(1, identity.charge + 1)
    mz = np.array([masses for _, masses in kinds])[None] / charges[:, None, None] + PROTON
    tolerance = _EXACT_MZ if identity.is_exact else _NOMINAL_MZ
    # Added to the error, so that an ion that is seldom monitored must fit better to be chosen.
    rarity = np.array([0, 0.001, *[0.1] * (len(kinds) - 2)])
    handicap = tolerance * (0.01 * charges[:, None, None] + rarity[:, None])
    ions: list[Ion | None] = []
    for entry in entries:
        errors = np.abs(mz - (entry.product_mz or 0))
        best = int((errors + handicap).argmin())
        charge, kind, ordinal = np.unravel_index(best, mz.shape)
        fits = errors.flat[best] <= tolerance
        ions.append(Ion(kinds[kind][0].format(ordinal + 1), int(charge) + 1) if fits else None)
    return ions


def name_ions(identity: Identity, entries: list[Entry]) -> list[Ion | None]:
    """As `find_ions`, but what the list says of a fragment stands, unless it only leaves out a loss."""
    ions = []
    for entry, found in zip(entries, find_ions(identity, entries), strict=True):
        stated = Ion(entry.fragment, entry.product_charge or 1) if entry.fragment else None
        is_refined = found and (
            found.name.partition("-")[0] == entry.fragment or not _PLAIN_ION.match(entry.fragment)
        )
        ions.append(found if is_refined else stated or found)
    return ions
