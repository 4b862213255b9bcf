"""Sums and maxima of a hierarchy's effects, at its own targets, against quadrature."""

import pickle

import numpy as np
import pytest
from scipy import interpolate, stats

import gridbayes as gb

LEVELS = 0.05, 0.5, 0.95


class Truth:
    """A distribution from its cumulative probabilities on a fine grid."""

    def __init__(self, x, below):
        p, middles = np.diff(below), (x[1:] + x[:-1]) / 2
        self.mean = p @ middles
        self.sd = np.sqrt(p @ np.square(middles - self.mean))
        self.quantiles = np.interp(LEVELS, below, x)

    def check(self, quantity):
        found = quantity.mean, quantity.sd
        assert found == pytest.approx((self.mean, self.sd), abs=1e-3 * self.sd)
        quantiles = [*map(quantity.quantile, LEVELS)]
        assert quantiles == pytest.approx(self.quantiles, abs=3e-3 * self.sd)


class Hierarchy:
    """`given` is each member's distribution [point, member, 1], at points with these `weights`."""

    def __init__(self, model, data, given, weights, x):
        self.posterior = gb.fit(f"{model}; action pick[g]: a[g]".replace("; ", "\n"), data)
        self.given, self.weights, self.x = given, weights / weights.sum(), x
        self.below = given.cdf(x)
        self.largest = Truth(x, self.weights @ self.below.prod(axis=1))
        others = self.below.prod(axis=1, keepdims=True) / np.maximum(self.below, 1e-300)
        self.chances = self.weights @ np.trapezoid(given.pdf(x) * others, x)


@pytest.fixture(scope="module")
def normal():
    y = np.random.default_rng(1).normal(0, 1.4, 16)
    nodes, shares = np.polynomial.legendre.leggauss(12)
    m, tau = (x.ravel() for x in np.meshgrid(np.linspace(-3, 3, 31), 1.25 + 0.75 * nodes))
    weights = stats.norm.pdf(y[:, None], m, np.hypot(1, tau)).prod(axis=0) * stats.norm.pdf(m, 0, 5)
    weights *= np.repeat(shares, 31)
    kept = (tau**2 / (1 + tau**2))[:, None, None]
    given = stats.norm(kept * y[:, None] + (1 - kept) * m[:, None, None], np.sqrt(kept))
    model = "y ~ Normal(a[g], 1); a[g] ~ Normal(m, tau); m ~ Normal(0, 5); tau ~ Uniform(0.5, 2)"
    return Hierarchy(model, {"g": np.arange(16), "y": y}, given, weights, np.linspace(-6, 6, 801))


@pytest.fixture(scope="module")
def counts():
    k, b = np.random.default_rng(3).poisson(6, 30), np.linspace(0.15, 1.2, 60)
    weights = stats.gamma.pdf(b, 2) * stats.nbinom.pmf(k[:, None], 3, b / (1 + b)).prod(axis=0)
    given = stats.gamma(3 + k[:, None], scale=1 / (1 + b[:, None, None]))
    model = "k ~ Poisson(a[g]); a[g] ~ Gamma(3, b); b ~ Gamma(2, 1)"
    return Hierarchy(model, {"g": np.arange(30), "k": k}, given, weights, np.linspace(0, 40, 3001))


@pytest.fixture(params=["normal", "counts"])
def pooled(request):
    return request.getfixturevalue(request.param)


def test_the_largest_member(pooled):
    pooled.largest.check(pooled.posterior["max(a[g])"])


def test_the_smallest_member(counts):
    below = 1 - counts.weights @ (1 - counts.below).prod(axis=1)
    Truth(counts.x, below).check(counts.posterior["min(a[g])"])


def test_picking_a_member(pooled):
    decision, means = pooled.posterior.decide(), pooled.weights @ pooled.given.mean()[..., 0]
    found = [decision.actions[f"pick[{i}]"].p_best for i in range(len(means))]
    assert found == pytest.approx(pooled.chances, abs=1e-3)
    exact = pooled.largest.mean - means.max()
    assert decision.evpi == pytest.approx(exact, abs=1e-3 * decision.scale)


@pytest.mark.parametrize(("condition", "leads"), [("==", True), (">=", True), ("<", False)])
def test_the_chance_that_a_member_is_the_largest(pooled, condition, leads):
    top = pooled.chances.argmax()
    exact = pooled.chances[top] if leads else 1 - pooled.chances[top]
    found = pooled.posterior.prob(f"a[{top}] {condition} max(a[g])")
    assert found == pytest.approx(exact, abs=1e-3)


def test_a_far_tail_of_the_largest_member(normal):
    exact = normal.weights @ normal.given.sf(4.5).sum(axis=(1, 2))
    assert normal.posterior.prob("max(a[g]) > 4.5") == pytest.approx(exact, rel=0.03)


def test_a_sum_of_normal_effects(normal):
    mean, variance = (x.sum(axis=1) for x in normal.given.stats())
    x = np.linspace(-30, 30, 2001)
    Truth(x, normal.weights @ stats.norm.cdf(x, mean, variance**0.5)).check(
        normal.posterior["sum(a[g])"]
    )


def test_a_sum_of_skewed_effects(counts):
    shapes, x = counts.given.args[0].sum(), np.linspace(80, 300, 4001)
    below = counts.weights @ stats.gamma.cdf(x, shapes, scale=counts.given.kwds["scale"][..., 0])
    Truth(x, below).check(counts.posterior["sum(a[g])"])


