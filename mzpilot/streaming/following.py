"""Watching the folder that an instrument writes to, and sending each run once it is finished."""

import contextlib
import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import psutil

from mzpilot.callbacks import Note, no_note
from mzpilot.errors import UserError
from mzpilot.formats.files import write_bytes
from mzpilot.formats.mzml import MzmlRun
from mzpilot.formats.mzml_bytes import read_head, survey
from mzpilot.formats.run_order import in_run_order, is_mzml
from mzpilot.kernels import cache_folder
from mzpilot.streaming.converter import Converter, UnreadableRunError
from mzpilot.streaming.playback import Delivery, Destination, RefusedError, file_stream_id

VENDOR_SUFFIXES = (".raw", ".wiff", ".wiff2", ".d", ".lcd")
_MAX_SETTLE_S = 86_400
_MZML_SETTLE_S, _LOOK_EVERY_S = 0.3, 0.2
_RETRY_S, _REFUSED_RETRY_S = 300.0, 10.0
_CUT_SHORT_SETTLES = 4  # a slow copy gets this many times the settling time before it is called broken
_SHARING_VIOLATION = 32

Stamp = tuple[tuple[str, int, int], ...]  # the name, size and time of each of a run's files


def _files_of(path: Path) -> list[Path]:
    """Waters and Agilent write a folder, and SCIEX keeps the data beside the file, in `.wiff.scan`."""
    if path.is_dir():
        return sorted(each for each in path.rglob("*") if each.is_file())
    data = path.with_suffix(".wiff.scan")
    return [path, *[data] * (path.suffix.lower().startswith(".wiff") and data.exists())]


def _stamp(path: Path) -> Stamp:
    """Empty for a run that has gone, or has no data yet."""
    with contextlib.suppress(OSError):
        facts = tuple(
            (each.name, (stat := each.stat()).st_size, stat.st_mtime_ns) for each in _files_of(path)
        )
        return facts if any(size for _, size, _ in facts) else ()
    return ()


def is_being_written(path: Path) -> bool:
    """Whether a program has the run open for writing. An instrument can wait long with nothing to add."""
    if sys.platform == "win32":
        import _winapi

        for file in _files_of(path):
            try:  # 1 shares it with readers only. Windows refuses that while there is a writer, on any PC.
                _winapi.CloseHandle(
                    _winapi.CreateFile(str(file), _winapi.GENERIC_READ, 1, 0, _winapi.OPEN_EXISTING, 0, 0)
                )
            except OSError as error:
                if error.winerror == _SHARING_VIOLATION:
                    return True
        return False
    names = {os.path.realpath(file) for file in _files_of(path)}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if any(each.path in names and getattr(each, "mode", "w") != "r" for each in process.open_files()):
                return True
    return False


def _run_name(path: Path) -> str:
    return Path(path.name[: -len(".gz")] if path.suffix.lower() == ".gz" else path.name).stem


def _is_whole(path: Path) -> bool:
    with contextlib.suppress(UserError):
        return not survey(path, read_head(path)).fault
    return False


def _has_head(path: Path) -> bool:
    with contextlib.suppress(UserError):
        return bool(read_head(path))
    return False


@dataclass
class _Seen:
    stamp: Stamp
    since_s: float
    due_s: float
    is_sent: bool = False
    has_failed: bool = False


