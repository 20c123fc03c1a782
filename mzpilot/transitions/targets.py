"""Finding what a user asked for among the proteins of a FASTA file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.observations import Ion
from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.formats.peptide_notation import parse_notation
from mzpilot.transitions.lookup import SequenceLookup

_MIN_PEPTIDE_LENGTH, _MAX_PEPTIDE_LENGTH = 5, 100
_LIKE_A_GENE = re.compile("[A-Za-z]{1,8}")
_MIN_BARE_LENGTH = 6
_SHOWN_PROBLEMS = 200
_MZ = r"(\d+(?:\.\d+)?)"
_ION = r"([by])(\d{1,3})(?:[\^+]([1-6]))?"
_BY_MZ = re.compile(rf"(.+?)[_\s]+{_MZ}[_\s]+{_MZ}")
_BY_NAME = re.compile(rf"(.+?)(?:/([1-6])\+?)?((?:\s+{_ION})*)", re.IGNORECASE)


@dataclass(frozen=True)
class Pin:
    """A peptide that must be used, with as much of its transitions as is laid down."""

    peptide: Peptide
    charge: int | None = None
    ions: tuple[Ion, ...] = ()
    mz: tuple[float, float] | None = None  # a transition given by its precursor and product m/z
    protein: str | None = None  # the name to list it under, if not that of the FASTA file

    @classmethod
    def parse(cls, text: str) -> "Pin":
        """Read `VEIFYR`, `VEIFYR/2`, `VEIFYR/2 y4 y5+2` or, as papers write it, `VEIFYR_413.73_598.30`."""
        if by_mz := _BY_MZ.fullmatch(text.strip()):
            return cls(parse_notation(by_mz[1]), mz=(float(by_mz[2]), float(by_mz[3])))
        parts = _BY_NAME.fullmatch(text.strip())
        if not parts:
            raise UserError(f"{text!r} is not a peptide. Write it as VEIFYR or as VEIFYR/2 y4 y5.")
        ions = [Ion(series, int(at), int(z or 1)) for series, at, z in re.findall(_ION, parts[3].lower())]
        return cls(parse_notation(parts[1]), int(parts[2]) if parts[2] else None, tuple(ions))


@dataclass(frozen=True)
class Target:
    """Proteins that count as one, or a pinned peptide with the proteins that hold it."""

    proteins: tuple[int, ...]
    pin: Pin | None = None
    is_required: bool = False  # never left out for lack of room, like every pin
    guessed_from: str = field(default="", compare=False)  # an entry name without its species

    def name(self, proteome: Proteome) -> str:
        if self.pin and self.pin.protein:
            return self.pin.protein
        return ";".join(proteome.names[protein] for protein in self.proteins)


def _spellings(proteome: Proteome, wanted: set[str]) -> Iterator[dict[str, list[int]]]:
    """Whole names, accessions and entry names, gene names, and entry names without their species."""
    names = [name.upper() for name in proteome.names]
    for kind in (
        ([name] for name in names),
        (set(name.split("|")) for name in names),
        (re.findall(r"\b(?:GN=|GENE_SYMBOL:)(\S+)", header.upper()) for header in proteome.headers),
        (re.findall(r"(?:^|\|)([A-Z0-9]+)_[A-Z0-9]+$", name) for name in names),
    ):
        proteins: dict[str, list[int]] = defaultdict(list)
        for protein, spellings in enumerate(kind):
            for spelling in spellings:
                if spelling in wanted:
                    proteins[spelling].append(protein)
        yield proteins


def named_proteins(wanted: Sequence[str], proteome: Proteome) -> dict[str, list[int]]:
    """The first kind of spelling that fits decides. A whole FASTA header counts by its first word."""
    keys = {text: (text.removeprefix(">").upper().split() or [""])[0] for text in wanted}
    keys = {text: key for text, key in keys.items() if "|" in key or text[:1] == ">" or " " not in text}
    found: dict[str, list[int]] = {}
    for kind in _spellings(proteome, set(keys.values())) if keys else ():
        found |= {text: kind[key] for text, key in keys.items() if text not in found and key in kind}
        if len(found) == len(keys):
            break
    # A gene or entry name means its canonical protein, not the isoforms listed beside it.
    for text, proteins in found.items():
        canonical = [at for at in proteins if not re.search(r"-\d+\|", proteome.names[at])]
        found[text] = canonical or proteins
    return found


def _as_pin(text: str) -> Pin | None:
    try:
        pin = Pin.parse(text)
    except UserError:
        return None
    return pin if _MIN_PEPTIDE_LENGTH <= len(pin.peptide.sequence) <= _MAX_PEPTIDE_LENGTH else None


def _held_peptides(pins: dict[str, Pin], proteome: Proteome) -> dict[str, Target]:
    """A short word, such as GAPDH, may be in some protein by chance. It counts only as a tryptic peptide."""
    if not pins:
        return {}
    lookup, words = SequenceLookup(proteome), [text for text in pins if _LIKE_A_GENE.fullmatch(text)]
    cut_out = lookup.owners([word.upper() for word in words], tryptic=True)
    doubtful = {
        word for word, each in zip(words, cut_out, strict=True) if not each or len(word) < _MIN_BARE_LENGTH
    }
    owners = lookup.owners([pin.peptide.sequence for pin in pins.values()])
    return {
        text: Target(each, pin)
        for (text, pin), each in zip(pins.items(), owners, strict=True)
        if each and text not in doubtful
    }


def _protein_target(text: str, protein: int, proteome: Proteome) -> Target:
    """Entry names and gene names differ: TF_HUMAN is tissue factor, and the gene TF is transferrin."""
    header, word = proteome.headers[protein].upper(), re.escape(text.upper())
    is_guess = re.search(rf"(^|\|){word}_", header) and not re.search(rf"GN={word}(\s|$)", header)
    return Target((protein,), guessed_from=text if is_guess else "")


def find_targets(wanted: Sequence[str], proteome: Proteome) -> list[Target]:
    """Look up accessions, entry names, gene names and peptides. An unknown or ambiguous one is an error."""
    wanted = list(dict.fromkeys(part.strip() for text in wanted for part in text.split(";") if part.strip()))
    named = named_proteins(wanted, proteome)
    pins = {text: pin for text in wanted if text not in named and (pin := _as_pin(text))}
    held = _held_peptides(pins, proteome)
    problems = [
        f"{text} could be {' or '.join(proteome.names[protein] for protein in proteins[:4])}"
        for text, proteins in named.items()
        if len(proteins) > 1
    ]
    if unknown := [text[:80] for text in wanted if text not in named and text not in held]:
        more = f" and {len(unknown) - _SHOWN_PROBLEMS:,} more" if len(unknown) > _SHOWN_PROBLEMS else ""
        problems.append(f"not there: {', '.join(unknown[:_SHOWN_PROBLEMS])}{more}")
    if problems:
        has_genes = any("GN=" in header for header in proteome.headers)
        raise UserError(
            f"Some targets do not name one protein or peptide of the FASTA file; {'; '.join(problems)}. "
            f"Use accessions from that file{'' if has_genes else ', which has no gene names'}, "
            "or remove those lines."
        )
    return list(
        dict.fromkeys(held.get(text) or _protein_target(text, named[text][0], proteome) for text in wanted)
    )
