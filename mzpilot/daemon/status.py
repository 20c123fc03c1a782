"""The daemon's status, and asking for it."""

import time
from pathlib import Path
from typing import Literal

import msgspec
import zmq

from mzpilot.domain.cohort_findings import CohortFindings, InjectionFindings
from mzpilot.domain.findings import Alert, ExperimentFindings, RunFindings, Verdict
from mzpilot.errors import UserError
from mzpilot.streaming import protocol
from mzpilot.streaming.sockets import check_not_turned_away, connect, try_receive, try_send

# "interrupted" has tables of what arrived, and goes on if its sender comes back.
RunState = Literal["receiving", "silent", "finishing", "finished", "interrupted"]


class RunStatus(msgspec.Struct, frozen=True):
    name: str
    state: RunState
    scans: int
    scans_per_s: dict[str, float] = {}  # by MS level, over the last seconds
    lag_ms: float | None = None  # from send to scored, of the latest scan
    lag_p99_ms: float | None = None  # over the latest few thousand
    duplicates: int = 0
    findings: RunFindings | None = None
    behind_s: float = 0.0  # the lag less the least so far, which another PC's clock cannot shift
    findings_age_s: float = 0.0  # for how long there have been scans that the findings lack
    taken_name: str | None = None  # the name that the sender gave, if another run had it

    @property
    def is_open(self) -> bool:
        return self.state in ("receiving", "silent")

    def in_brief(self) -> "RunStatus":
        """An ended run without its curves, which are most of its size."""
        if self.is_open or not self.findings:
            return self
        brief = msgspec.structs.replace(self.findings, ion_current_by_time=[], fills=[], identifications=None)
        return msgspec.structs.replace(self, findings=brief)


class Status(msgspec.Struct, frozen=True):
    version: str
    state: Literal["listening", "stopping", "stopped"]
    address: str
    out: str
    scans: int  # since the daemon started
    runs: list[RunStatus]  # the latest, and earlier ones with alerts; newest last
    experiment: ExperimentFindings
    alerts: list[Alert]  # about the daemon itself
    cohort: CohortFindings | None = None  # once a run has been targeted

    def injection(self, run: RunStatus) -> InjectionFindings | None:
        """None unless the run is targeted."""
        return self.cohort.of_run(run.name) if self.cohort else None

    def current_runs(self) -> list[RunStatus]:
        """The runs that are coming in or, between runs, the last."""
        return [run for run in self.runs if run.is_open] or self.runs[-1:]

    def all_alerts(self) -> list[Alert]:
        """Those of the daemon, the current runs and the experiment, the gravest first."""
        runs = self.current_runs()
        of_runs = [
            msgspec.structs.replace(alert, message=f"{run.name}: {alert.message}") if len(runs) > 1 else alert
            for run in runs
            for alert in (run.findings.alerts if run.findings else ())
        ]
        return sorted([*of_runs, *self.general_alerts()], key=Alert.gravity)

    def general_alerts(self) -> list[Alert]:
        """Those that are about no one run."""
        return [*self.alerts, *(self.cohort.alerts if self.cohort else ()), *self.experiment.alerts]

    def verdict(self) -> tuple[Verdict, str]:
        """One verdict on everything, with its reason."""
        alerts, runs = self.all_alerts(), self.current_runs()
        if alerts and alerts[0].severity != "note":
            return alerts[0].severity, alerts[0].message
        judged: list[tuple[Verdict, str]] = [
            (run.findings.verdict, run.findings.headline)
            if run.findings
            else ("unchecked", "Too early to judge.")
            for run in runs
        ]
        return (
            max(judged, key=lambda pair: pair[0] != "ok") if judged else ("unchecked", "Waiting for a run.")
        )


class StatusClient:
    """Asks a daemon that may not be there yet, or may go away. Use it as a context manager."""

    def __init__(self, address: str, key: Path | None = None) -> None:
        self._address, self._key, self._socket = address, key, connect(address, key)

    def __enter__(self) -> "StatusClient":
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def ask(self, timeout_s: float, *, stop: bool = False) -> Status | None:
        """The newest status, or None if the daemon does not answer in time."""
        request = [protocol.encode(protocol.StopRequest() if stop else protocol.StatusRequest())]
        deadline_s, is_sent = time.monotonic() + timeout_s, False
        while True:
            is_sent = is_sent or try_send(self._socket, request)
            self._socket.poll(50, zmq.POLLIN if is_sent else zmq.POLLOUT)
            status = None
            while frames := try_receive(self._socket):
                reply = protocol.decode_reply(frames)
                if isinstance(reply, protocol.Refusal):
                    raise UserError(f"The daemon refused the request: {reply.message}")
                if isinstance(reply, protocol.StatusReply):
                    status = msgspec.json.decode(frames[1], type=Status)
            if status or time.monotonic() > deadline_s:
                return status

    def require(self, timeout_s: float, *, stop: bool = False) -> Status:
        status = self.ask(timeout_s, stop=stop)
        if not status and self._socket.poll(0, zmq.POLLOUT):  # it is there, but busy
            status = self.ask(10 * timeout_s, stop=stop)
        if not status:
            check_not_turned_away(self._address, self._key)
            raise UserError(
                f"No daemon answers at {self._address}. "
                "Start one with 'mzpilot serve', or give its address with --to."
            )
        return status

    def stop_daemon(self, timeout_s: float) -> Status:
        """Ask the daemon to stop, and wait for as long as it says that it is still writing."""
        status = self.require(timeout_s, stop=True)
        while status.state != "stopped":
            time.sleep(0.05)
            status = self.require(timeout_s)
        return status
