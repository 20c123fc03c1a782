import gzip

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from mzpilot.errors import UserError
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.files import read_text, replacing
from mzpilot.formats.tables import read_rows, read_table

CLEAN = "protein,area,charge\nMüller,1234.5,2\nB,0.25,3\n"
ROWS = [["protein", "area", "charge"], ["Müller", 1234.5, 2], ["B", 0.25, 3]]


@pytest.fixture
def saved(tmp_path):
    folder = tmp_path / "Données de l'été"
    folder.mkdir()

    def save(content, name="my table.csv"):
        path = folder / name
        if isinstance(content, dict):
            with xlsxwriter.Workbook(path) as book:
                for title, rows in content.items():
                    sheet = book.add_worksheet(title)
                    for number, row in enumerate(rows):
                        sheet.write_row(number, 0, row)
                    if title == "hidden":
                        sheet.hide()
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def values(path):
    table = read_table(path, ["protein", "area"])
    return table.text("protein"), table.numbers("area").tolist(), table.integers("charge").tolist()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "a.csv"),
        (gzip.compress(CLEAN.encode()), "a.csv.gz"),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "a.csv"),
        (CLEAN.replace("\n", "\r"), "a.csv"),
        (CLEAN.replace(",", "\t"), "a.csv"),
        (CLEAN.replace(",", "|"), "a.txt"),
        ("sep=;\nprotein;area;charge\nMüller;1.234,5;2\nB;0,25;3\n", "a.csv"),
        ('PROTEIN , Area,Charge\nMüller,"1,234.5",2.0\n,,\n\nB,2.5E-01,3\n', "a.csv"),
        ("Run 7, day 2\n\n" + CLEAN + "# the end\n", "a.csv"),
        (CLEAN + "Total,1234.75,\n", "a.csv"),
        ({"Sheet1": ROWS}, "a.xlsx"),
        ({"Notes": [["made on Monday"]], "Data": [["Run 7"], [], *ROWS], "Empty": []}, "a.XLSX"),
        ({"Data": [[None, *row] for row in ROWS], "hidden": ROWS[:2]}, "a.xlsx"),
        ({"Typed": [ROWS[0], ["Müller", "1234,5", "2"], ["B", "0,25", 3]]}, "a.xlsx"),
    ],
)
def test_every_form_gives_the_clean_result(saved, content, name):
    assert values(saved(content, name)) == (["Müller", "B"], [1234.5, 0.25], [2, 3])


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "a.csv", "is empty"),
        ("protein,size\nA,1\n", "a.csv", "no column named 'area'"),
        ("protein;area;charge\nA;1,234;2\n", "a.csv", "line 2.*decimals or for thousands"),
        ("protein\tarea\tcharge\tx\nA\t1.234\t2\t0,5\n", "a.tsv", "decimals or for thousands"),
        ("protein,area,charge\nA,1,5,2\n", "a.csv", "line 2.*column 4"),
        ('protein,area,charge\n"A,1,2\nB,1,2\n', "a.csv", "quotation mark"),
        ("protein,area,Area,area,charge\nA,1,2,3,2\n", "a.csv", "columns named 'area'"),
        (CLEAN.encode("cp1252"), "a.csv", "line 2, is not UTF-8"),
        (CLEAN.encode("utf-16"), "a.txt", "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "a.csv.gz", "Copy the file again"),
        (CLEAN, "a.xlsx", "not the workbook"),
        (b"PK\3\4 cut short", "a.xlsx", "damaged"),
        ({"Monday": ROWS, "Tuesday": ROWS}, "a.xlsx", "'Monday', 'Tuesday'"),
        ({"Data": [[], ["Run 7"], *ROWS, ["C", "high", 2]]}, "a.xlsx", "line 6: area is 'high'"),
        ({"Empty": []}, "a.xlsx", "is empty"),
    ],
)
def test_what_is_ambiguous_or_broken_names_its_cause(saved, content, name, cause):
    with pytest.raises(UserError, match=cause):
        values(saved(content, name))


