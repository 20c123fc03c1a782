import itertools
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyteomics import mass, parser

from mzpilot.chemistry.kits import KITS
from mzpilot.chemistry.peptide import Peptide
from mzpilot.cli.main import main
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.scan import Precursor, Scan, ScanHeader
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.search import SearchSettings, Tolerance
from mzpilot.errors import UserError
from mzpilot.formats.fasta_writer import write_fasta
from mzpilot.formats.peak_list_writer import write_mgf
from mzpilot.search import matching as m
from mzpilot.search import rescoring
from mzpilot.search.engine import SearchEngine, Windows
from mzpilot.search.fdr import q_values
from mzpilot.search.index import build_index, load_index
from mzpilot.search.inference import infer_proteins
from mzpilot.search.space import SearchSpace
from mzpilot.workflows.search_file import search_scans

TMT = KITS["tmt10"].tag_mass
ACCURATE = Windows(Tolerance(ppm=20), Tolerance(ppm=20))


def random_proteome(count, seed=0):
    random, letters = np.random.default_rng(seed), list("ACDEFGHIKLMNPQRSTVWYKRLAES")
    return Proteome.from_entries((f"P{n}", "M" + "".join(random.choice(letters, 250))) for n in range(count))


PROTEOME = random_proteome(60)
TRYPTIC = sorted(
    {
        peptide
        for number in range(len(PROTEOME))
        for peptide in parser.cleave(PROTEOME.sequence(number), r"[KR](?!P)", 0, 8, 25, regex=True)
    }
)


@pytest.fixture(scope="module", autouse=True)
def index_cache(tmp_path_factory):
    """These many small indexes must not push the user's own out of the cache."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mzpilot.search.index.cache_folder", lambda: folder)
        yield


@pytest.fixture(scope="module")
def engine(index_cache):
    return SearchEngine(PROTEOME, SearchSettings())


def labelled(sequence, tag=0.0, more=()):
    shifts = [(at, {"C": 57.021464, "K": tag}.get(code, 0)) for at, code in enumerate(sequence, 1)]
    return Peptide(sequence).shifted([(0, tag), *shifts, *more])


def spectrum(peptide, charge=2, *, stated=True, ppm=0.0, isotope=0, number=0, analyser="ft", keep=1.0):
    """Ions by pyteomics' arithmetic, among random peaks."""
    random, shifts, sequence = np.random.default_rng(number), dict(peptide.shifts), peptide.sequence
    ions = []
    for cut in range(1, len(sequence)):
        before = sum(shift for at, shift in shifts.items() if at <= cut)
        ions.append(mass.fast_mass(sequence[:cut], "b", 1) + before)
        ions.append(mass.fast_mass(sequence[cut:], "y", 1) + sum(shifts.values()) - before)
    ions = np.array(ions)[random.random(len(ions)) < keep]
    mz = np.r_[ions, random.uniform(150, 1500, 80)] * (1 + ppm * 1e-6)
    heights = np.r_[random.uniform(300, 1000, len(ions)), random.uniform(10, 400, 80)].astype(np.float32)
    precursor_mz = (
        mass.fast_mass(sequence, charge=charge) + (sum(shifts.values()) + isotope * 1.003355) / charge
    )
    precursor = Precursor(precursor_mz * (1 + (ppm + random.normal()) * 1e-6), charge if stated else None)
    header = ScanHeader(f"scan={number + 1}", 2, number / 100, analyser, precursors=(precursor,))
    return Scan(header, np.sort(mz), heights[mz.argsort()])


def found(engine, scan, tag=0.0, windows=ACCURATE):
    space = SearchSpace.of(engine.settings, tag)
    match = engine.match(scan, space, windows)
    entry = int(match[m.ENTRY])
    start = engine.index.start[entry]
    sequence = engine.proteome.residues[start : start + engine.index.lengths(entry)].tobytes().decode()
    return str(space.peptide(sequence, int(match[m.FORM]), bool(match[m.IS_DECOY]))), match


def accepted(scans, engine):
    psms = search_scans(lambda: scans, Settings(), engine).psms
    return psms.filter(pl.col("q_value") <= 0.01, ~pl.col("is_decoy"))


