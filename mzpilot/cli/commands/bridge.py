"""The `bridge` command."""

from pathlib import Path

from cyclopts import App

from mzpilot.cli.options import daemon_address
from mzpilot.cli.terminal import say


def bridge(
    *,
    to: str | None = None,
    key: Path | None = None,
    instrument: str = "auto",
    assemblies: Path | None = None,
    spool: Path | None = None,
    spool_mb: int | None = None,
    check: bool = False,
) -> None:
    """Send a Thermo instrument's scans to the daemon as they are acquired. It only listens.

    Parameters
    ----------
    to
        The daemon's address; by default tcp://127.0.0.1:5590.
    key
        A sender's key file, if the daemon asks for one.
    instrument
        auto, tribrid, exploris or exactive.
    assemblies
        The folder of Thermo's DLL files, if the bridge does not find them.
    spool
        The folder where scans wait for the daemon; by default among your application data.
    spool_mb
        The spool's limit; by default 4000. Beyond it scans are dropped and counted.
    check
        Report what is found and which keys arrive, and send nothing.
    """
    from mzpilot.streaming.bridge.check import check_bridge
    from mzpilot.streaming.bridge.service import DEFAULT_SPOOL_MB, BridgeOptions, run_bridge

    limit_mb = DEFAULT_SPOOL_MB if spool_mb is None else spool_mb
    options = BridgeOptions(daemon_address(to), key, instrument, assemblies, spool, limit_mb)
    (check_bridge if check else run_bridge)(options, say)


def register(app: App) -> None:
    app.command(bridge)
