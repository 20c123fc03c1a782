"""Logistic regression by Newton's method, 16 fits at a time.

A design matrix here is "signed": a column of ones and the standardised proteins, with controls' rows negated.
Every row's loss is then log(1 + exp(-row . b)). The last row is all zeros, and pads any list of rows.
"""

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mzpilot.kernels import kernel
from mzpilot.models.panel.lanes import (
    LANES,
    Lanes,
    filled,
    if_less,
    largest,
    load,
    multiply_add,
    store,
    times_power_of_two,
    zero_lanes,
)

Singles = NDArray[np.float32]
Rows = NDArray[np.int32]

ROW_BLOCK = 4  # lists of rows are padded to a multiple of this
_MAX_STEPS = 60
_MAX_STEP = 3.0
_STALE_STEP = 0.15  # after a longer step, or one that shrank too little, the Hessian is computed anew
_SLOW_SHRINKING = 0.3
_ROUNDER = 1.5 * 2**23  # adding it leaves a float32's nearest integer in the lowest bits
_LOG2_E = 1.4426950408889634


@register_jitable
def _residual(logit: Lanes) -> Lanes:
    """1 / (1 + exp(logit)), to about 1e-7."""
    power = logit * _LOG2_E
    power = if_less(power, 40.0, power, 40.0)
    power = if_less(-40.0, power, power, -40.0)
    whole = power + _ROUNDER
    part = power - (whole - _ROUNDER)
    series = multiply_add(part, 1.3400432e-3, 9.6760367e-3)  # 2 ** part, from -0.5 to 0.5
    series = multiply_add(multiply_add(series, part, 5.5503272e-2), part, 0.24022107)
    series = multiply_add(multiply_add(series, part, 0.69314718), part, 1.0000001)
    return 1.0 / (times_power_of_two(series, whole) + 1.0)


@kernel("void(f4[::1], ro(i4), f4[::1], f4[::1], f4[::1], b1, f4)")
def _accumulate(
    x: Singles,
    rows: Rows,
    beta: Singles,
    gradient: Singles,
    hessian: Singles,
    with_hessian: bool,
    sign: float,
) -> None:
    """Add these rows' terms to the log-likelihood's gradient and, if asked, to the Hessian's lower half."""
    width = len(beta) // LANES
    for at in range(0, len(rows), ROW_BLOCK):
        p, q, r, s = rows[at] * width, rows[at + 1] * width, rows[at + 2] * width, rows[at + 3] * width
        a = b = c = d = filled(0.0)
        for j in range(width):
            weight = load(beta, j)
            a, b = multiply_add(load(x, p + j), weight, a), multiply_add(load(x, q + j), weight, b)
            c, d = multiply_add(load(x, r + j), weight, c), multiply_add(load(x, s + j), weight, d)
        a, b, c, d = _residual(a) * sign, _residual(b) * sign, _residual(c) * sign, _residual(d) * sign
        for j in range(width):
            total = multiply_add(load(x, p + j), a, multiply_add(load(x, q + j), b, load(gradient, j)))
            store(gradient, j, multiply_add(load(x, r + j), c, multiply_add(load(x, s + j), d, total)))
        if not with_hessian:
            continue
        a, b, c, d = a - a * a * sign, b - b * b * sign, c - c * c * sign, d - d * d * sign
        for j in range(width):
            e, f, g, h = a * load(x, p + j), b * load(x, q + j), c * load(x, r + j), d * load(x, s + j)
            for k in range(j + 1):
                cell = j * width + k
                total = multiply_add(load(x, p + k), e, multiply_add(load(x, q + k), f, load(hessian, cell)))
                store(hessian, cell, multiply_add(load(x, r + k), g, multiply_add(load(x, s + k), h, total)))


@register_jitable
def _factorise(hessian: Singles, width: int, ridge: float) -> None:
    """L D L' in place, with the ridge on all but the intercept: 1 / D on the diagonal, and L' above it."""
    for j in range(width):
        pivot = load(hessian, j * width + j) + (ridge if j else 0.0)
        inverse = 1.0 / if_less(pivot, 1e-6, 1e-6, pivot)
        store(hessian, j * width + j, inverse)
        for row in range(j + 1, width):
            store(hessian, j * width + row, load(hessian, row * width + j) * inverse)
            factor = 0.0 - load(hessian, row * width + j)
            for k in range(j + 1, row + 1):
                cell = row * width + k
                store(hessian, cell, multiply_add(factor, load(hessian, j * width + k), load(hessian, cell)))