@pytest.mark.parametrize(("protease", "rule"), [("trypsin", r"[KR](?!P)"), ("asp-n", r"\w(?=D)")])
def test_index_holds_each_peptide_of_a_plain_digest_once(protease, rule):
    expected = {}
    for number in range(len(PROTEOME)):
        sequence = PROTEOME.sequence(number)
        pieces = list(parser.icleave(sequence, rule, 2, regex=True))
        for peptide in [piece for _, piece in pieces] + [piece[1:] for at, piece in pieces if at == 0]:
            if 6 <= len(peptide) <= 50:
                expected.setdefault(peptide.replace("I", "L"), set()).add(number)
    index, text = (
        build_index(PROTEOME, SearchSettings(protease=protease)),
        PROTEOME.residues.tobytes().decode(),
    )
    sequences = [
        text[start : start + length].replace("I", "L")
        for start, length in zip(index.start, index.lengths(np.arange(len(index))), strict=True)
    ]
    assert len(sequences) == len(expected)
    assert {
        s: set(index.owners[a:b]) for s, (a, b) in zip(sequences, index.owners_span, strict=True)
    } == expected
    assert index.mass == pytest.approx(
        [mass.fast_mass(s) + 57.021464 * s.count("C") for s in sequences], abs=1e-5
    )
    assert (np.diff(index.mass) >= 0).all()


def test_cached_index_follows_content_and_settings_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setattr("mzpilot.search.index.cache_folder", lambda: tmp_path)
    cases = [(PROTEOME, SearchSettings()), (random_proteome(60, 1), SearchSettings())]
    cases += [
        (PROTEOME, SearchSettings(missed_cleavages=0)),
        (PROTEOME, SearchSettings(fixed_mods=("C=46",))),
    ]
    for damage in (False, False, True):
        for path in tmp_path.glob("indexes/*/mass.npy") if damage else ():
            path.unlink()
            path.write_bytes(b"cut short")
        for case in cases:
            assert np.array_equal(load_index(*case).mass, build_index(*case).mass)
    assert len(list(tmp_path.glob("indexes/*"))) == len(cases)


def test_a_search_space_past_the_memory_cap_is_refused():
    with pytest.raises(UserError, match="max_memory_gb"):
        build_index(PROTEOME, SearchSettings(max_memory_gb=1e-5))


@given(st.sampled_from(TRYPTIC), st.sampled_from([0.0, TMT]), st.integers(2, 3), st.booleans(), st.booleans())
def test_finds_a_peptide_whatever_its_tag_charge_and_isotope(engine, sequence, tag, charge, stated, isotope):
    peptide = labelled(sequence, tag, [(sequence.index("M") + 1, 15.994915)] if "M" in sequence else [])
    name, match = found(engine, spectrum(peptide, charge, stated=stated, isotope=isotope), tag)
    assert (name, match[m.CHARGE], match[m.ISOTOPE]) == (str(peptide), charge, isotope)
    assert match[m.MASS] == pytest.approx(peptide.mass, abs=1e-6)


@given(st.sampled_from(TRYPTIC))
def test_a_decoy_scores_as_the_same_peptide_would_as_a_target(engine, sequence):
    decoy = labelled(sequence[0] + sequence[-2:0:-1] + sequence[-1], TMT)
    as_target = SearchEngine(
        Proteome.from_entries([("R", decoy.sequence)]), SearchSettings(protease="cnbr", missed_cleavages=8)
    )
    (name, match), (_, other) = (found(each, spectrum(decoy), TMT) for each in (engine, as_target))
    assert (name, match[m.IS_DECOY], other[m.IS_DECOY]) == (str(decoy), 1, 0)
    assert match[m.SCORE] == pytest.approx(other[m.SCORE])


