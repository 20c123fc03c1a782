"""From SRM chromatograms or PRM scans to each peptide's traces, by the assay or else by Q1 and Q3."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.assay import Assay, Transition
from mzpilot.domain.cohort import Analyte
from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.export.rows import PRECURSOR_ONLY
from mzpilot.quant.peaks import Floats, Trace
from mzpilot.transitions.labels import light_form
from mzpilot.transitions.plan import STANDARD

_SAME_Q1_MZ = 0.005
_MZ_A_MIN = 0.05  # in choosing a trace, a minute outside its time counts as much as this in m/z
_ACCURATE_PPM, _ION_TRAP_MZ = {"ft": 20.0, "tof": 40.0}, 0.35
_LISTED_PRODUCTS, _LOWEST_PRODUCT_MZ, _PRECURSOR_REACH_MZ = 5, 200.0, 2.0
_MIN_REPEATS, _MIN_REPEATED_SHARE = 8, 0.8
_MIN_DIA_WINDOWS = 10


def is_prm(precursors_mz: Floats) -> bool:
    """Whether MS2 scans keep returning to the same precursors, and these are not the even windows of DIA."""
    targets, repeats = np.unique(precursors_mz[np.isfinite(precursors_mz)].round(3), return_counts=True)
    if repeats[repeats >= _MIN_REPEATS].sum() <= _MIN_REPEATED_SHARE * len(precursors_mz):
        return False
    # Windows of DIA, even or not, follow each other in one ascending sweep that every cycle repeats.
    gaps = np.diff(targets)
    is_even = np.abs(np.diff(gaps)) <= 0.15 * gaps[1:]
    return len(targets) < _MIN_DIA_WINDOWS or is_even.mean() < 0.6


class Channel(NamedTuple):
    """Something that the instrument monitored: a transition or, with no product, a precursor's spectra."""

    precursor_mz: float
    product_mz: float
    rt_min: Floats
    intensity: Floats | None = None
    scans: tuple[Scan, ...] = ()

    def trace(self, product_mz: float) -> Trace:
        if self.intensity is not None:
            return Trace(self.rt_min, self.intensity)
        ppm = _ACCURATE_PPM.get(self.scans[0].header.analyser)
        reach = product_mz * ppm / 1e6 if ppm else _ION_TRAP_MZ
        edges = np.array([product_mz - reach, product_mz + reach])
        sums = [sum(scan.intensity[slice(*scan.mz.searchsorted(edges))].tolist()) for scan in self.scans]
        return Trace(self.rt_min, np.array(sums, float))

    def products_mz(self) -> list[float]:
        """For spectra, the tallest fragments of the fullest one."""
        if self.intensity is not None:
            return [self.product_mz]
        scan = max(self.scans, key=lambda scan: float(scan.intensity.sum()))
        chosen: list[float] = []
        for mz in scan.mz[np.argsort(-scan.intensity, kind="stable")].tolist():
            is_apart = all(abs(mz - other) > _PRECURSOR_REACH_MZ for other in (self.precursor_mz, *chosen))
            if is_apart and mz > _LOWEST_PRODUCT_MZ and len(chosen) < _LISTED_PRODUCTS:
                chosen.append(round(mz, 4))
        return sorted(chosen)


def srm_channels(chromatograms: Iterable[Chromatogram]) -> list[Channel]:
    channels = []
    for each in chromatograms:
        header, order = each.header, np.argsort(each.rt_min, kind="stable")
        if header.kind == "srm" and header.precursor_mz and header.product_mz and len(order):
            values = each.rt_min[order], each.intensity[order].astype(float)
            channels.append(Channel(header.precursor_mz, header.product_mz, *values))
    return channels


