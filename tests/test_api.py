"""The public names, and the examples of docs/python-api.md by the values that they give."""

import contextlib
import inspect
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from commands import call, read_tsv
from daemons import Daemon
from figures import run_command

from mzpilot import api
from mzpilot.chemistry.peptide import Peptide
from mzpilot.streaming.address import DEFAULT_ADDRESS

PAGE = (Path(__file__).parents[1] / "docs/python-api.md").read_text(encoding="utf-8")
*OFFLINE, SENDING = re.findall(r"```python\n(.*?)```", PAGE, re.S)
FUNCTIONS = {
    *("read_spectra", "read_fasta", "search", "quantify", "design", "export", "peak_areas"),
    *("predict_response", "predict_fragments", "predict_retention", "predict_charge"),
    *("discover_panel", "validate_panel", "score_panel", "classify_masses", "classify_fasta"),
    *("simulate_run", "simulate_cohort", "make_scan", "send_run", "status"),
}


def test_the_public_names_are_these_and_the_page_gives_their_true_arguments():
    assert set(api.__all__) == {*FUNCTIONS, "UserError"}
    assert {name for name, _ in inspect.getmembers(api, inspect.isfunction) if name[0] != "_"} == FUNCTIONS
    documented = dict(re.findall(r"^\| `(\w+)\((.*?)\)`", PAGE, re.M))
    assert documented.keys() == FUNCTIONS
    for name, arguments in documented.items():
        assert set(re.findall(r"\w+", arguments)) <= inspect.signature(getattr(api, name)).parameters.keys()


def test_importing_loads_no_scientific_library():
    program = "import sys, mzpilot.api; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.split()
    assert b"mzpilot.api" in loaded
    assert not {b"numpy", b"polars", b"numba", b"zmq", b"cyclopts"} & set(loaded)


def test_the_pages_examples_find_what_was_simulated_and_agree_with_the_commands(tmp_path):
    names = {}
    with contextlib.chdir(tmp_path):
        exec("\n".join(OFFLINE), names)
        made = SimpleNamespace(**names)
        check_search_and_changes(made)
        check_predictions(made)
        check_assay(made)
        check_panel(made)
        check_areas(made)
        check_classes(made)


def check_search_and_changes(made):
    assert len(made.scans) == len(made.run.scan_truth) > 500
    assert made.proteome.names == made.run.proteome.names
    assert call("search", "run.mzML", "--fasta", "run.fasta", "-o", "theirs.tsv") == 0
    assert Path("theirs.tsv").read_bytes() == Path("psms.tsv").read_bytes()
    assert made.found.psms["peptide"].to_list() == read_tsv("psms.tsv")["peptide"].to_list()
    assert (
        call("quantify", "psms.tsv", "--samples", "run.samples.tsv", "--lot", "run.lot.tsv", "-o", "p") == 0
    )
    assert made.changes["log2_fold_change"].to_list() == pytest.approx(
        read_tsv("p")["log2_fold_change"].to_list()
    )
    assert len(made.hits) >= 3
    assert set(made.hits) <= set(read_tsv("run.truth-proteins.tsv").filter("changed")["protein"])
    for job in (
        lambda: api.search("run.mzML", fasta=Path("run.fasta"), out="run.fasta"),
        lambda: api.quantify("psms.tsv", samples="run.samples.tsv", out="run.samples.tsv"),
        lambda: api.design(fasta="run.fasta", targets="psms.tsv", out="psms.tsv"),
    ):
        with pytest.raises(api.UserError, match="overwrite an input"):
            job()
    Path("cut.mzML").write_bytes(Path("run.mzML").read_bytes()[:1_000_000])
    with pytest.raises(api.UserError, match=r"Kept .* complete scan"):
        api.search("cut.mzML", fasta="run.fasta")


def check_predictions(made):
    assert sorted(made.ranked.filter(rank=1)["protein"]) == sorted(made.hits)
    assert made.ions.filter(peptide="LVNELTEFAK", intensity=1).select("ion_type", "ordinal").row(0) == (
        "y",
        8,
    )
    assert made.times["irt"].to_list() == pytest.approx([-24.9, 100], abs=15)  # two of the iRT standards
    assert made.charges["charge"].to_list() == [2, 3]


