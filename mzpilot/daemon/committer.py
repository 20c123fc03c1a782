"""Committing groups of scans in a thread, so that no scan waits for the disk."""

import queue
import sqlite3
import threading
from collections import deque
from pathlib import Path

import zmq

from mzpilot.daemon.store import Group, RunStore

_RETRY_S = 1.0


class Committer:
    """Groups are committed in order. After each, `done` grows and `wakeup` becomes readable."""

    def __init__(self) -> None:
        self.done: deque[tuple[Path, Group | None]] = deque()
        self.problem: str | None = None  # while the disk refuses
        self.wakeup: zmq.Socket = zmq.Context.instance().socket(zmq.PAIR)
        self.wakeup.bind(f"inproc://committer-{id(self)}")
        self._queue: queue.SimpleQueue[tuple[Path, Group | None] | None] = queue.SimpleQueue()
        self._give_up = threading.Event()
        self._thread = threading.Thread(target=self._work, name="committer", daemon=True)
        self._thread.start()

    def commit(self, folder: Path, group: Group) -> None:
        self._queue.put((folder, group))

    def release(self, folder: Path) -> None:
        """Close a run's database after what is queued for it. This shows in `done` as a group of None."""
        self._queue.put((folder, None))

    def close(self) -> None:
        self._give_up.set()
        self._queue.put(None)
        self._thread.join()
        self.wakeup.close(linger=0)

    def _work(self) -> None:
        stores: dict[Path, RunStore] = {}
        signal: zmq.Socket = zmq.Context.instance().socket(zmq.PAIR)
        with signal:
            signal.linger, signal.sndhwm = 0, 0
            signal.connect(f"inproc://committer-{id(self)}")
            while job := self._queue.get():
                folder, group = job
                if group and not self._append(stores, folder, group):
                    break
                if not group and folder in stores:
                    stores.pop(folder).close()
                self.done.append(job)
                signal.send(b"")
        for store in stores.values():
            store.close()

    def _append(self, stores: dict[Path, RunStore], folder: Path, group: Group) -> bool:
        """Try until it works. Nothing is acknowledged meanwhile, so senders keep their scans."""
        while True:
            try:
                (stores.get(folder) or stores.setdefault(folder, RunStore(folder))).append(group)
            except sqlite3.Error as error:
                self.problem = f"Cannot store scans in {folder}: {error}."
                if self._give_up.wait(_RETRY_S):
                    return False
            else:
                self.problem = None
                return True
