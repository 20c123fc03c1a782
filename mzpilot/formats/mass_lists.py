"""Lists of peptide masses: bare numbers, or a table such as a peak picker exports."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import PROTON
from mzpilot.errors import UserError
from mzpilot.formats.numbers import is_number, parse_number, proven_mark
from mzpilot.formats.tables import Table, column_key, read_rows, read_table

_MAX_BYTES = 16 * 1024**2
_MAX_DA = 5e6
_NEUTRAL = ("neutral mass", "neutral mass da", "neutral", "mr", "mr expt", "mw", "molecular weight")
_PROTONATED = ("mh", "mh da", "mass mh", "mh mass", "mh mono", "mono mh", "m+h+ da")
_MZ = (
    "m/z",
    "mass to charge",
    "monoisotopic m/z",
    "mono m/z",
    "centroid m/z",
    "observed m/z",
    "m/z observed",
)
# Programs for MALDI call MH+ a mass, so these names settle nothing.
_MASS = (
    *("mass", "masses", "mass da", "monoisotopic mass", "monoisotopic mass da", "mono mass", "peptide mass"),
    *("fragment mass", "centroid mass", "observed mass", "peak", "peaks", "m", "da"),
)
_CHARGE = ("charge", "z", "charge state")
_INTENSITY = ("intensity", "intens", "height", "abundance", "area", "sum intensity")
_KEYS = frozenset(map(column_key, (*_NEUTRAL, *_PROTONATED, *_MZ, *_MASS)))
_UNIT = re.compile(r"\s*da$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class MassList:
    mass: NDArray[np.float64]
    protons: int | None  # 0 for neutral masses, 1 for MH+, and None if the file does not say
    intensity: NDArray[np.float64] | None = None


def _is_header(cells: list[str]) -> bool:
    return not any(map(is_number, cells)) and not _KEYS.isdisjoint(map(column_key, cells))


def _from_table(table: Table) -> MassList:
    names = next(names for names in (_NEUTRAL, _PROTONATED, _MZ, _MASS) if table.has(names))
    mass = table.numbers(names, unit="Da")
    is_given = ~np.isnan(mass)
    table.check(names, ~is_given | ((mass > 0) & (mass < _MAX_DA)), "a mass in daltons")
    if names is _MZ and table.has(_CHARGE):
        cells = [cell.strip("+") or "1" for cell in table.text(_CHARGE)]
        charge = np.array([parse_number(cell.replace(",", "."), ".") or 0 for cell in cells])
        table.check(_CHARGE, (charge >= 1) & (charge <= 100) & (charge % 1 == 0), "from 1 to 100")
        mass = (mass - PROTON) * charge + PROTON
    intensity = np.nan_to_num(table.numbers(_INTENSITY))[is_given] if table.has(_INTENSITY) else None
    return MassList(mass[is_given], None if names is _MASS else int(names is not _NEUTRAL), intensity)


def _bare(path: Path, rows: list[tuple[int, list[str]]], separator: str) -> MassList:
    """A mass on each line, perhaps with an intensity after it; or all the masses on one line."""
    rows = [(line, [word for cell in cells for word in _UNIT.sub("", cell).split()]) for line, cells in rows]
    while rows and not (rows[0][1] and is_number(rows[0][1][0])):  # titles
        del rows[0]
    if len(rows) == 1:
        rows = [(rows[0][0], [cell]) for cell in rows[0][1]]
    # A single column with decimal commas looks like two columns of whole numbers.
    if separator == "," and all(len(cells) <= 2 and all(map(str.isdigit, cells)) for _, cells in rows):
        rows = [(line, [".".join(cells)]) for line, cells in rows]
    mark = proven_mark(cells[0] for _, cells in rows) or "."
    masses, intensities = [], []
    for line, cells in rows:
        mass = parse_number(cells[0], mark)
        if mass is None or not 0 < mass < _MAX_DA:
            raise UserError(f"{path}, line {line}: {cells[0][:60]!r} is not a mass in daltons. Correct it.")
        if len(cells) > 2:
            raise UserError(
                f"{path}, line {line}, has {len(cells)} values, and no header says which is the mass. "
                "Add a header row with `neutral mass`, `MH+` or `m/z`, or put one mass on each line."
            )
        masses.append(mass)
        intensities.append(parse_number(cells[-1], mark) if len(cells) == 2 else None)
    return MassList(np.array(masses), None, None if None in intensities else np.array(intensities))


def read_mass_list(path: Path) -> MassList:
    """Monoisotopic masses from text, CSV or a workbook. m/z with a charge column is turned into MH+."""
    rows = read_rows(path, _MAX_BYTES)
    if rows:
        table = read_table(path, is_header=_is_header, max_bytes=_MAX_BYTES)
        found = _from_table(table) if any(table.columns) else _bare(path, rows, table.separator)
        if len(found.mass):
            return found
    raise UserError(
        f"{path} lists no masses. Put one on each line, or name a column `neutral mass`, `MH+` or `m/z`."
    )
