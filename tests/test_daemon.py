"""The daemon as users run it: processes, sockets on loopback, and the tables that come out."""

import itertools
import json
import random
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import psutil
import pytest
import zmq
from commands import call, read_tsv
from daemons import Daemon, Link, free_address
from figures import command
from fuzzing import damaged
from robustness import tables

from mzpilot.daemon.status import StatusClient
from mzpilot.errors import UserError
from mzpilot.formats.spectra import read_spectra
from mzpilot.streaming import protocol
from mzpilot.streaming.playback import send_run
from mzpilot.streaming.sockets import check_not_turned_away, connect


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("é files")
    assert call("simulate", "run", "--minutes", 3, "-o", folder / "run.mzML") == 0
    return folder / "run.mzML", ("--fasta", folder / "run.fasta", "--samples", folder / "run.samples.tsv")


@pytest.fixture(scope="module")
def scans(files):
    return list(read_spectra(files[0]))


@pytest.fixture(scope="module")
def calm(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("calm")
    subprocess.run(command("run", files[0], *files[1], "--out", out), check=True)
    return out


def test_run_writes_every_scan_and_lists_the_changed_proteins(files, scans, calm):
    assert read_tsv(calm / "run/scans.tsv")["native_id"].to_list() == [
        scan.header.native_id for scan in scans
    ]
    assert json.loads((calm / "run/summary.json").read_text())["kit"] == "tmt10"
    changed = read_tsv(files[0].with_suffix(".truth-proteins.tsv")).filter("changed")["protein"]
    assay = read_tsv(calm / "assay.tsv")
    assert assay["protein"].n_unique() >= 3
    assert set(assay["protein"]) <= set(changed)
    assert not assay["peptide"].str.contains("+229", literal=True).any()
    exported = pl.read_csv(calm / "methods/altis.csv")["Precursor (m/z)"].sort()
    assert exported.to_list() == pytest.approx(assay["precursor_mz"].sort().to_list(), abs=1e-3)


def test_search_gives_the_daemons_matches_and_quantify_its_changes(files, calm, tmp_path):
    assert call("search", files[0], *files[1][:2], "-o", tmp_path / "psms.tsv") == 0
    assert (tmp_path / "psms.tsv").read_bytes() == (calm / "run/psms.tsv").read_bytes()
    assert call("quantify", tmp_path / "psms.tsv", *files[1][2:], "-o", tmp_path / "proteins.tsv") == 0
    changes = read_tsv(tmp_path / "proteins.tsv").join(read_tsv(calm / "proteins.tsv"), "protein")
    assert len(changes) >= len(read_tsv(calm / "proteins.tsv")) > 50
    assert changes["log2_fold_change"].to_list() == pytest.approx(changes["log2_fold_change_right"], abs=0.1)


def test_kills_cuts_and_any_order_of_starting_change_no_table(files, scans, calm, tmp_path):
    daemon = Daemon(tmp_path, *files[1])
    link = Link(daemon.address)
    watch = subprocess.Popen(command("watch", "--to", daemon.address), stdout=subprocess.PIPE, text=True)
    sender = subprocess.Popen(command("play", files[0], "--to", link.address, "--speed", 30))
    try:
        with daemon:
            daemon.wait_for(lambda status: status.scans > 300)
            link.cut()
            daemon.wait_for(lambda status: status.scans > 600)
            sender.kill()
        with daemon:
            assert 0 < daemon.wait_for().runs[0].scans < len(scans)
            for _ in range(2):  # the second time, it is not counted again
                assert call("play", files[0], "--to", link.address, "--speed", "max") == 0
            assert call("stop", "--to", daemon.address) == 0
            assert daemon.process.wait() == 0
        assert f"{len(scans):,} scans" in watch.communicate(timeout=60)[0]
    finally:
        for process in (watch, sender):
            process.kill()
            process.wait()
        link.close()
    assert tables(tmp_path) == tables(calm)


def test_a_folder_refuses_other_settings_and_keeps_its_tables(files, calm, capsys):
    before = tables(calm)
    assert call("run", files[0], *files[1], "--fixed-mod", "C=46", "--out", calm) == 1
    assert "another setting of fixed_mods" in capsys.readouterr().err
    assert tables(calm) == before


def test_nothing_of_the_users_is_overwritten(files, calm, tmp_path, capsys):
    (tmp_path / "assay.tsv").write_text("the lab's own")
    assert call("run", files[0], "--out", tmp_path) == 1
    assert (tmp_path / "assay.tsv").read_text() == "the lab's own"
    (tmp_path / "linked.csv").hardlink_to(calm / "methods/altis.csv")
    for assay in (calm / "assay.tsv", calm / "methods/altis.csv", tmp_path / "linked.csv"):
        assert call("run", files[0], *files[1], "--assay", assay, "--out", calm) == 1
        assert "overwrite the input" in capsys.readouterr().err
    (tmp_path / "cohort").mkdir()
    sheet = tmp_path / "cohort/injections.tsv"
    sheet.write_text("file\na\n")
    assert call("run", files[0], "--samples", sheet, "--out", sheet.parent) == 1
    assert "overwrite the input" in capsys.readouterr().err


def test_the_complete_scans_of_a_truncated_file_are_kept_and_someone_is_told(files, tmp_path):
    whole = files[0].read_bytes()
    cut = whole[: len(whole) // 10]
    (tmp_path / "cut.mzML").write_bytes(cut)
    keep_message = [
        sys.executable,
        "-c",
        "import sys; open('told.json', 'ab').write(sys.stdin.buffer.read())",
    ]
    (tmp_path / "mzpilot.toml").write_text(f"notify_command = {json.dumps(keep_message)}")
    ended = subprocess.run(
        command("run", "cut.mzML", "--out", "."), cwd=tmp_path, capture_output=True, text=True
    )
    assert '"code":"incomplete"' in (tmp_path / "told.json").read_text()
    assert ended.returncode == 1
    assert "cut.mzML" in ended.stderr and "Traceback" not in ended.stderr
    assert len(read_tsv(tmp_path / "cut/scans.tsv")) == cut.count(b"</spectrum>")
    assert json.loads((tmp_path / "cut/summary.json").read_text())["verdict"] == "fault"


def test_bad_input_gives_one_message(files, tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            ([tmp_path / "absent.mzML"], "absent.mzML"),
            ([files[1][1]], "mzML"),
            ([files[0], "--tags", "tmt12"], "not a kit"),
            ([files[0], "--speed", "fast"], "not a speed"),
            ([files[0], "--listen", taken.getsockname()[1]], "Cannot listen"),
        ]:
            assert call("run", *arguments, "--out", tmp_path / "out") == 1
            (message,) = capsys.readouterr().err.splitlines()
            assert cause in message
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="class")
def daemon(files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trouble")
    (folder / "p.fasta").write_bytes(files[1][1].read_bytes())
    with Daemon(folder / "out", "--fasta", folder / "p.fasta") as daemon:
        daemon.wait_for()
        yield daemon


class TestOneDaemonThroughTrouble:
    def test_a_second_daemon_is_refused_the_folder(self, daemon, capsys):
        assert call("serve", "--out", daemon.out, "--listen", free_address()) == 1
        assert "Another daemon" in capsys.readouterr().err

    def test_two_senders_of_one_name_get_a_folder_each(self, daemon, scans):
        go_on = threading.Event()

        def send(part):
            items = itertools.chain(part[:5], iter(go_on.wait, True), part[5:])
            return send_run("../\x1b[2Jsame", items, address=daemon.address)

        with ThreadPoolExecutor() as threads:
            threads.map(send, (scans[:60], scans[100:180]))
            assert daemon.wait_for_alert("two-senders") and daemon.wait_for_alert("name-taken")
            go_on.set()
        daemon.wait_until_finished()
        written = {
            path.parent.name: len(read_tsv(path))
            for path in daemon.out.parent.rglob("scans.tsv")
            if "same" in str(path)
        }
        assert sorted(written) == ["__[2Jsame", "__[2Jsame-2"]
        assert sorted(written.values()) == [60, 80]

    def test_good_scans_between_bad_ones_are_all_scored(self, daemon, scans):
        chance, good = random.Random(0), scans[500:900]
        with connect(daemon.address) as link:
            link.send(protocol.encode(protocol.RunStart("fuzz", "fuzz")))
            link.recv()
            for number, scan in enumerate(good):
                link.send_multipart(damaged(protocol.encode_item(scan, "fuzz", 2 * number + 1, 0), chance))
                link.send_multipart(
                    protocol.encode_item(scan, "fuzz", 2 * number + 1, 0)[:2]
                )  # if it lost its number
                link.send_multipart(protocol.encode_item(scan, "fuzz", 2 * number + 2, 0))
            link.send(protocol.encode(protocol.RunEnd("fuzz", 2 * len(good) + 1)))
            daemon.wait_for(lambda status: status.runs[-1].state == "finished")
        assert {scan.header.native_id for scan in good} <= set(
            read_tsv(daemon.out / "fuzz/scans.tsv")["native_id"]
        )
        alerts = (daemon.out / "fuzz/alerts.tsv").read_text()
        assert "fault\t" in alerts and "fault in mzpilot" not in alerts

    def test_an_oversized_message_is_never_held(self, daemon):
        receiver = daemon.processes()[0]
        before = receiver.memory_info().rss
        with (
            connect(daemon.address) as link,
            link.get_monitor_socket(zmq.EVENT_DISCONNECTED) as disconnections,
        ):
            link.send_multipart([b"header", bytes(300 * 1024**2)], copy=False)
            assert disconnections.poll(60_000)
            link.disable_monitor()
        assert daemon.wait_for().state == "listening"
        assert receiver.memory_info().rss < before + 50 * 1024**2

    def test_a_client_that_never_reads_holds_nothing_up(self, daemon, scans):
        with connect(daemon.address) as stalled:
            for _ in range(2000):
                stalled.send(protocol.encode(protocol.StatusRequest()))
            assert send_run("beside", scans[200:300], address=daemon.address).items == 100
            assert daemon.wait_until_finished().runs[-1].findings.scans == 100

    def test_a_killed_worker_is_replaced(self, daemon, scans):
        daemon.processes()[1].kill()
        send_run("after", scans[300:370], address=daemon.address)
        daemon.wait_until_finished()
        assert len(read_tsv(daemon.out / "after/scans.tsv")) == 70

    @pytest.mark.skipif(
        not hasattr(psutil, "RLIMIT_FSIZE"), reason="a full disk is staged with a Linux limit"
    )
    def test_scans_wait_while_the_disk_is_full(self, daemon, scans):
        receiver, unlimited = daemon.processes()[0], psutil.RLIM_INFINITY
        receiver.rlimit(psutil.RLIMIT_FSIZE, (1000, unlimited))
        with ThreadPoolExecutor() as threads:
            delivery = threads.submit(send_run, "full", scans[400:480], address=daemon.address)
            try:
                assert daemon.wait_for_alert("cannot-store").severity == "fault"
                time.sleep(0.5)
                assert not delivery.done()
            finally:
                receiver.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
        assert "cannot-store" not in {alert.code for alert in daemon.wait_until_finished().alerts}
        assert len(read_tsv(daemon.out / "full/scans.tsv")) == 80

    def test_a_changed_fasta_is_reported_and_never_used(self, daemon):
        (daemon.out.parent / "p.fasta").write_text(">other\nMPEPTIDEKAAAAAAAR\n")
        assert "p.fasta" in daemon.wait_for_alert("input-changed").message
        daemon.processes()[1].kill()
        daemon.wait_for(lambda status: any("has changed" in alert.action for alert in status.alerts))
        assert "p.fasta changed on disk" in (daemon.out / "mzpilot.log").read_text()


def test_keys_decide_who_may_send_watch_and_stop(scans, tmp_path):
    assert [call("keys", tmp_path / name) for name in ("keys", "foreign", "keys")] == [0, 0, 1]
    sender, watcher, operator = (tmp_path / f"keys/{role}.key" for role in ("sender", "watcher", "operator"))
    unlisted = json.loads((tmp_path / "foreign/operator.key").read_text())
    unlisted["daemon_public"] = json.loads(sender.read_text())["daemon_public"]
    (tmp_path / "unlisted.key").write_text(json.dumps(unlisted))
    with Daemon(tmp_path / "out", "--keys", tmp_path / "keys", key=watcher) as daemon:
        daemon.wait_for()
        for key in (None, tmp_path / "unlisted.key", tmp_path / "foreign/operator.key"):
            with StatusClient(daemon.address, key) as stranger:
                assert stranger.ask(0.3, stop=True) is None
            with pytest.raises(UserError, match="key"):
                for _ in range(20):  # a busy machine may not answer at once
                    check_not_turned_away(daemon.address, key)
        with pytest.raises(UserError, match="watcher's key"):
            send_run("run", scans[:10], address=daemon.address, key=watcher)
        for name, key in (("stop", watcher), ("stop", sender), ("status", sender)):
            assert call(name, "--to", daemon.address, "--key", key) == 1
        assert (daemon.wait_for().state, daemon.wait_for().runs) == ("listening", [])
        assert send_run("run", scans[:10], address=daemon.address, key=sender).items == 10
        assert call("stop", "--to", daemon.address, "--key", operator) == 0
    assert len(read_tsv(tmp_path / "out/run/scans.tsv")) == 10
