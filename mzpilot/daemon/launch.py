"""Starting the daemon: alone for `serve`, or with a sender and a dashboard for `run` and `demo`."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mzpilot import __version__
from mzpilot.callbacks import no_note
from mzpilot.daemon.children import Child, lower_priority
from mzpilot.daemon.feeder import Feed
from mzpilot.daemon.health import Surroundings
from mzpilot.daemon.journal import Journal
from mzpilot.daemon.listener import Listener
from mzpilot.daemon.status import Status
from mzpilot.daemon.supervisor import Setup, Supervisor
from mzpilot.domain.settings import Settings
from mzpilot.streaming.interrupts import stopping_on_interrupt
from mzpilot.streaming.playback import Delivery, file_stream_id
from mzpilot.workflows.notifier import Notifier

if TYPE_CHECKING:
    from mzpilot.daemon.server import Server

Log = Callable[[str], None]


@contextlib.contextmanager
def _server(
    listener: Listener, settings: Settings, out: Path, log: Log, is_meant_for: Callable[[str], bool]
) -> Iterator["Server"]:
    # Imports stand between the steps, so that bad input is refused before the slow ones, and the worker
    # loads its libraries while this process loads its own.
    from mzpilot.workflows.inputs import Inputs

    inputs = Inputs.load(settings)
    fingerprint, surroundings = inputs.analysis_fingerprint(), Surroundings(out, inputs.files())
    with contextlib.closing(Supervisor(Setup(settings, str(out), fingerprint))) as supervisor:
        from mzpilot.daemon.folder import ExperimentFolder
        from mzpilot.daemon.server import Server
        from mzpilot.search.engine import SearchEngine
        from mzpilot.workflows.analyser import RunAnalyser

        with (
            contextlib.closing(ExperimentFolder(out)) as folder,
            contextlib.closing(Journal(out, log, Notifier(settings.alerts))) as journal,
        ):
            surroundings.notes = folder.claim(fingerprint, inputs, is_meant_for)
            for note in surroundings.notes:
                journal.write(note.summary())
            engine = SearchEngine(inputs.proteome, settings.search) if inputs.proteome else None
            server = Server(
                listener, folder, supervisor, lambda: RunAnalyser(settings, engine), surroundings, journal
            )
            supervisor.start()
            journal.write(f"mzpilot {__version__} started on {listener.address}.")
            lower_priority()
            gc.freeze()  # a full collection over the libraries' objects would stall scans for 50 ms
            with stopping_on_interrupt(server.stop):
                yield server


def serve(
    settings: Settings, out: Path, address: str, log: Log, on_started: Callable[[], None], is_corrected: bool
) -> Status:
    """Take run after run until stopped. Returns the last status."""
    keys = Path(settings.daemon.keys) if settings.daemon.keys else None
    with (
        contextlib.closing(Listener(address, keys)) as listener,
        _server(listener, settings, out, log, lambda _: is_corrected) as server,
    ):
        on_started()
        for alert in server.status().alerts:
            log(alert.summary())
        log(f"Listening on {listener.address}, writing to {out}. End with Ctrl-C or 'mzpilot stop'.")
        return server.serve()


@dataclass(frozen=True)
class Session:
    status: Status
    deliveries: list[Delivery]


def serve_feed(
    settings: Settings,
    out: Path,
    address: str,
    feed: Feed,
    before_dashboard: Callable[[], None] | None,
    log: Log,
) -> Session:
    """Serve until the feed has been sent and analysed. Sender and dashboard are processes of their own.

    `before_dashboard` clears the terminal for it. Without that there is no dashboard, and events go to `log`.
    """
    deliveries: list[Delivery] = []
    fed = functools.cache(lambda: {file_stream_id(Path(file)) for file in feed.files})

    def is_fed(stream: str) -> bool:
        return stream in fed()

    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(contextlib.closing(Listener(address)))
        feed.address = listener.address
        feeder = stack.enter_context(contextlib.closing(Child("feeder", Delivery)))
        feeder.send(feed)
        log = no_note if before_dashboard else log
        server = stack.enter_context(_server(listener, settings, out, log, is_fed))
        if before_dashboard:
            before_dashboard()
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
