"""Grading. The engines' tables here are made up, in their layouts; Comet's is also tried for real."""

import importlib
import shutil
from pathlib import Path

import pytest
from commands import call, read_tsv
from hypothesis import given
from hypothesis import strategies as st

from mzpilot.chemistry.kits import KITS
from mzpilot.chemistry.masses import STANDARD_RESIDUES
from mzpilot.chemistry.peptide import Peptide
from mzpilot.errors import UserError
from mzpilot.formats.engine_results import parse_peptide
from mzpilot.simulation.grading import matching_residues
from mzpilot.workflows.simulate.grade import grade_files

TRUTH = """native_id|peptide|charge|fixed_modifications
scan=1|[+229.162932]-AC[+57.021464]M[+15.994915]IR|2|C=57.021464 n-term=229.162932
scan=2|[+229.162932]-PES[+79.966331]TR|2|
scan=3|[+229.162932]-GGGGR|2|
scan=4|[+229.162932]-AAAAR|2|
scan=5|[+229.162932]-VVVVR|2|
"""
# In each: the first is right but for I and L, the second has its phosphate misplaced, the third is right
# but not accepted, the fourth is a decoy, and the fifth has no match.
ENGINES = {
    "mzpilot": """native_id|peptide|charge|protein|score|is_decoy|q_value
scan=1|[TMT6plex]-AC[+57.021464]M[Oxidation]LR|2|P1|9|false|0.001
scan=2|[TMT6plex]-PEST[Phospho]R|2|P1|8|false|0.01
scan=3|[TMT6plex]-GGGGR|2|P1|2|false|0.2
scan=4|[TMT6plex]-AAAAR|2|P1|1|true|0.001
scan=5||||||
""",
    "Sage": """peptide|proteins|filename|scannr|rank|label|hyperscore|sage_discriminant_score|spectrum_q
WWWWR|P1|a.mzML|controllerType=0 controllerNumber=1 scan=1|2|1|50|0.1|0.005
[+229.1629]-AC[+57.0215]M[+15.9949]LR|P1;P2|a.mzML|scan=1|1|1|40|2|0.001
[+229.1629]-PEST[+79.9663]R|P1|a.mzML|scan=2|1|1|30|1|0.002
[+229.1629]-GGGGR|P1|a.mzML|3|1|1|20|0|0.2
[+229.1629]-AAAAR|rev_P1|a.mzML|4|1|-1|10|-1|0.001
""",
    "Crux": """file_idx|scan|charge|percolator score|percolator q-value|sequence|protein id|flanking aa
0|1|2|3|0|ACM[15.99]LR|P1|KA
0|2|2|2|0|PEST[79.97]R|P1|KA
0|3|2|1|0.5|GGGGR|P1|KA
0|4|2|0|0|AAAAR|decoy_P1|KA
""",
    "Percolator": """PSMId|score|q-value|posterior_error_prob|peptide|proteinIds
data/my_run_1_2_1|3|0|0|K.ACM[15.9949]LR.A|DECOY_P1|P2
data/my_run_2_2_1|2|0|0|-.n[229.1629]PEST[79.9663]R.-|P1
data/my_run_3_2_1|1|0.5|0|K.GGGGR.A|P1
data/my_run_4_2_1|0|0|0|K.AAAAR.A|DECOY_P1|DECOY_P2
""",
    "mzTab": """MTD|mzTab-version|1.0.0
MTD|ms_run[1]-location|file:///C:/a.mgf
MTD|psm_search_engine_score[1]|[MS, MS:1002257, Comet:expectation value, ]
MTD|psm_search_engine_score[2]|[MS, MS:1002354, PSM-level q-value, ]

PSH|sequence|accession|search_engine_score[1]|search_engine_score[2]|modifications|spectra_ref|opt_global_cv_MS:1002217_decoy_peptide
PSM|WWWWR|P1|5|0|null|ms_run[1]:index=0|0
PSM|ACMLR|P1|1e-9|0|0-UNIMOD:737,3[MS,MS:1001876,probability,0.8]-UNIMOD:35|ms_run[1]:index=0|0
PSM|PESTR|P1|1e-8|0|4-CHEMMOD:+79.966|ms_run[1]:scan=2|0
PSM|GGGGR|P1|1|0.3|0|ms_run[1]:index=2|0
PSM|AAAAR|P1|2|0|null|ms_run[1]:index=3|1
""",
}


def table(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text.replace("|", "\t"))
    return path


@pytest.fixture
def truth(tmp_path):
    return table(tmp_path / "a.truth.tsv", TRUTH)


