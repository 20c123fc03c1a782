"""Writing indexed mzML 1.1, with what a vendor's converter would keep: no AGC target, fill or time limit."""

import base64
import contextlib
import gzip
import hashlib
import tempfile
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO
from xml.sax.saxutils import quoteattr

import numpy as np
from numpy.typing import NDArray

from mzpilot import __version__
from mzpilot.domain.scan import Chromatogram, Precursor, Scan
from mzpilot.errors import UserError
from mzpilot.formats import mzml_terms as terms
from mzpilot.formats.files import replacing

_MZ = ' unitCvRef="MS" unitAccession="MS:1000040" unitName="m/z"'
_COUNTS = ' unitCvRef="MS" unitAccession="MS:1000131" unitName="number of detector counts"'
_MINUTES = ' unitCvRef="UO" unitAccession="UO:0000031" unitName="minute"'
_MILLISECONDS = ' unitCvRef="UO" unitAccession="UO:0000028" unitName="millisecond"'
_VOLTS = ' unitCvRef="UO" unitAccession="UO:0000218" unitName="volt"'
_ELECTRONVOLTS = ' unitCvRef="UO" unitAccession="UO:0000266" unitName="electronvolt"'


def _flag(accession: str, name: str, unit: str = "") -> str:
    return f'<cvParam cvRef="MS" accession="{accession}" name="{name}" value=""{unit}/>\n'


def _value(accession: str, name: str, value: float | str | None, unit: str = "") -> str:
    if value is None:
        return ""
    text = quoteattr(value) if isinstance(value, str) else f'"{value}"'
    return f'<cvParam cvRef="MS" accession="{accession}" name="{name}" value={text}{unit}/>\n'


_ANALYSERS = {
    "ft": _flag("MS:1000484", "orbitrap"),
    "ion-trap": _flag("MS:1000291", "linear ion trap"),
    "quadrupole": _flag("MS:1000081", "quadrupole"),
    "tof": _flag("MS:1000084", "time-of-flight"),
    "unknown": _flag("MS:1000443", "mass analyzer type"),
}
_ACTIVATIONS = {
    "hcd": _flag("MS:1000422", "beam-type collision-induced dissociation"),
    "cid": _flag("MS:1000133", "collision-induced dissociation"),
}
_POLARITIES = {
    "positive": _flag(terms.POSITIVE, "positive scan"),
    "negative": _flag(terms.NEGATIVE, "negative scan"),
    None: "",
}
_MS1, _MSN = _flag(terms.MS1_SPECTRUM, "MS1 spectrum"), _flag(terms.MSN_SPECTRUM, "MSn spectrum")
_CHROMATOGRAMS = {
    "srm": _flag(terms.SRM_CHROMATOGRAM, "selected reaction monitoring chromatogram"),
    "tic": _flag(terms.TIC_CHROMATOGRAM, "total ion current chromatogram"),
    "other": _flag("MS:1000810", "ion current chromatogram"),
}
_COPY_BYTES = 1024**2


def _array(values: NDArray[np.floating], accession: str, name: str, unit: str, usual_length: int) -> str:
    text = base64.b64encode(values.astype(f"<f{values.itemsize}").tobytes()).decode()
    own_length = "" if len(values) == usual_length else f' arrayLength="{len(values)}"'
    return (
        f'<binaryDataArray encodedLength="{len(text)}"{own_length}>\n'
        + (
            _flag("MS:1000523", "64-bit float")
            if values.itemsize == 8
            else _flag("MS:1000521", "32-bit float")
        )
        + _flag("MS:1000576", "no compression")
        + _flag(accession, name, unit)
        + f"<binary>{text}</binary>\n</binaryDataArray>\n"
    )


def _listed(tag: str, items: list[str]) -> str:
    return f'<{tag} count="{len(items)}">\n{"".join(items)}</{tag}>\n' if items else ""


def _window(low_mz: float | None, high_mz: float | None, centre_mz: float) -> str:
    half_mz = None
    if low_mz is not None and high_mz is not None:
        centre_mz, half_mz = (low_mz + high_mz) / 2, round((high_mz - low_mz) / 2, 9)
    return (
        "<isolationWindow>\n"
        + _value(terms.ISOLATION_TARGET, "isolation window target m/z", centre_mz, _MZ)
        + _value(terms.ISOLATION_BELOW, "isolation window lower offset", half_mz, _MZ)
        + _value(terms.ISOLATION_ABOVE, "isolation window upper offset", half_mz, _MZ)
        + "</isolationWindow>\n"
    )


def _activation(method: str | None, energy: float | None) -> str:
    return (
        "<activation>\n"
        + _ACTIVATIONS.get(method or "", _flag("MS:1000044", "dissociation method"))
        + _value(terms.COLLISION_ENERGY, "collision energy", energy, _ELECTRONVOLTS)
        + "</activation>\n"
    )


