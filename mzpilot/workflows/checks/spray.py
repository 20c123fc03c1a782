"""Spray loss: survey scans far fainter than even the quiet ones just before them."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from mzpilot.workflows.checks.run import TOO_FEW_SCANS, Flags, Outcome, Run, Unchecked
from mzpilot.workflows.checks.trouble import Spell, Trouble

_MIN_SURVEYS = 10
# A peak's tail can fall as fast, but not below the troughs between the peaks before it.
_TROUGH_QUANTILE, _BASELINE_MIN = 0.2, 1.0
_SUDDEN_DROP, _SLOW_DROP, _SLOW_DROP_MIN = 3.0, 30.0, 0.75
_LATEST_SCANS, _STEEPEST_TAIL = 4, 5.0
_MIN_LOST_SCANS, _MIN_LOST_MIN = 3, 0.1
_SHALLOW_SHARE, _MIN_SHALLOW_MIN = 0.2, 0.7  # a sound run can dip this far for half a minute
_FAILED_SHARE = 0.1
_SAME_SPELL_MIN = 1.5
_STEADY_MIN = 0.5  # of good spray, after which the alert clears
# Spray often sputters in the aqueous start of a gradient and stops after the wash. Neither costs a peptide.
_MIN_ELUTING_SCANS, _MIN_ELUTING_SHARE = 10, 0.15  # in the minute before; of the busiest minute
_MIN_CHARGED_SCANS = 60  # where only its charge marks a peptide, solvent ions pass for some
_MIN_PEPTIDES_IN_SPUTTER = 400
_DEAD_AT_START_MIN = 0.75


@dataclass
class _Dropouts:
    is_lost: Flags
    share_left: NDArray[np.float64]  # of the baseline


def _air_share(ambient: NDArray, before: slice) -> float:
    """How much is left of the ions from the air after a drop; NaN if they were never seen."""
    for earlier in (ambient[before], ambient[: before.stop]):
        if len(seen := earlier[earlier > 0]) >= 3:
            return float(np.median(ambient[before.stop : before.stop + 3]) / np.median(seen))
    return np.nan


def _air_holds(ambient: NDArray, is_lost: Flags, at: int) -> bool:
    """Whether each scan after a drop has the air's ions as they were while the spray worked."""
    seen = ambient[:at][~is_lost[:at] & (ambient[:at] > 0)]
    return len(seen) >= 3 and bool(ambient[at : at + 3].min() > np.median(seen) / 2)


def _dropouts(rt_min: NDArray, current: NDArray, ambient: NDArray) -> _Dropouts:
    """Each lasts from a drop until the current is back near its baseline, or jumps up and stays there."""
    found = _Dropouts(np.zeros(len(current), np.bool_), np.ones(len(current)))
    earlier = np.concatenate([np.zeros(3), current])
    is_sudden = current * _SUDDEN_DROP < np.minimum(earlier[:-3], earlier[1:-2])
    is_slow = current * _SLOW_DROP < current[np.searchsorted(rt_min, rt_min - _SLOW_DROP_MIN)]
    is_slow &= current * _SUDDEN_DROP < np.median(current[:_MIN_SURVEYS])  # fainter than the solvent was
    # A sputtering spray may be back for a single scan, which is too short to pass for a level.
    is_relapse = current * _SLOW_DROP < np.maximum(earlier[1:-2], earlier[2:-1])
    end, baseline = 0, 0.0
    for at in np.flatnonzero(is_sudden | is_slow | is_relapse).tolist():
        is_sputtering = end > 0 and rt_min[at] - rt_min[end - 1] < _SAME_SPELL_MIN
        if at < end or not (is_sudden[at] or is_slow[at] or is_sputtering):
            continue
        before = slice(np.searchsorted(rt_min, rt_min[at] - _BASELINE_MIN), at)
        air_share = _air_share(ambient, before)
        # Amid dropouts, the last minute's air is no guide.
        may_be_relapse = is_sputtering and is_relapse[at] and not _air_holds(ambient, found.is_lost, at)
        if air_share > 0.5 and not may_be_relapse:
            continue  # it is the peptides that have stopped, as at the end of a gradient
        if len(steady := current[before][~found.is_lost[before]]) >= 3:
            baseline = np.sort(steady)[int(_TROUGH_QUANTILE * len(steady))]
            if is_sudden[at]:  # while the gradient climbs, the troughs are far below the present level
                level = steady[-_LATEST_SCANS:].min() / (
                    1 if air_share < 1 / _SUDDEN_DROP else _STEEPEST_TAIL
                )
                baseline = max(baseline, level)
        if current[at] * (_SUDDEN_DROP if is_sudden[at] else _SLOW_DROP / _SUDDEN_DROP) >= baseline:
            continue
        is_back = current[at:] > baseline / 2
        end = at + int(is_back.argmax()) if is_back.any() else len(current)
        end = min(end, at + _first_lasting_jump(current[at:end], _FAILED_SHARE * baseline))
        found.is_lost[at:end], found.share_left[at:end] = True, current[at:end] / baseline
    return found


