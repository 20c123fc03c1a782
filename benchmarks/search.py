"""The figures of docs/benchmarks/search.md: `python benchmarks/search.py [PART ...]`.

The parts are speed, identifications and errors; by default all. Needs sagepy, Debian's comet-ms and 5 GB.
"""

import dataclasses
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import search_timing
from figures import DATA, ERWINIA_FASTA, ERWINIA_RUN, HUMAN_FASTA, METHYLTHIO, figure, run_parts
from simulation_engines import ION_TRAP, OXIDATION, comet, tagged

from mzpilot.chemistry.kits import KITS
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.search import SearchSettings
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.peak_list_writer import write_ms2
from mzpilot.formats.spectra import read_spectra
from mzpilot.search.engine import SearchEngine
from mzpilot.search.following import is_searchable
from mzpilot.workflows.search_file import search_scans

RUNS = DATA / "runs"
TMT = tagged(KITS["tmt10"].tag_mass)
UNIT_PRECURSOR = {"peptide_mass_tolerance": 3, "peptide_mass_units": 0, "isotope_error": 0}
OTHER_FILES = (
    ("dda/bsa1_orbitrap_xl.mzML.gz", RUNS / "dda/bsa_18mix_sorangium.fasta.gz", ION_TRAP),
    ("dda/yeast_velos_slice.mzML.gz", RUNS / "dda/yeast_ups.fasta.gz", {}),
    ("dda/yeast_ltq_crux_demo.ms2.gz", RUNS / "dda/yeast_ups.fasta.gz", ION_TRAP | UNIT_PRECURSOR),
    ("dda/hek293_velos_slice2.mzML.gz", HUMAN_FASTA, {}),
    ("dda/hek293_velos_slice3.mzML.gz", HUMAN_FASTA, {}),
    ("tmt/human_tmt10_ms2_qexactive.mzML.gz", HUMAN_FASTA, TMT),
    ("tmt/mouse_tmt11_ms3.mzML.gz", DATA / "peptides/fasta/mouse.fasta.gz", TMT | ION_TRAP),
    ("tmt/openms_tmt10_ms3_fusion.mzML.gz", HUMAN_FASTA, TMT | ION_TRAP),
)


def entries(proteome):
    return [(header, proteome.sequence(number)) for number, header in enumerate(proteome.headers)]


def accepted(scans, proteome, fixed_mods=()):
    settings = Settings(search=SearchSettings(fixed_mods=fixed_mods))
    psms = search_scans(lambda: scans, settings, SearchEngine(proteome, settings.search)).psms
    return psms.filter(pl.col("q_value") <= 0.01, ~pl.col("is_decoy"))


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def speed(folder):
    erwinia = entries(read_fasta(ERWINIA_FASTA))
    for name, proteins in {
        "Erwinia": erwinia,
        "Erwinia + human": erwinia + entries(read_fasta(HUMAN_FASTA)),
    }.items():
        write_fasta(Proteome.from_entries(proteins), folder / "proteins.fasta")
        we, sage = (
            alone(engine, folder / "proteins.fasta") for engine in (search_timing.ours, search_timing.sage)
        )
        share, index_share = we["mean_ms"] / sage["mean_ms"], we["index_s"] / sage["index_s"]
        mean = f"{we['mean_ms']:.3f} ms, {share:.2f} of Sage's; rescoring adds {we['rescore_ms']:.2f} ms"
        figure(
            f"Mean time a spectrum, {name}",
            "a third of Sage's",
            mean,
            f"Sage {sage['mean_ms']:.3f} ms",
            share <= 1 / 3,
        )
        figure(
            f"99th percentile, {name}",
            "under 1 ms",
            f"{we['p99_ms']:.2f} ms",
            f"Sage {sage['p99_ms']:.2f} ms",
            we["p99_ms"] < 1,
        )
        figure(f"PSMs in that pass, {name}", "", f"{we['psms']:,}", f"Sage {sage['psms']:,} by hyperscore")
    figure(
        f"Peak memory, {name}",
        "under 1 GB",
        f"{we['peak_gb']:.2f} GB",
        f"Sage {sage['peak_gb']:.2f} GB",
        we["peak_gb"] < 1,
    )
    built = f"{we['index_s']:.1f} s, {index_share:.2f} of Sage's"
    figure(
        "Building that index, CPU time",
        "a third of Sage's",
        built,
        f"Sage {sage['index_s']:.1f} s",
        index_share < 1 / 3,
    )
    figure("Reopening it, FASTA included", "under 1 s", f"{we['reopen_s']:.2f} s", "", we["reopen_s"] < 1)


