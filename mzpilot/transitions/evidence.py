"""What libraries and unlabelled runs say about each peptide, pooled."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mzpilot.domain.observations import Ion, Observations, Sighting
from mzpilot.transitions.lookup import isobaric
from mzpilot.transitions.timing import MeasuredTimes, pool_times

_MIN_IONS = 3
_RECENT_RUNS = 20
_INTERFERED_SHARE = 0.3  # of the runs that monitored the ion


@dataclass(frozen=True)
class Library:
    """By ProForma: the spectrum at each charge, and the time on the library's own scale."""

    spectra: Mapping[str, Mapping[int, Mapping[Ion, float]]] = field(default_factory=dict)
    times: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Spectrum:
    intensities: Mapping[Ion, float]
    source: str  # "observed", "library" or "targeted"; the last holds only the ions that were monitored


def run_times(runs: Sequence[Observations]) -> list[dict[str, float]]:
    """Each run's time for each peptide, from its strongest precursor."""
    return [
        {
            isobaric(each.peptide): each.rt_min
            for each in sorted(run.sightings, key=lambda each: each.signal)
            if each.rt_min is not None
        }
        for run in runs
    ]


class Knowledge:
    """Peptides are asked for by ProForma, and I counts as L, since no run can tell them apart."""

    def __init__(self, runs: Sequence[Observations] = ()) -> None:
        self.runs = tuple(runs)
        self._sightings: dict[str, list[tuple[Observations, Sighting, float]]] = defaultdict(list)
        for run in runs:
            total = sum(each.signal for each in run.sightings) or 1
            for each in run.sightings:
                self._sightings[isobaric(each.peptide)].append((run, each, each.signal / total))
        self.measured: MeasuredTimes = pool_times(run_times(runs))

    def timed_peptides(self) -> dict[str, float]:
        """Measured times, by the peptides as they were spelled."""
        return {self._sightings[key][0][1].peptide: time for key, (time, _) in self.measured.times.items()}

    def time(self, text: str) -> tuple[float, float] | None:
        return self.measured.times.get(isobaric(text))

    def signal(self, text: str) -> float | None:
        """The peptide's mean share of the signal, in the runs that saw it."""
        found = self._sightings.get(isobaric(text))
        return sum(share for *_, share in found) / len({run.run for run, *_ in found}) if found else None

    def charges(self, text: str) -> dict[int, float]:
        signals: dict[int, float] = defaultdict(float)
        for _, sighting, share in self._sightings.get(isobaric(text), ()):
            if sighting.charge:
                signals[sighting.charge] += share
        return signals

    def _of_precursor(self, text: str, charge: int) -> list[tuple[Observations, Sighting]]:
        return [
            (run, each) for run, each, _ in self._sightings.get(isobaric(text), ()) if each.charge == charge
        ]

    def spectrum(self, text: str, charge: int) -> Spectrum | None:
        """Mean relative intensities. Targeted runs, which are from the assay's own instrument, come first."""
        found = [
            (run, each) for run, each in self._of_precursor(text, charge) if len(each.fragments) >= _MIN_IONS
        ]
        targeted = [(run, each) for run, each in found if run.is_targeted]
        sums: dict[Ion, float] = defaultdict(float)
        counts: Counter[Ion] = Counter()
        for _, each in (targeted or found)[-_RECENT_RUNS:]:
            clean = {ion: height for ion, height in each.fragments if ion not in each.interfered}
            top = max(clean.values(), default=0)
            for ion, height in clean.items() if top else ():
                sums[ion] += height / top
                counts[ion] += 1
        if not sums:
            return None
        if targeted:
            return Spectrum({ion: total / counts[ion] for ion, total in sums.items()}, "targeted")
        return Spectrum(sums, "observed")

    def interfered(self, text: str, charge: int) -> set[Ion]:
        """An ion that was replaced is no longer monitored, so its record stands and it does not come back."""
        monitored: Counter[Ion] = Counter()
        flagged: Counter[Ion] = Counter()
        for _, each in self._of_precursor(text, charge):
            monitored.update({*dict(each.fragments), *each.interfered})
            flagged.update(each.interfered)
        return {ion for ion, count in flagged.items() if count >= _INTERFERED_SHARE * monitored[ion]}
