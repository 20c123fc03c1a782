"""Writing every list, and reading it back."""

import csv
import os
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from commands import call
from hypothesis import given, settings
from hypothesis import strategies as st

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.assay import Transition
from mzpilot.domain.instruments import INSTRUMENTS
from mzpilot.errors import UserError
from mzpilot.export.read import import_assay
from mzpilot.export.thermo_xml import FAMILIES
from mzpilot.export.write import export_assay, method_suffix
from mzpilot.formats.assay import write_assay

TRIGGERED = ("vantage", "sciex", "agilent", "agilent12")
WITH_PROTEINS = (*TRIGGERED, "waters", "skyline", "openswath", "traml")


def rows_of(text, charge=2, ions=("y6", "y5", "b3"), protein="PROT1", **fields):
    peptide, rows = Peptide.parse(text), []
    for ion in ions:
        name, _, product_charge = ion.partition("^")
        product_charge = int(product_charge or 1)
        series = peptide.y_ions(product_charge) if name[0] == "y" else peptide.b_ions(product_charge)
        mz = round(peptide.mz(charge), 6), round(float(series[int(name[1:]) - 1]), 6)
        rows.append(Transition(protein, peptide, charge, mz[0], name, product_charge, mz[1], **fields))
    return tuple(rows)


TIMES = {"rt_min": 24.5, "window_min": 4.0}
PLAIN = rows_of("ELVISLIVEK", **TIMES)
ASSAY = (
    *PLAIN,
    *rows_of("ELVISLIVEK[+8.014199]", label="heavy", **TIMES),
    *rows_of(
        "AC[+57.021464]M[+15.994915]DHGTWYPR", 3, ("y8^2", "y4"), "sp|P2|B", rt_min=31.0, window_min=2.0
    ),
    *rows_of("[+42.010565]-SDLAGL[+7.017164]TEQ", protein="C", label="heavy", rt_min=12.25, window_min=3.0),
)


def exported(folder, assay, instrument, suffix=None, **choices):
    path = folder / f"list é{suffix or method_suffix(instrument)}"
    export_assay(assay, instrument, path, **choices)
    return path


def lines(path):
    return path.read_bytes().decode().split("\r\n")[:-1]


def ions(assay, instrument):
    if INSTRUMENTS[instrument].is_triple_quad:
        return [
            (str(t.peptide), t.label, t.precursor_charge, t.fragment, t.product_charge, t.product_mz)
            for t in assay
        ]
    return list(dict.fromkeys((str(t.peptide), t.label, t.precursor_charge) for t in assay))


CASES = [
    *((name, None, {"unscheduled": unscheduled}) for name in INSTRUMENTS for unscheduled in (False, True)),
    *((name, ".xml", {"unscheduled": unscheduled}) for name in FAMILIES for unscheduled in (False, True)),
    *((name, None, {"triggered": True}) for name in TRIGGERED),
]


@pytest.mark.parametrize(("instrument", "suffix", "choices"), CASES, ids=str)
def test_every_list_reads_back_to_the_same_transitions(tmp_path, instrument, suffix, choices):
    path = exported(tmp_path, ASSAY, instrument, suffix, **choices)
    imported = import_assay(path)
    assert ions(imported.assay, instrument) == ions(ASSAY, instrument)
    sources = {str(row.peptide): row for row in ASSAY}
    for row in imported.assay:
        source = sources[str(row.peptide)]
        assert row.precursor_mz == pytest.approx(source.precursor_mz, abs=1.5e-6)
        assert row.rt_min == (None if choices.get("unscheduled") else source.rt_min)
        has_window = row.rt_min and (instrument != "sciex" or choices.get("triggered"))
        assert row.window_min == (source.window_min if has_window else None)
        assert row.protein == (source.protein if instrument in WITH_PROTEINS else "")
    assert not [note for note in imported.notes if "as listed" in note]
    first = path.read_bytes()
    export_assay(imported.assay, instrument, path, **imported.choices | choices)
    assert path.read_bytes() == first or instrument == "bruker"  # which counts rows by protein


@settings(max_examples=25)
@given(st.text("ACDEFGHILMNPQSTVWY", min_size=6, max_size=20), st.sampled_from("KR"), st.integers(2, 4))
def test_any_peptide_and_its_heavy_partner_are_recovered(tmp_path_factory, start, end, charge):
    text = start.replace("C", "C[Carbamidomethyl]") + end
    heavy = text + {"K": "[UNIMOD:259]", "R": "[UNIMOD:267]"}[end]
    assay = (*rows_of(text, charge, ("y3", "y5")), *rows_of(heavy, charge, ("y3", "y5"), label="heavy"))
    for instrument in ("altis", "sciex", "agilent", "waters"):
        path = exported(tmp_path_factory.getbasetemp(), assay, instrument)
        assert ions(import_assay(path).assay, instrument) == ions(assay, instrument)


