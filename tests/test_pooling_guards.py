import numpy as np
import polars as pl

from mzpilot.domain.observations import Observations, Sighting
from mzpilot.quant.fractions import foreign_fractions
from mzpilot.transitions.foreign_runs import on_one_gradient

CHANNELS = list("abcdef")


def fraction(seed, pattern, peptides=4):
    """100 proteins, of which 20 follow `pattern` over the channels, up or down."""
    random, protein = np.random.default_rng(seed), np.arange(100).repeat(peptides)
    change = np.where(protein < 20, protein % 2 * 2 - 1, 0)[:, None] * np.array(pattern)
    heights = 2 ** (change + random.normal(10, 0.2, change.shape) + random.normal(0, 0.3, 6))
    table = pl.DataFrame(heights, CHANNELS, orient="row")
    return table.with_columns(protein=protein, sequence=np.arange(len(protein)))


def test_another_plex_is_told_from_a_fraction_even_a_compressed_one():
    up, other = [0, 0, 0, 1.5, 1.5, 1.5], [1.5, 0, 1.5, 0, 1.5, 1.5]
    runs = [fraction(0, up, 2), fraction(1, up, 6), fraction(2, np.multiply(up, 0.5)), fraction(3, up[::-1])]
    assert foreign_fractions([*runs, fraction(4, other)], CHANNELS) == (1, [3, 4])


def test_samples_without_any_pattern_are_never_told_apart():
    assert foreign_fractions([fraction(seed, [0] * 6) for seed in range(40)], CHANNELS)[1] == []


def test_only_a_targeted_run_may_bring_another_gradient():
    def run(name, stretch, is_targeted=False):
        times = (
            Sighting(f"PEPT{letter}K", 2, 10.0 * (1 + at) * stretch) for at, letter in enumerate("ADEFG")
        )
        return Observations(name, tuple(times), is_targeted)

    runs = [
        run("first", 1),
        run("wash", 0.4),
        run("drifted", 1.05),
        run("scout", 0.5, True),
        run("next", 0.51),
    ]
    kept, foreign = on_one_gradient(runs, ())
    assert foreign == ["wash"]
    assert [each.sightings[0].rt_min for each in kept] == [10, None, 10.5, 5, 5.1]