@register_jitable
def _substitute(factors: Singles, gradient: Singles, step: Singles, width: int) -> None:
    for j in range(width):
        total = filled(0.0)
        for k in range(j):
            total = multiply_add(load(factors, k * width + j), load(step, k), total)
        store(step, j, load(gradient, j) - total)
    for j in range(width - 1, -1, -1):
        total = filled(0.0)
        for k in range(width - 1, j, -1):
            total = multiply_add(load(factors, j * width + k), load(step, k), total)
        store(step, j, load(step, j) * load(factors, j * width + j) - total)


@register_jitable
def _fill(array: Singles, value: float) -> None:
    for at in range(len(array) // LANES):
        store(array, at, value)


@register_jitable
def _copy(source: Singles, target: Singles) -> None:
    for at in range(len(target) // LANES):
        store(target, at, load(source, at))


@kernel("b1(f4[::1], ro(i4), f4[::1], f4[::1], f4[::1], f4[::1], f4[::1], f4, f4, b1)")
def _converge(
    x: Singles,
    rows: Rows,
    beta: Singles,
    gradient: Singles,
    hessian: Singles,
    step: Singles,
    taken: Singles,
    ridge: float,
    tolerance: float,
    is_primed: bool,
) -> bool:
    """Move `beta` until no lane's step exceeds `tolerance`. If primed, the first derivatives are given."""
    width = len(beta) // LANES
    is_stale, previous, promised = True, np.inf, filled(0.0)
    _fill(taken, 0.0)
    for count in range(_MAX_STEPS):
        if count or not is_primed:
            _fill(gradient, 0.0)
            if is_stale:
                _fill(hessian, 0.0)
            _accumulate(x, rows, beta, gradient, hessian, is_stale, 1.0)
        if is_stale:
            _factorise(hessian, width, ridge)
        for j in range(1, width):
            store(gradient, j, multiply_add(load(beta, j), -ridge, load(gradient, j)))
        _substitute(hessian, gradient, step, width)
        slope = size = filled(0.0)
        for j in range(width):
            move = load(step, j)
            slope = multiply_add(load(gradient, j), load(taken, j), slope)
            move = if_less(move, 0.0, 0.0 - move, move)
            size = if_less(size, move, move, size)
        # A lane whose last step ended on a steep downward slope takes half of that step back.
        overshot, scale = promised * -0.7, if_less(size, _MAX_STEP, 1.0, _MAX_STEP / size)
        promised = filled(0.0)
        for j in range(width):
            move = if_less(slope, overshot, load(taken, j) * -0.5, load(step, j) * scale)
            promised = multiply_add(load(gradient, j), move, promised)
            store(taken, j, move)
            store(beta, j, load(beta, j) + move)
        longest = largest(size)
        if longest < tolerance and (is_stale or longest < _SLOW_SHRINKING * previous):
            return True
        is_stale, previous = longest > min(_STALE_STEP, _SLOW_SHRINKING * previous), longest
    return False


@register_jitable
def _partial_auc(
    x: Singles, held: Rows, cases: int, count: int, beta: Singles, scores: Singles, share: float
) -> Lanes:
    """The held-out rows' area under the ROC curve in the last `share` of sensitivity. Cases come first."""
    width = len(beta) // LANES
    for at in range(count):
        total = filled(0.0)
        for j in range(width):
            total = multiply_add(load(x, held[at] * width + j), load(beta, j), total)
        store(scores, at, total if at < cases else 0.0 - total)
    area = filled(0.0)
    for case in range(cases):
        score, rank, beaten = load(scores, case), filled(0.0), filled(0.0)
        for other in range(case):
            rank = rank + if_less(score, load(scores, other), 0.0, 1.0)
        for other in range(case + 1, cases):
            rank = rank + if_less(load(scores, other), score, 1.0, 0.0)
        for other in range(cases, count):
            control = load(scores, other)
            beaten = beaten + if_less(control, score, 1.0, if_less(score, control, 0.0, 0.5))
        within = share * cases - rank
        area = multiply_add(if_less(within, 0.0, 0.0, if_less(within, 1.0, within, 1.0)), beaten, area)
    return area / (cases * (count - cases))


@kernel(
    "i8(ro(f4, 2), ro(i4, 2), ro(i4), ro(i4, 2), ro(i4, 2), ro(i4, 2), f4, f4, f4, f4[::1], f4[:, :, ::1])"
)
def cross_validate_panels(
    signed: Singles,
    panels: Rows,
    every_row: Rows,
    training: Rows,
    held: Rows,
    counts: Rows,
    ridge: float,
    tolerance: float,
    share: float,
    areas: Singles,
    coefficients: Singles,
) -> int:
    """Fit each panel (columns of `signed`, the intercept first) to each split, and average its partial AUCs.

    A lane is a panel. `counts` has each split's held-out cases, and all its held-out rows. `coefficients` is
    filled unless it is empty. Returns how many batches of fits did not converge.
    """
    height, width, failures = len(signed), panels.shape[1], 0
    x, scores = zero_lanes(height * width), zero_lanes(held.shape[1])
    whole_beta, whole_gradient, whole_hessian = (
        zero_lanes(width),
        zero_lanes(width),
        zero_lanes(width * width),
    )
    beta, gradient, hessian = zero_lanes(width), zero_lanes(width), zero_lanes(width * width)
    step, taken = zero_lanes(width), zero_lanes(width)
    for first in range(0, len(panels), LANES):
        used = min(LANES, len(panels) - first)
        for row in range(height):
            for j in range(width):
                for lane in range(LANES):
                    x[(row * width + j) * LANES + lane] = signed[row, panels[first + min(lane, used - 1), j]]
        for whole in (whole_beta, whole_gradient, whole_hessian):
            _fill(whole, 0.0)
        _converge(x, every_row, whole_beta, gradient, hessian, step, taken, ridge, tolerance, False)
        _accumulate(x, every_row, whole_beta, whole_gradient, whole_hessian, True, 1.0)
        total = filled(0.0)
        for split in range(len(training)):
            # A split starts from the fit to all rows, whose derivatives lack only the held-out rows' terms.
            _copy(whole_beta, beta)
            _copy(whole_gradient, gradient)
            _copy(whole_hessian, hessian)
            _accumulate(x, held[split], beta, gradient, hessian, True, -1.0)
            failures += not _converge(
                x, training[split], beta, gradient, hessian, step, taken, ridge, tolerance, True
            )
            total = total + _partial_auc(
                x, held[split], counts[split, 0], counts[split, 1], beta, scores, share
            )
            for lane in range(used if len(coefficients) else 0):
                for j in range(width):
                    coefficients[first + lane, split, j] = beta[j * LANES + lane]
        store(scores, 0, total / len(training))
        for lane in range(used):
            areas[first + lane] = scores[lane]
    return failures


@kernel("void(ro(f4, 2), ro(i4, 2), ro(f4), f4, f4, f4[:, ::1])")
def fit_row_sets(
    signed: Singles, row_sets: Rows, start: Singles, ridge: float, tolerance: float, coefficients: Singles
) -> None:
    """Fit all columns of `signed` to each list of rows, in which a row may repeat. A lane is a list."""
    height, width = row_sets.shape[1], signed.shape[1]
    x, rows, hessian = zero_lanes(height * width), np.empty(height, np.int32), zero_lanes(width * width)
    beta, gradient, step, taken = zero_lanes(width), zero_lanes(width), zero_lanes(width), zero_lanes(width)
    for first in range(0, len(row_sets), LANES):
        used = min(LANES, len(row_sets) - first)
        for row in range(height):
            rows[row] = row
            for lane in range(LANES):
                source = row_sets[first + min(lane, used - 1), row]
                for j in range(width):
                    x[(row * width + j) * LANES + lane] = signed[source, j]
        for j in range(width):
            store(beta, j, start[j])
        _converge(x, rows, beta, gradient, hessian, step, taken, ridge, tolerance, False)
        for lane in range(used):
            for j in range(width):
                coefficients[first + lane, j] = beta[j * LANES + lane]
