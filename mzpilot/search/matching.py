"""The second stage of a search: exact matching of the shortlist, and the evidence for its winner."""

import math

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import AMMONIA, CARBON_13, CARBON_MONOXIDE, PROTON, WATER
from mzpilot.domain.settings.search import MAX_PEPTIDE_LENGTH
from mzpilot.kernels import kernel
from mzpilot.search import candidates
from mzpilot.search.index import LENGTH_SHIFT, MISSED_SHIFT
from mzpilot.search.peaks import HEIGHT, MZ, RANK, TOLERANCE, WEIGHT
from mzpilot.search.space import fill_prefix_masses

# A match is a row of numbers, so that kernels can write it and runs can keep millions. These are its columns.
MATCH_COLUMNS = (
    "score", "entry", "form", "is_decoy", "charge", "isotope", "mass", "precursor_ppm", "fragment_ppm",
    "runner_up_score", "candidates", "surprise", "length", "missed_cleavages", "variable_mods",
    "b_weight", "y_weight", "b_count", "y_count", "pairs", "longest_ladder", "explained", "tall_explained",
    "fragment_misfit", "satellites", "relative_ppm", "site_lead",
    "b_levels", "more_b_levels", "y_levels", "more_y_levels",
)  # fmt: skip
(
    SCORE, ENTRY, FORM, IS_DECOY, CHARGE, ISOTOPE, MASS, PRECURSOR_PPM, FRAGMENT_PPM,
    RUNNER_UP_SCORE, CANDIDATES, SURPRISE, LENGTH, MISSED_CLEAVAGES, VARIABLE_MODS,
    B_WEIGHT, Y_WEIGHT, B_COUNT, Y_COUNT, PAIRS, LONGEST_LADDER, EXPLAINED, TALL_EXPLAINED,
    FRAGMENT_MISFIT, SATELLITES, RELATIVE_PPM, SITE_LEAD, ION_LEVELS, _, _, _,
) = range(len(MATCH_COLUMNS))  # fmt: skip
_COLUMN_COUNT = len(MATCH_COLUMNS)
# The square root of each ion's height is kept as a level of 4 bits, of which a float holds 13 exactly.
LEVELLED_IONS, _LEVELS_PER_COLUMN, _LEVEL_BITS, _TOP_LEVEL = 26, 13, 4, 15
_TALL_RANK = 3
_B_ION_WORTH = 0.8  # against a y ion
_TYPICAL_ERROR_SHARE = 0.15  # of the precursor tolerance


@kernel("f8(ro(f8), i8, i8, i8)")
def _ion_mz(prefix: NDArray, length: int, cut: int, series: int) -> float:
    """The singly charged b (series 0) or y ion (series 1) of a cut."""
    return prefix[length] - prefix[cut] + WATER + PROTON if series else prefix[cut] + PROTON


@kernel("Tuple((i8, f8))(ro(f8, 2), i8, f8, f8)")
def _best_peak(peaks: NDArray, count: int, mz: float, widest_da: float) -> tuple[int, float]:
    """The peak that best explains an ion, or -1, and its weight after allowing for the mass error."""
    peak, span = 0, count
    while span > 1:
        half = span >> 1
        peak += half * (peaks[MZ, peak + half - 1] < mz - widest_da)
        span -= half
    best, best_weight = -1, 0.0
    while peak < count and peaks[MZ, peak] < mz + widest_da:
        misfit = ((peaks[MZ, peak] - mz) / peaks[TOLERANCE, peak]) ** 2
        weight = peaks[WEIGHT, peak] * (1 - 0.6 * misfit)
        if misfit < 1 and weight > best_weight:
            best, best_weight = peak, weight
        peak += 1
    return best, best_weight


