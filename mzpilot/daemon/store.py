"""One run's SQLite database. The daemon appends to it, and the worker reads it and makes it final."""

import contextlib
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import msgspec
import numpy as np

from mzpilot import __version__
from mzpilot.domain.findings import RunFindings
from mzpilot.domain.observations import Observations
from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.errors import UserError
from mzpilot.streaming.protocol import Frames, decode_request
from mzpilot.workflows.analyser import Learned
from mzpilot.workflows.records import RECORD, Records, RunInfo

STORE_FORMAT = 1
STORE_NAME = "run.sqlite"

_SCHEMA = f"""
BEGIN;
CREATE TABLE run (progress TEXT NOT NULL, outcome TEXT, evidence BLOB, observations BLOB);
CREATE TABLE scans (frames BLOB NOT NULL);
CREATE TABLE chromatograms (frames BLOB NOT NULL);
CREATE TABLE live (native_ids BLOB NOT NULL, records BLOB NOT NULL, learned BLOB NOT NULL);
CREATE TABLE final (
    stamp TEXT NOT NULL, native_ids BLOB NOT NULL, records BLOB NOT NULL, learned BLOB NOT NULL
);
PRAGMA user_version = {STORE_FORMAT};
"""
# Records name peptides by their place in an index, so only the version that made them can read them.
_RECORDS_STAMP = f"{__version__} {RECORD.descr}"
_decode_group = msgspec.msgpack.Decoder(list[list[bytes]]).decode


class Progress(msgspec.Struct):
    stream: str
    info: RunInfo
    started_s: float  # since 1970
    seq: int = 0  # the last message that is on disk
    scans: int = 0
    taken_name: str | None = None  # the sender's name for it, if another run had that


class Outcome(msgspec.Struct):
    """What stays of a final run, beside its evidence."""

    findings: RunFindings
    acquisition: str
    is_targeted: bool = False  # its evidence is then an `Injection`, and else a table of PSMs
    quantified_with: dict[str, object] | None = None  # the settings that may yet be corrected


class Group(msgspec.Struct):
    """What one commit adds."""

    progress: Progress
    scans: Sequence[Frames]
    chromatograms: Sequence[Frames]
    records: Records
    learned: Learned
    size_bytes: int


def _encoded(records: Records, learned: Learned) -> tuple[bytes, bytes, bytes]:
    return msgspec.msgpack.encode(records.native_ids), records.rows.tobytes(), msgspec.msgpack.encode(learned)


def _decoded(native_ids: bytes, rows: bytes, learned: bytes) -> tuple[Records, Learned]:
    decode = msgspec.msgpack.decode
    return Records(decode(native_ids), np.frombuffer(rows, RECORD)), decode(learned, type=Learned)


class RunStore:
    """Use it as a context manager, or close it. It belongs to one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / STORE_NAME
        self._database = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
        try:
            (self.format,) = self._database.execute("PRAGMA user_version").fetchone()
            if self.format > STORE_FORMAT:
                raise UserError(
                    f"{self.path} was written by a newer mzpilot. Upgrade, or choose another --out."
                )
            self._database.executescript(
                "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA wal_autocheckpoint = 256"
            )
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "RunStore":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def append(self, group: Group) -> None:
        """Commit durably: when this returns, a power cut loses none of it."""
        encode, progress = msgspec.msgpack.encode, msgspec.json.encode(group.progress).decode()
        with self._database as database:
            if not self.format:
                database.executescript(f"PRAGMA page_size = 65536; PRAGMA journal_mode = WAL; {_SCHEMA}")
                database.execute("INSERT INTO run (progress) VALUES ('')")
            database.execute("UPDATE run SET progress = ?", (progress,))
            if group.scans:
                database.execute("INSERT INTO scans VALUES (?)", (encode(group.scans),))
            if group.chromatograms:
                database.execute("INSERT INTO chromatograms VALUES (?)", (encode(group.chromatograms),))
            if len(group.records):
                live = _encoded(group.records, group.learned)
                database.execute("INSERT INTO live VALUES (?, ?, ?)", live)
        self.format = STORE_FORMAT

    def progress(self) -> Progress:
        return msgspec.json.decode(
            self._database.execute("SELECT progress FROM run").fetchone()[0], type=Progress
        )

    def _items(self, table: str) -> Iterator[object]:
        for (group,) in self._database.execute(f"SELECT frames FROM {table} ORDER BY rowid"):
            for frames in _decode_group(group):
                yield decode_request(frames)[1]

    def scans(self) -> Iterator[Scan]:
        """The raw scans in order, a group in memory at a time."""
        return cast(Iterator[Scan], self._items("scans"))

    def chromatograms(self) -> Iterator[Chromatogram]:
        return cast(Iterator[Chromatogram], self._items("chromatograms"))

    def forget_live(self) -> None:
        """Live records belong to one daemon's index and code. The next one makes its own from the scans."""
        with self._database as database:
            database.execute("DELETE FROM live")

    def live(self, skip: int) -> list[tuple[Records, Learned]]:
        rows = self._database.execute(
            "SELECT native_ids, records, learned FROM live WHERE rowid > ? ORDER BY rowid", (skip,)
        )
        return [_decoded(*row) for row in rows]

    def outcome(self) -> Outcome | None:
        """None until the run's tables are final."""
        (text,) = self._database.execute("SELECT outcome FROM run").fetchone()
        return msgspec.json.decode(text, type=Outcome) if text else None

    def evidence(self) -> bytes | None:
        return self._database.execute("SELECT evidence FROM run").fetchone()[0]

    def observations(self) -> Observations | None:
        (stored,) = self._database.execute("SELECT observations FROM run").fetchone()
        return msgspec.msgpack.decode(stored, type=Observations | None)

    def has_final_records(self) -> bool:
        """Whether this version can judge the run again without its scans."""
        return self._database.execute("SELECT stamp FROM final").fetchone() == (_RECORDS_STAMP,)

    def final_records(self) -> tuple[Records, Learned]:
        if not self.has_final_records():
            raise UserError("Another version of mzpilot analysed it. Go back to its earlier settings.")
        ids, rows, learned = self._database.execute(
            "SELECT native_ids, records, learned FROM final"
        ).fetchone()
        return _decoded(zlib.decompress(ids), zlib.decompress(rows), learned)

    def keep_final_records(self, records: Records, learned: Learned) -> None:
        ids, rows, settled = _encoded(records, learned)
        with self._database as database:
            database.execute(
                "REPLACE INTO final (rowid, stamp, native_ids, records, learned) VALUES (1, ?, ?, ?, ?)",
                (_RECORDS_STAMP, zlib.compress(ids, 1), zlib.compress(rows, 1), settled),
            )

    def make_final(self, outcome: Outcome, evidence: bytes | None, observations: Observations | None) -> None:
        """Call once the tables are on disk: this drops the raw peaks."""
        with self._database as database:
            database.execute(
                "UPDATE run SET outcome = ?, evidence = ?, observations = ?",
                (msgspec.json.encode(outcome).decode(), evidence, msgspec.msgpack.encode(observations)),
            )
            database.execute("DELETE FROM scans")
            database.execute("DELETE FROM chromatograms")
            database.execute("DELETE FROM live")
        with contextlib.suppress(sqlite3.OperationalError):  # only gives space back
            self._database.executescript("VACUUM; PRAGMA journal_mode = DELETE")
