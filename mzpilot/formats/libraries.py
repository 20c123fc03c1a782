"""Spectral libraries: OpenSWATH, DIA-NN, Spectronaut and PeakView tables, msms.txt, MSP, blib, our runs."""

import contextlib
import re
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.files import read_text
from mzpilot.formats.observations import OBSERVATIONS_FILE, experiment_observations, read_observations
from mzpilot.formats.peptide_notation import ALKYLATION, PeptideRows, parse_notation, with_proforma
from mzpilot.formats.peptide_tables import MAX_CHARGE, is_trusted, open_results, precursor_columns
from mzpilot.formats.tables import Table

_ION_TYPE = ("ion_type", "FragmentType", "frg_type")
_ORDINAL = ("ordinal", "FragmentSeriesNumber", "FragmentNumber", "frg_nr")
_ION_CHARGE = ("fragment_charge", "ProductCharge", "frg_z")
_INTENSITY = ("LibraryIntensity", "RelativeIntensity", "intensity")
# y7, y7^2/0.002 or y7(2+); not y7-18 or the isotope y7i.
_ANNOTATION = r"^(?<ion_type>[by])(?<ordinal>\d{1,4})(?:[\^(](?<fragment_charge>\d)(?:\+\))?)?(?:$|[/,\s])"
_SPECTRUM_SCHEMA = pl.Schema(
    {"peptide": str, "charge": int, "protein": str, "rt": float, "annotation": str, "intensity": float}
)
_PRECISE_DA, _ION_TRAP_DA = 0.03, 0.5
_MAX_PEAKS = 1_000_000

Spectrum = tuple[str, int, str | None, float | None]  # peptide, charge, protein and retention time


def _from_annotations(rows: pl.DataFrame) -> pl.DataFrame:
    ion = pl.col("annotation").str.extract_groups(_ANNOTATION).struct.unnest()
    return rows.with_columns(ion).with_columns(
        pl.col("ordinal").cast(pl.Int64), pl.col("fragment_charge").cast(pl.Int64).fill_null(1)
    )


def holds_fragments(table: Table) -> bool:
    return table.has(_ION_TYPE) or table.has("Annotation") or table.has("Matches")


def _table_ions(table: Table) -> pl.DataFrame:
    rows = precursor_columns(table).with_columns(keep=is_trusted(table))

    def text(name: str | tuple[str, ...], *, optional: bool = False) -> pl.Series:
        return pl.Series(table.text(name, optional=optional), dtype=pl.String)

    if table.has(_ION_TYPE):
        rows = rows.with_columns(
            pl.col("keep")
            & text("FragmentLossType", optional=True).str.to_lowercase().is_in(["", "noloss", "none"]),
            ion_type=text(_ION_TYPE).str.to_lowercase(),
            ordinal=table.integers(_ORDINAL),
            fragment_charge=table.integers(_ION_CHARGE, 1, MAX_CHARGE),
            intensity=table.numbers(_INTENSITY),
        )
    elif table.has("Annotation"):
        rows = _from_annotations(
            rows.with_columns(annotation=text("Annotation"), intensity=table.numbers(_INTENSITY))
        )
    elif table.has("Matches"):
        names, heights = text("Matches").str.split(";"), text("Intensities").str.split(";")
        table.check("Intensities", (names.list.len() == heights.list.len()).to_numpy(), "as long as Matches")
        rows = rows.with_columns(
            annotation=names, intensity=heights, score=table.numbers("Score", optional=True)
        )
        best = rows.filter("keep").sort("score", descending=True, maintain_order=True)
        rows = best.unique(["peptide", "charge"], keep="first", maintain_order=True).explode(
            "annotation", "intensity"
        )
        rows = _from_annotations(rows.with_columns(pl.col("intensity").cast(pl.Float64, strict=False)))
    else:
        raise UserError(
            f"{table.path} has no fragment ions. Give a spectral library (TSV, MSP or blib), msms.txt, "
            "or a table with peptide, charge, ion_type, ordinal, fragment_charge and intensity."
        )
    return rows.filter("keep")


