"""Marks for predictions against measurements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.models.card import Card
from mzpilot.models.fragments import FragmentModel, Fragments
from mzpilot.models.measurements import ION, PICKS, PRECURSOR, ResponseSet, parse_peptides, precursors

PERMUTATIONS = 10_000
MIN_TO_COMPARE = 20
TOP_FRAGMENTS = 3
MIN_ORDINAL = 3  # shorter ions are too unspecific to be transitions
HIGH_Z, LOW_Z = 0.0, -1.0


@dataclass(frozen=True)
class Marks:
    """`each` has a value for every protein, precursor or peptide, in which two models can be compared."""

    scores: dict[str, float]
    each: NDArray[np.float64]
    measure: str  # what `each` holds
    higher_is_better: bool = True
    curve: pl.DataFrame | None = None  # two columns to plot, named for their axes


@dataclass(frozen=True)
class Comparison:
    """The marks of the default, after those of another model if there is one, on the same data."""

    card: Card  # of the first model
    scope: str
    marks: dict[str, Marks]
    at_random: dict[str, float]

    def table(self) -> pl.DataFrame:
        columns = {name: marks.scores for name, marks in self.marks.items()}
        names = list(next(iter(columns.values())))
        if self.at_random:
            columns["random"] = self.at_random
        cells = {title: [_shown(scores.get(name)) for name in names] for title, scores in columns.items()}
        return pl.DataFrame({"score": names, **cells})

    def verdict(self) -> str:
        """Whether the first model beats the default, by the paired 95% interval of their mean difference."""
        if len(self.marks) == 1:
            return "These are the default model's scores. `mzpilot train` fits it to data like these."
        ours, default = self.marks.values()
        change = ours.each - default.each
        if len(change) < MIN_TO_COMPARE:
            return f"{len(change)} cases are too few to tell this model from the default. Keep the default."
        mean, margin = change.mean(), 1.96 * change.std(ddof=1) / len(change) ** 0.5
        figures = f"({ours.measure}: {mean:+.2f}, 95% interval {mean - margin:+.2f} to {mean + margin:+.2f})"
        if abs(mean) <= margin:
            return f"This model is not clearly different from the default {figures}. Keep the default."
        if (mean > 0) == ours.higher_is_better:
            setting = f"{self.card.kind}_model"
            return (
                f"This model is better than the default {figures}. To use it, give `predict` --model, "
                f"or name it as {setting} under [assay] in mzpilot.toml."
            )
        return f"This model is worse than the default {figures}. Keep the default."


def _shown(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _rank(column: str, group: str | Sequence[str]) -> pl.Expr:
    return pl.col(column).rank("ordinal", descending=True).over(group)


def testable(data: ResponseSet) -> ResponseSet:
    """The proteins with enough to choose from: six or more candidates, five or more of them measured."""
    return data.where(((pl.len() > PICKS) & ((pl.col("intensity") > 0).sum() >= PICKS)).over("protein"))


def correct_picks(table: pl.DataFrame, scores: NDArray, wanted: pl.Expr | None = None) -> pl.DataFrame:
    """For each protein, the `hits` of its five best `scores` among the `wanted` of its `candidates`.

    By default the five most intense are wanted.
    """
    wanted = _rank("intensity", "protein") <= PICKS if wanted is None else wanted
    marked = table.with_columns(score=scores).with_columns(
        wanted=wanted, picked=_rank("score", "protein") <= PICKS
    )
    return marked.group_by("protein", maintain_order=True).agg(
        hits=(pl.col("wanted") & pl.col("picked")).sum(), wanted=pl.col("wanted").sum(), candidates=pl.len()
    )


def _pick_scores(chances: NDArray[np.float64]) -> dict[str, float]:
    """From each protein's chances of 0 to 5 hits."""
    hits = chances @ np.arange(PICKS + 1)
    return {
        "proteins": len(chances),
        "PS>=1 %": 100 * float(chances[:, 1:].sum(axis=1).mean()),
        "PS>=2 %": 100 * float(chances[:, 2:].sum(axis=1).mean()),
        "Ts": float(hits.sum()),
        "Ts a protein": float(hits.mean()),
    }


def _chances_at_random(picks: pl.DataFrame) -> NDArray[np.float64]:
    return np.array(
        [
            [
                math.comb(wanted, hits) * math.comb(count - wanted, PICKS - hits) / math.comb(count, PICKS)
                for hits in range(PICKS + 1)
            ]
            for wanted, count in picks.select("wanted", "candidates").iter_rows()
        ]
    )


def random_scores(picks: pl.DataFrame) -> dict[str, float]:
    """What picking at random gets, exactly."""
    return _pick_scores(_chances_at_random(picks))


def permutation_p(picks: pl.DataFrame, seed: int = 0) -> float:
    """How often five random picks for every protein reach the observed Ts."""
    rng = np.random.default_rng(seed)
    totals = np.zeros(PERMUTATIONS)
    for wanted, count, proteins in picks.group_by("wanted", "candidates").len().sort(pl.all()).iter_rows():
        chances = _chances_at_random(pl.DataFrame({"wanted": [wanted], "candidates": [count]}))[0]
        totals += rng.multinomial(proteins, chances, PERMUTATIONS) @ np.arange(PICKS + 1)
    return float((1 + (totals >= picks["hits"].to_numpy().sum()).sum()) / (1 + PERMUTATIONS))


def pick_scores(picks: pl.DataFrame) -> dict[str, float]:
    return {
        **_pick_scores(np.eye(PICKS + 1)[picks["hits"].to_numpy()]),
        "permutation p": permutation_p(picks),
    }


