"""Reading `--targets`, which must not silently mean every protein of a table of changes."""

from pathlib import Path

from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.tables import column_key, read_rows, read_table
from mzpilot.formats.targets import read_targets
from mzpilot.transitions.hits import MAX_Q

CHANGE_COLUMNS = ("protein", "log2_fold_change", "q_value")


def read_wanted(path: Path) -> list[str]:
    """A list of targets. A table of changes counts as one only if it has been cut down to its hits."""
    keys = set(map(column_key, CHANGE_COLUMNS))
    if any(keys <= set(map(column_key, cells)) for _, cells in read_rows(path)[:20]):
        table = read_table(path, CHANGE_COLUMNS)
        proteins = table.text("protein")
        changed = {name for name, q in zip(proteins, table.numbers("q_value"), strict=True) if q < MAX_Q}
        if changed != set(proteins):
            raise UserError(
                f"{path} is a table of changes, "
                f"in which {len(changed):,} of {counted(len(set(proteins)), 'protein')} "
                f"have q < {MAX_Q}. For its clearest hits, give it to 'mzpilot design --from'. "
                "To measure every protein in it, keep only its protein column."
            )
    return read_targets(path)
