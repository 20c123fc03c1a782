"""Modified peptides as search engines, Skyline, OpenSWATH and the vendors write them."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mzpilot.chemistry.masses import RESIDUES, formula_mass
from mzpilot.chemistry.modifications import (
    HEAVY_LABELS,
    MODIFICATIONS,
    ModificationRule,
    find_modification,
    label_masses,
)
from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.spellings import spelled_out
from mzpilot.domain.text import counted
from mzpilot.errors import UserError

if TYPE_CHECKING:  # `export` reads notations, and need not load Polars
    import polars as pl

ALKYLATION = ModificationRule.parse("C=Carbamidomethyl")
_ROUNDING_DA = 0.051
_HYDROGEN = formula_mass(H=1)
_ROUNDED = re.compile(r"([+-]?)\d+(?:\.(\d+))?")
_EXACT_DECIMALS = 4
_LABELS_BY_NUMBER = {f"unimod:{unimod}": repr(mass) for _, unimod, mass in HEAVY_LABELS}
_FLANKED = re.compile(r"^[A-Z-]\.(?=[A-Zn\[(])(.+)\.[A-Z-]$")
# A tag in either kind of bracket, which may name its sites in an inner pair: (Oxidation (M)).
_TAG = re.compile(r"[\[(]((?:[^\[\]()]|\([^()]*\))+)[\])]")
# MaxQuant writes `gl` for all three: GG on a Lys, and these before the first residue.
_PYRO_FORMS = {"Q": "Gln->pyro-Glu", "E": "Glu->pyro-Glu"}


def _nearest(shift: float, residue: str, tolerance_da: float) -> float | None:
    for known in (label_masses(residue), [each.mass for each in MODIFICATIONS.values()]):
        # Only TMTpro and iTRAQ 8-plex round alike, and they are 2 mDa apart.
        if near := [(abs(mass - shift), mass) for mass in known if abs(mass - shift) <= tolerance_da]:
            return min(near)[1]
    return None


@functools.lru_cache(1024)
def _unrounded(tag: str, residue: str) -> str:
    """The known modification that a rounded mass stands for, as in Skyline's `C[+57.0]` or TPP's `M[147]`."""
    number = _ROUNDED.fullmatch(tag)
    if not number:
        return _LABELS_BY_NUMBER.get(tag.lower(), tag)
    sign, decimals = number[1], number[2] or ""
    if sign and len(decimals) >= _EXACT_DECIMALS:
        return tag
    # A number without a sign may be the mass of the whole residue, or of the N-terminal group.
    tolerance_da = max(0.51 / 10 ** len(decimals), 1e-4)  # the residue's own mass may have been rounded too
    bases = [0.0] if sign else [RESIDUES.get(residue, _HYDROGEN), 0.0]
    readings = [mass for base in bases if (mass := _nearest(float(tag) - base, residue, tolerance_da))]
    # Whole numbers are the TPP's, and always of the whole residue.
    if len(readings) == 1 or (readings and not decimals):
        return repr(readings[0])
    # Comet writes shifts with no sign, but with all their decimals.
    may_be_whole = not sign and len(decimals) < _EXACT_DECIMALS and (not decimals or float(tag) > bases[0])
    if readings or may_be_whole:
        raise UserError(f"[{tag}] could be a residue's mass or a shift. Write the exact shift with its sign.")
    return tag


def _proforma_tag(found: re.Match[str]) -> str:
    residue = found.string[: found.start()][-1:]
    if found[1].lower() == "gl" and residue != "K":
        site = residue if residue.isalpha() else found.string[found.end() :][:1]
        return f"[{_PYRO_FORMS.get(site, found[1])}]"
    return f"[{_unrounded(spelled_out(found[1]), residue)}]"


def parse_notation(text: str) -> Peptide:
    """Read ProForma, `_(ac)AM(ox)pSK_`, `.(UniMod:1)AC(UniMod:4)K`, `K.n[43]AC[CAM]K.L` and so on."""
    text = _TAG.sub(_proforma_tag, _FLANKED.sub(r"\1", text.strip()).strip("_. "))
    text = re.sub(r"^n?((?:\[[^\]]*\])+)-?", r"\1-", text)
    return Peptide.parse(re.sub(r"p([STY])(?![^\[]*\])", r"\1[Phospho]", text))


@dataclass(frozen=True)
class PeptideRows:
    """A table whose `peptide` is ProForma, and what the user should know about how it was read."""

    table: "pl.DataFrame"
    notes: tuple[str, ...] = ()


def _is_tagged(peptide: Peptide) -> bool:
    known = (find_modification(mass, _ROUNDING_DA) for _, mass in peptide.shifts)
    return any(each.name.startswith(("TMT", "iTRAQ")) for each in known if each)


def labelled_error(path: Path) -> UserError:
    return UserError(
        f"{path} holds TMT or iTRAQ peptides. The tags change response, charge, fragments and retention, "
        "so give data from unlabelled runs."
    )


def _unstated(rules: Sequence[ModificationRule], peptides: Iterable[Peptide]) -> list[ModificationRule]:
    shifted = {peptide.sequence[at - 1] for peptide in peptides for at, _ in peptide.shifts if at}
    return [rule for rule in rules if rule.site != "residue" or shifted.isdisjoint(rule.residues)]


def with_proforma(path: Path, table: "pl.DataFrame", fixed: Sequence[ModificationRule]) -> PeptideRows:
    """Rewrite `peptide`, leaving out those that cannot be read.

    Some programs do not write fixed modifications, so a rule applies if no peptide has one on its residues.
    """
    peptides, unread = {}, []
    for text in table["peptide"].unique(maintain_order=True):
        try:
            peptides[text] = parse_notation(text)
        except UserError as error:
            unread.append(str(error))
    if not peptides:
        reason = unread[0] if unread else "Decoys, contaminants and matches above 1% FDR do not count."
        raise UserError(f"{path} has no usable peptide. {reason}")
    if 2 * sum(map(_is_tagged, peptides.values())) > len(peptides):
        raise labelled_error(path)
    notes = (
        [f"{path}: left out {counted(len(unread), 'unreadable peptide')}. The first: {unread[0]}"]
        if unread
        else []
    )
    rules = _unstated(fixed, peptides.values())
    for rule in rules:
        if any(set(rule.residues) & set(peptide.sequence) for peptide in peptides.values()):
            notes.append(f"{path} shows no modification of {rule.residues}: taken as {rule.mass:+.4f} Da.")
    written = {text: str(peptide.with_fixed(rules)) for text, peptide in peptides.items()}
    table = table.with_columns(table["peptide"].replace_strict(written, default=None))
    return PeptideRows(table.drop_nulls("peptide"), tuple(notes))