@pytest.mark.parametrize(
    ("instrument", "choices", "row"),
    [
        ("altis", {}, "ELVISLIVEK(+2),24.5,4,Positive,571.855,688.423968,21.7"),
        ("altis", {"unscheduled": True}, "ELVISLIVEK(+2),30,60,Positive,571.855,688.423968,21.7"),
        ("vantage", {}, "571.855189,688.423968,20.1,22.5,26.5,1,ELVISLIVEK,PROT1,y6,1"),
        ("sciex", {}, "571.855189,688.423968,24.5,PROT1.ELVISLIVEK.+2y6.light,80,27"),
        ("sciex", {"unscheduled": True}, "571.855189,688.423968,20,PROT1.ELVISLIVEK.+2y6.light,80,27"),
        ("shimadzu", {}, "ELVISLIVEK_light,1,,571.855189,688.423968,24.5,4,-22.4,0"),
        ("qexactive", {}, "ELVISLIVEK (light),571.855189,,,2,Positive,22.5,26.5,27"),
        ("stellar", {}, "ELVISLIVEK (light),571.855189,2,22.5,26.5,30"),
        ("exploris", {}, "ELVISLIVEK,,,571.855189,2,22.5,26.5"),
    ],
)
def test_rows_are_laid_out_as_the_vendor_wants(tmp_path, instrument, choices, row):
    assert lines(exported(tmp_path, PLAIN[:1], instrument, **choices))[-1] == row


@pytest.mark.parametrize("instrument", WITH_PROTEINS)
@pytest.mark.parametrize("protein", ['Ig "heavy", chain <&>', "=SUM(A1)"])
def test_awkward_names_stay_text_in_their_own_cell(tmp_path, instrument, protein):
    assay = rows_of("ELVISLIVEK", protein=protein, **TIMES)
    path = exported(tmp_path, assay, instrument)
    if instrument != "traml":
        cells = list(csv.reader(lines(path), delimiter="," if path.suffix == ".csv" else "\t"))
        assert not any(cell.startswith("=") for row in cells for cell in row)
    read = import_assay(path).assay
    assert ions(read, instrument) == ions(assay, instrument)
    forbidden = {"vantage": ',"', "sciex": ',"', "waters": ', "'}.get(instrument, "")
    assert read[0].protein == "".join("_" if letter in forbidden else letter for letter in protein)


@pytest.mark.parametrize("instrument", [name for name, each in INSTRUMENTS.items() if not each.is_neutral])
def test_an_early_window_starts_at_zero_and_still_covers_the_peak(tmp_path, instrument):
    assay = (*rows_of("LGGNEQVTR", rt_min=0.73, window_min=5.0), *PLAIN)
    row = import_assay(exported(tmp_path, assay, instrument)).assay[0]
    if instrument == "sciex":
        assert row.rt_min == 0.73
    else:
        assert 0 <= round(row.rt_min - row.window_min / 2, 6) <= 0.11
        assert row.rt_min + row.window_min / 2 >= 3.229


def test_the_length_of_an_unscheduled_run_is_carried_over(tmp_path):
    source = exported(tmp_path, (*rows_of("LGGNEQVTR"), *PLAIN), "altis", run_length_min=90)
    assert call("export", source, "--instrument", "exploris", "-o", tmp_path / "prm.csv") == 0
    assert [row.split(",")[-2:] for row in lines(tmp_path / "prm.csv")[1:]] == [["0", "90"], ["22.5", "26.5"]]


def energies(folder, values, instrument, **choices):
    peptides = ("ELVISLIVEK", "LGGNEQVTR")
    assay = [rows_of(text, collision_energy=value)[0] for text, value in zip(peptides, values, strict=True)]
    return [
        row.collision_energy for row in import_assay(exported(folder, assay, instrument, **choices)).assay
    ]


