"""Made-up proteins."""

import numpy as np

from mzpilot.chemistry.masses import STANDARD_RESIDUES
from mzpilot.domain.proteome import Proteome
from mzpilot.simulation.seeds import stream

# Roughly as in vertebrate proteins, in the order of STANDARD_RESIDUES.
_RESIDUE_PERCENT = np.array(
    [7.4, 1.8, 5.1, 7.0, 3.7, 6.7, 2.4, 4.9, 6.0, 9.8, 2.2, 3.8, 5.4, 4.5, 5.5, 7.6, 5.3, 6.5, 1.2, 2.8]
)
_MEDIAN_LENGTH = 380


def generate_proteome(n_proteins: int, seed: int, prefix: str = "SIM") -> Proteome:
    """Random sequences of natural composition and length, named SIM00001 and so on."""
    lengths = stream(seed, prefix, "lengths").lognormal(np.log(_MEDIAN_LENGTH), 0.5, n_proteins)
    offsets = np.concatenate([[0], np.cumsum(lengths.clip(60, 3000).astype(np.int64))])
    codes = np.frombuffer(STANDARD_RESIDUES.encode(), np.uint8)
    shares = _RESIDUE_PERCENT / _RESIDUE_PERCENT.sum()
    residues = stream(seed, prefix, "residues").choice(codes, offsets[-1], p=shares)
    residues[offsets[:-1]] = ord("M")
    headers = tuple(f"{prefix}{number:05d} Simulated protein {number}" for number in range(1, n_proteins + 1))
    return Proteome(headers, residues, offsets)
