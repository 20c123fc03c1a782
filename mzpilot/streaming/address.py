"""Where the daemon listens."""

import re

from mzpilot.errors import UserError

DEFAULT_ADDRESS = "tcp://127.0.0.1:5590"
ANY_FREE_PORT = "tcp://127.0.0.1:0"


def endpoint(address: str) -> str:
    """The ZeroMQ endpoint for `tcp://HOST:PORT`, `HOST:PORT` or a bare port on this PC."""
    parts = re.fullmatch(r"(?:(?:tcp://)?([\w.*-]+):)?(\d{1,5})", address.strip().lower(), re.ASCII)
    if not parts or int(parts[2]) > 65535:
        raise UserError(f"{address!r} is not an address. Write it like {DEFAULT_ADDRESS}, or give a port.")
    host = "127.0.0.1" if parts[1] in (None, "localhost") else parts[1]
    return f"tcp://{host}:{parts[2]}"


def listening_endpoint(address: str, has_keys: bool) -> str:
    """As `endpoint`, but on this PC only unless clients must show a key."""
    resolved = endpoint(address)
    if not has_keys and not re.fullmatch(r"tcp://127(\.\d+){3}:\d+", resolved):
        raise UserError(
            f"Cannot listen on {address} without keys: anyone on the network could send scans or stop the "
            "daemon. Run 'mzpilot keys' and add --keys keys, or listen on this PC only."
        )
    return resolved
