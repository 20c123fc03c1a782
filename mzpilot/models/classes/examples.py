"""Labelled proteins, and the simulated digests of them that a model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.proteome import Proteome
from mzpilot.models.card import Source
from mzpilot.models.classes.digests import Flaws, MassLists, complete_digests, peak_lists, select
from mzpilot.models.classes.features import KNOWN_PROTEASES, STANDARD_PROTEASES

TEST = -1  # the fold of proteins that nothing learns from
MAX_DIGESTS = 4
_STANDARD_SHARE = 0.3
_RELATED_SHARE = 0.01  # of eight-residue words; relatives at 55% identity share about this many
_FAVOURED = 3  # how much oftener a standard protease is drawn


@dataclass(frozen=True, eq=False)
class Labelled:
    task: str
    classes: tuple[str, ...]
    proteins: Proteome
    label: NDArray[np.intp]  # a place in `classes`
    fold: NDArray[np.intp]
    source: Source
    doubt: str = ""  # why scores on these data cannot be trusted, if so

    def take(self, rows: NDArray[np.integer]) -> "Labelled":
        return replace(
            self, proteins=select(self.proteins, rows), label=self.label[rows], fold=self.fold[rows]
        )

    def balanced_weights(self) -> NDArray[np.float64]:
        """Weights that sum to 1, and are the same in total for each class."""
        weights = 1 / np.bincount(self.label)[self.label]
        return weights / weights.sum()

    def held_out(self) -> "Labelled":
        """What a model of these data is marked on: the test side or, with none, each fold in its turn."""
        return self.take(np.flatnonzero(self.fold == TEST)) if (self.fold == TEST).any() else self

    def at_most(self, a_class: int, rng: np.random.Generator) -> "Labelled":
        rows = [
            rng.permutation(np.flatnonzero(self.label == each))[:a_class] for each in np.unique(self.label)
        ]
        return self.take(np.concatenate(rows))

    def unlike(self, other: Proteome) -> "Labelled":
        """Without the proteins that have a close relative in `other`."""
        is_shared = np.isin(_words(self.proteins), _words(other))
        shared = np.add.reduceat(is_shared, self.proteins.offsets[:-1]) / np.diff(self.proteins.offsets)
        return self.take(np.flatnonzero(shared < _RELATED_SHARE))


def _words(proteins: Proteome) -> NDArray[np.uint64]:
    """The eight residues from each position on, as one number."""
    padded = np.append(proteins.residues, np.zeros(7, np.uint8))
    return np.lib.stride_tricks.sliding_window_view(padded, 8).copy().view(np.uint64).ravel()


def simulated_digests(
    proteins: Proteome, proteases: Sequence[str], flaws: Flaws | None, seed: int = 0
) -> dict[str, MassLists]:
    """These digests of each protein: complete ones, or peak lists with `flaws`."""
    rng = np.random.default_rng(seed)
    return {
        name: peak_lists(proteins, name, flaws, rng) if flaws else complete_digests(proteins, name)
        for name in proteases
    }


def _drawn_proteases(count: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """For each example, which of the known proteases it has."""
    is_standard = np.isin(KNOWN_PROTEASES, STANDARD_PROTEASES)
    waits = rng.exponential(size=(count, len(is_standard))) / np.where(is_standard, _FAVOURED, 1)
    has = waits.argsort(axis=1).argsort(axis=1) < rng.integers(1, MAX_DIGESTS + 1, (count, 1))
    has[rng.random(count) < _STANDARD_SHARE] = is_standard
    return has


def drawn_digests(
    data: Labelled, count: int, is_complete: bool, rng: np.random.Generator
) -> tuple[dict[str, MassLists], NDArray[np.intp]]:
    """Examples of one to four digests, with the classes equally frequent, and each example's protein."""
    # Evenly spaced draws use every protein as nearly equally often as can be.
    protein = np.searchsorted(np.cumsum(data.balanced_weights()), (np.arange(count) + 0.5) / count)
    has, flaws = _drawn_proteases(count, rng), Flaws.drawn(count, rng)
    digests = {}
    for name, is_used in zip(KNOWN_PROTEASES, has.T, strict=True):
        rows = np.flatnonzero(is_used)
        chosen, own = select(data.proteins, protein[rows]), flaws.at(rows)
        lists = (
            complete_digests(chosen, name, own.alkylated)
            if is_complete
            else peak_lists(chosen, name, own, rng)
        )
        digests[name] = MassLists(lists.mass, lists.offsets[np.append(0, np.cumsum(is_used))])
    return digests, protein
