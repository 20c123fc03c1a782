"""Sending a recorded or simulated run at the pace at which it was acquired, or faster."""

import contextlib
import hashlib
import math
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mzpilot.callbacks import Progress, no_progress
from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.streaming.address import DEFAULT_ADDRESS
from mzpilot.streaming.sender import RunSender
from mzpilot.streaming.sockets import check_not_turned_away

_MAX_PROBLEM_LENGTH = 2000


class RefusedError(UserError):
    """The daemon will not take a run now, as when its disk is full."""


@dataclass(frozen=True)
class Delivery:
    name: str
    items: int  # scans and chromatograms that the daemon now holds
    was_there: bool  # the daemon had the whole run before
    problem: str | None  # why the run is incomplete


def parse_speed(text: str) -> float | None:
    """How many times true speed `N` stands for; None for `max`."""
    if text.strip().lower() == "max":
        return None
    try:
        speed = float(text.lower().removesuffix("x").replace(",", "."))
    except ValueError:
        speed = math.nan
    if not 0 < speed < math.inf:
        raise UserError(f"--speed {text} is not a speed. Give a number above 0 (1 is true speed), or max.")
    return speed


def file_stream_id(path: Path) -> str:
    """The same for the same file, so that playing it again resumes its run instead of counting it twice."""
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256")
    digest.update(ascii(path.name).encode())
    return digest.hexdigest()[:32]


def send_run(
    name: str,
    items: Iterable[Scan | Chromatogram],
    *,
    address: str = DEFAULT_ADDRESS,
    key: Path | None = None,
    speed: float | None = None,
    stream_id: str | None = None,
    simulated: bool = False,
    on_silence: Callable[[], None] = lambda: None,
    on_progress: Callable[[int], None] = lambda count: None,
) -> Delivery:
    """Send a run at `speed` times true speed, or flat out, and return once the daemon has it on disk.

    Only scans are paced: a chromatogram exists once its run is over.
    If reading `items` raises a `UserError`, the run ends there: what came before is kept, marked incomplete.
    """
    stream = stream_id or uuid.uuid4().hex

    def explain_silence() -> None:
        if not sender.numbered:
            check_not_turned_away(address, key)
        on_silence()

    with RunSender(address, name, stream, key=key, simulated=simulated, on_silence=explain_silence) as sender:
        sender.open()
        was_there, problem = sender.daemon_has_all, None
        source, zero_s = iter(items), None
        while True:
            try:
                item = next(source)
            except StopIteration:
                break
            except UserError as error:
                problem = str(error)
                break
            is_new = sender.numbered >= sender.acknowledged and not was_there
            if speed and is_new and isinstance(item, Scan) and item.header.rt_min is not None:
                offset_s = item.header.rt_min * 60 / speed
                zero_s = time.monotonic() - offset_s if zero_s is None else zero_s
                sender.idle_until(zero_s + offset_s)
            sender.send(item)
            on_progress(sender.numbered)
        sender.finish(problem and problem[:_MAX_PROBLEM_LENGTH])
        if sender.rejected and not problem:
            problem = (
                f"The daemon rejected {counted(sender.rejected, 'malformed scan')} of {name}; "
                "see its alerts.tsv."
            )
        return Delivery(name, sender.numbered - 1 - sender.rejected, was_there, problem)


def play_file(
    path: Path,
    *,
    address: str = DEFAULT_ADDRESS,
    key: Path | None = None,
    speed: float | None = None,
    stream_id: str | None = None,
    on_silence: Callable[[], None] = lambda: None,
    on_progress: Progress = no_progress,
) -> Delivery:
    """Send an mzML file in time order. Of a damaged file, the complete scans are sent."""
    from mzpilot.formats.mzml import MzmlRun  # senders of live scans need not load pymzml

    run = MzmlRun(path)
    return send_run(
        run.name,
        run,
        address=address,
        key=key,
        speed=speed,
        stream_id=stream_id or file_stream_id(path),
        on_silence=on_silence,
        on_progress=lambda done: on_progress(done, run.spectrum_count),
    )


@dataclass(frozen=True)
class Destination:
    """A daemon that finished runs are sent to, flat out."""

    address: str
    key: Path | None = None
    on_silence: Callable[[], None] = lambda: None

    @contextlib.contextmanager
    def _opened(self, name: str, stream_id: str) -> Iterator[RunSender]:
        def explain_silence() -> None:
            check_not_turned_away(self.address, self.key)
            self.on_silence()

        with RunSender(self.address, name, stream_id, key=self.key, on_silence=explain_silence) as sender:
            try:
                sender.open()
            except UserError as error:
                check_not_turned_away(self.address, self.key)  # waiting would not mend a wrong key
                raise RefusedError(str(error)) from None
            yield sender

    def has(self, name: str, stream_id: str) -> bool:
        """Whether it holds the whole run. If not, it now expects it."""
        with self._opened(name, stream_id) as sender:
            return sender.daemon_has_all

    def play(self, path: Path, name: str, stream_id: str) -> Delivery:
        if self.has(name, stream_id):
            return Delivery(name, 0, True, None)
        return play_file(
            path, address=self.address, key=self.key, stream_id=stream_id, on_silence=self.on_silence
        )

    def report(self, name: str, stream_id: str, problem: str) -> Delivery:
        """Send a run that has nothing but its problem, which the daemon shows and passes on as a fault."""
        with self._opened(name, stream_id) as sender:
            sender.finish(problem[:_MAX_PROBLEM_LENGTH])
        return Delivery(name, 0, False, problem)
