"""Simulating a cohort of MRM injections into files, or live into a daemon."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mzpilot.errors import UserError
from mzpilot.formats.assay import read_assay, write_assay
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.mzml_writer import write_mzml
from mzpilot.formats.output import write_table
from mzpilot.simulation import tables
from mzpilot.simulation.cohort import CohortSpec, SimulatedCohort
from mzpilot.simulation.faults import Fault
from mzpilot.streaming.address import endpoint
from mzpilot.streaming.playback import send_run
from mzpilot.workflows.simulate_run import Progress, fit_duration, given, write_settings


def _numbered_fault(text: str) -> tuple[int, Fault]:
    parts = re.fullmatch(r"\s*(\d{1,6}):(.+)", text, re.ASCII)
    if not parts:
        raise UserError(f"{text!r} names no injection. Put its number first: 12:spray-loss,onset=5.")
    return int(parts[1]), Fault.parse(parts[2])


def prepare_cohort(
    settings: dict[str, Any], faults: Sequence[str] = (), assay: Path | None = None
) -> SimulatedCohort:
    """A cohort from fields of `CohortSpec`, of which None takes the default, and perhaps the user's assay."""
    transitions = read_assay(assay) if assay else ()
    settings = fit_duration(given(settings), transitions)
    return SimulatedCohort(CohortSpec(**settings, faults=tuple(map(_numbered_fault, faults))), transitions)


def deliver_cohort(
    cohort: SimulatedCohort,
    folder: Path,
    address: str | None = None,
    keep: Path | None = None,
    on_progress: Progress = lambda done, total: None,
    on_silence: Callable[[], None] = lambda: None,
) -> str:
    """Send the injections to `address`, or else write them as mzML, beside the sheets and the truth."""
    address = address and endpoint(address)
    if not (keep and keep.resolve() == (folder / "assay.tsv").resolve()):
        write_assay(cohort.assay, folder / "assay.tsv")
    write_fasta(cohort.proteome, folder / "proteins.fasta")
    write_table(tables.injection_sheet(cohort), folder / "samples.tsv")
    write_settings(cohort.spec, folder / "settings.json")

    peaks, faults = [], []
    for injection in cohort.injections:
        run = cohort.run(injection)
        if address:
            sent = send_run(injection.name, run, address=address, simulated=True, on_silence=on_silence)
            if sent.problem:
                raise UserError(sent.problem)
        else:
            write_mzml(run, folder / "runs" / f"{injection.name}.mzML")
        sample = pl.lit(injection.name).alias("sample")
        peaks.append(tables.trace_table(run.trace_truth).select(sample, pl.all()))
        faults.append(tables.fault_table(run.faults).select(sample, pl.all()))
        on_progress(injection.number, len(cohort.injections))

    truth = folder / "truth"
    real = np.array([cohort.log2_amounts(injection) for injection in cohort.injections])
    with np.errstate(divide="ignore"):
        prepared = np.log2([cohort.prepared_amounts(injection) for injection in cohort.injections])
    drift = pl.Series("drift_min", [cohort.drift_min(injection) for injection in cohort.injections])
    all_peaks = pl.concat(peaks)
    write_table(tables.cohort_table(cohort, real), truth / "amounts.tsv")
    write_table(tables.cohort_table(cohort, prepared), truth / "cohort.tsv")
    write_table(tables.injection_sheet(cohort).with_columns(drift.round(4)), truth / "injections.tsv")
    write_table(tables.panel_table(cohort), truth / "proteins.tsv")
    write_table(all_peaks, truth / "peaks.tsv")
    write_table(pl.concat(faults), truth / "faults.tsv")
    outside = (~all_peaks["in_window"]).sum() / len(all_peaks)
    return (
        f"{'Sent' if address else 'Wrote'} {len(cohort.injections)} simulated injections of "
        f"{len(cohort.assay)} transitions to {address or folder / 'runs'}. Drift carries {outside:.0%} of "
        f"the peaks over the edge of their windows. The assay, sample sheet and truth are in {folder}"
    )
