"""The peptide models' features, files, losses and marks."""

import itertools
import re

import msgspec
import numpy as np
import onnx
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mzpilot.chemistry.masses import STANDARD_RESIDUES
from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.models import esp, evaluation, features
from mzpilot.models.card import Source
from mzpilot.models.charge import ChargeModel
from mzpilot.models.coverage import alkylated_pattern
from mzpilot.models.encoding import CODE_BY_LETTER, NOTHING, Encoded
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.measurements import Candidates, Measured, ResponseSet, combine_runs
from mzpilot.models.motifs import MOTIFS, WINDOW, motif_features
from mzpilot.models.response import alkylated, locate, tryptic_candidates
from mzpilot.models.retention import RetentionModel, match_scale
from mzpilot.models.runtime import SHIPPED, ModelFile
from mzpilot.models.sealing import seal
from mzpilot.models.surroundings import surroundings
from mzpilot.models.training import esp_forest, examples, fit, network
from mzpilot.models.training.export import network_layers
from mzpilot.simulation.proteome import generate_proteome
from mzpilot.workflows.training.lab_models import MODELS

# Biognosys's standards, with their defining values (Escher et al. 2012).
IRT = {
    "LGGNEQVTR": -24.92, "GAGSSEPVTGLDAK": 0.0, "VEATFGVDESNAK": 12.39, "YILAGVENSK": 19.79,
    "TPVISGGPYEYR": 28.71, "TPVITGAPYEYR": 33.38, "DGLDAASYYAPVR": 42.26, "ADVTPADFSEWSK": 54.62,
    "GTFIIDPGGVIR": 70.52, "GTFIIDPAAVIR": 87.23, "LFLQFGAQGSPFLK": 100.0,
}  # fmt: skip
SEQUENCES = st.text(STANDARD_RESIDUES + "UO", min_size=1, max_size=45)
RESPONSE, FRAGMENTS, RETENTION, CHARGE = (model.load() for model in MODELS.values())


def parsed(*texts):
    return [Peptide.parse(text) for text in texts]


def response_set(chains, intensities):
    proteome = Proteome.from_entries((f"P{at}", chain) for at, chain in enumerate(chains))
    table = pl.DataFrame({"peptide": list(intensities), "intensity": list(map(float, intensities.values()))})
    return ResponseSet.match(Measured(Source("test"), table), Candidates(proteome))


def test_retention_of_the_irt_standards():
    error = RETENTION.predict(parsed(*IRT)) - list(IRT.values())
    assert np.median(np.abs(error)) < 5
    plain, oxidised = RETENTION.predict(parsed("AMEFLDSVK", "AM[Oxidation]EFLDSVK"))
    assert oxidised < plain - 8


def test_basic_residues_raise_the_charge():
    peptides = parsed("LVNELTEFAK", "HLVDEPQNHLIKQHGEELK")
    assert CHARGE.predict(peptides).tolist() == [2, 3]
    assert CHARGE.probabilities(peptides).sum(axis=1) == pytest.approx(1)
    with pytest.raises(UserError, match="highest charge"):
        CHARGE.predict(peptides, 9)


def test_the_bond_before_proline_breaks_most():
    ions = FRAGMENTS.predict(parsed("GTFIIDPGGVIR", "PEPTIDEK"), [2, 1])
    first, strongest = ions.peptide == 0, ions.intensity[ions.peptide == 0].argmax()
    assert (ions.ion_type[strongest], ions.ordinal[strongest], ions.intensity[strongest]) == ("y", 6, 1)
    assert first.sum() == 4 * 11
    assert set(ions.fragment_charge[~first]) == {1}


def test_a_heavy_label_changes_no_prediction():
    pair = parsed("LVNELTEFAK", "LVNELTEFAK[Label:13C(6)15N(2)]")
    assert np.ptp(RETENTION.predict(pair)) < 1e-3
    light, heavy = FRAGMENTS.predict(pair, [2, 2]).intensity.reshape(2, -1)
    assert light == pytest.approx(heavy, abs=1e-5)
    assert RETENTION.flags(pair) == ["", ""]


@settings(max_examples=20)
@given(st.lists(SEQUENCES, min_size=2, max_size=4))
def test_no_prediction_depends_on_the_other_peptides(sequences):
    together, alone = parsed(*sequences), parsed(sequences[-1])
    assert RETENTION.predict(together)[-1] == pytest.approx(RETENTION.predict(alone)[0], abs=0.01)
    assert CHARGE.probabilities(together)[-1] == pytest.approx(CHARGE.probabilities(alone)[0], abs=1e-4)
    ions = FRAGMENTS.predict(together, [3] * len(together))
    last = ions.intensity[ions.peptide == len(together) - 1]
    assert last == pytest.approx(FRAGMENTS.predict(alone, [3]).intensity, abs=1e-3)


