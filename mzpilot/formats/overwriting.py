"""The check that no output lands on an input."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mzpilot.errors import UserError


def protect_inputs(outputs: Iterable[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse an output that is a folder, or is one of the inputs under any name."""
    for path in filter(None, outputs):
        if path.is_dir():
            raise UserError(f"{path} is a folder. Name a file with -o.")
        if path.exists() and any(each.exists() and path.samefile(each) for each in filter(None, inputs)):
            raise UserError(f"Writing {path} would overwrite an input. Choose another name with -o.")
