"""Following a daemon from a terminal or a pipe. Any number of these can come and go."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from mzpilot.daemon.children import listen_to_parent
from mzpilot.daemon.plain import alert_line, progress_line
from mzpilot.daemon.status import Status, StatusClient
from mzpilot.domain.text import printable
from mzpilot.streaming.sockets import check_not_turned_away

_SCREEN_EVERY_S, _LINE_EVERY_S = 0.25, 2.0
_PATIENCE_S = 5.0


def _statuses(address: str, key: Path | None, should_end: Callable[[], bool]) -> Iterator[Status | None]:
    """The status a few times a second, or None while the daemon is silent, until it has stopped."""
    status, heard_s = None, -math.inf
    with StatusClient(address, key) as client:
        while True:
            is_last, asked_s = should_end(), time.monotonic()
            if answer := client.ask(_SCREEN_EVERY_S):
                status, heard_s = answer, asked_s
            elif not status:
                check_not_turned_away(address, key)
            yield status if asked_s < heard_s + _PATIENCE_S else None
            has_gone = status and status.state == "stopping" and asked_s >= heard_s + _PATIENCE_S
            if is_last or has_gone or (answer and answer.state == "stopped"):
                return
            time.sleep(max(asked_s + _SCREEN_EVERY_S - time.monotonic(), 0))


def _silence(address: str) -> str:
    return f"No daemon answers at {address}. Waiting for it; start one with 'mzpilot serve'."


def _print_lines(address: str, statuses: Iterator[Status | None]) -> None:
    previous, printed_s, announced = "", 0.0, set()
    for status in statuses:
        line = progress_line(status) if status else _silence(address)
        alerts = (
            {(alert.code, alert.severity, alert.since_min): alert for alert in status.all_alerts()}
            if status
            else {}
        )
        news = [alert_line(alert) for key, alert in alerts.items() if key not in announced]
        announced = set(alerts)
        if line != previous and (
            time.monotonic() > printed_s + _LINE_EVERY_S or (status and status.state == "stopped")
        ):
            news.append(line)
            previous, printed_s = line, time.monotonic()
        for text in news:
            print(time.strftime("%H:%M:%S"), printable(text), flush=True)


def _draw(address: str, statuses: Iterator[Status | None]) -> None:
    from rich.console import Console
    from rich.live import Live

    from mzpilot.daemon.dashboard import dashboard, no_answer

    console, status = Console(), None
    with Live(console=console, screen=True, auto_refresh=False) as live:
        for status in statuses:
            live.update(
                dashboard(status, *console.size) if status else no_answer(_silence(address)), refresh=True
            )
    if status:  # stays on the screen
        console.print(dashboard(status, console.width, console.height - 1), height=console.height - 1)


def watch(address: str, key: Path | None = None, should_end: Callable[[], bool] = lambda: False) -> None:
    show = _draw if sys.stdout.isatty() else _print_lines
    show(address, _statuses(address, key, should_end))


if __name__ == "__main__":
    from_parent = listen_to_parent(exit_with_parent=False)  # the terminal must be restored first
    watch(msgspec.json.decode(from_parent.get() or b"", type=str), None, lambda: not from_parent.empty())
