"""`observations.json`, which keeps what an unlabelled run showed in that run's folder."""

from pathlib import Path

import msgspec

from mzpilot.domain.observations import Observations
from mzpilot.errors import UserError
from mzpilot.formats.files import read_text, write_bytes

OBSERVATIONS_FILE = "observations.json"
_VERSION = 1


class _Stored(msgspec.Struct):
    version: int
    observations: Observations


def write_observations(observations: Observations, run_folder: Path) -> None:
    write_bytes(run_folder / OBSERVATIONS_FILE, msgspec.json.encode(_Stored(_VERSION, observations)))


def read_observations(run_folder: Path) -> Observations:
    path = run_folder / OBSERVATIONS_FILE
    try:
        stored = msgspec.json.decode(read_text(path), type=_Stored)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged ({error}). Delete it to go on without that run.") from None
    if stored.version != _VERSION:
        raise UserError(f"{path} is from another version of mzpilot. Delete it to go on without that run.")
    return stored.observations


def experiment_observations(folder: Path) -> list[Observations]:
    """Those of every run in an experiment's folder, the oldest first."""
    runs = [read_observations(path.parent) for path in sorted(folder.glob(f"*/{OBSERVATIONS_FILE}"))]
    return sorted(runs, key=lambda run: run.order)
