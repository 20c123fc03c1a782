"""All that a locked panel is, as it is stored on the card of its file."""

import msgspec

from mzpilot.models.card import Features
from mzpilot.models.panel.levels import Recipe

KIND = "panel"
SETTING = "definition"
RESEARCH_USE = "For research use only. Not for diagnosis."


class Input(msgspec.Struct, frozen=True):
    """A protein that the panel needs, with what discovery saw of it in log2 before normalisation."""

    recipe: Recipe
    centre: float  # the median of the samples
    spread: float  # their standard deviation
    pool: float | None = None  # the level in the pooled standard


class Marker(msgspec.Struct, frozen=True):
    input: Input
    coefficient: float  # per log2 of the normalised level
    fill: float | None  # stands in for a missing normalised level: half the least that discovery saw
    interval: tuple[float, float] | None = None  # 95% BCa
    p_value: float | None = None  # likelihood ratio, with no allowance for the selection


class Normaliser(msgspec.Struct, frozen=True):
    input: Input
    level: float  # what it reads in a sample that needs no scaling


class Definition(msgspec.Struct, frozen=True, kw_only=True):
    markers: tuple[Marker, ...]
    normalisers: tuple[Normaliser, ...] = ()
    intercept: float
    intercept_interval: tuple[float, float] | None = None
    reference_value: float  # a score above it is called `case`
    prevalence: float
    case: str
    control: str
    max_missing: int  # markers that a sample may lack and still get a call
    pool_names: tuple[str, ...] = ()  # of the pooled standard's material, if the sample sheet named it
    discovery_samples: tuple[str, ...] = ()  # digests, to notice validation on the discovery data
    no_call_reason: str = ""  # set if the panel must call no sample at all
    use: str = RESEARCH_USE

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The columns that the graph takes."""
        return (*(each.input for each in self.markers), *(each.input for each in self.normalisers))

    def features(self) -> Features:
        blocks = {"markers": len(self.markers), "normalisers": len(self.normalisers)}
        return Features("log2 protein levels", 1, blocks)
