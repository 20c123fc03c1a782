"""Fitting windows into injections: swapping peptides, splitting, and leaving out what cannot fit.

Windows of equal size that never overlap more than n times a capacity can always be dealt into n injections,
in order of their starts. So the search only has to flatten the total, and dealing comes last.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mzpilot.models.encoding import spans

Span = tuple[int, int] | None  # ticks; None is the whole run
_PATIENCE, _PATIENCE_FOR_ONE = 60, 12  # rounds without progress before a limit is given up
_MAX_REFUSALS = 25  # in a row, after which only swaps that help at once are tried
_SWAPS_A_ROUND = 48
_LEAST_LOSS = 0.1


@dataclass(frozen=True, slots=True)
class Slot:
    """What one peptide would take up."""

    span: Span
    size: int
    merit: float = 0.0
    is_fixed: bool = False
    injection: int | None = None  # where it has been so far


@dataclass(frozen=True, slots=True)
class Demand:
    """A protein's slots, the best first, of which it needs `count`. Fixed ones come first."""

    slots: Sequence[Slot]
    count: int
    is_required: bool = False


class _Timeline:
    """The load of the chosen slots, over the stretches between the slots' ends."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        end = max([1, *(slot.span[1] for slot in slots if slot.span)])
        ends = np.array([slot.span or (0, end) for slot in slots], np.int64).reshape(-1, 2)
        edges, cells = np.unique(ends, return_inverse=True)
        self.start, self.stop = cells.reshape(-1, 2).T
        self.size = np.array([slot.size for slot in slots], np.int64)
        self.cells, self.ticks = len(edges), np.diff(edges, append=edges[-1:])

    def load_of(self, slots: NDArray[np.intp]) -> NDArray[np.int64]:
        rises, falls = (
            np.bincount(at[slots], self.size[slots], self.cells) for at in (self.start, self.stop)
        )
        return np.cumsum(rises - falls).astype(np.int64)


def peak_load(slots: Sequence[Slot]) -> int:
    return int(_Timeline(slots).load_of(np.arange(len(slots))).max(initial=0))


def _usable(capacity: int, slots: Sequence[Slot]) -> int:
    """What is left over beside slots of one size is of no use."""
    sizes = {slot.size for slot in slots}
    return max(capacity - capacity % min(sizes) if len(sizes) == 1 else capacity, 1)


class _Search:
    """Local search that swaps peptides within proteins. Stretches that stay overloaded grow in weight."""

    def __init__(self, demands: Sequence[Demand]) -> None:
        self.slots = [slot for demand in demands for slot in demand.slots]
        self.first = np.cumsum([0, *(len(demand.slots) for demand in demands)])
        self.line = _Timeline(self.slots)
        self.unit = max((slot.size for slot in self.slots), default=1)
        self.merit = np.array([slot.merit for slot in self.slots])
        self.is_chosen = np.zeros(len(self.slots), np.bool_)
        self.load = np.zeros(self.line.cells, np.int64)
        self.is_fixed = np.array([slot.is_fixed for slot in self.slots], np.bool_)
        self.demand = np.repeat(np.arange(len(demands)), np.diff(self.first))

    def choose(self, slot: int, is_chosen: bool) -> None:
        self.is_chosen[slot] = is_chosen
        self.load[self.line.start[slot] : self.line.stop[slot]] += self.line.size[slot] * (2 * is_chosen - 1)

    def restore(self, is_chosen: NDArray[np.bool_]) -> None:
        self.is_chosen, self.load = is_chosen, self.line.load_of(np.flatnonzero(is_chosen))

    def costs(self, demands: Sequence[Demand]) -> list[float]:
        """The least time that each demand needs, with every tick weighed by the load that wants it."""
        line = self.line
        running = np.concatenate([[0], np.cumsum(line.ticks * self.load)])
        cost = (running[line.stop] - running[line.start]) * line.size
        return [
            float(np.sort(cost[low:high])[: demand.count].sum())
            for demand, (low, high) in zip(demands, pairwise(self.first.tolist()), strict=True)
        ]

    def _swaps(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        movable = np.flatnonzero(self.is_chosen & ~self.is_fixed)
        first, end = self.first[self.demand[movable]], self.first[self.demand[movable] + 1]
        old, new = movable.repeat(end - first), spans(first, end - first)
        possible = ~self.is_chosen[new]
        return old[possible], new[possible]

    def _gains(self, old: NDArray, new: NDArray, relief: NDArray, burden: NDArray) -> NDArray[np.float64]:
        """The relief where only the old slot lies, less the burden where only the new one does."""
        start, stop = self.line.start, self.line.stop
        relief, burden = (np.concatenate([[0], np.cumsum(each)]) for each in (relief, burden))
        low = np.maximum(start[old], start[new])
        high = np.maximum(np.minimum(stop[old], stop[new]), low)
        freed = relief[stop[old]] - relief[start[old]] - (relief[high] - relief[low])
        return freed - (burden[stop[new]] - burden[start[new]] - (burden[high] - burden[low]))

    def _swap_if_better(self, old: int, new: int, limit: int, weight: NDArray, before: float) -> float:
        """Gives the weighted overload afterwards. A swap that leaves some, and no less, is undone."""
        if not self.is_chosen[old] or self.is_chosen[new]:
            return before
        self.choose(old, False)
        self.choose(new, True)
        after = float(np.maximum(self.load - limit, 0) @ weight)
        if after < before or not after:
            return after
        self.choose(new, False)
        self.choose(old, True)
        return before

    def flatten(self, limit: int, patience: int) -> bool:
        """Swap until the load is within `limit`. On failure the caller restores an earlier choice."""
        weight = np.ones(self.line.cells)
        while (excess := np.maximum(self.load - limit, 0)).any():
            old, new = self._swaps()
            gain = self._gains(old, new, weight * (excess > 0), weight * (self.load + self.unit > limit))
            useful = np.flatnonzero(gain > 0)
            worth = gain[useful] / (
                np.maximum(self.merit[old[useful]] - self.merit[new[useful]], 0) + _LEAST_LOSS
            )
            overload = before = float(excess @ weight)
            for swap in useful[np.argsort(-worth, kind="stable")[:_SWAPS_A_ROUND]]:
                overload = self._swap_if_better(old[swap], new[swap], limit, weight, overload)
                if not overload:
                    return True
            if overload == before:
                if not patience or not len(old):
                    return False
                patience -= 1
                weight[excess > 0] *= 1.5
        return True

    def polish(self, limit: int) -> None:
        """Take back every swap that turned out not to be needed."""
        ones, nothing = np.ones(self.line.cells), np.zeros(self.line.cells)
        while not (self.load > limit).any():
            old, new = self._swaps()
            better = self.merit[new] - self.merit[old]
            free = np.flatnonzero(
                (better > 0) & (self._gains(old, new, nothing, self.load + self.unit > limit) == 0)
            )
            before = self.is_chosen.copy()
            for swap in free[np.argsort(-better[free], kind="stable")]:
                self._swap_if_better(old[swap], new[swap], limit, ones, 0.0)
            if (before == self.is_chosen).all():
                return


def choose_slots(
    demands: Sequence[Demand],
    capacity: int,
    max_injections: int | None = None,
    max_slots: int | None = None,
    any_order: bool = False,
) -> list[list[int]]:
    """For each demand, which of its slots to use, for the fewest injections; none if it has to be left out.

    Earlier demands come first or, with `any_order`, the cheapest in time. Fixed slots and required demands
    are never left out.
    """
    search = _Search(demands)
    room = _usable(capacity, search.slots)
    first = search.first.tolist()
    best = np.zeros(len(search.slots), np.bool_)
    for start, demand in zip(first, demands, strict=False):
        best[start : start + demand.count] = True
    search.restore(best)
    needed = math.ceil(search.load.max(initial=1) / room)
    least = max(math.ceil(best.sum() / max_slots), 1) if max_slots else 1
    while needed > least:
        kept = search.is_chosen.copy()
        if not search.flatten(room * (needed - 1), _PATIENCE):
            search.restore(kept)
            break
        needed -= 1
    if max_injections and max(needed, least) > max_injections:
        needed = max_injections
        places = search.costs(demands) if any_order else range(len(demands))
        _admit(search, demands, places, room * needed, max_slots * needed if max_slots else math.inf)
    search.polish(room * needed)
    return [np.flatnonzero(search.is_chosen[low:high]).tolist() for low, high in pairwise(first)]


def _admit(
    search: _Search, demands: Sequence[Demand], places: Sequence[float], limit: int, max_slots: float
) -> None:
    """Take proteins by their places, those already listed first, each if swaps can make room for it."""
    is_required = np.array([demand.is_required for demand in demands], np.bool_)[search.demand]
    search.restore(search.is_fixed | (search.is_chosen & is_required))
    limit, refusals, line = max(limit, int(search.load.max())), 0, search.line
    is_new = [not any(slot.injection for slot in demand.slots) for demand in demands]
    for number in np.lexsort((places, is_new)).tolist():
        first, demand = int(search.first[number]), demands[number]
        free = [first + at for at, slot in enumerate(demand.slots) if not slot.is_fixed]
        wanted = demand.count - (len(demand.slots) - len(free))
        kept = search.is_chosen.copy()
        if demand.is_required or kept.sum() + wanted > max_slots:
            continue

        def overload(slot: int) -> int:
            cells = slice(line.start[slot], line.stop[slot])
            return int(np.count_nonzero(search.load[cells] + line.size[slot] > limit))

        for _ in range(wanted):
            search.choose(min((slot for slot in free if not search.is_chosen[slot]), key=overload), True)
        if not (search.load > limit).any():
            continue
        if search.flatten(limit, _PATIENCE_FOR_ONE if refusals < _MAX_REFUSALS else 0):
            refusals = 0
        else:
            search.restore(kept)
            refusals += 1


def deal(
    slots: Sequence[Slot],
    groups: Sequence[object],
    capacity: int,
    max_slots: int | None = None,
) -> list[int]:
    """Each slot's injection, from 1. Where there is room a slot stays where it was, or joins its group."""
    line = _Timeline(slots)
    room = np.full(line.cells, capacity)
    peak = peak_load(slots) / _usable(capacity, slots)
    count = max(math.ceil(peak), math.ceil(len(slots) / max_slots) if max_slots else 1, 1)
    left, used = np.tile(room, (count, 1)), np.zeros(count, np.int64)
    home: dict[object, int] = {}
    injections = [0] * len(slots)
    for slot in np.lexsort((-line.size, line.start)).tolist():
        cells, size = slice(line.start[slot], line.stop[slot]), line.size[slot]
        spare = np.where(used < (max_slots or len(slots)), left[:, cells].min(axis=1), -1)
        wishes = ((slots[slot].injection or 0) - 1, home.get(groups[slot], -1))
        injection = next(
            (at for at in wishes if 0 <= at < len(spare) and spare[at] >= size), int(spare.argmax())
        )
        if spare[injection] < size:
            left, used, injection = np.vstack([left, room]), np.append(used, 0), len(used)
        left[injection, cells] -= size
        used[injection] += 1
        home.setdefault(groups[slot], injection)
        injections[slot] = injection
    numbers = {injection: number for number, injection in enumerate(sorted(set(injections)), 1)}
    return [numbers[injection] for injection in injections]
