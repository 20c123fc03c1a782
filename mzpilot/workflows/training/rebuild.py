"""Training the shipped models from the public data, and marking them on its test side."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mzpilot.callbacks import Progress, no_progress
from mzpilot.errors import UserError
from mzpilot.formats.files import write_bytes
from mzpilot.models import evaluation
from mzpilot.models.charge import ChargeModel
from mzpilot.models.evaluation import Marks
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.measurements import Measured, parse_peptides, precursors
from mzpilot.models.retention import RetentionModel
from mzpilot.models.runtime import ModelFile
from mzpilot.models.training import fit
from mzpilot.models.training.export import with_scores
from mzpilot.workflows.training.class_models import rebuild_class_models
from mzpilot.workflows.training.public_data import (
    FRAGMENT_SETS,
    RESPONSE_SETS,
    RETENTION_SETS,
    PublicData,
    split,
)


def fragment_test_side(measured: Measured) -> Measured:
    test = split(measured)[1]
    return test.where(test.table["charge"].is_in([2, 3]).to_numpy())


def mark_fragments(model: FragmentModel, test: Measured, *, monitored_only: bool = False) -> Marks:
    predicted = evaluation.predicted_ions(model, precursors(test.table))
    return evaluation.fragment_marks(test.table, predicted, monitored_only=monitored_only)


def mark_retention(model: RetentionModel, in_irt: Measured) -> Marks:
    """On the test side, with no calibration."""
    test = split(in_irt)[1].table
    predicted = model.predict(parse_peptides(test["peptide"]))
    return evaluation.retention_marks(
        test["rt"].to_numpy(), predicted, evaluation.span(in_irt.table["rt"].to_numpy())
    )


def mark_charge(model: ChargeModel, measured: Measured, max_charge: int = 3) -> Marks:
    """On the test side."""
    best = evaluation.dominant_charges(split(measured)[1].table, max_charge)
    return evaluation.charge_marks(
        best["charge"].to_numpy(), model.predict(parse_peptides(best["peptide"]), max_charge)
    )


def _scored(file: ModelFile, test: Measured, marks: Marks) -> ModelFile:
    return with_scores(
        file, {f"{test.source.name} test: {name}": value for name, value in marks.scores.items()}
    )


def _response(public: PublicData, training: fit.Training) -> ModelFile:
    # Every set is trained on, so the card has no test score: the benchmark leaves one out at a time.
    return fit.fit_response(
        [public.response(name) for name in RESPONSE_SETS], training, public.listings()
    ).file


def _fragments(public: PublicData, training: fit.Training) -> ModelFile:
    sets = [public.fragments(name) for name in FRAGMENT_SETS]
    model = fit.fit_fragments([split(measured)[0] for measured in sets], training)
    return _scored(model.file, sets[0], mark_fragments(model, fragment_test_side(sets[0])))


def _retention(public: PublicData, training: fit.Training) -> ModelFile:
    sets = [public.retention(name) for name in RETENTION_SETS]
    model = fit.fit_retention([split(measured)[0] for measured in sets], training)
    return _scored(model.file, sets[0], mark_retention(model, sets[0]))


def _charge(public: PublicData, training: fit.Training) -> ModelFile:
    sets = public.charges()
    model = fit.fit_charge([split(measured)[0] for measured in sets], training)
    return _scored(model.file, sets[0], mark_charge(model, sets[0]))


# By the name of the file that each one makes.
BUILDERS: dict[str, Callable[[PublicData, fit.Training], ModelFile]] = {
    "charge": _charge,
    "retention": _retention,
    "fragments": _fragments,
    "response": _response,
}


def chosen_models(names: Sequence[str]) -> list[str]:
    """The named models, or all."""
    known = [*BUILDERS, "class"]
    if unknown := [name for name in names if name not in known]:
        raise UserError(f"No shipped model is named {unknown[0]!r}. Choose from: {', '.join(known)}.")
    return list(dict.fromkeys(names or known))


def rebuild(
    name: str, public: PublicData, folder: Path, seed: int = 0, progress: Progress = no_progress
) -> Path:
    if name == "class":  # two files for each task
        return rebuild_class_models(public.folder, folder, seed, progress)
    path = folder / f"{name}.onnx"
    write_bytes(path, BUILDERS[name](public, fit.Training(abs(seed), progress=progress)).content)
    return path
