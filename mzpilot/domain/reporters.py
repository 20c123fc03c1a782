"""Identified scans with their reporter ions, from whichever program."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mzpilot.chemistry.kits import Kit
from mzpilot.domain.samples import ChannelSample

if TYPE_CHECKING:
    import polars as pl

# What may be known of a scan. `covariate` is that of a compMS table, and `n_psms` counts the scans in a sum.
SCAN_FACTS = ("ssn", "isolation_specificity", "sps_match", "injection_ms", "covariate", "n_psms")


@dataclass(frozen=True)
class ReporterTable:
    """The PSMs of one run that can quantify.

    `psms` has `protein`, `sequence`, `peptide` (with modifications) and `charge`, any of `SCAN_FACTS`, and
    a column for each channel of the kit that was exported, with 0 for no peak.
    """

    run: str
    kit: Kit
    psms: "pl.DataFrame"
    plex: str = ""  # as the table itself names it
    samples: tuple[ChannelSample, ...] = ()  # one a channel, where the table holds its own design
    is_enriched: bool = False  # for modified peptides
    source: str = ""  # the file, unless it is from a run's folder

    @property
    def channels(self) -> list[str]:
        return [name for name in self.kit.channels if name in self.psms.columns]
