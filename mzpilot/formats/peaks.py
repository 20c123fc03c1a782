"""Making a file's peak arrays meet what `Scan` promises."""

import numpy as np
from numpy.typing import NDArray


@np.errstate(over="ignore", invalid="ignore")
def tidy_points(x: NDArray, y: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Finite points in ascending order of x, as fresh, writable, contiguous arrays."""
    if len(x) != len(y):
        raise ValueError(f"its arrays differ in length ({len(x)} and {len(y)})")
    x, y = x.astype(np.float64), y.astype(np.float32)
    finite = np.isfinite(x) & np.isfinite(y)
    if np.count_nonzero(finite) < len(x):
        x, y = x[finite], y[finite]
    if np.count_nonzero(x[1:] < x[:-1]):
        order = np.argsort(x, kind="stable")
        x, y = x[order], y[order]
    return x, y
