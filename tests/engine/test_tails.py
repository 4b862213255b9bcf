"""Moments that do not exist, posteriors that are improper, and problems past the engine's reach."""

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb

X = np.linspace(-1, 1, 20)


def fit(model, data=None):
    return gb.fit(model.replace("; ", "\n"), data)


@pytest.mark.parametrize(
    ("prior", "truth"),
    [
        ("LogNormal(0, 3)", stats.lognorm(3)),
        ("StudentT(2.5, 0, 1)", stats.t(2.5)),
        ("StudentT(2, 0, 1)", stats.t(2)),
        ("StudentT(0.7, 5, 2)", stats.t(0.7, 5, 2)),
        ("Cauchy(0, 1)", stats.cauchy()),
        ("HalfCauchy(5)", stats.halfcauchy(0, 5)),
        ("Beta(0.1, 0.2)", stats.beta(0.1, 0.2)),
        ("Gamma(0.05, 1)", stats.gamma(0.05)),
        ("Weibull(0.4, 2)", stats.weibull_min(0.4, 0, 2)),
        ("Normal(0, 1) truncated(30, inf)", stats.truncnorm(30, np.inf)),
        ("Uniform(-1e9, 1e9)", stats.uniform(-1e9, 2e9)),
    ],
)
def test_a_prior_alone(judge, prior, truth):
    posterior, figures = fit(f"x ~ {prior}"), judge.figures(truth)
    judge.right_and_honest(posterior, {"x": figures})
    assert {k for k, v in posterior["x"].figures().items() if v is not None} == set(figures)
    assert any("not exist" in warning for warning in posterior.warnings) == ("sd" not in figures)


@pytest.mark.parametrize(("rows", "moments"), [(3, 0), (4, 1), (5, 2)])
def test_each_row_buys_one_more_moment(judge, rows, moments):
    y = np.array([1.0, 2, 4, 3.5, 0.2])[:rows]
    posterior = fit("y ~ Normal(m, s); m ~ Flat(); s ~ HalfFlat()", {"y": y})
    truth = judge.figures(stats.t(rows - 2, y.mean(), np.sqrt(y.var() / (rows - 2))))
    judge.right_and_honest(posterior, {"m": truth})
    assert sum(x is not None for x in (posterior["s"].mean, posterior["s"].sd)) == moments


def test_a_heavy_scale_passes_its_tail_on():
    posterior = fit("x ~ Normal(0, s); s ~ HalfCauchy(1)")
    assert (posterior["x"].mean, posterior["x"].sd) == (None, None)
    assert posterior["x"].median == pytest.approx(0, abs=3e-3)


@pytest.mark.parametrize(
    ("model", "data", "culprit"),
    [
        ("a ~ Flat()", None, "a"),
        ("y ~ Bernoulli(logistic(a + b * x)); a ~ Flat(); b ~ Flat()", {"x": X, "y": X > 0}, "b"),
        (
            "y ~ Bernoulli(logistic(a + b * x)); a ~ Normal(0, 1); b ~ Flat()",
            {"x": X, "y": X > 0},
            "b",
        ),
        ("y = [3, 4]; y ~ Normal(m, s); m ~ Flat(); s ~ HalfFlat()", None, "s"),
        ("y = [3, 4]; y ~ Normal(a + b, 1); a ~ Flat(); b ~ Flat()", None, "b"),
        ("y = [3, 4, 7, 1]; y ~ Normal(a + b, 1); a ~ Flat(); b ~ Flat()", None, "b"),
        ("y = [3, 3, 3]; y ~ Normal(m, s); m ~ Normal(0, 10); s ~ Uniform(0, 5)", None, "s"),
        ("y = [0, 0]; y ~ Poisson(exp(a)); a ~ Flat()", None, "a"),
        ("y = 3; y ~ Uniform(0, top); top ~ HalfFlat()", None, "top"),
        (
            "y = [4, 4, 6]; y ~ Weibull(k, s) shifted(onset); onset ~ Uniform(0, 10); "
            "k ~ LogNormal(0, 1); s ~ LogNormal(0, 1)",
            None,
            "onset",
        ),
        (
            "y ~ StudentT(nu, a + b * x, s); nu ~ HalfFlat(); s ~ HalfCauchy(1); "
            "a ~ Normal(0, 200); b ~ Normal(0, 6)",
            {"x": X, "y": np.sin(9 * X)},
            "nu",
        ),
        ("y ~ StudentT(nu, 0, 1); nu ~ HalfFlat()", {"y": np.tan(1.5 * X)}, "nu"),
    ],
)
def test_an_improper_posterior_is_refused(model, data, culprit):
    with pytest.raises(gb.ImproperError, match="improper") as refusal:
        fit(model, data)
    assert f"`{culprit}`" in str(refusal.value)


