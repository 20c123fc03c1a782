"""The short names that other software has for modifications."""

import re

SCIEX_CODES = {
    "Carbamidomethyl": "CAM",
    "Oxidation": "Oxi",
    "Phospho": "Pho",
    "Deamidated": "Dea",
    "Acetyl": "1Ac",
    "Methylthio": "MSH",
    "Gln->pyro-Glu": "PGQ",
    "Glu->pyro-Glu": "PGE",
}
MAXQUANT_CODES = {"Acetyl": "ac", "Deamidated": "de", "GG": "gl", "Oxidation": "ox", "Phospho": "ph"}
_FULL_NAMES = {
    code.lower(): name
    for name, code in (*SCIEX_CODES.items(), *MAXQUANT_CODES.items(), ("Deamidated", "Deamidation"))
}


def spelled_out(tag: str) -> str:
    """`Oxidation` for `ox`, `Oxi` or `Oxidation (M)`. A mass, or a name that is not known, stays as it is."""
    name = re.sub(r"\s+\(.*\)$", "", tag)
    return _FULL_NAMES.get(name.strip().lower(), name)
