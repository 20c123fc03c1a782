"""Kernels are compiled once, by one process, and not before the user has been told."""

import os
import subprocess
import sys

PROGRAM = """
from numba.core import event
from mzpilot import kernels

class Witness(event.Listener):
    def on_start(self, event): pass
    def on_end(self, event):
        if event.data["name"].startswith("native_lowering"): print("compiled")

event.register("numba:run_pass", Witness())
kernels.on_first_compile.append(lambda: print("told"))

@kernels.kernel("f8(f8)")
def doubled(number):
    return 2 * number

print(doubled(21.0))
"""


def outputs(folder, cache, count):
    arguments, environment = (
        [sys.executable, folder / "program.py"],
        os.environ | {"MZPILOT_CACHE": str(cache)},
    )
    started = [subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE) for _ in range(count)]
    return sorted(process.communicate()[0].decode().split() for process in started)


def test_of_two_processes_one_compiles_after_saying_so(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    waited, compiled = outputs(tmp_path, tmp_path / "cache", 2)
    assert compiled == ["told", "compiled", "42.0"] and waited in (["told", "42.0"], ["42.0"])
    assert outputs(tmp_path, tmp_path / "cache", 1) == [["42.0"]]


def test_a_cache_that_cannot_be_written_stops_nothing(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    assert outputs(tmp_path, tmp_path / "program.py" / "cache", 1) == [["told", "compiled", "42.0"]]
