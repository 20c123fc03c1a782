"""The sending end of one run: numbering, a bounded backlog, and resending."""

import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Self

import zmq

from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.errors import UserError
from mzpilot.streaming import protocol
from mzpilot.streaming.sockets import connect, try_receive, try_send

MAX_BACKLOG_BYTES = 64 * 1024**2
HEARTBEAT_S = 0.5
_SILENCE_WORTH_SAYING_S = 3.0
_LISTEN_EVERY_S = 0.02


class RunLink:
    """Keeps a run's messages until they are acknowledged. It never waits by itself; close it after use.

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
        self.is_open = False  # the daemon has answered our latest `run_start`
        self._next_call_s = self._next_listen_s = 0.0
        self._heard_s: float | None = time.monotonic()
        self.numbered = 0
        self.acknowledged = 0
        self.rejected = 0
        self.daemon_has_all = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    @property
    def has_room(self) -> bool:
        return self._backlog_bytes <= MAX_BACKLOG_BYTES

    def skip_to(self, seq: int) -> bool:
        """Make `seq` the next number. The daemon counts as lost whatever it lacks before that.

        False while earlier messages still wait for their acknowledgement: a gap can only be declared then.
        """
        if seq == self.numbered + 1:
            return True
        if self._unacknowledged or self._unsent:
            return False
        self.numbered = seq - 1
        if self.numbered > self.acknowledged:
            self._reopen()
        return True

    def enqueue_end(self, problem: str | None) -> None:
        self.enqueue([protocol.encode(protocol.RunEnd(self._stream, self.numbered + 1, problem))])

    def enqueue(self, frames: protocol.Frames) -> None:
        """Take the message whose number is `numbered + 1`."""
        self.numbered += 1
        if self.numbered <= self.acknowledged or self.daemon_has_all:
            return
        self._unsent.append(frames)
        self._backlog_bytes += sum(map(len, frames))
        self._flush()
        if time.monotonic() > self._next_listen_s:
            self.exchange(0)

    def _flush(self) -> None:
        while self.is_open and self._unsent and try_send(self._socket, self._unsent[0]):
            self._unacknowledged.append(self._unsent.popleft())

    def exchange(self, timeout_s: float) -> None:
        """Send what is due and follow the daemon's replies. Raises a `UserError` if it refuses the run."""
        now_s = time.monotonic()
        self._next_listen_s = now_s + _LISTEN_EVERY_S
        is_due = now_s >= self._next_call_s
        if is_due and try_send(self._socket, [protocol.encode(self._call())]):
            self._next_call_s, is_due = now_s + HEARTBEAT_S, False
        wants_to_send = is_due or (self.is_open and self._unsent)
        self._socket.poll(round(timeout_s * 1000), zmq.POLLIN | (zmq.POLLOUT if wants_to_send else 0))
        while frames := try_receive(self._socket):
            self._heard_s = time.monotonic()
            self._follow(protocol.decode_reply(frames))
        self._flush()
        if self._heard_s is not None and time.monotonic() > self._heard_s + _SILENCE_WORTH_SAYING_S:
            self._heard_s = None
            self._on_silence()

    def _call(self) -> protocol.Message:
        last_sent = self.numbered - len(self._unsent)
        if self.is_open:
            return protocol.Heartbeat(self._stream, last_sent)
        return protocol.RunStart(self._stream, self._name, last_sent + 1, self._simulated)

    def _follow(self, reply: protocol.Reply | None) -> None:
        if isinstance(reply, protocol.Refusal):
            raise UserError(f"The daemon refused the run {self._name}: {reply.message}")
        if isinstance(reply, protocol.Ack):
            self.rejected = reply.rejected
            self._forget_up_to(reply.seq)
        elif isinstance(reply, protocol.Ready):
            self.is_open, self.daemon_has_all = True, reply.ended
            self._forget_up_to(max(reply.seq, self.numbered) if reply.ended else reply.seq)
        elif isinstance(reply, protocol.Resend) and self.is_open:
            self._reopen()

    def _reopen(self) -> None:
        self.is_open, self._next_call_s = False, 0.0
        self._unsent.extendleft(reversed(self._unacknowledged))
        self._unacknowledged.clear()

    def _forget_up_to(self, seq: int) -> None:
        self.acknowledged = max(self.acknowledged, seq)
        for queue in (self._unacknowledged, self._unsent):
            while queue and len(self._unacknowledged) + len(self._unsent) > self.numbered - seq:
                self._backlog_bytes -= sum(map(len, queue.popleft()))


class RunSender(RunLink):
    """Delivers a run whole, however often the link or the daemon goes away, by waiting for them."""

    def open(self) -> None:
        """Wait for the daemon. Afterwards `acknowledged` tells how much of this stream it holds already."""
        while not self.is_open:
            self.exchange(HEARTBEAT_S)

    def send(self, item: Scan | Chromatogram) -> None:
        """Send the run's next item. Waits only while the backlog is full."""
        self.enqueue(protocol.encode_item(item, self._stream, self.numbered + 1, time.time()))
        while not self.has_room:
            self.exchange(HEARTBEAT_S)

    def idle_until(self, monotonic_s: float) -> None:
        """Keep the link alive until `time.monotonic()` reaches this."""
        while (remaining_s := monotonic_s - time.monotonic()) > 0:
            self.exchange(min(remaining_s, HEARTBEAT_S))

    def finish(self, problem: str | None = None) -> None:
        """End the run, and wait until all of it is on the daemon's disk."""
        self.enqueue_end(problem)
        while self.acknowledged < self.numbered and not self.daemon_has_all:
            self.exchange(HEARTBEAT_S)
