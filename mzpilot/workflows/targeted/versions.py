"""Telling which version of the list an injection was acquired with, from its transitions and windows."""

import contextlib
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mzpilot.domain.assay import Assay, split_injections
from mzpilot.errors import UserError
from mzpilot.formats.assay import read_assay
from mzpilot.quant.peaks import Floats
from mzpilot.transitions.plan import MEASURED_TIME, STANDARD
from mzpilot.workflows.targeted.traces import Monitored, schedule_of, with_products

_SAME_EDGE_MIN = 0.08  # a cycle or two, and a vendor's rounding
_MIN_AGREEING_SHARE = 0.9
_REMEMBERED_VERSIONS = 256


class Method(NamedTuple):
    assay: Assay  # of this injection; empty if there is no list
    version: int | None  # None if no version has the run's windows
    is_scouting: bool = False
    part: int = 0  # which of the list's injections it is, from 0
    parts: int = 1


class _Fit(NamedTuple):
    """The least is the best."""

    unmatched: int  # transitions that the run lacks, and channels that the list lacks
    moved: int  # windows with an edge elsewhere
    error_min: float
    version: int
    part: int
    agreeing_share: float


@functools.lru_cache(2)
def _parts(path: Path, written_ns: int) -> list[Assay]:
    """Each injection's rows and, after several, all rows: an instrument may manage them in one after all."""
    parts = split_injections(whole := with_products(read_assay(path)))
    return [*parts, whole] if len(parts) > 1 else parts


@functools.lru_cache(_REMEMBERED_VERSIONS)
def _schedules(path: Path, written_ns: int) -> list[Floats]:
    return [schedule_of(part) for part in _parts(path, written_ns)]


def _fit(monitored: Monitored, schedule: Floats, version: int, part: int) -> _Fit:
    found = monitored.match(schedule)
    at, run_min = found[found >= 0], (monitored.start_min.min(), monitored.end_min.max())
    planned = np.where(np.isnan(schedule[:, 2:]), run_min, schedule[:, 2:])[found >= 0].clip(*run_min)
    offsets = np.column_stack([monitored.start_min[at], monitored.end_min[at]]) - planned
    errors = np.abs(offsets)
    # Some instruments give all windows one width, or move an early one, so one edge or the centre will do.
    is_alike = np.minimum(errors.min(axis=1), np.abs(offsets.mean(axis=1))) <= _SAME_EDGE_MIN
    unmatched = len(found) - len(at) + len(monitored.channels) - len(np.unique(at))
    moved = int((errors.max(axis=1) > _SAME_EDGE_MIN).sum())
    return _Fit(unmatched, moved, float(errors.sum()), version, part, is_alike.sum() / max(len(found), 1))


def _scouted(monitored: Monitored, stamps: list[tuple[Path, int]]) -> Assay:
    """The rows that the run monitored, if it has nothing but transitions that were waiting for a time."""
    for stamp in stamps:
        found = monitored.match(np.concatenate(_schedules(*stamp)))
        if len(np.unique(found[found >= 0])) == len(monitored.channels):
            listed = (row for part in _parts(*stamp) for row in part)
            rows = tuple(dict.fromkeys(row for row, at in zip(listed, found, strict=True) if at >= 0))
            return (
                ()
                if any(MEASURED_TIME in row.evidence and STANDARD not in row.evidence for row in rows)
                else rows
            )
    return ()


def method_used(
    monitored: Monitored, history: Path, likely: int | None = None, may_scout: bool = False
) -> Method:
    """The version under `methods/history` that fits best. `likely`, if it fits exactly, saves the search."""

    def stamp(version: int) -> tuple[Path, int]:
        path = history / f"{version:04d}" / "assay.tsv"
        return path, path.stat().st_mtime_ns

    names = (path.parent.name for path in history.glob("*/changes.txt"))
    versions = sorted(
        (int(name) for name in names if name.isdecimal()), key=lambda each: (each != likely, -each)
    )
    fits: list[_Fit] = []
    for version in versions if monitored.channels else ():
        with contextlib.suppress(UserError, OSError):  # a version that was deleted or damaged
            schedules = enumerate(_schedules(*stamp(version)))
            fits += [_fit(monitored, rows, version, part) for part, rows in schedules if len(rows)]
        if version == likely and fits and min(fits)[:2] == (0, 0):
            break
    if not fits:
        return Method((), None)
    best = min(fits)
    if (
        may_scout
        and best.unmatched
        and (rows := _scouted(monitored, list(map(stamp, sorted({fit.version for fit in fits})))))
    ):
        return Method(rows, None, is_scouting=True)
    lists = _parts(*stamp(best.version))
    method = Method(lists[best.part], best.version if best.agreeing_share >= _MIN_AGREEING_SHARE else None)
    return method if best.part == len(lists) - 1 else method._replace(part=best.part, parts=len(lists) - 1)