@kernel("f8(ro(f8, 2), i8, f8, ro(f8), i8, i8[::1], i8, f8[::1])")
def _match_ions(
    peaks: NDArray,
    count: int,
    widest_da: float,
    prefix: NDArray,
    length: int,
    claimed_by: NDArray,
    claimant: int,
    match: NDArray,
) -> float:
    """Score the b and y ions of one candidate, and note the evidence in `match`. A peak counts once."""
    score = error_ppm = 0.0
    b_ladder = y_ladder = 0
    for cut in range(1, length):
        for series in range(2):
            mz = _ion_mz(prefix, length, cut, series)
            peak, weight = _best_peak(peaks, count, mz, widest_da)
            is_found = peak >= 0 and claimed_by[peak] != claimant
            if series:
                y_ladder = ladder = (y_ladder + 1) * is_found
            else:
                b_ladder = ladder = (b_ladder + 1) * is_found
            if not is_found:
                continue
            claimed_by[peak] = claimant
            score += weight * (1.0 if series else _B_ION_WORTH) + (ladder > 1)
            match[B_WEIGHT + series] += weight
            match[B_COUNT + series] += 1
            match[PAIRS] += series and b_ladder > 0
            match[LONGEST_LADDER] = max(match[LONGEST_LADDER], ladder)
            match[EXPLAINED] += peaks[HEIGHT, peak]
            match[TALL_EXPLAINED] += peaks[RANK, peak] <= _TALL_RANK
            match[FRAGMENT_MISFIT] += abs(peaks[MZ, peak] - mz) / peaks[TOLERANCE, peak]
            error_ppm += (peaks[MZ, peak] / mz - 1) * 1e6
    found = max(match[B_COUNT] + match[Y_COUNT], 1)
    match[FRAGMENT_MISFIT] /= found
    match[FRAGMENT_PPM] = error_ppm / found
    return score


@kernel("void(ro(f8, 2), i8, f8, ro(f8), i8, f8[::1])")
def _describe_winner(
    peaks: NDArray, count: int, widest_da: float, prefix: NDArray, length: int, match: NDArray
) -> None:
    """Note the heights of the ions found, and the weight of their water, ammonia and CO losses."""
    heights, tallest = np.zeros((2, MAX_PEPTIDE_LENGTH)), 1e-30
    for cut in range(1, length):
        for series in range(2):
            mz = _ion_mz(prefix, length, cut, series)
            peak = _best_peak(peaks, count, mz, widest_da)[0]
            if peak < 0:
                continue
            heights[series, (length - cut if series else cut) - 1] = peaks[HEIGHT, peak]
            tallest = max(tallest, peaks[HEIGHT, peak])
            match[SATELLITES] += _best_peak(peaks, count, mz - WATER, widest_da)[1]
            match[SATELLITES] += _best_peak(peaks, count, mz - AMMONIA, widest_da)[1]
            if not series:
                match[SATELLITES] += _best_peak(peaks, count, mz - CARBON_MONOXIDE, widest_da)[1]
    for series in range(2):
        for ion in range(min(length - 1, LEVELLED_IONS)):
            level = math.ceil(_TOP_LEVEL * math.sqrt(heights[series, ion] / tallest))
            column, place = divmod(series * LEVELLED_IONS + ion, _LEVELS_PER_COLUMN)
            match[ION_LEVELS + column] += level << _LEVEL_BITS * place


def ion_levels(matches: NDArray[np.float64]) -> NDArray[np.float64]:
    """The root of each ion's share of the tallest, by match, series (b, y) and ordinal less one."""
    packed = matches[:, ION_LEVELS:, None].astype(np.int64)
    levels = packed >> _LEVEL_BITS * np.arange(_LEVELS_PER_COLUMN) & _TOP_LEVEL
    return levels.reshape(-1, 2, LEVELLED_IONS) / _TOP_LEVEL


