"""Training each model, from nothing or onwards from a base model."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from mzpilot.callbacks import Progress, no_progress, stage
from mzpilot.chemistry.peptide import Peptide
from mzpilot.models.base import PeptideModel
from mzpilot.models.card import Card, Features
from mzpilot.models.charge import ChargeModel, charge_layout
from mzpilot.models.coverage import learn_coverage
from mzpilot.models.encoding import Encoded
from mzpilot.models.fragments import FragmentModel, fragment_layout
from mzpilot.models.measurements import Measured, ResponseSet, parse_peptides, precursors
from mzpilot.models.motifs import motif_features
from mzpilot.models.response import ResponseModel, alkylated, response_layout
from mzpilot.models.retention import RetentionModel, match_scale, retention_layout
from mzpilot.models.runtime import ModelFile
from mzpilot.models.training import examples as build
from mzpilot.models.training.export import export, network_layers
from mzpilot.models.training.motif_fit import ROUNDS, fit_motifs
from mzpilot.models.training.network import (
    Examples,
    Recipe,
    fit_networks,
    ranking_gradient,
    robust_gradient,
)

RECIPES = {
    "response": Recipe((128, 128, 128), members=4, epochs=8, batch_rows=1024, decay=0.7),
    "fragments": Recipe((192, 192, 128), members=3, epochs=10, batch_rows=1024, decay=0.3, unnamed_share=0.1),
    "retention": Recipe((192, 128, 64), members=3, epochs=14, decay=0.7),
    "charge": Recipe((96, 48), members=4, epochs=8, decay=0.5),
}
_GRADIENTS = {
    "response": build.response_gradient,
    "fragments": ranking_gradient,
    "retention": robust_gradient,
    "charge": ranking_gradient,
}
_ONWARDS: dict[str, Any] = {"epochs": 6, "rate": 0.0003, "decay": 0.0}  # gentle, to keep what the base knows
_MOTIF_DECIMALS = 5  # keeps the card short
_ALIGNER = Recipe((64, 32), members=1, epochs=3, batch_rows=256)


@dataclass(frozen=True)
class Training:
    seed: int = 0
    base: PeptideModel | None = None  # the model to go on from
    recipe: Recipe | None = None
    pooled: bool = False  # whether the sets are one lab's, and need not be told apart
    progress: Progress = no_progress


def _recipe(kind: str, training: Training, rows: int) -> Recipe:
    if training.recipe:
        return training.recipe
    recipe = RECIPES[kind]
    if training.base:
        recipe = replace(recipe, **_ONWARDS)
    if training.pooled:
        # Few rows need small batches to get enough steps.
        recipe = replace(recipe, unnamed_share=1, batch_rows=min(recipe.batch_rows, max(32, rows // 30)))
    return recipe


def _fit(
    layout: Features,
    examples: Examples,
    sets: Sequence[Measured | ResponseSet],
    training: Training,
    peptides: Sequence[Peptide],
    charges: Iterable[int] = (),
    motifs: Sequence[Sequence[float]] = (),
) -> ModelFile:
    kind, base = layout.name, training.base
    recipe = _recipe(kind, training, len(examples.features))
    starts = network_layers(base.file) if base else []
    if starts:
        hidden = tuple(len(bias) for _, bias in starts[0][:-1])
        recipe = replace(recipe, hidden=hidden, members=len(starts))
    members = fit_networks(examples, _GRADIENTS[kind], recipe, training.seed, starts, training.progress)
    card = Card(
        kind,
        "networks",
        layout,
        tuple(dict.fromkeys([*(data.source for data in sets), *(base.card.sources if base else ())])),
        training.seed,
        learn_coverage(peptides, charges, base.coverage if base else None),
        {name: str(value) for name, value in asdict(recipe).items()},
        motifs=tuple(tuple(round(value, _MOTIF_DECIMALS) for value in row) for row in motifs),
    )
    return export(members, card, examples.features)


def _distinct_peptides(sets: Sequence[Measured]) -> list[Peptide]:
    return parse_peptides(pl.concat([measured.table["peptide"] for measured in sets]).unique())


def fit_response(
    sets: Sequence[ResponseSet], training: Training, listings: Sequence[build.Listing] = ()
) -> ResponseModel:
    sets = [build.searchable(data) for data in sets]
    listings = [replace(each, data=build.searchable(each.data)) for each in listings]
    peptides = alkylated(pl.concat([data.table["sequence"] for data in sets]).unique())
    examples, sequences = build.response_examples(sets, listings)
    if training.base:  # its networks understand only its own motifs
        motifs = np.array(training.base.card.motifs, np.float32)
    else:
        recipe = _recipe("response", training, len(sequences))
        stages = ROUNDS + recipe.members
        early = stage(training.progress, 0, ROUNDS, stages)
        motifs = fit_motifs(examples, sequences, build.response_gradient, recipe, training.seed, early)
        training = replace(training, progress=stage(training.progress, ROUNDS, stages, stages))
    learned = build.stacked(
        lambda rows: {"": motif_features(Encoded.from_sequences(sequences[rows].to_list()), motifs)},
        len(sequences),
    )
    examples = replace(examples, features=np.hstack([examples.features, learned]))
    sources = [*sets, *(each.data for each in listings)]
    return ResponseModel(
        _fit(response_layout(), examples, sources, training, peptides, motifs=motifs.tolist())
    )


def fit_fragments(sets: Sequence[Measured], training: Training) -> FragmentModel:
    examples = build.fragment_examples(sets)
    charges = pl.concat([precursors(measured.table)["charge"] for measured in sets])
    return FragmentModel(_fit(fragment_layout(), examples, sets, training, _distinct_peptides(sets), charges))


def fit_charge(sets: Sequence[Measured], training: Training) -> ChargeModel:
    return ChargeModel(
        _fit(charge_layout(), build.charge_examples(sets), sets, training, _distinct_peptides(sets))
    )


def fit_retention(
    sets: Sequence[Measured], training: Training, scale: RetentionModel | None = None
) -> RetentionModel:
    """Times are first put on the scale of the model `scale`. With none, the first set must be in iRT."""

    def aligned(measured: Measured, model: RetentionModel) -> Measured:
        times, irt = measured.table["rt"].to_numpy(), model.predict(parse_peptides(measured.table["peptide"]))
        return replace(measured, table=measured.table.with_columns(rt=match_scale(times, times, irt)))

    if scale:
        sets = [aligned(measured, scale) for measured in sets]
    elif len(sets) > 1:
        rough = fit_retention(sets[:1], Training(training.seed, recipe=_ALIGNER))
        sets = [sets[0], *(aligned(measured, rough) for measured in sets[1:])]
    examples = build.retention_examples(sets)
    return RetentionModel(_fit(retention_layout(), examples, sets, training, _distinct_peptides(sets)))
