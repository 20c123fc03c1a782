"""The tutorial's commands, run as printed, against the simulator's truth."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pyteomics import mass

from mzpilot.cli.main import main

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text(encoding="utf-8")
TRANSITION = ["peptide", "precursor_charge", "fragment", "product_charge"]


def table(path):
    return pl.read_csv(path, separator="," if path.endswith(".csv") else "\t", infer_schema_length=None)


def document(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def independent_mz(peptide, charge, fragment=None):
    residues = re.findall(r"([A-Z])(?:\[(.+?)\])?", peptide)
    series = fragment[0] if fragment else "M"
    if fragment:
        residues = residues[-int(fragment[1:]) :] if series == "y" else residues[: int(fragment[1:])]
    sequence = "".join(letter for letter, _ in residues)
    shift_da = sum(float(shift or 0) for _, shift in residues)
    return mass.fast_mass(sequence, ion_type=series, charge=charge) + shift_da / charge


def planted_changes():
    return table("sim/f1.truth-proteins.tsv").select("protein", "changed", true="log2_fold_change_treated")


def the_weak_channel_is_named():
    summary = document("check/mix/summary.json")
    (alert,) = table("check/mix/alerts.tsv").filter(pl.col("severity") != "note").iter_rows(named=True)
    assert (summary["verdict"], alert["code"]) == ("warning", "imbalance")
    volume = float(re.search(r"128C x(\d+\.\d+)", alert["action"])[1])
    assert volume * table("sim/mix.truth-faults.tsv")["size"].item() == pytest.approx(1, abs=0.1)


def fold_changes_are_the_planted_ones():
    assert [document(f"tmt/{run}/summary.json")["verdict"] for run in ("f1", "f2")] == ["ok", "ok"]
    proteins = table("tmt/proteins.tsv").join(planted_changes(), "protein")
    hits = proteins.filter(pl.col("q_value") < 0.05)
    assert proteins.height > 100
    assert hits["changed"].sum() >= 13
    assert hits["changed"].mean() > 0.85
    assert (hits["log2_fold_change"] - hits["true"]).abs().median() < 0.25
    assert proteins.select(pl.col("true").is_between("lower95", "upper95").mean()).item() > 0.88


def the_assay_has_true_hits_and_right_masses():
    assay = table("draft/assay.tsv").join(planted_changes(), "protein")
    assert (assay.height, assay["protein"].n_unique(), assay["changed"].all()) == (120, 10, True)
    assert not assay["peptide"].str.contains("229.16", literal=True).any()
    for row in assay.iter_rows(named=True):
        precursor_mz = independent_mz(row["peptide"], row["precursor_charge"])
        product_mz = independent_mz(row["peptide"], row["product_charge"], row["fragment"])
        assert (row["precursor_mz"], row["product_mz"]) == pytest.approx((precursor_mz, product_mz), abs=1e-4)
    heavy = assay.filter(label="heavy")["peptide"].unique().sort()
    assert table("draft/assay.order.tsv")["peptide"].sort().equals(heavy)
    assert table("draft/assay.methods/scouting.csv").height == 60


def windows_lie_on_the_scouted_peaks():
    bare = pl.col("peptide").str.replace_all(r"\[.*?\]", "").alias("sequence")
    apexes = table("sim/scout.truth.tsv").group_by(bare).agg(apex_min=pl.col("rt_min").first())
    assay = table("tight/assay.tsv").with_columns(bare).join(apexes, "sequence")
    assert assay.height == 120  # so the peptides are still those that were ordered
    assert (assay["rt_min"] - assay["apex_min"]).abs().max() < 0.1
    assert set(assay["window_min"]) == {2}

    listed = table("tight/assay.methods/altis.csv").select("^Pr.*$", "Retention Time (min)")
    expected = assay.select("precursor_mz", "product_mz", "rt_min")
    np.testing.assert_allclose(sorted(listed.rows()), sorted(expected.rows()), atol=1e-3)
    listed = table("tight/prm.csv").select("m/z", "t start (min)", "t stop (min)")
    expected = assay.select("precursor_mz", start=pl.col("rt_min") - 1, stop=pl.col("rt_min") + 1).unique()
    np.testing.assert_allclose(sorted(listed.rows()), sorted(expected.rows()), atol=1e-3)


def areas_and_windows_follow_the_cohort():
    def alerts_with(code):
        paths = sorted(Path("discovery").glob("*/alerts.tsv"))
        return [order for order, path in enumerate(paths) if code in table(str(path))["code"]]

    injections = table("discovery/injections.tsv")
    truth = table("sim/discovery/truth/injections.tsv")
    assert injections["sample"].equals(truth["sample"])
    assert "fault" not in injections["verdict"]
    assert 10 < alerts_with("drift")[0] < alerts_with("truncated")[0] - 5

    moved = table("discovery/assay.tsv").join(table("tight/assay.tsv"), TRANSITION, suffix="_before")
    shift_min = (moved["rt_min"] - moved["rt_min_before"]).median()
    assert shift_min == pytest.approx(truth["drift_min"][-1], abs=0.25)

    true_areas = table("sim/discovery/truth/peaks.tsv").filter(label="light", in_window=True)
    areas = table("discovery/cohort.tsv").filter(type="sample").drop_nulls("light")
    paired = areas.join(true_areas, ["sample", "peptide", "fragment"])
    error = (paired["light"] / paired["area"]).log(2)
    assert paired.height > 1500
    assert (error - error.median()).abs().median() < 0.1


def the_panel_has_the_planted_markers():
    planted = set(table("sim/discovery/truth/proteins.tsv").filter("in_panel")["protein"])
    panel = document("panel/panel.json")
    assert len(planted & set(panel["proteins"])) >= 4
    assert 0.8 < panel["nested_auc"]["cooperative"]["value"] <= panel["apparent"]["auc"]["value"]

    failed = table("validation/injections.tsv").filter(verdict="fault")
    scores = table("panel/panel.on-validation.scores.tsv")
    assert failed["order"].to_list() == [5]
    assert scores.filter(call="no call")["sample"].equals(failed["sample"])
    assert document("panel/panel.on-validation.json")["auc"]["value"] > 0.85


def new_samples_get_their_class():
    live = table("new/scores.tsv").join(table("sim/new/truth/injections.tsv"), "sample").sort("sample")
    assert sorted(live["call"]) == ["case", "control"]
    assert live["call"].to_list() == live["class"].to_list()
    np.testing.assert_allclose(table("scores.tsv").sort("sample")["score"], live["score"], atol=1e-4)

    markers = document("panel/panel.json")["proteins"]
    expected = table("tight/assay.tsv").filter(pl.col("protein").is_in(markers))
    assert sorted(table("routine/assay.tsv")[TRANSITION].rows()) == sorted(expected[TRANSITION].rows())


CHECKS = (
    the_weak_channel_is_named,
    fold_changes_are_the_planted_ones,
    the_assay_has_true_hits_and_right_masses,
    windows_lie_on_the_scouted_peaks,
    areas_and_windows_follow_the_cohort,
    the_panel_has_the_planted_markers,
    new_samples_get_their_class,
)


@pytest.mark.timeout(900)
def test_each_step_of_the_tutorial_gives_the_truth(tmp_path, monkeypatch):
    folder = tmp_path / "étude 1"
    folder.mkdir()
    monkeypatch.chdir(folder)
    steps = re.findall(r"^## \d.*?(?=^## )", PAGE, re.MULTILINE | re.DOTALL)
    for step, check in zip(steps, CHECKS, strict=True):
        for command in re.findall(r"^mzpilot (.+)", step, re.MULTILINE):
            assert main(shlex.split(command)) == 0, command
        check()
    named = re.findall(r"`(\w+/[\w./-]*)`", PAGE)
    assert named
    assert [path for path in named if not Path(path).exists()] == []