def _matched(
    text: str, charge: int, mz: NDArray, intensity: NDArray, tolerance_da: float
) -> list[tuple[str, float]]:
    """The highest peak near each b and y ion, for libraries that do not name their peaks."""
    try:
        peptide = parse_notation(text)
    except UserError:
        return [("", 0.0)]  # reported with the other unreadable peptides
    ions = []
    for ion_type, series in (("b", peptide.b_ions), ("y", peptide.y_ions)):
        for ion_charge in range(1, min(charge, 2) + 1):
            near = np.abs(series(ion_charge)[:, None] - mz) <= tolerance_da
            heights = (near * intensity).max(axis=1, initial=0)
            ions += [
                (f"{ion_type}{at + 1}^{ion_charge}", float(heights[at])) for at in np.flatnonzero(heights)
            ]
    return ions


def _msp_entry(entry: str) -> tuple[Spectrum, list[tuple[str, float]]]:
    head, count, peak_text = re.split(r"(?im)^Num ?peaks:\s*(\d+).*$", entry, maxsplit=1)
    name = re.match(r"\s*(\S+)/(\d+)", head)
    if not name:
        raise ValueError("its name is not PEPTIDE/charge")
    fields = {key.lower(): value.strip('"') for key, value in re.findall(r'(\w+)=("[^"]*"|\S+)', head)}
    text, charge = name[1], int(name[2])
    if listed := re.findall(r"[/(](-?\d+),[A-Z],([^/()]+)", fields.get("mods", "")):
        parts = ["", *re.sub(r"\([^)]*\)|\[[^\]]*\]", "", text)]
        for position, modification in listed:
            on_terminus = position == "0" and modification == "Acetyl" and parts[1][0] != "K"
            parts[0 if on_terminus else int(position) + 1] += f"[{modification}]"
        text = "".join(parts)
    peaks = [line.split(maxsplit=2) for line in peak_text.splitlines() if line.strip()]
    if len(peaks) < int(count):
        raise ValueError(f"it has {len(peaks)} of its {counted(int(count), 'peak')}")
    ions = [(peak[2].strip('"'), float(peak[1])) for peak in peaks if len(peak) > 2]
    if not any(re.match(_ANNOTATION.replace("?<", "?P<"), annotation) for annotation, _ in ions):
        mz, intensity = (np.array([float(peak[column]) for peak in peaks]) for column in (0, 1))
        ions = _matched(
            text, charge, mz, intensity, _ION_TRAP_DA if fields.get("inst") == "it" else _PRECISE_DA
        )
    time = fields.get("irt") or fields.get("retentiontime") or fields.get("rt")
    protein = fields.get("protein", "").partition(" ")[0] or None
    return (text, charge, protein, float(time.split(",")[0]) if time else None), ions


def _msp_spectra(path: Path) -> Iterator[tuple[Spectrum, list[tuple[str, float]]]]:
    for number, entry in enumerate(re.split(r"(?im)^Name:", read_text(path))[1:], 1):
        try:
            yield _msp_entry(entry)
        except (ValueError, IndexError) as error:
            raise UserError(
                f"{path}: entry {number} is not an MSP spectrum ({error}). Export it again."
            ) from None


def _blib_array(blob: bytes, count: int, item: str) -> NDArray:
    """BiblioSpec compresses an array only if that makes it smaller."""
    size = min(count, _MAX_PEAKS) * np.dtype(item).itemsize
    return np.frombuffer(
        blob if len(blob) == size else zlib.decompressobj().decompress(blob, size + 1), item, count
    )