@pytest.mark.parametrize("engine", ENGINES)
def test_each_layout_gets_the_same_grades(engine, truth, tmp_path, capsys):
    results = table(tmp_path / "results.txt", ENGINES[engine])
    assert call("grade", results, "--truth", truth, "-o", tmp_path / "out") == 0
    assert f"{engine} results on 5 spectra" in capsys.readouterr().out
    assert read_tsv(tmp_path / "out" / "grades.tsv").row(0, named=True) == {
        "run": "a",
        "spectra": 5,
        "in_fasta": 5,
        "answered": 3,
        "correct": 2,
        "accuracy": 0.4,
        "sequence_accuracy": 0.6,
        "accepted": 2,
        "accepted_wrong": 1,
        "accepted_co_isolated": 0,
        "identified_share": 0.2,
        "true_error_rate": 0.5,
        "sequence_error_rate": 0,
        "residue_recall": 13 / 25,
        "residue_precision": round(13 / 15, 5),
        "peptide_recall": 0.4,
    }


def test_tides_targets_and_decoys_compete_across_files(truth, tmp_path):
    header = "file|scan|xcorr score|sequence|modifications|protein id|target/decoy\n"
    tag = "1_S_229.1629_n"
    targets = (
        f"a.ms2|3|3|GGGGR|{tag}|P|target\na.ms2|4|2|AAAAR|{tag}|P|target\na.ms2|5|0.5|VVVVR|{tag}|P|target\n"
    )
    table(tmp_path / "crux" / "tide-search.target.txt", header + targets)
    table(tmp_path / "crux" / "tide-search.decoy.txt", header + f"a.ms2|5|1|GGGGR|{tag}|P|decoy\n")
    table(tmp_path / "crux" / "tide-search.log.txt", "INFO: done\n")
    # Two targets stand above the only decoy: (0 + 1) / 2.
    strict, loose = (grade_files([tmp_path / "crux"], truth, fdr).overall for fdr in (0.49, 0.5))
    assert (strict["correct"], strict["accepted"], loose["accepted"], strict["true_error_rate"]) == (
        2,
        0,
        2,
        None,
    )


def test_a_file_in_which_no_decoy_won_is_still_judged(tmp_path):
    header = "scan|peptide|score|is_decoy\n"
    for name, last in (("run1", "false"), ("run10", "true"), ("run2", None)):
        table(tmp_path / f"{name}.truth.tsv", TRUTH)
        table(tmp_path / f"{name}.tsv", header + (f"3|GGGGR|5|false\n4|AAAAR|4|{last}\n" if last else ""))
    grades = grade_files([tmp_path], tmp_path, 0.5).by_condition
    assert grades.select("run", "accepted").rows() == [("run1", 2), ("run10", 0), ("run2", 0)]


def test_de_novo_results_get_recall_but_no_error_rate(truth, tmp_path):
    results = table(tmp_path / "novo.csv", "scan,peptide\n3,+229.163GNGR\n4,+229.163AAAAR\n")
    grades = grade_files([results], truth)
    assert (grades.overall["residue_recall"], grades.overall["peptide_recall"]) == (8 / 25, 1 / 5)
    assert grades.overall["accepted"] is None and "not checked" in grades.verdict()[1]


def test_a_co_isolated_peptide_is_not_an_error(tmp_path):
    truth = "native_id|ms_level|lost|peptide|charge|co_isolated\nscan=1|1|false|||\nscan=2|2|true|AAK|2|\n"
    truth = table(tmp_path / "r.truth.tsv", truth + "scan=3|2|false|GGK|2|VVK PPK\n")
    results = table(tmp_path / "r.tsv", "native_id|peptide|q_value\nindex=1|PPK|0\n")
    overall = grade_files([results], truth).overall
    assert [overall[name] for name in ("spectra", "correct", "accepted", "accepted_wrong")] == [1, 0, 1, 0]
    assert overall["accepted_co_isolated"] == 1


@pytest.mark.parametrize(
    "text",
    [
        "K.n[42.01]AM[15.99]K.L",
        "+42.01AM+15.99K",
        "(+42.01)AM(+15.99)K",
        "[42.01]-AM[15.99]K",
        "K.+42.011AM+15.995K.L",
    ],
)
def test_dialects(text):
    assert parse_peptide(text) == Peptide.parse("[Acetyl]-AM[Oxidation]K")


