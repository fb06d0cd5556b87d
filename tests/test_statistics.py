import numpy as np
import pytest
from scipy import integrate, stats

from jaxem.match.extremes import GEV, false_positive_threshold, fit_gev, gev_threshold
from jaxem.match.pvalue import (
    Gaussian,
    benjamini_hochberg,
    fit_gaussian,
    neg_log_p_value,
    neg_log_tail,
    quantile_normalise,
)
from jaxem.match.roc import roc_curve


def correlated(rng, correlation, count):
    return rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], count)


def test_quantiles_are_normal_and_ties_are_equal():
    expected = stats.norm.ppf([0.9, 0.4, 0.1, 0.4, 0.7])
    np.testing.assert_allclose(quantile_normalise(np.array([90.0, 2, -1, 2, 3])), expected)


@pytest.mark.parametrize("least", [0.0, 0.5])
@pytest.mark.parametrize("correlation", [-0.5, 0.0, 0.5, 0.9])
def test_p_value_agrees_with_monte_carlo(rng, correlation, least):
    draws = correlated(rng, correlation, 400_000) * [1.2, 0.8]
    points = np.array([[0.6, 0.7], [1, 1], [2, 1.5]])
    precision = np.linalg.inv(np.cov(draws.T))
    distance, limits = (np.sum(x @ precision * x, axis=1) for x in (draws, points))
    counts = np.sum((draws > least).all(axis=1) & (distance > limits[:, None]), axis=1)
    expected = len(draws) * np.exp(-neg_log_tail(points, fit_gaussian(draws), least))
    assert np.all(np.abs(counts - expected) < 4 * np.sqrt(expected))


@pytest.mark.parametrize("x", [0.51, 2.5, 9.0])
def test_p_value_above_a_half_is_the_integral_far_into_the_tail(x):
    d2, gamma = 2 * x**2 / 1.5, np.arccos(-0.5)
    ratio, _ = integrate.quad(
        lambda t: np.exp(min(0, d2 - 0.25 / np.sin(t) ** 2) / 2), 0, gamma / 2
    )
    found = neg_log_tail(np.array([[x, x], [x, 0.5]]), Gaussian(np.ones(2), 0.5), 0.5)
    np.testing.assert_allclose(found, [d2 / 2 - np.log(ratio / np.pi), 0], atol=1e-4)


def test_p_values_of_noise_are_uniform_whatever_the_scale_of_the_scores(rng):
    z, snr = correlated(rng, 0.6, 50_000).T
    p = np.exp(-neg_log_p_value(np.exp(z), 7 + snr**3))
    for level in (0.01, 0.1, 0.3):
        assert np.mean(p < level) == pytest.approx(level, rel=0.1)


@pytest.mark.parametrize("least", [0.0, 0.5])
@pytest.mark.parametrize("slope", [-1, 0, 1])
@pytest.mark.parametrize("count", [0, 1, 2, 50])
def test_p_values_are_finite_for_few_or_perfectly_correlated_candidates(count, slope, least):
    scores = np.arange(count, dtype=np.float32)
    found = neg_log_p_value(scores, slope * scores, least)
    assert found.shape == (count,)
    assert np.isfinite(found).all()
    assert np.all(np.diff(found, prepend=0) >= 0)
    assert found.any() == (slope == 1 and count > 1)


def test_benjamini_hochberg_agrees_with_scipy(rng):
    p = np.round(rng.random(200) ** 3, 3)
    np.testing.assert_allclose(benjamini_hochberg(p), stats.false_discovery_control(p))


def test_thresholds_are_the_papers():
    assert false_positive_threshold(5760 * 4092 * 1_584_000 * 13) == pytest.approx(7.85, abs=0.005)
    assert 1e9 * stats.norm.sf(false_positive_threshold(1e9, 0.1)) == pytest.approx(0.1)
    expected = 6.31 - 0.16 / 0.023 * ((-np.log1p(-1e-6)) ** 0.023 - 1)
    assert gev_threshold(GEV(0.023, 6.31, 0.16), 1e-6) == pytest.approx(expected)


@pytest.mark.parametrize("shape", [-0.05, 0.025, 0.15])
@pytest.mark.parametrize("kept", [0.9, 0.9999])
def test_gev_fit_sees_past_the_cut_and_the_targets(rng, shape, kept):
    truth = stats.genextreme(shape, 6.3, 0.16)
    scores = np.append(truth.rvs(300_000, rng), np.full(3000, 12.0))
    fit = fit_gev(scores, truth.ppf(kept))
    np.testing.assert_allclose(fit, [shape, 6.3, 0.16], atol=0.01)
    assert gev_threshold(fit, 1e-4) == pytest.approx(truth.isf(1e-4), abs=0.08)


def test_roc_area_is_the_mann_whitney_statistic_with_ties(rng):
    is_target = rng.random(300) < 0.3
    scores = np.round(rng.standard_normal(300) + is_target)
    false, true, thresholds = roc_curve(scores, is_target)
    pairs = stats.mannwhitneyu(scores[is_target], scores[~is_target]).statistic
    assert np.trapezoid(true, false) == pairs
    np.testing.assert_array_equal(true, np.sum(scores[is_target] >= thresholds[:, None], axis=1))
    assert roc_curve(np.zeros(0), np.zeros(0, bool)).true_positives.tolist() == [0]


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (quantile_normalise, [np.array([1, np.nan])], "NaN"),
        (neg_log_p_value, [np.ones(3), np.ones(3), -1.0], "0 or more"),
        (benjamini_hochberg, [np.array([8.0])], "exp"),
        (false_positive_threshold, [100.0, 0.0], "above 0"),
        (fit_gev, [np.arange(100.0), 3.0], "higher limit"),
        (gev_threshold, [GEV(0, 6, 1), 2.0], "between 0 and 1"),
        (roc_curve, [np.ones(3), np.ones(2, bool)], "one label"),
    ],
)
def test_bad_input_is_refused(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
