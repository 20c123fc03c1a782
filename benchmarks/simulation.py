"""The figures of docs/simulator.md: `python benchmarks/simulation.py [PART ...]`.

The parts are speed, comet, physics, erwinia and profile; by default all. The speed part needs 4 GB of disk.
The erwinia part reads the public data that MZPILOT_DATA names.
"""

import argparse
import contextlib
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import simulation_comet as comet
from simulation_physics import infinite_changes, one_peptide_mix, reporter_heights

from mzpilot.chemistry.kits import KITS
from mzpilot.formats.engine_results import read_engine_results
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.output import write_table
from mzpilot.formats.peak_list_writer import write_ms2
from mzpilot.formats.spectra import read_spectra
from mzpilot.simulation.grading import best_matches, summarise
from mzpilot.simulation.grid import FACTORS, conditions
from mzpilot.simulation.proteome import generate_proteome
from mzpilot.simulation.run import RunSpec, SimulatedRun
from mzpilot.simulation.spectra import VARIABLE_MODIFICATIONS, PeptidePool, simulate_spectra
from mzpilot.simulation.tables import spectra_table, truth_path
from mzpilot.workflows.grade import grade_files, write_grades

DATA = Path(os.environ.get("MZPILOT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def mzpilot(*arguments):
    subprocess.run(
        [sys.executable, "-m", "mzpilot", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
    )


@contextlib.contextmanager
def timed(what):
    """Print wall and CPU time, child processes included where the system counts them."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    yield
    print(
        f"{what}: {time.perf_counter() - wall:.1f} s wall, {sum(os.times()[:4]) - cpu:.1f} s CPU", flush=True
    )


def speed(folder, _):
    digests = []
    for _ in range(2):
        with timed("The grid as MS2, in two processes"):
            mzpilot("simulate", "spectra", "--grid", "--processes", 2, "-o", folder / "grid")
        files, digest = sorted((folder / "grid").iterdir()), hashlib.sha256()
        for file in files:
            digest.update(file.read_bytes())
        digests.append(digest.hexdigest())
        print(f"  {len(files)} files, {sum(file.stat().st_size for file in files) / 1e9:.2f} GB")
        shutil.rmtree(folder / "grid")
    print("  The same bytes both times:", digests[0] == digests[1])
    for mode in ("ft-ms2", "sps-ms3", "faims", "label-free", "prm", "mrm"):
        with timed(f"60 minutes of {mode} as mzML, with truth"):
            mzpilot("simulate", "run", "--mode", mode, "--minutes", 60, "-o", folder / "run.mzML")
        rows = pl.read_csv(folder / "run.truth.tsv", separator="\t", infer_schema=False).height
        print(f"  {rows:,} scans or traces, {(folder / 'run.mzML').stat().st_size / 1e6:.0f} MB")


def search_with_both(spectra, fasta, variable, tags="none", **comet_settings):
    """Each engine's result file."""
    with timed(f"  Comet on {spectra.name}"):
        theirs = comet.search(spectra, fasta, variable, **comet_settings)
    ours = spectra.with_suffix(".psms.tsv")
    rules = [part for rule in variable for part in ("--variable-mod", f"{rule.residues}={rule.mass:.6f}")]
    with timed(f"  mzpilot on {spectra.name}"):
        mzpilot("search", spectra, "--fasta", fasta, "--tags", tags, *rules, "-o", ours)
    return {"Comet": theirs, "mzpilot": ours}


def print_verdicts(results, truth):
    for path in results.values():
        print("   ", *grade_files([path], truth).verdict()[:2], flush=True)


def peers(folder, _):
    for name, levels in (
        ("cleanest", []),
        ("hard", ["--coverage", "10-30", "--sound", "1-3", "--noise", "30-160"]),
    ):
        print(f"The {name} condition of short, unmodified peptides")
        mzpilot("simulate", "spectra", *levels, "-o", folder / name)
        spectra = next((folder / name).glob("*.ms2"))
        results = search_with_both(
            spectra, folder / name / "proteins.fasta", [comet.OXIDATION], num_output_lines=5
        )
        print_verdicts(results, folder / name)
    tags = comet.tagged(KITS["tmt10"].tag_mass)
    for mode, kit, settings in (
        ("ft-ms2", "tmt10", tags),
        ("sps-ms3", "tmt10", tags | comet.ION_TRAP),
        ("label-free", "none", {}),
    ):
        print(f"Ten minutes of {mode}")
        spectra = folder / f"{mode}.mzML"
        mzpilot("simulate", "run", "--mode", mode, "--minutes", 10, "-o", spectra)
        known = pl.read_csv(truth_path(folder, mode), separator="\t", infer_schema_length=None)["in_fasta"]
        print(f"  {known.mean():.1%} of the precursors are in the FASTA")
        results = search_with_both(spectra, spectra.with_suffix(".fasta"), [comet.OXIDATION], kit, **settings)
        print_verdicts(results, truth_path(folder, mode))


def physics(*_):
    for fill, load in (("target reached", 300), ("time-limited", 1)):
        for parts in ((1, 5, 0), (1, 5, 50)):
            signal, reached = one_peptide_mix(parts, load)
            print(
                f"{fill}, {parts}: S/N {signal.round(1)}, 128/126 = {signal[1] / signal[0]:.2f}, "
                f"{reached:.0%} of fills at the target"
            )
    for n_channels in (2, 10):
        absent, unchanged = np.array([infinite_changes(n_channels, seed, 8) for seed in range(3)]).T
        print(
            f"{n_channels}-plex, three seeds: absent {absent.round(2)}, unchanged {unchanged.round(2)} log2"
        )


def quartiles(values):
    return "{1:.3g} ({0:.3g}-{2:.3g})".format(*np.percentile(values, [25, 50, 75]))


def describe_run(scans, minutes, fasta, folder, **settings):
    """What a TMT6 run looks like. Comet searches 3,000 evenly spaced MS2 scans, whatever the run's size."""
    kit = KITS["tmt6-original"]
    ms1, ms2 = ([scan for scan in scans if scan.header.ms_level == level] for level in (1, 2))
    injection_ms = np.array([scan.header.injection_ms for scan in ms2])
    sample = [ms2[at] for at in np.linspace(0, len(ms2) - 1, 3000).astype(int)]
    write_ms2(sample, folder / "sample.ms2")
    table = comet.search(
        folder / "sample.ms2", fasta, [comet.OXIDATION], **comet.tagged(kit.tag_mass), **settings
    )
    best = best_matches([(match.scan, match) for match in read_engine_results(table).matches]).values()
    accepted = [match for match in best if match.q_value <= 0.01 and not match.is_decoy]
    heights = np.array([reporter_heights(sample[match.scan - 1], kit.reporter_mz) for match in accepted])
    logs = np.log2(heights[(heights > 0).all(axis=1)])
    logs -= logs.mean(axis=1, keepdims=True)
    precursors = [sample[match.scan - 1].header.precursors[0] for match in accepted]
    ppm = [
        1e6 * (ion.mz / match.peptide.mz(ion.charge) - 1)
        for ion, match in zip(precursors, accepted, strict=True)
    ]
    eluting = [scan for scan in ms1 if 0.25 < scan.header.rt_min / minutes < 0.75]
    return {
        "MS2 scans a minute": f"{len(ms2) / minutes:.0f}",
        "MS1 peaks, middle half": quartiles([len(scan.mz) for scan in eluting]),
        "MS2 peaks": quartiles([len(scan.mz) for scan in ms2]),
        "MS1 injection ms, middle half": quartiles([scan.header.injection_ms for scan in eluting]),
        "MS2 injection ms": quartiles(injection_ms),
        "MS2 under the limit": f"{np.mean(injection_ms < 249):.1%}",
        "identified at 1% FDR": f"{len(accepted) / len(sample):.1%}",
        "identified with six reporters": f"{len(logs) / len(heights):.1%}",
        "reporter SD in a scan, log2": quartiles((logs - np.median(logs, axis=0)).std(axis=1, ddof=1)),
        "precursor error ppm": quartiles([error for error in ppm if abs(error) < 25]),
    }


def erwinia(folder, _):
    real = DATA / "runs" / "tmt" / "erwinia_tmt6_ms2_velos.mzML.gz"
    proteome, fasta = read_fasta(real.with_name("erwinia.fasta.gz")), folder / "erwinia.fasta"
    write_fasta(proteome, fasta)
    # The file records neither the AGC target nor the resolution; these two are usual for the instrument.
    spec = RunSpec(
        kit="tmt6-original",
        duration_min=15,
        changed_share=0,
        biological_cv=0,
        top_n=10,
        isolation_width_mz=2.0,
        max_injection_ms=250,
        agc_target=5e4,
        resolution=7500,
    )
    measured = describe_run(list(read_spectra(real)), 60, fasta, folder, add_C_cysteine=45.987721)
    simulated = describe_run(list(SimulatedRun(spec, proteome)), spec.duration_min, fasta, folder)
    print("| | Erwinia | Simulated |")
    for name, value in measured.items():
        print(f"| {name} | {value} | {simulated[name]} |")


def profile(folder, options):
    """Both engines on a sample of every condition, in a file for each length and number of modifications."""
    proteome, fasta = generate_proteome(1000, 0), folder / "proteins.fasta"
    write_fasta(proteome, fasta)
    pool, groups = PeptidePool(proteome), {}
    for condition in conditions():
        spectra = simulate_spectra(pool, condition, options.sample, 0)
        groups.setdefault(condition[:2], []).append((spectra.scans, spectra_table(spectra, condition)))
    results = {"Comet": [], "mzpilot": []}
    for (length, modifications), parts in groups.items():
        name = f"len{length}_mod{modifications}"
        write_ms2([scan for scans, _ in parts for scan in scans], folder / f"{name}.ms2")
        truth = pl.concat(table for _, table in parts)
        numbers = pl.format("scan={}", pl.int_range(1, pl.len() + 1))
        write_table(truth.with_columns(native_id=numbers), truth_path(folder, name))
        variable = VARIABLE_MODIFICATIONS if modifications.high else [comet.OXIDATION]
        for engine, path in search_with_both(folder / f"{name}.ms2", fasta, variable).items():
            results[engine].append(path)

    grades = {engine: grade_files(paths, folder) for engine, paths in results.items()}
    shown = ("accuracy", "identified_share", "true_error_rate", "sequence_error_rate")
    print("| Factor | Level |", " | ".join(f"{name}, {engine}" for name in shown for engine in grades), "|")
    rows = [
        (f"{factor} | {span}", {factor: str(span)}) for factor in FACTORS for span in FACTORS[factor].levels
    ]
    for label, level in [*rows, ("all |", {})]:
        found = [
            summarise(graded.marks.filter(True, **level)).row(0, named=True) for graded in grades.values()
        ]
        print(f"| {label} |", " | ".join(f"{100 * row[name]:.1f}" for name in shown for row in found), "|")
    for engine, graded in grades.items():
        print(*graded.verdict())
        if options.pages:
            write_grades(graded, options.pages / f"{engine}.html")


PARTS = {"speed": speed, "comet": peers, "physics": physics, "erwinia": erwinia, "profile": profile}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(PARTS))
    parser.add_argument("--sample", type=int, default=50, help="spectra of each condition in the profile")
    parser.add_argument("--pages", type=Path, help="a folder for each engine's grades on the grid")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(PARTS)}")
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch, timed(f"All of {part}"):
            PARTS[part](Path(scratch), arguments)
