"""How other software spells modified peptides, and finding them in the names of compounds."""

import contextlib
import functools
import re
from collections.abc import Callable

from mzpilot.chemistry.modifications import (
    HEAVY_LABELS,
    find_modification,
    label_masses,
)
from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.spellings import SCIEX_CODES
from mzpilot.errors import UserError
from mzpilot.formats.peptide_notation import parse_notation

_N_TERMINAL = ("Acetyl", "Carbamyl", "Dimethyl", "TMT6plex", "TMTpro", "iTRAQ4plex", "iTRAQ8plex")

# A tag in parentheses is no modification if it is the `(heavy)` or `(+2)` that closes a compound's name.
_TAG = r"(?:\[[^\[\]]+\]|\((?!(?i:light|heavy)\)|\+\d\))(?:[^()]|\([^()]*\))+\))"
_PEPTIDE = re.compile(rf"(?<![A-Za-z0-9])(?:n?({_TAG})-?)?((?:[A-Z]{_TAG}*){{2,}})(?![A-Za-z0-9\[])")
_PRINTED_DA = 5e-5  # how far a mass with four decimals can be from the true one


def unimod_number(peptide: Peptide, position: int, mass: float) -> int | None:
    known = find_modification(mass)
    residue = peptide.sequence[max(position - 1, 0)]
    labels = (unimod for on, unimod, shift in HEAVY_LABELS if residue in on and abs(mass - shift) < 5e-4)
    return known.unimod if known else next(labels, None)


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
        with contextlib.suppress(UserError):
            # In a SCIEX name, `_` stands for a decimal point.
            peptide = parse_notation(re.sub(r"(?<=\d)_(?=\d)", ".", match[0]))
            found.append(
                Peptide(peptide.sequence).shifted(_placed(peptide, *each) for each in peptide.shifts)
            )
    return tuple(found)


def _placed(peptide: Peptide, position: int, mass: float) -> tuple[int, float]:
    """Undoes `_on_residues`, and the rounding of a known mass."""
    residue = peptide.sequence[max(position - 1, 0)]
    known = find_modification(mass, _PRINTED_DA)
    exact = (label for label in label_masses(residue) if abs(label - mass) <= _PRINTED_DA)
    is_terminal = position == 1 and residue not in "KR" and known and known.name in _N_TERMINAL
    return 0 if is_terminal else position, known.mass if known else next(exact, mass)