def test_rounded_data_do_not_make_a_student_t_improper():
    y = np.round(np.random.default_rng(0).standard_t(3, 60) * 4)
    posterior = fit(
        "y ~ StudentT(nu, m, s); nu ~ Gamma(2, 0.1); m ~ Flat(); s ~ HalfFlat()", {"y": y}
    )
    assert posterior["s"].quantile(0.05) > 1


def test_a_posterior_beyond_the_budget_is_refused(monkeypatch):
    monkeypatch.setattr("gridbayes.inference.importance.sampling.MAX_POINTS", 2**12)
    model = "y = 3; y ~ Normal(sqrt(a**2 + b**2), 0.001); a ~ Normal(0, 3); b ~ Normal(0, 3)"
    with pytest.raises(gb.FitError, match=r"`[ab]` cannot be had.*PyMC"):
        fit(model)


@pytest.mark.parametrize(
    ("model", "row"),
    [
        ("y ~ Uniform(0, t); t ~ Uniform(0, 5)", 3),
        ("y ~ DiscreteUniform(1, N); N ~ DiscreteUniform(1, 7)", 4),
        ("y ~ Uniform(t - 1, t + 1); t ~ Normal(0, 9)", 3),
        ("y ~ Binomial(9, p); p ~ Bernoulli(0.5)", 1),
    ],
)
def test_impossible_data_name_the_first_such_row(model, row):
    with pytest.raises(gb.DataError, match=f"row {row} "):
        fit(model, {"y": [2, 3, 6, 8, 2]})


LINE = "y ~ Normal(a + b * x, s); a ~ Normal(0, 10); b ~ Normal(0, 10); s ~ HalfNormal(10)"


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_line_that_can_pass_through_every_point(judge, rows):
    x, y = np.array([8.0, 3, 5])[:rows], np.array([7.5, 2.6, 4.7])[:rows]
    spectrum, axes = np.linalg.eigh(100 * (1 + np.outer(x, x)))

    def collapsed(s):
        fits = stats.norm.logpdf((y @ axes)[:, None], 0, np.sqrt(abs(spectrum)[:, None] + s**2))
        return fits.sum(axis=0) + stats.halfnorm.logpdf(s, 0, 10)

    truths, evidence = judge.brute_force(
        collapsed, s=np.geomspace(1e-7 if rows < 3 else 0.02, 80, 8001)
    )
    judge.right_and_honest(fit(LINE, {"x": x, "y": y}), truths, evidence)


@pytest.mark.parametrize("scale", [1, 20])
def test_one_row_under_proper_priors(judge, scale):
    """The density is level all the way down the funnel, so its highest point is anywhere."""
    posterior = fit(f"y = 3; y ~ Normal(m, s); m ~ Normal(0, 10); s ~ HalfNormal({scale})")
    truths, evidence = judge.brute_force(
        lambda s: stats.norm.logpdf(3, 0, np.hypot(10, s)) + stats.halfnorm.logpdf(s, 0, scale),
        s=np.linspace(0, 8 * scale, 2001),
    )
    judge.right_and_honest(posterior, truths, evidence)


def test_a_funnel_is_left_where_rounding_takes_over(judge):
    """A Gamma's log density cancels to noise as its sd vanishes."""
    posterior = fit(
        "t = 12.3; t ~ Gamma(mean=m, sd=s) shifted(start); start ~ Uniform(0, 10); "
        "m ~ LogNormal(2, 1); s ~ LogNormal(1, 1)"
    )

    def log_density(m, s):
        low, high = stats.gamma.cdf([[[2.3]], [[12.3]]], (m / s) ** 2, scale=s**2 / m)
        priors = stats.lognorm.logpdf(m, 1, scale=np.e**2) + stats.lognorm.logpdf(s, 1, scale=np.e)
        return np.log(high - low) + priors

    axes = {"m": np.geomspace(0.05, 1e3, 601), "s": np.geomspace(0.02, 1e3, 201)}
    judge.agrees(posterior["s"], judge.brute_force(log_density, **axes)[0]["s"])


