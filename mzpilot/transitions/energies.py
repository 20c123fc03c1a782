"""Collision energies: the instrument's equation, unless the user has set another."""

import re
from collections.abc import Sequence

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.instruments import Instrument
from mzpilot.errors import UserError
from mzpilot.transitions.lookup import isobaric

_NUMBER = r"\d*\.?\d+"
_RULE = re.compile(
    rf"(?:([A-Z]+)?/?([1-6])?\+?=)?(?:({_NUMBER})\*?M/?Z([+-]{_NUMBER})?|({_NUMBER}))", re.IGNORECASE
)
_MAX_ENERGY, _HIGH_MZ = 200, 1000


class Energies:
    """Rules are `25`, `2=0.034*mz+2.3`, `VEIFYR=17` or `VEIFYR/2=17`. The most particular one counts."""

    def __init__(self, instrument: Instrument, rules: Sequence[str]) -> None:
        self._instrument = instrument
        self._lines: dict[tuple[str, int], tuple[float, float]] = {}
        for rule in rules:
            parts = _RULE.fullmatch(rule.replace(" ", "").replace(",", "."))
            slope, intercept = (float(parts[3] or 0), float(parts[4] or parts[5] or 0)) if parts else (0, 0)
            if not parts or not 0 < slope * _HIGH_MZ + intercept <= _MAX_ENERGY:
                raise UserError(
                    f"{rule!r} is not a collision energy up to {_MAX_ENERGY}. Write 25 for all, "
                    "2=0.034*mz+2.3 for a charge, or VEIFYR=17 for a peptide."
                )
            self._lines[isobaric((parts[1] or "").upper()), int(parts[2] or 0)] = slope, intercept

    @property
    def sequences(self) -> set[str]:
        return {sequence for sequence, _ in self._lines if sequence}

    def of(self, light: Peptide, charge: int) -> float:
        sequence, mz = isobaric(light.sequence), light.mz(charge)
        for key in ((sequence, charge), (sequence, 0), ("", charge), ("", 0)):
            if key in self._lines:
                slope, intercept = self._lines[key]
                return round(max(slope * mz + intercept, 0), 1)
        return self._instrument.collision_energy(mz, charge)
