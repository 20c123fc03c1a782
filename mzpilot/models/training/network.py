"""Fitting scikit-learn's multilayer perceptron to losses that it does not offer.

The squared loss has the gradient `output - target`. So a step towards `output - gradient` is a step on any
loss whose gradient we can write down, and `partial_fit` does the rest.
"""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from mzpilot.callbacks import Progress, no_progress
from mzpilot.models.encoding import spans

Floats = NDArray[np.float32]
Layers = list[tuple[Floats, Floats]]  # weights and biases
Gradient = Callable[[Floats, Floats, NDArray[np.intp]], Floats]  # of outputs, targets and group sizes

# From this share of the steps on, this share of the rate.
_RATE_STAGES = ((0.0, 1.0), (0.6, 0.3), (0.85, 0.1))
_MAX_LOGIT = 30
_AVERAGED_SHARE = 0.15


@dataclass(frozen=True)
class Examples:
    """Rows in consecutive groups: a protein's peptides, a precursor's bonds, or one peptide alone."""

    features: Floats
    targets: Floats  # a column an output; NaN where nothing is known
    sizes: NDArray[np.intp]  # of each group
    source: NDArray[np.intp]  # each group's data set, counted from 0
    blend: Floats  # from the outputs that are trained, in rows, to those of the finished model


@dataclass(frozen=True)
class Recipe:
    hidden: tuple[int, ...]
    members: int
    epochs: int
    batch_rows: int = 512
    rate: float = 0.002
    decay: float = 0.1  # of the weights, as a multiple of the rate
    # The network is told each group's source, so that one lab's quirks need not pass for chemistry, and it
    # predicts as for the first source. This share of the other sources' groups is passed off as the first's.
    unnamed_share: float = 0.0


def ranking_gradient(outputs: Floats, targets: Floats, sizes: NDArray[np.intp]) -> Floats:
    """Listwise cross-entropy, -sum(target * log softmax(output)), over the known entries of each group."""
    starts, known = np.cumsum(sizes) - sizes, ~np.isnan(targets)

    def by_group(reduction: np.ufunc, values: Floats) -> Floats:
        return np.repeat(reduction.reduceat(reduction.reduce(values, axis=1), starts), sizes)[:, None]

    logits, targets = np.where(known, outputs, -np.inf), np.nan_to_num(targets)
    odds = np.exp(logits - by_group(np.maximum, logits))
    return (odds / by_group(np.add, odds) * by_group(np.add, targets) - targets).astype(np.float32)


def shared_ranking_gradient(outputs: Floats, targets: Floats, sizes: NDArray[np.intp]) -> Floats:
    """The same loss for each column apart, whose score is its own output plus the last, which all share."""
    starts, known = np.cumsum(sizes) - sizes, ~np.isnan(targets)
    logits, targets = outputs[:, :-1] + outputs[:, -1:], np.where(known, targets, 0)
    odds = known * np.exp(np.clip(logits, -_MAX_LOGIT, _MAX_LOGIT))
    scale = np.add.reduceat(targets, starts) / np.add.reduceat(odds, starts).clip(min=np.exp(-_MAX_LOGIT))
    own = odds * np.repeat(scale, sizes, axis=0) - targets
    return np.column_stack([own, own.sum(axis=1)]).astype(np.float32)


def robust_gradient(outputs: Floats, targets: Floats, sizes: NDArray[np.intp]) -> Floats:
    """Huber's loss, which is linear beyond 0.1, so that misidentified peptides pull little."""
    return np.clip((outputs - targets) * 10, -1, 1)


def as_network(layers: Layers) -> MLPRegressor:
    """A fitted network with these weights."""
    network = MLPRegressor(
        hidden_layer_sizes=[len(bias) for _, bias in layers[:-1]],
        alpha=0,
        shuffle=False,
        max_iter=1,
        random_state=0,
    )
    outputs = np.zeros((2, len(layers[-1][1])), np.float32)
    _restart(network, np.zeros((2, len(layers[0][0])), np.float32), outputs)
    network.coefs_ = [weights.astype(np.float32) for weights, _ in layers]
    network.intercepts_ = [bias.astype(np.float32) for _, bias in layers]
    return network.set_params(warm_start=True)


def _flat(targets: Floats) -> Floats:
    return targets[:, 0] if targets.shape[1] == 1 else targets


