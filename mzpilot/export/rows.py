"""The text that lists and methods hold for a transition. Layouts choose among these fields by name."""

import functools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.assay import Assay, Transition
from mzpilot.domain.instruments import Instrument
from mzpilot.errors import UserError
from mzpilot.export import notation
from mzpilot.export.layouts import FORMATS
from mzpilot.export.options import ExportOptions
from mzpilot.transitions.labels import light_form

# The `evidence` of transitions read from a triggered list, whose choice of primaries is kept.
TRIGGER, PRIMARY, SECONDARY = "imported as trigger", "imported as primary", "imported as secondary"
# The `fragment` of a row read from an isolation list, which names no product ion.
PRECURSOR_ONLY = "precursor"
_ROWS_AN_EVENT, _MAX_EVENTS = 32, 1000
# Instruments merge rows with the same two m/z, so each energy step moves the product by this much.
_STEP_MZ = 0.01


def is_isolation_list(assay: Sequence[Transition]) -> bool:
    return bool(assay) and all(transition.fragment == PRECURSOR_ONLY for transition in assay)


def decimal(value: float | None, places: int) -> str:
    """A number with a decimal point, no exponent and no trailing zeros; empty for None."""
    return "" if value is None else f"{value:z.{places}f}".rstrip("0").rstrip(".")


class Sheet:
    """An assay as one file for one instrument: its rows, and what they need to know of each other."""

    def __init__(self, assay: Assay, instrument: Instrument, options: ExportOptions) -> None:
        self.instrument, self.options, self.format = instrument, options, FORMATS[instrument.name]
        self.rows = [Row(self, transition) for transition in assay]
        self.is_scheduled = any(transition.rt_min is not None for transition in assay)
        stops = (row.span_min[1] for row in self.rows if row.is_timed)
        self.run_length_min = max([options.run_length_min, *stops])

    def groups(self, key: Callable[["Row"], Hashable]) -> list[list["Row"]]:
        grouped = defaultdict(list)
        for row in self.rows:
            grouped[key(row)].append(row)
        return list(grouped.values())

    @functools.cached_property
    def precursors(self) -> list[list["Row"]]:
        """The rows of each precursor, best first."""
        groups = self.groups(lambda row: (row.transition.peptide, row.transition.precursor_charge, row.label))
        for rows in groups:
            if all(row.transition.relative_intensity is not None for row in rows):
                rows.sort(key=lambda row: -(row.transition.relative_intensity or 0))
            rows.sort(key=lambda row: {TRIGGER: 0, PRIMARY: 1}.get(row.transition.evidence, 2))
        return groups

    @functools.cached_property
    def ranks(self) -> dict["Row", int]:
        return {row: rank for rows in self.precursors for rank, row in enumerate(rows, 1)}

    @functools.cached_property
    def triggers(self) -> set["Row"]:
        """For each peptide, the best row of its light precursor of lowest charge."""
        return {
            min(
                rows, key=lambda row: (row.label == "heavy", row.transition.precursor_charge, self.ranks[row])
            )
            for rows in self.groups(lambda row: row.light_peptide)
        }

    @functools.cached_property
    def first_charges(self) -> dict[Peptide, int]:
        return {row.transition.peptide: row.transition.precursor_charge for row in reversed(self.rows)}

    @functools.cached_property
    def names(self) -> dict["Row", str]:
        limit = self.format.rows_a_name if self.instrument.is_triple_quad else None
        names = _numbered(((row, self.format.name.format_map(row)) for row in self.rows), limit)
        self._check_count(len(set(names.values())), self.format.max_names, "compounds")
        return names

    @functools.cached_property
    def transition_ids(self) -> dict["Row", str]:
        return _numbered(
            ((row, f"{row.group_id}_{row.fragment}{row.product_charge_mark}") for row in self.rows), 1
        )

    @functools.cached_property
    def events(self) -> dict["Row", int]:
        """Shimadzu's events: one for each stretch of a peptide's rows, numbered without gaps."""
        events, number, size, peptide = {}, 0, 0, None
        for row in self.rows:
            if row.light_peptide != peptide or size == _ROWS_AN_EVENT:
                number, size, peptide = number + 1, 0, row.light_peptide
            events[row], size = number, size + 1
        self._check_count(number, _MAX_EVENTS, "events")
        return events

    @functools.cached_property
    def energy_steps(self) -> dict["Row", int]:
        """For rows that differ only in energy, how many steps each is from the middle one."""
        if not self.format.parts_energy_steps or self.instrument.is_neutral:
            return {}
        steps = {}
        for rows in self.groups(
            lambda row: (row.residues, row.transition.precursor_mz, row.transition.product_mz)
        ):
            energies = sorted({row.transition.collision_energy or 0 for row in rows})
            for row in rows:
                steps[row] = energies.index(row.transition.collision_energy or 0) - len(energies) // 2
        return steps

    @functools.cached_property
    def retention_indexes(self) -> dict[str, int]:
        times = sorted({row.rt for row in self.rows if row.is_timed}, key=float)
        return {time: index for index, time in enumerate(times, 1)}

    @functools.cached_property
    def protein_rows(self) -> Counter[str]:
        return Counter(row.transition.protein for row in self.rows)

    @functools.cached_property
    def has_irt(self) -> bool:
        return all(row.transition.irt is not None for row in self.rows)

    def _check_count(self, count: int, limit: int | None, what: str) -> None:
        if limit is not None and count > limit:
            raise UserError(
                f"The assay makes {count:,} {what}, and a {self.instrument.title} method takes {limit:,}. "
                "Split the assay over several injections."
            )


