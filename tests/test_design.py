"""`mzpilot design`, by the values that it writes."""

import html

import pytest
from commands import call
from design_helpers import ACCESSIONS, PRDX, entries, most_at_once, rows_of
from pyteomics import mass

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.cohort import Analyte
from mzpilot.formats.assay import read_assay
from mzpilot.formats.targets import read_targets
from mzpilot.models.panel.definition import Definition, Input, Marker, Normaliser
from mzpilot.models.panel.graph import lock
from mzpilot.models.panel.levels import Recipe
from mzpilot.models.retention import RetentionModel
from mzpilot.transitions.labels import STANDARDS


@pytest.fixture
def design(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "db.fasta").write_text("".join(f">{header}\n{sequence}\n" for header, sequence in entries()))

    def run(targets, *flags, code=0):
        (tmp_path / "targets.txt").write_text("\n".join(targets))
        listed = ["--targets", "targets.txt"] if targets else []
        assert call("design", "--fasta", "db.fasta", *listed, "-o", "assay.tsv", *flags) == code
        return read_assay(tmp_path / "assay.tsv") if code == 0 else None

    return run


def sequences(assay):
    return {row.peptide.sequence for row in assay}


def test_masses_agree_with_pyteomics_and_heavy_partners_match(design):
    assay = design(ACCESSIONS[:6], "--heavy", "--peptides", 12, "--fixed-mod", "C=45.987721")
    assert any("C" in sequence for sequence in sequences(assay))
    for row in assay:
        whole, ordinal = row.peptide.sequence, int(row.fragment[1:])
        part = whole[-ordinal:] if row.fragment[0] == "y" else whole[:ordinal]
        label = {"K": 8.014199, "R": 10.008269}[whole[-1]] * (row.label == "heavy")
        shifts = (
            45.987721 * whole.count("C") + label,
            45.987721 * part.count("C") + label * (row.fragment[0] == "y"),
        )
        precursor = mass.fast_mass(whole, charge=row.precursor_charge) + shifts[0] / row.precursor_charge
        product = mass.fast_mass(part, row.fragment[0], row.product_charge) + shifts[1] / row.product_charge
        assert (row.precursor_mz, row.product_mz) == pytest.approx((precursor, product), abs=1e-4)
        assert abs(row.product_mz - row.precursor_mz) > 5
    light, heavy = (
        [
            (
                row.peptide.sequence,
                row.fragment,
                row.rt_min,
                row.window_min,
                row.collision_energy,
                row.injection,
            )
            for row in assay
            if row.label == label
        ]
        for label in ("light", "heavy")
    )
    assert light == heavy


def test_targets_by_any_name_get_unique_clean_peptides(design, tmp_path, capsys):
    assay = design(["q00001", "PR2_HUMAN", "gene3", "PR4", ">sp|Q00005|PR5_HUMAN Protein", "PRDX1"])
    assert len({row.protein for row in assay}) == 6
    assert "mean: PR4 as sp|Q00004|PR4_HUMAN; PRDX1 as sp|Q06830|PRDX1_HUMAN." in capsys.readouterr().err
    assert all(row.rt_min is None for row in assay)
    for sequence in sequences(assay):
        assert sum(sequence.replace("I", "L") in protein.replace("I", "L") for _, protein in entries()) == 1
        assert not set(sequence) & set("MC")
    reasons = {row["peptide"]: row["reason"] for row in rows_of(tmp_path / "assay.reasons.tsv")}
    assert reasons[PRDX] == "also in sp|P32119|PRDX2_HUMAN"
    assert all(reasons.values())


def test_unknown_and_ambiguous_targets_are_named(design, capsys, tmp_path):
    design(["Q00001", "NOSUCH1", "TWIN", "WWWWWWWK", "DEGISF"], code=1)
    said = capsys.readouterr().err
    assert all(word in said for word in ("NOSUCH1", "WWWWWWWK", "DEGISF", "TWIN could be", "PRDX2"))
    assert not (tmp_path / "assay.tsv").exists()


