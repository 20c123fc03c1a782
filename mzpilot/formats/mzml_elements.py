"""From mzML's XML elements to scans and chromatograms.

Values come from the elements, not from pymzml's accessors, which repeat IDs, pair charges with the wrong
precursor, miss OpenMS's userParams and are slow.
"""

import math
import re
from typing import Literal
from xml.etree.ElementTree import Element

import msgspec
import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.scan import Analyser, Chromatogram, ChromatogramHeader, Precursor, Scan, ScanHeader
from mzpilot.formats import mzml_terms as terms
from mzpilot.formats.centroid import centroid
from mzpilot.formats.mzml_arrays import decode_array
from mzpilot.formats.peaks import tidy_points

# cvParams by accession and userParams by name. OpenMS names some userParams after their accession.
Params = dict[str, Element]

_FILTER_ANALYSERS: dict[str, Analyser] = {
    "FTMS": "ft",
    "ITMS": "ion-trap",
    "ASTMS": "tof",
    "TOFMS": "tof",
    "TQMS": "quadrupole",
    "SQMS": "quadrupole",
}
_FILTER_FAIMS = re.compile(r" cv=(-?\d+(?:\.\d+)?)")
# mzLib's `value` labels are right. Its `kelleherCustomType` labels swap the noise and the baseline.
_MZLIB_ARRAYS = {"mass": terms.NOISE_MZ_ARRAY, "SignalToNoise": terms.NOISE_ARRAY}
_MZLIB_MONOISOTOPIC = "[mzLib]Monoisotopic M/Z:"
_ARRAYS = frozenset(
    (terms.MZ_ARRAY, terms.INTENSITY_ARRAY, terms.TIME_ARRAY, terms.NOISE_MZ_ARRAY, terms.NOISE_ARRAY)
)
_NO_POINTS = np.empty(0)


