"""MGF and MS2 peak lists, read with pyteomics."""

import functools
import io
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pyteomics import mgf, ms2
from pyteomics.auxiliary import PyteomicsError

from mzpilot.chemistry.masses import PROTON, mass_to_mz
from mzpilot.domain.scan import Precursor, Scan, ScanHeader
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.files import READ_ERRORS, open_binary
from mzpilot.formats.mzml_bytes import DamagedFileError
from mzpilot.formats.peaks import tidy_points

Params = dict[str, Any]

# A native ID inside the title, or the Trans-Proteomic Pipeline's `run.first.last.charge`.
_TITLE_SCANS = (
    re.compile(r"\bscans?\s*[=:]\s*(\d+)", re.I),
    re.compile(r"\.(\d+)\.\d+\.\d*(?:\.dta)?(?:\s|$)"),
)


def read_mgf(path: Path) -> Iterator[Scan]:
    open_binary(path).close()
    return _read(path, "MGF", functools.partial(mgf.MGF, convert_arrays=1, read_charges=False), _mgf_header)


def read_ms2(path: Path) -> Iterator[Scan]:
    open_binary(path).close()
    reader = functools.partial(ms2.MS2, convert_arrays=1, read_charges=False, read_resolutions=False)
    return _read(path, "MS2", reader, _ms2_header)


def _read(
    path: Path, kind: str, reader: Callable[..., Iterable], header: Callable[[Params, int], ScanHeader]
) -> Iterator[Scan]:
    count = 0
    try:
        # Only numbers are used, so a title in some other encoding does no harm.
        with io.TextIOWrapper(open_binary(path), "utf-8-sig", errors="replace") as text:
            for entry in _quietly(reader(text)):
                if entry is None:
                    raise ValueError("the file is cut short")
                if entry["params"] or len(entry["m/z array"]):
                    points = tidy_points(entry["m/z array"], entry["intensity array"])
                    if len(points[0]) < len(entry["m/z array"]):
                        raise ValueError("a peak lacks its m/z or its intensity")
                    yield Scan(header(entry["params"], count), *points)
                    count += 1
    except (PyteomicsError, ValueError, IndexError, OverflowError, *READ_ERRORS) as error:
        reason = " ".join(str(getattr(error, "message", error)).split())[:200].rstrip(".")
        raise DamagedFileError(
            f"{path}, spectrum {count + 1:,}, cannot be read as {kind}: {reason}. "
            f"Kept {counted(count, 'complete scan')}. Copy or convert the file again."
        ) from None
    if not count:
        raise UserError(f"{path} holds no {kind} spectrum. Check that its name ends as its format does.")


def _quietly(entries: Iterable[Params | None]) -> Iterator[Params | None]:
    """pyteomics warns of values that it leaves as text; those are dealt with here."""
    iterator = iter(entries)
    while True:
        with warnings.catch_warnings(action="ignore"):
            try:
                entry = next(iterator)
            except StopIteration:
                return
        yield entry


def _mgf_header(params: Params, index: int) -> ScanHeader:
    scan = re.match(r"\d+", params.get("scans", "")) or next(
        filter(None, (pattern.search(params.get("title", "")) for pattern in _TITLE_SCANS)), None
    )
    time_s = params.get("rtinseconds")
    if isinstance(time_s, tuple):
        time_s = sum(time_s) / len(time_s)
    return _header(
        f"scan={int(scan[scan.lastindex or 0])}" if scan else f"index={index}",
        float(time_s) / 60 if isinstance(time_s, float) else None,
        params.get("pepmass", (None,))[0],
        params.get("charge") or (),
    )


def _ms2_header(params: Params, index: int) -> ScanHeader:
    mz, charges = params.get("precursor m/z"), params.get("charge", ())
    if len(charges) == 1 and charges[0] > 0 and params["neutral mass"][0] > 0:
        # The Z line holds M+H, whatever pyteomics calls it, and is monoisotopic where the S line is not.
        mz = mass_to_mz(params["neutral mass"][0] - PROTON, charges[0])
    scan = int(params["scan"][0])
    time_min, injection_ms = params.get("RTime", params.get("RetTime")), params.get("IonInjectionTime")
    return _header(
        f"scan={scan}" if scan > 0 else f"index={index}",
        None if time_min is None else float(time_min),
        mz,
        charges,
        None if injection_ms is None else float(injection_ms),
    )


def _header(
    native_id: str,
    rt_min: float | None,
    mz: float | None,
    candidate_charges: Iterable[float],
    injection_ms: float | None = None,
) -> ScanHeader:
    charges = {int(charge) for charge in candidate_charges} - {0}
    charge = abs(next(iter(charges))) if len(charges) == 1 else None
    return ScanHeader(
        native_id,
        ms_level=2,
        rt_min=rt_min if rt_min is not None and math.isfinite(rt_min) else None,
        polarity="negative" if charges and max(charges) < 0 else None,
        precursors=(Precursor(float(mz), charge),) if mz and 0 < mz < math.inf else (),
        injection_ms=injection_ms if injection_ms and 0 < injection_ms < math.inf else None,
    )
