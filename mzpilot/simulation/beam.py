"""The ion beam at one moment, and what a collision cell makes of a slice of it."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import CARBON_13, ELECTRON, PROTON, formula_mass
from mzpilot.chemistry.peptide import Peptide
from mzpilot.simulation import molecules
from mzpilot.simulation.analyser import Peaks
from mzpilot.simulation.molecules import ISOTOPES, Floats, Fragments
from mzpilot.simulation.sample import Ions, pooled
from mzpilot.simulation.spec import EMPTY, RunSpec

_SILICON = 27.9769265
_SILOXANE = formula_mass(C=2, H=6, O=1) + _SILICON
# Cyclic siloxanes from laboratory air, which every nanospray source shows.
_AMBIENT = Peaks.singly_charged(np.arange(5, 9) * _SILOXANE + PROTON, np.array([2e6, 3e6, 8e5, 2e5]))
_FAIMS_WIDTH_V = 9.0
_FAIMS_BACKGROUND = 0.15
_BACKGROUND_FLUX = 1.5e5  # charges a second in each unit of m/z, at its most crowded
_BACKGROUND_PEAKS = 160
_MASS_DEFECT = 1.0005  # peptide fragments cluster at whole multiples of this
_FRAGMENTED_IONS = 4  # fainter co-isolated ions give reporters, but fragments only as background
FRAGMENT_TRANSMISSION = 0.45
# Immonium ions, which most beam-type spectra show: P, V, L, H, F and Y.
_IMMONIUM_MZ = (
    np.array(
        [
            formula_mass(C=4, H=8, N=1),
            formula_mass(C=4, H=10, N=1),
            formula_mass(C=5, H=12, N=1),
            formula_mass(C=5, H=8, N=3),
            formula_mass(C=8, H=10, N=1),
            formula_mass(C=8, H=10, N=1, O=1),
        ]
    )
    - ELECTRON
)


class Isolated(NamedTuple):
    """What passes an isolation window, the strongest ion first."""

    ions: NDArray[np.int64]
    flux: Floats
    heavy_atoms: Floats  # the mean isotope number of each ion, as isolated
    background_flux: float

    @property
    def total_flux(self) -> float:
        return float(self.flux.sum()) + self.background_flux

    @property
    def n_fragmented(self) -> int:
        """How many of the first ions give sequence ions of their own."""
        return int(np.count_nonzero(self.flux[:_FRAGMENTED_IONS] > 0.01 * self.total_flux))


class Products(NamedTuple):
    peaks: Peaks
    source: NDArray[np.int64]  # each peak's row in `Isolated`; one past the last for background
    tagged: NDArray[np.bool_]


def background_fragments(rng: np.random.Generator, flux: float, precursor_mz: float) -> Peaks:
    """The fragments of many faint peptides: random, but at the masses that peptides can have."""
    nominal = np.rint(140 + rng.beta(1.3, 2.4, _BACKGROUND_PEAKS) * 2 * precursor_mz)
    mz = nominal * _MASS_DEFECT + rng.normal(0.02, 0.035, _BACKGROUND_PEAKS)
    weights = rng.lognormal(0, 1.1, _BACKGROUND_PEAKS + len(_IMMONIUM_MZ))
    return Peaks.singly_charged(np.concatenate([mz, _IMMONIUM_MZ]), weights * (flux / weights.sum()))


def with_isotopes(fragments: Fragments, flux: float, heavy_atoms: float) -> Peaks:
    """Fragments and their first isotopes: a heavy atom goes to a fragment as often as its size says."""
    light = (1 - fragments.mass_share) ** heavy_atoms
    return Peaks(
        np.concatenate([fragments.mz, fragments.mz + CARBON_13 / fragments.charge]),
        flux * np.concatenate([fragments.share * light, fragments.share * (1 - light)]),
        np.concatenate([fragments.charge, fragments.charge]),
    )


class Beam:
    """The sample as it leaves the column. `survey` moves it to a time, and the other methods look at it."""

    def __init__(self, spec: RunSpec, ions: Ions) -> None:
        self.ions = ions
        self._spec = spec
        tag_mass = spec.tags.tag_mass if spec.tags else None
        self.peptide: Callable[[int], Peptide] = functools.lru_cache(4096)(
            lambda ion: ions.peptide(ion, tag_mass)
        )
        self._fragments: Callable[[int, bool], Fragments] = functools.lru_cache(4096)(
            lambda ion, resonant: molecules.fragment(
                self.peptide(ion), int(ions.charge[ion]), tag_mass, resonant
            )
        )
        self._isotope_mz = ions.mz[:, None] + ISOTOPES * CARBON_13 / ions.charge[:, None]
        self._widest_min = float(ions.sigma_min.max(initial=0))
        self._filled = np.array([[condition != EMPTY for condition in spec.channel_conditions]], float)
        self.survey(0.0, None, 1.0)

    def _flux(self, ions: NDArray[np.int64] | slice, column_min: float) -> Floats:
        table = self.ions
        flux = table.flux[ions] * molecules.elution(
            (column_min - table.apex_min[ions]) / table.sigma_min[ions]
        )
        if self._faims_cv is not None:
            flux *= np.exp(-0.5 * ((self._faims_cv - table.faims_cv[ions]) / _FAIMS_WIDTH_V) ** 2)
        return flux

    def survey(self, column_min: float, faims_cv: float | None, spray: float) -> Peaks:
        """Every isotope peak that elutes now. `eluting` and `eluting_flux` then hold the ions behind them."""
        table, self._faims_cv = self.ions, faims_cv
        before, after = molecules.PEAK_SPAN_SIGMAS
        edges = column_min - after * self._widest_min, column_min - before * self._widest_min
        self.eluting = slice(*np.searchsorted(table.apex_min, edges).tolist())
        self.eluting_flux = spray * self._flux(self.eluting, column_min)

        mixed = pooled(self._spec, self._filled, np.array([column_min]))[0]
        self.background_shares = mixed / max(mixed.sum(), 1e-12)
        crowding = np.exp(-(((column_min / self._spec.duration_min - 0.52) / 0.42) ** 6))
        self._background_flux = _BACKGROUND_FLUX * self._spec.background * self._spec.load * mixed.mean()
        self._background_flux *= crowding * (1 if faims_cv is None else _FAIMS_BACKGROUND)

        flux = (self.eluting_flux[:, None] * table.isotope_shares[self.eluting]).ravel()
        charge = table.charge[self.eluting].astype(float).repeat(len(ISOTOPES))
        peptides = Peaks(self._isotope_mz[self.eluting].ravel(), flux, charge)
        ambient = _AMBIENT._replace(flux=_AMBIENT.flux * spray * (1 if faims_cv is None else 0.02))
        return Peaks.join([peptides, ambient])

    def isolate(self, centre_mz: float, width_mz: float, column_min: float, spray: float) -> Isolated:
        low_mz, high_mz = centre_mz - width_mz / 2, centre_mz + width_mz / 2
        mz = self.ions.mz[self.eluting]
        near = self.eluting.start + np.flatnonzero((mz < high_mz) & (mz > low_mz - len(ISOTOPES)))
        passes = (self._isotope_mz[near] >= low_mz) & (self._isotope_mz[near] < high_mz)
        passed = self.ions.isotope_shares[near] * passes
        share = passed.sum(axis=1)
        rows = np.flatnonzero(share)
        ions, share = near[rows], share[rows]
        heavy_atoms = passed[rows] @ ISOTOPES / share
        flux = spray * share * self._flux(ions, column_min)
        order = np.argsort(-flux, kind="stable")
        background = spray * width_mz * self._background_flux * np.exp(-(((centre_mz - 650) / 450) ** 2))
        return Isolated(ions[order], flux[order], heavy_atoms[order], float(background))

    def collide(
        self, rng: np.random.Generator, isolated: Isolated, centre_mz: float, resonant: bool
    ) -> Products:
        """The sequence ions of everything isolated, at the flux that reaches the analyser."""
        strong = isolated.n_fragmented
        parts, tagged = [], []
        for row in range(strong):
            fragments = self._fragments(int(isolated.ions[row]), resonant)
            flux = FRAGMENT_TRANSMISSION * isolated.flux[row]
            parts.append(with_isotopes(fragments, flux, isolated.heavy_atoms[row]))
            tagged += [fragments.tagged, fragments.tagged]
        rest = isolated.background_flux + float(isolated.flux[strong:].sum())
        parts.append(background_fragments(rng, FRAGMENT_TRANSMISSION * rest, centre_mz))
        tagged.append(rng.random(len(parts[-1].mz)) < 0.7)
        source = np.repeat([*range(strong), len(isolated.ions)], [len(part.mz) for part in parts])
        return Products(Peaks.join(parts), source, np.concatenate(tagged))
