"""`predict`, `train`, `evaluate` and `rebuild-models`: the peptide models alone."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from mzpilot.cli.terminal import note, progress, say

if TYPE_CHECKING:
    import polars as pl

    from mzpilot.models.evaluation import Comparison
    from mzpilot.workflows.lab_data import LabData

Out = Annotated[Path, Parameter(name=["--out", "-o"], help="The file to write.")]
Model = Annotated[Path | None, Parameter(help="A model from `mzpilot train`, in place of the default.")]
Peptides = Annotated[Path, Parameter(help="A table with a `peptide` column in ProForma, or a bare list.")]
Kind = Annotated[Literal["response", "fragments", "retention", "charge"], Parameter(help="Which model.")]
Data = Annotated[
    Path, Parameter(help="MaxQuant, FragPipe or DIA-NN tables, spectral libraries, or run folders.")
]
Fasta = Annotated[Path | None, Parameter(help="The proteins that were searched. Response needs them.")]
FixedMods = Annotated[
    tuple[str, ...],
    Parameter(help="A modification that the files do not spell out, or `none`. May be repeated."),
]
_ALKYLATED = ("C=Carbamidomethyl",)


def register(app: App) -> None:
    predict = App(name="predict", help="Predict peptides' response, fragments, retention or charge.")
    for command in (response, fragments, retention, charge):
        predict.command(command)
    for entry in (predict, train, evaluate, rebuild_models):
        app.command(entry)


def _write(table: "pl.DataFrame", out: Path) -> None:
    from mzpilot.formats.output import write_table

    write_table(table, out)
    say(f"Wrote {len(table):,} rows to {out}.")
    flagged = table["flags"].filter(table["flags"] != "")
    if len(flagged):
        note(
            f"{len(flagged):,} rows lie outside what the model knows (the first: {flagged[0]}). See `flags`."
        )


def response(
    *, fasta: Path, out: Out, targets: Path | None = None, model: Model = None, threads: int = 2
) -> None:
    """Rank each protein's tryptic peptides of 600-2,800 Da by their expected signal.

    Parameters
    ----------
    fasta: The proteins.
    targets: Only these proteins, one on a line.
    threads: For running the model.
    """
    from mzpilot.models.response import ResponseModel
    from mzpilot.workflows.predict import predict_response

    with progress("Ranking peptides") as advance:
        table, barren = predict_response(ResponseModel.load(model, threads), fasta, targets, advance)
    _write(table, out)
    if barren:
        note(
            f"{len(barren):,} proteins have no such peptide: {', '.join(barren[:5])}{', ...' * (len(barren) > 5)}"
        )


def fragments(peptides: Peptides, *, out: Out, model: Model = None) -> None:
    """The relative intensities of b and y ions. The table also needs a `charge` column."""
    from mzpilot.models.fragments import FragmentModel
    from mzpilot.workflows.predict import predict_fragments

    with progress("Predicting fragments") as advance:
        table = predict_fragments(FragmentModel.load(model), peptides, advance)
    _write(table, out)


def retention(peptides: Peptides, *, out: Out, model: Model = None) -> None:
    """Retention on the iRT scale."""
    from mzpilot.models.retention import RetentionModel
    from mzpilot.workflows.predict import predict_retention

    with progress("Predicting retention") as advance:
        table = predict_retention(RetentionModel.load(model), peptides, advance)
    _write(table, out)


def charge(peptides: Peptides, *, out: Out, model: Model = None, max_charge: int = 3) -> None:
    """The best precursor charge, and the probability of each.

    Parameters
    ----------
    max_charge: The highest charge to choose, up to 4.
    """
    from mzpilot.models.charge import ChargeModel
    from mzpilot.workflows.predict import predict_charge

    with progress("Predicting charges") as advance:
        table = predict_charge(ChargeModel.load(model), peptides, max_charge, advance)
    _write(table, out)


def _read(kind: Kind, paths: tuple[Path, ...], fasta: Path | None, fixed_mod: tuple[str, ...]) -> "LabData":
    from mzpilot.chemistry.modifications import ModificationRule
    from mzpilot.workflows.lab_data import LabData

    rules = [ModificationRule.parse(text) for text in fixed_mod if text.lower() != "none"]
    with progress("Reading measurements"):
        return LabData.read(kind, paths, fasta, rules, note)


def _show(comparison: "Comparison", report: Path | None) -> None:
    table = comparison.table()
    say(f"Scores on {comparison.scope}:")
    for name, *cells in [("", *table.columns[1:]), *table.iter_rows()]:
        say(f"{name:<28}" + "".join(f"{cell:>12}" for cell in cells))
    say(comparison.verdict())
    if report:
        from mzpilot.reports.model_report import write_model_report

        write_model_report(report, comparison)
        say(f"Wrote {report}.")


def train(
    kind: Kind,
    /,
    *data: Data,
    out: Out,
    fasta: Fasta = None,
    fixed_mod: FixedMods = _ALKYLATED,
    method: Literal["networks", "esp"] = "networks",
    trees: int = 500,
    from_scratch: bool = False,
    seed: int = 0,
) -> None:
    """Fit a model to your own unlabelled data, and see on held-out proteins whether it beats the default.

    A page with plots is written beside the model.

    Parameters
    ----------
    method: For response, `esp` is the published random forest.
    trees: The size of an ESP forest.
    from_scratch: Do not start from the default model. This needs far more data.
    seed: The same data and seed give the same model.
    """
    from mzpilot.workflows import lab_models

    job = lab_models.TrainingJob(out, method == "esp", trees, from_scratch, seed)
    job.check(kind)
    measurements = _read(kind, data, fasta, fixed_mod)
    with progress("Training") as advance:
        comparison = lab_models.train(measurements, job, advance)
    say(f"Wrote {out}.")
    _show(comparison, out.with_suffix(".html"))


def evaluate(
    kind: Kind,
    /,
    *data: Data,
    model: Annotated[Path | None, Parameter(help="A model to set beside the default.")] = None,
    out: Annotated[
        Path | None, Parameter(name=["--out", "-o"], help="An HTML page of plots to write.")
    ] = None,
    fasta: Fasta = None,
    fixed_mod: FixedMods = _ALKYLATED,
) -> None:
    """Score the default model on your own unlabelled data, and a model of yours beside it."""
    from mzpilot.workflows import lab_models

    measurements = _read(kind, data, fasta, fixed_mod)
    with progress("Scoring"):
        comparison = lab_models.evaluate(measurements, model, note)
    _show(comparison, out)


def rebuild_models(data: Path, *, out: Path, only: Kind | None = None, seed: int = 0) -> None:
    """Train the shipped models again from the public data. For maintainers.

    Parameters
    ----------
    data: The folder with peptides/, libraries/ and retention/.
    out: The folder to write, such as mzpilot/models/shipped.
    only: One model, and not all four.
    seed: The shipped models have 0.
    """
    from mzpilot.workflows.public_data import PublicData
    from mzpilot.workflows.rebuild_models import BUILDERS, rebuild

    public = PublicData(data)
    for kind in [only] if only else BUILDERS:
        with progress(f"Training the {kind} model") as advance:
            say(f"Wrote {rebuild(kind, public, out, seed, advance)}.")
