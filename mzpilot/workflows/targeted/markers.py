"""Proteins that show red cells, platelets or clotting in a plasma sample."""

import re

# Gene, UniProt entry name and accession of abundant proteins of each kind of cell, and of fibrinogen.
_MARKERS = {
    "haemolysis": """HBA1 HBA2 HBA P69905  HBB P68871  HBD P02042  CA1 CAH1 P00915  CA2 CAH2 P00918
        PRDX2 P32119  CAT CATA P04040  BLVRB P30043""",
    "platelet": """PF4 PLF4 P02776  PPBP CXCL7 P02775  THBS1 TSP1 P07996  TLN1 Q9Y490  FLNA P21333
        MYH9 P35579  VCL VINC P18206  ACTN1 P12814  PLEK P08567  ITGA2B ITA2B P08514""",
    "clotting": "FGA FIBA P02671  FGB FIBB P02675  FGG FIBG P02679",
}
_KIND_OF = {name: kind for kind, names in _MARKERS.items() for name in names.split()}


def marker_kind(protein: str) -> str | None:
    """By a name such as `HBB`, `HBB_HUMAN` or `sp|P68871|HBB_HUMAN`."""
    words = (word.partition("_")[0] for word in re.split(r"[|;,\s]+", protein.upper()))
    return next((_KIND_OF[word] for word in words if word in _KIND_OF), None)
