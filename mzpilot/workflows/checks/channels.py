"""How much each channel holds: empty, weak and overfull ones, and signal where there should be none."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.kits import CHANNELS, Kit
from mzpilot.domain.findings import Alert, Severity
from mzpilot.quant.composition import Floats
from mzpilot.workflows.checks.reporters import is_mostly_fused, is_pulled
from mzpilot.workflows.checks.run import TOO_FEW_SCANS, Flags, Outcome, Rows, Run, Unchecked, once_a_run
from mzpilot.workflows.checks.trouble import Detector, Trouble, most_pressing

# Levels are relative to the scan's typical channel.
EMPTY_LEVEL, SAMPLE_LEVEL = 0.1, 0.4
_LEAK_LEVEL, _LEAK_LEVEL_WITHOUT_LOT = 0.05, 0.08
_SUDDEN_CHANGE = 1.5  # times the allowed imbalance
_MOST_SCANS = Detector(usual=0.25, faulty=0.8, evidence=40)
_MAX_SCANS, _MIN_LIVE_SCANS = 4000, 150
_MIN_SHARE_OF_CHANNELS = 0.7
_REPORTER_CARBONS = {"tmt": 8, "itraq": 6}
_NATURAL_13C, _UNENRICHED = 0.0105, 0.005


@functools.cache
def _usual_mixing(kit: Kit) -> Floats:
    """The impurities that any lot has, from natural carbon-13 and from heavy atoms that are not."""
    tags = [CHANNELS[name] for name in kit.channels]
    mixing = np.eye(len(tags))
    for column, tag in enumerate(tags):
        lighter = _UNENRICHED * tag.carbon_13
        heavier = _NATURAL_13C * (_REPORTER_CARBONS[tag.family] - tag.carbon_13)
        for row, other in enumerate(tags):
            if (other.nitrogen_15, other.deuterium) == (tag.nitrogen_15, tag.deuterium):
                mixing[row, column] += {1: heavier, -1: lighter}.get(other.carbon_13 - tag.carbon_13, 0.0)
        mixing[:, column] /= 1 + lighter + heavier
    return mixing


@dataclass(frozen=True)
class Levels:
    """Each channel of some scans over the scan's typical channel, with impurities taken out."""

    rows: Rows
    values: Floats
    is_sample: Flags  # by the sample sheet; without one, every channel
    is_declared_empty: Flags

    @functools.cached_property
    def typical(self) -> Floats:
        return np.median(self.values, axis=0)


