"""Every conjugate pair, at random sizes and scales, against its closed form."""

import os

import numpy as np
import pytest
from scipy import special, stats

import gridbayes as gb

SEEDS = range(int(os.environ.get("GRIDBAYES_SEEDS", 6)))


def size(rng):
    return int(10 ** rng.uniform(0, 3.5))


def shapes(rng):
    return map(float, 10 ** rng.uniform(-0.4, 1.7, 2))


def chib(prior, log_likelihood, posterior):
    """The evidence is prior times likelihood over posterior, at any point."""
    x = posterior.median()
    return prior.logpdf(x) + log_likelihood(x).sum() - posterior.logpdf(x)


def beta_binomial(rng):
    (a, b), n = shapes(rng), rng.integers(1, 10 ** rng.integers(1, 6), size(rng))
    y = rng.binomial(n, 10 ** rng.uniform(-4, 0))
    truth = stats.beta(a + y.sum(), b + (n - y).sum())
    evidence = chib(stats.beta(a, b), lambda p: stats.binom.logpmf(y, n, p), truth)
    return f"y ~ Binomial(n, t)\nt ~ Beta({a}, {b})", {"y": y, "n": n}, truth, evidence


def beta_bernoulli(rng):
    (a, b), y = shapes(rng), rng.binomial(1, rng.beta(0.3, 0.3), size(rng))
    truth = stats.beta(a + y.sum(), b + (1 - y).sum())
    evidence = chib(stats.beta(a, b), lambda p: stats.bernoulli.logpmf(y, p), truth)
    return f"y ~ Bernoulli(t)\nt ~ Beta({a}, {b})", {"y": y}, truth, evidence


def beta_geometric(rng):
    (a, b), y = shapes(rng), rng.geometric(10 ** rng.uniform(-4, 0), size(rng))
    truth = stats.beta(a + len(y), b + (y - 1).sum())
    evidence = chib(stats.beta(a, b), lambda p: stats.geom.logpmf(y, p), truth)
    return f"y ~ Geometric(t)\nt ~ Beta({a}, {b})", {"y": y}, truth, evidence


def beta_negative_binomial(rng):
    (a, b), y = shapes(rng), rng.negative_binomial(3, rng.uniform(0.01, 0.9), size(rng))
    truth = stats.beta(a + 3 * len(y), b + y.sum())
    evidence = chib(stats.beta(a, b), lambda p: stats.nbinom.logpmf(y, 3, p), truth)
    model = f"y ~ NegativeBinomial(3 * (1 - t) / t, 3)\nt ~ Beta({a}, {b})"
    return model, {"y": y}, truth, evidence


def gamma_poisson(rng):
    (a, b), hours = shapes(rng), rng.uniform(0.1, 10, size(rng))
    y = rng.poisson(10 ** rng.uniform(-3, 4) * hours)
    truth = stats.gamma(a + y.sum(), scale=1 / (b + hours.sum()))
    evidence = chib(
        stats.gamma(a, scale=1 / b), lambda t: stats.poisson.logpmf(y, t * hours), truth
    )
    return f"y ~ Poisson(t * h)\nt ~ Gamma({a}, {b})", {"y": y, "h": hours}, truth, evidence


def gamma_exponential(rng):
    (a, b), y = shapes(rng), rng.exponential(10 ** rng.uniform(-6, 6), size(rng))
    ended = rng.random(len(y)) < 0.7
    truth = stats.gamma(a + ended.sum(), scale=1 / (b + y.sum()))
    evidence = chib(stats.gamma(a, scale=1 / b), lambda t: ended * np.log(t) - t * y, truth)
    model = f"y ~ Exponential(t) censored(c)\nt ~ Gamma({a}, {b})"
    return model, {"y": y, "c": 1 - ended}, truth, evidence


def gamma_gamma(rng):
    (a, b), y = shapes(rng), rng.gamma(2.5, 10 ** rng.uniform(-6, 6), size(rng))
    truth = stats.gamma(a + 2.5 * len(y), scale=1 / (b + y.sum()))
    evidence = chib(
        stats.gamma(a, scale=1 / b), lambda t: stats.gamma.logpdf(y, 2.5, scale=1 / t), truth
    )
    return f"y ~ Gamma(2.5, t)\nt ~ Gamma({a}, {b})", {"y": y}, truth, evidence