def _numbered(names: Iterable[tuple["Row", str]], rows_a_name: int | None) -> dict["Row", str]:
    seen: Counter[str] = Counter()
    numbered = {}
    for row, name in names:
        batch = seen[name] // rows_a_name if rows_a_name else 0
        numbered[row] = f"{name}.{batch + 1}" if batch else name
        seen[name] += 1
    return numbered


def _field(text: Callable[["Row"], object]) -> Any:
    """A read-only property of `Row` that gives text."""
    return property(lambda row: str(text(row)))


class Row:
    def __init__(self, sheet: Sheet, transition: Transition) -> None:
        self.sheet, self.transition = sheet, transition

    def __getitem__(self, field: str) -> str:
        return getattr(self, field)

    # Names

    @functools.cached_property
    def light_peptide(self) -> Peptide:
        peptide = self.transition.peptide
        return light_form(peptide) if self.label == "heavy" else peptide

    @functools.cached_property
    def protein(self) -> str:
        name = self.transition.protein
        if not self.sheet.instrument.is_neutral:
            name = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
            name = re.sub(r"[^\x00-\x7f]", "_", name)
        return self._allowed(name)

    def _allowed(self, text: str) -> str:
        if not text.isprintable():
            text = "".join(letter if letter.isprintable() else " " for letter in text)
        for letter in self.sheet.format.forbidden:
            text = text.replace(letter, "_")
        return text

    @property
    def sciex_group(self) -> str:
        is_first = self.sheet.first_charges[self.transition.peptide] == self.transition.precursor_charge
        return f"{self.protein}.{self.sciex_sequence}.{self.label}" + ("" if is_first else f" +{self.charge}")

    name = _field(lambda row: row.sheet.names[row])
    label = _field(lambda row: row.transition.label)
    heavy_mark = _field(lambda row: " (heavy)" if row.label == "heavy" else "")
    is_heavy = _field(lambda row: "TRUE" if row.label == "heavy" else "FALSE")
    is_standard = _field(lambda row: row.label == "heavy")
    shimadzu_type = _field(lambda row: "ISTD" if row.label == "heavy" else "")
    residues = _field(lambda row: row.transition.peptide.sequence)
    sequence = _field(lambda row: notation.skyline_sequence(row.light_peptide))
    sciex_sequence = _field(lambda row: notation.sciex_sequence(row.light_peptide))
    waters_sequence = _field(lambda row: row.sequence.replace("[", "(").replace("]", ")"))
    openms_sequence = _field(lambda row: notation.openms_sequence(row.transition.peptide))
    group_id = _field(lambda row: f"{row.openms_sequence}_{row.charge}")
    transition_id = _field(lambda row: row.sheet.transition_ids[row])
    event = _field(lambda row: row.sheet.events[row])
    protein_rows = _field(lambda row: row.sheet.protein_rows[row.transition.protein])

    # Ions

    @property
    def _ion(self) -> tuple[str, ...]:
        ion = re.match(r"([abcxyz])(\d+)", self.transition.fragment)
        return ion.groups() if ion else ("", "")

    charge: str = _field(lambda row: row.transition.precursor_charge)
    pluses = _field(lambda row: "+" * row.transition.precursor_charge)
    adduct = _field(lambda row: "[M+H]" if row.charge == "1" else f"[M+{row.charge}H]")
    precursor_mz = _field(lambda row: decimal(row.transition.precursor_mz, 6))
    truncated_precursor_mz = _field(
        lambda row: re.sub(r"\.?0*$", "", f"{row.transition.precursor_mz:.6f}"[:-3])
    )
    product_mz = _field(
        lambda row: decimal(row.transition.product_mz + _STEP_MZ * row.sheet.energy_steps.get(row, 0), 6)
    )
    product_charge = _field(lambda row: row.transition.product_charge)
    product_charge_mark = _field(lambda row: "" if row.product_charge == "1" else f"+{row.product_charge}")
    fragment = _field(lambda row: row._allowed(row.transition.fragment))
    series = _field(lambda row: row._ion[0])
    ordinal = _field(lambda row: row._ion[1])
    intensity = _field(lambda row: decimal(row.transition.relative_intensity, 6) or "1")

    # Settings

    @property
    def _energy(self) -> float | None:
        energy = self.transition.collision_energy
        return None if energy is None else max(energy, self.sheet.format.min_energy)

    energy = _field(lambda row: decimal(row._energy, 1))
    negated_energy = _field(lambda row: decimal(-row._energy, 1) if row._energy else row.energy)
    whole_energy = _field(lambda row: math.floor(row._energy + 0.5) if row._energy else row.energy)
    dwell = _field(lambda row: decimal(row.sheet.options.dwell_ms, 2))
    declustering = _field(lambda row: decimal(row.sheet.options.declustering_v, 1))

    # Ranks

    @property
    def _is_primary(self) -> bool:
        if self.transition.evidence in (TRIGGER, PRIMARY, SECONDARY):
            return self.transition.evidence != SECONDARY
        return self.sheet.ranks[self] <= self.sheet.options.primaries

    rank = _field(lambda row: row.sheet.ranks[row])
    is_quantifier = _field(lambda row: row.rank == "1")
    is_primary = _field(lambda row: "TRUE" if row._is_primary or not row.sheet.options.triggered else "FALSE")
    is_trigger = _field(
        lambda row: "TRUE" if row.sheet.options.triggered and row in row.sheet.triggers else "FALSE"
    )
    sciex_category = _field(lambda row: 1 if row.is_primary == "TRUE" else 2)
    vantage_category = _field(lambda row: 0 if row.is_primary == "TRUE" else 1)
    vantage_threshold = _field(lambda row: "1000" if row.is_primary == "TRUE" else "1.0E+10")

    # Times, in minutes

    @property
    def is_timed(self) -> bool:
        return self.transition.rt_min is not None

    @functools.cached_property
    def span_min(self) -> tuple[float, float]:
        """When the transition is monitored: never before 0, and throughout if it has no time."""
        if self.transition.rt_min is None:
            return 0.0, self.sheet.run_length_min
        half = (self.transition.window_min or self.sheet.options.window_min) / 2
        return max(self.transition.rt_min - half, 0.0), max(self.transition.rt_min, 0.0) + half

    @functools.cached_property
    def _centre_and_width_min(self) -> tuple[float, float]:
        (start, stop), layout = self.span_min, self.sheet.format
        width = max(round(stop - start, layout.window_decimals), 10.0**-layout.window_decimals)
        if layout.lead_in_min is not None and self.transition.rt_min is not None:
            whole = self.transition.window_min or self.sheet.options.window_min
            width = max(round(whole, layout.window_decimals), width)
        # The earliest centre is rounded up, or the rounded window could still start before 0.
        earliest = math.ceil(round((width / 2 + (layout.lead_in_min or 0)) * 100, 6)) / 100
        return max(round((start + stop) / 2, 2), earliest), width

    start = _field(lambda row: decimal(row.span_min[0], 2))
    stop = _field(lambda row: decimal(row.span_min[1], 2))
    rt = _field(lambda row: decimal(row._centre_and_width_min[0], 2))
    window = _field(lambda row: decimal(row._centre_and_width_min[1], 2))
    half_window_s = _field(lambda row: decimal(row._centre_and_width_min[1] * 30, 1))
    # A list in which nothing is timed may leave these empty. Beside timed rows, a row spans the run.
    start_if_timed = _field(lambda row: row.start if row.sheet.is_scheduled else "")
    stop_if_timed = _field(lambda row: row.stop if row.sheet.is_scheduled else "")
    rt_if_timed = _field(lambda row: row.rt if row.sheet.is_scheduled else "")
    window_if_timed = _field(lambda row: row.window if row.sheet.is_scheduled else "")
    retention_index = _field(lambda row: row.sheet.retention_indexes.get(row.rt, ""))
    # Analyst takes a time of 0 to mean the whole run. A whole minute keeps its ".0", unlike a dwell time.
    sciex_rt = _field(
        lambda row: round(max(float(row.transition.rt_min or 0), 0.01), 2) if row.is_timed else 0
    )
    sciex_window = _field(lambda row: f"{row.transition.window_min:.15g}" if row.assay_window else "")
    assay_rt = _field(lambda row: decimal(row.transition.rt_min, 4))
    assay_window: str = _field(lambda row: decimal(row.transition.window_min if row.is_timed else None, 4))
    irt = _field(lambda row: decimal(row.transition.irt, 3) if row.sheet.has_irt else row.assay_rt or "0")
