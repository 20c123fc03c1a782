"""FASTA files. They are split here because pyteomics takes longer to import than a proteome takes to read."""

import re
from pathlib import Path

from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.formats.files import read_text

_DECOY_NAME = re.compile(
    r"(\w\w\|)?(decoy|rev|reversed?|xxx|random|shuffled?)_|##|\S+_(reversed|decoy)(\s|$)", re.I
)
# Files that were joined may have a byte-order mark before a header.
_ENTRY_START = re.compile(r"\n[ \t\xa0\ufeff]*>")
_COMMENT = re.compile(r"^[ \t]*[;#].*", re.MULTILINE)
_LAYOUT = str.maketrans("", "", " \t\n\xa0\u200b\ufeff\x1a-0123456789")


def read_fasta(path: Path) -> Proteome:
    """Read the target proteins. Decoy entries are left out, since the search makes its own."""
    text = "\n" + read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    records = _ENTRY_START.split(text)[1:]
    if not records:
        raise UserError(f"{path} is not a FASTA file: no line starts with '>'.")
    entries: dict[tuple[str, str], None] = {}
    for record in records:
        header, _, lines = record.partition("\n")
        header, sequence = header.strip(), _residues(lines)
        if not header or (sequence and not (sequence.isascii() and sequence.isalpha())):
            line = text.count("\n", 0, text.find(f">{record}"))
            raise UserError(
                f"{path}, line {line}: the entry {header[:60]!r} needs a name after '>', and below it a "
                "sequence of letters only."
            )
        if sequence and not _DECOY_NAME.match(header):
            entries[header, sequence] = None
    if not entries:
        raise UserError(f"{path} holds no target protein with a sequence.")
    return Proteome.from_entries(entries)


def _residues(lines: str) -> str:
    if ";" in lines or "#" in lines:
        lines = _COMMENT.sub("", lines)
    return lines.translate(_LAYOUT).upper().rstrip("*").replace("*", "X")
