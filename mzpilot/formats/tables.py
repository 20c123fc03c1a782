"""The one reader of users' tables, however a person or a spreadsheet saved them."""

import csv
import functools
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mzpilot.errors import UserError
from mzpilot.formats.files import read_text
from mzpilot.formats.numbers import MISSING, Mark, is_number, parse_number, proven_mark
from mzpilot.formats.workbooks import WORKBOOK_SUFFIXES, read_sheets

if TYPE_CHECKING:
    import polars as pl

MAX_TABLE_BYTES = 256 * 1024**2
# A column's name, or its accepted names with the preferred first.
Name = str | tuple[str, ...]
Row = tuple[int, list[str]]  # a line number, counted from 1, and the cells

_SEPARATORS = ("\t", ";", ",")
# These are common inside names, so they count as separators only if that reveals the header.
_RARE_SEPARATORS = ("|", " ")
_SAMPLED_ROWS = 60
_SEPARATOR_HINT = re.compile(r'\A"?sep=(.)"?[^\w\r\n]*(?=[\r\n])', re.IGNORECASE)
_FORMULA_GUARDS = ("'=", "'+", "'-", "'@")
_BLANKS = " \t\r\n\xa0\u200b\ufeff"


def column_key(name: str) -> str:
    """What is left of a column's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _spellings(name: Name) -> tuple[str, ...]:
    return (name,) if isinstance(name, str) else name


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as trimmed text, in rows as long as `columns`. A column is asked for by name or position."""

    path: Path
    columns: tuple[str, ...]
    rows: list[list[str]]
    lines: list[int]  # where in the file each row starts
    separator: str
    titles: tuple[str, ...] = ()  # the lines above the header

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, name: Name) -> int | None:
        """The position of a column, whatever its case, spacing and punctuation; None if there is none."""
        for spelling in _spellings(name):
            places = self._places.get(column_key(spelling), [])
            if len(places) > 1:
                places = [place for place in places if self.columns[place] == spelling] or places
            if any(row[place] != row[places[0]] for place in places[1:] for row in self.rows):
                raise UserError(f"{self.path} has {len(places)} columns named {spelling!r}. Keep only one.")
            if places:
                return places[0]
        return None

    def has(self, name: Name) -> bool:
        return self.find(name) is not None

    def text(self, column: Name | int, *, optional: bool = False) -> list[str]:
        """A column's cells. An optional column that is absent is all empty."""
        if optional and not isinstance(column, int) and not self.has(column):
            return [""] * len(self)
        place = self._place(column)
        return [row[place] for row in self.rows]

    def numbers(
        self, column: Name | int, *, optional: bool = False, allow_missing: bool = True, unit: str = ""
    ) -> NDArray[np.float64]:
        """A column as finite numbers, with NaN for empty or `NA`. Cells may end in `unit`, such as `%`."""
        cells = self.text(column, optional=optional)
        if unit:
            cells = [cell.removesuffix(unit).rstrip(_BLANKS) for cell in cells]
        values = None if self._has_decimal_commas else _plain_numbers(cells)
        if values is None:
            values = self._local_numbers(column, cells)
        if not allow_missing and np.isnan(values).any():
            raise self.error(int(np.isnan(values).argmax()), f"{self._title(column)} is empty. Fill it in.")
        return values

    def integers(self, column: Name | int, low: int = 0, high: int = 2**53) -> NDArray[np.int64]:
        """A column of whole numbers from `low` to `high`, with none missing."""
        values = self.numbers(column, allow_missing=False)
        bounds = f"from {low} to {high}" if high < 2**53 else f"of at least {low}"
        self.check(column, (values % 1 == 0) & (values >= low) & (values <= high), f"a whole number {bounds}")
        return values.astype(np.int64)

    def check(self, column: Name | int, is_valid: NDArray[np.bool_], wanted: str) -> None:
        """Stop at the first row that is not valid, saying that its cell must be `wanted`."""
        if not is_valid.all():
            row = int(is_valid.argmin())
            cell = self.rows[row][self._place(column)]
            raise self.error(row, f"{self._title(column)} is {cell[:60]!r}. It must be {wanted}.")

    def error(self, row: int, message: str) -> UserError:
        """An error, for the caller to raise, that names the file and the line of `rows[row]`."""
        return UserError(f"{self.path}, line {self.lines[row]}: {message}")

    def frame(self) -> "pl.DataFrame":
        """All columns as text, with null for empty. Nameless or repeated columns get their position."""
        import polars as pl

        data: dict[str, list[str | None]] = {}
        for place, name in enumerate(self.columns):
            unique = name if name and name not in data else f"{name}_{place + 1}"
            data[unique] = [row[place] or None for row in self.rows]
        return pl.DataFrame(data, schema=dict.fromkeys(data, pl.String))

    @functools.cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.columns):
            places.setdefault(column_key(name), []).append(place)
        return places

    @functools.cached_property
    def _proven_mark(self) -> Mark | None:
        return proven_mark(itertools.chain.from_iterable(self.rows))

    @property
    def _has_decimal_commas(self) -> bool:
        return self.separator != "," and self._proven_mark == ","

    def _place(self, column: Name | int) -> int:
        place = column if isinstance(column, int) else self.find(column)
        if place is None:
            raise _lacks(self.path, [column], self.columns)
        return place

    def _title(self, column: Name | int) -> str:
        place = self._place(column)
        return self.columns[place] or f"column {place + 1}"

    def _local_numbers(self, column: Name | int, cells: list[str]) -> NDArray[np.float64]:
        mark = proven_mark(cells)
        has_comma = any("," in cell for cell in cells)
        if mark is None and has_comma:
            mark = self._proven_mark
        elif mark is None:
            # Among decimal commas, 1.234 may be a thousand or a value pasted from elsewhere.
            mark = None if self._has_decimal_commas else "."
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.casefold() in MISSING:
                continue
            value = parse_number(cell, mark or ".")
            if value is None or (mark is None and value != parse_number(cell, ",")):
                problem = (
                    "in which the mark could be for decimals or for thousands. Write the column with "
                    "decimal points and no thousands separators."
                    if is_number(cell)
                    else "which is not a number. Correct it, or leave it empty if it is not known."
                )
                raise self.error(row, f"{self._title(column)} is {cell[:60]!r}, {problem}")
            values[row] = value
        return values


