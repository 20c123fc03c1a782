"""The receive loop: one socket for senders and clients, and one thread that scores every scan."""

import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import zmq

from mzpilot import __version__
from mzpilot.daemon.committer import Committer
from mzpilot.daemon.folder import ExperimentFolder
from mzpilot.daemon.health import Surroundings, run_alerts
from mzpilot.daemon.incoming import SILENT_AFTER_S, IncomingRun
from mzpilot.daemon.journal import Journal
from mzpilot.daemon.listener import Listener, is_allowed
from mzpilot.daemon.status import RunState, RunStatus, Status
from mzpilot.daemon.store import Progress, RunStore
from mzpilot.daemon.supervisor import Supervisor
from mzpilot.domain.findings import Alert
from mzpilot.domain.text import counted, folder_name
from mzpilot.streaming import protocol
from mzpilot.streaming.sockets import try_receive
from mzpilot.workflows.analyser import RunAnalyser
from mzpilot.workflows.records import RunInfo

MAX_OPEN_RUNS = 16
INTERRUPTED_AFTER_S = 600.0
_MAX_UNCOMMITTED_BYTES = 256 * 1024**2
_TICK_S, _REVIEW_S = 0.05, 1.0
_IDLE_TICK_S = 0.5
_BURST_MESSAGES = 32
_CLIENT_MEMORY_S, _FAREWELL_S = 5.0, 1.0
_SHOWN_RUNS = 20
_LONG_RUN_S = 2.0  # a run that arrives sooner gets only the line with its verdict


@dataclass
class _KnownRun:
    folder: Path
    progress: Progress  # as committed


