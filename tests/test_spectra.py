"""The spectrum readers, on files that the tests write."""

import base64
import gzip
import re
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mzpilot.domain.scan import Chromatogram, ChromatogramHeader, Precursor, Scan, ScanHeader
from mzpilot.errors import UserError
from mzpilot.formats import time_order
from mzpilot.formats.centroid import centroid
from mzpilot.formats.mzml import DamagedFileError, MzmlRun
from mzpilot.formats.mzml_arrays import decode_array
from mzpilot.formats.mzml_writer import write_mzml
from mzpilot.formats.spectra import read_spectra


def scan(number, rt_min=None, **fields):
    random = np.random.default_rng(number)
    header = ScanHeader(f"scan={number}", fields.pop("ms_level", 1), rt_min or number / 10, **fields)
    return Scan(header, np.sort(random.uniform(100, 2000, 50)), random.uniform(1, 1e6, 50).astype(np.float32))


def written(folder, items, name="run é 1.mzML"):
    write_mzml(items, folder / name)
    return folder / name


def until_damage(path):
    kept = []
    with pytest.raises(DamagedFileError) as raised:
        for item in MzmlRun(path):
            kept.append(item.header.native_id)
    return kept, str(raised.value)


@pytest.mark.parametrize("name", ["run é 1.mzML", "RUN.MZML.GZ"])
def test_a_written_run_reads_back(tmp_path, name):
    peptide = Precursor(500.25, 3, "scan=1", 1, 499.75, 500.75, "cid", 35.0)
    notches = tuple(Precursor(mz, None, "scan=2", 2, mz - 1, mz + 1, "hcd", 55.0) for mz in (600.5, 700.5))
    first = scan(1, analyser="ft", polarity="positive", injection_ms=2.5, faims_cv=-45.0, resolution=6e4)
    scans = [
        Scan(first.header, first.mz, first.intensity, first.mz[:3], first.intensity[:3]),
        scan(2, ms_level=2, analyser="ion-trap", precursors=(peptide,), filter_string='ITMS <"&>'),
        scan(3, ms_level=3, precursors=(*notches, peptide), low_mz=100.0, high_mz=500.0),
    ]
    trace = Chromatogram(ChromatogramHeader("t", "srm", 500.25, 600.5, 20.0), first.mz, first.intensity)
    *read, read_trace = MzmlRun(written(tmp_path, [*scans, trace], name))
    for ours, theirs in zip(read, scans, strict=True):
        assert ours.header == theirs.header
        for array in ("mz", "intensity", "noise_mz", "noise"):
            np.testing.assert_array_equal(getattr(ours, array), getattr(theirs, array))
    assert read_trace.header == trace.header
    np.testing.assert_array_equal(read_trace.rt_min, trace.rt_min)


@given(st.lists(st.integers(1, 8), min_size=1, max_size=12))
def test_scans_come_in_time_order_and_ties_keep_their_order(tmp_path_factory, times):
    scans = [scan(number, float(time)) for number, time in enumerate(times)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time_order, "_IN_MEMORY_BYTES", 2000)
        read = list(MzmlRun(written(tmp_path_factory.getbasetemp(), scans)))
    expected = sorted(scans, key=lambda each: each.header.rt_min)
    assert [(each.header, each.mz.tolist()) for each in read] == [
        (each.header, each.mz.tolist()) for each in expected
    ]


def test_seconds_become_minutes(tmp_path):
    path = written(tmp_path, [scan(1, 90.0)])
    path.write_bytes(
        path.read_bytes().replace(b'UO:0000031" unitName="minute', b'UO:0000010" unitName="second')
    )
    assert [each.header.rt_min for each in MzmlRun(path)] == [1.5]


@pytest.mark.parametrize("is_gzipped", [False, True])
@pytest.mark.parametrize("share", [0.07, 0.31, 0.5, 0.93, 0.999])
def test_a_truncated_file_keeps_every_complete_scan(tmp_path, share, is_gzipped):
    whole = written(tmp_path, map(scan, range(1, 150)), "run.mzML.gz" if is_gzipped else "run.mzML")
    content = whole.read_bytes()[: int(whole.stat().st_size * share)]
    whole.write_bytes(content)
    complete = (zlib.decompressobj(31).decompress(content) if is_gzipped else content).count(b"</spectrum>")
    kept, message = until_damage(whole)
    assert kept == [f"scan={number}" for number in range(1, complete + 1)]
    assert "is cut short" in message and f"{complete} complete scans" in message


