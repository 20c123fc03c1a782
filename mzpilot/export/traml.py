"""Writing TraML 1.0, with each value where OpenMS looks for it."""

import re
from xml.etree.ElementTree import Element, SubElement

from mzpilot.export.notation import unimod_number
from mzpilot.export.rows import Row, Sheet, decimal
from mzpilot.export.xml_files import xml_bytes

MZ, CHARGE, ENERGY, INTENSITY = "MS:1000827", "MS:1000041", "MS:1000045", "MS:1001226"
LOCAL_RT, NORMALISED_RT, WINDOW_BEFORE, WINDOW_AFTER = "MS:1000895", "MS:1000896", "MS:1000916", "MS:1000917"
ACCESSION, HEAVY, ORDINAL, DECOY = "MS:1000885", "MS:1000891", "MS:1000903", "MS:1002008"
SERIES = {"a": "MS:1001229", "b": "MS:1001224", "y": "MS:1001220"}
_GROUP, _INTERPRETATION_RANK = "MS:1000893", "MS:1000926"

_MINUTE = {"unitCvRef": "UO", "unitAccession": "UO:0000031", "unitName": "minute"}
_TERMS: dict[str, tuple[str, dict[str, str]]] = {
    MZ: (
        "isolation window target m/z",
        {"unitCvRef": "MS", "unitAccession": "MS:1000040", "unitName": "m/z"},
    ),
    CHARGE: ("charge state", {}),
    ENERGY: (
        "collision energy",
        {"unitCvRef": "UO", "unitAccession": "UO:0000266", "unitName": "electronvolt"},
    ),
    INTENSITY: ("product ion intensity", {}),
    LOCAL_RT: ("local retention time", _MINUTE),
    NORMALISED_RT: ("normalized retention time", {}),
    WINDOW_BEFORE: ("retention time window lower offset", _MINUTE),
    WINDOW_AFTER: ("retention time window upper offset", _MINUTE),
    ACCESSION: ("protein accession", {}),
    HEAVY: ("heavy labeled peptide", {}),
    ORDINAL: ("product ion series ordinal", {}),
    _GROUP: ("peptide group label", {}),
    _INTERPRETATION_RANK: ("product interpretation rank", {}),
    **{accession: (f"frag: {series} ion", {}) for series, accession in SERIES.items()},
}
_VOCABULARIES = [
    ("MS", "PSI-MS", "4.1", "http://purl.obolibrary.org/obo/ms.obo"),
    ("UO", "Unit Ontology", "unknown", "http://purl.obolibrary.org/obo/uo.obo"),
    ("UNIMOD", "UniMod", "unknown", "http://www.unimod.org/obo/unimod.obo"),
]


def traml_bytes(sheet: Sheet) -> bytes:
    root = Element("TraML", xmlns="http://psi.hupo.org/ms/traml", version="1.0.0")
    vocabularies = SubElement(root, "cvList")
    for name, full_name, version, address in _VOCABULARIES:
        SubElement(vocabularies, "cv", id=name, fullName=full_name, version=version, URI=address)
    proteins, peptides, transitions = (
        Element("ProteinList"),
        Element("CompoundList"),
        Element("TransitionList"),
    )
    taken: set[str] = set()
    protein_ids = {
        name: _new_id(name, taken) for name in dict.fromkeys(row.protein for row in sheet.rows) if name
    }
    for name, protein_id in protein_ids.items():
        _add(SubElement(proteins, "Protein", id=protein_id), ACCESSION, name)
    peptide_ids: dict[tuple[str, ...], str] = {}
    for row in sheet.rows:
        key = (row.protein, row.group_id, row.label, row.assay_rt, row.assay_window)
        if key not in peptide_ids:
            peptide_ids[key] = _new_id(f"{row.residues}_{row.charge}_{row.label}", taken)
            peptides.append(_peptide(row, peptide_ids[key], protein_ids.get(row.protein)))
        transition_id = _new_id(f"{peptide_ids[key]}_{row.fragment}_{row.product_charge}", taken)
        transitions.append(_transition(row, transition_id, peptide_ids[key]))
    root.extend(part for part in (proteins, peptides, transitions) if len(part))
    return xml_bytes(root)


def _new_id(text: str, taken: set[str]) -> str:
    """A valid XML ID that is like the text and unlike any before it."""
    stem = re.sub(r"[^\w.-]|^(?=[\d.-])", "_", text, flags=re.ASCII)
    identifier = stem if stem not in taken else f"{stem}.{len(taken)}"
    if identifier in taken:
        return _new_id(identifier + "_", taken)
    taken.add(identifier)
    return identifier


def _add(parent: Element, accession: str, value: str | None = None) -> None:
    """Add a term. An empty value is one that is not known, and adds nothing."""
    name, unit = _TERMS[accession]
    if value != "":
        attributes = {"cvRef": "MS", "accession": accession, "name": name}
        SubElement(parent, "cvParam", attributes | ({} if value is None else {"value": value}) | unit)


def _peptide(row: Row, identifier: str, protein_id: str | None) -> Element:
    transition = row.transition
    element = Element("Peptide", id=identifier, sequence=row.residues)
    _add(element, CHARGE, row.charge)
    _add(element, _GROUP, row.sequence)
    if row.label == "heavy":
        _add(element, HEAVY)
    if protein_id:
        SubElement(element, "ProteinRef", ref=protein_id)
    for position, mass in transition.peptide.shifts:
        shift = SubElement(
            element, "Modification", location=str(position), monoisotopicMassDelta=f"{mass:.6f}"
        )
        if unimod := unimod_number(transition.peptide, position, mass):
            SubElement(
                shift, "cvParam", cvRef="UNIMOD", accession=f"UNIMOD:{unimod}", name=f"UNIMOD:{unimod}"
            )
    times = Element("RetentionTimeList")
    if transition.irt is not None:
        _add(SubElement(times, "RetentionTime"), NORMALISED_RT, decimal(transition.irt, 3))
    if row.is_timed:
        local = SubElement(times, "RetentionTime")
        _add(local, LOCAL_RT, row.assay_rt)
        if transition.window_min and transition.rt_min is not None:
            _add(local, WINDOW_BEFORE, decimal(min(transition.window_min / 2, transition.rt_min), 4))
            _add(local, WINDOW_AFTER, decimal(transition.window_min / 2, 4))
    if len(times):
        element.append(times)
    return element


def _transition(row: Row, identifier: str, peptide_id: str) -> Element:
    element = Element("Transition", id=identifier, peptideRef=peptide_id)
    _add(SubElement(element, "Precursor"), MZ, row.precursor_mz)
    product = SubElement(element, "Product")
    _add(product, CHARGE, row.product_charge)
    _add(product, MZ, row.product_mz)
    if row.series in SERIES and row.fragment == row.series + row.ordinal:
        interpretation = SubElement(SubElement(product, "InterpretationList"), "Interpretation")
        _add(interpretation, _INTERPRETATION_RANK, "1")
        _add(interpretation, ORDINAL, row.ordinal)
        _add(interpretation, SERIES[row.series])
    _add(element, ENERGY, row.energy)
    _add(element, INTENSITY, decimal(row.transition.relative_intensity, 6))
    return element
