"""The `mzpilot` command."""

import atexit
import gc
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from mzpilot import __version__, kernels
from mzpilot.cli import commands
from mzpilot.cli.terminal import complain, note
from mzpilot.errors import UserError


def _shown_default(value: object) -> Any:
    """None, which shows nothing, for a flag that is simply off, empty or unset."""
    if isinstance(value, tuple):
        return " ".join(value) or None
    return None if value is None or value is False else str(value)


app = App(
    name="mzpilot",
    help="Live TMT quality control, peptide search and targeted assay design beside a mass spectrometer.",
    version=__version__,
    default_parameter=Parameter(negative=(), show_default=_shown_default),
    result_action="return_value",
)
for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    importlib.import_module(module.name).register(app)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code: 0 done, 1 a fault to mend, 2 bad usage, 130 interrupted."""
    # The PC is shared with acquisition, so libraries do not get a thread for every core.
    for variable in ("OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(variable, "1")
    if arguments is None:  # the process is ours, and need not end by collecting garbage for half a second
        atexit.register(gc.freeze)
    kernels.on_first_compile[:] = [
        lambda: note("Compiling for this PC. This happens once, and takes seconds.")
    ]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows pipe cannot carry every letter of a name
    try:
        app(arguments, exit_on_error=False)
    except CycloptsError:
        return 2
    except UserError as error:
        complain(str(error))
        return 1
    except BrokenPipeError:  # whoever read the output has left, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
