"""Targeted runs: real SRM files beside pyOpenMS, a drifting cohort through the daemon, and the demo.

Name parts to run only those: python benchmarks/targeted.py real cohort notice demo
"""

import os
import time
from dataclasses import replace

import numpy as np
import polars as pl
from daemons import Daemon
from figures import DATA, figure, run_parts, seconds_of

from mzpilot.daemon.status import StatusClient
from mzpilot.domain.scan import Chromatogram
from mzpilot.formats.assay import read_assay, write_assay
from mzpilot.formats.mzml import MzmlRun
from mzpilot.formats.output import write_table
from mzpilot.simulation.cohort import CohortSpec, SimulatedCohort
from mzpilot.simulation.tables import cohort_table, injection_sheet
from mzpilot.streaming.playback import send_run
from mzpilot.workflows.targeted.areas import peak_areas

LOAD_EVERY = 24
# The refresh never makes a window narrower than 2 min. Starting there, only following the drift can help.
WINDOW_MIN = 2.0
SPEC = CohortSpec(n_cases=85, n_controls=85, series=2, drift_min=1.2)


def _peer_peaks(traces):
    """pyOpenMS's tallest peak in each trace: Q1, Q3, apex, area, and lead over the next and the median."""
    import pyopenms

    picker, integrator, rows = pyopenms.PeakPickerChromatogram(), pyopenms.PeakIntegrator(), []
    for tool, name, value in ((picker, "gauss_width", 15.0), (integrator, "integration_type", "trapezoid")):
        parameters = tool.getDefaults()
        parameters.setValue(name, value)
        tool.setParameters(parameters)
    for trace in traces:
        raw, picked = pyopenms.MSChromatogram(), pyopenms.MSChromatogram()
        raw.set_peaks((trace.rt_min * 60, trace.intensity))
        picker.pickChromatogram(raw, picked)
        apexes_s, heights = picked.get_peaks()
        found = None, None, 0.0, 0.0
        if len(heights):
            top, arrays = (
                int(heights.argmax()),
                {each.getName(): each for each in picked.getFloatDataArrays()},
            )
            area = integrator.integratePeak(raw, arrays["leftWidth"][top], arrays["rightWidth"][top]).area
            lead = heights[top] / np.delete(heights, top).max(initial=1e-9)
            found = apexes_s[top] / 60, area, lead, heights[top] / max(np.median(trace.intensity), 1)
        rows.append((trace.header.precursor_mz, trace.header.product_mz, *found))
    names = "precursor_mz", "product_mz", "peer_min", "peer_area", "lead", "prominence"
    return pl.DataFrame(rows, dict.fromkeys(names, float), orient="row").with_columns(
        pl.col(names[:2]).round(6)
    )


def _timed(work):
    def once():
        started_s = time.process_time()
        return work(), time.process_time() - started_s

    return min((once() for _ in range(3)), key=lambda pair: pair[1])


