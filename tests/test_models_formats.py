"""Labs' tables, spectral libraries and peptide notations."""

import json

import polars as pl
import pytest

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.observations import Ion, Observations, Sighting
from mzpilot.errors import UserError
from mzpilot.formats.libraries import read_library
from mzpilot.formats.observations import write_observations
from mzpilot.formats.peptide_notation import parse_notation
from mzpilot.formats.peptide_tables import open_results, read_run_folders, table_peptides

MODIFIED = Peptide.parse("[Acetyl]-AC[Carbamidomethyl]M[Oxidation]K")


def written(path, *lines):
    path.write_text("".join("\t".join(map(str, line)) + "\n" for line in lines))
    return path


def rows_of(path, *columns):
    return sorted(table_peptides(open_results(path)).table.select(columns).rows())


@pytest.mark.parametrize(
    "text",
    [
        "[UNIMOD:1]-AC[UNIMOD:4]M[UNIMOD:35]K",
        "_(ac)AC(cam)M(ox)K_",
        "_(Acetyl (Protein N-term))AC(Carbamidomethyl (C))M(Oxidation (M))K_",
        "_[Acetyl (Protein N-term)]AC[Carbamidomethyl (C)]M[Oxidation (M)]K_",
        ".(UniMod:1)AC(UniMod:4)M(UniMod:35)K",
        "[1Ac]-AC[CAM]M[Oxi]K",
        "[+42.0]-AC[+57.0]M[+16]K",
        "K.n[43]AC[160]M[147]K.L",
        "n[42.011]AC[57.02]M[15.995]K",
    ],
)
def test_each_programs_notation_gives_the_exact_masses(text):
    assert parse_notation(text) == MODIFIED


def test_an_unknown_shift_is_kept_and_an_unsigned_whole_number_is_refused():
    assert parse_notation("AK[+42.05]R").shifts == ((2, 42.05),)
    assert parse_notation("_ApSK_") == Peptide.parse("AS[Phospho]K")
    with pytest.raises(UserError, match="with its sign"):
        parse_notation("AM[500]K")


def test_maxquant_evidence_drops_decoys_and_keeps_a_precursor_where_it_is_strongest(tmp_path):
    path = written(
        tmp_path / "evidence.txt",
        ("Sequence", "Modified sequence", "Raw file", "Charge", "Retention time", "Intensity", "Reverse"),
        ("ACDK", "_ACDK_", "a", 2, 10.0, 5, ""),
        ("ACDK", "_ACDK_", "a", 2, 11.0, 50, ""),
        ("KDCA", "_KDCA_", "a", 2, 12.0, 70, "+"),
    )
    assert rows_of(path, "run", "peptide", "rt", "intensity") == [("a", "AC[+57.021464]DK", 11.0, 50)]
    assert "taken as +57.0215" in table_peptides(open_results(path)).notes[0]


@pytest.mark.parametrize(
    "header",
    [
        ("Sequence", "Intensity", "Intensity a", "Intensity b", "LFQ intensity a"),
        ("Peptide Sequence", "a Spectral Count", "a Intensity", "b Intensity", "a MaxLFQ Intensity"),
        ("Modified.Sequence", "Proteotypic", r"D:\a.raw", r"D:\b.raw", "Precursor.Id"),
    ],
)
def test_wide_tables_give_a_row_a_run(tmp_path, header):
    path = written(tmp_path / "wide.tsv", header, ("PEPTIDEK", 1, 10, 20, 99))
    assert rows_of(path, "run", "intensity") == [(header[2], 10), (header[3], 20)]


def test_fragpipe_modifications_come_from_the_assigned_list(tmp_path):
    path = written(
        tmp_path / "psm.tsv",
        ("Peptide", "Modified Peptide", "Charge", "Intensity", "Assigned Modifications"),
        ("ACMK", "n[43]ACM[147]K", 2, 7, "2C(57.0215), 3M(15.9949), N-term(42.0106)"),
    )
    [(text,)] = rows_of(path, "peptide")
    assert Peptide.parse(text).b_ions() == pytest.approx(MODIFIED.b_ions(), abs=2e-4)


def test_diann_reports_read_alike_as_text_and_parquet(tmp_path):
    report = pl.DataFrame(
        {
            "Run": ["a", "a"],
            "Modified.Sequence": ["AC(UniMod:4)DK", "PEPTIDEK"],
            "Precursor.Charge": [2, 3],
            "Q.Value": [0.001, 0.2],
            "Precursor.Quantity": [8.5, 9.5],
            "RT": [20.5, 21.5],
        }
    )
    report.write_csv(tmp_path / "report.tsv", separator="\t")
    report.write_parquet(tmp_path / "report.parquet")
    for name in ("report.tsv", "report.parquet"):
        found = rows_of(tmp_path / name, "peptide", "charge", "intensity", "rt")
        assert found == [("AC[+57.021464]DK", 2, 8.5, 20.5)]


