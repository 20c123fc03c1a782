import re
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from verdict_runs import Analysed, simulated, simulated_scans

from mzpilot.chemistry.kits import KITS
from mzpilot.domain.lot import LotSheet
from mzpilot.domain.settings.alerts import AlertSettings
from mzpilot.quant.agc import Fill
from mzpilot.quant.reporters import CHANNEL_COLUMN
from mzpilot.simulation.run import Fault, RunSpec
from mzpilot.workflows.records import RunInfo

TMT10 = KITS["tmt10"].channels
HALVES = ("control",) * 5 + ("treated",) * 5
WITH_EMPTY = ("control",) * 4 + ("empty",) + ("treated",) * 5


def during(facts, first_min, last_min=np.inf):
    return (facts["rt_min"] >= first_min) & (facts["rt_min"] < last_min)


def scaled(channel, factor, first_min=0):
    def edit(facts, rows):
        rows["heights"][during(facts, first_min), CHANNEL_COLUMN[channel]] *= factor

    return edit


def dimmed(first_min, last_min=np.inf, names=("ion_current", "ambient_height"), volts=None):
    def edit(facts, _):
        chosen = during(facts, first_min, last_min) & (volts is None or facts["faims_cv"] == volts)
        for name in names:
            facts[name][chosen] /= 100

    return edit


def exchanged(items, one, other):
    items = list(items)
    items[one], items[other] = items[other], items[one]
    return items


def faims_ms3():
    return simulated(mode="sps-ms3", faims_cvs=(-45, -65))


@pytest.mark.parametrize("run", [simulated, faims_ms3])
def test_a_clean_run_never_has_an_alert_and_is_fine_only_once_there_is_evidence(run):
    looks = [run().at(minute).findings for minute in np.arange(0, 3.1, 0.3)]
    assert [findings.alerts for findings in [*looks, run().findings]] == [[]] * 12
    assert [looks[0].verdict, looks[1].verdict, run().findings.verdict] == ["unchecked", "unchecked", "ok"]


def test_without_a_fasta_file_the_verdict_says_what_it_could_not_check():
    run = simulated()
    findings = replace(run, result=replace(run.result, engine=None)).findings
    assert findings.verdict == "ok"
    assert findings.why_not_checked["labelling"] == "needs a FASTA file"
    assert "Not checked: labelling, swapped channels, identification rate" in findings.headline


def test_spray_loss_is_raised_then_clears_and_still_marks_the_finished_run():
    run = simulated().edited(dimmed(1.2, 1.7))
    assert run.at(1.19).raised == set()
    live = run.at(1.45).alert("spray-loss")
    assert (live.severity, live.until_min) == ("fault", None)
    assert live.since_min == pytest.approx(1.2, abs=0.04)
    assert run.at(2.5).alert("spray-loss").severity == "note"
    assert "1 earlier alert has cleared" in run.at(2.5).findings.headline
    assert run.findings.verdict == "warning"
    assert run.alert("spray-loss").until_min == pytest.approx(1.7, abs=0.04)


def test_a_spray_that_is_back_for_single_scans_has_not_recovered():
    def sputter(facts, _):
        surveys = np.flatnonzero(during(facts, 1.2) & (facts["ms_level"] == 1))
        for name in ("ion_current", "ambient_height"):
            facts[name][surveys[np.arange(len(surveys)) % 3 < 2]] /= 1000

    assert simulated().edited(sputter).at(2.5).alert("spray-loss").until_min is None


def test_a_gradient_that_ends_soon_after_a_dropout_is_no_relapse():
    recovered = simulated().edited(dimmed(1.0, 1.3))
    ended = recovered.edited(dimmed(2.0, names=["ion_current"]))
    assert ended.alert("spray-loss").until_min == pytest.approx(1.3, abs=0.04)
    assert recovered.edited(dimmed(2.0)).alert("spray-loss").until_min is None


def test_peptides_that_stop_while_the_air_is_still_ionised_are_no_spray_loss():
    assert "spray-loss" not in simulated().edited(dimmed(1.5, names=["ion_current"])).raised


def test_one_faims_voltage_is_judged_apart_from_the_other():
    assert faims_ms3().edited(dimmed(1.3, volts=-65)).alert("spray-loss").subject == "FAIMS -65 V"
    assert "at every FAIMS voltage" in faims_ms3().edited(dimmed(1.3)).alert("spray-loss").message
    assert faims_ms3().edited(dimmed(0, volts=-65)).raised == set()  # a voltage may simply pass fewer ions