@given(st.sampled_from(TRYPTIC))
def test_considers_exactly_the_forms_that_a_plain_enumeration_gives(sequence):
    settings = SearchSettings(
        variable_mods=("M=Oxidation", "ST=Phospho"), missed_cleavages=0, min_length=8, max_length=25
    )
    engine, scan = SearchEngine(PROTEOME, settings), spectrum(labelled(sequence))
    precursor_mass = (scan.header.precursors[0].mz - 1.007276467) * 2
    clipped = {re.match(r"M(.*?[KR])(?!P)", PROTEOME.sequence(n))[1] for n in range(len(PROTEOME))}
    forms = 0
    for peptide in {p.replace("I", "L") for p in {*TRYPTIC, *clipped} if 8 <= len(p) <= 25}:
        sites = [{"M": 15.994915}.get(code, 79.966331) for code in peptide if code in "MST"]
        gap = precursor_mass - mass.fast_mass(peptide) - 57.021464 * peptide.count("C")
        for chosen in itertools.chain(*(itertools.combinations(sites, size) for size in range(3))):
            isotopes = range(2 if chosen else 3)
            forms += sum(abs(gap - sum(chosen) - 1.003355 * isotope) < 0.45 for isotope in isotopes)
    _, match = found(engine, scan, windows=Windows(Tolerance(da=0.45), Tolerance(ppm=20)))
    assert match[m.CANDIDATES] == 2 * forms


def test_finds_acetylated_protein_starts_and_missing_tags(engine):
    starts = (re.match(r"M(.*?[KR])(?!P)", PROTEOME.sequence(n))[1] for n in range(len(PROTEOME)))
    acetylated = labelled(next(s for s in starts if 9 < len(s) < 20), TMT, [(0, 42.010565 - TMT)])
    bare = labelled(TRYPTIC[5], TMT, [(0, -TMT)])
    for peptide in (acetylated, bare):
        assert found(engine, spectrum(peptide), TMT)[0] == str(peptide)


def test_keeps_the_heights_of_the_winners_ions(engine):
    peptide = labelled(TRYPTIC[7])
    scan = spectrum(peptide)
    levels = m.ion_levels(found(engine, scan)[1][None])[0, 1, : len(peptide.sequence) - 1]
    heights = scan.intensity[np.abs(scan.mz[:, None] - peptide.y_ions()).argmin(0)]
    assert levels == pytest.approx(np.sqrt(heights / 1000), abs=0.1)


@pytest.mark.parametrize("ppm", [0, -45, 70])
def test_a_mass_offset_is_learned_and_costs_no_matches(engine, ppm):
    scans = [
        spectrum(labelled(s), ppm=ppm * (1 if abs(ppm) < 50 else n / 300), number=n)
        for n, s in enumerate(TRYPTIC[:300])
    ]
    psms = accepted(scans, engine)
    assert len(psms) >= 297
    assert psms["precursor_error_ppm"].tail(10).median() == pytest.approx(ppm, abs=2.5)


def test_a_site_is_called_placed_only_when_an_ion_shows_it():
    engine = SearchEngine(Proteome.from_entries([("P", "AGLDMAMEVFTNYR")]), SearchSettings())
    peptide = labelled("AGLDMAMEVFTNYR", more=[(7, 15.994915)])
    whole = spectrum(peptide)
    telling = np.r_[peptide.b_ions()[4:6], peptide.y_ions()[7:9]]
    kept = np.abs(whole.mz[:, None] - telling).min(1) > 0.1
    scans = [whole, Scan(whole.header, whole.mz[kept], whole.intensity[kept])]
    psms = search_scans(lambda: scans, Settings(), engine).psms
    assert (psms["peptide"][0], psms["sites_placed"].to_list()) == (str(peptide), [True, False])


def test_a_jump_in_the_offset_is_found_within_a_few_scans(engine):
    scans = [spectrum(labelled(s), ppm=40 * (n > 150), number=n) for n, s in enumerate(TRYPTIC[:300])]
    assert len(accepted(scans, engine)) >= 292


def test_noise_gives_nothing_and_weak_matches_keep_the_error_rate(engine):
    noise = [spectrum(labelled(s), number=n, analyser="ion-trap", keep=0) for n, s in enumerate(TRYPTIC)]
    assert accepted(noise, engine).is_empty()
    truth = TRYPTIC * 4
    scans = [
        spectrum(labelled(s), number=n, analyser="ion-trap", keep=n % 7 / 12) for n, s in enumerate(truth)
    ]
    psms = accepted(scans, engine)
    wrong = sum(
        Peptide.parse(p).sequence != truth[int(i[5:]) - 1]
        for i, p in psms.select("native_id", "peptide").rows()
    )
    assert len(psms) > len(scans) / 3
    assert wrong <= 0.015 * len(psms)


