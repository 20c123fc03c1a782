"""Reporter channels as people and programs write them."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from mzpilot.chemistry.kits import CHANNELS, KITS, Kit

_PREFIX = r"(?:(?:tmt|itraq)[ _-]?(?:pro)?[ _-]?(?:\d\d?[ _-]?(?:plex)?)??|x|% ?of|channel|tag)?[ _.:-]*"
_NAME = re.compile(_PREFIX + r"(1[1-3]\d)(?:[.,]0+)?[ _-]?(nd|cd|n|c|d)?")
_MZ = re.compile(_PREFIX + r"(1[1-3]\d[.,]\d+)")
_SAME_MZ = 0.0012  # under half the way between the closest two reporters
_NOMINAL_MASSES = {name[:3] for name in CHANNELS}


def channel_name(text: str) -> str | None:
    """`127N` for `TMTpro-127n`, `127_N` or `127.1248`. A bare `127` stays so, for a kit to settle."""
    text = unicodedata.normalize("NFKC", text).strip().casefold()
    if re.fullmatch(r"1\.\d+e\+0?2", text):  # a spreadsheet's scientific format
        text = f"{float(text):.6f}"
    if found := _NAME.fullmatch(text):
        name = found[1] + (found[2] or "").upper()
        name = {"126C": "126", "127CD": "127D"}.get(name, name)
        return name if name in CHANNELS or name in _NOMINAL_MASSES else None
    if found := _MZ.fullmatch(text):
        mz = float(found[1].replace(",", "."))
        exact = [name for name, channel in CHANNELS.items() if abs(channel.mz - mz) < _SAME_MZ]
        return exact[0] if exact else channel_name(found[1][:3])
    return None


def channel_among(name: str, channels: Collection[str]) -> str | None:
    """Which of `channels` is meant by a name from `channel_name`; None if none is, or it could be several."""
    if name in channels:
        return name
    # 131N and 134N were sold without a letter before they had a C beside them.
    if name in ("131", "134") and f"{name}N" in channels:
        return f"{name}N"
    alike = [other for other in channels if name == other[:3] or other == name[:3]]
    return alike[0] if len(alike) == 1 else None


def smallest_kit(names: Sequence[str]) -> Kit | None:
    """The kit with the fewest channels that has a channel of its own for each name."""
    for kit in sorted(KITS.values(), key=lambda kit: len(kit.channels)):
        if len({channel_among(name, kit.channels) for name in names} - {None}) == len(names):
            return kit
    return None
