"""How a long job tells its caller about the work under way."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # called with (done, total)
Note = Callable[[str], None]  # called with a sentence for the user


def no_progress(done: int, total: int) -> None:
    """For callers that show no progress."""


def no_note(text: str) -> None:
    """For callers that show no notes."""


def stage(progress: Progress, first: int, last: int, stages: int) -> Progress:
    """For a job that takes the whole from `first` to `last` of its equal `stages`."""
    return lambda done, total: progress(first * total + (last - first) * done, stages * total)
