"""Whether a fill reached its AGC target, which makes it a constrained composition, or ran out of time."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum

from mzpilot.domain.scan import Analyser, ScanHeader
from mzpilot.domain.settings.agc import AgcSettings

_AT_LIMIT = 0.995
_MIN_PILE = 3
_MIN_LIMIT_MS = 1.0
_MIN_FULL_SCANS = 5
_MAX_SAMPLED_SCANS = 2000
_MAX_DISTINCT_TIMES = 2000
_LEARN_EVERY_SCANS = 256


class Fill(IntEnum):
    UNKNOWN = 0
    TARGET = 1
    TIME_LIMIT = 2


class Source(IntEnum):
    """Where a judgement comes from."""

    UNKNOWN = 0
    INSTRUMENT = 1
    SETTINGS = 2
    PILE_UP = 3
    TARGET_REACHED = 4  # the degree of fill is 1 by definition
    ION_COUNT = 5  # ion current times injection time, against the target or against full scans


@dataclass(frozen=True)
class FillLimits:
    """What the scans of one MS level and analyser reveal about the method."""

    max_injection_ms: float | None = None
    full_charges: float | None = (
        None  # ion current times injection time, typical of scans that reached the target
    )


ScanKind = tuple[int, Analyser]


def pile_up_ms(times: Counter[float]) -> float | None:
    """The maximum injection time, where it shows as a spike at the top of the times used.

    The largest time alone is no guide: a few scans can overrun the limit, and none may have come near it.
    """
    descending = sorted(times, reverse=True)
    above = 0
    for rank, time_ms in enumerate(descending):
        pile = times[time_ms]
        if time_ms < _MIN_LIMIT_MS or above > 0.05 * times.total():
            break
        if pile >= _MIN_PILE and above <= 0.1 * pile:
            # Rounded times repeat too, but no more often than their neighbours.
            neighbours = [times[lower] for lower in descending[rank + 1 : rank + 6] if lower > 0.8 * time_ms]
            if pile > 2 * max(neighbours, default=0):
                return time_ms
        above += pile
    return None


class _KindEvidence:
    def __init__(self) -> None:
        self.scans = 0
        self.times: Counter[float] = Counter()
        self.sample: list[tuple[float, float]] = []  # (injection time, charges) of every `stride`-th scan
        self.stride = 1

    def add(self, injection_ms: float, charges: float) -> None:
        self.scans += 1
        self.times[round(injection_ms, 3)] += 1
        if len(self.times) > _MAX_DISTINCT_TIMES:  # the short, single times say nothing about the limit
            for time_ms in sorted(self.times)[: _MAX_DISTINCT_TIMES // 2]:
                if self.times[time_ms] < _MIN_PILE or len(self.times) > _MAX_DISTINCT_TIMES * 0.75:
                    self.times[0.0] += self.times.pop(time_ms)
        if not self.scans % self.stride:
            self.sample.append((injection_ms, charges))
            if len(self.sample) > _MAX_SAMPLED_SCANS:
                self.sample, self.stride = self.sample[1::2], self.stride * 2

    def limits(self, known_limit_ms: float | None) -> FillLimits:
        inferred_ms = pile_up_ms(self.times)
        limit_ms = known_limit_ms or inferred_ms or 0.0
        full = [charges for time_ms, charges in self.sample if time_ms < _AT_LIMIT * limit_ms and charges > 0]
        return FillLimits(inferred_ms, statistics.median(full) if len(full) >= _MIN_FULL_SCANS else None)


class FillJudge:
    """Judges scan after scan: by the instrument's own values, then the settings, then what it has learned.

    Given `limits` from an earlier look at the whole run, it learns nothing further.
    """

    def __init__(self, settings: AgcSettings, limits: dict[ScanKind, FillLimits] | None = None) -> None:
        self._set_limit_ms = {
            int(level[2:]): value for level, value in (settings.max_injection_ms or {}).items()
        }
        self._set_target = {int(level[2:]): value for level, value in (settings.target or {}).items()}
        self._is_learning = limits is None
        self._limits = dict(limits or {})
        self._evidence: dict[ScanKind, _KindEvidence] = {}
        self._known_limit_ms: dict[ScanKind, float | None] = {}

    def learned(self) -> dict[ScanKind, FillLimits]:
        return {
            kind: evidence.limits(self._known_limit_ms[kind]) for kind, evidence in self._evidence.items()
        }

    def judge(self, header: ScanHeader, ion_current: float) -> tuple[Fill, Source, float, Source]:
        """How the fill ended and how that is known; then the share of the target reached, or NaN, and how."""
        time_ms, kind = header.injection_ms or 0.0, (header.ms_level, header.analyser)
        charges = ion_current * time_ms / 1000
        limit_ms, source = header.max_injection_ms, Source.INSTRUMENT
        if not limit_ms:
            limit_ms, source = self._set_limit_ms.get(header.ms_level), Source.SETTINGS
        if self._is_learning and time_ms > 0:
            self._learn(kind, time_ms, charges, limit_ms)
        if header.agc_fill is not None:
            fill = Fill.TARGET if header.agc_fill >= _AT_LIMIT else Fill.TIME_LIMIT
            return fill, Source.INSTRUMENT, header.agc_fill, Source.INSTRUMENT
        learned = self._limits.get(kind, _NOTHING_LEARNED)
        if not limit_ms:
            limit_ms, source = learned.max_injection_ms, Source.PILE_UP
        if not limit_ms or time_ms <= 0:
            return Fill.UNKNOWN, Source.UNKNOWN, math.nan, Source.UNKNOWN
        if time_ms < _AT_LIMIT * limit_ms:
            return Fill.TARGET, source, 1.0, Source.TARGET_REACHED
        # Full scans are the better yardstick: losses in fragmentation and detection cancel.
        full = learned.full_charges or header.agc_target or self._set_target.get(header.ms_level)
        if not full:
            return Fill.TIME_LIMIT, source, math.nan, Source.UNKNOWN
        return Fill.TIME_LIMIT, source, min(charges / full, 1.0), Source.ION_COUNT

    def _learn(self, kind: ScanKind, time_ms: float, charges: float, known_limit_ms: float | None) -> None:
        evidence = self._evidence.get(kind) or self._evidence.setdefault(kind, _KindEvidence())
        evidence.add(time_ms, charges)
        self._known_limit_ms[kind] = known_limit_ms
        scans = evidence.scans
        if not scans % _LEARN_EVERY_SCANS or not scans & (scans - 1):
            self._limits[kind] = evidence.limits(known_limit_ms)


_NOTHING_LEARNED = FillLimits()