def _plain_numbers(cells: list[str]) -> NDArray[np.float64] | None:
    """The quick way, for a column that Python reads as it stands."""
    try:
        values = np.array([float(cell or "nan") for cell in cells], np.float64)
    except ValueError:
        return None
    return None if np.isinf(values).any() or "_" in "".join(cells) else values


def read_table(
    path: Path,
    required: Sequence[Name] = (),
    *,
    is_header: Callable[[list[str]], bool] | None = None,
    max_bytes: int = MAX_TABLE_BYTES,
) -> Table:
    """Read a table that has a header: a workbook, or text with any usual separator, plain or gzipped.

    The header is the first row that has every `required` column, or that `is_header` accepts; with neither,
    the first that is as wide as the table. If `is_header` accepts no row, the table is taken to have no
    header, and its columns have empty names.
    """

    def lacking(cells: list[str]) -> list[Name]:
        keys = set(map(column_key, cells))
        return [name for name in required if keys.isdisjoint(map(column_key, _spellings(name)))]

    accepts = is_header or (lambda cells: not lacking(cells))
    text, separators = _load(path, max_bytes, accepts)
    samples = {separator: _sample(text, separator) for separator in separators}
    separator = max(samples, key=lambda separator: _regularity(samples[separator]))
    if not samples[separator]:
        raise UserError(f"{path} is empty.")
    if not required and not is_header:
        return _build(path, text, separator, _first_full_row(samples[separator]))
    found = _find_header(text, samples, accepts)
    if found:
        return _build(path, text, *found)
    if is_header:
        return _build(path, text, separator, None)
    rows = [_first_full_row(samples[separator]), *samples[separator]]
    _, nearest = min(rows, key=lambda row: len(lacking(row[1])))
    raise _lacks(path, lacking(nearest), nearest)


