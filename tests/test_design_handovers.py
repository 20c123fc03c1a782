"""What goes into `mzpilot design` from the steps before it, and from it into a scouting run."""

import json
import re
import shlex
from pathlib import Path

import pytest
from commands import call
from design_helpers import PROTEOME, entries, rows_of
from pyteomics import mass

from mzpilot.domain.observations import Ion, Observations, Sighting
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.assay import AssaySettings
from mzpilot.formats.assay import read_assay
from mzpilot.transitions.design import Designer
from mzpilot.transitions.evidence import Knowledge
from mzpilot.transitions.targets import find_targets
from mzpilot.workflows.inputs import Inputs

CHANGES = """protein\tlog2_fold_change\tlower95\tupper95\tq_value\tn_psms\tn_peptides
Q00001\t0\t-1\t1\t0.9\t5\t3
Q00002\t1.5\t1\t2\t0.001\t5\t3
Q00003\t-4\t-5\t-3\t0.001\t4\t
Q00004\t6\t5\t7\t0.001\t4\t1
"""


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("db.fasta").write_text("".join(f">{header}\n{sequence}\n" for header, sequence in entries()))
    Path("changes.tsv").write_text(CHANGES)


def proteins_of(path):
    return list(dict.fromkeys(row.protein.split("|")[1] for row in read_assay(Path(path))))


def test_a_table_of_changes_gives_its_hits_and_never_all_its_proteins(capsys):
    assert call("design", "--fasta", "db.fasta", "--from", "changes.tsv", "-o", "hits.tsv") == 0
    assert proteins_of("hits.tsv") == ["Q00003", "Q00002"]
    assert call("design", "--fasta", "db.fasta", "--targets", "changes.tsv", "-o", "all.tsv") == 1
    assert "3 of 4 proteins have q < 0.05" in capsys.readouterr().err
    Path("cut.tsv").write_text("\n".join(line for line in CHANGES.splitlines() if "Q00001" not in line))
    assert call("design", "--fasta", "db.fasta", "--targets", "cut.tsv", "-o", "all.tsv") == 0
    assert proteins_of("all.tsv") == ["Q00002", "Q00003", "Q00004"]


def test_a_folder_supplies_its_settings_and_a_difference_is_named(monkeypatch, capsys):
    def cys_shifts(*flags):
        assert call("design", "--from", "../out", "--peptides", 20, "-o", "assay.tsv", *flags) == 0
        return {round(shift, 4) for row in read_assay(Path("assay.tsv")) for _, shift in row.peptide.shifts}

    search = {"fasta": "db.fasta", "fixed_mods": ["C=45.987721", "K=229.162932"]}
    analysis = Inputs(Settings(), PROTEOME).analysis_fingerprint()
    Path("out/run").mkdir(parents=True)
    Path("out/proteins.tsv").write_text(CHANGES)
    Path("out/run/summary.json").write_text(json.dumps({"settings": {"search": search}}))
    Path("out/experiment.json").write_text(json.dumps({"analysis": analysis}))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert cys_shifts() == {45.9877}
    assert "was searched with" not in capsys.readouterr().err

    Path("more.fasta").write_text(Path("../db.fasta").read_text() + ">extra\nMSDKAAGGWWK\n")
    assert cys_shifts("--fixed-mod", "C=Carbamidomethyl", "--fasta", "more.fasta") == {57.0215}
    said = capsys.readouterr().err
    assert "was searched with C=45.9877" in said and "more.fasta holds other proteins" in said

    Path("../db.fasta").unlink()
    assert call("design", "--from", "../out", "-o", "assay.tsv") == 1
    assert "db.fasta, which is not there now" in capsys.readouterr().err


