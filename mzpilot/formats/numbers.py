"""Numbers as spreadsheets in any locale write them."""

import math
import re
from collections.abc import Iterable
from typing import Literal

Mark = Literal[".", ","]

MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "n.a.", "<na>"))
_SPACING = str.maketrans({"\u2212": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "'": " ", "\u2019": " "})


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} ]\d{{3}})+|\d+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", "), ",": str.maketrans(",", ".", ". ")}


def parse_number(text: str, decimal_mark: Mark) -> float | None:
    """The finite number that `text` is with this decimal mark, or None if it is not one."""
    text = text.translate(_SPACING)
    if not _PATTERNS[decimal_mark].fullmatch(text):
        return None
    number = float(text.translate(_TO_PYTHON[decimal_mark]))
    return number if math.isfinite(number) else None


def is_number(text: str) -> bool:
    return parse_number(text, ".") is not None or parse_number(text, ",") is not None


def proven_mark(cells: Iterable[str]) -> Mark | None:
    """The decimal mark of the first number that can be read only one way: `0,5` can, `1,234` cannot."""
    for cell in cells:
        if "." in cell or "," in cell:
            with_point, with_comma = parse_number(cell, "."), parse_number(cell, ",")
            if (with_point is None) != (with_comma is None):
                return "," if with_point is None else "."
    return None
