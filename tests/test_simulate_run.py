"""The virtual instrument, measured from the scans that it gives."""

import functools
import importlib
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyteomics import mass

from mzpilot.chemistry.kits import KITS
from mzpilot.chemistry.masses import CARBON_13, STANDARD_RESIDUES
from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.simulation import molecules
from mzpilot.simulation.analyser import merge_unresolved
from mzpilot.simulation.reporters import Reporters
from mzpilot.simulation.run import Fault, RunSpec, SimulatedRun

TMT10 = KITS["tmt10"]
SHORT = RunSpec(seed=3, duration_min=2, changed_share=0.2)


@pytest.fixture
def physics(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("simulation_physics")


@functools.cache
def acquire(**changes):
    """The run, and its delivered scans paired with their truth."""
    run = SimulatedRun(replace(SHORT, **changes))
    return run, [(scan, run.scan_truth[-1]) for scan in run]


def level(pairs, ms_level, start_min=0.0, end_min=np.inf):
    return [pair for pair in pairs if pair[1].ms_level == ms_level and start_min <= pair[1].rt_min < end_min]


def signal_to_noise(physics, pairs):
    return np.array([physics.reporter_heights(scan, TMT10.reporter_mz) / scan.noise[0] for scan, _ in pairs])


def test_a_seed_repeats_and_another_differs():
    def fingerprint(run):
        return [(scan.header, scan.mz.tobytes(), scan.intensity.tobytes()) for scan in run]

    spec = RunSpec(seed=5, duration_min=0.5)
    run = SimulatedRun(spec)
    first = fingerprint(run)
    assert fingerprint(run) == first == fingerprint(SimulatedRun(spec))
    assert len(run.scan_truth) == len(first)
    again = SimulatedRun(replace(spec, injection=2))
    assert fingerprint(again) != first
    assert np.array_equal(again.protein_truth.amounts, run.protein_truth.amounts)


def test_the_simulator_loads_no_compiler_model_or_search():
    script = "import sys, mzpilot.simulation.cohort; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "mzpilot.simulation.run" in loaded
    assert not {"numba", "scipy", "mzpilot.models", "mzpilot.search"} & set(loaded)


@pytest.mark.parametrize("mode", ["ft-ms2", "sps-ms3", "faims", "label-free"])
def test_scans_come_as_from_an_instrument(mode):
    run, pairs = acquire(mode=mode, **({"duration_min": 1} if mode == "label-free" else {}))
    seen = {}
    for scan, truth in pairs:
        header = scan.header
        assert (np.diff(scan.mz) >= 0).all() and (scan.intensity > 0).all()
        assert (
            (header.injection_ms < header.max_injection_ms) == (header.agc_fill == 1) == truth.reached_target
        )
        assert (scan.noise is not None) == (header.analyser == "ft")
        for ion in header.precursors:
            parent = seen[ion.parent_id]
            assert (parent.ms_level, parent.faims_cv) == (ion.parent_level, header.faims_cv)
        seen[header.native_id] = header
    headers = list(seen.values())
    gaps_ms = np.diff([header.rt_min for header in headers]) * 60_000
    assert (gaps_ms > [header.injection_ms for header in headers[:-1]]).all()
    assert (
        len(seen) == len(pairs)
        and run.spec.duration_min - 0.01 < headers[-1].rt_min < run.spec.duration_min + 0.01
    )
    assert {header.faims_cv for header in headers} == ({-40, -60, -80} if mode == "faims" else {None})
    assert {header.ms_level for header in headers} == ({1, 2, 3} if mode == "sps-ms3" else {1, 2})


def test_precursors_and_fragments_have_the_masses_that_pyteomics_gives():
    run, pairs = acquire(mode="label-free", duration_min=1)
    errors_ppm, explained = [], []
    for scan, truth in level(pairs, 2):
        ion, peptide = scan.header.precursors[0], truth.peptide
        mz = (
            mass.fast_mass(peptide.sequence, charge=ion.charge)
            + sum(dict(peptide.shifts).values()) / ion.charge
        )
        isotope = round((ion.mz - mz) * ion.charge)
        errors_ppm.append(1e6 * ((ion.mz - isotope * CARBON_13 / ion.charge) / mz - 1))
        assert isotope in (0, 1)
        if truth.in_fasta:
            assert peptide.sequence in run.proteome.sequence(run.proteome.names.index(truth.protein))
        if truth.purity > 0.8 and not peptide.shifts:
            y_ions = [mass.fast_mass(peptide.sequence[-n:], ion_type="y", charge=1) for n in range(2, 6)]
            explained += [np.abs(scan.mz / y_mz - 1).min() < 15e-6 for y_mz in y_ions]
    assert abs(np.mean(errors_ppm)) < 0.2 and np.abs(errors_ppm).max() < 6
    assert len(explained) > 100 and np.mean(explained) > 0.95
    assert 0.1 < np.mean([not truth.in_fasta for _, truth in level(pairs, 2)]) < 0.45


@given(st.text(STANDARD_RESIDUES, min_size=3, max_size=30), st.integers(1, 4))
def test_fragments_start_with_the_b_and_y_series(sequence, charge):
    peptide = Peptide(sequence).with_fixed(TMT10.label_rules)
    found, bonds = molecules.fragment(peptide, charge, TMT10.tag_mass), len(sequence) - 1
    expected = [peptide.b_ions(), peptide.y_ions()[::-1], peptide.b_ions(2), peptide.y_ions(2)[::-1]]
    assert found.mz[: 4 * bonds] == pytest.approx(np.concatenate(expected), abs=1e-8)
    assert found.tagged[: 2 * bonds].tolist() == [True] * bonds + [
        "K" in sequence[at:] for at in range(1, bonds + 1)
    ]
    assert found.share.sum() == pytest.approx(1) and found.share.min() >= 0


@pytest.mark.parametrize("sequence", ["AGLDNVDAESK", "LVNELTEFAKTSVADESHAGYEK"])
def test_isotope_envelopes_without_sulphur_are_close_to_the_exact_ones(sequence):
    openms = pytest.importorskip("pyopenms")
    pattern = openms.AASequence.fromString(sequence).getFormula()
    exact = [
        peak.getIntensity()
        for peak in pattern.getIsotopeDistribution(openms.CoarseIsotopePatternGenerator(5)).getContainer()
    ]
    assert molecules.isotope_shares(np.array([Peptide(sequence).mass]))[0] == pytest.approx(exact, abs=0.03)


@given(st.lists(st.tuples(st.floats(400, 404), st.integers(1, 100)), min_size=1, max_size=30))
def test_merging_agrees_with_a_walk_over_the_peaks(peaks):
    groups = []
    for mz, charges in sorted(peaks):
        if not groups or mz - groups[-1][-1][0] > 0.35:
            groups.append([])
        groups[-1].append((mz, charges))
    mz, charges = merge_unresolved(*np.array(peaks).T, None)
    assert charges.tolist() == [sum(count for _, count in group) for group in groups]
    assert mz == pytest.approx(
        [np.average(np.array(group)[:, 0], weights=np.array(group)[:, 1]) for group in groups]
    )


def test_top_n_and_exclusion_hold():
    _, pairs = acquire(top_n=4, exclusion_s=20)
    times = defaultdict(list)
    for _, truth in level(pairs, 2):
        times[truth.peptide, truth.charge].append(truth.rt_min * 60)
    assert max(Counter(scan.header.precursors[0].parent_id for scan, _ in level(pairs, 2)).values()) == 4
    _, eager = acquire(top_n=4, exclusion_s=2, duration_min=1, n_proteins=3)
    assert len(level(eager, 2)) > 1.5 * len({(truth.peptide, truth.charge) for _, truth in level(eager, 2)})
    assert all(gap > 19.5 for series in times.values() for gap in np.diff(series))


def test_amounts_span_orders_and_hold_the_planted_changes():
    conditions = ("control",) * 4 + ("drug",) * 4 + ("bridge", "empty")
    spec = RunSpec(n_proteins=1000, conditions=conditions, absent_share=0.05)
    truth = SimulatedRun(spec).protein_truth
    planted = truth.log2_fold_change["drug"]
    finite = np.isfinite(planted)
    measured = np.log2(truth.amounts[finite, 4:8].mean(axis=1) / truth.amounts[finite, :4].mean(axis=1))
    assert np.std(measured - planted[finite]) == pytest.approx(0.1 / np.log(2) / np.sqrt(2), rel=0.1)
    assert (truth.changed.sum(), (~finite).sum()) == (150, 50)
    assert not truth.amounts[~finite, :4].any() and not truth.amounts[:, 9].any()
    assert np.ptp(np.log10(truth.amounts[:, 8])) > 4
    other = SimulatedRun(replace(spec, plex=2)).protein_truth
    assert (
        np.array_equal(other.amounts[:, 8], truth.amounts[:, 8])
        and (other.amounts[:, 4] != truth.amounts[:, 4]).all()
    )


def test_fractions_share_proteins_but_no_peptides():
    runs = [acquire(duration_min=0.7, fraction=at, n_fractions=2)[1] for at in (1, 2)]
    first, second = (
        {(truth.protein, truth.peptide.sequence) for _, truth in level(pairs, 2)} for pairs in runs
    )
    assert not first & second and {protein for protein, _ in first} & {protein for protein, _ in second}


def test_a_third_channel_cuts_the_others_only_when_the_target_is_reached(physics):
    (two, reached_two), (three, reached_three) = (physics.one_peptide_mix((1, 5, n), 300) for n in (0, 50))
    assert reached_two == reached_three == 1
    assert three[:2] / two[:2] == pytest.approx(6 / 56, rel=0.15)
    assert [two[1] / two[0], three[1] / three[0]] == pytest.approx([5, 5], rel=0.12)

    (two, reached_two), (three, reached_three) = (physics.one_peptide_mix((1, 5, n), 1) for n in (0, 50))
    assert reached_two == reached_three == 0
    assert three[:2] / two[:2] == pytest.approx(1, rel=0.12)


def test_absent_proteins_look_less_changed_among_ten_channels(physics):
    (in_two, steady_two), (in_ten, steady_ten) = (physics.infinite_changes(n, 0, 2) for n in (2, 10))
    assert 1 < in_ten < in_two - 0.5
    assert abs(steady_two) < 0.3 and abs(steady_ten) < 0.3


def test_reporter_scatter_follows_the_ion_count(physics):
    spec = RunSpec(duration_min=2, conditions=("a",) * 10, biological_cv=0, impurities=False, load=0.1)
    signal, _ = physics.reporter_scans(SimulatedRun(spec))
    for low, high in ((6, 15), (30, 80)):
        rows = signal[(signal.mean(axis=1) > low) & (signal.mean(axis=1) < high)]
        variance = rows.var(axis=1, ddof=1) / rows.mean(axis=1) ** 2
        counting = 1 / (3.1 * rows.mean(axis=1))
        assert len(rows) > 30 and 1 < variance.mean() / counting.mean() < 1.35
    assert signal[signal > 0].min() == pytest.approx(1.6, abs=0.1)


def test_co_isolation_compresses_ratios_and_ms3_less_so(physics):
    def kept(ms_level, **changes):
        _, pairs = acquire(changed_share=0.3, log2_change_range=(3, 3), **changes)
        pairs = [pair for pair in level(pairs, ms_level) if pair[1].channel_shares]
        shares, signal = (
            np.array([truth.channel_shares for _, truth in pairs]),
            signal_to_noise(physics, pairs),
        )
        true, seen = (
            np.log2((part[:, 6:].sum(axis=1) + 1e-9) / (part[:, :4].sum(axis=1) + 1e-9))
            for part in (shares, signal)
        )
        rows = (np.abs(true) > 2) & (signal.sum(axis=1) > 100)
        return (seen / true)[rows], np.array([truth.purity for _, truth in pairs])[rows]

    in_ms2, purity = kept(2, isolation_width_mz=2.0)
    assert np.median(in_ms2[purity < 0.6]) < 0.6 < 0.85 < np.median(in_ms2[purity > 0.9])
    in_ms3, _ = kept(3, mode="sps-ms3", isolation_width_mz=2.0)
    assert np.median(in_ms3) > np.median(in_ms2) + 0.1


def test_the_truth_names_faint_co_isolated_peptides_whose_fragments_show():
    _, pairs = acquire(mode="label-free", duration_min=1)
    seen = [
        np.mean([np.abs(scan.mz / y_mz - 1).min() < 15e-6 for y_mz in truth.co_isolated[0].y_ions()[2:5]])
        for scan, truth in level(pairs, 2)
        if truth.co_isolated and truth.purity > 0.9
    ]
    assert len(seen) > 20 and np.mean(seen) > 0.5


def test_impurities_land_in_the_right_series(physics):
    loading = (0, 1, 0, 0, 0, 0, 0, 0, 0, 0)
    run, pairs = acquire(loading=loading, duration_min=1, load=10, agc_target=2e5)
    total = signal_to_noise(physics, [pair for pair in level(pairs, 2) if pair[1].reached_target]).sum(axis=0)
    # 127N gains a carbon-13 to become 128N, and loses its nitrogen-15 to become 126.
    assert total[[3, 0]] / total[1] == pytest.approx([8 * 0.0107, 0.006], rel=0.1)
    assert total[2] / total[1] < 1e-3
    assert run.reporters.lot[1] / run.reporters.lot[1, 1] == pytest.approx(total / total[1], abs=0.005)


@pytest.mark.parametrize("kit", KITS)
def test_every_kit_is_resolved_by_default(kit):
    tags = KITS[kit]
    run = SimulatedRun(RunSpec(kit=kit, duration_min=0.3, n_proteins=10, load=10))
    best = max((scan for scan in run if scan.header.ms_level == 2), key=lambda scan: scan.intensity.sum())
    assert np.abs(best.mz[:, None] - tags.reporter_mz).min(axis=0).max() < 0.001
    assert Reporters(tags).spread.sum(axis=1) == pytest.approx(1)


def test_too_low_a_resolution_merges_n_and_c():
    def peaks_at_128(**changes):
        pairs = level(acquire(duration_min=0.7, **changes)[1], 2)
        return np.median([np.sum(np.abs(scan.mz - 128.131) < 0.01) for scan, _ in pairs])

    assert (peaks_at_128(), peaks_at_128(resolution=15_000)) == (2, 1)


def test_spray_loss_and_lost_scans_keep_to_their_times():
    run, pairs = acquire(faults=(Fault("spray-loss", 0.8, 1.0), Fault("lost-scans", 1.2, 1.6, 0.5)))
    before, during, after = (
        np.median([scan.intensity.sum() for scan, _ in level(pairs, 1, start, start + 0.2)])
        for start in (0.6, 0.8, 1.0)
    )
    assert during < 0.03 * min(before, after)
    lost = [truth for truth in run.scan_truth if truth.lost]
    assert all(1.2 <= truth.rt_min < 1.61 for truth in lost) and len(pairs) + len(lost) == len(run.scan_truth)
    assert len(lost) / sum(1.2 <= truth.rt_min < 1.6 for truth in run.scan_truth) == pytest.approx(
        0.5, abs=0.1
    )


def test_mass_drift_ramps_and_stays():
    _, pairs = acquire(faults=(Fault("mass-drift", 0.8, 1.2, -15),), mass_offset_ppm=3)

    def reporter_ppm(start_min, end_min):
        mz = TMT10.reporter_mz[0]
        return np.median(
            [
                1e6 * (scan.mz[np.abs(scan.mz - mz).argmin()] / mz - 1)
                for scan, _ in level(pairs, 2, start_min, end_min)
            ]
        )

    assert [reporter_ppm(0, 0.8), reporter_ppm(0.95, 1.05), reporter_ppm(1.2, 2)] == pytest.approx(
        [3, -4.5, -12], abs=0.6
    )


def test_retention_drift_delays_later_peptides_only():
    steady, late = (
        {(truth.peptide, truth.charge): truth.rt_min for _, truth in reversed(level(pairs, 2))}
        for _, pairs in (
            acquire(n_proteins=10, load=0.3),
            acquire(n_proteins=10, load=0.3, faults=(Fault("retention-drift", 0.8, 1.1, 0.2),)),
        )
    )
    times, delays = np.array(
        [(steady[ion], late[ion] - steady[ion]) for ion in steady.keys() & late.keys()]
    ).T
    assert [np.median(delays[times < 0.75]), np.median(delays[times > 1])] == pytest.approx(
        [0, 0.2], abs=0.03
    )


def test_channel_faults_start_at_their_onset(physics):
    faults = (
        Fault("weak-channel", 1, size=0.2, target="127N"),
        Fault("empty-channel", 1, target="128C"),
        Fault("swapped-channels", 1, target="126:131N"),
    )
    _, pairs = acquire(
        faults=faults, loading=(2,) + (1,) * 9, impurities=False, changed_share=0, biological_cv=0
    )
    before, after = (
        signal_to_noise(physics, level(pairs, 2, *span)).sum(axis=0) for span in ((0, 0.8), (1.3, 2))
    )
    assert before / before[2] == pytest.approx([2] + [1] * 9, abs=0.04)
    assert after / after[2] == pytest.approx([1, 0.2, 1, 1, 0, 1, 1, 1, 1, 2], abs=0.04)


@pytest.mark.parametrize("site", [None, "n-term", "lysine"])
def test_incomplete_labelling_frees_the_named_site(site):
    faults = (Fault("incomplete-labelling", target=site),) if site else ()
    peptides = [truth.peptide for _, truth in level(acquire(faults=faults)[1], 2)]
    termini = np.mean([0 not in dict(peptide.shifts) for peptide in peptides])
    lysines = np.mean(
        [
            len(peptide.sequence) not in dict(peptide.shifts)
            for peptide in peptides
            if peptide.sequence[-1] == "K"
        ]
    )
    assert (termini > 0.15, lysines > 0.15) == (site == "n-term", site == "lysine")


def test_coalescence_fuses_strong_pairs_only():
    def pair_counts(**changes):
        scans = [scan for scan, _ in level(acquire(**changes)[1], 2, 1.0)]
        near = [np.abs(scan.mz - 128.131) < 0.01 for scan in scans]
        strength = np.array(
            [scan.intensity[rows].sum() / scan.noise[0] for scan, rows in zip(scans, near, strict=True)]
        )
        counts = np.array([rows.sum() for rows in near])
        return np.median(counts[(strength > 15) & (strength < 120)]), np.median(counts[strength > 300])

    assert pair_counts(faults=()) == (2, 2)
    assert pair_counts(faults=(Fault("coalescence", 1.0, size=800),)) == (2, 1)


def test_a_sample_without_peptides_gives_only_survey_scans():
    scans = list(
        SimulatedRun(RunSpec(duration_min=0.2, foreign_share=0), Proteome.from_entries([("p", "KK")]))
    )
    assert {scan.header.ms_level for scan in scans} == {1}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kit": "tmt7"}, "not a kit"),
        ({"duration_min": float("nan")}, "duration_min is nan"),
        ({"conditions": ("a", "b")}, "2 conditions for 10 channels"),
        ({"conditions": ("empty",) * 10}, "at least one other"),
        ({"mode": "sps-ms3", "kit": "none"}, "Name a kit"),
        ({"faults": (Fault("spray-loss", 40),)}, "earlier onset"),
        ({"faults": (Fault("weak-channel", target="134N"),)}, "Name one of: 126"),
        ({"faults": (Fault("swapped-channels", target="126:126"),)}, "Name two"),
        ({"faults": (Fault("interference"),)}, "prm or mrm"),
        ({"mode": "label-free", "faults": (Fault("coalescence"),)}, "labelled run"),
    ],
)
def test_impossible_runs_are_refused(changes, message):
    with pytest.raises(UserError, match=message):
        RunSpec(**changes)


def test_faults_are_read_from_text():
    assert Fault.parse("weak-channel, onset=2,end=3,size=0.5,target=126") == Fault(
        "weak-channel", 2, 3, 0.5, "126"
    )
    for text in (
        "fire",
        "spray-loss,onset",
        "spray-loss,when=3",
        "spray-loss,size=2",
        "spray-loss,onset=3,end=2",
    ):
        with pytest.raises(UserError):
            Fault.parse(text)
