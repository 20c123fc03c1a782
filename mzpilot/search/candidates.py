"""The first stage of a search: a quick score for every peptide, and its decoy, that fits the precursor."""

import math

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import CARBON_13, PROTON, WATER
from mzpilot.domain.settings.search import MAX_PEPTIDE_LENGTH
from mzpilot.kernels import kernel
from mzpilot.search.index import BUCKETS_PER_DA, HAS_NO_DECOY, LENGTH_SHIFT, LYSINE_SHIFT
from mzpilot.search.peaks import MZ, TOLERANCE, WEIGHT
from mzpilot.search.space import (
    LETTERS,
    MICRODALTON,
    ON_N_TERMINUS,
    RULE_BITS,
    SITE_BITS,
    SLOT_CHECKED,
    SLOT_COMBINATION,
    SLOT_ISOTOPE,
    SLOT_SHIFT,
    SLOT_WANTED,
)

BINS = 1 << 20  # an ion past the last bin wraps around, which the exact stage then undoes
# The columns of the shortlist, whose rows go from best to worst.
QUICK_SCORE, ENTRY, FORM, IS_DECOY, ISOTOPE = range(5)
# The cap on time is a count, so that results repeat: about 10 ms of work.
MAX_FORMS = 150_000
_STEPS_PER_WEIGHT = 16
_FRACTION_BITS = 16
FOUND_COLUMNS = 5
_ENTRY, _SLOT, _START, _FIRST, _LAST = range(FOUND_COLUMNS)
_A = ord("A")


@kernel("f8(i8, i8, i8)")
def prior_cost(length: int, variable_mods: int, isotope: int) -> float:
    """What a candidate must earn back: long peptides match more by chance, and plain ones are likelier."""
    return 0.5 * length + 4 * variable_mods + 2 * (isotope != 0)


@kernel("void(ro(f8, 2), i8, f8, u1[::1], b1)")
def paint_bins(peaks: NDArray, count: int, bins_per_da: float, bins: NDArray, erase: bool) -> None:
    """Write each peak's weight into the bins that it covers, or clear them again."""
    for peak in range(count):
        steps = 0 if erase else min(int(peaks[WEIGHT, peak] * _STEPS_PER_WEIGHT), 255)
        low = int((peaks[MZ, peak] - peaks[TOLERANCE, peak]) * bins_per_da)
        high = int((peaks[MZ, peak] + peaks[TOLERANCE, peak]) * bins_per_da)
        for at in range(max(low, 0), min(high + 1, BINS)):
            bins[at] = 0 if erase else max(bins[at], steps)


@kernel("void(f8[:, ::1], f8, i8, i8, i8, i8)")
def _shortlist_insert(
    shortlist: NDArray, score: float, entry: int, form: int, is_decoy: int, isotope: int
) -> None:
    row = len(shortlist) - 1
    if score <= shortlist[row, QUICK_SCORE]:
        return
    while row and shortlist[row - 1, QUICK_SCORE] < score:
        for column in range(shortlist.shape[1]):
            shortlist[row, column] = shortlist[row - 1, column]
        row -= 1
    shortlist[row, QUICK_SCORE], shortlist[row, ENTRY], shortlist[row, FORM] = score, entry, form
    shortlist[row, IS_DECOY], shortlist[row, ISOTOPE] = is_decoy, isotope


@kernel("i8(ro(u1), i8, i8, ro(i8, 2), ro(i8, 2), i8, i8[::1], i8)")
def _next_form(
    residues: NDArray,
    start: int,
    length: int,
    rules: NDArray,
    combinations: NDArray,
    combination: int,
    sites: NDArray,
    slot: int,
) -> int:
    """Step `sites` on, from `slot`, to the next way of placing a combination of rules. 0 if there is none."""
    size = combinations[combination, 0]
    while 0 <= slot < size:
        rule = combinations[combination, slot + 1]
        sites[slot] += 1
        site = sites[slot]
        if site > (0 if rules[rule, ON_N_TERMINUS] else length):
            slot -= 1
            continue
        fits = (site > 0 or rules[rule, ON_N_TERMINUS]) and rules[rule, LETTERS] >> (
            residues[start + max(site - 1, 0)] - _A
        ) & 1
        for earlier in range(slot):
            fits = fits and sites[earlier] != site
        if fits:
            slot += 1
            if slot < size:  # a repeated rule goes further along, so that no form comes twice
                sites[slot] = site if combinations[combination, slot + 1] == rule else -1
    form = 0
    for filled in range(max(slot, 0)):
        form = form << SITE_BITS | sites[filled] << RULE_BITS | combinations[combination, filled + 1] + 1
    return form


