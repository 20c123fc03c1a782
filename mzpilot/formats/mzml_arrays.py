"""Decoding mzML's binary arrays. Codecs go by accession, since writers get the names wrong."""

from collections.abc import Mapping
from typing import cast

import numpy as np
import pybase64
from isal import isal_zlib
from numpy.typing import NDArray

INFLATE_ERROR = cast(type[Exception], isal_zlib.error)  # its stubs call it an instance
_MAX_ARRAY_BYTES = 1024**3
_NUMBER_TYPES = {"MS:1000523": "<f8", "MS:1000521": "<f4", "MS:1000522": "<i8", "MS:1000519": "<i4"}
_UNCOMPRESSED = "MS:1000576"
_ZLIB = ("MS:1000574", "MS:1002746", "MS:1002747", "MS:1002748", "MS:1003088")
_NUMPRESS = {
    "MS:1002312": "decode_linear",
    "MS:1002746": "decode_linear",
    "MS:1002313": "decode_pic",
    "MS:1002747": "decode_pic",
    "MS:1002314": "decode_slof",
    "MS:1002748": "decode_slof",
}


def decode_array(text: str | None, terms: Mapping[str, object]) -> NDArray:
    """The numbers in a `<binary>` element, given its array's accessions. Raises ValueError if damaged."""
    try:
        content = pybase64.b64decode(text or "")
    except ValueError:
        raise ValueError("an array is not valid base64") from None
    if not content:
        return np.empty(0)
    is_deflated = not terms.keys().isdisjoint(_ZLIB)
    if is_deflated:
        content = _inflate(content)
    number_type = None
    for term in terms:
        if term in _NUMPRESS:
            return _decode_numpress(content, _NUMPRESS[term])
        number_type = _NUMBER_TYPES.get(term, number_type)
    if number_type is None or not (is_deflated or _UNCOMPRESSED in terms):
        raise ValueError("an array is not stored as plain, zlib or Numpress numbers of 32 or 64 bits")
    return np.frombuffer(content, number_type)


def _inflate(content: bytes) -> bytes:
    inflater = isal_zlib.decompressobj()
    try:
        inflated = inflater.decompress(content, _MAX_ARRAY_BYTES)
    except INFLATE_ERROR:
        raise ValueError("a compressed array is corrupt") from None
    if not inflater.eof:
        raise ValueError("a compressed array is cut short, or over 1 GB")
    return inflated


def _decode_numpress(content: bytes, decoder: str) -> NDArray:
    import pynumpress

    if not content:
        return np.empty(0)
    try:
        return np.asarray(getattr(pynumpress, decoder)(np.frombuffer(content, np.uint8).copy()))
    except (ValueError, RuntimeError, IndexError):
        raise ValueError("a Numpress array is corrupt") from None
