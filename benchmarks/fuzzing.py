"""Damaged and absurd messages, made from good ones, and what the daemon's own code makes of them."""

import copy
import math
import random

import msgspec
import numpy as np

from mzpilot.domain.scan import Precursor, Scan, ScanHeader
from mzpilot.streaming.protocol import WireError, decode_request, encode_item

NUMBERS = 0, 1, 2, 3, -1, 8, 20, 1000, 0.0, 1e-300, -1e12, 1e12, 2**63, math.nan, math.inf, 126.1277
VALUES = (
    *NUMBERS,
    *NUMBERS,
    None,
    True,
    "",
    "ft",
    "ion-trap",
    "tof",
    "\x1b[2J",
    "../..",
    "x" * 3000,
    b"\xff",
    [],
    {},
    [[[]]],
)


def _damaged_header(frame, chance):
    header = msgspec.msgpack.decode(frame)
    places = [(header, list(header)), *[(header["scan"], ScanHeader.__struct_fields__)] * 4]
    places += [
        (precursor, Precursor.__struct_fields__) for precursor in header["scan"].get("precursors", ())
    ] * 2
    for _ in range(chance.randint(1, 3)):
        place, keys = chance.choice(places)
        place[chance.choice(keys)] = copy.deepcopy(chance.choice(VALUES))
    return msgspec.msgpack.encode(header)


def _damaged_bytes(frame, chance):
    content = bytearray(frame)
    for _ in range(chance.randint(1, 4)):
        at = chance.randint(0, len(content))
        content[at : at + chance.choice((0, 1, 1, 8, 10**6))] = chance.randbytes(chance.choice((0, 1, 1, 8)))
    return bytes(content)


def damaged(frames, chance):
    frames, kind = list(frames), chance.randrange(6)
    if kind < 2:
        frames[0] = _damaged_header(frames[0], chance)
    elif kind == 2:
        at = chance.randrange(len(frames))
        frames[at] = _damaged_bytes(frames[at], chance)
    elif kind == 3:
        frames = [chance.choice([*frames, b""]) for _ in range(chance.randint(1, 7))]
    else:
        at = chance.randrange(1, len(frames))
        array = np.frombuffer(frames[at], "<f8" if at % 2 else "<f4").copy()
        array[chance.randint(0, len(array)) :: chance.choice((1, 2, 10**6))] = chance.choice(NUMBERS)
        frames[at] = array.tobytes()
    return frames


def fuzzed_scans(scans, seed):
    """Each scan as it is, and after it a damaged copy if the decoder lets that through."""
    chance = random.Random(seed)
    for scan in scans:
        yield scan
        try:
            _, item = decode_request(damaged(encode_item(scan, "fuzz", 1, 0.0), chance))
        except WireError:
            continue
        if isinstance(item, Scan):
            assert np.isfinite(item.mz).all() and np.isfinite(item.intensity).all()
            assert (np.diff(item.mz) >= 0).all() and len(item.mz) == len(item.intensity)
            yield item
