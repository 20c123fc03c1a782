"""Finding what a user asked for among the proteins of a FASTA file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError

_MIN_PEPTIDE_LENGTH = 5
_SHOWN_PROBLEMS = 12


@dataclass(frozen=True)
class Target:
    """Proteins that count as one, and the peptide to use if the user named it."""

    proteins: tuple[int, ...]
    peptide: Peptide | None = None

    def name(self, proteome: Proteome) -> str:
        return ";".join(proteome.names[protein] for protein in self.proteins)


def _spellings(proteome: Proteome) -> list[dict[str, list[int]]]:
    """Whole names, then accessions and entry names, then gene names: the first kind that fits decides."""
    kinds: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(3)]
    for protein, (name, header) in enumerate(zip(proteome.names, proteome.headers, strict=True)):
        for kind, spellings in zip(
            kinds, ([name], set(name.split("|")), re.findall(r"\bGN=(\S+)", header)), strict=True
        ):
            for spelling in spellings:
                kind[spelling.upper()].append(protein)
    return kinds


def _as_peptide(text: str, proteome: Proteome, isobaric: bytes) -> Target | None:
    try:
        peptide = Peptide.parse(text)
    except UserError:
        return None
    if len(peptide.sequence) < _MIN_PEPTIDE_LENGTH:
        return None
    starts = np.array(
        [found.start() for found in re.finditer(peptide.sequence.replace("I", "L").encode(), isobaric)],
        np.int64,
    )
    owners = proteome.offsets.searchsorted(starts, side="right") - 1
    owners = owners[starts + len(peptide.sequence) <= proteome.offsets[owners + 1]]
    return Target(tuple(np.unique(owners).tolist()), peptide) if len(owners) else None


def find_targets(wanted: Sequence[str], proteome: Proteome) -> list[Target]:
    """Look up accessions, entry names, gene names and peptides. Any that are unknown or ambiguous are an error."""
    kinds, isobaric = _spellings(proteome), proteome.residues.tobytes().replace(b"I", b"L")
    targets, problems = [], []
    for text in wanted:
        key = text.removeprefix(">").upper()
        proteins = next((kind[key] for kind in kinds if key in kind), None)
        if proteins and len(proteins) > 1:
            problems.append(
                f"{text} could be {' or '.join(proteome.names[protein] for protein in proteins[:4])}"
            )
        elif target := Target((proteins[0],)) if proteins else _as_peptide(text, proteome, isobaric):
            targets.append(target)
        else:
            problems.append(f"{text} is not there")
    if problems:
        more = f"; and {len(problems) - _SHOWN_PROBLEMS} more" if len(problems) > _SHOWN_PROBLEMS else ""
        raise UserError(
            f"Some targets do not name one protein or peptide of the FASTA file: {'; '.join(problems[:_SHOWN_PROBLEMS])}{more}. "
            "Use accessions from that file, or remove those lines."
        )
    return list(dict.fromkeys(targets))