@pytest.mark.parametrize(
    ("values", "instrument", "choices", "expected"),
    [
        ((21.7, 18.9), "agilent", {}, [18.7, 16.1]),
        ((21.7, 18.9), "agilent", {"energies": "keep"}, [21.7, 18.9]),
        ((25.0, 12.0), "altis", {}, [25, 12]),
        ((25.0, 12.0), "altis", {"energies": "instrument"}, [21.7, 18.9]),
        ((25.0, 12.0), "qexactive", {}, [27, 27]),
        ((27.0, 27.0), "altis", {}, [21.7, 18.9]),
        ((30.0, 30.0), "qexactive", {}, [30, 30]),
        ((28.0, 28.0), "qexactive", {}, [28, 28]),
    ],
)
def test_energies_follow_the_instrument_unless_someone_set_them(
    tmp_path, values, instrument, choices, expected
):
    assert energies(tmp_path, values, instrument, **choices) == expected


def test_energy_steps_stay_distinct_and_long_compounds_are_split(tmp_path):
    assay = [replace(PLAIN[0], collision_energy=16.7 + step) for step in range(11)]
    rows = [row.split(",") for row in lines(exported(tmp_path, assay, "altis"))[1:]]
    assert [row[5] for row in rows[4:7]] == ["688.413968", "688.423968", "688.433968"]
    assert [row[0] for row in rows[9:]] == ["ELVISLIVEK(+2)", "ELVISLIVEK(+2).2"]


def test_a_template_gives_the_columns_and_the_settings(tmp_path):
    template = tmp_path / "mine.csv"
    template.write_text(
        "Compound,Formula,Precursor (m/z),Precursor Charge (z),RT Time (min),Window (min),"
        "Isolation Window (m/z),HCD Collision Energies (%)\ncaffeine,C8H10N4O2,195.0877,1,3,1,0.7,35\n"
    )
    assert lines(exported(tmp_path, PLAIN, "exploris", template=template)) == [
        template.read_text().splitlines()[0],
        "ELVISLIVEK,,571.855189,2,24.5,4,0.7,27",
    ]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("Compound,m/z,z", "schedule would be lost"),
        ("Compound,m/z,z,t (min),Window (min)", "'t \\(min\\)' seems to hold times"),
        ("Compound,Q1,Q3,RT,RT Window", "has a product m/z column"),
    ],
)
def test_a_template_that_cannot_hold_the_assay_is_refused(tmp_path, header, cause):
    (tmp_path / "mine.csv").write_text(header + "\n")
    with pytest.raises(UserError, match=cause):
        exported(tmp_path, PLAIN, "exploris", template=tmp_path / "mine.csv")


def imported_text(folder, text):
    (folder / "theirs.csv").write_text(text)
    return import_assay(folder / "theirs.csv")


def test_what_a_list_leaves_out_is_worked_out(tmp_path):
    text = "Our assay\nName;Q1;Q3;CE;RT\n"
    text += "ALBU CAVVDVPFGGAK;614,3;897,5;20;5,83\nALBU CAVVDVPFGGAK;614,3;440,2;20;5,83\n"
    first, second = imported_text(tmp_path, text).assay
    assert str(first.peptide) == "C[+57.021464]AVVDVPFGGAK[+8.014199]"
    assert (first.label, first.precursor_charge, first.precursor_mz, first.fragment) == (
        "heavy",
        2,
        614.3,
        "y9",
    )
    assert (second.fragment, second.product_charge, second.rt_min) == ("y9-H2O", 2, 5.83)


def test_an_mz_that_does_not_fit_is_kept_and_reported(tmp_path):
    imported = imported_text(tmp_path, "Peptide,Q1,Q3\nELVISLIVEK,591.855,650.0\n")
    assert (imported.assay[0].precursor_mz, imported.assay[0].fragment) == (591.855, "")
    assert "571.8552" in imported.notes[0] and "650.0000" in imported.notes[1]


def test_a_declustering_potential_is_not_taken_for_an_energy(tmp_path):
    rows = [imported_text(tmp_path, f"571.9,688.4,20,ELVISLIVEK,{volts}\n").assay[0] for volts in (27, 80)]
    assert [row.collision_energy for row in rows] == [27, None]


