"""Commands that talk to a running daemon: `play`, `watch`, `status` and `stop`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from mzpilot.cli.options import daemon_address
from mzpilot.cli.terminal import note, progress, say
from mzpilot.errors import UserError

To = Annotated[str | None, Parameter(help="The daemon's address; by default tcp://127.0.0.1:5590.")]
Key = Annotated[Path | None, Parameter(help="A key from `mzpilot keys`, if the daemon asks for one.")]
_PATIENCE_S = 3.0


def play(runs: list[Path], /, *, to: To = None, key: Key = None, speed: str = "1") -> None:
    """Send mzML files to the daemon in time order. Waits for the daemon, and ends once it has all of them.

    Parameters
    ----------
    runs
        mzML files, plain or gzipped.
    speed
        How many times true speed, or max.
    """
    from mzpilot.formats.mzml_bytes import read_head
    from mzpilot.streaming.playback import parse_speed, play_file

    address, times_true_speed, problems = daemon_address(to), parse_speed(speed), []
    for path in runs:
        read_head(path)
    for path in runs:
        with progress(path.name) as on_progress:
            delivery = play_file(
                path,
                address=address,
                key=key,
                speed=times_true_speed,
                on_silence=lambda: note(
                    f"Waiting for the daemon at {address}. Start it with 'mzpilot serve'."
                ),
                on_progress=on_progress,
            )
        has = "already had" if delivery.was_there else "has"
        say(f"The daemon {has} {delivery.items:,} scans and chromatograms of {delivery.name}.")
        problems += [delivery.problem] if delivery.problem else []
    if problems:
        raise UserError("\n".join(problems))


def watch(*, to: To = None, key: Key = None) -> None:
    """Show the live dashboard, or plain lines when piped. Ctrl-C leaves the daemon running."""
    from mzpilot.daemon.watch import watch as follow

    follow(daemon_address(to), key)


def status(*, to: To = None, key: Key = None, json: bool = False) -> None:
    """Print the daemon's verdict and figures.

    Parameters
    ----------
    json
        Print everything, as JSON.
    """
    import msgspec

    from mzpilot.daemon.plain import status_lines
    from mzpilot.daemon.status import StatusClient

    with StatusClient(daemon_address(to), key) as client:
        answer = client.require(_PATIENCE_S)
    say(
        msgspec.json.format(msgspec.json.encode(answer)).decode() if json else "\n".join(status_lines(answer))
    )


def stop(*, to: To = None, key: Key = None) -> None:
    """Stop the daemon, and wait until it has written the tables of all that has arrived."""
    from mzpilot.daemon.status import StatusClient

    with StatusClient(daemon_address(to), key) as client:
        say(f"The daemon has stopped. Its results are in {client.stop_daemon(_PATIENCE_S).out}.")


def register(app: App) -> None:
    for command in (play, watch, status, stop):
        app.command(command)
