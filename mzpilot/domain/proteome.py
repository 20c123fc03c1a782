"""Protein sequences, joined into one array so that they can be digested and searched without copying."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_CONTAMINANT_MARK = re.compile(r"(^|\|)(CON_|contam|Cont_|cRAP\d)", re.IGNORECASE)
# Keratins and digestion enzymes. Albumin is left out on purpose: it is as often a spike or the analyte.
_CONTAMINANT_NAME = re.compile(
    r"\b(K1C\w+|K2C\w+|K22\w|K1H\d|KRT\d+|KT33\w)_(HUMAN|SHEEP)\b|\b(TRYP_PIG|TRY1_BOVIN|LYSC_LYSEN|API_ACHLY)\b"
)


@dataclass(frozen=True, eq=False)
class Proteome:
    """Protein i is `residues[offsets[i]:offsets[i + 1]]`, in upper-case ASCII."""

    headers: tuple[str, ...]
    residues: NDArray[np.uint8]
    offsets: NDArray[np.int64]

    @classmethod
    def from_entries(cls, entries: Iterable[tuple[str, str]]) -> "Proteome":
        """Join (header, sequence) pairs."""
        pairs = list(entries)
        joined = "".join(sequence for _, sequence in pairs).encode("ascii")
        offsets = np.cumsum([0, *(len(sequence) for _, sequence in pairs)], dtype=np.int64)
        return cls(tuple(header for header, _ in pairs), np.frombuffer(joined, np.uint8), offsets)

    def __len__(self) -> int:
        return len(self.headers)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """What tables call each protein: the first word of its header. Semicolons join names, so they go."""
        return tuple(header.split(maxsplit=1)[0].replace(";", ",") for header in self.headers)

    @functools.cached_property
    def cysteine_share(self) -> float:
        return float(np.mean(self.residues == ord("C")))

    def sequence(self, protein: int) -> str:
        return self.residues[self.offsets[protein] : self.offsets[protein + 1]].tobytes().decode("ascii")


def is_contaminant(name: str) -> bool:
    """Whether a protein's name marks it as a contaminant, or is that of a keratin or a digestion enzyme."""
    return bool(_CONTAMINANT_MARK.search(name) or _CONTAMINANT_NAME.search(name))
