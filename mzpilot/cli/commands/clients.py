"""Commands that talk to a running daemon: `play`, `watch`, `status` and `stop`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from mzpilot.cli.options import daemon_address, expanded
from mzpilot.cli.terminal import note, progress, say
from mzpilot.domain.text import counted
from mzpilot.errors import UserError

To = Annotated[str | None, Parameter(help="The daemon's address; by default tcp://127.0.0.1:5590.")]
Key = Annotated[Path | None, Parameter(help="A key from `mzpilot keys`, if the daemon asks for one.")]
_PATIENCE_S = 3.0


def _say_waiting(address: str) -> None:
    note(f"Waiting for the daemon at {address}. Start it with 'mzpilot serve'.")


def _follow(
    folders: list[Path], address: str, key: Path | None, command: str | None, settle_s: float
) -> None:
    from mzpilot.daemon.children import lower_priority
    from mzpilot.streaming.converter import Converter
    from mzpilot.streaming.following import Follower
    from mzpilot.streaming.playback import Destination

    destination = Destination(address, key, lambda: _say_waiting(address))
    follower = Follower(folders, destination, Converter.parse(command) if command else None, settle_s, note)
    lower_priority()
    note(f"Following {', '.join(map(str, folders))}. Each finished run goes to {address}. End with Ctrl-C.")
    for delivery in follower.follow():
        if delivery.problem:
            note(f"FAULT: {delivery.problem} The daemon has been told.")
        else:
            say(f"The daemon {'already had' if delivery.was_there else 'has'} {delivery.name}.")


def play(
    runs: list[Path],
    /,
    *,
    to: To = None,
    key: Key = None,
    speed: str = "1",
    follow: bool = False,
    converter: str | None = None,
    settle_s: float = 30.0,
) -> None:
    """Send mzML files to the daemon in time order. Waits for the daemon, and ends once it has all of them.

    Parameters
    ----------
    runs
        mzML files, plain or gzipped, or folders of them.
    speed
        How many times true speed, or max. Chromatograms, and runs under --follow, always go at once.
    follow
        Watch folders, and send each run once it is finished. It goes on until Ctrl-C.
    converter
        For vendors' files: msconvert or ThermoRawFileParser, or a command with {input} and {output}.
    settle_s
        For how many seconds a vendor's file must stay unchanged.
    """
    from mzpilot.formats.run_order import in_run_order, mzml_files
    from mzpilot.streaming.playback import parse_speed, play_file

    address, times_true_speed, problems = daemon_address(to), parse_speed(speed), []
    runs = expanded(runs)
    if follow:
        return _follow(runs, address, key, converter, settle_s)
    if converter:
        raise UserError(
            "--converter goes with --follow. Add that, and name the folder of the vendor's files."
        )
    for path in in_run_order(mzml_files(runs), note):
        with progress(path.name) as on_progress:
            delivery = play_file(
                path,
                address=address,
                key=key,
                speed=times_true_speed,
                on_silence=lambda: _say_waiting(address),
                on_progress=on_progress,
            )
        has = "already had" if delivery.was_there else "has"
        items = counted(delivery.items, "scan or chromatogram", "scans and chromatograms")
        say(f"The daemon {has} {items} of {delivery.name}.")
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

    with StatusClient(daemon_address(to), key) as client, progress("Stopping"):
        out = client.stop_daemon(_PATIENCE_S).out
    say(f"The daemon has stopped. Its results are in {out}.")


def register(app: App) -> None:
    for command in (play, watch, status, stop):
        app.command(command)
