"""Marking class probabilities on labelled proteins, under each condition that an answer may be given in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from mzpilot.models.classes.digests import Flaws, Floats
from mzpilot.models.classes.examples import Labelled, drawn_digests, simulated_digests
from mzpilot.models.classes.features import KNOWN_PROTEASES, STANDARD_PROTEASES
from mzpilot.models.classes.model import Accuracy, ClassModel, Digests, condition_name

# From digests, whether they are complete, and each protein's fold, to probabilities.
Predictor = Callable[[Digests, bool, NDArray[np.intp]], Floats]

_A_CLASS = 300  # proteins, for each protease alone
_MIXED_EXAMPLES = 5000
_CALIBRATION_BINS = 10


@dataclass(frozen=True, eq=False)
class Answers:
    probabilities: Floats
    label: NDArray[np.intp]

    def accuracy(self) -> Accuracy:
        classes, is_right = np.unique(self.label), self.probabilities.argmax(axis=1) == self.label
        aucs = [roc_auc_score(self.label == each, self.probabilities[:, each]) for each in classes]
        shares = [is_right[self.label == each].mean() for each in classes]
        return Accuracy(round(float(np.mean(aucs)), 4), round(float(np.mean(shares)), 4))

    def reliability(self) -> tuple[Floats, Floats, Floats]:
        """By tenth of the first class's probability: its mean, how often it came true, and its weight."""
        weights, stated = 1 / np.bincount(self.label)[self.label], self.probabilities[:, 0]
        bins = np.unique((stated * _CALIBRATION_BINS * 0.999).astype(np.intp), return_inverse=True)[1]
        total = np.bincount(bins, weights)
        found = np.bincount(bins, weights * (self.label == 0)) / total
        return np.bincount(bins, weights * stated) / total, found, total / total.sum()

    def calibration_error(self) -> float:
        stated, found, weights = self.reliability()
        return float(np.abs(stated - found) @ weights)


def robust_answers(predict: Predictor, data: Labelled, seed: int = 0) -> Iterator[tuple[str, Answers]]:
    """Each condition's name and answers. Peak lists have the whole mixture of flaws."""
    rng = np.random.default_rng([seed, 1])
    some = data.at_most(_A_CLASS, rng)
    for is_complete in (True, False):
        for part, proteases in [(data, STANDARD_PROTEASES), *((some, (name,)) for name in KNOWN_PROTEASES)]:
            flaws = None if is_complete else Flaws.drawn(len(part.label), rng)
            found = predict(simulated_digests(part.proteins, proteases, flaws, seed), is_complete, part.fold)
            yield condition_name(proteases, is_complete), Answers(found, part.label)
        digests, protein = drawn_digests(data, _MIXED_EXAMPLES, is_complete, rng)
        found = predict(digests, is_complete, data.fold[protein])
        given = np.column_stack([lists.counts > 0 for lists in digests.values()])
        names = np.array([condition_name(np.array(list(digests))[row], is_complete) for row in given])
        for name in np.unique(names[given.sum(axis=1) > 1]).tolist():
            if name != condition_name(STANDARD_PROTEASES, is_complete):
                yield name, Answers(found[names == name], data.label[protein][names == name])


def model_answers(model: ClassModel, data: Labelled) -> dict[str, Answers]:
    """A finished model's answers for proteins that it was not trained on."""
    if not model.is_paper:
        return dict(
            robust_answers(lambda digests, is_complete, _: model.probabilities(digests, is_complete), data)
        )
    digests = simulated_digests(data.proteins, sorted(set().union(*model.equations)), None)
    return {
        model.condition(equation, True): Answers(
            model.probabilities({name: digests[name] for name in equation}, True), data.label
        )
        for equation in model.equations
    }
