"""A row of someone else's list, as it stands in the file."""

from dataclasses import dataclass, field


@dataclass(slots=True, kw_only=True)
class Entry:
    place: str  # where in the file, such as "line 7"
    precursor_mz: float
    product_mz: float | None = None  # None in an isolation list
    sequence: str = ""  # text that is meant to be a peptide
    name: str = ""  # text that may hold one
    protein: str = ""
    charge: int | None = None
    product_charge: int | None = None
    fragment: str = ""
    is_heavy: bool = False
    is_negative: bool = False
    is_decoy: bool = False
    energy: float | None = None
    rt_min: float | None = None
    window_min: float | None = None
    irt: float | None = None
    intensity: float | None = None
    role: str = ""  # in a triggered list: `rows.TRIGGER`, `PRIMARY` or `SECONDARY`

    def set_span(self, start_min: float | None, stop_min: float | None) -> None:
        if start_min is not None and stop_min is not None:
            self.rt_min = round((start_min + stop_min) / 2, 6)
            self.window_min = round(stop_min - start_min, 6)


@dataclass
class Listing:
    """What a file holds."""

    entries: list[Entry]
    notes: list[str] = field(default_factory=list)
    choices: dict[str, float] = field(default_factory=dict)  # fields of `ExportOptions` that it states
