"""Large tables of which only some columns are wanted."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from mzpilot.formats.files import MAX_TEXT_BYTES, read_text
from mzpilot.formats.tables import Name, Table, column_key, read_table

_QUICK_FROM_BYTES = 200_000


class WideTable:
    """A large, regular table is parsed in one go. Any other, or any fault, goes to `read_table`."""

    def __init__(self, path: Path, is_header: Callable[[list[str]], bool]) -> None:
        self.path, self._is_header = path, is_header
        self._table: Table | None = None
        self._frame = self._read_quickly()
        self.columns = tuple(self._frame.columns) if self._frame is not None else self.table.columns

    @property
    def table(self) -> Table:
        if self._table is None:
            self._table = read_table(self.path, is_header=self._is_header, max_bytes=MAX_TEXT_BYTES)
        return self._table

    def find(self, name: Name) -> str | None:
        keys = {column_key(column): column for column in reversed(self.columns)}
        found = (keys.get(column_key(each)) for each in ((name,) if isinstance(name, str) else name))
        return next(filter(None, found), None)

    def text(self, name: Name) -> pl.Series:
        """Trimmed, and all empty if there is no such column."""
        if self._frame is None:
            return pl.Series(self.table.text(name, optional=True), dtype=pl.String)
        if not (column := self.find(name)):
            return pl.repeat("", len(self._frame), dtype=pl.String, eager=True)
        return self._frame[column].fill_null("").str.strip_chars().str.replace(r"^'([=+\-@])", "${1}")

    def numbers(self, name: Name | int) -> pl.Series:
        """NaN where a cell is empty, or there is no such column."""
        if self._frame is not None:
            if not (column := self.columns[name] if isinstance(name, int) else self.find(name)):
                return pl.repeat(float("nan"), len(self._frame), eager=True)
            cells = self._frame[column]
            values = cells.cast(pl.Float64, strict=False)
            if (
                cells.filter(values.is_null()).drop_nulls().is_in(["", "NA"]).all()
                and not values.is_infinite().any()
            ):
                return values.fill_null(float("nan"))
        return pl.Series(self.table.numbers(name, optional=True))

    def _read_quickly(self) -> pl.DataFrame | None:
        if (
            not self.path.is_file()
            or self.path.stat().st_size < _QUICK_FROM_BYTES
            or ".xls" in self.path.suffix
        ):
            return None
        content = read_text(self.path).encode()
        header = content[: content.find(b"\n")].decode()
        try:
            frame = pl.read_csv(
                io.BytesIO(content), separator="\t" if "\t" in header else ",", infer_schema=False
            )
        except pl.exceptions.PolarsError:
            return None
        first, last = frame.to_series(0), frame.to_series(-1)
        # A row that fills the table is no comment: some engines begin a decoy's name with "##".
        has_comments = (last.filter(first.str.starts_with("#")).fill_null("").str.strip_chars() == "").any()
        is_regular = (
            self._is_header(frame.columns)
            and len({column_key(name.split("_duplicated_")[0]) for name in frame.columns}) == frame.width
            and len(frame) == content.rstrip(b"\r\n").count(b"\n")
            and not (first.is_null() | (first == first.name)).any()
            and not has_comments
        )
        return frame if is_regular else None


def any_of(table: WideTable, names: Sequence[Name], words: Sequence[str]) -> pl.Series:
    """The rows in which one of these columns holds one of these words, in any letter case."""
    cells = pl.DataFrame({str(place): table.text(name) for place, name in enumerate(names)})
    return cells.select(pl.any_horizontal(pl.all().str.to_lowercase().is_in(words))).to_series()
