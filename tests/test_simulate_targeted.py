"""MRM, PRM and cohorts, measured from their traces and scans."""

from dataclasses import replace

import numpy as np
import pytest

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.assay import Transition
from mzpilot.errors import UserError
from mzpilot.simulation.cohort import CohortSpec, SimulatedCohort
from mzpilot.simulation.run import Fault, RunSpec, SimulatedRun, Vial

LIGHT = Peptide("LVNELTEFAK")
HEAVY = Peptide.parse("LVNELTEFAK[Label:13C(6)15N(2)]")
ASSAY = tuple(
    Transition("BSA", peptide, 2, peptide.mz(2), f"y{n}", 1, peptide.y_ions()[n - 1], label, 20.0, 1.0, 1.0)
    for peptide, label in ((LIGHT, "light"), (HEAVY, "heavy"))
    for n in (5, 6, 8)
)
VIAL = Vial({"BSA": 40.0}, 10.0, {LIGHT.sequence: 0.9})


def area(trace):
    return np.trapezoid(trace.intensity - trace.intensity[:8].mean(), trace.rt_min)


def apex_min(trace):
    return trace.rt_min[trace.intensity.argmax()]


def inject(assay=ASSAY, mode="mrm", **changes):
    run = SimulatedRun(RunSpec(mode=mode, duration_min=2, cycle_s=0.5, **changes), assay=assay, vial=VIAL)
    return run, list(run)


def test_traces_keep_to_their_windows_and_hold_the_true_areas():
    run, traces = inject()
    for trace, truth, row in zip(traces, run.trace_truth, ASSAY, strict=True):
        assert (trace.header.precursor_mz, trace.header.product_mz) == (row.precursor_mz, row.product_mz)
        assert trace.rt_min[[0, -1]] == pytest.approx([0.5, 1.5], abs=0.01)
        assert apex_min(trace) == pytest.approx(0.9, abs=0.02) and truth.apex_min == 0.9 and truth.in_window
        assert area(trace) == pytest.approx(truth.area, rel=0.03)
    areas = np.array([area(trace) for trace in traces])
    assert areas[:3] / areas[3:] == pytest.approx(4, rel=0.03)


def test_peaks_tail():
    trace = inject()[1][0]
    above = trace.rt_min[trace.intensity > 0.1 * trace.intensity.max()]
    assert 1.3 < (above[-1] - 0.9) / (0.9 - above[0]) < 2.3


@pytest.mark.parametrize("field", ["precursor_mz", "product_mz"])
def test_a_wrong_mz_finds_nothing(field):
    wrong = replace(ASSAY[0], **{field: getattr(ASSAY[0], field) + 1.5})
    assert area(inject((wrong,))[1][0]) < 0.01 * area(inject()[1][0])


def test_more_concurrent_transitions_count_fewer_ions():
    def scatter(copies):
        trace = inject(ASSAY[:1] * copies)[1][0]
        return trace.intensity[trace.rt_min < 0.75].std()

    assert scatter(100) > 3 * scatter(1)


def test_interference_touches_one_transition():
    run, traces = inject(faults=(Fault("interference", size=2, target="LVNELTEFAK/y6"),))
    ratios = [area(trace) / truth.area for trace, truth in zip(traces, run.trace_truth, strict=True)]
    assert ratios == pytest.approx([1, 3, 1, 1, 1, 1], rel=0.04)
    assert run.trace_truth[1].interference_area == pytest.approx(2 * run.trace_truth[1].area, rel=0.01)
    assert inject(faults=(Fault("interference"),))[0].faults[0].target == "LVNELTEFAK/y5"
    with pytest.raises(UserError, match="No light transition"):
        inject(faults=(Fault("interference", target="PEPTIDEK"),))


def test_instrument_faults_reach_traces():
    run, traces = inject(faults=(Fault("retention-drift", 0, 0.5, 0.3), Fault("lost-scans", 0.5, 0.7, 1)))
    assert apex_min(traces[0]) == pytest.approx(1.2, abs=0.02) and run.trace_truth[
        0
    ].apex_min == pytest.approx(1.2)
    assert traces[0].rt_min[0] >= 0.7
    assert area(inject(faults=(Fault("spray-loss", size=0.9),))[1][0]) == pytest.approx(
        0.1 * run.trace_truth[0].area, rel=0.05
    )


def test_prm_fragments_each_precursor_in_its_window():
    run, scans = inject(mode="prm", faults=(Fault("interference", size=1, target="LVNELTEFAK/y6"),))
    areas = []
    for row in ASSAY:
        own = [
            scan
            for scan in scans
            if scan.header.precursors and scan.header.precursors[0].mz == row.precursor_mz
        ]
        rt_min = np.array([scan.header.rt_min for scan in own])
        assert rt_min[[0, -1]] == pytest.approx([0.5, 1.5], abs=0.01)
        heights = [scan.intensity[np.abs(scan.mz / row.product_mz - 1) < 1e-5].sum() for scan in own]
        areas.append(np.trapezoid(heights, rt_min))
    assert np.divide(areas[:3], areas[3:]) == pytest.approx([4, 8, 4], rel=0.08)
    reached = {
        round(truth.rt_min, 1) for truth in run.scan_truth if truth.peptide == LIGHT and truth.reached_target
    }
    assert 0.9 in reached and not reached & {0.6, 1.4}


