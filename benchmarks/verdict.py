"""The figures of docs/benchmarks/verdict.md: `python benchmarks/verdict.py [PART ...]`.

The parts are clean, faults, real and speed; by default all. MZPILOT_DATA names the real runs' folder.
"""

import itertools
import subprocess
import sys
from collections import Counter

import numpy as np
from figures import DATA, ERWINIA_FASTA, ERWINIA_RUN, METHYLTHIO, figure, run_parts, wall_and_cpu_s
from verdict_cases import CLEAN, FAULTY, Case, sample_sheet, yeast_hela_scans

from mzpilot.chemistry.kits import KITS
from mzpilot.formats.settings_file import load_settings
from mzpilot.formats.spectra import read_spectra
from mzpilot.reports.run import write_run_report
from mzpilot.search.engine import SearchEngine
from mzpilot.workflows.analyser import RunAnalyser, analyse_run
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.quantify import Evidence, quantify
from mzpilot.workflows.records import Records, RunInfo
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.run_detail import run_detail
from mzpilot.workflows.verdict import run_findings

FIRST_SEED = 101  # thresholds were set on other seeds
MAX_DELAY_S, MAX_DELAY_SCANS, MAX_PSMS = 60, 500, 500
FASTA_FILES = {
    "erwinia": "tmt/erwinia",
    "human": "tmt/human_tmt10_small",
    "mouse": "tmt/mouse_tmt11_ms3",
    "bsa1": "dda/bsa_18mix_sorangium",
    "yeast": "dda/yeast_ups",
    "hek293": "dda/human_small",
}
YEAST_HELA_CHANNELS = ("126", "128C", "129N", "130C", "131N", "131C", "133C", "134N")


def engine_of(inputs):
    return SearchEngine(inputs.proteome, inputs.settings.search) if inputs.proteome else None


def watch(scans, inputs, every_s):
    """The result so far, every so many seconds of instrument time, and at last the finished run's."""
    engine = engine_of(inputs)
    analyser, records, due_min = RunAnalyser(inputs.settings, engine), Records.join([]), 0.0
    for scan in itertools.chain(scans, [None]):
        if scan:
            analyser.add(scan)
        if not scan or (scan.header.rt_min or 0) > due_min:
            due_min = (scan.header.rt_min or 0) + every_s / 60 if scan else 0
            records = Records.join([records, analyser.take_records()])
            yield RunResult(RunInfo("run"), records, analyser.learned, engine, is_final=not scan)


def finished(scans, inputs):
    engine = engine_of(inputs)
    return RunResult(
        RunInfo("run"), *analyse_run(lambda: scans, inputs.settings, engine), engine, is_final=True
    )


def raised(findings):
    return {alert.code for alert in findings.alerts if alert.severity != "note"}


def clean(_):
    alarmed, fine, looks = 0, 0, 0
    for seed, case in enumerate(CLEAN, FIRST_SEED):
        scans, inputs = case.simulate(seed)
        codes = Counter()
        for result in watch(scans, inputs, 10):
            findings = run_findings(result, inputs)
            codes.update({alert.code for alert in findings.alerts} - {"kit-assumed"})
            looks += 1
        print(f"  {case.name}: {findings.verdict}, {dict(codes) or 'no alert'}", flush=True)
        alarmed, fine = alarmed + bool(codes), fine + (findings.verdict == "ok")
    figure(
        f"Clean runs with any alert, in {looks:,} looks", f"0 of {len(CLEAN)}", alarmed, is_met=not alarmed
    )
    figure("Clean runs that end as ok", len(CLEAN), fine, is_met=fine == len(CLEAN))


def first_flag(case, seed):
    """The delay in words, and whether it is within the target."""
    scans, inputs = case.simulate(seed)
    for result in watch(scans, inputs, 5):
        findings, rt_min = run_findings(result, inputs), result.facts["rt_min"]
        if case.onset_min and rt_min[-1] < case.onset_min and raised(findings):
            return f"a false alarm before it: {raised(findings)}", False
        if case.code in raised(findings):
            if case.onset_min is None:
                return f"{findings.identifications.psms} PSMs", findings.identifications.psms <= MAX_PSMS
            delay_s, later = 60 * (rt_min[-1] - case.onset_min), (rt_min >= case.onset_min).sum()
            return f"{delay_s:.0f} s, {later} scans", delay_s <= MAX_DELAY_S or later <= MAX_DELAY_SCANS
    return "never", False


def faults(_):
    in_time = 0
    for seed, case in enumerate(FAULTY, FIRST_SEED + len(CLEAN)):
        delay, is_met = first_flag(case, seed)
        print(f"| {case.name} | `{case.code}` | {delay}{'' if is_met else ' **missed**'} |", flush=True)
        in_time += is_met
    figure(
        "Faults flagged in time", f"{len(FAULTY)} of {len(FAULTY)}", in_time, is_met=in_time == len(FAULTY)
    )


