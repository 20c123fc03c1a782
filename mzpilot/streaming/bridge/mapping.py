"""From Thermo's header and trailer keys to our scan header. Any key may be missing, empty or nonsense."""

import functools
import math
import re
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Literal

from mzpilot.domain.scan import Analyser, Precursor, ScanHeader

# The names under which each quantity may come, the best first.
QUANTITIES = {
    "scan number": ("Scan", "ScanNumber"),
    "MS level": ("MSOrder",),
    "scan mode": ("ScanMode",),
    "retention time": ("StartTime",),
    "analyser": ("MassAnalyzer",),
    "polarity": ("Polarity",),
    "low m/z": ("FirstMass", "LowMass"),
    "high m/z": ("LastMass", "HighMass"),
    "resolution": ("Orbitrap Resolution", "FT Resolution"),
    "injection time": ("Ion Injection Time (ms)", "InjectTime"),
    "maximum injection time": ("Max. Ion Time (ms)",),
    "AGC target": ("AGC Target",),
    "AGC fill": ("AGC Fill",),
    "FAIMS voltage": ("FAIMS CV",),
    "FAIMS on": ("FAIMS Voltage On",),
    "parent scan": ("Master Scan Number", "MasterScan"),
    "isolated m/z": ("PrecursorMass[0]",),
    "monoisotopic m/z": ("Monoisotopic M/Z",),
    "charge": ("Charge State",),
    "isolation width": ("MS2 Isolation Width", "IsolationWidth[0]"),
    "isolation offset": ("MS2 Isolation Offset",),
    "collision energy": ("CollisionEnergy[0]",),
    "HCD energy": ("HCD Energy",),
    "SPS masses": ("SPS Masses", "SPS Masses Continued", *(f"SPS Mass {notch}" for notch in range(1, 21))),
    "raw file": ("RawFileName", "RawFile"),
}
_ANALYSERS: dict[str, Analyser] = {"ftms": "ft", "orbitrap": "ft", "itms": "ion-trap", "iontrap": "ion-trap"}
_POLARITIES: dict[str, Literal["positive", "negative"]] = {
    "positive": "positive",
    "0": "positive",
    "negative": "negative",
    "1": "negative",
}
_LEVEL = re.compile(r"(?:ms)?([1-9]|10)|ms")
_MAX_NUMBER = 1e11  # sums of a few stay within the protocol's bounds
_MAX_CHARGE = 1000
_MAX_NOTCHES = 100
_MAX_NAME = 200
_MAX_ISOTOPE_SHIFT_MZ = 4.0  # further from the isolated m/z, the monoisotopic one is another ion's


def _plain(name: str) -> str:
    return name.strip().removesuffix(":").rstrip().lower()


@functools.lru_cache(maxsize=64)
def places(names: tuple[str, ...]) -> dict[str, list[int]]:
    """Where each quantity stands among these names. Case, padding and a final colon do not count."""
    plain = [_plain(name) for name in names]
    return {
        quantity: [place for key in map(_plain, keys) for place, name in enumerate(plain) if name == key]
        for quantity, keys in QUANTITIES.items()
    }


def _number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if abs(value) <= _MAX_NUMBER else None


class Keys:
    def __init__(self, names: tuple[str, ...], values: Sequence[str]) -> None:
        self._places, self._values = places(names), values

    def texts(self, quantity: str) -> list[str]:
        return [text for place in self._places[quantity] if (text := self._values[place].strip())]

    def word(self, quantity: str) -> str:
        texts = self.texts(quantity)
        return texts[0].lower() if texts else ""

    def number(self, quantity: str, at_least: float = -math.inf) -> float | None:
        for place in self._places[quantity]:
            value = _number(self._values[place])
            if value is not None and value >= at_least:
                return value
        return None

    def positive(self, quantity: str) -> float | None:
        """Thermo writes 0 or -1 for what it does not know."""
        return self.number(quantity, 1e-12)

    def whole(self, quantity: str) -> int | None:
        value = self.number(quantity, 1)
        return int(value) if value else None


