"""How the trap is filled. Running out of time is normal in itself: most real SPS-MS3 scans do."""

import numpy as np

from mzpilot.quant.agc import Fill
from mzpilot.workflows.checks.channels import loaded_channels
from mzpilot.workflows.checks.run import TOO_FEW_SCANS, Flags, Outcome, Rows, Run, Unchecked
from mzpilot.workflows.checks.trouble import Detector, Spell, Trouble, most_pressing

_NO_TIMES = Unchecked("the scans carry no injection times")
_FROZEN_SCANS = 30
_SHORTEST_JUDGED_MS = 0.5  # instruments have a shortest time, and files round

_BASELINE_SCANS = 150
_STARVED = Detector(usual=0.3, faulty=0.85, evidence=35)
_MAX_USUAL_SHARE = 0.2
_SUSTAINED_RISE, _SUSTAINED_SCANS, _SUSTAINED_SHARE = 0.5, 400, 0.35

_MIN_MEAN_SN = 10.0
_MIN_SHARE_OF_CHANNELS = 0.8
_MAX_SCANS, _MIN_LIVE_SCANS, _SETTLED_SCANS = 4000, 250, 2000
_MAX_WEAK_SHARE, _MAX_EARLY_WEAK_SHARE = 0.5, 0.75  # the first peptides of a gradient are faint


def _frozen_spells(run: Run, rows: Rows) -> list[Spell]:
    """Stretches of one and the same time, which is not the method's limit."""
    time_ms = run["injection_ms"][rows]
    edges = np.concatenate([[0], np.flatnonzero(np.diff(time_ms)) + 1, [len(rows)]])
    spells = []
    for stretch in np.flatnonzero(np.diff(edges) >= _FROZEN_SCANS):
        first, end = edges[stretch : stretch + 2].tolist()
        longer = time_ms[max(first - 200, 0) : first] > 1.05 * time_ms[first]
        is_below_limit = (run["agc"][rows[first:end]] == Fill.TARGET).mean() > 0.5
        if time_ms[first] < _SHORTEST_JUDGED_MS or not (
            is_below_limit or longer.sum() > 0.2 * _FROZEN_SCANS + 0.2 * len(longer)
        ):
            continue
        low, high = np.quantile(run["ion_current"][rows[first:end]], (0.1, 0.9))
        if high > 1.5 * low:  # a steady current does give steady times
            spells.append(Spell(first, end - 1, end < len(rows)))
    return spells


def frozen_times(run: Run) -> Outcome:
    is_timed = run["injection_ms"] > 0
    if not is_timed.any():
        return _NO_TIMES
    troubles = {}
    levels = {level: run.rows(is_timed & (run["ms_level"] == level)) for level in (1, 2, 3)}
    for level, rows in levels.items():
        if spells := _frozen_spells(run, rows):
            troubles[level] = Trouble.of(run, rows, np.ones(len(rows), np.bool_), spells)
    trouble = most_pressing(*sorted(troubles.values(), key=lambda one: one.first_row))
    if not trouble:
        return [] if max(map(len, levels.values())) >= _FROZEN_SCANS else TOO_FEW_SCANS
    trouble.confidence = "certain" if trouble.inside.sum() >= 3 * _FROZEN_SCANS else "likely"
    time_ms = run["injection_ms"][trouble.rows[trouble.spells[-1].last]]
    message = (
        f"{' and '.join(f'MS{level}' for level in troubles)} injection times are frozen, at {time_ms:g} ms, "
        "while the ion current changes. Either AGC is not working or the times are misreported."
    )
    action = "Check that AGC is on, and any program that controls the instrument. Distrust the fill figures."
    return [trouble.alert("warning", "frozen-injection", message, action)]


