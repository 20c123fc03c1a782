"""Discovery, the locked file and the three commands, by the values that they give."""

import json
from dataclasses import replace

import commands
import numpy as np
import polars as pl
import pytest
from commands import read_tsv
from figures import write_cohort
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.cohort import Analyte, Cohort, Sample
from mzpilot.errors import UserError
from mzpilot.models.panel.discovery import discover
from mzpilot.models.panel.locked import LockedPanel
from mzpilot.models.panel.options import Choices, Options
from mzpilot.models.panel.study import study_of
from mzpilot.models.panel.validation import validate

QUICK = Options(panels=300, panel_size=4, splits=10, stability_splits=40, shortlist=8, repeats=1, folds=3)
FLAGS = "--panels 300 --panel-size 4 --splits 10 --stability-splits 40 --shortlist 8 --repeats 1 --folds 3"
ILL = Choices(case="ill")
PLANTED, STEADY = {"P0", "P1", "P2"}, {"P20", "P21", "P22", "P23"}


def simulated(seed=0, effect=0.7, subjects=120, replicates=1, shift=0.0):
    """24 proteins of one light/heavy pair each, in vials of unequal load, and then four pools."""
    rng = np.random.default_rng(seed)
    is_case = np.arange(subjects) % 2 == 0
    values = rng.normal(0, [0.5] * 20 + [0.03] * 4, (subjects, 24))
    values[:, :3] += np.outer(is_case, [effect, -effect, effect])
    values = np.vstack([values.repeat(replicates, axis=0), np.zeros((4, 24))])
    values += rng.normal(0, 0.4, (len(values), 1)) + rng.normal(0, 0.02, values.shape) + shift
    samples = [
        Sample(
            f"s{at}-{n}", "ill" if case else "well", subject=f"s{at}", covariates={"age": str(40 + at % 7)}
        )
        for at, case in enumerate(is_case)
        for n in range(replicates)
    ]
    samples += [Sample(f"pool{at}", type="pool", subject="plasma A") for at in range(4)]
    analytes = tuple(Analyte(f"P{at}", "A" * (at + 4) + "K", 2, "y3", 1) for at in range(24))
    heavy = rng.uniform(1e4, 1e5, values.shape)
    return Cohort(tuple(samples), analytes, heavy * 2**values, heavy)


def with_samples(cohort, change):
    return replace(
        cohort, samples=tuple(replace(each, **change(at)) for at, each in enumerate(cohort.samples))
    )


def run(*arguments):
    return commands.call("panel", *arguments)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("panel")
    write_cohort(simulated(), folder / "cohort.tsv")
    write_cohort(simulated(1), folder / "later.tsv")
    assert (
        run("discover", folder, "--case", "ILL", *FLAGS.split(), "--size", 4, "-o", folder / "panel.onnx")
        == 0
    )
    return folder


@pytest.fixture(scope="module")
def panel(folder):
    return LockedPanel.load(folder / "panel.onnx")


def test_discovery_recovers_the_planted_panel_and_the_steady_normalisers(folder, panel):
    assert set(panel.proteins) > PLANTED and len(STEADY & set(panel.normalisers)) >= 2
    assert [each.protein for each in panel.transitions] == [*panel.proteins, *panel.normalisers]
    assert panel.needs_heavy
    table = read_tsv(folder / "panel.proteins.tsv").filter(pl.col("protein").is_in(PLANTED))
    table = table.sort("protein")
    ends = table.select("lower95", "coefficient", "upper95").to_numpy()
    assert (np.sign(ends.T) == [1, -1, 1]).all() and (np.diff(ends) > 0.3).all()
    assert table["cooperative_score"].min() > 1.5 and table["p_value"].max() < 0.05
    summary = json.loads((folder / "panel.json").read_text())
    assert summary["nested_auc"]["cooperative"]["value"] == pytest.approx(0.94, abs=0.05)
    assert summary["held_out"]["npv"]["value"] >= 0.95
    assert "research use only" in (folder / "panel.html").read_text()


