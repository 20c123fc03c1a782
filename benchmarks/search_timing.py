"""Timing one engine on the Erwinia run, in a process of its own so that its peak memory shows."""

import contextlib
import io
import os
import resource
import time
import warnings

import numpy as np
from figures import ERWINIA_RUN, METHYLTHIO

from mzpilot.chemistry.kits import KITS
from mzpilot.formats.spectra import read_spectra
from mzpilot.search.fdr import q_values

TAG_MASS = KITS["tmt6"].tag_mass


def _time_spectra(search):
    """Each MS2 scan's result, and its CPU time."""
    scans = [scan for scan in read_spectra(ERWINIA_RUN) if scan.header.ms_level == 2]
    results, times_ms = [], []
    for scan in scans:
        timed = search(scan)
        started_s = time.process_time()
        results.append(timed())
        times_ms.append(1000 * (time.process_time() - started_s))
    rt_min = np.array([scan.header.rt_min for scan in scans])
    return results, rt_min, {"mean_ms": np.mean(times_ms), "p99_ms": np.quantile(times_ms, 0.99)}


def _peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2


def ours(fasta):
    from mzpilot.domain.settings.search import SearchSettings
    from mzpilot.formats.fasta import read_fasta
    from mzpilot.search.engine import SearchEngine
    from mzpilot.search.following import RunSearch
    from mzpilot.search.index import build_index
    from mzpilot.search.psms import psm_table

    settings = SearchSettings(fixed_mods=(METHYLTHIO,))
    started_s = time.process_time()
    build_index(read_fasta(fasta), settings)
    index_s = time.process_time() - started_s
    SearchEngine(read_fasta(fasta), settings)  # fills the cache
    started_s = time.perf_counter()
    engine = SearchEngine(read_fasta(fasta), settings)
    reopen_s = time.perf_counter() - started_s

    search = RunSearch(engine, TAG_MASS)
    matches, rt_min, times = _time_spectra(lambda scan: lambda: search.match(scan, "ft"))
    rows = [row for row, match in enumerate(matches) if match is not None]
    started_s = time.process_time()
    table, _ = psm_table(engine, search.space, np.array([matches[row] for row in rows]), rt_min[rows])
    rescore_ms = 1000 * (time.process_time() - started_s) / len(matches)
    psms = ((table["q_value"] <= 0.01) & ~table["is_decoy"]).sum()
    return times | {
        "index_s": index_s,
        "reopen_s": reopen_s,
        "rescore_ms": rescore_ms,
        "psms": psms,
        "peak_gb": _peak_gb(),
    }


def sage(fasta):
    os.environ["RAYON_NUM_THREADS"] = "1"
    from sagepy import core

    static = {"K": f"{TAG_MASS:.6f}", "^": f"{TAG_MASS:.6f}", "C": METHYLTHIO.removeprefix("C=")}
    variable = {"M": ["[UNIMOD:35]"]}
    started_s = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        database = core.SageSearchConfiguration(
            fasta.read_text(),
            enzyme_builder=core.EnzymeBuilder(2, 7, 40, "KR", "P", True, False),
            static_mods=static,
            variable_mods=variable,
        ).generate_indexed_database()
        index_s = time.process_time() - started_s
        window = core.Tolerance(ppm=(-20, 20))
        scorer = core.Scorer(window, window, 4, 0, 1, 2, 4, annotate_matches=False, max_fragment_charge=None)
    processor = core.SpectrumProcessor(150, 135, True)

    def search(scan):
        precursor = scan.header.precursors[0]
        precursors = [core.Precursor(precursor.mz, charge=precursor.charge)]
        raw = core.RawSpectrum(0, "scan", 1.0, precursors, scan.mz.astype(np.float32), scan.intensity.copy())
        return lambda: scorer.score(database, processor.process(raw))

    results, _, times = _time_spectra(search)
    best = [found[0] for found in results if found]
    is_decoy = np.array([hit.label < 0 for hit in best])
    accepted = q_values(np.array([hit.hyperscore for hit in best]), is_decoy) <= 0.01
    return times | {"index_s": index_s, "psms": (accepted & ~is_decoy).sum(), "peak_gb": _peak_gb()}