def run_name(keys: Keys) -> str | None:
    """The raw file's name without its folder and ending, if the start of the run tells it."""
    files = [PureWindowsPath(text).name for text in keys.texts("raw file")]
    return re.sub(r"(?i)\.raw$", "", files[0])[:_MAX_NAME] if files else None


def _native_id(number: int) -> str:
    return f"controllerType=0 controllerNumber=1 scan={number}"


def _notches_mz(keys: Keys) -> list[float]:
    listed = (_number(part) for text in keys.texts("SPS masses") for part in text.split(","))
    return list(dict.fromkeys(mz for mz in listed if mz and mz > 0))[:_MAX_NOTCHES]


def _level(keys: Keys) -> int:
    if stated := _LEVEL.fullmatch(keys.word("MS level")):
        return int(stated[1] or 1)
    if _notches_mz(keys):
        return 3
    has_precursor = any(map(keys.positive, ("isolated m/z", "monoisotopic m/z", "HCD energy")))
    return 2 if has_precursor or keys.word("scan mode") == "msn" else 1


def _selected_mz(keys: Keys) -> float | None:
    isolated, monoisotopic = keys.positive("isolated m/z"), keys.positive("monoisotopic m/z")
    if isolated and monoisotopic and abs(isolated - monoisotopic) > _MAX_ISOTOPE_SHIFT_MZ:
        return isolated
    return monoisotopic or isolated


def _window_mz(keys: Keys) -> tuple[float, float] | tuple[None, None]:
    # The monoisotopic m/z is no stand-in for the centre: another isotope may have been isolated.
    isolated, width = keys.positive("isolated m/z"), keys.positive("isolation width")
    if not (isolated and width):
        return None, None
    centre = isolated + (keys.number("isolation offset") or 0.0)
    return centre - width / 2, centre + width / 2


def _precursors(keys: Keys, level: int) -> tuple[Precursor, ...]:
    if level == 1:
        return ()
    mz, parent = _selected_mz(keys), keys.whole("parent scan")
    parent_id = _native_id(parent) if parent else None
    if level > 2:
        notches = [Precursor(notch, None, parent_id, level - 1) for notch in _notches_mz(keys)]
        # Without notches the peptide's entry must name the parent, whose level then is not the peptide's.
        peptide = [Precursor(mz, parent_level=1) if notches else Precursor(mz, None, parent_id)] if mz else []
        return (*peptide, *notches)
    if not mz:
        return ()
    charge, hcd_energy = keys.whole("charge"), keys.positive("HCD energy")
    low_mz, high_mz = _window_mz(keys)
    return (
        Precursor(
            mz,
            charge if charge and charge <= _MAX_CHARGE else None,
            parent_id,
            1,
            low_mz,
            high_mz,
            activation="hcd" if hcd_energy else None,
            collision_energy=keys.positive("collision energy") or hcd_energy,
        ),
    )


def _faims_cv(keys: Keys) -> float | None:
    switch, volts = keys.word("FAIMS on"), keys.number("FAIMS voltage")
    if not switch:
        return volts or None
    return volts if switch in ("true", "on", "yes", "1") else None


def scan_header(keys: Keys, family: str, index: int) -> ScanHeader:
    """`index` counts the run's scans from 0, and names a scan that has no number of its own."""
    number, level = keys.whole("scan number"), _level(keys)
    return ScanHeader(
        native_id=_native_id(number) if number else f"index={index}",
        ms_level=level,
        rt_min=keys.number("retention time", 0),
        analyser=_ANALYSERS.get(keys.word("analyser"), "unknown" if family == "tribrid" else "ft"),
        polarity=_POLARITIES.get(keys.word("polarity")),
        precursors=_precursors(keys, level),
        injection_ms=keys.positive("injection time"),
        max_injection_ms=keys.positive("maximum injection time"),
        agc_target=keys.positive("AGC target"),
        agc_fill=keys.number("AGC fill", 0),
        resolution=keys.positive("resolution"),
        faims_cv=_faims_cv(keys),
        low_mz=keys.positive("low m/z"),
        high_mz=keys.positive("high m/z"),
    )
