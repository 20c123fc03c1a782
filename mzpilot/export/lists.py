"""Writing a sheet as a delimited list, in the vendor's layout or in that of the user's own template."""

import csv
import io
import re
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from mzpilot.errors import UserError
from mzpilot.export.columns import HEADERS, MEANINGS, read_list_table
from mzpilot.export.layouts import FORMATS, Columns
from mzpilot.export.rows import Row, Sheet
from mzpilot.formats.numbers import is_number
from mzpilot.formats.tables import Table, column_key
from mzpilot.formats.workbooks import WORKBOOK_SUFFIXES

NO_ENERGIES = "This list has no column for collision energies: set the energy in the method."
_FIELD = re.compile(r"\{(\w+)\}")
_TIME_FIELDS = ("{rt", "{start", "{sciex_rt", "{assay_rt")
# Columns of a template that describe its own compounds, and so must not be copied to ours.
_ABOUT_A_COMPOUND = re.compile(
    r"formula(?!type)|^cas|guid|mass$|species|note|msxid|^(internal)?groupid|^qual"
)
_ABOUT_TIME = re.compile(r"\(min\)|\[min\]|\b(rt|retention|ret time|start|stop)\b", re.IGNORECASE)


@dataclass(frozen=True)
class _Layout:
    columns: Columns
    separator: str
    has_header: bool
    header_end: str = ""
    titles: tuple[str, ...] = ()


def list_bytes(sheet: Sheet) -> tuple[bytes, list[str]]:
    """The file's content, and what the user should know of it."""
    template = sheet.options.template
    layout, notes = _template_layout(sheet, template) if template else (_own_layout(sheet), [])
    contents = [content for _, content in layout.columns]
    rows = sheet.rows
    if sheet.options.triggered and sheet.instrument.name == "sciex":
        rows = [row for ranked in sheet.precursors for row in ranked]
    fields = [match[1] if (match := _FIELD.fullmatch(content)) else None for content in contents]
    columns = [
        map(_as_text, map(attrgetter(field), rows)) if field else [fixed] * len(rows)
        for field, fixed in zip(fields, contents, strict=True)
    ]
    lines = list(zip(*columns, strict=True))
    if not sheet.instrument.is_triple_quad:
        lines = list(dict.fromkeys(lines))  # a row a precursor
    text = io.StringIO()
    text.writelines(_as_text(title) + "\r\n" for title in layout.titles)
    if layout.has_header:
        header = csv.writer(text, delimiter=layout.separator, lineterminator="")
        header.writerow(_as_text(name) for name, _ in layout.columns)
        text.write(layout.header_end + "\r\n")
    csv.writer(text, delimiter=layout.separator, lineterminator="\r\n").writerows(lines)
    return text.getvalue().encode(), notes + _omissions(sheet, contents)


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return "'" + cell if cell.startswith(("=", "+", "-", "@")) and not is_number(cell) else cell


def _omissions(sheet: Sheet, contents: list[str]) -> list[str]:
    notes = []
    if sheet.rows and not any("energy}" in content for content in contents):
        notes.append(NO_ENERGIES)
    has_windows = any(word in content for content in contents for word in ("window", "{stop"))
    if sheet.is_scheduled and (not has_windows or sheet.instrument.name == "waters"):
        widest = max(
            row.transition.window_min or sheet.options.window_min for row in sheet.rows if row.is_timed
        )
        notes.append(f"The method has one window for all: set it to {widest:.3g} min ({widest * 60:.0f} s).")
    if "{irt}" in contents and not sheet.has_irt:
        stand_in = "minutes, or 0 where there is no time" if sheet.is_scheduled else "0"
        notes.append(f"Not every peptide has an iRT, so the normalised retention times are {stand_in}.")
    if "{intensity}" in contents and any(row.transition.relative_intensity is None for row in sheet.rows):
        notes.append("Transitions without a relative intensity were given a library intensity of 1.")
    return notes


