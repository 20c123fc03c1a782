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

from mzpilot.callbacks import Progress, no_progress, stage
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


def random_layers(widths: Sequence[int], rng: np.random.Generator) -> Layers:
    return [
        (rng.normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32), np.zeros(outputs, np.float32))
        for inputs, outputs in itertools.pairwise(widths)
    ]


def _fresh_layers(examples: Examples, hidden: Sequence[int], rng: np.random.Generator) -> Layers:
    layers = random_layers([examples.features.shape[1], *hidden, len(examples.blend)], rng)
    # A column that is always zero here never learns, and must not add noise once a peptide sets it.
    layers[0][0][~examples.features.any(axis=0)] = 0
    return layers


def steps_of(examples: Examples, recipe: Recipe) -> int:
    return recipe.epochs * int(np.clip(len(examples.features) // recipe.batch_rows, 1, len(examples.sizes)))


def shuffled_batches(
    examples: Examples, recipe: Recipe, rng: np.random.Generator
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """The groups of each step, and their rows."""
    starts = np.cumsum(examples.sizes) - examples.sizes
    for _ in range(recipe.epochs):
        for groups in np.array_split(
            rng.permutation(len(starts)), steps_of(examples, recipe) // recipe.epochs
        ):
            yield groups, spans(starts[groups], examples.sizes[groups])


class Learner:
    """A network in training. After its `steps`, `averaged` holds its mean weights over the last few."""

    def __init__(self, start: Layers, recipe: Recipe, steps: int) -> None:
        self._network, self._decay, self._steps, self._done = as_network(start), recipe.decay, steps, 0
        self._rates = {int(since * steps): share * recipe.rate for since, share in reversed(_RATE_STAGES)}
        self.averaged = [(np.zeros_like(weights), np.zeros_like(bias)) for weights, bias in self._layers]

    @property
    def _layers(self) -> Layers:
        return list(zip(self._network.coefs_, self._network.intercepts_, strict=True))

    def activations(self, inputs: Floats) -> list[Floats]:
        """The inputs, then what each layer gives."""
        *hidden, (last_weights, last_bias) = self._layers
        values = [inputs]
        for weights, bias in hidden:
            values.append(np.maximum(values[-1] @ weights + bias, 0))
        return [*values, values[-1] @ last_weights + last_bias]

    def input_gradient(self, activations: Sequence[Floats], gradient: Floats, columns: slice) -> Floats:
        """From the loss's gradient for the outputs to that for some of the inputs."""
        first, *later = self._network.coefs_
        for weights, values in zip(reversed(later), reversed(activations[1:-1]), strict=True):
            gradient = gradient @ weights.T * (values > 0)
        return gradient @ first[columns].T

    def step(self, activations: Sequence[Floats], gradient: Floats) -> None:
        network, inputs = self._network, activations[0]
        aim = (activations[-1] - gradient).astype(np.float32)
        network.batch_size = len(aim)
        if self._done in self._rates:
            _restart(network.set_params(learning_rate_init=self._rates[self._done]), inputs, aim)
        else:
            network.partial_fit(inputs, _flat(aim))
        for weights in network.coefs_:
            weights *= 1 - self._decay * network.learning_rate_init
        self._done += 1
        count = max(1, int(_AVERAGED_SHARE * self._steps))
        if self._done > self._steps - count:
            for (mean_weights, mean_bias), (weights, bias) in zip(self.averaged, self._layers, strict=True):
                mean_weights += weights / count
                mean_bias += bias / count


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
    width, steps = examples.features.shape[1], steps_of(examples, recipe)
    names = np.eye(examples.source.max() + 1, dtype=np.float32)
    names[0] = 0
    source_weights = np.zeros((len(names), len(start[0][1])), np.float32)
    learner = Learner([(np.vstack([start[0][0], source_weights]), start[0][1]), *start[1:]], recipe, steps)
    for step, (groups, rows) in enumerate(shuffled_batches(examples, recipe, rng)):
        sizes = examples.sizes[groups]
        named = names[examples.source[groups]] * (rng.random((len(groups), 1)) >= recipe.unnamed_share)
        inputs = np.hstack([examples.features[rows], np.repeat(named, sizes, axis=0)])
        activations = learner.activations(inputs)
        learner.step(activations, gradient(activations[-1], examples.targets[rows], sizes))
        progress(step + 1, steps)
    (weights, bias), *later = learner.averaged
    layers = _blended([(weights[:width], bias), *later], examples.blend)
    # Files hold half-precision weights. Rounding them here keeps scikit-learn and ONNX in agreement.
    return as_network([(weights.astype(np.float16), bias.astype(np.float16)) for weights, bias in layers])


@contextlib.contextmanager
def learning() -> Iterator[None]:
    """Wraps the steps of a `Learner`."""
    with (
        warnings.catch_warnings(),
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        # scikit-learn turns Ctrl-C into a warning, and would go on to the next step.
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
    starts = starts or [_fresh_layers(examples, recipe.hidden, rng) for _ in range(recipe.members)]
    with learning():
        return [
            _fit_member(examples, gradient, recipe, start, rng, stage(progress, at, at + 1, len(starts)))
            for at, start in enumerate(starts)
        ]
