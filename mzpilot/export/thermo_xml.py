"""Thermo's method XML, which its XmlMethodChanger applies to a template `.meth` file."""

from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element, SubElement

from mzpilot.errors import UserError
from mzpilot.export.options import ExportOptions
from mzpilot.export.rows import Sheet
from mzpilot.export.xml_files import xml_bytes


@dataclass(frozen=True)
class Family:
    name: str
    models: tuple[str, ...]  # the default first
    energy_element: str
    # Attributes of the mass list, which switch its columns on.
    time_switches: dict[str, str] = field(default_factory=dict)
    energy_switches: dict[str, str] = field(default_factory=dict)


_TIMES = {"StartEndTime": "true"}
_TSQ = Family("Hyperion", ("TSQAltis", "TSQQuantis"), "CollisionEnergy")
_MERKUR = Family(
    "Merkur", ("OrbitrapExploris480",), "CollisionEnergies", _TIMES, {"CollisionEnergyType": "Normalized"}
)
_TRIBRIDS = ("OrbitrapEclipse", "OrbitrapFusion", "OrbitrapFusionLumos", "OrbitrapAscend")
FAMILIES = {
    "altis": _TSQ,
    "quantiva": replace(_TSQ, models=("TSQQuantiva", "TSQEndura")),
    "exploris": replace(
        _MERKUR, models=("OrbitrapExploris480", "OrbitrapExploris240", "OrbitrapExploris120")
    ),
    "astral": replace(_MERKUR, models=("OrbitrapAstral", "OrbitrapAstralZoom")),
    "tribrid": Family("Calcium", _TRIBRIDS, "CollisionEnergyHCD", _TIMES, {"CollisionEnergyHCD": "true"}),
    "stellar": Family(
        "Thorium", ("Stellar",), "HCDCollisionEnergies", {}, {"UseCollisionEnergiesHCD": "true"}
    ),
}


def thermo_model(instrument_name: str, options: ExportOptions) -> str:
    """The model that the XML, and the program that applies it, are told."""
    if instrument_name not in FAMILIES:
        raise UserError(
            f"The endings .xml and .meth ask for a Thermo method, which {instrument_name} does not take. "
            f"Use another ending, or one of: {', '.join(FAMILIES)}."
        )
    models = FAMILIES[instrument_name].models
    model = next((each for each in models if each.lower() == (options.model or each).lower()), None)
    if model is None:
        raise UserError(
            f"{options.model!r} is not a model of {instrument_name}. Choose from: {', '.join(models)}."
        )
    return model


def method_bytes(sheet: Sheet) -> bytes:
    model = thermo_model(sheet.instrument.name, sheet.options)
    family = FAMILIES[sheet.instrument.name]
    if sheet.options.inclusion and family.name in ("Hyperion", "Thorium"):
        raise UserError("--inclusion is for exploris, astral and tribrid. Leave it out.")
    return xml_bytes(
        _tsq_method(sheet) if sheet.instrument.is_triple_quad else _changes(sheet, family, model)
    )


def _tsq_method(sheet: Sheet) -> Element:
    root = Element("Method", Version="1", Family=_TSQ.name)
    mass_list = SubElement(SubElement(root, "SRMExp"), "MassList")
    for row in sheet.rows:
        values = {
            "Name": row.name,
            "PrecursorMass": row.truncated_precursor_mz,
            "ProductMass": row.product_mz,
            "StartTime": row.start,
            "StopTime": row.stop,
            "Polarity": "positive",
            _TSQ.energy_element: row.energy,
        }
        _add_record(mass_list, "ListItem", values)
    return root


def _changes(sheet: Sheet, family: Family, model: str) -> Element:
    options = sheet.options
    root = Element("MethodModifications", Version="1", Family=family.name, Model=model, Type="SL")
    index = options.experiment if options.experiment is not None else 0 if options.inclusion else 1
    experiment = SubElement(
        SubElement(root, "Modification", Order="1"), "Experiment", ExperimentIndex=str(index)
    )
    if options.inclusion:
        node = SubElement(experiment, "MassListFilter", MassListType="TargetedMassInclusion", Above="true")
        SubElement(node, "SourceNodePosition").text = "0"
    else:
        node = SubElement(experiment, "TMSnScan")
    # A family with no switch for its times always has them.
    has_times = sheet.is_scheduled or not family.time_switches
    switches = (family.time_switches if has_times else {}) | (
        {} if options.inclusion else family.energy_switches
    )
    mass_list = SubElement(node, "MassList", switches)
    records = {}
    for row in sheet.rows:
        values = {"CompoundName": row.name, "MOverZ": row.precursor_mz, "Z": row.charge}
        if has_times:
            values |= {"StartTime": row.start, "EndTime": row.stop}
        if not options.inclusion:
            values[family.energy_element] = row.energy
        records[tuple(values.values())] = values
    for values in records.values():
        _add_record(mass_list, "MassListRecord", values)
    return root


def _add_record(parent: Element, tag: str, values: dict[str, str]) -> None:
    record = SubElement(parent, tag)
    for name, text in values.items():
        SubElement(record, name).text = text
