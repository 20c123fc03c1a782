"""From any assay or transition list to an `Assay`."""

import dataclasses
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from mzpilot.domain.assay import Assay, Transition
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.export.columns import MEANINGS, read_list_table
from mzpilot.export.entries import Entry, Listing
from mzpilot.export.identify import Identity, Ion, identify, name_ions
from mzpilot.export.layouts import CLOSED_SUFFIXES
from mzpilot.export.read_table import table_listing
from mzpilot.export.read_xml import xml_listing
from mzpilot.export.rows import PRECURSOR_ONLY
from mzpilot.formats.assay import MAX_CHARGE, MAX_MZ, REQUIRED_COLUMNS, assay_from_table
from mzpilot.formats.files import read_bytes
from mzpilot.formats.tables import MAX_TABLE_BYTES, Table, column_key
from mzpilot.transitions.labels import light_form

_OWN_COLUMNS = frozenset(column_key(each.name) for each in dataclasses.fields(Transition))
_SCIEX_ID = re.compile(r"([^.]*)\.[^.]+\.\+?(\d)([a-z][^.+]*|)(?:\+(\d))?\.(?:light|heavy)")
_HEAVY_NAME = re.compile(r"[._(]heavy[^a-z]*$", re.IGNORECASE)
_MAX_RUN_MIN = 1440
# A window from the start of the run to the end of the last window, and this long, is no schedule.
_WHOLE_RUN_MIN, _SLACK_MIN = 10.0, 0.11


@dataclass(frozen=True)
class ImportedAssay:
    assay: Assay
    notes: tuple[str, ...] = ()  # what the user should know of how it was read
    choices: dict[str, float] = field(default_factory=dict)  # for `export_assay`, such as `run_length_min`


