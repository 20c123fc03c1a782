"""The experiment's transition list on disk: `assay.tsv`, the vendor's file, and every earlier version."""

import datetime
import re
from pathlib import Path

from mzpilot.domain.assay import Assay
from mzpilot.domain.instruments import Instrument
from mzpilot.export.write import export_assay, method_suffix
from mzpilot.formats.assay import read_assay, write_assay
from mzpilot.formats.files import read_text, write_bytes


def _precursors(assay: Assay) -> dict[str, str]:
    return {f"{row.protein} {row.peptide} {row.precursor_charge}+": row.evidence for row in assay}


class MethodFolder:
    """A version is a folder under `methods/history`, made whenever the vendor's file changes."""

    def __init__(self, out: Path, instrument: Instrument, run_length_min: float) -> None:
        self._out, self._instrument, self._run_length_min = out, instrument, run_length_min
        self._history = out / "methods" / "history"
        self.path = out / "methods" / f"{instrument.name}{method_suffix(instrument)}"
        numbers = [
            int(folder.name)
            for folder in self._history.glob("*")
            if re.fullmatch(r"\d+", folder.name, re.ASCII)
        ]
        self.version = max(numbers, default=0)
        self.notes: list[str] = []
        self._written: Assay | None = None

    def publish(self, assay: Assay, reason: str) -> None:
        """Raises `UserError` if a file cannot be replaced; calling again then finishes the job."""
        if assay == self._written:
            return
        write_assay(assay, self._out / "assay.tsv")
        self.notes = export_assay(assay, self._instrument, self.path, run_length_min=self._run_length_min)
        previous, content = self._history / f"{self.version:04d}", self.path.read_bytes()
        kept = previous / self.path.name
        if (assay or self.version) and not (kept.exists() and kept.read_bytes() == content):
            folder = self._history / f"{self.version + 1:04d}"
            write_assay(assay, folder / "assay.tsv")
            write_bytes(folder / "changes.txt", self._describe(assay, previous, reason).encode())
            write_bytes(folder / self.path.name, content)
            self.version += 1
        self._written = assay

    def _describe(self, assay: Assay, previous: Path, reason: str) -> str:
        before = _precursors(read_assay(previous / "assay.tsv")) if self._has_rows(previous) else {}
        after = _precursors(assay)
        lines = [f"{datetime.datetime.now().astimezone():%Y-%m-%d %H:%M:%S %z}", reason]
        lines += [
            f"added {precursor} ({evidence})"
            for precursor, evidence in after.items()
            if precursor not in before
        ]
        lines += [f"removed {precursor}" for precursor in before if precursor not in after]
        return "\n".join(lines) + "\n"

    @staticmethod
    def _has_rows(folder: Path) -> bool:
        return (folder / "assay.tsv").exists() and read_text(folder / "assay.tsv").count("\n") > 1