def _precursor(ion: Precursor, written: Collection[str]) -> str:
    # The schema allows a spectrumRef only to a spectrum of this file.
    reference = "spectrumRef" if ion.parent_id in written else "externalSpectrumID"
    window = _window(ion.isolation_low_mz, ion.isolation_high_mz, ion.mz)
    if ion.parent_level:
        window = window.replace("</", f'<userParam name="ms level" value="{ion.parent_level}"/>\n</')
    return (
        (f"<precursor {reference}={quoteattr(ion.parent_id)}>\n" if ion.parent_id else "<precursor>\n")
        + window
        + '<selectedIonList count="1">\n<selectedIon>\n'
        + _value(terms.SELECTED_MZ, "selected ion m/z", ion.mz, _MZ)
        + _value(terms.CHARGE, "charge state", ion.charge)
        + "</selectedIon>\n</selectedIonList>\n"
        + _activation(ion.activation, ion.collision_energy)
        + "</precursor>\n"
    )


def _spectrum(scan: Scan, written: Collection[str]) -> str:
    header, count, index = scan.header, len(scan.mz), len(written)
    arrays = [
        _array(scan.mz, terms.MZ_ARRAY, "m/z array", _MZ, count),
        _array(scan.intensity, terms.INTENSITY_ARRAY, "intensity array", _COUNTS, count),
    ]
    if scan.noise is not None and scan.noise_mz is not None:
        arrays.append(_array(scan.noise_mz, terms.NOISE_MZ_ARRAY, "sampled noise m/z array", _MZ, count))
        arrays.append(_array(scan.noise, terms.NOISE_ARRAY, "sampled noise intensity array", _COUNTS, count))
    scan_range = _value(terms.WINDOW_LOW, "scan window lower limit", header.low_mz, _MZ)
    scan_range += _value(terms.WINDOW_HIGH, "scan window upper limit", header.high_mz, _MZ)
    return "".join(
        [
            f'<spectrum index="{index}" id={quoteattr(header.native_id)} defaultArrayLength="{count}">\n',
            _MS1 if header.ms_level == 1 else _MSN,
            _value(terms.MS_LEVEL, "ms level", header.ms_level),
            _POLARITIES[header.polarity],
            _flag("MS:1000127", "centroid spectrum"),
            _value("MS:1000285", "total ion current", float(scan.intensity.sum(dtype=np.float64))),
            _value(terms.FAIMS_VOLTAGE, "FAIMS compensation voltage", header.faims_cv, _VOLTS),
            '<scanList count="1">\n',
            _flag("MS:1000795", "no combination"),
            f'<scan instrumentConfigurationRef="{header.analyser}">\n',
            _value(terms.START_TIME, "scan start time", header.rt_min, _MINUTES),
            _value(terms.RESOLVING_POWER, "mass resolving power", header.resolution),
            _value(terms.FILTER_STRING, "filter string", header.filter_string),
            _value(terms.INJECTION_TIME, "ion injection time", header.injection_ms, _MILLISECONDS),
            _listed("scanWindowList", [f"<scanWindow>\n{scan_range}</scanWindow>\n"] if scan_range else []),
            "</scan>\n</scanList>\n",
            _listed("precursorList", [_precursor(ion, written) for ion in header.precursors]),
            _listed("binaryDataArrayList", arrays),
            "</spectrum>\n",
        ]
    )


def _chromatogram(trace: Chromatogram, index: int) -> str:
    header, count = trace.header, len(trace.rt_min)
    text = f'<chromatogram index="{index}" id={quoteattr(header.native_id)} defaultArrayLength="{count}">\n'
    text += _CHROMATOGRAMS[header.kind] + _POLARITIES[header.polarity]
    if header.precursor_mz:
        window = _window(None, None, header.precursor_mz)
        text += f"<precursor>\n{window}{_activation('cid', header.collision_energy)}</precursor>\n"
    if header.product_mz:
        text += f"<product>\n{_window(None, None, header.product_mz)}</product>\n"
    arrays = [
        _array(trace.rt_min, terms.TIME_ARRAY, "time array", _MINUTES, count),
        _array(trace.intensity, terms.INTENSITY_ARRAY, "intensity array", _COUNTS, count),
    ]
    return text + _listed("binaryDataArrayList", arrays) + "</chromatogram>\n"


