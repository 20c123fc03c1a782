"""Sample sheets and lot sheets."""

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls

from mzpilot.chemistry.kits import KITS
from mzpilot.domain.channels import channel_name
from mzpilot.errors import UserError
from mzpilot.formats.injection_sheet import is_injection_sheet
from mzpilot.formats.lot import read_lot_sheet
from mzpilot.formats.samples import read_sample_sheet
from mzpilot.formats.settings_file import load_settings
from mzpilot.quant.composition import correct_impurities
from mzpilot.workflows.inputs import Inputs

TMT6, TMT10 = KITS["tmt6"], KITS["tmt10"]


@pytest.fixture
def write(tmp_path):
    def write(*lines):
        path = tmp_path / "sheet.csv"
        path.write_text("\n".join(lines), encoding="utf-8")
        return path

    return write


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("TMT10-127n", "127N"),
        ("TMTpro_134C", "134C"),
        ("126C", "126"),
        ("127.1311", "127C"),
        ("X128_N", "128N"),
        ("TMT126", "126"),
        ("iTRAQ4-114", "114"),
        ("131.0", "131"),
        ("140", None),
        ("126N", None),
    ],
)
def test_channels_are_known_however_they_are_written(text, name):
    assert channel_name(text) == name


def test_a_plain_sheet_numbers_replicates_and_knows_empty_and_bridge_channels(write):
    sheet = read_sample_sheet(write("Tag;Group", "126;Pool", "127;WT", "128;wt ", "129;KO", "130;Empty"))
    pool, first, second, knockout, empty, unlisted = sheet.layout(sheet.plex_of("any.mzML"), TMT6)
    assert sheet.conditions == ("WT", "KO", "Pool")
    assert [(each.condition, each.replicate) for each in (first, second, knockout)] == [
        ("WT", "1"),
        ("WT", "2"),
        ("KO", "1"),
    ]
    assert pool.is_bridge and empty.is_empty and unlisted is None


def test_runs_find_their_plex_by_name_or_pattern(write):
    sheet = read_sample_sheet(
        write(
            "plex,run,channel,condition",
            "A,a_*,126,x",
            "A,,127,y",
            "B,,126,y",
            "B,,127,x",
            r"B,D:\data\a_9.raw,,",
        )
    )
    assert [sheet.plex_of(run) for run in ("A_1.mzML.gz", "a_9")] == ["A", "B"]
    with pytest.raises(UserError, match="which plex the run other"):
        sheet.plex_of("other")


def test_a_numbered_plex_is_not_taken_for_a_fraction(write):
    sheet = read_sample_sheet(write("plex,channel,condition", "1,126,x", "2,126,y"))
    assert sheet.plex_of("liver_plex2_1") == "2"
    with pytest.raises(UserError):
        sheet.plex_of("liver_1")


def test_an_msstats_annotation_is_a_sample_sheet(write):
    rows = [
        f"m{mix}_f{part}.raw,{part},1,channel.{at},{name},M{mix},{name}{mix}"
        for mix in (1, 2)
        for part in (1, 2)
        for at, name in enumerate(("Norm", "a", "b"), 1)
    ]
    sheet = read_sample_sheet(
        write("Run,Fraction,TechRepMixture,Channel,Condition,Mixture,BioReplicate", *rows)
    )
    one, other = (sheet.layout(sheet.plex_of(run), TMT6) for run in ("m1_f2", "m2_f1"))
    assert one[0] == other[0] and one[0].is_bridge
    assert (one[2].replicate, other[2].replicate, one[3]) == ("b1", "b2", None)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("channel,condition", "126,a", "126,b"), "line 3: channel 126 is listed already"),
        (("channel,condition", "12X,a"), "'12X' is not a channel"),
        (("channel,condition,replicate", "126,a,1", "127N,,2"), "127N has no condition"),
        (("channel,condition,bridge", "126,a,maybe"), "Write yes or no"),
        (("channel,condition", "126,empty"), "puts no sample"),
        (("channel,condition", "126,a", "127,b"), "lists the channel 127"),
    ],
)
def test_faults_in_a_sample_sheet_are_named(write, lines, message):
    with pytest.raises(UserError, match=message):
        read_sample_sheet(write(*lines)).layout("1", TMT10)


def share(matrix, tag, channel, kit=TMT10):
    return matrix[kit.channels.index(channel), kit.channels.index(tag)]


def test_four_columns_keep_carbon_impurities_in_their_series(write):
    matrix = read_lot_sheet(
        write("tag,-2,-1,+1,+2", *(f"{name},0.1,1,5,0.2" for name in TMT10.channels))
    ).matrix(TMT10)
    assert [
        share(matrix, "128N", name) for name in ("126", "127N", "127C", "128N", "128C", "129N", "130N")
    ] == pytest.approx([0.001, 0.01, 0, 0.937, 0, 0.05, 0.002])
    assert share(matrix, "127N", "126") == pytest.approx(0.01)


def test_a_six_plex_goes_by_nominal_mass(write):
    matrix = read_lot_sheet(
        write("tag,-2,-1,+1,+2", *(f"{name},0,1,5,0" for name in range(126, 132)))
    ).matrix(TMT6)
    assert share(matrix, "126", "127N", TMT6) == pytest.approx(0.05)


