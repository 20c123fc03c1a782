"""Injections that prepare an assay: scouting for times, and steps of collision energy."""

from collections.abc import Iterable
from dataclasses import replace

from mzpilot.domain.assay import Assay, Transition
from mzpilot.errors import UserError
from mzpilot.transitions.labels import light_form
from mzpilot.transitions.limits import Limits
from mzpilot.transitions.plan import MEASURED_TIME, STANDARD, Design
from mzpilot.transitions.schedule import Slot, deal, peak_load

_SCOUTED_TRANSITIONS = 3
_SCOUTING_WIDENS = 2
_STEP_SHIFT_MZ = 0.01  # keeps the rows apart, as Skyline does
_STEPS_WITHOUT_SHIFT = ("agilent", "agilent12", "shimadzu")


def _by_peptide(rows: Iterable[Transition]) -> list[Assay]:
    groups: dict[object, list[Transition]] = {}
    for row in rows:
        groups.setdefault((light_form(row.peptide), row.precursor_charge), []).append(row)
    return [tuple(group) for group in groups.values()]


def _packed(groups: list[Assay], standards: Assay, limits: Limits) -> Assay:
    """The groups dealt into as few injections as will hold them, each with the standards."""

    def slots(groups: list[Assay]) -> list[Slot]:
        return [Slot(limits.span(rows[0].rt_min, rows[0].window_min), limits.size(rows)) for rows in groups]

    capacity = limits.capacity - peak_load(slots(_by_peptide(standards)))
    if any(limits.size(rows) > capacity for rows in groups):
        raise UserError(
            f"Scouting or energy steps need more than {limits.capacity} {limits.unit} at once for one "
            "peptide and any standards. Loosen --max-concurrent or --min-dwell-ms, or ask for fewer steps."
        )
    max_slots = limits.max_peptides and limits.max_peptides - len(standards)
    numbers = deal(slots(groups), [rows[0].protein for rows in groups], capacity, max_slots)
    dealt = (
        replace(row, injection=number) for rows, number in zip(groups, numbers, strict=True) for row in rows
    )
    return (*dealt, *standards) if groups else ()


def _one_form(design: Design) -> tuple[list[Assay], Assay]:
    """Each peptide's rows, for its heavy form if it has one, and the standards' rows."""
    groups = _by_peptide(row for row in design.assay if STANDARD not in row.evidence)
    forms = [tuple(row for row in rows if row.label == rows[-1].label) for rows in groups]
    return forms, tuple(row for row in design.assay if STANDARD in row.evidence)


def scouting_assay(design: Design) -> Assay:
    """The peptides without a measured time: unscheduled or, on a known gradient, in double windows."""

    def opened(row: Transition) -> Transition:
        if design.gradient.is_measured and row.window_min:
            return replace(row, window_min=_SCOUTING_WIDENS * row.window_min)
        return replace(row, rt_min=None, window_min=None)

    forms, standards = _one_form(design)
    groups = [
        tuple(map(opened, rows[:_SCOUTED_TRANSITIONS]))
        for rows in forms
        if MEASURED_TIME not in rows[0].evidence
    ]
    # Without windows, standards would take up much of each injection. One transition shows where they are.
    few = tuple(opened(rows[0]) for rows in _by_peptide(standards))
    return _packed(groups, few, design.limits)


def energy_steps_assay(design: Design, steps: int, step_v: float) -> Assay:
    """Each transition at its energy and at `steps` steps on either side."""
    instrument = design.limits.instrument
    if not instrument.is_triple_quad:
        raise UserError(f"Energy steps are for triple quadrupoles, which {instrument.name} is not.")
    shift_mz = 0.0 if instrument.name in _STEPS_WITHOUT_SHIFT else _STEP_SHIFT_MZ
    groups = [
        tuple(
            replace(row, collision_energy=round(energy, 1), product_mz=row.product_mz + step * shift_mz)
            for row in rows
            for step in range(-steps, steps + 1)
            if (energy := (row.collision_energy or 0) + step * step_v) > 0
        )
        for rows in _one_form(design)[0]
    ]
    return _packed(groups, (), design.limits)