def test_no_response_depends_on_other_proteins_or_on_order():
    proteome = generate_proteome(6, seed=1)
    peptides = tryptic_candidates(proteome)
    scores = RESPONSE.score(proteome, peptides)
    for protein in range(len(proteome)):
        one = Proteome.from_entries([("alone", proteome.sequence(protein))])
        alone = RESPONSE.score(one, tryptic_candidates(one))
        assert alone == pytest.approx(scores[peptides.protein == protein], abs=1e-4)
    some = np.random.default_rng(0).permutation(len(peptides))[:20]
    assert RESPONSE.score(proteome, peptides.take(some)) == pytest.approx(scores[some], abs=1e-4)


def test_surroundings_against_counting():
    chain = "MLLLLLLLLLLLLLLLLAAK" + "DEGSTNQDEK" * 7 + "ACCDEFGHIK" + "SPCSPASPAR" * 2
    proteome = Proteome.from_entries([("before", "CCCCCCCCCCK" * 3), ("protein", chain)])
    peptides = tryptic_candidates(proteome)
    row = peptides.sequences(proteome.residues).index("ACCDEFGHIK")
    blocks = surroundings(locate(proteome, peptides))

    def cysteine_excess(text):
        return (text.count("C") - 0.02 * len(text)) / (len(text) + 5) / (0.02 * 0.98) ** 0.5

    nearby = cysteine_excess(chain[40:90]) + cysteine_excess(chain[100:])
    assert blocks["make-up nearby"][row, 0] == pytest.approx(2 * nearby)
    assert blocks["make-up of protein"][row, 0] == pytest.approx(4 * cysteine_excess(chain))
    before, within, after, leader, _ = blocks["oily stretches"][row]
    assert leader == pytest.approx(4 - 1.2)
    assert max(before, within, after) < 0


def test_nothing_to_predict():
    assert len(RETENTION.predict([])) == len(CHARGE.predict([])) == len(FRAGMENTS.predict([], [])) == 0


@pytest.mark.parametrize(
    ("text", "charge", "reason"),
    [
        ("LVNELC[Carbamidomethyl]EM[Oxidation]AK", 2, ""),
        ("LVNELS[Phospho]EFAK", 2, "not trained on S[Phospho]"),
        ("[TMT6plex]-LVNELTEFAR", 2, "not trained on n-term[TMT6plex]"),
        ("LVNELCEFAK", 2, "not trained on unmodified C"),
        ("LVNELTEFAK", 9, "not trained on charge 9"),
        ("LVNELTEFAW", 2, "not trained on peptides that end in W"),
        ("A" * 70 + "K", 2, "length outside"),
    ],
)
def test_what_a_model_does_not_know_is_flagged(text, charge, reason):
    [flag] = FRAGMENTS.flags(parsed(text), [charge])
    assert flag.startswith(reason) and bool(flag) == bool(reason)


@given(SEQUENCES)
def test_the_quick_check_of_coverage_agrees_with_the_flags(sequence):
    for model in (RESPONSE, FRAGMENTS):
        is_inside = bool(re.match(alkylated_pattern(model.coverage), sequence))
        assert is_inside == (model.flags(alkylated([sequence])) == [""])


@pytest.mark.parametrize("model", [RESPONSE, FRAGMENTS, RETENTION, CHARGE], ids=MODELS)
def test_shipped_files_agree_with_scikit_learn_and_credit_their_data(model):
    rows = np.random.default_rng(0).normal(0, 0.3, (50, model.card.features.width)).astype(np.float32)
    members = [network.as_network(layers).predict(rows) for layers in network_layers(model.file)]
    assert len(members) > 1
    assert np.abs(model.file.run(rows) - np.mean(members, axis=0).reshape(50, -1)).max() < 1e-4
    assert all("github.com" in source.origin for source in model.card.sources)


def test_shipped_files_are_small():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 20e6


@given(st.integers(0, len(CHARGE.file.content) - 1), st.integers(1, 255))
def test_any_damage_is_refused(place, change):
    content = CHARGE.file.content
    for damaged in (
        content[:place],
        content[:place] + bytes([content[place] ^ change]) + content[place + 1 :],
    ):
        with pytest.raises(UserError, match=r"damaged|cut short"):
            ModelFile(damaged, "model")


