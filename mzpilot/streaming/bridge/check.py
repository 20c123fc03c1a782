"""`bridge --check`: what this PC has, and which keys the instrument's scans carry. It sends nothing."""

import contextlib
import platform
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import zmq

from mzpilot.errors import UserError
from mzpilot.streaming.bridge.events import DISCONNECTED, Event, Lost, Opening, RawScan, State
from mzpilot.streaming.bridge.instrument import Instrument
from mzpilot.streaming.bridge.mapping import QUANTITIES, Keys, places, scan_header
from mzpilot.streaming.bridge.service import BridgeOptions
from mzpilot.streaming.sockets import check_not_turned_away, connect

LISTEN_S = 10.0
_ENOUGH_SCANS = 200
_DAEMON_PATIENCE_MS = 500
_WITHOUT = {
    "scan number": "scans are counted instead, and cannot be tied to their parents",
    "MS level": "it is inferred from the precursor keys",
    "retention time": "nothing can be scheduled from these runs",
    "isolated m/z": "there is no isolation specificity, and no search without a monoisotopic m/z",
    "injection time": "fills cannot be judged by their time",
    "maximum injection time": "the daemon takes it from its settings, or learns it",
}


@dataclass
class _Seen:
    family: str
    state: str = DISCONNECTED
    levels: Counter[int] = field(default_factory=Counter)
    with_noise: int = 0
    losses: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)  # by key

    def add(self, event: Event) -> None:
        if isinstance(event, State):
            self.state = event.name
        elif isinstance(event, Lost):
            self.losses[event.reason] += event.count
        elif isinstance(event, RawScan | Opening):
            for name, value in zip(event.names, event.values, strict=True):
                self.examples[name] = value.strip() or self.examples.get(name, "")
        if isinstance(event, RawScan):
            self.levels[scan_header(Keys(event.names, event.values), self.family, 0).ms_level] += 1
            self.with_noise += event.noise is not None

    def scan_lines(self) -> list[str]:
        levels = ", ".join(f"{count} MS{level}" for level, count in sorted(self.levels.items()))
        names = tuple(self.examples)
        found = {
            quantity: [names[place] for place in where if self.examples[names[place]]]
            for quantity, where in places(names).items()
        }
        used = {name: quantity for quantity, keys in found.items() for name in keys}
        return [
            f"Scans: {levels}; {self.with_noise} with a noise band",
            "Keys that arrived, with an example and what they are used for:",
            *(
                f"  {name:<32} {value[:30]:<30} {used.get(name, '')}".rstrip()
                for name, value in self.examples.items()
            ),
            "Not seen (some come only with MS2 or MS3 scans, or at the start of a run):",
            *(
                f"  {quantity}" + (f": {_WITHOUT[quantity]}" if quantity in _WITHOUT else "")
                for quantity in QUANTITIES
                if not found[quantity]
            ),
        ]


def _daemon_line(options: BridgeOptions) -> str:
    check_not_turned_away(options.address, options.key)
    with connect(options.address, options.key) as socket:
        is_there = socket.poll(_DAEMON_PATIENCE_MS, zmq.POLLOUT)
    return f"Daemon: {'found' if is_there else 'none yet, so scans would be spooled,'} at {options.address}"


def _spool_line(options: BridgeOptions) -> str:
    with contextlib.closing(options.open_spool()) as spool:
        return f"Spool: {spool.used_bytes / 1e6:,.1f} of {options.spool_mb:,} MB used in {spool.path.parent}"


def _listen(options: BridgeOptions, say: Callable[[str], None]) -> _Seen:
    troubles: list[str] = []
    with contextlib.closing(
        Instrument(options.instrument, options.assemblies, troubles.append)
    ) as instrument:
        seen, deadline_s = _Seen(instrument.installation.family), time.monotonic() + LISTEN_S
        say(f"API: {seen.family}, from {instrument.installation.assembly}")
        say(f"Listening for up to {LISTEN_S:.0f} s...")
        while time.monotonic() < deadline_s and seen.levels.total() < _ENOUGH_SCANS:
            for event in instrument.take(0.1):
                seen.add(event)
        say(f"Instrument: {instrument.name or 'no name'}, state {seen.state}")
    for trouble in dict.fromkeys(troubles):
        say(trouble)
    return seen


def check_bridge(options: BridgeOptions, say: Callable[[str], None]) -> None:
    """Report line by line, and raise a `UserError` at the end if the bridge would not work."""
    say(f"Python: {platform.python_version()}, {platform.architecture()[0]}, on {platform.system()}")
    faults = []
    for line in (_daemon_line, _spool_line):
        try:
            say(line(options))
        except UserError as error:
            faults.append(str(error))
    try:
        seen = _listen(options, say)
    except UserError as error:
        raise UserError("\n".join([*faults, str(error)])) from None
    faults += [f"{count:,} scans were lost: {reason}." for reason, count in seen.losses.items()]
    if seen.levels:
        say("\n".join(seen.scan_lines()))
    elif seen.state == DISCONNECTED:
        faults.append("The instrument does not answer. Start Tune, and check the API licence there.")
    else:
        faults.append("No scan arrived. Switch the instrument to On in Tune, and check again.")
    if faults:
        raise UserError("\n".join(faults))
    say("Scans arrive. Start the bridge with the same options, without --check.")
