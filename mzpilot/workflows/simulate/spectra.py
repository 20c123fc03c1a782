"""Writing the spectra of the search benchmark, with their truth and the FASTA to search."""

import functools
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from mzpilot.callbacks import Progress, no_progress
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.scan import Scan
from mzpilot.domain.shell import quoted
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.mzml_writer import write_mzml
from mzpilot.formats.output import write_table
from mzpilot.formats.peak_list_writer import write_mgf, write_ms2
from mzpilot.simulation.grid import Condition
from mzpilot.simulation.proteome import generate_proteome
from mzpilot.simulation.spec import check_range
from mzpilot.simulation.spectra import (
    MOST_SPECTRA,
    VARIABLE_MODIFICATIONS,
    NoiseShape,
    PeptidePool,
    simulate_spectra,
)
from mzpilot.simulation.tables import spectra_table, truth_path
from mzpilot.workflows.simulate.record import RECORD_NAME, claim_files, is_same_file

SpectrumFormat = Literal["ms2", "mgf", "mzml"]
FASTA_NAME = "proteins.fasta"
_SUFFIXES = {"ms2": ".ms2", "mgf": ".mgf", "mzml": ".mzML"}
_WRITERS: dict[str, Callable[[list[Scan], Path], None]] = {
    "ms2": write_ms2,
    "mgf": write_mgf,
    "mzml": write_mzml,
}
_CONDITIONS_A_PROCESS = 8  # fewer are done before another process has started


@dataclass(frozen=True)
class SpectraJob:
    folder: Path
    seed: int = 0
    count: int = 1000  # spectra a condition
    formats: tuple[SpectrumFormat, ...] = ("ms2",)
    noise_shape: NoiseShape = "gaussian"
    fasta: Path | None = None
    n_proteins: int = 1000  # generated where there is no FASTA

    def __post_init__(self) -> None:
        check_range("The number of spectra", self.count, 1, MOST_SPECTRA)
        check_range("The number of proteins", self.n_proteins, 1, 50_000)

    @functools.cached_property
    def proteome(self) -> Proteome:
        return read_fasta(self.fasta) if self.fasta else generate_proteome(self.n_proteins, self.seed)

    def path(self, condition: Condition, kind: SpectrumFormat) -> Path:
        return self.folder / (condition.name + _SUFFIXES[kind])

    def next_steps(self, condition: Condition) -> str:
        """The commands that search one condition and grade the matches."""
        spectra, fasta = self.path(condition, self.formats[0]), self.folder / FASTA_NAME
        results = quoted(Path("results", f"{condition.name}.tsv"))
        rules = VARIABLE_MODIFICATIONS if condition.modifications.high else ()
        flags = "".join(f" --variable-mod {rule.residues}={rule.mass:.6f}" for rule in rules)
        return (
            f"Next: mzpilot search {quoted(spectra)} --fasta {quoted(fasta)}{flags} -o {results}\n"
            f"Then: mzpilot grade results --truth {quoted(self.folder)}"
        )


def _write_condition(job: SpectraJob, pool: PeptidePool, condition: Condition) -> None:
    spectra = simulate_spectra(pool, condition, job.count, job.seed, job.noise_shape)
    for kind in job.formats:
        _WRITERS[kind](spectra.scans, job.path(condition, kind))
    write_table(spectra_table(spectra, condition), truth_path(job.folder, condition.name))


@functools.lru_cache(1)
def _pool_of(job: SpectraJob) -> PeptidePool:
    return PeptidePool(job.proteome)


def _write_in_worker(job: SpectraJob, condition: Condition) -> None:
    _write_condition(job, _pool_of(job), condition)


def _write_proteins(job: SpectraJob, conditions: Sequence[Condition]) -> None:
    outputs = [job.path(condition, kind) for condition in conditions for kind in job.formats]
    outputs += [truth_path(job.folder, condition.name) for condition in conditions]
    fasta = job.folder / FASTA_NAME
    if not is_same_file(fasta, job.fasta):
        outputs.append(fasta)
    proteins = {"fasta": job.fasta.name} if job.fasta else {"n_proteins": job.n_proteins}
    settings = {"seed": job.seed, "count": job.count, "noise_shape": job.noise_shape, **proteins}
    claim_files(job.folder / RECORD_NAME, settings, outputs, is_one_set=True)
    if fasta in outputs:
        write_fasta(job.proteome, fasta)


def write_spectra(
    job: SpectraJob,
    conditions: Sequence[Condition],
    processes: int | None = None,
    on_progress: Progress = no_progress,
) -> None:
    """Write each condition. The bytes do not depend on the number of processes."""
    check_range("The number of processes", processes, 1, 60)
    pool = PeptidePool(job.proteome)
    for condition in conditions:
        pool.fitting(condition)
    _write_proteins(job, conditions)
    processes = processes or min(os.cpu_count() or 1, len(conditions) // _CONDITIONS_A_PROCESS, 8)
    if processes <= 1:
        for done, condition in enumerate(conditions, 1):
            _write_condition(job, pool, condition)
            on_progress(done, len(conditions))
        return
    workers = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    try:
        # A fresh copy leaves the cached proteome behind, which each worker reads once for itself.
        write = functools.partial(_write_in_worker, replace(job))
        for done, _ in enumerate(workers.map(write, conditions), 1):
            on_progress(done, len(conditions))
    finally:
        workers.shutdown(cancel_futures=True)
