import json

import numpy as np
import polars as pl
import pytest

from mzpilot.chemistry.masses import PROTON, STANDARD_RESIDUES
from mzpilot.cli.main import main
from mzpilot.domain.class_tasks import TASKS
from mzpilot.domain.proteome import Proteome
from mzpilot.models.classes.digests import BACKGROUND, Flaws, complete_digests, peak_lists
from mzpilot.models.classes.features import STANDARD_PROTEASES
from mzpilot.models.classes.model import ClassModel
from mzpilot.models.runtime import SHIPPED
from mzpilot.transitions.design import Designer
from mzpilot.transitions.targets import find_targets
from mzpilot.workflows.classify import classify_run


def soluble(rng, length=350):
    return "".join(rng.choice(list(STANDARD_RESIDUES), length, p=BACKGROUND / BACKGROUND.sum()))


def helical(rng):
    return "".join(soluble(rng, 22) + "".join(rng.choice(list("LLLIIVVAAFFGGSTMWY"), 23)) for _ in range(8))


RNG = np.random.default_rng(0)
PROTEINS = {"channel": helical(RNG), "enzyme": soluble(RNG), "short": soluble(RNG, 40), "gene": "ACGT" * 90}
CHANNEL = Proteome.from_entries([("channel", PROTEINS["channel"])])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.fasta").write_text("".join(f">{name}\n{each}\n" for name, each in PROTEINS.items()))
    return tmp_path


def classify(*arguments):
    assert main(["classify", *map(str, arguments), "-o", "out.tsv"]) == 0
    return pl.read_csv("out.tsv", separator="\t")


def listed(lists, shift=0.0):
    for name, masses in lists.items():
        np.savetxt(f"{name}.txt", masses + shift, "%.5f")
    return [word for name in lists for word in ("--masses", f"{name}={name}.txt")]


def measured(flaws):
    rng = np.random.default_rng(1)
    return {name: peak_lists(CHANNEL, name, flaws, rng).mass for name in STANDARD_PROTEASES}


@pytest.mark.parametrize("method", ["robust", "paper"])
def test_a_fasta_file_gets_calls_and_reasons(folder, capsys, method):
    table = classify("--fasta", "p.fasta", "--task", "transmembrane", "--method", method)
    assert table["call"].to_list() == ["transmembrane", "soluble", "no call", "no call"]
    assert (table["p_transmembrane"] + table["p_soluble"]).to_list() == pytest.approx([1, 1, None, None])
    assert "40 residues" in table["reason"][2] and "DNA" in table["reason"][3]
    assert f"AUC {table['auc'][0]:.3f}" in capsys.readouterr().out
    assert "<svg" in (folder / "out.html").read_text(encoding="utf-8")


def test_the_chain_asks_only_what_follows(folder):
    table = classify("--fasta", "p.fasta")
    asked = dict(table.group_by("id").agg("task").rows())
    assert table.filter(id="channel")["call"].to_list() == ["membrane", "transmembrane", "alpha", "multi"]
    assert asked["enzyme"] == ["membrane", "nucleus"] and asked["short"] == ["membrane"]


@pytest.mark.parametrize("shift", [0, PROTON])
def test_complete_lists_give_the_sequences_answer_as_neutral_or_protonated(folder, shift):
    expected = classify("--fasta", "p.fasta", "--task", "disorder").row(0, named=True)
    lists = {name: complete_digests(CHANNEL, name).mass for name in STANDARD_PROTEASES}
    found = classify(*listed(lists, shift), "--task", "disorder").row(0, named=True)
    assert found["p_ordered"] == pytest.approx(expected["p_ordered"], abs=1e-3)
    assert found["measured_on"] == "complete digests, the standard four"


def test_a_flawed_peak_list_is_called_and_a_prior_follows_bayes_rule(folder):
    flags = listed(measured(Flaws(missing=0.3, foreign=0.2, missed_cleavages=1, error_ppm=5)), PROTON)
    even = classify(*flags, "--task", "alpha-beta", "--name", "=band<b>").row(0, named=True)
    assert (even["call"], even["measured_on"]) == ("alpha", "peak lists, the standard four")
    assert even["id"] == "'=band<b>" and "<b>" not in (folder / "out.html").read_text(encoding="utf-8")
    tilted = classify(*flags, "--task", "alpha-beta", "--prior", "beta=0.9")
    assert tilted["p_beta"][0] == pytest.approx(9 * even["p_beta"] / (1 + 8 * even["p_beta"]), abs=1e-3)


@pytest.mark.parametrize(
    ("spoil", "flags", "reason"),
    [
        (lambda masses: masses[:2], (), "too few masses: 8"),
        (lambda masses: masses * 1.00064, (), "monoisotopic"),
        (np.round, (), "two decimals"),
        (lambda masses: np.arange(600, 3000) * 1.0005, (), "one purified protein"),
        (np.array, ("--method", "paper"), "every fragment"),
        (np.array, ("--task", "scop"), "cannot support"),
        (np.array, ("--task", "function"), "cannot support"),
    ],
)
def test_no_call_says_why(folder, spoil, flags, reason):
    table = classify(*listed({name: spoil(masses) for name, masses in measured(Flaws()).items()}), *flags)
    assert table["call"].to_list() == ["no call"] and reason in table["reason"][0]


