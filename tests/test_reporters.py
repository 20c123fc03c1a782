import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mzpilot.chemistry.kits import CHANNELS, KITS
from mzpilot.chemistry.masses import PROTON
from mzpilot.domain.scan import Scan, ScanHeader
from mzpilot.quant.recognition import KitEvidence
from mzpilot.quant.reporters import ReporterReader


def reporter_scan(kit, heights, ppm=0.0, level=2, analyser="ft", **noise):
    present = np.asarray(heights) > 0
    mz = np.r_[kit.reporter_mz[present], 110.0713, 175.119, kit.tag_mass + PROTON] * (1 + ppm * 1e-6)
    intensity = np.r_[np.asarray(heights)[present], 500, 500, 500].astype(np.float32)
    return Scan(ScanHeader("scan=1", level, analyser=analyser), np.sort(mz), intensity[mz.argsort()], **noise)


def read(reader, scan):
    heights = np.full(len(CHANNELS), np.nan, np.float32)
    reader.read(scan, heights)
    return heights


@given(st.sampled_from(list(KITS.values())), st.floats(-60, 60), st.data())
def test_no_offset_moves_a_peak_to_a_neighbouring_channel(kit, ppm, data):
    reader, count = ReporterReader(kit), len(kit.channels)
    for _ in range(5):
        read(reader, reporter_scan(kit, np.full(count, 900), ppm))
    heights = np.array(
        data.draw(st.lists(st.sampled_from([0, 0, 100, 400, 900]), min_size=count, max_size=count))
    )
    found = read(reader, reporter_scan(kit, heights, ppm))[reader.columns]
    assert np.array_equal(np.nan_to_num(found), heights)
    assert np.isnan(found[heights == 0]).all()


@pytest.mark.parametrize("name", KITS)
@pytest.mark.parametrize("level", [2, 3])
def test_each_kit_and_its_level_are_recognised(name, level):
    kit, evidence, random = KITS[name], KitEvidence(), np.random.default_rng(0)
    for _ in range(30):
        evidence.add(reporter_scan(kit, np.zeros(len(kit.channels)), level=2))
        evidence.add(reporter_scan(kit, random.uniform(400, 900, len(kit.channels)), 9.0, level))
    choice = evidence.choose()
    assert (choice.kit, choice.level) == (kit, level)
    assert choice.start_ppm == pytest.approx(9.0, abs=0.1)


@pytest.mark.parametrize("name", ["tmt10", "tmtpro18"])
def test_a_carrier_does_not_hide_the_other_channels(name):
    kit, evidence = KITS[name], KitEvidence()
    for _ in range(30):
        evidence.add(reporter_scan(kit, [30_000, 300, 2400, *[300] * (len(kit.channels) - 3)]))
    assert evidence.choose().kit == kit


def test_fused_pairs_are_not_taken_for_deuterated_channels():
    kit, evidence = KITS["tmt10"], KitEvidence()
    mz = np.r_[kit.reporter_mz[0], kit.reporter_mz[1:-1].reshape(-1, 2).mean(1), kit.reporter_mz[-1]]
    for _ in range(30):
        evidence.add(Scan(ScanHeader("scan=1", 2, analyser="ft"), mz, np.full(6, 900, np.float32)))
    assert evidence.choose().kit == kit


def test_declaring_tmt6_takes_the_reagent_set_that_is_there():
    for name in ("tmt6", "tmt6-original"):
        evidence = KitEvidence()
        evidence.add(reporter_scan(KITS[name], np.full(6, 900)))
        assert evidence.choose("tmt6").kit.name == name


def test_an_ion_trap_reads_only_kits_that_it_can_resolve():
    for name, is_read in (("tmt6", True), ("tmt10", False)):
        kit = KITS[name]
        scan = reporter_scan(kit, np.full(len(kit.channels), 900), analyser="ion-trap")
        assert np.isfinite(read(ReporterReader(kit), scan)).any() == is_read


def test_summed_signal_to_noise_follows_the_noise_line():
    kit, heights = KITS["tmt6"], np.arange(1, 7) * 100.0
    noise = {"noise_mz": np.array([100.0, 128.0, 200.0]), "noise": np.array([10, 20, 5], np.float32)}
    scan, reader = reporter_scan(kit, heights, **noise), ReporterReader(kit)
    expected = (heights / np.interp(kit.reporter_mz, *noise.values())).sum()
    assert reader.summed_signal_to_noise(scan, read(reader, scan)) == pytest.approx(expected)
