"""Training the ESP predictor as Fusaro et al. (2009) describe it: labels, balanced forest, no-call region."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from mzpilot.callbacks import Progress, no_progress
from mzpilot.chemistry.peptide import Peptide
from mzpilot.errors import UserError
from mzpilot.models.card import Card
from mzpilot.models.coverage import learn_coverage
from mzpilot.models.encoding import Encoded
from mzpilot.models.esp import esp_blocks, property_names
from mzpilot.models.evaluation import response_class, roc
from mzpilot.models.measurements import ResponseSet, bare, isobaric
from mzpilot.models.response import CALL_HIGH, CALL_LOW, ResponseModel, alkylated, esp_layout
from mzpilot.models.training.examples import stacked
from mzpilot.models.training.export import export
from mzpilot.models.training.network import Floats

MIN_PEPTIDES = 7
PROPERTIES_PER_SPLIT = 90
FALSE_CALL_RATE = 0.1
DEFAULT_TREES = 500
_MIN_CLASS = 10
_TIE = 1e-5  # keeps votes that equal a limit inside the no-call region
_IMPORTANCE_ROWS = 200  # of each class, for each tree


def esp_labels(data: ResponseSet) -> pl.DataFrame:
    """`protein`, `sequence` and `is_high` for the proteins with seven or more measured peptides.

    Measured peptides count with their missed cleavages. A candidate is undetected only if it is part of no
    identified peptide. Shared peptides, and those at either end of a protein, are left out.
    """
    key, chain = pl.col("key"), pl.col("chain")
    chains = pl.DataFrame({"chain": [data.proteome.sequence(at) for at in range(len(data.proteome))]})
    chains = chains.select(isobaric(chain), protein=pl.int_range(pl.len(), dtype=pl.Int32))
    table = data.measured.table
    identified = (
        table.with_columns(
            sequence=bare(pl.col("peptide")), is_steady=table.get_column("is_steady", default=True)
        )
        .group_by(key=isobaric(pl.col("sequence")), maintain_order=True)
        .agg(pl.col("sequence").first(), pl.col("intensity").sum(), pl.col("is_steady").all())
    )

    def occurrences(texts: pl.DataFrame, column: str, wanted: pl.Series) -> pl.DataFrame:
        found = (
            pl.col(column)
            .str.extract_many(wanted.to_list(), overlapping=True)
            .list.unique(maintain_order=True)
        )
        return texts.with_columns(key=found).explode("key").drop_nulls("key")

    measured = (
        occurrences(chains, "chain", identified["key"])
        .filter(key.is_unique())
        .join(identified.filter("is_steady", pl.col("intensity") > 0), on="key", maintain_order="left")
    )
    covered = occurrences(identified.select(whole=key), "whole", data.table["key"])
    undetected = data.table.join(covered, on="key", how="anti", maintain_order="left")
    undetected = undetected.join(chains, on="protein", maintain_order="left")
    is_terminal = chain.str.starts_with(key) | chain.str.starts_with("M" + key) | chain.str.ends_with(key)
    columns = "protein", "sequence", pl.col("intensity").cast(pl.Float64)
    return (
        pl.concat([part.filter(~is_terminal).select(columns) for part in (measured, undetected)])
        .join(data.table, on="protein", how="semi", maintain_order="left")
        .filter((pl.col("intensity") > 0).sum().over("protein") >= MIN_PEPTIDES)
        .select("protein", "sequence", is_high=response_class())
        .drop_nulls()
    )


def _accuracy_lost(
    tree: DecisionTreeRegressor, rows: Floats, is_high: NDArray, rng: np.random.Generator
) -> NDArray:
    """How much a tree's accuracy falls when each property in turn is shuffled."""

    def accuracy() -> float:
        return float(np.mean((tree.tree_.predict(rows).ravel() > 0.5) == is_high))

    intact, order, lost = accuracy(), rng.permutation(len(rows)), np.zeros(rows.shape[1])
    for column in np.unique(tree.tree_.feature[tree.tree_.feature >= 0]):
        values = rows[:, column].copy()
        rows[:, column] = values[order]
        lost[column] = intact - accuracy()
        rows[:, column] = values
    return lost