@kernel(
    "void(ro(u1), ro(u4), ro(i8), ro(f8), f8, ro(f8), ro(f8, 2), i8, ro(f8, 2), f8, f8, i8,"
    " UniTuple(f8, 3), f8[::1])"
)
def match_shortlist(
    residues: NDArray,
    starts: NDArray,
    traits: NDArray,
    residue_mass: NDArray,
    n_terminal_shift: float,
    rule_shift: NDArray,
    peaks: NDArray,
    count: int,
    shortlist: NDArray,
    precursor_mass: float,
    tolerance_da: float,
    charge: int,
    field: tuple[float, float, float],
    best: NDArray,
) -> None:
    """Improve on `best`, which may hold the winner at another charge. `field` describes all candidates."""
    prefix, match = np.empty(MAX_PEPTIDE_LENGTH + 1), np.empty(_COLUMN_COUNT)
    claimed_by = np.full(count, -1)
    scores, winner, widest_da = np.full(len(shortlist), -np.inf), -1, 0.0
    for peak in range(count):
        widest_da = max(widest_da, peaks[TOLERANCE, peak])
    for row in range(len(shortlist)):
        if shortlist[row, candidates.QUICK_SCORE] == -np.inf:
            break
        entry, form = int(shortlist[row, candidates.ENTRY]), int(shortlist[row, candidates.FORM])
        is_decoy, isotope = int(shortlist[row, candidates.IS_DECOY]), int(shortlist[row, candidates.ISOTOPE])
        length = traits[entry] >> LENGTH_SHIFT & 0xFF
        mods = fill_prefix_masses(
            residues,
            starts[entry],
            length,
            residue_mass,
            n_terminal_shift,
            form,
            rule_shift,
            prefix,
        )
        if is_decoy:
            mirror = prefix[1] + prefix[length - 1]
            for cut in range(1, length // 2 + 1):
                prefix[cut], prefix[length - cut] = mirror - prefix[length - cut], mirror - prefix[cut]
        for column in range(_COLUMN_COUNT):
            match[column] = 0
        mass = prefix[length] + WATER
        error_da = precursor_mass - isotope * CARBON_13 - mass
        cost = candidates.prior_cost(length, mods, isotope)
        score = _match_ions(peaks, count, widest_da, prefix, length, claimed_by, row, match)
        score -= cost + math.log1p((error_da / (_TYPICAL_ERROR_SHARE * tolerance_da)) ** 2)
        score += 1e-9 * ((entry + is_decoy) & 1)  # a tie goes to the decoy as often as to the target
        scores[row] = score
        is_rival = entry != best[ENTRY] or is_decoy != best[IS_DECOY]
        runner_up = max(best[RUNNER_UP_SCORE], min(score, best[SCORE])) if is_rival else best[RUNNER_UP_SCORE]
        if score > best[SCORE]:
            winner = row
            match[SCORE], match[ENTRY], match[FORM], match[IS_DECOY] = score, entry, form, is_decoy
            match[CHARGE], match[ISOTOPE], match[MASS] = charge, isotope, mass
            match[RELATIVE_PPM] = error_da / mass * 1e6
            _describe_winner(peaks, count, widest_da, prefix, length, match)
            match[CANDIDATES] = field[0]
            match[SURPRISE] = (shortlist[row, candidates.QUICK_SCORE] + cost - field[1]) / (field[2] + 1)
            match[LENGTH], match[MISSED_CLEAVAGES], match[VARIABLE_MODS] = (
                length,
                traits[entry] >> MISSED_SHIFT,
                mods,
            )
            for column in range(_COLUMN_COUNT):
                best[column] = match[column]
        best[RUNNER_UP_SCORE] = runner_up
    if winner >= 0:  # its lead over other placements of modifications on the same peptide
        best[SITE_LEAD] = np.inf
        for row in range(len(shortlist)):
            is_same = shortlist[row, candidates.ENTRY] == best[ENTRY] and row != winner
            if is_same and shortlist[row, candidates.IS_DECOY] == best[IS_DECOY]:
                best[SITE_LEAD] = min(best[SITE_LEAD], best[SCORE] - scores[row])
