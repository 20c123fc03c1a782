"""From peak areas to one log2 level for each protein, in the same way at discovery and ever after."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.cohort import Analyte, Cohort

Floats = NDArray[np.float64]
_SAME_MZ = 0.06  # lists round to one decimal
_MIN_POOLS_IN_BATCH = 2  # one alone would add its own error to the whole batch


@dataclass(frozen=True)
class Recipe:
    """How a protein's level is measured: the median of its analytes' log2 values, each less its offset."""

    protein: str
    analytes: tuple[Analyte, ...]  # the most intense first
    offsets: tuple[float, ...]
    is_ratio: bool  # light over heavy, and not the light area


@dataclass(frozen=True)
class Levels:
    """Log2 levels by injection and protein."""

    values: Floats
    is_measured: NDArray[np.bool_]  # by protein: whether the cohort has what its recipe needs
    # These are not absent, but in an unknown amount.
    lost_standard: NDArray[np.bool_]
    is_doubtful: NDArray[np.bool_]  # not monitored or, with no standard, a cut or misplaced peak


def median(values: Floats, axis: int = 0) -> Floats:
    """The median of what is not NaN, and NaN of nothing. Far quicker than `nanmedian` on short rows."""
    if not values.shape[axis]:
        return np.full(values.sum(axis).shape, np.nan)
    ordered = np.sort(values, axis)
    count = np.isfinite(values).sum(axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, axis) for at in ((count - 1) // 2, count // 2))
    return ((low + high) / 2).squeeze(axis)


def _log2(cohort: Cohort, columns: Sequence[int], is_ratio: bool) -> Floats:
    return np.log2(cohort.light[:, columns] / (cohort.heavy[:, columns] if is_ratio else 1))


def _columns_by_protein(cohort: Cohort) -> dict[str, list[int]]:
    columns = defaultdict(list)
    for column, analyte in enumerate(cohort.analytes):
        columns[analyte.protein].append(column)
    return columns


def learn_recipes(cohort: Cohort, is_allowed: NDArray[np.bool_], top_only: bool = False) -> list[Recipe]:
    """A recipe for each protein that was seen through an allowed analyte. Classes play no part."""
    rows = cohort.usable("sample")
    seen = np.isfinite(cohort.light[rows])
    is_labelled = 2 * (seen & np.isfinite(cohort.heavy[rows])).sum(axis=0) > seen.sum(axis=0)
    is_usable, intensity = is_allowed & seen.any(axis=0), median(np.nan_to_num(cohort.light[rows]))
    recipes = []
    for protein, columns in _columns_by_protein(cohort).items():
        columns = sorted((at for at in columns if is_usable[at]), key=lambda at: -intensity[at])
        labelled = [at for at in columns if is_labelled[at]]
        columns = (labelled or columns)[: 1 if top_only else None]
        offsets = np.zeros(1)
        if len(columns) > 1:
            # With offsets, a missing transition does not move the median to a stronger or weaker one.
            values = _log2(cohort, columns, bool(labelled))[rows]
            offsets = median(values) - median(median(values, axis=1))
        if columns:
            analytes = tuple(cohort.analytes[at] for at in columns)
            recipes.append(Recipe(protein, analytes, tuple(offsets.tolist()), bool(labelled)))
    return recipes


def _sequence(analyte: Analyte) -> str:
    return re.sub(r"\[[^\]]*\]|\([^)]*\)|[^A-Z]", "", analyte.peptide)


def _is_same_ion(wanted: Analyte, found: Analyte) -> bool:
    if wanted.fragment and found.fragment:
        charges = (
            (wanted.precursor_charge, found.precursor_charge),
            (wanted.product_charge, found.product_charge),
        )
        return wanted.fragment == found.fragment and all(a == b or not (a and b) for a, b in charges)
    pairs = (wanted.precursor_mz, found.precursor_mz), (wanted.product_mz, found.product_mz)
    if all(a and b for a, b in pairs):
        return all(abs(a - b) <= _SAME_MZ for a, b in pairs if a and b)
    return wanted.fragment == found.fragment and wanted.precursor_charge == found.precursor_charge


class _Matcher:
    """Finds a recipe's analytes in a cohort whose tables may spell proteins and modifications otherwise."""

    def __init__(self, cohort: Cohort) -> None:
        self._analytes, self._by_protein = cohort.analytes, _columns_by_protein(cohort)
        self._by_folded_name = {name.casefold(): columns for name, columns in self._by_protein.items()}
        self._exact = {analyte: column for column, analyte in enumerate(cohort.analytes)}
        self._by_sequence = defaultdict(list)
        for column, analyte in enumerate(cohort.analytes):
            if analyte.peptide:
                self._by_sequence[_sequence(analyte)].append(column)

    def offsets(self, recipe: Recipe) -> dict[int, float]:
        """The columns to use, each with its offset."""
        named = self._by_protein.get(recipe.protein) or self._by_folded_name.get(
            recipe.protein.casefold(), []
        )
        if not recipe.analytes[0].is_transition or (named and not self._analytes[named[0]].is_transition):
            return dict.fromkeys(named, 0.0)
        found: dict[int, float] = {}
        siblings: dict[int, float] = {}
        for analyte, offset in zip(recipe.analytes, recipe.offsets, strict=True):
            if analyte in self._exact:
                found[self._exact[analyte]] = offset
                continue
            unnamed = [at for at in named if not (analyte.peptide and self._analytes[at].peptide)]
            near = self._by_sequence.get(_sequence(analyte), [])
            near = [at for at in near if self._analytes[at].peptide == analyte.peptide] or near
            found |= {at: offset for at in near or unnamed if _is_same_ion(analyte, self._analytes[at])}
            siblings |= dict.fromkeys(near, offset)
        # Any fragment of a peptide gives the same light/heavy ratio, but not the same area.
        return found or (siblings if recipe.is_ratio else {})


