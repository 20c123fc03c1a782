"""What the benchmarks share: where the public data are, running the command, and printing figures."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
