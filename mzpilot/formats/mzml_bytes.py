"""An mzML file as bytes: its head, and a quick survey of where its spectra lie and when they were taken."""

import contextlib
import math
import re
from array import array
from collections.abc import Generator
from dataclasses import dataclass
from datetime import UTC, datetime
from io import BufferedIOBase
from pathlib import Path
from typing import cast

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from mzpilot.errors import UserError
from mzpilot.formats import mzml_terms as terms
from mzpilot.formats.files import READ_ERRORS, open_binary
from mzpilot.formats.mzml_arrays import INFLATE_ERROR

_CHUNK_BYTES = 64 * 1024
_MAX_HEAD_BYTES = 64 * 1024**2
_MAX_TAG_BYTES = 64 * 1024
_ROOT = re.compile(rb"<(\w+:)?(?:indexedmzML|mzML)[\s>]")
_HEAD_END = re.compile(rb"<(?:\w+:)?(?:spectrumList|chromatogramList)\b[^>]*>|</(?:\w+:)?run>")
_ATTRIBUTE = re.compile(rb"""(\w+)\s*=\s*["']([^"']*)""")
_START_STAMP = re.compile(rb"""<(?:\w+:)?run\s[^>]*?\bstartTimeStamp\s*=\s*["']([^"']*)""")
_VENDOR_SUFFIXES = (".raw", ".wiff", ".wiff2", ".d", ".lcd", ".tdf", ".baf")
_THERMO_SIGNATURE = b"\x01\xa1F\x00i\x00n\x00n\x00i\x00g\x00a\x00n\x00"


class DamagedFileError(UserError):
    """A file is cut short or corrupt. Everything readable in it has been given before this is raised."""


class StreamError(Exception):
    """The bytes of a file gave out. The message completes "The file ..."."""


def read_chunks(path: Path, start: int = 0, size: int = _CHUNK_BYTES) -> Generator[bytes, None, None]:
    """The unpacked bytes from `start` on, up to the very last that a truncated `.gz` can give."""
    if path.suffix.lower() == ".gz":
        # ISA-L takes half the time, but drops what comes just before a fault. zlib then goes on from there.
        with contextlib.suppress(*READ_ERRORS, INFLATE_ERROR), igzip.open(path) as quick:
            quick.seek(start)
            while chunk := quick.read1(size):
                start += len(chunk)
                yield chunk
            return
    with cast(BufferedIOBase, open_binary(path)) as stream:
        try:
            stream.seek(start)
            while chunk := stream.read1(size):
                yield chunk
        except EOFError:
            raise StreamError("is cut short") from None
        except READ_ERRORS as error:
            raise StreamError(f"cannot be read to its end ({error})") from None


@dataclass(frozen=True)
class Head:
    """The bytes up to and including the tag that opens the spectra or, failing those, the chromatograms."""

    content: bytes
    prefix: bytes  # of the XML namespace, nearly always empty
    spectrum_count: int
    is_empty: bool  # the run has neither list

    @property
    def started(self) -> datetime | None:
        """When the acquisition began, if the file says. A time with no zone is taken for UTC."""
        stamp = _START_STAMP.search(self.content)
        try:
            time = datetime.fromisoformat(stamp[1].decode().strip() if stamp else "")
        except ValueError:
            return None
        # Converters write the year 1 or 1970 for a time that they do not know.
        return time.replace(tzinfo=time.tzinfo or UTC) if time.year > 1970 else None


def read_head(path: Path) -> Head:
    """Check that the file is mzML, and read its head."""
    content, end, fault = bytearray(), None, "is cut short"
    if path.is_dir():
        raise _not_mzml(path, b"")
    try:
        with contextlib.closing(read_chunks(path)) as chunks:
            for chunk in chunks:
                content += chunk
                end = _HEAD_END.search(content, max(len(content) - len(chunk) - _MAX_TAG_BYTES, 0))
                is_foreign = len(content) >= _CHUNK_BYTES and not _ROOT.search(content, 0, _CHUNK_BYTES)
                if end or is_foreign or len(content) > _MAX_HEAD_BYTES:
                    break
    except StreamError as error:
        fault = str(error)
        if not content:
            raise DamagedFileError(f"{path} {fault}. Copy or convert it again.") from None
    root = _ROOT.search(content, 0, _CHUNK_BYTES)
    if not root or b"<!ENTITY" in content[: root.start()]:
        raise _not_mzml(path, bytes(content[:64]))
    if not end:
        raise DamagedFileError(f"{path} {fault} before its first spectrum. Copy or convert it again.")
    count = dict(_ATTRIBUTE.findall(end[0])).get(b"count", b"") if b"spectrumList" in end[0] else b""
    return Head(
        bytes(content[: end.end()]),
        bytes(root[1] or b""),
        int(count) if count.isdigit() and len(count) < 12 else 0,
        end[0].startswith(b"</"),
    )


