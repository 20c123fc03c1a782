"""Reading and writing cohort tables, and the protein levels that follow from them."""

import numpy as np
import pytest
from figures import write_cohort

from mzpilot.domain.cohort import Analyte, Cohort, Measurement, Sample
from mzpilot.errors import UserError
from mzpilot.formats.cohort import read_cohort
from mzpilot.models.panel.levels import calibrate, learn_recipes, measure

Y5, Y6 = (
    Analyte("ALB", "LVNEVTEFAK", 2, f"y{n}", 1, 575.3111, mz) for n, mz in ((5, 595.3086), (6, 694.377))
)
NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read_text(text, sheet=None, **options):
        (tmp_path / "cohort.csv").write_text(text)
        (tmp_path / "sheet.csv").write_text(sheet or "")
        return read_cohort(tmp_path / "cohort.csv", sheet and tmp_path / "sheet.csv", **options)

    return read_text


def levels_of(cohort):
    return measure(cohort, learn_recipes(cohort, np.ones(len(cohort.analytes), bool))).values


def test_our_table_reads_back_as_it_was(tmp_path):
    standard = Analyte("iRT", "LGGNEQVTR", 2, "y4", 1, is_standard=True)
    first = Sample("=a", "cancer", "sample", "b1", "s1", "spray lost", {"age": "61"})
    cohort = Cohort.of(
        [
            (first, [Measurement(Y5, 100, 50, ("truncated", "ion-ratio")), Measurement(standard, 7)]),
            (
                Sample("p", type="pool", covariates={"age": ""}),
                [Measurement(Y6, 0, 20), Measurement(Y5, 3, 4)],
            ),
        ]
    )
    write_cohort(cohort, tmp_path / "cohort.tsv")
    again = read_cohort(tmp_path / "cohort.tsv")
    assert (again.samples, again.analytes) == (cohort.samples, (Y5, standard, Y6))
    assert again.flags == {(0, 0): ("truncated", "ion-ratio")}
    np.testing.assert_equal(again.light, [[100, 7, NAN], [3, NAN, NAN]])
    np.testing.assert_equal(again.heavy, [[50, NAN, NAN], [4, NAN, 20]])


def test_a_protein_table_keeps_covariates_apart_however_it_is_saved(read):
    text = "My study\n\nSample;Group;Age;crp;note;ALB;TF\n"
    text += "a;Cancer;61;4;x;1,5;\nb;cancer;70;5;y;-2;3\nq;QC;;;;1;2\n"
    cohort = read(text, covariates=["crp"])
    assert cohort.proteins == ("ALB", "TF")
    assert [(each.label, each.type) for each in cohort.samples[1:]] == [("Cancer", "sample"), ("QC", "pool")]
    assert cohort.samples[0].covariates == {"Age": "61", "crp": "4", "note": "x"}
    np.testing.assert_allclose(np.log2(cohort.light), [[1.5, NAN], [-2, 3], [1, 2]])


def test_intensities_are_not_taken_for_logarithms_nor_zeros_for_levels(read):
    np.testing.assert_allclose(read("sample,A,B\na,1024,0\nb,2048,512\n").light, [[1024, NAN], [2048, 512]])
    np.testing.assert_allclose(read("sample,A,B\na,10,0\nb,11,9\n").light, [[1024, NAN], [2048, 512]])
    np.testing.assert_allclose(read("sample,A,B\na,1,0\n").light, [[2, 1]])


def test_msstats_rows_pair_light_with_heavy(read):
    cohort = read(
        "ProteinName,PeptideSequence,PrecursorCharge,FragmentIon,ProductCharge,IsotopeLabelType,Condition,"
        "BioReplicate,Run,Intensity,Truncated\n"
        "ALB,PEPK,2,y3,NA,H,Ill,7,r1,50,False\nALB,PEPK,2,y3,NA,L,Ill,7,r1,100,True\n"
        "ALB,PEPK,2,y3,NA,L,Ill,7,r2,NA,False\n"
    )
    assert cohort.samples == (Sample("r1", "Ill", subject="7"), Sample("r2", "Ill", subject="7"))
    assert cohort.analytes == (Analyte("ALB", "PEPK", 2, "y3"),) and cohort.flags == {(0, 0): ("truncated",)}
    np.testing.assert_equal([cohort.light[:, 0], cohort.heavy[:, 0]], [[100, NAN], [50, NAN]])


