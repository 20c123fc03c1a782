"""Training a class model, by the robust method or the paper's, and marking it on proteins held out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import log_softmax

from mzpilot.callbacks import Progress, no_progress
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.models.card import Card
from mzpilot.models.classes import stepwise
from mzpilot.models.classes.digests import Floats
from mzpilot.models.classes.examples import TEST, Labelled, drawn_digests
from mzpilot.models.classes.features import Singles, class_features, class_layout
from mzpilot.models.classes.model import KIND, SEPARATOR, ClassModel, Digests, equation_name, softmax
from mzpilot.models.classes.paper import PAPER_PROTEASES, k_table, paper_layout
from mzpilot.models.classes.scoring import Answers, robust_answers
from mzpilot.models.training.export import export
from mzpilot.models.training.network import (
    Examples,
    Layers,
    Recipe,
    as_network,
    fit_networks,
    ranking_gradient,
)

MIN_A_CLASS = 20
_RECIPE = Recipe((40, 20), members=1, epochs=3, batch_rows=256, rate=0.003, decay=5.0, unnamed_share=0.25)
_EXAMPLES = {True: 18_000, False: 36_000}  # complete digests, and peak lists
_MOST_A_PROTEIN = 60  # examples
_BATCH = 6000  # examples simulated at a time, which keeps memory flat

Trained = tuple[ClassModel, dict[str, Answers]]


@dataclass(frozen=True, eq=False)
class FoldNetworks:
    """A network for each fold, which has not seen that fold. For test proteins they answer together."""

    members: Sequence[Layers]
    folds: Sequence[int]

    def logits(self, features: Singles, fold: NDArray[np.intp]) -> Floats:
        total = np.zeros((len(features), len(self.members[0][-1][1])))
        for own, layers in zip(self.folds, self.members, strict=True):
            rows = np.flatnonzero((fold == own) | (fold == TEST))
            values = features[rows]
            for weights, bias in layers[:-1]:
                values = np.maximum(values @ weights + bias, 0)
            total[rows] += values @ layers[-1][0] + layers[-1][1]
        return total / np.where(fold == TEST, len(self.members), 1)[:, None]

    def probabilities(self, digests: Digests, is_complete: bool, fold: NDArray[np.intp]) -> Floats:
        blocks = np.hsplit(self.logits(class_features(digests, is_complete), fold), 2)
        return softmax(blocks[not is_complete])


def training_folds(data: Labelled) -> list[int]:
    """The folds to learn from. Data that are too few, or leave a class out of a fit, are refused."""
    is_known, folds = data.fold != TEST, sorted(set(data.fold.tolist()) - {TEST})
    for at, name in enumerate(data.classes):
        own = data.fold[is_known & (data.label == at)]
        if len(own) < MIN_A_CLASS:
            raise UserError(
                f"The class {name!r} has {counted(len(own), 'different protein')} to train on. "
                f"Give at least {MIN_A_CLASS} of each class; hundreds are better."
            )
        if np.bincount(own).max() > len(own) - 2 or (not is_known.all() and at not in data.label[~is_known]):
            raise UserError(
                f"`split` leaves the class {name!r} out of the training or the test side. "
                "Spread each class over several splits, or remove the column."
            )
    return folds


def _simulated(
    data: Labelled, count: int, is_complete: bool, rng: np.random.Generator
) -> tuple[Singles, NDArray]:
    features, proteins = [], []
    for _ in range(-(-count // _BATCH)):
        order = rng.permutation(len(data.label))
        digests, protein = drawn_digests(data.take(order), min(count, _BATCH), is_complete, rng)
        features.append(class_features(digests, is_complete))
        proteins.append(order[protein])
    return np.concatenate(features), np.concatenate(proteins)


def _calibrated(members: list[Layers], logits: Floats, label: NDArray[np.intp]) -> list[Layers]:
    """With the scale and class offsets that best fit these held-out logits worked into the last layer."""

    def loss(values: Floats) -> float:
        return -log_softmax(logits * np.exp(values[0]) + values[1:], axis=1)[
            np.arange(len(label)), label
        ].mean()

    best = minimize(loss, np.zeros(1 + logits.shape[1]), method="L-BFGS-B").x.astype(np.float32)
    scale, offsets = np.exp(best[0]), best[1:]
    return [[*layers[:-1], (layers[-1][0] * scale, layers[-1][1] * scale + offsets)] for layers in members]


def _fit_folds(data: Labelled, related: Labelled | None, is_complete: bool, seed: int) -> list[Layers]:
    rng, folds = np.random.default_rng([seed, 0, is_complete]), training_folds(data)
    data = data.take(np.flatnonzero(data.fold != TEST))
    count = min(_EXAMPLES[is_complete], _MOST_A_PROTEIN * len(data.label))
    features, protein = _simulated(data, count, is_complete, rng)
    label, fold = data.label[protein], data.fold[protein]
    if related:
        more, protein = _simulated(related, count, is_complete, rng)
        features, label = np.vstack([features, more]), np.append(label, related.label[protein])
    is_own = np.arange(len(label)) < len(fold)
    classes, members = np.eye(len(data.classes), dtype=np.float32), []
    for held in folds:
        rows = np.append(np.flatnonzero(fold != held), np.flatnonzero(~is_own))
        examples = Examples(
            features[rows], classes[label[rows]], np.ones_like(rows), (~is_own[rows]).astype(np.intp), classes
        )
        recipe = replace(_RECIPE, batch_rows=min(_RECIPE.batch_rows, len(rows) // 50))
        (network,) = fit_networks(examples, ranking_gradient, recipe, seed + held)
        members.append(list(zip(network.coefs_, network.intercepts_, strict=True)))
    return _calibrated(members, FoldNetworks(members, folds).logits(features[is_own], fold), label[is_own])


def _side_by_side(left: Layers, right: Layers) -> Layers:
    """One network that gives the outputs of two."""
    return [
        (block_diag(one[0], other[0]) if at else np.hstack([one[0], other[0]]), np.append(one[1], other[1]))
        for at, (one, other) in enumerate(zip(left, right, strict=True))
    ]


def _card_entries(
    data: Labelled, answers: dict[str, Answers]
) -> tuple[dict[str, float | str], dict[str, float]]:
    settings: dict[str, float | str] = {
        "task": data.task,
        "classes": SEPARATOR.join(data.classes),
        "proteins": SEPARATOR.join(map(str, np.bincount(data.label))),
        "scored on": "the test split" if TEST in data.fold else "each fold, by a fit to the others",
    }
    if data.doubt:
        settings["doubt"] = data.doubt
    marks = [each.accuracy().on_card(name) for name, each in answers.items()]
    return settings, {key: value for each in marks for key, value in each.items()}


def fit_robust(
    data: Labelled, seed: int = 0, progress: Progress = no_progress, related: Labelled | None = None
) -> Trained:
    """The mean of the folds' networks. `related` has more proteins of nearly the same classes."""
    related = related and related.unlike(data.proteins)
    halves: list[list[Layers]] = []
    for is_complete in (True, False):
        progress(len(halves), 3)
        halves.append(_fit_folds(data, related, is_complete, seed))
    progress(2, 3)
    networks = FoldNetworks(list(map(_side_by_side, *halves)), training_folds(data))
    answers = dict(robust_answers(networks.probabilities, data.held_out(), seed))
    settings, scores = _card_entries(data, answers)
    settings |= {name: str(value) for name, value in asdict(_RECIPE).items()}
    sources = (data.source, related.source) if related else (data.source,)
    card = Card(KIND, "networks", class_layout(), sources, seed, settings=settings, scores=scores)
    sample, _ = _simulated(data, 200, False, np.random.default_rng(seed))
    return ClassModel(export([as_network(layers) for layers in networks.members], card, sample)), answers


