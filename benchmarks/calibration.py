"""Simulation-based calibration of each method for large models.

Parameters are drawn from the prior and data from the likelihood, without the engine. If the
posterior is right, any function of the true parameters ranks uniformly among those of its draws.
The control pulls the same draws towards their mean, and must fail.

    python benchmarks/calibration.py [FITS]
"""

import sys
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import gridbayes as gb

DRAWS = 199
LEVEL = 0.001


def members(name, values, first=0):
    return {f"{name}[{i}]": x for i, x in enumerate(values, first)}


def gaussian_groups(rng):
    g, x = np.arange(60) % 30, rng.normal(size=60)
    (mu, b), (tau, sigma) = rng.normal(size=2), abs(rng.normal(size=2))
    a = rng.normal(mu, tau, 30)
    model = """
        y ~ Normal(a[g] + b * x, sigma)
        a[g] ~ Normal(mu, tau)
        mu ~ Normal(0, 1)
        b ~ Normal(0, 1)
        tau ~ HalfNormal(1)
        sigma ~ HalfNormal(1)
    """
    data = {"g": g, "x": x, "y": rng.normal(a[g] + b * x, sigma)}
    return model, data, {"mu": mu, "b": b, "tau": tau, "sigma": sigma} | members("a", a)


def binomial_groups(rng):
    mu, tau = rng.normal(), abs(rng.normal())
    a = rng.normal(mu, tau, 30)
    model = """
        y ~ Binomial(6, logistic(a[g]))
        a[g] ~ Normal(mu, tau)
        mu ~ Normal(0, 1)
        tau ~ HalfNormal(1)
    """
    data = {"g": np.arange(30), "y": rng.binomial(6, special.expit(a))}
    return model, data, {"mu": mu, "tau": tau} | members("a", a)


def hidden_counts(rng):
    p = rng.beta(2, 2)
    z = rng.binomial(6, p, 30)
    model = "y ~ Normal(z[row], 1)\nz[row] ~ Binomial(6, p)\np ~ Beta(2, 2)"
    return model, {"y": rng.normal(z)}, {"p": p} | members("z", z, first=1)


def crossed_groups(rng):
    (g, h), (s, t) = np.indices((15, 12)).reshape(2, -1), rng.lognormal(-0.5, 0.4, 2)
    mu, u, v = rng.normal(), rng.normal(0, s, 15), rng.normal(0, t, 12)
    model = """
        y ~ Bernoulli(logistic(mu + u[g] + v[h]))
        u[g] ~ Normal(0, s)
        v[h] ~ Normal(0, t)
        mu ~ Normal(0, 1)
        s ~ LogNormal(-0.5, 0.4)
        t ~ LogNormal(-0.5, 0.4)
    """
    data = {"g": g, "h": h, "y": rng.binomial(1, special.expit(mu + u[g] + v[h]))}
    return model, data, {"mu": mu, "s": s, "t": t} | members("u", u) | members("v", v)


def robust_regression(rng):
    """So few rows for each coefficient that importance weights would degenerate."""
    x, b, s = rng.normal(size=(30, 60)), rng.normal(size=30), rng.lognormal(0, 0.3)
    line = " + ".join(f"b{j} * x{j}" for j in range(30))
    priors = "".join(f"b{j} ~ Normal(0, 1)\n" for j in range(30))
    model = f"y ~ StudentT(3, {line}, s)\n{priors}s ~ LogNormal(0, 0.3)"
    data = {"y": b @ x + s * rng.standard_t(3, 60)} | {f"x{j}": row for j, row in enumerate(x)}
    return model, data, {"s": s} | {f"b{j}": value for j, value in enumerate(b)}


MODELS = {  # by the words in which a summary names the method
    "exact integration": gaussian_groups,
    "adaptive quadrature": binomial_groups,
    "exact sum": hidden_counts,
    "Laplace approximation": crossed_groups,
    "Hamiltonian": robust_regression,
}
FEWER = {"Hamiltonian": 4}  # times fewer fits: each takes seconds, but has many parameters to rank


class Result(NamedTuple):
    p_value: float
    control: float
    refused: int


def ranks(truth, draws, rng):
    """In (0, 1), with ties broken at random: each parameter's, and its distance from the mean's."""
    points = np.c_[truth, draws]
    spread = np.maximum(points.std(axis=1, keepdims=True), 1e-12)
    distance = np.square((points - points.mean(axis=1, keepdims=True)) / spread).sum(axis=0)
    points = np.vstack([points, distance])
    below, tied = (points < points[:, :1]).sum(axis=1), (points == points[:, :1]).sum(axis=1)
    return (below + tied * rng.random(len(points))) / points.shape[1]


def uniformity(table):
    """The least Kolmogorov-Smirnov p-value of the columns, with Bonferroni's correction."""
    p_values = stats.ks_1samp(table, stats.uniform.cdf, axis=0).pvalue
    return min(1.0, p_values.min() * len(p_values))


def calibrate(method, fits, narrowing):
    rng, plain, narrowed = np.random.default_rng(0), [], []
    for seed in range(fits):
        model, data, truth = MODELS[method](np.random.default_rng([1, seed]))
        try:
            post = gb.fit(model, data)
        except gb.Error:
            continue
        assert method in post.fitted.approximations[0].method
        sample, values = post.sample(DRAWS, seed=seed), list(truth.values())
        draws = np.array([sample[name] for name in truth], float)
        mean = draws.mean(axis=1, keepdims=True)
        plain.append(ranks(values, draws, rng))
        narrowed.append(ranks(values, mean + narrowing * (draws - mean), rng))
    return Result(uniformity(plain), uniformity(narrowed), fits - len(plain))


if __name__ == "__main__":
    fits, passed = int(sys.argv[1]) if sys.argv[1:] else 300, True
    print("| Method | Fits | Refused | p-value | Control, 10% too narrow |\n|---|--:|--:|--:|--:|")
    for method in MODELS:
        own = fits // FEWER.get(method, 1)
        p_value, control, refused = calibrate(method, own, narrowing=0.9)
        print(f"| {method} | {own} | {refused} | {p_value:.2g} | {control:.2g} |", flush=True)
        passed &= p_value > LEVEL > control
    sys.exit(not passed)