class ElementReader:
    """Reads the elements of one file. Its methods raise ValueError, with the reason, for a damaged one."""

    def __init__(self, run: Element, groups: Element | None, configurations: Element | None) -> None:
        namespace = run.tag.removesuffix("run")
        self._cv_param = namespace + "cvParam"
        self._user_param = namespace + "userParam"
        self._group_reference = namespace + "referenceableParamGroupRef"
        self._scan = namespace + "scan"
        self._scan_window = namespace + "scanWindow"
        self._precursor = namespace + "precursor"
        self._product = namespace + "product"
        self._isolation_window = namespace + "isolationWindow"
        self._selected_ion = namespace + "selectedIon"
        self._activation = namespace + "activation"
        self._array = namespace + "binaryDataArray"
        self._binary = namespace + "binary"
        self._groups: dict[str | None, Params] = {}
        for group in () if groups is None else groups:
            self._groups[group.get("id")] = self._params(group)
        self._analysers = {
            configuration.get("id"): self._last_analyser(configuration)
            for configuration in (() if configurations is None else configurations)
        }
        self._default_configuration = run.get("defaultInstrumentConfigurationRef")

    def scan(self, spectrum: Element) -> Scan | None:
        """The centroided scan, or None for a spectrum that is not a mass spectrum."""
        first_scan = next(spectrum.iter(self._scan), None)
        params = self._params(spectrum) | self._params(first_scan)
        if not params.keys().isdisjoint(terms.LIGHT_SPECTRA):
            return None
        arrays = self._arrays(spectrum)
        if terms.MZ_ARRAY not in arrays and terms.MS_LEVEL not in params and terms.MS1_SPECTRUM not in params:
            return None
        header = self._header(spectrum, first_scan, params)
        mz, intensity = self._points(spectrum, arrays, terms.MZ_ARRAY)
        if terms.PROFILE in params:
            mz, intensity = tidy_points(*centroid(mz, intensity, header.analyser))
        if terms.NOISE_MZ_ARRAY in arrays and terms.NOISE_ARRAY in arrays:
            noise_mz, noise = tidy_points(arrays[terms.NOISE_MZ_ARRAY][0], arrays[terms.NOISE_ARRAY][0])
            if noise.any():
                return Scan(header, mz, intensity, noise_mz, noise)
        return Scan(header, mz, intensity)

    def chromatogram(self, element: Element) -> Chromatogram:
        params, arrays = self._params(element), self._arrays(element)
        time, intensity = self._points(element, arrays, terms.TIME_ARRAY)
        if len(time):
            time /= _time_unit(arrays[terms.TIME_ARRAY][1])
        precursor = next(iter(self._precursors(element)), None)
        product = self._params(element.find(f"{self._product}/{self._isolation_window}"))
        product_mz = _positive(product, terms.ISOLATION_TARGET)
        is_srm = terms.SRM_CHROMATOGRAM in params or (precursor and product_mz)
        header = ChromatogramHeader(
            native_id=element.get("id", ""),
            kind="tic" if terms.TIC_CHROMATOGRAM in params else "srm" if is_srm else "other",
            precursor_mz=precursor.mz if precursor else None,
            product_mz=product_mz,
            collision_energy=precursor.collision_energy if precursor else None,
            polarity=_polarity(params),
        )
        return Chromatogram(header, time, intensity)

    def _header(self, spectrum: Element, scan: Element | None, params: Params) -> ScanHeader:
        precursors = self._precursors(spectrum)
        is_fragment = precursors or terms.MSN_SPECTRUM in params
        ms_level = int(_positive(params, terms.MS_LEVEL) or (2 if is_fragment else 1))
        if ms_level == 2 and len(precursors) == 1 and _MZLIB_MONOISOTOPIC in params:
            precursors = (_with_monoisotopic(precursors[0], _positive(params, _MZLIB_MONOISOTOPIC)),)
        filter_string = _text(params, terms.FILTER_STRING) or _text(params, "filter string")
        faims_cv = _number(params, terms.FAIMS_VOLTAGE)
        if faims_cv is None and filter_string and (voltage := _FILTER_FAIMS.search(filter_string)):
            faims_cv = float(voltage[1])
        time = _number(params, terms.START_TIME)
        resolution = _number(params, terms.RESOLVING_POWER) or _number(params, terms.MASS_RESOLUTION)
        windows = [self._params(window) for window in spectrum.iter(self._scan_window)]
        return ScanHeader(
            native_id=spectrum.get("id", ""),
            ms_level=ms_level,
            rt_min=None if time is None else time / _time_unit(params[terms.START_TIME]),
            analyser=self._analyser(scan, filter_string, ms_level),
            polarity=_polarity(params),
            precursors=precursors,
            injection_ms=_injection_ms(params),
            # Some writers put a peak width in daltons under the same term.
            resolution=resolution if resolution and resolution >= 100 else None,
            faims_cv=faims_cv,
            low_mz=_number(windows[0], terms.WINDOW_LOW) if windows else None,
            high_mz=_positive(windows[-1], terms.WINDOW_HIGH) if windows else None,
            filter_string=filter_string,
        )

    def _analyser(self, scan: Element | None, filter_string: str | None, ms_level: int) -> Analyser:
        if filter_string and (named := _FILTER_ANALYSERS.get(filter_string.partition(" ")[0])):
            return named
        reference = None if scan is None else scan.get("instrumentConfigurationRef")
        analyser = self._analysers.get(reference or self._default_configuration, "unknown")
        # A quadrupole cannot record MS3: the writer did not know the analyser and put its default.
        return "unknown" if analyser == "quadrupole" and ms_level > 2 else analyser

    def _last_analyser(self, configuration: Element) -> Analyser:
        """The analyser that ions reach last, which is the one that measures them."""
        parts = sorted(
            configuration.iterfind(".//{*}analyzer"), key=lambda part: part.get("order", "").zfill(3)
        )
        known = (terms.ANALYSERS.get(term) for part in parts[-1:] for term in self._params(part))
        return next(filter(None, known), "unknown")

    def _precursors(self, parent: Element) -> tuple[Precursor, ...]:
        found = []
        for element in parent.iter(self._precursor):
            window = self._params(element) | self._params(element.find(self._isolation_window))
            activation = self._params(element.find(self._activation))
            target = _positive(window, terms.ISOLATION_TARGET)
            below, above = _number(window, terms.ISOLATION_BELOW), _number(window, terms.ISOLATION_ABOVE)
            level = _positive(window, "ms level")
            present = activation.keys()
            ions: list[Element | None] = list(element.iter(self._selected_ion))
            for ion in ions or [None]:
                params = self._params(ion)
                mz = _positive(params, terms.SELECTED_MZ) or _positive(params, terms.MZ) or target
                if mz is None:
                    continue
                low_mz = high_mz = None
                if below is not None and above is not None and (below or above):
                    low_mz, high_mz = (target or mz) - abs(below), (target or mz) + abs(above)
                found.append(
                    Precursor(
                        mz=mz,
                        charge=_charge(ion, params),
                        parent_id=element.get("spectrumRef") or None,
                        parent_level=int(level) if level else None,
                        isolation_low_mz=low_mz,
                        isolation_high_mz=high_mz,
                        activation=next((name for need, name in terms.ACTIVATIONS if present >= need), None),
                        collision_energy=_number(activation, terms.COLLISION_ENERGY),
                    )
                )
        return tuple(found)

    def _arrays(self, parent: Element) -> dict[str, tuple[NDArray, Element]]:
        """The arrays of use here, by accession, each with the parameter that names it and its unit."""
        arrays = {}
        for element in parent.iter(self._array):
            params = self._params(element)
            for term, param in params.items():
                kind = _MZLIB_ARRAYS.get(param.get("value", ""), "") if term == terms.OTHER_ARRAY else term
                if kind in _ARRAYS:
                    arrays[kind] = decode_array(element.findtext(self._binary), params), param
                    break
        return arrays

    @staticmethod
    def _points(
        parent: Element, arrays: dict[str, tuple[NDArray, Element]], axis: str
    ) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
        if axis in arrays and terms.INTENSITY_ARRAY in arrays:
            return tidy_points(arrays[axis][0], arrays[terms.INTENSITY_ARRAY][0])
        # A pressure or flow trace has times but no intensities, and is not damaged.
        if axis == terms.MZ_ARRAY and parent.get("defaultArrayLength", "0") != "0":
            raise ValueError("its m/z or intensity array is missing")
        return tidy_points(_NO_POINTS, _NO_POINTS)

    def _params(self, element: Element | None) -> Params:
        params: Params = {}
        if element is not None:
            for child in element:
                tag = child.tag
                if tag == self._cv_param:
                    params[child.get("accession", "")] = child
                elif tag == self._user_param:
                    params.setdefault(child.get("name", ""), child)
                elif tag == self._group_reference:
                    params.update(self._groups.get(child.get("ref"), ()))
        return params


