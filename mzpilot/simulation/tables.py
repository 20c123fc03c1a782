"""The truth of simulations, as tables."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from mzpilot.chemistry.kits import Kit
from mzpilot.simulation.cohort import SimulatedCohort
from mzpilot.simulation.faults import FAULT_KINDS, Fault
from mzpilot.simulation.grid import Condition
from mzpilot.simulation.molecules import ALKYLATION
from mzpilot.simulation.run import SimulatedRun
from mzpilot.simulation.sample import ProteinTruth
from mzpilot.simulation.spectra import SpectrumSet
from mzpilot.simulation.truth import TraceTruth

TRUTH_SUFFIX = ".truth.tsv"


def truth_path(folder: Path, name: str) -> Path:
    """Where the truth of the spectra called `name` stands."""
    return folder / f"{name}{TRUTH_SUFFIX}"


def _fixed_modifications(kit: Kit | None) -> pl.Expr:
    """What a search would declare, as `--fixed-mod` takes it. Some engines' tables leave these out."""
    rules = (ALKYLATION, *(kit.label_rules if kit else ()))
    return pl.lit(" ".join(f"{rule.residues or rule.site}={rule.mass:.6f}" for rule in rules))


def spectra_table(spectra: SpectrumSet, condition: Condition) -> pl.DataFrame:
    columns = {
        "native_id": [scan.header.native_id for scan in spectra.scans],
        "peptide": [str(peptide) for peptide in spectra.peptides],
        "charge": [scan.header.precursors[0].charge for scan in spectra.scans],
        "protein": spectra.proteins,
        "n_peaks": [len(scan.mz) for scan in spectra.scans],
        "n_by_ions": spectra.by_ions,
        "n_companion_ions": spectra.companion_ions,
    }
    levels = {factor: pl.lit(str(span)) for factor, span in condition._asdict().items()}
    return pl.DataFrame(columns).with_columns(**levels, fixed_modifications=_fixed_modifications(None))


def scan_table(run: SimulatedRun) -> pl.DataFrame:
    """A row for each scan acquired so far, lost ones too."""
    channels = run.spec.channels if run.spec.tags else ()
    schema = {
        "native_id": pl.String,
        "ms_level": pl.Int64,
        "rt_min": pl.Float64,
        "reached_target": pl.Boolean,
        "mass_error_ppm": pl.Float64,
        "lost": pl.Boolean,
        "peptide": pl.String,
        "charge": pl.Int64,
        "protein": pl.String,
        "in_fasta": pl.Boolean,
        "purity": pl.Float64,
        "reporter_purity": pl.Float64,
        "co_isolated": pl.String,
    }
    rows = [
        {
            **truth._asdict(),
            "peptide": truth.peptide and str(truth.peptide),
            "co_isolated": " ".join(map(str, truth.co_isolated)),
        }
        for truth in run.scan_truth
    ]
    table = pl.DataFrame({name: [row[name] for row in rows] for name in schema}, schema)
    unknown = (np.nan,) * len(channels)
    shares = np.array([truth.channel_shares or unknown for truth in run.scan_truth])
    return table.with_columns(
        *(pl.Series(f"share_{channel}", shares[:, at]) for at, channel in enumerate(channels)),
        fixed_modifications=_fixed_modifications(run.spec.tags),
    ).with_columns(pl.col(pl.Float64).round(6))


def trace_table(traces: Sequence[TraceTruth]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "native_id": trace.native_id,
            "protein": trace.transition.protein,
            "peptide": str(trace.transition.peptide),
            "label": trace.transition.label,
            "fragment": trace.transition.fragment,
            "precursor_mz": round(trace.transition.precursor_mz, 6),
            "product_mz": round(trace.transition.product_mz, 6),
            "rt_min": round(trace.apex_min, 4),
            "area": round(trace.area, 4),
            "interference_area": round(trace.interference_area, 4),
            "in_window": trace.in_window,
        }
        for trace in traces
    )


def protein_table(truth: ProteinTruth) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "protein": truth.names,
            "changed": truth.changed,
            "reference": [truth.reference] * len(truth.names),
            **{f"log2_fold_change_{name}": change for name, change in truth.log2_fold_change.items()},
            **{f"amount_{channel}": truth.amounts[:, at] for at, channel in enumerate(truth.channels)},
        }
    ).with_columns(pl.col(pl.Float64).round_sig_figs(6))


def fault_table(faults: Sequence[Fault]) -> pl.DataFrame:
    schema = {
        "fault": pl.String,
        "onset_min": pl.Float64,
        "end_min": pl.Float64,
        "size": pl.Float64,
        "size_means": pl.String,
        "target": pl.String,
    }
    rows = [
        (
            fault.kind,
            fault.onset_min,
            fault.until_min if np.isfinite(fault.until_min) else None,
            fault.amount,
            FAULT_KINDS[fault.kind].size_means,
            fault.target,
        )
        for fault in faults
    ]
    return pl.DataFrame(rows, schema, orient="row")


def sample_sheet(run: SimulatedRun) -> pl.DataFrame:
    """The channels as their owner believes them to be: no fault shows here."""
    table = pl.DataFrame({"channel": run.spec.channels, "condition": run.spec.channel_conditions})
    earlier_plexes = (run.spec.plex - 1) * pl.len()
    return table.with_columns(replicate=(pl.int_range(1, pl.len() + 1) + earlier_plexes).over("condition"))


def injection_sheet(cohort: SimulatedCohort) -> pl.DataFrame:
    return pl.DataFrame(
        (
            {
                "file": f"{injection.name}.mzML",
                "sample": injection.name,
                "subject": None
                if injection.subject is None
                else f"S{cohort.spec.series}-{injection.subject + 1:04d}",
                "class": injection.group or injection.kind,
                "batch": injection.batch,
                "type": injection.kind,
            }
            for injection in cohort.injections
        ),
        infer_schema_length=None,
    )


def cohort_table(cohort: SimulatedCohort, log2_values: np.ndarray) -> pl.DataFrame:
    """Values by injection and protein, in the layout of a cohort table: without the blanks."""
    sheet = injection_sheet(cohort)
    finite = np.where(np.isfinite(log2_values), log2_values, np.nan).round(5)
    # A protein may be called what it likes, even "class".
    names = [f"{name} protein" if name in (*sheet.columns, "") else name for name in cohort.proteins]
    table = sheet.hstack(pl.DataFrame(finite, names, orient="row"))
    return table.filter(pl.col("type") != "blank").drop("file", "subject", "type")


def panel_table(cohort: SimulatedCohort) -> pl.DataFrame:
    batches = {f"log2_batch_{at}": shift.round(5) for at, shift in enumerate(cohort.batch_log2, 1)}
    return pl.DataFrame(
        {
            "protein": cohort.proteins,
            "in_panel": cohort.in_panel,
            "log2_effect": cohort.log2_effect,
            "stable": cohort.is_stable,
            **batches,
        }
    )
