"""The sender process of `run` and `demo`."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from mzpilot.daemon.children import listen_to_parent, lower_priority, tell_parent
from mzpilot.errors import UserError
from mzpilot.streaming.playback import Delivery, play_file, send_run


class Feed(msgspec.Struct):
    """Files to play or, with none, the demonstration run."""

    files: list[str]
    speed: float | None
    seed: int = 0
    address: str = ""


def _deliver(feed: Feed) -> Iterator[Delivery]:
    for file in feed.files:
        try:
            yield play_file(Path(file), address=feed.address, speed=feed.speed)
        except UserError as error:
            yield Delivery(Path(file).name, 0, False, str(error))
    if not feed.files:
        from mzpilot.workflows.demo import RUN_NAME, demo_run

        yield send_run(RUN_NAME, demo_run(feed.seed), address=feed.address, speed=feed.speed, simulated=True)


def main() -> None:
    feed = msgspec.json.decode(listen_to_parent().get() or b"", type=Feed)
    lower_priority()
    for delivery in _deliver(feed):
        tell_parent(delivery)


if __name__ == "__main__":
    main()