def _text(params: Params, key: str) -> str | None:
    return (params[key].get("value") or None) if key in params else None


def _number(params: Params, key: str) -> float | None:
    param = params.get(key)
    if param is None or not (text := param.get("value")):
        return None
    try:
        number = float(text)
    except ValueError:
        raise ValueError(f"its {param.get('name', key)} is {text[:40]!r}, not a number") from None
    return number if math.isfinite(number) else None


def _positive(params: Params, key: str) -> float | None:
    """A number for which writers put 0 or -1 when they do not know it."""
    number = _number(params, key)
    return number if number is not None and number > 0 else None


def _time_unit(param: Element) -> float:
    unit = terms.units_a_minute(param.get("unitAccession"), param.get("unitName"))
    if unit is None:
        raise ValueError("its time is not marked as minutes or seconds")
    return unit


def _injection_ms(params: Params) -> float | None:
    time = _positive(params, terms.INJECTION_TIME)
    if time is None:
        return None
    param = params[terms.INJECTION_TIME]
    unit = terms.units_a_minute(param.get("unitAccession"), param.get("unitName"))
    return time * (60_000 / unit) if unit else time


def _polarity(params: Params) -> Literal["positive", "negative"] | None:
    return "positive" if terms.POSITIVE in params else "negative" if terms.NEGATIVE in params else None


def _charge(ion: Element | None, params: Params) -> int | None:
    charge = _number(params, terms.CHARGE)
    if not charge and ion is not None:
        candidates = [child for child in ion if child.get("accession") == terms.POSSIBLE_CHARGE]
        charge = _number(params, terms.POSSIBLE_CHARGE) if len(candidates) == 1 else None
    return abs(int(charge or 0)) or None


def _with_monoisotopic(precursor: Precursor, monoisotopic_mz: float | None) -> Precursor:
    """mzLib gives the isolated isotope as the selected ion, and the first isotope apart, to 4 decimals."""
    if monoisotopic_mz and 1e-4 < abs(monoisotopic_mz - precursor.mz) < 4:
        return msgspec.structs.replace(precursor, mz=monoisotopic_mz)
    return precursor