def test_a_file_of_another_kind_or_for_other_features_is_refused(tmp_path):
    with pytest.raises(UserError, match="is a charge model, but a retention model"):
        RetentionModel.load(SHIPPED / "charge.onnx")
    with pytest.raises(UserError, match="Cannot open"):
        FragmentModel.load(tmp_path / "absent.onnx")
    older = msgspec.structs.replace(
        CHARGE.card, features=msgspec.structs.replace(CHARGE.card.features, version=0)
    )
    (tmp_path / "older.onnx").write_bytes(seal(onnx.load_from_string(CHARGE.file.content), older))
    with pytest.raises(UserError, match="other features"):
        ChargeModel.load(tmp_path / "older.onnx")


def cross_entropy(logits, targets):
    known = ~np.isnan(targets)
    return -(targets[known] * (logits[known] - np.log(np.exp(logits[known]).sum()))).sum()


@pytest.mark.parametrize("is_shared", [False, True])
def test_ranking_gradients_against_finite_differences(is_shared):
    rng = np.random.default_rng(0)
    outputs, targets = rng.normal(size=(7, 2 + is_shared)), rng.random((7, 2))
    targets[1, 0] = targets[3:, 1] = np.nan

    def loss(at):
        groups = slice(0, 3), slice(3, 7)
        if not is_shared:
            return sum(cross_entropy(at[rows], targets[rows]) for rows in groups)
        cells = [(groups[0], 0), (groups[0], 1), (groups[1], 0)]
        return sum(cross_entropy(at[rows, each] + at[rows, 2], targets[rows, each]) for rows, each in cells)

    steps = np.eye(outputs.size).reshape(-1, *outputs.shape) * 1e-6
    slopes = [(loss(outputs + step) - loss(outputs)) / 1e-6 for step in steps]
    gradient = network.shared_ranking_gradient if is_shared else network.ranking_gradient
    assert gradient(outputs, targets, np.array([3, 4])).ravel() == pytest.approx(slopes, abs=1e-4)


