"""The Python side of Listener.cs: load .NET, connect, and take what the instrument has queued."""

import contextlib
import functools
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mzpilot.errors import UserError
from mzpilot.streaming.bridge.events import Closing, Event, Lost, Opening, RawScan, State
from mzpilot.streaming.bridge.installation import find_installation, parse_family

MAX_QUEUED_BYTES = 400 * 10**6  # rides out a stalled disk, and still fits in a 32-bit process
_LOOK_EVERY_S = 0.5


def _load_runtime() -> None:
    try:
        with warnings.catch_warnings(action="ignore"):  # about Mono's age
            import clr  # noqa: F401
    except ImportError:
        raise UserError("The bridge needs pythonnet. Install it with: pip install pythonnet") from None
    except RuntimeError:
        raise UserError(
            "Cannot start .NET. The bridge runs on the instrument's Windows PC, with .NET Framework 4.8."
        ) from None


@contextlib.contextmanager
def _explained(doing: str) -> Iterator[None]:
    from System import Exception as DotNetError

    try:
        yield
    except DotNetError as error:
        raise UserError(f"Cannot {doing}: {error.GetBaseException().Message}") from None


def _compile_listener() -> Any:
    from Microsoft.CSharp import CSharpCodeProvider
    from System.CodeDom.Compiler import CompilerParameters

    parameters = CompilerParameters(["System.dll", "System.Core.dll"])
    parameters.GenerateInMemory, parameters.CompilerOptions = True, "/optimize /langversion:5"
    source = Path(__file__).with_name("Listener.cs").read_text("utf-8")
    result = CSharpCodeProvider().CompileAssemblyFromSource(parameters, source)
    if result.Errors.HasErrors:
        raise UserError(f"This PC's C# compiler cannot build the bridge's listener: {result.Errors[0]}")
    result.CompiledAssembly.GetTypes()  # asking for the assembly loads it
    from Mzpilot import Listener

    return Listener


@functools.lru_cache(maxsize=64)
def _names(joined: str) -> tuple[str, ...]:
    return tuple(joined.split("\n")[:-1])


def _array(values: Any, dtype: str) -> Any:
    # The copy lets .NET move and free its array.
    return np.frombuffer(values, dtype).copy() if len(values) else np.empty(0, dtype)


def _event(packet: Any) -> Event:
    kind = packet.Kind
    if kind == "lost":
        return Lost(packet.Count, packet.Text)
    if kind == "state":
        return State(packet.Text)
    if kind == "closing":
        return Closing(packet.ArrivedS)
    keys = packet.ArrivedS, _names(packet.Names), packet.Values.split("\n")[:-1]
    if kind == "opening":
        return Opening(*keys)
    noise_mz = _array(packet.NoiseMz, "f8")
    noise = (noise_mz, _array(packet.Noise, "f4")) if len(noise_mz) else (None, None)
    return RawScan(*keys, _array(packet.Mz, "f8"), _array(packet.Intensity, "f4"), *noise)


class Instrument:
    """Listens whenever the instrument is there, and commands nothing. Close it after use."""

    def __init__(self, family: str, assemblies: Path | None, warn: Callable[[str], None]) -> None:
        wanted = parse_family(family)
        if assemblies and not assemblies.is_dir():
            raise UserError(
                f"--assemblies {assemblies} is not a folder. Give the one with Thermo's DLL files."
            )
        assemblies = assemblies and assemblies.resolve()
        _load_runtime()
        with _explained("look for Thermo's API"):
            self.installation = find_installation(wanted, assemblies)
        with _explained("run the C# compiler of .NET Framework, which the bridge needs"):
            listener = _compile_listener()
        with _explained(f"load the API from {self.installation.assembly}"):
            for folder in filter(None, (assemblies, Path(self.installation.assembly).parent)):
                if folder.is_absolute():
                    listener.ResolveFrom(str(folder))
            self._listener = listener(self.installation.create_container(), MAX_QUEUED_BYTES)
        self._warn, self._next_look_s = warn, 0.0

    @property
    def name(self) -> str | None:
        with _explained("ask for the instrument's name"):
            return self._listener.InstrumentName

    def take(self, timeout_s: float) -> list[Event]:
        """The next events, after waiting up to this long for anything."""
        if time.monotonic() >= self._next_look_s:
            self._next_look_s = time.monotonic() + _LOOK_EVERY_S
            self._try(self._listener.Look, "reach the instrument")
        return self._queued(timeout_s)

    def close(self) -> list[Event]:
        """Stop listening. Returns what was still queued."""
        self._try(self._listener.Close, "leave the instrument cleanly")
        return [event for events in iter(lambda: self._queued(0), []) for event in events]

    def _queued(self, timeout_s: float) -> list[Event]:
        return [_event(packet) for packet in self._listener.Take(round(timeout_s * 1000))]

    def _try(self, action: Callable[[], None], doing: str) -> None:
        try:
            with _explained(doing):
                action()
        except UserError as error:
            self._warn(str(error))
