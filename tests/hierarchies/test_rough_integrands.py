"""Kinks, walls and all but certain effects, against brute force and at the strict targets."""

from unittest.mock import patch

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb
from gridbayes.inference.nested import quadrature, rules

from .cases import Case, diagonal, half_normal, labels, members
from .oracles import gaussian, one_grouping
from .test_posteriors import EXACT, QUADRATURE, check

GROUPS, EACH = 12, 3
G = np.repeat(np.arange(GROUPS), EACH)
SHARED = "mu ~ Normal(0, 1)\ntau ~ LogNormal(-0.5, 0.3)"


def pooled(lines, y, t, rows, prior, size=30):
    """`rows` is each row's likelihood on the points t."""
    truth = one_grouping(
        t,
        rows.reshape(GROUPS, EACH, -1).prod(axis=1),
        prior,
        lambda mu, tau: stats.norm.logpdf(mu) + stats.lognorm.logpdf(tau, 0.3, 0, np.e**-0.5),
        members("a", GROUPS),
        size=size,
        mu=(-4, 4),
        tau=(0.1, 4),
    )
    return Case("\n".join([*lines, SHARED]), {"g": G, "y": y}, *truth)


def effects(rng):
    return rng.normal(0, 0.6, GROUPS)[G]


def test_a_kink_in_the_prior():
    rng, t = np.random.default_rng(0), np.linspace(-10, 6, 4001)
    y = rng.poisson(np.exp(effects(rng)))
    lines, rows = ["y ~ Poisson(exp(a[g]))", "a[g] ~ Laplace(mu, tau)"], stats.poisson(np.exp(t))
    check(pooled(lines, y, t, rows.pmf(y[:, None]), stats.laplace.pdf), QUADRATURE)


def test_a_kink_at_every_row():
    rng, t = np.random.default_rng(1), np.linspace(-6, 6, 4001)
    y = rng.laplace(effects(rng), 0.3)
    lines, rows = ["y ~ Laplace(a[g], 0.3)", "a[g] ~ Normal(mu, tau)"], stats.laplace(t, 0.3)
    check(pooled(lines, y, t, rows.pdf(y[:, None]), stats.norm.pdf), QUADRATURE)


WALLS = {
    "y ~ Exponential(2) shifted(a[g])": lambda a: stats.expon(a, 0.5),
    "y ~ Uniform(-5, a[g])": lambda a: stats.uniform(-5, a + 5),
    "y ~ Uniform(a[g] - 1, a[g] + 1)": lambda a: stats.uniform(a - 1, 2),
}


@pytest.mark.parametrize("line", WALLS)
def test_a_wall_that_the_data_put_beside_each_effect(line):
    rng, t = np.random.default_rng(2), (np.arange(-20000, 25000) + 0.5) / 5000
    y = WALLS[line](effects(rng)).rvs(random_state=rng).round(3)  # midway between two of t
    lines = [line, "a[g] ~ Normal(mu, tau)"]
    check(pooled(lines, y, t, WALLS[line](t).pdf(y[:, None]), stats.norm.pdf), QUADRATURE)


def test_a_wall_that_moves_with_the_intercept_as_in_the_centred_form():
    rng = np.random.default_rng(2)
    data = {"g": G, "y": effects(rng) + rng.exponential(0.5, len(G))}
    centred, other = (
        gb.fit(f"y ~ Exponential(2) shifted({onset})\na[g] ~ Normal({mean}, tau)\n{SHARED}", data)
        for onset, mean in (("a[g]", "mu"), ("mu + a[g]", "0"))
    )
    for first, second in (("tau", "tau"), ("a[0]", "mu + a[0]"), ("a[1] - mu", "a[1]")):
        figures, sd = centred[first].figures(), centred[first].sd
        assert other[second].figures() == pytest.approx(figures, abs=0.003 * sd)


