"""The Python API: a function for each command, which calls what that command calls.

Paths may be strings. Keyword `settings` are those of `mzpilot.toml`, over any file that `config` names.
A fault that the caller can mend raises `UserError`. Notes and warnings go to the logger `mzpilot`.
Each function imports what it needs when it is called, so that importing this module is quick.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mzpilot.errors import UserError
from mzpilot.streaming.address import DEFAULT_ADDRESS

if TYPE_CHECKING:
    import polars as pl
    from numpy.typing import ArrayLike

    from mzpilot.daemon.status import Status
    from mzpilot.domain.proteome import Proteome
    from mzpilot.domain.scan import Chromatogram, Scan
    from mzpilot.models.classes.model import Method
    from mzpilot.models.panel.discovery import Discovery
    from mzpilot.models.panel.options import Calibration
    from mzpilot.models.panel.validation import Validation
    from mzpilot.simulation.cohort import SimulatedCohort
    from mzpilot.simulation.run import SimulatedRun
    from mzpilot.streaming.playback import Delivery
    from mzpilot.transitions.plan import Design
    from mzpilot.workflows.classify import Classified
    from mzpilot.workflows.export import Exported
    from mzpilot.workflows.quantify_files import Quantification
    from mzpilot.workflows.search_file import Search

__all__ = [
    "UserError",
    "classify_fasta",
    "classify_masses",
    "design",
    "discover_panel",
    "export",
    "make_scan",
    "peak_areas",
    "predict_charge",
    "predict_fragments",
    "predict_response",
    "predict_retention",
    "quantify",
    "read_fasta",
    "read_spectra",
    "score_panel",
    "search",
    "send_run",
    "simulate_cohort",
    "simulate_run",
    "status",
    "validate_panel",
]

File = str | os.PathLike[str]
Listed = File | Iterable[str] | Iterable[float]  # a file, or its lines
_log = logging.getLogger("mzpilot")


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def _several(values: Any) -> tuple[Any, ...]:
    return (values,) if isinstance(values, str | os.PathLike) else tuple(values)


def _as_text(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: os.fspath(each) if isinstance(each, os.PathLike) else each for key, each in settings.items()}


def _warn(lines: Iterable[str]) -> None:
    for line in lines:
        _log.warning(line)


@contextlib.contextmanager
def _as_file(listed: Listed) -> Iterator[Path]:
    """A Python list goes through the reader of its file, so that both are checked alike."""
    if isinstance(listed, str | os.PathLike):
        yield Path(listed)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "list.txt")
        path.write_text("".join(f"{line}\n" for line in listed), encoding="utf-8")
        try:
            yield path
        except UserError as error:
            raise UserError(str(error).replace(str(path), "the list")) from None


def read_spectra(path: File) -> Iterator[Scan]:
    """The scans of an mzML, MGF or MS2 file, plain or gzipped."""
    from mzpilot.formats import spectra

    return spectra.read_spectra(Path(path))


def read_fasta(path: File) -> Proteome:
    """The target proteins of a FASTA file, plain or gzipped."""
    from mzpilot.formats import fasta

    return fasta.read_fasta(Path(path))


def search(spectra: File, *, out: File | None = None, config: File | None = None, **settings: Any) -> Search:
    """Identify peptides, with the daemon's engine. A damaged file raises, after `out` has what was read."""
    from mzpilot.formats.output import write_table
    from mzpilot.formats.overwriting import protect_inputs
    from mzpilot.formats.settings_file import load_settings
    from mzpilot.workflows.search_file import search_file

    chosen = load_settings(_path(config), _as_text(settings))
    protect_inputs([_path(out)], [Path(spectra), _path(chosen.search.fasta), _path(config)])
    found = search_file(Path(spectra), chosen)
    if out:
        write_table(found.psms, Path(out))
    _warn(alert.summary() for alert in found.alerts)
    if found.damage:
        raise UserError(found.damage)
    return found


def quantify(
    psms: File | Sequence[File],
    *,
    out: File | None = None,
    enriched: File | Sequence[File] = (),
    modification: str | None = None,
    config: File | None = None,
    **settings: Any,
) -> Quantification:
    """Protein fold changes from tables of PSMs, or from the daemon's folders."""
    from mzpilot.formats.settings_file import load_settings
    from mzpilot.workflows.quantify_files import output_paths, quantify_files, write_quantification

    quant = load_settings(_path(config), _as_text(settings)).quant
    tables, modified = (list(map(Path, _several(files))) for files in (psms, enriched))
    paths = output_paths(Path(out), [*tables, *modified, _path(config)], quant) if out else None
    result = quantify_files(tables, quant, enriched=modified, modification=modification)
    if paths:
        write_quantification(result, paths)
    _warn(result.notes)
    return result