def _restart(network: MLPRegressor, inputs: Floats, targets: Floats) -> None:
    """One step with a new optimiser, which is how scikit-learn takes up a new learning rate."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        network.fit(inputs, _flat(targets))


def _random_layers(examples: Examples, hidden: Sequence[int], rng: np.random.Generator) -> Layers:
    widths = [examples.features.shape[1], *hidden, len(examples.blend)]
    layers = [
        (rng.normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32), np.zeros(outputs, np.float32))
        for inputs, outputs in itertools.pairwise(widths)
    ]
    # A column that is always zero here never learns, and must not add noise once a peptide sets it.
    layers[0][0][~examples.features.any(axis=0)] = 0
    return layers


def _batches(
    examples: Examples, recipe: Recipe, per_epoch: int, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats, NDArray[np.intp]]]:
    starts = np.cumsum(examples.sizes) - examples.sizes
    names = np.eye(examples.source.max() + 1, dtype=np.float32)
    names[0] = 0
    for _ in range(recipe.epochs):
        for groups in np.array_split(rng.permutation(len(starts)), per_epoch):
            sizes = examples.sizes[groups]
            rows = spans(starts[groups], sizes)
            named = names[examples.source[groups]] * (rng.random((len(groups), 1)) >= recipe.unnamed_share)
            inputs = np.hstack([examples.features[rows], np.repeat(named, sizes, axis=0)])
            yield inputs, examples.targets[rows], sizes


def _blended(layers: Layers, blend: NDArray) -> Layers:
    weights, bias = layers[-1]
    return [*layers[:-1], (weights @ blend, bias @ blend)]


def _fit_member(
    examples: Examples,
    gradient: Gradient,
    recipe: Recipe,
    start: Layers,
    rng: np.random.Generator,
    progress: Progress,
) -> MLPRegressor:
    width = examples.features.shape[1]
    source_weights = np.zeros((examples.source.max() + 1, len(start[0][1])), np.float32)
    network = as_network([(np.vstack([start[0][0], source_weights]), start[0][1]), *start[1:]])
    per_epoch = int(np.clip(len(examples.features) // recipe.batch_rows, 1, len(examples.sizes)))
    steps = recipe.epochs * per_epoch
    rates = {int(since * steps): share * recipe.rate for since, share in reversed(_RATE_STAGES)}
    averaged = max(1, int(_AVERAGED_SHARE * steps))
    means = [np.zeros_like(values) for values in network.coefs_ + network.intercepts_]
    for step, (inputs, targets, sizes) in enumerate(_batches(examples, recipe, per_epoch, rng)):
        outputs = network.predict(inputs).reshape(len(inputs), -1)
        aim = (outputs - gradient(outputs, targets, sizes)).astype(np.float32)
        network.batch_size = len(inputs)
        if step in rates:
            _restart(network.set_params(learning_rate_init=rates[step]), inputs, aim)
        else:
            network.partial_fit(inputs, _flat(aim))
        for weights in network.coefs_:
            weights *= 1 - recipe.decay * network.learning_rate_init
        if step >= steps - averaged:
            for mean, values in zip(means, network.coefs_ + network.intercepts_, strict=True):
                mean += values / averaged
        progress(step + 1, steps)
    means[0] = means[0][:width]
    layers = _blended(list(zip(means[: len(start)], means[len(start) :], strict=True)), examples.blend)
    # Files hold half-precision weights. Rounding them here keeps scikit-learn and ONNX in agreement.
    return as_network([(weights.astype(np.float16), bias.astype(np.float16)) for weights, bias in layers])


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """scikit-learn turns Ctrl-C into a warning, and would go on to the next step."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Training interrupted", UserWarning)
        try:
            yield
        except UserWarning:
            raise KeyboardInterrupt from None


def fit_networks(
    examples: Examples,
    gradient: Gradient,
    recipe: Recipe,
    seed: int,
    starts: Sequence[Layers] = (),
    progress: Progress = no_progress,
) -> list[MLPRegressor]:
    """An ensemble whose outputs are to be averaged: new networks, or those of `starts` trained further."""
    rng = np.random.default_rng(seed)
    starts = [_blended(start, np.linalg.pinv(examples.blend)) for start in starts]
    starts = starts or [_random_layers(examples, recipe.hidden, rng) for _ in range(recipe.members)]
    members: list[MLPRegressor] = []

    def overall(done: int, steps: int) -> None:
        progress(len(members) * steps + done, len(starts) * steps)

    with _interruptible(), sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        for start in starts:
            members.append(_fit_member(examples, gradient, recipe, start, rng, overall))
    return members