class Server:
    def __init__(
        self,
        listener: Listener,
        folder: ExperimentFolder,
        supervisor: Supervisor,
        new_analyser: Callable[[], RunAnalyser],
        surroundings: Surroundings,
        journal: Journal,
    ) -> None:
        self._listener, self._reply = listener, listener.reply
        self._folder, self._supervisor, self._new_analyser = folder, supervisor, new_analyser
        self._surroundings, self._journal = surroundings, journal
        self._surrounding_alerts: list[Alert] = []
        self._known = {progress.stream: _KnownRun(path, progress) for path, progress in folder.runs()}
        self._incoming: dict[str, IncomingRun] = {}
        self._releasing: set[Path] = set()
        self._unannounced: set[Path] = set()  # the worker cannot read these before their first commit
        self._tell_at_s: dict[str, float] = {}
        self._clients: dict[bytes, float] = {}
        self._uncommitted_bytes = self._scans = self._malformed = 0
        self._next_tick_s = self._next_review_s = 0.0
        self._state: Literal["listening", "stopping", "stopped"] = "listening"
        self._has_said_stopping = False
        self._committer = Committer()
        # A run that a crash cut off is not called incomplete until its sender has had time to come back.
        self._awaited = {stream for stream, run in self._known.items() if not run.progress.info.is_ended}
        self._awaited_until_s = time.monotonic() + SILENT_AFTER_S
        for stream, run in self._known.items():
            supervisor.give("await" if stream in self._awaited else "finish", run.folder.name)
            if stream not in self._awaited:
                journal.take_as_told(run.folder.name)

    def stop(self) -> None:
        """Take no more scans, write what has come, and then end `serve`. Safe in a signal handler."""
        self._state = "stopping"

    def serve(self, on_tick: Callable[[], None] = lambda: None) -> Status:
        poller = zmq.Poller()
        poller.register(self._listener.socket, zmq.POLLIN)
        poller.register(self._committer.wakeup, zmq.POLLIN)
        try:
            while not self._has_stopped():
                if not self._receive_burst():
                    self._wait(poller)
                now_s = time.monotonic()
                self._commit_due(now_s)
                self._acknowledge()
                if now_s >= self._next_tick_s:
                    self._tick(now_s)
                    on_tick()
        finally:
            self._committer.close()
        self._state = "stopped"
        self._journal.follow(self.status())
        self._journal.write("Stopped.")
        self._take_leave()
        return self.status()

    def _take_leave(self) -> None:
        """Answer each client once more. ZeroMQ may drop what a client has not read when its link closes."""
        waiting, self._clients = set(self._clients), {}
        deadline_s = time.monotonic() + _FAREWELL_S
        while waiting - self._clients.keys() and (left_s := deadline_s - time.monotonic()) > 0:
            self._listener.socket.poll(int(left_s * 1000) + 1)
            self._receive_burst()
        for client in waiting - self._clients.keys():
            self._send_status(client)

    @property
    def _is_busy(self) -> bool:
        return bool(self._incoming or self._releasing or self._supervisor.unfinished)

    def _has_stopped(self) -> bool:
        is_storing = (self._incoming or self._releasing or self._awaited) and not self._committer.problem
        return self._state == "stopping" and not is_storing and not self._supervisor.unfinished

    def _wait(self, poller: zmq.Poller) -> None:
        commits_s = (run.commit_due_s for run in self._incoming.values() if run.commit_due_s is not None)
        due_s = min([self._next_tick_s, *commits_s])
        for socket, _ in poller.poll(max(int((due_s - time.monotonic()) * 1000) + 1, 0)):
            while socket is self._committer.wakeup and try_receive(socket):
                pass

    def _receive_burst(self) -> bool:
        """Whether more messages may be waiting."""
        for _ in range(_BURST_MESSAGES):
            received = self._listener.receive()
            if not received:
                return False
            peer, role, frames = received
            try:
                message, item = protocol.decode_request(frames)
            except protocol.WireError as error:
                self._refuse(peer, error, may_send=role != "watcher")
                continue
            if role != "operator" and not is_allowed(role, message):
                self._reply(peer, protocol.Refusal(f"A {role}'s key does not allow that. Use another key."))
                continue
            if isinstance(message, protocol.Numbered):
                if run := self._run_expecting(peer, message.stream, message.seq):
                    run.accept(message, item, frames)
                    self._scans += type(message) is protocol.ScanMessage
            elif isinstance(message, protocol.RunStart):
                self._open(peer, message)
            elif isinstance(message, protocol.Heartbeat):
                self._answer_heartbeat(peer, message)
            else:
                if isinstance(message, protocol.StopRequest):
                    self.stop()
                self._clients[peer] = time.monotonic()
                self._send_status(peer)
        return True

    def _refuse(self, peer: bytes, error: protocol.WireError, may_send: bool) -> None:
        if error.stream is None or error.seq is None or not may_send:
            self._malformed += 1
            self._reply(peer, protocol.Refusal(f"Unusable message: {error}."))
        elif run := self._run_expecting(peer, error.stream, error.seq):
            run.reject(error.seq, str(error))

    def _run_expecting(self, peer: bytes, stream: str, seq: int) -> IncomingRun | None:
        """The run, if this is its next message. A later one asks for a resend; an earlier one is dropped."""
        run = self._incoming.get(stream)
        if not run or seq > run.progress.seq + 1:
            self._reply(peer, protocol.Resend(stream))
            return None
        run.sender, run.heard_s = peer, time.monotonic()
        run.duplicates += seq <= run.progress.seq
        is_next = seq > run.progress.seq and not run.progress.info.is_ended
        return run if is_next and self._uncommitted_bytes < _MAX_UNCOMMITTED_BYTES else None

    def _answer_heartbeat(self, peer: bytes, message: protocol.Heartbeat) -> None:
        run = self._incoming.get(message.stream)
        if run:
            run.heard_s = time.monotonic()
        if run and (message.seq <= run.progress.seq or self._committer.problem):
            self._reply(peer, protocol.Ack(message.stream, run.committed_seq, run.progress.info.rejected))
        else:
            self._reply(peer, protocol.Resend(message.stream))

    def _open(self, peer: bytes, start: protocol.RunStart) -> None:
        known, run = self._known.get(start.stream), self._incoming.get(start.stream)
        if known and known.progress.info.is_ended:
            self._reply(peer, protocol.Ready(start.stream, known.progress.seq, ended=True))
            return
        if self._state != "listening" or (known and known.folder in self._releasing):
            return  # the sender keeps asking
        if not run and len(self._incoming) >= MAX_OPEN_RUNS:
            self._reply(peer, protocol.Refusal(f"{MAX_OPEN_RUNS} runs are coming in already. Send it later."))
            return
        try:
            run = run or (self._resume(known) if known else self._begin(start))
        except (OSError, sqlite3.Error) as error:
            self._reply(peer, protocol.Refusal(f"It cannot be stored in {self._folder.path}: {error}."))
            return
        self._incoming[start.stream] = run
        self._awaited.discard(start.stream)
        run.sender, run.heard_s = peer, time.monotonic()
        run.resume_at(start.next_seq)
        self._reply(peer, protocol.Ready(start.stream, run.committed_seq))

    def _begin(self, start: protocol.RunStart) -> IncomingRun:
        folder = self._folder.new_run(start.name)
        self._journal.write(f"Receiving {folder.name}.")
        self._tell_at_s[start.stream] = time.monotonic() + _LONG_RUN_S
        self._unannounced.add(folder)
        progress = Progress(start.stream, RunInfo(folder.name, start.simulated), time.time())
        progress.taken_name = None if folder.name == folder_name(start.name) else folder_name(start.name)
        return IncomingRun(folder, progress, self._new_analyser())

    def _resume(self, known: _KnownRun) -> IncomingRun:
        """Scoring the stored scans again restores all that had been learned."""
        self._journal.announce(f"Resuming {known.folder.name} after {counted(known.progress.scans, 'scan')}.")
        with RunStore(known.folder) as store:
            run = IncomingRun(known.folder, store.progress(), self._new_analyser())
            store.forget_live()
            for scan in store.scans():
                run.analyser.add(scan)
        self._unannounced.add(known.folder)
        return run

    def _commit_due(self, now_s: float) -> None:
        for stream, run in list(self._incoming.items()):
            is_over = (
                run.progress.info.is_ended
                or self._state != "listening"
                or now_s > run.heard_s + INTERRUPTED_AFTER_S
            )
            if run.commit_due_s is not None and (is_over or now_s >= run.commit_due_s):
                group = run.take_group()
                self._uncommitted_bytes += group.size_bytes
                self._committer.commit(run.folder, group)
            elif is_over and run.committed_seq == run.progress.seq and run.folder not in self._unannounced:
                self._committer.release(run.folder)
                self._releasing.add(run.folder)
                del self._incoming[stream]

    def _acknowledge(self) -> None:
        while self._committer.done:
            folder, group = self._committer.done.popleft()
            if not group:
                self._releasing.discard(folder)
                self._supervisor.give("finish", folder.name)
                continue
            progress = group.progress
            self._uncommitted_bytes -= group.size_bytes
            self._known[progress.stream] = _KnownRun(folder, progress)
            if run := self._incoming.get(progress.stream):
                run.committed_seq = progress.seq
                self._reply(run.sender, protocol.Ack(progress.stream, progress.seq, progress.info.rejected))
            if folder in self._unannounced:
                self._unannounced.remove(folder)
                self._supervisor.give("watch", folder.name)

    def _tick(self, now_s: float) -> None:
        self._next_tick_s = now_s + (_TICK_S if self._is_busy else _IDLE_TICK_S)
        if self._state == "stopping" and self._supervisor.unfinished and not self._has_said_stopping:
            self._has_said_stopping = True
            self._journal.announce("Writing the tables of what has arrived, and then stopping.")
        while self._awaited and (now_s > self._awaited_until_s or self._state != "listening"):
            self._supervisor.give("finish", self._known[self._awaited.pop()].folder.name)
        self._tell_of_runs(now_s)
        for run in self._incoming.values():
            run.sample_rates(now_s)
        self._clients = {
            client: seen_s for client, seen_s in self._clients.items() if seen_s > now_s - _CLIENT_MEMORY_S
        }
        if now_s >= self._next_review_s:
            self._next_review_s = now_s + _REVIEW_S
            self._surrounding_alerts = list(self._surroundings.alerts())
            self._journal.follow(self.status())

    def _tell_of_runs(self, now_s: float) -> None:
        for stream in [stream for stream, due_s in self._tell_at_s.items() if due_s < now_s]:
            del self._tell_at_s[stream]
            if (run := self._incoming.get(stream)) and not run.progress.info.is_ended:
                self._journal.show(f"Receiving {run.folder.name}.")
        waiting = list(self._supervisor.unfinished)
        self._supervisor.collect()
        for name in waiting:
            if name not in self._supervisor.unfinished and (findings := self._supervisor.findings.get(name)):
                size = counted(
                    findings.scans or findings.chromatograms, "scan" if findings.scans else "trace"
                )
                self._journal.announce(f"{name}: {size}, verdict {findings.verdict}.")
                if findings.verdict in ("fault", "warning"):
                    self._journal.write(f"{name}: {findings.headline}")

    def _send_status(self, client: bytes) -> None:
        self._reply(client, protocol.StatusReply(), msgspec.json.encode(self.status()))

    def status(self) -> Status:
        streams = list({**self._known, **self._incoming})
        runs = [
            self._run_status(each).in_brief()
            for each in streams[:-_SHOWN_RUNS]
            if self._needs_attention(each)
        ]
        runs += map(self._run_status, streams[-_SHOWN_RUNS:])
        alerts = self._supervisor.alerts()
        if problem := self._committer.problem:
            alerts.append(Alert("fault", "cannot-store", problem, "Free some disk space; the scans wait."))
        alerts += [*self._surrounding_alerts, *self._journal.alerts(), *run_alerts(runs)]
        if self._malformed:
            message = f"Refused {counted(self._malformed, 'unusable message')} belonging to no run."
            alerts.append(Alert("note", "malformed", message))
        place = self._listener.address, str(self._folder.path)
        experiment, cohort = self._supervisor.experiment, self._supervisor.cohort
        return Status(__version__, self._state, *place, self._scans, runs, experiment, alerts, cohort)

    def _needs_attention(self, stream: str) -> bool:
        if stream in self._incoming:
            return True
        findings = self._supervisor.findings.get(self._known[stream].folder.name)
        return not findings or findings.verdict in ("fault", "warning")

    def _run_status(self, stream: str) -> RunStatus:
        if run := self._incoming.get(stream):
            return run.status(self._supervisor.findings.get(run.folder.name), time.monotonic())
        known = self._known[stream]
        name, progress = known.folder.name, known.progress
        findings = self._supervisor.findings.get(name)
        state: RunState = "finished" if progress.info.is_ended else "interrupted"
        if (
            known.folder in self._releasing
            or name in self._supervisor.unfinished
            or not (findings and findings.is_final)
        ):
            state = "finishing"
        return RunStatus(name, state, progress.scans, findings=findings, taken_name=progress.taken_name)
