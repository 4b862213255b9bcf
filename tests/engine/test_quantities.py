"""Expressions, probabilities, modes, intervals, estimates and draws, against closed forms."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import gridbayes as gb

GLOBE = "water = 6\nwater ~ Binomial(9, p)\np ~ Uniform(0, 1)"


def fit(model, data=None):
    return gb.fit(model.replace("; ", "\n"), data)


@pytest.fixture(scope="module", params=["one block", "two blocks", "among six"])
def normals(request):
    """a and b are independent standard Normals, however the engine has to treat them."""
    models = {
        "one block": "y = 0; y ~ Normal(0 * (a + b), 1)",
        "two blocks": "",
        "among six": "y = 0; y ~ Normal(0 * (a + b) + c + d + e + f, 1)"
        + "".join(f"; {name} ~ Normal(0, 1)" for name in "cdef"),
    }
    return fit(f"a ~ Normal(0, 1); b ~ Normal(0, 1); {models[request.param]}")


@pytest.mark.parametrize(
    ("expression", "truth"),
    [
        ("3 * a - 4 * b + 1e9", stats.norm(1e9, 5)),
        ("exp(a + b)", stats.lognorm(2**0.5)),
        ("a**2 + b**2", stats.chi2(2)),
        ("abs(a - b)", stats.halfnorm(0, 2**0.5)),
        ("max(a, b)", stats.skewnorm(1)),
        ("a**2", stats.chi2(1)),
    ],
)
def test_expressions(judge, normals, expression, truth):
    judge.agrees(normals[expression], judge.figures(truth))
    assert normals[expression].warnings == []


def test_a_ratio_whose_divisor_stays_clear_of_zero(normals):
    for level in (0.05, 0.5, 0.95):  # a - t (b + 9) + 20 is Normal
        exact = optimize.brentq(
            lambda t, q=level: stats.norm.cdf(9 * t, 20, np.hypot(1, t)) - q, 0, 9
        )
        assert normals["(a + 20) / (b + 9)"].quantile(level) == pytest.approx(
            exact, abs=3e-3 * 0.27
        )


def test_a_ratio_whose_divisor_crosses_zero(judge, normals):
    """Its outer quantiles lie at the edge of the budget among six, where they may be withheld."""
    ratio, truth = normals["a / b"], judge.figures(stats.cauchy())
    given = {name: value for name, value in ratio.figures().items() if value is not None}
    assert set(given) == set(truth) or (len(normals.parameters) == 6 and "q50" in given)
    assert given == pytest.approx({name: truth[name] for name in given}, abs=3e-3 * 3.84)
    assert ratio.warnings


@pytest.mark.parametrize(
    ("condition", "truth"),
    [
        ("a > b + 1", stats.norm.sf(0.5**0.5)),
        ("1 >= a", stats.norm.cdf(1)),
        ("-1 < a < 0.5", stats.norm.cdf(0.5) - stats.norm.cdf(-1)),
        ("a > 0 and b > a", 1 / 8),
        ("not (a > 1 or b > 1)", stats.norm.cdf(1) ** 2),
        ("a**2 + b**2 < 2", 1 - np.exp(-1)),
        ("a / b > 1", 1 / 4),
        ("max(a, 0) > 0", 1 / 2),
        ("a == b", 0),
        ("a > 50", 0),
    ],
)
def test_probabilities(normals, condition, truth):
    assert normals.prob(condition) == pytest.approx(truth, abs=1e-3)


def test_a_quantity_with_an_atom(normals):
    gain = normals["max(a - 0.5, 0)"]
    assert (gain.quantile(0.05), gain.median, gain.mode) == (0, 0, 0)
    assert gain.quantile(0.95) == pytest.approx(stats.norm.ppf(0.95) - 0.5, abs=1e-3)
    assert gain.mean == pytest.approx(stats.norm.pdf(0.5) - 0.5 * stats.norm.sf(0.5), abs=4e-4)


def test_shape_of_an_expression(normals):
    radius = normals["sqrt(a**2 + b**2)"]
    assert radius.mode == pytest.approx(1, abs=0.01 * radius.sd)
    assert radius.hdi(0.9) == [pytest.approx(shortest(stats.rayleigh(), 0.9), abs=3e-3 * radius.sd)]


def test_what_cannot_be_had_is_none_and_says_why(normals):
    with pytest.warns(gb.AccuracyWarning, match="does not exist"):
        assert normals["a / b"].mean is None
    with pytest.warns(gb.AccuracyWarning, match="undefined"):
        assert normals["log(a)"].median is None
    with pytest.raises(gb.ModelError, match="condition"):
        normals.prob("a + b")


@pytest.mark.parametrize(
    ("model", "expression"), [("p ~ Beta(1, 21)", "1 / p"), ("x ~ StudentT(9, 0, 1)", "exp(x)")]
)
def test_an_infinite_mean_is_none(model, expression):
    with pytest.warns(gb.AccuracyWarning):
        assert fit(model)[expression].mean is None


def test_a_moment_that_only_overflow_keeps_finite_is_none():
    figures = fit("x ~ Exponential(1)")["exp(x / 2)"].figures()
    assert (figures["mean"], figures["sd"]) == (pytest.approx(2, abs=1e-3), None)


def test_a_derived_quantity_never_sinks_the_fit():
    posterior = fit("a ~ Normal(0, 1); b ~ Normal(1, 1); ratio = a / b; broken = log(a)")
    derived = posterior.summary().to_dict()["derived"]
    assert derived["ratio"]["mean"] is None and derived["ratio"]["q50"] == pytest.approx(
        0, abs=3e-3
    )
    assert set(derived["broken"].values()) == {None}
    assert len(posterior.warnings) == 2 and "broken" in str(posterior)


def shortest(distribution, mass):
    def width(tail):
        return np.ptp(distribution.ppf([tail, tail + mass]))

    tail = optimize.minimize_scalar(width, bounds=(0, 1 - mass), options={"xatol": 1e-12}).x
    return tuple(distribution.ppf([tail, tail + mass]))


@pytest.mark.parametrize("mass", [0.5, 0.9, 0.99])
@pytest.mark.parametrize(
    ("prior", "truth", "mode"),
    [
        ("Beta(7, 4)", stats.beta(7, 4), 2 / 3),
        ("Beta(1, 21)", stats.beta(1, 21), 0),
        ("Beta(9, 0.5)", stats.beta(9, 0.5), 1),
        ("Gamma(1.5, 1e-6)", stats.gamma(1.5, scale=1e6), 5e5),
        ("HalfNormal(2)", stats.halfnorm(0, 2), 0),
        ("LogNormal(0, 1)", stats.lognorm(1), np.exp(-1)),
        ("Laplace(3, 1)", stats.laplace(3), 3),
        ("Cauchy(1, 2)", stats.cauchy(1, 2), 1),
        ("Normal(1e9, 1)", stats.norm(1e9), 1e9),
    ],
)
def test_mode_and_hdi(prior, truth, mode, mass):
    x, width = fit(f"x ~ {prior}")["x"], np.ptp(truth.interval(0.9)) / 3.29
    assert x.mode == pytest.approx(mode, abs=0.01 * width)
    assert x.hdi(mass) == [pytest.approx(shortest(truth, mass), abs=3e-3 * width)]


def test_an_hdi_includes_its_bound_exactly():
    posterior = fit("k = 0; k ~ Binomial(20, p); p ~ Beta(1, 1)")
    assert posterior["p"].hdi(0.95) == [(0, pytest.approx(0.1329, abs=1e-4))]
    assert posterior.warnings == []


def test_a_flat_density_has_no_mode_and_a_central_hdi():
    x = fit("x ~ Uniform(2, 4)")["x"]
    assert x.mode is None
    assert x.hdi(0.8) == [pytest.approx((2.2, 3.8), abs=2e-3)]


def test_an_hdi_splits():
    left, right = fit("y = 25; y ~ Normal(t**2, 1); t ~ Normal(0, 10)")["t"].hdi(0.9)
    assert left == pytest.approx((-right[1], -right[0]), abs=1e-3)

    def density(t):
        return np.exp(-((25 - t**2) ** 2) / 2 - t**2 / 200)

    assert integrate.quad(density, *right)[0] / integrate.quad(density, 4, 6)[0] == pytest.approx(
        0.9, abs=2e-3
    )
    u_shaped = fit("p ~ Beta(0.5, 0.5)")["p"].hdi(0.5)
    end = stats.beta(0.5, 0.5).ppf(0.25)
    assert u_shaped == [pytest.approx((0, end), abs=1e-3), pytest.approx((1 - end, 1), abs=1e-3)]


@pytest.mark.parametrize("level", [0, 1e-4, 0.001, 0.3, 0.99, 0.9999, 1])
def test_any_quantile(level):
    assert fit(GLOBE)["p"].quantile(level) == pytest.approx(stats.beta(7, 4).ppf(level), abs=4e-4)


def test_the_globe():
    p = (posterior := fit(GLOBE))["p"]
    assert (p.mean, p.median) == pytest.approx((7 / 11, 0.6449), abs=5e-5)
    assert posterior.prob("p > 0.5") == pytest.approx(0.828125, abs=1e-5)
    assert posterior.log_evidence == pytest.approx(np.log(0.1), abs=1e-6)
    assert p.estimate(gb.lopsided(3, 1)).value == pytest.approx(0.7391, abs=1e-4)


def test_the_globe_on_a_stated_grid():
    p = (posterior := fit(f"{GLOBE} grid(201)"))["p"]
    assert (p.mode, p.estimate("absolute").value, posterior.error) == (0.665, 0.645, 0)
    assert p.estimate("absolute").expected_loss == pytest.approx(0.11265, abs=5e-6)
    grid = np.arange(201) / 200
    weights = stats.binom.pmf(6, 9, grid)
    assert posterior.prob("p >= 0.58") == pytest.approx(weights[116:].sum() / weights.sum())
    assert posterior.prob("p + 0.1 == 0.3") == pytest.approx(weights[40] / weights.sum())


LOSSES = {
    "absolute": lambda d, t: abs(d - t),
    "squared": lambda d, t: (d - t) ** 2,
    "lopsided": lambda d, t: np.where(d < t, 9 * (t - d), d - t),
    "linex": lambda d, t: np.exp(5 * (d - t)) - 5 * (d - t) - 1,
    "near enough": lambda d, t: 1.0 * (abs(d - t) > 0.1),
    "on another scale": lambda d, t: (d - 100 * t) ** 2,
}


@pytest.mark.parametrize("name", LOSSES)
def test_estimates(name):
    loss, truth = LOSSES[name], stats.beta(7, 4)
    scale = 100 if name == "on another scale" else 1

    def expected(d):
        kinks = np.clip([d - 0.1, d, d + 0.1], 0, 1)
        return integrate.quad(lambda t: loss(d, t) * truth.pdf(t), 0, 1, points=kinks)[0]

    best = optimize.minimize_scalar(expected, bounds=(0, scale), options={"xatol": 1e-7})
    for given in [loss, *[name] * (name in ("absolute", "squared"))]:
        estimate = fit(GLOBE)["p"].estimate(given)
        assert estimate.value == pytest.approx(best.x, abs=3e-3 * truth.std() * scale)
        assert estimate.expected_loss == pytest.approx(best.fun, rel=2e-3)


def test_an_estimate_across_blocks(normals):
    estimate = normals["a + b"].estimate(gb.lopsided(4, 1))
    assert estimate.value == pytest.approx(stats.norm(0, 2**0.5).ppf(0.8), abs=3e-3 * 2**0.5)


def test_twelve_independent_groups(judge):
    k = np.arange(12) + 20
    posterior = fit(
        "k ~ Binomial(100, p[g]); p[g] ~ Beta(1, 1)", {"g": list("ABCDEFGHIJKL"), "k": k}
    )
    rates = stats.beta(k + 1, 101 - k)
    best = integrate.quad(
        lambda x: rates.pdf(x)[-1] * rates.cdf(x)[:-1].prod(), 0, 1, points=[0.3]
    )[0]
    others = ", ".join(f"p[{g}]" for g in "ABCDEFGHIJK")
    assert posterior.prob(f"p[L] > max({others})") == pytest.approx(best, abs=1e-3)
    total = posterior[" + ".join(f"p[{g}]" for g in "ABCDEFGHIJKL")]
    sd = np.sqrt(rates.var().sum())
    assert (total.mean, total.sd) == pytest.approx((rates.mean().sum(), sd), abs=1e-3 * sd)


def test_two_parameters_from_each_of_two_blocks():
    rng = np.random.default_rng(0)
    y = rng.normal([[0], [1]], [[1], [2]], (2, 15))
    model = "y ~ Normal(m[g], s[g]); m[g] ~ Flat(); s[g] ~ HalfFlat()"
    effect = fit(model, {"g": np.repeat(["A", "B"], 15), "y": y.ravel()})[
        "(m[B] - m[A]) / sqrt(s[A]**2 + s[B]**2)"
    ]
    levels = (np.arange(1500) + 0.5) / 1500
    a, b = np.ix_(*(15 * row.var() / stats.chi2(13).ppf(levels) for row in y))
    mean = (y[1].mean() - y[0].mean()) / np.sqrt(a + b)
    sd = np.sqrt(1 / 15 + mean.var())
    assert (effect.mean, effect.sd) == pytest.approx((mean.mean(), sd), abs=1e-3 * sd)
    q95 = optimize.brentq(
        lambda x: stats.norm.cdf(x, mean[2::5, 2::5], 15**-0.5).mean() - 0.95, -5, 5
    )
    assert effect.quantile(0.95) == pytest.approx(q95, abs=3e-3 * sd)


def test_a_sum_of_dice_is_exact():
    posterior = fit("a ~ DiscreteUniform(1, 6); b ~ DiscreteUniform(1, 6)")
    assert posterior.prob("a + b == 7") == pytest.approx(1 / 6, abs=1e-15)
    assert (posterior["a + b"].mode, posterior["a + b"].median, posterior["a"].median) == (7, 7, 3)
    assert posterior["a"].mode is None


def test_draws_are_continuous_seeded_and_right():
    y = np.array([1.0, 2, 4, 3.5, 0.2, 2.2, 1.7])
    posterior = fit("y ~ Normal(m, s); m ~ Flat(); s ~ HalfFlat(); z = (m - mean(y)) / s", {"y": y})
    draws = posterior.sample(20_000, seed=1)
    assert len(set(draws["m"])) == 20_000
    assert stats.kstest(7 * y.var() / draws["s"] ** 2, stats.chi2(5).cdf).pvalue > 0.01
    assert stats.kstest(draws["z"], stats.norm(0, 7**-0.5).cdf).pvalue > 0.01
    assert stats.kstest(draws["z"], stats.norm(0, 6**-0.5).cdf).pvalue < 0.01
    assert np.array_equal(draws["m"], posterior.sample(20_000, seed=1)["m"])
    assert not np.array_equal(draws["m"], posterior.sample(20_000, seed=2)["m"])


def test_draws_keep_discrete_and_continuous_parameters_together():
    draws = fit("k ~ Binomial(3, p); p ~ Beta(2, 2)").sample(20_000, seed=1)
    assert np.mean(draws["k"] == 3) == pytest.approx(0.2, abs=0.01)
    assert stats.kstest(draws["p"][draws["k"] == 3], stats.beta(5, 2).cdf).pvalue > 0.01


def test_results_are_immutable():
    posterior = fit(GLOBE)
    for result, name in (
        (posterior, "error"),
        (posterior["p"], "mean"),
        (posterior.summary(), "rows"),
    ):
        with pytest.raises(AttributeError):
            setattr(result, name, 0)
    posterior.warnings.append("mine")
    assert posterior.warnings == []


@pytest.mark.parametrize(
    ("prior", "condition", "truth"),
    [
        ("Normal(0, 1)", "x * (x - 2) + 1 > 0", 1),
        ("Normal(0, 1)", "exp(x) > 1 + x", 1),
        ("Normal(0, 1)", "x**4 < 1e-4", 2 * stats.norm.cdf(0.1) - 1),
        ("Normal(0, 1)", "x**3 > 0.001", stats.norm.sf(0.1)),
        ("Normal(0.3, 1)", "x**3 > 0", stats.norm.cdf(0.3)),
        ("Beta(7, 4)", "x * (1 - x) > 0.25", 0),
        ("Beta(7, 4)", "x * (1 - x) > 0.2499", np.ptp(stats.beta(7, 4).cdf([0.49, 0.51]))),
    ],
)
def test_probabilities_where_the_density_is_infinite(prior, condition, truth):
    assert fit(f"x ~ {prior}").prob(condition) == pytest.approx(truth, abs=1e-3)


@pytest.mark.parametrize(
    ("prior", "expression", "mode", "hdi"),
    [
        ("Beta(1, 1)", "max(a, b)", 1, (0.1**0.5, 1)),
        ("Beta(1, 1)", "min(a, b)", 0, (0, 1 - 0.1**0.5)),
        ("Beta(1, 1)", "abs(a - b)", 0, (0, 1 - 0.1**0.5)),
        ("Beta(1, 1)", "a * (1 - a)", 0.25, (0.05 * 0.95, 0.25)),
        ("Normal(0, 1)", "max(a, b)", 0.50605, shortest(stats.skewnorm(1), 0.9)),
        ("Normal(0, 1)", "a * a", 0, (0, stats.chi2(1).ppf(0.9))),
        ("Normal(0, 1)", "min(a, 1)", 1, (stats.norm.ppf(0.1), 1)),
        ("Normal(0, 1)", "max(a, 0)", 0, (0, stats.norm.ppf(0.9))),
    ],
)
def test_shapes_with_edges_and_atoms(prior, expression, mode, hdi):
    q = fit(f"a ~ {prior}; b ~ {prior}")[expression]
    assert q.mode == pytest.approx(mode, abs=0.01 * q.sd)
    assert q.hdi(0.9) == [pytest.approx(hdi, abs=3e-3 * q.sd)]


@pytest.mark.parametrize("sigma", [2, 5, 10])
def test_a_gentle_slope_is_no_plateau(sigma):
    x = fit(f"x ~ Normal(0, {sigma}) truncated(1, 2)")["x"]
    median = stats.truncnorm(1 / sigma, 2 / sigma, scale=sigma).median()
    assert (x.mode, x.hdi(0.5)) == (1, [pytest.approx((1, median), abs=3e-3 * x.sd)])


@pytest.mark.parametrize("expression", ["b / a", "abs(a - 0.3)"])
def test_an_expression_that_is_level_on_top_has_no_mode(expression):
    assert fit("a ~ Uniform(0, 1); b ~ Uniform(0, a)")[expression].mode is None


def test_st_petersburg():
    posterior = fit("k ~ Geometric(0.5); action play: 2**k - 100; action walk: 0")
    with pytest.raises(gb.Error, match="no finite expectation"):
        posterior.decide()
    figures = posterior["1.5**k"].figures()
    assert (figures["mean"], figures["sd"]) == (pytest.approx(3, abs=1e-3), None)
    assert fit("x ~ StudentT(10, 0, 0.1)")["exp(x)"].figures()["mean"] is None


def test_a_narrow_heavy_prior_does_not_hide_a_light_tail():
    assert fit("y = 5; y ~ Normal(m, 1); m ~ Cauchy(0, 1e-9)")["m"].sd is not None


def test_a_median_between_modes_is_flagged():
    posterior = fit("y = 25; y ~ Normal(t**2, 1); t ~ Normal(0, 10)")
    assert "gap" in posterior.warnings[0] and abs(posterior["t"].median) < 0.01


def test_odd_losses_and_levels():
    p = fit(GLOBE)["p"]
    assert p.estimate(lambda d, t: abs(d - t) > 0.1) == p.estimate(LOSSES["near enough"])
    assert fit("k ~ Poisson(2.5)")["k"].estimate("squared") == pytest.approx((2.5, 2.5))
    assert p.quantile(Fraction(1, 10)) == p.quantile(np.float64(0.1))
    for refused in (
        lambda: p.estimate(lambda d, t: d - t),
        lambda: p.quantile([0.1, 0.9]),
        lambda: p.hdi(0),
        lambda: p.interval(90),
    ):
        with pytest.raises(gb.Error):
            refused()


def test_results_survive_pickling():
    posterior = gb.fit(*gb.example("replace_or_keep"))
    for result in (posterior.summary(), posterior.decide(), posterior["shape"], posterior):
        assert str(pickle.loads(pickle.dumps(result))) == str(result)


@pytest.mark.parametrize("trials", [(10, 12), (20, 100_000), (100_000, 20), (1000, 1000)])
def test_a_comparison_of_two_independent_rates(trials):
    sales = [n // 10 + i for i, n in enumerate(trials)]
    a, b = (stats.beta(1 + k, 1 + n - k) for k, n in zip(sales, trials, strict=True))
    model = "k ~ Binomial(n, p[v])\np[v] ~ Beta(1, 1)"
    posterior = gb.fit(model, {"v": ["A", "B"], "n": trials, "k": sales})
    truth = b.sf(1.1 * a.ppf((np.arange(50_000) + 0.5) / 50_000) + 0.01).mean()
    assert posterior.prob("p[B] - 0.01 > 1.1 * p[A]") == pytest.approx(truth, abs=1e-4)
