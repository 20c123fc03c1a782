"""Assay design on the human proteome: published transitions, speed, packing, windows and refresh."""

import csv
import os
import random
import resource
import socket
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from figures import DATA, HUMAN_FASTA, command, figure, seconds_of

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.observations import Observations, Sighting
from mzpilot.domain.settings.assay import AssaySettings
from mzpilot.formats.fasta import read_fasta
from mzpilot.transitions.candidates import CandidateFinder, Models
from mzpilot.transitions.design import Designer
from mzpilot.transitions.evidence import Knowledge
from mzpilot.transitions.targets import Pin, Target, find_targets

# Li et al. 2013, Sci Transl Med 5:207ra142, Table 3.
TABLE_3 = """TVLWPNGLSLDIPAGR_855.00_400.20 LTLLAPLNSVFK_658.40_804.50 AVGLAGTFR_446.26_721.40
LDTLAQEVALLK_657.39_330.20 GFLLLASLR_495.31_559.40 ALQASALK_401.25_617.40 TWNDPSVQQDIK_715.85_260.20
ALPGTPVASSQPR_640.85_841.50 LGGPEAGLGEYLFER_804.40_913.40 VEIFYR_413.73_598.30 QITVNDLPVGR_606.30_428.30
NSLFEYQK_514.76_714.30 IIIQESALDYR_660.86_338.20"""
PUBLISHED = TABLE_3.split()
LIMIT = 136  # 10 points across 30 s, at 20 ms and a pause of 2


def published(proteome):
    def matched(wanted, transitions):
        designer = Designer(proteome, AssaySettings(transitions=transitions))
        assay = designer.design(find_targets(wanted, proteome)).assay
        errors = [
            min(
                max(abs(row.precursor_mz - pin.mz[0]), abs(row.product_mz - pin.mz[1]))
                for row in assay
                if row.peptide == pin.peptide
            )
            for pin in map(Pin.parse, PUBLISHED)
        ]
        return sum(error <= 0.05 for error in errors), assay

    pinned, assay = matched(PUBLISHED, 4)
    figure("Published transitions within 0.05 m/z, pinned as printed", 13, pinned, is_met=pinned == 13)
    bare = [text.split("_")[0] for text in PUBLISHED]
    counts = [matched(bare, transitions)[0] for transitions in (4, 6, 60)]
    figure("The same, only peptides pinned: among 4, 6 and all ions", 13, counts, is_met=counts[1] == 13)
    evidence = next(row.evidence for row in assay if row.peptide.sequence == "QITVNDLPVGR")
    is_flagged = all(word in evidence for word in ("shared", "PRDX1", "PRDX2"))
    figure("QITVNDLPVGR flagged as shared by PRDX1 and PRDX2", "yes", is_flagged, is_met=is_flagged)


def peak_concurrency(path):
    """Counted from a vendor's file alone."""
    with path.open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    centre, width = (
        np.array([float(row[name]) for row in rows]) for name in ("Retention Time (min)", "RT Window (min)")
    )
    start, stop = centre - width / 2, centre + width / 2
    return max(np.count_nonzero((start <= time + 1e-9) & (time - 1e-9 <= stop)) for time in start)


def assayed_proteins(proteome, count):
    """A seeded draw from the proteins for which MRMAssayDB lists an assay."""
    table = pl.read_csv(DATA / "peptides/assays/mrmassaydb.tsv.gz", separator="\t")
    known = {name.split("|")[1] for name in proteome.names}
    return random.Random(1).sample(sorted(known.intersection(table["protein"])), count)


