"""Measurements to rows of features and targets, for each of the four models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.chemistry.masses import STANDARD_RESIDUES
from mzpilot.models import features
from mzpilot.models.base import batches
from mzpilot.models.charge import CHARGES, charge_blocks
from mzpilot.models.fragments import IONS, bonds, fragment_blocks
from mzpilot.models.measurements import (
    PICKS,
    PRECURSOR,
    Measured,
    ResponseSet,
    bare,
    isobaric,
    parse_peptides,
    precursors,
)
from mzpilot.models.motifs import MOTIFS
from mzpilot.models.response import locate, response_blocks, response_layout
from mzpilot.models.retention import IRT_CENTRE, IRT_UNIT, retention_blocks
from mzpilot.models.training.network import Examples, Floats, shared_ranking_gradient

CUTS = ("before", "after")
_BATCH = 2048
_RESPONSE_DECADES = 1.3  # a peptide this far below its protein's best is no better than an unseen one
_ABSENT_SHARE = 0.1  # of the usual rate of detection, below which a kind of peptide was not searched for
_ENOUGH_EXPECTED = 20
_FRAGMENT_POWER = 1.5  # above 1, the strongest ions count for more, and they become the transitions
_CHARGE_POWER = 3  # a peptide that is as strong at two charges says little about which to choose


@dataclass(frozen=True)
class Listing:
    """A library or a collection of assays, which names peptides but gives no intensities."""

    data: ResponseSet
    worth: float  # of being listed, on the scale of `relevance`
    min_listed: int  # a protein with fewer is left out
    votes: float = 0  # in the finished model, where a set with intensities has one


def stacked(blocks: Callable[[slice], features.Blocks], count: int) -> Floats:
    return np.concatenate([features.matrix(blocks(rows)) for rows in batches(count, _BATCH)])


def _pooled(parts: Sequence[tuple[Floats, NDArray, NDArray[np.intp]]], power: float = 1.0) -> Examples:
    """Softmax targets that were raised to a `power` give outputs that must be divided by it."""
    inputs, targets, sizes = (np.concatenate(column) for column in zip(*parts, strict=True))
    targets = targets.astype(np.float32).reshape(len(inputs), -1)
    source = np.repeat(np.arange(len(parts)), [len(part[2]) for part in parts])
    return Examples(inputs, targets, sizes, source, np.eye(targets.shape[1], dtype=np.float32) / power)


def retention_examples(sets: Sequence[Measured]) -> Examples:
    """`rt` must be on the iRT scale already."""

    def part(table: pl.DataFrame) -> tuple[Floats, NDArray, NDArray[np.intp]]:
        peptides = parse_peptides(table["peptide"])
        inputs = stacked(lambda rows: retention_blocks(peptides[rows]), len(peptides))
        return inputs, (table["rt"].to_numpy() - IRT_CENTRE) / IRT_UNIT, np.ones(len(peptides), np.intp)

    return _pooled([part(measured.table) for measured in sets])


def charge_shares(table: pl.DataFrame) -> tuple[pl.Series, NDArray[np.float64]]:
    """Peptides, and their signal's shares at `CHARGES`. A charge that a set never has is not known: NaN."""
    charge, share = pl.col("charge").clip(upper_bound=CHARGES[-1]), pl.col("share")
    table = table.filter(charge >= CHARGES[0], share > 0)
    wide = table.group_by("peptide", maintain_order=True).agg(
        (share.filter(charge == each).sum() / share.sum()).alias(str(each)) for each in CHARGES
    )
    shares = wide.drop("peptide").to_numpy().astype(np.float64)
    shares[:, ~shares.any(axis=0)] = np.nan
    return wide["peptide"], shares


def charge_examples(sets: Sequence[Measured]) -> Examples:
    def part(table: pl.DataFrame) -> tuple[Floats, NDArray, NDArray[np.intp]]:
        names, shares = charge_shares(table)
        peptides = parse_peptides(names)
        inputs = stacked(lambda rows: charge_blocks(peptides[rows]), len(peptides))
        return inputs, shares**_CHARGE_POWER, np.ones(len(peptides), np.intp)

    return _pooled([part(measured.table) for measured in sets])


def fragment_examples(sets: Sequence[Measured]) -> Examples:
    """An ion with no row counts as absent, unless its set leaves out all ions of that kind or ordinal."""

    def part(table: pl.DataFrame) -> tuple[Floats, NDArray, NDArray[np.intp]]:
        ion_charges = pl.col("fragment_charge")
        table = table.filter(ion_charges <= 2, ion_charges <= pl.col("charge"), pl.col("intensity") > 0)
        listed = precursors(table)
        peptides, charge = parse_peptides(listed["peptide"]), listed["charge"].to_numpy()
        length = np.array([len(peptide.sequence) for peptide in peptides])
        owner, before = bonds(length)
        first_bond = np.cumsum(length - 1) - (length - 1)
        ions = table.join(listed, on=PRECURSOR)
        targets, shortest = np.zeros((len(owner), len(IONS))), table["ordinal"].to_numpy().min()
        for column, (ion_type, ion_charge) in enumerate(IONS):
            found = ions.filter(ion_type=ion_type, fragment_charge=ion_charge)
            of, ordinal = found["precursor"].to_numpy(), found["ordinal"].to_numpy()
            bond = first_bond[of] + (ordinal if ion_type == "b" else length[of] - ordinal) - 1
            targets[bond, column] = found["intensity"].to_numpy() ** _FRAGMENT_POWER
            too_short = (before if ion_type == "b" else length[owner] - before) < shortest
            targets[too_short | (ion_charge > charge[owner]) | found.is_empty(), column] = np.nan
        totals = np.add.reduceat(np.nansum(targets, axis=1), first_bond)
        inputs = stacked(lambda rows: fragment_blocks(peptides[rows], charge[rows]), len(peptides))
        return inputs, targets / totals[owner, None] * 4, length - 1

    return _pooled([part(measured.table) for measured in sets], _FRAGMENT_POWER)


