"""`classify`, and the `class` subcommands of `train` and `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from mzpilot.cli.commands.models import ModelOut, Page, Rival, Seed, evaluate, train
from mzpilot.cli.terminal import note, progress, say
from mzpilot.domain.shell import quoted
from mzpilot.errors import UserError

if TYPE_CHECKING:
    from mzpilot.workflows.training.class_models import ClassScores

Method = Annotated[
    Literal["robust", "paper"],
    Parameter(help="`paper` is the published K statistic, for complete digests only."),
]
Labelled = Annotated[Path, Parameter(help="A table with `label` and `sequence`, and perhaps `split`.")]
Several = Annotated[tuple[str, ...], Parameter(consume_multiple=True)]


def register(app: App) -> None:
    app.command(classify)


def classify(
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"])],
    masses: Several = (),
    fasta: Path | None = None,
    task: str | None = None,
    method: Method = "robust",
    model: Path | None = None,
    ions: Literal["neutral", "mh", "mh+", "MH+"] | None = None,
    digests: Literal["complete", "peaks"] | None = None,
    prior: Several = (),
    name: str | None = None,
) -> None:
    """Tell what kind of protein a digest came from, by its fragment masses alone.

    With no task it follows the chain of decisions, from membrane or soluble to what follows from that.

    Parameters
    ----------
    out
        The table to write. A page of plots goes beside it.
    masses
        PROTEASE=FILE for each digest of one protein, such as trypsin=peaks.csv: a mass list, or mzML.
    fasta
        Classify each of these proteins instead.
    task
        alpha-beta, transmembrane, membrane, multi-pass, disorder, nucleus, phylum, scop, function or chain.
    model
        A model from `mzpilot train class`, in place of the default.
    ions
        What the masses are, if no header says. By default, whichever fits peptides better.
    digests
        Whether the lists hold every fragment, or are measured peaks. By default the masses tell.
    prior
        CLASS=SHARE, such as beta=0.1: how common a class is among your proteins. By default, equally.
    name
        The protein's name in the table. By default, that of the first file.
    """
    if bool(masses) == bool(fasta) or (fasta and (ions or digests or name)):
        raise UserError(
            "Give either --masses PROTEASE=FILE, or --fasta FILE without --ions, --digests and --name."
        )
    from mzpilot.formats.fasta import read_fasta
    from mzpilot.formats.overwriting import protect_inputs
    from mzpilot.workflows import classify as job

    files, page = job.digest_files(masses), job.page_beside(out)
    protect_inputs([out, page], [*files.values(), fasta, model])
    question = job.Question.of(task, method, model, job.parse_prior(prior))
    with progress("Classifying") as advance:
        if fasta:
            result = job.classify_proteome(read_fasta(fasta), question, advance)
        else:
            protons = None if ions is None else int(ions != "neutral")
            lists = {protease: job.read_masses(path, protons) for protease, path in files.items()}
            is_complete = None if digests is None else digests == "complete"
            name = name or Path(next(iter(files.values())).name.removesuffix(".gz")).stem
            result = job.classify_masses(lists, question, name, is_complete, note)
        result.write(out)
    for line in result.summary():
        say(line)
    say(f"Wrote {out}. Open {page} to see the distributions behind the calls.")


def _show(scores: "ClassScores", page: Path | None) -> None:
    say("Scores on simulated digests of proteins not trained on:")
    for row in scores.headlines().iter_rows(named=True):
        condition = row.pop("condition")
        say(
            f"  {condition}: "
            + ", ".join(f"{key} {value:.3g}" for key, value in row.items() if value is not None)
        )
    if page:
        with progress("Plotting"):
            scores.write_page(page)
        say(f"Wrote {page}, with the scores for every protease.")


@train.command(name="class")
def train_class(
    data: Labelled, *, out: ModelOut, task: str = "own", method: Method = "robust", seed: Seed = 0
) -> None:
    """Protein class from fragment masses, from labelled sequences.

    Parameters
    ----------
    task
        A name for the question. With a shipped task's name and labels, its scores are set beside yours.
    """
    from mzpilot.formats.overwriting import protect_inputs

    protect_inputs([out], [data])
    protect_inputs([out.with_suffix(".html")], [data])
    with progress("Training") as advance:
        from mzpilot.workflows.training.class_models import train_class_model

        scores = train_class_model(data, task.strip().lower(), out, method, seed, advance, note)
    _show(scores, out.with_suffix(".html"))
    say(f"Wrote {out}. Use it with `mzpilot classify --model {quoted(out)}`.")


@evaluate.command(name="class")
def evaluate_class(
    data: Labelled,
    *,
    task: str | None = None,
    model: Rival = None,
    method: Method = "robust",
    out: Page = None,
) -> None:
    """Protein class from fragment masses, from labelled sequences.

    Parameters
    ----------
    task
        The shipped task that the labels belong to, such as alpha-beta. Not needed with --model.
    """
    from mzpilot.formats.overwriting import protect_inputs
    from mzpilot.workflows.classify import Question
    from mzpilot.workflows.training.lab_models import check_page

    protect_inputs([out], [data, model])
    check_page(out)
    chosen, *others = Question.of(task, method, model).models.values()
    if others:
        raise UserError("Name one task with --task, or a model with --model.")
    with progress("Scoring"):
        from mzpilot.workflows.training.class_models import evaluate_class_model

        scores = evaluate_class_model(data, chosen, model is None, note)
    _show(scores, out)
