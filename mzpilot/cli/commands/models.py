"""`predict`, `train`, `evaluate` and `rebuild-models`: the models alone.

`train` and `evaluate` have a subcommand for each model, so that each can have flags of its own.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from mzpilot.cli.terminal import note, progress, say
from mzpilot.domain.text import counted

if TYPE_CHECKING:
    import polars as pl

    from mzpilot.models.evaluation import Comparison
    from mzpilot.workflows.training.lab_data import Kind, LabData
    from mzpilot.workflows.training.lab_models import TrainingJob

Out = Annotated[Path, Parameter(name=["--out", "-o"], help="The file to write.")]
ModelOut = Annotated[
    Path, Parameter(name=["--out", "-o"], help="The .onnx file to write. A page of plots goes beside it.")
]
Page = Annotated[Path | None, Parameter(name=["--out", "-o"], help="An .html page of plots to write.")]
Model = Annotated[Path | None, Parameter(help="A model from `mzpilot train`, in place of the default.")]
Rival = Annotated[Path | None, Parameter(help="A model from `mzpilot train`, to set beside the default.")]
Peptides = Annotated[Path, Parameter(help="A table with a `peptide` column in ProForma, or a bare list.")]
Data = Annotated[
    Path,
    Parameter(help="Unlabelled MaxQuant, FragPipe or DIA-NN tables, spectral libraries, or run folders."),
]
Fasta = Annotated[Path, Parameter(help="The proteins that were searched, to know what was not seen.")]
FixedMods = Annotated[
    tuple[str, ...],
    Parameter(help="A modification that the files do not spell out, or `none`; repeat for more."),
]
FromScratch = Annotated[bool, Parameter(help="Do not start from the default. This needs far more data.")]
Seed = Annotated[int, Parameter(help="The same data and seed give the same model.")]
_ALKYLATED = ("C=Carbamidomethyl",)

predict = App(name="predict", help="Predict peptides' response, fragments, retention or charge.")
train = App(name="train", help="Fit a model to your own data, and see whether it beats the default.")
evaluate = App(name="evaluate", help="Score the default model on your own data, and yours beside it.")


def register(app: App) -> None:
    for entry in (predict, train, evaluate, rebuild_models):
        app.command(entry)


def _protect(outputs: list[Path | None], *inputs: Path | None) -> None:
    from mzpilot.formats.overwriting import protect_inputs

    protect_inputs(outputs, inputs)


def _write(table: "pl.DataFrame", out: Path, next_step: str) -> None:
    from mzpilot.formats.output import write_table

    with progress("Writing"):
        write_table(table, out)
    flagged = table["flags"].filter(table["flags"] != "")
    if len(flagged):
        note(
            f"Outside what the model knows: {counted(len(flagged), 'row')} (the first: {flagged[0]}). "
            "See `flags`."
        )
    say(f"Wrote {counted(len(table), 'row')} to {out}. {next_step}")


@predict.command
def response(
    *, fasta: Path, out: Out, targets: Path | None = None, model: Model = None, threads: int = 2
) -> None:
    """Rank each protein's tryptic peptides of 600-2,800 Da by their expected signal.

    Parameters
    ----------
    fasta
        The proteins.
    targets
        Only these proteins, one on a line.
    threads
        How many threads run the model.
    """
    from mzpilot.models.response import ResponseModel
    from mzpilot.workflows.predict import predict_response

    _protect([out], fasta, targets, model)
    with progress("Ranking peptides") as advance:
        table, barren = predict_response(ResponseModel.load(model, threads), fasta, targets, advance)
    if barren:
        shown = ", ".join(barren[:5]) + ", ..." * (len(barren) > 5)
        note(f"No such peptide in {counted(len(barren), 'protein')}: {shown}")
    _write(
        table, out, "`mzpilot design` also checks that peptides are unique and stable, and makes an assay."
    )


@predict.command
def fragments(peptides: Peptides, *, out: Out, model: Model = None) -> None:
    """The relative intensities of b and y ions. The table also needs a `charge` column."""
    from mzpilot.models.fragments import FragmentModel
    from mzpilot.workflows.predict import predict_fragments

    _protect([out], peptides, model)
    with progress("Predicting fragments") as advance:
        table = predict_fragments(FragmentModel.load(model), peptides, advance)
    _write(table, out, "`mzpilot design --targets` turns peptides into transitions.")


@predict.command
def retention(peptides: Peptides, *, out: Out, model: Model = None) -> None:
    """Retention on the iRT scale."""
    from mzpilot.models.retention import RetentionModel
    from mzpilot.workflows.predict import predict_retention

    _protect([out], peptides, model)
    with progress("Predicting retention") as advance:
        table = predict_retention(RetentionModel.load(model), peptides, advance)
    _write(table, out, "`mzpilot design --calibrate` turns iRT into minutes on your gradient.")


@predict.command
def charge(peptides: Peptides, *, out: Out, model: Model = None, max_charge: int = 3) -> None:
    """The best precursor charge, and the probability of each.

    Parameters
    ----------
    max_charge
        The highest charge to choose, up to 4.
    """
    from mzpilot.models.charge import ChargeModel
    from mzpilot.workflows.predict import predict_charge

    _protect([out], peptides, model)
    with progress("Predicting charges") as advance:
        table = predict_charge(ChargeModel.load(model), peptides, max_charge, advance)
    _write(table, out, "`mzpilot predict fragments` takes this table as it is.")


def _read(kind: "Kind", paths: tuple[Path, ...], fasta: Path | None, fixed_mod: tuple[str, ...]) -> "LabData":
    from mzpilot.chemistry.modifications import ModificationRule
    from mzpilot.workflows.training.lab_data import LabData

    rules = [ModificationRule.parse(text) for text in fixed_mod if text.lower() != "none"]
    with progress("Reading measurements"):
        return LabData.read(kind, paths, fasta, rules, note)


def _show(comparison: "Comparison", report: Path | None) -> None:
    table = comparison.table()
    say(f"Scores on {comparison.scope}:")
    for name, *cells in [("", *table.columns[1:]), *table.iter_rows()]:
        say(f"{name:<28}" + "".join(f"{cell:>12}" for cell in cells))
    if report:
        with progress("Plotting"):
            from mzpilot.reports.model_report import write_model_report

            write_model_report(report, comparison)
        say(f"Wrote {report}.")
    say(comparison.verdict())


def _train(
    kind: "Kind", data: tuple[Path, ...], fasta: Path | None, fixed_mod: tuple[str, ...], job: "TrainingJob"
) -> None:
    from mzpilot.workflows.training import lab_models

    _protect([job.out, job.report], *data, fasta)
    measurements = _read(kind, data, fasta, fixed_mod)
    with progress("Training") as advance:
        comparison = lab_models.train(measurements, job, advance)
    say(f"Wrote {job.out}.")
    _show(comparison, job.report)


def _evaluate(
    kind: "Kind",
    data: tuple[Path, ...],
    fasta: Path | None,
    fixed_mod: tuple[str, ...],
    model: Path | None,
    out: Path | None,
) -> None:
    from mzpilot.workflows.training import lab_models

    _protect([out], *data, fasta, model)
    lab_models.check_page(out)
    measurements = _read(kind, data, fasta, fixed_mod)
    with progress("Scoring"):
        comparison = lab_models.evaluate(measurements, model, note)
    _show(comparison, out)


@train.command(name="response")
def train_response(
    *data: Data,
    fasta: Fasta,
    out: ModelOut,
    method: Literal["networks", "esp"] = "networks",
    trees: int = 500,
    from_scratch: FromScratch = False,
    seed: Seed = 0,
) -> None:
    """Which of a protein's peptides respond best, from peptide intensities.

    Parameters
    ----------
    method
        `esp` is the published random forest.
    trees
        The size of an ESP forest.
    """
    from mzpilot.workflows.training.lab_models import TrainingJob

    _train("response", data, fasta, (), TrainingJob(out, method == "esp", trees, from_scratch, seed))


@evaluate.command(name="response")
def evaluate_response(*data: Data, fasta: Fasta, model: Rival = None, out: Page = None) -> None:
    """Which of a protein's peptides respond best, from peptide intensities."""
    _evaluate("response", data, fasta, (), model, out)