def test_the_graph_normalises_imputes_and_calls_as_its_definition_says(panel):
    definition, count, rng = panel.definition, len(panel.proteins), np.random.default_rng(0)
    levels = rng.normal(size=(50, len(definition.inputs)))
    levels[:, :-1][rng.random((50, levels.shape[1] - 1)) < 0.3] = np.nan
    scale = np.nanmedian(levels[:, count:] - [each.level for each in definition.normalisers], axis=1)
    scaled = levels[:, :count] - scale[:, None]
    filled = np.where(np.isnan(scaled), [each.fill for each in definition.markers], scaled)
    scores = expit(definition.intercept + filled @ [each.coefficient for each in definition.markers])
    outputs = panel.predict(levels)
    assert outputs[:, 0] == pytest.approx(scores, abs=1e-5)
    assert (outputs[:, 1] == (scores > definition.reference_value)).all()


def test_validation_reports_what_the_scores_show(folder, capsys):
    panel, later = folder / "panel.onnx", folder / "later.tsv"
    assert run("score", panel, later, "-o", folder / "scores.tsv") == 0
    assert run("validate", panel, later, "--case", "ill", "--against", panel) == 0
    scores = read_tsv(folder / "scores.tsv")
    summary, is_case = json.loads((folder / "panel.on-later.json").read_text()), np.arange(120) % 2 == 0
    assert summary["auc"]["value"] == pytest.approx(roc_auc_score(is_case, scores["score"]), abs=1e-3)
    assert summary["auc"]["low"] > 0.85 and summary["auc_lead"]["high"] == 0 and not summary["warnings"]
    assert summary["sensitivity"]["value"] == (scores["call"].to_numpy()[is_case] == "ill").mean()
    assert summary["specificity"]["value"] == pytest.approx(
        (scores["call"].to_numpy()[~is_case] == "well").mean()
    )
    age = np.corrcoef(scores["score"], np.arange(120) % 7)[0, 1]
    assert summary["correlations"]["age"]["value"] == pytest.approx(age, abs=1e-4)
    assert run("validate", panel, folder / "cohort.tsv") == 0
    assert "120 samples were used in discovery" in capsys.readouterr().out


def test_shared_pools_undo_a_change_of_scale_and_other_pools_are_not_trusted(panel):
    shifted = simulated(1, shift=np.tile([1.5, -1.5], 12))
    plain, calibrated = panel.score(simulated(1)), panel.score(shifted)
    assert calibrated.logits == pytest.approx(plain.logits, abs=0.3) and not calibrated.warnings
    strangers = panel.score(with_samples(shifted, lambda at: {"subject": "plasma B"}))
    assert "Not calibrated" in strangers.calibration and "does not carry over" in strangers.warnings[0]
    assert not panel.score(shifted, "medians").warnings
    assert {each.call for each in strangers.calls} == {"no call"}
    assert "no sound injection of discovery's pool (plasma A)" in strangers.calls[0].reason


def test_only_samples_that_pools_calibrate_are_called_unless_discovery_had_no_pools(panel):
    def called(panel, cohort, *how):
        return [each.score is not None for each in panel.score(cohort, *how).calls]

    batches = with_samples(simulated(1), lambda at: {"batch": "2" if at < 10 else "1"})
    assert called(panel, batches) == [False] * 10 + [True] * 110
    assert "batch 2 has no" in panel.score(batches).calls[0].reason
    no_pools = with_samples(simulated(1), lambda at: {"type": "blank"} if at >= 120 else {})
    assert not any(called(panel, no_pools)) and all(called(panel, no_pools, "none"))
    unpooled = discover(no_pools, ILL, replace(QUICK, folds=0)).panel
    assert unpooled.score(no_pools).calls == unpooled.score(no_pools, "none").calls
    assert all(called(unpooled, no_pools))


