"""A whole LC-MS run with known truth."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mzpilot.domain.proteome import Proteome
from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.simulation.dda import DataDependentRun
from mzpilot.simulation.faults import Fault
from mzpilot.simulation.molecules import Floats
from mzpilot.simulation.proteome import generate_proteome
from mzpilot.simulation.reporters import Reporters
from mzpilot.simulation.sample import Ions, ProteinTruth, draw_protein_truth, ionise
from mzpilot.simulation.seeds import stream
from mzpilot.simulation.spec import RunSpec
from mzpilot.simulation.truth import ScanTruth

__all__ = ["Fault", "ProteinTruth", "RunSpec", "ScanTruth", "SimulatedRun"]


class SimulatedRun:
    """Iterate to acquire the run; each pass gives the same scans, and `scan_truth` grows as they come.

    `proteome` is what to search. If it has more proteins than the spec asks for, the sample holds a random
    choice of them. `lot` (tag by channel, as shares) replaces the default impurities.
    """

    def __init__(self, spec: RunSpec, proteome: Proteome | None = None, *, lot: Floats | None = None) -> None:
        self.spec = spec
        self.proteome = generate_proteome(spec.protein_count, spec.seed) if proteome is None else proteome
        present = stream(spec.seed, "present").permutation(len(self.proteome))[: spec.protein_count]
        self._present = sorted(present.tolist())
        self.protein_truth = draw_protein_truth(spec, [self.proteome.names[at] for at in self._present])
        self.reporters = Reporters(spec.tags, spec.impurities, lot) if spec.tags else None
        self.faults = spec.resolved_faults
        self.scan_truth: list[ScanTruth] = []

    @functools.cached_property
    def _sample(self) -> tuple[Ions, tuple[str, ...]]:
        """The ions, and the names of their proteins: those of the FASTA, then the foreign ones."""
        spec = self.spec
        count = round(len(self._present) * spec.foreign_share / (1 - spec.foreign_share))
        foreign = generate_proteome(count, spec.seed, "FOREIGN")
        unchanged = replace(spec, seed=spec.seed + 2**32, changed_share=0, absent_share=0)
        amounts = np.vstack(
            [self.protein_truth.amounts, draw_protein_truth(unchanged, foreign.names).amounts]
        )
        parts = ((self.proteome, self._present), (foreign, range(count)))
        proteins = Proteome.from_entries(
            (source.headers[at], source.sequence(at)) for source, rows in parts for at in rows
        )
        return ionise(spec, proteins, amounts), proteins.names

    def __iter__(self) -> Iterator[Scan | Chromatogram]:
        self.scan_truth = []
        for scan, truth in DataDependentRun(self.spec, *self._sample, len(self._present), self.reporters):
            self.scan_truth.append(truth)
            if not truth.lost:
                yield scan
