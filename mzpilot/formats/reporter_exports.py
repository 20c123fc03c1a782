"""PSMs with reporter ions, from Proteome Discoverer, FragPipe, MaxQuant, compMS or a plain table."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from mzpilot.chemistry.kits import KITS, Kit
from mzpilot.domain.channels import channel_among, channel_name, smallest_kit
from mzpilot.domain.reporters import ReporterTable
from mzpilot.domain.samples import ChannelSample, run_name
from mzpilot.errors import UserError
from mzpilot.formats.tables import Name, column_key
from mzpilot.formats.wide_tables import WideTable, any_of

_PROTEIN = (
    "protein",
    "master protein accessions",
    "leading razor protein",
    "proteins",
    "protein accessions",
    "protein id",
    "accession",
)
_TRUE = ("true", "1", "+", "yes")
_MAX_Q = 0.01
_MAX_SIGNAL = 1e30
_FRAGPIPE_LAST_COLUMNS = ("purity", "isused", "quanusage", "mappedproteins")


@dataclass(frozen=True)
class Export:
    tables: list[ReporterTable]
    program: str
    left_out: dict[str, int]  # PSMs, by reason


@dataclass
class _Rows:
    """What a layout gives. `channels` are those of the `reporters` columns, if their titles tell."""

    program: str
    reporters: Sequence[Name | int]
    channels: list[str] | None
    columns: dict[str, pl.Series]
    rejected: dict[str, pl.Series] = field(default_factory=dict)


def is_psm_header(cells: list[str]) -> bool:
    return len(cells) > 2 and not {column_key(cell) for cell in cells}.isdisjoint(map(column_key, _PROTEIN))


def titled_channels(table: WideTable, *prefixes: str) -> tuple[list[str], list[str]]:
    """The columns that are titled with a channel after the first prefix that any has, and those channels."""
    for prefix in prefixes:
        found = {title: re.fullmatch(prefix + r"[\W_]*(.+)", title, re.IGNORECASE) for title in table.columns}
        named = [(title, channel_name(match[1])) for title in table.columns if (match := found[title])]
        if pairs := [(title, name) for title, name in named if name]:
            return [title for title, _ in pairs], [name for _, name in pairs]
    return [], []


def bare_sequence(peptide: pl.Series) -> pl.Series:
    """Without flanking residues and modifications."""
    core = peptide.str.replace(r"^(?:\[[A-Z-]+\]|[A-Z-])\.(.+)\.(?:\[[A-Z-]+\]|[A-Z-])$", "${1}")
    unmodified = core.str.replace_all(r"^n\[[^\]]*\]|\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)|[^A-Za-z]", "")
    return unmodified.str.to_uppercase()


def _with_modifications(sequence: pl.Series, modifications: pl.Series) -> pl.Series:
    return (sequence + " " + modifications).str.strip_chars()


def _known_purity(values: pl.Series) -> pl.Series:
    """These programs write 0 or less where they could not measure it."""
    return values.set(values <= 0, float("nan"))


def _discoverer(table: WideTable, uncorrected: bool) -> _Rows:
    reporters, channels = titled_channels(table, "abundances?", "")
    peptide = table.text(("annotated sequence", "sequence"))
    sequence, protein = (
        bare_sequence(peptide),
        table.text(("master protein accessions", "protein accessions")),
    )
    groups = table.numbers(("number of protein groups", "# protein groups", "X..Protein.Groups")).fill_nan(1)
    interference = table.numbers(("isolation interference in percent", "isolation interference"))
    columns = {
        "protein": protein.str.replace_all("; ", ";"),
        "sequence": sequence,
        "peptide": _with_modifications(sequence, table.text("modifications")),
        "run": table.text(("spectrum file", "file id")),
        "plex": table.text("file id").str.extract(r"^(F\d+)\.\d+$").fill_null(""),  # F1.2 is a fraction of F1
        "ssn": table.numbers("average reporter sn") * len(reporters),
        "isolation_specificity": 1 - interference / 100,
        "sps_match": table.numbers(("sps mass matches in percent", "sps mass matches")) / 100,
        "injection_ms": table.numbers(("ion inject time in ms", "ion inject time ms")),
    }
    rejected = {
        "not confident": any_of(table, ("confidence", "psm ambiguity"), ("low", "medium", "rejected")),
        "shared between proteins": (groups > 1) | table.text("master protein accessions").str.contains(";"),
        "not labelled": any_of(table, ("quan info",), ("noquanlabels", "no quan labels")),
    }
    return _Rows("Proteome Discoverer", reporters, channels, columns, rejected)


def _fragpipe(table: WideTable, uncorrected: bool) -> _Rows:
    titles, channels = titled_channels(table, "(?:intensity|channel)", "")
    reporters = [table.columns.index(title) for title in titles]
    if not reporters:  # they come last, under the names of their samples
        last = max(
            place for place, title in enumerate(table.columns) if column_key(title) in _FRAGPIPE_LAST_COLUMNS
        )
        others = {place: title.casefold() for place, title in enumerate(table.columns) if place > last}
        named = [place for place, title in others.items() if title.startswith("intensity ")]
        reporters = named or [
            place for place, title in others.items() if not title.startswith(("snr ", "resolution "))
        ]
    sequence, protein = table.text("peptide"), table.text("protein")
    is_shared = any_of(table, ("is unique",), ("false",)) & (table.text("mapped genes") != "")
    columns = {
        "protein": protein,
        "sequence": sequence,
        "peptide": _with_modifications(sequence, table.text("assigned modifications")),
        "run": table.text("spectrum").str.replace(r"\.\d+\.\d+\.\d+$", ""),
        "plex": pl.repeat(
            "" if channels or not reporters else table.columns[reporters[0]], len(protein), eager=True
        ),
        "isolation_specificity": _known_purity(table.numbers("purity")),
    }
    rejected = {"decoys": protein.str.starts_with("rev_"), "shared between proteins": is_shared}
    return _Rows("FragPipe", reporters, channels or None, columns, rejected)


def _maxquant(table: WideTable, uncorrected: bool) -> _Rows:
    numbered = [
        [title for title in table.columns if re.fullmatch(rf"reporterintensity{kind}\d+", column_key(title))]
        for kind in (("", "corrected") if uncorrected else ("corrected", ""))
    ]
    reporters = sorted(numbered[0] or numbered[1], key=lambda title: int(re.sub(r"\D", "", title)))
    protein = table.text(("leading razor protein", "proteins"))
    is_contaminant = any_of(table, ("potential contaminant", "contaminant"), _TRUE) & ~protein.str.contains(
        "CON_"
    )
    columns = {
        "protein": ("CON__" + protein).zip_with(is_contaminant & (protein != ""), protein),
        "sequence": table.text("sequence"),
        "peptide": table.text(("modified sequence", "sequence")).str.strip_chars("_"),
        "run": table.text("raw file"),
        "plex": table.text("experiment"),
        "isolation_specificity": _known_purity(table.numbers("pif")),
    }
    rejected = {
        "decoys": any_of(table, ("reverse", "decoy"), _TRUE) | protein.str.starts_with("REV__"),
        "shared between proteins": table.text("protein group ids").str.contains(";"),
    }
    return _Rows("MaxQuant", reporters, None, columns, rejected)


def _plain(table: WideTable, uncorrected: bool) -> _Rows:
    prefixes = ("raw", "") if uncorrected else ("", "raw")
    reporters, channels = titled_channels(table, *prefixes, "abundance", "intensity", "sn")
    peptide = table.text(("peptide", "sequence"))
    columns = {
        "protein": table.text(
            ("protein_group", *_PROTEIN) if table.text("is_unique").ne("").any() else _PROTEIN
        ),
        "sequence": bare_sequence(peptide),
        "peptide": _with_modifications(peptide, table.text("modifications")),
        "run": table.text(("run", "file")),
        "plex": table.text("plex"),
        **{
            name: table.numbers(name)
            for name in ("ssn", "isolation_specificity", "sps_match", "injection_ms")
        },
        "n_psms": table.numbers("n_psms"),
    }
    rejected = {
        "decoys": any_of(table, ("is_decoy",), _TRUE) | any_of(table, ("group",), ("decoy",)),
        "not confident": table.numbers("q_value").fill_nan(0) > _MAX_Q,
        "shared between proteins": any_of(table, ("is_unique",), ("false", "0")),
        "of unsure proteins": table.numbers("protein_q_value").fill_nan(0) > _MAX_Q,
        "partly labelled": any_of(table, ("is_labelled",), ("false", "0")),
    }
    return _Rows("a plain table", reporters, channels, columns, rejected)


_LAYOUTS: tuple[tuple[Sequence[Sequence[str]], Callable[[WideTable, bool], _Rows]], ...] = (
    ([("master protein accessions", "protein accessions"), ("annotated sequence", "sequence")], _discoverer),
    ([("spectrum",), ("peptide",), ("mapped proteins",)], _fragpipe),
    ([("raw file",), ("sequence",), ("leading razor protein", "proteins")], _maxquant),
)


def kit_of(
    path: Path, count: int, names: Sequence[str] | None, declared: Kit | None
) -> tuple[Kit, list[str]]:
    """The kit, and the channel of each reporter column: by its name, or else by its place."""
    if names:
        kit = declared or smallest_kit(names)
        channels = {channel_among(name, kit.channels): None for name in names} if kit else {}
        if not kit or None in channels or len(channels) < count:
            raise UserError(
                f"{path} has reporter columns for {', '.join(names)}, which are not different channels of "
                f"{kit.name if kit else 'any one kit'}. Check their titles, and --tags if it is given."
            )
        return kit, [name for name in channels if name]
    kit = declared or next((kit for kit in KITS.values() if len(kit.channels) == count), None)
    if not kit or len(kit.channels) != count:
        raise UserError(
            f"{path} has {count} reporter columns that do not name their channels, and "
            f"{f'{kit.name} has {len(kit.channels)}' if kit else 'no kit has that many'}. "
            "Title them 126, 127N and so on."
        )
    return kit, list(kit.channels)


def reporter_columns(
    table: WideTable, titles: Sequence[Name | int], channels: Sequence[str]
) -> dict[str, pl.Series]:
    """No peak is 0. So is a negative value, which another program's impurity correction can leave."""
    columns = {name: table.numbers(title).fill_nan(0) for title, name in zip(titles, channels, strict=True)}
    for title, values in zip(titles, columns.values(), strict=True):
        if (values > _MAX_SIGNAL).any():
            table.table.check(title, (values <= _MAX_SIGNAL).to_numpy(), "a reporter's height")
    if any((values < 0).sum() > 0.4 * len(values) for values in columns.values()):
        raise UserError(
            f"{table.path} has many negative reporter values. Give heights or S/N, not logarithms."
        )
    return {name: values.clip(0) for name, values in columns.items()}


