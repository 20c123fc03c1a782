"""The files of a design beside its assay: the order list and the reasons."""

from pathlib import Path

import polars as pl

from mzpilot.formats.output import write_table
from mzpilot.transitions.labels import light_form
from mzpilot.transitions.plan import STANDARD, Design


def write_order_list(design: Design, path: Path) -> None:
    """The peptides to have synthesised: the heavy form where there is one."""
    last = {light_form(row.peptide): row for row in design.assay if STANDARD not in row.evidence}
    rows = []
    for light, row in last.items():
        label = set(row.peptide.shifts) - set(light.shifts)
        rows.append(
            (
                row.protein,
                light.sequence,
                str(row.peptide),
                row.label,
                "; ".join(f"{light.sequence[at - 1]}{at} {mass:+.4f}" for at, mass in label),
                round(row.peptide.mass, 4),
            )
        )
    schema = dict.fromkeys(("protein", "sequence", "peptide", "label", "heavy_residue"), str) | {
        "mass_da": float
    }
    write_table(pl.DataFrame(rows, schema, orient="row"), path)


def write_reasons(design: Design, path: Path) -> None:
    """Every candidate peptide, whether it was chosen, and why."""
    schema = {"protein": str, "peptide": str, "is_chosen": bool, "reason": str, "rank": int}
    rows = [
        (each.name, *verdict, "; ".join(each.notes)) for each in design.proteins for verdict in each.verdicts
    ]
    schema |= {"response_score": float, "irt": float, "protein_note": str}
    table = pl.DataFrame(rows, schema, orient="row")
    write_table(table.with_columns(pl.col("response_score").round(3), pl.col("irt").round(1)), path)
