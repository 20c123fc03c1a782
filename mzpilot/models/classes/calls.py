"""From digests to calls: when there is none, and the chain in which each leads to the next question."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.domain.class_tasks import CHAIN_STEPS
from mzpilot.errors import UserError
from mzpilot.models.classes.digests import Floats
from mzpilot.models.classes.features import Singles, class_features
from mzpilot.models.classes.model import ClassModel, Digests, equation_name
from mzpilot.models.classes.paper import k_statistics

NO_CALL = "no call"
MIN_MASSES = 10
MIN_ACCURACY = 0.65  # balanced
# What a call from peak lists needs. Real digests lose their most telling peptides, and from one real tryptic
# list, calls at lower odds than this were no better than chance.
MIN_PROBABILITY, MIN_PROBABILITY_ALONE = 0.6, 0.8


@dataclass(frozen=True, eq=False)
class Subjects:
    """Proteins to classify, all digested by the same proteases."""

    ids: list[str]
    digests: Digests
    is_complete: bool
    faults: list[str]  # why each cannot be classified; empty if it can

    @functools.cached_property
    def features(self) -> Singles:
        return class_features(self.digests, self.is_complete)


def prior_shares(classes: tuple[str, ...], given: Mapping[str, float]) -> Floats:
    """Each class's share beforehand. Those that are not named share what is left."""
    if unknown := set(given) - set(classes):
        raise UserError(f"--prior names {min(unknown)!r}, but the classes are {', '.join(classes)}.")
    rest = (1 - sum(given.values())) / max(len(classes) - len(given), 1)
    shares = np.array([given.get(name, rest) for name in classes])
    if not ((shares > 0).all() and abs(shares.sum() - 1) < 0.02):
        raise UserError(
            "The shares in --prior must each lie between 0 and 1, and come to 1 over all classes."
        )
    return shares


def _reasons(model: ClassModel, subjects: Subjects, counts: NDArray[np.int64]) -> list[str]:
    """Why there are no probabilities, for each protein."""
    if model.is_paper and not subjects.is_complete:
        unfit = "the paper's method needs every fragment, tiny and repeated ones too; use the default method"
        return [unfit] * len(counts)
    kind = "masses" if subjects.is_complete else "distinct masses of 500-4,000 Da"
    return [
        fault
        or (f"too few masses: {count} {kind}, and {MIN_MASSES} are needed" if count < MIN_MASSES else "")
        for fault, count in zip(subjects.faults, counts.tolist(), strict=True)
    ]


def _unsupported(model: ClassModel, subjects: Subjects) -> str:
    """Why the model makes no calls from such digests, and whether better ones would help."""
    if doubt := model.card.settings.get("doubt"):
        return f"the training data cannot support this task: {doubt}"
    measured = model.accuracy(subjects.digests, subjects.is_complete).balanced
    if measured >= MIN_ACCURACY:
        return ""
    best = model.accuracy(model.best_proteases, subjects.is_complete).balanced
    way_out = f"digests by {', '.join(model.best_proteases)} together reach {best:.0%}"
    return (
        f"such digests give the right call only {measured:.0%} of the time, of {MIN_ACCURACY:.0%} needed; "
        + (way_out if best >= MIN_ACCURACY else "these data cannot support the task")
    )


def classify(model: ClassModel, subjects: Subjects, prior: Mapping[str, float] | None = None) -> pl.DataFrame:
    """A row a protein: the call, each class's probability, and the accuracy measured for such digests."""
    digests, is_complete = subjects.digests, subjects.is_complete
    used = model.equation_for(digests) if model.is_paper else tuple(digests)
    counts = np.sum([digests[name].counts for name in used], axis=0)
    odds = model.probabilities(digests, is_complete, None if model.is_paper else subjects.features)
    odds *= prior_shares(model.classes, prior or {})
    reasons = np.array(_reasons(model, subjects, counts), object)
    probabilities = np.where(reasons[:, None] == "", odds / odds.sum(axis=1, keepdims=True), np.nan).round(4)
    reasons[reasons == ""] = _unsupported(model, subjects)
    if not is_complete:
        least = MIN_PROBABILITY if len(digests) > 1 else MIN_PROBABILITY_ALONE
        is_close = (reasons == "") & (probabilities.max(axis=1) < least)
        reasons[is_close] = f"no class reaches a probability of {least}; add another protease's digest"
    accuracy = model.accuracy(digests, is_complete)
    is_measured = is_complete or not model.is_paper
    return pl.DataFrame(
        {
            "id": subjects.ids,
            "task": model.task,
            "call": np.where(reasons == "", np.array(model.classes)[odds.argmax(axis=1)], NO_CALL).tolist(),
            **{f"p_{name}": probabilities[:, at] for at, name in enumerate(model.classes)},
            "reason": reasons.tolist(),
            "n_masses": counts,
            "auc": accuracy.auc if is_measured else np.nan,
            "balanced_accuracy": accuracy.balanced if is_measured else np.nan,
            "measured_on": model.condition(digests, is_complete) if is_measured else "",
            **{
                f"k_{equation_name([name])}": k_statistics(digests[name]).round(4)
                for name in used
                if model.is_paper
            },
        }
    ).fill_nan(None)


def classify_in_chain(models: Mapping[str, ClassModel], subjects: Subjects) -> pl.DataFrame:
    """A row for each question that a protein's earlier calls lead to."""
    steps: dict[str, pl.DataFrame] = {}
    for task, follows in CHAIN_STEPS.items():
        table = classify(models[task], subjects).with_row_index("protein")
        if follows:
            reached = steps[follows[0]].filter(pl.col("call") == follows[1])
            table = table.join(reached, "protein", "semi")
        steps[task] = table
    joined = pl.concat(steps.values(), how="diagonal").sort("protein", maintain_order=True).drop("protein")
    return joined.select("id", "task", "call", "^p_.*$", pl.exclude("id", "task", "call", "^p_.*$"))
