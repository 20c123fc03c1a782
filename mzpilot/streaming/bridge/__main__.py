"""`python -m mzpilot.streaming.bridge`: `mzpilot bridge` for a Python that has only the bridge's packages."""

import argparse
import sys
from pathlib import Path

from mzpilot.domain.text import printable
from mzpilot.errors import UserError
from mzpilot.streaming.bridge.check import check_bridge
from mzpilot.streaming.bridge.service import BridgeOptions, run_bridge


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m mzpilot.streaming.bridge",
        description="Send a Thermo instrument's scans to the daemon.",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("--to", dest="address", help=f"the daemon; by default {BridgeOptions.address}")
    parser.add_argument("--key", type=Path, help="a sender's key file, if the daemon asks for one")
    parser.add_argument("--instrument", help="auto (default), tribrid, exploris or exactive")
    parser.add_argument("--assemblies", type=Path, help="the folder of Thermo's DLL files")
    parser.add_argument("--spool", type=Path, help="the folder where scans wait for the daemon")
    parser.add_argument("--spool-mb", type=int, help=f"its limit; by default {BridgeOptions.spool_mb}")
    parser.add_argument("--check", action="store_true", help="report what is found, and send nothing")
    given = vars(parser.parse_args())
    command = check_bridge if given.pop("check", False) else run_bridge
    try:
        command(BridgeOptions(**given), lambda text: print(printable(text), flush=True))
    except UserError as error:
        print(printable(f"mzpilot: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