def test_a_wall_behind_a_formula_is_refused_with_the_remedy():
    data = {"g": G, "y": np.random.default_rng(0).uniform(size=len(G))}
    with pytest.raises(gb.FitError, match=r"sharp bound on `a\[g\]`"):
        gb.fit(f"y ~ Uniform(0, exp(a[g]))\na[g] ~ Normal(mu, tau)\n{SHARED}", data)


MOVING = {
    "Uniform(mu - 2 * tau, mu + 2 * tau)": lambda m, s: stats.uniform(m - 2 * s, 4 * s),
    "PERT(mu - 2 * tau, mu, mu + 2 * tau)": lambda m, s: stats.beta(3, 3, m - 2 * s, 4 * s),
    "Gamma(2, 2 / tau) shifted(mu)": lambda m, s: stats.gamma(2, m, s / 2),
}


@pytest.mark.parametrize("prior", MOVING)
def test_a_prior_whose_bounds_move_with_the_shared_parameters(prior):
    rng, t = np.random.default_rng(5), np.linspace(-6, 4, 10001)
    y = rng.poisson(np.exp(effects(rng)))
    lines, rows = ["y ~ Poisson(exp(a[g]))", f"a[g] ~ {prior}"], stats.poisson(np.exp(t))
    case = pooled(lines, y, t, rows.pmf(y[:, None]), lambda t, *x: MOVING[prior](*x).pdf(t), 60)
    (first,) = (post := check(case, QUADRATURE)).predict({"g": [0]})
    assert first.mean == pytest.approx(np.exp(post.sample(10**5)["a[0]"]).mean(), rel=0.01)


def test_a_far_node_that_overflows_leaves_no_hole_in_the_integral():
    rng = np.random.default_rng(6)
    model = (
        f"y ~ Gamma(k, k / exp(a[g]))\nk ~ LogNormal(1.5, 0.3)\na[g] ~ Cauchy(mu, tau)\n{SHARED}"
    )
    post = gb.fit(model, {"g": G, "y": rng.gamma(5, np.exp(effects(rng)) / 5)})
    integral, point = post.fitted.approximations[0]._integral, post.sample(2000)
    finest = integral.refined(rules.LEVELS - 1 - integral.level)
    with np.errstate(all="ignore"), patch.object(quadrature, "FAR", np.inf):
        assert np.isfinite(finest.log_marginal(point, 2000)).all()


def test_no_draw_lies_far_beyond_a_lopsided_table_s_mass():
    model = f"y ~ Poisson(exp(a[g]))\na[g] ~ Gamma(2, 2 / tau)\n{SHARED}"
    post = gb.fit(model, {"g": G, "y": np.arange(len(G)) % 3})
    assert post.sample(10**5)["a[0]"].max() < 3  # where the likelihood is down by e⁵⁰
    assert post.predict({"g": [0]})[0].mean == pytest.approx(post["exp(a[0])"].mean, abs=1e-3)


def test_walls_that_leave_an_effect_no_room():
    model = f"y ~ Uniform(a[g] - 1, a[g] + 1)\na[g] ~ Normal(mu, tau)\n{SHARED}"
    with pytest.raises(gb.DataError, match="row 5"):
        gb.fit(model, {"g": G, "y": 3.0 * (np.arange(len(G)) == 4)})


@pytest.mark.parametrize("groups", [6, 30])
def test_counts_so_large_that_the_intercept_all_but_fixes_each_effect(groups):
    """The log of such a count is Normal, with a variance of 1 / count."""
    y = np.random.default_rng(3).lognormal(16, 0.5, groups).round()
    model = "y ~ Poisson(exp(16 + mu + a[g]))\na[g] ~ Normal(0, tau)\n"
    model += "mu ~ Normal(0, 3)\ntau ~ HalfNormal(1)"
    truths, log_evidence = gaussian(
        np.log(y) - 16,
        np.c_[np.ones(groups), np.eye(groups)],
        lambda tau: (diagonal((3, 1), (tau, groups)), 1 / y[None]),
        half_normal,
        dict(zip(["mu", *members("a", groups)], np.eye(groups + 1), strict=True)),
        size=80,
        tau=(0.01, 8),
    )
    data = {"g": np.arange(groups), "y": y}
    check(Case(model, data, truths, log_evidence - np.log(y).sum()), QUADRATURE)