def _flagged(cohort: Cohort, *words: str) -> NDArray[np.bool_]:
    is_flagged = np.zeros(cohort.light.shape, bool)
    for place, flags in cohort.flags.items():
        is_flagged[place] = any(word in flags for word in words)
    return is_flagged


def measure(cohort: Cohort, recipes: Sequence[Recipe]) -> Levels:
    """The levels of these proteins in every injection."""
    matcher, has_heavy = _Matcher(cohort), np.isfinite(cohort.heavy)
    values = np.full((len(cohort.samples), len(recipes)), np.nan)
    is_measured, lost = np.zeros(len(recipes), bool), np.zeros(values.shape, bool)
    doubtful, is_unseen = np.zeros(values.shape, bool), _flagged(cohort, "not-monitored")
    is_lost = np.isfinite(cohort.light) | _flagged(cohort, "lost-standard")
    is_cut = _flagged(cohort, "truncated", "retention")
    for at, recipe in enumerate(recipes):
        offsets = matcher.offsets(recipe)
        if not offsets:
            continue
        columns = list(offsets)
        if recipe.analytes[0].is_transition:
            is_ratio = recipe.is_ratio and cohort.analytes[columns[0]].is_transition
        else:
            is_ratio = bool(has_heavy[:, columns].any())
        values[:, at] = median(_log2(cohort, columns, is_ratio) - list(offsets.values()), axis=1)
        is_gap = np.isnan(values[:, at])
        lost[:, at] = is_gap & is_lost[:, columns].any(axis=1) & is_ratio
        doubtful[:, at] = is_gap & is_unseen[:, columns].any(axis=1)
        doubtful[:, at] |= is_cut[:, columns].any(axis=1) & (not is_ratio)
        is_measured[at] = True
    return Levels(values, is_measured, lost, doubtful)


def pool_level(pools: Floats) -> Floats:
    """Each protein's level in some injections of one pool, whose loads may differ."""
    loads = np.nan_to_num(median(pools - median(pools), axis=1))
    return median(pools - loads[:, None]) + (loads.mean() if len(loads) else 0)


def calibrate(values: Floats, batches: Sequence[str], is_pool: NDArray[np.bool_], wanted: Floats) -> Floats:
    """Shift each protein so that the pools read `wanted`: a batch's own pools if it has two, or else all."""
    overall = np.nan_to_num(wanted - pool_level(values[is_pool]))
    shifted, names = values + overall, np.array(batches)
    for batch in np.unique(names[is_pool]):
        pools = values[is_pool & (names == batch)]
        is_enough = np.isfinite(pools).sum(axis=0) >= _MIN_POOLS_IN_BATCH
        own = np.where(is_enough, np.nan_to_num(wanted - pool_level(pools)), overall)
        shifted[names == batch] = values[names == batch] + own
    return shifted
