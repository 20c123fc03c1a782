"""Search engines' matches: our tables, Comet's, Sage's, Crux's (Tide), Percolator's, and mzTab."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mzpilot.chemistry.modifications import modification_mass
from mzpilot.chemistry.peptide import Peptide
from mzpilot.errors import UserError
from mzpilot.formats.numbers import MISSING
from mzpilot.formats.peptide_notation import parse_notation
from mzpilot.formats.tables import column_key, read_rows

Row = dict[str, str]
Line = tuple[int, list[str]]

_DECOY = re.compile(r"(decoy|rev|reversed?|xxx|random|shuffled?)_", re.IGNORECASE)
_SCAN = re.compile(r"\b(?:scan|scanId|spectrum)=(\d+)|^(\d+)$")
_INDEX = re.compile(r"\bindex=(\d+)")
_BARE_SHIFT = re.compile(r"\[[^\]]*\]|\([^)]*\)|([+-]\d+(?:\.\d+)?)")
_LOWER_IS_BETTER = re.compile(r"e-?value|expect|[pq]-?value|\bPEP\b|error prob|FDR", re.IGNORECASE)
_Q_COLUMNS = ("q_value", "q-value", "q value", "qvalue", "q.value")
_Q_VALUE = re.compile(r"q[-_ ]?value", re.IGNORECASE)


class UnknownLayoutError(UserError):
    """The file is not a table of matches."""


class Match(NamedTuple):
    """A spectrum is known by its scan number or else by its index in the file, from 0."""

    source: str  # the spectrum file, where the table names it
    scan: int | None
    index_in_file: int | None
    peptide: Peptide
    score: float | None  # higher is better
    is_decoy: bool
    q_value: float | None


@dataclass(frozen=True)
class EngineResults:
    path: Path
    layout: str
    omits_fixed_modifications: bool
    matches: list[Match]


def parse_peptide(text: str) -> Peptide:
    """As `parse_notation`, and what only engines write: `+42.011AM+15.995K`, and a C-terminal shift."""
    text = _BARE_SHIFT.sub(lambda found: f"[{found[1]}]" if found[1] else found[0], text)
    return parse_notation(re.sub(r"[c-](\[[^\]]*\])(?=(?:\.[A-Z-])?$)", r"\1", text))


def scan_number(native_id: str) -> int | None:
    found = _SCAN.search(native_id)
    return int(found[1] or found[2]) if found else None


def _spectrum(native_id: str) -> tuple[int | None, int | None]:
    scan, index = scan_number(native_id), _INDEX.search(native_id)
    if scan is None and not index:
        raise ValueError(f"{native_id[:60]!r} names no spectrum, as scan=12 or index=11 would")
    return scan, int(index[1]) if index else None


def _number(row: Row, *columns: str) -> float | None:
    """The value of the first of these columns that has one."""
    for column in columns:
        if (text := row.get(column, "")).lower() not in MISSING:
            try:
                return float(text.replace(",", "."))  # no score runs to thousands with separators
            except ValueError:
                raise ValueError(f"its {column} is {text[:40]!r}, not a number") from None
    return None


def _negated(value: float | None) -> float | None:
    return None if value is None else -value


def _all_decoys(proteins: str) -> bool:
    return all(_DECOY.match(name) for name in re.split(r"[,;\t]", proteins.strip()))


def _listed_shifts(sequence: str, modifications: str) -> Peptide:
    """Comet and Crux list a shift as position, S or V, mass and any terminus: `1_S_229.162932_n`."""
    shifts = re.findall(r"(\d+)_[SV]_(-?[\d.]+)(?:_([nNcC]))?", modifications)
    plain = Peptide(parse_peptide(sequence).sequence)
    return _shifted(plain, [(0 if end in ("n", "N") else int(at), float(mass)) for at, mass, end in shifts])


def _shifted(peptide: Peptide, shifts: list[tuple[int, float]]) -> Peptide:
    """A C-terminal shift, listed one past the end, goes on the last residue."""
    return peptide.shifted((min(at, len(peptide.sequence)), mass) for at, mass in shifts)


def _ours(row: Row) -> Match:
    is_decoy = row.get("is_decoy", "").lower() in ("true", "1", "yes")
    spectrum = _spectrum(row.get("native_id") or row.get("scan", ""))
    peptide = parse_peptide(row["peptide"])
    return Match(
        row.get("file", ""), *spectrum, peptide, _number(row, "score"), is_decoy, _number(row, *_Q_COLUMNS)
    )


def _comet(row: Row) -> Match:
    if "modifications" in row:
        peptide = _listed_shifts(row["plain_peptide"], row["modifications"])
    else:
        peptide = parse_peptide(row.get("modified_peptide") or row["plain_peptide"])
    score, is_decoy = _negated(_number(row, "e-value")), _all_decoys(row.get("protein", ""))
    return Match("", *_spectrum(row["scan"]), peptide, score, is_decoy, _number(row, "q_value"))


def _sage(row: Row) -> Match:
    score = _number(row, "sage_discriminant_score", "hyperscore")
    peptide, is_decoy = parse_peptide(row["peptide"]), row["label"] == "-1"
    return Match(
        row.get("filename", ""),
        *_spectrum(row["scannr"]),
        peptide,
        score,
        is_decoy,
        _number(row, "spectrum_q"),
    )


def _crux(row: Row) -> Match:
    if "modifications" in row:
        peptide = _listed_shifts(row["sequence"], row["modifications"])
    else:
        peptide = parse_peptide(row["sequence"])
    score = _number(row, "percolator score", "tailor score")
    if score is None:
        score = _negated(_number(row, "combined p-value", "exact p-value", "e-value"))
    if score is None:
        score = _number(row, "xcorr score", "refactored xcorr")
    is_decoy = row.get("target/decoy") == "decoy" or _all_decoys(row.get("protein id", ""))
    q_value = _number(row, "percolator q-value", "tdc q-value", "mix-max q-value")
    return Match(row.get("file", ""), *_spectrum(row["scan"]), peptide, score, is_decoy, q_value)


def _percolator(row: Row) -> Match:
    # The pin files of Comet and Crux end an ID in scan, charge and rank. Sage's only count the matches.
    name = row.get("psmid") or row.get("specid", "")
    if name.isdigit() and not row.get("scannr"):
        raise ValueError(f"its ID {name} does not name the scan. Grade the search engine's own table.")
    parts = re.fullmatch(r"(.*)_(\d+)_\d+_\d+", name)
    spectrum = _spectrum(row.get("scannr") or (parts[2] if parts else name))
    is_decoy = _all_decoys(row.get("proteinids", "")) or bool(parts and re.fullmatch(r"decoy_\d+", parts[1]))
    peptide = parse_peptide(row["peptide"])
    source = row.get("filename") or (re.sub(r"^(target|decoy)_(?=\d+$)", "", parts[1]) if parts else "")
    return Match(source, *spectrum, peptide, _number(row, "score"), is_decoy, _number(row, "q-value"))


def _mztab_reader(metadata: Row) -> Callable[[Row], Match]:
    scores = {
        key.removeprefix("psm_"): name
        for key, name in metadata.items()
        if key.startswith("psm_search_engine_score")
    }
    main_score = "search_engine_score[1]"
    sign = -1 if _LOWER_IS_BETTER.search(scores.get(main_score, "")) else 1

    def read(row: Row) -> Match:
        run, _, native_id = row["spectra_ref"].split("|")[0].partition(":")
        peptide = parse_peptide(row["peptide"])
        # An ambiguous site is written 3|4-UNIMOD:21, perhaps with scores in brackets: the first one counts.
        listed = re.sub(r"\[[^\]]*\]", "", row.get("modifications", ""))
        shifts = re.findall(r"(\d+)[\d|]*-(?:CHEMMOD:([^,;]+)|[^,;]*?(UNIMOD:\d+)|([^,;]+))", listed)
        if not peptide.shifts:
            peptide = _shifted(peptide, [(int(at), modification_mass("".join(name))) for at, *name in shifts])
        flags = [text for column, text in row.items() if column.startswith("opt_") and "decoy" in column]
        is_decoy = bool({"1", "true", "decoy"} & set(flags)) or _all_decoys(row.get("accession", ""))
        q_value = _number(row, *(column for column in row if _Q_VALUE.search(scores.get(column, column))))
        score = _number(row, main_score)
        source = metadata.get(f"{run}-location", "")
        return Match(source, *_spectrum(native_id), peptide, score and sign * score, is_decoy, q_value)

    return read


# The first layout whose columns are all present applies. The last of them holds the peptide.
Layout = tuple[str, tuple[str, ...], Callable[[Row], Match]]
_LAYOUTS: list[Layout] = [
    ("Comet", ("scan", "e-value", "plain_peptide"), _comet),
    ("Sage", ("scannr", "label", "hyperscore", "peptide"), _sage),
    ("Percolator", ("psmid", "q-value", "peptide"), _percolator),
    ("Percolator", ("specid", "q-value", "peptide"), _percolator),
    ("Crux", ("scan", "sequence"), _crux),
    ("mzpilot", ("native_id", "peptide"), _ours),
    ("mzpilot", ("scan", "peptide"), _ours),
]
_TITLE_LINES = 20
# However a person who makes a table in our layout spells them.
_OUR_COLUMNS = {"nativeid": "native_id", "isdecoy": "is_decoy"}
_FULL_ROWS = ("Comet", "Sage", "Percolator")  # these never leave the last column empty


def _mztab_layout(lines: list[Line]) -> tuple[Layout, list[str], list[Line]] | None:
    """The PSM section. Newer de novo engines write the modified peptide in a column of its own."""
    titles = next((cells for _, cells in lines if cells[0] == "PSH"), [])
    header = [title.lower() for title in titles]
    peptide = next((name for name in header if "proforma" in name), "sequence")
    if not {peptide, "spectra_ref"} <= set(header):
        return None
    header[header.index(peptide)] = "peptide"
    metadata = {cells[1]: cells[2] for _, cells in lines if cells[0] == "MTD" and len(cells) > 2}
    layout = ("mzTab", ("peptide",), _mztab_reader(metadata))
    return layout, header, [line for line in lines if line[1][0] == "PSM"]


def _table_layout(lines: list[Line]) -> tuple[Layout, list[str], list[Line]] | None:
    """The first header of a known layout, with the rows below it. Titles may stand above."""
    for at, (_, titles) in enumerate(lines[:_TITLE_LINES]):
        header = [_OUR_COLUMNS.get(column_key(title), title.lower()) for title in titles]
        for layout in _LAYOUTS:
            if set(layout[1]) <= set(header):
                return layout, header, [line for line in lines[at + 1 :] if line[1] != titles]
    return None


def read_engine_results(path: Path) -> EngineResults:
    """Every match of a table, whose layout is told from its header."""
    lines = [line for line in read_rows(path) if not line[1][0].startswith("CometVersion")]
    found = _mztab_layout(lines) or _table_layout(lines)
    if not found:
        raise UnknownLayoutError(
            f"{path} is not a known table of matches. Give the tab-separated output of mzpilot, Comet, Sage, "
            "Tide or Percolator, an mzTab with a PSM section, or a table with the columns scan and peptide."
        )
    (name, needed, read), header, lines = found
    matches = []
    for number, cells in lines:
        # Percolator puts each further protein in a cell of its own.
        row = dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
        row[header[-1]] = "\t".join(cells[len(header) - 1 :])
        try:
            if name in _FULL_ROWS and len(cells) < len(header):
                raise ValueError("it is cut short. Run the search again, or copy the file again.")
            if row[needed[-1]].lower() not in MISSING:
                matches.append(_finite(read(row)))
        except (ValueError, UserError) as error:
            raise UserError(f"{path}, line {number}, cannot be read as a {name} match: {error}") from None
    lists_fixed = name in ("mzpilot", "Sage") or (name != "mzTab" and "modifications" in header)
    return EngineResults(path, name, not lists_fixed, matches)


def _finite(match: Match) -> Match:
    if match.q_value is not None and not 0 <= match.q_value < math.inf:
        raise ValueError(f"its q-value is {match.q_value:g}")
    return match