def _compms(table: WideTable, declared: Kit | None) -> Export:
    """Three rows of design come first: conditions, replicates and the kind of modification."""
    path, titles = (
        table.path,
        [title for title in table.columns if re.fullmatch(r"tag\d+", column_key(title))],
    )
    fitting = [kit for kit in KITS.values() if kit.family == "tmt" and len(kit.channels) >= len(titles)]
    if len(table.text("protein")) < 4 or len(titles) < 2 or not fitting:
        raise UserError(
            f"{path} needs, as a compMS table, 2 to 35 tag columns, three rows of design and then PSMs."
        )
    kit = declared if declared and len(declared.channels) >= len(titles) else fitting[0]
    reporters = pl.DataFrame(reporter_columns(table, titles, kit.channels[: len(titles)]))
    conditions, replicates, kinds = ([f"{value:g}" for value in reporters.row(row)] for row in range(3))
    if any(not value.isdigit() for value in (*conditions, *replicates, *kinds)):
        raise UserError(f"{path}: the first three rows must be compMS's design, in whole numbers. Add them.")
    peptide, plex, covariate = table.text("peptide"), table.text("bioid"), table.numbers("covariate")
    psms = reporters.with_columns(
        protein=table.text("protein"),
        sequence=bare_sequence(peptide),
        peptide=peptide,
        charge=pl.lit(None, pl.Int64),
        ssn=reporters.sum_horizontal(),
        covariate=covariate if covariate[0] == 1 else pl.lit(0.0),
        plex=plex if plex[0] in ("1", "1.0") else pl.lit(""),
    )[3:].filter(pl.col("protein") != "")
    tables = []
    for (name,), rows in psms.partition_by("plex", as_dict=True, include_key=False).items():
        label, seen, samples = f"{run_name(path.name)} {name}".strip(), Counter[str](), []
        for condition, replicate in zip(conditions, replicates, strict=True):
            seen[condition] += 1
            own = name or (f"{label} {seen[condition]}" if replicate == "0" else replicate)
            samples.append(ChannelSample(condition, str(own)))
        tables.append(ReporterTable(label, kit, rows, label, tuple(samples), set(kinds) != {"0"}, str(path)))
    return Export(tables, "compMS", {})


