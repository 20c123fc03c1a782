"""What commands show: messages and progress."""

import contextlib
import sys
from collections.abc import Iterator

from mzpilot.callbacks import Progress, no_progress
from mzpilot.domain.text import printable


def say(text: str) -> None:
    """Print a result. Users' names and text cannot reach the terminal as escape codes."""
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Print something about the work under way, apart from the results."""
    print(printable(text), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    note(f"mzpilot: {text}")


@contextlib.contextmanager
def progress(description: str) -> Iterator[Progress]:
    """A progress bar, on a terminal only. Gives a function to call with (done, total)."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    import rich.progress
    from rich.console import Console
    from rich.markup import escape

    with rich.progress.Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(printable(description)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
