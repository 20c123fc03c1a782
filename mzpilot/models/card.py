"""The card inside every model file, and the checksum that ends the file."""

import hashlib

import msgspec

CARD_KEY = "mzpilot.card"
CHECKSUM_KEY = "mzpilot.sha256"
CHECKSUM_LENGTH = 64


class Source(msgspec.Struct, frozen=True):
    """One data set that a model learned from."""

    name: str
    origin: str = "the lab's own data"
    licence: str = "not stated"
    sha256: str = ""  # of a lab's table, to know it again


class Features(msgspec.Struct, frozen=True):
    """What a model takes: named blocks of columns with their widths. The version changes with any formula."""

    name: str
    version: int
    blocks: dict[str, int]

    @property
    def width(self) -> int:
        return sum(self.blocks.values())


class Coverage(msgspec.Struct, frozen=True):
    """The peptides that a model has seen enough of."""

    min_length: int
    max_length: int
    forms: tuple[str, ...]  # residues as they were modified: "A", "C[Carbamidomethyl]", "n-term[Acetyl]"
    last_residues: str
    charges: tuple[int, ...] = ()


class Card(msgspec.Struct, frozen=True):
    kind: str
    method: str
    features: Features
    sources: tuple[Source, ...]
    seed: int
    coverage: Coverage | None = None
    settings: dict[str, float | str] = {}
    scores: dict[str, float] = {}
    software: dict[str, str] = {}
    importance: dict[str, float] = {}  # of each feature, the highest first, where the method gives it
    motifs: tuple[tuple[float, ...], ...] = ()  # what a response model learned for `motif_features`


def checksum(content: bytes) -> bytes:
    """The digest of a model file, which covers everything before its own place at the end."""
    return hashlib.sha256(content[:-CHECKSUM_LENGTH]).hexdigest().encode()