def test_eight_columns_as_printed(write):
    header = "Mass Tag\tReporter Ion\t\u22122x 13C\t-13C -15N\t-\u00b9\u00b3C\t-15N\tM+"
    header += "\t+15N\t+13C\t+15N +13C\t+2x13C"
    rows = [
        f"TMT-{name}\t{mz:.6f}\tN/A\t0.1%\t2%\t1%\t100%\t0.4%\t6.5% (x)\tN/A\t0%"
        for name, mz in zip(TMT10.channels, TMT10.reporter_mz, strict=True)
    ]
    matrix = read_lot_sheet(write("Lot AB123", header, *rows)).matrix(TMT10) * 110
    assert [
        share(matrix, "129N", name) for name in ("127C", "128N", "128C", "129N", "130N")
    ] == pytest.approx([0.1, 2, 1, 100, 6.5])
    assert share(matrix, "128C", "129N") == pytest.approx(0.4)


@pytest.mark.parametrize(("scale", "is_turned"), [(1, False), (100, False), (1, True)])
def test_a_matrix_in_any_unit_and_either_way_round(write, scale, is_turned):
    kit, spread = KITS["itraq4"], 0.9 * np.eye(4) + 0.06 * np.eye(4, k=1) + 0.01 * np.eye(4, k=-1)
    written = scale * (spread.T if is_turned else spread)
    rows = [",".join([name, *map(str, row)]) for name, row in zip(kit.channels, written, strict=True)]
    assert read_lot_sheet(write(",114,115,116,117", *rows)).matrix(kit) == pytest.approx(spread.T)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (("126,0,0,5,0",), "no row for 127N"),
        (("126,0,0,70,0",), "only 30%"),
        (("126,0,0,-5,0",), "percentage"),
        (("tag9,0,0,5,0",), "a tag"),
    ],
)
def test_faults_in_a_lot_sheet_are_named(write, rows, message):
    with pytest.raises(UserError, match=message):
        read_lot_sheet(write("tag,-2,-1,+1,+2", *rows)).matrix(TMT10)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 10**6), min_size=6, max_size=6))
def test_impurity_correction_is_non_negative_least_squares(heights):
    mixing, heights = (
        0.9 * np.eye(6) + 0.08 * np.eye(6, k=-1) + 0.02 * np.eye(6, k=1),
        np.array(heights, float),
    )
    assert correct_impurities(heights[None], mixing)[0] == pytest.approx(
        nnls(mixing, heights)[0], abs=1e-6 * heights.max()
    )


LONG = (
    "plex,run,channel,condition,replicate",
    *("A,a_*,126,pool,", "A,a_*,127N,WT,m1", "A,a_*,127C,KO,", "A,a_*,128N,empty,"),
    *("B,b_*,126,pool,", "B,b_*,127N,KO,", "B,b_*,127C,WT,m1", "B,b_*,128N,WT,m2"),
)
WIDE = ("plex,run,126,127N,127C,128N", "A,a_*,pool,WT #m1,KO,empty", "B,b_*,pool,KO,WT #m1,WT # m2")


def turned(lines):
    return [",".join(cells) for cells in zip(*(line.split(",") for line in lines), strict=True)]


@pytest.mark.parametrize(
    "lines",
    [
        WIDE,
        ("Liver study", "", *(line.replace(",", ";") for line in WIDE)),
        (WIDE[0].removeprefix("plex"), *WIDE[1:]),
        turned(WIDE),
        turned([WIDE[1], WIDE[0].replace("plex", "channel"), WIDE[2], "Remarks,,new lot,,,"]),
        ("Channel,A,B", *turned(WIDE)[1:]),
        turned(
            [
                "channel,condition,replicate,plex,run",
                *(",".join([*(cells := line.split(","))[2:], *cells[:2]]) for line in LONG[1:]),
            ]
        ),
    ],
)
def test_a_wide_sheet_is_the_long_one(write, lines):
    expected = read_sample_sheet(write(*LONG))
    assert read_sample_sheet(write(*lines)) == expected
    assert not is_injection_sheet(write(*lines))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("plex,126,127N,127C", "A,WT,,KO"), "line 2: channel 127N has no condition"),
        (("plex,126,127M,127C", "A,WT,WT,KO"), "'127M' is not a channel"),
        (("plex,126,127N,TMT-127M", "A,WT,WT,KO"), "'TMT-127M' is not a channel"),
        (("plex,126,127N,127C", "A,WT,sh#1,sh#2"), "'sh#1' may be a condition or one of its replicates"),
        (("126,127N", "WT,KO", "KO,WT"), "listed already"),
        (("channel,genotype,mouse", "126,WT,1", "127N,KO,2"), "no column named 'condition'"),
    ],
)
def test_an_unclear_wide_sheet_is_refused(write, lines, message):
    with pytest.raises(UserError, match=message):
        read_sample_sheet(write(*lines))


def test_the_daemon_takes_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "sheet.xlsx") as book:
        sheet = book.add_worksheet()
        for row, line in enumerate(WIDE):
            sheet.write_row(row, 0, line.split(","))
    inputs = Inputs.load(load_settings(None, {"samples": str(tmp_path / "sheet.xlsx")}))
    assert inputs.samples.plex_of("b_1") == "B"
    assert len(inputs.analysis_fingerprint()["samples"]) == 64


@pytest.mark.parametrize(
    "lines",
    [
        ("sample,subject,class", "1101,1201,case", "1102,1202,control", "1103,1203,case"),
        ("sample,class,systolic,glucose", "S1,case,140,90", "S2,control,126,131", "S3,case,120,99"),
    ],
)
def test_numbers_in_a_cohorts_sheet_are_not_taken_for_channels(write, lines):
    assert is_injection_sheet(write(*lines))