def test_a_protein_without_a_unique_peptide_is_named_or_measured_with_its_family(design, capsys):
    assert {row.protein for row in design(["Q00001", "P90001"])} == {"sp|Q00001|PR1_HUMAN"}
    assert "COPY1_HUMAN" in capsys.readouterr().err
    shared = design(["P90001"], "--allow-shared")
    assert {row.protein for row in shared} == {"sp|P90001|COPY1_HUMAN;sp|P90002|COPY2_HUMAN"}


def test_pinned_transitions_are_kept_and_sharing_is_flagged(design, capsys):
    assay = design([f"{PRDX}_606.30_428.30", "LDTLAQEVALLK_657.39_330.20", "VEIFYR/2 y2"])
    named = {(row.peptide.sequence, row.fragment) for row in assay if "pinned transition" in row.evidence}
    assert named == {(PRDX, "y4"), ("LDTLAQEVALLK", "b3"), ("VEIFYR", "y2")}
    assert f"{PRDX} is shared by sp|Q06830|PRDX1_HUMAN, sp|P32119|PRDX2_HUMAN" in capsys.readouterr().err
    design(["VEIFYR_413.73_599.30"], code=1)
    assert "598.3" in capsys.readouterr().err


def test_pins_bans_and_energies(design, tmp_path):
    first, second = sorted(sequences(design(["Q00001"])))
    worst = [row["peptide"] for row in rows_of(tmp_path / "assay.reasons.tsv") if "Met" in row["reason"]][-1]
    (tmp_path / "bans.txt").write_text(f"{first}\n{second}\n")
    rules = ("--energy", f"{Peptide.parse(worst).sequence}=17", "--energy", "0.01*mz+5")
    assay = design(["Q00001"], "--pin", worst, "--ban", "bans.txt", *rules)
    assert len(sequences(assay)) == 2 and not sequences(assay) & {first, second}
    assert assay[0].peptide == Peptide.parse(worst) and assay[0].collision_energy == 17
    assert assay[-1].collision_energy == pytest.approx(0.01 * assay[-1].precursor_mz + 5, abs=0.051)
    design(["Q00001"], "--pin", first, "--ban", first, code=1)


@pytest.mark.parametrize("standards", ["none", "biognosys"])
def test_no_vendor_file_exceeds_the_limit(design, tmp_path, standards):
    assay = design(
        ACCESSIONS, "--heavy", "--max-concurrent", 60, "--standards", standards, "--energy-steps", 1
    )
    assert len({row.protein for row in assay if row.injection}) == len(ACCESSIONS)
    assert all(row.window_min / 2 - 1e-6 <= row.rt_min <= 60.001 - row.window_min / 2 for row in assay)
    written = {}
    for stem in ("altis", "scouting", "energy-steps"):
        written[stem] = [rows_of(path, ",") for path in (tmp_path / "assay.methods").glob(f"{stem}*")]
        for rows in written[stem]:
            assert (
                most_at_once(
                    [(float(row["Retention Time (min)"]), float(row["RT Window (min)"])) for row in rows]
                )
                <= 60
            )
    repeated = 3 * len(STANDARDS[standards])
    assert [len(written["altis"]) > 1, sum(len(rows) - repeated for rows in written["altis"])] == [True, 960]
    assert sum(map(len, written["energy-steps"])) == 120 * 4 * 3
    assert len(rows_of(tmp_path / "assay.order.tsv")) == 120
    design(ACCESSIONS[:2])
    assert {path.name for path in (tmp_path / "assay.methods").iterdir()} == {"altis.csv", "scouting.csv"}


def test_what_does_not_fit_is_listed_and_pins_stay(design, capsys):
    assay = design(ACCESSIONS, "--heavy", "--max-concurrent", 40, "--max-injections", 1, "--pin", "VEIFYR")
    said, listed = capsys.readouterr().err, {row.protein for row in assay}
    assert most_at_once([(row.rt_min, row.window_min) for row in assay]) <= 40
    assert "VEIFYR" in sequences(assay) and "sp|Q00000|PR0_HUMAN" in listed and len(listed) < 30
    assert all((name in said) != any(name in each for each in listed) for name in ACCESSIONS)


