"""Running the bridge against StandIn.cs under Mono. The benchmark uses it too."""

import os
import queue
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

from mzpilot.domain.scan import Precursor, ScanHeader

PATIENCE_S = 120
STANDALONE = "-m", "mzpilot.streaming.bridge"
_FACTORY = "Thermo.TNG.Factory.dll"
_EXACTIVE_KEY = "software/finnigan/xcalibur/devices/thermo exactive"


def build(folder):
    """One assembly plays all three families."""
    source = Path(__file__).with_name("StandIn.cs")
    subprocess.run(["mcs", "-target:library", "-optimize", f"-out:{folder / _FACTORY}", source], check=True)
    shutil.copy(folder / _FACTORY, folder / "Fusion.API-1.0.dll")
    return folder / _FACTORY


def install(family, assembly, registry):
    """Leave the traces that this family's Tune leaves, in the folder that Mono uses as its registry."""
    if family == "tribrid":
        key, values = "software/thermo instruments/tng/eclipse/4.2", {"ProgramPath": assembly.parent}
    elif family == "exploris":
        key, values = "software/thermo exploris", {"data": registry}
    else:
        key = _EXACTIVE_KEY
        values = {"ApiFileName_Clr2_32_V1": assembly, "ApiClassName_Clr2_32_V1": "StandIn.ExactiveContainer"}
    folder = registry / "LocalMachine" / key
    folder.mkdir(parents=True, exist_ok=True)
    entries = "".join(f'<value name="{name}" type="string">{text}</value>' for name, text in values.items())
    (folder / "values.xml").write_text(f"<values>{entries}</values>")
    (registry / "DataSystem.xml").write_text(
        f"<DataSystem><ApiFileName>\n {assembly} </ApiFileName>"
        "<ApiClassName> StandIn.ExplorisContainer </ApiClassName></DataSystem>"
    )


def wait_for(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (outcome := condition()):
        assert time.monotonic() < deadline_s, "waited in vain"
        time.sleep(0.02)
    return outcome


class Program:
    """A Python process whose output can be waited for. Use it as a context manager."""

    def __init__(self, *arguments, **variables):
        self.process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.output, self._lines = "", queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put("")

    def expect(self, pattern):
        while not (found := re.search(pattern, self.output)):
            line = self._lines.get(timeout=PATIENCE_S)
            assert line, f"ended without {pattern!r}:\n{self.output}"
            self.output += line
        return found

    def report(self, moment):
        """The stand-in's figures."""
        pairs = self.expect(f"stand-in {moment} (.*)")[1].split()
        return {name: float(value) for name, value in (pair.split("=") for pair in pairs)}

    def go_on(self):
        print(file=self.process.stdin, flush=True)

    def exit_code(self):
        self.output += "".join(iter(lambda: self._lines.get(timeout=PATIENCE_S), ""))
        return self.process.wait(PATIENCE_S)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()


def start_bridge(folder, address, script, *flags, entry=STANDALONE, **variables):
    """Its spool and its registry are in `folder`."""
    arguments = "--to", address, "--spool", folder / "spool", *flags
    return Program(*entry, *arguments, STAND_IN_SCRIPT=script, MONO_REGISTRY_PATH=folder, **variables)


def _native_id(number):
    return f"controllerType=0 controllerNumber=1 scan={number}"


def _expected_header(number, family):
    level = 1 if number % 4 == 1 else 3 if number % 4 == 0 and family == "tribrid" else 2
    survey, parent = _native_id(number - (number - 1) % 4), _native_id(number - 1)
    precursors = {
        1: (),
        2: (Precursor(600.25, 2, survey, 1, 600.5, 601.0, "hcd", 35.0),),
        3: (Precursor(600.25, parent_level=1), *(Precursor(mz, None, parent, 2) for mz in (401.5, 702.25))),
    }
    return ScanHeader(
        _native_id(number),
        level,
        rt_min=number / 65536,
        analyser="ft",
        polarity="positive",
        precursors=precursors[level],
        injection_ms=1 + number % 50,
        max_injection_ms=50,
        agc_target=1e5,
        agc_fill=number % 5 / 4,
        resolution=5e4,
        faims_cv=-45,
        low_mz=100,
        high_mz=2000,
    )


def is_intact(scan, number, peaks, family):
    """Whether every value is exactly what the stand-in gave for this scan."""

    def has_curve(mz, heights, count, step_mz, modulus):
        index = np.arange(count)
        return np.array_equal(mz, 100 + index * step_mz + number * 1e-7) and np.array_equal(
            heights, 1 + (number * 31 + index * 17) % modulus
        )

    return (
        scan.header == _expected_header(number, family)
        and has_curve(scan.mz, scan.intensity, peaks, 0.9, 100003)
        and (has_curve(scan.noise_mz, scan.noise, 20, 95.0, 101) if number % 7 else scan.noise is None)
    )
