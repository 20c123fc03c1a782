"""Collision energies for the instrument at hand. An assay does not say which instrument it was made for."""

import functools
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.assay import Assay, Transition
from mzpilot.domain.instruments import INSTRUMENTS, Instrument
from mzpilot.domain.text import counted
from mzpilot.export.options import Energies
from mzpilot.export.rows import is_isolation_list
from mzpilot.transitions.labels import light_form

_SAMPLED_ROWS = 300


class Remark(NamedTuple):
    fact: str
    advice: str  # on the flag `--energies`, which only `export` has


def with_energies(assay: Assay, instrument: Instrument, energies: Energies) -> tuple[Assay, list[Remark]]:
    """The assay with an energy on every row, and what the user should be told of it.

    `auto` recognises another instrument's equation in the energies and replaces the values that follow it.
    Values that follow no equation were set by someone, and are kept, unless volts would be taken for
    normalised energies or the reverse.
    """
    given = [transition for transition in assay if transition.collision_energy is not None]
    stale: list[Transition] = given if energies == "instrument" else []
    notes: list[Remark] = []
    if energies == "auto" and given and not instrument.is_neutral:
        stale, notes = _made_for_another(given, instrument)
    if instrument.is_neutral and energies != "instrument":
        return assay, notes
    stale_ids = set(map(id, stale))
    return tuple(
        replace(transition, collision_energy=_predicted(transition, instrument))
        if transition.collision_energy is None or id(transition) in stale_ids
        else transition
        for transition in assay
    ), notes


def _made_for_another(
    given: list[Transition], instrument: Instrument
) -> tuple[list[Transition], list[Remark]]:
    sample = given[:: -(-len(given) // _SAMPLED_ROWS)]
    # Judged by precursor, so that steps around an equation's value still show the equation.
    precursors = {(each.peptide, each.precursor_charge) for each in sample}
    distinct = {(each.peptide, each.precursor_mz, each.collision_energy): each for each in sample}.values()
    fitting = {
        other: len({(each.peptide, each.precursor_charge) for each in distinct if _follows(each, other)})
        for other in (instrument, *INSTRUMENTS.values())
    }
    source = max(fitting, key=fitting.__getitem__)
    is_recognised = fitting[source] * 2 > len(precursors)
    # Any normalised energy may be someone's choice, also one that is another model's default.
    are_both_normalised = not (source.is_triple_quad or instrument.is_triple_quad)
    if is_isolation_list(given) or (is_recognised and (source is instrument or are_both_normalised)):
        return [], []
    if is_recognised:
        is_same_unit = source.is_triple_quad == instrument.is_triple_quad
        stale = [each for each in given if not is_same_unit or _follows(each, source)]
        others = len(given) - len(stale)
        kept = f" Kept {counted(others, 'value')} that someone had set." * bool(others)
        # Several instruments share an equation, so the energies tell only their kind.
        kind = "volts for a triple quadrupole" if source.is_triple_quad else "normalised energies for PRM"
        origin = "another instrument's" if is_same_unit else kind
        fact = f"The collision energies were {origin}, and are now those for {instrument.name}.{kept}"
        return stale, [Remark(fact, "--energies keep leaves them all as they are.")]
    if not instrument.is_triple_quad and _seem_volts(sample):
        fact = (
            "The collision energies seem to be volts, so the default normalised energy was written instead."
        )
        return given, [Remark(fact, "--energies keep leaves them as they are.")]
    unit = "volts" if instrument.is_triple_quad else "normalised energies"
    advice = "If they were tuned on another kind of instrument, use --energies instrument."
    return [], [Remark(f"The assay's own collision energies were kept, as {unit}.", advice)]


def _seem_volts(sample: list[Transition]) -> bool:
    """A normalised energy is one whole number for most peptides. Volts follow the m/z."""
    pairs = {(each.peptide.sequence, each.collision_energy or 0) for each in sample}
    energy, peptides = Counter(energy for _, energy in pairs).most_common(1)[0]
    return energy % 1 != 0 or peptides * 2 <= len({sequence for sequence, _ in pairs})


@functools.lru_cache(2 * _SAMPLED_ROWS)
def _label_mass(heavy: Peptide) -> float:
    return heavy.mass - light_form(heavy).mass


def _predicted(transition: Transition, instrument: Instrument) -> float:
    """A heavy peptide gets the energy of its light partner."""
    mz, charge = transition.precursor_mz, transition.precursor_charge
    if transition.label == "heavy":
        mz -= _label_mass(transition.peptide) / charge
    return instrument.collision_energy(mz, charge)


def _follows(transition: Transition, instrument: Instrument) -> bool:
    energy, predicted = transition.collision_energy or 0, _predicted(transition, instrument)
    is_rounded = instrument.name == "waters" and energy % 1 == 0
    return abs(energy - predicted) < (0.56 if is_rounded else 0.06)
