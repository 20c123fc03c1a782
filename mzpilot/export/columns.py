"""What the columns of other programs' lists mean, whether or not the list has a header."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from mzpilot.errors import UserError
from mzpilot.export.layouts import FORMATS, Columns
from mzpilot.export.notation import peptides_in
from mzpilot.formats.numbers import is_number
from mzpilot.formats.tables import Table, column_key, read_table

# For each meaning, its headers, the most telling first. Case, spaces and punctuation do not count.
_HEADERS = {
    "precursor_mz": "Precursor m/z; Precursor Ion; Q1; Q1 First Mass; Q1 Mass (Da); Q1 (m/z); "
    "Mass [m/z]; m/z; Precursor Mass; Precursor",
    "product_mz": "Product m/z; Product Ion; Q3; Q3 First Mass; Q3 Mass (Da); Q3 (m/z); Fragment m/z; "
    "Product Mass; Product",
    "sequence": "ModifiedPeptideSequence; Peptide Modified Sequence; FullUniModPeptideName; FullPeptideName; "
    "Modified Sequence; ModifiedPeptide; peptide.seq; Peptide",
    "name": "Compound; Compound Name; Compound ID; Name; ID; Comment",
    "residues": "PeptideSequence; peptide_unmod.seq; StrippedPeptide; Sequence",
    "protein": "Protein Name; ProteinId; Protein; UniprotId; Compound Group; Group ID",
    "charge": "Precursor Charge; Precursor Charge (z); CS [z]; z; Charge",
    "product_charge": "Product Charge; Fragment Charge",
    "fragment": "Fragment Ion; FragmentName; Fragment; ion_name; Ion",
    "series": "FragmentType; Fragment Ion Type",
    "ordinal": "FragmentSeriesNumber; FragmentNumber; Fragment Ion Ordinal",
    "label": "Label Type; Isotope Label Type; Label",
    "energy": "Explicit Collision Energy; Collision Energy; Collision Energy (V); Collision Energy (eV); "
    "CE; CE (V); NCE; HCD Collision Energy (%); HCD Collision Energies (%); "
    "HCD Collision Energy/Energies (%); CID Collision Energy (%)",
    "rt": "Explicit Retention Time; Retention Time (min); Ret Time (min); RT (min); RT Time (min); "
    "precursor.retT; PrecursorRT; Time (min); RT; Retention Time",
    "window": "Explicit Retention Time Window; RT Window (min); Delta Ret Time; Window (min); RT Window; "
    "PrecursorRTWindow; Retention Time Window; Retention Time Window (min)",
    "half_window_s": "Retention time tolerance (+/- s)",
    "start": "Start Time (min); t start (min); Start [min]",
    "stop": "End Time (min); Stop Time (min); t stop (min); t end (min); End [min]",
    "irt": "NormalizedRetentionTime; iRT; Tr_recalibrated",
    "intensity": "LibraryIntensity; RelativeIntensity; RelativeFragmentIntensity",
    "dwell": "Dwell; Dwell (ms); Dwell Time (ms)",
    "polarity": "Polarity",
    "primary": "Primary; Reaction category",
    "trigger": "Trigger",
    "decoy": "Decoy",
}
HEADERS = {meaning: tuple(headers.split("; ")) for meaning, headers in _HEADERS.items()}
_PRECURSOR_KEYS = frozenset(map(column_key, HEADERS["precursor_mz"]))
# SCIEX's only voltage column is the energy, unless it is this high throughout.
_LEAST_DECLUSTERING_V = 60
MEANINGS = {column_key(header): meaning for meaning, headers in HEADERS.items() for header in headers}


@dataclass(frozen=True)
class ListTable:
    table: Table
    has_header: bool = True
    notes: tuple[str, ...] = ()


def read_list_table(path: Path) -> ListTable:
    """A list's cells. A Vantage or SCIEX list, which has no header, gets its layout's column names."""
    table = read_table(path, is_header=_is_header)
    if any(table.columns):
        return ListTable(table)
    columns = _implied_header(table)
    note = f"{path} has no header. Its columns were taken as: {', '.join(columns)}."
    return ListTable(replace(table, columns=columns), False, (note,))


def _is_header(cells: list[str]) -> bool:
    return not _PRECURSOR_KEYS.isdisjoint(map(column_key, cells)) and not any(map(is_number, cells))


def _implied_header(table: Table) -> tuple[str, ...]:
    width = len(table.columns)
    shape = "".join("n" if is_number(cell) else "t" for cell in table.rows[0])
    vantage, sciex = FORMATS["vantage"], FORMATS["sciex"]
    columns: Columns | None = None
    if re.fullmatch("nnntt.nnnnn", shape):
        columns = sciex.triggered
    elif re.fullmatch("nnntnn?", shape):
        columns = (sciex.unscheduled if _holds_dwell_times(table) else None) or sciex.scheduled
        if width == 5 and not (table.numbers(4) >= _LEAST_DECLUSTERING_V).all():
            columns = tuple(column for column in columns if column[0] != "DP")
    elif numbers := re.match("(n+)t", shape):
        columns = {3: vantage.unscheduled, 6: vantage.scheduled, 8: vantage.triggered}.get(len(numbers[1]))
    if columns is None or len(columns) < width:
        raise UserError(
            f"{table.path} is not an assay or a transition list that can be read: no column is named as a "
            "precursor m/z, and the rows are not a Vantage's or SCIEX's. Add a header that names the "
            "columns, such as: Protein, Peptide, Precursor m/z, Product m/z, CE, RT (min), RT Window (min)."
        )
    return tuple(header for header, _ in columns[:width])


def _holds_dwell_times(table: Table) -> bool:
    """SCIEX's third column is a dwell time or a retention time, and only the method says which."""
    cells = set(table.text(2))
    if len(cells) == 1:
        names = (
            max(peptides_in(name), key=lambda each: len(each.sequence), default=None)
            for name in table.text(3)
        )
        return cells.pop().isdigit() or len({each and each.sequence for each in names}) > 1
    if all(cell.isdigit() for cell in cells):
        raise UserError(
            f"{table.path}: the third column could be dwell times or retention times. Add a header that "
            "says which, such as: Q1, Q3, Dwell, ID, DP, CE, or with RT in place of Dwell."
        )
    return False