def test_a_library_gives_irt_and_no_decoys(tmp_path):
    text = "PrecursorMz,ProductMz,RetentionTime,LibraryIntensity,PeptideSequence,Decoy,CE\n"
    text += "571.8552,688.424,-12.5,80,ELVISLIVEK,0,-1\n571.8552,600.1,-12.5,80,EVILSIVLEK,1,-1\n"
    (row,) = imported_text(tmp_path, text).assay
    assert (row.irt, row.rt_min, row.relative_intensity, row.collision_energy) == (-12.5, None, 80, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Compound,Q1,Q3\ncaffeine,195.1,138.1\n", "line 2: no peptide"),
        ("Compound,Q1,Q3,Polarity\nELVISLIVEK,569.8,686.4,Negative\n", "negative ion"),
        ("569.8,686.4,20,ELVISLIVEK,-80,-27\n", "negative ion"),
        ("571.9,688.4,20,ELVISLIVEK,80,27\n487.3,860.4,50,LGGNEQVTR,80,27\n", "dwell times or retention"),
        ("Peptide,Q1,Q3,RT\nELVISLIVEK,571.9,688.4,1470\n", "in minutes"),
        ("Peptide,Q1,Q3\nELVISLIVEK,571.9,688.4\nELVISLIVEK,571.9,\n", "line 3: Q3 is empty"),
        ("Peptide,Q1,Q3\n", "no transitions"),
        ("protein,area\nA,1\n", "not an assay"),
    ],
)
def test_a_list_that_cannot_be_trusted_is_refused(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        imported_text(tmp_path, text)


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_assay(ASSAY, tmp_path / "assay.tsv")
    return lambda words: call("export", "assay.tsv", "--instrument", *words.split())


def test_each_injection_gets_its_own_file(tmp_path, export, capsys):
    numbers = [None] * 3 + [1] * 3 + [2] * 5
    assay = [replace(row, injection=number) for row, number in zip(ASSAY, numbers, strict=True)]
    write_assay(assay, tmp_path / "assay.tsv")
    assert export("altis -o m.csv") == 0
    assert [len(lines(tmp_path / f"m_{number}of2.csv")) - 1 for number in (1, 2)] == [6, 8]
    assert "Wrote m_1of2.csv, m_2of2.csv" in capsys.readouterr().out
    with pytest.raises(UserError, match="several injections"):
        exported(tmp_path, assay, "altis")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("skyline -o assay.tsv", "overwrite an input"),
        ("orbi -o m.csv", "not an instrument"),
        ("altis -o m.csv --triggered", "no triggered list"),
        ("sciex -o m.csv --triggered --unscheduled", "needs retention times"),
        ("sciex -o m.xml", "does not take"),
        ("sciex -o m.dam", "cannot be written"),
        ("altis -o m.meth", "--template"),
        ("altis -o m.csv --window-min 0", "must be from"),
    ],
)
def test_a_bad_request_says_why_and_writes_nothing(tmp_path, export, capsys, words, cause):
    assert export(words) == 1
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["assay.tsv"]


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for Thermo's program is a script")
@pytest.mark.parametrize("is_failing", [False, True])
def test_the_method_changer_is_run_and_its_silent_failure_is_caught(tmp_path, export, capsys, is_failing):
    work = "print('== Errors == no such scan', file=sys.stderr)"
    if not is_failing:
        work = "open(a[6], 'w').write(open(a[2]).read() + a[7] + open(a[4]).read().partition('?>')[2])"
    (tmp_path / "changer").write_text(f"#!{sys.executable} -S\nimport sys\na = sys.argv\n{work}\n")
    (tmp_path / "changer").chmod(0o755)
    (tmp_path / "old.meth").write_text("template")
    (tmp_path / "new.meth").write_text("earlier")
    code = export("tribrid -o new.meth --template old.meth --changer changer --model orbitrapascend")
    method = (tmp_path / "new.meth").read_text()
    if is_failing:
        assert (code, method) == (1, "earlier") and "no such scan" in capsys.readouterr().err
    else:
        start, _, xml = method.partition("\n")
        assert (code, start) == (0, "template--model=OrbitrapAscend")
        assert ElementTree.fromstring(xml).findtext(".//MOverZ") == "571.855189"


# Against other people's files and programs

SCHEMAS = {
    "altis": "thermo/Hyperion/*/HyperionMethod.xsd",
    "quantiva": "thermo/Hyperion/*/HyperionMethod.xsd",
    "exploris": "thermo/Exploris/4.4/*.xsd",
    "astral": "thermo/Exploris/4.4/*.xsd",
    "tribrid": "thermo/Calcium/*/*.xsd",
    "stellar": "thermo/Thorium/*/*.xsd",
    "traml": "psi/TraML1.0.0.xsd",
}


