"""The spectra of the search benchmark, read back by pyteomics and measured with its masses."""

import numpy as np
import pytest
from commands import call, read_tsv
from pyteomics import fasta, mass, mgf, ms2, parser

from mzpilot.chemistry.peptide import Peptide
from mzpilot.formats.spectra import read_spectra
from mzpilot.simulation.grid import FACTORS, conditions
from mzpilot.simulation.proteome import generate_proteome
from mzpilot.simulation.spectra import PeptidePool, simulate_spectra

PROTON = mass.nist_mass["H+"][0][0]
WATER, AMMONIA, CO = (mass.calculate_mass(formula=formula) for formula in ("H2O", "NH3", "CO"))
ISOTOPE = mass.nist_mass["C"][13][0] - 12
SHIFTS = {"M": 15.994915, "N": 0.984016, "Q": 0.984016, "S": 79.966331, "T": 79.966331, "Y": 79.966331}


def ladders(peptide):
    shifts = dict(peptide.shifts)
    masses = [mass.std_aa_mass[letter] + shifts.get(at, 0) for at, letter in enumerate(peptide.sequence, 1)]
    return np.cumsum(masses)[:-1] + PROTON, np.cumsum(masses[::-1])[:-1] + WATER + PROTON


def companions(ions, are_b):
    offsets = [ISOTOPE, 2 * ISOTOPE, -WATER, -AMMONIA] + [-CO, -CO - WATER, -CO - AMMONIA] * are_b
    return np.concatenate([(ions[:, None] + offsets).ravel(), (ions + PROTON) / 2])


def near(some, others):
    return np.abs(some[:, None] - others).min(axis=1, initial=1) < 2e-5


def measure(peptide, mz, intensity):
    """Each factor of one spectrum, in percent; and the heights of its noise."""
    b_ions, y_ions = ladders(peptide)
    tall = mz[intensity >= 900]
    b_seen, y_seen = b_ions[near(b_ions, tall)], y_ions[near(y_ions, tall)]
    seen = np.concatenate([b_seen, y_seen])
    possible = np.concatenate([companions(b_seen, True), companions(y_seen, False)])
    is_signal = near(mz, seen)
    factors = {
        "length": len(peptide.sequence),
        "modifications": sum(peptide.sequence[at - 1] != "C" for at, _ in peptide.shifts),
        "coverage": 100 * len(seen) / (2 * len(b_ions)),
        "sound": 100 * len(seen) / len(mz),
        "companions": 100 * near(possible, mz).sum() / len(possible),
    }
    return factors, intensity[~is_signal & ~near(mz, possible)] / 10


def test_each_factor_is_measured_back_in_every_condition():
    pool, grid = PeptidePool(generate_proteome(100, 1)), conditions()
    assert len({condition.name for condition in grid}) == 324
    outside, noise = [], {}
    for condition in grid:
        spectra = simulate_spectra(pool, condition, 2, seed=1)
        for scan, peptide in zip(spectra.scans, spectra.peptides, strict=True):
            factors, heights = measure(peptide, scan.mz, scan.intensity)
            noise.setdefault(condition.noise, []).extend(heights)
            spans = condition._asdict()
            outside.append(
                any(not spans[name].low <= value <= spans[name].high for name, value in factors.items())
            )
            shifts = [(peptide.sequence[at - 1], shift) for at, shift in peptide.shifts]
            assert all(abs(shift - SHIFTS.get(letter, 57.021464)) < 1e-6 for letter, shift in shifts)
    # Now and then two ions have one formula, and the measurement counts both.
    assert np.mean(outside) < 0.02
    for span, heights in noise.items():
        assert [min(heights), np.mean(heights), max(heights)] == pytest.approx(
            [span.low, sum(span) / 2, span.high], rel=0.01
        )


