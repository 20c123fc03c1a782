"""`assay.tsv`: a row a transition."""

import dataclasses
import math
from pathlib import Path
from typing import Literal

import numpy as np

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.assay import Assay, Transition
from mzpilot.errors import UserError
from mzpilot.formats.tables import Table, read_table

REQUIRED_COLUMNS = ("peptide", "precursor_charge", "precursor_mz", "fragment", "product_charge", "product_mz")
MAX_CHARGE = 20
MAX_MZ = 20_000
_DECIMALS = {
    "precursor_mz": 6,
    "product_mz": 6,
    "collision_energy": 2,
    "rt_min": 4,
    "window_min": 4,
    "irt": 3,
    "relative_intensity": 6,
}
_LABELS: dict[str, Literal["light", "heavy"]] = {"": "light", "light": "light", "heavy": "heavy"}


def write_assay(assay: Assay, path: Path) -> None:
    """Replace `path` atomically."""
    # Imported here so that reading an assay does not wait for the data-frame library.
    import polars as pl

    from mzpilot.formats.output import write_table

    columns = []
    for field in dataclasses.fields(Transition):
        values = [getattr(transition, field.name) for transition in assay]
        if field.name in _DECIMALS:
            rounded = [
                None if value is None else round(float(value), _DECIMALS[field.name]) for value in values
            ]
            columns.append(pl.Series(field.name, rounded, pl.Float64))
        elif field.name == "injection":
            columns.append(pl.Series(field.name, values, pl.Int64))
        else:
            columns.append(pl.Series(field.name, list(map(str, values)), pl.String))
    write_table(pl.DataFrame(columns), path)


def read_assay(path: Path) -> Assay:
    """Read an assay, also one that was edited in a spreadsheet. Only `REQUIRED_COLUMNS` must be there."""
    return assay_from_table(read_table(path, REQUIRED_COLUMNS))


def assay_from_table(table: Table) -> Assay:
    numbers = {name: table.numbers(name, optional=True) for name in _DECIMALS}
    for name in ("precursor_mz", "product_mz"):
        table.check(name, (numbers[name] > 0) & (numbers[name] < MAX_MZ), f"between 0 and {MAX_MZ}")
    for name in ("collision_energy", "rt_min", "relative_intensity"):
        table.check(name, ~(numbers[name] < 0), "0 or more, or empty")
    table.check("window_min", ~(numbers["window_min"] <= 0), "above 0, or empty")
    labels = [label.lower() for label in table.text("label", optional=True)]
    table.check("label", np.array([label in _LABELS for label in labels], bool), "light or heavy")

    columns: dict[str, list] = {
        name: [None if math.isnan(value) else value for value in values.tolist()]
        for name, values in numbers.items()
    }
    columns |= {name: table.text(name, optional=True) for name in ("protein", "fragment", "evidence")}
    for name in ("precursor_charge", "product_charge"):
        columns[name] = table.integers(name, 1, MAX_CHARGE).tolist()
    injections = table.numbers("injection", optional=True)
    is_whole = np.isnan(injections) | ((injections >= 1) & (injections % 1 == 0))
    table.check("injection", is_whole, "a whole number from 1, or empty")
    columns["injection"] = [None if math.isnan(number) else int(number) for number in injections.tolist()]
    columns |= {"label": [_LABELS[label] for label in labels], "peptide": _peptides(table)}
    return tuple(map(Transition, *(columns[field.name] for field in dataclasses.fields(Transition))))


def _peptides(table: Table) -> list[Peptide]:
    texts, parsed = table.text("peptide"), {}
    for row, text in enumerate(texts):
        if text not in parsed:
            try:
                parsed[text] = Peptide.parse(text)
            except UserError as error:
                raise table.error(row, str(error)) from None
    return [parsed[text] for text in texts]
