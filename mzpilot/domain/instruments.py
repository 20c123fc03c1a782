"""The instruments, and neutral formats, that an assay can be designed and exported for."""

import re
from dataclasses import dataclass

from mzpilot.errors import UserError


@dataclass(frozen=True)
class EnergyLine:
    """Collision energy as a straight line in precursor m/z, for one charge."""

    charge: int
    slope: float
    intercept: float


@dataclass(frozen=True)
class Instrument:
    """A family of instruments. Its m/z range is that of the narrowest common model."""

    name: str
    title: str
    is_triple_quad: bool  # if not, it takes a list of precursors and records all their fragments
    min_mz: float
    max_mz: float
    energy_lines: tuple[EnergyLine, ...]
    is_neutral: bool = False  # a file format for other software, designed for as if for a TSQ

    def collision_energy(self, precursor_mz: float, charge: int) -> float:
        """Volts on a triple quadrupole, else normalised energy. A charge without a line takes the nearest."""
        line = min(self.energy_lines, key=lambda line: abs(line.charge - abs(charge)))
        return round(line.slope * precursor_mz + line.intercept, 1)


def _by_charge(*lines: tuple[float, float]) -> tuple[EnergyLine, ...]:
    return tuple(EnergyLine(charge, *line) for charge, line in enumerate(lines, 2))


# Skyline's defaults, from charge 2 up. It has none for Bruker, which is given the TSQ's.
_TSQ = _by_charge((0.0339, 2.3597), (0.0295, 1.5123))
_VANTAGE = _by_charge((0.03, 2.905), (0.038, 2.281))
_SCIEX = _by_charge((0.049, -1), (0.048, -2), (0.05, -2))
_AGILENT = _by_charge((0.031, 1), (0.036, -4.8))
_WATERS = _by_charge((0.037, -1.066), (0.036, -1.328))
_SHIMADZU = _by_charge((0.04, -0.5082), (0.037, -0.8368))
_ORBITRAP = _by_charge((0, 27.0))
_STELLAR = _by_charge((0, 30.0))

INSTRUMENTS = {
    instrument.name: instrument
    for instrument in (
        Instrument("altis", "Thermo TSQ Altis", True, 10, 2000, _TSQ),
        Instrument("quantiva", "Thermo TSQ Quantiva", True, 10, 1850, _TSQ),
        Instrument("vantage", "Thermo TSQ Vantage", True, 10, 1500, _VANTAGE),
        Instrument("sciex", "SCIEX QTRAP or Triple Quad (Analyst)", True, 10, 1250, _SCIEX),
        Instrument("agilent", "Agilent 6400 series (MassHunter up to 10.1)", True, 10, 1400, _AGILENT),
        Instrument("agilent12", "Agilent 6400 series (MassHunter 12)", True, 10, 1400, _AGILENT),
        Instrument("waters", "Waters Xevo TQ", True, 10, 2000, _WATERS),
        Instrument("shimadzu", "Shimadzu LCMS-8000 series", True, 10, 2000, _SHIMADZU),
        Instrument("bruker", "Bruker EVOQ", True, 10, 1250, _TSQ),
        Instrument("qexactive", "Thermo Q Exactive", False, 50, 2500, _ORBITRAP),
        Instrument("exploris", "Thermo Orbitrap Exploris", False, 50, 2500, _ORBITRAP),
        Instrument("astral", "Thermo Orbitrap Astral", False, 50, 2500, _ORBITRAP),
        Instrument("tribrid", "Thermo Orbitrap Fusion, Lumos, Eclipse or Ascend", False, 50, 2000, _ORBITRAP),
        Instrument("stellar", "Thermo Stellar", False, 50, 2000, _STELLAR),
        Instrument("skyline", "Skyline transition list", True, 50, 1500, _TSQ, is_neutral=True),
        Instrument("openswath", "OpenSWATH assay library", True, 50, 1500, _TSQ, is_neutral=True),
        Instrument("traml", "TraML 1.0", True, 50, 1500, _TSQ, is_neutral=True),
    )
}


def find_instrument(name: str) -> Instrument:
    """The instrument of this name, in any letter case and with or without spaces and hyphens."""
    instrument = INSTRUMENTS.get(re.sub(r"[\s_-]", "", name).lower())
    if instrument is None:
        named = (each for each in INSTRUMENTS.values() if name.strip().lower() in each.title.lower())
        hints = "".join(f" A {each.title} is '{each.name}'." for each in named if len(name) > 3)
        raise UserError(f"{name!r} is not an instrument. Choose one of: {', '.join(INSTRUMENTS)}.{hints}")
    return instrument
