"""Whether there are reporter ions, of the kit that was declared, and whether their peaks stay apart."""

import numpy as np

from mzpilot.chemistry.kits import Kit
from mzpilot.domain.findings import Alert
from mzpilot.quant.reporters import UNIT_RESOLUTION, half_width_da
from mzpilot.workflows.checks.run import (
    MIN_PSMS,
    TOO_FEW_SCANS,
    Flags,
    Outcome,
    Rows,
    Run,
    Unchecked,
    once_a_run,
)
from mzpilot.workflows.checks.trouble import Detector, Trouble
from mzpilot.workflows.measures import median

_MIN_SHARE_WITH_REPORTERS = 0.1
# A gradient starts with solvent, which gives no reporters either.
_PATIENCE_MIN, _PATIENCE_SCANS = 25.0, 200
_LIGHTEST_TMT_MZ = 126.1
_TRAP_CUT_OFF = 0.27  # of the precursor's m/z: resonant excitation loses what is lighter
_MIN_SCANS_TO_DOUBT_KIT = 400
_NEARLY_EMPTY_FILL = 0.05
_VANISHING = Detector(usual=0.3, faulty=0.9, evidence=25)

# Sound reporters with some signal lie within 0.4 mDa of their places.
_MAX_PULL_MDA, _MAX_COARSE_PULL_MDA = 0.7, 1.8
_MIN_SSN, _MIN_TIMES_FLOOR = 100.0, 60.0
_FUSING = Detector(usual=0.02, faulty=0.15, evidence=14)
_STRONGEST_SHARE, _MAX_PULLED_OF_STRONGEST = 0.05, 0.1
_MIN_JUDGED_SCANS = 20
# Orbitrap settings, at m/z 200, by the closest pair of reporters in mDa.
_RESOLUTION_FOR = {6: "45,000", 3: "90,000"}
_AMPLE_RESOLUTION = {6: 30_000, 3: 60_000}


def _fault_of_method(run: Run, rows: Rows) -> tuple[str, str] | None:
    """Why these scans could not show reporters whatever the sample, and what to do."""
    lightest_mz = run.kit.reporter_mz[0] if run.kit else _LIGHTEST_TMT_MZ
    analyser, peaks = run.analyser(rows), run["peaks"][rows]
    is_cut_off = run["is_cid"][rows] & (_TRAP_CUT_OFF * run["precursor_mz"][rows] > lightest_mz)
    if (run["ms_level"][rows] == 2).all() and is_cut_off.mean() > 0.5 and analyser in UNIT_RESOLUTION:
        return (
            "these are ion-trap CID scans, which lose light ions, and there are no MS3 scans",
            "If the method has MS3 scans, send them too. Otherwise use HCD.",
        )
    if (low_mz := median(run["low_mz"][rows]) or 0) > lightest_mz:
        return f"the scan range starts at m/z {low_mz:.0f}, above them", "Set the first mass to 110 or less."
    if run.kit and half_width_da(run.kit, analyser) is None:
        return (
            f"the {analyser} cannot tell the channels of {run.kit.name} apart",
            "Read the reporters in the Orbitrap.",
        )
    stray_ppm = run["stray_offset_ppm"][rows]
    if (np.abs(stray_ppm) > 50).mean() > 0.3:
        return f"peaks like them lie {median(stray_ppm):+.0f} ppm off", "Calibrate the instrument."
    if peaks.max() and (peaks == peaks.max()).mean() > 0.5 and len(rows) >= MIN_PSMS:
        return (
            f"scans are cut to their {peaks.max()} tallest peaks",
            "Convert the file again without a peak filter.",
        )
    return None


def _peptides_are_bare(run: Run) -> bool:
    return bool(run.psms["bare_n_terminus"].to_numpy().mean() > 0.5)


def _why_none(run: Run, rows: Rows) -> tuple[str, str]:
    if not len(rows):
        return "there are no fragment scans", "Check the injection, the spray and the method."
    if run.has_psms and (not run.kit or _peptides_are_bare(run)):
        return "the identified peptides carry no tag", "If they should, label the sample again."
    if reason := _fault_of_method(run, rows):
        return reason
    if (first_mz := np.nanmin(run["first_peak_mz"][rows], initial=np.inf)) > 135:
        lowest = (
            f"no peak lies below m/z {first_mz:.0f}" if np.isfinite(first_mz) else "the scans have no peaks"
        )
        return lowest, "Check the method's first mass, and any filter in the file's conversion."
    if run.has_psms and (median(run["agc_fill"][rows]) or 1) < _NEARLY_EMPTY_FILL:
        return "the fills ran out of time with the trap nearly empty", "Raise the maximum injection time."
    if run.has_psms:
        return (
            "the peptides carry tags, but give no reporters",
            "Raise the collision energy, and turn off any deisotoping or peak filter in the conversion.",
        )
    return (
        "the sample may be unlabelled or too dilute, or the collision energy too low",
        "Check the labelling, the injection and the method.",
    )