def _equations(k: Floats, label: NDArray[np.intp]) -> tuple[list[stepwise.Equation], list[stepwise.Equation]]:
    """The equation of each step, and that of each rule alone."""
    singles = [stepwise.fit_equation(k, label, [column]) for column in range(k.shape[1])]
    return stepwise.stepwise(k, label), singles


def _held_out_logits(data: Labelled, k: Floats, steps: int) -> tuple[Floats, NDArray[np.intp]]:
    """By equation, protein and class. Each fold chooses its own rules, so the choice is marked too."""
    logits, labels = [], []
    for held in [TEST] if TEST in data.fold else training_folds(data):
        is_held = data.fold == held
        chosen, singles = _equations(k[~is_held], data.label[~is_held])
        chosen = chosen or singles[:1]
        fitted = [*(chosen[min(step, len(chosen) - 1)] for step in range(1, steps)), *singles]
        logits.append(np.array([equation.logits(k[is_held]) for equation in fitted]))
        labels.append(data.label[is_held])
    return np.concatenate(logits, axis=1), np.concatenate(labels)


def fit_paper(data: Labelled) -> Trained:
    """The stepwise equations of two or more rules, and then each rule alone, the best first."""
    training_folds(data)
    k, is_known = k_table(data.proteins), data.fold != TEST
    known, label = k[is_known], data.label[is_known]
    steps, singles = _equations(known, label)
    equations = [*steps[1:], *singles]
    logits, held_label = _held_out_logits(data, k, len(steps))
    fits = [stepwise.nagelkerke_r2(equation.logits(known), label) for equation in equations]
    order = np.argsort(fits)[::-1]
    names = [equation_name([PAPER_PROTEASES[column] for column in each.columns]) for each in equations]
    answers = {f"complete digests, {names[at]}": Answers(softmax(logits[at]), held_label) for at in order}
    settings, scores = _card_entries(data, answers)
    settings["equations"] = SEPARATOR.join(names[at] for at in order)
    scores |= {f"complete digests, {names[at]}: Nagelkerke R2": round(fits[at], 4) for at in order}
    for name, p_value in zip(names[-len(singles) :], stepwise.screen(known, label).tolist(), strict=True):
        scores[f"complete digests, {name}: screen p-value"] = p_value

    weights = np.zeros((k.shape[1], len(equations), len(data.classes)), np.float32)
    for place, at in enumerate(order):
        weights[equations[at].columns, place] = equations[at].weights
    bias = np.concatenate([equations[at].intercepts for at in order]).astype(np.float32)
    method = "stepwise logistic regression" if len(data.classes) == 2 else "stepwise discriminant analysis"
    card = Card(KIND, method, paper_layout(), (data.source,), 0, settings=settings, scores=scores)
    network = as_network([(weights.reshape(k.shape[1], -1), bias)])
    return ClassModel(export([network], card, k.astype(np.float32))), answers