def test_no_validation_replaces_another_and_the_next_command_can_be_pasted(panel, tmp_path, capsys):
    panel.save(path := tmp_path / "my panel.onnx")
    for place, subjects in (("site A", 20), ("site B", 30), ("old/site B", 40)):
        write_cohort(simulated(3, subjects=subjects), tmp_path / place / "cohort.tsv")
        assert run("validate", path, tmp_path / place / "cohort.tsv") == 0
    counts = {each.name: json.loads(each.read_text())["samples"] for each in tmp_path.glob("*.json")}
    assert counts == {f"my panel.on-site {name}.json": n for name, n in (("A", 20), ("B", 30), ("B-2", 40))}
    assert f'mzpilot panel score "{path}" COHORT' in capsys.readouterr().out


def test_nine_separated_samples_do_not_prove_a_perfect_panel(panel):
    result = validate(panel, simulated(4, effect=2, subjects=9)).performance
    # Hanley and McNeil's variance at the lower limit puts an AUC of 1 at 1.96 SD.
    value, low, high = result.auc
    variance = low * (1 - low) + 3.5 * (low / (2 - low) + 2 * low**2 / (1 + low) - 2 * low**2)
    assert (value, high) == pytest.approx((1, 1)) and low == pytest.approx(0.61, abs=0.01)
    assert (1 - low) / np.sqrt(variance / 20) == pytest.approx(1.96, abs=0.01)
    assert result.partial_auc == pytest.approx((0.1, 0, 0.1))
    nested = discover(simulated(effect=5, subjects=14), ILL, QUICK).nested["l1"].auc()
    assert nested[:2] == pytest.approx((1, 0.72), abs=0.01)


def test_a_run_or_swapped_arguments_get_the_right_advice(folder, capsys):
    assert run("score", folder / "panel.onnx", folder / "a.mzML", "-o", folder / "x.tsv") == 1
    assert run("score", folder / "later.tsv", folder / "panel.onnx", "-o", folder / "x.tsv") == 1
    errors = capsys.readouterr().err
    assert "`mzpilot run` with --panel" in errors and "later.tsv is not a panel" in errors


def test_a_doubtful_sample_gets_no_call_and_the_reason(panel):
    cohort = with_samples(simulated(1), lambda at: {"qc_failure": "spray lost" if at == 0 else ""})
    markers, normalisers = (
        [int(name[1:]) for name in names] for names in (panel.proteins, panel.normalisers)
    )
    cohort.light[1, markers[:2]] = cohort.light[2, normalisers] = cohort.heavy[3, markers[0]] = np.nan
    cohort.light[4] *= 1e4
    cohort.light[5, markers[0]] = np.nan
    calls = panel.score(cohort).calls
    reasons = [
        "failed QC: spray lost",
        "2 of 4 proteins",
        "normalisers",
        "no heavy standard",
        "another scale",
    ]
    for call, reason in zip(calls, reasons, strict=False):
        assert (call.score, call.call) == (None, "no call") and reason in call.reason
    assert calls[5].score is not None and calls[5].missing == panel.proteins[:1]
    others = tuple(Analyte("X") if each.protein == "P0" else each for each in cohort.analytes)
    assert panel.score(replace(cohort, analytes=others)).calls[9].reason == "not measured as in discovery: P0"


def test_with_no_effect_the_headline_is_chance_though_replicates_would_leak():
    found = discover(simulated(2, effect=0, subjects=60, replicates=3), ILL, replace(QUICK, repeats=2))
    assert found.expected.auc.value == pytest.approx(0.5, abs=0.12) and found.expected.cases == 30
    assert found.apparent().auc.value > found.expected.auc.value + 0.1
    assert any("no better than chance" in each for each in found.warnings)


