"""Retention on a C18 column at low pH, on the iRT scale."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mzpilot.callbacks import Progress, no_progress
from mzpilot.chemistry.peptide import Peptide
from mzpilot.models import features
from mzpilot.models.base import PROBE, PeptideModel
from mzpilot.models.card import Features
from mzpilot.models.encoding import Encoded

# The network works in units of about one standard deviation.
IRT_CENTRE, IRT_UNIT = 50.0, 40.0


def retention_blocks(peptides: Sequence[Peptide]) -> features.Blocks:
    encoded = Encoded.from_peptides(peptides)
    return {
        **features.summary(encoded),
        "modifications": features.modification_counts(encoded),
        "end residues": features.one_hot(features.ends(encoded, 4, 4)),
        "end properties": features.PROPERTIES[features.ends(encoded, 14, 14)],
        "pairs": np.hstack([features.group_pairs(encoded, distance) for distance in (1, 2, 3, 4)]) / 2,
        "profiles": np.hstack([features.profile(encoded, values, 6) for values in features.PROPERTIES.T]) / 2,
    }


def retention_layout() -> Features:
    return features.layout("retention", 1, retention_blocks(PROBE))


def match_scale(values: NDArray, sample: NDArray, reference: NDArray) -> NDArray[np.float64]:
    """`values` on the scale of `reference`, given a `sample` of the same peptides on their own scale.

    Matching quantiles follows a bent gradient, keeps the order and is blind to a few wrong identifications.
    """
    tail = float(np.clip(8 / len(sample), 0.02, 0.2))  # no knot rests on a few peptides at either end
    levels = np.linspace(tail, 1 - tail, int(np.clip(len(sample) // 25, 2, 17)))
    knots, first = np.unique(np.quantile(sample, levels), return_index=True)
    images = np.quantile(reference, levels)[first]
    slope = np.ptp(images) / (np.ptp(knots) or 1)
    return np.interp(values, knots, images) + slope * (values - np.clip(values, knots[0], knots[-1]))


class RetentionModel(PeptideModel):
    kind = "retention"
    layouts: ClassVar = {"retention": retention_layout}

    def predict(self, peptides: Sequence[Peptide], progress: Progress = no_progress) -> NDArray[np.float64]:
        """Each peptide's iRT."""
        output = self._run(
            lambda rows: features.matrix(retention_blocks(peptides[rows])), len(peptides), 1, progress
        )
        return output[:, 0].astype(np.float64) * IRT_UNIT + IRT_CENTRE
