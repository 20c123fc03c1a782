"""A client's socket, and sending and receiving whole messages without ever blocking."""

from pathlib import Path

import zmq

from mzpilot.errors import UserError
from mzpilot.streaming.address import endpoint
from mzpilot.streaming.keys import DAEMON_FILE, ClientKey, read_key
from mzpilot.streaming.protocol import Frames

# Plain integers: pyzmq's flag objects cost microseconds each time they are combined.
_NOW = int(zmq.NOBLOCK)
_NOW_AND_MORE = int(zmq.NOBLOCK | zmq.SNDMORE)
_send = zmq.backend.Socket.send  # without the Python wrapper's draft-socket options
_HANDSHAKE_MS = 300
_HANDSHAKE_EVENTS = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


def _client_socket(key: Path | None) -> zmq.Socket:
    keys = read_key(key, ClientKey) if key else None
    socket: zmq.Socket = zmq.Context.instance().socket(zmq.DEALER)
    socket.linger = 0
    socket.immediate = 1
    # Without these, a link that is cut without a goodbye would be trusted for hours.
    socket.tcp_keepalive, socket.tcp_keepalive_idle, socket.tcp_keepalive_intvl = 1, 30, 5
    if keys:
        socket.curve_publickey, socket.curve_secretkey = keys.public.encode(), keys.secret.encode()
        socket.curve_serverkey = keys.daemon_public.encode()
    return socket


def connect(address: str, key: Path | None = None) -> zmq.Socket:
    """A socket to the daemon. It reconnects by itself, and takes no message while the daemon is away."""
    target, socket = endpoint(address), _client_socket(key)
    try:
        socket.connect(target)
    except zmq.ZMQError as error:
        socket.close()
        raise UserError(f"Cannot connect to {address}: {error.strerror}. Check the address.") from None
    return socket


def check_not_turned_away(address: str, key: Path | None) -> None:
    """Raise a `UserError` if a silent daemon is there but takes no such key, which ZeroMQ does not tell."""
    from zmq.utils.monitor import recv_monitor_message  # loads asyncio, which `status` cannot wait for

    with _client_socket(key) as socket, socket.get_monitor_socket(_HANDSHAKE_EVENTS) as monitor:
        socket.connect(endpoint(address))
        event = recv_monitor_message(monitor)["event"] if monitor.poll(_HANDSHAKE_MS) else None
        socket.disable_monitor()
    if event not in (None, zmq.EVENT_HANDSHAKE_SUCCEEDED):
        raise UserError(
            f"The daemon at {address} does not take the key {key}. Use one that its {DAEMON_FILE} lists, "
            "or none if it was started without."
            if key
            else f"The daemon at {address} needs a key. Give one from 'mzpilot keys' with --key."
        )


def try_send(socket: zmq.Socket, frames: Frames) -> bool:
    """Whether the socket took the message."""
    try:
        for frame in frames[:-1]:
            _send(socket, frame, _NOW_AND_MORE)
        _send(socket, frames[-1], _NOW)
    except zmq.Again:
        return False
    return True


def try_receive_frames(socket: zmq.Socket) -> list[zmq.Frame] | None:
    """The next message, if one is waiting."""
    try:
        frames = [socket.recv(_NOW, copy=False)]
    except zmq.Again:
        return None
    while frames[-1].more:
        frames.append(socket.recv(_NOW, copy=False))
    return frames


def try_receive(socket: zmq.Socket) -> list[bytes] | None:
    frames = try_receive_frames(socket)
    return [frame.bytes for frame in frames] if frames else None