def _head(contents: Iterable[str], analysers: list[str], started: datetime | None) -> str:
    stamp = f' startTimeStamp="{started.isoformat()}"' if started else ""
    configurations = [
        f'<instrumentConfiguration id="{analyser}">\n{_flag("MS:1000031", "instrument model")}'
        f'<componentList count="3">\n<source order="1">\n{_flag("MS:1000398", "nanoelectrospray")}</source>\n'
        f'<analyzer order="2">\n{_ANALYSERS[analyser]}</analyzer>\n'
        f'<detector order="3">\n{_flag("MS:1000026", "detector type")}</detector>\n'
        "</componentList>\n</instrumentConfiguration>\n"
        for analyser in analysers
    ]
    return f"""<?xml version="1.0" encoding="utf-8"?>
<indexedmzML xmlns="http://psi.hupo.org/ms/mzml">
<mzML xmlns="http://psi.hupo.org/ms/mzml" version="1.1.0">
<cvList count="2">
<cv id="MS" fullName="Proteomics Standards Initiative Mass Spectrometry Ontology" version="4.1.79" \
URI="http://purl.obolibrary.org/obo/ms.obo"/>
<cv id="UO" fullName="Unit Ontology" URI="http://purl.obolibrary.org/obo/uo.obo"/>
</cvList>
<fileDescription>
<fileContent>
{"".join(contents)}</fileContent>
</fileDescription>
<softwareList count="1">
<software id="mzpilot" version="{__version__}">
{_value("MS:1000799", "custom unreleased software tool", "mzpilot simulator")}</software>
</softwareList>
{_listed("instrumentConfigurationList", configurations)}<dataProcessingList count="1">
<dataProcessing id="simulation">
<processingMethod order="0" softwareRef="mzpilot">
{_flag("MS:1000544", "Conversion to mzML")}</processingMethod>
</dataProcessing>
</dataProcessingList>
<run id="simulated" defaultInstrumentConfigurationRef="{analysers[0]}"{stamp}>
"""


class _Spool:
    """A list of elements, kept on disk until its count, which must be written first, is known."""

    def __init__(self, element: str, stream: IO[bytes]) -> None:
        self.element, self.stream = element, stream
        self.offsets: dict[str, int] = {}

    def add(self, native_id: str, text: str) -> None:
        if native_id in self.offsets:
            raise UserError(f"Two items have the ID {native_id!r}, which mzML forbids. Number them apart.")
        self.offsets[native_id] = self.stream.tell()
        self.stream.write(text.encode())


def _document(head: str, spools: list[_Spool]) -> Iterator[bytes]:
    """The file up to its checksum."""
    yield head.encode()
    position, indexes = len(head.encode()), []
    for spool in spools:
        opening = (
            f'<{spool.element}List count="{len(spool.offsets)}" defaultDataProcessingRef="simulation">\n'
        )
        closing = f"</{spool.element}List>\n"
        position += len(opening)
        entries = (
            f"<offset idRef={quoteattr(name)}>{position + at}</offset>\n"
            for name, at in spool.offsets.items()
        )
        indexes.append(f'<index name="{spool.element}">\n{"".join(entries)}</index>\n')
        position += spool.stream.tell() + len(closing)
        spool.stream.seek(0)
        yield opening.encode()
        while block := spool.stream.read(_COPY_BYTES):
            yield block
        yield closing.encode()
    ending = "</run>\n</mzML>\n"
    yield (
        f"{ending}{_listed('indexList', indexes)}"
        f"<indexListOffset>{position + len(ending)}</indexListOffset>\n<fileChecksum>"
    ).encode()


def write_mzml(items: Iterable[Scan | Chromatogram], path: Path, started: datetime | None = None) -> None:
    """Replace `path`, gzipped if its name ends in `.gz`. Memory does not grow with the peaks."""
    with replacing(path) as scratch, contextlib.ExitStack() as files:
        spectra, traces = (
            _Spool(element, files.enter_context(tempfile.TemporaryFile(dir=scratch.parent)))
            for element in ("spectrum", "chromatogram")
        )
        contents, analysers = set(), set()
        for item in items:
            if isinstance(item, Scan):
                contents.add(_MS1 if item.header.ms_level == 1 else _MSN)
                analysers.add(item.header.analyser)
                spectra.add(item.header.native_id, _spectrum(item, spectra.offsets))
            else:
                contents.add(_CHROMATOGRAMS[item.header.kind])
                traces.add(item.header.native_id, _chromatogram(item, len(traces.offsets)))

        head = _head(sorted(contents), sorted(analysers) or ["quadrupole"], started)
        output: IO[bytes] | gzip.GzipFile = files.enter_context(scratch.open("wb"))
        if path.suffix.lower() == ".gz":
            output = files.enter_context(gzip.GzipFile("", "wb", 1, output, mtime=0))
        checksum = hashlib.sha1(usedforsecurity=False)
        for block in _document(head, [spool for spool in (spectra, traces) if spool.offsets]):
            checksum.update(block)
            output.write(block)
        output.write(f"{checksum.hexdigest()}</fileChecksum>\n</indexedmzML>\n".encode())
