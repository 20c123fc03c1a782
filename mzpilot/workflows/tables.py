"""A run's `scans.tsv` and `psms.tsv`."""

from enum import IntEnum

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from mzpilot.quant import composition
from mzpilot.quant.agc import Fill, Source
from mzpilot.quant.composition import Floats
from mzpilot.search.psms import IS_LABELLED, peptides
from mzpilot.workflows.records import ANALYSERS
from mzpilot.workflows.results import RunResult


def label(member: IntEnum) -> str:
    return member.name.lower().replace("_", "-")


def _labels(kind: type[IntEnum], codes: NDArray) -> pl.Series:
    return pl.Series([label(member) for member in kind]).gather(codes.astype(np.int64))


def _channel_columns(
    result: RunResult, mixing: Floats | None, reference: str | None
) -> dict[str, NDArray | pl.Series]:
    if not result.kit:
        return {}
    facts, heights, channels = result.facts, result.heights, result.kit.channels
    amounts = heights if mixing is None else composition.correct_impurities(heights, mixing)
    noise = (facts["reporter_sum"] / facts["ssn"]).astype(np.float64)
    ions_per_height = composition.ions_per_height(noise, facts["resolution"], facts["injection_ms"])
    reference_column = channels.index(reference) if reference else 0
    ratios, sd = composition.log2_ratios(amounts, heights * ions_per_height[:, None], reference_column)
    has_count = (facts["reporter_sum"] > 0) & (ions_per_height > 0)
    columns: dict[str, NDArray | pl.Series] = {
        "reporter_offset_ppm": facts["reporter_offset_ppm"].round(2),
        "ion_count_source": pl.Series([None, "injection-time", "noise"]).gather(
            has_count * (1 + (noise > 0))
        ),
    }
    for prefix, values in (("raw", heights), ("share", composition.shares(amounts).round(6))):
        columns |= {
            f"{prefix}_{name}": values[:, column].astype(np.float32) for column, name in enumerate(channels)
        }
    for prefix, values in (("log2", ratios), ("sd_log2", sd)):
        for column, name in enumerate(channels):
            if column != reference_column:
                columns[f"{prefix}_{name}_over_{channels[reference_column]}"] = values[:, column].round(4)
    return columns


def scan_table(result: RunResult, mixing: Floats | None = None, reference: str | None = None) -> pl.DataFrame:
    """A row a spectrum. `mixing` is the lot's impurity matrix; `reference` is the ratios' channel."""
    facts, native_ids = result.facts, pl.Series(result.records.native_ids, dtype=pl.String)
    parent_rows = pl.Series(facts["parent_row"]).replace(-1, None)
    return pl.DataFrame(
        {
            "native_id": native_ids,
            "ms_level": facts["ms_level"],
            "rt_min": facts["rt_min"].round(6),
            "analyser": pl.Series(ANALYSERS).gather(facts["analyser"].astype(np.int64)),
            "faims_cv": facts["faims_cv"],
            "peaks": facts["peaks"],
            "ion_current": facts["ion_current"],
            "injection_ms": facts["injection_ms"].round(4),
            "agc": _labels(Fill, facts["agc"]),
            "agc_source": _labels(Source, facts["agc_source"]).replace("unknown", None),
            "agc_fill": facts["agc_fill"].round(4),
            "agc_fill_source": _labels(Source, facts["agc_fill_source"]).replace("unknown", None),
            "ms2_native_id": native_ids.gather(parent_rows),
            "precursor_mz": facts["precursor_mz"].round(6),
            "precursor_charge": pl.Series(facts["precursor_charge"]).replace(0, None),
            "isolation_specificity": facts["isolation_specificity"].round(4),
            "ssn": facts["ssn"].round(1),
        }
        | _channel_columns(result, mixing, reference)
    )


def _psm_reporters(result: RunResult) -> pl.DataFrame:
    """For each match, the reporters of its own scan or of its MS3 scans, so that `quantify` needs no more."""
    if not result.kit:
        return pl.DataFrame()
    summed = pl.col(*result.kit.channels, "ssn")
    scans = (
        result.reporter_scans()
        .fill_nan(None)
        .group_by("scan")
        .agg(pl.when(summed.count() > 0).then(summed.sum()), pl.col("injection_ms").mean())
    )
    psms = result.psms.select(scan=pl.col("row").cast(pl.Int64), is_labelled=IS_LABELLED)
    return psms.join(scans, "scan", "left", maintain_order="left").select(
        "is_labelled",
        pl.col("injection_ms").round(4),
        pl.col("ssn").round(1),
        pl.col(result.kit.channels).cast(pl.Float32).name.prefix("raw_"),
    )


def psm_output(result: RunResult) -> pl.DataFrame:
    """A row for each spectrum that matched anything, decoys and rejected matches included."""
    psms = result.psms
    facts = result.facts[psms["row"].to_numpy()]
    return psms.select(
        pl.Series("native_id", result.records.native_ids, pl.String).gather(psms["row"]),
        peptides(psms, result.space),
        "charge",
        "protein",
        pl.col("score").round(6),
        "is_decoy",
        cs.by_name("q_value", "peptide_q_value", "protein_q_value").round_sig_figs(6),
        "protein_group",
        "is_unique",
        "sites_placed",
        pl.col("rt_min").round(6),
        pl.Series("precursor_mz", facts["precursor_mz"].round(6)),
        pl.col("mass_da").round(6),
        pl.col("precursor_error_ppm").round(2),
        "isotope_error",
        "missed_cleavages",
        "matched_ions",
        pl.Series("precursor_intensity", facts["precursor_intensity"]),
        pl.Series("isolation_specificity", facts["isolation_specificity"].round(4)),
        *_psm_reporters(result),
    )
