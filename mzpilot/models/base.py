"""What the peptide models have in common: loading, checking, and saying what they do not know."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from mzpilot.callbacks import Progress, no_progress
from mzpilot.chemistry.peptide import Peptide
from mzpilot.errors import UserError
from mzpilot.models.card import Features
from mzpilot.models.coverage import reasons_outside
from mzpilot.models.runtime import SHIPPED, ModelFile

PROBE = (Peptide("PEPTIDEK"),)  # any peptide shows the layout of the features


def batches(count: int, size: int, progress: Progress = no_progress) -> Iterator[slice]:
    """Slices that keep memory flat however many peptides there are."""
    for first in range(0, count, size):
        yield slice(first, first + size)
        progress(min(first + size, count), count)


class PeptideModel:
    kind: ClassVar[str]
    layouts: ClassVar[Mapping[str, Callable[[], Features]]]

    def __init__(self, file: ModelFile) -> None:
        file.require(self.kind, self.layouts)
        if file.card.coverage is None:
            raise UserError(f"The card of {file.name} does not say which peptides it knows. Retrain it.")
        self.file, self.card, self.coverage = file, file.card, file.card.coverage

    @classmethod
    def load(cls, path: Path | None = None, threads: int = 1) -> Self:
        """Load a lab's model, or the shipped one. A damaged or unsuitable file raises `UserError`."""
        return cls(ModelFile.read(Path(path or SHIPPED / f"{cls.kind}.onnx"), threads))

    def flags(self, peptides: Sequence[Peptide], charges: Sequence[int] | NDArray | None = None) -> list[str]:
        """For each peptide, why it lies outside what the model knows; empty if it lies inside."""
        each = [None] * len(peptides) if charges is None else np.asarray(charges).tolist()
        return [reasons_outside(self.coverage, *precursor) for precursor in zip(peptides, each, strict=True)]

    def _run(
        self,
        features: Callable[[slice], NDArray[np.float32]],
        count: int,
        outputs: int,
        progress: Progress,
        batch_size: int = 2048,
    ) -> NDArray[np.float32]:
        parts = [self.file.run(features(rows)) for rows in batches(count, batch_size, progress)]
        return np.concatenate([np.empty((0, outputs), np.float32), *parts])