@pytest.mark.parametrize(("shape", "in_middle_half"), [("uniform", 0.5), ("gaussian", 0.715)])
def test_noise_has_the_shape_asked_for(shape, in_middle_half):
    condition = conditions({"sound": ["1"], "companions": ["0"]}, grid=False)[0]
    spectra = simulate_spectra(PeptidePool(generate_proteome(20, 1)), condition, 20, 1, shape)
    places = np.concatenate(
        [
            (scan.mz - 50) / (peptide.mass - 50)
            for scan, peptide in zip(spectra.scans, spectra.peptides, strict=True)
        ]
    )
    assert np.mean(np.abs(places - 0.5) < 0.25) == pytest.approx(in_middle_half, abs=0.015)


def simulate(folder, *arguments):
    assert call("simulate", "spectra", "-o", folder, "--count", "120", "--proteins", "60", *arguments) == 0
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_three_formats_hold_the_spectra_of_the_truth(tmp_path):
    simulate(tmp_path, "--modifications", "2", "--format", "ms2", "mgf", "mzml")
    stem = tmp_path / "len7-14_mod2_cov70-100_pos7-10_comp70-100_noise30-35"
    truth = read_tsv(f"{stem}.truth.tsv")
    proteins = {
        header.split()[0]: sequence for header, sequence in fasta.read(str(tmp_path / "proteins.fasta"))
    }
    files = (
        ms2.read(f"{stem}.ms2"),
        mgf.read(f"{stem}.mgf", use_index=False),
        read_spectra(stem.with_suffix(".mzML")),
    )
    for row, from_ms2, from_mgf, from_mzml in zip(truth.iter_rows(named=True), *files, strict=True):
        peptide = Peptide.parse(row["peptide"])
        assert peptide.sequence in parser.cleave(proteins[row["protein"]], r"[KR](?!P)", 2, regex=True)
        mz = mass.fast_mass(peptide.sequence, charge=2) + sum(dict(peptide.shifts).values()) / 2
        written = [
            float(from_ms2["params"]["precursor m/z"]),
            from_mgf["params"]["pepmass"][0],
            from_mzml.header.precursors[0].mz,
        ]
        assert written == pytest.approx([mz] * 3, abs=3e-6)
        assert row["native_id"] == from_mzml.header.native_id == f"scan={from_mgf['params']['scans']}"
        for peaks in (from_ms2, from_mgf):
            assert np.array_equal(peaks["m/z array"], from_mzml.mz) and len(from_mzml.mz) == row["n_peaks"]
            assert sorted(peaks["intensity array"]) == sorted(from_mzml.intensity)


def test_the_bytes_follow_the_seed_alone(tmp_path):
    levels = ["--coverage", "10-30", "50"]
    first = simulate(tmp_path / "a", *levels, "--seed", "7")
    assert simulate(tmp_path / "b", *levels, "--seed", "7", "--processes", "2") == first and len(first) == 6
    alone = simulate(tmp_path / "c", "--coverage", "50", "--seed", "7")
    assert {name for name, content in alone.items() if content != first[name]} == {"settings.json"}
    assert not simulate(tmp_path / "d", *levels, "--seed", "8").items() & first.items()


def test_peptides_come_from_the_users_fasta(tmp_path, capsys):
    (tmp_path / "mine.fasta").write_text(">=albumin\nLVNELTEFAKXXXXXXXK\n")
    simulate(tmp_path / "out", "--fasta", str(tmp_path / "mine.fasta"))
    truth = read_tsv(next((tmp_path / "out").glob("*.tsv")))
    assert truth.select("peptide", "protein").unique().rows() == [("LVNELTEFAK", "'=albumin")]
    assert (
        call("simulate", "spectra", "--grid", "--fasta", tmp_path / "mine.fasta", "-o", tmp_path / "x") == 1
    )
    assert "no tryptic peptide of 31-50 residues" in capsys.readouterr().err and not (tmp_path / "x").exists()


@pytest.mark.parametrize("factor", FACTORS)
def test_a_bad_level_is_named(factor, tmp_path, capsys):
    assert call("simulate", "spectra", f"--{factor}", "2000-3", "-o", tmp_path) == 1
    assert f"--{factor} 2000-3 is not a level" in capsys.readouterr().err
