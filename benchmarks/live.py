"""The figures of the live path: `python benchmarks/live.py [PART ...]`.

The parts are throughput, latency and commands; by default all. Run it on an otherwise idle machine.
"""

import dataclasses
import os
import statistics
import tempfile
import time

import msgspec
from daemons import Daemon
from figures import ERWINIA_FASTA, ERWINIA_RUN, METHYLTHIO, figure, run_parts, seconds_of

from mzpilot.formats.spectra import read_spectra
from mzpilot.streaming.playback import send_run

SEARCH = "--fasta", ERWINIA_FASTA, "--fixed-mod", METHYLTHIO


def retimed(scans, repeats, scans_per_s):
    return [
        dataclasses.replace(
            scan, header=msgspec.structs.replace(scan.header, rt_min=number / scans_per_s / 60)
        )
        for number, scan in enumerate(scans * repeats)
    ]


def throughput(folder):
    scans = retimed(list(read_spectra(ERWINIA_RUN)), 12, 10)
    with Daemon(folder / "throughput", *SEARCH) as daemon:
        daemon.wait_for()
        started_s = time.perf_counter()
        send_run("flat-out", scans, address=daemon.address)  # returns when the last scan is on disk
        rate = len(scans) / (time.perf_counter() - started_s)
        live = daemon.wait_for().runs[0].findings
        final = daemon.wait_until_finished().runs[0].findings
    assert live.identifications.psms and not live.is_final, "the worker was not running beside the scans"
    measured = f"{rate:,.0f} scans/s over {len(scans):,}; {len(scans) - final.scans} lost"
    figure(
        "Sustained rate",
        "4,000 scans/s; goal 6,000",
        measured,
        "",
        rate >= 4000 and final.scans == len(scans),
    )


def latency(folder):
    scans = retimed(list(read_spectra(ERWINIA_RUN)), 1, 300)
    with Daemon(folder / "latency", *SEARCH) as daemon:

        def scans_then_status():
            yield from scans
            runs.extend(daemon.wait_for(lambda status: status.scans == len(scans)).runs)

        runs = []
        send_run("paced", scans_then_status(), address=daemon.address, speed=1)
    lag_ms = runs[0].lag_p99_ms
    figure("Send to scored at 300 scans/s, 99th percentile", "under 2 ms", f"{lag_ms:.2f} ms", "", lag_ms < 2)


def commands(folder):
    times_s = [
        seconds_of("run", ERWINIA_RUN, *SEARCH, "--out", folder / f"run{number}") for number in range(4)
    ]
    run_s = statistics.median(times_s[1:])  # the first fills the cache
    figure("`mzpilot run` on Erwinia, index cached", "under 10 s", f"{run_s:.1f} s", "", run_s < 10)
    search_s = seconds_of("search", ERWINIA_RUN, *SEARCH, "-o", folder / "psms.tsv")
    figure("`mzpilot search` on Erwinia", "", f"{search_s:.1f} s")
    with Daemon(folder / "status") as daemon:
        daemon.wait_for()
        for arguments in (["--help"], ["status", "--to", daemon.address]):
            answer_s = statistics.median(seconds_of(*arguments) for _ in range(5))
            figure(f"`mzpilot {arguments[0]}`", "under 0.3 s", f"{answer_s:.2f} s", "", answer_s < 0.3)
    with tempfile.TemporaryDirectory() as os.environ["MZPILOT_CACHE"]:
        cold_s, warm_s = (seconds_of("demo", "--out", folder / "demo") for _ in range(2))
    measured = f"{cold_s:.0f} s the first time, with compiling; then {warm_s:.0f} s"
    figure("`mzpilot demo`", "under 60 s", measured, "", cold_s < 60)


if __name__ == "__main__":
    run_parts(throughput, latency, commands)
