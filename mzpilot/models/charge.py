"""The precursor charge at which a peptide gives most signal in electrospray."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mzpilot.callbacks import Progress, no_progress
from mzpilot.chemistry.peptide import Peptide
from mzpilot.errors import UserError
from mzpilot.models import features
from mzpilot.models.base import PROBE, PeptideModel
from mzpilot.models.card import Features
from mzpilot.models.encoding import Encoded

CHARGES = (2, 3, 4)


def charge_blocks(peptides: Sequence[Peptide]) -> features.Blocks:
    encoded = Encoded.from_peptides(peptides)
    sites = [features.indicator(letters) for letters in ("H", "KR", "DE", "P")]
    return {
        **features.summary(encoded),
        "mass": features.ramps(encoded.total(encoded.mass), np.arange(800, 3600, 200)),
        "modifications": features.modification_counts(encoded),
        "end residues": features.one_hot(features.ends(encoded, 3, 3)),
        "end properties": features.PROPERTIES[features.ends(encoded, 6, 6)],
        "profiles": np.hstack([features.profile(encoded, values, 5) for values in sites]) / 2,
    }


def charge_layout() -> Features:
    return features.layout("charge", 2, charge_blocks(PROBE))


def best_charges(probabilities: NDArray[np.float64], max_charge: int) -> NDArray[np.int64]:
    if max_charge not in CHARGES:
        raise UserError(f"The highest charge must be from {CHARGES[0]} to {CHARGES[-1]}, not {max_charge}.")
    return np.array(CHARGES)[probabilities[:, : CHARGES.index(max_charge) + 1].argmax(axis=1)]


class ChargeModel(PeptideModel):
    kind = "charge"
    layouts: ClassVar = {"charge": charge_layout}

    def probabilities(
        self, peptides: Sequence[Peptide], progress: Progress = no_progress
    ) -> NDArray[np.float64]:
        """A row a peptide and a column for each of `CHARGES`. Rows sum to 1."""
        logits = self._run(
            lambda rows: features.matrix(charge_blocks(peptides[rows])), len(peptides), len(CHARGES), progress
        )
        odds = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(
        self, peptides: Sequence[Peptide], max_charge: int = 3, progress: Progress = no_progress
    ) -> NDArray[np.int64]:
        """Each peptide's best charge from 2 to `max_charge`. Targeted assays seldom go above 3."""
        return best_charges(self.probabilities(peptides, progress), max_charge)
