"""Protein class from mass lists, a run's survey scans or a FASTA file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from mzpilot.callbacks import Note, Progress, no_note, no_progress
from mzpilot.chemistry.proteases import protease_name
from mzpilot.domain.class_tasks import CHAIN, CHAIN_STEPS, TASKS, task_name
from mzpilot.domain.findings import ClassCall
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.scan import Scan
from mzpilot.errors import UserError
from mzpilot.formats.mass_lists import MassList, read_mass_list
from mzpilot.formats.output import write_table
from mzpilot.formats.run_order import is_mzml
from mzpilot.models.classes.calls import Subjects, classify, classify_in_chain, prior_shares
from mzpilot.models.classes.deisotoping import peptide_masses
from mzpilot.models.classes.model import ClassModel, Method
from mzpilot.models.classes.subjects import from_masses, from_sequences
from mzpilot.reports.classes import write_classes_page


@dataclass(frozen=True)
class Question:
    """One task's model, or those of the chain."""

    models: dict[str, ClassModel]
    prior: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        task: str | None = None,
        method: Method = "robust",
        model: Path | None = None,
        prior: Mapping[str, float] | None = None,
    ) -> "Question":
        """With no task, that of a lab's `model`, or else the chain."""
        if model:
            own = ClassModel.load(model)
            if task and task.strip().lower() != own.task:
                raise UserError(f"{model} is a model for {own.task}, not for {task}. Leave out --task.")
            models = {own.task: own}
        else:
            name = task_name(task or CHAIN)
            models = {
                each: ClassModel.shipped(each, method) for each in (CHAIN_STEPS if name == CHAIN else [name])
            }
        if prior and len(models) > 1:
            raise UserError("--prior needs one task. Name it with --task.")
        prior_shares(next(iter(models.values())).classes, prior or {})
        return cls(models, prior or {})

    @property
    def proteases(self) -> list[str]:
        return list(dict.fromkeys(name for model in self.models.values() for name in model.best_proteases))

    def ask(self, subjects: Subjects) -> pl.DataFrame:
        first, *others = self.models.values()
        return classify_in_chain(self.models, subjects) if others else classify(first, subjects, self.prior)


def _leaning(row: dict) -> str:
    known = [f"{key[2:]} {value:.2f}" for key, value in row.items() if key[:2] == "p_" and value is not None]
    return f". Probabilities: {', '.join(known)}" if known else ""


@dataclass(frozen=True, eq=False)
class Classified:
    table: pl.DataFrame
    shown: Subjects  # the proteins whose distributions are plotted
    sequences: Proteome | None = None

    def summary(self) -> list[str]:
        """For each task: the call or the counts of calls, and how accurate such calls are."""
        lines, is_one = [], self.table["id"].n_unique() == 1 and len(self.shown.ids) == 1
        for (task,), rows in self.table.group_by("task", maintain_order=True):
            first, counts = rows.row(0, named=True), rows["call"].value_counts(sort=True).rows()
            if not is_one:
                answer = ", ".join(f"{count:,} {call}" for call, count in counts)
            elif first["reason"]:
                answer = f"{first['call']} ({first['reason']}){_leaning(first)}"
            else:
                answer = f"{first['call']} (probability {first['p_' + first['call']]:.2f})"
            line = f"{task}: {answer}."
            if first["auc"] is not None:
                line += (
                    f" On proteins not trained on ({'simulated ' * (not self.shown.is_complete)}"
                    f"{first['measured_on']}): AUC {first['auc']:.3f}, "
                    f"balanced accuracy {first['balanced_accuracy']:.0%}."
                )
            if task in TASKS and TASKS[task].presumes:
                line += f" The task presumes {TASKS[task].presumes}."
            lines.append(line)
        return lines

    def calls(self) -> list[ClassCall]:
        return [
            ClassCall(row["task"], row["call"], row.get(f"p_{row['call']}"), row["reason"] or "")
            for row in self.table.iter_rows(named=True)
        ]

    def write(self, path: Path) -> None:
        """The table, and the page of plots beside it."""
        write_table(self.table, path)
        write_classes_page(page_beside(path), self.summary(), self.table, self.shown, self.sequences)