def test_rescoring_never_scores_a_match_with_a_model_that_saw_it():
    random = np.random.default_rng(0)
    matches = random.uniform(2, 3, (3000, len(m.MATCH_COLUMNS)))
    matches[:, m.ENTRY], matches[:, m.IS_DECOY] = (
        np.arange(3000),
        (np.arange(3000) > 1500) & (random.random(3000) < 0.5),
    )
    matches[:1500, m.SCORE] += 5
    arguments = np.full(3000, np.nan), np.empty((3000, 0)), np.empty((3000, 0))
    score, is_learned = rescoring.rescore(matches, *arguments)
    matches[::3, m.IS_DECOY] = np.where(np.arange(0, 3000, 3) > 1500, 1 - matches[::3, m.IS_DECOY], 0)
    relabelled, _ = rescoring.rescore(matches, *arguments)
    assert is_learned
    assert np.array_equal(score[::3], relabelled[::3])
    assert not np.array_equal(score[1::3], relabelled[1::3])


@given(st.lists(st.tuples(st.integers(0, 30), st.booleans()), max_size=60))
def test_q_values_match_their_definition(items):
    items = [*items, (30, True)]  # nothing lies above the best decoy
    score, is_decoy = map(np.array, zip(*items, strict=True))

    def rate(threshold):
        return (is_decoy[score >= threshold].sum() + 1) / max((~is_decoy[score >= threshold]).sum(), 1)

    expected = [min(1, *(rate(lower) for lower in score[score <= own])) for own in score]
    assert q_values(score.astype(float), is_decoy) == pytest.approx(expected)


def test_wrong_matches_alone_rarely_pass():
    random = np.random.default_rng(0)
    passed = [
        (q_values(random.gumbel(size=200), random.random(200) < 0.5) <= 0.01).any() for _ in range(2000)
    ]
    assert np.mean(passed) <= 0.01


def test_proteins_are_grouped_by_parsimony():
    lists = {"AAAK": "P1;P2", "CCCK": "P1;P2", "DDDK": "P3", "EEEK": "P3;P4", "FFFK": "P3;P5", "GGGK": "P5"}
    psms = pl.DataFrame(
        {"sequence": list(lists), "protein": lists.values(), "score": 9.0, "is_decoy": False, "q_value": 0.0}
    )
    assert infer_proteins(psms).select("protein_group", "is_unique").rows() == [
        ("P1;P2", True), ("P1;P2", True), ("P3", True), ("P3", True), ("P3", False), ("P5", True),
    ]  # fmt: skip


@pytest.mark.parametrize(("proteins", "decoys"), [(1, 0), (30, 0), (45, 29)])
def test_a_few_proteins_with_much_evidence_are_accepted(proteins, decoys):
    wrong = np.random.default_rng(0).normal(size=decoys)
    rows = [(f"T{n}", f"P{n % proteins}", 30.0, False, 0.001) for n in range(90)]
    rows += [(f"D{n}", f"DECOY_P{n}", score, True, 0.5) for n, score in enumerate(wrong)]
    psms = pl.DataFrame(rows, ["sequence", "protein", "score", "is_decoy", "q_value"], orient="row")
    assert (infer_proteins(psms)["protein_q_value"].head(90) < 0.01).all()


def test_command_writes_the_peptides_and_ignores_the_fastas_own_decoys(tmp_path):
    peptides = [labelled(sequence) for sequence in TRYPTIC[:150]]
    write_mgf([spectrum(peptide, number=n) for n, peptide in enumerate(peptides)], tmp_path / "run.mgf")
    entries = [(name, PROTEOME.sequence(n)) for n, name in enumerate(PROTEOME.names)]
    tables = []
    for decoys in ([], [(f"rev_{name}", sequence[::-1]) for name, sequence in entries]):
        write_fasta(Proteome.from_entries(entries + decoys), tmp_path / "p.fasta")
        arguments = (
            "search",
            tmp_path / "run.mgf",
            "--fasta",
            tmp_path / "p.fasta",
            "-o",
            tmp_path / "psms.tsv",
        )
        assert main(list(map(str, arguments))) == 0
        tables.append(pl.read_csv(tmp_path / "psms.tsv", separator="\t"))
    assert tables[0]["peptide"].to_list() == list(map(str, peptides))
    assert tables[0]["q_value"].max() <= 0.01
    assert tables[0].equals(tables[1])
