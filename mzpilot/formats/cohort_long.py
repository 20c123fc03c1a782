"""Cohort tables with a row for each injection and transition: ours, Skyline's and MSstats's."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.cohort import Analyte, Cohort
from mzpilot.errors import UserError
from mzpilot.formats.cohort_samples import DESCRIPTIONS, injection_names, other_columns, read_samples
from mzpilot.formats.numbers import MISSING
from mzpilot.formats.tables import Name, Table

PROTEIN = ("protein", "protein name", "protein accession", "protein id", "protein group")
AREA = ("light", "light area", "area", "intensity", "total area", "total area fragment", "peak area")
LOG2 = ("log2", "log intensities", "log2 intensity")
_HEAVY = ("heavy", "heavy area")
_PEPTIDE = ("peptide modified sequence", "peptide", "peptide sequence", "modified sequence")
_PRECURSOR_CHARGE = ("precursor charge", "charge")
_FRAGMENT = ("fragment", "fragment ion")
_PRODUCT_CHARGE = "product charge"
_PRECURSOR_MZ = ("precursor mz", "light precursor mz", "q1")
_PRODUCT_MZ = ("product mz", "light product mz", "q3")
_LABEL = ("isotope label type", "isotope label")
_STANDARD = ("standard", "standard type")
_KNOWN: tuple[Name, ...] = (
    *DESCRIPTIONS,
    *(PROTEIN, AREA, LOG2, _HEAVY, _PEPTIDE, _PRECURSOR_CHARGE, _FRAGMENT, _PRODUCT_CHARGE),
    *(_PRECURSOR_MZ, _PRODUCT_MZ, _LABEL, _STANDARD, "flags", "truncated", "label", "fraction"),
)
_FALSE = MISSING | {"0", "0.0", "false", "no", "falsch", "faux"}
_LABELS = {"": False, "l": False, "light": False, "h": True, "heavy": True}
MAX_CELLS = 50_000_000


def _is_set(table: Table, name: Name) -> NDArray[np.bool_]:
    return np.array([cell.casefold() not in _FALSE for cell in table.text(name, optional=True)])


def _is_heavy(table: Table) -> NDArray[np.bool_]:
    labels = [cell.casefold() for cell in table.text((*_LABEL, "label"), optional=True)]
    if not table.has(_LABEL) and not _LABELS.keys() >= set(labels):
        return np.zeros(len(table), bool)  # a bare `label` may be anything
    table.check((*_LABEL, "label"), np.array([label in _LABELS for label in labels]), "light or heavy")
    return np.array([_LABELS[label] for label in labels])


def _analytes(table: Table, is_heavy: NDArray[np.bool_]) -> tuple[list[Analyte], NDArray[np.intp]]:
    """The analytes, and the one that each row measures."""
    peptides = table.text(_PEPTIDE, optional=True)
    fragments = ["" if cell.casefold() in MISSING else cell for cell in table.text(_FRAGMENT, optional=True)]
    numbers = [
        np.nan_to_num(table.numbers(name, optional=True))
        for name in (_PRECURSOR_CHARGE, _PRODUCT_CHARGE, _PRECURSOR_MZ, _PRODUCT_MZ)
    ]
    # Without an assay a trace is known only by its precursor.
    names = zip(table.text(PROTEIN), peptides, numbers[2].tolist(), strict=True)
    proteins = [protein or peptide or (f"Q1 {mz:g}" if mz else "") for protein, peptide, mz in names]
    table.check(PROTEIN, np.array(list(map(bool, proteins))), "a name")
    # Light and heavy rows differ in m/z, so m/z tells transitions apart only where nothing else does.
    is_unnamed = np.array([not (peptide and ion) for peptide, ion in zip(peptides, fragments, strict=True)])
    identity = [*numbers[:2], *(mz * (is_unnamed & ~is_heavy.any()) for mz in numbers[2:])]
    keys = zip(proteins, peptides, fragments, *(each.tolist() for each in identity), strict=True)
    places: dict[tuple[object, ...], int] = {}
    columns = np.array([places.setdefault(key, len(places)) for key in keys])
    light_first = np.argsort(is_heavy, kind="stable")
    is_standard = np.bincount(columns, _is_set(table, _STANDARD)) > 0
    analytes = []
    for row in light_first[np.unique(columns[light_first], return_index=True)[1]]:
        charge, product_charge = (int(each[row]) or None for each in numbers[:2])
        q1, q3 = (None if is_heavy[row] else float(each[row]) or None for each in numbers[2:])
        named = (proteins[row], peptides[row], charge, fragments[row], product_charge)
        analytes.append(Analyte(*named, q1, q3, bool(is_standard[columns[row]])))
    return analytes, columns


def _areas(table: Table) -> NDArray[np.float64]:
    if not table.has(AREA):
        return np.exp2(np.minimum(table.numbers(LOG2), 1000))
    areas = table.numbers(AREA)
    table.check(AREA, ~(areas < 0), "an area, not below 0. Name a column of logarithms `log2`")
    return areas


def _refuse_repeats(table: Table, cells: NDArray[np.intp], areas: NDArray[np.float64]) -> None:
    order = np.argsort(cells, kind="stable")
    values = np.nan_to_num(areas[order])
    clashes = np.flatnonzero((np.diff(cells[order]) == 0) & (np.diff(values) != 0))
    if len(clashes):
        first, second = order[clashes[0] : clashes[0] + 2]
        raise table.error(
            second,
            f"this sample and transition had another area on line {table.lines[first]}. Add the column that "
            "tells them apart: Isotope Label Type, Peptide Modified Sequence, Fragment Ion or replicate.",
        )


def _flags(
    table: Table, rows: NDArray[np.intp], columns: NDArray[np.intp]
) -> dict[tuple[int, int], tuple[str, ...]]:
    flags: dict[tuple[int, int], tuple[str, ...]] = {}
    cells = zip(table.text("flags", optional=True), _is_set(table, "truncated").tolist(), strict=True)
    for at, (text, is_truncated) in enumerate(cells):
        if text or is_truncated:
            cell = int(rows[at]), int(columns[at])
            words = [*flags.get(cell, ()), *re.split(r"\s*[;,|]\s*", text), "truncated" * is_truncated]
            flags[cell] = tuple(dict.fromkeys(filter(None, words)))
    return flags


def _constant_columns(table: Table, rows: NDArray[np.intp]) -> Sequence[int]:
    """Further columns that describe the injection: they are the same in all its rows."""
    first_rows = np.unique(rows, return_index=True)[1][rows].tolist()
    return [
        place
        for place in other_columns(table, _KNOWN)
        if all(
            cells[place] == table.rows[first][place]
            for cells, first in zip(table.rows, first_rows, strict=True)
        )
    ]


def read_long(table: Table) -> Cohort:
    names = injection_names(table)
    places: dict[str, int] = {}
    rows = np.array([places.setdefault(name, len(places)) for name in names])
    samples = read_samples(table, names, _constant_columns(table, rows))
    is_heavy, areas = _is_heavy(table), _areas(table)
    analytes, columns = _analytes(table, is_heavy)
    if len(samples) * len(analytes) > MAX_CELLS:
        raise UserError(
            f"{table.path} has {len(samples):,} samples and {len(analytes):,} transitions, which is over the "
            f"limit of {MAX_CELLS:,} in all. Check the sample column, or give a protein-level table."
        )
    _refuse_repeats(table, (rows * len(analytes) + columns) * 2 + is_heavy, areas)
    both = np.full((2, len(samples), len(analytes)), np.nan)
    both[1, rows, columns] = table.numbers(_HEAVY, optional=True)
    both[is_heavy.astype(int), rows, columns] = areas
    return Cohort(tuple(samples.values()), tuple(analytes), both[0], both[1], _flags(table, rows, columns))
