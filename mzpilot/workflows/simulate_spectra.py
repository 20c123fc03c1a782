"""Writing the spectra of the search benchmark, with their truth and the FASTA to search."""

import functools
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from mzpilot.domain.proteome import Proteome
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.mzml_writer import write_mzml
from mzpilot.formats.output import write_table
from mzpilot.formats.peak_list_writer import write_mgf, write_ms2
from mzpilot.simulation.grid import Condition
from mzpilot.simulation.proteome import generate_proteome
from mzpilot.simulation.spec import check_range
from mzpilot.simulation.spectra import MOST_SPECTRA, NoiseShape, PeptidePool, simulate_spectra
from mzpilot.simulation.tables import spectra_table, truth_path

SpectrumFormat = Literal["ms2", "mgf", "mzml"]
FASTA_NAME = "proteins.fasta"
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


def _write_condition(job: SpectraJob, pool: PeptidePool, condition: Condition) -> None:
    spectra = simulate_spectra(pool, condition, job.count, job.seed, job.noise_shape)
    if "ms2" in job.formats:
        write_ms2(spectra.scans, job.folder / f"{condition.name}.ms2")
    if "mgf" in job.formats:
        write_mgf(spectra.scans, job.folder / f"{condition.name}.mgf")
    if "mzml" in job.formats:
        write_mzml(spectra.scans, job.folder / f"{condition.name}.mzML")
    write_table(spectra_table(spectra, condition), truth_path(job.folder, condition.name))


@functools.lru_cache(1)
def _pool_of(job: SpectraJob) -> PeptidePool:
    return PeptidePool(job.proteome)


def _write_in_worker(job: SpectraJob, condition: Condition) -> None:
    _write_condition(job, _pool_of(job), condition)


def write_spectra(
    job: SpectraJob,
    conditions: Sequence[Condition],
    processes: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Write each condition. The bytes do not depend on the number of processes."""
    check_range("The number of processes", processes, 1, 60)
    pool = PeptidePool(job.proteome)
    for condition in conditions:
        pool.fitting(condition)
    if not (job.fasta and job.fasta.resolve() == (job.folder / FASTA_NAME).resolve()):
        write_fasta(job.proteome, job.folder / FASTA_NAME)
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