def test_a_workbook_keeps_small_numbers_and_text_that_looks_like_numbers(saved):
    rows = [["sample", "p"], ["007", 1.5e-12], [126, 571.8551891234], ["NA", None], ["None", 3e20]]
    table = read_table(saved({"Data": rows}, "a.xlsx"))
    assert table.text("sample") == ["007", "126", "NA", "None"]
    np.testing.assert_array_equal(table.numbers("p"), [1.5e-12, 571.8551891234, np.nan, 3e20])


def test_a_sample_named_total_is_kept(saved):
    assert values(saved(CLEAN + "Total,7,2\n"))[0][-1] == "Total"


def test_a_list_without_a_header_reads_from_text_and_workbooks(saved):
    expected = [(1, ["ALBU"]), (3, ["TRFE"])]
    assert read_rows(saved("ALBU\n\nTRFE\n# done\n")) == expected
    assert read_rows(saved({"Targets": [["ALBU"], [], ["TRFE"]]}, "a.xlsx")) == expected


def test_limits_hold_for_what_is_unpacked(saved):
    with pytest.raises(UserError, match="over the limit"):
        read_text(saved(gzip.compress(b"a" * 10**6), "a.gz"), max_bytes=10**5)
    with pytest.raises(UserError, match="unpacks to over"):
        read_table(saved({"Data": ROWS * 1000}, "a.xlsx"), max_bytes=10**5)


@given(
    st.lists(st.tuples(st.text('ab ,;"é=', min_size=1).map("x{}x".format), st.floats(-1e9, 1e9)), min_size=1)
)
def test_what_we_write_reads_back(tmp_path_factory, rows):
    import polars as pl

    from mzpilot.formats.output import write_table

    path = tmp_path_factory.getbasetemp() / "written.tsv"
    names, numbers = ["=" + name for name, _ in rows], [number for _, number in rows]
    write_table(pl.DataFrame({"name": names, "value": numbers}), path)
    table = read_table(path, ["name", "value"])
    assert (table.text("name"), table.numbers("value").tolist()) == (names, numbers)
    assert "\n=" not in path.read_text("utf-8")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(UserError, match="Cannot write"), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


FASTA = ">sp|P1|A first\nMKWV\nTFISR\n>P2\nPEPTIDEK\n"


def proteins(path):
    proteome = read_fasta(path)
    return [(name, proteome.sequence(index)) for index, name in enumerate(proteome.names)]


@pytest.mark.parametrize(
    "content",
    [
        FASTA,
        "\ufeff" + FASTA.replace("\n", "\r\n\r\n"),
        FASTA.replace("\n", "\r").rstrip(),
        FASTA.replace(">P2", "\ufeff>P2"),
        "My proteins\n; a comment\n> sp|P1|A first\n;another\n  1 mkwv tfisr*\n>empty\n>P2\nPEPTIDEK\n",
        FASTA + FASTA + ">DECOY_P2\nKEDITPEP\n>sp|REV_P1|A\nRSIF\n",
    ],
)
def test_every_form_of_fasta_gives_the_clean_result(saved, content):
    assert proteins(saved(content, "a.fasta")) == [("sp|P1|A", "MKWVTFISR"), ("P2", "PEPTIDEK")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("MKWV\n", "not a FASTA"), (FASTA + ">P3\nPEP>P4\nK\n", "line 6.*'P3'"), (">rev_A\nK\n", "no target")],
)
def test_a_bad_fasta_names_its_cause(saved, content, cause):
    with pytest.raises(UserError, match=cause):
        read_fasta(saved(content, "a.fasta"))


def test_real_fasta_files_agree_with_pyteomics(data):
    from pyteomics import fasta

    paths = sorted(data.glob("runs/*/*.fasta.gz"))
    assert paths
    for path in paths:
        with gzip.open(path, "rt") as text:
            expected = {(header.strip(), sequence.upper()) for header, sequence in fasta.FASTA(text)}
        proteome = read_fasta(path)
        assert {(header, proteome.sequence(at)) for at, header in enumerate(proteome.headers)} == expected
