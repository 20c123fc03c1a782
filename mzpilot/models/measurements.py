"""Measured peptides, as training and evaluation take them, and how some are held out."""

import functools
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.proteases import Digest
from mzpilot.domain.proteome import Proteome
from mzpilot.models.card import Source
from mzpilot.models.response import tryptic_candidates

FOLDS = 5
PICKS = 5  # the peptides of a protein that a lab can afford to try
_TELLING_LENGTH = 7  # unrelated proteins often share shorter peptides by chance
PRECURSOR = ("peptide", "charge")
ION = ("ion_type", "ordinal", "fragment_charge")


def fold(names: Iterable[str]) -> NDArray[np.intp]:
    """A fixed fifth, from 0 to 4, for each name or sequence. Fold 0 is the one held out."""
    return np.array([zlib.crc32(name.replace("I", "L").encode()) % FOLDS for name in names], np.intp)


def bare(peptide: pl.Expr) -> pl.Expr:
    """ProForma without its modifications."""
    return peptide.str.replace_all(r"\[[^\]]*\]-?", "")


def isobaric(sequence: pl.Expr) -> pl.Expr:
    return sequence.str.replace_all("I", "L", literal=True)


def parse_peptides(column: pl.Series) -> list[Peptide]:
    return [Peptide.parse(text) for text in column]


def precursors(table: pl.DataFrame) -> pl.DataFrame:
    return table.select(PRECURSOR).unique(maintain_order=True).with_row_index("precursor")


def combine_runs(table: pl.DataFrame) -> pl.DataFrame:
    """One `intensity` for each bare `peptide`, from rows of `run`, `peptide` and `intensity`.

    Forms are summed within a run, runs are scaled to a common median, and the median is taken over the runs
    that saw the peptide. It `is_steady` if at least half of them did, with a CV of at most 100%.
    """
    intensity = pl.col("intensity")
    summed = (
        table.filter(intensity > 0)
        .group_by("run", bare(pl.col("peptide")), maintain_order=True)
        .agg(intensity.sum())
    )
    medians = summed.group_by("run").agg(intensity.median())["intensity"]
    is_steady = (2 * pl.len() >= len(medians)) & (intensity.std().fill_null(0) <= intensity.mean())
    return (
        summed.with_columns(intensity / intensity.median().over("run") * pl.lit(medians.median()))
        .group_by("peptide", maintain_order=True)
        .agg(intensity.median(), is_steady=is_steady)
    )


@dataclass(frozen=True)
class Measured:
    """One data set. `peptide` is ProForma, and the other columns depend on the model.

    retention: `rt`. charge: `charge`, `share`. response: `intensity`.
    fragments: `charge`, `ion_type`, `ordinal`, `fragment_charge`, `intensity`.
    """

    source: Source
    table: pl.DataFrame

    def where(self, rows: pl.Expr | NDArray[np.bool_]) -> "Measured":
        return replace(self, table=self.table.filter(rows))


class Candidates:
    """A proteome's tryptic peptides, and which of them name a single protein (I = L)."""

    def __init__(self, proteome: Proteome) -> None:
        self.proteome = proteome
        self.digest = tryptic_candidates(proteome)
        self.table = (
            pl.DataFrame(
                {"protein": self.digest.protein, "sequence": self.digest.sequences(proteome.residues)},
                {"protein": pl.Int32, "sequence": pl.String},
            )
            .with_row_index("row")
            .with_columns(key=isobaric(pl.col("sequence")))
            .unique(["protein", "key"], keep="first", maintain_order=True)
            .with_columns(is_unique=pl.col("key").is_unique())
        )


@dataclass(frozen=True, eq=False)
class ResponseSet:
    """The unique candidates of every protein that an experiment saw, protein by protein.

    `table` has `row` (in the digest), `protein`, `sequence`, `key` and `intensity`, which is 0 if unseen.
    """

    measured: Measured
    candidates: Candidates
    table: pl.DataFrame

    @classmethod
    def match(cls, measured: Measured, candidates: Candidates) -> "ResponseSet":
        seen = measured.table.group_by(key=isobaric(bare(pl.col("peptide")))).agg(pl.col("intensity").sum())
        table = (
            candidates.table.filter("is_unique")
            .join(seen, on="key", how="left", maintain_order="left")
            .with_columns(pl.col("intensity").cast(pl.Float64).fill_null(0))
            .filter(pl.col("intensity").max().over("protein") > 0)
        )
        return cls(measured, candidates, table)

    @property
    def source(self) -> Source:
        return self.measured.source

    @property
    def proteome(self) -> Proteome:
        return self.candidates.proteome

    @property
    def peptides(self) -> Digest:
        return self.candidates.digest.take(self.table["row"].to_numpy())

    @property
    def sizes(self) -> NDArray[np.intp]:
        """The number of candidates of each protein."""
        return np.unique(self.table["protein"].to_numpy(), return_counts=True)[1]

    @property
    def protein_names(self) -> list[str]:
        """A name for each row."""
        return pl.Series(self.proteome.names).gather(self.table["protein"]).to_list()

    def where(self, rows: pl.Expr | NDArray[np.bool_]) -> "ResponseSet":
        return replace(self, table=self.table.filter(rows))

    @functools.cached_property
    def every_peptide(self) -> pl.DataFrame:
        """All candidates of this set's proteins, shared ones included."""
        return self.candidates.table.join(self.table, on="protein", how="semi")

    def apart_from(self, others: Sequence["ResponseSet"]) -> "ResponseSet":
        """Without the proteins of `others`, or any that shares a candidate of telling length with one."""
        keys = pl.concat([other.every_peptide.select("key") for other in others])
        is_telling = pl.col("key").str.len_chars() >= _TELLING_LENGTH
        related = self.every_peptide.filter(is_telling).join(keys, on="key", how="semi")
        names = pl.Series([name for other in others for name in other.protein_names], dtype=pl.String)
        is_theirs = pl.Series(self.protein_names, dtype=pl.String).is_in(names.unique().implode())
        table = self.table.filter(~is_theirs).join(related, on="protein", how="anti", maintain_order="left")
        return replace(self, table=table)
