"""Putting scans in time order without holding them in memory."""

import heapq
import math
import os
import tempfile
from collections.abc import Iterator

import msgspec
import numpy as np

from mzpilot.domain.scan import Scan, ScanHeader
from mzpilot.errors import UserError

_IN_MEMORY_BYTES = 16 * 1024**2
_ARRAY_TYPES = (np.float64, np.float32, np.float64, np.float32)
_decode = msgspec.msgpack.Decoder(tuple[ScanHeader, list[bytearray]]).decode


class WaitingRoom:
    """Holds scans, in a temporary file once they are many, until no earlier one can follow.

    Scans of one time leave in the order in which they came. A scan without a time follows the one before it.
    """

    def __init__(self) -> None:
        self._spill = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (see `close`)
        self._waiting: list[tuple[float, int, int]] = []  # a heap of time, offset and size
        self._last_min = -math.inf

    def admit(self, scan: Scan, earliest_to_come_min: float) -> Iterator[Scan]:
        """Take the next scan of the file, and give those whose turn it now is."""
        if scan.header.rt_min is not None:
            self._last_min = scan.header.rt_min
        if not self._waiting and self._last_min <= earliest_to_come_min:
            yield scan
        else:
            self._hold(scan)
            yield from self.release(earliest_to_come_min)

    def release(self, until_min: float = math.inf) -> Iterator[Scan]:
        while self._waiting and self._waiting[0][0] <= until_min:
            _, offset, size = heapq.heappop(self._waiting)
            self._spill.seek(offset)
            header, buffers = _decode(self._spill.read(size))
            arrays: list = [np.frombuffer(*pair) for pair in zip(buffers, _ARRAY_TYPES, strict=False)]
            if not self._waiting:
                self._spill.truncate(0)
            yield Scan(header, *arrays)

    def close(self) -> None:
        self._spill.close()

    def _hold(self, scan: Scan) -> None:
        arrays = (scan.mz, scan.intensity, scan.noise_mz, scan.noise)
        record = msgspec.msgpack.encode((scan.header, [each.data for each in arrays if each is not None]))
        try:
            offset = self._spill.seek(0, os.SEEK_END)
            self._spill.write(record)
            self._spill.flush()
        except OSError as error:
            raise UserError(
                f"Cannot sort the scans by time in the temporary folder: {error.strerror}. "
                "Make room there, or set TMP to a folder on a larger disk."
            ) from None
        heapq.heappush(self._waiting, (self._last_min, offset, len(record)))
