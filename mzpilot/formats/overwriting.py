"""The check that no output lands on an input."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mzpilot.errors import UserError


def overwritten_input(outputs: Iterable[Path], inputs: Sequence[Path | None]) -> Path | None:
    """The first input that is one of the outputs, under any name or link."""
    present = [path for path in inputs if path and path.exists()]
    return next((each for path in outputs if path.exists() for each in present if path.samefile(each)), None)


def protect_inputs(outputs: Iterable[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse an output that is a folder, or is one of the inputs under any name."""
    for path in filter(None, outputs):
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file with -o.")
        if overwritten_input([path], inputs):
            raise UserError(f"Writing {path} would overwrite an input. Choose another name with -o.")
