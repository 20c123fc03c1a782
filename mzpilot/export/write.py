"""From an assay to the file that an instrument's software takes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mzpilot.domain.assay import Assay, split_injections
from mzpilot.domain.instruments import Instrument, find_instrument
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.export.energies import with_energies
from mzpilot.export.layouts import CLOSED_SUFFIXES, FORMATS
from mzpilot.export.lists import NO_ENERGIES, list_bytes
from mzpilot.export.options import ExportOptions
from mzpilot.export.rows import Row, Sheet, is_isolation_list
from mzpilot.export.thermo_xml import method_bytes
from mzpilot.export.traml import traml_bytes
from mzpilot.formats.files import write_bytes
from mzpilot.formats.workbooks import WORKBOOK_SUFFIXES


def _as_instrument(instrument: Instrument | str) -> Instrument:
    return find_instrument(instrument) if isinstance(instrument, str) else instrument


def method_suffix(instrument: Instrument | str) -> str:
    """How the name of this instrument's list ends, such as `.csv`."""
    return FORMATS[_as_instrument(instrument).name].suffix


def injection_paths(path: Path, count: int) -> list[Path]:
    """`path` for one injection; for two, `NAME_1of2` and `NAME_2of2`."""
    numbered = [path.with_stem(f"{path.stem}_{number}of{count}") for number in range(1, count + 1)]
    return [path] if count == 1 else numbered


def is_thermo_xml(instrument: Instrument, path: Path) -> bool:
    return path.suffix.lower() == ".xml" and instrument.name != "traml"


def export_assay(assay: Assay, instrument: Instrument | str, path: Path, **choices: Any) -> list[str]:
    """Replace `path` atomically with the instrument's list or, if it ends in `.xml`, Thermo's method XML.

    `choices` are the fields of `ExportOptions`, such as `run_length_min=90`. Gives back what the user should
    know of the file, in sentences.
    """
    content, notes = rendered(assay, _as_instrument(instrument), path, ExportOptions(**choices))
    write_bytes(path, content)
    return notes


def rendered(
    assay: Assay, instrument: Instrument, path: Path, options: ExportOptions
) -> tuple[bytes, list[str]]:
    """What `export_assay` would write to `path`, and its notes."""
    _check_choices(instrument, options, path)
    _check_assay(assay, instrument)
    if options.unscheduled:
        assay = tuple(replace(transition, rt_min=None, window_min=None) for transition in assay)
    assay, remarks = with_energies(assay, instrument, options.energies)
    notes = [" ".join(remark) for remark in remarks]
    sheet = Sheet(assay, instrument, options)
    if instrument.name == "traml":
        content = traml_bytes(sheet)
    elif is_thermo_xml(instrument, path):
        content = method_bytes(sheet)
    else:
        content, list_notes = list_bytes(sheet)
        notes = list_notes if NO_ENERGIES in list_notes else notes + list_notes
    return content, notes + _cautions(sheet)


def _check_choices(instrument: Instrument, options: ExportOptions, path: Path) -> None:
    if path.suffix.lower() in (*CLOSED_SUFFIXES, *WORKBOOK_SUFFIXES, ".gz"):
        raise UserError(
            f"A {path.suffix} file cannot be written. End the name in {method_suffix(instrument)}, and "
            "import that file."
        )
    is_method = is_thermo_xml(instrument, path)
    if (is_method or instrument.name == "traml") and (options.template or options.triggered):
        raise UserError("--template and --triggered are for tables, not for XML. Leave them out.")
    if not is_method and (options.inclusion or options.model or options.experiment is not None):
        raise UserError("--inclusion, --model and --experiment are for Thermo's XML. End the name in .xml.")


def _check_assay(assay: Assay, instrument: Instrument) -> None:
    if len(split_injections(assay)) > 1 and not instrument.is_neutral:
        raise UserError("The assay needs several injections. Export each part of `split_injections` apart.")
    if is_isolation_list(assay) and instrument.is_triple_quad:
        raise UserError(
            f"The list has no product ions, which {instrument.name} needs. Give its peptides to "
            "'mzpilot design --targets', which chooses them."
        )


def _have(rows: list[Row], instrument: Instrument) -> str:
    """A list for PRM has a row for each precursor."""
    if instrument.is_triple_quad:
        return counted(len(rows), "transition has", "transitions have")
    return counted(len({row.transition.precursor_mz for row in rows}), "precursor has", "precursors have")


def _cautions(sheet: Sheet) -> list[str]:
    instrument, options = sheet.instrument, sheet.options
    if instrument.is_neutral or not sheet.rows:
        return []
    notes = []
    outside = [
        (row, mz)
        for row in sheet.rows
        for mz in (row.transition.precursor_mz, row.transition.product_mz)[: 1 + instrument.is_triple_quad]
        if not instrument.min_mz <= mz <= instrument.max_mz
    ]
    if outside:
        row, mz = outside[0]
        notes.append(
            f"{counted(len(outside), 'm/z value lies', 'm/z values lie')} outside "
            f"{instrument.min_mz:g}-{instrument.max_mz:g}, the range of some {instrument.name} models. "
            f"The first is {mz:.2f} of {row.residues}."
        )
    if untimed := [row for row in sheet.rows if not row.is_timed]:
        notes.append(
            f"{_have(untimed, instrument)} no retention time. Where the file must give times, they are "
            f"monitored from 0 to {sheet.run_length_min:g} min, which is the run length that is set."
        )
    if windowless := [row for row in sheet.rows if row.is_timed and not row.transition.window_min]:
        notes.append(
            f"{_have(windowless, instrument)} a time but no window, and got "
            f"{options.window_min:g} min; --window-min changes that."
        )
    return notes + ([sheet.format.advice] if sheet.format.advice else [])
