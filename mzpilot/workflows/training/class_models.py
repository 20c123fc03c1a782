"""Training and marking class models: a lab's own, and the shipped ones."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from mzpilot.callbacks import Note, Progress, no_note, no_progress
from mzpilot.domain.class_tasks import TASKS
from mzpilot.errors import UserError
from mzpilot.formats.files import write_bytes
from mzpilot.models.card import Card
from mzpilot.models.classes.examples import Labelled
from mzpilot.models.classes.model import STANDARD, ClassModel, Method, shipped_name
from mzpilot.models.classes.scoring import Answers, model_answers
from mzpilot.reports.classes import write_scores_page
from mzpilot.workflows.training.class_data import public_set, read_labelled, related_set

_HEADLINES = 6


@dataclass(frozen=True)
class ClassScores:
    card: Card
    table: pl.DataFrame  # a row a condition
    answers: dict[str, Answers]  # empty where the scores are the card's

    def headlines(self) -> pl.DataFrame:
        chosen = self.table.filter(pl.col("condition").str.contains(f"{STANDARD}|, trypsin$|any 2"))
        return chosen if len(chosen) else self.table.head(_HEADLINES)

    def write_page(self, path: Path) -> None:
        shown = [name for name in self.headlines()["condition"] if name in self.answers]
        write_scores_page(path, self.card, self.table, {name: self.answers[name] for name in shown})


def _table(scores: dict[str, float], prefix: str = "") -> pl.DataFrame:
    rows: dict[str, dict[str, float]] = {}
    for key, value in scores.items():
        condition, colon, measure = key.partition(": ")
        if colon:
            rows.setdefault(condition, {})[prefix + measure] = value
    return pl.DataFrame([{"condition": condition, **row} for condition, row in rows.items()])


def _marked(model: ClassModel, data: Labelled, note: Note) -> tuple[dict, dict[str, Answers]]:
    if data.source.sha256 == model.card.sources[0].sha256:
        note(f"{model.file.name} was trained from these data, so its scores are those of held-out proteins.")
        return model.card.scores, {}
    if unknown := set(data.classes) - set(model.classes):
        raise UserError(
            f"{data.source.name} has the label {min(unknown)!r}, but the classes of {model.task} are "
            f"{', '.join(model.classes)}. Change the labels, or name another task."
        )
    places = np.array([model.classes.index(name) for name in data.classes])
    answers = model_answers(model, replace(data, label=places[data.label]).held_out())
    marks = [each.accuracy().on_card(name) for name, each in answers.items()]
    return {key: value for each in marks for key, value in each.items()}, answers


def _beside_default(table: pl.DataFrame, model: ClassModel, data: Labelled, note: Note) -> pl.DataFrame:
    if model.task not in TASKS or set(model.classes) != set(TASKS[model.task].classes):
        return table
    scores, _ = _marked(ClassModel.shipped(model.task, "paper" if model.is_paper else "robust"), data, note)
    default = _table(scores, "default ").select("condition", "default AUC", "default balanced accuracy")
    return table.join(default, "condition", "left", maintain_order="left")


def train_class_model(
    path: Path,
    task: str,
    out: Path,
    method: Method = "robust",
    seed: int = 0,
    progress: Progress = no_progress,
    note: Note = no_note,
) -> ClassScores:
    """Fit a model to a table of labelled sequences, write it, and set its scores beside the default's."""
    if out.suffix.lower() != ".onnx" or seed < 0:
        raise UserError("The model's file name must end in .onnx, and --seed must be at least 0.")
    data = read_labelled(path, task)
    from mzpilot.models.classes.training import fit_paper, fit_robust  # slow, and `evaluate` needs none of it

    model, answers = fit_paper(data) if method == "paper" else fit_robust(data, seed, progress)
    write_bytes(out, model.file.content)
    return ClassScores(model.card, _beside_default(_table(model.card.scores), model, data, note), answers)


def evaluate_class_model(
    path: Path, model: ClassModel, is_default: bool, note: Note = no_note
) -> ClassScores:
    data = read_labelled(path, model.task)
    scores, answers = _marked(model, data, note)
    table = _table(scores) if is_default else _beside_default(_table(scores), model, data, note)
    return ClassScores(model.card, table, answers)


def rebuild_class_models(data: Path, folder: Path, seed: int = 0, progress: Progress = no_progress) -> Path:
    """Train every task's two shipped models from the public sets."""
    from mzpilot.models.classes.training import fit_paper, fit_robust

    for done, task in enumerate(TASKS):
        progress(done, len(TASKS))
        labelled = public_set(data, task)
        robust, _ = fit_robust(labelled, abs(seed), related=related_set(data, task))
        write_bytes(folder / shipped_name(task, "robust"), robust.file.content)
        write_bytes(folder / shipped_name(task, "paper"), fit_paper(labelled)[0].file.content)
    return folder / shipped_name("*", "robust")