def test_mass_drift_has_its_sign_its_size_and_its_onset():
    run = simulated(faults=(Fault("mass-drift", 1.2, 1.3, -14),))
    alert = run.at(1.7).alert("mass-offset")
    assert [float(ppm) for ppm in re.findall(r"(\S+) ppm", alert.message)] == pytest.approx([-14, -14], abs=1)
    assert alert.since_min == pytest.approx(1.24, abs=0.05)
    lenient = msgspec.structs.replace(run.inputs.settings, alerts=AlertSettings(max_mass_offset_ppm=20))
    assert replace(run, inputs=replace(run.inputs, settings=lenient)).raised == set()


@pytest.mark.parametrize(("target", "subject"), [("n-term", "N-termini"), ("lysine", "lysines")])
def test_labelling_is_judged_for_each_kind_of_site(target, subject):
    early = simulated(faults=(Fault("incomplete-labelling", target=target),)).at(1.2)
    assert early.findings.identifications.psms < 500
    assert (early.alert("labelling").subject, early.alert("labelling").severity) == (subject, "fault")


def test_an_uneven_channel_comes_with_the_volume_that_would_even_it():
    alert = simulated(loading=(1, 1, 1, 0.25, 1, 1, 1, 1, 1, 2)).alert("imbalance")
    volumes = {name: float(volume) for name, volume in re.findall(r"(\w+) x(\d+\.\d+)", alert.action)}
    assert alert.subject == "128N, 131N"
    assert volumes == pytest.approx(dict.fromkeys(TMT10, 1) | {"128N": 4, "131N": 0.5}, rel=0.12)


def test_a_channel_that_dies_later_is_dated():
    run = simulated().edited(scaled("129C", 0, 1.5))
    alert = run.at(2).alert("empty-channel")
    assert (alert.severity, alert.subject) == ("fault", "129C")
    assert alert.since_min == pytest.approx(1.5, abs=0.05)


def test_declared_empty_channels_are_left_out_but_watched_for_leaks_and_swaps():
    run = simulated(conditions=WITH_EMPTY)
    assert (run.findings.alerts, "leakage" in run.findings.checked) == ([], True)
    assert run.declaring(None).raised == {"empty-channel"}
    assert run.edited(scaled("128C", 3)).alert("leakage").subject == "128C"
    swapped = run.declaring(exchanged(WITH_EMPTY, 0, 4))
    assert (swapped.raised, swapped.alert("swapped-channels").subject) == ({"swapped-channels"}, "128C:126")


def test_a_leak_that_the_lot_sheet_explains_is_none():
    run = simulated(conditions=WITH_EMPTY).edited(scaled("128C", 3))
    spread = {name: {name: 1.0} for name in TMT10} | {"127C": {"127C": 0.8, "128C": 0.2}}
    assert replace(run, inputs=replace(run.inputs, lot=LotSheet("lot", spread))).raised == set()


@pytest.mark.parametrize(("one", "other"), [(0, 9), (4, 5), (2, 7)])
def test_replicates_reveal_which_two_channels_are_swapped(one, other):
    alert = simulated().declaring(exchanged(HALVES, one, other)).alert("swapped-channels")
    assert alert.subject == f"{TMT10[one]}:{TMT10[other]}"


@pytest.mark.parametrize("conditions", [None, tuple("abcdefghij"), tuple("aabbccddee")])
def test_a_swap_that_nothing_could_reveal_is_not_called_absent(conditions):
    assert "swapped channels" in simulated().declaring(conditions).findings.not_checked


def test_coalescence_is_told_from_low_resolution():
    fused = simulated(duration_min=1.5, faults=(Fault("coalescence", 0.7, size=1000),))
    assert fused.raised == {"coalescence"}
    assert fused.alert("coalescence").since_min == pytest.approx(0.7, abs=0.05)
    blurred = simulated(duration_min=1, resolution=15_000)
    assert blurred.raised == {"low-resolution"}
    assert "45,000" in blurred.alert("low-resolution").action


def test_frozen_times_are_told_from_times_at_the_limit():
    def freeze(time_ms, fill):
        def edit(facts, _):
            chosen = during(facts, 1.5, 2) & (facts["ms_level"] == 2)
            facts["injection_ms"][chosen], facts["agc"][chosen] = time_ms, fill

        return edit

    run = simulated().edited(freeze(12, Fill.TARGET))
    assert "MS2 injection times are frozen, at 12 ms" in run.at(1.7).alert("frozen-injection").message
    assert run.at(2.5).raised == set()
    assert simulated().edited(freeze(96, Fill.TIME_LIMIT)).at(2).raised == {"fill-limit"}