@pytest.mark.parametrize(
    ("instrument", "pattern", "choices"),
    [
        *((name, pattern, {}) for name, pattern in SCHEMAS.items()),
        ("exploris", "thermo/Exploris/*/*.xsd", {"inclusion": True}),
        ("tribrid", "thermo/Calcium/[34]*/*.xsd", {"inclusion": True}),
    ],
)
def test_xml_is_valid(data, tmp_path, instrument, pattern, choices):
    from lxml import etree

    schemas = [etree.XMLSchema(file=str(path)) for path in (data / "vendor/schemas").glob(pattern)]
    assert schemas
    assay = (*ASSAY, *rows_of("LGGNEQVTR", protein='=1 "a", <b>', rt_min=0.5, window_min=4.0, irt=-24.9))
    for unscheduled in (False, True):
        path = exported(tmp_path, assay, instrument, ".xml", unscheduled=unscheduled, **choices)
        for schema in schemas:
            schema.assertValid(etree.fromstring(path.read_bytes()))


@pytest.mark.parametrize("instrument", ["traml", "openswath"])
def test_pyopenms_loads_the_same_transitions(tmp_path, instrument):
    oms = pytest.importorskip("pyopenms")
    assay = [replace(row, irt=row.rt_min + 10, relative_intensity=0.5) for row in ASSAY]
    path, loaded = tmp_path / f"ours{method_suffix(instrument)}", oms.TargetedExperiment()
    export_assay(assay, instrument, path)
    if instrument == "traml":
        oms.TraMLFile().load(str(path), loaded)
    else:
        oms.TransitionTSVFile().convertTSVToTargetedExperiment(str(path), loaded)
    for ours, theirs in zip(assay, loaded.getTransitions(), strict=True):
        peptide = loaded.getPeptideByRef(theirs.getPeptideRef())
        assert (theirs.getPrecursorMZ(), theirs.getProductMZ()) == (ours.precursor_mz, ours.product_mz)
        assert (peptide.sequence, peptide.getChargeState()) == (ours.peptide.sequence, ours.precursor_charge)
        assert (peptide.getRetentionTime(), theirs.getLibraryIntensity()) == (ours.irt, 0.5)


SKYLINE_LISTS = [("agilent", "agilent_triggered_skyline"), ("sciex", "sciex_triggered_skyline_first12")]


@pytest.mark.parametrize(("instrument", "name"), SKYLINE_LISTS)
def test_skylines_lists_are_reproduced_field_for_field(data, tmp_path, instrument, name):
    source, output = data / f"vendor/samples/{name}.csv", tmp_path / "again.csv"
    assert call("export", source, "--instrument", instrument, "--triggered", "-o", output) == 0
    assert lines(output) == source.read_text().splitlines()


@pytest.mark.parametrize(("instrument", "name"), SKYLINE_LISTS)
def test_our_chemistry_gives_skylines_mz_and_energies(data, tmp_path, instrument, name):
    theirs = import_assay(data / f"vendor/samples/{name}.csv").assay
    computed = [
        rows_of(str(row.peptide), row.precursor_charge, [row.fragment], label=row.label)[0] for row in theirs
    ]
    for ours, row in zip(import_assay(exported(tmp_path, computed, instrument)).assay, theirs, strict=True):
        assert (ours.precursor_mz, ours.product_mz) == pytest.approx(
            (row.precursor_mz, row.product_mz), abs=3e-6
        )
        assert ours.collision_energy == row.collision_energy or instrument == "sciex"  # whose are optimised


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("vendor/samples/agilent_dmrm_jtraml_first40.tsv", 40, (2, "y16", 39.8, 42.35, 5)),
        ("vendor/samples/tsq_vantage_jtraml_first40.csv", 40, (2, "y7", 25.5, 23.61, 10)),
        ("vendor/samples/sciex_5col_jtraml.csv", None, (3, "y6", 29.3, None, None)),
        (
            "runs/targeted/prm_qexactive_hfx_irt_noise.inclusion_list.tsv.gz",
            21,
            (2, "precursor", 28, None, None),
        ),
    ],
)
def test_other_programs_lists_are_read(data, name, count, first):
    assay = import_assay(data / name).assay
    row = assay[0]
    assert len(assay) == (count or len((data / name).read_text().split()))
    assert (row.precursor_charge, row.fragment, row.collision_energy, row.rt_min, row.window_min) == first


def test_traml_from_openms_is_read_and_ms3_transitions_are_refused(data):
    assay = import_assay(data / "runs/targeted/srm_openms_peptides.TraML.gz").assay
    assert (len(assay), assay[0].protein, str(assay[0].peptide)) == (6, "B2MG", "VNHVTLSQPK[+8.014199]")
    with pytest.raises(UserError, match="MS3 transition"):
        import_assay(data / "vendor/samples/ToyExample1.TraML")
