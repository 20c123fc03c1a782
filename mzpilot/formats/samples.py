"""Reading the sample sheet of a labelled experiment. MSstatsTMT's annotation file is one."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from mzpilot.domain.channels import channel_name
from mzpilot.domain.samples import ChannelSample, RunEntry, SampleSheet, run_name
from mzpilot.errors import UserError
from mzpilot.formats.sample_layouts import (
    CHANNEL,
    CONDITION,
    PLEX,
    REPEAT,
    REPLICATE,
    RUN,
    SAMPLE,
    read_as_long,
)
from mzpilot.formats.tables import Name, Table, column_key

_EMPTY_WORDS = ("empty", "blank", "unused", "notused")
# Each of these could also be a condition, such as no treatment.
_UNCLEAR_WORDS = ("", "na", "nan", "null")
_BRIDGE_WORDS = ("bridge", "norm", "pool", "pooled", "referencepool", "pooledreference")
_YES, _NO = ("1", "10", "yes", "y", "true", "x"), ("", "0", "00", "no", "n", "false", "na")
_POSITION = re.compile(r"(?:channel|tag)?[ ._]?(\d\d?)", re.IGNORECASE)
BRIDGE = "bridge"


def _flags(table: Table, column: Name) -> list[bool]:
    words = (*_YES, *((column,) if isinstance(column, str) else column))
    cells = table.text(column, optional=True)
    for row, cell in enumerate(cells):
        if column_key(cell) not in (*words, *_NO):
            raise table.error(row, f"{words[len(_YES)]} is {cell[:60]!r}. Write yes or no.")
    return [column_key(cell) in words for cell in cells]


def _labels(table: Table, column: Name) -> list[str]:
    """Cells that differ only in letter case or spacing get the first one's spelling, and 1.0 is 1."""
    first: dict[str, str] = {}
    cells = (" ".join(cell.split()) for cell in table.text(column, optional=True))
    tidy = [re.sub(r"^(\d+)[.,]0+$", r"\1", cell) for cell in cells]
    return [
        first.setdefault(unicodedata.normalize("NFKC", cell).casefold().rstrip("."), cell) for cell in tidy
    ]


def _channels(table: Table) -> list[str]:
    """Empty for a row that only names a run."""
    cells = table.text(CHANNEL)
    positions = [_POSITION.fullmatch(cell) for cell in cells]
    start = min([1, *(int(found[1]) for found in positions if found)])
    names = []
    for row, (cell, found) in enumerate(zip(cells, positions, strict=True)):
        name = str(int(found[1]) + 1 - start) if found else channel_name(cell)
        if cell and not name:
            raise table.error(row, f"{cell[:60]!r} is not a channel. Write it as in 126, 127N or 114.")
        names.append(name or "")
    return names


def _samples(table: Table, channels: list[str]) -> list[ChannelSample]:
    """A replicate that is not given stays empty here."""
    columns = (_labels(table, CONDITION), _labels(table, REPLICATE), table.text(SAMPLE, optional=True))
    roles = map(column_key, table.text(("role", "type", "sample type"), optional=True))
    rows = zip(channels, *columns, roles, _flags(table, "empty"), _flags(table, BRIDGE), strict=True)
    samples = []
    for row, (channel, condition, replicate, name, role, is_empty, is_bridge) in enumerate(rows):
        key = column_key(condition) or ("" if condition in ("", "-") else condition)
        is_bridge = is_bridge or role in _BRIDGE_WORDS or key in _BRIDGE_WORDS
        is_empty = is_empty or role in _EMPTY_WORDS or key in _EMPTY_WORDS
        if channel and key in _UNCLEAR_WORDS and not (is_bridge or is_empty):
            if (replicate and column_key(replicate) not in _UNCLEAR_WORDS) or not condition:
                raise table.error(row, f"channel {channel} has no condition. Name it, or write 'empty'.")
            is_empty = True
        if is_empty:
            samples.append(ChannelSample("empty", "", is_empty=True))
        elif is_bridge and key in (*_UNCLEAR_WORDS, *_BRIDGE_WORDS):
            samples.append(ChannelSample(condition or BRIDGE, "1", is_bridge=True, name=name))
        else:
            samples.append(ChannelSample(condition, replicate, is_bridge=is_bridge, name=name))
    return samples


