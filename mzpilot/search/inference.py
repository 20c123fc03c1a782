"""From peptide-spectrum matches to peptides and protein groups, each with its own false discovery rate."""

import heapq
from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from mzpilot.search.fdr import ACCEPTED_Q, q_by_count, q_values

DECOY_PREFIX = "DECOY_"


def _parsimony(protein_lists: Iterable[tuple[str, int]]) -> list[tuple[str, str, bool]]:
    """Explain peptides by the fewest proteins. Each list of proteins comes with its number of peptides.

    Returns for each list its group, and whether it points to no other group. Proteins that the evidence
    cannot tell apart form one group.
    """
    peptide_count = dict(protein_lists)
    evidence = defaultdict(set)
    for listed in peptide_count:
        for name in listed.split(";"):
            evidence[name].add(listed)
    members = defaultdict(list)
    for name in sorted(evidence):
        members[frozenset(evidence[name])].append(name)

    queue = [
        (-sum(map(peptide_count.__getitem__, lists)), ";".join(names), lists)
        for lists, names in members.items()
    ]
    heapq.heapify(queue)
    groups_of: dict[str, list[str]] = {}
    while queue:
        promised, group, lists = heapq.heappop(queue)
        unexplained = sum(peptide_count[listed] for listed in lists if listed not in groups_of)
        if unexplained == -promised:
            for listed in lists:
                groups_of.setdefault(listed, []).append(group)
        elif unexplained:
            heapq.heappush(queue, (-unexplained, group, lists))
    return [(listed, groups[0], len(groups) == 1) for listed, groups in groups_of.items()]


def _picked_q(scored: pl.DataFrame, key: str, name: str, null: pl.Series) -> pl.DataFrame:
    """q-values after each target has competed with its own decoy. The loser gets none."""
    best = scored.sort("score", "is_decoy", descending=True).unique(key, keep="first", maintain_order=True)
    q = q_values(best["score"].to_numpy(), best["is_decoy"].to_numpy(), null.to_numpy())
    return best.select(key, "is_decoy", pl.Series(name, q))


def _peptide_q(psms: pl.DataFrame) -> pl.DataFrame:
    best = psms.group_by("sequence", "is_decoy").agg(pl.col("score").max())
    return _picked_q(best, "sequence", "peptide_q_value", best.filter("is_decoy")["score"])


def _protein_q(psms: pl.DataFrame) -> pl.DataFrame:
    """A protein scores its best peptide, and what each further one has above the weakest accepted match."""
    least = pl.col("score").filter(pl.col("q_value") <= ACCEPTED_Q).min().fill_null(pl.col("score").max())
    peptides = (
        psms.with_columns(pl.col("score") - least)
        .group_by("leader", "is_decoy", "sequence")
        .agg(pl.col("score").max())
        .sort("score", descending=True)
        .with_columns(is_best=pl.struct("leader", "is_decoy").is_first_distinct())
    )
    counted = pl.col("score").filter(pl.col("is_best") | (pl.col("score") > 0))
    proteins = peptides.group_by("leader", "is_decoy").agg(counted.sum())
    # A few proteins have too few decoys to show a tail, so their other peptides stand in.
    null = [proteins.filter("is_decoy")["score"], peptides.filter("is_decoy", ~pl.col("is_best"))["score"]]
    return _picked_q(proteins, "leader", "protein_q_value", pl.concat(null))


def infer_proteins(psms: pl.DataFrame) -> pl.DataFrame:
    """Add `peptide_q_value`, `protein_group`, `is_unique` and `protein_q_value`.

    Needs `sequence`, `protein`, `score`, `is_decoy` and `q_value`. Only accepted PSMs get a group.
    """
    is_accepted = pl.col("q_value") <= ACCEPTED_Q
    lists = psms.filter(is_accepted).group_by("protein").agg(pl.col("sequence").n_unique())
    schema = pl.Schema({"protein": pl.String, "protein_group": pl.String, "is_unique": pl.Boolean})
    groups = pl.DataFrame(_parsimony(lists.iter_rows()), schema, orient="row")
    # Rejected PSMs stay in the competition under their first protein: they show what wrong proteins score.
    grouped = psms.join(groups, "protein", "left", maintain_order="left").with_columns(
        leader=pl.coalesce("protein_group", "protein").str.extract("^([^;]*)").str.strip_prefix(DECOY_PREFIX)
    )
    grouped = grouped.join(_peptide_q(grouped), ["sequence", "is_decoy"], "left", maintain_order="left")
    grouped = grouped.join(_protein_q(grouped), ["leader", "is_decoy"], "left", maintain_order="left")
    own = grouped.filter(is_accepted, "is_unique", ~pl.col("is_decoy")).group_by("leader", "is_decoy")
    counts = own.agg(pl.col("sequence").n_unique().cast(pl.Int64))
    decoys = psms.filter(is_accepted, "is_decoy")["sequence"].n_unique()
    bounds = counts.select("leader", "is_decoy", bound=q_by_count(counts["sequence"].to_numpy(), decoys))
    grouped = grouped.join(bounds, ["leader", "is_decoy"], "left", maintain_order="left").with_columns(
        protein_q_value=pl.min_horizontal("protein_q_value", "bound", 1.0)
    )
    return grouped.drop("leader", "bound").with_columns(
        pl.col("peptide_q_value").fill_null(1.0),
        pl.when(is_accepted).then(pl.col("protein_group", "is_unique", "protein_q_value")),
    )