@kernel("i8(ro(f8), ro(u4), ro(i8), ro(i4), ro(u1), ro(i8, 2), f8, f8, i8, i8[:, ::1])")
def find_candidates(
    masses: NDArray,
    starts: NDArray,
    traits: NDArray,
    bucket_start: NDArray,
    residues: NDArray,
    slots: NDArray,
    precursor_mass: float,
    tolerance_da: float,
    max_isotope: int,
    found: NDArray,
) -> int:
    """List the entries that fit the precursor in any slot of the search space, and return their number.

    Everything that scoring needs is fetched here, where the processor can wait for many cache misses at once.
    """
    count, buckets = 0, len(bucket_start) - 1
    for slot in range(len(slots)):
        low = precursor_mass - slots[slot, SLOT_SHIFT] * MICRODALTON - tolerance_da
        high = low + 2 * tolerance_da
        if slots[slot, SLOT_ISOTOPE] > max_isotope or high < 0 or low * BUCKETS_PER_DA >= buckets:
            continue
        checked, wanted = slots[slot, SLOT_CHECKED], slots[slot, SLOT_WANTED]
        if high < 128 * (wanted >> LYSINE_SHIFT):
            continue
        entry = bucket_start[max(int(low * BUCKETS_PER_DA), 0)]
        end = bucket_start[min(int(high * BUCKETS_PER_DA) + 1, buckets)]
        while entry < end and masses[entry] < low:
            entry += 1
        while entry < end and masses[end - 1] > high:
            end -= 1
        for fitting in range(entry, min(end, entry + len(found) - count)):
            found[count, _ENTRY], found[count, _SLOT] = fitting, slot
            count += traits[fitting] & checked == wanted
    for row in range(count):
        start = starts[found[row, _ENTRY]]
        found[row, _START], found[row, _FIRST] = start, residues[start]
        found[row, _LAST] = residues[start + (traits[found[row, _ENTRY]] >> LENGTH_SHIFT & 0xFF) - 1]
    return count


@kernel(
    "UniTuple(f8, 3)(ro(i8, 2), i8, ro(f8), ro(i8), ro(u1), ro(f8), f8, ro(i8, 2), ro(f8), ro(i8, 2),"
    " ro(i8, 2), ro(u1), f8, f8[:, ::1])"
)
def shortlist_candidates(
    found: NDArray,
    count: int,
    masses: NDArray,
    traits: NDArray,
    residues: NDArray,
    residue_mass: NDArray,
    n_terminal_shift: float,
    rules: NDArray,
    rule_shift: NDArray,
    combinations: NDArray,
    slots: NDArray,
    bins: NDArray,
    bins_per_da: float,
    shortlist: NDArray,
) -> tuple[float, float, float]:
    """Fill the shortlist. Returns the number of forms and decoys, and the mean and spread of their scores."""
    scale = bins_per_da * (1 << _FRACTION_BITS)  # masses are whole numbers of this unit from here on
    step = np.zeros(128, np.int64)
    for code in range(_A, _A + 26):
        step[code] = int(residue_mass[code] * scale) if residue_mass[code] > 0 else 0
    shift_at = np.zeros(MAX_PEPTIDE_LENGTH, np.int64)
    sites = np.empty(combinations.shape[1], np.int64)
    proton, n_terminus = int(PROTON * scale), int(n_terminal_shift * scale)
    for row in range(len(shortlist)):
        shortlist[row, QUICK_SCORE] = -np.inf
    forms, total, squares, to_beat = 0, 0.0, 0.0, -np.inf
    for row in range(count):
        entry, slot, start = found[row, _ENTRY], found[row, _SLOT], found[row, _START]
        length = traits[entry] >> LENGTH_SHIFT & 0xFF
        combination, isotope = slots[slot, SLOT_COMBINATION], slots[slot, SLOT_ISOTOPE]
        size = combinations[combination, 0]
        whole = int(
            (masses[entry] + slots[slot, SLOT_SHIFT] * MICRODALTON - isotope * CARBON_13 + PROTON) * scale
        )
        cost = prior_cost(length, size, isotope)
        form, sites[0] = 0, -1
        if size:
            form = _next_form(residues, start, length, rules, combinations, combination, sites, 0)
        while (form or not size) and forms < MAX_FORMS:
            for mod in range(size):
                shift_at[max(sites[mod] - 1, 0)] += int(
                    rule_shift[combinations[combination, mod + 1]] * scale
                )
            # A decoy's b ions are this sum less its target's, and likewise its y ions.
            ends = step[found[row, _FIRST]] + shift_at[0] - step[found[row, _LAST]] - shift_at[length - 1]
            b_mirror = whole - int(WATER * scale) + n_terminus + ends + proton
            b_ion, target, decoy = n_terminus + proton, 0, 0
            for at in range(np.uint64(length - 1)):
                b_ion += step[residues[np.uint64(start) + at]] + shift_at[at]
                decoy_b_ion = b_mirror - b_ion
                target += bins[b_ion >> _FRACTION_BITS & BINS - 1]
                target += bins[whole + proton - b_ion >> _FRACTION_BITS & BINS - 1]
                decoy += bins[decoy_b_ion >> _FRACTION_BITS & BINS - 1]
                decoy += bins[whole + proton - decoy_b_ion >> _FRACTION_BITS & BINS - 1]
            forms += 1
            total += target + decoy
            squares += target * target + decoy * decoy
            if max(target, decoy) / _STEPS_PER_WEIGHT - cost > to_beat:
                _shortlist_insert(shortlist, target / _STEPS_PER_WEIGHT - cost, entry, form, 0, isotope)
                if not traits[entry] & HAS_NO_DECOY:
                    _shortlist_insert(shortlist, decoy / _STEPS_PER_WEIGHT - cost, entry, form, 1, isotope)
                to_beat = shortlist[-1, QUICK_SCORE]
            if not size:
                break
            for mod in range(size):
                shift_at[max(sites[mod] - 1, 0)] = 0
            form = _next_form(residues, start, length, rules, combinations, combination, sites, size - 1)
    mean = total / max(2 * forms, 1)
    spread = math.sqrt(max(squares / max(2 * forms, 1) - mean**2, 0.0))
    return 2.0 * forms, mean / _STEPS_PER_WEIGHT, spread / _STEPS_PER_WEIGHT