def response_class() -> pl.Expr:
    """ESP's classes: true if high, false if low or unseen, and null between. By z-score of log intensity."""
    level = pl.when(pl.col("intensity") > 0).then(pl.col("intensity").log())
    z = ((level - level.mean()) / level.std()).over("protein").fill_nan(None)
    return pl.when(z >= HIGH_Z).then(True).when((z <= LOW_Z) | (pl.col("intensity") == 0)).then(False)


def roc(is_high: NDArray[np.bool_], scores: NDArray) -> tuple[pl.DataFrame, float]:
    """The ROC curve and the area under it."""
    _, step = np.unique(-scores, return_inverse=True)
    false, true = (
        np.append(0, np.bincount(step, side).cumsum()) / max(side.sum(), 1) for side in (~is_high, is_high)
    )
    return pl.DataFrame({"false positive rate": false, "sensitivity": true}), float(np.trapezoid(true, false))


def response_marks(table: pl.DataFrame, scores: NDArray) -> Marks:
    """`table` holds the candidates of `testable` proteins."""
    picks = correct_picks(table, scores)
    labelled = table.select(is_high=response_class(), score=pl.Series(scores)).drop_nulls()
    curve, area = roc(labelled["is_high"].to_numpy(), labelled["score"].to_numpy())
    each = picks["hits"].cast(pl.Float64).to_numpy()
    return Marks({**pick_scores(picks), "AUC": area}, each, "correct picks of five", curve=curve)


def ion_table(listed: pl.DataFrame, ions: Fragments) -> pl.DataFrame:
    """A row an ion, with the columns of its peptide's row."""
    columns = (pl.Series(name, getattr(ions, name)) for name in (*ION, "intensity"))
    return listed[ions.peptide].with_columns(columns)


def predicted_ions(model: FragmentModel, listed: pl.DataFrame) -> pl.DataFrame:
    """A model's ions for a table of `peptide` and `charge`."""
    return ion_table(listed, model.predict(parse_peptides(listed["peptide"]), listed["charge"].to_numpy()))


def competes() -> pl.Expr:
    return (pl.col("ordinal") >= MIN_ORDINAL) & (pl.col("fragment_charge") <= 2)


def fragment_marks(measured: pl.DataFrame, predicted: pl.DataFrame, *, monitored_only: bool = False) -> Marks:
    """How many of each precursor's three strongest ions are among the first three, and six, predicted.

    Ions of ordinal 3 or more and charge 1 or 2 compete. One with no measurement counts as absent or, with
    `monitored_only`, does not compete.
    """
    keys = [*PRECURSOR, *ION]
    seen = measured.filter(competes(), pl.col("intensity") > 0).select(*keys, measured="intensity")
    ions = (
        predicted.filter(competes())
        .join(seen, on=keys, how="inner" if monitored_only else "left", maintain_order="left")
        .with_columns(pl.col("measured").fill_null(0))
        .with_columns(
            wanted=(_rank("measured", PRECURSOR) <= TOP_FRAGMENTS) & (pl.col("measured") > 0),
            place=_rank("intensity", PRECURSOR),
        )
    )
    wanted, ours, theirs = pl.col("wanted"), pl.col("intensity"), pl.col("measured")
    found = (
        ions.group_by(PRECURSOR)
        .agg(
            three=(wanted & (pl.col("place") <= TOP_FRAGMENTS)).sum() / wanted.sum(),
            six=(wanted & (pl.col("place") <= 2 * TOP_FRAGMENTS)).sum() / wanted.sum(),
            cosine=ours.dot(theirs) / (ours.dot(ours) * theirs.dot(theirs)).sqrt(),
        )
        .join(precursors(seen), on=PRECURSOR, how="right", maintain_order="right")
        .fill_null(0)
        .fill_nan(0)
    )
    each = 100 * found["three"].to_numpy()
    scores = {
        "precursors": len(found),
        "top three in first three %": float(each.mean()),
        "top three in first six %": 100 * float(found["six"].to_numpy().mean()),
        "median cosine": float(np.median(found["cosine"].to_numpy())),
    }
    return Marks(scores, each, "% of the top three found")


def span(times: NDArray) -> float:
    """What stands in for the gradient's length: from the 0.5th to the 99.5th percentile."""
    return float(np.ptp(np.quantile(times, [0.005, 0.995])))


def retention_marks(measured: NDArray, predicted: NDArray, full_span: float) -> Marks:
    error = 100 * np.abs(predicted - measured) / full_span
    scores = {
        "peptides": len(error),
        "median error % of span": float(np.median(error)),
        "95th percentile % of span": float(np.quantile(error, 0.95)),
        "R2": float(1 - np.mean((predicted - measured) ** 2) / np.var(measured)),
    }
    curve = pl.DataFrame({"measured": measured, "predicted": predicted})
    return Marks(scores, error, "error, % of the span", higher_is_better=False, curve=curve)


def dominant_charges(table: pl.DataFrame, max_charge: int = 3) -> pl.DataFrame:
    """`peptide` and `charge`, for the peptides that have one strongest charge from 2 to `max_charge`."""
    share = pl.col("share")
    totals = table.filter(pl.col("charge").is_between(2, max_charge), share > 0)
    totals = totals.group_by(PRECURSOR, maintain_order=True).agg(share.sum())
    return (
        totals.filter(share == share.max().over("peptide"))
        .filter(pl.col("peptide").is_unique())
        .drop("share")
    )


def charge_marks(measured: NDArray, predicted: NDArray) -> Marks:
    each = 100.0 * (measured == predicted)
    return Marks({"peptides": len(each), "accuracy %": float(each.mean())}, each, "% with the right charge")
