"""Reading the rows of a vendor's, Skyline's or OpenSWATH's table."""

import math

import numpy as np

from mzpilot.export.columns import HEADERS, ListTable
from mzpilot.export.entries import Entry, Listing
from mzpilot.export.rows import PRIMARY, SECONDARY, TRIGGER
from mzpilot.formats.assay import MAX_CHARGE
from mzpilot.formats.tables import Table

_YES = ("true", "1", "yes", "y", "wahr", "vrai")
_SOURCE_SETTINGS = (
    *("DP", "Fragmentor", "Fragmentor (V)", "cone_voltage", "S-lens", "RF Lens (V)", "RF Lens"),
    *("FAIMS CV (V)", "Dwell", "Dwell (ms)", "Dwell Time (ms)"),
)


def table_listing(source: ListTable) -> Listing:
    table = source.table
    # Libraries call their normalised time RetentionTime.
    has_irt_as_rt = table.has(HEADERS["intensity"]) and not table.has(HEADERS["rt"][:-2])
    numbers = {
        "precursor_mz": table.numbers(HEADERS["precursor_mz"], allow_missing=False).tolist(),
        "product_mz": _numbers(table, "product_mz"),
        "charge": _charges(table, "charge"),
        "product_charge": _charges(table, "product_charge"),
        "energy": _numbers(table, "energy"),
        "rt_min": [None] * len(table) if has_irt_as_rt else _numbers(table, "rt"),
        "window_min": _numbers(table, "window"),
        "irt": _numbers(table, "rt" if has_irt_as_rt and not table.has(HEADERS["irt"]) else "irt"),
        "intensity": _numbers(table, "intensity"),
    }
    if table.has(HEADERS["product_mz"]) and any(numbers["product_mz"]):
        table.numbers(HEADERS["product_mz"], allow_missing=False)
    columns: dict[str, list] = numbers | {
        "place": [f"line {line}" for line in table.lines],
        "sequence": _either(_text(table, "sequence"), _text(table, "residues")),
        "name": _either(_text(table, "name"), table.text("Comment", optional=True)),
        "protein": _text(table, "protein"),
        "fragment": _fragments(table),
        "is_heavy": [label.lower() in ("heavy", "h") for label in _text(table, "label")],
        "is_decoy": [cell.lower() in _YES for cell in _text(table, "decoy")],
        "is_negative": _are_negative(table),
        "role": _roles(table),
    }
    entries = [Entry(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
    spans = zip(*(_numbers(table, each) for each in ("start", "stop", "half_window_s")), strict=True)
    for entry, (start, stop, half_s) in zip(entries, spans, strict=True):
        entry.set_span(start, stop)
        entry.window_min = half_s / 30 if half_s else entry.window_min
        # OpenMS writes -1 for an unknown energy, and Shimadzu's are negative for positive ions.
        entry.energy = None if entry.energy in (None, 0, -1) else abs(entry.energy or 0)
    return _with_settings(Listing(entries, list(source.notes)), table)


def _text(table: Table, meaning: str) -> list[str]:
    return table.text(HEADERS[meaning], optional=True)


def _either(cells: list[str], others: list[str]) -> list[str]:
    return [cell or other for cell, other in zip(cells, others, strict=True)]


def _numbers(table: Table, meaning: str) -> list[float | None]:
    values = table.numbers(HEADERS[meaning], optional=True)
    return [None if math.isnan(value) else value for value in values.tolist()]


def _charges(table: Table, meaning: str) -> list[int | None]:
    values = np.nan_to_num(table.numbers(HEADERS[meaning], optional=True, unit="+"))
    is_valid = (values % 1 == 0) & (values >= 0) & (values <= MAX_CHARGE)
    table.check(
        HEADERS[meaning], is_valid, f"a whole number from 1 to {MAX_CHARGE}: only positive ions are read"
    )
    return [int(value) or None for value in values.tolist()]


def _fragments(table: Table) -> list[str]:
    parts = zip(_text(table, "series"), _text(table, "ordinal"), strict=True)
    joined = [series + ordinal if series and ordinal.isdigit() else "" for series, ordinal in parts]
    return _either(joined, _text(table, "fragment"))


def _are_negative(table: Table) -> list[bool]:
    is_shimadzu = table.has("Type") and table.has("ID") and table.has("Precursor")
    negative_code = "1" if is_shimadzu else "0"
    if table.has(HEADERS["polarity"]):
        return [
            cell == negative_code or cell.lower().startswith(("neg", "-"))
            for cell in _text(table, "polarity")
        ]
    # SCIEX has no such column: its voltages are negative for negative ions.
    return [energy is not None and energy < -1 for energy in _numbers(table, "energy")]


def _roles(table: Table) -> list[str]:
    primary_codes = ("0", "2") if table.has("Reaction category") else _YES
    roles = [
        TRIGGER
        if trigger.lower() == "true"
        else PRIMARY
        if code.lower() in ("", *primary_codes)
        else SECONDARY
        for code, trigger in zip(_text(table, "primary"), _text(table, "trigger"), strict=True)
    ]
    return roles if set(roles) != {PRIMARY} else [""] * len(table)


def _with_settings(listing: Listing, table: Table) -> Listing:
    """Carry over the settings that an assay has no column for, or say that they are lost."""
    for option, header in (("declustering_v", ("DP",)), ("dwell_ms", HEADERS["dwell"])):
        values = set(table.numbers(header, optional=True).tolist())
        if len(values) == 1 and min(values) > 0:
            listing.choices[option] = values.pop()
    if varying := [name for name in _SOURCE_SETTINGS if len(set(table.text(name, optional=True))) > 1]:
        listing.notes.append(
            f"{table.path} sets {', '.join(varying)} row by row. An assay does not hold these values, so "
            "set them again in the method."
        )
    return listing
