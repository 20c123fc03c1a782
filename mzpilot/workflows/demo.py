"""The simulated experiments of `mzpilot demo`: a TMT run, and then an MRM cohort on its hits."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mzpilot.domain.assay import Assay
from mzpilot.domain.cohort import Cohort, Sample
from mzpilot.domain.cohort_findings import CohortFindings
from mzpilot.domain.findings import ExperimentFindings
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.assay import AssaySettings
from mzpilot.domain.settings.cohort import CohortSettings
from mzpilot.domain.settings.daemon import DaemonSettings
from mzpilot.domain.settings.quant import QuantSettings
from mzpilot.domain.settings.search import SearchSettings
from mzpilot.formats.assay import read_assay, write_assay
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.files import write_bytes
from mzpilot.formats.output import write_table
from mzpilot.simulation.cohort import CASE, CohortSpec, SimulatedCohort
from mzpilot.simulation.faults import Fault
from mzpilot.simulation.run import RunSpec, SimulatedRun
from mzpilot.simulation.tables import injection_sheet

COHORT_FOLDER = "cohort"
RUN_NAME = "simulated-tmt10"
_DURATION_MIN = 10.0
SPEED = _DURATION_MIN * 60 / 10  # the run takes 10 s, which is time enough to watch it
_TARGETED_MIN = 20.0
_LOAD_EVERY = 7  # injections
_DISCOVERY = CohortSpec(
    n_cases=100,
    n_controls=100,
    panel_size=3,
    n_stable=3,
    log2_effect=0.9,
    blanks=False,
    duration_min=_TARGETED_MIN,
)
_SPRAY_LOSS = (10, Fault("spray-loss", onset_min=5))


def demo_run(seed: int) -> SimulatedRun:
    return SimulatedRun(RunSpec(seed=seed, kit="tmt10", duration_min=_DURATION_MIN))


def prepare_demo(out: Path, seed: int) -> Settings:
    """Write the FASTA file and sample sheet that a user would bring, into a folder with no experiment."""
    folders = itertools.chain(
        [out], (out.resolve().with_name(f"{out.resolve().name}-{number}") for number in itertools.count(2))
    )
    folder = next(folder for folder in folders if not (folder / "experiment.json").exists())
    run, fasta, samples = demo_run(seed), folder / "simulated.fasta", folder / "simulated-samples.tsv"
    write_fasta(run.proteome, fasta)
    truth = run.protein_truth
    rows = (
        f"{channel}\t{condition}\t{truth.conditions[: at + 1].count(condition)}\n"
        for at, (channel, condition) in enumerate(zip(truth.channels, truth.conditions, strict=True))
    )
    write_bytes(samples, "".join(["channel\tcondition\treplicate\n", *rows]).encode())
    return Settings(
        daemon=DaemonSettings(out=str(folder)),
        search=SearchSettings(fasta=str(fasta)),
        quant=QuantSettings(samples=str(samples)),
        assay=AssaySettings(heavy=True, run_length_min=_TARGETED_MIN),
    )


def compare_with_truth(experiment: ExperimentFindings, seed: int) -> str:
    truth = demo_run(seed).protein_truth
    changed = {name for name, is_changed in zip(truth.names, truth.changed, strict=True) if is_changed}
    listed = experiment.assay.proteins if experiment.assay else []
    return (
        f"These data are simulated. Of the {len(listed)} proteins in the list, "
        f"{len(changed.intersection(listed))} are among the {len(changed)} that the simulator changed."
    )


def _cohort(assay: Assay, seed: int, is_discovery: bool) -> SimulatedCohort:
    third = len({row.protein for row in assay}) // 3
    spec = replace(_DISCOVERY, seed=seed, panel_size=third, n_stable=third)
    small = replace(spec, series=2, n_cases=8, n_controls=8, pool_every=6, blanks=True, drift_min=0.9)
    return SimulatedCohort(spec if is_discovery else replace(small, faults=(_SPRAY_LOSS,)), assay)


def prepare_cohort(folder: Path, seed: int) -> Settings:
    """Lock the TMT run's assay, and a panel discovered on the protein levels of 200 other subjects."""
    from mzpilot.models.panel.discovery import discover
    from mzpilot.models.panel.options import Choices, Options
    from mzpilot.models.panel.search import Runner

    assay, panel, sheet = (folder / f"cohort-{name}" for name in ("assay.tsv", "panel.onnx", "samples.tsv"))
    transitions = read_assay(folder / "assay.tsv")
    write_assay(transitions, assay)
    first = _cohort(transitions, seed, is_discovery=True)
    samples = [Sample(each.name, each.group or "", each.kind, str(each.batch)) for each in first.injections]
    levels = np.log2([first.prepared_amounts(each) for each in first.injections])
    brief = Options(panels=200, top=10, stability_splits=100, folds=0, prevalence=0.5, npv=0.9, seed=seed)
    discover(
        Cohort.of_proteins(samples, first.proteins, levels), Choices(case=CASE), brief, Runner(1)
    ).panel.save(panel)
    write_table(injection_sheet(_cohort(transitions, seed, is_discovery=False)), sheet)
    return Settings(
        daemon=DaemonSettings(out=str(folder / COHORT_FOLDER)),
        quant=QuantSettings(samples=str(sheet)),
        assay=AssaySettings(locked_assay=str(assay), panel=str(panel), run_length_min=_TARGETED_MIN),
        cohort=CohortSettings(drift_notice_injections=3),
    )


def cohort_runs(out: Path, seed: int) -> Iterator[tuple[str, SimulatedRun]]:
    """The injections by name. The operator loads the daemon's list after the first, and then at times."""
    loaded = read_assay(out.parent / "cohort-assay.tsv")
    cohort = _cohort(loaded, seed, is_discovery=False)
    for injection in cohort.injections:
        if injection.number % _LOAD_EVERY == 2:
            loaded = read_assay(out / "assay.tsv")
        yield injection.name, cohort.run(injection, loaded)


def compare_calls_with_truth(cohort: CohortFindings) -> str:
    called = [each for each in cohort.latest if each.score is not None]
    right = sum(each.run.endswith(each.call) for each in called)
    cut = sum(each.truncated for each in called)
    drift_min = max(each.shift_min or 0 for each in cohort.latest)
    return (
        f"These data are simulated. The panel called {right} of {len(called)} samples rightly. The spray "
        f"was made to fail in injection {_SPRAY_LOSS[0]}. Peaks drifted by {drift_min:.1f} min. With the "
        f"list loaded every {_LOAD_EVERY} injections, {cut} of the called samples' peaks were cut."
    )
