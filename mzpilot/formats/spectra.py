"""Spectra from any file that can be searched: mzML, or an MGF or MS2 peak list, plain or gzipped."""

from collections.abc import Iterator
from pathlib import Path

from mzpilot.domain.scan import Scan


def read_spectra(path: Path) -> Iterator[Scan]:
    """The scans of a file, whose name tells its format. A file that cannot be opened fails at once."""
    # Each reader is imported only when needed, since its library is slow to load.
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".mgf", ".ms2"):
        from mzpilot.formats.peak_lists import read_mgf, read_ms2

        return read_mgf(path) if suffix == ".mgf" else read_ms2(path)
    from mzpilot.formats.mzml import MzmlRun

    return (item for item in MzmlRun(path) if isinstance(item, Scan))