def _blib_spectra(path: Path) -> Iterator[tuple[Spectrum, list[tuple[str, float]]]]:
    try:
        with contextlib.closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as library:
            shifts: dict[int, list[tuple[int, float]]] = {}
            for spectrum, position, mass in library.execute(
                "SELECT RefSpectraID, position, mass FROM Modifications"
            ):
                shifts.setdefault(spectrum, []).append((position, mass))
            for spectrum, sequence, charge, time, count, mz, intensity in library.execute(
                "SELECT id, peptideSeq, precursorCharge, retentionTime, numPeaks, peakMZ, peakIntensity "
                "FROM RefSpectra JOIN RefSpectraPeaks ON id = RefSpectraID ORDER BY id"
            ):
                text = str(Peptide(sequence).shifted(shifts.get(spectrum, ())))
                peaks = _blib_array(mz, count, "<f8"), _blib_array(intensity, count, "<f4")
                yield (text, charge, None, time), _matched(text, charge, *peaks, _PRECISE_DA)
    except (sqlite3.Error, zlib.error, ValueError, TypeError, IndexError) as error:
        raise UserError(
            f"Cannot read {path} as a BiblioSpec library ({error}). Check the name, or export it again."
        ) from None


def _run_spectra(folder: Path) -> Iterator[tuple[Spectrum, list[tuple[str, float]]]]:
    """The best spectrum of each precursor, as a run's folder keeps it. Targeted runs monitor too few ions."""
    runs = (
        [read_observations(folder)]
        if (folder / OBSERVATIONS_FILE).is_file()
        else experiment_observations(folder)
    )
    sightings = [each for run in runs if not run.is_targeted for each in run.sightings if each.fragments]
    if not sightings:
        raise UserError(
            f"{folder} holds no spectra of an unlabelled run with beam-type fragmentation. "
            "Give the --out folder of such a run, or a spectral library."
        )
    for each in sorted(sightings, key=lambda sighting: -sighting.signal):
        ions = [(f"{ion.fragment}^{ion.charge}", height) for ion, height in each.fragments]
        yield (each.peptide, each.charge or 0, None, each.rt_min), ions


_SPECTRUM_READERS = {".msp": _msp_spectra, ".blib": _blib_spectra}


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_spectrum_library(path: Path) -> bool:
    """Whether the file holds whole spectra, and is no table."""
    return _suffix(path) in _SPECTRUM_READERS


def read_library(path: Path, fixed: Sequence[ModificationRule] = (ALKYLATION,)) -> PeptideRows:
    """Plain b and y ions: `peptide`, `charge`, `protein`, `rt`, `ion_type`, `ordinal`, `fragment_charge` and
    `intensity`, where a precursor's strongest is 1. Of a precursor's several spectra, the first counts."""
    if path.is_dir() or is_spectrum_library(path):
        first: dict[tuple[str, int], list[tuple]] = {}
        for spectrum, ions in (_run_spectra if path.is_dir() else _SPECTRUM_READERS[_suffix(path)])(path):
            first.setdefault(spectrum[:2], [(*spectrum, *ion) for ion in ions])
        peaks = [peak for spectrum_peaks in first.values() for peak in spectrum_peaks]
        rows = _from_annotations(pl.DataFrame(peaks, _SPECTRUM_SCHEMA, orient="row"))
    else:
        rows = _table_ions(open_results(path))
    read = with_proforma(path, rows, fixed)
    intensity, precursor = pl.col("intensity").fill_nan(None), ["peptide", "charge"]
    ion = ["ion_type", "ordinal", "fragment_charge"]
    length = pl.col("peptide").str.count_matches("[A-Z]")
    table = (
        read.table.filter(
            pl.col("ion_type").is_in(["b", "y"]),
            pl.col("ordinal").is_between(1, length - 1),
            pl.col("fragment_charge").is_between(1, pl.col("charge")),
            pl.col("charge") <= MAX_CHARGE,
            intensity.is_finite() & (intensity > 0),
        )
        .unique([*precursor, *ion], keep="first", maintain_order=True)
        .select(*precursor, "protein", "rt", *ion, intensity / intensity.max().over(precursor))
    )
    if table.is_empty():
        raise UserError(
            f"{path} has no b or y ion with an intensity and a precursor charge. Export it with them."
        )
    return PeptideRows(table, read.notes)
