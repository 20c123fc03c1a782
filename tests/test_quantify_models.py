"""The models' fast paths against slow, obvious ones."""

import numpy as np
import pytest
from scipy import stats

from mzpilot.quant.compms import Cells, posterior, shared_parameters
from mzpilot.quant.linear import Design, Fit
from mzpilot.quant.moderation import benjamini_hochberg, variance_prior
from mzpilot.quant.noise import learn_noise


def cells_of(x, y):
    """A row a cell."""
    return Cells(*(values.sum(axis=1) for values in (np.ones_like(x), x, x * x, y, x * y, y * y)))


@pytest.mark.parametrize("count", [1, 2, 5, 60])
def test_the_quadrature_matches_a_brute_force_grid(count):
    rng, tau, delta = np.random.default_rng(count), 0.3, 0.4
    x, y = rng.random(count), rng.normal(1.5, 0.3, count)
    beta, sigma = np.linspace(-9, 11, 4001)[:, None], np.geomspace(0.01, 40, 150)
    squares = ((y - beta * (1 + delta * x)) ** 2).sum(axis=1, keepdims=True)
    prior = stats.norm.pdf(beta, 0, 10) * stats.invgamma.pdf(sigma, 2, scale=tau) * sigma
    mass = (prior * np.exp(-squares / (2 * sigma**2)) / sigma**count).sum(axis=1)
    mass, change = mass / mass.sum(), beta[:, 0] * (1 + delta)
    fit = posterior(cells_of(x[None], y[None]), tau, delta)
    assert fit.mean[0] == pytest.approx(mass @ change, abs=0.005)
    for level in (0.8, 0.95):
        ends = np.interp([(1 - level) / 2, (1 + level) / 2], mass.cumsum(), change)
        assert 2 * fit.half_width(level)[0] == pytest.approx(np.ptp(ends), rel=0.02)


def test_the_papers_shared_parameters_are_recovered():
    rng = np.random.default_rng(0)
    x, sigma = rng.random((1500, 6)), 0.25 / rng.gamma(2, size=(1500, 1))
    tau, delta, _ = shared_parameters(
        cells_of(x, rng.normal(rng.normal(0, 2, (1500, 1)) * (1 + 0.6 * x), sigma))
    )
    assert (tau, delta) == pytest.approx((0.25, 0.6), rel=0.05)


def test_the_absorbed_fit_is_weighted_least_squares():
    rng = np.random.default_rng(0)
    plex, condition = np.arange(3).repeat(4), np.array([0, 1, 1, 1, 0, 2, 2, 1, 0, 2, 2, 2])
    values, weights = rng.normal(size=(5, 12)), rng.uniform(1, 500, (5, 12))
    weights[1, 4:8] = weights[2, :8] = 0
    fit = Fit(Design(plex, condition, np.arange(12), [(2, 1)]), weights)
    matrix, contrast = np.hstack([np.eye(3)[condition], np.eye(3)[plex]]), np.array([0, -1, 1, 0, 0, 0])
    squares, df = fit.scatter(values)
    for row in (0, 1, 3):
        inverse = np.linalg.pinv(matrix.T * weights[row] @ matrix, rcond=1e-10)
        effects = inverse @ matrix.T @ (weights[row] * values[row])
        assert fit.changes(values)[row, 0] == pytest.approx(contrast @ effects, rel=1e-4)
        assert fit.variance()[row, 0] == pytest.approx(contrast @ inverse @ contrast, rel=1e-4)
        assert squares[row] == pytest.approx(weights[row] @ (values[row] - matrix @ effects) ** 2, rel=1e-4)
    assert list(df[:2]) == [7, 4] and np.isnan(fit.variance()[2, 0])


def test_noise_follows_ion_counts():
    rng = np.random.default_rng(0)
    signal = np.geomspace(5, 5000, 20_000)
    noise = learn_noise(signal, rng.normal(0, np.sqrt(0.3 / signal + 0.03**2)) ** 2)
    at = np.array([10.0, 100, 3000])
    assert noise.of_scan(at) + noise.peptide == pytest.approx(0.3 / at + 0.03**2, rel=0.15)


def test_the_variance_prior_is_recovered():
    rng, df = np.random.default_rng(0), np.full(6000, 5.0)
    prior, prior_df = variance_prior(rng.random(6000), 0.04 * rng.f(5, 8, 6000), df)
    assert (np.median(prior), prior_df) == pytest.approx((0.04, 8), rel=0.15)


def test_q_values_are_those_of_scipy():
    p_value = np.random.default_rng(0).random(200) ** 3
    assert benjamini_hochberg(p_value) == pytest.approx(stats.false_discovery_control(p_value))
