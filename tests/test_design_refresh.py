"""The assay as the daemon keeps it."""

from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from design_helpers import ACCESSIONS, PROTEOME, rows_of

from mzpilot.domain.observations import Ion, Observations, Sighting
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.assay import AssaySettings
from mzpilot.domain.settings.search import SearchSettings
from mzpilot.formats.assay import read_assay, write_assay
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.spectra import read_spectra
from mzpilot.search.engine import SearchEngine
from mzpilot.transitions.targets import find_targets
from mzpilot.workflows.analyser import analyse_run
from mzpilot.workflows.assays.refresh import AssayKeeper
from mzpilot.workflows.experiment import Experiment
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.records import RunInfo
from mzpilot.workflows.results import RunResult


def keeper(out, targets=ACCESSIONS[:4], **settings):
    inputs = Inputs(
        Settings(assay=AssaySettings(**settings)), PROTEOME, targets=find_targets(targets, PROTEOME)
    )
    return AssayKeeper(out, inputs)


def refresh(kept, changes=None, identified=frozenset(), is_final=False):
    return kept.refresh(changes, identified, "Why.", is_final)


def hits(**strengths):
    """Each protein's lower bound and q-value."""
    rows = [
        (PROTEOME.names[int(name[1:])], low, low + 1, q, 3, False) for name, (low, q) in strengths.items()
    ]
    return pl.DataFrame(
        rows, ["protein", "lower95", "upper95", "q_value", "n_peptides", "is_contaminant"], orient="row"
    )


def timed(run, assay, shift_min):
    peptides = dict.fromkeys(str(row.peptide) for row in assay if row.label == "light")
    sightings = (Sighting(text, 2, 10 + 5 * at + shift_min) for at, text in enumerate(peptides))
    return Observations(run, tuple(sightings), is_targeted=True)


def test_hits_near_the_threshold_do_not_flap_and_the_final_list_has_no_history(tmp_path):
    kept = keeper(tmp_path / "a", [], max_hits=2)
    first, _ = refresh(kept, hits(p0=(3.0, 0.001), p1=(1.0, 0.04), p2=(0.9, 0.04)))
    for q, low in ((0.06, 0.8), (0.04, 1.0), (0.09, 0.7)):
        assert refresh(kept, hits(p0=(3.0, 0.001), p1=(low, q), p2=(0.9, 0.04)))[0] == first
    last = hits(p0=(3.0, 0.001), p1=(0.7, 0.09), p2=(0.9, 0.04))
    final, _ = refresh(kept, last, is_final=True)
    assert (final.version, final.proteins) == (2, [PROTEOME.names[0], PROTEOME.names[2]])
    refresh(keeper(tmp_path / "b", [], max_hits=2), last, is_final=True)
    assert (tmp_path / "a/assay.tsv").read_bytes() == (tmp_path / "b/assay.tsv").read_bytes()
    changes = (tmp_path / "a/methods/history/0002/changes.txt").read_text(encoding="utf-8")
    assert (
        "Why." in changes
        and f"added {PROTEOME.names[2]}" in changes
        and f"removed {PROTEOME.names[1]}" in changes
    )


def test_observations_outrank_predictions_and_survive_a_restart(tmp_path):
    kept = keeper(tmp_path)
    refresh(kept)
    reasons = rows_of(tmp_path / "assay.reasons.tsv")
    spare = [
        row["peptide"] for row in reasons if row["reason"] == "others rank higher" and len(row["peptide"]) > 9
    ][-1]
    heights = {Ion("y", 3): 9.0, Ion("y", 5): 7.0, Ion("y", 7): 5.0, Ion("y", 8): 3.0}
    kept.observe(Observations("dda", (Sighting(spare, 3, 31.5, 1e6, tuple(heights.items())),)), is_final=True)
    state, _ = refresh(kept, is_final=True)
    rows = [row for row in read_assay(tmp_path / "assay.tsv") if str(row.peptide) == spare]
    assert [(row.precursor_charge, row.fragment, row.rt_min) for row in rows] == [
        (3, ion.fragment, 31.5) for ion in heights
    ]
    assert any(
        spare in row["Compound"] and row["Retention Time (min)"] == "31.5"
        for row in rows_of(Path(state.method_file), ",")
    )
    assert refresh(keeper(tmp_path), is_final=True)[0] == state


