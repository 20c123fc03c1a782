"""The bridge against a real daemon: its spool alone, and the whole of it through pythonnet and Mono."""

import contextlib
import importlib.metadata
import importlib.util
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import stand_in
from daemons import Daemon, Link
from stand_in import is_intact, start_bridge, wait_for

import mzpilot
from mzpilot.cli.main import main
from mzpilot.daemon.store import RunStore
from mzpilot.domain.scan import Scan, ScanHeader
from mzpilot.errors import UserError
from mzpilot.streaming import sender
from mzpilot.streaming.bridge.outbox import Outbox
from mzpilot.streaming.bridge.spool import Spool
from mzpilot.streaming.keys import create_keys

PACKAGES = "pyzmq", "msgspec", "numpy", "pythonnet"
PYTHONNETS_OWN = "clr_loader", "cffi", "pycparser"
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("out")) as running:
        running.wait_for()
        yield running


@pytest.fixture
def nowhere():
    """An address of our own at which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def progress(daemon, name):
    if name not in [run.name for run in daemon.wait_for().runs]:
        return None
    with RunStore(daemon.out / name) as store:
        return store.progress() if store.format else None


def finished(daemon, name):
    """The run's facts, and its scans' numbers as its table has them."""
    daemon.wait_for(lambda status: (name, "finished") in [(run.name, run.state) for run in status.runs])
    names = pl.read_csv(daemon.out / name / "scans.tsv", separator="\t")["native_id"]
    return progress(daemon, name).info, [int(name.rpartition("=")[2]) for name in names]


@contextlib.contextmanager
def opened(folder, address, limit_bytes=10**7, key=None):
    said = []
    with (
        contextlib.closing(Spool(folder, limit_bytes)) as spool,
        contextlib.closing(Outbox(spool, address, key, said.append)) as outbox,
    ):
        yield SimpleNamespace(outbox=outbox, spool=spool, said=said)


def add(outbox, run, numbers):
    for number in numbers:
        peaks = np.arange(100.0, 180), np.full(80, number, np.float32)  # about 1 kB
        outbox.add(run, Scan(ScanHeader(f"scan={number}", 1), *peaks), 0.0)
        outbox.pump()


def pump_until(outbox, condition):
    wait_for(lambda: not outbox.pump() and condition())


def deliver(folder, daemon):
    with opened(folder, daemon.address) as bridge:
        pump_until(bridge.outbox, lambda: not bridge.outbox.runs)
        assert bridge.spool.used_bytes == 0
        return bridge.said


def test_a_spool_outlives_the_bridge_and_gives_its_space_back(daemon, nowhere, tmp_path):
    with opened(tmp_path, nowhere) as bridge:
        for name in ("first", "second"):
            run = bridge.outbox.begin(name)
            add(bridge.outbox, run, range(300))
            bridge.outbox.end(run)
    assert deliver(tmp_path, daemon) == [f"Delivered 300 scans of {name}." for name in ("first", "second")]
    for name in ("first", "second"):
        info, numbers = finished(daemon, name)
        assert (info.lost, info.problem, numbers) == (0, None, list(range(300)))
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 100_000


def test_beyond_its_limit_scans_are_dropped_and_both_ends_count_them(daemon, nowhere, tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "MAX_BACKLOG_BYTES", 5000)
    with opened(tmp_path, nowhere, limit_bytes=50_000) as bridge:
        add(bridge.outbox, bridge.outbox.begin("full"), range(200))
        assert 45_000 < bridge.spool.used_bytes <= 50_000
        assert "the spool or its disk is full" in bridge.said[-1]
    monkeypatch.undo()
    with opened(tmp_path, daemon.address) as bridge:
        (run,) = bridge.outbox.runs
        kept = 200 - run.dropped
        add(bridge.outbox, run, range(200, 210))
        bridge.outbox.lose(run, 3, "a gap at the very end")
        bridge.outbox.end(run)
    assert f"Delivered {kept + 10} scans of full; {203 - kept} are missing" in deliver(tmp_path, daemon)[-1]
    info, numbers = finished(daemon, "full")
    assert (info.lost, numbers) == (203 - kept, [*range(kept), *range(200, 210)])


def test_cut_links_and_a_restart_neither_lose_nor_repeat_a_scan(daemon, tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "MAX_BACKLOG_BYTES", 60_000)
    with contextlib.closing(Link(daemon.address)) as link, opened(tmp_path, link.address) as bridge:
        run = bridge.outbox.begin("cut")
        for first in (0, 100, 200):
            add(bridge.outbox, run, range(first, first + 100))
            used_bytes = bridge.spool.used_bytes
            pump_until(bridge.outbox, lambda: bridge.spool.used_bytes < max(used_bytes, 1))  # noqa: B023
            link.cut()
        bridge.outbox.end(run)
    deliver(tmp_path, daemon)
    info, numbers = finished(daemon, "cut")
    assert (info.lost, numbers) == (0, list(range(300)))


@pytest.mark.parametrize("fault", ["nearly-full", "failing"])
def test_without_a_disk_scans_still_reach_a_running_daemon(daemon, tmp_path, monkeypatch, fault):
    with opened(tmp_path, daemon.address) as bridge:
        if fault == "failing":
            bridge.spool._database.execute("PRAGMA query_only = ON")
        else:
            monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
        run = bridge.outbox.begin(fault)
        add(bridge.outbox, run, range(50))
        assert bridge.spool.used_bytes == 0
        bridge.outbox.end(run)
        pump_until(bridge.outbox, lambda: not bridge.outbox.runs)
    assert finished(daemon, fault)[1] == list(range(50))


def test_a_run_ends_though_a_power_cut_took_the_spools_latest_writes(daemon, tmp_path):
    with opened(tmp_path, daemon.address) as bridge:
        add(bridge.outbox, bridge.outbox.begin("power"), range(10))
    earlier = (tmp_path / "spool.sqlite").read_bytes()
    with opened(tmp_path, daemon.address) as bridge:
        add(bridge.outbox, bridge.outbox.runs[0], range(10, 30))
        pump_until(bridge.outbox, lambda: not bridge.spool.used_bytes)
    (tmp_path / "spool.sqlite").write_bytes(earlier)
    with opened(tmp_path, daemon.address) as bridge:
        bridge.outbox.end(bridge.outbox.runs[0], "The power failed.")
    deliver(tmp_path, daemon)
    info, numbers = finished(daemon, "power")
    assert (info.problem, numbers) == ("The power failed.", list(range(30)))


def test_damage_in_the_spool_costs_a_counted_stretch_and_no_more(daemon, nowhere, tmp_path):
    with opened(tmp_path, nowhere) as bridge:
        run = bridge.outbox.begin("damaged")
        add(bridge.outbox, run, range(200))
        bridge.outbox.end(run)
    with contextlib.closing(sqlite3.connect(tmp_path / "spool.sqlite")) as database, database:
        database.execute("UPDATE messages SET frames = zeroblob(9) WHERE seq = 70")
    deliver(tmp_path, daemon)
    info, numbers = finished(daemon, "damaged")
    assert (info.lost, numbers) == (64, [*range(64), *range(128, 200)])


def test_a_refused_run_waits_for_a_key_that_may_send(tmp_path):
    create_keys(tmp_path)
    with Daemon(tmp_path / "out", "--keys", tmp_path, key=tmp_path / "watcher.key") as keyed:
        keyed.wait_for()
        with opened(tmp_path, keyed.address, key=tmp_path / "watcher.key") as bridge:
            run = bridge.outbox.begin("keyed")
            add(bridge.outbox, run, range(20))
            bridge.outbox.end(run)
            pump_until(bridge.outbox, lambda: any("key does not allow" in line for line in bridge.said))
        with opened(tmp_path, keyed.address, key=tmp_path / "sender.key") as bridge:
            pump_until(bridge.outbox, lambda: not bridge.outbox.runs)
        assert progress(keyed, "keyed").scans == 20


def test_a_spool_is_for_one_bridge_and_a_foreign_file_is_left_alone(tmp_path):
    with contextlib.closing(Spool(tmp_path, 1)), pytest.raises(UserError, match="Another bridge"):
        Spool(tmp_path, 1)
    with contextlib.closing(sqlite3.connect(tmp_path / "spool.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(UserError, match="newer mzpilot"):
        Spool(tmp_path, 1)
    (tmp_path / "spool.sqlite").write_text("notes" * 100)
    with pytest.raises(UserError, match="Move it away"):
        Spool(tmp_path, 1)
    assert (tmp_path / "spool.sqlite").read_text() == "notes" * 100


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--instrument", "astral"], "knows no instrument 'astral'"),
        (["--assemblies", "absent"], "is not a folder"),
        (["--spool-mb", "0"], "leaves no room"),
        (["--key", "absent.key"], "Cannot read the key"),
    ],
)
def test_bad_options_are_told_at_the_start(flags, cause, nowhere, tmp_path, capsys):
    assert main(["bridge", "--to", nowhere, "--spool", str(tmp_path), *flags]) == 1
    assert cause in capsys.readouterr().err


def test_the_bridge_imports_no_other_package():
    script = (
        "import sys; before = set(sys.modules); import mzpilot.streaming.bridge.__main__;"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    owners = importlib.metadata.packages_distributions()
    imported = {owner for module in modules for owner in owners.get(module, ())}
    assert imported - {"mzpilot", "typing_extensions"} == {"pyzmq", "msgspec", "numpy"}


def test_the_sender_on_the_protocol_page_works(daemon, tmp_path):
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/protocol.md").read_text("utf-8"), re.DOTALL)
    page = {"__name__": "page"}
    exec(source, page)
    with contextlib.closing(Link(daemon.address)) as link:

        def scans():
            for number in range(1500):
                if number == 1200:
                    link.cut()
                yield {"native_id": f"scan={number}", "ms_level": 1}, [400.25, 500.5], [number, 1]

        page["send_run"](f"tcp://{link.address}", "by the page", scans())
    info, numbers = finished(daemon, "by the page")
    assert (info.lost, info.rejected, numbers) == (0, 0, list(range(1500)))
    subprocess.run([sys.executable, "-c", source, f"tcp://{daemon.address}"], check=True)
    assert finished(daemon, "example")[1] == [1, 2]


@pytest.fixture(scope="module")
def assembly(tmp_path_factory):
    if not (shutil.which("mcs") and importlib.util.find_spec("pythonnet")):
        pytest.skip("needs Mono (Debian's mono-devel) and pythonnet (the bridge extra)")
    return stand_in.build(tmp_path_factory.mktemp("assemblies"))


@pytest.fixture(scope="module")
def alone(assembly, tmp_path_factory):
    """How to start the bridge in a Python that can see nothing but the packages that it may need."""
    site = tmp_path_factory.mktemp("site")
    (site / "mzpilot").symlink_to(Path(mzpilot.__file__).parent)
    for package in map(importlib.metadata.distribution, PACKAGES + PYTHONNETS_OWN):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (site / name).symlink_to(package.locate_file(name))
    return {"entry": ("-S", "-P", *stand_in.STANDALONE), "PYTHONPATH": site}


@pytest.mark.parametrize("family", ["tribrid", "exploris", "exactive"])
def test_every_value_arrives_and_every_scan_is_disposed(family, daemon, assembly, alone, tmp_path):
    stand_in.install(family, assembly, tmp_path)
    script = (
        rf"scans 900 902 9 1000; open D:\data\{family}.raw; scans 1 40 2000 1000; broken 41 42 9 1000; await;"
        "scans 43 43 0 1000; close; scans 44 44 9 1000; scans 1 9999999 9 100"
    )
    with start_bridge(tmp_path, daemon.address, script, **alone) as bridge:
        bridge.expect(f"Scans of {family} are missing: reading failed .the shared memory is gone")
        wait_for(lambda: (stored := progress(daemon, family)) and stored.scans == 40)
        with RunStore(daemon.out / family) as store:
            assert all(is_intact(scan, number, 2000, family) for number, scan in enumerate(store.scans(), 1))
        bridge.go_on()
        bridge.expect(f"Delivered 42 scans of {family}; 2 are missing")
        bridge.process.terminate()  # while idle scans are still firing
        assert bridge.exit_code() == 0
    report = bridge.report("released")
    assert 47 < report["given"] <= report["disposed"] + 1  # one may be in the handler at that moment
    assert not report["subscribed"]
    info, numbers = finished(daemon, family)
    assert (info.lost, info.problem, numbers) == (2, None, [*range(1, 41), 43, 44])


def test_a_killed_bridge_and_an_unplugged_instrument_go_on_with_their_run(daemon, assembly, tmp_path):
    flags = "--assemblies", assembly.parent
    with start_bridge(tmp_path, daemon.address, "open killed; scans 1 20 9 1000", *flags) as bridge:
        wait_for(lambda: (stored := progress(daemon, "killed")) and stored.scans == 20)
    with opened(tmp_path / "spool", daemon.address) as between:  # however long the restart takes
        zero_s = between.outbox.runs[0].zero_s
    script = f"running; clock {zero_s}; scans 31 40 9 1000; unplug; scans 46 50 9 1000; close"
    with start_bridge(tmp_path, daemon.address, script, *flags, entry=("-m", "mzpilot", "bridge")) as bridge:
        bridge.expect("Delivered 35 scans of killed; 15 are missing")
    info, numbers = finished(daemon, "killed")
    assert (info.lost, info.problem, numbers) == (15, None, [*range(1, 21), *range(31, 41), *range(46, 51)])


def test_an_overrun_queue_drops_and_counts_instead_of_holding_the_instrument(assembly, tmp_path):
    script = f"""
