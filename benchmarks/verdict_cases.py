"""The runs that the verdict is tried on: clean ones, faulty ones, and scans rebuilt from a real PSM table."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np
import polars as pl

from mzpilot.chemistry.kits import CHANNELS, KITS
from mzpilot.domain.samples import ChannelSample, SampleSheet
from mzpilot.domain.scan import Scan, ScanHeader
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.quant import QuantSettings
from mzpilot.simulation.run import Fault, RunSpec, SimulatedRun
from mzpilot.workflows.inputs import Inputs

MINUTES, ONSET_MIN = 8.0, 3.5
WITH_EMPTY = ("control",) * 4 + ("empty",) + ("treated",) * 5


def with_header(scan, **changes):
    return replace(scan, header=msgspec.structs.replace(scan.header, **changes))


def as_in_mzml(scan):
    unknown = dict.fromkeys(("max_injection_ms", "agc_target", "agc_fill", "resolution"))
    return with_header(replace(scan, noise_mz=None, noise=None), **unknown)


# Faults that the simulator lacks are made by altering its scans.
def freeze_injection_time(scan):
    return with_header(scan, injection_ms=12.0, agc_fill=None)


def starve_fills(scan):
    if scan.header.ms_level == 1:
        return scan
    return with_header(scan, injection_ms=scan.header.max_injection_ms, agc_fill=0.4)


def garble_fragments(scan):
    return scan if scan.header.ms_level != 2 else replace(scan, mz=scan.mz * (1 + 0.004 * (scan.mz > 140)))


def misplace_notches(scan):
    if scan.header.ms_level != 3:
        return scan
    *notches, peptide = scan.header.precursors
    moved = (msgspec.structs.replace(notch, mz=notch.mz + 23) for notch in notches)
    return with_header(scan, precursors=(*moved, peptide))


def raise_scan_range(scan):
    kept = scan.mz > 150
    return with_header(replace(scan, mz=scan.mz[kept], intensity=scan.intensity[kept]), low_mz=150.0)


def dim_one_voltage(scan):
    return replace(scan, intensity=scan.intensity / 100) if scan.header.faims_cv == -60 else scan


@dataclass(frozen=True)
class Case:
    name: str
    code: str | None = None  # of the alert that is due
    spec: dict = field(default_factory=dict)
    onset_min: float | None = None  # None for a fault of the sample or method, which is there throughout
    alter: Callable | None = None
    declared: tuple[str, ...] = ()  # the sample sheet's conditions, where they are not the true ones
    is_undeclared: bool = False  # no kit and no sample sheet are given

    def simulate(self, seed):
        run = SimulatedRun(RunSpec(seed, **{"duration_min": MINUTES, **self.spec}))
        spec, onset_min = run.spec, self.onset_min or 0
        scans = (self.alter(scan) if self.alter and scan.header.rt_min >= onset_min else scan for scan in run)
        if self.is_undeclared:
            return scans, Inputs(Settings(), run.proteome)
        settings = Settings(quant=QuantSettings(tags=spec.kit if spec.tags else "none"))
        sheet = sample_sheet(spec.channels, self.declared or spec.channel_conditions) if spec.tags else None
        return scans, Inputs(settings, run.proteome, sheet)


def sample_sheet(channels, conditions):
    samples = {
        channel: ChannelSample(condition, channel, condition == "empty", condition == "bridge")
        for channel, condition in zip(channels, conditions, strict=True)
    }
    return SampleSheet({"1": samples})


def _clean(name, is_undeclared=False, **spec):
    return Case(name, spec=spec, alter=as_in_mzml if is_undeclared else None, is_undeclared=is_undeclared)


CLEAN = [
    _clean("TMT10 MS2"),
    _clean("TMT10 MS2, nothing declared", True),
    _clean("TMT10 MS2, 30 min", duration_min=30),
    _clean("TMT10 MS2, an empty channel declared", conditions=WITH_EMPTY),
    _clean("TMT10 MS2, no protein changes", changed_share=0),
    _clean("TMT10 MS2, 30% change, 30% CV", changed_share=0.3, biological_cv=0.3),
    _clean("TMT10 MS2, pipetted within 20%", loading=(1, 0.85, 1.2, 1, 0.9, 1.1, 0.8, 1, 1.15, 0.95)),
    _clean("TMT10 MS2, 2 ppm off", mass_offset_ppm=2),
    _clean("TMT10 MS2, one fraction of four", n_fractions=4, n_proteins=800),
    _clean("TMT6 MS2", kit="tmt6"),
    _clean(
        "TMT11 MS2 with a bridge", kit="tmt11", conditions=("control",) * 5 + ("treated",) * 5 + ("bridge",)
    ),
    _clean("TMTpro18 MS2, six conditions", kit="tmtpro18", conditions=tuple("abcdef" * 3)),
    _clean("TMTpro35 MS2", kit="tmtpro35"),
    _clean("iTRAQ4 MS2", kit="itraq4"),
    _clean("TMT10 SPS-MS3", mode="sps-ms3"),
    _clean("TMTpro16 SPS-MS3, nothing declared", True, mode="sps-ms3", kit="tmtpro16"),
    _clean("TMTpro18 SPS-MS3, two voltages", mode="sps-ms3", kit="tmtpro18", faims_cvs=(-45, -65)),
    _clean("TMT10 FAIMS", mode="faims"),
    _clean("TMTpro16 FAIMS, 20 min", mode="faims", kit="tmtpro16", duration_min=20),
    _clean("Label-free", mode="label-free"),
]


def _simulated(name, code, fault, **spec):
    return Case(name, code, {"faults": (fault,), **spec}, fault.onset_min or None)


FAULTY = [
    _simulated("Spray loss", "spray-loss", Fault("spray-loss", ONSET_MIN)),
    _simulated(
        "Spray loss, 90% for a minute", "spray-loss", Fault("spray-loss", ONSET_MIN, 4.5, 0.9), mode="sps-ms3"
    ),
    _simulated("Spray loss, FAIMS", "spray-loss", Fault("spray-loss", ONSET_MIN), mode="faims"),
    _simulated("Spray loss before any peptide", "spray-loss", Fault("spray-loss", 0.2)),
    Case("One FAIMS voltage dims", "spray-loss", {"mode": "faims"}, ONSET_MIN, dim_one_voltage),
    _simulated("Drift to +12 ppm in a minute", "mass-offset", Fault("mass-drift", ONSET_MIN)),
    _simulated(
        "Drift to -60 ppm, SPS-MS3", "mass-offset", Fault("mass-drift", ONSET_MIN, size=-60), mode="sps-ms3"
    ),
    _simulated("Coalescence", "coalescence", Fault("coalescence", ONSET_MIN)),
    _simulated("Coalescence of strong scans only", "coalescence", Fault("coalescence", ONSET_MIN, size=1500)),
    _simulated("30% of scans lost", "lost-scans", Fault("lost-scans", ONSET_MIN)),
    Case("Frozen injection times", "frozen-injection", {}, ONSET_MIN, freeze_injection_time),
    Case("Fills start to run out of time", "fill-limit", {"load": 5}, ONSET_MIN, starve_fills),
    Case("Identifications stop", "falling-identifications", {}, ONSET_MIN, garble_fragments),
    Case("Notches miss the peptide", "sps-match", {"mode": "sps-ms3"}, ONSET_MIN, misplace_notches),
    _simulated("A channel at 25%", "imbalance", Fault("weak-channel")),
    _simulated(
        "A channel at 50%, SPS-MS3",
        "imbalance",
        Fault("weak-channel", size=0.5),
        mode="sps-ms3",
        kit="tmtpro16",
    ),
    _simulated("A channel falls to 25%", "imbalance", Fault("weak-channel", ONSET_MIN)),
    _simulated("An empty channel", "empty-channel", Fault("empty-channel")),
    _simulated("Swap between conditions", "swapped-channels", Fault("swapped-channels")),
    _simulated(
        "Swap, TMTpro18 SPS-MS3",
        "swapped-channels",
        Fault("swapped-channels"),
        mode="sps-ms3",
        kit="tmtpro18",
    ),
    _simulated(
        "Swap with an empty channel",
        "swapped-channels",
        Fault("swapped-channels", target="128C:126"),
        conditions=WITH_EMPTY,
    ),
    Case(
        "15% leaks into an empty channel",
        "leakage",
        {"loading": (1,) * 4 + (0.15,) + (1,) * 5},
        declared=WITH_EMPTY,
    ),
    _simulated("75% labelled", "labelling", Fault("incomplete-labelling")),
    _simulated(
        "85% of N-termini labelled", "labelling", Fault("incomplete-labelling", size=0.15, target="n-term")
    ),
    _simulated(
        "85% of lysines labelled", "labelling", Fault("incomplete-labelling", size=0.15, target="lysine")
    ),
    Case("Fills of 2 ms at most", "weak-reporters", {"mode": "sps-ms3", "max_injection_ms": 2}),
    Case("TMT10 at resolution 15,000", "low-resolution", {"resolution": 15_000}),
    Case("TMTpro35 at resolution 45,000", "low-resolution", {"kit": "tmtpro35", "resolution": 45_000}),
    Case("A window of 12 m/z", "co-isolation", {"isolation_width_mz": 12, "n_proteins": 900}),
    Case("Scans start at m/z 150", "no-reporters", alter=raise_scan_range),
]


def yeast_hela_scans(data, plex):
    """Reporter scans, rebuilt from the heights, mass errors and noise that the PSM table gives."""
    table = pl.read_csv(
        data / "tmt-truth/yeast_hela_tmtpro.psms.tsv.gz", separator="\t", infer_schema_length=None
    )
    table = table.filter(pl.col("plex") == plex).sort("scan")
    names = KITS["tmtpro16"].channels
    places = np.array([CHANNELS[name].mz for name in names])
    heights, errors, noise = (
        table.select(f"{prefix}_{name}" for name in names).to_numpy() for prefix in ("raw", "mzerr", "noise")
    )
    for row, (number, injection_ms) in enumerate(table.select("scan", "injection_ms").iter_rows()):
        header = ScanHeader(f"index={number}", 2, None, "ft", injection_ms=injection_ms)
        seen = heights[row] > 0
        mz, intensity = (places + errors[row])[seen], heights[row, seen].astype(np.float32)
        yield Scan(header, mz, intensity, places, noise[row].astype(np.float32))
