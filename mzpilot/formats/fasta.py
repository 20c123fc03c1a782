"""FASTA files."""

import io
import re
from pathlib import Path

from pyteomics import fasta

from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.formats.files import read_text

_DECOY_NAME = re.compile(
    r"(\w\w\|)?(decoy|rev|reversed?|xxx|random|shuffled?)_|##|\S+_(reversed|decoy)(\s|$)", re.I
)
_LAYOUT = str.maketrans("", "", " \t\xa0-0123456789")


def read_fasta(path: Path) -> Proteome:
    """Read the target proteins. Decoy entries are left out, since the search makes its own."""
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    first_header = re.search(r"^\s*>", text, re.MULTILINE)
    if not first_header:
        raise UserError(f"{path} is not a FASTA file: no line starts with '>'.")
    # pyteomics joins neighbouring header lines, which would name a protein after an empty one before it.
    body = re.sub(r"\n>[^\n]*(?=\n\s*>)", "", "\n" + text[first_header.start() :])
    entries: dict[tuple[str, str], None] = {}
    for header, sequence in fasta.read(io.StringIO(body), use_index=False, ignore_comments=True):
        header, sequence = header.strip(), sequence.translate(_LAYOUT).upper().rstrip("*").replace("*", "X")
        if not header or (sequence and not (sequence.isascii() and sequence.isalpha())):
            raise UserError(
                f"{path}: the entry {header[:60]!r} needs a name after '>' and a sequence of letters only."
            )
        if sequence and not _DECOY_NAME.match(header):
            entries[header, sequence] = None
    if not entries:
        raise UserError(f"{path} holds no target protein with a sequence.")
    return Proteome.from_entries(entries)
