"""The verdict's fast paths against slow ones, its conduct on odd runs, and real data."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from verdict_runs import Analysed, sample_sheet, simulated

from mzpilot.chemistry.kits import KITS
from mzpilot.domain.scan import Precursor, Scan, ScanHeader
from mzpilot.formats.spectra import read_spectra
from mzpilot.quant.misplacement import reporter_places, reporter_pull_mda
from mzpilot.reports.run import write_run_report
from mzpilot.workflows.checks.swaps import _votes
from mzpilot.workflows.checks.trouble import Detector, Spell
from mzpilot.workflows.measures import sps_match
from mzpilot.workflows.run_detail import run_detail

TMT10 = KITS["tmt10"]


def test_spells_begin_and_end_where_the_flags_do_and_ignore_short_lapses():
    flags = np.zeros(600, np.bool_)
    flags[[20, 21, 22]] = flags[100:200] = flags[500:] = True
    flags[150:153] = False
    assert Detector(0.1, 0.9, 15).spells(flags) == [Spell(100, 199, True), Spell(500, 599, False)]


@given(st.integers(0, 1000))
def test_a_vote_follows_the_scatter_within_conditions_after_really_exchanging_the_pair(seed):
    rng, condition = np.random.default_rng(seed), np.array([0, 0, 0, 1, 1, 2, 2, 2])
    profiles = rng.normal(0, 2, (30, 3))[:, condition] + rng.normal(0, 0.05, (30, 8))
    made = rng.choice(8, 2, replace=False)
    profiles[:, made] = profiles[:, made[::-1]]
    pairs = np.array(
        [(one, other) for one in range(8) for other in range(8) if condition[one] < condition[other]]
    )

    def scatter(values):
        return sum(values[:, condition == at].var(axis=1) * (condition == at).sum() for at in range(3))

    for (one, other), votes in zip(pairs, _votes(profiles, condition, pairs).T, strict=True):
        swapped = profiles.copy()
        swapped[:, [one, other]] = profiles[:, [other, one]]
        before, after = scatter(profiles), scatter(swapped)
        assert (votes * (before - after) >= 0).all()
        assert {one, other} != set(made) or (votes[before > 1] == 1).all()


def test_sps_match_equals_a_plain_count_of_notches_on_b_and_y_ions():
    result = simulated(mode="sps-ms3", faims_cvs=(-45, -65)).result
    psms = {psm["row"]: psm for psm in result.accepted.iter_rows(named=True)}
    rows = np.flatnonzero(np.isin(result.facts["parent_row"], list(psms)))[:100]
    expected = []
    for row in rows:
        psm, notches = psms[result.facts["parent_row"][row]], result.records.rows["notch_mz"][row]
        peptide = result.space.peptide(psm["sequence"], psm["form"], False)
        charges = range(1, min(psm["charge"], 3) + 1)
        ions = np.concatenate([series(z) for series in (peptide.b_ions, peptide.y_ions) for z in charges])
        expected.append(np.mean([np.abs(ions - mz).min() < 0.5 for mz in notches[np.isfinite(notches)]]))
    assert len(rows) == 100
    assert sps_match(result, rows) == pytest.approx(expected)


@pytest.mark.parametrize("offset_ppm", [-20, 0, 35])
def test_a_reporters_pull_is_measured_whatever_the_calibration(offset_ppm):
    mz, heights = TMT10.reporter_mz * (1 + offset_ppm * 1e-6), np.ones(10, np.float32)
    assert reporter_pull_mda(mz, heights, reporter_places(TMT10), offset_ppm + 3) == pytest.approx(
        0, abs=0.01
    )
    mz[3] += 0.0012
    assert reporter_pull_mda(mz, heights, reporter_places(TMT10), offset_ppm + 3) == pytest.approx(
        1.2, abs=0.01
    )


def odd_scans(rng, count):
    """Scans of any level, with any of their facts missing, zero or out of order in a whole run."""

    def fact(values):
        chosen = [values, [None], [0.0], [None, *values]][rng.integers(4)]
        return [chosen[at] for at in rng.integers(len(chosen), size=count)]

    times = list(np.arange(count) / 100) if rng.random() < 0.6 else fact([1.0, 2.0, 50.0])
    fills, volts = fact([5.0, 50.0]), fact([-40.0, -60.0])
    levels = rng.choice([[1, 2, 3], [1, 2, 2], [2, 2, 2], [1, 1, 1], [3, 3, 4]])
    present, analyser = (
        rng.choice([0, 0.1, 0.6, 1], 10),
        str(rng.choice(["ft", "tof", "ion-trap", "unknown"])),
    )
    for number in range(count):
        mz = (TMT10.reporter_mz + rng.normal(0, 0.0002, 10))[rng.random(10) < present]
        ion = Precursor(500.0, 2, f"scan={number - 1}", None, 499.0, 501.0)
        header = ScanHeader(
            f"scan={number}",
            int(levels[number % 3]),
            times[number],
            analyser,
            None,
            (ion,) * (number % 7 > 0),
            fills[number],
            faims_cv=volts[number],
        )
        yield Scan(header, mz, rng.lognormal(8, 3, len(mz)).astype(np.float32))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_any_run_gets_a_verdict_and_a_page_and_none_of_these_is_fine(seed, tmp_path):
    rng = np.random.default_rng(seed)
    scans = list(odd_scans(rng, [0, 1, 40, 700, 700][seed % 5]))
    sheet = sample_sheet(TMT10.channels, [*"aaabbbcc", "empty", "d"]) if seed % 3 else None
    proteome = simulated().inputs.proteome if seed % 4 == 0 else None
    run = Analysed.of(scans, str(rng.choice(["auto", "tmt10", "tmt10", "none"])), proteome, sheet)
    assert "ok" not in (run.findings.verdict, run.at(np.inf).findings.verdict)
    write_run_report(tmp_path / "report.html", run.findings, run_detail(run.result, run.inputs, None))
    assert "nan" not in (tmp_path / "report.html").read_text().replace("contaminant", "")


def test_erwinia_shows_its_offset_and_nothing_in_its_sputtering_start_or_its_wash(data):
    scans = list(read_spectra(data / "runs/tmt/erwinia_tmt6_ms2_velos.mzML.gz"))
    run, before_any_reporter = Analysed.of(scans), Analysed.of(scans[:500])
    assert (before_any_reporter.result.kit, before_any_reporter.at(np.inf).raised) == (None, set())
    alert = run.alert("mass-offset")
    assert run.raised == {"mass-offset"}
    assert "reporters +9.6 ppm" in alert.message
    assert (alert.since_min, alert.until_min) == pytest.approx((22, 41.7), abs=0.2)
    assert [run.at(minute).raised for minute in (*range(1, 22), *range(44, 61, 2))] == [set()] * 30


@pytest.mark.parametrize("name", ["mouse_tmt11_ms3", "human_tmt10_ms2_qexactive"])
def test_sound_real_slices_raise_nothing(data, name):
    assert Analysed.of(list(read_spectra(data / f"runs/tmt/{name}.mzML.gz"))).raised == set()


def test_real_replicates_vote_for_a_swap_only_where_one_was_made(data):
    table = pl.read_csv(
        data / "tmt-truth/yeast_human_phospho_tmt10.psms.tsv.gz", separator="\t", infer_schema=False
    )
    design = pl.read_csv(
        data / "tmt-truth/yeast_human_phospho_tmt10.design.tsv", separator="\t", infer_schema=False
    )
    amounts = dict(design.filter(group="yeast").select("channel", "amount").iter_rows())
    _, condition = np.unique([amounts[name] for name in TMT10.channels], return_inverse=True)
    heights = table.select(pl.col(TMT10.channels).cast(pl.Float64)).drop_nulls().to_numpy()[::8]
    logs = np.log2(heights[(heights > 0).all(axis=1)])
    logs -= np.median(logs - logs.mean(axis=1, keepdims=True), axis=0)
    pairs = np.array(
        [(one, other) for one in range(10) for other in range(10) if condition[one] < condition[other]]
    )
    assert _votes(logs, condition, pairs).sum(axis=0).max() < -10
    logs[:, pairs[5]] = logs[:, pairs[5][::-1]]
    assert _votes(logs, condition, pairs).sum(axis=0).argmax() == 5
