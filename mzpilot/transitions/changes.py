"""How one version of an assay differs from the one before, in words."""

from mzpilot.domain.assay import Assay, Transition


def _precursors(assay: Assay) -> dict[str, list[Transition]]:
    rows: dict[str, list[Transition]] = {}
    for row in assay:
        rows.setdefault(f"{row.protein} {row.peptide} {row.precursor_charge}+", []).append(row)
    return rows


def _aspects(rows: list[Transition]) -> dict[str, str]:
    first = rows[0]
    ions = sorted(row.fragment + "+" * row.product_charge * (row.product_charge > 1) for row in rows)
    window = f" ± {first.window_min / 2:.2f}" if first.window_min else ""
    return {
        "transitions": " ".join(ions),
        "time": "throughout" if first.rt_min is None else f"{first.rt_min:.2f}{window} min",
        "energy": " ".join(sorted({f"{row.collision_energy or 0:.1f}" for row in rows})),
        "injection": str(first.injection or "all"),
    }


def describe_changes(before: Assay, after: Assay) -> list[str]:
    """A line for each change that the instrument would notice, with the evidence behind it."""
    old, new = _precursors(before), _precursors(after)
    proteins, lines = {row.protein for row in after}, []
    for name, rows in new.items():
        why = f" ({rows[0].evidence})" if rows[0].evidence else ""
        if name not in old:
            lines.append(f"added {name}{why}")
            continue
        was = _aspects(old[name])
        if moved := [f"{key} {was[key]} -> {now}" for key, now in _aspects(rows).items() if now != was[key]]:
            lines.append(f"changed {name}: {'; '.join(moved)}{why}")
    for name, rows in old.items():
        if name not in new:
            why = (
                "another peptide or charge took its place"
                if rows[0].protein in proteins
                else "its protein left the list"
            )
            lines.append(f"removed {name} ({why})")
    return lines