def _starved_though_strong(run: Run, rows: Rows, is_limited: Flags) -> Trouble | None:
    """Precursors as strong as those that used to fill the trap no longer do, which no gradient causes."""
    parents = run["parent_row"][rows]
    strength = run["precursor_intensity"][np.where(parents >= 0, parents, rows)]
    filled = np.flatnonzero(~is_limited & (strength > 0))
    if len(filled) < _BASELINE_SCANS // 2:
        return None
    strong = np.flatnonzero(strength >= np.median(strength[filled]))
    if (
        len(strong) <= _BASELINE_SCANS // 2
        or is_limited[strong[: _BASELINE_SCANS // 2]].mean() > _MAX_USUAL_SHARE
    ):
        return None
    return _STARVED.find(run, rows[strong], is_limited[strong])


def _sustained_rise(run: Run, rows: Rows, is_limited: Flags) -> Trouble | None:
    """A rise that lasts longer than the tail of a gradient does."""
    before = np.arange(1, len(rows))
    after, counts = len(rows) - before, np.cumsum(is_limited)
    rise = (counts[-1] - counts[:-1]) / after - counts[:-1] / before
    onset = int((rise * np.sqrt(before * after)).argmax())
    is_long = before[onset] >= _BASELINE_SCANS and after[onset] >= max(
        _SUSTAINED_SCANS, _SUSTAINED_SHARE * len(rows)
    )
    if not is_long or rise[onset] < _SUSTAINED_RISE:
        return None
    return Trouble.of(run, rows, is_limited, [Spell(onset + 1, len(rows) - 1, False)])


def rising_time_limits(run: Run) -> Outcome:
    rows = run.peptide_rows()
    rows = rows[run["agc"][rows] != Fill.UNKNOWN]
    if len(rows) < _BASELINE_SCANS:
        if not (run["injection_ms"] > 0).any():
            return _NO_TIMES
        return (
            TOO_FEW_SCANS
            if len(run.peptide_rows()) < _BASELINE_SCANS
            else Unchecked("the time limit is unknown")
        )
    is_limited = run["agc"][rows] == Fill.TIME_LIMIT
    trouble = most_pressing(
        _starved_though_strong(run, rows, is_limited), _sustained_rise(run, rows, is_limited)
    )
    if not trouble or trouble.is_wash:
        return []
    earlier = trouble.flags[: max(trouble.spells[0].first, 1)].mean()
    message = f"Fills that run out of time rose from {earlier:.0%} to {trouble.share:.0%}."
    action = "Fewer ions reach the trap. Check the spray and the LC flow, then the quadrupole and ion optics."
    return [trouble.alert("warning", "fill-limit", message, action, at_most="likely")]


def weak_reporters(run: Run) -> Outcome:
    if not run.kit:
        return None
    rows = run.rows(run.is_quantifying & run.is_identified) if run.has_psms else run.peptide_rows()
    rows = run.thinned(rows, _MAX_SCANS, keeps_latest=False)
    if not run.has_enough(len(rows), _MIN_LIVE_SCANS) or not run.has_reporters[rows].any():
        return TOO_FEW_SCANS
    heights = run.heights(rows)
    is_loaded = loaded_channels(heights[run.has_reporters[rows]])
    ssn, has_noise = run["ssn"][rows], np.isfinite(run["ssn"][rows]).any()
    if has_noise:
        is_weak, sign = ~(ssn >= _MIN_MEAN_SN * is_loaded.sum()), f"a mean S/N under {_MIN_MEAN_SN:g}"
    else:
        is_weak, sign = (heights[:, is_loaded] > 0).mean(axis=1) < _MIN_SHARE_OF_CHANNELS, "channels missing"
    is_settled = run.is_final or len(rows) >= _SETTLED_SCANS
    trouble = Trouble.throughout(run, rows, is_weak, _MAX_WEAK_SHARE if is_settled else _MAX_EARLY_WEAK_SHARE)
    if not trouble:
        return []
    fills = run["agc"][rows[is_weak]]
    limited = (fills == Fill.TIME_LIMIT).mean()
    message, action = f"Reporters are weak: {trouble.share:.0%} of scans have {sign}", "Load more sample, or "
    if limited > 0.5:
        message += f", and {limited:.0%} of those ran out of fill time"
        action += "raise the maximum injection time."
    elif (fills == Fill.TARGET).mean() > 0.5:
        message += ", though most reach the AGC target"
        action = "Raise the AGC target or the collision energy of the quantifying scan."
    else:
        action += "raise the AGC target and the maximum injection time."
    return [trouble.alert("warning", "weak-reporters", f"{message}.", action)]
