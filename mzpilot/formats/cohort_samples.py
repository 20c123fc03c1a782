"""The columns of a cohort table or sample sheet that describe injections."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mzpilot.domain.cohort import Sample, SampleType
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.numbers import MISSING
from mzpilot.formats.tables import Name, Table, column_key, read_table

FILE = ("file", "file name")
SAMPLE = ("sample", "sample id", "replicate name", "original run", "run", "sample name", *FILE, "replicate")
SUBJECT = ("subject", "subject id", "bioreplicate", "patient", "patient id", "donor")
CLASS = ("class", "condition", "group", "diagnosis", "outcome", "status")
BATCH = ("batch", "batch name", "plate", "site")
TYPE = ("type", "sample type")
QC_FAILURE = "qc_failure"
REPLICATE = ("replicate", "tech replicate")
DESCRIPTIONS: tuple[Name, ...] = (SAMPLE, SUBJECT, CLASS, BATCH, TYPE, QC_FAILURE, REPLICATE, "id")

_TYPE_WORDS: dict[SampleType, tuple[str, ...]] = {
    "sample": ("sample", "unknown", "study", "studysample", "patient"),
    "pool": ("pool", "pools", "pooled", "qc", "qualitycontrol", "pooledqc", "qcpool", "hps"),
    "blank": ("blank", "blanks", "solvent", "doubleblank"),
    "calibrant": ("calibrant", "stdbracket", "calibrator", "calibration", "standard"),
}
_TYPES = {word: kind for kind, words in _TYPE_WORDS.items() for word in words}
_RUN_SUFFIX = re.compile(r"\.(raw|wiff2?|d|mzml|mzxml|lcd)(\.gz)?$", re.IGNORECASE)


def names_column(table: Table) -> int:
    """Where the injections are named. A wide table may leave its first column untitled, as R does."""
    place = table.find((*SAMPLE[:-1], "id", *SUBJECT, SAMPLE[-1]))
    if place is None and table.columns[0]:
        raise UserError(f"{table.path} has no column named 'sample'. Add one that names each injection.")
    return place or 0


def injection_names(table: Table) -> list[str]:
    """Each row's injection: its sample, joined to its `replicate` where a sample has several."""
    place = names_column(table)
    names = table.text(place)
    if "" in names:
        raise table.error(names.index(""), "the sample has no name. Fill it in, or delete the row.")
    if table.find(REPLICATE) in (None, place):
        return names
    pairs = list(zip(names, table.text(REPLICATE), strict=True))
    return (
        names if len(set(pairs)) == len(set(names)) else [f"{name}_{replicate}" for name, replicate in pairs]
    )


def _one_spelling(cells: list[str]) -> list[str]:
    """Cancer, cancer and CANCER as whichever comes first."""
    first: dict[str, str] = dict.fromkeys(("", "na", "n/a", "#n/a", "nan"), "")
    return [first.setdefault(unicodedata.normalize("NFKC", cell).casefold(), cell) for cell in cells]


def read_samples(table: Table, names: Sequence[str], covariates: Sequence[int] = ()) -> dict[str, Sample]:
    """The injections by name. All rows of one must describe it alike."""
    described = [_one_spelling(table.text(name, optional=True)) for name in (CLASS, TYPE, BATCH, SUBJECT)]
    rows = zip(names, table.text(names_column(table)), *described, strict=True)
    failures = table.text(QC_FAILURE, optional=True)
    first_rows: dict[tuple[str, ...], int] = {}
    for row, cells in enumerate(rows):
        first_rows.setdefault(cells, row)
    samples: dict[str, Sample] = {}
    for (name, given_name, label, kind, batch, subject), row in first_rows.items():
        if name in samples:
            raise table.error(
                row,
                f"{name} had another class, type, batch or subject further up. Name each injection apart.",
            )
        if kind and column_key(kind) not in _TYPES:
            raise table.error(row, f"the type is {kind[:60]!r}. It must be sample, pool, blank or calibrant.")
        # Skyline calls every injection "unknown" until told otherwise.
        kind = label if column_key(kind) in ("", "unknown") else kind
        samples[name] = Sample(
            name,
            label,
            _TYPES.get(column_key(kind), "sample"),
            batch,
            subject or (given_name if given_name != name else ""),
            "" if failures[row].casefold() in MISSING else failures[row],
            {table.columns[place]: table.rows[row][place] for place in covariates},
        )
    return samples


def other_columns(table: Table, known: Sequence[Name]) -> list[int]:
    """The titled columns that have none of these names."""
    keys = {column_key(each) for name in known for each in ((name,) if isinstance(name, str) else name)}
    return [place for place, name in enumerate(table.columns) if name and column_key(name) not in keys]


def run_key(name: str) -> str:
    """What a sample's name and the name of its file have in common."""
    return _RUN_SUFFIX.sub("", re.split(r"[\\/]", name)[-1]).casefold()


def read_sheet(path: Path) -> dict[str, Sample]:
    """A sample sheet, by the `run_key` of each sample and of its file. Unknown columns are covariates."""
    table = read_table(path, [SAMPLE])
    names = injection_names(table)
    samples = read_samples(table, names, other_columns(table, DESCRIPTIONS))
    files = zip(table.text(FILE, optional=True), names, strict=True)
    by_file = {run_key(file): samples[name] for file, name in files if file}
    return by_file | {run_key(name): sample for name, sample in samples.items()}


def with_sheet(samples: Sequence[Sample], sheet: Mapping[str, Sample], path: Path) -> tuple[Sample, ...]:
    """The samples with what the sheet says of them, which comes before what the table said."""
    absent = [sample.name for sample in samples if run_key(sample.name) not in sheet]
    if absent:
        raise UserError(
            f"{path} has no row for {counted(len(absent), 'sample')}, such as {absent[0]!r}. Add them."
        )

    def merged(sample: Sample, row: Sample) -> Sample:
        texts = {name: getattr(row, name) for name in ("label", "batch", "subject", "qc_failure")}
        return replace(
            sample,
            **{name: text for name, text in texts.items() if text},
            type=sample.type if row.type == "sample" else row.type,
            covariates={**sample.covariates, **row.covariates},
        )

    return tuple(merged(sample, sheet[run_key(sample.name)]) for sample in samples)
