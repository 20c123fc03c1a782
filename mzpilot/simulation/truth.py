"""What really happened in each scan and trace."""

from typing import NamedTuple

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.assay import Transition


class ScanTruth(NamedTuple):
    """The peptide is the one that the instrument chose, or was told to isolate."""

    native_id: str
    ms_level: int
    rt_min: float
    reached_target: bool
    mass_error_ppm: float
    lost: bool = False  # acquired, but never delivered
    peptide: Peptide | None = None
    charge: int | None = None
    protein: str | None = None
    in_fasta: bool | None = None
    purity: float | None = None  # the peptide's share of the isolated charges
    reporter_purity: float | None = None  # its share of the reporter ions
    channel_shares: tuple[float, ...] | None = None  # of the peptide alone, as mixed, before impurities
    co_isolated: tuple[Peptide, ...] = ()  # others whose fragments were made, the strongest first


class TraceTruth(NamedTuple):
    """Areas are in counts a second times minutes, at a steady spray."""

    native_id: str
    transition: Transition
    apex_min: float
    area: float  # of the peptide's whole peak
    interference_area: float  # of other compounds, within the window
    in_window: bool  # from two sigmas before the apex to three after
