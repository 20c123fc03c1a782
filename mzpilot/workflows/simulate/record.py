"""The record of a simulation: its settings, and the files that it made and so may replace."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from mzpilot import __version__
from mzpilot.errors import UserError
from mzpilot.formats.files import read_text, write_bytes

RECORD_NAME = "settings.json"


class _Record(msgspec.Struct):
    mzpilot: str
    spec: dict[str, Any]
    files: list[str]  # relative to the record's folder


def _not_ours(path: Path) -> UserError:
    return UserError(
        f"{path} exists and was not made by this simulator, so it is kept. Give another name with -o."
    )


def _read_record(path: Path) -> _Record:
    if not path.exists():
        return _Record(__version__, {}, [])
    try:
        return msgspec.json.decode(read_text(path), type=_Record)
    except msgspec.DecodeError:
        raise _not_ours(path) from None


def is_same_file(path: Path, given: Path | None) -> bool:
    return given is not None and path.resolve() == given.resolve()


def claim_files(record: Path, spec: object, outputs: Iterable[Path], *, is_one_set: bool = False) -> None:
    """Write the record, unless an output would replace a file that no simulation made, such as a real run.

    With `is_one_set` the folder is read as a whole, so nothing made with other settings may be left in it.
    """
    folder, earlier = record.parent, _read_record(record)
    settings = msgspec.json.decode(msgspec.json.encode(spec))
    wanted = {path.relative_to(folder).as_posix() for path in outputs}
    for name in sorted(wanted.difference(earlier.files)):
        if (folder / name).exists():
            raise _not_ours(folder / name)
    left = sorted(name for name in set(earlier.files) - wanted if (folder / name).exists())
    # Tables and the FASTA can be left over only as the inputs of this simulation.
    spectra = [name for name in left if name.endswith((".ms2", ".mgf", ".mzML"))]
    if is_one_set and spectra and settings != earlier.spec:
        raise UserError(
            f"{folder / spectra[0]} was simulated with other settings, and would not fit the new truth. "
            "Empty that folder, or give another with -o."
        )
    text = msgspec.json.encode(_Record(__version__, settings, sorted(wanted.union(left))))
    write_bytes(record, msgspec.json.format(text) + b"\n")