def test_every_entry_of_a_regressions_history_has_an_answer():
    data = {"x": [1.0, 2, 4, 5, 7], "y": [2.0, 4.5, 7, 11, 14]}
    widths = [entry["b"].sd for entry in fit(LINE, data).history()]
    assert len(widths) == 5
    assert widths[-1] < widths[0] / 5


def test_a_variance_that_lies_far_out_under_a_proper_prior():
    posterior = fit("t = [9, 70, 600]; t ~ Weibull(k, s); k ~ LogNormal(0, 1); s ~ LogNormal(5, 3)")
    assert posterior["s"].sd == pytest.approx(21_481, rel=1e-3)


@pytest.mark.parametrize(
    ("model", "expression", "exists"),
    [
        ("x ~ StudentT(2.01, 0, 1)", "x", True),
        ("x ~ StudentT(2, 0, 1)", "x", False),
        ("x ~ StudentT(2.01, 0, 1)", "x + 1", True),
        ("x ~ Normal(0.03, 0.02)", "(1 - exp(-10 * x)) / x", True),
        ("x ~ Normal(0.03, 0.02)", "(2 - exp(-10 * x)) / x", False),
        ("n ~ Geometric(0.5)", "1.4**n", True),
        ("n ~ Geometric(0.5)", "1.5**n", False),
    ],
)
def test_only_a_moment_that_is_infinite_is_said_not_to_exist(model, expression, exists):
    warnings = " ".join(fit(model)[expression].warnings)
    assert ("not exist" in warnings) == (not exists)
    assert not exists or not warnings or "could not be computed" in warnings


@pytest.mark.parametrize("zeros", [3, 50])
def test_no_events_under_a_vague_prior(judge, zeros):
    posterior = fit("y ~ Poisson(r); r ~ Gamma(0.001, 0.001)", {"y": [0] * zeros})
    truth = stats.gamma(0.001, scale=1 / (zeros + 0.001))
    evidence = 0.001 * np.log(0.001 / (zeros + 0.001))
    judge.right_and_honest(posterior, {"r": judge.figures(truth)}, evidence)


def test_a_vague_prior_on_a_parameter_that_may_vanish(judge):
    """Below some size `k` makes no difference, and nearly all of its prior lies there."""
    x, y = np.arange(1.0, 7), np.array([0.1, 0.9, 0.4, 1.6, 1.0, 2.1])
    posterior = fit(
        "y ~ Normal(a + k * x, 0.4); a ~ Flat(); k ~ Gamma(0.001, 0.001)", {"x": x, "y": y}
    )
    log_k = 2 - np.sinh(np.linspace(0, 11, 200_001))
    k = np.exp(log_k)
    p = np.exp(0.001 * (log_k - k) - np.var(y - k[:, None] * x, axis=1) * 6 / 0.32)
    p *= -np.gradient(log_k) / (p @ -np.gradient(log_k))
    assert posterior["k"].mean == pytest.approx(p @ k, abs=1e-3 * posterior["k"].sd)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("y ~ Normal(m, s); m ~ Normal(0, 10); s ~ Gamma(0.001, 0.001)", {"y": [3.0]}),
        ("y ~ Normal(m, s); m ~ Normal(0, 10); s ~ LogNormal(0, 1)", {"y": [3.0] * 200}),
        (
            "y ~ Laplace(a + b * x, s); a ~ StudentT(3, 0, 10); b ~ StudentT(3, 0, 10); "
            "s ~ Gamma(0.01, 0.01)",
            {"x": [1.25, 1.99], "y": [4.2, 4.8]},
        ),
    ],
)
def test_a_proper_posterior_past_floating_point_is_not_called_improper(model, data):
    with pytest.raises(gb.FitError, match="could not be computed") as refusal:
        fit(model, data)
    assert not isinstance(refusal.value, gb.ImproperError)


