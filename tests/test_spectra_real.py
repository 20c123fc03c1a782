"""Every public mzML file, against pyOpenMS."""

import gzip

import numpy as np
import pytest

from mzpilot.domain.scan import Scan
from mzpilot.formats.mzml import MzmlRun
from mzpilot.formats.spectra import read_spectra

oms = pytest.importorskip("pyopenms")


def peer_reading(path, folder):
    plain, run = folder / "plain.mzML", oms.MSExperiment()
    plain.write_bytes(gzip.decompress(path.read_bytes()))
    oms.MzMLFile().load(str(plain), run)
    plain.unlink()
    return run


def scans_of(data, name):
    return list(read_spectra(data / "runs" / f"{name}.mzML.gz"))


def check_scan(ours, theirs):
    header = ours.header
    assert header.ms_level == theirs.getMSLevel()
    assert (header.rt_min * 60 if header.rt_min is not None else -1) == pytest.approx(theirs.getRT())
    precursors = [each for each in theirs.getPrecursors() if each.getMZ()]
    assert len(header.precursors) == len(precursors)
    for mine, other in zip(header.precursors, precursors, strict=True):
        possible = other.getPossibleChargeStates()
        assert (mine.charge or 0) == abs(other.getCharge() or (possible[0] if len(possible) == 1 else 0))
        # mzLib gives the first isotope apart from the selected ion.
        if abs(mine.mz - other.getMZ()) > 1e-7 * mine.mz:
            assert mine.mz == float(theirs.getAcquisitionInfo()[0].getMetaValue("[mzLib]Monoisotopic M/Z:"))
    mz, intensity = theirs.get_peaks()
    if theirs.getType() != oms.SpectrumSettings.SpectrumType.PROFILE:
        assert np.array_equal(ours.mz, mz) and np.array_equal(np.sort(ours.intensity), np.sort(intensity))
    elif intensity.any():
        apex = intensity.argmax()
        nearest = np.abs(ours.mz - mz[apex]).argmin()
        assert len(ours.mz) <= len(mz)
        assert ours.mz[nearest] == pytest.approx(mz[apex], abs=0.01 if header.analyser == "ft" else 0.5)
        assert ours.intensity[nearest] == pytest.approx(intensity[apex], rel=0.23)


def check_trace(ours, theirs):
    seconds, intensity = theirs.get_peaks()
    np.testing.assert_allclose(ours.rt_min * 60, seconds, rtol=1e-6)
    np.testing.assert_allclose(ours.intensity, intensity, rtol=1e-6)
    assert (ours.header.precursor_mz or 0) == pytest.approx(theirs.getPrecursor().getMZ(), rel=1e-7)
    assert (ours.header.product_mz or 0) == pytest.approx(theirs.getProduct().getMZ(), rel=1e-7)


@pytest.mark.parametrize("kind", ["tmt", "dda", "targeted", "variants"])
def test_every_file_agrees_with_pyopenms(data, tmp_path, kind, subtests):
    paths = sorted((data / "runs" / kind).glob("*.mzML.gz"))
    assert paths
    for path in paths:
        with subtests.test(path.name):
            items, peer = list(MzmlRun(path)), peer_reading(path, tmp_path)
            scans = {each.header.native_id: each for each in items if isinstance(each, Scan)}
            traces = {each.header.native_id: each for each in items if not isinstance(each, Scan)}
            # Thermo's controller 4 is the UV detector, whose spectra pyOpenMS takes for MS1.
            spectra = [each for each in peer if "controllerType=4" not in each.getNativeID()]
            assert (len(scans), len(items)) == (len(spectra), len(spectra) + peer.getNrChromatograms())
            times = [each.header.rt_min for each in scans.values() if each.header.rt_min is not None]
            assert times == sorted(times)
            for spectrum in spectra:
                check_scan(scans[spectrum.getNativeID()], spectrum)
            for trace in peer.getChromatograms():
                if traces[trace.getNativeID()].header.kind != "other":
                    check_trace(traces[trace.getNativeID()], trace)


def test_openms_user_params_give_injection_times_and_filters(data):
    ms3 = [each.header for each in scans_of(data, "tmt/openms_tmt10_ms3_fusion") if each.header.ms_level == 3]
    assert (len(ms3), max(each.injection_ms for each in ms3)) == (106, pytest.approx(120))
    assert all("sps" in each.filter_string for each in ms3)


def test_stored_noise_and_faims_voltages_are_read(data):
    first = scans_of(data, "variants/trfp_fusion_noise_arrays")[0]
    assert np.median(np.interp(first.mz, first.noise_mz, first.noise)) == pytest.approx(324, rel=0.1)
    assert all(each.noise is not None for each in scans_of(data, "variants/mzlib_noise_arrays"))
    assert {each.header.faims_cv for each in scans_of(data, "variants/msconvert_faims")} == {-45, -55, -65}


def test_centroids_agree_with_the_peak_picker_of_openms(data, tmp_path):
    path = data / "runs/variants/msconvert_profile_qexactive.mzML.gz"
    for ours, profile in zip(read_spectra(path), peer_reading(path, tmp_path), strict=True):
        single = oms.MSExperiment()
        single.addSpectrum(profile)
        picked = oms.PeakPickerHiRes().pickExperiment(single, False)
        mz, intensity = picked[0].get_peaks()
        nearest = np.abs(ours.mz - mz[:, None]).argmin(axis=1)
        assert np.quantile(np.abs(ours.mz[nearest] / mz - 1), 0.9) < 2e-6
        assert np.quantile(np.abs(ours.intensity[nearest] / intensity - 1), 0.9) < 0.02


def test_a_real_ms2_file_is_read_whole(data):
    assert len(list(read_spectra(data / "runs/dda/yeast_ltq_crux_demo.ms2.gz"))) == 150
