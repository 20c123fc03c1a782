"""The daemon's one socket, and who may say what on it."""

import contextlib
import threading
from pathlib import Path

import zmq
from zmq.utils import z85

from mzpilot.errors import UserError
from mzpilot.streaming import protocol
from mzpilot.streaming.address import listening_endpoint
from mzpilot.streaming.keys import DAEMON_FILE, DaemonKey, read_key
from mzpilot.streaming.sockets import try_receive_frames, try_send

# What a client can make ZeroMQ hold is this many messages. The rest waits at the sender.
_QUEUED_MESSAGES = 100


def is_allowed(role: str, request: protocol.Request) -> bool:
    if isinstance(request, protocol.StopRequest):
        return role == "operator"
    return role in ("operator", "watcher" if isinstance(request, protocol.StatusRequest) else "sender")


def _admit_clients(requests: zmq.Socket, key: DaemonKey) -> None:
    """Answer ZeroMQ's question about each new connection, until its context ends.

    `zmq.auth` does this on an asyncio loop, of a kind that Windows does not give by default.
    """
    roles = {client.public.encode(): client.role.encode() for client in key.clients.values()}
    with requests, contextlib.suppress(zmq.ContextTerminated):
        while True:
            version, number, *_, public_key = requests.recv_multipart()
            role = roles.get(z85.encode(public_key), b"")
            requests.send_multipart([version, number, b"200" if role else b"400", b"", role, b""])


class Listener:
    """Without keys, every program on this PC is an operator."""

    def __init__(self, address: str, keys: Path | None = None) -> None:
        target = listening_endpoint(address, has_keys=keys is not None)
        self._key = read_key(keys / DAEMON_FILE if keys.is_dir() else keys, DaemonKey) if keys else None
        self._context = zmq.Context()
        self.socket: zmq.Socket = self._context.socket(zmq.ROUTER)
        self.socket.linger, self.socket.rcvhwm = 500, _QUEUED_MESSAGES
        self.socket.maxmsgsize = protocol.MAX_FRAME_BYTES
        self.socket.sndhwm, self.socket.tcp_keepalive = _QUEUED_MESSAGES, 1
        if self._key:
            requests = self._context.socket(zmq.REP)
            requests.bind("inproc://zeromq.zap.01")
            threading.Thread(target=_admit_clients, args=(requests, self._key), daemon=True).start()
            self.socket.curve_server, self.socket.curve_secretkey = True, self._key.secret.encode()
        try:
            self.socket.bind(target)
        except zmq.ZMQError as error:
            self.close()
            raise UserError(
                f"Cannot listen on {address}: {error.strerror}. "
                "If a daemon is there, end it with 'mzpilot stop'; or choose another port with --listen."
            ) from None
        self.address = self.socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def close(self) -> None:
        self.socket.close()
        self._context.term()

    def receive(self) -> tuple[bytes, str, protocol.Frames] | None:
        """The next message's peer, that peer's role, and its frames."""
        frames = try_receive_frames(self.socket)
        if not frames:
            return None
        role = str(frames[-1].get("User-Id")) if self._key else "operator"
        return frames[0].bytes, role, [frame.bytes for frame in frames[1 : protocol.MAX_FRAMES + 1]]

    def reply(self, peer: bytes, message: protocol.Message, *more: bytes) -> None:
        """A peer that is not reading misses it."""
        try_send(self.socket, [peer, protocol.encode(message), *more])
