"""What is in each channel of a run: by the sample sheet if there is one, and by the signal."""

from dataclasses import dataclass

import numpy as np

from mzpilot.chemistry.kits import Kit
from mzpilot.errors import UserError
from mzpilot.quant.composition import Floats, leaked_shares, shares
from mzpilot.workflows.inputs import Inputs

_EMPTY_SHARE = 0.1  # of the typical filled channel
_EMPTY_LEAK = 0.12
_MIN_SCANS_TO_CALL_EMPTY = 10


@dataclass(frozen=True)
class Layout:
    samples: dict[str, tuple[str, str]]  # the condition and replicate of each channel that holds a sample
    mixing: Floats | None


def typical_shares(heights: Floats) -> Floats:
    """Each channel's median share over the scans that have reporters; a missing peak counts as nothing."""
    rows = np.nansum(heights, axis=1) > 0
    if not rows.any():
        return np.zeros(heights.shape[1])
    median = np.median(np.nan_to_num(shares(heights[rows])), axis=0)
    return median / (median.sum() or 1)


def empty_channels(kit: Kit, heights: Floats) -> list[str]:
    """The channels with next to no signal, or no more than their neighbours' impurities give."""
    typical = typical_shares(heights)
    if (np.nansum(heights, axis=1) > 0).sum() < _MIN_SCANS_TO_CALL_EMPTY or not typical.any():
        return []
    leaked = leaked_shares(dict(zip(kit.channels, typical.tolist(), strict=True)))
    floor = _EMPTY_SHARE * np.median(typical[typical > 0])
    return [
        name
        for name, share in zip(kit.channels, typical, strict=True)
        if share <= max(floor, _EMPTY_LEAK * leaked[name])
    ]


def layout_of(run: str, kit: Kit, heights: Floats, inputs: Inputs) -> Layout:
    """Raises `UserError` if the sample sheet or the lot sheet does not fit this run."""
    mixing = inputs.lot.matrix(kit) if inputs.lot else None
    if not inputs.samples:
        empty = empty_channels(kit, heights)
        return Layout({name: (name, "1") for name in kit.channels if name not in empty}, mixing)
    plex = inputs.samples.plex_of(run)
    listed = zip(kit.channels, inputs.samples.layout(plex, kit), strict=True)
    samples = {
        name: (sample.condition, str(sample.replicate))
        for name, sample in listed
        if sample and not sample.is_empty
    }
    if not samples:
        raise UserError(f"The sample sheet puts no sample in any channel of {run}. Name its conditions.")
    return Layout(samples, mixing)
