"""Mixtures beside integrated-out effects, against enumeration and brute force."""

from itertools import product

import numpy as np
import pytest
from scipy import optimize, special, stats

import gridbayes as gb


def assert_spike_and_slab(quantity, weights, means, sds):
    """Against Normals with these weights, of which those with no sd are the spike at 0."""
    weights, means, sds = map(np.ravel, np.broadcast_arrays(weights, means, sds))
    mean = weights @ means
    sd = np.sqrt(weights @ (sds**2 + (means - mean) ** 2))
    assert (quantity.mean, quantity.sd) == pytest.approx((mean, sd), abs=1e-3 * sd)

    def below(x):
        return weights @ np.where(sds > 0, stats.norm.cdf(x, means, sds + 1e-300), x >= 0)

    exact = [optimize.bisect(lambda x, q=q: below(x) - q, -20, 20) for q in (0.05, 0.5, 0.95)]
    width = min(sd, (exact[2] - exact[0]) / 3.29)
    found = [quantity.quantile(q) for q in (0.05, 0.5, 0.95)]
    assert found == pytest.approx(exact, abs=3e-3 * width + 1e-9)


def test_eight_spike_and_slab_coefficients():
    rng, sigma = np.random.default_rng(3), np.linspace(0.5, 2, 60)
    x = rng.normal(size=(100, 8))
    y = rng.normal(x[:, :3] @ [0.5, 0.25, -0.2])
    lines = [f"b{j} ~ Mixture(1: 0, 1: Normal(0, 1))" for j in range(8)]
    mean = " + ".join(f"b{j} * x{j}" for j in range(8))
    model = "\n".join([f"y ~ Normal({mean}, s)", "s ~ HalfNormal(2)", *lines])
    post = gb.fit(model, {"y": y} | {f"x{j}": x[:, j] for j in range(8)})

    kept = np.array(list(product([0, 1], repeat=8)))[:, None]
    designs = x * kept[..., None, :]
    precision = designs.mT @ designs / sigma[:, None, None] ** 2 + np.eye(8)
    covariance, pull = np.linalg.inv(precision), y @ designs / sigma[:, None] ** 2
    means = np.einsum("...ij,...j->...i", covariance, pull)
    logs = ((means * pull).sum(axis=2) - np.linalg.slogdet(precision)[1]) / 2
    logs += stats.norm.logpdf(y[:, None], 0, sigma).sum(axis=0) + stats.halfnorm.logpdf(sigma, 0, 2)
    sds, weights = kept * np.sqrt(np.einsum("...ii->...i", covariance)), special.softmax(logs)
    for j in range(8):
        assert_spike_and_slab(post[f"b{j}"], weights, means[..., j], sds[..., j])
    assert post.prob("b7 == 0") == pytest.approx(weights[kept[:, 0, 7] == 0].sum(), abs=1e-3)


def test_a_spike_and_slab_for_each_label():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(20), 5)
    y = rng.normal((rng.normal(0, 2, 20) * (rng.random(20) < 0.4))[g])
    model = "y ~ Normal(a[g], 1)\na[g] ~ Mixture(1 - w: 0, w: Normal(0, 2))\nw ~ Beta(2, 2)"
    post, w = gb.fit(model, {"g": g, "y": y}), np.linspace(0, 1, 401)[1:-1, None]
    average, variance = y.reshape(20, 5).mean(axis=1), 1 / (5 + 1 / 4)
    spike = (1 - w) * stats.norm.pdf(average, 0, np.sqrt(1 / 5))
    slab = w * stats.norm.pdf(average, 0, np.sqrt(4 + 1 / 5))
    weights = special.softmax(np.log(spike + slab).sum(axis=1) + stats.beta.logpdf(w[:, 0], 2, 2))
    for j, share in enumerate(weights @ (slab / (spike + slab))):
        means, sds = [0, 5 * average[j] * variance], [0, np.sqrt(variance)]
        assert_spike_and_slab(post[f"a[{j}]"], [1 - share, share], means, sds)


def test_two_populations_with_a_shared_effect_for_each_label():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(8), 12)
    y = rng.normal(5 * (rng.random(96) < 0.4) + rng.normal(0, 0.7, 8)[g])
    model = """
        y ~ Mixture(0.6: Normal(low + a[g], 1), 0.4: Normal(high + a[g], 1))
        low ~ Normal(2, 4)
        high ~ Normal(2, 4)
        observe low < high
        a[g] ~ Normal(0, tau)
        tau ~ HalfNormal(1)
    """
    post = gb.fit(model, {"g": g, "y": y})
    low, gap, tau = np.arange(-3, 3, 0.1), np.arange(3.6, 6.6, 0.1), np.arange(0.025, 3.5, 0.05)
    level = np.arange(-5, 5, 0.01)  # low + a
    residual = y[:, None, None] - level
    rows = 0.6 * stats.norm.pdf(residual) + 0.4 * stats.norm.pdf(residual - gap[:, None])
    prior = stats.norm.pdf(level[:, None, None], low[:, None], tau)
    joint = np.tensordot(rows.reshape(8, 12, len(gap), -1).prod(axis=1), prior, 1).prod(axis=0)
    joint *= stats.norm.pdf([low + 0 * gap[:, None], low + gap[:, None]], 2, 4).prod(0)[..., None]
    joint *= stats.halfnorm.pdf(tau)
    for name, values, others in (("low", low, (0, 2)), ("tau", tau, (0, 1))):
        mean = np.average(values, weights=joint.sum(axis=others))
        assert post[name].mean == pytest.approx(mean, abs=1e-3 * post[name].sd)


def test_interval_censored_lifetimes_in_two_groupings_agree_with_exact_ones():
    rng, g, h = np.random.default_rng(1), np.arange(96) % 8, np.arange(96) // 8
    t = rng.weibull(1.5, 96) * np.exp(2 + rng.normal(0, 0.4, 8)[g])
    low = np.floor(t / 3) * 3
    data = {"g": g, "h": h, "t": t, "low": low, "high": np.where(t > 14, np.inf, low + 3)}
    priors = """
        a[g] ~ Normal(0, s)
        b[h] ~ Normal(0, r)
        k ~ LogNormal(0, 0.5)
        m ~ Normal(2, 1)
        s ~ HalfNormal(1)
        r ~ HalfNormal(1)
    """
    exact = gb.fit("t ~ Weibull(k, exp(m + a[g] + b[h]))" + priors, data)["k"]
    coarse = gb.fit("low ~ Weibull(k, exp(m + a[g] + b[h])) upto(high)" + priors, data)["k"]
    assert coarse.mean == pytest.approx(exact.mean, abs=2 * coarse.sd)
    assert coarse.sd > exact.sd
