import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mzpilot.chemistry.masses import CARBON_13, PROTON, RESIDUES, STANDARD_RESIDUES, WATER
from mzpilot.chemistry.proteases import RULES, protease_name
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.scan import Scan, ScanHeader
from mzpilot.errors import UserError
from mzpilot.formats.mass_lists import read_mass_list
from mzpilot.models.classes import composition, stepwise
from mzpilot.models.classes.deisotoping import deisotope, peptide_masses
from mzpilot.models.classes.digests import Flaws, MassLists, complete_digests, peak_lists, random_proteins
from mzpilot.models.classes.features import class_features, describe
from mzpilot.models.classes.paper import exceedance, intervals, k_statistics

CUTS = {
    "AFILMV": r"(?<![DE])(?=[AFILMV])",
    "AFYWLIV": r"(?<=[AFYWLIV])",
    "FLWYAEQ": r"(?<=[FLWYAEQ])",
    "FL": r"(?<=[FL])",
    "DE": r"(?<=[DE])(?![PE])",
    "DEK": r"(?<=[DE])(?![PE])|(?<=K)",
    "DK": r"(?=D)|(?<=K)",
    "FLMWY": r"(?<=[FLMWY])(?<!PY)(?!P)",
    "KRFYW": r"(?<=[KRFYW])(?<!PY)(?!P)",
    "KR": r"(?<=[KR])(?!P)",
    "FYW": r"(?<=[FYW])(?<!PY)(?!P)",
    "E": r"(?<=E)(?![PE])",
    "D": r"(?=D)",
    "K": r"(?<=K)",
    "R": r"(?<=R)(?!P)",
    "M": r"(?<=M)",
}


def mass_of(peptide):
    return sum(RESIDUES[letter] for letter in peptide) + WATER


def pieces(sequence, rule):
    return [piece for piece in re.split(CUTS[rule], sequence) if piece]


@given(st.lists(st.text(STANDARD_RESIDUES + "PPYYEK", min_size=1, max_size=40), min_size=1, max_size=3))
def test_each_rule_and_its_k_agree_with_the_definitions(sequences):
    proteome = Proteome.from_entries(("name", each) for each in sequences)
    assert RULES.keys() == CUTS.keys()
    for rule in CUTS:
        lists = complete_digests(proteome, protease_name(rule.lower()))
        for at, (sequence, k) in enumerate(zip(sequences, k_statistics(lists), strict=True)):
            masses = np.array(sorted(map(mass_of, pieces(sequence, rule)), reverse=True))
            assert np.allclose(lists.mass[lists.owner == at], masses[::-1], atol=1e-5, rtol=0)
            departures = [
                (i + 1) / len(masses) - np.exp(-mass / masses.mean()) for i, mass in enumerate(masses)
            ]
            assert abs(k - max(departures)) < 1e-6


def test_intervals_and_their_exceedance():
    assert intervals("KAARAKK", "KR").tolist() == [3, 2, 1]
    scaled, share = exceedance([3, 1, 2])
    assert scaled.tolist() == [1.5, 1, 0.5] and share == pytest.approx([1 / 3, 2 / 3, 1])


def test_expected_composition_agrees_with_listing_every_fragment():
    table, mass = composition.chances("trypsin"), mass_of("ASK")
    masses = np.append([RESIDUES[letter] for letter in STANDARD_RESIDUES], RESIDUES["C"] + 57.021464)
    counts, total = np.zeros(len(masses)), 0.0
    for forms in itertools.chain(*(itertools.product(range(len(masses)), repeat=n) for n in (2, 3, 4))):
        error = sum(masses[form] for form in forms) + WATER - mass
        if abs(error) < 0.2:
            near = sum(share / sd * np.exp(-0.5 * (error / sd) ** 2) for sd, share in composition._ERRORS)
            chance = near * table.inside[list(forms[:-1])].prod() * table.site[forms[-1]]
            counts, total = counts + chance * np.bincount(forms, minlength=len(masses)), total + chance
    expected = np.sqrt((counts / total + 0.5) / (counts.sum() / total + 10))
    assert describe(MassLists.of([[mass]]), "trypsin")[0, -len(masses) :] == pytest.approx(
        expected, abs=0.003
    )


def test_a_proteins_features_do_not_depend_on_its_neighbours():
    lists = complete_digests(random_proteins(), "trypsin")
    own = lists.mass[lists.owner == 7]
    together = class_features(
        {"trypsin": MassLists.of([[], own, []]), "cnbr": MassLists.of([[900], [], []])}, True
    )
    assert (together[1] == class_features({"trypsin": lists}, True)[7]).all() and not together[2].any()


