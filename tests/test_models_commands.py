"""`predict`, `train`, `evaluate` and `rebuild-models`, by what they write."""

import gzip
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from commands import call, read_tsv

from mzpilot.chemistry.peptide import Peptide
from mzpilot.models.evaluation import predicted_ions
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.measurements import Candidates
from mzpilot.models.response import ResponseModel, alkylated
from mzpilot.models.retention import RetentionModel
from mzpilot.models.runtime import SHIPPED, ModelFile
from mzpilot.models.training import fit
from mzpilot.simulation.proteome import generate_proteome
from mzpilot.workflows.training.lab_data import LabData
from mzpilot.workflows.training.public_data import SETS_WITH_CHARGES

# The start of bovine albumin.
CHAIN = "MKWVTFISLLLLFSSAYSRGVFRRDTHKSEIAHRFKDLGEEHFKGLVLIAFSQYLQQCPFDEHVKLVNELTEFAKTCVADESHAGCEK"


def held_out(path, score):
    scores = ModelFile.read(path).card.scores
    return scores[f"held out, this model: {score}"], scores[f"held out, default: {score}"]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A lab unlike any that the defaults know: Ser gives signal and delays, and 3+ starts at 11 residues."""
    folder, proteome = tmp_path_factory.mktemp("lab"), generate_proteome(150, seed=3)
    entries = (f">{name}\n{proteome.sequence(at)}\n" for at, name in enumerate(proteome.names))
    (folder / "proteins.fasta").write_text("".join(entries))
    found = Candidates(proteome).table.filter("is_unique", pl.col("sequence").str.len_chars() > 6)
    serines = found["sequence"].str.count_matches("S").to_numpy()
    rng = np.random.default_rng(0)
    pl.DataFrame(
        {
            "Modified sequence": "_" + found["sequence"] + "_",
            "Leading razor protein": pl.Series(proteome.names).gather(found["protein"]),
            "Raw file": "run1",
            "Charge": 2 + (found["sequence"].str.len_chars().to_numpy() > 10),
            "Retention time": 30
            + RetentionModel.load().predict(alkylated(found["sequence"])) / 4
            + 3 * serines,
            "Intensity": 1e5 * np.exp(serines + rng.normal(0, 0.3, len(found))),
        }
    ).write_csv(folder / "evidence.txt", separator="\t")
    return folder


def test_response_ranks_every_tryptic_peptide_of_the_mass_range(tmp_path, capsys):
    fasta, out = tmp_path / "in.fasta", tmp_path / "out.tsv"
    fasta.write_text(f">sp|P02769|ALBU_BOVIN\n{CHAIN}\n>tiny\nAKAK\n>odd\nAAUAAAAAKAAXAAAAAK\n")
    assert call("predict", "response", "--fasta", fasta, "-o", out) == 0
    assert "No such peptide in 1 protein: tiny" in capsys.readouterr().err
    albumin, odd = read_tsv(out).partition_by("protein")
    assert set(albumin["peptide"]) == {
        *("WVTFISLLLLFSSAYSR", "SEIAHR", "DLGEEHFK", "GLVLIAFSQYLQQCPFDEHVK", "LVNELTEFAK", "TCVADESHAGCEK")
    }
    assert albumin["score"].is_sorted(descending=True) and albumin["rank"].to_list() == [1, 2, 3, 4, 5, 6]
    assert "LVNELTEFAK" in albumin["peptide"][:2]
    assert odd.select("peptide", "flags").rows() == [("AAUAAAAAK", "not trained on unmodified U")]
    (tmp_path / "targets.txt").write_text("P02769\n")
    assert (
        call("predict", "response", "--fasta", fasta, "--targets", tmp_path / "targets.txt", "-o", out) == 0
    )
    assert read_tsv(out)["score"].to_list() == pytest.approx(albumin["score"].to_list(), abs=2e-4)


@pytest.mark.parametrize(
    "text",
    [
        "peptide\tcharge\nLVNELTEFAK\t2\nYIC[UNIMOD:4]DNQDTISSK\t3\n",
        "\ufeffMy list\r\nCharge;Peptide\r\n2;LVNELTEFAK\r\n\r\n3,0;YIC[UNIMOD:4]DNQDTISSK\r\n",
        "Peptide,Peptide Modified Sequence,z\nLVNELTEFAK,,2\nYICDNQDTISSK,YIC[UNIMOD:4]DNQDTISSK,3\n",
        "lvneltefak,2\nYIC[UNIMOD:4]DNQDTISSK,3",
        "_LVNELTEFAK_/2\nYIC[UNIMOD:4]DNQDTISSK/3\n",
    ],
)
def test_fragments_of_a_list_however_it_is_typed(tmp_path, text):
    (tmp_path / "in.csv").write_bytes(text.encode())
    assert call("predict", "fragments", tmp_path / "in.csv", "-o", tmp_path / "out.tsv") == 0
    listed = pl.DataFrame({"peptide": ["LVNELTEFAK", "YIC[UNIMOD:4]DNQDTISSK"], "charge": [2, 3]})
    table, expected = read_tsv(tmp_path / "out.tsv"), predicted_ions(FragmentModel.load(), listed)
    assert table.drop("intensity", "flags").rows() == expected.drop("intensity").rows()
    assert table["intensity"].to_list() == pytest.approx(expected["intensity"].to_list(), abs=1e-5)


def test_charges_go_into_fragments_and_retention_as_they_are(tmp_path, capsys):
    listed, charges, out = (tmp_path / name for name in ("in.txt", "charges.tsv", "out.tsv"))
    listed.write_text("LVNELTEFAK\nHLVDEPQNHLIKQHGEELK\nAS[Phospho]DFGEK\n")
    assert call("predict", "charge", listed, "-o", charges) == 0
    assert read_tsv(charges)["charge"].to_list() == [2, 3, 2]
    assert call("predict", "fragments", charges, "-o", out) == 0
    assert read_tsv(out).group_by("peptide").agg(pl.col("intensity").max())["intensity"].to_list() == [
        1,
        1,
        1,
    ]
    assert call("predict", "retention", charges, "-o", out) == 0
    assert read_tsv(out)["irt"][0] == pytest.approx(
        RetentionModel.load().predict([Peptide("LVNELTEFAK")])[0], abs=0.01
    )
    assert read_tsv(out)["flags"].to_list() == [None, None, "not trained on S[Phospho]"]
    assert "Outside what the model knows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("peptide\nPEPTIDEK\nPEPT1DE\n", ["predict", "retention"], "line 3"),
        ("peptide\n", ["predict", "charge"], "lists no peptide"),
        ("peptide\nPEPTIDEK\n", ["predict", "fragments"], "predict charge"),
        ("peptide,charge\nPEPTIDEK,0\n", ["predict", "fragments"], "whole number"),
        ("A" * 300, ["predict", "retention"], "2 to 200 residues"),
        ("PEPTIDEK", ["predict", "retention", "--model", SHIPPED / "charge.onnx"], "is a charge model"),
        ("peptide,rt\nPEPTIDEK,3\n", ["train", "retention"], "10 or more peptides"),
        ("peptide,charge\nPEPTIDEK,2\n", ["train", "charge"], "left to train on"),
        ("peptide,charge\nPEPTIDEK,2\n", ["train", "fragments"], "no fragment ions"),
        ("peptide,charge\nPEPTIDEK,2\n", ["evaluate", "charge"], "must end in .html"),
        ("", ["rebuild-models", "--only", "colour"], "Choose from"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(tmp_path, capsys, text, arguments, message):
    (tmp_path / "in.csv").write_text(text)
    assert call(*arguments, tmp_path / "in.csv", "-o", tmp_path / "out.onnx") == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_no_output_overwrites_an_input(tmp_path, capsys):
    path = tmp_path / "in.html"
    path.write_text("PEPTIDEK\n")
    assert call("predict", "retention", path, "-o", path) == 1
    assert call("predict", "response", "--fasta", path, "-o", path) == 1
    assert call("train", "charge", path, "-o", tmp_path / "in.onnx") == 1
    assert call("evaluate", "charge", path, "-o", path) == 1
    assert capsys.readouterr().err.count("overwrite an input") == 4
    assert path.read_text() == "PEPTIDEK\n"


@pytest.mark.parametrize("kind", ["response", "retention"])
def test_no_protein_or_sequence_is_on_both_sides(lab, kind):
    rest, test = LabData.read(kind, [lab / "evidence.txt"], lab / "proteins.fasta", [], print).split()
    tables = [(side.proteins or side.sets)[0].table for side in (rest, test)]
    assert 2 * len(tables[1]) < len(tables[0]) < 9 * len(tables[1])
    for column in ("protein", "key" if kind == "response" else "peptide"):
        assert set(tables[0][column]).isdisjoint(tables[1][column])


def test_a_labs_response_model_beats_the_default_there(lab, tmp_path, capsys):
    model, data = tmp_path / "lab.onnx", (lab / "evidence.txt", "--fasta", lab / "proteins.fasta")
    assert call("train", "response", *data, "-o", model) == 0
    ours, default = held_out(model, "Ts a protein")
    assert ours > default + 0.5
    assert "better than the default" in (tmp_path / "lab.html").read_text(encoding="utf-8")
    capsys.readouterr()
    assert call("evaluate", "response", *data, "--model", model) == 0
    shown = capsys.readouterr()
    assert "only the held-out proteins count" in shown.err and f"{ours:.4g}" in shown.out


def test_esp_can_be_trained_and_selected(lab, tmp_path):
    model, out, fasta = tmp_path / "esp.onnx", tmp_path / "out.tsv", ("--fasta", lab / "proteins.fasta")
    assert (
        call("train", "response", lab / "evidence.txt", *fasta, "--method=esp", "--trees=10", "-o", model)
        == 0
    )
    card = ResponseModel.load(model).card
    assert card.scores["out-of-bag AUC"] > 0.8 and len(card.importance) >= 550
    assert call("predict", "response", *fasta, "--model", model, "-o", out) == 0
    table = read_tsv(out).with_columns(serines=pl.col("peptide").str.count_matches("S"))
    assert table["score"].is_between(0, 1).all()
    assert table.filter(call="high")["serines"].mean() > table.filter(call="low")["serines"].mean() + 0.5


def test_a_labs_retention_model_is_better_there_and_stays_in_irt(lab, tmp_path):
    assert call("train", "retention", lab / "evidence.txt", "-o", tmp_path / "lab.onnx") == 0
    ours, default = held_out(tmp_path / "lab.onnx", "median error % of span")
    assert ours < default / 2
    peptides = alkylated(read_tsv(lab / "evidence.txt")["Modified sequence"].str.strip_chars("_"))
    tuned, usual = (
        np.quantile(RetentionModel.load(path).predict(peptides), [0.1, 0.5, 0.9])
        for path in (tmp_path / "lab.onnx", None)
    )
    assert tuned == pytest.approx(usual, abs=3)


def test_the_same_seed_gives_the_same_file(lab, tmp_path, monkeypatch):
    monkeypatch.setattr("mzpilot.reports.model_report.write_model_report", lambda *_: None)
    few = tmp_path / "few.txt"
    read_tsv(lab / "evidence.txt").head(900).write_csv(few, separator="\t")
    for name in ("a.onnx", "b.onnx"):
        assert call("train", "charge", few, "-o", tmp_path / name) == 0
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    ours, default = held_out(tmp_path / "a.onnx", "accuracy %")
    assert ours > default + 5


def test_a_labs_library_teaches_fragments_and_a_new_modification(lab, tmp_path):
    sequences = read_tsv(lab / "evidence.txt")["Modified sequence"].str.strip_chars("_").head(200)
    listed = pl.DataFrame({"peptide": "[Acetyl]-" + sequences, "charge": 2})
    favoured = pl.when(ion_type="b").then(30).otherwise(1)
    library = predicted_ions(FragmentModel.load(), listed).with_columns(pl.col("intensity") * favoured)
    library.write_csv(tmp_path / "library.csv")
    assert call("train", "fragments", tmp_path / "library.csv", "-o", tmp_path / "lab.onnx") == 0
    ours, default = held_out(tmp_path / "lab.onnx", "top three in first three %")
    assert ours > default + 20
    acetylated = [Peptide.parse("[Acetyl]-LVNELTEFAK")]
    assert FragmentModel.load(tmp_path / "lab.onnx").flags(acetylated) == [""]
    assert FragmentModel.load().flags(acetylated) != [""]


def test_rebuilding_trains_from_nothing_and_scores_the_test_side(lab, tmp_path, monkeypatch):
    monkeypatch.setitem(fit.RECIPES, "charge", replace(fit.RECIPES["charge"], members=1, batch_rows=128))
    seen = read_tsv(lab / "evidence.txt").select(
        peptide=pl.col("Modified sequence").str.strip_chars("_"), charge="Charge"
    )
    library = seen.select("peptide", seen_2=3 - pl.col("charge"), seen_3=pl.col("charge") - 2)
    tables = {"libraries/charge_panhuman": library}
    for name, table in (
        tables | {f"peptides/response/{name}": seen[:50] for name in SETS_WITH_CHARGES}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.tsv.gz").write_bytes(gzip.compress(table.write_csv(separator="\t").encode()))
    assert call("rebuild-models", tmp_path, "--only", "charge", "-o", tmp_path / "out") == 0
    assert (
        ModelFile.read(tmp_path / "out" / "charge.onnx").card.scores["charge_panhuman test: accuracy %"] > 90
    )
