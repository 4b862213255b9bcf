"""Predictive distributions against closed forms."""

import numpy as np
import pytest
from scipy import special, stats

import gridbayes as gb
from gridbayes.numerics.roots import first_reaching

RATE = "y ~ Binomial(n, p)\np ~ Beta(1, 1)"
LINE = "y ~ Normal(a + b * (x - mean(x)), s)\na ~ Flat()\nb ~ Flat()\ns ~ HalfFlat()"


def assert_predicts(predictions, exact, cut):
    def close(figure, expected, tolerance):
        assert (abs(figure - expected) <= tolerance + 1e-12).all()

    close(predictions.mean, exact.mean(), 1e-3 * exact.std())
    close(predictions.sd, exact.std(), 1e-3 * exact.std())
    for level in (0.001, 0.05, 0.51, 0.95):
        close(predictions.quantile(level), exact.ppf(level), 3e-3 * exact.std())
    close(predictions.prob(f"y > {cut}"), exact.sf(cut), 1e-3)
    close((predictions.sample(5000, seed=1) > cut).mean(axis=0), exact.sf(cut), 0.025)


def test_beta_binomial():
    n, post = np.array([1, 10, 70]), gb.fit(RATE, {"n": [9], "y": [6]})
    assert_predicts(post.predict({"n": n}), stats.betabinom(n, 7, 4), 5)
    assert_predicts(post.predict({"n": [10**8]}), stats.beta(7, 4, scale=1e8), 5e7)
    assert_predicts(post.prior().predict({"n": [22]}), stats.betabinom(22, 1, 1), 5)


def test_conditions_on_a_count():
    row, exact = (
        gb.fit(RATE, {"n": [9], "y": [6]}).predict({"n": [10]})[0],
        stats.betabinom(10, 7, 4),
    )
    for condition, outcomes in {
        "y == 7": [7],
        "y >= 9": [9, 10],
        "2.5 < y <= 4": [3, 4],
        "y < 1 or not y < 10": [0, 10],
        "y < inf": range(11),
    }.items():
        assert row.prob(condition) == pytest.approx(exact.pmf(list(outcomes)).sum(), abs=1e-3)
    assert row.interval(1) == (0, 10)


def test_negative_binomial():
    model = "y ~ Poisson(r)\nr ~ Gamma(2, 1)"
    assert_predicts(gb.fit(model, {"y": [3, 4]}).predict(), stats.nbinom(9, 3 / 4), 3)
    assert_predicts(gb.fit(model).predict(), stats.nbinom(2, 1 / 2), 1)


@pytest.mark.parametrize("n", range(12, 30))
def test_regression_extrapolates_about_the_fitted_mean(n):
    rng = np.random.default_rng(0)
    x, new = rng.normal(3, 1, n), np.array([-30, 0, 3, 8])
    y, old, rows = x + rng.normal(size=n), np.vander(x, 2), np.vander(new, 2)
    line, (squares,), *_ = np.linalg.lstsq(old, y)
    leverage = (rows @ np.linalg.inv(old.T @ old) * rows).sum(axis=1)
    exact = stats.t(n - 3, rows @ line, np.sqrt(squares / (n - 3) * (1 + leverage)))
    assert_predicts(gb.fit(LINE, {"x": x, "y": y}).predict({"x": new}), exact, 2)


def test_the_prior_alone():
    model = "y ~ Normal(a + b * (x - mean(x)), 2)\na ~ Normal(178, 20)\nb ~ Normal(0, 10)"
    predictions = gb.prior(model, {"x": [1, 3]}).predict({"x": [2, 30]})
    assert_predicts(predictions, stats.norm(178, np.sqrt([404, 404 + 280**2])), 150)


def test_groups_keep_the_order_of_the_rows():
    data = {"g": ["a", "b"], "n": [10, 10], "y": [2, 9]}
    post = gb.fit("y ~ Binomial(n, p[g])\np[g] ~ Beta(1, 1)", data)
    predictions = post.predict({"g": ["b", "a", "b"], "n": [5, 6, 7]})
    assert_predicts(predictions, stats.betabinom([5, 6, 7], [10, 3, 10], [2, 9, 2]), 3)