def test_the_made_up_assay_has_exact_masses_and_catches_its_peaks():
    run = SimulatedRun(RunSpec(mode="mrm", duration_min=20))
    ends = [trace.rt_min[-1] for trace in run]
    assert ends == sorted(ends) and len(ends) == 20 * 2 * 2 * 3
    assert all(truth.in_window and truth.area > 0 for truth in run.trace_truth)
    assert all(row.product_mz == row.peptide.y_ions()[int(row.fragment[1:]) - 1] for row in run.assay)


@pytest.fixture(scope="module")
def measured():
    """A cohort, and the log2 light/heavy ratio of each injection and protein, from its traces."""
    spec = CohortSpec(
        n_cases=24,
        n_controls=24,
        n_proteins=8,
        panel_size=2,
        n_stable=2,
        log2_effect=1.2,
        batch_size=16,
        batch_log2_sd=0.4,
        drift_min=0.1,
        duration_min=5,
    )
    cohort, ratios = SimulatedCohort(spec), []
    for injection in cohort.injections:
        run, sums = cohort.run(injection), np.zeros((8, 2))
        for trace in run:
            row = run.trace_truth[-1].transition
            sums[cohort.proteins.index(row.protein), int(row.label == "heavy")] += area(trace)
        ratios.append(sums)
    return cohort, np.array(ratios)


def test_the_planted_panel_and_the_batches_are_measured_back(measured):
    cohort, areas = measured
    kind, group, batch = (
        np.array([getattr(each, name) for each in cohort.injections]) for name in ("kind", "group", "batch")
    )
    values = np.log2(np.abs(areas[..., 0] / areas[..., 1]))
    pools = np.array([values[(kind == "pool") & (batch == number)].mean(axis=0) for number in (1, 2, 3)])
    assert pools - pools[0] == pytest.approx(cohort.batch_log2 - cohort.batch_log2[0], abs=0.2)
    values = values - pools[batch - 1]
    values -= values[:, cohort.is_stable].mean(axis=1, keepdims=True)
    effects = values[group == "case"].mean(axis=0) - values[group == "control"].mean(axis=0)
    real = np.array([cohort.log2_amounts(injection) for injection in cohort.injections])
    drawn = real[group == "case"].mean(axis=0) - real[group == "control"].mean(axis=0)
    assert effects == pytest.approx(drawn, abs=0.1)
    assert sorted(np.argsort(-np.abs(effects))[:2]) == np.flatnonzero(cohort.in_panel).tolist()
    assert sorted(cohort.log2_effect[cohort.in_panel]) == [-1.2, 1.2]


def test_many_subjects_average_to_the_planted_effects():
    cohort = SimulatedCohort(CohortSpec(n_cases=2000, n_controls=2000))
    is_case = np.array([each.group == "case" for each in cohort.injections if each.kind == "sample"])
    cases, controls = cohort.subject_log2[is_case], cohort.subject_log2[~is_case]
    assert cases.mean(axis=0) - controls.mean(axis=0) == pytest.approx(cohort.log2_effect, abs=0.06)
    assert controls.std(axis=0) == pytest.approx(np.where(cohort.is_stable, 0.08, 0.5), rel=0.06)


def test_blanks_show_the_carry_over(measured):
    cohort, areas = measured
    blanks = np.flatnonzero([injection.kind == "blank" for injection in cohort.injections])
    assert len(blanks) == 3
    assert areas[blanks].sum() / areas[blanks - 1].sum() == pytest.approx(0.002, rel=0.3)


def test_drift_leaves_fixed_windows_but_not_moved_ones():
    cohort = SimulatedCohort(CohortSpec(n_proteins=10))
    first, last = cohort.injections[0], cohort.injections[-2]

    def peaks(injection, assay=()):
        run = cohort.run(injection, assay)
        list(run)
        return {truth.transition.product_mz: truth for truth in run.trace_truth}

    late = peaks(last)
    assert all(truth.in_window for truth in peaks(first).values())
    assert np.mean([truth.in_window for truth in late.values()]) < 0.8
    moved = peaks(last, tuple(replace(row, rt_min=row.rt_min + 0.8) for row in cohort.assay))
    assert all(truth.in_window and truth.apex_min == late[mz].apex_min for mz, truth in moved.items())


def test_another_series_has_the_same_panel_and_new_subjects():
    first, second = (SimulatedCohort(CohortSpec(series=series)) for series in (1, 2))
    assert first.assay == second.assay and np.array_equal(first.log2_effect, second.log2_effect)
    assert not np.isin(first.subject_log2, second.subject_log2).any()
    with pytest.raises(UserError, match="Ask for fewer"):
        SimulatedCohort(CohortSpec(n_proteins=6))