@dataclass
class Follower:
    """Call `look` again and again. The daemon knows what it has, so starting afresh sends nothing twice."""

    folders: Sequence[Path]
    destination: Destination
    converter: Converter | None = None
    settle_s: float = 30.0
    on_note: Note = no_note
    memory: Path = field(default_factory=lambda: cache_folder() / "converted")
    _seen: dict[Path, _Seen] = field(default_factory=dict)
    _noted: set[str] = field(default_factory=set)
    _next_review_s: float = 0.0
    _refused_until_s: float = 0.0

    def __post_init__(self) -> None:
        for folder in self.folders:
            if not folder.is_dir() or folder.suffix.lower() in VENDOR_SUFFIXES:
                raise UserError(
                    f"{folder} is not a folder of runs. Name the one that the instrument writes to."
                )
        if not 0 <= self.settle_s <= _MAX_SETTLE_S:
            raise UserError(
                f"--settle-s is {self.settle_s:g}. It must be from 0 to {_MAX_SETTLE_S:,} seconds."
            )

    def follow(self) -> Iterator[Delivery]:
        """Without end."""
        while True:
            yield from self.look()
            time.sleep(_LOOK_EVERY_S)

    def _note_once(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self.on_note(text)

    def _runs(self) -> list[Path]:
        """Of a run that is there in two forms, the vendor's if there is a converter, and else the mzML."""
        runs: dict[tuple[Path, str], Path] = {}
        for folder in self.folders:
            try:
                entries = sorted(each for each in folder.iterdir() if not each.name.startswith((".", "~")))
            except OSError as error:
                self._note_once(f"Cannot read {folder}: {error.strerror}. It is tried again.")
                continue
            vendors = [each for each in entries if each.suffix.lower() in VENDOR_SUFFIXES]
            if vendors and not self.converter:
                self._note_once(
                    f"Vendors' files in {folder} are passed over. Name a converter with --converter."
                )
            for path in (*(vendors if self.converter else ()), *filter(is_mzml, entries)):
                runs.setdefault((folder, _run_name(path).casefold()), path)
        return list(runs.values())

    def look(self) -> Iterator[Delivery]:
        """Send the runs that have become ready. If the daemon refuses one, all wait, to keep their order."""
        if time.monotonic() < self._refused_until_s:
            return
        try:
            for path in self._in_order(self._due()):
                yield from self._send(path, self._seen[path])
        except RefusedError as error:
            self._refused_until_s = time.monotonic() + _REFUSED_RETRY_S
            self._note_once(f"{error} It is tried again every {_REFUSED_RETRY_S:g} s; later runs wait.")

    def _due(self) -> list[Path]:
        now_s, runs = time.monotonic(), self._runs()
        is_review = now_s >= self._next_review_s  # of those that were sent, which may be thousands
        self._next_review_s = now_s + self.settle_s if is_review else self._next_review_s
        for path in runs:
            seen = self._seen.get(path)
            if (not seen or not seen.is_sent or is_review) and (stamp := _stamp(path)) != (
                seen and seen.stamp
            ):
                wait_s = min(_MZML_SETTLE_S, self.settle_s) if is_mzml(path) else self.settle_s
                self._seen[path] = _Seen(stamp, now_s, now_s + wait_s)
        return [
            path
            for path in runs
            if (seen := self._seen[path]).stamp and not seen.is_sent and now_s >= seen.due_s
        ]

    def _in_order(self, paths: list[Path]) -> list[Path]:
        """The oldest file first. The times of mzML files are those of converting, so their own count."""
        paths = sorted(paths, key=lambda path: (max(ns for *_, ns in self._seen[path].stamp), path.name))
        if len(paths) > 1 and all(map(is_mzml, paths)):
            readable = list(filter(_has_head, paths))
            with contextlib.suppress(UserError):  # one has changed meanwhile
                return [*dict.fromkeys([*in_run_order(readable, self._note_once), *paths])]
        return paths

    def _send(self, path: Path, seen: _Seen) -> Iterator[Delivery]:
        try:
            yield from self._send_mzml(path, seen) if is_mzml(path) else self._send_vendors(path, seen)
            seen.due_s = time.monotonic() + min(self.settle_s, 5 * _MZML_SETTLE_S)
        except RefusedError:
            raise
        except (UserError, OSError) as error:
            if not seen.has_failed and _stamp(path) == seen.stamp:
                yield self._alert(path, seen, str(error))
                seen.has_failed = True
            seen.due_s = time.monotonic() + _RETRY_S

    def _identity(self, path: Path, seen: _Seen) -> str:
        """By content, so that a copy made again is the same run."""
        with max(_files_of(path), key=lambda file: file.stat().st_size).open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256")
        digest.update(ascii([(name, size) for name, size, _ in seen.stamp]).encode())
        return digest.hexdigest()[:32]

    def _alert(self, path: Path, seen: _Seen, problem: str) -> Delivery:
        stream = hashlib.sha256(ascii((path.name, seen.stamp)).encode()).hexdigest()[:32]
        return self.destination.report(f"{_run_name(path)} (not read)", stream, problem)

    def _send_mzml(self, path: Path, seen: _Seen) -> Iterator[Delivery]:
        if _is_whole(path) and _stamp(path) == seen.stamp:
            yield self.destination.play(path, _run_name(path), file_stream_id(path))
            seen.is_sent = True
        elif time.monotonic() > seen.since_s + _CUT_SHORT_SETTLES * self.settle_s and not is_being_written(
            path
        ):
            raise UnreadableRunError(f"{path} is not a whole mzML file, and has stopped growing.")

    def _send_vendors(self, path: Path, seen: _Seen) -> Iterator[Delivery]:
        assert self.converter
        if is_being_written(path) or _stamp(path) != seen.stamp:
            return
        identity = self._identity(path, seen)
        if not self._has_all(identity):
            with tempfile.TemporaryDirectory(prefix="mzpilot-", ignore_cleanup_errors=True) as folder:
                made = self.converter.convert(path, Path(folder))
                if _stamp(path) != seen.stamp:
                    return
                if not all(map(_is_whole, made)):
                    raise UnreadableRunError(f"The converter left half an mzML file of {path.name}.")
                runs = [(_run_name(each), _stream_of_content(each)) for each in made]
                for each, run in zip(made, runs, strict=True):
                    yield self.destination.play(each, *run)
            with contextlib.suppress(UserError):  # it only saves converting again
                write_bytes(self.memory / f"{identity}.v1.json", msgspec.json.encode(runs))
        seen.is_sent = True

    def _has_all(self, identity: str) -> bool:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            stored = (self.memory / f"{identity}.v1.json").read_bytes()
            return all(
                self.destination.has(*run) for run in msgspec.json.decode(stored, type=list[tuple[str, str]])
            )
        return False


def _stream_of_content(path: Path) -> str:
    """From the data alone. A converter's header differs each time, and a WIFF file grows sample by sample."""
    digest = hashlib.sha256(ascii(path.name).encode())
    for item in MzmlRun(path):
        digest.update(item.intensity.tobytes())
    return digest.hexdigest()[:32]
