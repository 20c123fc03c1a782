"""Observations for the assay, from an analysed run, a file of spectra, a table of times or a run's folder."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import polars as pl

from mzpilot.callbacks import Progress, no_progress
from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.observations import Ion, Observations, Sighting
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.scan import Scan
from mzpilot.domain.settings import Settings
from mzpilot.errors import UserError
from mzpilot.formats.observations import OBSERVATIONS_FILE, experiment_observations, read_observations
from mzpilot.formats.peptide_notation import with_proforma
from mzpilot.formats.peptide_tables import MAX_Q_VALUE, open_results, read_run_folders, table_peptides
from mzpilot.transitions.labels import STANDARDS, light_form
from mzpilot.workflows.assays.inputs import without_tags

if TYPE_CHECKING:
    from mzpilot.workflows.results import RunResult

_ACCURATE_DA, _ION_TRAP_DA = 0.02, 0.4
_SPECTRA_SUFFIXES = (".mzml", ".mgf", ".ms2")
_MINUTES = ("rt", "rt_min", "Retention time", "Retention", "RT_detected")
_LONGEST_RUN_MIN = 600


def _is_beam_type(scan: Scan) -> bool:
    """An ion trap's resonant CID ranks the ions otherwise than a collision cell does."""
    header = scan.header
    activation = header.precursors[0].activation if header.precursors else None
    return activation == "hcd" or (activation == "cid" and header.analyser in ("tof", "quadrupole"))


def _fragments(peptide: Peptide, charge: int, scan: Scan) -> tuple[tuple[Ion, float], ...]:
    tolerance_da = _ACCURATE_DA if scan.header.analyser in ("ft", "tof") else _ION_TRAP_DA
    running, found = np.concatenate([[0], np.cumsum(scan.intensity, dtype=np.float64)]), []
    for series, ions in (("b", peptide.b_ions), ("y", peptide.y_ions)):
        for ion_charge in range(1, 3 if charge > 1 else 2):
            mz = ions(ion_charge)
            heights = (
                running[scan.mz.searchsorted(mz + tolerance_da)]
                - running[scan.mz.searchsorted(mz - tolerance_da)]
            )
            found += [
                (Ion(series, at + 1, ion_charge), height)
                for at, height in enumerate(heights.tolist())
                if height > 0
            ]
    top = max((height for _, height in found), default=1)
    return tuple((ion, round(height / top, 4)) for ion, height in found)


def observations_of_psms(run: str, psms: pl.DataFrame, scans: Iterable[Scan] = ()) -> Observations:
    """From an unlabelled run's `psms.tsv`. With its scans, the best matches give fragment ratios."""
    height, time = pl.col("precursor_intensity").fill_nan(None), pl.col("rt_min").fill_nan(None)
    accepted = psms.filter(pl.col("q_value") <= MAX_Q_VALUE, ~pl.col("is_decoy"))
    has_heights = bool(accepted.select(height.gt(0).any()).item())
    precursors = accepted.group_by("peptide", "charge", maintain_order=True).agg(
        best=pl.col("native_id").get(pl.col("score").arg_max()),
        rt_min=time.filter(height == height.max()).median().fill_null(time.median()),
        signal=height.max().fill_null(0).cast(pl.Float64) if has_heights else pl.len().cast(pl.Float64),
    )
    by_scan = {
        best: Sighting(text, charge, rt_min, signal)
        for text, charge, best, rt_min, signal in precursors.iter_rows()
    }
    for scan in scans if by_scan else ():
        if (sighting := by_scan.get(scan.header.native_id)) and sighting.charge and _is_beam_type(scan):
            fragments = _fragments(Peptide.parse(sighting.peptide), sighting.charge, scan)
            by_scan[scan.header.native_id] = msgspec.structs.replace(sighting, fragments=fragments)
    return Observations(run, tuple(by_scan.values()))


def observations_of_result(run: str, result: "RunResult", scans: Iterable[Scan] = ()) -> Observations | None:
    """None for a run that is labelled or was not searched."""
    from mzpilot.workflows.tables import psm_output

    if result.kit or not result.engine or not len(result.searched_rows):
        return None
    search = result.engine.settings
    if len(without_tags(search)) < len(search.fixed_rules):
        return None
    return observations_of_psms(run, psm_output(result), scans)