def _own_layout(sheet: Sheet) -> _Layout:
    layout = sheet.format
    columns = layout.scheduled if sheet.is_scheduled else layout.unscheduled or layout.scheduled
    if sheet.options.triggered:
        if layout.triggered is None:
            able = ", ".join(name for name, other in FORMATS.items() if other.triggered)
            raise UserError(f"{sheet.instrument.name} has no triggered list. These have one: {able}.")
        if sheet.rows and not sheet.is_scheduled:
            raise UserError(
                "A triggered list needs retention times. Schedule the assay, or drop --triggered."
            )
        columns = layout.triggered
    if not any(row.label == "heavy" for row in sheet.rows):
        columns = tuple(column for column in columns if column[0] != layout.label_column)
    return _Layout(columns, layout.separator, layout.has_header, layout.header_end)


def _template_layout(sheet: Sheet, path: Path) -> tuple[_Layout, list[str]]:
    source = read_list_table(path)
    table, layout = source.table, sheet.format
    variants = (layout.unscheduled, layout.scheduled, layout.triggered, _own_layout(sheet).columns)
    own = {column_key(header): content for columns in variants for header, content in columns or ()}
    contents, copied, blank = [], [], []
    for place, header in enumerate(table.columns):
        key = column_key(header)
        content = _known_content(key, own, table)
        if content is None:
            values = set(table.text(place))
            if _ABOUT_TIME.search(header) and key not in own and sheet.rows:
                raise UserError(
                    f"{path}: the column {header!r} seems to hold times, but what they mean is not known. "
                    "Export the template with start and stop times, or with a retention time and a window."
                )
            if len(values) == 1 and any(values) and not _ABOUT_A_COMPOUND.search(key):
                content = _as_text(values.pop().replace("{", "(").replace("}", ")"))
                copied.append(f"{header} = {content}")
            else:
                content = own.get(key, "")
                if any(values) or not (content or values or key in own):
                    blank.append(f"{header} = {content or '(empty)'}")
        contents.append(content)
    _check_template(sheet, path, contents)
    notes = [f"Copied from the template to every row: {'; '.join(copied)}."] if copied else []
    if blank:
        notes.append(f"The template has no one value to copy for these, so check them: {'; '.join(blank)}.")
    columns = tuple(zip(table.columns, contents, strict=True))
    separator = layout.separator if path.suffix.lower() in WORKBOOK_SUFFIXES else table.separator
    header_end = layout.header_end if separator == layout.separator else ""
    return _Layout(columns, separator, source.has_header, header_end, table.titles), [*source.notes, *notes]


def _known_content(key: str, own: dict[str, str], table: Table) -> str | None:
    """The field that fills a template's column, or None if the column is a setting."""
    meaning = MEANINGS.get(key, "")
    if meaning == "dwell" and any(table.text(key)):
        return None
    if "{" in own.get(key, ""):
        return own[key]
    if meaning == "polarity":
        return own.get(key, "Positive")
    if meaning == "decoy":
        return "0"
    if key == "comment" and table.has(HEADERS["name"][:-1]):
        return ""
    if own.get(key) == "" and meaning != "charge":
        return None
    return f"{{{meaning}}}" if hasattr(Row, meaning) else None


def _check_template(sheet: Sheet, path: Path, contents: list[str]) -> None:
    has_products, has_times = (
        "{product_mz}" in contents,
        any(each.startswith(_TIME_FIELDS) for each in contents),
    )
    if has_products != sheet.instrument.is_triple_quad:
        kind = "has a product m/z column" if has_products else "has no product m/z column"
        raise UserError(f"{path} {kind}, so it is not a table of a {sheet.instrument.title} method.")
    if sheet.is_scheduled and not has_times and "{irt}" not in contents:
        raise UserError(
            f"{path} has no retention-time columns, so the schedule would be lost. Export the template "
            "from a scheduled method, or ask for --unscheduled."
        )
    if sheet.options.triggered and not any(
        word in each for each in contents for word in ("primary", "category")
    ):
        raise UserError(f"{path} has no column for primary transitions. Export it from a triggered method.")
