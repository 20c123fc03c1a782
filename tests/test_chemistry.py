import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyteomics import mass

from mzpilot.chemistry.kits import CHANNELS, KITS
from mzpilot.chemistry.masses import STANDARD_RESIDUES
from mzpilot.chemistry.modifications import MODIFICATIONS, ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.proteases import PROTEASES, digest
from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError

sequences = st.text(STANDARD_RESIDUES, min_size=2, max_size=40)


@given(sequences, st.integers(1, 4))
def test_ions_agree_with_pyteomics(sequence, charge):
    peptide = Peptide(sequence)
    assert peptide.mz(charge) == pytest.approx(
        mass.calculate_mass(sequence=sequence, charge=charge), rel=1e-8
    )
    for ordinal in range(1, len(sequence)):
        b_ion = mass.fast_mass(sequence[:ordinal], ion_type="b", charge=charge)
        y_ion = mass.fast_mass(sequence[-ordinal:], ion_type="y", charge=charge)
        assert peptide.b_ions(charge)[ordinal - 1] == pytest.approx(b_ion, rel=1e-8)
        assert peptide.y_ions(charge)[ordinal - 1] == pytest.approx(y_ion, rel=1e-8)


def test_modifications_agree_with_unimod_in_openms():
    import pyopenms

    for modification in MODIFICATIONS.values():
        known = pyopenms.ModificationsDB().getModification(f"UniMod:{modification.unimod}")
        assert modification.mass == pytest.approx(known.getDiffMonoMass(), abs=2e-6), modification.name


def test_proforma_takes_names_numbers_and_masses():
    peptide = Peptide.parse("[tmt6plex]-AC[UNIMOD:4]m[+15.994915]K")
    assert str(peptide) == "[+229.162932]-AC[+57.021464]M[+15.994915]K"
    assert peptide.b_ions()[0] == pytest.approx(301.207322, abs=1e-6)


@pytest.mark.parametrize("text", ["", "PEPXK", "PEP[", "PEP[nan]K", "[+1]PEPK"])
def test_what_is_not_a_peptide_is_refused(text):
    with pytest.raises(UserError):
        Peptide.parse(text)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("c=45,987721", ModificationRule(45.987721, "C")),
        ("Protein N-term=42", ModificationRule(42, "", "protein-n-term")),
        ("n-term:Q=-17", ModificationRule(-17, "Q", "n-term")),
        ("NQ=1", ModificationRule(1, "NQ")),
    ],
)
def test_modification_rules(text, rule):
    assert ModificationRule.parse(text) == rule


@given(st.lists(st.text("AKRPMX", min_size=1, max_size=25), min_size=1, max_size=4), st.integers(0, 2))
def test_digest_agrees_with_a_regular_expression(proteins, missed):
    expected = set()
    for number, protein in enumerate(proteins):
        pieces = [piece for piece in re.split(r"(?<=[KR])(?!P)", protein) if piece]
        for first in range(len(pieces)):
            for last in range(first, min(first + missed + 1, len(pieces))):
                peptide = "".join(pieces[first : last + 1])
                forms = [peptide, peptide[1:]] if first == 0 and peptide[0] == "M" else [peptide]
                expected |= {(number, form) for form in forms if len(form) >= 2 and "X" not in form}
    proteome = Proteome.from_entries(("name", protein) for protein in proteins)
    found = digest(
        proteome.residues,
        proteome.offsets,
        PROTEASES["trypsin"],
        missed_cleavages=missed,
        min_length=2,
        clip_methionine=True,
    )
    peptides = found.sequences(proteome.residues)
    assert set(zip(found.protein.tolist(), peptides, strict=True)) == expected
    assert found.mass.tolist() == pytest.approx([Peptide(peptide).mass for peptide in peptides], abs=1e-7)


def test_kits_agree_with_the_published_table(data):
    table = pl.read_csv(data / "tmt-truth/reporter_mz.tsv", separator="\t", schema_overrides={"channel": str})
    assert set(table["channel"]) == CHANNELS.keys()
    for name, mz, kits in table.select("channel", "mz", "kits").iter_rows():
        assert CHANNELS[name].mz == pytest.approx(mz, abs=1e-6)
        ours = {kit.name for kit in KITS.values() if name in kit.channels} - {"tmt6-original"}
        assert ours == set(kits.lower().split(";"))
