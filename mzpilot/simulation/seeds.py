"""Randomness that repeats: named streams of one seed, and fixed quirks of each peptide sequence."""

import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mzpilot.errors import UserError


def stream(seed: int, *purpose: object) -> np.random.Generator:
    """A generator for one purpose, so that drawing more for one never changes another."""
    if seed < 0:
        raise UserError(f"The seed is {seed}. Give a whole number from 0 up.")
    return np.random.default_rng([seed, zlib.crc32("/".join(map(str, purpose)).encode())])


_QUIRK_COUNT = 1 << 16
_QUIRKS = stream(0, "quirks").standard_normal(_QUIRK_COUNT)


def quirks(sequences: Iterable[str], trait: str) -> NDArray[np.float64]:
    """A standard normal value for each sequence, the same in every run whatever its seed."""
    return _QUIRKS[[zlib.crc32(f"{trait}{sequence}".encode()) % _QUIRK_COUNT for sequence in sequences]]


def quirk_series(sequence: str, count: int) -> NDArray[np.float64]:
    """`count` standard normal values that belong to one sequence."""
    start = zlib.crc32(sequence.encode()) % _QUIRK_COUNT
    return _QUIRKS.take(np.arange(start, start + count), mode="wrap")
