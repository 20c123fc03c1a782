"""Writing a run's own folder."""

import functools
import importlib.metadata
import platform
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from mzpilot import __version__
from mzpilot.domain.findings import Alert, RunFindings
from mzpilot.domain.settings import Settings
from mzpilot.errors import UserError
from mzpilot.formats.files import write_bytes
from mzpilot.formats.output import write_table
from mzpilot.reports.run import write_run_report
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.layout import layout_of
from mzpilot.workflows.quantify import Evidence, quantify
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.run_detail import run_detail
from mzpilot.workflows.tables import psm_output, scan_table

SUMMARY_FORMAT = 1
_LIBRARIES = ("numpy", "numba", "onnxruntime", "polars", "pymzml")


def _scans(result: RunResult, inputs: Inputs) -> pl.DataFrame:
    if not result.kit:
        return scan_table(result)
    try:
        layout = layout_of(result.info.name, result.kit, result.heights[result.quant_rows], inputs)
    except UserError:  # the findings carry it as a fault
        return scan_table(result)
    return scan_table(result, layout.mixing, next(iter(layout.samples), None))


def _without_secrets(settings: Settings) -> dict[str, Any]:
    """Results get passed around, and a webhook's address or a command's arguments often hold a password."""
    values = msgspec.to_builtins(settings)
    for key in ("notify_webhook", "notify_command"):
        values["alerts"][key] = values["alerts"][key] and "(set)"
    return values


@functools.cache
def _versions() -> dict[str, str]:
    own = {"mzpilot": __version__, "python": platform.python_version()}
    return own | {name: importlib.metadata.version(name) for name in _LIBRARIES}


def write_run_files(
    folder: Path, result: RunResult, findings: RunFindings, evidence: Evidence | None, inputs: Inputs
) -> None:
    write_table(_scans(result, inputs), folder / "scans.tsv")
    quantities = quantify([evidence], inputs) if evidence else None
    if quantities:
        write_table(psm_output(result), folder / "psms.tsv")
        write_table(quantities.changes, folder / "proteins.tsv")
    write_run_report(folder / "report.html", findings, run_detail(result, inputs, quantities))
    write_verdict(folder, findings, inputs.settings)


def write_verdict(folder: Path, findings: RunFindings, settings: Settings, **more: object) -> None:
    """`summary.json` comes last, so a folder that has it is whole."""
    schema = dict.fromkeys(Alert.__struct_fields__, pl.String) | dict.fromkeys(
        ("since_min", "until_min"), pl.Float64
    )
    write_table(pl.DataFrame(msgspec.to_builtins(findings.alerts), schema), folder / "alerts.tsv")
    summary = {
        "format": SUMMARY_FORMAT,
        **msgspec.to_builtins(findings),
        **more,
        "settings": _without_secrets(settings),
        "versions": _versions(),
    }
    write_bytes(folder / "summary.json", msgspec.json.format(msgspec.json.encode(summary)))
