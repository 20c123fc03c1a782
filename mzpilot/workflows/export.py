"""From an assay or a transition list on disk to the files of an instrument, one an injection."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mzpilot.domain.assay import split_injections
from mzpilot.domain.instruments import Instrument, find_instrument
from mzpilot.errors import UserError
from mzpilot.export.options import ExportOptions
from mzpilot.export.read import import_assay
from mzpilot.export.thermo_method import MethodChanger
from mzpilot.export.thermo_xml import thermo_model
from mzpilot.export.write import export_assay, injection_paths, is_thermo_xml
from mzpilot.formats.overwriting import protect_inputs


@dataclass(frozen=True)
class Exported:
    paths: tuple[Path, ...]
    transitions: int
    precursors: int
    notes: tuple[str, ...]
    next_step: str


def export_file(
    source: Path, instrument_name: str, output: Path, changer: MethodChanger | None = None, **choices: Any
) -> Exported:
    """Write `output` or, for two injections, `NAME_1of2` and `NAME_2of2`. `choices` are `ExportOptions`.

    A name ending in `.meth` asks for the method XML beside it, and for that to be applied to `template`.
    """
    instrument = find_instrument(instrument_name)
    inputs = [source, choices.get("template")]
    protect_inputs([output], inputs)
    method_template = _take_method_template(output, choices)
    imported = import_assay(source)
    choices = imported.choices | choices
    # The other programs analyse all injections together.
    parts = [imported.assay] if instrument.is_neutral else split_injections(imported.assay)
    paths = injection_paths(output, len(parts))
    lists = [path.with_suffix(".xml") if method_template else path for path in paths]
    protect_inputs([*paths, *lists], inputs)
    notes = list(imported.notes)
    for part, path in zip(parts, lists, strict=True):
        notes += export_assay(part, instrument, path, **choices)
    if method_template:
        model = thermo_model(instrument.name, ExportOptions(**choices))
        for xml, path in zip(lists, paths, strict=True):
            (changer or MethodChanger()).apply(xml, method_template, path, model)
    return Exported(
        tuple(dict.fromkeys((*paths, *lists))),
        len(imported.assay),
        len({(row.peptide, row.precursor_charge, row.label) for row in imported.assay}),
        tuple(dict.fromkeys(notes)),
        _next_step(instrument, output),
    )


def _take_method_template(output: Path, choices: dict[str, Any]) -> Path | None:
    template: Path | None = choices.get("template")
    is_method = output.suffix.lower() == ".meth"
    if is_method != (template is not None and template.suffix.lower() == ".meth"):
        raise UserError(
            "A .meth file is made from one of your own: give --template OLD.meth and -o NEW.meth."
        )
    return choices.pop("template") if is_method else None


def _next_step(instrument: Instrument, output: Path) -> str:
    if output.suffix.lower() == ".meth":
        return "Open the method in the editor, and check its table before the first injection."
    if is_thermo_xml(instrument, output):
        return "To apply it to your method, export again with --template YOURS.meth -o NEW.meth."
    if instrument.is_neutral:
        return f"Import it as a {instrument.title} file."
    return (
        "Import it into the method, and check the m/z, times and energies there before the first injection."
    )