def import_assay(path: Path) -> ImportedAssay:
    """Read `assay.tsv`, a Skyline, OpenSWATH or vendor's list, TraML, or Thermo's method XML.

    What the list leaves out (charges, heavy labels, fragment names) is worked out from its m/z values.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in CLOSED_SUFFIXES:
        raise UserError(f"{path} cannot be read without its own software. Export its transition list as CSV.")
    if suffix in (".xml", ".traml"):
        imported = _from_listing(xml_listing(read_bytes(path, MAX_TABLE_BYTES), path), path)
    else:
        source = read_list_table(path)
        if _is_ours(source.table):
            imported = ImportedAssay(assay_from_table(source.table))
        else:
            imported = _from_listing(table_listing(source), path)
    if not imported.assay:
        raise UserError(f"{path} holds no transitions.")
    return imported


def _is_ours(table: Table) -> bool:
    known = set(map(column_key, table.columns)) & MEANINGS.keys()
    return all(map(table.has, REQUIRED_COLUMNS)) and known <= _OWN_COLUMNS


def _from_listing(listing: Listing, path: Path) -> ImportedAssay:
    entries = [entry for entry in listing.entries if not entry.is_decoy]
    notes = listing.notes
    if decoys := len(listing.entries) - len(entries):
        notes.append(f"{counted(decoys, 'decoy transition was', 'decoy transitions were')} left out.")
    precursors = defaultdict(list)
    for entry in entries:
        if fault := _fault(entry):
            raise UserError(f"{path}, {entry.place}: {fault}")
        _unpack_sciex_id(entry)
        # Where names end in the fragment, the rest tells which rows belong together.
        name = re.sub(r"\.[+-]?\d+[abcxyz]\d.*", "", entry.name)
        precursors[entry.protein, entry.sequence or name, entry.precursor_mz, entry.charge].append(entry)
    choices = listing.choices | _without_whole_runs(entries)
    _without_stand_ins(entries)
    assay: list[Transition] = []
    unfit, unnamed = [], []
    for rows in precursors.values():
        identity = identify(rows)
        if identity is None:
            name = rows[0].sequence or rows[0].name
            raise UserError(
                f"{path}, {rows[0].place}: no peptide can be read in {name[:60]!r}. "
                "Add a column named Peptide, with modifications as masses: AC[+57.021464]K."
            )
        ions = name_ions(identity, rows)
        unfit += [] if identity.is_exact else [(rows[0], identity)]
        unnamed += [row for row, ion in zip(rows, ions, strict=True) if row.product_mz and not ion]
        assay += [_transition(row, identity, ion) for row, ion in zip(rows, ions, strict=True)]
    return ImportedAssay(tuple(assay), (*notes, *_doubts(unfit, unnamed)), choices)


def _unpack_sciex_id(entry: Entry) -> None:
    if parts := _SCIEX_ID.match(entry.name):
        entry.protein, entry.fragment = entry.protein or parts[1], entry.fragment or parts[3]
        entry.charge = entry.charge or int(parts[2])
        entry.product_charge = entry.product_charge or int(parts[4] or 1)


def _fault(entry: Entry) -> str | None:
    if entry.is_negative or (entry.charge or 0) < 0:
        return "this is a negative ion. Only positive peptide ions can be read."
    if not all(1 < mz < MAX_MZ for mz in (entry.precursor_mz, entry.product_mz) if mz is not None):
        return f"an m/z is missing, or is not between 1 and {MAX_MZ:,}. Correct it."
    if not all(0 < charge <= MAX_CHARGE for charge in (entry.charge, entry.product_charge) if charge):
        return f"a charge is not from 1 to {MAX_CHARGE}. Correct it."
    if not 0 <= (entry.rt_min or 0) <= _MAX_RUN_MIN:
        return f"the retention time is {entry.rt_min:g}. Give times in minutes, or name the column iRT."
    if (entry.window_min or 0) < 0:
        return "the window ends before it starts. Correct it."
    return None


def _without_whole_runs(entries: list[Entry]) -> dict[str, float]:
    """Take the times off rows that are monitored throughout, and give the length of their run."""
    for entry in entries:
        if not entry.rt_min:
            entry.rt_min = entry.window_min = None
    spans = [
        (entry, entry.rt_min - entry.window_min / 2, entry.rt_min + entry.window_min / 2)
        for entry in entries
        if entry.rt_min and entry.window_min
    ]
    end = max((stop for _, _, stop in spans), default=0)
    whole = [
        entry
        for entry, start, stop in spans
        if abs(start) <= _SLACK_MIN and stop >= max(end - 2 * _SLACK_MIN, _WHOLE_RUN_MIN)
    ]
    length_min = max((entry.window_min or 0 for entry in whole), default=0)
    for entry in whole:
        entry.rt_min = entry.window_min = None
    return {"run_length_min": length_min} if whole else {}


def _without_stand_ins(entries: list[Entry]) -> None:
    """A library must have an iRT and an intensity on every row, so unknown ones hold a stand-in."""
    has_no_irt = all(entry.irt == (entry.rt_min or 0) for entry in entries)
    has_no_intensity = all(entry.intensity == 1 for entry in entries)
    for entry in entries:
        entry.irt = None if has_no_irt else entry.irt
        entry.intensity = None if has_no_intensity or (entry.intensity or 0) < 0 else entry.intensity


def _transition(entry: Entry, identity: Identity, ion: Ion | None) -> Transition:
    peptide, precursor_mz = identity.peptide, entry.precursor_mz
    # A TSQ list cuts the precursor off at three decimals. Any other value is the lab's choice, and stays.
    if precursor_mz == round(precursor_mz, 3) and abs(identity.error_mz) < 0.001:
        precursor_mz = round(precursor_mz - identity.error_mz, 6)
    if entry.product_mz is None:
        ion = Ion(PRECURSOR_ONLY, identity.charge)
    is_named_heavy = entry.is_heavy or _HEAVY_NAME.search(entry.name) or _HEAVY_NAME.search(entry.sequence)
    return Transition(
        protein=entry.protein,
        peptide=peptide,
        precursor_charge=identity.charge,
        precursor_mz=precursor_mz,
        fragment=ion.name if ion else "",
        product_charge=ion.charge if ion else entry.product_charge or 1,
        product_mz=entry.product_mz or precursor_mz,
        label="heavy" if is_named_heavy or (peptide.shifts and light_form(peptide) != peptide) else "light",
        collision_energy=entry.energy,
        rt_min=entry.rt_min,
        window_min=entry.window_min or None,
        evidence=entry.role or "imported",
        irt=entry.irt,
        relative_intensity=entry.intensity,
    )


def _doubts(unfit: list[tuple[Entry, Identity]], unnamed: list[Entry]) -> list[str]:
    notes = []
    if unfit:
        entry, identity = max(unfit, key=lambda pair: abs(pair[1].error_mz))
        notes.append(
            f"Check the precursors that do not fit their peptide, and were kept as listed: {len(unfit):,}. "
            f"The furthest is at {entry.place}: {entry.precursor_mz:.4f}, where {identity.peptide} "
            f"{identity.charge}+ is {entry.precursor_mz - identity.error_mz:.4f}."
        )
    if unnamed:
        notes.append(
            f"Check the products that are no a, b or y ion, and were kept as listed: {len(unnamed):,}. "
            f"The first is at {unnamed[0].place}: {unnamed[0].product_mz:.4f}."
        )
    return notes