@given(*[st.text(STANDARD_RESIDUES[:6], min_size=1, max_size=12)] * 2)
def test_residue_matching_agrees_with_a_plain_count(called, true):
    def placed(sequence):
        masses = Peptide(sequence).residue_masses().tolist()
        return [(mass, sum(masses[:at]), sum(masses[at:])) for at, mass in enumerate(masses)]

    def hits(some, others):
        return sum(
            any(
                abs(a[0] - b[0]) < 0.1 and (abs(a[1] - b[1]) < 0.5 or abs(a[2] - b[2]) < 0.5)
                for b in placed(others)
            )
            for a in placed(some)
        )

    assert matching_residues(Peptide(called), Peptide(true)) == min(hits(called, true), hits(true, called))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a|b\n1|2\n", "not a known table"),
        ("scan|peptide\n9|AAK\n", "scan 9, which is not an MS2 spectrum"),
        ("scan|peptide\n1|AAK\n2|A?K\n", "line 3"),
        ("scan|peptide|score\n1|AAK|high\n", "its score is 'high'"),
        ("native_id|peptide\nfirst|AAK\n", "names no spectrum"),
        ("scan|peptide|file\n1|AAK|x.ms2\n2|AAK|y.ms2\n", "several spectrum files"),
        (ENGINES["Sage"][:-12], "cut short"),
        ("PSMId|score|q-value|peptide|proteinIds\n3|1|0|AAK|P1\n", "does not name the scan"),
    ],
)
def test_bad_results_are_explained(text, message, truth, tmp_path):
    with pytest.raises(UserError, match=message):
        grade_files([table(tmp_path / "results.tsv", text)], truth)


def test_two_engines_are_not_mixed_and_results_are_not_overwritten(truth, tmp_path, capsys):
    ours, sage = (table(tmp_path / f"{engine}.tsv", ENGINES[engine]) for engine in ("mzpilot", "Sage"))
    with pytest.raises(UserError, match="one kind at a time"):
        grade_files([ours, sage], truth)
    folder = table(tmp_path / "both" / "first.tsv", ENGINES["mzpilot"]).parent
    for graded, out in ((ours, ours), (ours, truth), (folder, folder / "first.tsv")):
        assert call("grade", graded, "--truth", truth, "-o", out) == 1
        assert "overwrite an input" in capsys.readouterr().err
    table(folder / "second.tsv", ENGINES["mzpilot"])
    with pytest.raises(UserError, match="one search at a time"):
        grade_files([folder], truth)


def test_a_table_from_a_spreadsheet_gets_the_same_grades(truth, tmp_path):
    text = "My results\n\nNative ID;Peptide;Q value\nscan=3;[TMT6plex]-GGGGR;0,005\nscan=4;AAAAR;0,2\n"
    overall = grade_files([table(tmp_path / "saved.csv", text)], truth).overall
    assert [overall[name] for name in ("answered", "correct", "accepted")] == [2, 1, 1]


def test_a_de_novo_mztab_is_read_from_its_proforma_column(truth, tmp_path):
    text = "PSH|sequence|spectra_ref|opt_global_cv_MS:1003169_proforma_peptidoform_sequence\n"
    text += "PSM|PESTR|ms_run[1]:index=1|[TMT6plex]-PES[Phospho]TR\n"
    assert grade_files([table(tmp_path / "novo.mztab", text)], truth).overall["correct"] == 1


def test_a_folder_of_conditions_is_graded_by_name(tmp_path, capsys):
    spectra = tmp_path / "spectra"
    call("simulate", "spectra", "-o", spectra, "--count", "10", "--coverage", "10-30", "30-70", "70-100")
    for coverage, kept in (("10-30", 3), ("70-100", 9)):
        file = next(spectra.glob(f"*cov{coverage}*.truth.tsv"))
        answers = read_tsv(file).select("native_id", "peptide", q_value=0).head(kept)
        answers.write_csv(spectra / file.name.replace("truth", "psms"), separator="\t")
    assert call("grade", spectra, "--truth", spectra, "-o", tmp_path / "marks.html") == 0
    assert "without results, such as" in capsys.readouterr().out
    grades = read_tsv(tmp_path / "marks.tsv")
    assert grades.select("coverage", "accuracy").rows() == [("10-30", 0.3), ("70-100", 0.9)]
    page = (tmp_path / "marks.html").read_text()
    assert page.count("data:image/png") == 7 and "right for 60.0%" in page


@pytest.mark.skipif(not shutil.which("comet-ms"), reason="Comet is not installed")
def test_comet_identifies_clean_spectra_and_a_run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    engines = importlib.import_module("simulation_engines")
    call("simulate", "spectra", "-o", tmp_path / "clean", "--count", "100", "--proteins", "100")
    found = engines.comet(next((tmp_path / "clean").glob("*.ms2")), tmp_path / "clean" / "proteins.fasta")
    assert grade_files([found], tmp_path / "clean").overall["accuracy"] >= 0.99

    call("simulate", "run", "-o", tmp_path / "run.mzML", "--minutes", "1.5")
    tags = engines.tagged(KITS["tmt10"].tag_mass)
    found = engines.comet(tmp_path / "run.mzML", tmp_path / "run.fasta", [engines.OXIDATION], **tags)
    overall = grade_files([found], tmp_path).overall
    assert overall["accepted"] > 0.85 * overall["in_fasta"] and overall["true_error_rate"] < 0.03
