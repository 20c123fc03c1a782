"""Writing FASTA files."""

from pathlib import Path

from mzpilot.domain.proteome import Proteome
from mzpilot.formats.files import write_bytes

_LINE_RESIDUES = 60


def write_fasta(proteome: Proteome, path: Path) -> None:
    """Replace `path` with the proteins, in the same bytes on every system."""
    lines = []
    for protein, header in enumerate(proteome.headers):
        sequence = proteome.sequence(protein)
        lines.append(">" + " ".join(header.split()))
        lines += (sequence[at : at + _LINE_RESIDUES] for at in range(0, len(sequence), _LINE_RESIDUES))
    write_bytes(path, "".join(f"{line}\n" for line in lines).encode())
