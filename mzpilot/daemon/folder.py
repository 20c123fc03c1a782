"""The output folder: one experiment, analysed under one set of settings, by one daemon at a time."""

import itertools
import json
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

import filelock

from mzpilot.daemon.corrections import POOLED_FILES, SUPERSEDED, accept_changes
from mzpilot.daemon.journal import LOG_NAME, OLD_LOGS
from mzpilot.daemon.store import STORE_NAME, Progress, RunStore
from mzpilot.domain.cohort_findings import COHORT_FILES
from mzpilot.domain.findings import Alert
from mzpilot.domain.text import folder_name
from mzpilot.errors import UserError
from mzpilot.formats.files import read_text, write_bytes
from mzpilot.formats.overwriting import overwritten_input
from mzpilot.workflows.inputs import Inputs

EXPERIMENT_FORMAT = 1
_EXPERIMENT_FILE = "experiment.json"
_RESULT_NAMES = {"methods", "assay.tsv", "assay.html", "assay.order.tsv", "assay.reasons.tsv"}
_RESULT_NAMES |= {*POOLED_FILES, *COHORT_FILES}
_OWN_NAMES = {*_RESULT_NAMES, _EXPERIMENT_FILE, LOG_NAME, SUPERSEDED}
_OWN_NAMES |= {f"{LOG_NAME}.{number + 1}" for number in range(OLD_LOGS)}


def _is_stub(folder: Path) -> bool:
    """Whether this is all that a daemon left which was killed before a run's first commit."""
    if not folder.is_dir() or not all(entry.name.startswith(STORE_NAME) for entry in folder.iterdir()):
        return False
    if not (folder / STORE_NAME).exists():
        return True
    with RunStore(folder) as store:
        return not store.format


class ExperimentFolder:
    """Holds the folder's lock until it is closed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._given: set[str] = set()
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = filelock.FileLock(path / ".lock")
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            raise UserError(f"Another daemon is using {path}. Stop it, or choose another --out.") from None
        except OSError as error:
            raise UserError(
                f"Cannot use {path} as the output folder: {error.strerror}. Choose another --out."
            ) from None

    def close(self) -> None:
        self._lock.release()

    def runs(self) -> list[tuple[Path, Progress]]:
        """The runs that it holds, oldest first."""
        found = []
        for database in self.path.glob(f"*/{STORE_NAME}"):
            try:
                with RunStore(database.parent) as store:
                    found += [(database.parent, store.progress())] if store.format else []
            except sqlite3.DatabaseError as error:
                raise UserError(
                    f"Cannot read {database}: {error}. Move that run's folder away, and play the run again."
                ) from None
        return sorted(found, key=lambda run: run[1].started_s)

    def claim(
        self, fingerprint: dict[str, object], inputs: Inputs, is_meant_for: Callable[[str], bool]
    ) -> list[Alert]:
        """Refuse to mix runs that were analysed differently. Gives a note if they will be corrected.

        `is_meant_for` tells from a run's stream whether the user means the settings for it.
        """
        path, runs = self.path / _EXPERIMENT_FILE, {folder: each.stream for folder, each in self.runs()}
        self._refuse_to_overwrite(inputs.files(with_changing=True), is_ours=bool(runs) or path.exists())
        notes = []
        if runs and path.exists():
            try:
                stored = json.loads(read_text(path))
                is_newer, earlier = stored["format"] > EXPERIMENT_FORMAT, dict(stored["analysis"])
            except (ValueError, LookupError, TypeError):
                raise UserError(
                    f"{path} is damaged. Delete it, and start again with the settings used before."
                ) from None
            if is_newer:
                raise UserError(f"{path} was written by a newer mzpilot. Upgrade, or choose another --out.")
            notes = accept_changes(
                self.path, runs, earlier, fingerprint, inputs, lambda: any(map(is_meant_for, runs.values()))
            )
        write_bytes(
            path, json.dumps({"format": EXPERIMENT_FORMAT, "analysis": fingerprint}, indent=2).encode()
        )
        return notes

    def _refuse_to_overwrite(self, inputs: Sequence[Path], is_ours: bool) -> None:
        for output in (self.path / name for name in sorted(_RESULT_NAMES)):
            if given := overwritten_input([output, *output.rglob("*")], inputs):
                raise UserError(f"The results would overwrite the input {given}. Give a copy of it instead.")
            if output.exists() and not is_ours:
                raise UserError(
                    f"{output} is not from a daemon, and would be overwritten. Choose another --out."
                )

    def new_run(self, name: str) -> Path:
        """A new folder for a run. A name that is taken gets a number, so nothing is overwritten."""
        entries = list(self.path.iterdir())

        def is_free(lower: str) -> bool:
            namesakes = (entry for entry in entries if entry.name.lower() == lower)
            return lower not in _OWN_NAMES and lower not in self._given and all(map(_is_stub, namesakes))

        safe = folder_name(name)
        candidates = itertools.chain([safe], (f"{safe}-{number}" for number in itertools.count(2)))
        folder = self.path / next(candidate for candidate in candidates if is_free(candidate.lower()))
        folder.mkdir(exist_ok=True)
        self._given.add(folder.name.lower())
        return folder
