"""The file-to-file jobs of `mzpilot panel`. Each returns its result, and what to tell the user."""

import contextlib
import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from mzpilot.callbacks import Note, Progress, no_note, no_progress
from mzpilot.domain.cohort import Cohort
from mzpilot.domain.shell import quoted
from mzpilot.errors import UserError
from mzpilot.formats.cohort import read_cohort
from mzpilot.formats.files import write_bytes
from mzpilot.formats.output import write_table
from mzpilot.formats.overwriting import protect_inputs
from mzpilot.models.card import Source
from mzpilot.models.panel.definition import RESEARCH_USE
from mzpilot.models.panel.locked import LockedPanel, Scoring
from mzpilot.models.panel.metrics import Estimate
from mzpilot.models.panel.options import Calibration, Choices, Options
from mzpilot.models.panel.validation import Validation, validate
from mzpilot.reports import panel_text as text

if TYPE_CHECKING:
    from mzpilot.models.panel.discovery import Discovery

_SUMMARY_VERSION = 1
_DASK_TIMEOUT_S = 10
_VALIDATION_FILES = (".html", ".json", ".scores.tsv")


@dataclass(frozen=True)
class CohortFiles:
    path: Path  # a table, or the folder of an experiment or a simulated cohort
    sheet: Path | None = None
    covariates: Sequence[str] = ()

    @property
    def table(self) -> Path:
        if not self.path.is_dir():
            return self.path
        found = [
            each for each in (self.path / "cohort.tsv", self.path / "truth/cohort.tsv") if each.is_file()
        ]
        if not found:
            raise UserError(f"{self.path} is a folder with no cohort.tsv. Name a cohort table.")
        return found[0]

    def read(self, on_note: Note) -> Cohort:
        if self.path.name.lower().endswith((".mzml", ".mzml.gz")):
            raise UserError(
                f"{self.path} is a run, and not a table of areas. To integrate and score runs, give them "
                "and their pools to `mzpilot run` with --panel."
            )
        if self.table != self.path:
            on_note(f"Reading {self.table}.")
        return read_cohort(self.table, self.sheet, self.covariates)


def _beside(out: Path, suffix: str, *others: str) -> list[Path]:
    if out.suffix.lower() != suffix:
        raise UserError(f"-o {out} must name a file that ends in {suffix}.")
    return [out, *(out.with_name(out.stem + other) for other in others)]


def _intervals(figures: Mapping[str, Estimate]) -> dict[str, dict[str, float]]:
    return {name.lower().replace(" ", "_"): estimate._asdict() for name, estimate in figures.items()}


def _write_summary(path: Path, **entries: object) -> None:
    content = msgspec.json.encode({"version": _SUMMARY_VERSION, "use": RESEARCH_USE, **entries})
    write_bytes(path, msgspec.json.format(content) + b"\n")