def test_one_peak_list_needs_higher_odds_for_a_call(folder):
    flags = [*listed({"trypsin": measured(Flaws())["trypsin"]}), "--task", "transmembrane"]
    sure = classify(*flags).row(0, named=True)
    odds = 0.7 / 0.3 * sure["p_soluble"] / sure["p_transmembrane"]
    unsure = classify(*flags, "--prior", f"transmembrane={odds / (1 + odds)}").row(0, named=True)
    assert (sure["call"], unsure["call"]) == ("transmembrane", "no call") and "0.8" in unsure["reason"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o out.tsv", "either"),
        ("--masses p.txt -o out.tsv", "trypsin=peaks.csv"),
        ("--masses papain=p.txt -o out.tsv", "not a known protease"),
        ("--masses KR=a --masses trypsin=b -o out.tsv", "twice"),
        ("--fasta p.fasta --task colour -o out.tsv", "alpha-beta"),
        ("--fasta p.fasta --task membrane --prior membrane=2 -o out.tsv", "between 0 and 1"),
        ("--fasta p.fasta -o p.fasta", "overwrite"),
    ],
)
def test_bad_requests(folder, capsys, arguments, message):
    assert main(["classify", *arguments.split()]) == 1
    assert message in capsys.readouterr().err and [path.name for path in folder.iterdir()] == ["p.fasta"]


@pytest.mark.parametrize("method", ["robust", "paper"])
def test_a_lab_trains_evaluates_and_uses_its_own_model(folder, capsys, method):
    rng = np.random.default_rng(2)
    for name in ("train", "new"):
        rows = "".join(f"Pore,{helical(rng)}\nplain,{soluble(rng)}\n" for _ in range(25))
        (folder / f"{name}.csv").write_text("Label,Sequence\n" + rows)
    assert main(["train", "class", "train.csv", "--method", method, "-o", "own.onnx"]) == 0
    model = ClassModel.load(folder / "own.onnx")
    assert model.accuracy(model.best_proteases, True).auc > 0.95
    assert classify("--fasta", "p.fasta", "--model", "own.onnx")["call"][:2].to_list() == ["pore", "plain"]
    capsys.readouterr()
    assert main(["evaluate", "class", "new.csv", "--model", "own.onnx", "-o", "scores.html"]) == 0
    assert float(capsys.readouterr().out.split("AUC ")[1].split(",")[0]) > 0.95
    assert main(["evaluate", "class", "new.csv", "--task", "membrane"]) == 1


def test_shuffled_labels_score_as_chance_and_give_no_calls(folder):
    rng = np.random.default_rng(3)
    (folder / "t.csv").write_text(
        "label,sequence\n" + "".join(f"{at % 2},{soluble(rng, 110)}\n" for at in range(120))
    )
    assert main(["train", "class", "t.csv", "-o", "own.onnx"]) == 0
    table = classify("--fasta", "p.fasta", "--model", "own.onnx")
    assert table["auc"][0] < 0.62 and set(table["call"]) == {"no call"}


def test_shipped_models_are_small_and_carry_their_cards():
    for task, about in TASKS.items():
        for method in ("robust", "paper"):
            model = ClassModel.shipped(task, method)
            assert (model.task, model.classes) == (task, about.classes) and model.card.sources[0].licence
    assert sum(path.stat().st_size for path in SHIPPED.glob("class-*.onnx")) < 5e6


def test_design_marks_transmembrane_targets():
    proteome = Proteome.from_entries((name, PROTEINS[name]) for name in ("channel", "enzyme"))
    design = Designer(proteome).design(find_targets(["channel", "enzyme"], proteome))
    assert [plan.name for plan in design.proteins if plan.notes] == ["channel"]
    assert any("transmembrane" in warning and "channel" in warning for warning in design.warnings)


def test_a_run_without_survey_scans_gets_no_call(folder):
    classify_run([], "trypsin", "chain", folder)
    table = pl.read_csv("class.tsv", separator="\t")
    assert table["call"].to_list() == ["no call"] and "no MS1 scans" in table["reason"][0]


def test_the_daemon_finds_real_albumin_likelier_soluble_as_the_command_does(data, folder):
    run = data / "runs/dda/bsa1_orbitrap_xl.mzML.gz"
    expected = classify("--masses", f"trypsin={run}", "--task", "transmembrane")
    assert expected["p_soluble"][0] > 0.5
    flags = ["--purified-protein", "transmembrane", "--tags", "none", "--no-dashboard"]
    assert main(["run", str(run), "--out", "out", *flags]) == 0
    (written,) = folder.glob("out/*/class.tsv")
    assert pl.read_csv(written, separator="\t").drop("id").equals(expected.drop("id"))
    (summary,) = json.loads(written.with_name("summary.json").read_text())["protein_class"]
    assert (summary["task"], summary["call"]) == ("transmembrane", expected["call"][0])
    assert f"Protein class, transmembrane: {summary['call']}" in written.with_name("report.html").read_text()
