"""How precise a reporter peak is, given its signal. Learned from PSMs of one protein that disagree."""

from dataclasses import dataclass

import numpy as np

from mzpilot.quant.composition import Floats

_STEPS = 25
_MAX_SQUARED_ERROR = 9.0  # in variances; wrong identifications must not set the error of all
_PRIOR_SIGNALS = np.geomspace(3, 1000, 12)


@dataclass(frozen=True)
class Noise:
    """The squared relative error is `counting / signal + drifting / sqrt(signal) + peptide`.

    Counting ions gives the first term. The second takes up signals that are only loosely tied to ion counts.
    The last is shared by the PSMs of a peptide, so repeats do not average it out.
    """

    counting: float = 0.4
    drifting: float = 0.02
    peptide: float = 0.05**2

    def of_scan(self, signal: Floats) -> Floats:
        return self.counting / signal + self.drifting / np.sqrt(signal)


def learn_noise(signal: Floats, squared_error: Floats) -> Noise:
    """Maximum likelihood for the three terms. A few points from the defaults steady a small sample."""
    default = Noise()
    signal = np.concatenate([signal, _PRIOR_SIGNALS])
    squared_error = np.concatenate([squared_error, default.of_scan(_PRIOR_SIGNALS) + default.peptide])
    basis = np.stack([1 / signal, signal**-0.5, np.ones(len(signal))])
    terms = np.array([default.counting, default.drifting, default.peptide])
    for _ in range(_STEPS):
        variance = terms @ basis
        ratio = np.minimum(squared_error / variance, _MAX_SQUARED_ERROR)
        terms *= (basis @ (ratio / variance)) / (basis @ (1 / variance))
    return Noise(*terms.tolist())
