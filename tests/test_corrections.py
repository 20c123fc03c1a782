"""Correcting sheets and floors in a folder that has finished runs."""

import json
import shlex
import shutil
import sqlite3
import subprocess

import polars as pl
import pytest
from commands import call, read_tsv
from daemons import Daemon, free_address
from figures import command

RESULTS = ("proteins.tsv", "assay.tsv", "a/proteins.tsv", "a/scans.tsv", "a/psms.tsv", "a/alerts.tsv")


def run(sim, out, *flags):
    arguments = command("run", sim, "--fasta", sim / "a.fasta", "--tags", "tmt10", "--out", out, *flags)
    return subprocess.run([*arguments, "--no-dashboard"], capture_output=True, text=True)


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sim")
    flags = "--minutes", 3, "--proteins", 150, "--changed-share", 0.15
    assert call("simulate", "run", *flags, "-o", folder / "a.mzML") == 0
    sheet = read_tsv(folder / "a.samples.tsv")
    mixed_up = sheet.with_columns(sheet["channel"].gather([0, 1, 2, 3, 5, 4, 6, 7, 8, 9]))
    mixed_up.write_csv(folder / "wrong.csv")
    return folder


@pytest.fixture(scope="module")
def mistaken(sim, tmp_path_factory):
    out = tmp_path_factory.mktemp("mistaken")
    assert run(sim, out, "--samples", sim / "wrong.csv").returncode == 0
    return out


@pytest.fixture
def out(mistaken, tmp_path):
    return shutil.copytree(mistaken, tmp_path / "my results")


def test_corrected_sheets_and_floors_give_what_a_new_folder_would(sim, mistaken, out, tmp_path):
    flags = "--samples", sim / "a.samples.tsv", "--lot", sim / "a.lot.tsv", "--min-isolation-specificity", 0.9
    said = run(sim, out, *flags).stdout
    assert "New setting of samples, lot, min_isolation_specificity" in said
    assert "for isolation specificity under 0.9" in said
    assert run(sim, tmp_path / "fresh", *flags).returncode == 0
    for name in (*RESULTS, "a/report.html"):
        assert (out / name).read_bytes() == (tmp_path / "fresh" / name).read_bytes(), name
    for name in ("proteins.tsv", "a/proteins.tsv", "a/alerts.tsv"):
        before = (mistaken / name).read_bytes()
        assert (out / "superseded/0001" / name).read_bytes() == before != (out / name).read_bytes()
    verdicts = [json.loads((each / "a/summary.json").read_text())["verdict"] for each in (mistaken, out)]
    assert verdicts[0] != verdicts[1] == "ok"
    assert call("quantify", out, *flags, "-o", tmp_path / "again.tsv") == 0
    again, pooled = read_tsv(tmp_path / "again.tsv"), read_tsv(out / "proteins.tsv")
    assert again["n_psms"].to_list() == pytest.approx(pooled["n_psms"].to_list(), abs=1)
    assert pooled["n_psms"].sum() < read_tsv(mistaken / "proteins.tsv")["n_psms"].sum()


def test_a_forgotten_sheet_is_not_taken_for_a_correction(sim, mistaken, out):
    ended = run(sim, out)
    assert ended.returncode == 1 and "--samples" in ended.stderr
    assert (out / "proteins.tsv").read_bytes() == (mistaken / "proteins.tsv").read_bytes()


def test_another_plex_with_its_own_sheet_is_not_taken_for_a_correction(sim, mistaken, out, tmp_path):
    other = tmp_path / "other"
    assert call("simulate", "run", "--minutes", 1, "--proteins", 50, "-o", other / "b.mzML") == 0
    shutil.copy(sim / "a.fasta", other)
    ended = run(other, out, "--samples", other / "b.samples.tsv")
    assert ended.returncode == 1 and "For another plex" in ended.stderr
    assert not (out / "b").exists() and not (out / "superseded").exists()
    for name in ("proteins.tsv", "experiment.json"):
        assert (out / name).read_bytes() == (mistaken / name).read_bytes()


def test_serve_applies_a_new_sheet_to_earlier_runs_only_when_told(sim, mistaken, out):
    flags = "--fasta", sim / "a.fasta", "--tags", "tmt10", "--samples", sim / "a.samples.tsv"
    unasked = command("serve", "--out", out, "--listen", free_address(), *flags)
    ended = subprocess.run(unasked, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 1 and "--corrected" in ended.stderr
    assert (out / "proteins.tsv").read_bytes() == (mistaken / "proteins.tsv").read_bytes()
    with Daemon(out, *flags, "--corrected") as daemon:
        daemon.wait_for()
        assert call("stop", "--to", daemon.address) == 0
    assert json.loads((out / "a/summary.json").read_text())["verdict"] == "ok"
    assert (out / "superseded/0001/proteins.tsv").read_bytes() == (mistaken / "proteins.tsv").read_bytes()


def test_another_versions_runs_are_refused_with_a_command_that_works(sim, out):
    database = sqlite3.connect(out / "a/run.sqlite")
    database.executescript("UPDATE final SET stamp = 'another'")
    database.close()
    ended = run(sim, out, "--samples", sim / "a.samples.tsv", "--contrast", "control:treated")
    assert ended.returncode == 1 and not (out / "superseded").exists()
    assert call(*shlex.split(ended.stderr.partition("alone: mzpilot")[2])) == 0
    assert set(read_tsv(out / "corrected.tsv")["reference"]) == {"treated"}


@pytest.mark.parametrize(
    ("flags", "kept", "said"),
    [
        ((), {"A": 3, "B": 1, "C": 1}, "read as"),
        (("--min-average-sn", 10), {"A": 2, "B": 1, "C": 1}, "Left out 1 of 5 PSMs for average reporter S/N"),
        (("--min-average-sn", 21), {"A": 1, "C": 1}, "Kept 1 of 5 PSMs without checking"),
        (("--min-isolation-specificity", 0.75), {"A": 2, "C": 1}, "Left out 3 of 6 PSMs for isolation"),
        (("--min-isolation-specificity", 0), {"A": 4, "B": 1, "C": 1}, "Left out 0 of 6"),
    ],
)
def test_floors_leave_out_the_psms_under_them(tmp_path, capsys, flags, kept, said):
    heights = {name: [900 + 37 * at * row for row in range(6)] for at, name in enumerate(range(126, 132))}
    psms = {
        "protein": list("AAAABC"),
        "ssn": [59, 60, 600, 600, 120, None],
        "isolation_specificity": [0.9, 0.75, 0.5, 0.49, 0.3, None],
    }
    pl.DataFrame(psms | {str(name): values for name, values in heights.items()}).write_csv(
        tmp_path / "in.csv"
    )
    assert call("quantify", tmp_path / "in.csv", *flags, "-o", tmp_path / "out.tsv") == 0
    assert dict(read_tsv(tmp_path / "out.tsv").select("protein", "n_psms").rows()) == kept
    assert said in capsys.readouterr().err
