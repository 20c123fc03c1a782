"""Whether runs that are taken for fractions of one plex really hold the same samples."""

from collections.abc import Sequence

import numpy as np
import polars as pl

_MIN_PROTEINS = 20
_MAX_SHARED_PATTERN, _MIN_T = 0.3, 3.0


def _profiles(psms: pl.DataFrame, channels: Sequence[str]) -> pl.DataFrame:
    """Centred log heights by protein, for each of two halves of its peptides."""
    each = pl.col(channels)
    return (
        psms.filter(pl.all_horizontal(each > 0))
        .select("protein", each.log(2), half=pl.col("sequence").rank("dense").over("protein") % 2)
        .with_columns(each - pl.mean_horizontal(each))
        .with_columns(each - each.median())
        .group_by("protein", "half")
        .agg(each.mean())
    )


def foreign_fractions(runs: Sequence[pl.DataFrame], channels: Sequence[str]) -> tuple[int, list[int]]:
    """The largest run, and those whose proteins do not follow its patterns over the channels.

    The yardstick is how well that run's own peptides agree, so samples without any pattern raise nothing.
    """
    largest = max(range(len(runs)), key=lambda number: len(runs[number]))
    own = _profiles(runs[largest], channels)
    pairs = own.filter(half=0).join(own.filter(half=1), "protein", suffix="_b")
    foreign = []
    for number, run in enumerate(runs):
        if number == largest:
            continue
        theirs = _profiles(run, channels).group_by("protein").agg(pl.col(channels).mean())
        joined = pairs.join(theirs, "protein", suffix="_other")
        if len(joined) < _MIN_PROTEINS:
            continue
        one, two, other = (
            joined.select(f"{name}{end}" for name in channels).to_numpy() for end in ("", "_b", "_other")
        )
        within, between = (one * two).mean(axis=1), ((one + two) / 2 * other).mean(axis=1)
        shortfall = within - between
        is_sure = shortfall.mean() > _MIN_T * shortfall.std() / np.sqrt(len(joined))
        if is_sure and between.mean() < _MAX_SHARED_PATTERN * within.mean():
            foreign.append(number)
    return largest, foreign