def test_ctrl_c_ends_training_although_scikit_learn_swallows_it(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("sklearn.neural_network._multilayer_perceptron.gen_batches", interrupt)
    rows, each = np.ones((8, 2), np.float32), np.ones(8, np.intp)
    data = network.Examples(rows, rows[:, :1], each, each - 1, np.eye(1, dtype=np.float32))
    with pytest.raises(KeyboardInterrupt):
        network.fit_networks(data, network.robust_gradient, network.Recipe((4,), 1, 1), 0)


def test_what_a_search_could_not_find_is_not_learned():
    proteome = generate_proteome(40, seed=2)
    sequences = tryptic_candidates(proteome).sequences(proteome.residues)
    found = {each: 1 for each in sequences[::2] if len(each) >= 8 and "C" not in each}
    data = response_set(map(proteome.sequence, range(40)), found)
    kept = examples.searchable(data).table["sequence"]
    assert set(kept) == {
        each for each in data.table["sequence"] if 8 <= len(each) <= max(map(len, found))
    } - {each for each in sequences if "C" in each}


def test_held_out_proteins_take_their_relatives_along():
    chains = ["AAAAAAGGGKDDDDDEEEEK", "AAAAAAGGGKFFFFFFFFR", "HHHHHHHKWWWWWWRYYYYK"]
    chains[0] += "YYYYK"  # shared by chance
    data = response_set(chains, {"DDDDDEEEEK": 1, "FFFFFFFFR": 1, "WWWWWWR": 1})
    assert set(data.apart_from([data.where(pl.col("protein") == 0)]).protein_names) == {"P2"}


def test_missed_cuts_are_shares_of_the_signal():
    data = response_set(["AAAAAAAKDDKPDDDRGGGG"], {"AAAAAAAK": 3, "AAAAAAAKDDKPDDDR": 1})
    assert sorted(examples.missed_shares([data]).rows()) == [("AAAAAAAK", 0, 0.25), ("DDKPDDDR", 1, 0)]


def test_runs_are_scaled_to_a_common_median():
    rows = [("a", "AK", 1.0), ("a", "MK", 1.0), ("a", "M[+16]K", 1.0), ("a", "GK", 3.0)]
    rows += [("b", "AK", 10.0), ("b", "MK", 20.0), ("b", "GK", 30.0)]
    table = combine_runs(pl.DataFrame(rows, ["run", "peptide", "intensity"], orient="row"))
    assert dict(table.select("peptide", "intensity").rows()) == {"AK": 5.5, "MK": 11, "GK": 16.5}


def test_esp_labels_follow_the_paper():
    inner = [letter * 9 + "K" for letter in "ADEFGHNQSTV"]
    levels = dict(zip(inner[:7], np.exp([1, 4, 5, 6, 7, 8, 9]), strict=True))
    levels[inner[7] + inner[8]] = np.exp(7)
    data = response_set(["MYYYYYYYK" + "".join(inner) + "WWWWWWW"], levels)
    labels = dict(esp_forest.esp_labels(data).select("sequence", "is_high").rows())
    # Left out: z between -1 and 0, the protein's ends, and the halves of the missed cleavage.
    high = [*inner[3:7], inner[7] + inner[8]]
    assert labels == dict.fromkeys(high, True) | dict.fromkeys([inner[0], *inner[9:]], False)


def test_esp_properties():
    peptides = parsed("DEEDAK", "AVLRHR", "GGAGGA")
    table = features.matrix(esp.esp_blocks(Encoded.from_peptides(peptides)))
    column = dict(zip((name.split()[0] for name in esp.property_names()), table.T, strict=True))
    assert table.shape[1] >= 550
    assert column["mass"] == pytest.approx([peptide.mass for peptide in peptides])
    assert column["isoelectric"][0] < 4.2 and column["isoelectric"][1] > 11.5
    assert column["KYTJ820101"][2] == pytest.approx((4 * -0.4 + 2 * 1.8) / 6)


def test_gas_phase_basicity_against_openms():
    openms = pytest.importorskip("pyopenms")
    sequences = ["PEPTIDEK", "AVLRHR", "GGAGGA", "AWQNMSTYK"]  # OpenMS skips the first side chain
    theirs = [openms.AAIndex.calculateGB(openms.AASequence.fromString(each), 500.0) for each in sequences]
    ours = esp.gas_phase_basicity(Encoded.from_peptides(parsed(*sequences)))
    assert ours == pytest.approx(np.log(2) * np.array(theirs), abs=0.01)  # OpenMS takes the log to base 2


def test_the_balanced_forest_finds_a_rare_class_and_its_property():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(600, 100)).astype(np.float32)
    is_high = inputs[:, 7] + rng.normal(0, 0.7, 600) > 1.5
    _, votes, importance = esp_forest.balanced_forest(inputs, is_high, 30, seed=0)
    assert importance.argmax() == 7
    assert np.mean(votes[is_high] > 0.5) > 0.7
    low, high = esp_forest.no_call_region(votes, is_high)
    assert np.mean(votes[is_high] <= low) <= 0.1 and 0.03 < np.mean(votes[~is_high] >= high) <= 0.1


def test_picks_and_chance_against_enumeration():
    table = pl.DataFrame({"protein": [0] * 9, "intensity": np.arange(9.0)})
    picks = evaluation.correct_picks(table, np.array([9, 8, 0, 0, 0, 0, 7, 6, 5]))
    assert picks["hits"].to_list() == [3]
    hits = np.array([len(set(some) & {4, 5, 6, 7, 8}) for some in itertools.combinations(range(9), 5)])
    chance = evaluation.random_scores(picks)
    assert (chance["Ts"], chance["PS>=2 %"]) == pytest.approx((hits.mean(), 100 * np.mean(hits >= 2)))
    assert evaluation.permutation_p(picks) == pytest.approx(np.mean(hits >= 3), abs=0.02)


def test_auc_against_scikit_learn():
    from sklearn.metrics import roc_auc_score

    rng = np.random.default_rng(0)
    is_high = rng.random(200) < 0.3
    scores = rng.integers(5, size=200) + is_high
    assert evaluation.roc(is_high, scores)[1] == pytest.approx(roc_auc_score(is_high, scores))


def test_fragment_marks_count_the_top_three():
    def ions(intensities):
        table = pl.DataFrame({"ordinal": range(2, 2 + len(intensities)), "intensity": intensities})
        return table.with_columns(peptide=pl.lit("P"), charge=2, ion_type=pl.lit("y"), fragment_charge=1)

    marks = evaluation.fragment_marks(ions([9.0, 5, 4, 3, 1, 0]), ions([9.0, 5, 1, 3, 2, 4]))
    assert marks.scores["top three in first three %"] == pytest.approx(200 / 3)
    assert marks.scores["top three in first six %"] == 100


