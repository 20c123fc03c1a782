"""Learning motifs: a layer over residues, trained together with a network over peptides that it feeds."""

import numpy as np
import polars as pl

from mzpilot.callbacks import Progress, no_progress, stage
from mzpilot.models.encoding import Encoded
from mzpilot.models.motifs import MOTIFS, WINDOW, WINDOW_COLUMNS, strengths, windows
from mzpilot.models.training.network import (
    Examples,
    Floats,
    Gradient,
    Learner,
    Recipe,
    learning,
    random_layers,
    shuffled_batches,
    steps_of,
)

ROUNDS = 2  # motifs that are learned apart differ more than those learned at once
_GAIN = np.float32(1 / 8)  # brings a sum over residues to the size of the other features
_SAMPLE_PEPTIDES = 20_000


def _fit_round(
    examples: Examples,
    sequences: pl.Series,
    gradient: Gradient,
    recipe: Recipe,
    rng: np.random.Generator,
    progress: Progress,
) -> Floats:
    """Weights for one round's motifs. The network that they were learned with is thrown away."""
    count, steps = MOTIFS // ROUNDS, steps_of(examples, recipe)
    first = rng.normal(0, WINDOW**-0.5, (WINDOW_COLUMNS, count)).astype(np.float32)
    widths = [examples.features.shape[1] + count, *recipe.hidden, len(examples.blend)]
    layer = Learner([(first, np.zeros(count, np.float32))], recipe, steps)
    network = Learner(random_layers(widths, rng), recipe, steps)
    for step, (groups, rows) in enumerate(shuffled_batches(examples, recipe, rng)):
        peptides = Encoded.from_sequences(sequences.gather(rows).to_list())
        seen, matches = layer.activations(windows(peptides))
        activations = network.activations(
            np.hstack([examples.features[rows], _GAIN * strengths(peptides, matches)])
        )
        slopes = gradient(activations[-1], examples.targets[rows], examples.sizes[groups])
        by_strength = _GAIN * network.input_gradient(activations, slopes, slice(-count, None))
        network.step(activations, slopes)
        layer.step([seen, matches], by_strength[peptides.owner] * (matches > 0))
        progress(step + 1, steps)
    [(weights, bias)] = layer.averaged
    return weights + bias / np.float32(WINDOW)  # every window takes that many rows


def fit_motifs(
    examples: Examples,
    sequences: pl.Series,
    gradient: Gradient,
    recipe: Recipe,
    seed: int,
    progress: Progress = no_progress,
) -> Floats:
    """What `motif_features` takes. `sequences` has the peptide of each row of `examples`."""
    rng = np.random.default_rng([seed, 1])
    with learning():
        rounds = [
            _fit_round(examples, sequences, gradient, recipe, rng, stage(progress, at, at + 1, ROUNDS))
            for at in range(ROUNDS)
        ]
    weights = np.hstack(rounds)
    sample = Encoded.from_sequences(sequences.gather_every(1 + len(sequences) // _SAMPLE_PEPTIDES).to_list())
    usual = strengths(sample, windows(sample) @ weights)
    return np.vstack([weights, usual.mean(axis=0)]) / (2 * usual.std(axis=0).mean())
