"""Awkward posteriors, against brute force."""

import numpy as np
import pytest
from numpy import geomspace, linspace
from scipy import stats
from scipy.special import betaln, expit, gammaln, log_expit, softmax

import gridbayes as gb

normal = stats.norm.logpdf
X = linspace(0, 1, 20)
NOISE = np.random.default_rng(3).normal(size=20)


def wide(centre, scale, reach, n):
    """Dense near the centre and sparse far out."""
    return centre + scale * np.sinh(linspace(-1, 1, n) * np.arcsinh(reach / scale))


def rows(term, *columns):
    return sum(term(*row) for row in zip(*columns, strict=True))


def normal_rows(y, mean, sd):
    return -len(y) * (
        np.log(sd * np.sqrt(2 * np.pi)) + (y.var() + (y.mean() - mean) ** 2) / 2 / sd**2
    )


SHAPES = {
    "modes far apart": (
        "y ~ Cauchy(t, 1); t ~ Normal(0, 100)",
        {"y": (y1 := [-40, -39, 55, 57, 200])},
        lambda t: normal(t, 0, 100) + rows(lambda y: stats.cauchy.logpdf(y, t), y1),
        {"t": linspace(-600, 600, 120_001)},
    ),
    "prior against data": (
        "y = 30; y ~ StudentT(4, t, 1); t ~ StudentT(3, 0, 1)",
        None,
        lambda t: stats.t.logpdf(t, 3) + stats.t.logpdf(30 - t, 4),
        {"t": wide(15, 20, 1e4, 40_001)},
    ),
    "banana": (
        "y ~ Normal(a + b**2, 0.2); a ~ Normal(0, 3); b ~ Normal(0.3, 2)",
        {"y": (y2 := 1 + 0.2 * NOISE)},
        lambda a, b: normal(a, 0, 3) + normal(b, 0.3, 2) + normal_rows(y2, a + b**2, 0.2),
        {"a": linspace(-17, 1.4, 2001), "b": linspace(-4.4, 4.4, 2401)},
    ),
    "ring": (
        "y ~ Normal(sqrt(a**2 + b**2), 0.3); a ~ Normal(1, 3); b ~ Normal(0.5, 2)",
        {"y": (y3 := 3 + 0.3 * NOISE)},
        lambda a, b: normal(a, 1, 3) + normal(b, 0.5, 2) + normal_rows(y3, np.hypot(a, b), 0.3),
        {"a": linspace(-3.5, 3.5, 1001), "b": linspace(-3.5, 3.5, 1001)},
    ),
    "two curved ridges": (
        "y ~ Normal(a * b, 1); a ~ Normal(0.5, 3); b ~ Normal(0.2, 2)",
        {"y": (y4 := 3 + NOISE)},
        lambda a, b: normal(a, 0.5, 3) + normal(b, 0.2, 2) + normal_rows(y4, a * b, 1),
        {"a": wide(0, 0.3, 20, 1201), "b": wide(0, 0.3, 14, 1201)},
    ),
    "a ridge between bounds": (
        "y ~ Normal(a + b, 0.1); a ~ Uniform(0, 1); b ~ Uniform(0, 1)",
        {"y": (y5 := 0.8 + 0.1 * NOISE)},
        lambda a, b: normal_rows(y5, a + b, 0.1),
        {"a": linspace(0, 1, 801), "b": linspace(0, 1, 801)},
    ),
    "kinks": (
        "y ~ Laplace(a + b * x, 0.5); a ~ Normal(0, 10); b ~ Laplace(0, 1)",
        {"x": X, "y": (y6 := 1 + X + 0.7 * NOISE)},
        lambda a, b: (
            normal(a, 0, 10) - abs(b) - np.log(2) - rows(lambda x, y: 2 * abs(y - a - b * x), X, y6)
        ),
        {"a": linspace(-2, 4, 1201), "b": linspace(-4, 6, 1201)},
    ),
    "a support that moves at both ends": (
        "y ~ Uniform(a, b); a ~ Normal(0, 10); b ~ Normal(0, 10)",
        {"y": (y7 := 2 + np.tanh(NOISE))},
        lambda a, b: normal(a, 0, 10) + normal(b, 0, 10) - 20 * np.log(b - a),
        {"a": linspace(-6, 0, 1501) + y7.min(), "b": linspace(0, 6, 1501) + y7.max()},
    ),
    "a funnel with few rows": (
        "y ~ Normal(m, s); m ~ Cauchy(0, 10); s ~ HalfCauchy(2)",
        {"y": (y8 := 4 + NOISE[:4])},
        lambda m, s: (
            stats.cauchy.logpdf(m, 0, 10) + stats.halfcauchy.logpdf(s, 0, 2) + normal_rows(y8, m, s)
        ),
        {"m": wide(4, 1, 1e5, 1201), "s": geomspace(0.1, 1e5, 1201)},
    ),
    "a prior that moves": (
        "y = 2.5; y ~ Normal(t, 1); t ~ Normal(0, tau); tau ~ LogNormal(0, 1)",
        None,
        lambda t, tau: stats.lognorm.logpdf(tau, 1) + normal(t, 0, tau) + normal(2.5, t, 1),
        {"t": wide(0, 0.01, 10, 1601), "tau": geomspace(2e-3, 3e3, 1201)},
    ),
    "separated data under a proper prior": (
        "y ~ Bernoulli(logistic(a + b * x)); a ~ Normal(0, 20); b ~ Normal(0, 20)",
        {"x": X - 0.3, "y": 1 * (X > 0.5)},
        lambda a, b: (
            normal(a, 0, 20)
            + normal(b, 0, 20)
            + rows(lambda x: log_expit(np.sign(x - 0.5) * (a + b * (x - 0.3))), X)
        ),
        {"a": linspace(-40, 8, 601), "b": linspace(-5, 140, 601)},
    ),
    "an imperfect test": (
        "k = 30; k ~ Binomial(100, p * s + (1 - p) * f); "
        "p ~ Beta(1, 1); s ~ Beta(9, 1); f ~ Beta(1, 9)",
        None,
        lambda p, s, f: (
            stats.beta.logpdf(s, 9, 1)
            + stats.beta.logpdf(f, 1, 9)
            + stats.binom.logpmf(30, 100, p * s + (1 - p) * f)
        ),
        {
            "p": linspace(0, 1, 161),
            "s": 1 - linspace(1, 0, 121) ** 1.5,
            "f": linspace(0, 1, 161) ** 1.5,
        },
    ),
    "a saturating curve": (
        "y ~ Normal(top * logistic(k * (x - 0.5)), s); "
        "top ~ HalfNormal(3); k ~ LogNormal(2, 0.7); s ~ HalfNormal(1)",
        {"x": X, "y": (y9 := expit(8 * (X - 0.5)) + 0.15 * NOISE)},
        lambda top, k, s: (
            stats.halfnorm.logpdf(top, 0, 3)
            + stats.lognorm.logpdf(k, 0.7, scale=np.exp(2))
            + stats.halfnorm.logpdf(s)
            - rows(lambda x, y: (y - top * expit(k * (x - 0.5))) ** 2, X, y9) / 2 / s**2
            - 20 * np.log(s * np.sqrt(2 * np.pi))
        ),
        {"top": wide(1, 0.2, 1, 161), "k": geomspace(0.3, 600, 241), "s": geomspace(0.07, 1, 121)},
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shape(judge, name):
    model, data, log_density, axes = SHAPES[name]
    truths, evidence = judge.brute_force(log_density, **axes)
    posterior = gb.fit(model.replace("; ", "\n"), data)
    judge.right_and_honest(posterior, truths, evidence, oracle_error=1e-4)


def test_a_narrow_posterior_far_out_in_the_prior(judge):
    y = 500 + 0.01 * NOISE
    variance = 1 / (1 + 20 / 0.01**2)
    truth = stats.norm(variance * y.sum() / 0.01**2, variance**0.5)
    posterior = gb.fit("y ~ Normal(t, 0.01)\nt ~ Normal(0, 1)", {"y": y})
    judge.right_and_honest(posterior, {"t": judge.figures(truth)})


@pytest.mark.parametrize(("x0", "y0"), [(0, 0), (1e9, 0), (0, 1e9), (2000, -1e9)])
def test_a_line_far_from_the_origin(judge, x0, y0):
    x, y = x0 + 1000 * X, y0 + X + NOISE
    line = stats.linregress(x - x0, y - y0)
    dof, widen = 17, (18 / 17) ** 0.5  # a flat prior on the scale costs one degree of freedom
    at_zero = line.stderr * np.sqrt(np.var(x - x0) + x.mean() ** 2)
    truths = {
        "a": stats.t(dof, y0 + line.intercept - line.slope * x0, at_zero * widen),
        "b": stats.t(dof, line.slope, line.stderr * widen),
    }
    model = "y ~ Normal(a + b * x, s)\na ~ Flat()\nb ~ Flat()\ns ~ HalfFlat()"
    posterior = gb.fit(model, {"x": x, "y": y})
    judge.right_and_honest(posterior, {k: judge.figures(v) for k, v in truths.items()})
    assert posterior.log_evidence is None


def test_a_support_that_few_parameter_values_reach(judge):
    y = np.random.default_rng(0).uniform(41, 43, 500)
    truth = stats.truncnorm((y.max() - 1) / 100, (y.min() + 1) / 100, scale=100)
    uniform = stats.uniform(y.max() - 1, 2 - np.ptp(y))  # SciPy's sd cancels on so short a range
    figures = judge.figures(truth) | {"sd": uniform.std()}
    posterior = gb.fit("y ~ Uniform(t - 1, t + 1)\nt ~ Normal(0, 100)", {"y": y})
    judge.right_and_honest(posterior, {"t": figures})


@pytest.mark.parametrize("se", [15, 0.1])
def test_a_hierarchy_with_weak_and_with_strong_data(judge, se):
    y = np.array([28.0, 8, -3])

    def collapsed(mu, tau):
        prior = normal(mu, 0, 10) + stats.halfnorm.logpdf(tau, 0, 10)
        return prior + normal_rows(y, mu, np.hypot(tau, se))

    truths, evidence = judge.brute_force(
        collapsed, mu=linspace(-60, 70, 601), tau=linspace(0, 70, 601)
    )
    model = (
        f"y ~ Normal(t[g], {se})\nt[g] ~ Normal(mu, tau)\nmu ~ Normal(0, 10)\ntau ~ HalfNormal(10)"
    )
    posterior = gb.fit(model, {"g": list("abc"), "y": y})
    judge.right_and_honest(posterior, truths, evidence, oracle_error=1e-5)


def test_a_hierarchy_whose_noise_is_unknown(judge):
    y = np.array([[1.0, 2, 1.4], [4, 3, 3.9]])

    def collapsed(tau, s):
        within = -4 * np.log(s) - 3 * y.var(axis=1).sum() / 2 / s**2
        return within + normal_rows(y.mean(axis=1), 0, np.sqrt(tau**2 + s**2 / 3)) - tau - s

    truths, _ = judge.brute_force(collapsed, tau=linspace(0, 25, 901), s=geomspace(0.1, 15, 901))
    model = "y ~ Normal(t[g], s)\nt[g] ~ Normal(0, tau)\ntau ~ Exponential(1)\ns ~ Exponential(1)"
    posterior = gb.fit(model, {"g": list("aaabbb"), "y": y.ravel()})
    judge.right_and_honest(posterior, truths, oracle_error=1e-5)


@pytest.mark.parametrize("condition", ["x < 0.5", "x < c / 10"])
def test_regimes_a_billion_apart(judge, condition):
    y = 1e9 * (X > 0.5) + NOISE
    model = f"y ~ Normal(where({condition}, a, b), 1)\nc ~ DiscreteUniform(3, 7)\n"
    posterior = gb.fit(model + "a ~ Normal(0, 1e9)\nb ~ Normal(0, 1e12)", {"x": X, "y": y})
    sides = {"a": y[:10], "b": y[10:]}
    truths = {name: judge.figures(stats.norm(v.mean(), 10**-0.5)) for name, v in sides.items()}
    judge.right_and_honest(posterior, truths)


def test_two_change_points():
    y = np.random.default_rng(1).poisson(np.repeat([2, 12, 2], 12))
    sums, (c, d) = np.cumsum([0, *y]), np.triu_indices(36, 1)
    inner, rows = sums[d] - sums[c], d - c
    parts = ((inner, rows), (y.sum() - inner, 36 - rows))
    p = softmax(sum(gammaln(2 + k) - (2 + k) * np.log(0.5 + n) for k, n in parts) - np.log(35 - c))
    posterior = gb.fit(
        "y ~ Poisson(where(t < c, a, where(t < d, b, a)))\na ~ Gamma(2, 0.5)\nb ~ Gamma(2, 0.5)\n"
        "c ~ DiscreteUniform(0, 34)\nd ~ DiscreteUniform(c + 1, 35)",
        {"t": range(36), "y": y},
    )
    length, b = posterior["d - c"], posterior["b"]
    assert length.mean == pytest.approx(p @ rows, abs=1e-3 * length.sd)
    assert b.mean == pytest.approx(p @ ((2 + inner) / (0.5 + rows)), abs=1e-3 * b.sd)
    draws = posterior.sample(2000, seed=0)
    assert np.mean(draws["d"] - draws["c"] == 12) == pytest.approx(p[rows == 12].sum(), abs=0.04)


def test_a_count_of_unknown_size_beside_a_rate():
    y, n = np.array([16, 18, 22, 25, 27]), np.arange(27, 1500)[:, None]
    choose = stats.binom.logpmf(y, n, 0.5).sum(axis=1) + 5 * n[:, 0] * np.log(2)
    a, b = 2 + y.sum(), 2 + 5 * n[:, 0] - y.sum()
    weight = np.exp(choose + stats.nbinom.logpmf(n[:, 0], 4, 4 / 104) + betaln(a, b) - betaln(2, 2))
    p = weight / weight.sum()
    posterior = gb.fit("y ~ Binomial(N, p)\nN ~ NegativeBinomial(100, 4)\np ~ Beta(2, 2)", {"y": y})
    assert posterior["N"].mean == pytest.approx(p @ n[:, 0], abs=1e-3 * posterior["N"].sd)
    assert posterior["N"].median == n[np.searchsorted(p.cumsum(), 0.5), 0]
    assert posterior["p"].mean == pytest.approx(p @ (a / (a + b)), abs=1e-3 * posterior["p"].sd)
    assert posterior.log_evidence == pytest.approx(np.log(weight.sum()), abs=1e-3)


def test_a_change_point_that_is_continuous():
    y = 1.5 * (X > 0.4) + NOISE
    weights = []
    for k in range(1, 20):  # between two neighbouring x, each side is a conjugate Normal
        sides = (
            stats.multivariate_normal(np.zeros(len(v)), np.eye(len(v)) + 25) for v in (y[:k], y[k:])
        )
        weights.append(np.prod([s.pdf(v) for s, v in zip(sides, (y[:k], y[k:]), strict=True)]) / 19)
    p = np.array(weights) / sum(weights)
    model = (
        "y ~ Normal(where(x < c, a, b), 1)\na ~ Normal(0, 5)\nb ~ Normal(0, 5)\nc ~ Uniform(0, 1)"
    )
    c = (posterior := gb.fit(model, {"x": X, "y": y}))["c"]
    assert c.mean == pytest.approx(p @ (X[1:] + X[:-1]) / 2, abs=1e-3 * c.sd)
    assert c.median == pytest.approx(np.interp(0.5, [0, *p.cumsum()], X), abs=3e-3 * c.sd)
    assert posterior.log_evidence == pytest.approx(np.log(sum(weights)), abs=1e-3)


@pytest.mark.parametrize("thickness", [0.01, 0.1685215143103623, 0.5])
def test_a_parabola_of_any_thickness(judge, thickness):
    centre = -0.8211599492508597
    model = f"y = 0\ny ~ Normal(b - a**2, {thickness})\na ~ Normal({centre}, 1)\nb ~ Flat()"
    judge.right_and_honest(gb.fit(model), {"a": judge.figures(stats.norm(centre))})


def test_a_curved_ridge_is_followed_past_the_points_of_its_first_sample(judge):
    model = "y ~ Normal(b - a**2, 0.08016)\na ~ Normal(1.3344, 1)\nb ~ Flat()"
    judge.right_and_honest(gb.fit(model, {"y": [0.0]}), {"a": judge.figures(stats.norm(1.3344))})