@pytest.mark.parametrize(
    ("model", "line"),
    [
        ("y = [0, 0]; y ~ Poisson(exp(a)); a ~ Flat()", 3),
        ("y = [3, 3, 3]; s ~ Uniform(0, 5); y ~ Normal(m, s); m ~ Normal(0, 10)", 2),
    ],
)
def test_a_refusal_carries_the_line_of_the_prior(model, line):
    with pytest.raises(gb.ImproperError) as refusal:
        fit(model)
    assert refusal.value.line == line


def test_a_tail_that_overflow_cuts_short_gives_no_moment():
    """The likelihood levels off as h grows, so h has its prior's tail. But 100**155 overflows."""
    x = np.array([0.1, 0.3, 2, 10, 30, 100])
    model = "y ~ Normal(x**h / (5**h + x**h), 0.1); h ~ HalfCauchy(1)"
    posterior = fit(model, {"x": x, "y": [0, 0, 0.3, 0.7, 0.9, 1]})
    assert posterior["h"].sd is None


def test_a_moment_past_the_budget_is_left_out_and_the_rest_is_given(judge, monkeypatch):
    monkeypatch.setattr("gridbayes.inference.importance.sampling.MAX_POINTS", 2**11)
    monkeypatch.setattr("gridbayes.inference.importance.exploration.DEFENDED", np.inf)
    monkeypatch.setattr("gridbayes.inference.importance.exploration.TAIL_WEIGHT", 1.0)
    posterior = fit("x ~ StudentT(2.2, 0, 1)")
    assert posterior["x"].sd is None
    assert "sd of `x` could not be computed" in posterior.warnings[0]
    assert posterior["x"].quantile(0.95) == pytest.approx(stats.t.ppf(0.95, 2.2), abs=5e-3)


def test_mass_that_overflow_would_lose_is_refused():
    data = {"x": [0.1, 1, 20, 100], "y": [0, 0, 1, 1]}
    with pytest.raises(gb.FitError, match="`h` could not be computed"):
        fit("y ~ Normal(x**h / (5**h + x**h), 0.1); h ~ HalfCauchy(10)", data)


@pytest.mark.parametrize(
    ("prior", "formula", "figure", "truth"),
    [
        ("Beta(3, 1.5)", "x / (1 - x)", "mean", 6),
        ("Beta(1.1, 3)", "(1 - x) / x", "mean", 30),
        ("StudentT(2.1, 0, 1)", "x", "sd", 21**0.5),
        ("StudentT(2.2, 0, 1)", "x * x", "mean", 11),
    ],
)
def test_a_slow_tail_is_followed_to_its_end(prior, formula, figure, truth):
    assert fit(f"x ~ {prior}")[formula].figures()[figure] == pytest.approx(truth, rel=2e-3)


@pytest.mark.parametrize(
    ("prior", "formula"),
    [
        ("Beta(3, 1.1)", "x / (1 - x)"),
        ("Uniform(2, 3)", "(x - 2)**-0.9"),
        ("StudentT(4.1, 0, 1)", "x * x * x * x"),
        ("StudentT(1.004, 0, 1)", "x"),
        ("Beta(1.0002, 3)", "1 / x"),
    ],
)
def test_a_finite_mean_out_of_reach_is_neither_cut_short_nor_denied(prior, formula):
    posterior = fit(f"x ~ {prior}; y = {formula}; action go: y; action stay: 0")
    assert posterior["y"].mean is None
    assert "The mean of `y` could not be computed" in posterior["y"].warnings[0]
    with pytest.raises(gb.FitError, match="cannot be had to the target accuracy"):
        posterior.decide()


def test_a_tail_that_leaps_up_where_squares_cancel_is_not_improper():
    """Only the sum of `a` and `b` is known, and this way of writing it loses its digits."""
    posterior = fit(
        "y = 0; y ~ Normal(0, exp(a * a + 2 * a * b + b * b)); "
        "a ~ StudentT(4, 0, 1); b ~ StudentT(4, 0, 1)"
    )
    assert posterior["a"].mean == pytest.approx(0, abs=1e-3)
