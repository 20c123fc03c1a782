"""Cross-validation of the whole procedure: nothing that a fold holds out has any part in its panel."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.models.panel.levels import Floats
from mzpilot.models.panel.metrics import RESAMPLES, Estimate, auc, no_surer_than_separation, with_interval
from mzpilot.models.panel.options import Method, Options
from mzpilot.models.panel.preparation import Preparation, prepare
from mzpilot.models.panel.search import Runner
from mzpilot.models.panel.selection import Selection, select_cooperative, select_l1
from mzpilot.models.panel.splits import Mask, Outcomes
from mzpilot.models.panel.study import Study


@dataclass(frozen=True, eq=False)
class Fold:
    is_held: Mask
    logits: Floats  # of the held-out samples
    quantiles: Floats  # where those lie among the training samples' logits, which folds can share
    proteins: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Nested:
    """One method's results on the held-out folds."""

    outcomes: Outcomes
    folds: tuple[Fold, ...]

    def fold_aucs(self, weights: NDArray | None = None) -> Floats:
        is_case = self.outcomes.is_case
        return np.array(
            [
                auc(f.logits, is_case[f.is_held], weights=None if weights is None else weights[:, f.is_held])
                for f in self.folds
            ]
        )

    def auc(self, less: "Nested | None" = None) -> Estimate:
        """The mean over the folds, or its lead over another method's, with a bootstrap over the subjects."""
        weights = self.outcomes.bootstrap(RESAMPLES, np.random.default_rng(0))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # a resample may empty a class of a small fold
            value, resampled = (
                np.nanmean(self.fold_aucs(each) - (less.fold_aucs(each) if less else 0), axis=0)
                for each in (None, weights)
            )
        estimate = with_interval(value, resampled)
        return estimate if less else no_surer_than_separation(estimate, self.outcomes)

    def pooled(self) -> tuple[NDArray[np.intp], Floats]:
        """The row and the quantile of every held-out score."""
        rows = np.concatenate([np.flatnonzero(fold.is_held) for fold in self.folds])
        return rows, np.concatenate([fold.quantiles for fold in self.folds])

    def auc_within(self, groups: NDArray) -> float:
        """The AUC over those pairs of a case and a control that share a fold and a group."""
        wins = pairs = 0.0
        for fold in self.folds:
            is_case, names = self.outcomes.is_case[fold.is_held], groups[fold.is_held]
            for is_in in np.unique(names)[:, None] == names:
                if count := is_case[is_in].sum() * (~is_case[is_in]).sum():
                    wins, pairs = wins + count * float(auc(fold.logits[is_in], is_case[is_in])), pairs + count
        return wins / pairs if pairs else np.nan


def learn(
    study: Study, rows: Mask, options: Options, runner: Runner, fold: int = 0
) -> tuple[Preparation, dict[Method, Selection]]:
    """The whole procedure, and L1 after the same preparation, on these samples."""
    outcomes = study.outcomes.take(rows)
    preparation = prepare(study.levels[rows], study.pools, outcomes, study.normalisers)
    standardised = preparation.standardised(study.levels[rows])
    return preparation, {
        "cooperative": select_cooperative(standardised, outcomes, options, runner, fold),
        "l1": select_l1(standardised, outcomes, options, fold),
    }


def outer_folds(outcomes: Outcomes, options: Options) -> list[Mask]:
    count, rng = (
        min(options.folds, *outcomes.subjects_by_class()),
        np.random.default_rng([options.seed, 0, 5]),
    )
    return [held for _ in range(options.repeats if count else 0) for held in outcomes.folds(count, rng)]


def cross_validate(study: Study, options: Options, runner: Runner) -> dict[Method, Nested]:
    folds: dict[Method, list[Fold]] = {}
    for number, is_held in enumerate(outer_folds(study.outcomes, options), 1):
        preparation, selections = learn(study, ~is_held, options.nested(), runner, number)
        standardised = preparation.standardised(study.levels)
        for method, selection in selections.items():
            logits = selection.logits(standardised)
            trained = np.sort(logits[~is_held])
            quantiles = np.interp(logits[is_held], trained, np.linspace(0, 1, len(trained)))
            fold = Fold(is_held, logits[is_held], quantiles, preparation.candidates[selection.columns])
            folds.setdefault(method, []).append(fold)
    return {method: Nested(study.outcomes, tuple(each)) for method, each in folds.items()}
