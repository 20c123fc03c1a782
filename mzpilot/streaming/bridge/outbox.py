"""Getting runs to the daemon, oldest first, through the spool and without ever waiting."""

import contextlib
import sqlite3
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from mzpilot.domain.scan import Scan
from mzpilot.errors import UserError
from mzpilot.streaming import protocol
from mzpilot.streaming.bridge.spool import READ_MESSAGES, Message, Spool, SpooledRun
from mzpilot.streaming.sender import RunLink
from mzpilot.streaming.sockets import check_not_turned_away

_TO_RECOVER = "Convert the raw file and play it for a whole result."


class Outbox:
    """Call `pump` after adding, and regularly while there are `runs`. Close it after use."""

    def __init__(self, spool: Spool, address: str, key: Path | None, say: Callable[[str], None]) -> None:
        self._spool, self._address, self._key, self._say = spool, address, key, say
        self.runs = spool.runs  # those that the daemon does not hold whole
        self._changed: dict[str, SpooledRun] = {}
        self._new: list[Message] = []
        self._link: RunLink | None = None  # of the oldest run
        self._forgotten_seq = self._end_seq = 0
        self._is_missed = False

    def close(self) -> None:
        self._store()
        if self._link:
            self._link.close()

    def begin(self, name: str) -> SpooledRun:
        run = SpooledRun(uuid.uuid4().hex, name)
        self.runs.append(run)
        self._changed[run.stream] = run
        return run

    def add(self, run: SpooledRun, scan: Scan, arrived_s: float) -> None:
        run.numbered += 1
        self._new.append((run, run.numbered, protocol.encode_item(scan, run.stream, run.numbered, arrived_s)))
        self._changed[run.stream] = run

    def lose(self, run: SpooledRun, count: int, reason: str) -> None:
        """Leave a gap in the numbering, which the daemon counts."""
        run.numbered += count
        self._count_dropped(run, count, reason)

    def end(self, run: SpooledRun, problem: str | None = None) -> None:
        run.is_ended, run.problem = True, problem
        self._changed[run.stream] = run

    def pump(self) -> bool:
        """Store what is new, and send what can be sent. Returns whether more could be sent at once."""
        if self.runs and not self._link:
            run, self._forgotten_seq, self._end_seq = self.runs[0], 0, 0
            with self._surviving():
                self._link = RunLink(
                    self._address, run.name, run.stream, key=self._key, on_silence=self._miss
                )
        self._store()
        if self._link:
            with self._surviving():
                self._link.exchange(0)
                self._forget_acknowledged(self._link, self.runs[0])
            with self._surviving():
                return self._send_spooled(self._link, self.runs[0])
        return False

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        """Neither the daemon nor the disk may stop the listening."""
        try:
            yield
        except UserError as error:
            self._say(f"{error} The scans wait in the spool.")
        except (sqlite3.Error, OSError) as error:
            self._say(f"Cannot use {self._spool.path}: {error}. Scans are safe only while the daemon runs.")

    def _miss(self) -> None:
        self._is_missed = True
        check_not_turned_away(self._address, self._key)
        self._say(f"No daemon answers at {self._address}. The scans wait in {self._spool.path.parent}.")

    def _count_dropped(self, run: SpooledRun, count: int, reason: str) -> None:
        run.dropped += count
        self._changed[run.stream] = run
        self._say(f"Scans of {run.name} are missing: {reason}. {_TO_RECOVER}")

    def _store(self) -> None:
        """To the disk first, so that no number that the daemon has seen is used again after a kill."""
        new, self._new, stored = self._new, [], 0
        if self._changed:
            with self._surviving():
                stored = self._spool.write(self._changed.values(), new)
                self._changed.clear()
        link = self._link
        for place, (run, seq, frames) in enumerate(new):
            if link and run is self.runs[0] and link.numbered == seq - 1 and link.has_room:
                with self._surviving():
                    link.enqueue(frames)
            elif place >= stored:
                self._count_dropped(run, 1, "the spool or its disk is full")

    def _forget_acknowledged(self, link: RunLink, run: SpooledRun) -> None:
        if link.acknowledged > self._forgotten_seq:
            if self._is_missed:
                self._is_missed = False
                self._say(f"The daemon answers again, and is being sent the rest of {run.name}.")
            self._forgotten_seq = link.acknowledged
            self._spool.forget(run, link.acknowledged)

    def _send_spooled(self, link: RunLink, run: SpooledRun) -> bool:
        if run.is_ended and (link.daemon_has_all or 0 < self._end_seq <= link.acknowledged):
            self._retire(link, run)
            return bool(self.runs)
        if link.numbered < run.numbered:
            return link.has_room and self._catch_up(link, run)
        # After a power cut the daemon may hold more than the spool remembers.
        end_seq = max(run.numbered, link.acknowledged) + 1
        if run.is_ended and link.is_open and not self._end_seq and link.skip_to(end_seq):
            self._end_seq = end_seq
            link.enqueue_end(run.problem)
        return False

    def _catch_up(self, link: RunLink, run: SpooledRun) -> bool:
        try:
            messages = self._spool.read(run, link.numbered)
        except (sqlite3.DatabaseError, msgspec.DecodeError):  # damage must not hold up all that follows
            count = min(READ_MESSAGES, run.numbered - link.numbered)
            if link.skip_to(link.numbered + count + 1):
                self._count_dropped(run, count, "the spool is damaged")
            return False
        for seq, frames in messages:
            if not link.skip_to(seq):
                return False
            link.enqueue(frames)
        return bool(messages) or link.skip_to(run.numbered + 1)

    def _retire(self, link: RunLink, run: SpooledRun) -> None:
        link.close()
        self._link = None
        self._changed.pop(run.stream, None)
        missing = run.dropped + link.rejected
        shortfall = f"; {missing:,} are missing. {_TO_RECOVER}" if missing else "."
        self._say(f"Delivered {run.numbered - missing:,} scans of {run.name}{shortfall}")
        self._spool.remove(run)
