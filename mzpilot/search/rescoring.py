"""Learning, within a run, what tells a right match from a wrong one.

Matches are split three ways by index entry, so a peptide and its decoy stay together. Each third is scored
by a model fitted to the other two. Nothing here is random.
"""

import numpy as np
from numpy.typing import NDArray

from mzpilot.search import matching as m
from mzpilot.search.fdr import ACCEPTED_Q, q_values

_FOLDS = 3
_ROUNDS = 3
_MIN_CONFIDENT = 100
_MIN_DECOYS = 30
_MAX_TRAINING = 20_000
_RIDGE = 3.0


def plain_score(matches: NDArray[np.float64]) -> NDArray[np.float64]:
    """A fixed score, for runs with too little to learn from: the match, its lead and the field's size."""
    lead = matches[:, m.SCORE] - matches[:, m.RUNNER_UP_SCORE]
    return 0.5 * (matches[:, m.SCORE] + lead) - np.log1p(matches[:, m.CANDIDATES])


def _features(matches: NDArray[np.float64]) -> NDArray[np.float64]:
    column = matches.T
    lead = column[m.SCORE] - column[m.RUNNER_UP_SCORE]
    bonds = column[m.LENGTH] - 1
    return np.column_stack(
        [
            column[m.SCORE],
            np.arcsinh(column[m.SCORE] / 10),
            lead,
            np.log1p(lead.clip(0)),
            column[m.SURPRISE],
            np.log1p(column[m.CANDIDATES]),
            np.log(column[m.LENGTH]),
            column[m.MISSED_CLEAVAGES],
            column[m.VARIABLE_MODS],
            column[m.CHARGE] == 2,
            column[m.CHARGE] >= 4,
            column[m.ISOTOPE] == 1,
            column[m.ISOTOPE] != 0,
            column[m.B_WEIGHT],
            column[m.Y_WEIGHT],
            column[m.B_COUNT] / bonds,
            column[m.Y_COUNT] / bonds,
            column[m.PAIRS],
            column[m.LONGEST_LADDER],
            np.sqrt(column[m.EXPLAINED]),
            column[m.TALL_EXPLAINED],
            column[m.FRAGMENT_MISFIT],
            np.sqrt(column[m.SATELLITES]),
        ]
    )


def _surprise(residual: NDArray[np.float64], confident: NDArray[np.intp]) -> NDArray[np.float64]:
    """How far each residual lies from those of confident matches, on a heavy-tailed scale."""
    centred = residual - np.median(residual[confident])
    return np.log1p((centred / (2 * np.median(np.abs(centred[confident])) + 1e-9)) ** 2)


def _retention_residual(
    rt_min: NDArray[np.float64], covariates: NDArray, confident: NDArray[np.intp]
) -> NDArray[np.float64]:
    design = np.column_stack([np.ones(len(rt_min)), covariates])
    known, weights = design[confident], np.ones(len(confident))
    for _ in range(3):  # reweighted, since abundant peptides tail and carry over
        weighted = known.T * weights
        slopes = np.linalg.solve(
            weighted @ known + 0.01 * np.eye(design.shape[1]), weighted @ rt_min[confident]
        )
        weights = np.exp(-_surprise(rt_min[confident] - known @ slopes, np.arange(len(confident))) / 2)
    return rt_min - design @ slopes


def _logistic_slopes(features: NDArray[np.float64], is_right: NDArray[np.bool_]) -> NDArray[np.float64]:
    slopes, penalty = np.zeros(features.shape[1]), _RIDGE * np.eye(features.shape[1])
    for _ in range(25):
        fitted = 0.5 + 0.5 * np.tanh(features @ slopes / 2)
        curvature = (features.T * (fitted * (1 - fitted))) @ features + penalty
        step = np.linalg.solve(curvature, features.T @ (is_right - fitted) - penalty @ slopes)
        slopes += step
        if np.abs(step).max() < 1e-3:
            break
    return slopes


def can_learn(matches: NDArray[np.float64]) -> bool:
    """False where `rescore` is sure to keep the plain score, so that its features need not be computed."""
    decoys = matches[:, m.IS_DECOY].sum()
    return decoys >= _MIN_DECOYS and len(matches) - decoys >= _MIN_CONFIDENT


def rescore(
    matches: NDArray[np.float64],
    rt_min: NDArray[np.float64],
    retention_covariates: NDArray,
    more_features: NDArray[np.float64],
) -> tuple[NDArray[np.float64], bool]:
    """A score for each match, and whether it was learned. `rt_min` is NaN where unknown."""
    plain, is_decoy = plain_score(matches), matches[:, m.IS_DECOY] > 0
    fold = matches[:, m.ENTRY].astype(np.int64) % _FOLDS
    base, learned = np.column_stack([_features(matches), more_features]), np.empty(len(matches))
    for held_out in range(_FOLDS):
        training = np.flatnonzero(fold != held_out)
        training = training[:: len(training) // _MAX_TRAINING + 1]
        score = plain
        for _ in range(_ROUNDS):
            confident = training[
                ~is_decoy[training] & (q_values(score[training], is_decoy[training]) <= 2 * ACCEPTED_Q)
            ]
            decoys = training[is_decoy[training]]
            if len(confident) < _MIN_CONFIDENT or len(decoys) < _MIN_DECOYS:
                return plain, False
            extra = [_surprise(matches[:, m.RELATIVE_PPM], confident), np.abs(matches[:, m.RELATIVE_PPM])]
            if np.isfinite(rt_min).all() and np.ptp(rt_min):
                extra.append(
                    _surprise(_retention_residual(rt_min, retention_covariates, confident), confident)
                )
            features = np.column_stack([base, *extra])
            features = (features - features[training].mean(0)) / (features[training].std(0) + 1e-9)
            features = np.column_stack([features, np.ones(len(features))])
            examples = np.concatenate([confident, decoys])
            score = features @ _logistic_slopes(features[examples], ~is_decoy[examples])
        learned[fold == held_out] = score[fold == held_out]
    return learned, True