def predict_response(
    fasta: File, targets: Listed | None = None, *, model: File | None = None
) -> pl.DataFrame:
    """Each protein's tryptic peptides, the strongest first."""
    from mzpilot.models.response import ResponseModel
    from mzpilot.workflows import predict

    with contextlib.nullcontext() if targets is None else _as_file(targets) as path:
        table, barren = predict.predict_response(ResponseModel.load(_path(model)), Path(fasta), path)
    if barren:
        _log.warning("No tryptic peptide in the range of masses: %s", ", ".join(barren))
    return table


def predict_fragments(precursors: Listed, *, model: File | None = None) -> pl.DataFrame:
    """The relative intensities of b and y ions. In a list, write each precursor as `PEPTIDEK/2`."""
    from mzpilot.models.fragments import FragmentModel
    from mzpilot.workflows import predict

    with _as_file(precursors) as path:
        return predict.predict_fragments(FragmentModel.load(_path(model)), path)


def predict_retention(peptides: Listed, *, model: File | None = None) -> pl.DataFrame:
    """Retention on the iRT scale."""
    from mzpilot.models.retention import RetentionModel
    from mzpilot.workflows import predict

    with _as_file(peptides) as path:
        return predict.predict_retention(RetentionModel.load(_path(model)), path)


def predict_charge(peptides: Listed, *, max_charge: int = 3, model: File | None = None) -> pl.DataFrame:
    """The best precursor charge, and the probability of each."""
    from mzpilot.models.charge import ChargeModel
    from mzpilot.workflows import predict

    with _as_file(peptides) as path:
        return predict.predict_charge(ChargeModel.load(_path(model)), path, max_charge)


def design(
    *,
    targets: Listed | None = None,
    experiment: File | None = None,
    calibrate: File | Sequence[File] = (),
    any_order: bool = False,
    out: File | None = None,
    config: File | None = None,
    **settings: Any,
) -> Design:
    """A scheduled assay for `targets`, the hits of an `experiment` folder, or the setting `panel`."""
    from mzpilot.workflows.assays.design import design_assay, design_settings, write_design

    folder, runs = _path(experiment), list(map(Path, _several(calibrate)))
    with contextlib.nullcontext() if targets is None else _as_file(targets) as path:
        overrides = _as_text({**settings, "targets": path})
        chosen = design_settings(_path(config), overrides, folder, runs, _path(out))
        made = design_assay(chosen, folder, runs, any_order=any_order)
    _warn(made.warnings)
    if out:
        _log.info("\n".join(write_design(made, Path(out), chosen.export)))
    return made


def export(
    assay: File, *, instrument: str, out: File, template: File | None = None, **flags: Any
) -> Exported:
    """Write an assay, or another program's transition list, for an instrument."""
    from mzpilot.workflows.export import export_file

    if template:
        flags["template"] = Path(template)
    done = export_file(Path(assay), instrument, Path(out), **flags)
    _warn(done.notes)
    return done


def peak_areas(
    run: File, assay: File | None = None, *, config: File | None = None, **settings: Any
) -> pl.DataFrame:
    """The table of `peaks.tsv` for one MRM or PRM run, with no earlier injection to guide the picking."""
    from mzpilot.export.read import import_assay
    from mzpilot.formats.mzml import MzmlRun
    from mzpilot.formats.settings_file import load_settings
    from mzpilot.workflows.targeted import areas

    chosen = load_settings(_path(config), _as_text(settings)).cohort
    imported = import_assay(Path(assay)) if assay else None
    _warn(imported.notes if imported else ())
    return areas.peak_areas(MzmlRun(Path(run)), imported.assay if imported else (), chosen)


def discover_panel(
    cohort: File,
    *,
    case: str,
    out: File,
    samples: File | None = None,
    covariates: Sequence[str] = (),
    jobs: int | None = None,
    **flags: Any,
) -> Discovery:
    """Find a panel, cross-validate the whole procedure, and lock the panel in `out`."""
    from mzpilot.models.panel.options import Choices, Options
    from mzpilot.workflows import panel

    chosen: dict[str, Any] = {
        field.name: _several(flags.pop(field.name)) if field.default == () else flags.pop(field.name)
        for field in dataclasses.fields(Choices)
        if field.name in flags
    }
    files = panel.CohortFiles(Path(cohort), _path(samples), _several(covariates))
    choices, options = Choices(case=case, **chosen), Options(**flags)
    found, lines = panel.discover_panel(files, choices, options, Path(out), jobs, on_note=_log.warning)
    _log.info("\n".join(lines))
    _warn(found.warnings)
    return found


def validate_panel(
    panel: File,
    cohort: File,
    *,
    case: str | None = None,
    control: Sequence[str] = (),
    out: File | None = None,
    samples: File | None = None,
    covariates: Sequence[str] = (),
    calibrate: Calibration = "pools",
    prevalence: float | None = None,
) -> Validation:
    """Try a locked panel on a cohort whose classes are known. The page goes to `out`, or beside the panel."""
    from mzpilot.workflows import panel as job

    files = job.CohortFiles(Path(cohort), _path(samples), _several(covariates))
    tried, lines = job.validate_panel(
        Path(panel), files, case, _several(control), _path(out), calibrate, prevalence, on_note=_log.warning
    )
    _log.info("\n".join(lines))
    _warn(tried.warnings)
    return tried


