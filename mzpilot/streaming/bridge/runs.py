"""Cutting the instrument's endless stream of scans into runs."""

import time
from collections.abc import Callable

from mzpilot.domain.scan import Scan
from mzpilot.streaming.bridge.events import DISCONNECTED, Closing, Event, Lost, Opening, RawScan, State
from mzpilot.streaming.bridge.mapping import Keys, run_name, scan_header
from mzpilot.streaming.bridge.outbox import Outbox
from mzpilot.streaming.bridge.spool import SpooledRun

LATE_SCANS_S = 2.0  # a run's last scans can come after its closing
_SAME_START_S = 30.0
_END_UNSEEN = "The bridge did not see its end."


def _name_by_time(since_1970_s: float) -> str:
    return time.strftime("run-%Y%m%d-%H%M%S", time.localtime(since_1970_s))


def _zero_s(scan: RawScan, keys: Keys) -> float | None:
    rt_min = keys.number("retention time", 0)
    return None if rt_min is None else scan.arrived_s - 60 * rt_min


def _scans_missed(run: SpooledRun, number: int | None, zero_s: float | None) -> int | None:
    """How many lie between the run's last scan and this one; None unless it surely is the same run."""
    if not (number and zero_s and run.last_scan and run.zero_s):
        return None
    is_same = number > run.last_scan and abs(zero_s - run.zero_s) < _SAME_START_S
    return number - run.last_scan - 1 if is_same else None


class RunCutter:
    """Scans outside an acquisition are left out. A run that the spool holds open is taken up again."""

    def __init__(self, outbox: Outbox, family: str, say: Callable[[str], None]) -> None:
        self._outbox, self._family, self._say = outbox, family, say
        unfinished = [run for run in outbox.runs if not run.is_ended]
        self._run = unfinished.pop() if unfinished else None
        for run in unfinished:
            outbox.end(run, _END_UNSEEN)
        self._was_away = True  # runs may have begun or ended unseen
        self._is_joining = False  # the next scan is from the middle of a run
        self._is_connected: bool | None = None
        self._opened_s: float | None = None  # until the run's first scan
        self._closed_s: float | None = None
        self._problem: str | None = None

    def follow(self, event: Event) -> None:
        if isinstance(event, RawScan):
            self._add(event)
        elif isinstance(event, State):
            self._change_state(event.name)
        elif isinstance(event, Opening):
            self._end()
            self._was_away = self._is_joining = False
            self._begin(run_name(Keys(event.names, event.values)) or _name_by_time(event.arrived_s))
            self._opened_s = event.arrived_s
        elif isinstance(event, Closing):
            if self._was_away or self._is_joining:
                self._end()
            self._was_away = self._is_joining = False
            self._closed_s = event.arrived_s if self._run else None
        elif isinstance(event, Lost) and self._run and not (self._was_away or self._is_joining):
            self._outbox.lose(self._run, event.count, event.reason)

    def end_if_closed(self, now_s: float) -> None:
        """End a closed run whose late scans have had their time by `now_s`, since 1970."""
        if self._closed_s is not None and abs(now_s - self._closed_s) > LATE_SCANS_S:
            self._end()

    def _begin(self, name: str) -> SpooledRun:
        self._run, self._problem = self._outbox.begin(name), None
        self._say(f"Sending the run {name}.")
        return self._run

    def _end(self) -> None:
        if self._run:
            self._outbox.end(self._run, _END_UNSEEN if self._closed_s is None else self._problem)
        self._run = self._opened_s = self._closed_s = None

    def _change_state(self, state: str) -> None:
        is_connected = state != DISCONNECTED
        if is_connected and not self._is_connected:
            self._say("Listening to the instrument.")
        self._is_connected = is_connected
        if not is_connected:
            self._was_away, self._is_joining = True, False
            if self._closed_s is not None:
                self._end()
        elif self._was_away and state != "WaitingForContactClosure":
            self._was_away, self._is_joining = False, state == "Running"
            if not self._is_joining:
                self._end()

    def _join(self, scan: RawScan, number: int | None, zero_s: float | None) -> None:
        self._is_joining, run = False, self._run
        missed = _scans_missed(run, number, zero_s) if run else None
        if run and missed is not None:
            self._say(f"Going on with the run {run.name}.")
        else:
            self._end()
            run, missed = self._begin(_name_by_time(zero_s or scan.arrived_s)), (number or 1) - 1
            self._problem = None if number else "The bridge did not see its start."
        if missed:
            self._outbox.lose(run, missed, f"{missed:,} came while the bridge was not listening")

    def _add(self, raw: RawScan) -> None:
        keys = Keys(raw.names, raw.values)
        number, zero_s = keys.whole("scan number"), _zero_s(raw, keys)
        if self._is_joining:
            self._join(raw, number, zero_s)
        if self._run and self._closed_s is not None:
            has_restarted = zero_s and self._run.zero_s and abs(zero_s - self._run.zero_s) > _SAME_START_S
            if has_restarted or number == 1:
                self._end()  # the instrument is scanning idly again
            self.end_if_closed(raw.arrived_s)
        if not (run := self._run) or self._was_away:
            return
        if self._opened_s and zero_s and number != 1 and zero_s < self._opened_s - _SAME_START_S:
            self._say(f"Leaving out scans whose clock started before {run.name} did.")
            return
        self._opened_s = None
        run.last_scan, run.zero_s = max(number or 0, run.last_scan or 0) or None, zero_s
        header = scan_header(keys, self._family, run.numbered)
        self._outbox.add(run, Scan(header, raw.mz, raw.intensity, raw.noise_mz, raw.noise), raw.arrived_s)
