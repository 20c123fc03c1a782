"""Telling a targeted run from a discovery run, and writing its own folder."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.formats.output import write_table
from mzpilot.reports.targeted import Chromatograms, write_injection_report
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.run_files import write_verdict
from mzpilot.workflows.tables import scan_table
from mzpilot.workflows.targeted.cells import Flag
from mzpilot.workflows.targeted.keeper import Analysed
from mzpilot.workflows.targeted.measuring import Measured, peak_table
from mzpilot.workflows.targeted.traces import Channel, is_prm, prm_channels, srm_channels

_DDA_PRECURSORS = 100


def targeted_channels(
    result: RunResult, scans: Callable[[], Iterable[Scan]], chromatograms: Iterable[Chromatogram]
) -> list[Channel]:
    """What an SRM or an unlabelled PRM run monitored. Any other run gives nothing."""
    if channels := srm_channels(chromatograms):
        return channels
    if result.kit or not is_prm(result.facts["precursor_mz"][result.facts["ms_level"] == 2]):
        return []
    return prm_channels(scans())


def may_become_prm(result: RunResult) -> bool:
    """Whether a run has only begun, with too few precursors to be taken for data-dependent."""
    return not result.kit and len(np.unique(result.facts["precursor_mz"].round(3))) < _DDA_PRECURSORS


def _chromatograms(measured: Measured) -> Chromatograms:
    precursor = measured.precursor
    light, heavy = (
        {key.fragment or f"{form.product_mz:.1f}": form.trace for key, form in forms.items() if form.trace}
        for forms in (precursor.light, precursor.heavy)
    )
    flags = measured.flags | Flag.ION_RATIO if measured.shifted else measured.flags
    protein = precursor.analytes[0].protein
    return Chromatograms(
        precursor.name, protein * (protein != precursor.name), light, heavy, measured.peak, flags.words
    )


def write_injection_files(folder: Path, analysed: Analysed, result: RunResult, inputs: Inputs) -> None:
    write_table(peak_table(analysed.measured), folder / "peaks.tsv")
    if len(result.records):
        write_table(scan_table(result), folder / "scans.tsv")
    drawn = [_chromatograms(each) for each in analysed.measured if each.traces()]
    write_injection_report(folder / "report.html", analysed.run_findings, analysed.findings, drawn)
    write_verdict(folder, analysed.run_findings, inputs.settings, injection=analysed.findings)