def test_simulated_flaws_are_as_named():
    proteins, rng = random_proteins(), np.random.default_rng(0)
    parts = pieces(proteins.sequence(0), "KR")
    joined = {"".join(parts[at : at + n]) for at in range(len(parts)) for n in (1, 2, 3)}
    expected = sorted({round(mass, 4) for mass in map(mass_of, joined) if 500 <= mass <= 4000})
    lists = peak_lists(proteins, "trypsin", Flaws(missed_cleavages=2), rng)
    assert lists.mass[lists.owner == 0] == pytest.approx(expected, abs=1e-3)
    whole, fewer, more = (
        len(peak_lists(proteins, "trypsin", flaws, rng).mass)
        for flaws in (Flaws(), Flaws(missing=0.3), Flaws(foreign=0.2))
    )
    assert (1 - fewer / whole, 1 - whole / more) == pytest.approx((0.3, 0.2), abs=0.025)


def test_stepwise_regression_finds_the_telling_rules_in_order():
    rng = np.random.default_rng(1)
    label = (np.arange(3000) % 4 == 0).astype(np.intp)
    k = rng.normal(size=(3000, 5)) + label[:, None] * [0, -1, 0, 2, 0]
    steps = stepwise.stepwise(k, label)
    assert [step.columns for step in steps] == [(3,), (3, 1)]
    # For unit normals the log odds are d x - d ** 2 / 2, whatever the classes' sizes.
    assert steps[1].weights[:, 1] == pytest.approx([2, -1], abs=0.2)
    assert steps[1].intercepts[1] == pytest.approx(-2.5, abs=0.25)


def test_nagelkerke_r2():
    label = np.array([0, 0, 1, 1])
    assert stepwise.nagelkerke_r2(np.zeros((4, 2)), label) == pytest.approx(0)
    logits = np.log([[0.8, 0.2], [0.8, 0.2], [0.2, 0.8], [0.2, 0.8]])
    assert stepwise.nagelkerke_r2(logits, label) == pytest.approx((1 - (0.5 / 0.8) ** 2) / 0.75)


def test_discriminant_analysis_first_parts_the_closest_classes():
    label = np.arange(900) % 3
    means = np.array([[0, 0, 0], [9, 1, 0], [9, 2, 0]])
    steps = stepwise.stepwise(np.random.default_rng(0).normal(size=(900, 3)) + means[label], label)
    assert [step.columns for step in steps] == [(1,), (1, 0)]


def survey(peptides, analyser="ft"):
    peaks = []
    for mass, charge in peptides:
        shares = np.cumprod([1, *(mass / 1800 / np.arange(1, 5))])
        peaks += [((mass + n * CARBON_13) / charge + PROTON, 1e5 * share) for n, share in enumerate(shares)]
    mz, height = np.array(sorted([*peaks, (333.3, 9e5)])).T
    return Scan(ScanHeader("scan", 1, analyser=analyser), mz.copy(), height.astype(np.float32))


def test_deisotoping_gives_monoisotopic_masses_even_when_they_are_not_the_tallest():
    peptides = [(900.45, 1), (1500.75, 2), (3400.7, 4)]
    mass, charge, _ = deisotope(survey(peptides))
    assert np.array(sorted(zip(mass, charge, strict=True))) == pytest.approx(np.array(peptides), abs=1e-6)


def test_lc_ms_keeps_only_what_elutes_with_several_charges():
    background, eluting = [(1200.6, 2)], [(1500.75, 2), (1500.75, 3), (700.3, 1)]
    scans = [survey(background + eluting * (10 <= at < 15) + [(999.5, 2)] * (at == 3)) for at in range(40)]
    assert peptide_masses(scans)[0] == pytest.approx([1500.75])
    with pytest.raises(UserError, match="unit resolution"):
        peptide_masses([survey(background, "ion-trap")])


@pytest.mark.parametrize(
    ("text", "protons"),
    [
        ("1000.5\n842.51\n2211.104\n", None),
        ("Spot A1\n\n1000,5\n842,51\n2211,104\n", None),
        ("1000.5 10\n842.51 20\n2211.104 5\n", None),
        ("1000,5;10\n842,51;20\n2211,104;5\n", None),
        ("1000.5, 842.51, 2211.104", None),
        ("Mass\n1000,5\n842,51\n2211,104\n", None),
        ("\ufeffExport\nIndex;Neutral Mass\n1;1000,5\n2;842,51\n3;2211,104\n", 0),
        ("[M+H]+,Intensity\n1000.5,1\n842.51,2\n2211.104,3\n", 1),
        ("m/z\tz\n500.753638\t2+\n842.51\t1\n737.706184\t3\n", 1),
    ],
)
def test_mass_lists_as_people_save_them(tmp_path, text, protons):
    (tmp_path / "list.txt").write_text(text, encoding="utf-8")
    found = read_mass_list(tmp_path / "list.txt")
    assert found.mass == pytest.approx([1000.5, 842.51, 2211.104], abs=1e-5) and found.protons == protons


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no masses"),
        (">protein\nMKV\n", "no masses"),
        ("1000.5\noops\n900.4\n", "line 2"),
        ("mass\n1000.5\n-3\n", "line 3"),
        ("1\t1000.5\t7\n2\t900.4\t8\n", "header"),
        ("m/z,charge\n500.2,0\n", "from 1 to 100"),
    ],
)
def test_bad_mass_lists_say_what_is_wrong(tmp_path, text, message):
    (tmp_path / "list.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        read_mass_list(tmp_path / "list.txt")