def check_assay(made):
    assay = read_tsv("assay.tsv")
    assert set(assay["protein"]) == set(made.hits)
    assert set(assay["label"]) == {"light", "heavy"}
    assert [row.product_mz for row in made.plan.assay] == pytest.approx(assay["product_mz"].to_list())
    assert made.exported.transitions == len(assay)
    assert call("export", "assay.tsv", "--instrument", "sciex", "-o", "theirs.csv") == 0
    assert Path("theirs.csv").read_bytes() == made.exported.paths[0].read_bytes()


def check_panel(made):
    planted = read_tsv("first/truth/proteins.tsv").filter(pl.col("log2_effect") != 0)["protein"]
    assert len(set(made.discovery.panel.proteins) & set(planted)) >= 2
    assert made.discovery.nested["cooperative"].auc().value > 0.85
    assert made.validation.performance.auc.value > 0.85
    assert call("panel", "score", "panel.onnx", "second", "-o", "scores.tsv") == 0
    assert made.scores.select("sample", "score", "call").equals(
        read_tsv("scores.tsv")["sample", "score", "call"]
    )
    assert len(made.scores) == 40


def check_areas(made):
    run_command("run", made.injection, "--assay", "first/assay.tsv", "--out", "alone", "--no-dashboard")
    theirs = read_tsv(next(Path("alone").glob("*/peaks.tsv")))
    assert len(theirs) == len(read_tsv("first/assay.tsv"))
    assert made.areas["peptide"].to_list() == theirs["peptide"].to_list()
    assert made.areas["area"].to_list() == pytest.approx(theirs["area"].to_list(), rel=1e-3)


def check_classes(made):
    assert call("classify", "--fasta", "run.fasta", "--task", "transmembrane", "-o", "classes.tsv") == 0
    assert made.classes.select("id", "call").equals(read_tsv("classes.tsv")["id", "call"])
    masses = [Peptide(piece).mass for piece in re.findall(".*?[KR](?!P)|.+", made.proteome.sequence(0))]
    Path("masses.txt").write_text("\n".join(map(str, masses)))
    assert call("classify", "--masses", "trypsin=masses.txt", "--task", "nucleus", "-o", "one.tsv") == 0
    ours, theirs = api.classify_masses({"trypsin": np.array(masses)}, "nucleus").table, read_tsv("one.tsv")
    assert ours.select("^p_.*$").row(0) == pytest.approx(theirs.select("^p_.*$").row(0))


def test_the_pages_scan_reaches_a_daemon(tmp_path):
    names = {"api": api}
    with Daemon(tmp_path) as daemon:
        daemon.wait_for()
        assert SENDING.count(DEFAULT_ADDRESS) == 1
        exec(SENDING.replace(DEFAULT_ADDRESS, daemon.address), names)
        daemon.wait_until_finished()
    assert names["scan"].mz.tolist() == [126.1277, 127.1248]
    assert names["scan"].intensity.tolist() == [9e4, 8e4]
    assert (names["sent"].items, [run.scans for run in names["now"].runs]) == (1, [1])
    assert read_tsv(next(tmp_path.glob("*/scans.tsv"))).select("native_id", "rt_min").rows() == [
        ("scan=1", 0.5)
    ]


def test_a_scan_takes_numpy_numbers():
    header = api.make_scan([1], [1], native_id="a", ms_level=np.int64(1), rt_min=np.float32(2)).header
    assert (header.ms_level, header.rt_min) == (1, 2.0)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: api.search("run.mzML", fast="a.fasta"), "'fast' is not a setting. Did you mean fasta"),
        (lambda: api.read_fasta("absent.fasta"), "Cannot open absent.fasta"),
        (lambda: api.predict_retention(["PEPTIDEK", "PEP[what]K"]), "^the list, line 2"),
        (lambda: api.make_scan([1, 2], [1], native_id="a", ms_level=1), "differ in length"),
        (lambda: api.make_scan([1], [1], native_id="a", ms_level=0), "ms_level"),
    ],
)
def test_bad_input_is_named(job, message):
    with pytest.raises(api.UserError, match=message):
        job()
