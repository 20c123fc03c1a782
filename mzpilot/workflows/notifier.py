"""Telling someone who is away: through a webhook or a command, if the user has set one."""

import queue
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from mzpilot.domain.findings import Alert
from mzpilot.domain.settings.alerts import AlertSettings
from mzpilot.domain.text import printable

MESSAGE_FORMAT = 1
_TIMEOUT_S = 10.0
_RETRY_AFTER_S = (5.0, 30.0, 120.0)
# An alert must stay away this long before it is called cleared, so one that comes and goes is sent once.
_CLEAR_AFTER_S = 60.0
_MAX_WAITING = 100
_CHAT_MARKUP = str.maketrans({"<": "\u2039", ">": "\u203a", "@": "\uff20"})  # look-alikes


class Event(msgspec.Struct, frozen=True):
    kind: Literal["raised", "cleared"]
    alert: Alert


class Message(msgspec.Struct, frozen=True):
    """What is sent. Chat services show `text`, and ignore the rest."""

    format: int
    text: str
    run: str
    events: list[Event]


@dataclass
class _Told:
    alert: Alert
    seen_s: float


def _post(address: str, body: bytes) -> None:
    import urllib.request  # slow to load, and few users set a webhook

    class StayPut(urllib.request.HTTPRedirectHandler):
        """Following a redirect would drop the message and report success."""

        def redirect_request(self, *_: object, **__: object) -> None:
            return None

    request = urllib.request.Request(
        address, body, {"Content-Type": "application/json", "User-Agent": "mzpilot"}
    )
    urllib.request.build_opener(StayPut).open(request, timeout=_TIMEOUT_S).close()


def _run(command: Sequence[str], body: bytes) -> None:
    """No word of an alert is ever an argument, so even a batch file cannot take one for a command."""
    quiet = subprocess.DEVNULL  # the worker's own output is its link to the daemon
    subprocess.run(command, input=body, stdout=quiet, stderr=quiet, timeout=_TIMEOUT_S, check=True)


def _reason(error: Exception) -> str:
    """Without the address or the arguments, which often hold a secret."""
    if isinstance(error, subprocess.CalledProcessError):
        return f"it ended with status {error.returncode}"
    if isinstance(error, subprocess.TimeoutExpired):
        return f"it took over {_TIMEOUT_S:g} s"
    if status := getattr(error, "code", None):
        return f"the server answered {status}"
    cause = getattr(error, "reason", error)
    return getattr(cause, "strerror", None) or type(cause).__name__


@dataclass
class _Outlet:
    """One way out, with a thread of its own, so that a dead one holds up neither the other nor the caller."""

    setting: str
    deliver: Callable[[bytes], None]
    problem: str | None = None
    waiting: queue.Queue[bytes | None] = field(default_factory=queue.Queue)
    is_closing: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.thread = threading.Thread(target=self._work, name=self.setting, daemon=True)
        self.thread.start()

    def _work(self) -> None:
        while (body := self.waiting.get()) is not None:
            for pause_s in (*_RETRY_AFTER_S, None):
                try:
                    self.deliver(body)
                    self.problem = None
                    break
                except Exception as error:  # whatever it is, the next alert must still get its turn
                    self.problem = _reason(error)
                if pause_s is None or self.is_closing.wait(pause_s):
                    break

    def put(self, body: bytes) -> None:
        if self.waiting.qsize() < _MAX_WAITING:
            self.waiting.put(body)
        else:
            self.problem = "too many messages are waiting"


class Notifier:
    """Give `update` a run's alerts as often as you like. It sends what has changed, and returns at once."""

    def __init__(self, settings: AlertSettings, clock: Callable[[], float] = time.monotonic) -> None:
        self._severities = ("fault", settings.notify_severity)
        self._clock = clock
        self._told: dict[str, dict[tuple[str, str], _Told]] = {}
        self._outlets: list[_Outlet] = []
        if address := settings.notify_webhook:
            self._outlets.append(_Outlet("notify_webhook", lambda body: _post(address, body)))
        if command := settings.notify_command:
            self._outlets.append(_Outlet("notify_command", lambda body: _run(command, body)))

    def update(self, run: str, alerts: Sequence[Alert], *, is_final: bool = False) -> None:
        if self._outlets and (events := self._changes(self._told.setdefault(run, {}), alerts, is_final)):
            lines = [
                f"{alert.severity.upper()}: {alert.summary()}"
                if kind == "raised"
                else f"Cleared: {alert.message}"
                for kind, alert in map(msgspec.structs.astuple, events)
            ]
            text = printable("\n".join([f"mzpilot, {run}", *lines])).translate(_CHAT_MARKUP)
            body = msgspec.json.encode(Message(MESSAGE_FORMAT, text, printable(run), events))
            for outlet in self._outlets:
                outlet.put(body)

    def _changes(
        self, told: dict[tuple[str, str], _Told], alerts: Sequence[Alert], is_final: bool
    ) -> list[Event]:
        now_s, events = self._clock(), []
        present = {
            (alert.code, alert.subject): alert for alert in alerts if alert.severity in self._severities
        }
        for key, alert in present.items():
            if key not in told or alert.gravity() < told[key].alert.gravity():
                events.append(Event("raised", alert))
                told[key] = _Told(alert, now_s)
            told[key].seen_s = now_s
        # An alert that has moved on to more channels or voltages, or has only become milder, has not cleared.
        going_on = {alert.code for alert in alerts if alert.severity != "note"}
        for key in [key for key in told if key[0] not in going_on]:
            if is_final or now_s - told[key].seen_s >= _CLEAR_AFTER_S:
                events.append(Event("cleared", told.pop(key).alert))
        return events

    def problems(self) -> list[str]:
        """A sentence for each outlet whose latest message did not get through."""
        return [
            f"Alerts are not getting out through {outlet.setting}: {problem}."
            for outlet in self._outlets
            if (problem := outlet.problem)
        ]

    def close(self, patience_s: float = _TIMEOUT_S) -> None:
        """Give what is waiting one more try, for at most so long."""
        deadline_s = time.monotonic() + patience_s
        for outlet in self._outlets:
            outlet.is_closing.set()
            outlet.waiting.put(None)
        for outlet in self._outlets:
            outlet.thread.join(max(deadline_s - time.monotonic(), 0))
