"""Reporter ions as a real lot of tags gives them, and as a crowded Orbitrap fuses them."""

import numpy as np

from mzpilot.chemistry.kits import CHANNELS, Channel, Kit
from mzpilot.simulation.molecules import Floats

_ATOMS = {"tmt": (8, 1), "itraq": (6, 2)}  # carbons and nitrogens in a reporter
_NATURAL_13C, _NATURAL_15N = 0.0107, 0.0037
_UNENRICHED = 0.006  # the chance that an atom meant to be heavy is light
_NEIGHBOURS_MZ = 0.01
# Usual AGC targets stay under this many ions in a pair of reporters; a target of a million does not.
COALESCENCE_IONS = 12_000.0


def _isotopologues(tag: Channel) -> dict[float, float]:
    """Shares by m/z of a tag's reporter and of those that differ from it by one heavy atom."""
    carbons, nitrogens = _ATOMS[tag.family]
    odds = {
        (0, 0, 0): 1.0,
        (1, 0, 0): (carbons - tag.carbon_13) * _NATURAL_13C,
        (0, 1, 0): (nitrogens - tag.nitrogen_15) * _NATURAL_15N,
        (-1, 0, 0): tag.carbon_13 * _UNENRICHED,
        (0, -1, 0): tag.nitrogen_15 * _UNENRICHED,
        (0, 0, -1): tag.deuterium * _UNENRICHED,
    }
    total = sum(odds.values())
    return {
        Channel("", tag.family, tag.carbon_13 + c, tag.nitrogen_15 + n, tag.deuterium + d).mz: weight / total
        for (c, n, d), weight in odds.items()
        if weight
    }


class Reporters:
    """Where each tag's ions land. `lot`, tag by channel, replaces the impurities that isotopes would give."""

    def __init__(self, kit: Kit, impurities: bool = True, lot: Floats | None = None) -> None:
        self.tag_mass = kit.tag_mass
        if lot is not None or not impurities:
            self.mz = kit.reporter_mz
            self.spread = np.eye(len(self.mz)) if lot is None else lot
        else:
            tags = [_isotopologues(CHANNELS[name]) for name in kit.channels]
            self.mz = np.array(sorted({mz for tag in tags for mz in tag}))
            self.spread = np.array([[tag.get(mz, 0.0) for mz in self.mz] for tag in tags])
        self.lot = self.spread[:, np.searchsorted(self.mz, kit.reporter_mz)]
        self._cluster = np.concatenate([[0], np.cumsum(np.diff(self.mz) > _NEIGHBOURS_MZ)])

    def positions(self, ions: Floats, fusing_ions: float) -> Floats:
        """The m/z at which the reporters appear: close neighbours pull together as their ions grow many."""
        together = np.bincount(self._cluster, ions) + 1e-9
        centre = (np.bincount(self._cluster, ions * self.mz) / together)[self._cluster]
        pull = 1 - np.sqrt(1 - np.minimum(together / fusing_ions, 1) ** 4)
        return self.mz + pull[self._cluster] * (centre - self.mz)