def test_the_scouting_list_is_simulated_and_the_printed_command_measures_every_peptide(capsys):
    Path("my targets.txt").write_text("Q00002")
    with_cys = next(
        each for each in re.findall(".*?[KR]", PROTEOME.sequence(2)) if "C" in each and each[0] != "P"
    )
    flags = (
        "--targets",
        "my targets.txt",
        "--pin",
        with_cys,
        "--heavy",
        "--peptides",
        12,
        "--run-length-min",
        10,
    )
    assert call("design", "--fasta", "db.fasta", *flags, "--transitions", 3, "-o", "assay.tsv") == 0
    again = shlex.split(capsys.readouterr().out.splitlines()[-1].replace("SCOUTING", "sim/sc*"))
    draft = read_assay(Path("assay.tsv"))
    assert any("C" in row.peptide.sequence for row in draft)

    assert call("simulate", "run", "--assay", "assay.methods/scouting.csv", "-o", "sim/scout.mzML") == 0
    truth = rows_of(Path("sim/scout.truth.tsv"))
    apexes = {row["peptide"]: float(row["rt_min"]) for row in truth}
    assert len(truth) == 36 and max(apexes.values()) < 10

    assert call(*again[1:]) == 0
    heavy = [row for row in read_assay(Path("assay.tsv")) if row.label == "heavy"]
    assert len(heavy) == 36 and all("time measured" in row.evidence for row in heavy)
    assert [row.rt_min for row in heavy] == pytest.approx(
        [apexes[str(row.peptide)] for row in heavy], abs=0.05
    )


def test_an_isolation_list_is_simulated_as_prm():
    Path("targets.txt").write_text("VEIFYR")
    flags = ("--targets", "targets.txt", "--instrument", "exploris", "--run-length-min", 1)
    assert call("design", "--fasta", "db.fasta", *flags, "-o", "assay.tsv") == 0
    assert (
        call("simulate", "run", "--assay", "assay.methods/exploris.csv", "--minutes", 1, "-o", "p.mzML") == 0
    )
    assert json.loads(Path("p.settings.json").read_text())["spec"]["mode"] == "prm"
    assert [row.fragment for row in read_assay(Path("p.assay.tsv"))] == ["y3", "y4", "y5"]


def test_measured_ions_stay_and_guessed_ones_say_so():
    designer, targets = Designer(PROTEOME), find_targets(["LDTLAQEVALLK/2"], PROTEOME)
    first, weak, dead, _ = (Ion.named(row.fragment, 1) for row in designer.design(targets).assay)
    seen = Sighting("LDTLAQEVALLK", 2, 30.0, 1.0, ((first, 1000.0), (weak, 20.0), (dead, 1.0)))
    assay = designer.design(targets, Knowledge([Observations("scout", (seen,), is_targeted=True)])).assay
    sources = {row.fragment: row.evidence.split("; ")[-1] for row in assay}
    assert sources.pop(first.fragment) == sources.pop(weak.fragment) == "targeted fragments"
    assert dead.fragment not in sources and list(sources.values()) == ["predicted fragment"] * 2


def one_sided(row):
    """Whether a singly charged b ion, or any y ion, passes Q3 with this one in only one form."""
    whole = row.peptide.sequence
    label_da = {"K": 8.0142, "R": 10.0083}[whole[-1]]

    def mz(series, length, charge, is_heavy):
        part = whole[-length:] if series == "y" else whole[:length]
        extra_da = 57.02146 * part.count("C") + label_da * (is_heavy and series == "y")
        return mass.fast_mass(part, series, charge) + extra_da / charge

    own = (row.fragment[0], int(row.fragment[1:]), row.product_charge)
    others = [(series, at, z) for series, z in (("b", 1), ("y", 1), ("y", 2)) for at in range(2, len(whole))]
    return any(
        len({abs(mz(*own, is_heavy) - mz(*other, is_heavy)) < 0.69 for is_heavy in (False, True)}) == 2
        for other in others
    )


def test_no_product_meets_another_fragment_in_only_one_form():
    proteome = Proteome.from_entries([*entries(), ("own", "MSDKFGLPLDSNQRGG")])
    targets = find_targets(["FGLPLDSNQR", *(f"Q{at:05d}" for at in range(40))], proteome)
    light, paired = (Designer(proteome, AssaySettings(heavy=heavy)) for heavy in (False, True))
    met = {(row.peptide.sequence, row.fragment) for row in light.design(targets).assay if one_sided(row)}
    assert ("FGLPLDSNQR", "y7") in met and len(met) > 5
    assert not any(map(one_sided, paired.design(targets).assay))

    pinned = paired.design(find_targets(["FGLPLDSNQR/2 y7+2"], proteome))
    assert any(warning.endswith("heavy form of: FGLPLDSNQR y7.") for warning in pinned.warnings)
