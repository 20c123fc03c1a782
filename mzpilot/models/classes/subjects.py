"""Getting sequences and measured masses ready to classify, and finding what is wrong with them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mzpilot.callbacks import Note, no_note
from mzpilot.chemistry.masses import PROTON
from mzpilot.domain.proteome import Proteome
from mzpilot.formats.mass_lists import MassList
from mzpilot.models.classes import composition
from mzpilot.models.classes.calls import Subjects
from mzpilot.models.classes.digests import HIGH_DA, LOW_DA, Floats, MassLists, complete_digests, select
from mzpilot.models.classes.features import ODD_DEFECT, TELLING_DA, defect_scores

MIN_RESIDUES = 100  # as in the training data
MOST_PEAKS = 150  # of a list with intensities
MAX_MASSES = 1500  # of a peak list without
_MIN_PROTEIN_DA = 8000
_FAINT = 0.05  # of the fifth strongest peak
_LEAST_SHARE_OF_SIGNAL = 0.6
_MOST_ODD = 0.4
_TINY_DA = 400
_BATCH_RESIDUES = 500_000
_NUCLEOTIDES = np.isin(np.arange(256), list(b"ACGTUN"))


def _sequence_faults(proteins: Proteome) -> list[str]:
    lengths = np.diff(proteins.offsets)
    like_dna = np.add.reduceat(_NUCLEOTIDES[proteins.residues], proteins.offsets[:-1]) == lengths
    return [
        "the sequence is DNA or RNA; translate it"
        if is_dna
        else (f"too few masses: {length} residues, and {MIN_RESIDUES} are needed" * (length < MIN_RESIDUES))
        for length, is_dna in zip(lengths.tolist(), like_dna.tolist(), strict=True)
    ]


def from_sequences(proteome: Proteome, proteases: Sequence[str]) -> Iterator[Subjects]:
    """The complete digests of each protein, in batches that keep memory flat."""
    starts = np.flatnonzero(np.diff(proteome.offsets[:-1] // _BATCH_RESIDUES)) + 1
    for rows in np.split(np.arange(len(proteome)), starts):
        proteins = select(proteome, rows)
        digests = {name: complete_digests(proteins, name) for name in proteases}
        yield Subjects(list(proteins.names), digests, True, _sequence_faults(proteins))


def _neutral(lists: Mapping[str, MassList], note: Note) -> dict[str, Floats]:
    """Lists that do not say whether they are MH+ are all read the way that fits peptides better."""
    unsaid = {name: each.mass for name, each in lists.items() if each.protons is None}
    as_neutral, as_protonated = (
        sum(composition.log_likelihood(mass - protons * PROTON, name) for name, mass in unsaid.items())
        for protons in (0, 1)
    )
    guess = int(as_protonated > as_neutral)
    if unsaid:
        note(
            f"Taking the masses as {'MH+' if guess else 'neutral'}, which fits them better. --ions sets this."
        )
    return {
        name: each.mass - PROTON * (guess if each.protons is None else each.protons)
        for name, each in lists.items()
    }


def _look_complete(masses: Mapping[str, Floats]) -> bool:
    """Whether every list has tiny fragments, as no instrument reports them: exact, and some repeated."""
    tiny = {name: mass[mass < _TINY_DA] for name, mass in masses.items()}
    exact = [
        composition.chances(name).fragment[composition.places(mass)] > 1e-4 for name, mass in tiny.items()
    ]
    repeats = sum(len(mass) - len(np.unique(mass.round(3))) for mass in tiny.values())
    having = sum(map(np.any, exact))
    return bool(repeats and 2 * having > len(masses) and np.concatenate(exact).mean() >= 0.9)


def _strongest(mass: Floats, height: Floats | None) -> tuple[Floats, bool]:
    """The masses of a long list that stand out, and whether so many do that it must be a mixture's."""
    if height is None or len(mass) <= MOST_PEAKS or not np.ptp(height):
        return mass, len(mass) > MAX_MASSES
    order = np.argsort(-height, kind="stable")[:MOST_PEAKS]
    is_mixture = len(mass) > 4 * MOST_PEAKS and height[order].sum() < _LEAST_SHARE_OF_SIGNAL * height.sum()
    return mass[order[height[order] >= _FAINT * height[order[4]]]], bool(is_mixture)


def _as_peaks(mass: Floats, height: Floats | None, name: str, note: Note) -> tuple[MassLists, str]:
    """The part of a measured list that is used, and its fault if it is not one protein's."""
    is_inside = (mass >= LOW_DA) & (mass <= HIGH_DA)
    used, is_mixture = _strongest(mass[is_inside], None if height is None else height[is_inside])
    if len(used) < is_inside.sum():
        note(f"Using the {len(used)} strongest of the {is_inside.sum():,} {name} masses.")
    fault = f"the {name} digest has {is_inside.sum():,} masses, too many for one purified protein"
    return MassLists.of([used]).as_peaks(), fault * is_mixture


def _unlike_peptides(name: str, mass: Floats) -> str:
    telling = mass[mass < TELLING_DA]
    is_coarse = len(mass) > 3 and np.ptp((mass - mass[0] + 0.5) % 1) < 1e-4
    if is_coarse or (len(telling) > 3 and (np.abs(defect_scores(telling)) > ODD_DEFECT).mean() > _MOST_ODD):
        return (
            f"the {name} masses are not those of peptides; they must be monoisotopic, neutral or singly "
            "charged, and have two decimals or more"
        )
    return ""


def from_masses(
    name: str,
    lists: Mapping[str, MassList],
    is_complete: bool | None = None,
    note: Note = no_note,
) -> Subjects:
    """One protein, from a list for each protease. Unless told, the masses show whether they are complete."""
    masses, faults = _neutral(lists, note), []
    if is_complete is None:
        is_complete = _look_complete(masses)
    digests = {}
    for protease, mass in masses.items():
        if is_complete:
            digests[protease] = MassLists.of([mass])
        else:
            digests[protease], fault = _as_peaks(mass, lists[protease].intensity, protease, note)
            faults.append(fault)
        faults.append(_unlike_peptides(protease, digests[protease].mass))
    if is_complete and max(mass.sum() for mass in masses.values()) < _MIN_PROTEIN_DA:
        faults.append(f"too few masses: they come to under {_MIN_PROTEIN_DA:,} Da")
    # An empty digest tells nothing, and must not count towards the accuracy that is stated.
    digests = {protease: each for protease, each in digests.items() if len(each.mass)} or digests
    return Subjects([name], digests, is_complete, [next(filter(None, faults), "")])