@pytest.mark.parametrize("damage", [b"<binary><<<", b"<binary>AAAA"])
def test_reading_goes_on_after_a_damaged_spectrum(tmp_path, damage):
    path = written(tmp_path, map(scan, range(1, 6)))
    before, mark, after = path.read_bytes().partition(b'id="scan=3"')
    path.write_bytes(before + mark + after.replace(b"<binary>", damage, 1))
    kept, message = until_damage(path)
    assert kept == ["scan=1", "scan=2", "scan=4", "scan=5"]
    assert re.search("scan=[23]", message)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mzML", None, "Cannot open"),
        ("a.mzML", b"", "is empty"),
        ("a.mzML", b">protein\nPEPTIDEK\n", "is not mzML"),
        ("a.mzML", gzip.compress(b"<mzML>"), "is gzipped"),
        ("a.mzML.gz", b"<mzML> but not gzipped", "cannot be read"),
        ("a.mzML", b'<mzML xmlns="http://psi.hupo.org/ms/mzml"><cvList', "before its first spectrum"),
        ("a.raw", b"\x01\xa1", "msconvert"),
        ("a.mgf", b"nothing here\n", "no MGF spectrum"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        list(read_spectra(tmp_path / name))


def test_compressed_arrays_decode_and_a_cut_one_is_refused():
    values = np.linspace(100, 2000, 500, dtype="<f4")
    terms, packed = dict.fromkeys(["MS:1000521", "MS:1000574"]), zlib.compress(values.tobytes())
    np.testing.assert_array_equal(decode_array(base64.encodebytes(packed).decode(), terms), values)
    with pytest.raises(ValueError, match="cut short"):
        decode_array(base64.b64encode(packed[:-20]).decode(), terms)


@given(st.integers(0, 9), st.integers(0, 3000), st.floats(0, 1), st.integers(0, 255))
def test_arrays_are_decoded_or_refused_as_by_the_standard_library(level, count, place, damage):
    packed = bytearray(zlib.compress(np.random.default_rng(count).poisson(9, count).astype("<i4"), level))
    packed[int(place * (len(packed) - 1))] ^= damage * (count % 2)
    text, terms = base64.b64encode(packed).decode(), dict.fromkeys(["MS:1000519", "MS:1000574"])
    try:
        expected = zlib.decompress(packed)
    except zlib.error:
        with pytest.raises(ValueError, match="compressed array"):
            decode_array(text, terms)
    else:
        assert decode_array(text, terms).tobytes() == expected


@given(st.floats(0, 1), st.floats(0.2, 5))
def test_centroids_part_reporters_six_millidaltons_apart(phase, ratio):
    centres, heights = np.array([127.124761, 127.131081]), np.array([1e5, 1e5 * ratio])
    mz = 127.1 + (np.arange(150) + phase) * 4e-4
    profile = (heights * np.exp(-0.5 * ((mz[:, None] - centres) / 9e-4) ** 2)).sum(axis=1)
    found_mz, found_heights = centroid(mz, profile, "ft")
    np.testing.assert_allclose(found_mz, centres, rtol=1e-7)
    np.testing.assert_allclose(found_heights, heights, rtol=1e-3)


def test_mgf_and_ms2_give_the_same_scan(tmp_path):
    peaks = "300.5 20\n200.25 10\n"
    (tmp_path / "a.mgf").write_text(
        f"BEGIN IONS\nTITLE=run.7.7.2\nPEPMASS=500.5 99\nCHARGE=2+\nRTINSECONDS=90\n{peaks}END IONS\n"
    )
    (tmp_path / "a.ms2").write_text(f"H\tby hand\nS\t7\t7\t501.0\nI\tRTime\t1.5\nZ\t2\t999.992724\n{peaks}")
    for name in ("a.mgf", "a.ms2"):
        (read,) = read_spectra(tmp_path / name)
        (precursor,) = read.header.precursors
        assert (read.header.native_id, read.header.rt_min, precursor.charge) == ("scan=7", 1.5, 2)
        assert precursor.mz == pytest.approx(500.5, abs=1e-6)
        assert (read.mz.tolist(), read.intensity.tolist()) == ([200.25, 300.5], [10, 20])
