"""Retention times from an MRM scouting run, for `design --calibrate`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.assay import Assay, Transition
from mzpilot.domain.observations import Observations
from mzpilot.domain.scan import Chromatogram
from mzpilot.domain.settings.cohort import CohortSettings
from mzpilot.errors import UserError
from mzpilot.formats.mzml import MzmlRun
from mzpilot.transitions.labels import heavy_form, light_form
from mzpilot.workflows.targeted.cells import Usual
from mzpilot.workflows.targeted.measuring import measure, observations_of
from mzpilot.workflows.targeted.traces import Channel, Monitored, precursors_of, srm_channels

_MOST_SPECTRA = 500  # some instruments add a few to an MRM run
_CHARGES = (1, 2, 3, 4)


def mrm_channels(path: Path) -> list[Channel]:
    """Nothing unless the file is an MRM run."""
    if not path.name.lower().removesuffix(".gz").endswith(".mzml"):
        return []
    run = MzmlRun(path)
    items = run if run.spectrum_count <= _MOST_SPECTRA else ()
    return srm_channels(item for item in items if isinstance(item, Chromatogram))


def _forms(peptides: Iterable[Peptide]) -> Iterator[Peptide]:
    for peptide in peptides:
        yield peptide
        if peptide.sequence[-1] in "KR" and peptide == light_form(peptide):
            yield heavy_form(peptide)


def _explained(peptide: Peptide, charge: int, channels: Sequence[Channel], tolerance_mz: float) -> Assay:
    """Those of the channels that are b or y ions of this precursor."""
    ions = [
        (f"{series}{ordinal}", ion_charge, mz)
        for ion_charge in (1, 2)
        for series, masses in (("y", peptide.y_ions(ion_charge)), ("b", peptide.b_ions(ion_charge)))
        for ordinal, mz in enumerate(masses.tolist(), 1)
    ]
    nearest = (min(ions, key=lambda ion: abs(ion[2] - channel.product_mz)) for channel in channels)
    return tuple(
        Transition(
            "",
            peptide,
            charge,
            peptide.mz(charge),
            *ion,
            "light" if peptide == light_form(peptide) else "heavy",
        )
        for channel, ion in zip(channels, nearest, strict=True)
        if abs(ion[2] - channel.product_mz) <= tolerance_mz
    )


def _named(channels: Sequence[Channel], peptides: Iterable[Peptide], tolerance_mz: float) -> Assay:
    """For each Q1, the peptide that explains most of its products, if that is over half and no other ties."""
    by_q1 = defaultdict(list)
    for channel in channels:
        by_q1[round(channel.precursor_mz, 3)].append(channel)
    # By text, since a mass that was written and read back differs in its last digits, and would tie.
    forms = {str(form): form for form in _forms(peptides)}
    precursors = [(form, charge) for form in forms.values() for charge in _CHARGES]
    precursors_mz = np.array([form.mz(charge) for form, charge in precursors])
    assay: Assay = ()
    for q1, own in by_q1.items():
        near = np.flatnonzero(np.abs(precursors_mz - q1) <= tolerance_mz)
        *_, second, best = sorted(
            [(), (), *(_explained(*precursors[at], own, tolerance_mz) for at in near)], key=len
        )
        if 2 * len(best) > len(own) and len(best) > len(second):
            assay += best
    return assay


def scouted(
    path: Path, channels: Sequence[Channel], peptides: Iterable[Peptide], settings: CohortSettings
) -> Observations:
    """What the run shows of those of `peptides` that it monitored, light or heavy."""
    assay = _named(channels, peptides, settings.match_tolerance_mz)
    precursors = precursors_of(Monitored(channels, settings.match_tolerance_mz), assay)
    observations = observations_of(str(path), measure(precursors, Usual.unknown(), settings))
    if not observations.sightings:
        found = "has no peak for" if assay else "monitors no transition of"
        raise UserError(f"{path} {found} the targets' peptides. Check --targets and --fixed-mod.")
    return observations
