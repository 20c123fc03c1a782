"""Writing a run's own folder."""

import importlib.metadata
import platform
from pathlib import Path

import msgspec
import polars as pl

from mzpilot import __version__
from mzpilot.domain.findings import Alert, RunFindings
from mzpilot.errors import UserError
from mzpilot.formats.files import write_bytes
from mzpilot.formats.output import write_table
from mzpilot.reports.run import write_run_report
from mzpilot.transitions.hits import convincing_hits
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.layout import layout_of
from mzpilot.workflows.quantify import Evidence, quantify
from mzpilot.workflows.results import RunResult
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


def write_run_files(
    folder: Path, result: RunResult, findings: RunFindings, evidence: Evidence | None, inputs: Inputs
) -> None:
    """`summary.json` comes last, so a folder that has it is whole."""
    write_table(_scans(result, inputs), folder / "scans.tsv")
    changes = hits = None
    if evidence:
        changes = quantify([evidence], inputs).changes
        hits = convincing_hits(changes)
        write_table(psm_output(result), folder / "psms.tsv")
        write_table(changes, folder / "proteins.tsv")
    schema = dict.fromkeys(Alert.__struct_fields__, pl.String) | {"since_min": pl.Float64}
    write_table(pl.DataFrame(msgspec.to_builtins(findings.alerts), schema), folder / "alerts.tsv")
    write_run_report(folder / "report.html", findings, changes, hits)
    versions = {"mzpilot": __version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in _LIBRARIES}
    summary = {
        "format": SUMMARY_FORMAT,
        **msgspec.to_builtins(findings),
        "settings": inputs.settings,
        "versions": versions,
    }
    write_bytes(folder / "summary.json", msgspec.json.format(msgspec.json.encode(summary)))
