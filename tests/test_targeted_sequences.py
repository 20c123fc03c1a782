"""Cohorts as labs acquire them: freely named, in several injections a sample, and with failures in a row."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
from commands import call, read_tsv
from figures import command
from test_targeted_cohort import ASSAY, PROTEINS, SPEC, Bench, codes, save_panel

from mzpilot.daemon.plain import closing_lines
from mzpilot.daemon.status import Status
from mzpilot.domain.shell import quoted
from mzpilot.formats.assay import write_assay
from mzpilot.formats.cohort import read_cohort
from mzpilot.formats.mzml_bytes import read_head
from mzpilot.formats.mzml_writer import write_mzml
from mzpilot.simulation.cohort import SimulatedCohort
from mzpilot.simulation.faults import Fault

SPLIT = tuple(replace(row, injection=PROTEINS.index(row.protein) % 3 + 1) for row in ASSAY)


def inject_part(bench, name, number, **how):
    return bench.inject(name, assay=tuple(row for row in bench.assay if row.injection == number), **how)


def test_a_split_assays_injections_are_one_sample_once_all_are_there(tmp_path):
    sheet = "file,sample,class\n" + "".join(f"{name}{at}.raw,{name},x\n" for name in "AB" for at in "1234")
    (folder := tmp_path / "my cohort").mkdir()
    bench = Bench(folder, SPLIT, sheet, panel=save_panel(tmp_path / "panel.onnx"))
    amounts = {"A": {PROTEINS[0]: 4}, "B": {PROTEINS[1]: 2}}
    for number in (1, 2):
        for name in "AB":
            last = inject_part(bench, f"{name}{number}", number, amounts=amounts[name])
    assert last.findings.call == "no call" and "only 2 of its 3 injections" in last.findings.reason
    assert [alert.code for alert in bench.keeper.state.findings.alerts] == ["missing-injections"]
    inject_part(bench, "A3", 3)
    assert "standards are lost" in inject_part(bench, "B3", 3, standards=0).findings.reason
    inject_part(bench, "B4", 3)

    state = bench.keeper.state
    assert state.write(bench.out) == []
    cohort, scores = read_cohort(bench.out / "cohort.tsv"), read_tsv(bench.out / "scores.tsv")
    assert [(each.name, each.qc_failure) for each in cohort.samples] == [("A", ""), ("B", "")]
    for name, ratios in zip("AB", cohort.light / cohort.heavy, strict=True):
        assert ratios == pytest.approx([amounts[name].get(a.protein, 1) for a in cohort.analytes], rel=0.25)
    assert scores["score"].to_list() == pytest.approx([0.881, 0.269], abs=0.03)
    assert read_tsv(bench.out / "injections.tsv")["sample"].to_list() == list("ABABABB")
    assert (state.findings.types, state.findings.calls) == ({"sample": 2}, {"case": 1, "control": 1})

    unscored = replace(state, panel=None).findings
    *_, step, methods = closing_lines(
        Status("", "stopped", "", str(bench.out), 0, [], bench.experiment, [], unscored)
    )
    assert f'discover "{bench.out / "cohort.tsv"}" --case' in step
    written = list((bench.out / "methods").glob("altis*"))
    assert len(written) == 3 and all(str(path) in methods for path in written)


def test_parts_are_joined_by_name_and_others_are_no_gap_in_a_marker(tmp_path):
    assay = tuple(replace(row, protein="HBB") if row.protein == PROTEINS[0] else row for row in SPLIT)
    bench = Bench(tmp_path, assay)
    for name in ("pool", *"abcde"):
        assert not any(codes(inject_part(bench, f"{name}_{number}of3", number)) for number in (1, 2, 3))
    assert inject_part(bench, "f_1of3", 1).findings.haemolysis_fold == pytest.approx(1, abs=0.1)
    bench.inject("whole")
    cohort = bench.keeper.state.cohort
    assert [each.name for each in cohort.samples] == ["pool", *"abcdef", "whole"]
    assert cohort.usable("sample").tolist() == [False, *[True] * 5, False, True]


def test_run_goes_by_acquisition_and_each_failure_in_a_row_is_sent(tmp_path):
    lost = Fault("spray-loss", 3)
    cohort = SimulatedCohort(replace(SPEC, faults=((3, lost), (4, lost))))
    names = ["pool_1", "P9", "P30", "P102", "P11"]
    for name, injection in zip(names, cohort.injections, strict=False):
        write_mzml(cohort.run(injection), tmp_path / f"{name}.mzML", cohort.started(injection))
    write_assay(ASSAY, tmp_path / "assay.tsv")
    keep = [sys.executable, "-c", "import sys; print(sys.stdin.read(), file=open('told', 'a'))"]
    (tmp_path / "mzpilot.toml").write_text(f"notify_command = {json.dumps(keep)}")
    words = command("run", "*.mzML", "--assay", "assay.tsv", "--out", "out", "--no-dashboard")
    done = subprocess.run(words, cwd=tmp_path, check=True, capture_output=True, text=True)
    assert read_tsv(tmp_path / "out/injections.tsv")["run"].to_list() == names
    assert "pool_1.mzML first, and P11.mzML last" in done.stderr
    messages = map(json.loads, (tmp_path / "told").read_text().splitlines())
    assert [each["run"] for each in messages if "standards are lost" in each["text"]] == ["P30", "P102"]


def test_the_simulator_dates_its_injections(tmp_path):
    shape = "--cases 1 --controls 1 --proteins 1 --panel-size 0 --stable 0 --minutes 3"
    assert call("simulate", "cohort", *shape.split(), "-o", tmp_path) == 0
    first, second, *_ = (read_head(path).started for path in sorted(tmp_path.glob("runs/*")))
    assert (second - first).total_seconds() == 180


def test_a_cohorts_sheet_with_a_labelled_run_is_a_fault(tmp_path):
    assert call("simulate", "run", "--minutes", 0.5, "--proteins", 10, "-o", tmp_path / "f.mzML") == 0
    (tmp_path / "s.csv").write_text("sample,class\nf,case\n")
    words = command("run", "f.mzML", "--samples", "s.csv", "--out", "out")
    done = subprocess.run(
        [*words, "--no-dashboard"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "Verdict: fault" in done.stdout and "s.csv has no `channel`" in done.stdout


def test_a_quoted_path_is_one_word(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    for path in ("a/b.tsv", "étude 1/x", "R&D(2)", "it's", 'a"b', "$HOME x", "a\\ b"):
        assert shlex.split(quoted(path)) == [path]
    assert (quoted("a/b.tsv"), quoted("$a b")) == ("a/b.tsv", "'$a b'")
    monkeypatch.setattr("sys.platform", "win32")
    assert [quoted(r"D:\a\b"), quoted(r"D:\a b"), quoted(r"D:\R&D")] == [r"D:\a\b", r'"D:\a b"', r'"D:\R&D"']
