"""The live path on public measurements, against independent readings of them."""

import gzip
import json

import numpy as np
import polars as pl
import pyopenms
import pytest
from commands import call, read_tsv
from pyteomics import mass

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.agc import AgcSettings
from mzpilot.formats.spectra import read_spectra
from mzpilot.workflows.analyser import analyse_run
from mzpilot.workflows.records import RunInfo
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.tables import scan_table

ERWINIA = "erwinia_tmt6_ms2_velos"


def analysed(path, **sections):
    scans = list(read_spectra(path))
    return RunResult(RunInfo("run"), *analyse_run(lambda: scans, Settings(**sections), None), None, True)


@pytest.fixture(scope="module")
def erwinia(data, tmp_path_factory):
    out, folder = tmp_path_factory.mktemp("erwinia"), data / "runs/tmt"
    search = "--fasta", folder / "erwinia.fasta.gz", "--fixed-mod", "C=45.987721"
    assert call("run", folder / f"{ERWINIA}.mzML.gz", *search, "--out", out) == 0
    return out


def test_erwinia_gives_its_kit_fills_and_identifications(erwinia):
    scans, psms = (read_tsv(erwinia / ERWINIA / name) for name in ("scans.tsv", "psms.tsv"))
    assert len(scans) == 7534
    assert json.loads((erwinia / ERWINIA / "summary.json").read_text())["kit"] == "tmt6-original"
    assert (scans.filter(ms_level=2)["agc"] == "target").mean() == pytest.approx(0.985, abs=0.001)
    assert len(psms.filter(pl.col("q_value") <= 0.01, ~pl.col("is_decoy"))) >= 2900


@pytest.mark.parametrize(
    ("accession", "condition", "designed"),
    [("P00924", "129C", 0.1), ("P02769", "129C", 10), ("P00489", "131N", 0.5)],
)
def test_erwinias_spikes_change_as_designed_and_are_listed(erwinia, accession, condition, designed):
    is_spike = pl.col("protein").str.contains(accession)
    change = read_tsv(erwinia / "proteins.tsv").filter(is_spike, condition=condition).row(0, named=True)
    assert change["q_value"] < 0.05
    assert 0.6 < change["log2_fold_change"] / np.log2(designed) < 1.3
    assert read_tsv(erwinia / "assay.tsv").filter(is_spike)["peptide"].n_unique() == 2


def test_a_forgotten_cysteine_reagent_is_noticed(data, erwinia, tmp_path, capsys):
    run, fasta = data / f"runs/tmt/{ERWINIA}.mzML.gz", data / "runs/tmt/erwinia.fasta.gz"
    assert call("search", run, "--fasta", fasta, "-o", tmp_path / "psms.tsv") == 0
    assert "--fixed-mod" in capsys.readouterr().err
    assert "cysteine" in json.loads((erwinia / ERWINIA / "summary.json").read_text())["checked"]
    assert "cysteine" not in read_tsv(erwinia / ERWINIA / "alerts.tsv")["code"]


def test_the_list_is_for_untagged_peptides_with_pyteomics_masses(erwinia):
    for row in read_tsv(erwinia / "assay.tsv").iter_rows(named=True):
        sequence, ordinal = Peptide.parse(row["peptide"]).sequence, int(row["fragment"][1:])
        ion = sequence[-ordinal:] if row["fragment"][0] == "y" else sequence[:ordinal]
        for residues, kind, side in ((sequence, "M", "precursor"), (ion, row["fragment"][0], "product")):
            charge = row[f"{side}_charge"]
            expected = mass.fast_mass(residues, kind, charge) + 45.987721 * residues.count("C") / charge
            assert row[f"{side}_mz"] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("name", "kit", "level", "offset_ppm"),
    [
        (ERWINIA, "tmt6-original", 2, 5),
        ("human_tmt10_ms2_qexactive", "tmt10", 2, 0),
        ("mouse_tmt11_ms3", "tmt11", 3, 0),
        ("openms_tmt10_ms3_fusion", "tmt10", 3, 0),
        ("tmtpro_ms3_only", "tmtpro16", 3, 0),
        ("tmtpro_sps_faims_eclipse", "tmtpro16", 3, 0),
        ("itraq4_ms2_profile_ltqft", "itraq4", 2, 0),
    ],
)
def test_reporter_heights_agree_with_pyopenms(data, tmp_path, name, kit, level, offset_ppm):
    path = data / f"runs/tmt/{name}.mzML.gz"
    result, spectra = analysed(path), pyopenms.MSExperiment()
    assert (result.kit.name, result.learned.choice.level) == (kit, level)
    (tmp_path / "run.mzML").write_bytes(gzip.decompress(path.read_bytes()))
    pyopenms.MzMLFile().load(str(tmp_path / "run.mzML"), spectra)
    centres = result.kit.reporter_mz * (1 + offset_ppm * 1e-6)
    expected = {}
    for spectrum in (spectrum for spectrum in spectra if spectrum.getMSLevel() == level):
        mz, intensity = spectrum.get_peaks()
        is_near = np.abs(mz - centres[:, None]) < (0.005 if kit == "itraq4" else 0.0029)
        expected[spectrum.getNativeID()] = (is_near * intensity).max(1, initial=0)
    rows = scan_table(result).filter(ms_level=level)
    heights = np.nan_to_num(rows.select("^raw_.*$").to_numpy())
    theirs = np.array([expected[native_id] for native_id in rows["native_id"]])
    # A centroid lies a little above the tallest point of its profile.
    agree = np.isclose(heights, theirs, rtol=0.15 if "profile" in name else 1e-6)
    assert agree[theirs > 0].all()
    assert agree.mean() > 0.9995  # a few of Erwinia's lie outside the fixed window, as its offset moves


@pytest.mark.parametrize(
    ("name", "orphans"),
    [
        ("mouse_tmt11_ms3", 0),
        ("openms_tmt10_ms3_fusion", 0),
        ("tmt10_sps_fusion_trfp", 0),
        ("tmtpro_ms3_only", 527),
    ],
)
def test_each_ms3_has_its_own_ms2_or_none(data, name, orphans):
    parents = scan_table(analysed(data / f"runs/tmt/{name}.mzML.gz")).filter(ms_level=3)["ms2_native_id"]
    assert parents.null_count() == orphans
    assert parents.drop_nulls().is_unique().all()


def test_no_kit_is_seen_where_there_are_no_reporters(data):
    paths = [*data.glob("runs/dda/*slice*.mzML.gz"), *data.glob("runs/variants/*.mzML.gz")]
    paths = [path for path in paths if "chromatogram" not in path.name]
    assert [
        path.name for path in [*paths, data / "runs/tmt/tmt10_sps_fusion_trfp.mzML.gz"] if analysed(path).kit
    ] == []


def test_fills_agree_with_the_instruments_trailer(data):
    stem = data / "runs/targeted/prm_qexactive_hfx_irt_noise"
    method = AgcSettings(max_injection_ms={"ms1": 55, "ms2": 55}, target={"ms1": 3e6, "ms2": 1e5})
    ours = scan_table(analysed(stem.with_suffix(".mzML.gz"), agc=method))
    trailer = read_tsv(stem.with_suffix(".agc_trailer.tsv.gz"))
    truth, is_ms2 = trailer["AGC Fill"], ours["ms_level"] == 2
    assert (truth.filter(ours["agc"] == "target") == 1).sum() == 21
    assert (ours["agc"].filter(truth < 1) == "time-limit").all()
    assert np.corrcoef(ours["agc_fill"].filter(is_ms2), truth.filter(is_ms2))[0, 1] > 0.9
