"""Reading TraML, and the mass lists of Thermo's method XML."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from mzpilot.errors import UserError
from mzpilot.export import traml
from mzpilot.export.entries import Entry, Listing
from mzpilot.export.xml_files import parse_xml
from mzpilot.formats.mzml_terms import units_a_minute

Params = dict[str, Element]

_OLD_MZ = "MS:1000040"
_THERMO_ENERGIES = (
    *("CollisionEnergy", "CollisionEnergies", "CollisionEnergyHCD", "HCDCollisionEnergies"),
    *("CollisionEnergiesHCD", "CollisionEnergyCID", "CIDCollisionEnergy"),
)


def xml_listing(content: bytes, path: Path) -> Listing:
    root = parse_xml(content, path)
    if root.tag not in ("TraML", "Method", "MethodModifications"):
        raise UserError(f"{path} is XML, but not TraML or a Thermo method. Export a transition list as CSV.")
    try:
        return Listing(_traml_entries(root) if root.tag == "TraML" else _thermo_entries(root))
    except ValueError as error:
        raise UserError(f"{path}: {error}. Correct it, or export the file again.") from None


def _number(text: str | None) -> float | None:
    if not text or not text.strip():
        return None
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{text[:40]!r} is not a number")
    return number


def _charge(number: float | None) -> int | None:
    return int(number) if number else None


def _thermo_entries(root: Element) -> list[Entry]:
    # What a method excludes is no target.
    excluded = {
        record
        for node in root.iter()
        if "Exclusion" in node.tag + node.get("MassListType", "")
        for record in node.iter("MassListRecord")
    }
    records = [
        each for each in (*root.iter("ListItem"), *root.iter("MassListRecord")) if each not in excluded
    ]
    entries = []
    for number, record in enumerate(records, 1):

        def value(*tags: str, record: Element = record) -> float | None:
            return _number(next(filter(None, map(record.findtext, tags)), None))

        entry = Entry(
            place=f"record {number}",
            name=record.findtext("Name") or record.findtext("CompoundName") or "",
            precursor_mz=value("PrecursorMass", "MOverZ") or 0,
            product_mz=value("ProductMass"),
            charge=_charge(value("Z")),
            is_negative=record.findtext("Polarity", "").lower() == "negative",
            energy=value(*_THERMO_ENERGIES) or None,
            rt_min=value("RetentionTime"),
            window_min=value("RetentionWindow"),
        )
        entry.set_span(value("StartTime"), value("StopTime", "EndTime"))
        entries.append(entry)
    return entries


def _params(*elements: Element | None) -> Params:
    """The terms of these elements by accession. The first that has a term gives it."""
    present = (element for element in reversed(elements) if element is not None)
    return {param.get("accession", ""): param for element in present for param in element.findall("cvParam")}


def _value(params: Params, accession: str) -> float | None:
    return _number(params[accession].get("value")) if accession in params else None


def _minutes(params: Params, accession: str) -> float | None:
    value = _value(params, accession)
    if value is None:
        return None
    unit = units_a_minute(params[accession].get("unitAccession"), params[accession].get("unitName"))
    if unit is None:
        raise ValueError(f"the time {value:g} is not marked as minutes or seconds")
    return value / unit


def _modified_sequence(peptide: Element) -> str:
    parts = ["", *peptide.get("sequence", "")]
    for shift in peptide.findall("Modification"):
        position = min(max(int(_number(shift.get("location")) or 0), 0), len(parts) - 1)
        mass = _number(shift.get("monoisotopicMassDelta"))
        parts[position] += f"[{next(iter(_params(shift)), '?') if mass is None else f'{mass:+.6f}'}]"
    return "".join(parts)


def _traml_entries(root: Element) -> list[Entry]:
    proteins = {
        protein.get("id"): _params(protein).get(traml.ACCESSION, protein).get("value") or protein.get("id")
        for protein in root.iter("Protein")
    }
    peptides = {peptide.get("id"): peptide for peptide in root.iter("Peptide")}
    sequences = {name: _modified_sequence(peptide) for name, peptide in peptides.items()}
    entries = []
    for element in root.findall("TransitionList/Transition") or root.findall(".//TargetIncludeList/Target"):
        if element.find("IntermediateProduct") is not None:
            raise ValueError(
                f"{element.get('id', '')[:60]!r} is an MS3 transition, which no list here can hold"
            )
        reference = element.get("peptideRef")
        peptide = peptides.get(reference, Element("Peptide"))
        entry = _traml_entry(element, peptide)
        entry.sequence = sequences.get(reference, "")
        names = (each.get("ref", "") for each in peptide.findall("ProteinRef"))
        entry.protein = ";".join(proteins.get(name) or name for name in names)
        entries.append(entry)
    return entries


def _traml_entry(element: Element, peptide: Element) -> Entry:
    precursor, product = _params(element.find("Precursor"), peptide), _params(element.find("Product"))
    own = _params(element, element.find("Product/ConfigurationList/Configuration"))
    ion = _params(element.find("Product/InterpretationList/Interpretation"))
    times = _params(element.find("RetentionTime"), *peptide.findall("RetentionTimeList/RetentionTime"))
    series = next((name for name, accession in traml.SERIES.items() if accession in ion), None)
    ordinal = _value(ion, traml.ORDINAL)
    before, after = _minutes(times, traml.WINDOW_BEFORE), _minutes(times, traml.WINDOW_AFTER)
    half_min = max(before or 0, after or 0)
    return Entry(
        place=f"transition {element.get('id', '')[:60]!r}",
        precursor_mz=_value(precursor, traml.MZ) or _value(precursor, _OLD_MZ) or 0,
        product_mz=_value(product, traml.MZ) or _value(product, _OLD_MZ),
        charge=_charge(_value(precursor, traml.CHARGE)),
        product_charge=_charge(_value(product, traml.CHARGE)),
        fragment=f"{series}{ordinal:.0f}" if series and ordinal else "",
        is_heavy=traml.HEAVY in precursor,
        is_decoy=traml.DECOY in own,
        energy=max(_value(own, traml.ENERGY) or 0, 0) or None,
        intensity=_value(own, traml.INTENSITY),
        irt=_value(times, traml.NORMALISED_RT),
        rt_min=_minutes(times, traml.LOCAL_RT),
        window_min=2 * half_min or None,
    )