def test_a_sheet_gives_classes_to_a_skyline_report_or_a_table_of_protein_rows(read):
    sheet = "file,sample,class,batch,age\nD:\\runs\\R1.raw,first,ill,1,60\nr2.mzML,second,pool,1,\n"
    skyline = "Peptide Sequence,Protein Name,Replicate Name,Fragment Ion,Area\n"
    skyline += "PEPK,A,r1,y3,800\nPEPK,A,r2,y3,#N/A\n"
    for text in (skyline, "Protein,Description,r1.raw,second\nA,albumin,800,\n"):
        cohort = read(text, sheet)
        assert [(each.label, each.type, each.batch) for each in cohort.samples] == [
            ("ill", "sample", "1"),
            ("pool", "pool", "1"),
        ]
        np.testing.assert_allclose(cohort.light, [[800], [NAN]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,class,A\n", "no rows"),
        ("x,y\n1,2\n", "no column named 'sample'"),
        ("sample,A\na,1\na,2\n", "line 3: 'a' is also on line 2"),
        ("sample,A,A\na,1,2\n", "two columns named 'A'"),
        ("sample,A\na,1\nb,2\nc,<LOD\n", "line 4: A is '<LOD'"),
        ("sample,A,B\na,-1,2\nb,2,300\n", "B is 300 in b"),
        ("sample,type,A\na,tumour,1\n", "must be sample, pool"),
        ("sample,protein,peptide,area\na,A,PEPK,1\na,A,PEPK,2\n", "Isotope Label Type"),
        ("sample,class,protein,area\na,ill,A,1\na,well,B,2\n", "line 3: a had another class"),
        ("sample,protein,area\na,A,-1\n", "logarithms"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_a_missing_transition_does_not_move_the_level():
    areas = np.array([[800, 100], [1600, 200], [800, NAN], [NAN, 100.0]])
    cohort = Cohort(tuple(map(Sample, "abcd")), (Y5, Y6), areas, areas * NAN)
    levels = levels_of(cohort)[:, 0]
    assert levels - levels[0] == pytest.approx([0, 1, 0, 0])


def test_transitions_are_found_under_other_spellings_but_another_ion_serves_only_for_a_ratio():
    def level(recipe_heavy, analyte):
        first = Cohort.of([(Sample("a"), [Measurement(Y5, 8, recipe_heavy)])])
        later = Cohort.of([(Sample("b"), [Measurement(analyte, 32, 2)])])
        return measure(later, learn_recipes(first, np.ones(1, bool))).values[0, 0]

    assert level(NAN, Analyte("sp|P02768|ALBU_HUMAN", "LVNEVTEFAK[+0.0]", 2, "y5")) == 5
    assert level(NAN, Analyte("ALB", precursor_mz=575.3, product_mz=595.3)) == 5
    assert np.isnan(level(NAN, Y6)) and level(1, Y6) == 4


def test_a_batch_is_calibrated_by_its_own_pools_only_if_it_has_two():
    values = np.array([[11.0], [11], [15], [11], [20], [7], [7], [9]])
    is_pool = np.array([1, 1, 0, 1, 0, 1, 1, 0], bool)
    shifted = calibrate(values, list("aaabbccc"), is_pool, np.array([10.0]))
    assert shifted[~is_pool, 0] == pytest.approx([14, 20 + 10 - 9.4, 12])


def test_real_transitions_give_the_published_protein_values_and_real_reports_read(data):
    folder = data / "cohorts"
    transitions, proteins = (
        read_cohort(folder / f"ovarian_2012.{each}.csv.gz") for each in ("transitions", "proteins")
    )
    assert transitions.proteins == proteins.proteins
    assert np.nanmedian(np.abs(levels_of(transitions) - np.log2(proteins.light))) < 0.05
    rats = read_cohort(folder / "native/skyline_msstats_report_srm.csv")
    assert rats.light.shape == (42, 3) and len({each.subject for each in rats.samples}) == 14
    assert read_cohort(folder / "native/skyline_transition_results.csv").light[1, 0] == 74772
