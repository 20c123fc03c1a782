"""What a fragment's mass says about its residues.

A fragment is taken to be a run of residues at which the protease does not cut, and one at which it does, all
drawn from the background. With p(a) the chance of residue a inside the run, the chance of a run of mass m is

    G(m) = [m = 0] + sum over a of p(a) G(m - m(a))

and the runs of mass m hold residue a, on average, p(a) H(m - m(a)) / G(m) times, where H is G convolved with
itself. So two tables serve for all residues. Starting G from a peak of some width allows for mass error.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import RESIDUES, STANDARD_RESIDUES, WATER
from mzpilot.chemistry.proteases import PROTEASES
from mzpilot.models.classes.digests import BACKGROUND, CARBAMIDOMETHYL, Floats

_STEP_DA = 0.002
_TABLE_DA = 1500.0  # above this, so many compositions share a mass that only its defect tells anything
_MARGIN = 100_000  # empty steps below zero, so that taking off any residue stays inside the table
_ERRORS = ((0.002, 0.7), (0.012, 0.27), (0.05, 0.03))  # SDs in daltons, and their shares
_RARE = 1e-7  # a mass with a lower chance is no fragment's
_UNCUT = 0.08  # how often a site lies inside a fragment
_CHAIN_END = 0.02  # how often a fragment ends with no site

# The residues, and then cysteine again with its carbamidomethyl group.
FORMS = STANDARD_RESIDUES + "C"
_FORM_STEPS = np.rint(
    np.append([RESIDUES[letter] for letter in STANDARD_RESIDUES], RESIDUES["C"] + CARBAMIDOMETHYL) / _STEP_DA
).astype(np.int64)
_FORM_SHARES = np.array(
    [BACKGROUND[STANDARD_RESIDUES.index(letter)] / FORMS.count(letter) for letter in FORMS]
)


@dataclass(frozen=True, eq=False)
class Chances:
    """Tables over `places`, and each form's chance inside and at the site."""

    run: NDArray[np.float32]  # G
    fragment: NDArray[np.float32]  # G and the site's residue
    marked: NDArray[np.float32]  # H and the site's residue
    inside: Floats
    site: Floats


def _extended(start: NDArray[np.float32], chances: Floats, source: NDArray[np.float32] | None) -> NDArray:
    """`start` plus `source` one residue heavier. With no source, the result feeds itself."""
    table, block = start.copy(), int(_FORM_STEPS.min())
    source = table if source is None else source
    for first in range(_MARGIN, len(table), block):
        part = table[first : first + block]
        for steps, chance in zip(_FORM_STEPS.tolist(), chances.tolist(), strict=True):
            part += chance * source[first - steps : first - steps + len(part)]
    return table


@functools.cache
def chances(protease: str) -> Chances:
    rule = PROTEASES[protease]
    is_site = np.array([letter in rule.after + rule.before + rule.also_after for letter in FORMS])
    inside = _FORM_SHARES * np.where(is_site, _UNCUT, 1)
    site = _FORM_SHARES * np.where(is_site, 1, _CHAIN_END * _FORM_SHARES[is_site].sum())
    empty = np.zeros(_MARGIN + int(_TABLE_DA / _STEP_DA) + 1, np.float32)
    peak, near = empty.copy(), np.arange(-100, 101)
    for sd_da, share in _ERRORS:
        peak[_MARGIN + near] += share * np.exp(-0.5 * (near * _STEP_DA / sd_da) ** 2) / (sd_da * 2.5066)
    run = _extended(peak, inside, None)
    fragment = _extended(empty, site, run)
    return Chances(run, fragment, _extended(fragment, inside, None), inside, site)


def places(mass: Floats) -> NDArray[np.int64]:
    """Where masses lie in the tables. Heavy ones lie beyond the end."""
    return _MARGIN + np.rint(np.maximum(mass - WATER, 0) / _STEP_DA).astype(np.int64)


def expected_residues(mass: Floats, protease: str) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """The expected count of each form, a row for each distinct mass, and the row of each of `mass`.

    Row 0 is all zero, for masses that are too heavy to tell or are no fragment's.
    """
    table = chances(protease)
    place = np.minimum(places(mass), len(table.fragment))
    is_met = np.zeros(len(table.fragment) + 1, np.bool_)
    is_met[place] = True
    met = np.flatnonzero(is_met[:-1] & (table.fragment > _RARE))
    rest, row = met[:, None] - _FORM_STEPS, np.zeros(len(is_met), np.int32)
    row[met] = np.arange(1, len(met) + 1)
    counts = (table.inside * table.marked[rest] + table.site * table.run[rest]) / table.fragment[met, None]
    return np.vstack([np.zeros(len(FORMS)), counts], dtype=np.float32), row[place]


def log_likelihood(mass: Floats, protease: str) -> float:
    """How much likelier these masses are as fragments than others within a dalton or so of each."""
    table, reach = chances(protease).fragment, int(1.5 / _STEP_DA)
    ratios = [
        table[place] / (table[place - reach : place + reach].mean() + 1e-12)
        for place in places(mass).tolist()
        if place < len(table) - reach
    ]
    return float(np.log(0.2 + 0.8 * np.array(ratios)).sum())  # a fifth may be foreign
