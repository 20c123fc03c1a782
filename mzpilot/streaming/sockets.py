"""Sending and receiving whole messages without ever blocking."""

import zmq

from mzpilot.errors import UserError
from mzpilot.streaming.address import endpoint
from mzpilot.streaming.protocol import Frames

# Plain integers: pyzmq's flag objects cost microseconds each time they are combined.
_NOW = int(zmq.NOBLOCK)
_NOW_AND_MORE = int(zmq.NOBLOCK | zmq.SNDMORE)
_send = zmq.backend.Socket.send  # without the Python wrapper's draft-socket options


def connect(address: str) -> zmq.Socket:
    """A socket to the daemon. It reconnects by itself, and takes no message while the daemon is away."""
    socket: zmq.Socket = zmq.Context.instance().socket(zmq.DEALER)
    socket.linger = 0
    socket.immediate = 1
    try:
        socket.connect(endpoint(address))
    except zmq.ZMQError as error:
        socket.close()
        raise UserError(f"Cannot connect to {address}: {error.strerror}. Check the address.") from None
    return socket


def bound_address(socket: zmq.Socket) -> str:
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)


def try_send(socket: zmq.Socket, frames: Frames) -> bool:
    """Whether the socket took the message."""
    try:
        for frame in frames[:-1]:
            _send(socket, frame, _NOW_AND_MORE)
        _send(socket, frames[-1], _NOW)
    except zmq.Again:
        return False
    return True


def try_receive(socket: zmq.Socket) -> list[bytes] | None:
    """The next message, if one is waiting."""
    try:
        frame = socket.recv(_NOW, copy=False)
    except zmq.Again:
        return None
    frames = [frame.bytes]
    while frame.more:
        frame = socket.recv(_NOW, copy=False)
        frames.append(frame.bytes)
    return frames