def speed(proteome, folder):
    os.environ["MZPILOT_CACHE"] = str(folder / "empty cache")
    taken = {}
    for count, repeats in ((371, 4), (3710, 1)):
        targets, output = folder / f"{count}.txt", folder / f"{count}.tsv"
        targets.write_text("\n".join(assayed_proteins(proteome, count)))
        arguments = ("design", "--fasta", HUMAN_FASTA, "--targets", targets, "--heavy", "-o", output)
        cpu_s = sum(os.times()[2:4])
        taken[count] = [seconds_of(*arguments) for _ in range(repeats)]
        cpu_s = (sum(os.times()[2:4]) - cpu_s) / repeats
        memory_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        lists = list(output.with_suffix(".methods").glob("altis*"))
        proteins = pl.read_csv(output, separator="\t")["protein"].n_unique()
        peak = max(map(peak_concurrency, lists))
        print(f"{count}: {np.round(taken[count], 2)} s, {cpu_s:.1f} s of CPU each, {memory_mb:.0f} MB")
        figure(
            f"Proteins kept, of {count:,}",
            "all",
            f"{proteins:,} in {len(lists)} injections",
            "",
            proteins == count,
        )
        figure("Most transitions at once in any vendor file", LIMIT, peak, is_met=peak <= LIMIT)
    cold, warm, large = taken[371][0], statistics.median(taken[371][1:]), taken[3710][0]
    figure("371 proteins, cold", "10 s", f"{cold:.1f} s", is_met=cold < 10)
    figure("371 proteins, warm", "3 s", f"{warm:.1f} s", is_met=warm < 3)
    figure(
        "3,710 proteins", "10 times that", f"{large:.1f} s, {large / warm:.1f} times", "", large <= 10 * warm
    )


def none_dropped(proteome):
    targets = find_targets(assayed_proteins(proteome, 371), proteome)
    design = Designer(proteome, AssaySettings(heavy=True, allow_shared=True)).design(targets)
    kept = len(design.listed)
    figure(
        "Proteins kept with --allow-shared", 371, f"{kept} in {len(design.loads)} injections", "", kept == 371
    )


def top_ranked_that_fit(assay):
    """How many proteins fit in one injection: up to the first that does not, or passing over such."""
    by_protein = defaultdict(list)
    for row in assay:
        by_protein[row.protein].append(row)
    load, taken, in_order = np.zeros(30_000, int), 0, None
    for rows in by_protein.values():
        trial = load.copy()
        for row in rows:
            start, stop = (round(100 * (row.rt_min + side * row.window_min / 2)) for side in (-1, 1))
            trial[max(start, 0) : stop + 1] += 1
        if trial.max() <= LIMIT:
            load, taken = trial, taken + 1
        elif in_order is None:
            in_order = taken
    return in_order or taken, taken


def measured_run(name, split=None):
    """A public retention set as one run of 60 min."""
    table = pl.read_csv(DATA / "retention" / name, separator="\t")
    low, high = table["rt"].quantile(0.005), table["rt"].quantile(0.995)
    table = table.with_columns(rt=5 + 48 * (pl.col("rt") - low) / (high - low)).filter(
        pl.col("rt").is_between(1, 59)
    )
    table = table.filter(split=split) if split else table
    return {str(Peptide.parse(text)): rt for text, rt in table.select("peptide", "rt").iter_rows()}


def knowledge_of(times):
    return Knowledge([Observations("run", tuple(Sighting(text, rt_min=rt) for text, rt in times.items()))])


def packing(proteome):
    targets = find_targets(assayed_proteins(proteome, 371), proteome)
    settings = AssaySettings(heavy=True)
    for name, knowledge in (
        ("predicted", None),
        ("measured", knowledge_of(measured_run("panhuman_irt.tsv.gz"))),
    ):
        plain = Designer(proteome, settings).design(targets, knowledge, allow_swaps=False)
        limited = Designer(proteome, msgspec.structs.replace(settings, max_injections=1))
        fitted, most = (limited.design(targets, knowledge, any_order=each) for each in (False, True))
        in_order, passing_over = top_ranked_that_fit(plain.assay)
        for rule, baseline, listed in (
            ("in list order", in_order, len(fitted.listed)),
            ("passing over misfits", passing_over, len(fitted.listed)),
            ("passing over misfits; ours with --any-order", passing_over, len(most.listed)),
        ):
            gain = listed / baseline - 1
            label = f"Proteins in one injection, {name} times; top-ranked peptides {rule}"
            figure(label, "+25%", f"{listed} ({gain:+.0%})", baseline, gain >= 0.25)
        print(fitted.swaps.summary(fitted.count()), fitted.summary()[2])
        kept = [sum(not plan.left_out for plan in each.proteins[:50]) for each in (fitted, most)]
        print(f"Of the list's first 50 proteins, {kept[0]} are kept, or {kept[1]} with --any-order.")
        whole = Designer(proteome, settings).design(targets, knowledge)
        print(f"All proteins: {len(whole.loads)} injections, or {len(plain.loads)} without swaps.")