def _of_table(path: Path, rows: pl.DataFrame) -> list[Observations]:
    """From rows of `run`, `peptide`, `charge`, `rt` and `intensity`."""
    rows = rows.drop_nulls("rt")
    if rows.is_empty() or not rows["rt"].is_between(0, _LONGEST_RUN_MIN).all():
        raise UserError(
            f"{path} needs retention times from 0 to {_LONGEST_RUN_MIN} minutes, not seconds or iRT."
        )
    light = {text: str(light_form(Peptide.parse(text))) for text in rows["peptide"].unique()}
    columns = ("peptide", "charge", "rt", pl.col("intensity").fill_null(1))
    return [
        Observations(
            f"{path} {run}",
            tuple(Sighting(light[text], *rest) for text, *rest in part.select(columns).iter_rows()),
        )
        for (run,), part in sorted(rows.partition_by("run", as_dict=True).items())
    ]


def _of_times_file(path: Path, settings: Settings) -> list[Observations]:
    table = open_results(path)
    if not table.has(_MINUTES):
        raise UserError(f"{path} has no column of retention times. Name it rt_min, in minutes.")
    rows = table_peptides(table, without_tags(settings.search)).table
    is_fragpipe = table.has("Assigned Modifications") and table.has("Retention")  # which gives seconds
    return _of_table(path, rows.with_columns(pl.col("rt") / (60 if is_fragpipe else 1)))


def _of_folder(folder: Path) -> list[Observations]:
    if (folder / OBSERVATIONS_FILE).is_file():
        return [read_observations(folder)]
    return experiment_observations(folder) or _of_table(folder, read_run_folders(folder).table)


def _searched(
    paths: Sequence[Path], settings: Settings, proteome: Proteome, on_progress: Progress
) -> Iterator[Observations]:
    from mzpilot.formats.spectra import read_spectra
    from mzpilot.search.engine import SearchEngine
    from mzpilot.workflows.search_file import search_file

    entries = [(header, proteome.sequence(at)) for at, header in enumerate(proteome.headers)]
    entries.append(("iRT-biognosys", "".join(peptide.sequence for peptide in STANDARDS["biognosys"])))
    engine = SearchEngine(Proteome.from_entries(entries), settings.search)
    for path in paths:
        try:
            found = search_file(path, settings, engine=engine, on_progress=on_progress)
        except UserError as error:
            raise UserError(f"Cannot calibrate from {path}. {error}") from None
        if found.damage:
            raise UserError(found.damage)
        with_proforma(path, found.psms, ())  # refuses a labelled run
        observations = observations_of_psms(str(path), found.psms, read_spectra(path))
        if all(sighting.rt_min is None for sighting in observations.sightings):
            raise UserError(
                f"{path} has no peptide at 1% FDR with a retention time. Check --fasta and --fixed-mod."
            )
        yield observations


def _scouted(
    paths: Sequence[Path], settings: Settings, candidates: Callable[[], Iterable[Peptide]]
) -> dict[Path, Observations]:
    """For those of the files that are MRM runs."""
    from mzpilot.workflows.targeted.scouting import mrm_channels, scouted

    runs = {path: channels for path in paths if (channels := mrm_channels(path))}
    peptides = list(candidates()) if runs else []
    return {path: scouted(path, channels, peptides, settings.cohort) for path, channels in runs.items()}


def read_calibration(
    paths: Sequence[Path],
    settings: Settings,
    proteome: Proteome,
    on_progress: Progress = no_progress,
    candidates: Callable[[], Iterable[Peptide]] = tuple,
) -> list[Observations]:
    """Unlabelled runs, in the order given: spectra to search, MRM runs, tables of times, or output folders.

    `candidates` gives the peptides that an MRM run's transitions may belong to.
    """
    if absent := [path for path in paths if not path.exists()]:
        raise UserError(f"Cannot open {absent[0]}: there is no such file or folder. Check the name.")
    spectra = [path for path in paths if path.name.lower().removesuffix(".gz").endswith(_SPECTRA_SUFFIXES)]
    scouts = _scouted(spectra, settings, candidates) if spectra else {}
    spectra = [path for path in spectra if path not in scouts]
    searched = _searched(spectra, settings, proteome, on_progress)
    runs: list[Observations] = []
    for path in paths:
        if path in spectra:
            runs.append(next(searched))
        elif path in scouts:
            runs.append(scouts[path])
        else:
            runs += _of_folder(path) if path.is_dir() else _of_times_file(path, settings)
    return runs