def real(folder):
    paths = sorted((DATA / "runs/targeted").glob("srm_*.mzML.gz"))
    whole_s = seconds_of("run", *paths, "--out", folder, "--no-dashboard")
    clear, with_peaks, own_s, peer_s = [], 0, 0.0, 0.0
    print(
        "| File | Traces | With an area | Of those, `weak` | Clear | Apexes within 3 s | Area correlation |"
    )
    for path in paths:
        run = MzmlRun(path)
        traces = [item for item in run if isinstance(item, Chromatogram) and item.header.kind == "srm"]
        peer, seconds = _timed(lambda traces=traces: _peer_peaks(traces))
        own_s, peer_s = own_s + _timed(lambda traces=traces: peak_areas(traces))[1], peer_s + seconds
        ours = pl.read_csv(
            folder / run.name / "peaks.tsv",
            separator="\t",
            schema_overrides={"area": float, "rt_min": float, "flags": str},
        )
        # Clear by the peer alone: it stands far above all else, at one time in all the precursor's traces.
        apexes = pl.col("peer_min")
        is_clear = (
            (pl.col("lead") >= 3)
            & (pl.col("prominence") >= 20)
            & (apexes.max() - apexes.min() <= 0.1).over("precursor_mz")
        )
        both = peer.filter(is_clear).join(ours, ["precursor_mz", "product_mz"], "left")
        both = both.with_columns(
            off_s=(60 * (pl.col("rt_min") - apexes).abs()).fill_null(np.inf), area=pl.col("area").fill_null(0)
        )
        clear.append(both.select("off_s", "area", "peer_area"))
        with_peaks += bool(ours["area"].count())
        correlation = f"{both.select(pl.corr('area', 'peer_area')).item():.4f}" if len(both) > 2 else ""
        weak = ours.filter(pl.col("area") > 0)["flags"].str.contains("weak").sum()
        counts = len(ours), ours["area"].count(), weak, len(both), (both["off_s"] <= 3).sum()
        print("|", " | ".join(map(str, (run.name, *counts, correlation))), "|")
    clear = pl.concat(clear)
    figure("SRM files that give peaks", "all", f"{with_peaks} of {len(paths)}", "", with_peaks == len(paths))
    near = (clear["off_s"] <= 3).mean()
    measured = f"{near:.1%} of {len(clear)} within 3 s, median {clear['off_s'].median():.2f} s"
    figure("Apexes of clear peaks", "match pyOpenMS", measured, "", near >= 0.99)
    plain, logged = clear.select(
        pl.corr("area", "peer_area"), log=pl.corr(pl.col("area").log1p(), pl.col("peer_area").log1p())
    ).row(0)
    figure("Correlation of their areas", "over 0.99", f"{plain:.4f} ({logged:.4f} in logs)", "", plain > 0.99)
    figure(
        "Picking and integrating all five",
        "twice the peer's speed",
        f"{own_s * 1000:.0f} ms of CPU",
        f"pyOpenMS {peer_s * 1000:.0f} ms",
        2 * own_s <= peer_s,
    )
    figure("`mzpilot run` on all five", "", f"{whole_s:.1f} s")


def _prepared(folder):
    """The cohort, and the daemon's flags. The panel is discovered on other subjects."""
    assay = tuple(replace(row, window_min=WINDOW_MIN) for row in SimulatedCohort(SPEC).assay)
    cohort, first = SimulatedCohort(SPEC, assay), SimulatedCohort(replace(SPEC, series=1), assay)
    write_assay(assay, folder / "assay.tsv")
    write_table(injection_sheet(cohort), folder / "samples.tsv")
    levels = np.log2([np.maximum(first.prepared_amounts(each), 1e-9) for each in first.injections])
    write_table(cohort_table(first, levels), folder / "discovery.tsv")
    brief = "--panels", 2000, "--stability-splits", 200, "--folds", 0
    seconds_of(
        "panel", "discover", folder / "discovery.tsv", "--case", "case", *brief, "-o", folder / "panel.onnx"
    )
    return cohort, (
        "--assay",
        folder / "assay.tsv",
        "--samples",
        folder / "samples.tsv",
        "--panel",
        folder / "panel.onnx",
    )


def _acquired(cohort, injection, assay):
    run = cohort.run(injection, assay)
    return list(run), [trace.in_window for trace in run.trace_truth]


def _inject(daemon, client, injection, traces):
    """The status once it is finished, and the seconds from its first trace to its score and to then."""
    started_s, scored_s = time.perf_counter(), None
    send_run(injection.name, traces, address=daemon.address, simulated=True)
    while True:
        status = client.require(60)
        if scored_s is None and status.cohort and status.cohort.of_run(injection.name):
            scored_s = time.perf_counter() - started_s
        if status.runs[-1].state == "finished" and scored_s:
            return status, scored_s, time.perf_counter() - started_s
        time.sleep(0.02)


