"""Protein quantification against its targets.

Name parts to run only those: sampler, speed, fractions, real, simulated.
The sampler needs NumPyro, in this environment or in that of the Python named by MZPILOT_SAMPLER_PYTHON.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("POLARS_MAX_THREADS", "1")

import numpy as np
import polars as pl
import quantification_sets as sets
import quantification_simulated as simulation
from figures import DATA, figure, run_command, run_parts

from mzpilot.chemistry.kits import KITS
from mzpilot.domain.settings.quant import QuantSettings
from mzpilot.workflows.quantify_files import quantify_files

TEST_SEEDS = (101, 201, 301, 401)  # the defaults were chosen on seed 1


def sampler(scratch):
    channels = ["126", "127N", "129N", "131N"]
    psms = next(sets.plexes(DATA, "yeast_boundary")).psms.select("protein", "peptide", "ssn", *channels)
    psms = psms.filter(pl.col("protein").is_in(psms["protein"].unique().sort()[:300].implode()))
    psms = psms.with_columns(pl.col(channels).clip(1)).with_columns(ssn=pl.sum_horizontal(channels))
    psms.write_csv(scratch / "psms.tsv", separator="\t")
    settings, seconds = QuantSettings(model="paper", normalize=False), []
    for _ in range(3):
        start = time.process_time()
        ours = quantify_files([scratch / "psms.tsv"], settings).proteins
        seconds.append(time.process_time() - start)
    logs, protein = (
        np.log2(psms.select(channels).to_numpy()),
        psms["protein"].rank("dense").to_numpy().astype(int) - 1,
    )
    x = psms["ssn"].to_numpy() / np.quantile(psms["ssn"], 0.99)
    np.savez(
        scratch / "in.npz",
        cell=(3 * protein[:, None] + np.arange(3)).ravel(),
        x=x.repeat(3),
        y=(logs[:, 1:] - logs[:, :1]).ravel(),
    )
    python, script = (
        os.environ.get("MZPILOT_SAMPLER_PYTHON", sys.executable),
        Path(__file__).with_name("quantification_sampler.py"),
    )
    if subprocess.run([python, script, scratch / "in.npz", scratch / "out.npz"]).returncode:
        return figure("The paper's model against NumPyro", "agrees", "not run: no NumPyro", is_met=False)
    peer = np.load(scratch / "out.npz")
    draws, width = peer["change"], ours["upper95"] - ours["lower95"]
    gap = np.abs(ours["log2_fold_change"].to_numpy() - draws.mean(axis=0)) / ours["sd"].to_numpy()
    figure(
        f"Means against NumPyro, {len(ours)} cells, in SD: median, largest",
        "agrees",
        f"{np.median(gap):.3f}, {gap.max():.2f}",
        is_met=np.median(gap) < 0.1,
    )
    for level, ours_width in ((0.95, width), (0.8, ours["upper80"] - ours["lower80"])):
        ratio = ours_width.to_numpy() / np.ptp(
            np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0), axis=0
        )
        low, middle, high = np.quantile(ratio, [0.05, 0.5, 0.95])
        figure(
            f"Width of {level:.0%} intervals over NumPyro's: median (5-95%)",
            "agrees",
            f"{middle:.3f} ({low:.2f}-{high:.2f})",
            is_met=abs(middle - 1) < 0.05,
        )
    times = peer["seconds"] / min(seconds)
    figure(
        "Faster than NumPyro, by CPU time",
        ">= 100 times",
        f"{times:.0f} ({min(seconds):.3f} s, {peer['seconds']:.0f} s)",
        is_met=times >= 100,
    )


def large_table(count: int, path: Path) -> None:
    """18 channels and 12 PSMs a protein. All proteins vary between channels, which is the most work."""
    rng, channels = np.random.default_rng(0), KITS["tmtpro18"].channels
    protein = (count // 12 * rng.random(count) ** 2).astype(int)
    amounts = np.exp(0.4 * rng.standard_normal((count // 12, len(channels))))[protein]
    background = rng.beta(1.5, 6, (count, 1))
    signal = (
        rng.poisson(3 * rng.lognormal(4.5, 1, (count, 1)) * ((1 - background) * amounts + background)) / 3
    )
    peptide = pl.Series(rng.integers(0, 26**4, count)).map_elements(
        lambda at: "".join(chr(65 + at // 26**k % 26) for k in range(4)) + "K", pl.String
    )
    table = pl.DataFrame(signal.round(2), list(channels), orient="row")
    table.with_columns(
        protein=pl.format("P{}", pl.Series(protein)), peptide=peptide, ssn=signal.sum(axis=1).round(1)
    ).write_csv(path, separator="\t")


def speed(scratch):
    path = scratch / "large.tsv"
    for count in (1_000, 100_000, 1_000_000):
        large_table(count, path)
        is_target = count == 100_000
        for model in ("background", "paper") if is_target else ("background",):
            start, cpu = time.perf_counter(), time.process_time()
            quantify_files([path], QuantSettings(model=model))
            wall, cpu = time.perf_counter() - start, time.process_time() - cpu
            figure(
                f"{count:,} PSMs of 18 channels, {model} model, file to table",
                "< 3 s" * is_target,
                f"{wall:.2f} s ({cpu:.2f} s CPU)",
                is_met=wall < 3 or not is_target,
            )
        if count <= 100_000:
            start, cpu = time.perf_counter(), sum(os.times()[2:4])
            run_command("quantify", path, "-o", scratch / "proteins.tsv")
            wall, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - cpu
            figure(
                "  the command, with start-up and the MSstatsTMT table", "", f"{wall:.2f} s ({cpu:.2f} s CPU)"
            )


def fractions(scratch):
    rows, unmatched, difference = simulation.streamed_against_joined(scratch)
    measured = f"{rows} rows, {unmatched} unmatched, largest difference {difference:.5f} log2"
    figure(
        "Twelve fractions streamed, against their joined tables",
        "the same",
        measured,
        is_met=not unmatched and difference < 0.01,
    )


def _accuracy(name, table, paper, is_compressed):
    own = sets.scores(table)
    gain = 1 - own["error"] / own["error_summed"]
    peers = f"summed {own['error_summed']:.3f}, paper {sets.scores(paper)['error']:.3f}"
    measured = f"{own['error']:.3f}, {gain:.0%} less ({peers}; {own['changed']} cases)"
    figure(
        f"{name}: median log2 error",
        "a third less" if is_compressed else "no worse",
        measured,
        is_met=gain >= is_compressed / 3,
    )
    figure(
        "  95% intervals cover: all cases, changed ones",
        "",
        f"{own['coverage']:.1%}, {own['coverage_changed']:.1%} (paper {sets.scores(paper)['coverage']:.1%})",
    )


def _detection(name, table):
    own = sets.scores(table)
    has_room = 1.4 * own["tp_t"] <= own["changed"]
    is_met = own["tp"] >= 1.4 * own["tp_t"] and own["tp"] > own["tp_moderated"]
    measured = f"{own['tp']} of {own['changed']} (t {own['tp_t']}, moderated t {own['tp_moderated']})"
    figure(
        f"  {name}true positives at 1% FPR",
        "1.4 t, > mod. t" if has_room else "no room",
        measured,
        is_met=is_met or not has_room,
    )
    if not name:
        share = own["false_calls"] / max(own["calls"], 1)
        figure(
            "  unchanged among calls at q < 0.05",
            "about 5%",
            f"{share:.1%} ({own['false_calls']} of {own['calls']})",
            is_met=share < 0.06,
        )


def real(scratch):
    for name in sets.SETS:
        table, paper = sets.cases(DATA, name, scratch), sets.cases(DATA, name, scratch, model="paper")
        is_compressed = name in ("yeast_boundary", "yeast_human_phospho")
        _accuracy(name, table, paper, is_compressed)
        if name not in ("yeast_hela", "yeast_batches"):  # neither has cases that are truly unchanged
            _detection("", table)
        for fold in (1.25, 1.5, 2, 4, 32, 100) if name == "yeast_boundary" else ():
            _detection(
                f"{fold}-fold: ",
                table.filter((pl.col("truth") == 0) | ((pl.col("truth") - np.log2(fold)).abs() < 1e-6)),
            )
        for condition in table["condition"].unique().sort() if name == "ecoli_human" else ():
            _detection(f"{condition}: ", table.filter(condition=condition))
        for run in table["plex"].unique().sort() if name == "yeast_hela" else ():
            _accuracy(f"{name} {run}", table.filter(plex=run), paper.filter(plex=run), run == "ms2")
        if name in sets.SETS[:3]:
            unseen = ~pl.col("protein").map_elements(sets.is_development, pl.Boolean)
            unseen &= (pl.col("plex") == "ms2") | (name != "yeast_hela")
            _accuracy(f"{name}, held-out proteins", table.filter(unseen), paper.filter(unseen), True)


def simulated(scratch):
    graded = {}
    for seed in TEST_SEEDS:
        for name, specs in simulation.experiments(seed).items():
            graded.setdefault(name, []).append(
                simulation.graded(specs, list(map(simulation.evidence_of, specs)))
            )
    for name, tables in graded.items():
        own = simulation.calibration(pl.concat(tables))
        detail = f"changed {own['coverage_changed']:.1%}; 80% intervals {own['coverage80']:.1%}"
        measured = f"{own['coverage']:.1%} of {own['cases']} ({detail})"
        figure(
            f"Simulated {name}: 95% intervals cover",
            "92-98%",
            measured,
            is_met=0.92 <= own["coverage"] <= 0.98,
        )
        share = own["false_calls"] / own["calls"]
        figure(
            "  unchanged among calls at q < 0.05",
            "about 5%",
            f"{share:.1%} ({own['false_calls']} of {own['calls']}; {own['changed']} changed)",
            is_met=share < 0.06,
        )
        figure("  median log2 error", "", f"{own['error']:.3f} (as measured {own['error_as_measured']:.3f})")


if __name__ == "__main__":
    if not DATA.is_dir():
        figure("sampler, real", "", "not run: set MZPILOT_DATA", is_met=False)
    run_parts(speed, fractions, simulated, *((sampler, real) if DATA.is_dir() else ()))