def _plex_names(table: Table, channels: list[str], samples: list[ChannelSample]) -> list[str]:
    """Without a column for it, runs with the same samples in the same channels are one plex's fractions."""
    plexes = _labels(table, PLEX)
    if any(plexes):
        if "" in plexes:
            raise table.error(plexes.index(""), "the plex is empty. Fill it in on every row.")
        return plexes
    runs, layouts = table.text(RUN, optional=True), defaultdict(set)
    for run, channel, sample in zip(runs, channels, samples, strict=True):
        if channel:
            layouts[run].add((channel, sample))
    numbers: dict[frozenset, int] = {}
    number_of = {run: numbers.setdefault(frozenset(rows), len(numbers) + 1) for run, rows in layouts.items()}
    if len(numbers) > 1 and (lost := [row for row, run in enumerate(runs) if not run or run not in layouts]):
        raise table.error(lost[0], "it is not clear which plex this row belongs to. Add a 'plex' column.")
    return [str(number_of.get(run, 1)) for run in runs]


def _completed(plexes: dict[str, dict[str, ChannelSample]]) -> dict[str, dict[str, ChannelSample]]:
    """Give bridges one name over all plexes, and a replicate to each sample that has none."""
    plex_count = Counter(
        condition for plex in plexes.values() for condition in {sample.condition for sample in plex.values()}
    )
    taken = {(sample.condition, sample.replicate) for plex in plexes.values() for sample in plex.values()}
    counts: Counter[str] = Counter()
    for plex in plexes.values():
        for channel, sample in plex.items():
            if sample.is_bridge and len(plexes) > 1 and plex_count[sample.condition] == 1:
                plex[channel] = replace(sample, condition=BRIDGE, replicate="1")
            elif not sample.replicate and not sample.is_empty:
                replicate = "1" if sample.is_bridge else sample.name
                while not replicate or (not sample.is_bridge and (sample.condition, replicate) in taken):
                    counts[sample.condition] += 1
                    replicate = str(counts[sample.condition])
                plex[channel] = replace(sample, replicate=replicate)
    return plexes


def _runs(table: Table, plex_names: list[str]) -> tuple[RunEntry, ...]:
    entries: dict[str, RunEntry] = {}
    columns = table.text(RUN, optional=True), _labels(table, REPEAT), _flags(table, ("enriched", "ptm"))
    for row, (plex, cell, repeat, is_enriched) in enumerate(zip(plex_names, *columns, strict=True)):
        for name in filter(None, map(run_name, cell.split(";"))):
            entry = entries.setdefault(name.casefold(), RunEntry(name, plex, repeat, is_enriched))
            if entry.plex != plex:
                raise table.error(row, f"the run {name} is in plex {entry.plex} already. Keep it in one.")
    return tuple(entries.values())


def read_sample_sheet(path: Path) -> SampleSheet:
    """In any layout. In the long one, a row without a channel adds a run to its plex."""
    table = read_as_long(path)
    channels = _channels(table)
    samples = _samples(table, channels)
    plex_names = _plex_names(table, channels, samples)
    plexes: dict[str, dict[str, ChannelSample]] = {name: {} for name in plex_names}
    for row, (plex, channel, sample) in enumerate(zip(plex_names, channels, samples, strict=True)):
        if not channel and sample.condition:
            raise table.error(row, f"{sample.condition[:60]!r} has no channel. Fill it in.")
        if channel and plexes[plex].setdefault(channel, sample) != sample:
            raise table.error(
                row,
                f"channel {channel} is listed already, with another sample. Keep one row, or tell the two "
                "apart in a 'plex' column.",
            )
    for name, listed in (plexes or {"1": {}}).items():
        if all(sample.is_empty for sample in listed.values()):
            raise UserError(f"{path} puts no sample in plex {name}. List its channels and their conditions.")
    return SampleSheet(_completed(plexes), _runs(table, plex_names), str(path))
