"""The simulated experiment of `mzpilot demo`."""

import itertools
from pathlib import Path

from mzpilot.domain.findings import ExperimentFindings
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.daemon import DaemonSettings
from mzpilot.domain.settings.quant import QuantSettings
from mzpilot.domain.settings.search import SearchSettings
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.files import write_bytes
from mzpilot.simulation.run import RunSpec, SimulatedRun

RUN_NAME = "simulated-tmt10"
_DURATION_MIN = 10.0
SPEED = _DURATION_MIN * 60 / 20  # the run takes 20 s, which is time enough to watch it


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
    )


def compare_with_truth(experiment: ExperimentFindings, seed: int) -> str:
    truth = demo_run(seed).protein_truth
    changed = {name for name, is_changed in zip(truth.names, truth.changed, strict=True) if is_changed}
    listed = experiment.assay.proteins if experiment.assay else []
    return (
        f"These data are simulated. Of the {len(listed)} proteins in the list, "
        f"{len(changed.intersection(listed))} are among the {len(changed)} that the simulator changed."
    )
