"""The layouts of a labelled experiment's sample sheet, each brought to a row a channel."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mzpilot.domain.channels import channel_name
from mzpilot.errors import UserError
from mzpilot.formats.tables import Table, column_key, read_table

CHANNEL = ("channel", "tag", "label", "reporter", "tmt channel", "tmt label", "tmt tag", "channels")
CONDITION = ("condition", "group", "treatment", "class", "conditions")
REPLICATE = ("replicate", "bioreplicate", "biological replicate", "rep", "biorep", "replicates")
PLEX = ("plex", "mixture", "tmt set", "set", "batch", "experiment")
RUN = ("run", "file", "raw file", "file name", "spectrum file", "runs", "files")
REPEAT = ("technical replicate", "techrepmixture", "techrep")
SAMPLE = ("sample", "sample name", "sample id")
_MAX_BYTES = 32 * 1024**2

_PLEX_NAME = re.compile(r"[a-z]|.*(\d|plex|mix|batch).*|set.?", re.IGNORECASE)
# Also a mistyped one, which must be refused and not passed over as a column of notes.
_LIKE_A_CHANNEL = re.compile(r"1[1-3]\d\W?\w{0,2}")
_HOLDS_A_CHANNEL = re.compile(r"(?<!\d)1[1-3]\d(?!\d)")
_NOTES = ("note", "notes", "remark", "remarks", "comment", "comments")

Cell = tuple[int, str]  # a line of the file, and the text


def _is_one_of(cell: str, names: Sequence[str]) -> bool:
    return column_key(cell) in map(column_key, names)


def _is_channel(cell: str) -> bool:
    return bool(channel_name(cell) or _LIKE_A_CHANNEL.fullmatch(cell))


def _lists_channels(cells: Sequence[str]) -> bool:
    return len(set(filter(_is_channel, cells))) > 1 and 2 * sum(map(_is_channel, cells)) >= len(cells) - 1


def _is_wide_header(cells: list[str]) -> bool:
    has_corner = _is_one_of(cells[0], (*PLEX, "")) or any(_is_one_of(cell, CHANNEL) for cell in cells)
    return _lists_channels(cells) or (len(cells) > 1 and has_corner)


def _unfolded(table: Table, header: Sequence[Cell], plexes: Sequence[Sequence[Cell]]) -> Table:
    """Each of `plexes` has a cell for each of `header`: channels, and facts such as its runs."""
    facts = [
        place
        for place, (_, name) in enumerate(header)
        if not (_is_channel(name) or _HOLDS_A_CHANNEL.search(name))
    ]
    names = [header[place][1] for place in facts]
    if facts[:1] == [0] and _is_one_of(names[0], (*CHANNEL, "")):
        names[0] = "plex"
    rows, lines = [], []
    for cells in plexes:
        for place, ((_, name), (line, text)) in enumerate(zip(header, cells, strict=True)):
            if place not in facts:
                condition, _, replicate = text.partition("#")
                if replicate and not condition[-1:].isspace():  # as clones and shRNAs are often named
                    raise UserError(
                        f"{table.path}, line {line}: {text!r} may be a condition or one of its replicates. "
                        "Put a space before the # of a replicate, or leave the # out of a condition's name."
                    )
                rows.append([name, condition.strip(), replicate.strip(), *(cells[at][1] for at in facts)])
                lines.append(line)
    return replace(table, columns=("channel", "condition", "replicate", *names), rows=rows, lines=lines)


def _turned(table: Table) -> Table:
    """A long sheet on its side: a row of channels, and under it those of conditions and replicates."""
    if any(_is_one_of(title.split(table.separator)[0], (*REPLICATE, *SAMPLE)) for title in table.titles):
        raise UserError(f"{table.path} has samples above its channels. Put the row of channels first.")
    _, *rows = map(list, zip(table.columns, *table.rows, strict=True))
    return replace(table, columns=("channel", *table.text(0)), rows=rows, lines=table.lines[:1] * len(rows))


def wide_as_long(path: Path) -> Table | None:
    """None unless the sheet has a column for each channel, or one for each plex."""
    table = read_table(path, is_header=_is_wide_header, max_bytes=_MAX_BYTES)
    if not any(table.columns) or not len(table):
        return None
    grid = [
        [(line, cell) for cell in cells]
        for line, cells in zip([table.lines[0] - 1, *table.lines], [table.columns, *table.rows], strict=True)
    ]
    if _lists_channels(table.columns):
        is_turned = any(_is_one_of(cell, CONDITION) for cell in table.text(0))
        return _turned(table) if is_turned else _unfolded(table, grid[0], grid[1:])
    first = table.find(CHANNEL) or 0
    others = [at for at, name in enumerate(table.columns) if at != first and not _is_one_of(name, _NOTES)]
    if _lists_channels(table.text(first)) and _are_plexes(
        table.columns[first], [table.columns[at] for at in others]
    ):
        columns = list(zip(*grid, strict=True))
        return _unfolded(table, columns[first], [columns[at] for at in others])
    return None


def _are_plexes(corner: str, names: Sequence[str]) -> bool:
    """A long sheet whose column of conditions has an unknown name looks much like a column a plex."""
    if any(_is_one_of(name, (*CONDITION, *REPLICATE, *SAMPLE, *PLEX, *RUN)) for name in names):
        return False
    return _is_one_of(corner, PLEX) or all(map(_PLEX_NAME.fullmatch, names))


def read_as_long(path: Path) -> Table:
    try:
        return read_table(path, [CHANNEL, CONDITION], max_bytes=_MAX_BYTES)
    except UserError:
        if table := wide_as_long(path):
            return table
        raise
