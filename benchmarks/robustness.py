"""Leaving the daemon alone: `python benchmarks/robustness.py [PART ...]`, all on loopback.

The parts are kills, soak and fuzz; by default all, which takes most of an hour.
"""

import dataclasses
import itertools
import random
import subprocess
import time

import numpy as np
from daemons import Daemon, Link
from figures import ERWINIA_FASTA, ERWINIA_RUN, METHYLTHIO, command, figure, run_parts, seconds_of
from fuzzing import fuzzed_scans
from live import SEARCH, retimed

from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.search import SearchSettings
from mzpilot.formats.spectra import read_spectra
from mzpilot.search.engine import SearchEngine
from mzpilot.streaming.playback import send_run
from mzpilot.workflows.analyser import RunAnalyser
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.search_file import search_scans

KILLS = 50


def tables(out):
    """Earlier versions of the list are left out: they depend on when the worker looked."""
    paths = [*out.glob("*.tsv"), *out.glob("*/*.tsv"), *out.glob("methods/*.csv")]
    return {path.relative_to(out): path.read_bytes() for path in paths if not path.name.startswith(".")}


def _disturbed_run(out, chance, kills):
    """Returns how often the daemon was killed before the run's tables were final."""
    with Daemon(out, *SEARCH) as daemon:
        link = Link(daemon.address)
        play = command("play", ERWINIA_RUN, "--to", link.address, "--speed", 300)
        sender = subprocess.Popen(play, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for killed in range(kills + 1):
            if chance.random() < 0.85:  # else it is killed while it starts
                daemon.wait_for()
            time.sleep(chance.uniform(0, 1.5))
            link.cut()
            time.sleep(chance.uniform(0, 1.5))
            status = daemon.wait_for() if sender.poll() == 0 else None
            if killed == kills or (status and status.runs[0].state == "finished"):
                break
            daemon.kill()
            daemon.start()
            if chance.random() < 0.3:
                sender.kill()
                sender.wait()
                sender = subprocess.Popen(play, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        assert sender.wait() == 0
        daemon.wait_until_finished()
        link.close()
    return killed


def kills(folder):
    seconds_of("run", ERWINIA_RUN, *SEARCH, "--out", folder / "calm")
    chance, killed, same = random.Random(0), 0, []
    while killed < KILLS:
        out = folder / f"disturbed-{len(same)}"
        killed += _disturbed_run(out, chance, min(KILLS - killed, 20))
        differing = {path for path, _ in tables(out).items() ^ tables(folder / "calm").items()}
        print(f"{killed} kills so far. Files that differ: {', '.join(map(str, differing)) or 'none'}.")
        same.append(not differing)
    measured = f"the same bytes in {sum(same)} of {len(same)} runs, {len(tables(out))} files each"
    figure(
        f"Tables after {KILLS} kills, with links cut and senders restarted",
        "as undisturbed",
        measured,
        "",
        all(same),
    )


def soak(folder, runs=100, scans_a_run=50_000):
    """One scan in seven keeps its peaks and the rest three, so that this ends within the hour."""
    erwinia = list(read_spectra(ERWINIA_RUN))

    def thinned(scan):
        kept = np.sort(scan.intensity.argsort()[-3:])
        return dataclasses.replace(scan, mz=scan.mz[kept], intensity=scan.intensity[kept])

    scans = retimed((erwinia + list(map(thinned, erwinia)) * 6)[:scans_a_run], 1, 10)
    paced, memory_mb, lags_ms = retimed(erwinia[3000:6000], 1, 300), [], []
    with Daemon(folder / "soak", *SEARCH) as daemon:

        def paced_scans():
            yield from paced
            lags_ms.append(daemon.wait_for().runs[-1].lag_p99_ms)

        for run in range(1, runs + 1):
            own = [dataclasses.replace(scan, intensity=scan.intensity + run) for scan in scans[:50]]
            send_run(f"run-{run}", own + scans[50:], address=daemon.address)  # no two are one measurement
            status = daemon.wait_for(lambda status: getattr(status.runs[-1].findings, "is_final", False))
            assert status.runs[-1].findings.scans == scans_a_run
            if run in (5, runs):
                daemon.wait_until_finished()
                send_run(f"paced-{run}", paced_scans(), address=daemon.address, speed=1)
                daemon.wait_until_finished()
                time.sleep(10)
                memory_mb.append([process.memory_info().rss / 1024**2 for process in daemon.processes()])
        busy_s = -sum(sum(process.cpu_times()[:2]) for process in daemon.processes())
        time.sleep(30)
        busy_s += sum(sum(process.cpu_times()[:2]) for process in daemon.processes())
    early, late = map(sum, memory_mb)
    measured = f"{early:.0f} MB, then {late:.0f} MB ({late / early - 1:+.0%})"
    print("Receiver and worker, in MB:", np.round(memory_mb).tolist())
    figure(f"Memory after run 5 and run {runs}", "within 10%", measured, "", late <= 1.1 * early)
    figure(
        "99th percentile of latency at those times", "unchanged", "{:.2f} ms, then {:.2f} ms".format(*lags_ms)
    )
    figure("Idle", "under 1% of a core", f"{busy_s / 30:.2%}", "", busy_s / 30 < 0.01)


def fuzz(_, duration_s=600):
    inputs = Inputs.load(Settings(search=SearchSettings(fasta=str(ERWINIA_FASTA), fixed_mods=(METHYLTHIO,))))
    engine = SearchEngine(inputs.proteome, inputs.settings.search)
    scans, deadline_s, slowest_s = list(read_spectra(ERWINIA_RUN)), time.monotonic() + duration_s, 0.0
    for seed in itertools.count():
        analyser, mixed = RunAnalyser(inputs.settings, engine), list(fuzzed_scans(scans, seed))
        for scan in mixed:
            started_s = time.thread_time()
            analyser.add(scan)
            slowest_s = max(slowest_s, time.thread_time() - started_s)
        assert len(analyser.take_records()) == len(mixed)
        search_scans(lambda mixed=mixed: mixed, inputs.settings, engine)  # the final pass and the verdict
        if time.monotonic() > deadline_s:
            break
    measured = f"none in {(seed + 1) * len(scans):,} damaged messages; slowest scan {1000 * slowest_s:.0f} ms"
    figure(f"Crashes or hangs in {duration_s / 60:g} minutes of fuzzing", "none", measured)


if __name__ == "__main__":
    run_parts(kills, soak, fuzz)