def test_any_order_takes_other_proteins_within_the_same_limit(design):
    flags = ("--max-concurrent", 24, "--max-injections", 1)
    in_order, most = design(ACCESSIONS, *flags), design(ACCESSIONS, *flags, "--any-order")
    assert most_at_once([(row.rt_min, row.window_min) for row in most]) <= 24
    assert len(most) >= len(in_order) and most[0].protein != in_order[0].protein
    assert len(sequences(most)) == 2 * len({row.protein for row in most})
    design(ACCESSIONS, "--any-order", code=1)


def test_sciex_gets_one_window_and_stays_in_range(design, tmp_path):
    (tmp_path / "t.csv").write_text("peptide,rt_min\nVEIFYR,20\n")
    assay = design([*ACCESSIONS, "VEIFYR"], "--instrument", "sciex", "--calibrate", "t.csv")
    assert len({row.window_min for row in assay}) == 1
    assert max(max(row.precursor_mz, row.product_mz) for row in assay) <= 1250


def test_standards_set_the_gradient_and_scouting_gives_the_tight_method(design, tmp_path):
    times = "".join(f"{peptide};{10 + 0.2 * irt:.4f}\n" for peptide, irt in STANDARDS["biognosys"].items())
    (tmp_path / "irt.csv").write_text("Peptide;RT_min\n" + times.replace(".", ","))
    wide = design(ACCESSIONS, "--heavy", "--max-concurrent", 48, "--calibrate", "irt.csv")
    predicted = RetentionModel.load().predict([row.peptide for row in wide[::8]])
    assert [row.rt_min for row in wide[::8]] == pytest.approx(10 + 0.2 * predicted, abs=0.02)
    assert all(5 < row.window_min < 8 for row in wide)

    found = {row.peptide: round(row.rt_min + 0.5, 2) for row in wide if row.label == "heavy"}
    (tmp_path / "peaks.tsv").write_text(
        "peptide\trt_min\n" + "".join(f"{p}\t{t}\n" for p, t in found.items())
    )
    tight = design(ACCESSIONS, "--heavy", "--max-concurrent", 48, "--calibrate", "irt.csv", "peaks.tsv")
    assert {row.peptide: row.rt_min for row in tight if row.label == "heavy"} == found
    assert {row.window_min for row in tight} == {2.0}
    assert max(row.injection for row in tight) < max(row.injection for row in wide)
    assert not list((tmp_path / "assay.methods").glob("scouting*"))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("peptide,irt\nVEIFYR,20", "rt_min"),
        ("peptide,rt\nVEIFYR,2000", "seconds"),
        ("peptide,rt\n[TMT6plex]-VEIFYR,20", "TMT"),
    ],
)
def test_times_that_would_mislead_are_refused(design, tmp_path, capsys, table, cause):
    (tmp_path / "t.csv").write_text(table)
    design(["Q00001"], "--calibrate", "t.csv", code=1)
    assert cause in capsys.readouterr().err


def test_a_library_sets_charge_and_fragments(design, tmp_path):
    header = (
        "ModifiedPeptide\tPrecursorCharge\tFragmentType\tFragmentNumber\tProductCharge\tRelativeIntensity\n"
    )
    ions = {7: 10, 3: 100, 9: 30, 5: 60}
    (tmp_path / "lib.tsv").write_text(
        header + "".join(f"LDTLAQEVALLK\t3\ty\t{n}\t1\t{h}\n" for n, h in ions.items())
    )
    assay = design(["PRDX1"], "--library", "lib.tsv", "--peptides", 1)
    expected = [(3, "y3", 1.0), (3, "y5", 0.6), (3, "y9", 0.3), (3, "y7", 0.1)]
    assert [(row.precursor_charge, row.fragment, row.relative_intensity) for row in assay] == expected