def gamma_precision(rng):
    (a, b), y = shapes(rng), rng.normal(0, 10 ** rng.uniform(-4, 4), size(rng))
    truth = stats.gamma(a + len(y) / 2, scale=1 / (b + y @ y / 2))
    evidence = chib(stats.gamma(a, scale=1 / b), lambda t: stats.norm.logpdf(y, 0, t**-0.5), truth)
    return f"y ~ Normal(0, 1 / sqrt(t))\nt ~ Gamma({a}, {b})", {"y": y}, truth, evidence


def normal_normal(rng):
    sigma = 10 ** rng.uniform(-6, 6)
    tau, centre = sigma * 10 ** rng.uniform(-2, 4), sigma * rng.normal() * 10 ** rng.uniform(0, 6)
    y = rng.normal(centre + 5 * tau * rng.normal(), sigma, size(rng))
    variance = 1 / (1 / tau**2 + len(y) / sigma**2)
    truth = stats.norm(centre + variance * (y - centre).sum() / sigma**2, variance**0.5)
    evidence = chib(stats.norm(centre, tau), lambda t: stats.norm.logpdf(y, t, sigma), truth)
    return f"y ~ Normal(t, {sigma})\nt ~ Normal({centre}, {tau})", {"y": y}, truth, evidence


def pareto_uniform(rng):
    y = rng.uniform(0, 10 ** rng.uniform(-6, 6), size(rng) + 4)
    return (
        "y ~ Uniform(0, t)\nt ~ HalfFlat()",
        {"y": y},
        stats.pareto(len(y) - 1, scale=y.max()),
        None,
    )


PAIRS = [
    *(beta_binomial, beta_bernoulli, beta_geometric, beta_negative_binomial, gamma_poisson),
    *(gamma_exponential, gamma_gamma, gamma_precision, normal_normal, pareto_uniform),
]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("pair", PAIRS)
def test_one_parameter(judge, pair, seed):
    model, data, truth, evidence = pair(np.random.default_rng([seed, PAIRS.index(pair)]))
    judge.right_and_honest(gb.fit(model, data), {"t": judge.figures(truth)}, evidence)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("slopes", [1, 2, 3, 4, 5])
def test_regression_with_a_normal_gamma_prior(judge, slopes, seed):
    rng = np.random.default_rng([seed, slopes])
    n, scale = 8 + 3 * slopes + size(rng), 10 ** rng.uniform(-2, 2)
    x = rng.normal(size=(n, slopes)) @ rng.normal(size=(slopes, slopes)) + rng.normal(size=slopes)
    y = x @ rng.normal(0, 2 * scale, slopes) + rng.normal(0, scale, n)
    precision = x.T @ x + np.eye(slopes) / 9
    centre = np.linalg.solve(precision, x.T @ y)
    a, b = 2 + n / 2, scale**2 + (y @ y - centre @ precision @ centre) / 2
    spread = np.sqrt(np.diag(np.linalg.inv(precision)) * b / a)
    truths = {f"b{i}": stats.t(2 * a, centre[i], spread[i]) for i in range(slopes)}
    truths["tau"] = stats.gamma(a, scale=1 / b)
    evidence = (
        special.gammaln(a) - a * np.log(b) + 2 * np.log(scale**2) - n / 2 * np.log(2 * np.pi)
    ) - np.linalg.slogdet(9 * precision)[1] / 2
    model = [f"b{i} ~ Normal(0, 3 / sqrt(tau))" for i in range(slopes)]
    model += [f"y ~ Normal({' + '.join(f'b{i} * x{i}' for i in range(slopes))}, 1 / sqrt(tau))"]
    model += [f"tau ~ Gamma(2, {scale**2})"]
    posterior = gb.fit("\n".join(model), {"y": y} | {f"x{i}": x[:, i] for i in range(slopes)})
    judge.right_and_honest(posterior, {k: judge.figures(v) for k, v in truths.items()}, evidence)


def test_the_judge_rejects_a_posterior_that_is_off_by_one_count(judge):
    posterior = gb.fit("k = 1200\nk ~ Binomial(2000, t)\nt ~ Beta(1, 1)")
    judge.right_and_honest(posterior, {"t": judge.figures(stats.beta(1201, 801))})
    with pytest.raises(AssertionError):
        judge.right_and_honest(posterior, {"t": judge.figures(stats.beta(1201, 802))})