def test_fills_at_the_limit_matter_only_with_weak_reporters():
    def limit(facts, _):
        facts["agc"] = Fill.TIME_LIMIT

    def weaken(facts, _):
        facts["ssn"] = facts["ssn"].clip(max=40)

    assert simulated().edited(limit).raised == set()
    alert = simulated().edited(limit).edited(weaken).alert("weak-reporters")
    assert "100% of those ran out of fill time" in alert.message


def test_co_isolation_and_wrong_notches():
    def crowd(facts, _):
        facts["isolation_specificity"] *= 0.45

    def move(_, rows):
        rows["notch_mz"] += 23

    assert simulated().edited(crowd).raised == {"co-isolation"}
    assert faims_ms3().edited(move).raised == {"sps-match"}
    assert (
        faims_ms3().edited(move).findings.median_sps_match < 0.2 < 0.6 < faims_ms3().findings.median_sps_match
    )


def test_identifications_that_stop_or_never_start():
    def forget(first_min):
        return lambda facts, rows: rows["match"].__setitem__(during(facts, first_min), np.nan)

    alert = simulated().edited(forget(1.6)).at(2.4).alert("falling-identifications")
    assert alert.since_min == pytest.approx(1.6, abs=0.05)
    assert simulated().edited(forget(0)).alert("few-identifications").severity == "fault"


def test_peptides_that_end_long_before_the_run_does():
    def prolong(facts, _):
        facts["rt_min"][-1] = 30

    assert "stopped coming" in simulated().edited(prolong).alert("falling-identifications").message


def test_scans_lost_before_or_after_the_sender():
    def skip(facts, _):
        facts["scan_number"] += np.cumsum(during(facts, 1.5) & (facts["scan_number"] % 4 == 0))

    run = simulated()
    assert run.edited(skip).alert("lost-scans").since_min == pytest.approx(1.5, abs=0.02)
    assert replace(run, result=replace(run.result, info=RunInfo("run", lost=3))).findings.verdict == "fault"


def cropped(scan, kept, **changes):
    header = msgspec.structs.replace(scan.header, **changes)
    return replace(scan, header=header, mz=scan.mz[kept], intensity=scan.intensity[kept])


def tallest_without_reporters(scan):
    return cropped(scan, np.sort(np.argsort(-scan.intensity * (np.abs(scan.mz - 129) > 5))[:20]))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda scan: cropped(scan, scan.mz > 150, low_mz=150.0), "the scan range starts at m/z 150"),
        (lambda scan: cropped(scan, scan.mz > 200, low_mz=None), "no peak lies below m/z 200"),
        (lambda scan: cropped(scan, scan.mz > 0, analyser="ion-trap"), "ion-trap cannot tell the channels"),
        (lambda scan: replace(scan, mz=scan.mz * (1 + 250e-6)), "lie +250 ppm off"),
        (tallest_without_reporters, "cut to their 20 tallest peaks"),
    ],
)
def test_absent_reporters_come_with_their_reason(spoil, reason):
    scans, _ = simulated_scans(RunSpec(500, duration_min=1))
    alert = Analysed.of([spoil(scan) for scan in scans], "tmt10").alert("no-reporters")
    assert alert.severity == "fault"
    assert reason in alert.message


def test_reporters_left_behind_in_ms3_scans():
    scans, _ = simulated_scans(RunSpec(500, "sps-ms3", duration_min=1))
    run = Analysed.of([scan for scan in scans if scan.header.ms_level < 3], "tmt10")
    assert "there are no MS3 scans" in run.alert("no-reporters").message


def test_a_run_without_reporters_is_fine_only_if_declared_label_free():
    scans, proteome = simulated_scans(RunSpec(500, "label-free", duration_min=1))
    verdicts = [Analysed.of(scans, tags, proteome).findings.verdict for tags in ("none", "auto", "tmt10")]
    assert verdicts == ["ok", "unchecked", "fault"]


def test_a_smaller_kit_than_the_true_one_is_a_fault():
    scans, _ = simulated_scans(RunSpec(500, duration_min=1))
    assert [Analysed.of(scans, tags).alert("kit-mismatch").severity for tags in ("tmt6", "none")] == [
        "fault"
    ] * 2