def _absence(run: Run, rows: Rows) -> Outcome:
    has_waited = (
        run.is_final or run.has_psms or run.minutes_between(run.rows(run["ms_level"] > 0)) > _PATIENCE_MIN
    )
    if not has_waited and not (run.kit and len(rows) >= _PATIENCE_SCANS and _fault_of_method(run, rows)):
        return TOO_FEW_SCANS
    if not len(rows) and (run.is_final or not len(run.result.records)):
        return Unchecked("there are no fragment scans")
    reason, action = _why_none(run, rows)
    found = int(run.has_reporters.sum())
    is_expected = run.kit or run.inputs.samples or run.inputs.lot
    return [
        Alert(
            "fault" if is_expected else "note",
            "no-reporters",
            f"{'Few' if found else 'No'} reporter ions were found: {reason}.",
            action if is_expected else f"If the run is label-free, say so with --tags none. If not: {action}",
            run.minute(rows[0] if len(rows) else 0),
            evidence=f"reporters in {found:,} of {len(rows):,} scans",
        )
    ]


def _kit(run: Run) -> list[Alert]:
    kit, seen, declared = run.kit, run.result.learned.choice.seen, run.inputs.settings.quant.tags
    assert kit
    if declared == "auto":
        message = (
            f"The kit was recognised as {kit.name}. A larger kit with dead channels would look the same."
        )
        action = "Declare the kit with --tags to have every channel checked."
        return [] if run.samples else [Alert("note", "kit-assumed", message, action, confidence="likely")]
    if seen and (seen.label != kit.label or set(seen.channels) - set(kit.channels)):
        is_early = not run.is_final and run.has_reporters.sum() < _MIN_SCANS_TO_DOUBT_KIT
        if is_early or (seen.label != kit.label and run.has_psms and not _peptides_are_bare(run)):
            return []  # the first, faint scans can pass for another kit; identifications prove the tag
        # Fused N and C reporters fall where deuterated ones would be, and have an alert of their own.
        if _closest_pair_mda(seen) == 3 and not _pulled_share(run) < _FUSING.usual:
            return []
        message = f"The declared kit is {kit.name}, but the scans look like {seen.name}."
        action = "Check --tags: channels or the tag's mass may be wrong."
        return [Alert("fault", "kit-mismatch", message, action, run.minute(0), confidence="likely")]
    return []


def presence(run: Run) -> Outcome:
    if run.inputs.settings.quant.tags == "none":
        if not (seen := run.result.learned.choice.seen):
            return None
        message = f"No tags were declared, but the scans show {seen.name} reporters."
        return [Alert("fault", "kit-mismatch", message, "Analyse the run again with --tags auto.")]
    rows = run.rows(
        run["ms_level"] == (run.result.learned.choice.level or max(run["ms_level"].max(initial=2), 2))
    )
    judged = rows[run.is_identified[rows]] if run.has_psms else rows
    if run.has_reporters[judged].sum() < max(_MIN_SHARE_WITH_REPORTERS * len(judged), 1) or not run.kit:
        return _absence(run, rows)
    alerts = _kit(run)
    if run.has_psms and (trouble := _VANISHING.find(run, judged, ~run.has_reporters[judged])):
        reason, action = _why_none(run, judged[trouble.inside & trouble.flags])
        message = f"Identified peptides come without reporter ions: {reason}."
        alerts.append(trouble.alert("fault", "no-reporters", message, action, counted="identified scans"))
    return alerts


def _closest_pair_mda(kit: Kit) -> int:
    return round(1000 * float(np.diff(kit.reporter_mz).min()))


def _or_another_kit(run: Run) -> str:
    assert run.kit
    if run.inputs.settings.quant.tags == "auto":
        return " Declare the kit with --tags, since merged peaks mislead its recognition."
    could_be = run.kit.label == "TMTpro" and _closest_pair_mda(run.kit) > 3
    return " A 32-plex or 35-plex declared as a smaller kit looks the same." * could_be