import pathlib
from mzpilot.streaming.bridge import instrument
instrument.MAX_QUEUED_BYTES = 100_000
listening = instrument.Instrument("tribrid", pathlib.Path({str(assembly.parent)!r}), print)
listening._listener.Look()
input()
print("events", *(getattr(event, "count", type(event).__name__) for event in listening.close()))
"""
    steps = "scans 1 50 2000 100000; close; report"
    with stand_in.Program("-c", script, STAND_IN_SCRIPT=steps, MONO_REGISTRY_PATH=tmp_path) as program:
        assert program.report("played")["disposed"] == 50
        program.go_on()
        assert program.expect("events (.*)")[1].split() == [
            "State",
            *4 * ["RawScan"],
            "46",
            "Closing",
            "State",
        ]


def test_check_tells_what_it_finds_and_sends_nothing(daemon, assembly, tmp_path):
    stand_in.install("exploris", assembly, tmp_path)
    with start_bridge(tmp_path, daemon.address, "open checked; scans 1 200 9 100000", "--check") as bridge:
        assert bridge.exit_code() == 0
    for line in (
        "API: exploris",
        "Instrument: Stand-in exploris",
        "Scans: 50 MS1, 150 MS2; 172 with a noise band",
        r"AGC Target: +100000 +AGC target\n",
        r"Setting 69 +0.00\n",
        r"Not seen[\s\S]*SPS masses",
    ):
        assert re.search(line, bridge.output)
    assert not progress(daemon, "checked")


@pytest.mark.parametrize(
    ("families", "cause"),
    [((), "Found no Thermo Instrument API"), (("tribrid", "exactive"), "Choose one with")],
)
def test_no_api_or_several_are_told(families, cause, assembly, nowhere, tmp_path):
    for family in families:
        stand_in.install(family, assembly, tmp_path / "registry")
    with start_bridge(tmp_path / "registry", nowhere, "") as bridge:
        assert bridge.exit_code() == 1
    assert cause in bridge.output
    assert "Traceback" not in bridge.output