def test_hits_and_identifications_of_a_labelled_experiment(design, tmp_path):
    design(["Q00002"])
    spare = [
        row["peptide"]
        for row in rows_of(tmp_path / "assay.reasons.tsv")
        if row["reason"] == "others rank higher"
    ]
    (tmp_path / "out/run").mkdir(parents=True)
    (tmp_path / "out/proteins.tsv").write_text(
        "protein\tlower95\tupper95\tq_value\tn_peptides\tis_contaminant\n"
        "sp|Q00002|PR2_HUMAN\t1\t2\t0.001\t3\tfalse\nsp|Q00003|PR3_HUMAN\t-1\t2\t0.5\t3\tfalse\n"
    )
    (tmp_path / "out/run/psms.tsv").write_text(
        f"peptide\tcharge\trt_min\tq_value\n[TMT6plex]-{spare[-1]}\t4\t9\t0\n"
    )
    assay = design([], "--from", "out")
    assert {row.protein for row in assay} == {"sp|Q00002|PR2_HUMAN"}
    assert (str(assay[0].peptide), assay[0].rt_min) == (spare[-1], None) and assay[0].precursor_charge < 4


def test_inputs_are_not_overwritten_and_names_stay_text(design, tmp_path):
    name = "=<script>x</script>"
    (tmp_path / "db.fasta").write_text(f">{name}\n{entries()[0][1]}\n")
    design([name])
    page = (tmp_path / "assay.html").read_text(encoding="utf-8")
    assert "<script>" not in page and html.escape(name) in page
    assert rows_of(tmp_path / "assay.order.tsv")[0]["protein"] == f"'{name}"
    assert call("design", "--fasta", "db.fasta", "--targets", "targets.txt", "-o", "targets.txt") == 1
    assert (tmp_path / "targets.txt").read_text() == name


@pytest.mark.parametrize(
    "text",
    [
        "P1\nP2\n",
        "\ufeffP1\r\n\r\n# note\r\nP2  # why\r\nP1",
        "P1, P2",
        "My list\nGene;Accession;Fold\nA;P1;1,5\nB;P2;2",
    ],
)
def test_lists_of_targets_as_people_save_them(tmp_path, text):
    (tmp_path / "t.txt").write_text(text, encoding="utf-8", newline="")
    assert read_targets(tmp_path / "t.txt") == ["P1", "P2"]


def test_a_real_run_gives_peptides_and_times(data, tmp_path):
    runs, output = data / "runs/dda", tmp_path / "assay.tsv"
    (tmp_path / "t.txt").write_text("ALBU_BOVIN")
    flags = ["--fasta", runs / "bsa_18mix_sorangium.fasta.gz", "--targets", tmp_path / "t.txt", "-o", output]
    assert call("design", *flags, "--calibrate", runs / "bsa1_orbitrap_xl.mzML.gz") == 0
    assay = read_assay(output)
    assert all(row.evidence.startswith("observed") and 25 < row.rt_min < 42 for row in assay)
    assert not any("observed fragments" in row.evidence for row in assay)  # they are from an ion trap


def test_a_panel_is_pinned_whole_even_where_nothing_else_fits(design, tmp_path):
    def needed(protein, *analytes):
        return Input(Recipe(protein, analytes, (0.0,) * len(analytes), is_ratio=True), 0.0, 1.0)

    marker = needed("A", Analyte("A", "LDTLAQEVALLK", 2, "b3", 1), Analyte("A", "LDTLAQEVALLK", 3, "y2", 1))
    foreign = needed("B", Analyte("B", "IIIQESALDYR", precursor_mz=660.86, product_mz=338.2))
    definition = Definition(
        markers=(Marker(marker, 1.0, 0.0), Marker(foreign, 1.0, 0.0)),
        normalisers=(Normaliser(needed("Q00007", Analyte("Q00007")), 0.0),),
        **{
            "intercept": 0.0,
            "reference_value": 0.5,
            "prevalence": 0.1,
            "case": "a",
            "control": "b",
            "max_missing": 0,
        },
    )
    lock(definition, "test").save(tmp_path / "panel.onnx")
    assay = design(ACCESSIONS, "--panel", "panel.onnx", "--max-concurrent", 8, "--max-injections", 1)
    pinned = {
        (row.protein, row.precursor_charge, row.fragment, row.label)
        for row in assay
        if "pinned tr" in row.evidence
    }
    wanted = [("A", 2, "b3"), ("A", 3, "y2"), ("B", 2, "y2")]
    assert pinned == {(*each, label) for each in wanted for label in ("light", "heavy")}
    assert len({row.peptide for row in assay if "Q00007" in row.protein}) == 4
