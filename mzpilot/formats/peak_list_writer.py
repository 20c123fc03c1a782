"""Writing MS2 spectra as MGF and MS2 peak lists, numbered from 1. Each needs a precursor with a charge."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from mzpilot.chemistry.masses import PROTON, mz_to_mass
from mzpilot.domain.scan import Scan
from mzpilot.formats.files import replacing

_MZ_DECIMALS = 5
_BATCH_SCANS = 100


def _peak_lines(scans: Sequence[Scan]) -> Iterator[memoryview]:
    """Each scan's "m/z intensity" lines. Formatting many scans at once is ten times faster than by line."""
    for first in range(0, len(scans), _BATCH_SCANS):
        batch = scans[first : first + _BATCH_SCANS]
        mz = np.concatenate([scan.mz for scan in batch]).round(_MZ_DECIMALS)
        intensity = np.concatenate([scan.intensity for scan in batch])
        whole = intensity.astype(np.int64)
        peaks = pl.DataFrame({"mz": mz, "intensity": whole if (whole == intensity).all() else intensity})
        text = io.BytesIO()
        peaks.write_csv(text, separator=" ", include_header=False)
        lines = text.getbuffer()
        line_starts = np.concatenate([[0], np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n")) + 1])
        bounds = line_starts[np.cumsum([0, *(len(scan.mz) for scan in batch)])].tolist()
        yield from (lines[bounds[at] : bounds[at + 1]] for at in range(len(batch)))


def write_ms2(scans: Sequence[Scan], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(b"H\tExtractor\tmzpilot\n")
        for number, (scan, peaks) in enumerate(zip(scans, _peak_lines(scans), strict=True), 1):
            ion = scan.header.precursors[0]
            protonated = mz_to_mass(ion.mz, ion.charge or 1) + PROTON
            file.write(f"S\t{number}\t{number}\t{ion.mz:.6f}\nZ\t{ion.charge}\t{protonated:.6f}\n".encode())
            file.write(peaks)


def write_mgf(scans: Sequence[Scan], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        for number, (scan, peaks) in enumerate(zip(scans, _peak_lines(scans), strict=True), 1):
            ion = scan.header.precursors[0]
            head = f"TITLE=scan={number}\nPEPMASS={ion.mz:.6f}\nCHARGE={ion.charge}+\nSCANS={number}\n"
            file.writelines([b"BEGIN IONS\n", head.encode(), peaks, b"END IONS\n"])
