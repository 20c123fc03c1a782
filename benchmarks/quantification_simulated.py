"""Simulated runs, searched and quantified as the daemon does it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from figures import run_command

from mzpilot.domain.lot import LotSheet
from mzpilot.domain.samples import ChannelSample, SampleSheet
from mzpilot.domain.settings import Settings
from mzpilot.search.engine import SearchEngine
from mzpilot.simulation.run import RunSpec, SimulatedRun
from mzpilot.workflows.analyser import analyse_run
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.quantify import Evidence, quantify
from mzpilot.workflows.records import RunInfo
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.simulate.run import RunFiles, deliver_run

FRACTIONS = 12
BRIDGED = ("bridge", *("control",) * 4, "treated"), ("bridge", "control", *("treated",) * 4)


def experiments(seed):
    """The runs of each experiment."""
    usual = RunSpec(seed=seed, duration_min=10, n_proteins=700)
    plexes = [
        replace(usual, seed=seed + 3, kit="tmt6", plex=at + 1, conditions=each)
        for at, each in enumerate(BRIDGED)
    ]
    return {
        "MS2, 5 against 5": [usual],
        "SPS-MS3, 8 against 8": [replace(usual, seed=seed + 1, mode="sps-ms3", kit="tmtpro16")],
        "MS2, no replicates": [
            replace(usual, seed=seed + 2, kit="tmt6", biological_cv=0, conditions=("control", *"abcde"))
        ],
        "MS2, two plexes and a bridge": plexes,
    }


def evidence_of(spec: RunSpec) -> Evidence:
    run, settings = SimulatedRun(spec), Settings()
    scans, engine = list(run), SearchEngine(run.proteome, settings.search)
    result = RunResult(
        RunInfo(str(spec.plex)), *analyse_run(lambda: scans, settings, engine), engine, is_final=True
    )
    return Evidence(str(spec.plex), spec.tags, result.evidence(), len(scans))


def graded(specs, evidence, settings=None) -> pl.DataFrame:
    """mzpilot's table, with the planted change as `truth`. It is given the sample sheet and the lot sheet."""
    plexes = {
        str(spec.plex): {
            channel: ChannelSample(
                condition,
                "1" if condition == "bridge" else f"{spec.plex} {channel}",
                is_bridge=condition == "bridge",
            )
            for channel, condition in zip(spec.channels, spec.channel_conditions, strict=True)
        }
        for spec in specs
    }
    run, channels = SimulatedRun(specs[-1]), specs[-1].channels
    lot = {
        tag: dict(zip(channels, row, strict=True))
        for tag, row in zip(channels, run.reporters.lot, strict=True)
    }
    inputs = Inputs(settings or Settings(), samples=SampleSheet(plexes), lot=LotSheet("lot", lot))
    truth = run.protein_truth
    planted = pl.concat(
        pl.DataFrame({"protein": truth.names, "condition": condition, "truth": changes})
        for condition, changes in truth.log2_fold_change.items()
    )
    return quantify(evidence, inputs).changes.join(planted, ["protein", "condition"])


def calibration(table: pl.DataFrame) -> dict[str, float]:
    truth, is_called = pl.col("truth"), pl.col("q_value") < 0.05
    covered = truth.is_between("lower95", "upper95")
    return table.select(
        cases=pl.len(),
        changed=(truth != 0).sum(),
        coverage=covered.mean(),
        coverage_changed=covered.filter(truth != 0).mean(),
        coverage80=truth.is_between("lower80", "upper80").mean(),
        calls=is_called.sum(),
        false_calls=(is_called & (truth == 0)).sum(),
        error_as_measured=(pl.col("log2_as_measured") - truth).filter(truth != 0).abs().median(),
        error=(pl.col("log2_fold_change") - truth).filter(truth != 0).abs().median(),
    ).row(0, named=True)


def streamed_against_joined(scratch: Path) -> tuple[int, int, float]:
    """Rows from the daemon, rows that either table lacks, and the largest difference in log2 change."""
    runs = [RunFiles.at(scratch / f"fraction{number:02}.mzML") for number in range(1, FRACTIONS + 1)]
    for number, files in enumerate(runs, 1):
        spec = RunSpec(seed=7, duration_min=1.5, n_proteins=300, fraction=number, n_fractions=FRACTIONS)
        deliver_run(SimulatedRun(spec), files.mzml)
    sheets = ["--samples", runs[0].beside(".samples.tsv"), "--lot", runs[0].beside(".lot.tsv")]
    live, joined = scratch / "live", scratch / "joined"
    run_command(
        "run",
        *(files.mzml for files in runs),
        "--fasta",
        runs[0].beside(".fasta"),
        "--out",
        live,
        "--no-dashboard",
        *sheets,
    )
    joined.mkdir()
    for name in ("psms.tsv", "scans.tsv"):
        tables = [
            pl.read_csv(live / files.name / name, separator="\t", infer_schema=False).with_columns(
                native_id=files.name + pl.col("native_id")
            )
            for files in reversed(runs)
        ]
        pl.concat(tables, how="diagonal").write_csv(joined / name, separator="\t")
    run_command("quantify", joined, *sheets, "-o", joined / "proteins.tsv")
    one, other = (pl.read_csv(folder / "proteins.tsv", separator="\t") for folder in (live, joined))
    both = one.join(other, ["protein", "condition"])
    difference = np.abs(both["log2_fold_change"] - both["log2_fold_change_right"]).max()
    return len(one), len(one) + len(other) - 2 * len(both), difference
