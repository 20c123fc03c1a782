"""Putting mzML files in the order in which they were acquired, which drift and carry-over depend on."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mzpilot.callbacks import Note
from mzpilot.errors import UserError
from mzpilot.formats.mzml_bytes import read_head


def by_name(paths: Iterable[Path]) -> list[Path]:
    """Numbers count by their value, so run 2 comes before run 10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def mzml_files(paths: Sequence[Path]) -> list[Path]:
    """With each folder replaced by the mzML files in it."""
    files = []
    for path in paths:
        found = by_name(filter(is_mzml, path.glob("[!.]*"))) if path.is_dir() else [path]
        if not found:
            raise UserError(
                f"{path} has no mzML file. Name the folder that holds them, or convert the vendor's files."
            )
        files += found
    return files


def is_mzml(path: Path) -> bool:
    return path.name.lower().endswith((".mzml", ".mzml.gz"))


def in_run_order(paths: Sequence[Path], on_note: Note) -> list[Path]:
    """By `startTimeStamp` if all have one, and else as given. A file that is not mzML is refused."""
    starts = {path: started for path in paths if (started := read_head(path).started)}
    if undated := [path for path in paths if path not in starts]:
        if len(paths) > 1:
            on_note(
                f"{undated[0].name} does not say when it was acquired, so the order given is taken for the "
                "run order."
            )
        return list(paths)
    ordered = sorted(paths, key=starts.__getitem__)
    if ordered != list(paths):
        on_note(
            "The files go in the order of acquisition, which is not the order given: "
            f"{ordered[0].name} first, and {ordered[-1].name} last."
        )
    return ordered
