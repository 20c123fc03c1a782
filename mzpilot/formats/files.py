"""Opening users' files and replacing ours."""

import contextlib
import gzip
import io
import os
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from mzpilot.errors import UserError

MAX_TEXT_BYTES = 2 * 1024**3
# What reading from `open_binary` raises for a damaged file.
READ_ERRORS = (OSError, EOFError, zlib.error)
_CHUNK_BYTES = 4 * 1024**2
_REPLACE_PATIENCE_S = 2.0


def names_a_file(text: str) -> bool:
    """For a value that may be a file or the thing itself. Text too long for a file's name is no error."""
    return os.path.isfile(text)  # noqa: PTH113


def open_binary(path: Path) -> IO[bytes]:
    """Open a file for reading, unpacking it if its name ends in `.gz`."""
    try:
        return cast(IO[bytes], gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb"))
    except OSError as error:
        raise UserError(f"Cannot open {path}: {error.strerror}. Check the name and the folder.") from None


def read_bytes(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """The whole of a file, plain or gzipped."""
    content = io.BytesIO()
    try:
        with open_binary(path) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                content.write(chunk)
                if content.tell() > max_bytes:
                    raise UserError(
                        f"{path} is over the limit of {max_bytes / 1024**2:,.0f} MB for such a file."
                    )
    except READ_ERRORS as error:
        raise UserError(f"Cannot read {path}: {error}. Copy the file again.") from None
    return content.getvalue()


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """The whole of a UTF-8 file, plain or gzipped, without a byte-order mark."""
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}, is not UTF-8 text. Save the file as UTF-8 (in Excel, 'CSV UTF-8')."
        ) from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path to write, then move it over `path`, so that no reader ever sees half a file."""
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        _replace(scratch, path)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. Check that the folder is writable and has "
            "room, and that no other program has the file open."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def _replace(source: Path, target: Path) -> None:
    # Windows refuses while a reader, such as a virus scanner, has the target open.
    deadline = time.monotonic() + _REPLACE_PATIENCE_S
    while True:
        try:
            source.replace(target)
            return
        except PermissionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def write_bytes(path: Path, content: bytes) -> None:
    """Replace a file atomically."""
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot remove {path}, which is out of date: {error.strerror}. Close it.") from None


def file_stamp(path: Path) -> tuple[int, int] | None:
    """What changes when a file is saved. None if it is not there."""
    with contextlib.suppress(OSError):
        facts = path.stat()
        return facts.st_size, facts.st_mtime_ns
    return None
