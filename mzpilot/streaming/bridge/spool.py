"""The disk between instrument and daemon: every message stays here until the daemon has acknowledged it."""

import os
import shutil
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import msgspec

from mzpilot.errors import UserError
from mzpilot.streaming.protocol import Frames

SPOOL_FORMAT = 1
SPOOL_NAME = "spool.sqlite"
KEEP_FREE_BYTES = 2 * 10**9  # the instrument may write its raw files to the same disk
_RESUME_AT_SHARE = 0.9  # so that a full spool makes a few long gaps instead of many short ones
READ_MESSAGES = 64

# The exclusive lock keeps a second bridge out, and ends with the process.
_SETUP = """
PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = 8192; PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 16000000;
"""
_SCHEMA = f"""
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS runs (stream TEXT PRIMARY KEY, run BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS messages (stream TEXT, seq INTEGER, frames BLOB, PRIMARY KEY (stream, seq));
PRAGMA user_version = {SPOOL_FORMAT};
COMMIT;
"""
_decode_frames = msgspec.msgpack.Decoder(list[bytes]).decode


class SpooledRun(msgspec.Struct):
    stream: str
    name: str
    numbered: int = 0  # scans so far, those dropped included
    dropped: int = 0
    last_scan: int | None = None  # the instrument's highest scan number
    zero_s: float | None = None  # when its retention time was 0, since 1970
    is_ended: bool = False
    problem: str | None = None


Message = tuple[SpooledRun, int, Frames]


def default_folder() -> Path:
    return Path(os.environ.get("LOCALAPPDATA") or Path.home() / ".local" / "share", "mzpilot", "spool")


class Spool:
    """Once open, its methods raise `sqlite3.Error` or `OSError` if the disk fails. Close it after use."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self.path, self._limit_bytes, self._is_full = folder / SPOOL_NAME, limit_bytes, False
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self.path, timeout=0)
        except (OSError, sqlite3.Error) as error:
            raise UserError(
                f"Cannot spool to {folder}: {error}. Choose another folder with --spool."
            ) from None
        try:
            self._load()
        except (sqlite3.Error, msgspec.DecodeError) as error:
            self.close()
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise UserError(f"Another bridge is using {folder}. One bridge is enough.") from None
            raise UserError(
                f"Cannot use {self.path}: {error}. Move it away, or give another --spool."
            ) from None

    def _load(self) -> None:
        self._database.executescript(_SETUP)
        if self._database.execute("PRAGMA user_version").fetchone()[0] > SPOOL_FORMAT:
            raise sqlite3.DatabaseError("a newer mzpilot wrote it")
        self._database.executescript(_SCHEMA)
        stored = self._database.execute("SELECT run FROM runs ORDER BY rowid").fetchall()
        self.runs = [msgspec.json.decode(run, type=SpooledRun) for (run,) in stored]  # oldest first
        self.used_bytes = int(
            self._database.execute("SELECT total(length(frames)) FROM messages").fetchone()[0]
        )

    def close(self) -> None:
        self._database.close()

    def write(self, runs: Iterable[SpooledRun], messages: list[Message]) -> int:
        """Store the runs' state and as many of the first messages as fit. Returns how many those are."""
        rows, room_bytes = [], self._room_bytes() if messages else 0
        for run, seq, frames in messages:
            packed = msgspec.msgpack.encode(frames)
            room_bytes -= len(packed)
            if room_bytes < 0:
                self._is_full = True
                break
            rows.append((run.stream, seq, packed))
        with self._database as database:
            database.executemany("INSERT INTO messages VALUES (?, ?, ?)", rows)
            database.executemany(
                "INSERT INTO runs VALUES (?, ?) ON CONFLICT (stream) DO UPDATE SET run = excluded.run",
                [(run.stream, msgspec.json.encode(run)) for run in runs],
            )
        self.used_bytes += sum(len(packed) for _, _, packed in rows)
        return len(rows)

    def _room_bytes(self) -> int:
        self._is_full = self._is_full and self.used_bytes > _RESUME_AT_SHARE * self._limit_bytes
        if self._is_full:
            return 0
        return min(
            self._limit_bytes - self.used_bytes, shutil.disk_usage(self.path.parent).free - KEEP_FREE_BYTES
        )

    def read(self, run: SpooledRun, after_seq: int) -> list[tuple[int, Frames]]:
        """The next few messages in order, with their numbers."""
        rows = self._database.execute(
            "SELECT seq, frames FROM messages WHERE stream = ? AND seq > ? ORDER BY seq LIMIT ?",
            (run.stream, after_seq, READ_MESSAGES),
        )
        return [(seq, _decode_frames(frames)) for seq, frames in rows.fetchall()]

    def forget(self, run: SpooledRun, up_to_seq: int) -> None:
        delivered, values = "FROM messages WHERE stream = ? AND seq <= ?", (run.stream, up_to_seq)
        with self._database as database:
            (freed_bytes,) = database.execute(f"SELECT total(length(frames)) {delivered}", values).fetchone()
            database.execute(f"DELETE {delivered}", values)
        self.used_bytes -= int(freed_bytes)

    def remove(self, run: SpooledRun) -> None:
        self.runs.remove(run)
        self.forget(run, run.numbered)
        with self._database as database:
            database.execute("DELETE FROM runs WHERE stream = ?", (run.stream,))
        if not self.used_bytes:
            self._database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")  # gives the space back
