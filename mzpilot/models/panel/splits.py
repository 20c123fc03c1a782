"""Splitting and resampling a cohort by class, with all injections of a subject kept together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
HOLD_OUT = 0.2


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each row's class and subject. A subject is numbered from 0, and may have rows in both classes."""

    is_case: Mask
    subjects: NDArray[np.intp]

    @classmethod
    def of(
        cls, is_case: Sequence[bool] | Mask, subjects: Sequence[object] | NDArray | None = None
    ) -> "Outcomes":
        names = np.arange(len(is_case)) if subjects is None else np.array(subjects)
        return cls(np.array(is_case, bool), np.unique(names, return_inverse=True)[1])

    def __len__(self) -> int:
        return len(self.is_case)

    def take(self, rows: Mask) -> "Outcomes":
        return Outcomes.of(self.is_case[rows], self.subjects[rows])

    @property
    def subject_count(self) -> int:
        return int(self.subjects.max()) + 1

    def subjects_by_class(self) -> tuple[int, int]:
        """How many subjects gave a case, and how many a control."""
        return len(set(self.subjects[self.is_case])), len(set(self.subjects[~self.is_case]))

    def _strata(self) -> list[NDArray[np.intp]]:
        """The subjects that are controls, cases, and both."""
        has_case, has_control = (
            np.bincount(self.subjects, side) > 0 for side in (self.is_case, ~self.is_case)
        )
        kinds = has_case.astype(int) + (has_case & has_control)
        return [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]

    def monte_carlo(self, count: int, rng: np.random.Generator) -> Mask:
        """For each of `count` splits, which rows are held out: a fifth of each class's subjects."""
        is_held = np.zeros((count, self.subject_count), bool)
        for stratum in self._strata():
            chosen = np.arange(len(stratum)) < max(round(HOLD_OUT * len(stratum)), 1)
            is_held[:, stratum] = rng.permuted(np.tile(chosen, (count, 1)), axis=1)
        return is_held[:, self.subjects]

    def folds(self, count: int, rng: np.random.Generator) -> Mask:
        """For each fold, which rows it holds out."""
        dealt = np.concatenate([rng.permutation(stratum) for stratum in self._strata()])
        return (np.argsort(dealt) % count)[self.subjects] == np.arange(count)[:, None]

    def bootstrap(self, count: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """For each resample of the subjects within their classes, how often each row is drawn."""
        drawn = np.zeros((count, self.subject_count), np.int64)
        for stratum in self._strata():
            drawn[:, stratum] = rng.multinomial(len(stratum), np.full(len(stratum), 1 / len(stratum)), count)
        return drawn[:, self.subjects]
