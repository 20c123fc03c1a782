"""Which fragments to monitor: strong ones, in range, that little else shares."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import AMMONIA, PROTON, WATER
from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.observations import Ion
from mzpilot.domain.proteome import Proteome
from mzpilot.transitions.candidates import Models
from mzpilot.transitions.evidence import Library, Spectrum
from mzpilot.transitions.interference import Background
from mzpilot.transitions.limits import Limits
from mzpilot.transitions.plan import LOPSIDED
from mzpilot.transitions.ranking import Experience, Option

Floats = NDArray[np.float64]

_PRECURSOR_CLEARANCE_MZ, _PRODUCT_CLEARANCE_MZ = 5.0, 1.0
# An ion's worth is its intensity times whichever of these apply.
_B_ION_IN_A_QUADRUPOLE = 0.5
_SHORT_ION = 0.01  # one or two residues, which are common to too many peptides
_SHARED_WITH_A_TARGET = 0.005
_LOPSIDED = 0.0005
_SEEN_INTERFERED = 0.0001
_ABSENT_FROM_SPECTRUM = 0.001
_LISTED = 1.5
_LEAST_CHANCE = 0.02  # so that in a small proteome a single sharer counts heavily
_NOTICEABLE = 0.02  # of another target's strongest ion, or of an ion's own signal
_UNFORESEEN = 0.05  # of the strongest ion: what a fragment that is predicted to be absent may still reach
_LOSS_SHARE = 0.1  # of an ion, which loses water or ammonia
_GOOD_PEAK = 0.01  # of the strongest ion that a targeted run measured


@dataclass(frozen=True)
class _Ions:
    """A precursor's b and y ions of charges 1 and 2, and any that are pinned."""

    is_b: NDArray[np.bool_]
    ordinal: NDArray[np.intp]
    charge: NDArray[np.intp]
    predicted: Floats
    precursor_mz: list[float]  # for each form
    mz: list[Floats]
    usable: Floats  # the share of its worth that an ion keeps for its place and the background
    is_lopsided: NDArray[np.bool_]

    def name(self, at: int) -> Ion:
        return Ion("b" if self.is_b[at] else "y", int(self.ordinal[at]), int(self.charge[at]))

    def where(self, ion: Ion) -> NDArray[np.bool_]:
        return (
            (self.is_b == (ion.series == "b")) & (self.ordinal == ion.ordinal) & (self.charge == ion.charge)
        )


@dataclass(frozen=True)
class Product:
    ion: Ion
    mz: list[float]  # for each form
    intensity: float
    remarks: list[str]


def _ion_mz(peptide: Peptide, is_b: NDArray, ordinal: NDArray, charge: NDArray) -> Floats:
    running = np.cumsum(peptide.residue_masses())
    return np.where(is_b, running[ordinal - 1], running[-1] - running[-ordinal - 1] + WATER) / charge + PROTON


def _lopsided(
    forms_mz: list[Floats], charge: NDArray, own: Floats, as_rival: Floats, width_mz: float
) -> NDArray[np.bool_]:
    """The ions that pass Q3 with another fragment of their peptide in only its light or its heavy form.

    That fragment adds to one side of the light/heavy ratio.
    """
    if len(forms_mz) < 2:
        return np.zeros(len(own), np.bool_)
    losses_mz = np.array([[0], [WATER], [AMMONIA]]) / charge
    light, heavy = (np.abs(mz[:, None] - (mz - losses_mz).ravel()) <= width_mz for mz in forms_mz)
    return (light ^ heavy) @ np.outer([1, _LOSS_SHARE, _LOSS_SHARE], as_rival).ravel() > _NOTICEABLE * own


def _measured(ions: _Ions, spectrum: Spectrum | None) -> Floats:
    """NaN for the ions that the spectrum lacks."""
    heights = spectrum.intensities if spectrum else {}
    if not heights:
        return np.full(len(ions.usable), np.nan)
    return np.array([heights.get(ions.name(at), np.nan) for at in range(len(ions.usable))])


