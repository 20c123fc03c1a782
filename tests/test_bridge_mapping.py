"""Thermo's keys to our scan header, and the stream of scans to runs. Neither needs .NET."""

import contextlib

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mzpilot.domain.scan import Precursor, Scan, ScanHeader
from mzpilot.streaming import protocol
from mzpilot.streaming.bridge.events import DISCONNECTED, Closing, Lost, Opening, RawScan, State
from mzpilot.streaming.bridge.mapping import QUANTITIES, Keys, run_name, scan_header
from mzpilot.streaming.bridge.outbox import Outbox
from mzpilot.streaming.bridge.runs import RunCutter
from mzpilot.streaming.bridge.spool import Spool
from mzpilot.workflows.linking import Parent, ScanLinker

PEAKS = np.array([126.1]), np.array([5], np.float32)
START_S = 1.7e9
IDLE, RUNNING = State("ReadyToDownload"), State("Running")


def keys(entries):
    return Keys(tuple(entries), list(entries.values()))


def header(entries, family="tribrid"):
    return scan_header(keys(entries), family, 7)


@pytest.mark.parametrize("spell", [str, "{}:".format, lambda name: f" {name.upper()} : "])
def test_keys_match_whatever_their_case_padding_and_colon(spell):
    entries = {
        "ScanNumber": "12",
        "MSOrder": "Ms2",
        "MassAnalyzer": "ITMS",
        "Polarity": "1",
        "AGC Fill": " 0.25",
    }
    assert header({spell(name): value for name, value in entries.items()}) == ScanHeader(
        "controllerType=0 controllerNumber=1 scan=12", 2, None, "ion-trap", "negative", agc_fill=0.25
    )


def test_a_scan_without_keys_claims_nothing():
    assert header({}) == ScanHeader("index=7", 1)
    assert header({}, "exactive") == ScanHeader("index=7", 1, analyser="ft")


def test_an_unusable_value_gives_way_to_the_next_key():
    assert header({"Ion Injection Time (ms)": "n/a", "InjectTime": "12.5"}).injection_ms == 12.5
    assert header({"AGC Target": "-1", "AGC Fill": "-1", "FT Resolution": "0", "StartTime": "NaN"}) == header(
        {}
    )


@pytest.mark.parametrize(
    ("monoisotopic", "mz"), [("500.25", 500.25), ("0.0000", 500.75), ("-1", 500.75), ("812.4", 500.75)]
)
def test_the_precursor_is_monoisotopic_and_the_window_is_where_it_was_isolated(monoisotopic, mz):
    entries = {"PrecursorMass[0]": "500.75", "MS2 Isolation Width": "1.5", "MS2 Isolation Offset": "0.25"}
    found = header(entries | {"Monoisotopic M/Z": monoisotopic, "Charge State": "0"})
    assert (found.ms_level, found.precursors) == (2, (Precursor(mz, None, None, 1, 500.25, 501.75),))


def test_no_window_is_made_up_around_a_monoisotopic_mz():
    (precursor,) = header({"Monoisotopic M/Z:": "500.25", "MS2 Isolation Width:": "2"}, "exactive").precursors
    assert (precursor.mz, precursor.isolation_low_mz) == (500.25, None)


@pytest.mark.parametrize(
    "notches",
    [
        {"SPS Masses": "401.5,702.25,", "SPS Masses Continued": "803.5,"},
        {"SPS Mass 1": "401.5", "SPS Mass 2": "702.25", "SPS Mass 3": "803.5", "SPS Mass 4": "0.0"},
        {},
    ],
)
def test_an_ms3_scan_has_its_notches_and_finds_its_own_ms2(notches):
    ms3 = header({"MSOrder": "3", "PrecursorMass[0]": "600.3", "Master Scan Number": "2"} | notches)
    assert [ion.mz for ion in ms3.precursors] == ([600.3, 401.5, 702.25, 803.5] if notches else [600.3])
    linker = ScanLinker()
    for row in (2, 3):
        linker.add_parent(Parent(row, header({"Scan": str(row), "PrecursorMass[0]": "600.3"}), 1.0))
    assert linker.parent_of(ms3).row == 2


@pytest.mark.parametrize(
    ("switch", "volts", "cv"), [("On", "-45", -45), ("True", "0", 0), ("False", "-45", None), ("", "0", None)]
)
def test_faims_counts_only_when_on(switch, volts, cv):
    assert header({"FAIMS Voltage On": switch, "FAIMS CV": volts}).faims_cv == cv


