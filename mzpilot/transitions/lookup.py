"""Which proteins hold a stretch of sequence, anywhere and with I and L as equal."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.proteome import Proteome

_WORD = 8  # letters that are compared as one integer
_ANCHOR = 7
_FILTER_BITS = 20
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_CHUNK = 1 << 16


def isobaric(sequence: str) -> str:
    return sequence.replace("I", "L")


def _words(text: bytes) -> NDArray[np.uint64]:
    """The eight letters from each place in a text, without copying them."""
    return np.ndarray(len(text), "<u8", text + bytes(_WORD), strides=(1,))


def _slots(words: NDArray[np.uint64]) -> NDArray[np.int64]:
    return ((words * _SCATTER) >> np.uint64(64 - _FILTER_BITS)).view(np.int64)


class SequenceLookup:
    """Finds any number of sequences in one pass over a proteome."""

    def __init__(self, proteome: Proteome) -> None:
        self._offsets = proteome.offsets
        self._text = proteome.residues.tobytes().replace(b"I", b"L")
        self._words = _words(self._text)

    def owners(self, sequences: Sequence[str], *, tryptic: bool = False) -> list[tuple[int, ...]]:
        """For each sequence, the proteins that hold it or, with `tryptic`, from which trypsin cuts it."""
        keys = [isobaric(sequence).encode() for sequence in sequences]
        found: dict[bytes, dict[int, None]] = {key: {} for key in keys}
        if wanted := list(found):
            size = min(_ANCHOR, *map(len, wanted))
            for number, start, protein in zip(*self._likely_places(wanted, size), strict=True):
                key = wanted[number]
                if self._text.startswith(key, start) and (
                    not tryptic or self._is_cut_out(start, len(key), protein)
                ):
                    found[key][protein] = None
        return [tuple(found[key]) for key in keys]

    def _is_cut_out(self, start: int, length: int, protein: int) -> bool:
        first, end = self._offsets[protein : protein + 2]
        opens = start <= first + 1 or self._text[start - 1] in b"KR"
        return opens and (start + length == end or self._text[start + length - 1] in b"KR")

    def _likely_places(self, keys: list[bytes], size: int) -> tuple[list[int], list[int], list[int]]:
        """The key, start and protein wherever a key's first and last `size` letters fit."""
        mask = np.uint64((1 << 8 * size) - 1)
        length = np.array([len(key) for key in keys])
        joined, ends = _words(b"".join(keys)), np.cumsum(length)
        heads, tails = joined[ends - length] & mask, joined[ends - size] & mask
        may_start = np.zeros(1 << _FILTER_BITS, np.bool_)
        may_start[_slots(heads)] = True
        places = np.concatenate(
            [
                first + np.flatnonzero(may_start.take(_slots(self._words[first : first + _CHUNK] & mask)))
                for first in range(0, len(self._words), _CHUNK)
            ]
        )
        there = self._words[places] & mask
        order = there.argsort()
        ordered = there[order]
        low, high = ordered.searchsorted(heads, "left"), ordered.searchsorted(heads, "right")
        key = np.repeat(np.arange(len(keys)), high - low)
        start = places[order[np.arange(len(key)) - (np.cumsum(high - low) - high)[key]]]
        protein = self._offsets.searchsorted(start, "right") - 1
        fits = np.flatnonzero(start + length[key] <= self._offsets[protein + 1])
        fits = fits[self._words[start[fits] + length[key[fits]] - size] & mask == tails[key[fits]]]
        fits = fits[start[fits].argsort(kind="stable")]
        return key[fits].tolist(), start[fits].tolist(), protein[fits].tolist()
