"""The figures of docs/benchmarks/simulation.md: `python benchmarks/simulation.py [PART ...]`.

The parts are grid, runs, comet, physics and erwinia; by default all. The grid needs 4 GB of disk, and
erwinia the public data that MZPILOT_DATA names. simulation_profile.py compares the engines on the grid.
"""

import hashlib
import shutil
import time

import numpy as np
import polars as pl
from figures import DATA, run_command, run_parts
from simulation_engines import ION_TRAP, OXIDATION, ours, tagged, timed
from simulation_engines import comet as search_with_comet
from simulation_physics import infinite_changes, one_peptide_mix, reporter_heights

from mzpilot.chemistry.kits import KITS
from mzpilot.formats.engine_results import read_engine_results
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.peak_list_writer import write_ms2
from mzpilot.formats.spectra import read_spectra
from mzpilot.simulation.grading import best_matches
from mzpilot.simulation.run import RunSpec, SimulatedRun
from mzpilot.simulation.tables import truth_path
from mzpilot.workflows.simulate.grade import grade_files


def grid(folder):
    digests = []
    for _ in range(2):
        with timed("The grid as MS2, in two processes (target: under 120 s)"):
            run_command("simulate", "spectra", "--grid", "--processes", 2, "-o", folder / "grid")
        files, digest = sorted((folder / "grid").iterdir()), hashlib.sha256()
        for file in files:
            digest.update(file.read_bytes())
        digests.append(digest.hexdigest())
        print(f"  {len(files)} files, {sum(file.stat().st_size for file in files) / 1e9:.2f} GB")
        shutil.rmtree(folder / "grid")
    print("  The same bytes both times (target: True):", digests[0] == digests[1])


def runs(folder):
    for mode in ("ft-ms2", "sps-ms3", "faims", "label-free", "prm", "mrm"):
        start_s = time.perf_counter()
        with timed(f"60 minutes of {mode} as mzML, with truth"):
            run_command("simulate", "run", "--mode", mode, "--minutes", 60, "-o", folder / "run.mzML")
        pace = 3600 / (time.perf_counter() - start_s)
        rows = pl.read_csv(folder / "run.truth.tsv", separator="\t", infer_schema=False).height
        size_mb = (folder / "run.mzML").stat().st_size / 1e6
        print(f"  {pace:.0f} times real time (target: 50), {rows:,} scans or traces, {size_mb:.0f} MB")


def print_verdict(table, truth):
    print("   ", *grade_files([table], truth).verdict()[:2], flush=True)


def comet(folder):
    print("The cleanest condition (target: Comet identifies it)")
    run_command("simulate", "spectra", "-o", folder / "clean")
    spectra, fasta = next((folder / "clean").glob("*.ms2")), folder / "clean" / "proteins.fasta"
    for search in (search_with_comet, ours):
        print_verdict(search(spectra, fasta, [OXIDATION]), folder / "clean")
    tags = tagged(KITS["tmt10"].tag_mass)
    for mode, kit, settings in (
        ("ft-ms2", "tmt10", tags),
        ("sps-ms3", "tmt10", tags | ION_TRAP),
        ("label-free", "none", {}),
    ):
        print(f"Five minutes of {mode} (target: Comet identifies it)")
        spectra, fasta, truth = folder / f"{mode}.mzML", folder / f"{mode}.fasta", truth_path(folder, mode)
        run_command("simulate", "run", "--mode", mode, "--minutes", 5, "-o", spectra)
        known = pl.read_csv(truth, separator="\t", infer_schema_length=None)["in_fasta"]
        print(f"  {known.mean():.1%} of the precursors are in the FASTA")
        print_verdict(search_with_comet(spectra, fasta, [OXIDATION], **settings), truth)
        print_verdict(ours(spectra, fasta, [OXIDATION], kit), truth)


def physics(_):
    print("Target: 128/126 stays 5, and both signals fall only where the AGC target is reached")
    for fill, load in (("target reached", 300), ("time-limited", 1)):
        for parts in ((1, 5, 0), (1, 5, 50)):
            signal, reached = one_peptide_mix(parts, load)
            print(
                f"{fill}, {parts}: S/N {signal.round(1)}, 128/126 = {signal[1] / signal[0]:.2f}, "
                f"{reached:.0%} of fills at the target"
            )
    print("Target: absent proteins look less changed among ten channels")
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
    table = search_with_comet(folder / "sample.ms2", fasta, [OXIDATION], **tagged(kit.tag_mass), **settings)
    best = best_matches([(match.scan, match) for match in read_engine_results(table).matches], True).values()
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


def erwinia(folder):
    real = DATA / "runs" / "tmt" / "erwinia_tmt6_ms2_velos.mzML.gz"
    proteome, fasta = read_fasta(real.with_name("erwinia.fasta.gz")), folder / "erwinia.fasta"
    write_fasta(proteome, fasta)
    # The file records neither the AGC target nor the resolution; these two are usual for the instrument.
    spec = RunSpec(
        kit="tmt6-original",
        duration_min=60,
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


if __name__ == "__main__":
    run_parts(grid, runs, comet, physics, erwinia)
