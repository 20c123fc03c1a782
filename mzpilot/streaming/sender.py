"""The sending end of one run: numbering, a bounded backlog, and resending."""

import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from types import TracebackType

import zmq

from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.errors import UserError
from mzpilot.streaming import protocol
from mzpilot.streaming.sockets import connect, try_receive, try_send

MAX_BACKLOG_BYTES = 64 * 1024**2
HEARTBEAT_S = 0.5
_SILENCE_WORTH_SAYING_S = 3.0
_LISTEN_EVERY_S = 0.02


class RunSender:
    """Delivers a run whole, however often the link or the daemon goes away. Use it as a context manager.

    `on_silence` is called when the daemon has not answered for a few seconds, once for each such spell.
    """

    def __init__(
        self,
        address: str,
        name: str,
        stream: str,
        *,
        key: Path | None = None,
        simulated: bool = False,
        on_silence: Callable[[], None] = lambda: None,
    ) -> None:
        self._socket = connect(address, key)
        self._name, self._stream, self._simulated, self._on_silence = name, stream, simulated, on_silence
        self._unacknowledged: deque[protocol.Frames] = deque()
        self._unsent: deque[protocol.Frames] = deque()
        self._backlog_bytes = 0
        self._is_open = False  # the daemon has answered our latest `run_start`
        self._next_call_s = self._next_listen_s = 0.0
        self._heard_s: float | None = time.monotonic()
        self.numbered = 0
        self.acknowledged = 0
        self.rejected = 0
        self.daemon_has_all = False

    def __enter__(self) -> "RunSender":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._socket.close()

    def open(self) -> None:
        """Wait for the daemon. Afterwards `acknowledged` tells how much of this stream it holds already."""
        while not self._is_open:
            self._exchange(HEARTBEAT_S)

    def send(self, item: Scan | Chromatogram) -> None:
        """Send the run's next item. Waits only while the backlog is full."""
        self._enqueue(protocol.encode_item(item, self._stream, self.numbered + 1, time.time()))
        while self._backlog_bytes > MAX_BACKLOG_BYTES:
            self._exchange(HEARTBEAT_S)

    def idle_until(self, monotonic_s: float) -> None:
        """Keep the link alive until `time.monotonic()` reaches this."""
        while (remaining_s := monotonic_s - time.monotonic()) > 0:
            self._exchange(min(remaining_s, HEARTBEAT_S))

    def finish(self, problem: str | None = None) -> None:
        """End the run, and wait until all of it is on the daemon's disk."""
        self._enqueue([protocol.encode(protocol.RunEnd(self._stream, self.numbered + 1, problem))])
        while self.acknowledged < self.numbered and not self.daemon_has_all:
            self._exchange(HEARTBEAT_S)

    def _enqueue(self, frames: protocol.Frames) -> None:
        self.numbered += 1
        if self.numbered <= self.acknowledged or self.daemon_has_all:
            return
        self._unsent.append(frames)
        self._backlog_bytes += sum(map(len, frames))
        self._flush()
        if time.monotonic() > self._next_listen_s:
            self._exchange(0)

    def _flush(self) -> None:
        while self._is_open and self._unsent and try_send(self._socket, self._unsent[0]):
            self._unacknowledged.append(self._unsent.popleft())

    def _exchange(self, timeout_s: float) -> None:
        now_s = time.monotonic()
        self._next_listen_s = now_s + _LISTEN_EVERY_S
        is_due = now_s >= self._next_call_s
        if is_due and try_send(self._socket, [protocol.encode(self._call())]):
            self._next_call_s, is_due = now_s + HEARTBEAT_S, False
        wants_to_send = is_due or (self._is_open and self._unsent)
        self._socket.poll(round(timeout_s * 1000), zmq.POLLIN | (zmq.POLLOUT if wants_to_send else 0))
        while frames := try_receive(self._socket):
            self._heard_s = time.monotonic()
            self._follow(protocol.decode_reply(frames))
        self._flush()
        if self._heard_s is not None and time.monotonic() > self._heard_s + _SILENCE_WORTH_SAYING_S:
            self._heard_s = None
            self._on_silence()

    def _call(self) -> protocol.Message:
        if self._is_open:
            last_sent = min(self.acknowledged, self.numbered) + len(self._unacknowledged)
            return protocol.Heartbeat(self._stream, last_sent)
        oldest = self.numbered - len(self._unsent) + 1
        return protocol.RunStart(self._stream, self._name, oldest, self._simulated)

    def _follow(self, reply: protocol.Reply | None) -> None:
        if isinstance(reply, protocol.Refusal):
            raise UserError(f"The daemon refused the run {self._name}: {reply.message}")
        if isinstance(reply, protocol.Ack):
            self.rejected = reply.rejected
            self._forget_up_to(reply.seq)
        elif isinstance(reply, protocol.Ready):
            self._is_open, self.daemon_has_all = True, reply.ended
            self._forget_up_to(max(reply.seq, self.numbered) if reply.ended else reply.seq)
        elif isinstance(reply, protocol.Resend) and self._is_open:
            self._is_open, self._next_call_s = False, 0.0
            self._unsent.extendleft(reversed(self._unacknowledged))
            self._unacknowledged.clear()

    def _forget_up_to(self, seq: int) -> None:
        self.acknowledged = max(self.acknowledged, seq)
        for queue in (self._unacknowledged, self._unsent):
            while queue and len(self._unacknowledged) + len(self._unsent) > self.numbered - seq:
                self._backlog_bytes -= sum(map(len, queue.popleft()))
