"""Compiling Numba kernels once per user, and the per-user cache folder."""

import functools
import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
# Called once, when the first kernel turns out not to be in the cache.
on_first_compile: list[Callable[[], None]] = []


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

    def compile_function(function: Function) -> Function:
        previous = config.CACHE_DIR
        config.CACHE_DIR = str(kernel_cache(Path(inspect.getfile(function)).parent))
        try:
            compiled = numba.njit(parsed, cache=True, nogil=True, error_model="numpy")(function)
        finally:
            config.CACHE_DIR = previous
        while compiled.stats.cache_misses and on_first_compile:
            on_first_compile.pop()()
        return cast(Function, compiled)

    return compile_function
