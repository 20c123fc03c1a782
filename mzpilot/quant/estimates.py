"""What either model says about fold changes, and its table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.quant.composition import Floats
from mzpilot.quant.moderation import benjamini_hochberg

Contrast = tuple[str, str]  # a condition and its reference
LEVELS = (0.95, 0.8)
CHANGE_SCHEMA = pl.Schema(
    {
        "protein": pl.Int64,
        "condition": pl.String,
        "reference": pl.String,
        **dict.fromkeys(("log2_fold_change", "sd", "lower95", "upper95", "p_value", "q_value"), pl.Float64),
        "n_psms": pl.Int64,
        **dict.fromkeys(("lower80", "upper80", "log2_as_measured", "df"), pl.Float64),
        "p_value_basis": pl.String,
        "bound": pl.String,
    }
)


@dataclass(frozen=True)
class Estimates:
    """A row a protein and a column a contrast, in log2. `change` is NaN where there is no estimate."""

    protein: NDArray[np.integer]
    change: Floats
    sd: Floats
    intervals: Sequence[tuple[Floats, Floats]]  # at each of LEVELS
    p_value: Floats
    df: Floats
    as_measured: Floats
    n_psms: NDArray[np.integer]
    is_replicated: NDArray[np.bool_]
    bound: NDArray[np.integer]  # 1 if the change may be any larger, -1 if any smaller

    def table(self, contrasts: Sequence[Contrast]) -> pl.DataFrame:
        """q-values are over the whole table."""
        row, column = at = np.nonzero(~np.isnan(self.change))
        (lower95, upper95), (lower80, upper80) = self.intervals
        columns = (
            self.protein[row],
            pl.Series([condition for condition, _ in contrasts]).gather(column),
            pl.Series([reference for _, reference in contrasts]).gather(column),
            *(values[at] for values in (self.change, self.sd, lower95, upper95, self.p_value)),
            benjamini_hochberg(self.p_value[at]),
            self.n_psms[at],
            *(values[at] for values in (lower80, upper80, self.as_measured, self.df)),
            pl.Series(["technical only", "replicates"]).gather(self.is_replicated[row].astype(np.int64)),
            pl.Series(["at most", None, "at least"]).gather(self.bound[at] + 1),
        )
        return pl.DataFrame(dict(zip(CHANGE_SCHEMA, columns, strict=True)), CHANGE_SCHEMA)