def _lab_commands(kind: "Kind") -> tuple[Callable[..., None], Callable[..., None]]:
    def train_model(
        *data: Data,
        out: ModelOut,
        fixed_mod: FixedMods = _ALKYLATED,
        from_scratch: FromScratch = False,
        seed: Seed = 0,
    ) -> None:
        from mzpilot.workflows.training.lab_models import TrainingJob

        _train(kind, data, None, fixed_mod, TrainingJob(out, from_scratch=from_scratch, seed=seed))

    def evaluate_model(
        *data: Data, model: Rival = None, out: Page = None, fixed_mod: FixedMods = _ALKYLATED
    ) -> None:
        _evaluate(kind, data, None, fixed_mod, model, out)

    return train_model, evaluate_model


_FROM_PEPTIDES_ALONE: dict["Kind", str] = {
    "fragments": "The intensities of b and y ions, from spectra.",
    "retention": "Retention, from peptides' times on any gradient.",
    "charge": "The best precursor charge, from identified precursors.",
}
for _kind, _summary in _FROM_PEPTIDES_ALONE.items():
    for _group, _command in zip((train, evaluate), _lab_commands(_kind), strict=True):
        _group.command(_command, name=_kind, help=_summary)


def rebuild_models(
    data: Path,
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    only: tuple[str, ...] = (),
    seed: int = 0,
) -> None:
    """Train the shipped models again from the public data. For maintainers.

    Parameters
    ----------
    data
        The folder of public data sets.
    out
        The folder to write, such as mzpilot/models/shipped.
    only
        A model's name, such as charge; repeat for more. By default, all.
    seed
        The shipped models have 0.
    """
    from mzpilot.workflows.training.public_data import PublicData
    from mzpilot.workflows.training.rebuild import chosen_models, rebuild

    public = PublicData(data)
    for name in chosen_models(only):
        with progress(f"Training the {name} model") as advance:
            path = rebuild(name, public, out, seed, advance)
        say(f"Wrote {path}.")
    say("benchmarks/models.py measures the models that are in the package.")
