"""Following an instrument's folder."""

import gzip
import shlex
import sys

import polars as pl
import pytest
from daemons import Daemon

from mzpilot.cli.main import main
from mzpilot.errors import UserError
from mzpilot.formats.mzml_writer import write_mzml
from mzpilot.simulation.run import RunSpec, SimulatedRun
from mzpilot.streaming.converter import Converter
from mzpilot.streaming.following import Follower
from mzpilot.streaming.playback import Destination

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


def mzml(folder, injection):
    write_mzml(
        SimulatedRun(RunSpec(0, "mrm", duration_min=5, n_proteins=2, injection=injection)), folder / ".made"
    )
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
