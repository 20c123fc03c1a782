"""Reading an mzML run, plain or gzipped, as scans in time order and then chromatograms."""

import contextlib
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import pymzml

from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.domain.text import counted
from mzpilot.formats.mzml_bytes import DamagedFileError, StreamError, read_chunks, read_head, survey
from mzpilot.formats.mzml_elements import ElementReader
from mzpilot.formats.time_order import WaitingRoom

__all__ = ["DamagedFileError", "MzmlRun", "run_name"]

# Reading resumes after broken XML this many times. Each time unpacks a `.gz` from its start.
_MAX_RESUMPTIONS = 20
# In small helpings, elements are freed before the garbage collector has to look at them twice.
_FEED_BYTES = 16 * 1024


def run_name(file_name: str) -> str:
    """A file's name without `.gz` and `.mzML`."""
    return re.sub(r"(\.mzml)?(\.gz)?$", "", file_name, flags=re.IGNORECASE) or file_name


class MzmlRun:
    """An mzML file. Iterating it gives every `Scan` in time order, and then every `Chromatogram`.

    From a truncated or damaged file it gives all that is whole, and then raises `DamagedFileError`.
    `spectrum_count` is the number that the file declares, which includes any UV spectra; those are skipped.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.name = run_name(self.path.name)
        self._head = read_head(self.path)
        self.spectrum_count = self._head.spectrum_count

    def __iter__(self) -> Iterator[Scan | Chromatogram]:
        if self._head.is_empty:
            return
        layout = survey(self.path, self._head)
        reading = _Reading(self.path, self._head.content)
        with contextlib.closing(WaitingRoom()) as room:
            for item in reading.items(layout.offsets.data):
                if isinstance(item, Scan):
                    yield from room.admit(item, layout.earliest_after(reading.position))
                else:
                    yield from room.release()
                    yield item
            yield from room.release()
        if layout.fault or reading.fault:
            raise DamagedFileError(reading.describe_damage(layout.fault))


class _Source:
    """The file object that pymzml parses: the head, and then the file from some offset on."""

    offset_dict = None

    def __init__(self, path: Path, head: bytes, offset: int) -> None:
        self._head, self._chunks = head, read_chunks(path, offset, _FEED_BYTES)

    def readline(self) -> bytes:
        return b""  # pymzml looks for the encoding here; the XML parser finds it for itself

    def read(self, size: int = -1) -> bytes:
        head, self._head = self._head, b""
        return head or next(self._chunks, b"")

    def close(self) -> None:
        self._chunks.close()


class _Reader(pymzml.run.Reader):
    """pymzml's reader without its index, text decoding and vocabulary, which cost time and are not used."""

    def _open_file(self, path_or_file: _Source, build_index_from_scratch: bool = False) -> _Source:
        return path_or_file

    def term_is_a_member(self, tested_term: str, member_of_term: str) -> bool:
        return False


class _Reading:
    """One pass through a file in its own order, which steps over what is damaged."""

    def __init__(self, path: Path, head: bytes) -> None:
        self._path, self._head = path, head
        self.position = -1  # of the spectrum last begun
        self.fault: str | None = None  # the first that did not end the reading
        self._last_id: str | None = None
        self._scans = self._chromatograms = 0

    def items(self, offsets: memoryview) -> Iterator[Scan | Chromatogram]:
        offset, resumed_at = len(self._head), -1
        for _ in range(_MAX_RESUMPTIONS):
            try:
                with contextlib.closing(_Source(self._path, self._head, offset)) as source:
                    yield from self._parse(source)
                return
            except (ParseError, StreamError) as error:
                resumed_at = max(self.position, resumed_at) + 1
                reason = "has broken XML" if isinstance(error, ParseError) else str(error)
                self.fault = self.fault or f"{reason} {self._place()}"
                if resumed_at >= len(offsets):
                    return
                offset, self.position = offsets[resumed_at], resumed_at - 1

    def describe_damage(self, ending: str | None) -> str:
        """The message for the user. `ending` is what is wrong with the end of the file, if anything."""
        faults = [f"{ending} {self._place()}"] if ending else []
        if self.fault and not (ending and self.fault.endswith(self._place())):
            faults.insert(0, self.fault)
        kept = counted(self._scans, "complete scan")
        if self._chromatograms:
            kept += f" and {counted(self._chromatograms, 'chromatogram')}"
        return f"{self._path} {', and '.join(faults)}. Kept {kept}. Copy or convert the file again."

    def _place(self) -> str:
        return "before its first scan" if self._last_id is None else f"after {self._last_id!r}"

    def _parse(self, source: _Source) -> Generator[Scan | Chromatogram, None, None]:
        try:
            reader = _Reader(source)
            run: Element = reader.info["run_element"]
        except (ParseError, StreamError, AttributeError, LookupError, ValueError):
            raise DamagedFileError(
                f"{self._path} does not begin as mzML 1.1 does, so no scan could be read. Convert it again."
            ) from None
        elements = ElementReader(
            run,
            reader.info.get("referenceable_param_group_list_element"),
            reader.info.get("instrument_configuration_list_element"),
        )
        spectrum, chromatogram = (run.tag.removesuffix("run") + name for name in ("spectrum", "chromatogram"))
        watched = {spectrum, chromatogram, run.tag}
        for event, element in reader.iter:
            if element.tag not in watched:
                continue
            is_spectrum = element.tag == spectrum
            if event == "start":
                self.position += is_spectrum
                continue
            if element is run:
                return
            try:
                item = elements.scan(element) if is_spectrum else elements.chromatogram(element)
            except ValueError as error:
                item, self.fault = None, self.fault or f"is damaged at {element.get('id')!r}: {error}"
            if item is not None:
                self._last_id = item.header.native_id
                self._scans += is_spectrum
                self._chromatograms += not is_spectrum
                yield item
            for records in run:
                del records[:]