def test_labelled_peptides_are_refused(tmp_path):
    path = written(tmp_path / "tmt.tsv", ("peptide", "rt"), ("[TMT6plex]-PEPTIDER", 3))
    with pytest.raises(UserError, match="unlabelled"):
        table_peptides(open_results(path))


def test_run_folders_give_their_unlabelled_runs_and_spectra(tmp_path):
    for name, kit in (("plain", None), ("tagged", "tmt10")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "summary.json").write_text(json.dumps({"kit": kit}))
        written(
            tmp_path / name / "psms.tsv",
            ("peptide", "charge", "is_decoy", "q_value", "rt_min", "precursor_intensity"),
            ("PEPTIDEK", 2, "false", 0.001, 5.5, 100),
            ("EDITPEPK", 2, "true", 0.001, 6.5, 100),
        )
    read = read_run_folders(tmp_path)
    assert read.table.select("run", "peptide", "rt", "intensity").rows() == [("plain", "PEPTIDEK", 5.5, 100)]
    assert "labelled" in read.notes[0]
    with pytest.raises(UserError, match="no spectra"):
        read_library(tmp_path)
    sighting = Sighting("PEPTIDEK", 2, fragments=((Ion("y", 6), 8.0), (Ion("b", 3, 2), 2.0)))
    write_observations(Observations("plain", (sighting,)), tmp_path / "plain")
    ions = read_library(tmp_path).table.select("ion_type", "ordinal", "fragment_charge", "intensity")
    assert ions.rows() == [("y", 6, 1, 1), ("b", 3, 2, 0.25)]


def test_a_library_keeps_plain_ions_only(tmp_path):
    annotations = {"y5/0.001": 50, "y5^2/0.1": 10, "y4-18/0.0": 100, "b3i": 100, "y9": 100, "b3": 25}
    path = written(
        tmp_path / "library.tsv",
        ("FullUniModPeptideName", "PrecursorCharge", "Annotation", "LibraryIntensity"),
        *(("PEPTIDEK", 2, *ion) for ion in annotations.items()),
    )
    ions = read_library(path).table.select("ion_type", "ordinal", "fragment_charge", "intensity")
    assert ions.rows() == [("y", 5, 1, 1), ("y", 5, 2, 0.2), ("b", 3, 1, 0.5)]


def test_unnamed_msp_peaks_are_matched_by_mass(tmp_path):
    peptide = Peptide.parse("AC[Carbamidomethyl]DEFK")
    path = tmp_path / "library.msp"
    path.write_text(
        "Name: ACDEFK/2\nComment: Mods=1/1,C,Carbamidomethyl iRT=12.5\nNum peaks: 3\n"
        f"{peptide.b_ions()[1]:.4f}\t40\n333.3\t900\n{peptide.y_ions()[4]:.4f}\t80\n"
    )
    table = read_library(path).table
    assert table.select("ion_type", "ordinal", "intensity", "rt").rows() == [
        ("b", 2, 0.5, 12.5),
        ("y", 5, 1, 12.5),
    ]
    path.write_text(path.read_text().rsplit("\n", 2)[0])
    with pytest.raises(UserError, match="entry 1"):
        read_library(path)


@pytest.mark.parametrize("name", ["broken.blib", "broken.parquet"])
def test_damaged_binary_libraries_are_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what it seems" * 20)
    with pytest.raises(UserError, match=name):
        read_library(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "mz_column"),
    [
        ("blood_irt.openswath.tsv", "ProductMz"),
        ("plasma.diann.tsv", "ProductMz"),
        ("serum.spectronaut.tsv", "FragmentMz"),
        ("yeast.peakview.txt", "Q3"),
    ],
)
def test_real_libraries_ions_have_the_mz_that_the_file_gives(data, name, mz_column):
    path = data / "libraries" / "native" / name
    given = open_results(path).numbers(mz_column)
    ions = read_library(path).table.select("peptide", "ion_type", "ordinal", "fragment_charge")
    assert len(ions) > len(given) / 2
    for text, series, ordinal, charge in ions.rows():
        mz = getattr(Peptide.parse(text), f"{series}_ions")(charge)[ordinal - 1]
        assert abs(given - mz).min() < 0.005