def test_scales_are_matched_along_a_bent_gradient():
    irt = np.linspace(0, 100, 1000)
    minutes = 5 + irt**1.5 / 20
    assert np.abs(match_scale(minutes, minutes, irt) - irt)[30:-30].max() < 1


def test_shipped_models_meet_their_targets_on_real_spectra(data):
    from mzpilot.workflows.training.public_data import PublicData
    from mzpilot.workflows.training.rebuild import fragment_test_side, mark_fragments

    test = fragment_test_side(PublicData(data).fragments("rpe1_dda_hcd"))
    assert mark_fragments(FRAGMENTS, test).scores["top three in first three %"] >= 76


@settings(max_examples=20)
@given(st.lists(SEQUENCES, min_size=1, max_size=4))
def test_motifs_against_sliding_a_window_by_hand(sequences):
    motifs = np.array(RESPONSE.card.motifs, np.float32)
    weights = motifs[:-1].reshape(WINDOW, NOTHING + 1, MOTIFS)
    found = motif_features(Encoded.from_sequences(sequences), motifs)
    for sequence, row in zip(sequences, found, strict=True):
        codes = CODE_BY_LETTER[list(f"---{sequence}---".encode())]
        matches = [weights[range(WINDOW), codes[at : at + WINDOW]].sum(axis=0) for at in range(len(sequence))]
        assert row == pytest.approx(np.maximum(matches, 0).sum(axis=0) - motifs[-1], abs=1e-4)


def test_the_gradient_for_inputs_against_finite_differences():
    rng = np.random.default_rng(0)
    learner = network.Learner(network.random_layers([5, 6, 4, 2], rng), network.Recipe((6, 4), 1, 1), 1)
    inputs, slopes = rng.normal(size=(1, 5)), rng.normal(size=(1, 2))
    moved = learner.activations(inputs + 1e-6 * np.eye(5))[-1] - learner.activations(inputs)[-1]
    found = learner.input_gradient(learner.activations(inputs), slopes, slice(2, None))
    assert found[0] == pytest.approx(moved[2:] @ slopes[0] / 1e-6, abs=1e-4)
    assert np.abs(found).min() > 1e-3


def test_training_from_nothing_finds_a_pattern_that_only_motifs_can_see():
    rng = np.random.default_rng(0)

    def peptide(has_pattern):
        """Both kinds have the same residues and ends. Only the spacing of Q and T differs."""
        filler = ["".join(rng.choice(list("AEGLSV"), size)) for size in (6, 3, 6)]
        middle = f"QAT{filler[1]}" if has_pattern else f"QA{filler[1]}T"
        return f"{filler[0]}{middle}{filler[2]}K"

    is_strong = rng.random((300, 8)) < 0.5
    chains = [[peptide(each) for each in row] for row in is_strong]
    levels = dict(zip(itertools.chain(*chains), np.where(is_strong.ravel(), 100, 1), strict=True))
    data = response_set(map("".join, chains), levels)
    is_trained = pl.col("protein") < 250
    training = fit.Training(recipe=network.Recipe((32,), members=1, epochs=20, batch_rows=128, rate=0.01))
    model, test = fit.fit_response([data.where(is_trained)], training), data.where(~is_trained)
    is_high = test.table["intensity"].to_numpy() > 1
    assert evaluation.roc(is_high, model.score(test.proteome, test.peptides))[1] > 0.97


def test_a_listing_gives_its_worth_to_the_listed_peptides_of_well_covered_proteins():
    chains = ["AAAAAAAAKDDDDDDDK", "EEEEEEEKFFFFFFFKGGGGGGGGGGK", "HHHHHHHKLLLLLLLK"]
    measured = response_set(chains, {"AAAAAAAAK": 5, "DDDDDDDK": 0.01})
    listed = response_set(chains, {"EEEEEEEK": 1, "FFFFFFFK": 1, "HHHHHHHK": 1})
    made, sequences = examples.response_examples([measured], [examples.Listing(listed, 0.25, 2, 3.0)])
    assert sequences.str.head(1).to_list() == list("ADEFG")
    expected = [[1, np.nan], [0.3, np.nan], [np.nan, 0.25], [np.nan, 0.25], [np.nan, 0]]
    assert made.targets[:, 2:] == pytest.approx(np.array(expected), nan_ok=True)
    assert made.blend.ravel().tolist() == [0, 0, 0.25, 0.75, 1]