def page_beside(table: Path) -> Path:
    if table.suffix.lower() == ".html" or not table.name:
        raise UserError(f"-o names the table, such as classes.tsv, not {table}. The page goes beside it.")
    return table.with_suffix(".html")


def _pairs(texts: Sequence[str], flag: str, example: str) -> list[tuple[str, str]]:
    pairs = [(name.strip(), value.strip()) for name, _, value in (text.partition("=") for text in texts)]
    for text, (name, value) in zip(texts, pairs, strict=True):
        if not name or not value:
            raise UserError(f"{flag} {text!r} needs a name, '=' and a value, such as {example}.")
    return pairs


def digest_files(texts: Sequence[str]) -> dict[str, Path]:
    """Files by protease, from texts such as `trypsin=peaks.csv`."""
    files: dict[str, Path] = {}
    for typed, path in _pairs(texts, "--masses", "trypsin=peaks.csv"):
        if (name := protease_name(typed)) in files:
            raise UserError(
                f"--masses names {name} twice. Give one list for each protease, all of one protein."
            )
        files[name] = Path(path).expanduser()
    return files


def parse_prior(texts: Sequence[str]) -> dict[str, float]:
    try:
        return {
            name.lower(): float(share.replace(",", "."))
            for name, share in _pairs(texts, "--prior", "beta=0.1")
        }
    except ValueError:
        raise UserError("--prior needs a share from 0 to 1 after '=', such as beta=0.1.") from None


def _survey_masses(scans: Iterable[Scan]) -> MassList:
    mass, height = peptide_masses(scans)
    return MassList(mass, 0, height)


def read_masses(path: Path, protons: int | None = None) -> MassList:
    """A mass list, or the deisotoped MS1 scans of an mzML file. `protons` is 0 for neutral and 1 for MH+."""
    if is_mzml(path):
        from mzpilot.formats.spectra import read_spectra

        return _survey_masses(read_spectra(path))
    found = read_mass_list(path)
    if protons is not None and found.protons not in (None, protons):
        said = "MH+ or m/z" if found.protons else "neutral"
        raise UserError(
            f"The header of {path} says that its masses are {said}. Change it, or leave out --ions."
        )
    return found if protons is None else replace(found, protons=protons)


def classify_masses(
    lists: Mapping[str, MassList],
    question: Question,
    name: str = "protein",
    is_complete: bool | None = None,
    note: Note = no_note,
) -> Classified:
    """One protein, from the masses of its digest by each protease."""
    subjects = from_masses(name, {protease_name(key): each for key, each in lists.items()}, is_complete, note)
    return Classified(question.ask(subjects), subjects)


def classify_proteome(proteome: Proteome, question: Question, progress: Progress = no_progress) -> Classified:
    """Every protein, from the masses of its complete digests."""
    tables, shown, done = [], None, 0
    for subjects in from_sequences(proteome, question.proteases):
        tables.append(question.ask(subjects))
        shown, done = shown or subjects, done + len(subjects.ids)
        progress(done, len(proteome))
    assert shown
    return Classified(pl.concat(tables), shown, proteome)


def classify_run(scans: Iterable[Scan], protease: str, task: str, folder: Path) -> Classified:
    """Write `class.tsv` and `class.html` for a run of one purified protein's digest. A run that cannot be
    classified gets no call, and the reason."""
    question = Question.of(task)
    try:
        masses, fault = _survey_masses(scans), ""
    except UserError as error:
        masses, fault = MassList(np.empty(0), 0), str(error)
    subjects = from_masses(folder.name, {protease_name(protease): masses}, is_complete=False)
    subjects = replace(subjects, faults=[fault or subjects.faults[0]])
    result = Classified(question.ask(subjects), subjects)
    result.write(folder / "class.tsv")
    return result
