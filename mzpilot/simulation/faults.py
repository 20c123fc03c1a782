"""Things that go wrong in a run, each with a known onset."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mzpilot.errors import UserError


class FaultKind(NamedTuple):
    default_size: float
    lowest: float
    highest: float
    size_means: str


FAULT_KINDS = {
    "spray-loss": FaultKind(0.99, 0, 1, "share of the ion current lost"),
    "mass-drift": FaultKind(12, -500, 500, "ppm"),
    "retention-drift": FaultKind(1, -60, 60, "minutes later"),
    "weak-channel": FaultKind(0.25, 0, 100, "share of the channel left"),
    "empty-channel": FaultKind(0, 0, 0, "share of the channel left"),
    "swapped-channels": FaultKind(1, 0, 1, "share exchanged"),
    "incomplete-labelling": FaultKind(0.25, 0, 0.95, "share of sites without a tag"),
    "coalescence": FaultKind(300, 1, 1e9, "ions in a pair of reporters at which they fuse"),
    "interference": FaultKind(2, 0, 1000, "times the transition's own height"),
    "lost-scans": FaultKind(0.3, 0, 1, "share of scans lost"),
}
CHANNEL_FAULTS = ("weak-channel", "empty-channel", "swapped-channels")
_DRIFTS = ("mass-drift", "retention-drift")
_DEFAULT_RAMP_MIN = 1.0


@dataclass(frozen=True)
class Fault:
    """One of FAULT_KINDS, from `onset_min` to `end_min` or the end of the run.

    A drift grows from its onset to its full size at `end_min` (by default a minute later), and stays.
    A fault of the sample touches the peptides whose apex falls in its time. `target` is a channel (`128C`),
    two to swap (`126:131N`), `n-term` or `lysine` for labelling, or a transition (`PEPTIDEK/y5`).
    """

    kind: str
    onset_min: float = 0.0
    end_min: float | None = None
    size: float | None = None
    target: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in FAULT_KINDS:
            raise UserError(f"{self.kind!r} is not a fault. Choose one of: {', '.join(FAULT_KINDS)}.")
        kind = FAULT_KINDS[self.kind]
        if not kind.lowest <= self.amount <= kind.highest:
            raise UserError(
                f"The size of {self.kind} ({kind.size_means}) is {self.amount:g}. "
                f"Give one from {kind.lowest:g} to {kind.highest:g}."
            )
        if not 0 <= self.onset_min < (math.inf if self.end_min is None else self.end_min):
            raise UserError(f"The fault {self.kind} needs an onset from 0 minutes up, and any end after it.")

    @classmethod
    def parse(cls, text: str) -> "Fault":
        """Read `spray-loss,onset=4,end=5,size=0.9` or `weak-channel,target=128C`."""
        kind, *options = (part.strip() for part in text.split(","))
        try:
            given = dict(option.split("=") for option in options)
            onset, end, size = (given.pop(name, None) for name in ("onset", "end", "size"))
            if given.keys() <= {"target"}:
                numbers = (None if number is None else float(number) for number in (end, size))
                return cls(kind, float(onset or 0), next(numbers), next(numbers), given.get("target"))
        except ValueError:
            pass
        raise UserError(
            f"{text!r} is not a fault. Write its kind, then any of onset, end (minutes), size and target: "
            "spray-loss,onset=4,end=5,size=0.9 or weak-channel,target=128C."
        )

    @property
    def amount(self) -> float:
        """The size in force: the one given, or the default of the kind."""
        return FAULT_KINDS[self.kind].default_size if self.size is None else self.size

    @property
    def until_min(self) -> float:
        """When the fault stops or, for a drift, stops growing."""
        if self.end_min is not None:
            return self.end_min
        return self.onset_min + _DEFAULT_RAMP_MIN if self.kind in _DRIFTS else math.inf

    def covers(self, rt_min: NDArray[np.float64]) -> NDArray[np.bool_]:
        return (rt_min >= self.onset_min) & (rt_min < self.until_min)


class Timeline:
    """What the faults of the instrument amount to at a given time."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self._by_kind: dict[str, list[Fault]] = {kind: [] for kind in FAULT_KINDS}
        for fault in faults:
            self._by_kind[fault.kind].append(fault)

    def of_kind(self, *kinds: str) -> list[Fault]:
        return [fault for kind in kinds for fault in self._by_kind[kind]]

    def sizes(self, kind: str, rt_min: float) -> list[float]:
        return [fault.amount for fault in self._by_kind[kind] if fault.onset_min <= rt_min < fault.until_min]

    def share_left(self, kind: str, rt_min: float) -> float:
        """What losses of this kind leave over."""
        return math.prod(1 - size for size in self.sizes(kind, rt_min))

    def drift(self, kind: str, rt_min: float) -> float:
        return sum(
            fault.amount * min(max((rt_min - fault.onset_min) / (fault.until_min - fault.onset_min), 0), 1)
            for fault in self._by_kind[kind]
        )
