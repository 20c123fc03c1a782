"""The state of an experiment's transition list, as `status` and the dashboard show it."""

from typing import Literal

from msgspec import Struct

from mzpilot.domain.text import counted


class AssayState(Struct, frozen=True):
    instrument: str
    source: Literal["hits", "targets", "locked"]
    version: int  # 0 until a list has been written
    proteins: list[str]
    peptides: int
    transitions: int
    method_file: str  # the first, if there are several injections
    injections: int = 1
    timing: Literal["unscheduled", "assumed times", "predicted times", "measured times"] = "unscheduled"

    def summary(self) -> str:
        if not self.transitions:
            return "empty: no protein has changed convincingly" if self.source == "hits" else "empty"
        noun = {"hits": "hit", "targets": "target", "locked": "locked protein"}[self.source]
        # A vendor's list may name no protein.
        proteins = f"{counted(len(self.proteins), noun)}, " * any(self.proteins)
        split = f" in {self.injections} injections" if self.injections > 1 else ""
        counts = (
            f"{proteins}{counted(self.peptides, 'peptide')}, {counted(self.transitions, 'transition')}{split}"
        )
        return f"version {self.version}: {counts}, {self.timing}"
