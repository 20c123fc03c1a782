"""Training a lab's own model, and setting any model's scores beside the default's."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mzpilot.callbacks import Note, Progress, no_progress
from mzpilot.errors import UserError
from mzpilot.formats.files import write_bytes
from mzpilot.models import evaluation
from mzpilot.models.base import PeptideModel
from mzpilot.models.charge import ChargeModel
from mzpilot.models.evaluation import Comparison
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.response import ResponseModel
from mzpilot.models.retention import RetentionModel
from mzpilot.workflows.training.lab_data import Kind, LabData

MODELS: dict[Kind, type[PeptideModel]] = {
    "response": ResponseModel,
    "fragments": FragmentModel,
    "retention": RetentionModel,
    "charge": ChargeModel,
}
MIN_TRAINING_PEPTIDES = 50
_MIN_TREES, MAX_TREES = 10, 5000  # a tree takes about 50 kB
_TOO_LITTLE = {
    "response": "no protein has six unique tryptic peptides with five of them measured",
    "fragments": "no precursor has a b or y ion of ordinal 3 or more",
    "retention": "no run has ten peptides",
    "charge": "no peptide is clearly stronger at one of 2+ and 3+",
}


def _compare(data: LabData, model: PeptideModel | None, scope: str) -> Comparison:
    default = MODELS[data.kind].load()
    marks = {}
    for name, each in {"this model": model, "default": default}.items():
        if each:
            found = data.marks(each)
            if not found:
                raise UserError(
                    f"Too little to test on: among {scope}, {_TOO_LITTLE[data.kind]}. Give more data."
                )
            marks[name] = found
    chance = {}
    if data.kind == "response":
        _, table = data.response_table()
        chance = evaluation.random_scores(evaluation.correct_picks(table, np.zeros(len(table))))
    return Comparison((model or default).card, scope, marks, chance)


def check_page(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The page's file name must end in .html, and {path} does not.")


def evaluate(data: LabData, path: Path | None, note: Note) -> Comparison:
    """Mark a model, or the default alone. On data that it was trained from, only held-out proteins count."""
    model = MODELS[data.kind].load(path) if path else None
    known = {source.sha256 for source in model.card.sources} if model else set()
    if seen := [each.source.name for each in data.sets if each.source.sha256 in known]:
        note(f"This model was trained from {', '.join(seen)}, so only the held-out proteins count.")
        return _compare(data.split()[1], model, "the held-out proteins")
    return _compare(data, model, "all proteins")


@dataclass(frozen=True)
class TrainingJob:
    out: Path
    esp: bool = False  # for response only
    trees: int = 500
    from_scratch: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if not _MIN_TREES <= self.trees <= MAX_TREES or self.seed < 0:
            raise UserError(f"--trees must be from {_MIN_TREES} to {MAX_TREES:,}, and --seed at least 0.")
        if self.out.suffix.lower() != ".onnx":
            raise UserError(f"The model's file name must end in .onnx, and {self.out} does not.")

    @property
    def report(self) -> Path:
        return self.out.with_suffix(".html")


def train(data: LabData, job: TrainingJob, progress: Progress = no_progress) -> Comparison:
    """Fit a model on four fifths of the proteins, mark it on the rest beside the default, and write it."""
    from mzpilot.models.training import esp_forest, fit
    from mzpilot.models.training.export import with_scores

    rest, held_out = data.split()
    if (count := rest.count_peptides()) < MIN_TRAINING_PEPTIDES:
        raise UserError(
            f"Only {count} peptides are left to train on, with a fifth of the proteins held out. "
            f"Give data with at least {MIN_TRAINING_PEPTIDES}; thousands are better."
        )
    scope = "the held-out proteins"
    _compare(held_out, None, scope)  # fails now, and not after the training
    default = MODELS[data.kind].load()
    training = fit.Training(job.seed, None if job.from_scratch else default, pooled=True, progress=progress)
    model: PeptideModel
    if job.esp and data.kind == "response":
        model = esp_forest.fit_esp(rest.proteins, job.trees, job.seed, progress)
    elif isinstance(default, RetentionModel):
        model = fit.fit_retention(rest.runs(), training, default)
    elif data.kind == "response":
        model = fit.fit_response(rest.proteins, training)
    else:
        model = (fit.fit_fragments if data.kind == "fragments" else fit.fit_charge)(rest.sets, training)
    comparison = _compare(held_out, model, scope)
    scores = {
        f"held out, {name}: {key}": value
        for name, marks in comparison.marks.items()
        for key, value in marks.scores.items()
    }
    write_bytes(job.out, with_scores(model.file, scores).content)
    return comparison
