"""The fast fits, the search and the statistics, each against a slow or outside version."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from mzpilot.models.panel import metrics, search
from mzpilot.models.panel.levels import median
from mzpilot.models.panel.logistic import CrossValidator, fit
from mzpilot.models.panel.options import Options
from mzpilot.models.panel.search import Runner, draw_panels, search_panels
from mzpilot.models.panel.selection import l1_of_size, remove_stepwise
from mzpilot.models.panel.splits import Outcomes


def example(samples=61, proteins=12, effect=1.0, seed=0):
    rng = np.random.default_rng(seed)
    is_case = np.arange(samples) % 5 < 2
    values = rng.standard_t(3, (samples, proteins))
    values[:, :3] += effect * is_case[:, None]
    return (values - values.mean(0)) / values.std(0), is_case


def exact(values, is_case, ridge, weights=None):
    model = LogisticRegression(C=1 / ridge, solver="newton-cholesky", tol=1e-12, max_iter=200)
    model.fit(values, is_case, weights)
    return np.append(model.intercept_, model.coef_)


@pytest.mark.parametrize(("effect", "ridge"), [(1, 1.0), (1, 0.001), (30, 1.0), (30, 0.001)])
def test_the_searchs_fits_and_scores_are_scikit_learns_even_for_separable_data(effect, ridge):
    (values, is_case), rng = example(effect=effect), np.random.default_rng(1)
    is_held, panels = Outcomes.of(is_case).monte_carlo(3, rng), draw_panels(19, 5, 12, rng)
    scores = CrossValidator.of(values, is_case, is_held, ridge).score(panels, keep_fits=True)
    assert scores.unconverged == 0
    for at in (0, 7, 15, 16, 18):
        columns = values[:, panels[at]]
        fits = np.array([exact(columns[~held], is_case[~held], ridge) for held in is_held])
        assert scores.coefficients[at] == pytest.approx(fits, abs=0.01)
        logits = fits[:, 1:] @ columns.T
        areas = [
            metrics.auc(row[held], is_case[held], 0.9) for row, held in zip(logits, is_held, strict=True)
        ]
        assert scores.partial_auc[at] == pytest.approx(np.mean(areas), abs=1e-6)
        assert metrics.mean_partial_auc(logits, is_case, is_held) == pytest.approx(np.mean(areas))


def test_a_resampled_row_counts_as_often_as_it_is_drawn():
    values, is_case = example()
    times = Outcomes.of(is_case).bootstrap(17, np.random.default_rng(0))
    fits = fit(values, is_case, 0.5, times)
    for at in (0, 16):
        assert fits[at] == pytest.approx(exact(values, is_case, 0.5, times[at]), abs=1e-3)


def test_random_panels_are_uniform_sets():
    counts = Counter(map(tuple, draw_panels(20_000, 3, 6, np.random.default_rng(0)).tolist()))
    assert len(counts) == 20 and all(len(set(panel)) == 3 for panel in counts)
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


SEARCH = Options(panels=3 * search.CHUNK, panel_size=4, splits=4, top=20)


def test_a_search_is_the_same_on_more_threads_and_after_an_interruption(tmp_path, monkeypatch):
    values, is_case = example(proteins=30, effect=2.5)
    outcomes, advances = Outcomes.of(is_case), []
    whole = search_panels(values, outcomes, SEARCH, Runner(1))
    assert whole.cooperative_scores[:3].mean() > 2
    assert whole.cooperative_scores.mean() == pytest.approx(1)
    assert whole.p_values()[0] == pytest.approx(stats.binom.sf(whole.frequencies[0] - 1, 20, 4 / 30))

    def interrupt(panels):
        if panels:
            raise KeyboardInterrupt

    monkeypatch.setattr(search, "_SAVE_EVERY_S", -1)
    with pytest.raises(KeyboardInterrupt):
        search_panels(values, outcomes, SEARCH, Runner(1, tmp_path, interrupt))
    resumed = search_panels(values, outcomes, SEARCH, Runner(2, tmp_path, advances.append))
    assert advances == [search.CHUNK] * 3  # what was done already, and then only two chunks
    assert resumed.panels.tolist() == whole.panels.tolist()
    assert resumed.partial_auc.tolist() == whole.partial_auc.tolist()
    other = search_panels(values, outcomes, replace(SEARCH, seed=1), Runner(1, tmp_path))
    assert other.panels.tolist() != whole.panels.tolist()


def test_stepwise_removal_drops_noise_first_and_l1_meets_a_size():
    values, is_case = example(200, 8, effect=2)
    is_held = Outcomes.of(is_case).monte_carlo(50, np.random.default_rng(0))
    steps = remove_stepwise(values, is_case, np.arange(8), is_held, 1.0)
    assert [len(step.columns) for step in steps] == list(range(8, 0, -1))
    assert steps[-3].columns == (0, 1, 2)
    assert l1_of_size(values, is_case, 3).columns.tolist() == [0, 1, 2]


@given(st.lists(st.tuples(st.integers(1, 3), st.booleans()), max_size=20))
def test_a_subjects_injections_are_never_parted(more):
    subjects = [(2, True)] * 5 + [(1, False)] * 5 + more
    rows = [(name, case) for name, (count, case) in enumerate(subjects) for _ in range(count)]
    outcomes, rng = (
        Outcomes.of([case for _, case in rows], [name for name, _ in rows]),
        np.random.default_rng(0),
    )
    splits, folds = outcomes.monte_carlo(5, rng), outcomes.folds(5, rng)
    firsts = np.unique(outcomes.subjects, return_index=True)[1][outcomes.subjects]
    for lines in (splits, folds, outcomes.bootstrap(5, rng)):
        assert (lines == lines[:, firsts]).all()
    assert (folds.sum(axis=0) == 1).all()
    assert all(len(set(outcomes.is_case[held])) == 2 for held in (*splits, *folds))


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), max_size=30))
def test_auc_and_partial_auc_are_scikit_learns_with_ties(pairs):
    scores, is_case = map(np.array, zip(*pairs, (3, True), (2, False), strict=True))
    assert metrics.auc(scores, is_case) == pytest.approx(roc_auc_score(is_case, scores))
    mcclish = roc_auc_score(~is_case, -scores, max_fpr=0.1)
    assert metrics.auc(scores, is_case, 0.9) == pytest.approx(0.005 + (2 * mcclish - 1) * 0.095)


def test_the_median_skips_gaps():
    values = np.array([[1, np.nan, 3, np.nan], [4, 2, np.nan, np.nan], [2, 8, np.nan, np.nan]])
    assert median(values) == pytest.approx([2, 5, 3, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("prevalence", "sensitivity", "specificity", "published"),
    [(0.15, 0.82, 0.66, (95, 30)), (0.2, 0.83, 0.29, (87, 23)), (0.25, 1.0, 0.28, (100, 32))],
)
def test_the_papers_predictive_values_follow(prevalence, sensitivity, specificity, published):
    assert tuple((100 * metrics.predictive_values(sensitivity, specificity, prevalence)).round()) == published


def test_the_reference_value_is_the_highest_with_the_npv_or_else_gives_90_percent_sensitivity():
    scores = np.arange(20) / 20
    is_case = np.isin(np.arange(20), [6, 10, 12, 13, 14, 15, 16, 17, 18, 19])
    assert metrics.reference_value(scores, is_case, 0.89, 0.5) == (pytest.approx(0.475), True)
    assert metrics.reference_value(scores, is_case, 0.99, 0.5) == (pytest.approx(0.275), True)
    is_case[[0, 6]] = True, False
    assert metrics.reference_value(scores, is_case, 0.99, 0.5) == (pytest.approx(0.475), False)


def test_bca_and_correlation_intervals_are_scipys():
    values = np.random.default_rng(0).lognormal(size=(2, 40))
    theirs = stats.bootstrap(values[:1], np.mean, n_resamples=4000, method="BCa")
    left_out = (values[0].sum() - values[0]) / 39
    ours = metrics.bca_intervals(
        values[:1].mean(1), theirs.bootstrap_distribution[:, None], left_out[:, None]
    )
    assert ours[0] == pytest.approx(theirs.confidence_interval, abs=1e-3)
    pearson = stats.pearsonr(*values)
    assert metrics.correlation(*values) == pytest.approx((pearson.statistic, *pearson.confidence_interval()))


def test_a_perfect_sensitivity_has_an_interval_that_replicates_do_not_narrow():
    is_case = np.arange(20) < 10
    once = metrics.performance(is_case * 1.0, is_case, Outcomes.of(is_case), 0.15)
    thrice = np.repeat(is_case, 3)
    again = metrics.performance(thrice * 1.0, thrice, Outcomes.of(thrice, np.arange(60) // 3), 0.15)
    assert (
        once.sensitivity
        == again.sensitivity
        == pytest.approx((1, stats.beta.ppf(0.025, 10.5, 0.5), 1), abs=0.01)
    )
