"""The sample sheet of a targeted cohort: a row an injection, with its subject, class, batch and type."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from mzpilot.domain.cohort import Sample
from mzpilot.errors import UserError
from mzpilot.formats.cohort_samples import FILE, SAMPLE, TYPE, injection_names, read_sheet, run_key
from mzpilot.formats.sample_layouts import wide_as_long
from mzpilot.formats.tables import Table, read_table

_CONCENTRATION = ("concentration", "analyte concentration", "conc", "amount")
_CHANNEL = ("channel", "channels", "tag", "reporter", "tmt channel", "tmt label", "tmt tag")
_REPORTER = re.compile(r"(?<!\d)1(1[3-9]|2[16-9]|3[0-5])(?!\d)")


@dataclass(frozen=True)
class InjectionSheet:
    samples: Mapping[str, Sample] = field(default_factory=dict)  # by `run_key`
    concentrations: Mapping[str, float] = field(default_factory=dict)  # by sample
    path: Path | None = None

    def listed(self, *runs: str) -> Sample | None:
        """The row for the first of these names that has one."""
        return next((self.samples[key] for key in map(run_key, runs) if key in self.samples), None)


def guessed_sample(run: str) -> Sample:
    """For a run that no sheet lists. A name with `QC` is no guide: it is often another material."""
    words = re.findall("[a-z]+", run.casefold())
    return replace(Sample(run), type="blank" if "blank" in words else "pool" if "pool" in words else "sample")


def is_injection_sheet(path: Path, is_expected: bool = False) -> bool:
    """Whether it is a cohort's sheet, and not a labelled experiment's, even one that lacks its channels."""
    try:
        table = read_table(path, [SAMPLE])
    except UserError:  # the reader of the other kind says what is wrong
        return False
    labels = table.text("label", optional=True)
    has_channels = table.has(_CHANNEL) or any(map(_REPORTER.search, labels))
    if has_channels or _is_wide(table):
        return False
    return is_expected or table.has((*FILE, *TYPE, "class", "subject"))


def _is_wide(table: Table) -> bool:
    try:
        wide = wide_as_long(table.path)
    except UserError:  # a cohort's sheet need not make sense when read that way
        return False
    # Under the header, numbers such as 126 and 131 are a subject's values and not channels.
    return wide is not None and len(wide.titles) <= len(table.titles)


def read_injection_sheet(path: Path) -> InjectionSheet:
    table = read_table(path, [SAMPLE])
    samples, names = read_sheet(path), injection_names(table)
    seen: dict[str, int] = {}
    for row, file in enumerate(table.text(FILE, optional=True)):
        if file and names[seen.setdefault(run_key(file), row)] != names[row]:
            line = table.lines[seen[run_key(file)]]
            raise table.error(row, f"the file {file} is another sample on line {line}. Keep one row.")
    concentrations = {}
    if any(sample.type == "calibrant" for sample in samples.values()):
        # Other rows may hold anything there, such as a sample's protein content with its unit.
        rows = [row for row, name in enumerate(names) if samples[run_key(name)].type == "calibrant"]
        series = replace(table, rows=[table.rows[at] for at in rows], lines=[table.lines[at] for at in rows])
        numbers = series.numbers(_CONCENTRATION, optional=True)
        series.check(_CONCENTRATION, ~(numbers < 0), "0 or more")
        pairs = zip(rows, numbers.tolist(), strict=True)
        concentrations = {names[row]: number for row, number in pairs if not math.isnan(number)}
    return InjectionSheet(samples, concentrations, path)