def test_confounding_and_separation_are_called_out_and_l1_can_be_locked():
    cohort = with_samples(
        simulated(effect=5, subjects=40), lambda at: {"batch": "AB"[at % 2] if at < 40 else ""}
    )
    found = discover(cohort, ILL, replace(QUICK, lock="l1"))
    assert "No batch has both classes" in found.warnings[0]
    assert any("separates the classes completely" in each for each in found.warnings)
    assert found.panel.file.card.method.startswith("L1")
    assert found.panel.score(cohort).logits == pytest.approx(found.logits, abs=0.01)


def test_proteins_are_left_out_by_name_flag_or_as_standards():
    cohort = simulated()
    analytes = (*cohort.analytes[:-1], Analyte("FETUA-Bovine"))
    flags = {(row, 0): ("interference",) for row in range(20)} | {(0, 3): ("interference",)}
    choices = Choices(case="ill", exclude=("p1*",), exclude_flag=("Interference",))
    study = study_of(replace(cohort, analytes=analytes, flags=flags), choices)
    assert [each.protein for each in study.recipes] == [f"P{at}" for at in (*range(2, 10), 20, 21, 22)]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        (Choices(case="sick"), "The classes are: ill, other, well"),
        (ILL, "Name the controls with --control"),
        (Choices(case="ill", control=("other",)), "at least 5 of each"),
        (Choices(case="ill", control=("well",), exclude=("Q1",)), "no such protein"),
    ],
)
def test_unclear_choices_are_refused(choices, message):
    with pytest.raises(UserError, match=message):
        study_of(with_samples(simulated(), lambda at: {} if at else {"label": "other"}), choices)


def test_no_input_is_overwritten_and_a_changed_panel_is_refused(folder, tmp_path, capsys):
    panel, later = folder / "panel.onnx", folder / "later.tsv"
    content = bytearray(panel.read_bytes())
    content[200] ^= 1
    (tmp_path / "changed.onnx").write_bytes(content)
    assert run("score", panel, later, "-o", later) == 1
    assert run("score", tmp_path / "changed.onnx", later, "-o", tmp_path / "scores.tsv") == 1
    assert run("validate", panel, later, "--case", "well") == 1
    errors = capsys.readouterr().err
    assert "overwrite an input" in errors and "damaged" in errors and "control class" in errors


def test_a_simulated_cohorts_folder_goes_into_discovery(tmp_path):
    shape = "--cases 15 --controls 15 --proteins 6 --panel-size 2 --stable 0 --log2-effect 1.5 --minutes 2"
    assert commands.call("simulate", "cohort", *shape.split(), "-o", tmp_path) == 0
    assert (
        run("discover", tmp_path, "--case", "case", *FLAGS.split(), "--size", 2, "-o", tmp_path / "p.onnx")
        == 0
    )
    planted = read_tsv(tmp_path / "truth/proteins.tsv").filter("in_panel")["protein"]
    assert set(LockedPanel.load(tmp_path / "p.onnx").proteins) == set(planted)


def test_the_published_classifier_has_its_equation_and_transitions_but_calls_nobody(tmp_path):
    assert run("example", "-o", tmp_path / "lung.onnx") == 0
    panel = LockedPanel.load(tmp_path / "lung.onnx")
    assert panel.predict(np.full((1, 13), 20.0))[0, 2] == pytest.approx(36.16 + 20 * -1.59, abs=1e-4)
    for each in panel.transitions:
        peptide = Peptide(each.peptide)
        ions = peptide.y_ions() if each.fragment[0] == "y" else peptide.b_ions()
        assert peptide.mz(2) == pytest.approx(each.precursor_mz, abs=0.1)
        assert ions[int(each.fragment[1:]) - 1] == pytest.approx(each.product_mz, abs=0.1)
    (call,) = panel.score(Cohort.of_proteins([Sample("a")], panel.proteins, np.full((1, 13), 20.0))).calls
    assert call.call == "no call" and "illustration" in call.reason