def is_pulled(run: Run, rows: Rows) -> Flags:
    """Which scans have a reporter drawn towards its neighbour."""
    assert run.kit
    # A 6-plex is read at low resolution, where each reporter merges with a neighbour's impurity.
    is_coarse = run.analyser(rows) == "tof" or _closest_pair_mda(run.kit) not in _RESOLUTION_FOR
    return run["reporter_pull_mda"][rows] > (_MAX_COARSE_PULL_MDA if is_coarse else _MAX_PULL_MDA)


def _strong_rows(run: Run) -> Rows:
    """Weak peaks scatter too far to be judged."""
    is_strong = (run["ssn"] > _MIN_SSN) | (run["reporter_sum"] > _MIN_TIMES_FLOOR * run["detection_floor"])
    return run.rows(run.has_reporters & is_strong & np.isfinite(run["reporter_pull_mda"]))


@once_a_run
def _pulled_share(run: Run) -> float:
    rows = _strong_rows(run)
    return float(is_pulled(run, rows).mean()) if len(rows) >= _MIN_JUDGED_SCANS else np.nan


def is_mostly_fused(run: Run) -> bool:
    return _pulled_share(run) > 0.5


def _ions(run: Run, rows: Rows) -> np.ndarray:
    """In proportion to the number of reporter ions."""
    ssn = run["ssn"][rows]
    if np.isfinite(ssn).all():
        return ssn
    return run["reporter_sum"][rows] * np.nan_to_num(run["injection_ms"][rows], nan=1.0)


def _low_resolution(run: Run, trouble: Trouble) -> Alert | None:
    """Coalescence needs many ions, so it spares the weak scans. Too short a transient spares none."""
    assert run.kit
    # Merged peaks pass for another kit's, so a kit that was only recognised says nothing here.
    is_declared = run.inputs.settings.quant.tags != "auto"
    rows, gap_mda = trouble.rows[trouble.inside], _closest_pair_mda(run.kit) if is_declared else 6
    resolution, ions = median(run["resolution"][rows]), _ions(run, rows)
    weak_share = trouble.flags[trouble.inside][ions <= np.quantile(ions, 0.2)].mean()
    is_from_start = trouble.spells[0].first < _MIN_JUDGED_SCANS
    if weak_share < 0.6 or not is_from_start or (resolution or 0) >= _AMPLE_RESOLUTION[gap_mda]:
        return None
    setting = f"A resolution of {resolution:,.0f}" if resolution else "The resolution"
    return trouble.alert(
        "fault",
        "low-resolution",
        f"{setting} is too low for {run.kit.name if is_declared else 'the kit'}: neighbouring reporters "
        "merge, in weak scans as in strong ones.",
        f"Stop, and set the resolution to {_RESOLUTION_FOR[gap_mda]} or more. If it is that high already, "
        f"lower the AGC target.{_or_another_kit(run)}",
        at_most="certain" if resolution else "likely",
    )


def separation(run: Run) -> Outcome:
    if not run.kit or run.kit.family != "tmt":
        return None
    has_pairs = _closest_pair_mda(run.kit) in _RESOLUTION_FOR
    rows = _strong_rows(run)
    if not has_pairs and (run.inputs.settings.quant.tags != "auto" or not is_mostly_fused(run)):
        return None
    if len(rows) < _MIN_JUDGED_SCANS:
        return Unchecked("too few strong scans", is_waiting=True)
    trouble, scans = _FUSING.find(run, rows, is_pulled(run, rows)), "scans"
    if trouble and (alert := _low_resolution(run, trouble)):
        return [alert]
    is_grave = trouble and trouble.share > 0.5
    if not trouble:
        ions = _ions(run, rows)
        rows, scans = rows[ions >= np.quantile(ions, 1 - _STRONGEST_SHARE)], "the strongest scans"
        trouble = Trouble.throughout(run, rows, is_pulled(run, rows), _MAX_PULLED_OF_STRONGEST)
    if not trouble or len(rows) < _MIN_JUDGED_SCANS:
        return []
    ssn = run["ssn"][rows[trouble.inside & trouble.flags]]
    above = f", mostly above a summed S/N of {np.quantile(ssn, 0.1):,.0f}" if np.isfinite(ssn).all() else ""
    return [
        trouble.alert(
            "fault" if is_grave else "warning",
            "coalescence",
            f"N and C reporters coalesce in {trouble.share:.0%} of {scans}{above}. One channel of a pair "
            "then takes the other's signal.",
            "Lower the AGC target of the quantifying scan, and distrust ratios from the strongest scans."
            + (_or_another_kit(run) if is_grave else ""),
        )
    ]