def test_rows_of_one_draw_share_their_parameters():
    draws = gb.prior("y ~ Normal(m + x, 1)\nm ~ Normal(0, 2)", {"x": [0]}).predict({"x": [0, 5]})
    assert np.corrcoef(draws.sample(5000).T)[0, 1] == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(("low", "high"), [(0, np.inf), (0, 2), (-np.inf, -1)])
def test_truncation(low, high):
    model = f"y ~ Normal(m, 1) truncated({low}, {high})\nm ~ Normal(0.5, 1)"
    predictions, m = gb.prior(model).predict(), np.linspace(-7, 8, 151)
    given, p = stats.truncnorm(low - m, high - m, m), stats.norm.pdf(m, 0.5) / 10
    mean = p @ given.mean()
    sd = np.sqrt(p @ (given.var() + (given.mean() - mean) ** 2))
    assert (predictions[0].mean, predictions[0].sd) == pytest.approx((mean, sd), abs=1e-3 * sd)
    assert p @ given.cdf(predictions[0].quantile(0.1)) == pytest.approx(0.1, abs=1e-3)
    draws = predictions.sample(500)
    assert low <= draws.min() < draws.max() <= high


def test_a_truncated_count():
    predictions = gb.prior("y ~ Poisson(r) truncated(1, inf)\nr ~ Uniform(1, 3)").predict()
    r = 1 + np.arange(0.5, 1000) / 500
    assert predictions[0].mean == pytest.approx(np.mean(r / -np.expm1(-r)), abs=1e-3)
    assert predictions[0].prob("y == 1") == pytest.approx(np.mean(r / np.expm1(r)), abs=1e-3)


def test_a_support_that_moves():
    row = gb.fit("y ~ Uniform(0, top)\ntop ~ HalfFlat()", {"y": [1, 2, 3, 4, 2, 1]}).predict()[0]
    assert row.prob("y > 4") == pytest.approx(1 / 6, abs=1e-3)
    assert row.quantile(0.99) == pytest.approx(4 * 0.06**-0.2, abs=5e-3)


@pytest.mark.parametrize(
    ("model", "missing"),
    [
        ("y ~ Cauchy(m, 1)\nm ~ Normal(0, 1)", "mean"),
        ("y ~ Cauchy(m, 1) truncated(0, inf)\nm ~ Normal(0, 1)", "mean"),
        ("y ~ Normal(m, 1)\nm ~ Cauchy(0, 1)", "mean"),
        ("y ~ Normal(0, s)\ns ~ HalfCauchy(1)", "mean"),
        ("y ~ Exponential(r)\nr ~ Gamma(2, 1)", "sd"),
        ("y ~ StudentT(2, m, 1)\nm ~ Normal(0, 1)", "sd"),
    ],
)
def test_a_moment_that_does_not_exist(model, missing):
    row = gb.prior(model).predict()[0]
    with pytest.warns(gb.AccuracyWarning, match=missing):
        assert getattr(row, missing) is None
    assert row.median is not None
    assert missing == "mean" or row.mean is not None


def test_refusals():
    post = gb.fit(RATE, {"n": [9], "y": [6]})
    with pytest.raises(gb.DataError, match="lack `n`"):
        post.predict({"m": [3]})
    with pytest.raises(gb.DataError, match="whole number"):
        post.predict({"n": [2.5]})
    with pytest.raises(gb.ModelError, match="Compare the outcome with a number"):
        post.predict({"n": [3]}).prob("y > p")
    with pytest.raises(gb.ModelError, match="which outcome"):
        gb.fit("a ~ Poisson(r)\nb ~ Poisson(r)\nr ~ Gamma(1, 1)", {"a": [1], "b": [2]}).predict()
    with pytest.raises(gb.ModelError, match="no line says how data arise"):
        gb.fit_likelihood(lambda m: -(m**2), {"m": stats.norm()}).predict()


def test_roots_from_a_poor_guess():
    levels, guess, step = np.linspace(0.001, 0.999, 50), np.full(50, 300.0), np.full(50, 0.01)
    with np.errstate(all="ignore"):
        x = first_reaching(lambda x, i: special.ndtr(x) - levels[i], guess, step, whole=False)
        k = first_reaching(
            lambda k, i: stats.poisson.cdf(k, 7) - levels[i], guess, step, whole=True
        )
    np.testing.assert_allclose(special.ndtr(x), levels, atol=1e-7)
    np.testing.assert_array_equal(k, stats.poisson.ppf(levels, 7))
