"""The checks behind a run's verdict. Each gives its alerts, or None if the data cannot tell."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mzpilot.domain.findings import Alert, Identifications
from mzpilot.errors import UserError
from mzpilot.quant.agc import Fill
from mzpilot.quant.reporters import half_width_da
from mzpilot.search import matching
from mzpilot.search.candidates import MAX_FORMS
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.layout import empty_channels, layout_of, typical_shares
from mzpilot.workflows.measures import median
from mzpilot.workflows.records import ANALYSERS
from mzpilot.workflows.results import MIN_ISOLATION_SPECIFICITY, RunResult

_MIN_SCANS = 50
# A gradient starts with minutes of solvent, so a live run gets this many scans before their absence counts.
_PATIENCE_SCANS = 1500
_MAX_IMBALANCE = 2.0
_MIN_COMPLETE_SCANS = 0.5
_MAX_OFFSET_PPM = {"ft": 5.0, "unknown": 15.0, "tof": 15.0}
_OFFSET_BLOCK = 50
_MIN_IDENTIFIED, _HOPELESS_IDENTIFIED = 0.1, 0.01
_MIN_LABELLED, _HOPELESS_LABELLED = 0.95, 0.85
_MAX_ORPHANS = 0.02


@dataclass(frozen=True)
class Run:
    result: RunResult
    inputs: Inputs
    identifications: Identifications | None

    def has_had_time(self, scans: int) -> bool:
        return scans >= (1 if self.result.is_final else _PATIENCE_SCANS)


Outcome = list[Alert] | None


def _completeness(run: Run) -> Outcome:
    info, alerts = run.result.info, []
    last_min = median(run.result.facts["rt_min"][-1:])
    if info.problem:
        alerts.append(Alert("fault", "incomplete", f"The run is incomplete. {info.problem}", "", last_min))
    if info.lost:
        message = f"{info.lost:,} scans never reached the daemon."
        alerts.append(
            Alert("fault", "lost-scans", message, "Convert the raw file and play it for a whole result.")
        )
    if info.rejected:
        message = f"{info.rejected:,} scans were malformed and left out. The first: {info.rejection}."
        alerts.append(Alert("fault", "rejected-scans", message, "Check the sender against the protocol."))
    if info.chromatograms > 2 and not (run.result.facts["ms_level"] > 1).any():
        message = (
            f"{info.chromatograms:,} chromatograms were received and kept, but peaks are not integrated."
        )
        alerts.append(Alert("note", "chromatograms", message))
    return alerts


def _why_no_reporters(run: Run) -> str:
    result = run.result
    scans = result.facts[result.quant_rows] if result.kit else result.facts[result.facts["ms_level"] > 1]
    lowest_mz = result.kit.reporter_mz[0] if result.kit else 126.0
    if (median(scans["low_mz"]) or 0) > lowest_mz:
        return f"the scan range starts at m/z {median(scans['low_mz']):.0f}, above the reporters"
    analyser = ANALYSERS[np.bincount(scans["analyser"]).argmax()]
    if result.kit and half_width_da(result.kit, analyser) is None:
        return f"the {analyser} cannot tell the channels of {result.kit.name} apart"
    return "the sample may be unlabelled or too dilute, or the collision energy too low"


def _reporters(run: Run) -> Outcome:
    result, choice, declared = run.result, run.result.learned.choice, run.inputs.settings.quant.tags
    if declared == "none":
        if choice.seen:
            message = f"No tags were declared, but the scans show {choice.seen.name} reporters."
            return [Alert("fault", "kit-mismatch", message, "Analyse the run again with --tags auto.")]
        return None
    scans = len(result.quant_rows) if choice.kit else int((result.facts["ms_level"] > 1).sum())
    with_reporters = int((result.facts["reporter_sum"][result.quant_rows] > 0).sum())
    if not choice.kit or with_reporters < max(0.1 * scans, 1):
        if not run.has_had_time(scans):
            return None
        message = f"{'Few' if with_reporters else 'No'} reporter ions were found: {_why_no_reporters(run)}."
        if choice.kit:
            return [Alert("fault", "no-reporters", message, "Check the method, the labelling and --tags.")]
        return [
            Alert("warning", "no-reporters", message, "If the run is label-free, say so with --tags none.")
        ]
    if declared == "auto":
        message = f"The kit was recognised as {choice.kit.name}. A larger kit with dead channels would look the same."
        return [
            Alert(
                "note", "kit-assumed", message, "Declare the kit with --tags to have every channel checked."
            )
        ]
    if choice.seen and (
        choice.seen.label != choice.kit.label or set(choice.seen.channels) - set(choice.kit.channels)
    ):
        message = f"The declared kit is {choice.kit.name}, but the scans look like {choice.seen.name}."
        return [
            Alert("fault", "kit-mismatch", message, "Check --tags: channels or the tag's mass may be wrong.")
        ]
    return []


def _channel_balance(run: Run) -> Outcome:
    result, kit = run.result, run.result.kit
    heights = result.heights[result.quant_rows]
    if not kit or (np.nansum(heights, axis=1) > 0).sum() < (
        _MIN_SCANS if result.is_final else 4 * _MIN_SCANS
    ):
        return None
    try:
        filled = layout_of(result.info.name, kit, heights, run.inputs).samples
    except UserError as error:
        return [Alert("fault", "sheet-mismatch", str(error))]
    alerts = []
    empty = [name for name in empty_channels(kit, heights) if name in filled or not run.inputs.samples]
    if empty:
        message = f"Next to no signal in {', '.join(empty)}."
        action = "Check labelling and pooling. If it is meant to be empty, say so in the sample sheet."
        alerts.append(Alert("fault" if run.inputs.samples else "warning", "empty-channel", message, action))
    typical = dict(zip(kit.channels, typical_shares(heights).tolist(), strict=True))
    loaded = {name: typical[name] for name in filled if name not in empty and typical[name]}
    usual = median(np.array(list(loaded.values()))) or 1.0
    uneven = [
        f"{name} has {share / usual:.2g} times"
        for name, share in loaded.items()
        if not 1 / _MAX_IMBALANCE <= share / usual <= _MAX_IMBALANCE
    ]
    if uneven:
        message = f"Channels are uneven: {', '.join(uneven)} the usual signal."
        alerts.append(
            Alert("warning", "imbalance", message, "Re-pool if the channels were meant to be equal.")
        )
    return alerts


def _reporter_strength(run: Run) -> Outcome:
    """Fills at the time limit are normal in themselves; they matter when channels go missing too."""
    result = run.result
    rows = result.quant_rows[result.facts["reporter_sum"][result.quant_rows] > 0]
    if len(rows) < _MIN_SCANS or not run.has_had_time(len(result.quant_rows)):
        return None
    found = np.isfinite(result.heights[rows])
    expected = found[:, found.mean(axis=0) > 0.5 * found.mean(axis=0).max()]
    complete = expected.all(axis=1).mean()
    if complete >= _MIN_COMPLETE_SCANS:
        return []
    limited = (result.facts["agc"][rows] == Fill.TIME_LIMIT).mean()
    message = f"Reporters are weak: {complete:.0%} of scans have every channel, and {limited:.0%} ran out of fill time."
    return [
        Alert(
            "warning",
            "weak-reporters",
            message,
            "Load more, or raise the maximum injection time or AGC target.",
        )
    ]


def _mass_accuracy(run: Run) -> Outcome:
    result = run.result
    if (
        run.identifications
        and len(result.accepted) >= _OFFSET_BLOCK
        and (result.facts["ms_level"] == 1).any()
    ):
        what, scans = "Precursors", result.facts[result.facts["ms_level"] == 1]
        rt_min, error_ppm = result.accepted.select("rt_min", "precursor_error_ppm").to_numpy().T
    else:
        what, scans = "Reporters", result.facts[np.isfinite(result.facts["reporter_offset_ppm"])]
        rt_min, error_ppm = scans["rt_min"], scans["reporter_offset_ppm"]
    limit_ppm = _MAX_OFFSET_PPM.get(ANALYSERS[np.bincount(scans["analyser"], minlength=1).argmax()])
    if len(error_ppm) < _OFFSET_BLOCK or not limit_ppm:
        return None
    blocks = np.array_split(np.arange(len(error_ppm)), len(error_ppm) // _OFFSET_BLOCK)
    offsets = np.array([np.median(error_ppm[block]) for block in blocks])
    off = np.flatnonzero(np.abs(offsets) > limit_ppm)
    if not len(off):
        return []
    worst = offsets[off][np.sign(offsets[off]) == np.sign(offsets[np.abs(offsets).argmax()])]
    first, last = median(rt_min[blocks[off[0]][:1]]), median(rt_min[blocks[off[-1]][-1:]])
    until = f" until {last:.1f} min" if last is not None and off[-1] < len(blocks) - 1 else ""
    message = f"{what} read {np.median(worst):+.1f} ppm off{until}. The analysis follows the offset."
    return [Alert("warning", "mass-offset", message, "Calibrate, and check the lock mass.", first)]


def _identification_rate(run: Run) -> Outcome:
    found = run.identifications
    if not found or found.searched < _MIN_SCANS:
        return None
    alerts = []
    if capped := int((run.result.records.rows["match"][:, matching.CANDIDATES] >= 2 * MAX_FORMS).sum()):
        message = f"{capped:,} spectra had too many candidates, and were searched in part."
        alerts.append(
            Alert(
                "warning",
                "search-capped",
                message,
                "Use fewer variable modifications or a narrower tolerance.",
            )
        )
    rate = found.psms / found.searched
    if rate >= _MIN_IDENTIFIED:
        return alerts
    if not run.has_had_time(found.searched):
        return alerts or None
    message = f"Only {found.psms:,} of {found.searched:,} MS2 scans are identified."
    action = "Check the FASTA file, the protease, the modifications and the kit; then the sample."
    return [
        *alerts,
        Alert("fault" if rate < _HOPELESS_IDENTIFIED else "warning", "few-identifications", message, action),
    ]


def _labelling(run: Run) -> Outcome:
    found = run.identifications
    if not found or found.labelled_n_termini is None or found.psms < 4 * _MIN_SCANS:
        return None
    poor = {
        site: share
        for site, share in (("N-termini", found.labelled_n_termini), ("lysines", found.labelled_lysines))
        if share is not None and share < _MIN_LABELLED
    }
    if not poor:
        return []
    message = f"Labelling is incomplete: {' and '.join(f'{share:.1%} of {site}' for site, share in poor.items())} carry a tag."
    severity = "fault" if min(poor.values()) < _HOPELESS_LABELLED else "warning"
    return [
        Alert(
            severity, "labelling", message, "Relabel before using more of the sample; check pH and reagent."
        )
    ]  # type: ignore[arg-type]


def _co_isolation(run: Run) -> Outcome:
    specificity = run.result.facts["isolation_specificity"][run.result.quant_rows]
    typical = median(specificity)
    if typical is None or np.isfinite(specificity).sum() < _MIN_SCANS:
        return None
    if typical >= MIN_ISOLATION_SPECIFICITY:
        return []
    if not run.has_had_time(len(specificity)):
        return None
    message = f"In the typical scan only {typical:.0%} of the isolated ions are the precursor's, which flattens ratios."
    return [Alert("warning", "co-isolation", message, "Narrow the isolation window, or fractionate.")]


def orphan_scans(result: RunResult) -> int:
    return int(((result.facts["ms_level"] > 2) & (result.facts["parent_row"] < 0)).sum())


def _linking(run: Run) -> Outcome:
    scans, orphans = int((run.result.facts["ms_level"] > 2).sum()), orphan_scans(run.result)
    if not orphans:
        return []
    message = (
        f"{orphans:,} of {scans:,} MS3 scans cannot be tied to an MS2 scan, so they quantify no peptide."
    )
    action = "Convert the file again with all its scans."
    return [
        Alert("warning", "orphans", message, action)
        if orphans > _MAX_ORPHANS * scans
        else Alert("note", "orphans", message)
    ]


CHECKS: dict[str, Callable[[Run], Outcome]] = {
    "completeness": _completeness,
    "scan linking": _linking,
    "reporter ions": _reporters,
    "channel balance": _channel_balance,
    "reporter strength": _reporter_strength,
    "labelling": _labelling,
    "co-isolation": _co_isolation,
    "mass accuracy": _mass_accuracy,
    "identification rate": _identification_rate,
}
# A run is called fine only if one of these could be checked. The rest say nothing about the sample.
DECISIVE_CHECKS = ("channel balance", "identification rate")
NEVER_CHECKED = ("spray stability", "swapped channels", "coalescence")