def cohort(folder):
    simulated, flags = _prepared(folder)
    inside, versions, seconds, megabytes = [], [], [], []
    with Daemon(folder / "out", *flags) as daemon, StatusClient(daemon.address) as client:
        status = daemon.wait_for(lambda status: status.experiment.assay)
        for injection in simulated.injections:
            if injection.number % LOAD_EVERY == 1:
                loaded, version = read_assay(folder / "out/assay.tsv"), status.experiment.assay.version
            traces, in_window = _acquired(simulated, injection, loaded)
            status, *times = _inject(daemon, client, injection, traces)
            inside += in_window
            versions.append(version)
            seconds.append(times)
            megabytes.append(daemon.processes()[1].memory_info().rss / 1024**2)
        cpu_s = sum(sum(process.cpu_times()[:2]) for process in daemon.processes())
    count, (scored_s, finished_s) = len(versions), np.array(seconds).T
    fixed = 1 - np.mean(
        [_acquired(simulated, each, simulated.assay)[1] for each in simulated.injections[2::5]]
    )
    figure("Peaks that drift out of fixed windows", "a fifth or more", f"{fixed:.1%}", "", fixed >= 0.2)
    share = np.mean(inside)
    figure(
        f"Peaks inside, with the list loaded every {LOAD_EVERY} of {count}",
        "99.5%",
        f"{share:.2%}",
        "",
        share >= 0.995,
    )
    table = pl.read_csv(folder / "out/injections.tsv", separator="\t", infer_schema_length=None)
    right = (table["method_version"] == pl.Series(versions)).sum()
    figure(
        "Injections that record the version that they used", "all", f"{right} of {count}", "", right == count
    )
    measured = f"median {np.median(scored_s):.2f} s, worst {scored_s.max():.2f} s"
    figure("From a run's arrival to its score", "under 2 s", measured, "", scored_s.max() < 2)
    early, late = np.median(finished_s[25:50]), np.median(finished_s[-25:])
    measured = f"{early:.2f} s at injections 26-50, {late:.2f} s at 176-200, worst {finished_s.max():.2f} s"
    figure("To all tables, reports and the new list", "", measured)
    figure("The daemon's CPU time", "", f"{cpu_s / count:.2f} s an injection")
    figure(
        "The worker's memory",
        "",
        f"{megabytes[49]:.0f} MB after 50 injections, {megabytes[-1]:.0f} MB after {count}",
    )
    samples = table.filter(type="sample")
    verdicts = dict(table["verdict"].value_counts(sort=True).iter_rows())
    figure("Samples with a call", "", f"{samples['score'].count()} of {len(samples)}; verdicts {verdicts}")


def notice(folder):
    """The operator never loads the list."""
    simulated, flags = _prepared(folder)
    warned = None
    with Daemon(folder / "out", *flags) as daemon, StatusClient(daemon.address) as client:
        for injection in simulated.injections:
            traces, in_window = _acquired(simulated, injection, simulated.assay)
            if not all(in_window):
                break
            status, *_ = _inject(daemon, client, injection, traces)
            if not warned and any(alert.code == "drift" for alert in status.all_alerts()):
                warned = injection.number
    measured = f"at injection {warned}; the first peak leaves at {injection.number}"
    figure("Alert if the list is never loaded", "before a peak leaves", measured, "", bool(warned))


def _demo_seconds(folder):
    before_s = sum(os.times()[2:4])
    return seconds_of("demo", "--out", folder / "demo"), sum(os.times()[2:4]) - before_s


def demo(folder):
    os.environ["MZPILOT_CACHE"] = str(folder / "cache")
    (cold_s, cold_cpu_s), (warm_s, warm_cpu_s) = (_demo_seconds(folder) for _ in range(2))
    figure(
        "`mzpilot demo`, both halves",
        "under 45 s",
        f"{cold_s:.0f} s ({cold_cpu_s:.0f} s of CPU) with compiling, {warm_s:.0f} s ({warm_cpu_s:.0f}) later",
        "",
        cold_s < 45,
    )


if __name__ == "__main__":
    run_parts(real, cohort, notice, demo)
