"""What the benchmarks share: where the public data are, running the command, and printing figures."""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
DATA = Path(os.environ.get("MZPILOT_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
ERWINIA_RUN = DATA / "runs/tmt/erwinia_tmt6_ms2_velos.mzML.gz"
ERWINIA_FASTA = DATA / "runs/tmt/erwinia.fasta.gz"
HUMAN_FASTA = DATA / "peptides/fasta/human.fasta.gz"
METHYLTHIO = "C=45.987721"


def command(*arguments):
    return [sys.executable, "-m", "mzpilot", *map(str, arguments)]


def run_command(*arguments):
    """Run `mzpilot` quietly. If it fails, end with what it said."""
    done = subprocess.run(command(*arguments), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def write_cohort(cohort, path):
    """As the daemon writes `cohort.tsv`."""
    from mzpilot.formats.cohort import cohort_frame  # here, since some benchmarks time the imports
    from mzpilot.formats.output import write_table

    write_table(cohort_frame(cohort), path)


def clocks_s():
    """The wall clock, and the CPU time of this process and, where the system counts them, its children."""
    return time.perf_counter(), time.process_time() + sum(os.times()[2:4])


def wall_and_cpu_s(work, *arguments):
    before = clocks_s()
    work(*arguments)
    return tuple(now - then for now, then in zip(clocks_s(), before, strict=True))


def seconds_of(*arguments):
    """The wall time of one `mzpilot` command, start-up included."""
    return wall_and_cpu_s(run_command, *arguments)[0]


class Cost(NamedTuple):
    """What a program and the processes that it starts took, at a terminal. Needs POSIX."""

    wall_s: float
    cpu_s: float
    gigabytes: float  # the most that they held together
    silences_s: list[float]  # before each piece of output, and after the last
    pieces: list[str]

    @classmethod
    def of(cls, arguments, **popen):
        terminal, far_end = os.openpty()
        times_s, pieces, most, ended = [time.perf_counter()], [], [0], threading.Event()
        process = psutil.Popen(arguments, stdin=subprocess.DEVNULL, stdout=far_end, stderr=far_end, **popen)
        os.close(far_end)

        def weigh():
            while not ended.wait(0.025):
                with contextlib.suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    most[0] = max(most[0], sum(each.memory_info().rss for each in family))

        threading.Thread(target=weigh, daemon=True).start()
        with (
            os.fdopen(terminal, "rb", 0) as screen,
            contextlib.suppress(OSError),
        ):  # how Linux ends a terminal
            while piece := screen.read(1 << 16):
                pieces.append(piece.decode(errors="replace"))
                times_s.append(time.perf_counter())
        _, failure, usage = os.wait4(process.pid, 0)
        times_s.append(time.perf_counter())
        ended.set()
        if failure:
            sys.exit(f"{arguments} failed:\n{''.join(pieces)[-2000:]}")
        silences_s = [later - earlier for earlier, later in itertools.pairwise(times_s)]
        return cls(sum(silences_s), usage.ru_utime + usage.ru_stime, most[0] / 1e9, silences_s, pieces)

    def __str__(self):
        return f"{self.wall_s:.1f} s ({self.cpu_s:.1f} s of CPU), {self.gigabytes:.2f} GB"


def figure(name, target, measured, peer="", is_met=True):
    """Print a row of the docs' table."""
    print(f"| {name} | {target} | {measured}{'' if is_met else ' **missed**'} | {peer} |", flush=True)


def run_parts(*parts):
    """Run the parts that the command line names, or all. Each is given an empty folder."""
    unknown = set(sys.argv[1:]) - {part.__name__ for part in parts}
    if unknown:
        sys.exit(f"The parts are: {', '.join(part.__name__ for part in parts)}.")
    for part in parts:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
