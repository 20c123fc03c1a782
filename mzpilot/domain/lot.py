"""A reagent lot's isotopic impurities."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.kits import Kit
from mzpilot.errors import UserError


@dataclass(frozen=True)
class LotSheet:
    source: str
    spread: Mapping[str, Mapping[str, float]]  # for each tag, the share of its ions in each channel

    def matrix(self, kit: Kit) -> NDArray[np.float64]:
        """[observed channel, true tag]. Ions that land outside the kit's channels are lost."""
        if missing := [name for name in kit.channels if name not in self.spread]:
            raise UserError(
                f"{self.source} has no row for {', '.join(missing)}, which {kit.name} has. Give the sheet of "
                "the lot that was used, or add a row of zeros for each tag that was not."
            )
        return np.array(
            [[self.spread[tag].get(channel, 0.0) for tag in kit.channels] for channel in kit.channels]
        )
