"""Writing and opening the small XML files of this package."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from mzpilot.errors import UserError


def xml_bytes(root: Element) -> bytes:
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n"


def parse_xml(content: bytes, path: Path) -> Element:
    """The document, with namespaces taken off its tags."""
    if b"<!ENTITY" in content:
        raise UserError(f"{path} defines XML entities, which no transition list does. Export it again.")
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path} is not whole XML ({error}). Copy or export it again.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
