"""Which proteins are likely transmembrane, for assay design: they digest and recover poorly."""

import functools
from collections.abc import Sequence

import numpy as np

from mzpilot.domain.proteome import Proteome
from mzpilot.models.classes.calls import classify
from mzpilot.models.classes.digests import select
from mzpilot.models.classes.model import ClassModel
from mzpilot.models.classes.subjects import from_sequences

_PRIOR = {"transmembrane": 0.25}  # about their share of a proteome
_LIKELY = 0.7
_shipped = functools.cache(ClassModel.shipped)


def likely_transmembrane(proteome: Proteome, proteins: Sequence[int]) -> list[bool]:
    """For each of these proteins. One that is too short to classify is not marked."""
    if not proteins:
        return []
    model = _shipped("transmembrane")
    return [
        is_likely
        for subjects in from_sequences(select(proteome, np.array(proteins)), model.best_proteases)
        for is_likely in classify(model, subjects, _PRIOR)["p_transmembrane"].fill_null(0) >= _LIKELY
    ]
