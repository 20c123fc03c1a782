"""Isobaric labelling kits and their reporter ions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import CARBON_13, DEUTERIUM, ELECTRON, NITROGEN_15, formula_mass
from mzpilot.chemistry.modifications import MODIFICATIONS, ModificationRule

Family = Literal["tmt", "itraq"]
_LIGHTEST_MZ = {
    "tmt": formula_mass(C=8, H=16, N=1) - ELECTRON,
    "itraq": formula_mass(C=6, H=13, N=2) - ELECTRON,
}


@dataclass(frozen=True)
class Channel:
    """A reporter ion: its family's lightest ion with some atoms made heavy."""

    name: str
    family: Family
    carbon_13: int
    nitrogen_15: int
    deuterium: int = 0

    @property
    def mz(self) -> float:
        heavy = self.carbon_13 * CARBON_13 + self.nitrogen_15 * NITROGEN_15 + self.deuterium * DEUTERIUM
        return _LIGHTEST_MZ[self.family] + heavy


def _tmt_channel(carbons: int, nitrogen: int, deuterium: int) -> Channel:
    series = "N" if nitrogen else "C" if carbons else ""
    return Channel(
        f"{126 + carbons + nitrogen + deuterium}{series}{'D' * deuterium}",
        "tmt",
        carbons,
        nitrogen,
        deuterium,
    )


_TMT = [_tmt_channel(c, n, d) for c in range(9) for n in (0, 1) for d in (0, 1) if c + n + d < 10]
_ITRAQ_HEAVY_ATOMS = [(0, 0), (1, 0), (1, 1), (2, 1), (3, 1), (3, 2), (4, 2), (6, 2)]
_ITRAQ = [Channel(str(113 + c + n), "itraq", c, n) for c, n in _ITRAQ_HEAVY_ATOMS]

# Every reporter of every kit, by m/z.
CHANNELS = {channel.name: channel for channel in sorted(_ITRAQ + _TMT, key=lambda channel: channel.mz)}


@dataclass(frozen=True)
class Kit:
    name: str
    channels: tuple[str, ...]  # by m/z
    label: str  # the tag, as named in MODIFICATIONS

    @property
    def family(self) -> Family:
        return CHANNELS[self.channels[0]].family

    @property
    def tag_mass(self) -> float:
        return MODIFICATIONS[self.label].mass

    @property
    def reporter_mz(self) -> NDArray[np.float64]:
        return np.array([CHANNELS[name].mz for name in self.channels])

    @property
    def label_rules(self) -> tuple[ModificationRule, ModificationRule]:
        return ModificationRule(self.tag_mass, "", "n-term"), ModificationRule(self.tag_mass, "K")


_TMT35 = tuple(name for name, channel in CHANNELS.items() if channel.family == "tmt")
_TMT18 = tuple(name for name in _TMT35 if not name.endswith("D"))

# Smallest first within a label. The first TMT6 reagents had 127C and 129C where today's have 127N and 129N.
KITS = {
    kit.name: kit
    for kit in (
        Kit("tmt6", ("126", "127N", "128C", "129N", "130C", "131N"), "TMT6plex"),
        Kit("tmt6-original", ("126", "127C", "128C", "129C", "130C", "131N"), "TMT6plex"),
        Kit("tmt10", _TMT18[:10], "TMT6plex"),
        Kit("tmt11", _TMT18[:11], "TMT6plex"),
        Kit("tmtpro16", _TMT18[:16], "TMTpro"),
        Kit("tmtpro18", _TMT18, "TMTpro"),
        Kit("tmtpro32", tuple(name for name in _TMT35 if name not in ("134C", "135N", "135CD")), "TMTpro"),
        Kit("tmtpro35", _TMT35, "TMTpro"),
        Kit("itraq4", ("114", "115", "116", "117"), "iTRAQ4plex"),
        Kit("itraq8", tuple(channel.name for channel in _ITRAQ), "iTRAQ8plex"),
    )
}
