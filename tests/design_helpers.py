"""A small random proteome, and independent checks of an assay."""

import csv
import random

from mzpilot.domain.proteome import Proteome

PRDX = "QITVNDLPVGR"


def entries(count=60):
    rng = random.Random(3)

    def peptide():
        return "".join(rng.choices("AADEEFGGHILLNPQSSTVVYMC", k=rng.randint(6, 16))) + rng.choice("KR")

    found = [
        (f"sp|Q{at:05d}|PR{at}_HUMAN Protein GN=GENE{at}", "MSDK" + "".join(peptide() for _ in range(25)))
        for at in range(count)
    ]
    return [
        *found,
        ("sp|Q06830|PRDX1_HUMAN GN=TWIN", f"MSDKADEGISFR{PRDX}SVDETLRVEIFYRLDTLAQEVALLKAA"),
        ("sp|P32119|PRDX2_HUMAN GN=TWIN", f"MSDKTDEGIAYR{PRDX.replace('I', 'L')}SVDEALRGG"),
        ("sp|P90001|COPY1_HUMAN", "MSDKAEFVEVTSLVTDLTKGG"),
        ("sp|P90002|COPY2_HUMAN", "MSDKAEFVEVTSIVTDLTKGG"),
    ]


PROTEOME = Proteome.from_entries(entries())
ACCESSIONS = [f"Q{at:05d}" for at in range(60)]


def rows_of(path, delimiter="\t"):
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream, delimiter=delimiter))


def most_at_once(windows):
    """Of (centre, full width) pairs. Windows that touch overlap."""
    spans = [(centre - width / 2 - 1e-9, centre + width / 2 + 1e-9) for centre, width in windows]
    return max(sum(start <= time <= stop for start, stop in spans) for time in {start for start, _ in spans})