def real_inputs(path):
    fasta = FASTA_FILES.get(path.name.split("_")[0])
    overrides = {
        "fasta": fasta and str(DATA / f"runs/{fasta}.fasta.gz"),
        "fixed_mods": [METHYLTHIO] if path == ERWINIA_RUN else None,
    }
    return Inputs.load(load_settings(None, overrides))


def real(_):
    verdicts = Counter()
    for path in sorted([*DATA.glob("runs/*/*.mzML.gz"), *DATA.glob("runs/*/*.ms2.gz")]):
        scans, inputs = list(read_spectra(path)), real_inputs(path)
        findings = run_findings(finished(scans, inputs), inputs)
        live = {}
        for result in watch(scans, inputs, 20):
            for code in raised(run_findings(result, inputs)):
                live.setdefault(code, []).append(float(result.facts["rt_min"][-1]))
        verdicts[findings.verdict] += 1
        if live or raised(findings):
            print(
                f"  {path.name}: live",
                {code: f"{at[0]:.1f} to {at[-1]:.1f} min" for code, at in live.items()},
            )
            for alert in findings.alerts:
                print(f"    {alert.severity} {alert.code}: {alert.summary()}")
        if path == ERWINIA_RUN:
            offsets = [alert.message for alert in findings.alerts if alert.code == "mass-offset"]
            figure(
                "Erwinia's offset", "found, about +10 ppm", offsets, is_met="mass-offset" in raised(findings)
            )
            # Its peptides elute from 18 to 55 min. The last look is the finished run's, which sums it up.
            outside = {code for code, at in live.items() if at[0] < 20 or max(at[:-1], default=0) > 50}
            figure("Alerts in Erwinia's start and wash", 0, len(outside), is_met=not outside)
    print("  Verdicts:", dict(verdicts))

    channels = KITS["tmtpro16"].channels
    sheet = sample_sheet(channels, ["mix" if name in YEAST_HELA_CHANNELS else "empty" for name in channels])
    inputs, found = Inputs(load_settings(None, {"tags": "tmtpro16"}), samples=sheet), 0
    for plex in ("ms2", "ms2_faims", "ms3", "ms3_faims"):
        findings = run_findings(finished(list(yeast_hela_scans(DATA, plex)), inputs), inputs)
        print(
            f"  yeast_hela {plex}:",
            *(alert.summary() for alert in findings.alerts if alert.code == "coalescence"),
        )
        found += "coalescence" in raised(findings)
    figure("Coalescence in yeast_hela", "found", f"in {found} of 4 runs", is_met=found > 0)


def repeated(result, scans):
    """The run again and again, as one long run."""
    length, copies = len(result.records), -(-scans // len(result.records))
    rows = np.tile(result.records.rows, copies)
    facts, copy = rows["facts"], np.arange(copies * length) // length
    facts["rt_min"] += copy * facts["rt_min"][length - 1]
    facts["scan_number"] += copy * length
    facts["parent_row"] += copy * length * (facts["parent_row"] >= 0)
    records = Records((result.records.native_ids * copies)[:scans], rows[:scans])
    return RunResult(result.info, records, result.learned, result.engine, is_final=False)


def speed(folder):
    spec = {"mode": "sps-ms3", "kit": "tmtpro18", "faims_cvs": (-40, -60, -80)}
    scans, inputs = Case("long", spec=spec).simulate(FIRST_SEED)
    short = finished(list(scans), inputs)
    for count in (30_000, 300_000):
        result = repeated(short, count)
        psms = len(result.accepted)  # the search's own time is not the verdict's
        wall_s, cpu_s = wall_and_cpu_s(run_findings, result, inputs)
        name, measured = (
            f"The verdict on {count:,} scans, {psms:,} PSMs",
            f"{wall_s:.3f} s ({cpu_s:.3f} s CPU)",
        )
        figure(name, "under 0.5 s", measured, is_met=wall_s < 0.5)

    inputs = Inputs.load(load_settings(None, {"fasta": str(ERWINIA_FASTA), "fixed_mods": [METHYLTHIO]}))
    result = finished(list(read_spectra(ERWINIA_RUN)), inputs)
    findings = run_findings(result, inputs)
    quantities = quantify([Evidence("run", result.kit, result.evidence(), len(result.records))], inputs)
    probe = (
        "import numpy, polars, time; at = time.perf_counter(); import mzpilot.reports.run; "
        "print(time.perf_counter() - at)"
    )
    import_s = float(subprocess.run([sys.executable, "-c", probe], capture_output=True, check=True).stdout)
    path = folder / "report.html"
    wall_s, cpu_s = wall_and_cpu_s(
        lambda: write_run_report(path, findings, run_detail(result, inputs, quantities))
    )
    size_kb = path.stat().st_size / 1e3
    measured = f"{wall_s + import_s:.2f} s ({cpu_s:.2f} s CPU without imports), {size_kb:.0f} kB"
    figure("Erwinia's report, with its imports", "under 0.7 s", measured, is_met=wall_s + import_s < 0.7)


if __name__ == "__main__":
    run_parts(clean, faults, real, speed)