def prm_channels(scans: Iterable[Scan]) -> list[Channel]:
    by_precursor = defaultdict(list)
    for scan in scans:
        header = scan.header
        if header.ms_level == 2 and header.precursors and header.rt_min is not None:
            by_precursor[round(header.precursors[0].mz, 3)].append(scan)
    channels = []
    for mz, own in sorted(by_precursor.items()):
        own.sort(key=lambda scan: scan.header.rt_min or 0)
        channels.append(Channel(mz, np.nan, np.array([scan.header.rt_min for scan in own]), None, tuple(own)))
    return channels


class Monitored:
    """All that one injection monitored."""

    def __init__(self, channels: Iterable[Channel], tolerance_mz: float) -> None:
        self.channels = sorted(channels, key=lambda channel: channel.precursor_mz)
        self._tolerance_mz = tolerance_mz
        facts = [(*channel[:2], channel.rt_min[0], channel.rt_min[-1]) for channel in self.channels]
        self._q1, self._q3, self.start_min, self.end_min = np.array(facts).reshape(-1, 4).T

    def digest(self) -> str:
        """What no two measurements share."""
        digest = hashlib.sha256()
        for channel in self.channels:
            digest.update(channel.rt_min.tobytes())
            digest.update(
                (channel.scans[0].intensity if channel.scans else channel.trace(0).intensity).tobytes()
            )
        return digest.hexdigest()

    def match(self, schedule: Floats) -> NDArray[np.intp]:
        """The channel for each row of `schedule_of`, or -1. Time decides between those of like m/z."""
        q1, q3, start_min, end_min = schedule.T
        first = self._q1.searchsorted(q1 - self._tolerance_mz)
        counts = self._q1.searchsorted(q1 + self._tolerance_mz, "right") - first
        rows = np.repeat(np.arange(len(q1)), counts)
        columns = np.arange(len(rows)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        q3_errors = np.nan_to_num(np.abs(self._q3[columns] - q3[rows]))
        centres = (self.start_min + self.end_min)[columns] / 2, (start_min + end_min)[rows] / 2
        costs = np.abs(self._q1[columns] - q1[rows]) + q3_errors
        costs += _MZ_A_MIN * np.nan_to_num(np.abs(np.subtract(*centres))) / 100
        apart_min = np.fmax(self.start_min[columns] - end_min[rows], start_min[rows] - self.end_min[columns])
        costs += _MZ_A_MIN * np.fmax(apart_min, 0)
        fitting = np.flatnonzero(q3_errors <= self._tolerance_mz)
        best_first = fitting[np.argsort(costs[fitting], kind="stable")]
        matched, places = np.unique(rows[best_first], return_index=True)
        found = np.full(len(q1), -1)
        found[matched] = columns[best_first[places]]
        return found


def schedule_of(assay: Assay) -> Floats:
    """A row of Q1, Q3, start and end for each transition. The times are NaN where it has no window."""
    rows = [(row.precursor_mz, row.product_mz, row.rt_min, row.window_min) for row in assay]
    q1, q3, rt_min, window_min = np.array(rows, float).reshape(-1, 4).T
    return np.column_stack([q1, q3, rt_min - window_min / 2, rt_min + window_min / 2])


def with_products(assay: Assay) -> Assay:
    """An isolation list names no fragments, so its peptides' y ions from y3 up are taken."""

    def products(row: Transition) -> list[Transition]:
        ions = list(enumerate(row.peptide.y_ions().tolist(), 1))[2:]
        return [replace(row, fragment=f"y{at}", product_charge=1, product_mz=mz) for at, mz in ions]

    return tuple(
        each for row in assay for each in (products(row) if row.fragment == PRECURSOR_ONLY else [row])
    )


class Form(NamedTuple):
    """The light or the heavy form of a transition."""

    peptide: str
    precursor_mz: float
    product_mz: float
    trace: Trace | None  # None if the run did not monitor it


@dataclass
class Precursor:
    """One peptide at one charge, with its heavy partner. Both forms are keyed by the light transition."""

    name: str
    light: dict[Analyte, Form] = field(default_factory=dict)
    heavy: dict[Analyte, Form] = field(default_factory=dict)
    planned_min: float | None = None

    @property
    def analytes(self) -> list[Analyte]:
        return list({**self.light, **self.heavy})


def _of_assay(monitored: Monitored, assay: Assay, found: NDArray[np.intp]) -> list[Precursor]:
    precursors: dict[tuple[object, ...], Precursor] = {}
    analytes: dict[tuple[object, ...], Analyte] = {}
    names = {peptide: (str(light_form(peptide)), str(peptide)) for peptide in {row.peptide for row in assay}}
    order = {key: at for at, key in enumerate(dict.fromkeys(names[row.peptide][0] for row in assay))}
    rows = sorted(zip(assay, found.tolist(), strict=True), key=lambda pair: pair[0].label == "heavy")
    for row, at in rows:
        (light, own), is_heavy = names[row.peptide], row.label == "heavy"
        key = light, row.precursor_charge, row.protein
        precursor = precursors.setdefault(key, Precursor(f"{light} {key[1]}+", planned_min=row.rt_min))
        forms = precursor.heavy if is_heavy else precursor.light
        ion = *key, row.fragment, row.product_charge
        # Steps of collision energy repeat a fragment, and so do fragments with no name.
        repeat = next(count for count in itertools.count() if analytes.get((*ion, count)) not in forms)
        if (*ion, repeat) not in analytes:
            fragment = f"{row.fragment} #{repeat + 1}" if repeat and row.fragment else row.fragment
            q1, q3 = (
                (None, None)
                if is_heavy and row.fragment
                else (round(row.precursor_mz, 4), round(row.product_mz, 4))
            )
            analytes[*ion, repeat] = Analyte(
                row.protein or light,
                light,
                key[1],
                fragment,
                row.product_charge,
                q1,
                q3,
                STANDARD in row.evidence,
            )
        trace = monitored.channels[at].trace(row.product_mz) if at >= 0 else None
        forms[analytes[*ion, repeat]] = Form(own, row.precursor_mz, row.product_mz, trace)
    return [precursors[key] for key in sorted(precursors, key=lambda key: order[str(key[0])])]


def _coeluting(channels: list[Channel]) -> Iterator[list[Channel]]:
    """Channels of one Q1 whose times overlap."""
    steps = np.diff([channel.precursor_mz for channel in channels], prepend=-np.inf) > _SAME_Q1_MZ
    for _, pairs in itertools.groupby(zip(np.cumsum(steps), channels, strict=True), lambda pair: pair[0]):
        group: list[Channel] = []
        for channel in sorted((channel for _, channel in pairs), key=lambda channel: channel.rt_min[0]):
            if group and channel.rt_min[0] > group[0].rt_min[-1]:
                yield group
                group = []
            group.append(channel)
        yield group


def _unnamed(channels: list[Channel]) -> Iterator[Precursor]:
    taken: dict[str, int] = defaultdict(int)
    for group in _coeluting(channels):
        q1 = round(group[0].precursor_mz, 4)
        taken[name := f"Q1 {q1:.3f}"] += 1
        precursor = Precursor(name if taken[name] == 1 else f"{name} #{taken[name]}")
        products = [(mz, channel) for channel in group for mz in channel.products_mz()]
        for mz, channel in sorted(products, key=lambda pair: pair[0]):
            analyte, repeats = Analyte(precursor.name, precursor_mz=q1, product_mz=round(mz, 4)), 1
            while analyte in precursor.light:
                repeats += 1
                analyte = replace(analyte, fragment=f"#{repeats}")
            precursor.light[analyte] = Form("", channel.precursor_mz, mz, channel.trace(mz))
        if precursor.light:  # a PRM target may show no product at all
            yield precursor


def precursors_of(monitored: Monitored, assay: Assay) -> list[Precursor]:
    """The assay's precursors, and then whatever else was monitored."""
    found = monitored.match(schedule_of(assay))
    used = set(found.tolist())
    others = [channel for at, channel in enumerate(monitored.channels) if at not in used]
    return [*_of_assay(monitored, assay, found), *_unnamed(others)]
