"""Commands that start the daemon: `run`, `serve`, `demo`, and `init` and `keys` to set it up."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import App

from mzpilot.cli.options import DaemonFlags, expanded
from mzpilot.cli.terminal import note, progress, say
from mzpilot.domain.shell import quoted
from mzpilot.errors import UserError

if TYPE_CHECKING:
    from mzpilot.daemon.feeder import Feed
    from mzpilot.daemon.launch import Session
    from mzpilot.daemon.status import Status
    from mzpilot.domain.settings import Settings


def _out(settings: "Settings") -> Path:
    if not settings.daemon.out:
        raise UserError("Name the folder for the results with --out.")
    return Path(settings.daemon.out)


def _close(status: "Status", problems: list[str]) -> None:
    """Say what came of it all, and fail if anything is missing from the results."""
    from mzpilot.daemon.plain import closing_lines

    say("\n".join(closing_lines(status)))
    problems += [alert.message for alert in status.alerts if alert.severity == "fault"]
    problems += [alert.message for alert in status.experiment.alerts if alert.code == "cannot-write"]
    if problems:
        raise UserError("\n".join(problems))


def _serve_feed(settings: "Settings", address: str, feed: "Feed", no_dashboard: bool) -> "Session":
    """Show progress until the dashboard takes over or, with none, to the end."""
    from mzpilot.daemon.launch import serve_feed

    with contextlib.ExitStack() as bar:
        bar.enter_context(progress("Analysing" if no_dashboard else "Starting"))
        return serve_feed(settings, _out(settings), address, feed, None if no_dashboard else bar.close, note)


def _close_session(session: "Session", expected: int) -> None:
    for delivery in session.deliveries:
        if delivery.was_there:
            note(f"{delivery.name} was in the folder already, and is not counted twice.")
    problems = [delivery.problem for delivery in session.deliveries if delivery.problem]
    if len(session.deliveries) < expected:
        problems.append("Stopped before everything was sent. The same command goes on from here.")
    _close(session.status, problems)


def run(
    runs: list[Path], /, *, flags: DaemonFlags | None = None, speed: str = "max", no_dashboard: bool = False
) -> None:
    """Analyse mzML files as if they were being acquired: daemon, playback and dashboard in one.

    Parameters
    ----------
    runs
        mzML files, plain or gzipped, or folders of them.
    speed
        How many times true speed, or max.
    no_dashboard
        Print only the result.
    """
    from mzpilot.daemon.feeder import Feed
    from mzpilot.formats.run_order import in_run_order, mzml_files
    from mzpilot.streaming.address import ANY_FREE_PORT
    from mzpilot.streaming.playback import parse_speed

    settings, times_true_speed = (flags or DaemonFlags()).settings(), parse_speed(speed)
    runs = in_run_order(mzml_files(expanded(runs)), note)
    feed = Feed(list(map(str, runs)), times_true_speed)
    address = ANY_FREE_PORT if settings.daemon.keys else settings.daemon.listen or ANY_FREE_PORT
    _close_session(_serve_feed(settings, address, feed, no_dashboard), len(runs))


def serve(*, flags: DaemonFlags | None = None, keys: str | None = None, corrected: bool = False) -> None:
    """Start the daemon, and take run after run until stopped.

    Parameters
    ----------
    keys
        The folder from `mzpilot keys`. Clients then need a key, and may be on other PCs.
    corrected
        A changed sample sheet or lot sheet is also right for the runs already in the folder.
    """
    from mzpilot.daemon import launch
    from mzpilot.streaming.address import DEFAULT_ADDRESS

    settings = (flags or DaemonFlags()).settings(keys=keys)
    with contextlib.ExitStack() as bar:
        bar.enter_context(progress("Starting"))
        status = launch.serve(
            settings, _out(settings), settings.daemon.listen or DEFAULT_ADDRESS, note, bar.close, corrected
        )
    _close(status, [])


def demo(*, out: Path = Path("mzpilot-demo"), seed: int = 0, no_dashboard: bool = False) -> None:
    """Show the whole product on a simulated instrument. No files are needed.

    Parameters
    ----------
    out
        The folder for the results. If it holds an earlier experiment, a numbered one is used beside it.
    seed
        Another seed gives another sample.
    no_dashboard
        Print only the result.
    """
    from mzpilot.daemon.children import Child
    from mzpilot.daemon.feeder import Feed
    from mzpilot.domain.settings import Settings
    from mzpilot.streaming.address import ANY_FREE_PORT
    from mzpilot.workflows.demo import SPEED, compare_calls_with_truth, compare_with_truth, prepare_demo

    def show(settings: Settings, cohort: str | None = None) -> "Status":
        feed = Feed([], None if no_dashboard else SPEED, seed, cohort=cohort)
        session = _serve_feed(settings, ANY_FREE_PORT, feed, no_dashboard)
        _close_session(session, 1)
        return session.status

    note("These data are simulated: a TMT10 run of five control and five treated samples.")
    first = prepare_demo(out, seed)
    with contextlib.closing(Child("demo_panel", Settings)) as discoverer:
        say(compare_with_truth(show(first).experiment, seed))
        note("\nNext, a simulated MRM cohort on that list. Its panel is discovered on 200 other subjects.")
        discoverer.send((first.daemon.out, seed))
        with progress("Discovering"):
            second = discoverer.replies.get()
    if not second:
        raise UserError("No panel could be discovered on that list. Try another --seed.")
    if cohort := show(second, second.daemon.out).cohort:
        say(compare_calls_with_truth(cohort))


def init(path: Path = Path("mzpilot.toml"), /) -> None:
    """Write a commented settings file. Commands read the mzpilot.toml of the folder that they start in.

    Parameters
    ----------
    path
        Where to write it.
    """
    from mzpilot.formats.files import write_bytes
    from mzpilot.formats.settings_file import SETTINGS_FILE, settings_template

    path = path / SETTINGS_FILE if path.is_dir() else path
    if path.exists():
        raise UserError(f"{path} exists already. Edit it, or move it away first.")
    write_bytes(path, settings_template().encode())
    say(f"Wrote {path}. Set out and fasta there, then start 'mzpilot serve'.")


def keys(
    folder: Path = Path("keys"),
    /,
    *,
    add: str | None = None,
    role: Literal["sender", "watcher", "operator"] = "watcher",
) -> None:
    """Make the keys that let other PCs reach the daemon: its own, and one each to send, watch and operate.

    Parameters
    ----------
    folder
        Where the keys go.
    add
        The name of one more client.
    role
        What that client may do. Only an operator can stop the daemon.
    """
    from mzpilot.streaming.keys import DAEMON_FILE, create_keys

    paths = create_keys(folder, {add: role} if add else None)
    say(f"Wrote {', '.join(map(str, paths))}. Copy each to its client, and give it there with --key.")
    say(f"Keep {folder / DAEMON_FILE} here, and start or restart the daemon with --keys {quoted(folder)}.")


def register(app: App) -> None:
    for command in (demo, run, serve, init, keys):
        app.command(command)
