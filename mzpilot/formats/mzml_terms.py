"""The PSI-MS vocabulary terms that the mzML reader uses."""

from mzpilot.domain.scan import Analyser

MS_LEVEL = "MS:1000511"
MS1_SPECTRUM = "MS:1000579"
MSN_SPECTRUM = "MS:1000580"
PROFILE = "MS:1000128"
POSITIVE = "MS:1000130"
NEGATIVE = "MS:1000129"
START_TIME = "MS:1000016"
INJECTION_TIME = "MS:1000927"
FILTER_STRING = "MS:1000512"
FAIMS_VOLTAGE = "MS:1001581"
RESOLVING_POWER = "MS:1000800"
MASS_RESOLUTION = "MS:1000011"
WINDOW_LOW = "MS:1000501"
WINDOW_HIGH = "MS:1000500"

ISOLATION_TARGET = "MS:1000827"
ISOLATION_BELOW = "MS:1000828"
ISOLATION_ABOVE = "MS:1000829"
SELECTED_MZ = "MS:1000744"
MZ = "MS:1000040"
CHARGE = "MS:1000041"
POSSIBLE_CHARGE = "MS:1000633"
COLLISION_ENERGY = "MS:1000045"

MZ_ARRAY = "MS:1000514"
INTENSITY_ARRAY = "MS:1000515"
TIME_ARRAY = "MS:1000595"
NOISE_MZ_ARRAY = "MS:1002743"
NOISE_ARRAY = "MS:1002744"
OTHER_ARRAY = "MS:1000786"

TIC_CHROMATOGRAM = "MS:1000235"
SRM_CHROMATOGRAM = "MS:1001473"
# Electromagnetic radiation, emission and absorption spectra, and the older term for a diode array's.
LIGHT_SPECTRA = ("MS:1000804", "MS:1000805", "MS:1000806", "MS:1000620")

ANALYSERS: dict[str, Analyser] = {
    "MS:1000079": "ft",
    "MS:1000484": "ft",
    "MS:1000084": "tof",
    "MS:1003379": "tof",
    "MS:1000081": "quadrupole",
    "MS:1000078": "ion-trap",
    "MS:1000082": "ion-trap",
    "MS:1000083": "ion-trap",
    "MS:1000264": "ion-trap",
    "MS:1000291": "ion-trap",
}

# The first entry whose terms are all present names the activation.
ACTIVATIONS = [
    ({"MS:1002631"}, "ethcd"),
    ({"MS:1000598", "MS:1002678"}, "ethcd"),
    ({"MS:1000598", "MS:1000422"}, "ethcd"),
    ({"MS:1003182"}, "etcid"),
    ({"MS:1000598", "MS:1002679"}, "etcid"),
    ({"MS:1000598"}, "etd"),
    ({"MS:1000422"}, "hcd"),
    ({"MS:1002481"}, "hcd"),
    ({"MS:1000133"}, "cid"),
    ({"MS:1002472"}, "cid"),
    ({"MS:1000433"}, "cid"),
    ({"MS:1000250"}, "ecd"),
    ({"MS:1003294"}, "ead"),
    ({"MS:1000599"}, "pqd"),
    ({"MS:1000262"}, "irmpd"),
    ({"MS:1003246"}, "uvpd"),
]

_UNITS_A_MINUTE = {
    "UO:0000031": 1.0,
    "MS:1000038": 1.0,
    "minute": 1.0,
    "UO:0000010": 60.0,
    "MS:1000039": 60.0,
    "second": 60.0,
    "UO:0000028": 60_000.0,
    "millisecond": 60_000.0,
    "UO:0000032": 1 / 60,
    "hour": 1 / 60,
}


def units_a_minute(accession: str | None, name: str | None) -> float | None:
    """How many of this unit of time make a minute."""
    return _UNITS_A_MINUTE.get(accession or "") or _UNITS_A_MINUTE.get((name or "").lower().rstrip("s"))