def score_panel(
    panel: File,
    cohort: File,
    *,
    out: File | None = None,
    samples: File | None = None,
    covariates: Sequence[str] = (),
    calibrate: Calibration = "pools",
) -> pl.DataFrame:
    """Each sample's score and call, or the reason why it gets none."""
    from mzpilot.reports.panel_text import calls_table
    from mzpilot.workflows.panel import CohortFiles, score_cohort

    files = CohortFiles(Path(cohort), _path(samples), _several(covariates))
    scoring, lines = score_cohort(Path(panel), files, _path(out), calibrate, _log.warning)
    _log.info("\n".join(lines))
    _warn(scoring.warnings)
    return calls_table(scoring.calls)


def classify_masses(
    masses: Mapping[str, Listed],
    task: str | None = None,
    *,
    method: Method = "robust",
    model: File | None = None,
    prior: Mapping[str, float] | None = None,
    protons: int | None = None,
    is_complete: bool | None = None,
) -> Classified:
    """The class of one protein, from the masses of its digest by each protease."""
    from mzpilot.workflows import classify

    question, lists = classify.Question.of(task, method, _path(model), prior), {}
    for protease, listed in masses.items():
        with _as_file(listed) as path:
            lists[protease] = classify.read_masses(path, protons)
    return classify.classify_masses(lists, question, is_complete=is_complete, note=_log.warning)


def classify_fasta(
    fasta: File,
    task: str | None = None,
    *,
    method: Method = "robust",
    model: File | None = None,
    prior: Mapping[str, float] | None = None,
) -> Classified:
    """The class of each protein, from the masses of its complete digests."""
    from mzpilot.workflows.classify import Question, classify_proteome

    return classify_proteome(read_fasta(fasta), Question.of(task, method, _path(model), prior))


def simulate_run(
    *,
    out: File | None = None,
    faults: Sequence[str] = (),
    fasta: File | None = None,
    assay: File | None = None,
    lot: File | None = None,
    **spec: Any,
) -> SimulatedRun:
    """A run with known answers; iterate over it for its scans. `spec` has the fields of `RunSpec`."""
    from mzpilot.workflows.simulate.run import deliver_run, prepare_run

    inputs = _path(fasta), _path(assay), _path(lot)
    run = prepare_run(spec, _several(faults), *inputs)
    if out:
        _log.info(deliver_run(run, Path(out), keep=inputs))
    return run


def simulate_cohort(
    *, out: File | None = None, faults: Sequence[str] = (), assay: File | None = None, **spec: Any
) -> SimulatedCohort:
    """MRM injections with a planted panel. `spec` has the fields of `CohortSpec`."""
    from mzpilot.workflows.simulate.cohort import deliver_cohort, prepare_cohort

    cohort = prepare_cohort(spec, _several(faults), _path(assay))
    if out:
        _log.info(deliver_cohort(cohort, Path(out), keep=_path(assay)))
    return cohort


def make_scan(mz: ArrayLike, intensity: ArrayLike, **header: Any) -> Scan:
    """A scan from centroided peaks in any order, and the fields of the protocol's scan header."""
    import msgspec
    import numpy as np

    from mzpilot.domain.scan import Scan, ScanHeader
    from mzpilot.formats.peaks import tidy_points

    try:
        fields = msgspec.to_builtins(ScanHeader(**header), enc_hook=np.generic.item)
        return Scan(msgspec.convert(fields, ScanHeader), *tidy_points(np.asarray(mz), np.asarray(intensity)))
    except ValueError as error:
        raise UserError(f"The scan {header['native_id']!r} is not valid: {error}.") from None


def send_run(
    name: str,
    scans: Iterable[Scan | Chromatogram],
    *,
    to: str = DEFAULT_ADDRESS,
    key: File | None = None,
    speed: float | None = None,
) -> Delivery:
    """Send scans in time order, flat out or at `speed` times true speed. Waits until the daemon has them."""
    from mzpilot.simulation.run import SimulatedRun
    from mzpilot.streaming import playback

    sent = playback.send_run(
        name,
        scans,
        address=to,
        key=_path(key),
        speed=speed,
        simulated=isinstance(scans, SimulatedRun),
        on_silence=lambda: _log.warning("Waiting for the daemon at %s.", to),
    )
    if sent.problem:
        raise UserError(sent.problem)
    return sent


def status(to: str = DEFAULT_ADDRESS, *, key: File | None = None, timeout_s: float = 3.0) -> Status:
    """The daemon's verdict and figures."""
    from mzpilot.daemon.status import StatusClient

    with StatusClient(to, _path(key)) as client:
        return client.require(timeout_s)