def _first_lasting_jump(current: NDArray, least: float) -> int:
    """The gradient may have moved on, so that a spray that is back gives less than before."""
    if len(current) > 2 * _MIN_SURVEYS:
        windows = np.lib.stride_tricks.sliding_window_view(current, _MIN_SURVEYS)
        lows, highs = windows.min(axis=1), windows.max(axis=1)
        jumps = np.flatnonzero(
            lows[_MIN_SURVEYS + 1 :] > (_SUDDEN_DROP * highs[: -_MIN_SURVEYS - 1]).clip(least)
        )
        if len(jumps):
            return int(jumps[0]) + _MIN_SURVEYS
    return len(current)


def _spells(rt_min: NDArray, found: _Dropouts) -> list[Spell]:
    """Dropouts in quick succession are one spell of sputtering."""
    lost = np.flatnonzero(found.is_lost)
    step_min = np.diff(rt_min, prepend=rt_min[0])
    breaks = np.flatnonzero((np.diff(rt_min[lost]) > _SAME_SPELL_MIN) & (np.diff(lost) > 1)) + 1
    return [
        Spell(int(part[0]), int(part[-1]), bool(rt_min[-1] - rt_min[part[-1]] > _STEADY_MIN))
        for part in np.split(lost, breaks)
        if len(part) >= _MIN_LOST_SCANS
        and step_min[part].sum()
        >= (_MIN_SHALLOW_MIN if np.median(found.share_left[part]) > _SHALLOW_SHARE else _MIN_LOST_MIN)
    ]


def _costs_peptides(spell: Spell, rt_min: NDArray, is_lost: Flags, peptide_min: NDArray, least: int) -> bool:
    """Whether peptides were eluting as it began, or as a long dropout did, or many came during it."""
    edges = np.diff(is_lost[spell.first : spell.last + 1], prepend=False, append=False)
    firsts, ends = spell.first + np.flatnonzero(edges).reshape(-1, 2).T
    onsets_min = rt_min[[spell.first, *firsts[rt_min[ends - 1] - rt_min[firsts] > _STEADY_MIN]]]
    eluting = np.searchsorted(peptide_min, onsets_min) - np.searchsorted(peptide_min, onsets_min - 1)
    busiest = (np.arange(len(peptide_min)) - np.searchsorted(peptide_min, peptide_min - 1)).max(initial=0)
    start, end = np.searchsorted(peptide_min, rt_min[[spell.first, spell.last]])
    was_eluting = eluting.max() >= max(least, _MIN_ELUTING_SHARE * busiest)
    return bool(was_eluting or end - start >= _MIN_PEPTIDES_IN_SPUTTER)


def _is_dead_from_start(spell: Spell, rt_min: NDArray, is_lost: Flags, peptide_min: NDArray) -> bool:
    is_at_start = np.searchsorted(peptide_min, rt_min[spell.first] - 1) < _MIN_ELUTING_SCANS
    last_good_min = rt_min[np.flatnonzero(~is_lost)[-1]]
    return bool(is_at_start and not spell.is_over and rt_min[-1] - last_good_min > _DEAD_AT_START_MIN)


def spray_loss(run: Run) -> Outcome:
    rows = run.rows((run["ms_level"] == 1) & np.isfinite(run["rt_min"]))
    if len(rows) < _MIN_SURVEYS:
        return TOO_FEW_SCANS if len(rows) else Unchecked("needs timed MS1 scans")
    rt_min = np.maximum.accumulate(run["rt_min"][rows])
    found = _dropouts(rt_min, run["ion_current"][rows].astype(np.float64), run["ambient_height"][rows])
    spells = _spells(rt_min, found)
    if not spells:
        return []
    peptide_min = np.sort(run["rt_min"][run.peptide_rows()])
    least = _MIN_ELUTING_SCANS if run.has_psms or run.kit else _MIN_CHARGED_SCANS
    costly = [spell for spell in spells if _costs_peptides(spell, rt_min, found.is_lost, peptide_min, least)]
    is_dead = spells[-1] not in costly and _is_dead_from_start(spells[-1], rt_min, found.is_lost, peptide_min)
    if not costly and not is_dead:
        return []
    trouble = Trouble.of(run, rows, found.is_lost, costly + spells[-1:] * is_dead)
    if trouble.is_wash and not run.has_psms:
        return []
    left = float(np.median(found.share_left[trouble.inside & found.is_lost][:_MIN_SURVEYS]))
    if left < _FAILED_SHARE and (trouble.inside & found.is_lost).sum() >= _MIN_SURVEYS:
        trouble.confidence = "certain"
    share = f"{left:.0%}" if left >= 0.01 else "under 1%"
    alert = trouble.alert(
        "fault" if left < _FAILED_SHARE and not is_dead else "warning",
        "spray-loss",
        f"Spray loss: the MS1 ion current fell to {share} of its level before.",
        "Look at the emitter for a droplet, a bubble or a clog, and at the LC pressure. Hold the queue.",
        counted="MS1 scans",
    )
    if is_dead:
        action = f"Unless the method diverts the flow here, act before the peptides come. {alert.action}"
        return [replace(alert, confidence="possible", action=action)]
    return [alert]
