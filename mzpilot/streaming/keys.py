"""CURVE keys. The daemon's file lists who may connect and for what; a client's file is all that it needs."""

import os
import struct
from pathlib import Path
from typing import Annotated, Literal, TypeVar, get_args

import msgspec
import zmq
from zmq.utils import z85

from mzpilot.errors import UserError

KEY_FORMAT = 1
DAEMON_FILE = "daemon.key"
# A sender only sends, a watcher only reads the status, and an operator may do both and stop the daemon.
Role = Literal["sender", "watcher", "operator"]
_Z85Key = Annotated[str, msgspec.Meta(min_length=40, max_length=40)]


class _KeyFile(msgspec.Struct, tag_field="kind"):
    format: Annotated[int, msgspec.Meta(le=KEY_FORMAT)]
    public: _Z85Key
    secret: _Z85Key


class ClientKey(_KeyFile, tag="client"):
    daemon_public: _Z85Key


class Client(msgspec.Struct):
    public: _Z85Key
    role: Role


class DaemonKey(_KeyFile, tag="daemon"):
    clients: dict[str, Client]


Key = TypeVar("Key", ClientKey, DaemonKey)


def read_key(path: Path, kind: type[Key]) -> Key:
    try:
        key = msgspec.json.decode(path.read_text("utf-8-sig"), type=kind)
        for text in (key.public, key.secret, getattr(key, "daemon_public", key.public)):
            z85.decode(text)
    except OSError as error:
        raise UserError(f"Cannot read the key {path}: {error.strerror}. 'mzpilot keys' makes keys.") from None
    except (ValueError, KeyError, msgspec.DecodeError, struct.error):
        whose = f"the {DAEMON_FILE}" if kind is DaemonKey else "a client's key, such as sender.key,"
        raise UserError(f"{path} is damaged, or is another file. Give {whose} from 'mzpilot keys'.") from None
    return key


def _write_key(key: _KeyFile, path: Path) -> None:
    scratch = path.with_suffix(".new")
    with open(scratch, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(msgspec.json.format(msgspec.json.encode(key)))
    scratch.replace(path)


def _new_pair() -> tuple[str, str]:
    public, secret = zmq.curve_keypair()
    return public.decode(), secret.decode()


def create_keys(folder: Path, clients: dict[str, Role] | None = None) -> list[Path]:
    """Add clients, by default one of each role, to the daemon's key in `folder`. Returns the new files."""
    clients = clients or {role: role for role in get_args(Role)}
    paths, listing = {name: folder / f"{name}.key" for name in clients}, folder / DAEMON_FILE
    for name, path in paths.items():
        if not name.replace("-", "").replace("_", "").isalnum() or path.name.lower() == DAEMON_FILE:
            raise UserError(f"{name!r} cannot name a client. Use letters, digits and hyphens.")
        if path.exists():
            raise UserError(f"{path} exists already. Add a client with --add NAME --role ROLE.")
    daemon = read_key(listing, DaemonKey) if listing.exists() else DaemonKey(KEY_FORMAT, *_new_pair(), {})
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, role in clients.items():
            key = ClientKey(KEY_FORMAT, *_new_pair(), daemon.public)
            daemon.clients[name] = Client(key.public, role)
            _write_key(key, paths[name])
        _write_key(daemon, listing)
    except OSError as error:
        raise UserError(f"Cannot write keys to {folder}: {error.strerror}. Choose another folder.") from None
    return list(paths.values())