def read_rows(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> list[Row]:
    """The rows of a list that may have no header and no regular shape, without empty rows and comments."""
    text, separators = _load(path, max_bytes, lambda cells: True)
    separator = max(separators, key=lambda separator: _regularity(_sample(text, separator)))
    return [row for row in _all_rows(path, text, separator) if not row[1][0].startswith("#")]


def _only_sheet(path: Path, max_bytes: int, is_header: Callable[[list[str]], bool]) -> str:
    """The text of the one sheet that has the header or, failing that, of the only sheet."""
    sheets = read_sheets(path, max_bytes)
    fitting = [name for name in sheets if any(is_header(cells) for _, cells in _sample(sheets[name], ","))]
    names = fitting or list(sheets)
    if len(names) > 1:
        what = "could each be the table" if fitting else "all lack the columns that are needed"
        raise UserError(
            f"{path}: the sheets {', '.join(map(repr, names))} {what}. "
            "Hide the others, or save the right one as a file of its own."
        )
    return sheets[names[0]] if names else ""


def _load(path: Path, max_bytes: int, is_header: Callable[[list[str]], bool]) -> tuple[str, tuple[str, ...]]:
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _only_sheet(path, max_bytes, is_header), (",",)
    text = read_text(path, max_bytes)
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    hint = _SEPARATOR_HINT.match(text)
    return (text[hint.end() :], (hint[1],)) if hint and hint[1] != '"' else (text, _SEPARATORS)


def _split(text: str, separator: str, *, strict: bool = False, quoted: bool = True) -> Iterator[Row]:
    """Rows that hold something, without their empty cells at the end."""
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    has_guards, line = "'" in text, 1
    try:
        for cells in reader:
            cells = [cell.strip(_BLANKS) for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if has_guards:
                cells = [cell[1:] if cell.startswith(_FORMULA_GUARDS) else cell for cell in cells]
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def _all_rows(path: Path, text: str, separator: str) -> list[Row]:
    try:
        return list(_split(text, separator, strict=True))
    except csv.Error as error:
        line = error.args[0]
    # Programs that write tabs seldom quote, so a quotation mark there may be only a character. And a space
    # after a closing mark is harmless, as long as no cell then runs on into the next line.
    try:
        rows = list(_split(text, separator, quoted=separator != "\t"))
        if not any("\n" in cell or "\r" in cell for _, cells in rows for cell in cells):
            return rows
    except csv.Error:
        pass
    raise UserError(
        f"{path}, line {line}: a quotation mark is not closed, or a cell is over "
        f'{csv.field_size_limit():,} characters. Close the mark, or write it twice ("") inside a cell.'
    )


def _sample(text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    try:
        rows.extend(itertools.islice(_split(text[: 4 * 1024**2], separator), _SAMPLED_ROWS))
    except csv.Error as error:
        rows.append((error.args[0], ["?"]))
    return rows


def _regularity(rows: list[Row]) -> tuple[int, int]:
    """How many rows a separator splits at all, and how many of them alike."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1 and not cells[0].startswith("#"))
    return widths.total(), max(widths.values(), default=0)


def _first_full_row(rows: list[Row]) -> Row:
    rows = [row for row in rows if not _is_comment(row[1])] or rows
    width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    # R leaves out the name of its column of row names, so a header may be one cell short.
    least = width - 1 if width > 3 else width
    return next(row for row in rows if len(row[1]) >= least)


def _find_header(
    text: str, samples: dict[str, list[Row]], is_header: Callable[[list[str]], bool]
) -> tuple[str, Row] | None:
    def candidates(samples: dict[str, list[Row]]) -> list[tuple[str, Row]]:
        return [(separator, row) for separator, rows in samples.items() for row in rows if is_header(row[1])]

    found = candidates(samples) or candidates({each: _sample(text, each) for each in _RARE_SEPARATORS})
    return max(found, key=lambda candidate: len(candidate[1][1]), default=None)


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ") or (len(cells) == 1 and cells[0].startswith("#"))


def _build(path: Path, text: str, separator: str, header: Row | None) -> Table:
    rows = _all_rows(path, text, separator)
    header_line, columns = header or (_first_full_row(rows)[0] - 1, [])
    titles = tuple(separator.join(cells) for line, cells in rows if line < header_line)
    rows = [row for row in rows if row[0] > header_line and row[1] != columns]
    width = len(columns) or max(len(cells) for _, cells in rows)
    # A first cell such as "# 3" is data if its row fills the table.
    rows = [row for row in rows if not _is_comment(row[1]) or len(row[1]) == width > 1]
    for line, cells in rows:
        if len(cells) > width:
            raise UserError(
                f"{path}, line {line}: {cells[-1][:60]!r} is in column {len(cells)}, but the header on line "
                f"{header_line} names {width}. Name every column, and put quotes round any value with "
                f"{separator!r} in it."
            )
        cells += [""] * (width - len(cells))
    if len(rows) > 2 and _is_total(rows):
        rows.pop()
    names = tuple(columns or [""] * width)
    return Table(path, names, [cells for _, cells in rows], [line for line, _ in rows], separator, titles)


def _is_total(rows: list[Row]) -> bool:
    """Whether the last row is a spreadsheet's sums. A sample may be named Total, so they must add up."""
    label, *sums = rows[-1][1]
    if column_key(label) not in ("total", "totals", "sum", "grandtotal") or not any(sums):
        return False
    mark = proven_mark(cell for _, cells in rows for cell in cells) or "."
    for place, cell in enumerate(sums, 1):
        total = sum(parse_number(cells[place], mark) or 0 for _, cells in rows[:-1])
        if cell and not math.isclose(parse_number(cell, mark) or math.nan, total, rel_tol=1e-4):
            return False
    return True


def _lacks(path: Path, names: Sequence[Name | int], columns: Sequence[str]) -> UserError:
    wanted = " or ".join(repr(name[0] if isinstance(name, tuple) else name) for name in names)
    present = ", ".join(name[:40] for name in columns[:15]) + (", ..." if len(columns) > 15 else "")
    return UserError(f"{path} has no column named {wanted}. Its header is: {present}. Add or rename one.")
