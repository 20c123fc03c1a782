"""Reading a reagent lot's impurities: a certificate with a column for each mass shift, or a matrix."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.kits import CHANNELS
from mzpilot.domain.channels import channel_among, channel_name, smallest_kit
from mzpilot.domain.lot import LotSheet
from mzpilot.errors import UserError
from mzpilot.formats.tables import Table, column_key, read_table

# Heavy atoms gained: 13C, 15N, 2H.
Shift = tuple[int, int, int]
_MAIN: Shift = (0, 0, 0)
_MAIN_TITLES = ("0", "m", "m0", "mono", "monoisotopic", "main", "mainpeak", "reporterionpeak")
_ATOM = re.compile(r"([+-])(?:(\d)x)?(13c|c13|15n|n15|2h|d)")
_ATOM_PLACE = {"13c": 0, "c13": 0, "15n": 1, "n15": 1, "2h": 2, "d": 2}
_DESTINATION = re.compile(r"\s*\(([^()]*)\)$")
_MAX_BYTES = 1024**2
_MAX_FRACTION = 0.2  # no lot is so pure that its largest impurity, in percent, is under this
_MIN_PURITY = 0.6
_LIGHTEST = ("113", "114", "126")


def _shift(title: str) -> Shift | None:
    """A bare mass shift, such as -1, counts as carbons."""
    text = unicodedata.normalize("NFKC", title).casefold().replace("minus", "-").replace("plus", "+")
    text = re.sub(r"[\u2010-\u2015\u2212]", "-", text).replace("\xd7", "x")
    text = re.sub(r"percent|of|da\b|[\s%_()\[\]*/]|[.,]0+$", "", text)
    if found := re.fullmatch(r"m?([+-]?[12])", text):
        return int(found[1]), 0, 0
    if column_key(text) in _MAIN_TITLES:
        return _MAIN
    if not text or _ATOM.sub("", text):
        return None
    atoms = [0, 0, 0]
    for sign, count, atom in _ATOM.findall(text):
        atoms[_ATOM_PLACE[atom]] += int(sign + (count or "1"))
    return atoms[0], atoms[1], atoms[2]


def _is_header(cells: list[str]) -> bool:
    shifts = {_shift(cell) for cell in cells} - {None}
    has_losses = any(shift and sum(shift) < 0 for shift in shifts)
    return (len(shifts) > 1 and has_losses) or sum(channel_name(cell) is not None for cell in cells) > 2


def _tags(table: Table, value_columns: list[int]) -> list[str]:
    """Each row's tag, from the first column that names one in every row."""
    others = [place for place in range(len(table.columns)) if place not in value_columns] or [0]
    columns = [[channel_name(cell) for cell in table.text(place)] for place in others]
    place, names = max(zip(others, columns, strict=True), key=lambda pair: sum(map(bool, pair[1])))
    table.check(place, np.array([name is not None for name in names]), "a tag, such as 127N")
    for row, name in enumerate(names):
        if name in names[:row]:
            raise table.error(
                row, f"{name} has a row already. Keep one, and write N or C where tags have it."
            )
    known = [name for name in names if name]
    kit = smallest_kit(known)
    if not kit:
        raise UserError(f"{table.path} lists {', '.join(known)}, which no one kit has. Check the names.")
    return [channel_among(name, kit.channels) or name for name in known]


def _values(table: Table, columns: list[int]) -> NDArray[np.float64]:
    bare = replace(table, rows=[[_DESTINATION.sub("", cell) for cell in row] for row in table.rows])
    values = np.nan_to_num(np.column_stack([bare.numbers(place, unit="%") for place in columns]))
    for place, column in zip(columns, values.T, strict=True):
        table.check(place, (column >= 0) & (column <= 100), "a percentage from 0 to 100")
    return values


def _landing(tag: str, shift: Shift, tags: list[str], *, names_atoms: bool) -> str | None:
    """The channel in which a tag's ions appear when they have other heavy atoms."""
    nominal = {name[:3]: name for name in tags}
    if len(nominal) == len(tags):  # such kits are measured without resolving N from C
        return nominal.get(str(int(tag[:3]) + sum(shift)))
    own = CHANNELS[tag]
    carbon, nitrogen, deuterium = np.add((own.carbon_13, own.nitrogen_15, own.deuterium), shift).tolist()
    if carbon < 0 and not names_atoms:  # with no 13C left to lose, the loss is of 15N
        carbon, nitrogen = 0, nitrogen + carbon
    for name in tags:
        other = CHANNELS[name]
        if (other.carbon_13, other.nitrogen_15, other.deuterium) == (carbon, nitrogen, deuterium):
            return name
    return None


