"""Time reading the Erwinia run and its FASTA, beside other readers. Each runs in a process of its own."""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from figures import ERWINIA_FASTA, ERWINIA_RUN

REPEATS = 5
SPECTRA = {
    "mzpilot": "from mzpilot.formats.mzml import MzmlRun\nfor scan in MzmlRun(path): pass",
    "pymzml's own accessors": "import pymzml\nfor scan in pymzml.run.Reader(path): scan.mz, scan.i",
    "pyOpenMS": "import pyopenms as oms\noms.MzMLFile().load(path, oms.MSExperiment())",
}
PROTEINS = {
    "mzpilot": "from mzpilot.formats.fasta import Path, read_fasta\nread_fasta(Path(path))",
    "pyteomics": "from pyteomics import fasta\nlist(fasta.read(path))",
}
_PROGRAM = """import sys, time
path, start = sys.argv[1], time.perf_counter()
{}
print(time.perf_counter() - start, time.process_time())"""


def compare(path: Path, readers: dict[str, str]) -> None:
    """Print the best of a few runs, imports included."""
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    times_s: dict[str, list] = {name: [] for name in readers}
    for name, code in list(readers.items()) * REPEATS:  # in turns, so that other work slows all alike
        command = [sys.executable, "-c", _PROGRAM.format(code), str(path)]
        output = subprocess.check_output(command, env=os.environ | threads)
        times_s[name].append(tuple(map(float, output.split()[-2:])))
    for name, (wall, cpu) in zip(readers, map(min, times_s.values()), strict=True):
        print(f"{path.name}, {name}: {wall:.2f} s (CPU {cpu:.2f} s)")


def main() -> None:
    if not ERWINIA_RUN.is_file():
        sys.exit("The public runs are absent: set MZPILOT_DATA.")
    print("Target: half the time of the quickest other reader.")
    with tempfile.TemporaryDirectory() as folder:
        for packed, readers in ((ERWINIA_RUN, SPECTRA), (ERWINIA_FASTA, PROTEINS)):
            plain = Path(folder) / packed.stem
            plain.write_bytes(gzip.decompress(packed.read_bytes()))
            compare(plain, readers)
    compare(ERWINIA_RUN, SPECTRA)


if __name__ == "__main__":
    main()