def _not_mzml(path: Path, start: bytes) -> UserError:
    if path.suffix.lower() in _VENDOR_SUFFIXES or start.startswith(_THERMO_SIGNATURE):
        return UserError(
            f"{path} is in a vendor's own format. Convert it to mzML with ProteoWizard "
            f'(msconvert "{path.name}" --mzML --filter "peakPicking vendor") or, for a Thermo file, '
            f'with ThermoRawFileParser (-i "{path.name}" -f 2 -N, which keeps the noise).'
        )
    if path.is_dir():
        return UserError(f"{path} is a folder. Name the mzML files in it.")
    if start.startswith(b"\x1f\x8b"):
        return UserError(f"{path} is gzipped. Add .gz to its name, or unpack it.")
    what = "is not mzML" if start else "is empty"
    return UserError(f"{path} {what}. Give an .mzML or .mzML.gz file; ProteoWizard's msconvert makes them.")


@dataclass(frozen=True)
class Survey:
    """What one pass over the bytes shows. Spectra are numbered by their position in the file."""

    offsets: NDArray[np.int64]  # where each spectrum starts, then where their list ends if it does
    earliest_min: NDArray[np.float64]  # the earliest time from each position on
    fault: str | None  # completes "The file ..."

    def earliest_after(self, position: int) -> float:
        return self.earliest_min[position + 1] if position + 1 < len(self.earliest_min) else math.inf


def survey(path: Path, head: Head) -> Survey:
    """Find every spectrum and its time, without parsing the XML."""
    # One pattern for both tags, so that the engine can skip from one '<' to the next.
    marks = re.compile(rb"<(?:%bspectrum\s|/%bspectrumList>)" % (head.prefix, head.prefix))
    time_term = terms.START_TIME.encode()
    offsets, times, time_offsets = array("q"), array("d"), array("q")
    carried, base, tail, fault = b"", 0, b"", None
    try:
        for chunk in read_chunks(path):
            block = carried + chunk
            # A tag that the chunk cuts in two waits for the next chunk.
            end = block.rfind(b"<", -_MAX_TAG_BYTES)
            if end < 0 or block.find(b">", end) >= 0:
                end = len(block)
            offsets.extend(base + mark.start() for mark in marks.finditer(block, 0, end))
            at = 0
            while (at := block.find(time_term, at + 1, end)) >= 0:
                times.append(_time_min(block[block.rfind(b"<", 0, at) : block.find(b">", at)]))
                time_offsets.append(base + at)
            carried, base, tail = block[end:], base + end, (tail + chunk[-4096:]).rstrip()[-4096:]
    except StreamError as error:
        fault = str(error)
    root = b"indexedmzML" if b"<%bindexedmzML" % head.prefix in head.content else b"mzML"
    if fault is None and b"</%b%b>" % (head.prefix, root) not in tail:
        fault = "is cut short"
    starts = np.array(offsets, np.int64)
    earliest = np.full(len(starts) + 1, np.inf)
    np.fmin.at(earliest, np.searchsorted(starts, time_offsets), times)
    return Survey(starts, np.minimum.accumulate(earliest[:0:-1])[::-1], fault)


def _time_min(tag: bytes) -> float:
    attributes = dict(_ATTRIBUTE.findall(tag))
    accession, name = (attributes.get(key, b"").decode("latin-1") for key in (b"unitAccession", b"unitName"))
    try:
        return float(attributes.get(b"value", b"")) / (terms.units_a_minute(accession, name) or math.nan)
    except ValueError:
        return math.nan
