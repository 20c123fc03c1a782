"""The bridge's loop: take from the instrument, spool, send."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from mzpilot.callbacks import Note
from mzpilot.errors import UserError
from mzpilot.streaming.address import DEFAULT_ADDRESS
from mzpilot.streaming.bridge.events import DISCONNECTED, State
from mzpilot.streaming.bridge.instrument import Instrument
from mzpilot.streaming.bridge.outbox import Outbox
from mzpilot.streaming.bridge.runs import RunCutter
from mzpilot.streaming.bridge.spool import Spool, default_folder
from mzpilot.streaming.interrupts import stopping_on_interrupt
from mzpilot.streaming.sockets import check_not_turned_away, connect

DEFAULT_SPOOL_MB = 4000
_REPEAT_AFTER_S = 60.0
_BUSY_WAIT_S, _IDLE_WAIT_S = 0.02, 0.25
_FAREWELL_S = 2.0


@dataclass(frozen=True)
class BridgeOptions:
    address: str = DEFAULT_ADDRESS
    key: Path | None = None
    instrument: str = "auto"
    assemblies: Path | None = None
    spool: Path | None = None
    spool_mb: int = DEFAULT_SPOOL_MB

    def open_spool(self) -> Spool:
        if self.spool_mb < 1:
            raise UserError(f"--spool-mb {self.spool_mb} leaves no room. Give 1 or more.")
        return Spool(self.spool or default_folder(), self.spool_mb * 10**6)


@contextlib.contextmanager
def _diary(say: Callable[[str], None]) -> Iterator[Callable[[str], None]]:
    """Says things with their time, and a lasting trouble only once a minute.

    A thread does the saying, because a click in a Windows console holds up whoever prints.
    """

    said_s: dict[str, float] = {}

    def note(text: str) -> None:
        now_s = time.monotonic()
        if now_s > said_s.get(text, -math.inf) + _REPEAT_AFTER_S:
            for stale in [old for old, then_s in said_s.items() if now_s > then_s + _REPEAT_AFTER_S]:
                del said_s[stale]
            said_s[text] = now_s
            printer.submit(say, f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}")

    with ThreadPoolExecutor(1) as printer:
        yield note


def _relay(instrument: Instrument, outbox: Outbox, note: Note, stop: threading.Event) -> None:
    cutter, can_send_more = RunCutter(outbox, instrument.installation.family, note), False
    try:
        while not stop.is_set():
            asked_s, patience_s = time.time(), _BUSY_WAIT_S if outbox.runs else _IDLE_WAIT_S
            events = instrument.take(0 if can_send_more else patience_s)
            for event in events:
                cutter.follow(event)
                if isinstance(event, State) and event.name == DISCONNECTED:
                    note("Waiting for the instrument. Is Tune running?")
            if not events:
                cutter.end_if_closed(asked_s)
            can_send_more = outbox.pump()
    finally:
        for event in instrument.close():
            cutter.follow(event)


def _say_farewell(outbox: Outbox, spool: Spool, note: Note) -> None:
    deadline_s = time.monotonic() + _FAREWELL_S
    while outbox.pump() or spool.used_bytes or any(run.is_ended for run in outbox.runs):
        if time.monotonic() > deadline_s:
            break
        time.sleep(_BUSY_WAIT_S)
    if outbox.runs:
        names = ", ".join(
            f"{run.name} ({run.numbered:,} scans, {run.dropped:,} missing)" for run in outbox.runs
        )
        note(
            f"Stopped with {names} unfinished, and {spool.used_bytes / 1e6:,.1f} MB in {spool.path.parent}. "
            "Start the bridge again to go on."
        )
    else:
        note("Stopped. No scans are waiting.")


def run_bridge(
    options: BridgeOptions, say: Callable[[str], None], stop: threading.Event | None = None
) -> None:
    """Send the instrument's runs to the daemon until Ctrl-C, or until `stop` is set."""
    connect(options.address, options.key).close()  # a wrong address or key file is told now, not at a run
    stop = stop or threading.Event()
    with (
        _diary(say) as note,
        contextlib.closing(options.open_spool()) as spool,
        contextlib.closing(Outbox(spool, options.address, options.key, note)) as outbox,
    ):
        try:
            check_not_turned_away(options.address, options.key)
        except UserError as error:
            note(f"{error} Until then scans wait in the spool.")
        instrument = Instrument(options.instrument, options.assemblies, note)
        with stopping_on_interrupt(stop.set):
            note(f"Bridging the {instrument.installation.family} API to {options.address}. End with Ctrl-C.")
            _relay(instrument, outbox, note, stop)
            _say_farewell(outbox, spool, note)
