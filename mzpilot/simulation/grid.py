"""The conditions of the search benchmark: six factors, and the 324 combinations of their usual levels."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mzpilot.errors import UserError


class Span(NamedTuple):
    """Whole numbers from `low` to `high`, both included."""

    low: int
    high: int

    def __str__(self) -> str:
        return str(self.low) if self.low == self.high else f"{self.low}-{self.high}"


class Factor(NamedTuple):
    title: str
    abbreviation: str
    levels: tuple[Span, ...]  # the easiest first
    allowed: Span


_COVERAGES = (Span(70, 100), Span(30, 70), Span(10, 30))
FACTORS = {
    "length": Factor("Peptide length", "len", (Span(7, 14), Span(31, 50)), Span(4, 60)),
    "modifications": Factor("Modifications", "mod", (Span(0, 0), Span(2, 2)), Span(0, 5)),
    "coverage": Factor("b and y ions present, %", "cov", _COVERAGES, Span(1, 100)),
    "sound": Factor("b and y share of peaks, %", "pos", (Span(7, 10), Span(3, 6), Span(1, 3)), Span(1, 100)),
    "companions": Factor("Companion ions present, %", "comp", _COVERAGES, Span(0, 100)),
    "noise": Factor(
        "Noise height, % of b and y", "noise", (Span(30, 35), Span(30, 90), Span(30, 160)), Span(1, 1000)
    ),
}


class Condition(NamedTuple):
    length: Span
    modifications: Span
    coverage: Span
    sound: Span
    companions: Span
    noise: Span

    @property
    def name(self) -> str:
        return "_".join(f"{FACTORS[factor].abbreviation}{span}" for factor, span in self._asdict().items())


def parse_span(factor: str, text: str) -> Span:
    """Read `30-70` or `50` as a level of a factor."""
    parts = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?%?", text.strip(), re.ASCII)
    allowed = FACTORS[factor].allowed
    if not parts or not allowed.low <= int(parts[1]) <= int(parts[2] or parts[1]) <= allowed.high:
        raise UserError(
            f"--{factor} {text} is not a level. Give a whole number or a range within {allowed}, "
            f"such as {FACTORS[factor].levels[-1]}."
        )
    return Span(int(parts[1]), int(parts[2] or parts[1]))


def conditions(levels: Mapping[str, Sequence[str]] | None = None, *, grid: bool = True) -> list[Condition]:
    """All combinations of `levels`. A factor not given takes every level on the grid, else the easiest."""
    choices = [
        dict.fromkeys(parse_span(name, text) for text in (levels or {}).get(name, ()))
        or factor.levels[: None if grid else 1]
        for name, factor in FACTORS.items()
    ]
    return [Condition(*spans) for spans in itertools.product(*choices)]
