"""Simulated models that each strain one part of the Laplace proposal."""

import numpy as np
from scipy import special

from . import cases


def regression(line, outcome, size, rows, prior="Normal(0, 1)", strength=1.2):
    """`outcome` draws y from a generator and the linear predictor."""
    rng = np.random.default_rng(size + rows)
    x = rng.normal(size=(rows, size))
    model, data = cases._regression(line, x, prior)
    return model, data | {"y": outcome(rng, x @ rng.normal(size=size) * strength / size**0.5)}


def grouped(line, outcome, sizes, rows, sd=0.8, mean=0.0, prior="Normal(0, {})", nested=False):
    """With an effect for each of some groupings, which are crossed unless they are nested."""
    rng, data, eta = np.random.default_rng(rows), {}, np.full(rows, mean)
    for k, size in enumerate(sizes):
        is_coarser = nested and k
        data[f"g{k}"] = data["g0"] % size if is_coarser else cases.labels(rng, size, rows)
        eta += rng.normal(0, sd, size)[data[f"g{k}"]]
    each = range(len(sizes))
    lines = [line.format("a" + "".join(f" + u{k}[g{k}]" for k in each)), "a ~ Normal(0, 3)"]
    lines += [f"u{k}[g{k}] ~ {prior.format(f't{k}')}\nt{k} ~ HalfNormal(1)" for k in each]
    return "\n".join(lines), data | {"y": outcome(rng, eta)}


LOGISTIC = "y ~ Bernoulli(logistic({}))", lambda rng, eta: rng.binomial(1, special.expit(eta))
POISSON = "y ~ Poisson(exp({}))", lambda rng, eta: rng.poisson(np.exp(eta))
ROBUST = (
    "y ~ StudentT(nu, {}, s)\ns ~ HalfNormal(2)\nnu ~ Gamma(2, 0.1)",
    lambda rng, eta: eta + rng.standard_t(2, len(eta)),
)
WILD = (
    "y ~ Cauchy({}, s)\ns ~ HalfNormal(1)",
    lambda rng, eta: eta + rng.standard_cauchy(len(eta)) / 2,
)
NORMAL = "y ~ Normal({}, s)\ns ~ HalfNormal(2)", lambda rng, eta: rng.normal(eta)


def a_rare_predictor():
    """Its rows have no successes, so only the prior bounds its coefficient from below."""
    model, data = regression(*LOGISTIC, 7, 200, "Normal(0, 10)")
    return model, data | {"x0": 1.0 * (np.cumsum(1 - data["y"]) * (1 - data["y"]) % 40 == 1)}


def far_from_its_prior():
    model, data = regression(*ROBUST, 7, 60, "Normal(0, 1000)")
    return model.replace("HalfNormal(2)", "HalfCauchy(0.1)"), data | {"y": 300 * data["y"]}


def one_label_of_all_successes():
    model, data = grouped(*LOGISTIC, (7, 3), 300, sd=0.4)
    return model, data | {"y": np.maximum(data["y"], data["g0"] == 0)}


def correlated_slopes():
    rng, g = np.random.default_rng(0), np.arange(900) % 30
    x, u = rng.integers(2, size=900), rng.normal(0, 0.7, 30)[g]
    model = """
        y ~ Bernoulli(logistic(a + u[g] + (b + v[g]) * x))
        u[g] ~ Normal(0, s)
        v[g] ~ Normal(rho * t / s * u[g], t * sqrt(1 - rho**2))
        rho ~ Uniform(-1, 1)
        s ~ HalfNormal(1)
        t ~ HalfNormal(1)
        a ~ Normal(0, 2)
        b ~ Normal(0, 2)
    """
    return model, {"g": g, "x": x, "y": LOGISTIC[1](rng, u - 1.5 * u * x)}


def growth_curves():
    rng, g = np.random.default_rng(0), np.arange(96) % 12
    t, (height, rate) = rng.uniform(0, 10, 96), rng.normal(size=(2, 12))[:, g]
    model = """
        y ~ Normal(A[g] * (1 - exp(-exp(k[g]) * t)), s)
        A[g] ~ Normal(mu, tau)
        k[g] ~ Normal(m, 0.4)
        mu ~ Normal(5, 10)
        m ~ Normal(0, 2)
        tau ~ HalfNormal(2)
        s ~ HalfNormal(1)
    """
    mean = (10 + height) * (1 - np.exp(-np.exp(0.4 * rate - 1.5) * t))
    return model, {"g": g, "t": t, "y": rng.normal(mean, 0.5)}


MODELS = {
    "one label of all successes": one_label_of_all_successes,
    "correlated slopes": correlated_slopes,
    "growth curves": growth_curves,
    "wild groups": lambda: grouped(*WILD, (15, 4), 45),
    "an effect for each row": lambda: grouped(*POISSON, (120, 40), 120, sd=1.0, nested=True),
    "few binary rows": lambda: regression(*LOGISTIC, 20, 70, "Normal(0, 2.5)"),
    "a rare predictor": a_rare_predictor,
    "outliers": lambda: regression(*ROBUST, 7, 40),
    "far from its prior": far_from_its_prior,
    "a shape beside the mean": lambda: regression(
        "y ~ Gamma(k, exp(a + {}))\nk ~ Gamma(2, 0.1)\na ~ Normal(0, 5)",
        lambda rng, eta: rng.gamma(30, np.exp(-eta)),
        7,
        100,
    ),
    "a lasso": lambda: regression(
        NORMAL[0] + "\nt ~ HalfNormal(1)", NORMAL[1], 20, 150, "Laplace(0, t)"
    ),
    "small binary groups": lambda: grouped(*LOGISTIC, (150, 5), 600, sd=1.5),
    "few counts": lambda: grouped(*POISSON, (100, 3), 400, sd=0.6),
    "overdispersed groups": lambda: grouped(
        "y ~ NegativeBinomial(exp({}), k)\nk ~ Gamma(2, 0.2)",
        lambda rng, eta: rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
        (60, 30),
        240,
        sd=1.2,
        mean=1.5,
        nested=True,
    ),
    "few labels": lambda: grouped(*LOGISTIC, (5, 4, 4), 400, sd=0.3),
    "one-sided labels": lambda: grouped(*LOGISTIC, (8, 6), 300, sd=2.5, mean=1.5),
    "robust groups": lambda: grouped(*ROBUST, (20, 6), 50),
    "products of rates": lambda: cases.crossed_counts(np.random.default_rng(0), 60, 40)[:2],
}
