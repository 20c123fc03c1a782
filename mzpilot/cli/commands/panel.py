"""`panel discover`, `validate`, `score` and `example`: panels of protein markers."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from mzpilot.cli.terminal import note, progress, say
from mzpilot.models.panel.options import Calibration, Choices, Options

Panel = Annotated[Path, Parameter(help="A file from `mzpilot panel discover`.")]
Table = Annotated[
    Path,
    Parameter(help="A protein- or transition-level table, a Skyline or MSstats report, or a run's folder."),
]
Sheet = Annotated[
    Path | None, Parameter(help="A sheet with each sample's class, and perhaps subject, batch and type.")
]
Covariates = Annotated[
    tuple[str, ...], Parameter(help="A column of numbers that is not a protein; repeat for more.")
]
Calibrate = Annotated[
    Calibration,
    Parameter(
        help="How to reach discovery's scale: through its pooled standard, by this cohort's medians, or not."
    ),
]
_OUT = ["--out", "-o"]


def register(app: App) -> None:
    panel = App(name="panel", help="Find, test and apply a locked panel of markers. For research use only.")
    for command in (discover, validate, score, example):
        panel.command(command)
    app.command(panel)


def discover(
    cohort: Table,
    /,
    *,
    choices: Annotated[Choices, Parameter(name="*", group="Samples and proteins")],
    out: Annotated[Path, Parameter(name=_OUT, help="The panel to write, ending in .onnx.")],
    samples: Sheet = None,
    covariate: Covariates = (),
    options: Annotated[Options | None, Parameter(name="*", group="Procedure")] = None,
    jobs: Annotated[int | None, Parameter(help="How many cores to use; by default all.")] = None,
    dask: Annotated[str | None, Parameter(help="The address of a Dask scheduler, to search on.")] = None,
) -> None:
    """Find a panel in a case-control cohort, cross-validate the whole procedure beside L1, and lock it.

    A search that was cut short resumes when the same command is given again.
    """
    from mzpilot.workflows.panel import CohortFiles, discover_panel

    files = CohortFiles(cohort, samples, covariate)
    with progress("Searching panels") as advance:
        _, lines = discover_panel(files, choices, options or Options(), out, jobs, dask, advance, note)
    say("\n".join(lines))


def validate(
    panel: Panel,
    cohort: Table,
    /,
    *,
    case: Annotated[str | None, Parameter(help="The class of the cases; by default the panel's.")] = None,
    control: Annotated[
        tuple[str, ...], Parameter(help="The class of the controls, if there are over two.")
    ] = (),
    out: Annotated[
        Path | None, Parameter(name=_OUT, help="The page to write; by default beside the panel.")
    ] = None,
    samples: Sheet = None,
    covariate: Covariates = (),
    calibrate: Calibrate = "pools",
    prevalence: Annotated[float | None, Parameter(help="For NPV and PPV; by default the panel's.")] = None,
    against: Annotated[Path | None, Parameter(help="A second panel, to compare on the same samples.")] = None,
) -> None:
    """Try a locked panel, unchanged, on another cohort whose classes are known."""
    from mzpilot.workflows.panel import CohortFiles, validate_panel

    files = CohortFiles(cohort, samples, covariate)
    with progress("Validating"):
        _, lines = validate_panel(panel, files, case, control, out, calibrate, prevalence, against, note)
    say("\n".join(lines))


def score(
    panel: Panel,
    cohort: Table,
    /,
    *,
    out: Annotated[Path, Parameter(name=_OUT, help="The table of scores to write.")],
    samples: Sheet = None,
    covariate: Covariates = (),
    calibrate: Calibrate = "pools",
) -> None:
    """Give each sample a score and a call, or the reason why it gets none."""
    from mzpilot.workflows.panel import CohortFiles, score_cohort

    with progress("Scoring"):
        _, lines = score_cohort(panel, CohortFiles(cohort, samples, covariate), out, calibrate, note)
    say("\n".join(lines))


def example(
    *, out: Annotated[Path, Parameter(name=_OUT, help="The panel to write, ending in .onnx.")]
) -> None:
    """Write the published 13-protein lung nodule classifier: an illustration, which calls no sample."""
    from mzpilot.workflows.panel import write_illustration

    say("\n".join(write_illustration(out)))