def loaded_channels(heights: Floats) -> Flags:
    """The channels with signal to speak of. A carrier, far above the rest, does not set the bar."""
    shares = (heights / heights.sum(axis=1, keepdims=True)).mean(axis=0)
    return shares >= 2 * EMPTY_LEVEL * np.sort(shares)[-min(len(shares) // 2, 3)]


@once_a_run
def channel_levels(run: Run) -> Levels | Unchecked:
    assert run.kit
    if is_mostly_fused(run):
        return Unchecked("neighbouring reporters merge", is_waiting=True)
    rows = run.thinned(run.peptide_rows(), _MAX_SCANS)
    if not run.has_enough(len(rows), _MIN_LIVE_SCANS):
        return TOO_FEW_SCANS
    heights = run.heights(rows)
    is_loaded = loaded_channels(heights)
    amounts = np.linalg.solve(_usual_mixing(run.kit) if run.mixing is None else run.mixing, heights.T).T.clip(
        0
    )
    typical = np.median(amounts[:, is_loaded], axis=1)
    is_whole = (heights[:, is_loaded] > 0).mean(axis=1) >= _MIN_SHARE_OF_CHANNELS
    kept = is_whole & (typical > 0) & ~is_pulled(run, rows)
    if not run.has_enough(2 * int(kept.sum()), _MIN_LIVE_SCANS):
        return Unchecked("too few scans have most channels", is_waiting=True)
    samples = run.samples or ()
    return Levels(
        rows[kept],
        amounts[kept] / typical[kept, None],
        np.array([bool(sample and not sample.is_empty) for sample in samples] or [True] * len(is_loaded)),
        np.array([bool(sample and sample.is_empty) for sample in samples] or [False] * len(is_loaded)),
    )


def swapped_with_empty(levels: Levels) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Samples' channels that are empty, and empty ones that hold a sample, if there are both."""
    vacant = np.flatnonzero(levels.is_sample & (levels.typical < EMPTY_LEVEL))
    taken = np.flatnonzero(levels.is_declared_empty & (levels.typical > SAMPLE_LEVEL))
    return (vacant, taken) if len(vacant) and len(taken) else (vacant[:0], taken[:0])


def _deviation(run: Run, levels: Levels, channel: int) -> Trouble | None:
    """A channel that is off in the run as a whole, or far off in a part of it."""
    limit, level = run.limits.max_channel_imbalance, levels.values[:, channel]
    troubles = []
    for is_off, is_far_off in (
        (level < 1 / limit, level < 1 / (limit * _SUDDEN_CHANGE)),
        (level > limit, level > limit * _SUDDEN_CHANGE),
    ):
        whole, part = (
            Trouble.throughout(run, levels.rows, is_off, 0.5),
            _MOST_SCANS.find(run, levels.rows, is_far_off),
        )
        began_later = part and not is_off[: part.spells[0].first + 1].mean() > 0.5
        troubles += [part, whole] if began_later else [whole, part]
    return most_pressing(*troubles)


def _re_pooling(channels: tuple[str, ...], levels: dict[int, float]) -> str:
    volumes = ", ".join(f"{channels[channel]} x{1 / level:.2f}" for channel, level in sorted(levels.items()))
    return f"If the channels were meant to be equal, re-pool with the volumes changed by: {volumes}."


def balance(run: Run) -> Outcome:
    if not run.kit:
        return None
    if run.sheet_problem:
        return [Alert("fault", "sheet-mismatch", run.sheet_problem)]
    if isinstance(levels := channel_levels(run), Unchecked):
        return levels
    names = run.kit.channels
    judged = np.setdiff1d(np.flatnonzero(levels.is_sample), swapped_with_empty(levels)[0])
    troubles = {
        channel: trouble for channel in judged.tolist() if (trouble := _deviation(run, levels, channel))
    }
    found = {at: float(np.median(levels.values[trouble.inside, at])) for at, trouble in troubles.items()}
    alerts = []
    if empty := [channel for channel, level in found.items() if level < EMPTY_LEVEL]:
        trouble = most_pressing(*(troubles[channel] for channel in empty))
        assert trouble
        listed = ", ".join(names[channel] for channel in empty)
        is_declared = run.samples or run.inputs.settings.quant.tags != "auto"
        alerts.append(
            trouble.alert(
                "fault" if is_declared else "warning",
                "empty-channel",
                f"There is next to no signal in {listed}.",
                "Check the labelling and pooling of that sample, and that no deisotoping was applied. "
                "If it is meant to be empty, say so in the sample sheet.",
                subject=listed,
            )
        )
    if uneven := [channel for channel in found if channel not in empty]:
        trouble = most_pressing(*(troubles[channel] for channel in uneven))
        assert trouble
        now = {at: found.get(at, float(levels.typical[at])) for at in judged.tolist() if at not in empty}
        sizes = ", ".join(f"{names[channel]} has {found[channel]:.2g} times" for channel in uneven)
        alerts.append(
            trouble.alert(
                "warning",
                "imbalance",
                f"Channels are uneven: {sizes} the signal of the typical channel.",
                _re_pooling(names, {channel: level for channel, level in now.items() if level > 0}),
                subject=", ".join(names[channel] for channel in uneven),
            )
        )
    return alerts


def leakage(run: Run) -> Outcome:
    if not run.kit or not any(sample and sample.is_empty for sample in run.samples or ()):
        return None
    if isinstance(levels := channel_levels(run), Unchecked):
        return levels
    limit, impurities = (_LEAK_LEVEL_WITHOUT_LOT, "usual") if run.mixing is None else (_LEAK_LEVEL, "lot's")
    alerts = []
    for channel in np.setdiff1d(np.flatnonzero(levels.is_declared_empty), swapped_with_empty(levels)[1]):
        level, name = levels.values[:, channel], run.kit.channels[channel]
        trouble = most_pressing(
            Trouble.throughout(run, levels.rows, level > limit, 0.5),
            _MOST_SCANS.find(run, levels.rows, level > 2 * limit),
        )
        if trouble:
            typical = float(np.median(level[trouble.inside]))
            message = (
                f"{name} is declared empty, but has {typical:.0%} of a typical channel's signal beyond the "
                f"{impurities} impurities."
            )
            action = (
                "Check the sample sheet and the lot sheet; then look for carry-over or a contaminated tag."
            )
            severity: Severity = "fault" if typical > SAMPLE_LEVEL else "warning"
            alerts.append(trouble.alert(severity, "leakage", message, action, subject=name))
    return alerts
