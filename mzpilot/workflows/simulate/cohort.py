"""Simulating a cohort of MRM injections into files, or live into a daemon."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mzpilot.callbacks import Progress, no_progress
from mzpilot.domain.shell import quoted
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.export.read import import_assay
from mzpilot.formats.assay import write_assay
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.mzml_writer import write_mzml
from mzpilot.formats.output import write_table
from mzpilot.simulation import tables
from mzpilot.simulation.cohort import CohortSpec, Injection, SimulatedCohort
from mzpilot.simulation.faults import Fault
from mzpilot.streaming.address import endpoint
from mzpilot.streaming.playback import send_run
from mzpilot.workflows.simulate.record import RECORD_NAME, claim_files, is_same_file
from mzpilot.workflows.simulate.run import fit_duration, given

_TRUTHS = ("amounts", "cohort", "injections", "proteins", "peaks", "faults")


def _numbered_fault(text: str) -> tuple[int, Fault]:
    parts = re.fullmatch(r"\s*(\d{1,6}):(.+)", text, re.ASCII)
    if not parts:
        raise UserError(f"{text!r} names no injection. Put its number first: 12:spray-loss,onset=5.")
    return int(parts[1]), Fault.parse(parts[2])


def prepare_cohort(
    settings: dict[str, Any], faults: Sequence[str] = (), assay: Path | None = None
) -> SimulatedCohort:
    """A cohort from fields of `CohortSpec`, of which None takes the default, and perhaps the user's assay."""
    transitions = import_assay(assay).assay if assay else ()
    settings = fit_duration(given(settings), transitions)
    return SimulatedCohort(CohortSpec(**settings, faults=tuple(map(_numbered_fault, faults))), transitions)


def _run_path(folder: Path, injection: Injection) -> Path:
    return folder / "runs" / f"{injection.name}.mzML"


def _write_inputs(cohort: SimulatedCohort, folder: Path, keep: Path | None) -> None:
    assay, fasta, sheet = folder / "assay.tsv", folder / "proteins.fasta", folder / "samples.tsv"
    outputs = [fasta, sheet, *(folder / "truth" / f"{name}.tsv" for name in _TRUTHS)]
    outputs += [_run_path(folder, injection) for injection in cohort.injections]
    if not is_same_file(assay, keep):
        outputs.append(assay)
    claim_files(folder / RECORD_NAME, cohort.spec, outputs, is_one_set=True)
    if assay in outputs:
        write_assay(cohort.assay, assay)
    write_fasta(cohort.proteome, fasta)
    write_table(tables.injection_sheet(cohort), sheet)


def _write_truth(cohort: SimulatedCohort, peaks: pl.DataFrame, faults: pl.DataFrame, folder: Path) -> None:
    real = np.array([cohort.log2_amounts(injection) for injection in cohort.injections])
    with np.errstate(divide="ignore"):
        prepared = np.log2([cohort.prepared_amounts(injection) for injection in cohort.injections])
    drift = pl.Series("drift_min", [cohort.drift_min(injection) for injection in cohort.injections])
    truths = {
        "amounts": tables.cohort_table(cohort, real),
        "cohort": tables.cohort_table(cohort, prepared),
        "injections": tables.injection_sheet(cohort).with_columns(drift.round(4)),
        "proteins": tables.panel_table(cohort),
        "peaks": peaks,
        "faults": faults,
    }
    for name in _TRUTHS:
        write_table(truths[name], folder / "truth" / f"{name}.tsv")


def deliver_cohort(
    cohort: SimulatedCohort,
    folder: Path,
    address: str | None = None,
    keep: Path | None = None,
    on_progress: Progress = no_progress,
    on_silence: Callable[[], None] = lambda: None,
) -> str:
    """Send the injections to `address`, or else write them as mzML, beside the sheets and the truth."""
    address = address and endpoint(address)
    _write_inputs(cohort, folder, keep)
    peaks, faults = [], []
    for injection in cohort.injections:
        run = cohort.run(injection)
        if address:
            sent = send_run(injection.name, run, address=address, simulated=True, on_silence=on_silence)
            if sent.problem:
                raise UserError(sent.problem)
        else:
            write_mzml(run, _run_path(folder, injection), cohort.started(injection))
        sample = pl.lit(injection.name).alias("sample")
        peaks.append(tables.trace_table(run.trace_truth).select(sample, pl.all()))
        faults.append(tables.fault_table(run.faults).select(sample, pl.all()))
        on_progress(injection.number, len(cohort.injections))

    all_peaks = pl.concat(peaks)
    _write_truth(cohort, all_peaks, pl.concat(faults), folder)
    outside = (~all_peaks["in_window"]).sum() / len(all_peaks)
    runs, assay, sheet = (quoted(folder / name) for name in ("runs/*.mzML", "assay.tsv", "samples.tsv"))
    analysis = f"run {runs} --assay {assay} --samples {sheet} --out {quoted(folder / 'results')}"
    return (
        f"{'Sent' if address else 'Wrote'} {counted(len(cohort.injections), 'simulated injection')} of "
        f"{counted(len(cohort.assay), 'transition')} to {address or folder / 'runs'}. "
        f"Drift carries {outside:.0%} of "
        f"the peaks over the edge of their windows. The assay, sample sheet and truth are in {folder}\n"
        f"Next: mzpilot {f'status --to {address}' if address else analysis}"
    )
