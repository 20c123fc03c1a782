"""The sender process of `run` and `demo`."""

import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from mzpilot.daemon.children import listen_to_parent, lower_priority, tell_parent
from mzpilot.errors import UserError
from mzpilot.streaming.playback import Delivery, play_file, send_run

_INJECTION_S = 0.3  # time enough to watch


class Feed(msgspec.Struct):
    """Files to play or, with none, a half of the demonstration."""

    files: list[str]
    speed: float | None
    seed: int = 0
    address: str = ""
    cohort: str | None = None  # the folder of the second half


def _deliver_cohort(feed: Feed, out: Path) -> Iterator[Delivery]:
    from mzpilot.daemon.status import StatusClient
    from mzpilot.workflows.demo import cohort_runs

    with StatusClient(feed.address) as client:
        for name, run in cohort_runs(out, feed.seed):
            next_s = time.monotonic() + (_INJECTION_S if feed.speed else 0)
            yield send_run(name, run, address=feed.address, simulated=True)
            # An injection takes minutes, so its list is refreshed long before the next is loaded.
            while not (status := client.ask(1)) or status.runs[-1].state != "finished":
                time.sleep(0.03)
            time.sleep(max(next_s - time.monotonic(), 0))


def _deliver(feed: Feed) -> Iterator[Delivery]:
    for file in feed.files:
        try:
            yield play_file(Path(file), address=feed.address, speed=feed.speed)
        except UserError as error:
            yield Delivery(Path(file).name, 0, False, str(error))
    if feed.cohort:
        yield from _deliver_cohort(feed, Path(feed.cohort))
    elif not feed.files:
        from mzpilot.workflows.demo import RUN_NAME, demo_run

        yield send_run(RUN_NAME, demo_run(feed.seed), address=feed.address, speed=feed.speed, simulated=True)


def main() -> None:
    feed = msgspec.json.decode(listen_to_parent().get() or b"", type=Feed)
    lower_priority()
    for delivery in _deliver(feed):
        tell_parent(delivery)


if __name__ == "__main__":
    main()
