"""The daemon's child processes, from both sides. They talk in lines of JSON, and die with their parent."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
from typing import Any

import msgspec


class Child:
    """Runs a module of this package. With a `reply` type its output is read, else it shares the terminal."""

    def __init__(self, module: str, reply: type | None = None) -> None:
        self.replies: queue.SimpleQueue[Any] = queue.SimpleQueue()  # ends with None
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"mzpilot.daemon.{module}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if reply else None,
        )
        if reply:
            threading.Thread(target=self._read, args=(reply,), daemon=True).start()

    def _read(self, reply: type) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                with contextlib.suppress(msgspec.DecodeError):  # cut short, or a library's own output
                    self.replies.put(msgspec.json.decode(line, type=reply))
        self.replies.put(None)

    def send(self, message: object) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError, ValueError):  # it has ended, which `replies` tells
            self.process.stdin.write(msgspec.json.encode(message) + b"\n")
            self.process.stdin.flush()

    def close(self, patience_s: float = 3.0) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        try:
            self.process.wait(patience_s)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def listen_to_parent(*, exit_with_parent: bool = True) -> "queue.SimpleQueue[bytes | None]":
    """In a child: the parent's lines, and then None, unless the process has ended there and then."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process; the parent decides
    lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    # The pipe moves off standard input: on Windows, loading a library hangs while a thread waits there.
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def read() -> None:
        for line in pipe:
            lines.put(line)
        if exit_with_parent:
            os._exit(0)
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    return lines


def tell_parent(message: object) -> None:
    try:
        sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
        sys.stdout.buffer.flush()
    except OSError:
        os._exit(0)


def lower_priority(*, lowest: bool = False) -> None:
    """Let acquisition software have the processor whenever it wants it."""
    import psutil

    if sys.platform == "win32":
        priority = psutil.IDLE_PRIORITY_CLASS if lowest else psutil.BELOW_NORMAL_PRIORITY_CLASS
    else:
        priority = 15 if lowest else 5
    # Linux gives each thread a priority of its own.
    numbers = (
        [thread.id for thread in psutil.Process().threads()] if sys.platform == "linux" else [os.getpid()]
    )
    for number in numbers:
        with contextlib.suppress(psutil.Error):
            if sys.platform == "win32" or psutil.Process(number).nice() < priority:
                psutil.Process(number).nice(priority)
