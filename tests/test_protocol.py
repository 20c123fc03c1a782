import contextlib

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mzpilot.domain.scan import Precursor, Scan, ScanHeader
from mzpilot.domain.text import folder_name
from mzpilot.errors import UserError
from mzpilot.streaming.address import listening_endpoint
from mzpilot.streaming.protocol import MAX_POINTS, WireError, decode_request, encode_item

HEADER = ScanHeader("scan=1", 2, 1.5, "ft", precursors=(Precursor(500.25, 2),), injection_ms=12.5)


def frames_of(mz, intensity, **changes):
    scan = Scan(HEADER, np.array(mz, float), np.array(intensity, np.float32))
    header, *arrays = encode_item(scan, "stream", 7, 0.0)
    return [msgspec.msgpack.encode(msgspec.msgpack.decode(header) | changes), *arrays]


@given(st.dictionaries(st.floats(0, 1e6), st.floats(0, 2.0**40, width=32)))
def test_peaks_arrive_exactly_and_in_order(peaks):
    message, scan = decode_request(frames_of(list(peaks), list(peaks.values()), later_field=[1, 2]))
    assert (message.seq, scan.header) == (7, HEADER)
    assert list(zip(scan.mz.tolist(), scan.intensity.tolist(), strict=True)) == sorted(peaks.items())


@pytest.mark.parametrize(
    ("mz", "intensity"),
    [
        ([1, np.nan, 3], [1, 1, 1]),
        ([np.nan], [1]),
        ([1, 2], [1, np.inf]),
        ([1, 2], [np.nan, 1]),
        ([1, 2], [1]),
    ],
)
def test_bad_arrays_are_refused_with_their_number(mz, intensity):
    with pytest.raises(WireError) as refusal:
        decode_request(frames_of(mz, intensity))
    assert (refusal.value.stream, refusal.value.seq) == ("stream", 7)


def test_a_scan_past_the_limit_is_rejected_without_being_sent():
    frames = frames_of(np.arange(MAX_POINTS + 1), np.ones(MAX_POINTS + 1))
    assert sum(map(len, frames)) < 1000
    with pytest.raises(WireError, match="2,000,000"):
        decode_request(frames)


def test_another_version_is_named():
    with pytest.raises(WireError, match="version 2"):
        decode_request(frames_of([1], [1], version=2))


@given(st.binary(max_size=40), st.integers(0, 150), st.integers(0, 8))
def test_damaged_headers_raise_nothing_but_wire_errors(patch, at, cut):
    header, *arrays = frames_of([1], [1])
    with contextlib.suppress(WireError):
        message, _ = decode_request([header[:at] + patch + header[at + cut :], *arrays])
        assert message.version == 1


def test_deep_nesting_is_refused():
    with pytest.raises(WireError):
        decode_request([b"\x81\xa1x" + b"\x91" * 500_000 + b"\x00"])


@given(st.text() | st.sampled_from(["..", "../x", "C:\\x", "nul.txt", "\x1b[2J", " . "]))
def test_any_name_gives_one_harmless_folder(text):
    name = folder_name(text)
    assert name.strip(". ") == name != ""
    assert name.isprintable() and not set(name) & set("/\\:") and not name.lower().startswith("nul.")


def test_listening_beyond_this_pc_needs_keys():
    assert listening_endpoint("localhost:5590", has_keys=False) == "tcp://127.0.0.1:5590"
    assert listening_endpoint("*:5590", has_keys=True) == "tcp://*:5590"
    for address in ("*:5590", "0.0.0.0:5590", "127.0.0.1.example:5590"):
        with pytest.raises(UserError, match="without keys"):
            listening_endpoint(address, has_keys=False)
