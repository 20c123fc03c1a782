"""Other programs' spellings of modifications, which tables and transition lists share."""

import pytest

from mzpilot.chemistry.peptide import Peptide
from mzpilot.errors import UserError
from mzpilot.export.notation import peptides_in
from mzpilot.formats.peptide_notation import parse_notation


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("AM(ox)C[CAM]K", "AM[Oxidation]C[Carbamidomethyl]K"),
        ("AM(Oxidation (M))N(de)K", "AM[Oxidation]N[Deamidated]K"),
        ("[1Ac]-AS[Pho]K", "[Acetyl]-AS[Phospho]K"),
        ("AC[160.0307]K[+8]", "AC[Carbamidomethyl]K[Label:13C(6)15N(2)]"),
        ("AK(gl)LR", "AK[GG]LR"),
    ],
)
def test_both_readers_know_the_short_names(written, meant):
    assert parse_notation(written) == Peptide.parse(meant)
    assert peptides_in(written) == (Peptide.parse(meant),)


def test_maxquants_gl_before_the_first_residue_follows_that_residue():
    assert parse_notation("_(gl)QALK_") == Peptide.parse("[Gln->pyro-Glu]-QALK")
    assert parse_notation("_(gl)EALK_") == Peptide.parse("[Glu->pyro-Glu]-EALK")


@pytest.mark.parametrize(
    ("written", "mass"), [("AF[+10]G", 10.0272), ("AR[+10]G", 10.0083), ("AL(UniMod:695)G", 7.0172)]
)
def test_a_heavy_label_is_that_of_its_residue(written, mass):
    for peptide in (parse_notation(written), *peptides_in(written)):
        assert peptide.shifts == ((2, pytest.approx(mass, abs=1e-4)),)


def test_a_rounded_mass_that_fits_two_tags_is_not_taken_as_exact():
    for peptide in (parse_notation("AEK[+304]"), *peptides_in("AEK[+304]")):
        assert peptide.shifts == ((3, pytest.approx(304.206, abs=0.002)),)


def test_flanks_may_stand_before_a_shift_in_parentheses():
    assert parse_notation("K.(+42.01)AEK.L") == Peptide.parse("[Acetyl]-AEK")


@pytest.mark.parametrize("written", ["AK[144.1]R", "AC[208.03]K", "AC[208]K"])
def test_a_mass_that_may_be_a_residues_or_a_shift_is_refused(written):
    with pytest.raises(UserError, match="with its sign"):
        parse_notation(written)
