"""Starting the daemon: alone for `serve`, or with a sender and a dashboard for `run` and `demo`."""

import contextlib
import gc
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import zmq

from mzpilot.daemon.children import Child, lower_priority
from mzpilot.daemon.feeder import Feed
from mzpilot.daemon.status import Status
from mzpilot.daemon.supervisor import Setup, Supervisor
from mzpilot.domain.settings import Settings
from mzpilot.errors import UserError
from mzpilot.streaming.address import listening_endpoint
from mzpilot.streaming.playback import Delivery
from mzpilot.streaming.protocol import MAX_FRAME_BYTES
from mzpilot.streaming.sockets import bound_address

if TYPE_CHECKING:
    from mzpilot.daemon.server import Server

Log = Callable[[str], None]


@contextlib.contextmanager
def _listening(address: str) -> Iterator[zmq.Socket]:
    socket: zmq.Socket = zmq.Context.instance().socket(zmq.ROUTER)
    socket.linger, socket.maxmsgsize = 500, MAX_FRAME_BYTES
    with socket:
        try:
            socket.bind(listening_endpoint(address, False))
        except zmq.ZMQError as error:
            raise UserError(
                f"Cannot listen on {address}: {error.strerror}. "
                "If a daemon is there, end it with 'mzpilot stop'; or choose another port with --listen."
            ) from None
        yield socket


@contextlib.contextmanager
def _stopping_on_interrupt(server: "Server", log: Log) -> Iterator[None]:
    """The first Ctrl-C finishes cleanly. The second ends at once, and loses nothing acknowledged."""

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        server.stop()
        log("Stopping: writing the tables of what has arrived.")

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield
    finally:
        restore()


@contextlib.contextmanager
def _server(socket: zmq.Socket, settings: Settings, out: Path, log: Log) -> Iterator["Server"]:
    # Imports stand between the steps, so that bad input is refused before the slow ones, and the worker
    # loads its libraries while this process loads its own.
    from mzpilot.workflows.inputs import Inputs

    inputs = Inputs.load(settings)
    with contextlib.closing(Supervisor(Setup(settings, str(out)))) as supervisor:
        from mzpilot.daemon.folder import ExperimentFolder
        from mzpilot.daemon.server import Server
        from mzpilot.search.engine import SearchEngine
        from mzpilot.workflows.analyser import RunAnalyser

        with contextlib.closing(ExperimentFolder(out)) as folder:
            folder.claim(inputs.analysis_fingerprint(), has_runs=bool(folder.runs()))
            engine = SearchEngine(inputs.proteome, settings.search) if inputs.proteome else None
            supervisor.start()
            server = Server(socket, folder, supervisor, lambda: RunAnalyser(settings, engine), log)
            lower_priority()
            gc.freeze()  # a full collection over the libraries' objects would stall scans for 50 ms
            with _stopping_on_interrupt(server, log):
                yield server


def serve(settings: Settings, out: Path, address: str, log: Log) -> Status:
    """Take run after run until stopped. Returns the last status."""
    with _listening(address) as socket, _server(socket, settings, out, log) as server:
        log(f"Listening on {bound_address(socket)}, writing to {out}. End with Ctrl-C or 'mzpilot stop'.")
        return server.serve()


@dataclass(frozen=True)
class Session:
    status: Status
    deliveries: list[Delivery]


def serve_feed(settings: Settings, out: Path, address: str, feed: Feed, dashboard: bool, log: Log) -> Session:
    """Serve until the feed has been sent and analysed. Sender and dashboard are processes of their own."""
    deliveries: list[Delivery] = []
    with contextlib.ExitStack() as stack:
        socket = stack.enter_context(_listening(address))
        feed.address = bound_address(socket)
        feeder = stack.enter_context(contextlib.closing(Child("feeder", Delivery)))
        feeder.send(feed)
        server = stack.enter_context(_server(socket, settings, out, (lambda _: None) if dashboard else log))
        if dashboard:
            stack.enter_context(contextlib.closing(Child("watch"))).send(feed.address)

        def follow_feeder() -> None:
            while not feeder.replies.empty():
                if delivery := feeder.replies.get():
                    deliveries.append(delivery)
                else:
                    server.stop()

        status = server.serve(follow_feeder)
        follow_feeder()
        return Session(status, deliveries)
