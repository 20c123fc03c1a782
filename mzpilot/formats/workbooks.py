"""The sheets of an Excel or OpenDocument workbook, as comma-separated text."""

import csv
import io
import zipfile
from pathlib import Path

from mzpilot.errors import UserError
from mzpilot.formats.files import read_bytes
from mzpilot.formats.numbers import parse_number

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_sheets(path: Path, max_bytes: int) -> dict[str, str]:
    """Each visible sheet that holds something, by name. Lines are numbered as the sheet's rows are."""
    import fastexcel

    content = read_bytes(path, max_bytes)
    try:
        _check_unpacked_size(path, content, max_bytes)
        book = fastexcel.read_excel(content)
        sheets = {}
        for name in book.sheet_names:
            texts, numbers = (
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind)
                for kind in ("string", "float")
            )
            if texts.visible == "visible" and texts.width:
                sheets[name] = _as_csv(texts.to_polars().rows(), numbers.to_polars().rows())
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise UserError(
            f"{path} is damaged, has a password, or is not the workbook that its name says. "
            "Open it and save it again, as a workbook or as 'CSV UTF-8'."
        ) from None
    return sheets


def _check_unpacked_size(path: Path, content: bytes, max_bytes: int) -> None:
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > max_bytes:
                raise UserError(
                    f"{path} unpacks to over {max_bytes / 1024**2:,.0f} MB. Save the sheet as 'CSV UTF-8'."
                )


def _as_csv(texts: list[tuple], numbers: list[tuple]) -> str:
    lines = io.StringIO()
    csv.writer(lines).writerows(map(_cell, *rows) for rows in zip(texts, numbers, strict=True))
    return lines.getvalue()


def _cell(text: str | None, number: float | None) -> str:
    """As text, a number has only nine decimals, which would make 0 of a small p-value."""
    if text and number is not None and parse_number(text, ".") not in (None, number):
        return repr(number)
    return " ".join((text or "").splitlines())
