"""The state of an experiment's transition list, as `status` and the dashboard show it."""

from typing import Literal

from msgspec import Struct


class AssayState(Struct, frozen=True):
    instrument: str
    source: Literal["hits", "targets"]
    version: int  # 0 until a list has been written
    proteins: list[str]
    peptides: int
    transitions: int
    method_file: str

    def summary(self) -> str:
        if not self.transitions:
            return "empty: no protein has changed convincingly" if self.source == "hits" else "empty"
        counts = (
            f"{len(self.proteins)} {self.source}, {self.peptides} peptides, {self.transitions} transitions"
        )
        return f"version {self.version}: {counts}, unscheduled"