def balanced_forest(
    inputs: Floats, is_high: NDArray[np.bool_], trees: int, seed: int, progress: Progress = no_progress
) -> tuple[RandomForestRegressor, NDArray[np.float64], NDArray[np.float64]]:
    """The forest, each row's out-of-bag share of votes, and each property's importance.

    Every tree sees a bootstrap of each class, of the smaller one's size. On targets of 0 and 1 a regression
    tree splits as Gini's index does, and the forest's mean is the share of trees that vote high.
    """
    rng = np.random.default_rng(seed)
    classes = np.flatnonzero(is_high), np.flatnonzero(~is_high)
    votes, voters, losses = np.zeros(len(inputs)), np.zeros(len(inputs)), []
    forest = RandomForestRegressor(trees)
    forest.estimators_, forest.n_outputs_, forest.n_features_in_ = [], 1, inputs.shape[1]
    for done in range(1, trees + 1):
        drawn = np.concatenate([rng.choice(rows, min(map(len, classes))) for rows in classes])
        copies = np.bincount(drawn, minlength=len(inputs))
        in_bag = copies > 0
        tree = DecisionTreeRegressor(max_features=PROPERTIES_PER_SPLIT, random_state=int(rng.integers(2**31)))
        forest.estimators_.append(tree.fit(inputs[in_bag], is_high[in_bag], copies[in_bag]))
        votes += ~in_bag * tree.predict(inputs, check_input=False)
        voters += ~in_bag
        spare = np.concatenate([rng.permutation(rows[~in_bag[rows]])[:_IMPORTANCE_ROWS] for rows in classes])
        losses.append(_accuracy_lost(tree, inputs[spare], is_high[spare], rng))
        progress(done, trees)
    standard_error = np.std(losses, axis=0) / trees**0.5
    importance = np.mean(losses, axis=0) / np.where(standard_error > 0, standard_error, np.inf)
    return forest, votes / np.where(voters > 0, voters, np.nan), importance


def no_call_region(votes: NDArray, is_high: NDArray[np.bool_]) -> tuple[float, float]:
    """The shares of votes between which no call is made, so that at most a tenth of a class is miscalled."""
    low = np.quantile(votes[is_high], FALSE_CALL_RATE, method="lower") - _TIE
    high = np.quantile(votes[~is_high], 1 - FALSE_CALL_RATE, method="higher") + _TIE
    return (float(low), float(high)) if low < high else (float(low + high) / 2,) * 2


def fit_esp(
    sets: Sequence[ResponseSet], trees: int = DEFAULT_TREES, seed: int = 0, progress: Progress = no_progress
) -> ResponseModel:
    labels = pl.concat([esp_labels(data) for data in sets])
    is_high = labels["is_high"].to_numpy()
    if min(is_high.sum(), (~is_high).sum()) < _MIN_CLASS:
        raise UserError(
            f"ESP needs {_MIN_CLASS} high and {_MIN_CLASS} low peptides from proteins with {MIN_PEPTIDES} "
            f"or more steady peptides, and these data give {is_high.sum()} and {(~is_high).sum()}. "
            "Give deeper runs, which must be replicates and not fractions."
        )
    peptides = [Peptide(sequence) for sequence in labels["sequence"]]
    inputs = stacked(lambda rows: esp_blocks(Encoded.from_peptides(peptides[rows])), len(peptides))
    forest, votes, importance = balanced_forest(inputs, is_high, trees, seed, progress)
    votes, truth = votes[~np.isnan(votes)], is_high[~np.isnan(votes)]
    low, high = no_call_region(votes, truth)
    called = (votes <= low) | (votes >= high)
    right = [np.mean((votes[called & (truth == side)] >= high) == side) for side in (True, False)]
    names = property_names()
    card = Card(
        "response",
        "esp",
        esp_layout(),
        tuple(data.source for data in sets),
        seed,
        learn_coverage(alkylated(labels["sequence"])),
        {"trees": trees, "properties a split": PROPERTIES_PER_SPLIT, CALL_LOW: low, CALL_HIGH: high},
        {
            "high peptides": int(is_high.sum()),
            "low or undetected peptides": int((~is_high).sum()),
            "out-of-bag AUC": roc(truth, votes)[1],
            "out-of-bag calls %": 100 * float(called.mean()),
            "out-of-bag weighted accuracy of calls %": 100 * float(np.mean(right)),
        },
        importance={
            names[at]: round(float(importance[at]), 2) for at in np.argsort(-importance, kind="stable")
        },
    )
    return ResponseModel(export([forest], card, inputs))