class ProductChooser:
    def __init__(
        self,
        proteome: Proteome,
        fixed: Sequence[ModificationRule],
        models: Models,
        limits: Limits,
        library: Library,
    ) -> None:
        self._proteome, self._fixed, self._models = proteome, fixed, models
        self._limits, self._library = limits, library
        self._known: dict[tuple, _Ions] = {}
        self._background: Future[Background] | None = None

    def prepare(self) -> Future[Background]:
        """Start indexing the proteome, which NumPy can do while the caller ranks peptides."""
        if not self._background:
            pool = ThreadPoolExecutor(1)
            self._background = pool.submit(Background, self._proteome, self._fixed, self._models.retention)
            pool.shutdown(wait=False)
        return self._background

    def choose(
        self, options: Sequence[Option], counts: Sequence[int], experience: Experience
    ) -> list[list[Product]]:
        """For each option its products, the most intense first."""
        keys = [(each.candidate.text, each.charge, each.labels, each.heavy, each.ions) for each in options]
        self._learn(
            {key: option for key, option in zip(keys, options, strict=True) if key not in self._known}
        )
        ions = [self._known[key] for key in keys]
        shared = self._shared_with_targets(options, ions)
        return [self._best(*each, experience) for each in zip(options, ions, shared, counts, strict=True)]

    def _learn(self, new: dict[tuple, Option]) -> None:
        options = list(new.values())
        found = self._models.fragments.predict(
            [option.candidate.peptide for option in options], [option.charge for option in options]
        )
        bounds = found.peptide.searchsorted(np.arange(len(options) + 1)).tolist()
        columns = (
            found.ion_type == "b",
            found.ordinal,
            found.fragment_charge,
            found.intensity.astype(np.float64),
        )
        for (key, option), low, high in zip(new.items(), bounds, bounds[1:], strict=False):
            own: list[NDArray] = [column[low:high] for column in columns]
            for ion in (ion for ion in option.ions if ion.charge > min(option.charge, 2)):
                extra = (ion.series == "b", ion.ordinal, ion.charge, 0.0)
                own = [np.append(column, value) for column, value in zip(own, extra, strict=True)]
            self._known[key] = self._ions(option, *own)

    def _ions(
        self, option: Option, is_b: NDArray, ordinal: NDArray, charge: NDArray, predicted: Floats
    ) -> _Ions:
        limits, forms = self._limits, [peptide for _, peptide in option.forms()]
        precursors = [peptide.mz(option.charge) for peptide in forms]
        products = [_ion_mz(peptide, is_b, ordinal, charge) for peptide in forms]
        usable = np.where(ordinal < 3, _SHORT_ION, 1.0) * ((ordinal > 1) | ~is_b)
        for precursor_mz, mz in zip(precursors, products, strict=True):
            usable *= (mz >= limits.instrument.min_mz) & (mz <= limits.instrument.max_mz)
            usable *= np.abs(mz - precursor_mz) > _PRECURSOR_CLEARANCE_MZ
        background = self.prepare().result()
        sharers, chance = background.sharers(
            forms[0], option.charge, option.irt, products[0], (limits.q1_width_mz, limits.q3_width_mz)
        )
        usable /= 1 + sharers / (_LEAST_CHANCE + chance)
        is_rare = is_b & ((ordinal == 1) | (charge >= option.charge))
        as_rival = predicted + _UNFORESEEN * ~is_rare
        is_lopsided = _lopsided(products, charge, predicted, as_rival, limits.q3_width_mz)
        return _Ions(is_b, ordinal, charge, predicted, precursors, products, usable, is_lopsided)

    def _shared_with_targets(self, options: Sequence[Option], ions: list[_Ions]) -> list[NDArray[np.bool_]]:
        """The ions that another target, monitored at the same time, also sends through both quadrupoles."""
        forms = sorted(
            (mz, number, form)
            for number, each in enumerate(ions)
            for form, mz in enumerate(each.precursor_mz)
        )
        precursor_mz, owner = (np.array([form[column] for form in forms]) for column in (0, 1))
        centre = np.array([options[number].rt_min or 0 for _, number, _ in forms])
        reach = np.array([(options[number].window_min or np.inf) / 2 for _, number, _ in forms])
        strong = [ions[number].mz[form][ions[number].predicted > _NOTICEABLE] for _, number, form in forms]
        width, shared = self._limits.q1_width_mz, [np.zeros(len(each.usable), np.bool_) for each in ions]
        lows, highs = (
            precursor_mz.searchsorted(precursor_mz - width),
            precursor_mz.searchsorted(precursor_mz + width),
        )
        for at, (_, number, form) in enumerate(forms):
            near = slice(lows[at], highs[at])
            is_rival = (np.abs(centre[near] - centre[at]) <= reach[near] + reach[at]) & (
                owner[near] != number
            )
            if is_rival.any():
                theirs = np.concatenate([strong[other] for other in lows[at] + np.flatnonzero(is_rival)])
                apart = np.abs(ions[number].mz[form][:, None] - theirs)
                shared[number] |= (apart <= self._limits.q3_width_mz).any(axis=1)
        return shared

    def _spectrum(self, option: Option, experience: Experience) -> Spectrum | None:
        text, charge = option.candidate.text, option.charge
        listed = self._library.spectra.get(text, {}).get(charge)
        return experience.knowledge.spectrum(text, charge) or (
            Spectrum(listed, "library") if listed else None
        )

    def _intensities(self, ions: _Ions, measured: Floats, is_targeted: bool) -> tuple[Floats, Floats]:
        """Each ion's intensity, and what it is worth on this instrument."""
        discount = np.where(ions.is_b & self._limits.instrument.is_triple_quad, _B_ION_IN_A_QUADRUPOLE, 1)
        is_known = np.isfinite(measured)
        if not np.nansum(measured):
            return ions.predicted, ions.predicted * discount
        # An ion that was not monitored is as strong, beside those that were, as it was predicted to be.
        guessed = ions.predicted * measured[is_known].sum() / max(ions.predicted[is_known].sum(), 0.5)
        intensity = np.where(is_known, measured, guessed * (1 if is_targeted else _ABSENT_FROM_SPECTRUM))
        intensity /= intensity.max()
        return intensity, intensity * np.where(is_known & is_targeted, 1, discount)

    def _best(
        self, option: Option, ions: _Ions, shared: NDArray[np.bool_], count: int, experience: Experience
    ) -> list[Product]:
        text, spectrum = option.candidate.text, self._spectrum(option, experience)
        measured, source = _measured(ions, spectrum), spectrum.source if spectrum else ""
        intensity, worth = self._intensities(ions, measured, source == "targeted")
        worth = worth * ions.usable * np.where(shared, _SHARED_WITH_A_TARGET, 1)
        worth[ions.is_lopsided] *= _LOPSIDED
        # What has worked on the instrument never makes way for a guess.
        is_proven = (measured >= _GOOD_PEAK) & (source == "targeted") & ~shared & ~ions.is_lopsided
        interfered = experience.knowledge.interfered(text, option.charge)
        for ion in interfered:
            worth[ions.where(ion)] *= _SEEN_INTERFERED
            is_proven[ions.where(ion)] = False
        rows = [row for row in experience.listed.get(text, ()) if row.precursor_charge == option.charge]
        for ion in filter(None, {Ion.named(row.fragment, row.product_charge) for row in rows}):
            worth[ions.where(ion)] *= _LISTED
        chosen = [int(ions.where(ion).argmax()) for ion in option.ions]
        products = [each.tolist() for each in ions.mz]
        for at in np.lexsort((-worth, ~is_proven, worth == 0))[: np.count_nonzero(worth)].tolist():
            if len(chosen) >= count:
                break
            if all(abs(mz[at] - mz[other]) > _PRODUCT_CLEARANCE_MZ for mz in products for other in chosen):
                chosen.append(at)
        return [
            Product(
                ion := ions.name(at),
                [mz[at] for mz in products],
                round(float(intensity[at]), 3),
                ["predicted fragment" if np.isnan(measured[at]) else f"{source} fragments"] * bool(source)
                + ["pinned transition"] * (ion in option.ions)
                + ["another target has this transition"] * bool(shared[at])
                + [LOPSIDED] * bool(ions.is_lopsided[at])
                + ["interference seen"] * (ion in interfered),
            )
            for at in sorted(chosen, key=lambda at: -intensity[at])
        ]