def test_more_coefficients_than_rows_keep_their_moments_as_the_noise_vanishes():
    rng, rows, size = np.random.default_rng(4), 40, 160
    x, names = rng.normal(size=(rows, size)), [f"b{i}" for i in range(size)]
    y = x @ rng.normal(0, 0.1, size) + rng.normal(size=rows)
    model = f"y ~ Normal({' + '.join(f'{b} * x{b}' for b in names)}, s)\n"
    model += "".join(f"{b} ~ Normal(0, tau)\n" for b in names)
    model += "s ~ HalfNormal(2)\ntau ~ HalfNormal(1)"
    truth = gaussian(
        y,
        x,
        lambda s, tau: (diagonal((tau, size)), np.square(s)[:, None]),
        lambda s, tau: half_normal(s, 0, 2) + half_normal(tau),
        dict(zip(names[:3], np.eye(size), strict=False)),
        s=(0, 6),
        tau=(0, 1),
    )
    data = {"y": y} | {f"x{b}": column for b, column in zip(names, x.T, strict=True)}
    assert not check(Case(model, data, *truth), EXACT).warnings


def test_a_coarse_rule_s_ripples_are_not_taken_for_modes():
    rng = np.random.default_rng(2)
    g = labels(rng, 20, 80)
    data = {"g": g, "y": rng.poisson(np.exp(1 + rng.normal(0, 0.6, 20)[g]))}
    model = "y ~ Poisson(exp(a[g]))\na[g] ~ Normal(0, tau) truncated(low, inf)\n"
    post = gb.fit(model + "tau ~ HalfNormal(2)\nlow ~ Normal(0, 2)", data)
    assert post.error < 0.003


OFFSETS = {
    "Bernoulli(0.3)": stats.bernoulli(0.3),
    "DiscreteUniform(-1, 1)": stats.randint(-1, 2),
    "Exponential(2)": stats.expon(0, 0.5),
    "HalfNormal(1)": stats.halfnorm(),
    "Uniform(-1, 1)": stats.uniform(-1, 2),
}


@pytest.mark.parametrize("prior", OFFSETS)
def test_effects_all_but_fixed_by_an_offset_with_edges_or_gaps(prior):
    """Given the offset k, each label's mean is Normal about it, and so is each effect."""
    rng, g, noise = np.random.default_rng(0), np.repeat(np.arange(GROUPS), 200), 0.1**2 / 200
    y = rng.normal(rng.normal(0, 1, GROUPS)[g], 0.1)
    post = gb.fit(f"y ~ Normal(k + a[g], 0.1)\na[g] ~ Normal(0, 5)\nk ~ {prior}", {"g": g, "y": y})
    means, k = np.bincount(g, y) / 200, OFFSETS[prior].ppf((np.arange(30000) + 0.5) / 30000)
    weights = stats.norm.pdf(means[:, None], k, np.sqrt(25 + noise)).prod(axis=0)
    shrinkage = 25 / (25 + noise)
    given = stats.norm(shrinkage * (means[0] - k), np.sqrt(shrinkage * noise))
    figures = post["a[0]"].figures()
    width = min(figures["sd"], (figures["q95"] - figures["q05"]) / 3.29)
    for name, level in (("q05", 0.05), ("q50", 0.5), ("q95", 0.95)):
        around = figures[name] + 0.003 * width * np.array([[-1], [1]])
        low, high = np.average(given.cdf(around), axis=1, weights=weights)
        assert low < level < high
