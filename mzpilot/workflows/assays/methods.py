"""The experiment's transition list on disk: `assay.tsv`, the vendor's files, and every earlier version."""

import contextlib
import datetime
import re
from collections.abc import Mapping
from pathlib import Path

from mzpilot.domain.assay import Assay
from mzpilot.errors import UserError
from mzpilot.export.write import method_suffix
from mzpilot.formats.assay import read_assay, write_assay
from mzpilot.formats.files import write_bytes
from mzpilot.transitions.changes import describe_changes
from mzpilot.workflows.assays.lists import ListWriter


def _stored(path: Path) -> Assay:
    """A list that is gone or damaged only means that the next is compared with nothing."""
    with contextlib.suppress(UserError):
        return read_assay(path)
    return ()


class MethodFolder:
    """A version is a folder under `methods/history`, made whenever what the instrument would do changes."""

    def __init__(self, out: Path, writer: ListWriter) -> None:
        self._out, self._writer, instrument = out, writer, writer.instrument
        self.folder = out / "methods"
        self._history = self.folder / "history"
        self.paths = [self.folder / f"{instrument.name}{method_suffix(instrument)}"]
        names = (path.parent.name for path in self._history.glob("*/changes.txt"))
        self.version = max((int(name) for name in names if re.fullmatch("[0-9]+", name)), default=0)
        self.notes: list[str] = []
        self.current = _stored(self._folder_of(self.version) / "assay.tsv") if self.version else ()
        self.settled = _stored(self._history / "settled.tsv") if self.version else ()  # the last final list
        self._listed: Assay | None = None
        self._written: Assay | None = None

    def _folder_of(self, version: int) -> Path:
        return self._history / f"{version:04d}"

    def publish(self, assay: Assay, reason: str, choices: Mapping[str, float], is_final: bool) -> None:
        """Raises `UserError` if a file cannot be replaced; calling again then finishes the job."""
        if assay != self._listed:
            changes = describe_changes(self.current, assay)
            if changes or self._listed is None:
                self._listed = None  # until all the files agree again
                self.paths, self.notes = self._writer.write(
                    assay, self.folder, self._writer.instrument.name, choices
                )
                self._remove_other_instruments_lists()
            if changes:
                self._keep_version(assay, [reason, *changes])
            elif self.version:  # it may be wanted in a new form
                self._keep_lists(self._folder_of(self.version), replace=False)
            self.current = self._listed = assay
        if is_final and assay != self.settled:
            write_assay(assay, self._history / "settled.tsv")
            self.settled = assay
        if assay != self._written:
            write_assay(assay, self._out / "assay.tsv")
            self._written = assay

    def _remove_other_instruments_lists(self) -> None:
        """They would go stale beside the current ones. Each is still in the history."""
        for kept in self._history.glob("*/*") if self._written is None else ():
            stale = self.folder / kept.name
            with contextlib.suppress(OSError):
                if stale not in self.paths and stale.read_bytes() == kept.read_bytes():
                    stale.unlink()

    def _keep_lists(self, folder: Path, replace: bool) -> None:
        for path in self.paths:
            if replace or not (folder / path.name).exists():
                write_bytes(folder / path.name, path.read_bytes())

    def _keep_version(self, assay: Assay, lines: list[str]) -> None:
        folder = self._folder_of(self.version + 1)
        write_assay(assay, folder / "assay.tsv")
        self._keep_lists(folder, replace=True)
        now = f"{datetime.datetime.now().astimezone():%Y-%m-%d %H:%M:%S %z}"
        write_bytes(
            folder / "changes.txt", "\n".join([now, *lines, ""]).encode()
        )  # last: it marks a whole version
        self.version += 1
