"""Peak picking, matching traces to an assay, and detection limits."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from mzpilot.domain.scan import Chromatogram, ChromatogramHeader
from mzpilot.errors import UserError
from mzpilot.formats.mzml import MzmlRun
from mzpilot.quant.detection_limits import detection_limits
from mzpilot.quant.peaks import Trace, _median, _smoothed, is_convincing, pick_peak
from mzpilot.simulation.faults import Fault
from mzpilot.simulation.run import RunSpec, SimulatedRun
from mzpilot.simulation.tables import trace_table
from mzpilot.workflows.targeted.areas import peak_areas
from mzpilot.workflows.targeted.traces import is_prm

TIMES = np.arange(10, 14, 1 / 60)
TRACE = ["peptide", "label", "fragment"]


def bump(apex_min, height, sigma_min=0.05, times=TIMES):
    return height * np.exp(-0.5 * ((times - apex_min) / sigma_min) ** 2)


def noisy(signal, seed, baseline=50, times=TIMES):
    return Trace(times, np.random.default_rng(seed).poisson(signal + baseline).astype(float))


@given(st.floats(10.8, 13.2), st.floats(0.025, 0.12), st.floats(1e4, 1e7), st.integers(0, 500))
def test_a_gaussian_has_its_own_apex_width_and_area(apex_min, sigma_min, height, baseline):
    traces = [noisy(bump(apex_min, height * share, sigma_min), 1, baseline) for share in (1, 0.5)]
    peak, integrals = pick_peak(traces)
    assert peak.apex_min == pytest.approx(apex_min, abs=0.1 * sigma_min)
    assert peak.fwhm_min == pytest.approx(2.355 * sigma_min, rel=0.06)
    area = 60 * height * sigma_min * np.sqrt(2 * np.pi)
    assert [each.area for each in integrals] == pytest.approx([area, area / 2], rel=0.02)
    assert is_convincing(integrals) and not peak.is_truncated


@given(st.integers(20, 200), st.floats(0.7, 3))
def test_the_quick_median_and_smoothing_are_the_libraries(points, sigma_points):
    values = np.random.default_rng(points).lognormal(size=points)
    smooth = gaussian_filter1d(values, sigma_points, mode="mirror", radius=int(np.ceil(3 * sigma_points)))
    assert _smoothed(values, sigma_points) == pytest.approx(smooth) and _median(values) == np.median(values)


def test_coelution_outweighs_a_taller_peak_in_one_transition_and_a_spike():
    shared = bump(11, 1000)
    spike = 1e6 * (np.arange(len(TIMES)) == 200)
    traces = [noisy(shared + bump(12.5, 8000), 1), noisy(shared + spike, 2), noisy(shared / 2 + spike, 3)]
    assert pick_peak(traces)[0].apex_min == pytest.approx(11, abs=0.01)


def test_the_expected_time_and_ion_ratios_choose_between_two_peaks():
    traces = [noisy(bump(11, 3000) + bump(13, 1000), 1), noisy(bump(11, 400) + bump(13, 2000), 2)]
    apexes = [
        pick_peak(traces, *hints)[0].apex_min for hints in ((), (11.1,), (None, np.array([3000.0, 400.0])))
    ]
    assert apexes == pytest.approx([13, 11, 11], abs=0.01)


@pytest.mark.parametrize("baseline", [0, 0.05, 1, 200])
def test_noise_is_not_convincing(baseline):
    for seed in range(0, 300, 3):
        found = pick_peak([noisy(0 * TIMES, seed + each, baseline) for each in range(3)])
        assert not found or not is_convincing(found[1])


def test_a_neighbour_is_left_out_and_a_cut_peak_is_flagged():
    peak, (integral,) = pick_peak([noisy(bump(12, 1e4) + bump(12.3, 6e3), 1)])
    assert peak.end_min < 12.2 and integral.area == pytest.approx(1e4 * 3 * np.sqrt(2 * np.pi), rel=0.03)
    assert pick_peak([noisy(bump(13.95, 1e4), 1)])[0].is_truncated


def test_a_trace_with_two_paces_and_a_gap():
    times = np.concatenate([np.arange(10, 12, 0.03), np.arange(20, 30, 0.005)])
    peak, integrals = pick_peak([noisy(bump(11, 1e4, times=times), 1, times=times)])
    assert peak.apex_min == pytest.approx(11, abs=0.01) and is_convincing(integrals)


@given(
    st.lists(
        st.lists(st.tuples(st.floats(0, 3, width=16), st.floats(-10, 1e4, width=16)), max_size=12),
        min_size=1,
        max_size=3,
    )
)
def test_any_traces_give_a_row_each(points):
    header = ChromatogramHeader("", "srm", 500.0)
    traces = [
        Chromatogram(
            ChromatogramHeader("", "srm", header.precursor_mz, 600.0), *np.array([(1, 1), *own], float).T
        )
        for own in points
    ]
    table = peak_areas(traces)
    assert len(table) == len(traces) and (table["area"].drop_nulls().drop_nans() > 0).all()


def simulated(mode="mrm", **spec):
    run = SimulatedRun(RunSpec(0, mode, **{"duration_min": 10, "n_proteins": 8} | spec))
    return run, list(run)


def test_areas_and_times_are_the_simulators():
    run, traces = simulated()
    both = peak_areas(traces[::-1], run.assay).join(trace_table(run.trace_truth), TRACE, suffix="_true")
    assert len(both) == len(run.assay)
    clear = both.filter(pl.col("signal_to_noise") > 100, pl.col("interference_area") == 0)
    assert len(clear) > len(both) / 2
    assert clear["area"].to_numpy() == pytest.approx(60 * clear["area_true"].to_numpy(), rel=0.12)
    assert clear["rt_min"].to_numpy() == pytest.approx(clear["rt_min_true"].to_numpy(), abs=0.02)


def test_the_standard_guides_a_light_peak_past_a_taller_stranger():
    run, traces = simulated()
    before = peak_areas(traces, run.assay).filter(label="light")
    light = {row.precursor_mz for row in run.assay if row.label == "light"}
    spoiled = [
        replace(each, intensity=each.intensity + bump(each.rt_min[8], 1e7, 0.02, each.rt_min))
        if each.header.precursor_mz in light
        else each
        for each in traces
    ]
    after = peak_areas(spoiled, run.assay).filter(label="light")
    assert after["rt_min"].to_numpy() == pytest.approx(before["rt_min"].to_numpy(), abs=0.05)


def test_interference_is_flagged_on_its_transition():
    run, traces = simulated(faults=(Fault("interference", size=1.0),))
    flagged = peak_areas(traces, run.assay).filter(pl.col("flags").str.contains("ion-ratio"))
    assert [f"{peptide}/{ion}" for peptide, ion in flagged["peptide", "fragment"].iter_rows()] == [
        run.faults[0].target
    ]


def test_peptides_of_one_mass_are_told_apart_by_their_windows():
    first = simulated()[0].assay[0]
    twin = replace(
        first,
        peptide=replace(first.peptide, sequence=first.peptide.sequence[::-1]),
        rt_min=13.0,
        window_min=1.0,
    )
    header = ChromatogramHeader("", "srm", round(first.precursor_mz, 1), round(first.product_mz, 1))
    traces = [
        Chromatogram(header, TIMES[part], bump(apex_min, 1e4)[part])
        for part, apex_min in ((slice(150, 210), 13), (slice(30, 90), 11))
    ]
    table = peak_areas(traces, (replace(first, rt_min=11.0, window_min=1.0), twin))
    assert table["rt_min"].to_list() == pytest.approx([11, 13], abs=0.01)
    assert peak_areas(traces)["protein"].n_unique() == 2


def test_prm_scans_give_the_ratios_in_the_vial():
    run, scans = simulated("prm", duration_min=4, n_proteins=3)
    table = peak_areas(scans, run.assay).filter(pl.col("signal_to_noise") > 20, label="light")
    ratios = dict(table.group_by("protein").agg(pl.col("light_heavy_ratio").median()).iter_rows())
    amounts = dict(zip(run.protein_truth.names, run.protein_truth.amounts[:, 0], strict=True))
    assert len(ratios) >= 2 and ratios == pytest.approx({name: amounts[name] for name in ratios}, rel=0.2)
    assert peak_areas(scans)["precursor_mz"].n_unique() == len({row.precursor_mz for row in run.assay})


def test_dda_and_dia_are_not_prm():
    chance = np.random.default_rng(0)
    assert is_prm(np.tile(chance.uniform(400, 900, 30), 20))
    assert not is_prm(chance.uniform(400, 900, 600))
    assert not is_prm(np.tile(np.arange(400, 900, 2.0009), 20))
    with pytest.raises(UserError, match="neither SRM"):
        peak_areas([])


def test_detection_limits_of_a_series():
    amounts = np.repeat([0.01, 0.1, 1, 10, 100, 1000], 3)
    response = 2 * np.minimum(amounts, 300) + np.tile([-0.08, 0, 0.08], 6)
    limits = detection_limits(amounts, np.where(amounts < 0.1, np.nan, response))
    assert (limits.loq, limits.slope) == (1, pytest.approx(2, rel=0.01))
    assert limits.lod == pytest.approx(3.3 * 0.04 * np.sqrt(2 / 3), rel=0.01)
    assert detection_limits(amounts, np.ones(len(amounts))).loq is None


@pytest.mark.parametrize(
    ("name", "traces", "convincing"),
    [
        ("tsq_vantage_peptides", 68, 66),
        ("waters", 24, 18),
        ("agilent_negative", 4, 4),
        ("sciex_qtrap_enolase", 6, 0),
    ],
)
def test_real_files_list_every_trace(data, name, traces, convincing):
    table = peak_areas(MzmlRun(data / f"runs/targeted/srm_{name}.mzML.gz"))
    found = len(table.filter(~pl.col("flags").str.contains("weak|no-peak")))
    assert len(table) == traces and convincing <= found <= convincing * 1.4
