"""Putting mzML files in the order in which they were acquired, which drift and carry-over depend on."""

from collections.abc import Sequence
from pathlib import Path

from mzpilot.callbacks import Note
from mzpilot.formats.mzml_bytes import read_head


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