def searchable(data: ResponseSet) -> ResponseSet:
    """Without the candidates that the set's search could not have found, which say nothing about chemistry.

    Those are shorter or longer than anything it found, or hold a residue that it all but never found (such as
    Cys, if it was searched with the wrong modification).
    """
    lengths = data.measured.table.select(bare(pl.col("peptide")).str.len_chars()).to_series()
    sequence, seen = pl.col("sequence"), pl.col("intensity") > 0
    data = data.where(sequence.str.len_chars().is_between(pl.lit(lengths.min()), pl.lit(lengths.max())))
    usual = data.table.select(seen.mean()).item()
    for letter in STANDARD_RESIDUES:
        holds = sequence.str.contains(letter, literal=True)
        count, found = data.table.filter(holds).select(pl.len(), seen.sum()).row(0)
        if usual * count >= _ENOUGH_EXPECTED and found < _ABSENT_SHARE * usual * count:
            data = data.where(~holds)
    return data.where((seen.any() & (pl.len() > 1)).over("protein"))


def relevance(table: pl.DataFrame) -> NDArray[np.float64]:
    """What each candidate is worth, from 0 to 1: for its intensity, and for a top rank."""
    intensity = pl.col("intensity")
    level = (1 + (intensity / intensity.max().over("protein")).log10() / _RESPONSE_DECADES).clip(0, 1)
    is_top = intensity.rank("min", descending=True).over("protein") <= PICKS
    return table.select((intensity > 0) * (0.7 * level + 0.3 * is_top)).to_series().to_numpy()


def missed_shares(sets: Sequence[ResponseSet]) -> pl.DataFrame:
    """For each `key`, the share of its signal in peptides that missed the cut `before` or `after` it."""
    intensity, place = pl.col("intensity"), pl.int_range(pl.len()).over("whole")
    pieces = (
        pl.col("key")
        .str.replace_all("[KR]", "$0 ")
        .str.replace_all(" P", "P")
        .str.strip_chars()
        .str.split(" ")
    )
    shares = [
        data.measured.table.filter(intensity > 0)
        .select(intensity.cast(pl.Float64), key=isobaric(bare(pl.col("peptide"))))
        .with_row_index("whole")
        .with_columns(pieces)
        .explode("key")
        .with_columns(before=place > 0, after=place < pl.len().over("whole") - 1)
        .group_by("key")
        .agg((pl.col(side) * intensity).sum() / intensity.sum() for side in CUTS)
        for data in sets
    ]
    return pl.concat(shares).group_by("key").mean()


def response_gradient(outputs: Floats, targets: Floats, sizes: NDArray[np.intp]) -> Floats:
    """Ranking, after a logistic loss on missed cuts, which teaches what hinders trypsin."""
    cuts = len(CUTS)
    missed = np.nan_to_num((1 + np.tanh(outputs[:, :cuts] / 2)) / 2 - targets[:, :cuts])
    return np.hstack([missed, shared_ranking_gradient(outputs[:, cuts:], targets[:, cuts:], sizes)])


def response_examples(
    sets: Sequence[ResponseSet], listings: Sequence[Listing] = ()
) -> tuple[Examples, pl.Series]:
    """A row a candidate and a column for each of `CUTS` and each set; and the rows' sequences.

    The features lack the motifs, which are learned from these examples.
    """
    seen = pl.col("intensity") > 0
    listed = [each.data.where(seen.sum().over("protein") >= each.min_listed) for each in listings]
    everything = [*sets, *listed]
    worths: list[pl.Series | pl.Expr] = [
        *(pl.Series(relevance(data.table)) for data in sets),
        *(seen * each.worth for each in listings),
    ]
    cells = pl.concat(
        data.table.select(
            "row",
            "sequence",
            "key",
            name=pl.Series(data.protein_names, dtype=pl.String),
            column=pl.lit(at),
            worth=worths[at],
        )
        for at, data in enumerate(everything)
    )
    # A protein that several sets saw is computed, and trained on, once.
    rows = cells.unique(["name", "sequence"], keep="first", maintain_order=True)
    rows = rows.sort("name", maintain_order=True).with_row_index("place")
    cells = cells.join(rows.select("name", "sequence", "place"), on=["name", "sequence"])
    targets = np.full((len(rows), len(everything)), np.nan, np.float32)
    targets[cells["place"].to_numpy(), cells["column"].to_numpy()] = cells["worth"].to_numpy()
    missed = rows.join(missed_shares(sets), on="key", how="left", maintain_order="left").select(CUTS)
    targets = np.hstack([missed.to_numpy(), targets], dtype=np.float32)
    inputs = np.empty((len(rows), response_layout().width - MOTIFS), np.float32)
    for at, data in enumerate(everything):
        place, row = rows.filter(column=at).select("place", "row").to_numpy().T
        for some in batches(len(row), _BATCH):
            located = locate(data.proteome, data.candidates.digest.take(row[some]))
            inputs[place[some]] = features.matrix(response_blocks(located))
    sizes = rows["name"].rle().struct.field("len").to_numpy().astype(np.intp)
    votes = np.array([1.0] * len(sets) + [each.votes for each in listings])
    blend = np.array([*[0] * len(CUTS), *votes / votes.sum(), 1], np.float32)
    return Examples(inputs, targets, sizes, np.zeros_like(sizes), blend[:, None]), rows["sequence"]