def _warned(warnings: Sequence[str]) -> list[str]:
    return [*(f"Warning: {each}" for each in warnings), RESEARCH_USE]


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if not address:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise UserError("--dask needs Dask. Install it with: pip install 'mzpilot[dask]'") from None
    import joblib

    try:
        client = Client(address, timeout=_DASK_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot reach a Dask scheduler at {address} ({error}). Check the address.") from None
    with client, joblib.parallel_config(backend="dask"):
        yield


def discover_panel(
    files: CohortFiles,
    choices: Choices,
    options: Options,
    out: Path,
    jobs: int | None = None,
    dask_address: str | None = None,
    on_progress: Progress = no_progress,
    on_note: Note = no_note,
) -> tuple["Discovery", list[str]]:
    """Lock a panel in `out`, with its page and tables beside it. The same call resumes a search cut short."""
    outputs = _beside(out, ".onnx", ".html", ".json", ".proteins.tsv", ".top-panels.tsv")
    protect_inputs(outputs, [files.table, files.sheet])
    if jobs is not None and not 1 <= jobs <= 1024:
        raise UserError(f"--jobs is {jobs}. It must be from 1 to 1,024.")
    cohort = files.read(on_note)
    source = Source(files.table.name, sha256=hashlib.sha256(files.table.read_bytes()).hexdigest())

    from mzpilot.models.panel.discovery import discover
    from mzpilot.models.panel.search import Runner
    from mzpilot.reports.panel import write_discovery_page

    with _cluster(dask_address):
        runner = Runner(jobs or -1, out.with_name(f"{out.stem}.search"))
        found = discover(cohort, choices, options, runner, [source], on_progress, on_note)
    _, page, summary, candidates, top_panels = outputs
    found.panel.save(out)
    write_table(text.candidate_table(found), candidates)
    write_table(text.top_panel_table(found), top_panels)
    _write_summary(
        summary,
        method=found.method,
        proteins=found.panel.proteins,
        normalisers=found.panel.normalisers,
        reference_value=found.panel.definition.reference_value,
        nested_auc=_intervals({method: each.auc() for method, each in found.nested.items()}),
        held_out=found.expected and _intervals(found.expected.figures()),
        apparent=_intervals(found.apparent().figures()),
        warnings=found.warnings,
    )
    write_discovery_page(page, found)
    return found, [
        *text.discovery_summary(found),
        *_warned(found.warnings),
        f"Wrote {out}, and {page} with tables beside it.",
        f"Next, on another cohort: mzpilot panel validate {quoted(out)} COHORT",
    ]


def _free_page(panel_path: Path, cohort: Path) -> Path:
    """Named after the cohort, and numbered if need be: a validation never replaces an earlier one."""
    name = cohort.name.partition(".")[0]
    stem = f"{panel_path.stem}.on-{cohort.parent.name if name == 'cohort' else name}"
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    pages = (panel_path.with_name(f"{each}.html") for each in stems)
    return next(page for page in pages if not any(map(Path.exists, _beside(page, *_VALIDATION_FILES))))


def validate_panel(
    panel_path: Path,
    files: CohortFiles,
    case: str | None = None,
    controls: Sequence[str] = (),
    out: Path | None = None,
    calibration: Calibration = "pools",
    prevalence: float | None = None,
    against: Path | None = None,
    on_note: Note = no_note,
) -> tuple[Validation, list[str]]:
    """Try a panel on a cohort with known classes, and write a page, a summary and the scores."""
    panels = [LockedPanel.load(path) for path in (panel_path, against) if path]
    out = out or _free_page(panel_path, files.path.resolve())
    outputs = _beside(out, *_VALIDATION_FILES)
    protect_inputs(outputs, [panel_path, against, files.table, files.sheet, panel_path.with_suffix(".html")])
    cohort = files.read(on_note)
    tried, *rivals = (validate(panel, cohort, case, controls, calibration, prevalence) for panel in panels)
    rival = rivals[0] if rivals else None

    from mzpilot.reports.panel import write_validation_page

    write_validation_page(out, tried, files.table.name, rival)
    _write_summary(
        outputs[1],
        calibration=tried.scoring.calibration,
        samples=len(tried.calls),
        no_calls=int((~tried.is_called).sum()),
        prevalence=tried.prevalence,
        **_intervals(tried.performance.figures()),
        **_intervals({"AUC with no calls": tried.auc_with_no_calls()}),
        **_intervals({"AUC lead": tried.lead_over(rival)[0]} if rival else {}),
        correlations={name: each[0]._asdict() for name, each in tried.correlations().items()},
        warnings=tried.warnings,
    )
    labels = [sample.label for sample in tried.samples]
    write_table(text.calls_table(tried.calls).hstack(pl.DataFrame({"class": labels})), outputs[2])
    return tried, [
        *cohort.notes,
        *text.validation_summary(tried, rival),
        *_warned(tried.warnings),
        f"Wrote {out}, with the figures and scores beside it.",
        f"For new samples: mzpilot panel score {quoted(panel_path)} COHORT -o scores.tsv",
    ]


def score_cohort(
    panel_path: Path,
    files: CohortFiles,
    out: Path | None,
    calibration: Calibration = "pools",
    on_note: Note = no_note,
) -> tuple[Scoring, list[str]]:
    """Give each sample a score and a call, and write them if there is an `out`."""
    protect_inputs([out], [panel_path, files.table, files.sheet])
    panel, cohort = LockedPanel.load(panel_path), files.read(on_note)
    scoring = panel.score(cohort, calibration)
    if not scoring.calls:
        raise UserError(f"{files.table} has only pools, blanks and calibrants. There is no sample to score.")
    lines = [
        *cohort.notes,
        scoring.calibration,
        text.calls_summary(scoring.calls),
        *_warned(scoring.warnings),
    ]
    if out:
        write_table(text.calls_table(scoring.calls), out)
        lines.append(f"Wrote {out}. Its `reason` column explains any no call.")
    return scoring, lines


def write_illustration(out: Path) -> list[str]:
    """Write the published 13-protein lung nodule classifier."""
    from mzpilot.models.panel.published import lung_nodule_panel

    protect_inputs(_beside(out, ".onnx"), [])
    panel = lung_nodule_panel()
    panel.save(out)
    return [
        f"The lung nodule classifier of Li et al. (2013): {', '.join(panel.proteins)}.",
        f"It calls no sample, because {panel.definition.no_call_reason}. {RESEARCH_USE}",
        f"Wrote {out}. For its assay: mzpilot design --panel {quoted(out)} --fasta F -o assay.tsv",
    ]
