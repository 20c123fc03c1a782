"""The output folder: one experiment, analysed under one set of settings, by one daemon at a time."""

import itertools
import json
import sqlite3
from pathlib import Path

import filelock

from mzpilot.daemon.store import STORE_NAME, Progress, RunStore
from mzpilot.domain.text import folder_name
from mzpilot.errors import UserError
from mzpilot.formats.files import read_text, write_bytes

EXPERIMENT_FORMAT = 1
_EXPERIMENT_FILE = "experiment.json"
_OWN_NAMES = {"methods", "assay.tsv", "proteins.tsv", "cohort.tsv", "mzpilot.log", _EXPERIMENT_FILE}


class ExperimentFolder:
    """Holds the folder's lock until it is closed."""

    def __init__(self, path: Path) -> None:
        self.path = path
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

    def claim(self, fingerprint: dict[str, object], has_runs: bool) -> None:
        """Refuse to mix runs that were analysed differently, since their pooled results would be wrong."""
        path = self.path / _EXPERIMENT_FILE
        if has_runs and path.exists():
            try:
                earlier = json.loads(read_text(path))["analysis"]
            except (ValueError, LookupError, TypeError):
                raise UserError(
                    f"{path} is damaged. Delete it, and start again with the settings used before."
                ) from None
            if changed := [key for key, value in earlier.items() if fingerprint.get(key) != value]:
                raise UserError(
                    f"{self.path} holds runs analysed with another setting of {', '.join(changed)}. "
                    "Choose another --out, or use the earlier settings."
                )
        write_bytes(
            path, json.dumps({"format": EXPERIMENT_FORMAT, "analysis": fingerprint}, indent=2).encode()
        )

    def new_run(self, name: str) -> Path:
        """A new folder for a run. A name that is taken gets a number, so nothing is overwritten."""
        taken = _OWN_NAMES | {entry.name.lower() for entry in self.path.iterdir()}
        safe = folder_name(name)
        candidates = itertools.chain([safe], (f"{safe}-{number}" for number in itertools.count(2)))
        folder = self.path / next(candidate for candidate in candidates if candidate.lower() not in taken)
        folder.mkdir()
        return folder
