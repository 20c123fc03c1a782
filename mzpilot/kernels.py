"""Compiling Numba kernels once per user, and the per-user cache folder."""

import contextlib
import functools
import hashlib
import inspect
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
# Called once, before the first kernel that is not in the cache is compiled.
on_first_compile: list[Callable[[], None]] = []
_TURN_PATIENCE_S = 60


class _NotCachedError(Exception):
    pass


def cache_folder() -> Path:
    """Where compiled kernels and search indexes live: `MZPILOT_CACHE`, or the user's cache folder."""
    import platformdirs

    return Path(os.environ.get("MZPILOT_CACHE") or platformdirs.user_cache_dir("mzpilot", appauthor=False))


@functools.cache
def kernel_cache(package: Path) -> Path:
    """The cache folder for the kernels of one package.

    Numba notices changes only in a kernel's own file. Kernels call kernels of their own package and freeze
    constants from `chemistry`, so the folder's name covers those sources.
    """
    sources = [path.read_bytes() for path in sorted(package.glob("*.py"))]
    with_kernels = [source for source in sources if b"@kernel" in source]
    constants = [
        (Path(__file__).parent / "chemistry" / name).read_bytes() for name in ("masses.py", "kits.py")
    ]
    digest = hashlib.sha256(b"".join([*with_kernels, *constants])).hexdigest()[:16]
    return cache_folder() / "kernels" / f"{package.name}-{digest}"


def _only_from_cache(function: Callable[..., Any]) -> contextlib.AbstractContextManager[None]:
    """Within this, Numba raises `_NotCachedError` where it would begin to compile the function."""
    from numba.core import event

    class Refusal(event.Listener):
        def on_start(self, event: Any) -> None:
            if event.data["dispatcher"].py_func is function:
                raise _NotCachedError

        def on_end(self, event: Any) -> None:
            pass

    return event.install_listener("numba:compile", Refusal())


@contextlib.contextmanager
def _in_turn(lock: Path) -> Iterator[None]:
    """The daemon's processes start together. One compiles a kernel, and the others then find it cached."""
    import filelock

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # the cache is read-only, or the other process is stuck
            held.enter_context(filelock.FileLock(lock).acquire(_TURN_PATIENCE_S, poll_interval=0.01))
        yield


def kernel(signature: str) -> Callable[[Function], Function]:
    """Compile a function when its module is imported, so that no scan ever waits for the compiler.

    The signature is Numba's, plus `ro(f8)` or `ro(f8, 2)` for a contiguous array that is only read. Such an
    argument takes read-only and writable arrays alike without a second compilation.
    """
    import numba

    config: Any = numba.config

    def read_only(item: Any, dimensions: int = 1) -> Any:
        return numba.types.Array(item, dimensions, "C", readonly=True)

    parsed = eval(signature, {**vars(numba.types), "ro": read_only})  # as Numba reads its own signatures
    compiled = numba.njit(parsed, cache=True, nogil=True, error_model="numpy")

    def compile_function(function: Function) -> Function:
        folder = kernel_cache(Path(inspect.getfile(function)).parent)
        previous, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            with contextlib.suppress(_NotCachedError), _only_from_cache(function):
                return cast(Function, compiled(function))
            while on_first_compile:
                on_first_compile.pop()()
            with _in_turn(folder / f"{function.__name__}.lock"):
                return cast(Function, compiled(function))
        finally:
            config.CACHE_DIR = previous

    return compile_function
