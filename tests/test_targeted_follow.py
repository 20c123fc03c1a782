"""Following an instrument's folder."""

import contextlib
import gzip
import shlex
import sys
from datetime import datetime

import polars as pl
import pytest
from daemons import Daemon

from mzpilot.cli.main import main
from mzpilot.daemon.server import MAX_OPEN_RUNS
from mzpilot.errors import UserError
from mzpilot.formats.mzml_writer import write_mzml
from mzpilot.simulation.run import RunSpec, SimulatedRun
from mzpilot.streaming.converter import Converter
from mzpilot.streaming.following import Follower
from mzpilot.streaming.playback import Destination
from mzpilot.streaming.sender import RunSender

# The "vendor's format" is mzML backwards.
SCRIPT = """
import pathlib, sys
source, folder = map(pathlib.Path, sys.argv[1:])
with open(sys.argv[0] + ".log", "a") as log:
    print(source.name, file=log)
if source.read_bytes().startswith(b"bad"):
    sys.exit("cannot open the file")
(folder / (source.stem + ".mzML")).write_bytes(source.read_bytes()[::-1])
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("out")) as daemon:
        daemon.wait_for()
        yield daemon


def mzml(folder, injection, started=None):
    run = SimulatedRun(RunSpec(0, "mrm", duration_min=5, n_proteins=2, injection=injection))
    write_mzml(run, folder / ".made", started and datetime.fromisoformat(started))
    return (folder / ".made").read_bytes()


def sent(follower):
    return [(each.name, each.was_there, each.problem) for _ in range(2) for each in follower.look()]


def test_only_whole_files_are_sent_and_only_once(daemon, tmp_path, monkeypatch):
    monkeypatch.setattr("mzpilot.streaming.following._CUT_SHORT_SETTLES", 1e9)
    follower, whole = Follower([tmp_path], Destination(daemon.address), settle_s=1e-6), mzml(tmp_path, 1)
    (tmp_path / "a.mzML").write_bytes(whole[:-20])
    (tmp_path / "b.mzML.gz").write_bytes(gzip.compress(mzml(tmp_path, 2))[:-4])
    (tmp_path / "c.raw").write_bytes(b"no converter")
    assert sent(follower) == []
    (tmp_path / "a.mzML").write_bytes(whole)
    assert (sent(follower), sent(follower)) == ([("a", False, None)], [])
    assert sent(Follower([tmp_path], Destination(daemon.address), settle_s=1e-6)) == [("a", True, None)]
    daemon.wait_until_finished()
    assert pl.read_csv(daemon.out / "a/peaks.tsv", separator="\t")["area"].count() == 24


def test_vendors_files_are_converted_once_closed_and_a_failure_is_a_fault(daemon, tmp_path):
    (script := tmp_path / "con vert.py").write_text(SCRIPT)
    converter = Converter.parse(f"{shlex.join([sys.executable, str(script)])} {{input}} {{output}}")

    def follower():
        return Follower([tmp_path], Destination(daemon.address), converter, 0, memory=tmp_path / ".memory")

    first, name, content = follower(), "-x $(echo y) & z; 'q'", mzml(tmp_path, 3)[::-1]
    with (tmp_path / f"{name}.RAW").open("wb", buffering=0) as acquiring:
        acquiring.write(content[:100])
        assert sent(first) == []
        acquiring.write(content[100:])
    assert sent(first) == [(name, False, None)]
    (tmp_path / "broken.raw").write_bytes(b"bad")
    ((_, _, problem),) = sent(first)
    assert (
        "code 1 on broken.raw" in problem
        and "cannot open the file" in daemon.wait_for_alert("incomplete").message
    )
    (tmp_path / "broken.raw").write_bytes(mzml(tmp_path, 4)[::-1])
    assert (sent(first), sent(follower())) == ([("broken", False, None)], [])
    assert script.with_suffix(".py.log").read_text().splitlines() == [
        f"{name}.RAW",
        "broken.raw",
        "broken.raw",
    ]


def test_play_goes_by_the_time_of_acquisition_if_every_file_has_one(daemon, tmp_path, capsys):
    starts = {"p1": "2024-03-01T09:30:00Z", "p2": "2024-03-01T10:00:00+01:00", "p3": None}
    for number, (name, started) in enumerate(starts.items(), 10):
        (tmp_path / f"{name}.mzML").write_bytes(mzml(tmp_path, number, started))
    for pattern, order, note in (("p[12]", "21", "p2.mzML first"), ("p?", "123", "p3.mzML does not say")):
        files = map(str, sorted(tmp_path.glob(f"{pattern}.mzML")))
        assert main(["play", *files, "--to", daemon.address]) == 0
        printed = capsys.readouterr()
        assert "".join(line[-2] for line in printed.out.splitlines()) == order and note in printed.err


def test_refused_runs_wait_and_then_go_in_the_order_of_acquisition(daemon, tmp_path, monkeypatch):
    monkeypatch.setattr("mzpilot.streaming.following._REFUSED_RETRY_S", 0)
    for name, hour in (("q1", 12), ("q2", 10), ("q3", 11)):
        (tmp_path / f"{name}.mzML").write_bytes(mzml(tmp_path, 10 + hour, f"2024-03-01T{hour}:00:00Z"))
    notes = []
    follower = Follower([tmp_path], Destination(daemon.address), settle_s=0, on_note=notes.append)
    with contextlib.ExitStack() as stack:
        others = [RunSender(daemon.address, f"other{at}", f"other{at}") for at in range(MAX_OPEN_RUNS)]
        for other in others:
            stack.enter_context(other).open()
        assert sent(follower) == []
        for other in others:
            other.finish()
    daemon.wait_for(lambda status: not any(run.is_open for run in status.runs))
    assert sent(follower) == [(name, False, None) for name in ("q2", "q3", "q1")]
    assert len(notes) == 2 and "q2.mzML first" in notes[0] and "refused the run q2" in notes[1]


def test_known_converters_need_no_arguments():
    converter = Converter.parse(rf'"{sys.executable}" C:\Tools\ThermoRawFileParser.exe')
    assert converter.words[1:4] == (r"C:\Tools\ThermoRawFileParser.exe", "-i={input}", "-o={output}")
    for command, cause in (
        (sys.executable, "Write {input}"),
        ("no-such-program", "Cannot find"),
        ('"a', "quote"),
    ):
        with pytest.raises(UserError, match=cause):
            Converter.parse(command)


def test_flags_that_cannot_work_are_refused(tmp_path, capsys):
    for flags, cause in (
        ([tmp_path / "x", "--follow"], "not a folder"),
        ([tmp_path, "--converter", "x"], "goes with --follow"),
    ):
        assert main(["play", *map(str, flags), "--to", "127.0.0.1:1"]) == 1
        assert cause in capsys.readouterr().err
