"""Writing our tables: UTF-8, tab-separated, with a header, and empty where a value is missing."""

from pathlib import Path

import polars as pl
import polars.selectors as cs

from mzpilot.formats.files import replacing


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Replace `path` atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.with_columns(
        cs.float().fill_nan(None),
        cs.string()
        .str.replace_all(r"[\x00-\x1f\x7f]", " ")
        .str.replace(r"^([=+\-@])", "'${1}")
        .replace("", None),
    )
    with replacing(path) as scratch:
        safe.write_csv(scratch, separator="\t")
