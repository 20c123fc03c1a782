"""The bridge against the C# stand-in and a real daemon that is killed and stays down for a minute.

Needs Mono and pythonnet, about two minutes, and 6 GB of free disk.
"""

import sys
import time
from pathlib import Path

import psutil
from daemons import Daemon
from figures import figure, run_parts

from mzpilot.daemon.store import RunStore

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import stand_in

PEAKS, PER_S = 2000, 1000
UP_S, DOWN_S, UP_AGAIN_S = 5, 60, 8
SCANS = PER_S * (UP_S + DOWN_S + UP_AGAIN_S)
BURST_SCANS = 8000
IDLE_S = 5
# What a bridge without the bulk copy does.
PYTHON_LOOP = """
import sys, clr
assembly = clr.AddReference(sys.argv[1])
from StandIn import IMassIntensity, IOnlineContainer

def read(sender, arrival):
    scan = arrival.GetScan()
    [(peak.Mz, peak.Intensity) for peak in map(IMassIntensity, scan.Centroids)]
    scan.Dispose()

container = IOnlineContainer(assembly.CreateInstance("StandIn.TribridContainer"))
container.StartOnlineAccess()
scans = container.Get(1).GetMsScanContainer(0)
scans.MsScanArrived += read
input()
"""


def cpu_s(process):
    return sum(process.cpu_times()[:2])


def wait_until_stored(folder, count):
    def is_stored():
        time.sleep(0.1)
        with RunStore(folder) as store:
            return store.format and store.progress().seq >= count

    stand_in.wait_for(is_stored)


def intact_scans(folder):
    with RunStore(folder) as store:
        checks = (stand_in.is_intact(scan, n, PEAKS, "tribrid") for n, scan in enumerate(store.scans(), 1))
        return sum(checks), store.progress().info.lost


def outage(folder):
    assemblies = stand_in.build(folder).parent
    script = f"await; open outage; scans 1 {SCANS} {PEAKS} {PER_S}; report"
    with Daemon(folder / "out") as daemon:
        daemon.wait_for()
        started_s = time.perf_counter()
        with stand_in.start_bridge(folder, daemon.address, script, "--assemblies", assemblies) as bridge:
            bridge.expect("Listening to the instrument")
            start_s, process = time.perf_counter() - started_s, psutil.Process(bridge.process.pid)
            before_s = cpu_s(process)
            bridge.go_on()
            time.sleep(UP_S)
            live = daemon.wait_for().runs[0]
            daemon.kill()
            time.sleep(DOWN_S)
            spool_mb = (folder / "spool" / "spool.sqlite").stat().st_size / 1e6
            memory_mb, restarted_s = process.memory_info().rss / 1e6, time.perf_counter()
            daemon.start()
            report = bridge.report("played")
            wait_until_stored(daemon.out / "outage", SCANS)
            caught_up_s, used_s = time.perf_counter() - restarted_s, cpu_s(process) - before_s
            intact, lost = intact_scans(daemon.out / "outage")
    rate, disposed = SCANS / report["seconds"], int(report["disposed"])
    figure("Rate of 2,000-peak scans", "1,000/s", f"{rate:,.0f}/s", is_met=round(rate) >= PER_S)
    figure(
        f"Scans with every value intact, daemon down for {DOWN_S} s",
        "all",
        f"{intact:,} of {SCANS:,}; {lost} lost",
        is_met=intact == SCANS,
    )
    figure("Scans disposed", "all", f"{disposed:,} of {SCANS:,}", is_met=disposed == SCANS)
    held = "median {median_ms:.2f} ms, 99% {p99_ms:.2f} ms, longest {max_ms:.0f} ms".format(**report)
    figure("Instrument's thread held by a scan", "", held)
    figure("Instrument to scored, daemon up", "", f"{live.lag_ms:.1f} ms at the end of {UP_S} s")
    figure("Bridge's CPU time a scan", "", f"{1000 * used_s / SCANS:.2f} ms")
    figure(
        "Spool and memory after the outage", "", f"{spool_mb:,.0f} MB on disk, {memory_mb:.0f} MB resident"
    )
    figure("From the daemon's restart to its holding every scan", "", f"{caught_up_s:.0f} s")
    figure("Start to listening", "", f"{start_s:.1f} s")


def burst_and_rest(folder):
    assemblies = stand_in.build(folder).parent
    script = f"await; open burst; scans 1 {BURST_SCANS} {PEAKS} 1000000"
    with (
        Daemon(folder / "out") as daemon,
        stand_in.start_bridge(folder, daemon.address, script, "--assemblies", assemblies) as bridge,
    ):
        daemon.wait_for()
        bridge.expect("Listening to the instrument")
        process = psutil.Process(bridge.process.pid)
        time.sleep(1)
        before_s = cpu_s(process)
        time.sleep(IDLE_S)
        figure("Idle, share of a core", "", f"{(cpu_s(process) - before_s) / IDLE_S:.1%}")
        pair = process, daemon.processes()[0]
        started_s, before = time.perf_counter(), list(map(cpu_s, pair))
        bridge.go_on()
        daemon.wait_for(lambda status: status.scans >= BURST_SCANS)
        wall_s = time.perf_counter() - started_s
        bridge_s, daemon_s = (cpu_s(one) - then_s for one, then_s in zip(pair, before, strict=True))
    assembly, script = assemblies / "Thermo.TNG.Factory.dll", f"scans 1 30 {PEAKS} 1000000; report"
    with stand_in.Program("-c", PYTHON_LOOP, assembly, STAND_IN_SCRIPT=script) as loop:
        peer = f"{1000 / loop.report('played')['median_ms']:.0f} scans/s, only reading peaks in a Python loop"
    times = f"{wall_s:.1f} s; CPU {bridge_s:.1f} s in the bridge, {daemon_s:.1f} s in the daemon"
    figure("Flat out, instrument to scored", "", f"{BURST_SCANS / wall_s:,.0f} scans/s ({times})", peer)


if __name__ == "__main__":
    run_parts(outage, burst_and_rest)