@pytest.mark.parametrize("file", [r"D:\Data\plex 1.2.RAW", "plex 1.2"])
def test_a_run_is_named_after_its_raw_file(file):
    assert run_name(keys({"RawFileName": file})) == "plex 1.2"


@given(
    st.dictionaries(
        st.sampled_from([name for names in QUANTITIES.values() for name in names[:2]]),
        st.text()
        | st.floats().map(str)
        | st.integers().map(str)
        | st.sampled_from(["2", "3", "1e11", "1e12"]),
        min_size=15,
    )
)
def test_no_text_makes_the_daemon_reject_a_scan(entries):
    scan = Scan(header(entries), *PEAKS)
    assert protocol.decode_request(protocol.encode_item(scan, "stream", 1, 0.0))[1].header == scan.header


def opening(name, at_s=0):
    return Opening(START_S + at_s, ("RawFile",), [name])


def scans(numbers, zero_s=0):
    """One a second, from a run whose clock started at `zero_s`."""
    return [
        RawScan(START_S + zero_s + number, ("Scan", "StartTime"), [str(number), str(number / 60)], *PEAKS)
        for number in numbers
    ]


def cut(folder, *sessions):
    """Each session is one life of a bridge. Gives each run's state, and its scans' numbers by their seq."""
    for events in sessions:
        with (
            contextlib.closing(Spool(folder, 10**6)) as spool,
            contextlib.closing(Outbox(spool, "never connected", None, print)) as outbox,
        ):
            cutter = RunCutter(outbox, "tribrid", print)
            for event in events:
                cutter.follow(event)
    with contextlib.closing(Spool(folder, 10**6)) as spool:
        return [(run, {seq: number_in(frames) for seq, frames in spool.read(run, 0)}) for run in spool.runs]


def number_in(frames):
    return int(msgspec.msgpack.decode(frames[0])["scan"]["native_id"].rpartition("=")[2])


def test_idle_scans_are_left_out_and_late_ones_kept(tmp_path):
    before, after = scans([500, 501], zero_s=-501), scans([1, 2], zero_s=3)
    events = [
        IDLE,
        before[0],
        opening("a"),
        before[1],
        *scans([1, 2]),
        Closing(START_S + 2),
        *scans([3]),
        *after,
    ]
    events += [opening("b", 9), *scans([1], 9), Closing(START_S + 10), *scans([2, 4], 9)]
    (a, of_a), (b, of_b) = cut(tmp_path, events)
    assert (a.name, a.is_ended, a.problem, of_a) == ("a", True, None, {1: 1, 2: 2, 3: 3})
    assert (b.name, b.is_ended, b.problem, of_b) == ("b", True, None, {1: 1, 2: 2})


@pytest.mark.parametrize("is_restart", [True, False])
def test_a_run_goes_on_after_a_break_with_the_missed_scans_counted(tmp_path, is_restart):
    first = [IDLE, opening("a"), *scans([1, 2]), Lost(1, "unreadable"), *scans([4])]
    second = [State(DISCONNECTED), RUNNING, *scans([90, 91]), Closing(START_S + 91), State(DISCONNECTED)]
    ((run, numbers),) = cut(tmp_path, *([first, second] if is_restart else [first + second]))
    assert numbers == {number: number for number in (1, 2, 4, 90, 91)}
    assert (run.name, run.dropped, run.is_ended, run.problem) == ("a", 86, True, None)


@pytest.mark.parametrize("before", [[], [State("WaitingForContactClosure"), *scans([7000], -7000)]])
def test_scans_of_a_later_run_never_join_an_unfinished_one(tmp_path, before):
    later = [*before, RUNNING, *scans([50], zero_s=600)]
    (a, of_a), (b, of_b) = cut(tmp_path, [IDLE, opening("a"), *scans([1, 2])], later)
    assert (a.is_ended, a.problem, of_a) == (True, "The bridge did not see its end.", {1: 1, 2: 2})
    assert (b.name[:4], b.dropped, of_b) == ("run-", 49, {50: 50})


@pytest.mark.parametrize("later", [[IDLE, *scans([3])], [RUNNING, Closing(START_S + 60)]])
def test_a_run_that_ended_unseen_is_marked_incomplete(tmp_path, later):
    ((run, numbers),) = cut(tmp_path, [IDLE, opening("a"), *scans([1, 2])], later)
    assert (run.is_ended, run.problem, numbers) == (True, "The bridge did not see its end.", {1: 1, 2: 2})
