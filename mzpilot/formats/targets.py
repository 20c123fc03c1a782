"""Lists of proteins or peptides: one a line, or a column of a table."""

import re
from pathlib import Path

from mzpilot.errors import UserError
from mzpilot.formats.tables import column_key, read_rows, read_table

_MAX_BYTES = 64 * 1024**2
# Where a row fills several of these, the first counts.
_COLUMNS = (
    *("target", "targets", "transition", "transitions", "peptide modified sequence", "peptide", "peptides"),
    *("peptide sequence", "accession", "accessions", "protein accession", "uniprot", "uniprot id", "entry"),
    *("protein", "proteins", "protein id", "protein ids", "entry name", "gene", "genes", "gene name"),
    *("gene names", "gene symbol", "protein name", "sequence", "id", "name"),
)
_KEYS = frozenset(map(column_key, _COLUMNS))


def read_targets(path: Path) -> list[str]:
    """The names and peptides in a file, in order, without repeats or comments.

    Without a header every cell is a target, so that none is passed over in silence.
    """
    rows = read_rows(path, _MAX_BYTES)
    if any(_is_header(cells) for _, cells in rows[:20]):
        table = read_table(path, is_header=_is_header, max_bytes=_MAX_BYTES)
        columns = [table.text(name) for name in _COLUMNS if table.has(name)]
        cells = [next(filter(None, row), "") for row in zip(*columns, strict=True)]
    else:
        cells = [cell for _, row in rows for cell in row]
    targets = dict.fromkeys(filter(None, (re.sub(r"(^|\s+)#.*", "", cell) for cell in cells)))
    if not targets:
        raise UserError(f"{path} lists nothing. Put one protein or peptide on each line.")
    return list(targets)


def _is_header(cells: list[str]) -> bool:
    return not cells[0].startswith("#") and not _KEYS.isdisjoint(map(column_key, cells))