def _certificate(table: Table, shifts: dict[int, Shift]) -> dict[str, dict[str, float]]:
    if len(set(shifts.values())) < len(shifts):
        titles = ", ".join(table.columns[place] for place in shifts)
        raise UserError(
            f"{table.path} has two columns for one mass shift, among {titles}. Name the atoms, as in -13C "
            "and -15N."
        )
    tags, values = _tags(table, list(shifts)), _values(table, list(shifts))
    is_main = np.array([shift == _MAIN for shift in shifts.values()])
    if is_main.any():
        values = values / np.maximum(values.sum(axis=1, keepdims=True), 1e-9)
    elif values.max() >= _MAX_FRACTION or any("%" in cell for row in table.rows for cell in row):
        values = values / 100
    names_atoms = any(shift[1] for shift in shifts.values())
    spread = {}
    for tag, cells, row in zip(tags, table.rows, values, strict=True):
        spread[tag] = {tag: float(row[is_main].sum() if is_main.any() else 1 - row.sum())}
        for (place, shift), share in zip(shifts.items(), row.tolist(), strict=True):
            printed = _DESTINATION.search(cells[place])
            channel = channel_among(channel_name(printed[1]) or "", tags) if printed else None
            channel = channel or _landing(tag, shift, tags, names_atoms=names_atoms)
            if channel and shift != _MAIN:
                spread[tag][channel] = spread[tag].get(channel, 0.0) + share
    return spread


def _matrix(table: Table) -> dict[str, dict[str, float]]:
    if channel_name(table.columns[0]):
        raise UserError(f"{table.path} has no column of tags. Put one first, under the title 'tag'.")
    named = {place: name for place, title in enumerate(table.columns) if (name := channel_name(title))}
    tags = _tags(table, list(named))
    places = {channel_among(name, tags): place for place, name in named.items()}
    if len(named) != len(tags) or set(places) != set(tags):
        raise UserError(
            f"{table.path} has rows for {', '.join(tags)} but columns for {', '.join(named.values())}. "
            "A matrix needs the same channels in both."
        )
    values = _values(table, [places[tag] for tag in tags])
    values /= 100 if values.max() > 2 else 1
    # The lightest tag has natural 13C to give and next to nothing to receive, which shows a turned matrix.
    first = tags.index(min(tags))
    given, received = (
        values[first].sum() - values[first, first],
        values[:, first].sum() - values[first, first],
    )
    if tags[first] in _LIGHTEST and received > max(2 * given, 0.02):
        values = values.T
    values = values / np.maximum(values.sum(axis=1, keepdims=True), 1)
    return {tag: dict(zip(tags, row.tolist(), strict=True)) for tag, row in zip(tags, values, strict=True)}


def read_lot_sheet(path: Path) -> LotSheet:
    """A row for each tag; columns are mass shifts (-2 to +2, or by atom), or the channels of a matrix."""
    table = read_table(path, is_header=_is_header, max_bytes=_MAX_BYTES)
    if not any(table.columns) or not len(table):
        raise UserError(
            f"{path} is not a lot sheet. It needs a row for each tag, under a header such as "
            "'tag, -2, -1, +1, +2' or 'tag, 126, 127N, ...'."
        )
    shifts = {place: shift for place, title in enumerate(table.columns) if (shift := _shift(title))}
    for place, title in enumerate(table.columns):
        cells = [_DESTINATION.sub("", cell).rstrip("% ") for cell in table.text(place)]
        holds_shares = any(re.fullmatch(r"\d([.,]\d+)?", cell) for cell in cells)
        if len(shifts) > 1 and place and place not in shifts and holds_shares:
            raise UserError(
                f"{path}: the column {title!r} is no known mass shift. Write it like -2x13C or +1."
            )
    spread = _certificate(table, shifts) if len(shifts) > 1 else _matrix(table)
    for row, (tag, shares) in enumerate(spread.items()):
        if shares[tag] < _MIN_PURITY:
            raise table.error(
                row, f"only {shares[tag]:.0%} of {tag} would be in its own channel. Check this row's values."
            )
    return LotSheet(str(path), spread)