def range_of(pooled, widths):
    """P(range < w) is the chance that some member is at x and the rest are within w above it."""
    step, below = pooled.x[1] - pooled.x[0], pooled.below
    density, places, found = pooled.given.pdf(pooled.x), np.arange(len(pooled.x)), []
    for k in widths:
        within = np.maximum(below[..., (places + k).clip(max=places[-1])] - below, 1e-300)
        others = within.prod(axis=1, keepdims=True) / within
        found.append(pooled.weights @ (density * others).sum(axis=(1, 2)) * step)
    return step * widths, np.array(found)


@pytest.fixture(scope="module")
def spread(normal):
    widths, below = range_of(normal, np.arange(8, 700, 16))
    x = np.linspace(widths[0], widths[-1], 4001)
    return Truth(x, interpolate.CubicSpline(widths, below)(x))


@pytest.mark.filterwarnings("error")
def test_the_range_of_the_members(normal, spread):
    spread.check(normal.posterior["max(a[g]) - min(a[g])"])


@pytest.mark.filterwarnings("error")
def test_the_densest_interval_of_a_formula_meets_the_strict_target(normal):
    below = interpolate.CubicSpline(normal.x, normal.weights @ normal.below.prod(axis=1))
    x = np.linspace(0.5, 5, 9001)
    lows = x[below(x) < 0.09]
    highs = np.interp(below(lows) + 0.9, below(x), x)
    exact = lows[best := np.argmin(highs - lows)], highs[best]
    found = normal.posterior["max(a[g])"].hdi(0.9)
    assert found == [pytest.approx(exact, abs=3e-3 * normal.largest.sd)]


def test_a_figure_that_misses_its_target_says_so_or_is_withheld(normal, spread, monkeypatch):
    def upper(points):
        monkeypatch.setattr("gridbayes.inference.nested.streaming.MAX_POINTS", points)
        posterior = pickle.loads(pickle.dumps(normal.posterior))  # without the samples it keeps
        return posterior["max(a[g]) - min(a[g])"].quantile(0.95)

    with pytest.warns(gb.AccuracyWarning, match="times its target"):
        assert upper(2**17) == pytest.approx(spread.quantiles[2], abs=0.03 * spread.sd)
    monkeypatch.setattr("gridbayes.analysis.quantities.estimand.WIDE_TOLERANCE", 1)
    with pytest.warns(gb.AccuracyWarning, match="could not be computed"):
        assert upper(2**17) is None


def test_the_best_of_two_independent_hierarchies(fit):
    y, x = np.random.default_rng(2).normal(0, 1.4, (2, 8)), np.linspace(-6, 7, 1301)
    m = np.linspace(-4, 4, 81)[:, None, None]
    weights = stats.norm.pdf(m[..., 0]) * stats.norm.pdf(y, m, 2**0.5).prod(axis=2)
    weights /= weights.sum(axis=0)
    given = stats.norm((y + m)[..., None] / 2, 0.5**0.5)  # [m, region, member, x]
    top = given.cdf(x).prod(axis=2)
    below = np.einsum("mr,mrx->rx", weights, top)
    leading = np.einsum("mr,mrgx->rgx", weights, given.pdf(x) * top[:, :, None] / given.cdf(x))
    chances, largest = np.trapezoid(leading * below[::-1, None], x), Truth(x, below.prod(axis=0))
    model = "y ~ Normal(a[g], 1); a[g] ~ Normal(m[r], 1); m[r] ~ Normal(0, 1); action pick[g]: a[g]"
    posterior = fit(model, {"g": np.arange(16), "r": np.repeat([0, 1], 8), "y": y.ravel()})
    decision, best = posterior.decide(), np.einsum("mr,mrg->rg", weights, (y + m) / 2).max()
    assert [a.p_best for a in decision.actions.values()] == pytest.approx(chances.ravel(), abs=1e-3)
    assert decision.evpi == pytest.approx(largest.mean - best, abs=1e-3 * decision.scale)
    largest.check(posterior["max(a[g])"])


def test_a_count_of_latent_switches(fit):
    y = np.r_[np.random.default_rng(0).normal(size=9), 2, 3, 4]
    model = "y ~ Normal(4 * z[row], 1); z[row] ~ Bernoulli(f); f ~ Beta(1, 5); n = sum(z[row])"
    f = np.linspace(0, 1, 2001)[:, None]
    off, on = (1 - f) * stats.norm.pdf(y), f * stats.norm.pdf(y, 4)
    weights = (off + on).prod(axis=1) * stats.beta.pdf(f[:, 0], 1, 5)
    q, weights = on / (off + on), weights / weights.sum()
    mean = weights @ q.sum(axis=1)
    sd = np.sqrt(weights @ ((q * (1 - q)).sum(axis=1) + np.square(q.sum(axis=1) - mean)))
    posterior = fit(model, {"y": y})
    assert (posterior["n"].mean, posterior["n"].sd) == pytest.approx((mean, sd), abs=1e-3 * sd)
    at_most_one = (1 - q).prod(axis=1) * (1 + (on / np.maximum(off, 1e-300)).sum(axis=1))
    assert posterior.prob("n <= 1") == pytest.approx(weights[:-1] @ at_most_one[:-1], abs=1e-3)