def test_an_interfered_transition_is_replaced_unless_it_is_pinned(tmp_path):
    kept = keeper(tmp_path, ["LDTLAQEVALLK/2 y7"])
    refresh(kept)
    ions = [Ion.named(row.fragment, row.product_charge) for row in kept.assay]
    bad = next(ion for ion in ions if ion != Ion("y", 7))
    seen = Sighting("LDTLAQEVALLK", 2, 30.0, 1.0, tuple((ion, 1.0) for ion in ions), (bad, Ion("y", 7)))
    kept.observe(Observations("mrm", (seen,), is_targeted=True), is_final=True)
    refresh(kept)
    now = {Ion.named(row.fragment, row.product_charge): row.evidence for row in kept.assay}
    assert len(now) == 4 and set(ions) - set(now) == {bad} and "interference seen" in now[Ion("y", 7)]


def test_jitter_makes_no_version_but_drift_does(tmp_path):
    kept = keeper(tmp_path)
    refresh(kept)
    versions = []
    for run, shift_min in enumerate((0, 0.05, -0.04, 0.03, 0.9)):
        kept.observe(timed(f"run{run}", kept.assay, shift_min), is_final=True)
        versions.append(refresh(kept, is_final=True)[0].version)
    assert versions == [2, 2, 2, 2, 3]
    assert "10.00 ± 1.00 min -> 10.90" in (tmp_path / "methods/history/0003/changes.txt").read_text(
        encoding="utf-8"
    )


def test_a_locked_assay_changes_only_its_windows(tmp_path):
    source = keeper(tmp_path / "source", heavy=True)
    refresh(source)
    source.observe(timed("first", source.assay, 0), is_final=True)
    refresh(source)
    write_assay(tuple(replace(row, window_min=3.0) for row in source.assay), tmp_path / "locked.tsv")
    locked = read_assay(tmp_path / "locked.tsv")
    kept = AssayKeeper(
        tmp_path / "out", Inputs(Settings(assay=AssaySettings(locked_assay=str(tmp_path / "locked.tsv"))))
    )
    run = timed("cohort", locked, 1.0)
    kept.observe(Observations("cohort", run.sightings[1:], is_targeted=True), is_final=True)
    refresh(kept)
    assert read_assay(tmp_path / "out/assay.tsv") == tuple(
        replace(row, rt_min=row.rt_min + 1) for row in locked
    )


def test_a_file_held_open_is_retried_reported_and_left_whole(tmp_path, monkeypatch):
    kept = keeper(tmp_path)
    method = Path(refresh(kept)[0].method_file)
    before, real_replace, tries = method.read_bytes(), Path.replace, []

    def as_on_windows(source, target):
        if target != method:
            return real_replace(source, target)
        tries.append(method.read_bytes())
        raise PermissionError(13, "The file is in use")

    kept.observe(timed("run", kept.assay, 0), is_final=True)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        state, alerts = refresh(kept)
    assert len(tries) > 1 and set(tries) == {before} and state.version == 1
    assert [alert.severity for alert in alerts if "altis.csv" in alert.message] == ["fault"]
    assert (tmp_path / "run/observations.json").exists()
    state, alerts = refresh(kept)
    assert state.version == 2 and method.read_bytes() != before
    assert not [alert for alert in alerts if alert.severity == "fault"]


@pytest.mark.parametrize("max_injections", [None, 1])
def test_a_crowded_schedule_comes_to_rest(tmp_path, max_injections):
    kept = keeper(tmp_path, ACCESSIONS, max_concurrent=24, max_injections=max_injections)
    states = [refresh(kept, hits())[0] for _ in range(4)]
    assert any("quieter time" in row.evidence for row in kept.assay)
    assert states[1:] == [states[1 if max_injections else 0]] * 3
    assert set(states[0].proteins) <= set(states[1].proteins)


def test_a_streamed_unlabelled_run_sets_times_and_fragments(data, tmp_path):
    runs = data / "runs/dda"
    settings = Settings(search=SearchSettings(fasta=str(runs / "yeast_ups.fasta.gz")))
    proteome, scans = (
        read_fasta(runs / "yeast_ups.fasta.gz"),
        list(read_spectra(runs / "yeast_velos_slice.mzML.gz")),
    )
    engine = SearchEngine(proteome, settings.search)
    result = RunResult(RunInfo("run"), *analyse_run(lambda: scans, settings, engine), engine, is_final=True)
    found = result.accepted.filter("is_unique")["sequence"].to_list()
    experiment = Experiment(tmp_path, Inputs(settings, proteome, targets=find_targets(found[:10], proteome)))
    experiment.observe("run", result, scans)
    experiment.refresh([], is_final=True)
    measured = [row for row in read_assay(tmp_path / "assay.tsv") if row.rt_min is not None]
    assert len({row.peptide for row in measured}) >= 5
    assert all(
        scans[0].header.rt_min - 0.01 <= row.rt_min <= scans[-1].header.rt_min + 0.01 for row in measured
    )
    assert all("observed fragments" in row.evidence for row in measured)