def read_export(table: WideTable, kit: Kit | None = None, *, uncorrected: bool = False) -> Export:
    """`uncorrected` prefers columns without impurity correction, where the table has both kinds."""
    path = table.path
    if not any(table.columns):
        raise UserError(f"{path} has no column named 'protein'. Give a table of PSMs, with a header.")
    if table.find("tag1") and table.find("varCat"):
        return _compms(table, kit)
    read = next(
        (read for needs, read in _LAYOUTS if all(table.find(tuple(names)) for names in needs)), _plain
    )
    rows = read(table, uncorrected)
    if len(rows.reporters) < 2:
        raise UserError(
            f"{path}, read as {rows.program}, has no reporter columns. Export the PSMs with their reporter "
            "intensities, or title those columns 126, 127N and so on."
        )
    kit, channels = kit_of(path, len(rows.reporters), rows.channels, kit)
    psms = pl.DataFrame(rows.columns | reporter_columns(table, rows.reporters, channels))
    psms = psms.with_columns(charge=table.numbers("charge").fill_nan(None).cast(pl.Int64, strict=False))
    rejected = rows.rejected | {
        "without a protein": psms["protein"].str.to_lowercase().is_in(("", "total", "sum")),
        "without reporters": psms.select(channels).sum_horizontal() == 0,
    }
    is_kept, left_out = pl.repeat(True, len(psms), eager=True), {}
    for reason, is_rejected in rejected.items():
        if count := int((is_kept & is_rejected).sum()):
            left_out[reason], is_kept = count, is_kept & ~is_rejected
    runs = psms.filter(is_kept).partition_by("plex", "run", as_dict=True, include_key=False)
    tables = [
        ReporterTable(
            run_name(str(run)) or str(plex) or run_name(path.name), kit, part, str(plex), source=str(path)
        )
        for (plex, run), part in runs.items()
    ]
    return Export(tables, rows.program, left_out)