def comet_psms(folder, scans, proteome, settings):
    """Comet's count at 1% by e-value, with the rule that favours it: decoys over targets, with no +1."""
    write_ms2([scan for scan in scans if is_searchable(scan)], folder / "run.ms2")
    write_fasta(proteome, folder / "proteins.fasta")
    table = comet(folder / "run.ms2", folder / "proteins.fasta", [OXIDATION], **settings)
    best = pl.read_csv(table, separator="\t", skip_rows=1, truncate_ragged_lines=True, infer_schema=False)
    best = best.sort(pl.col("e-value").cast(float)).unique("scan", keep="first", maintain_order=True)
    is_decoy = np.array([all("DECOY_" in name for name in names.split(",")) for names in best["protein"]])
    targets = np.cumsum(~is_decoy)
    return targets[np.cumsum(is_decoy) <= 0.01 * targets].max(initial=0)


def identifications(folder):
    scans, proteome = list(read_spectra(ERWINIA_RUN)), read_fasta(ERWINIA_FASTA)
    ours = len(accepted(scans, proteome, (METHYLTHIO,)))
    theirs = comet_psms(folder, scans, proteome, TMT | {"add_C_cysteine": METHYLTHIO.removeprefix("C=")})
    figure("PSMs at 1% FDR, Erwinia", "2,900", f"{ours:,}", f"Comet {theirs:,}", ours >= 2900)
    counts = []
    for name, fasta, settings in OTHER_FILES:
        scans, proteome = list(read_spectra(RUNS / name)), read_fasta(fasta)
        counts.append((len(accepted(scans, proteome)), comet_psms(folder, scans, proteome, settings)))
        print(f"| `{Path(name).name}` | `{fasta.name}` | {counts[-1][0]} | {counts[-1][1]} |", flush=True)
    ours, theirs = np.sum(counts, axis=0)
    figure("PSMs over the other real files", "Comet's", f"{ours:,}", f"Comet {theirs:,}", ours >= theirs)


def shuffled(sequence, random):
    """Shuffled between the cleavage sites, so that peptides keep their masses."""
    return re.sub("[^KR]+", lambda part: "".join(random.permutation(list(part[0]))), sequence)


def errors(_):
    scans, proteome = list(read_spectra(ERWINIA_RUN)), read_fasta(ERWINIA_FASTA)
    names = {"PSMs": [], "proteins": []}
    for seed in range(5):
        random = np.random.default_rng(seed)
        traps = [(f"TRAP_{name}", shuffled(sequence, random)) for name, sequence in entries(proteome)]
        found = accepted(scans, Proteome.from_entries(entries(proteome) + traps), (METHYLTHIO,))
        names["PSMs"] += found["protein"].to_list()
        names["proteins"] += (
            found.filter(pl.col("protein_q_value") <= 0.01)["protein_group"].unique().to_list()
        )
    for level, lists in names.items():
        trapped = sum(all("TRAP_" in name for name in listed.split(";")) for listed in lists)
        rate = 2 * trapped / len(lists)  # as many wrong matches fall on the real proteins as on the traps
        measured = f"{rate:.2%} ({trapped} trapped of {len(lists):,})"
        figure(f"Entrapment estimate at a nominal 1%, {level}", "1.5%", measured, "", rate <= 0.015)

    def noise(scan):
        mz = np.sort(random.uniform(140, 1800, len(scan.mz)))
        return dataclasses.replace(scan, mz=mz, intensity=random.permutation(scan.intensity))

    wrong = sum(len(accepted(list(map(noise, scans)), proteome)) for _ in range(5))
    figure("Identifications in 5 runs of pure noise", "none", wrong, "", not wrong)


if __name__ == "__main__":
    run_parts(speed, identifications, errors)
