"""What the instrument tells the bridge. Keys are its names and texts, as they came."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DISCONNECTED = "Disconnected"


@dataclass(frozen=True, slots=True)
class RawScan:
    arrived_s: float  # since 1970
    names: tuple[str, ...]
    values: list[str]
    mz: NDArray[np.float64]
    intensity: NDArray[np.float32]
    noise_mz: NDArray[np.float64] | None = None
    noise: NDArray[np.float32] | None = None


@dataclass(frozen=True)
class Lost:
    count: int
    reason: str


@dataclass(frozen=True)
class Opening:
    arrived_s: float
    names: tuple[str, ...]
    values: list[str]


@dataclass(frozen=True)
class Closing:
    arrived_s: float


@dataclass(frozen=True)
class State:
    name: str  # Thermo's SystemState, or DISCONNECTED


Event = RawScan | Lost | Opening | Closing | State
