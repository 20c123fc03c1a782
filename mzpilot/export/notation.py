"""How other software spells modified peptides, and the heavy labels that its names leave out."""

import functools
import re
from collections.abc import Callable

from mzpilot.chemistry.masses import CARBON_13, DEUTERIUM, NITROGEN_15, RESIDUES
from mzpilot.chemistry.modifications import MODIFICATIONS, find_modification, modification_mass
from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.spellings import SCIEX_CODES, spelled_out
from mzpilot.errors import UserError

# Residues, UniMod number and mass shift, the commonest for a residue first.
LABELS = [
    ("K", 259, 6 * CARBON_13 + 2 * NITROGEN_15),
    ("R", 267, 6 * CARBON_13 + 4 * NITROGEN_15),
    ("LI", 695, 6 * CARBON_13 + NITROGEN_15),
    ("KRLI", 188, 6 * CARBON_13),
    ("K", 481, 4 * DEUTERIUM),
    ("VP", 268, 5 * CARBON_13 + NITROGEN_15),
    ("F", 269, 9 * CARBON_13 + NITROGEN_15),
    ("A", 1297, 3 * CARBON_13 + NITROGEN_15),
]
_LABEL_MASSES = {f"unimod:{unimod}": mass for _, unimod, mass in LABELS}
_N_TERMINAL = ("Acetyl", "Carbamyl", "Dimethyl", "TMT6plex", "TMTpro", "iTRAQ4plex", "iTRAQ8plex")

# A tag in parentheses is no modification if it is the `(heavy)` or `(+2)` that closes a compound's name.
_TAG = r"(?:\[[^\[\]]+\]|\((?!(?i:light|heavy)\)|\+\d\))(?:[^()]|\([^()]*\))+\))"
_PEPTIDE = re.compile(rf"(?<![A-Za-z0-9])(?:n?({_TAG})-?)?((?:[A-Z]{_TAG}*){{2,}})(?![A-Za-z0-9\[])")
_RESIDUE = re.compile(rf"([A-Z])({_TAG}*)")


def label_unimod(residue: str, mass: float) -> int | None:
    """The UniMod number of the heavy label that this shift on this residue is, if it is one."""
    return next((unimod for on, unimod, shift in LABELS if residue in on and abs(mass - shift) < 5e-4), None)


def unimod_number(peptide: Peptide, position: int, mass: float) -> int | None:
    known = find_modification(mass)
    return known.unimod if known else label_unimod(peptide.sequence[max(position - 1, 0)], mass)


def without_label(peptide: Peptide) -> Peptide:
    kept = (
        (at, mass) for at, mass in peptide.shifts if not (at and label_unimod(peptide.sequence[at - 1], mass))
    )
    return Peptide(peptide.sequence, tuple(kept))


def _on_residues(peptide: Peptide, spell: Callable[[float], str]) -> str:
    """Skyline and the vendors write an N-terminal shift on the first residue."""
    merged = Peptide(peptide.sequence).shifted((max(at, 1), mass) for at, mass in peptide.shifts)
    parts = list(peptide.sequence)
    for position, mass in merged.shifts:
        parts[position - 1] += f"[{spell(mass)}]"
    return "".join(parts)


@functools.lru_cache(maxsize=256)
def skyline_sequence(peptide: Peptide) -> str:
    """`C[+57.021464]AVK`."""
    return _on_residues(peptide, "{:+.6f}".format)


@functools.lru_cache(maxsize=256)
def sciex_sequence(peptide: Peptide) -> str:
    """`C[CAM]AVK`. A shift without a code has `_` for its point, since points part the fields of an ID."""

    def spell(mass: float) -> str:
        known = find_modification(mass)
        return SCIEX_CODES.get(known.name if known else "", f"{mass:+.6f}".replace(".", "_"))

    return _on_residues(peptide, spell)


@functools.lru_cache(maxsize=256)
def openms_sequence(peptide: Peptide) -> str:
    """`.(UniMod:1)AC(UniMod:4)K`, with a mass in brackets where UniMod's number is not known."""
    parts = ["", *peptide.sequence]
    for position, mass in peptide.shifts:
        unimod = unimod_number(peptide, position, mass)
        parts[position] += ("" if position else ".") + (f"(UniMod:{unimod})" if unimod else f"[{mass:+.6f}]")
    return "".join(parts)


@functools.lru_cache(maxsize=256)
def peptides_in(name: str) -> tuple[Peptide, ...]:
    """Each part of a compound's name that can be read as a peptide."""
    found = []
    for match in _PEPTIDE.finditer(name):
        residues = _RESIDUE.findall(match[2])
        sequence = "".join(letter for letter, _ in residues)
        if not set(sequence) <= RESIDUES.keys():
            continue
        try:
            shifts = [
                _placed(position, letter, _shift(tag[1:-1], letter))
                for position, (letter, tags) in enumerate([("", match[1] or ""), *residues])
                for tag in re.findall(_TAG, tags)
            ]
        except UserError:
            continue
        found.append(Peptide(sequence).shifted(shifts))
    return tuple(found)


def _placed(position: int, residue: str, mass: float) -> tuple[int, float]:
    known = find_modification(mass)
    is_terminal = position == 1 and residue not in "KR" and known and known.name in _N_TERMINAL
    return 0 if is_terminal else position, mass


def _shift(tag: str, residue: str) -> float:
    if tag.lower() in _LABEL_MASSES:
        return _LABEL_MASSES[tag.lower()]
    number = re.fullmatch(r"([+-]?)(\d+)(?:[._](\d+))?", tag)
    if not number:
        return modification_mass(spelled_out(tag))
    mass = modification_mass(tag.replace("_", "."))
    if not number[1] and residue and mass > RESIDUES[residue] - 19:
        mass -= RESIDUES[residue]  # C[160] is the whole residue
    # A rounded mass, such as +57.0, stands for the known modification that rounds to it.
    known = [shift for on, _, shift in LABELS if residue and residue in on]
    known += [modification.mass for modification in MODIFICATIONS.values()]
    nearest = min(known, key=lambda shift: abs(shift - mass))
    return nearest if abs(nearest - mass) <= max(0.5 * 10.0 ** -len(number[3] or ""), 2e-6) else mass
