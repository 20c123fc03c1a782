"""Two experiments of O'Brien et al. (J. Proteome Res. 2018, 17, 590), repeated on the simulator."""

import numpy as np

from mzpilot.domain.proteome import Proteome
from mzpilot.simulation.run import RunSpec, SimulatedRun

REPORTER_TOLERANCE_MZ = 0.0025


def reporter_heights(scan, reporter_mz):
    """The tallest peak at each reporter, or 0."""
    near = np.abs(scan.mz[:, None] - reporter_mz) < REPORTER_TOLERANCE_MZ
    return (near * scan.intensity[:, None]).max(axis=0, initial=0)


def reporter_scans(run):
    """The S/N of each channel in the scans that have reporters, and the truth of those scans."""
    reporter_mz = run.spec.tags.reporter_mz
    found = [
        (reporter_heights(scan, reporter_mz) / scan.noise[0], run.scan_truth[-1])
        for scan in run
        if run.scan_truth[-1].channel_shares
    ]
    return np.array([signal for signal, _ in found]), [truth for _, truth in found]


def one_peptide_mix(parts, load):
    """One peptide in 126, 128C and 130C: their mean S/N at the apex, and the share of fills at the target."""
    spec = RunSpec(
        kit="tmt6",
        duration_min=2,
        loading=(parts[0], 0, parts[1], 0, parts[2], 0),
        conditions=("mix",) * 6,
        load=load,
        biological_cv=0,
        foreign_share=0,
        background=0,
        exclusion_s=0,
        agc_target=5e5,
    )
    run = SimulatedRun(spec, Proteome.from_entries([("synthetic", "AGLDNVDAESK")]))
    surveys = [
        (scan.header.rt_min, scan.intensity[scan.mz > 650].sum()) for scan in run if scan.header.ms_level == 1
    ]
    rt_min, current = np.array(surveys).T
    apex_min = np.average(rt_min, weights=current**4)
    signal, truths = reporter_scans(run)
    wanted = [
        truth.charge == 2 and len(truth.peptide.shifts) == 2 and abs(truth.rt_min - apex_min) < 0.04
        for truth in truths
    ]
    reached = np.array([truth.reached_target for truth in truths])
    return signal[wanted].mean(axis=0)[[0, 2, 4]], reached[wanted].mean()


def infinite_changes(n_channels, seed, duration_min):
    """Median log2 ratios of 129C to 126, for proteins that 126 lacks and for unchanged ones.

    Both designs inject the same total. S/N under 1 counts as 1, and a protein is the mean of its scans.
    """
    used = [0, 6] if n_channels == 2 else range(10)
    spec = RunSpec(
        seed,
        "sps-ms3",
        duration_min=duration_min,
        conditions=tuple("control" if at == 0 else "infected" if at in used else "empty" for at in range(10)),
        load=10 / n_channels,
        absent_share=0.2,
        changed_share=0,
    )
    run = SimulatedRun(spec)
    signal, truths = reporter_scans(run)
    ratios = np.log2(np.maximum(signal[:, 6], 1) / np.maximum(signal[:, 0], 1))
    proteins = np.array([truth.protein for truth in truths])
    means = {True: [], False: []}
    for name, absent in zip(run.protein_truth.names, run.protein_truth.changed.tolist(), strict=True):
        if (proteins == name).any():
            means[absent].append(ratios[proteins == name].mean())
    return float(np.median(means[True])), float(np.median(means[False]))