def windows(proteome):
    """Calibrate on some of a real set's peptides, and count the test peptides that the windows hold."""
    for name in ("yeast_minutes.tsv.gz", "proteometools_irt.tsv.gz", "rpe1_irt.tsv.gz"):
        anchors, test = list(measured_run(name, "train").items()), measured_run(name, "test")
        targets = [Target((), Pin(Peptide.parse(text), 2, protein=text)) for text in list(test)[:500]]
        designer = Designer(proteome, AssaySettings(transitions=1))
        for count in (12, 1000):
            known = knowledge_of(dict(random.Random(1).sample(anchors, count)))
            assay = designer.design(targets, known).assay
            held = np.mean([abs(test[row.protein] - row.rt_min) <= row.window_min / 2 for row in assay])
            width = np.median([row.window_min for row in assay])
            print(f"{name}, {count} anchors: {held:.1%} of apexes in windows of {width:.1f} min")


def refresh(proteome, folder):
    from mzpilot.domain.settings import Settings
    from mzpilot.workflows.assays.refresh import AssayKeeper
    from mzpilot.workflows.inputs import Inputs

    targets = find_targets(assayed_proteins(proteome, 371), proteome)
    keeper = AssayKeeper(
        folder / "out", Inputs(Settings(assay=AssaySettings(heavy=True)), proteome, targets=targets)
    )
    keeper.refresh(None, set(), "", False)
    times = random.Random(1).sample(sorted(measured_run("panhuman_irt.tsv.gz").items()), 30_000)
    started_s = time.perf_counter()
    keeper.observe(knowledge_of(dict(times)).runs[0], False)
    state, _ = keeper.refresh(pl.DataFrame(), set(), "", False)
    taken_s = time.perf_counter() - started_s
    print(f"30,000 new peptides to version {state.version} of 371 proteins: {taken_s:.1f} s")


def in_the_daemon(folder):
    """From the moment that the daemon has a real run's last scan until its method file last changes."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    out, targets, runs = folder / "daemon", folder / "found.txt", DATA / "runs/dda"
    fasta, run = runs / "human_small.fasta.gz", runs / "hek293_velos_slice3.mzML.gz"
    seconds_of("search", run, "--fasta", fasta, "-o", folder / "psms.tsv")
    psms = pl.read_csv(folder / "psms.tsv", separator="\t").filter("is_unique", ~pl.col("is_decoy"))
    targets.write_text("\n".join(psms.filter(pl.col("q_value") <= 0.01)["protein"]))
    serve = command("serve", "--out", out, "--fasta", fasta, "--targets", targets, "--listen", address)
    with subprocess.Popen(serve, stdout=subprocess.DEVNULL) as daemon:
        try:
            while not (out / "assay.html").exists() and daemon.poll() is None:
                time.sleep(0.1)
            seconds_of("play", run, "--to", address, "--speed", "max")
            sent_s = time.time()
            time.sleep(12)
        finally:
            seconds_of("stop", "--to", address)
    delay_s = (out / "methods/altis.csv").stat().st_mtime - sent_s
    is_met = delay_s <= 5 and len(list(out.glob("methods/history/*/changes.txt"))) > 1
    figure("From a run's last scan to the method file", "5 s", f"{delay_s:.1f} s", is_met=is_met)


def drawbacks_in_plasma(proteome):
    """How often candidates with a drawback were seen in plasma, in proteins with five or more seen."""
    table = pl.read_csv(DATA / "peptides/response/human_plasma_overmyer2020.tsv.gz", separator="\t")
    rich = table.group_by("protein").len().filter(pl.col("len") >= 5, ~pl.col("protein").str.contains(";"))
    groups = [target.proteins for target in find_targets(rich["protein"].to_list(), proteome)]
    seen, outcomes = set(table["peptide"]), defaultdict(list)
    for candidates in CandidateFinder(proteome, Models(), ()).of(groups):
        for candidate in candidates:
            for drawback in candidate.drawbacks or ("none",):
                outcomes[drawback].append(candidate.peptide.sequence in seen)
    for drawback in ("none", "likely glycosylated", "glycosylation motif", "likely signal peptide"):
        print(f"{drawback}: {np.mean(outcomes[drawback]):.0%} of {len(outcomes[drawback]):,} seen")


if __name__ == "__main__":
    human = read_fasta(HUMAN_FASTA)
    with tempfile.TemporaryDirectory() as scratch:
        speed(human, Path(scratch))
        none_dropped(human)
        published(human)
        packing(human)
        windows(human)
        drawbacks_in_plasma(human)
        refresh(human, Path(scratch))
        in_the_daemon(Path(scratch))
