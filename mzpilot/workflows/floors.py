"""Leaving out the PSMs whose reporters are too weak, or whose precursor is too impure, to quantify."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from mzpilot.domain.findings import Alert, Severity
from mzpilot.domain.reporters import ReporterTable
from mzpilot.domain.settings.quant import QuantSettings
from mzpilot.domain.text import counted
from mzpilot.quant.plex import MIN_ISOLATION_SPECIFICITY


def _fact(table: ReporterTable, name: str) -> pl.Expr:
    """Null where it is unknown."""
    return pl.col(name).fill_nan(None) if name in table.psms.columns else pl.lit(None, pl.Float64)


def _specificity(table: ReporterTable) -> pl.Expr:
    return _fact(table, "isolation_specificity")


def _average_sn(table: ReporterTable) -> pl.Expr:
    summed = _fact(table, "ssn")
    return pl.when(summed > 0).then(summed / len(table.channels))


def _usually_pure(table: ReporterTable) -> ReporterTable:
    """Another program has accepted its proteins, so one without pure scans keeps its others."""
    is_pure = _specificity(table).fill_null(1) >= MIN_ISOLATION_SPECIFICITY
    flagged = table.psms.with_columns(is_pure=is_pure)
    is_kept = pl.col("is_pure") | ~pl.col("is_pure").any().over("protein") if table.source else "is_pure"
    return replace(table, psms=flagged.filter(is_kept).drop("is_pure"))


def _report(values: pl.Series, floor: float, name: str, advice: str) -> list[Alert]:
    below, unknown, psms = int((values < floor).sum()), values.null_count(), counted(len(values), "PSM")
    alerts = []
    if unknown < len(values):
        message = f"Left out {below:,} of {psms} for {name} under {floor:g}."
        alerts.append(Alert("note" if below < len(values) else "warning", "floor", message, subject=name))
    if unknown and floor:
        message = f"Kept {unknown:,} of {psms} without checking, since their {name} is not known."
        severity: Severity = "warning" if unknown > len(values) / 2 else "note"
        alerts.append(Alert(severity, "floor-unknown", message, advice, subject=name))
    return alerts


def above_floors(
    tables: Sequence[ReporterTable], quant: QuantSettings, alerts: list[Alert]
) -> list[ReporterTable]:
    """Each floor that is set is reported in `alerts`. A PSM whose value is unknown passes."""
    kept = list(map(_usually_pure, tables) if quant.min_isolation_specificity is None else tables)
    floors = (
        (quant.min_isolation_specificity, _specificity, "isolation specificity", "It needs MS1 scans."),
        (quant.min_average_sn, _average_sn, "average reporter S/N", "It needs noise, which mzML seldom has."),
    )
    for floor, value, name, advice in floors:
        if floor is not None and kept:
            values = [table.psms.with_columns(value=value(table))["value"].cast(pl.Float64) for table in kept]
            alerts += _report(pl.concat(values), floor, name, advice)
            kept = [
                replace(table, psms=table.psms.filter((own >= floor).fill_null(True)))
                for table, own in zip(kept, values, strict=True)
            ]
    return [table for table in kept if len(table.psms)]
