"""False discovery rates by target-decoy competition."""

import numpy as np
from numpy.typing import NDArray

ACCEPTED_Q = 0.01
_TAIL_DECOYS = 20
_MIN_TAIL_DECOYS = 3
_TAIL_CAUTION = 2.0  # wrong matches to near relatives make the tail heavier than its start suggests


def q_values(
    score: NDArray[np.floating], is_decoy: NDArray[np.bool_], null_scores: NDArray[np.floating] | None = None
) -> NDArray[np.float64]:
    """For each item, the least (decoys + 1) / targets over the thresholds that accept it. Ties share a value.

    The 1 stands for the decoy that was about to come. Above the best decoy it fades as the decoys' own tail
    does, since otherwise fewer than 100 matches could never pass 1%, however good they are.
    `null_scores` give that tail where most decoys have dropped out, as they do among a few proteins.
    """
    order = np.argsort(-score)
    descending = score[order]
    accepted = (-descending).searchsorted(-descending, side="right")
    decoys = np.cumsum(is_decoy[order])[accepted - 1]
    null = -np.sort(-(score[is_decoy] if null_scores is None else null_scores))
    rate = (decoys + _next_decoy(descending, null)) / np.maximum(accepted - decoys, 1)
    q = np.empty(len(score))
    q[order] = np.minimum.accumulate(rate[::-1])[::-1].clip(max=1)
    return q


def _next_decoy(threshold: NDArray[np.floating], decoys_descending: NDArray[np.floating]) -> NDArray | float:
    tail = decoys_descending[: _TAIL_DECOYS + 1]
    excess = float((tail - tail[-1:]).sum())
    if len(tail) <= _MIN_TAIL_DECOYS or not excess:
        return 1.0
    # The survival function of an exponential tail whose scale is known only from these few decoys.
    return (1 + (threshold - tail[0]).clip(0) / (_TAIL_CAUTION * excess)) ** -(len(tail) - 1.0)


def q_by_count(peptides: NDArray[np.integer], accepted_decoys: int) -> NDArray[np.float64]:
    """For each protein, a bound on the error rate among those with at least as many accepted peptides.

    Wrong peptides are a Poisson count X with the decoys' mean, and at worst make X / k wrong proteins of k
    peptides each. This decides where there are too few decoys to show a tail, as for a purified protein.
    """
    levels, level_of, proteins = np.unique(peptides, return_inverse=True, return_counts=True)
    expected = accepted_decoys + 1.0
    fewer = np.maximum(levels - 1, expected)
    chernoff = np.exp(fewer - expected - fewer * np.log(fewer / expected))  # bounds P(X >= k - 1)
    rate = expected * chernoff / levels / np.cumsum(proteins[::-1])[::-1]
    return np.minimum.accumulate(rate).clip(max=1)[level_of]
