"""A whole LC-MS run with known truth."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mzpilot.domain.assay import Assay
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.errors import UserError
from mzpilot.simulation.dda import DataDependentRun
from mzpilot.simulation.faults import Fault
from mzpilot.simulation.molecules import Floats
from mzpilot.simulation.proteome import generate_proteome
from mzpilot.simulation.reporters import Reporters
from mzpilot.simulation.sample import Ions, ProteinTruth, draw_protein_truth, ionise
from mzpilot.simulation.seeds import stream
from mzpilot.simulation.spec import RunSpec
from mzpilot.simulation.targeted import ParallelReactionRun, acquire_mrm
from mzpilot.simulation.targets import Target, Vial, default_assay, interfere, make_targets
from mzpilot.simulation.truth import ScanTruth, TraceTruth

__all__ = ["Fault", "ProteinTruth", "RunSpec", "ScanTruth", "SimulatedRun", "TraceTruth", "Vial"]

_MATRIX_PROTEINS_A_MINUTE = 10


def _peptides_as_proteins(assay: Assay) -> Proteome:
    sequences: dict[str, dict[str, None]] = {}
    for row in assay:
        sequences.setdefault(row.protein.strip() or "unnamed", {})[row.peptide.sequence] = None
    return Proteome.from_entries((protein, "".join(peptides)) for protein, peptides in sequences.items())


class SimulatedRun:
    """Iterate to acquire the run; each pass gives the same data, and the lists of truth grow as they come.

    `proteome` is what to search. If it has more proteins than the spec asks for, the sample holds a random
    choice of them. `lot` (tag by channel, as shares) replaces the default impurities. PRM and MRM follow
    `assay`, or one made for the sample; `vial` then replaces the amounts and retention times drawn for it.
    """

    def __init__(
        self,
        spec: RunSpec,
        proteome: Proteome | None = None,
        *,
        lot: Floats | None = None,
        assay: Assay = (),
        vial: Vial | None = None,
    ) -> None:
        if (assay or vial) and not spec.is_targeted:
            raise UserError(f"The mode {spec.mode} chooses its own precursors. Use prm or mrm with an assay.")
        if proteome is None:
            proteome = (
                _peptides_as_proteins(assay) if assay else generate_proteome(spec.protein_count, spec.seed)
            )
        self.spec, self.proteome = spec, proteome
        present = stream(spec.seed, "present").permutation(len(proteome))[: spec.protein_count]
        self._present = sorted(present.tolist())
        names = dict.fromkeys(row.protein for row in assay) or [proteome.names[at] for at in self._present]
        self.protein_truth = draw_protein_truth(spec, list(names))
        self.reporters = Reporters(spec.tags, spec.impurities, lot) if spec.tags else None
        self.faults = spec.resolved_faults
        self.assay = assay
        self.scan_truth: list[ScanTruth] = []
        self.trace_truth: list[TraceTruth] = []
        self._targets: list[Target] = []
        if spec.is_targeted:
            self.assay = assay or default_assay(proteome, self._present, spec.duration_min)
            self._prepare_targets(vial)

    def _prepare_targets(self, vial: Vial | None) -> None:
        truth = self.protein_truth
        if vial is None:
            amounts = truth.amounts[:, 0] * (self.spec.loading or (1.0,))[0]
            vial = Vial(dict(zip(truth.names, amounts.tolist(), strict=True)))
        else:
            given = np.array([[vial.amounts.get(name, 0.0)] for name in truth.names])
            self.protein_truth = replace(truth, amounts=given, log2_fold_change={})
        self._targets = make_targets(self.spec, self.assay, vial)
        faults = list(self.faults)
        for at, fault in enumerate(faults):
            if fault.kind == "interference":
                faults[at], compound = interfere(fault, self._targets)
                self._targets.append(compound)
        self.faults = tuple(faults)

    def _foreign(self, count: int) -> tuple[Proteome, Floats]:
        """Unchanging proteins that no FASTA has, and their amounts."""
        proteins = generate_proteome(count, self.spec.seed, "FOREIGN")
        unchanged = replace(self.spec, seed=self.spec.seed + 2**32, changed_share=0, absent_share=0)
        return proteins, draw_protein_truth(unchanged, proteins.names).amounts

    @functools.cached_property
    def _digest(self) -> tuple[Ions, tuple[str, ...]]:
        """The ions, and the names of their proteins: those of the FASTA, then the foreign ones."""
        share = self.spec.foreign_share
        foreign, amounts = self._foreign(round(len(self._present) * share / (1 - share)))
        parts = ((self.proteome, self._present), (foreign, range(len(foreign))))
        proteins = Proteome.from_entries(
            (source.headers[at], source.sequence(at)) for source, rows in parts for at in rows
        )
        return ionise(self.spec, proteins, np.vstack([self.protein_truth.amounts, amounts])), proteins.names

    def _scans(self) -> Iterable[tuple[Scan, ScanTruth]]:
        spec = self.spec
        if spec.mode != "prm":
            return DataDependentRun(spec, *self._digest, len(self._present), self.reporters)
        count = round(_MATRIX_PROTEINS_A_MINUTE * spec.duration_min) if spec.foreign_share else 0
        return ParallelReactionRun(spec, self._targets, ionise(spec, *self._foreign(count)))

    def __iter__(self) -> Iterator[Scan | Chromatogram]:
        self.scan_truth, self.trace_truth = [], []
        if self.spec.mode == "mrm":
            for trace, trace_truth in acquire_mrm(self.spec, self._targets):
                self.trace_truth.append(trace_truth)
                yield trace
            return
        for scan, truth in self._scans():
            self.scan_truth.append(truth)
            if not truth.lost:
                yield scan
