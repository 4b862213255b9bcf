"""The work that nested integration spends, counted in evaluations. Each shortcut must save some."""

from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
from scipy import special, stats

import gridbayes as gb
from gridbayes.inference.importance import modes
from gridbayes.inference.nested import controls, effects, mixture, quadrature, rows
from gridbayes.inference.nested.subsample import Population
from gridbayes.numerics.lattice import lattice

RNG = np.random.default_rng(2)
GROUP, X = np.repeat(np.arange(12), 5), RNG.normal(size=60)
EFFECT = RNG.normal(size=12)[GROUP]
ROWS = {
    "g": GROUP,
    "x": X,
    "count": RNG.poisson(np.exp(1.5 + 0.4 * X + 0.8 * EFFECT)),
    "k": RNG.binomial(8, special.expit(0.5 * X + 0.3 * EFFECT)),
    "y": RNG.normal(0.3 * EFFECT + X),
}
LINE = "m + b * x + a[g]"
PRIORS = "m ~ Normal(0, 2.5); b ~ Normal(0, 2.5); a[g] ~ Normal(0, t)"
MODELS = {
    "counts": f"count ~ Poisson(exp({LINE})); {PRIORS}; t ~ HalfNormal(1)",
    "precision": f"k ~ Binomial(8, logistic({LINE})); {PRIORS}; t = p**-0.5; p ~ Gamma(0.01, 0.01)",
    "funnel": f"k ~ Binomial(8, logistic({LINE})); {PRIORS}; t ~ HalfNormal(1)",
    "spreads": "y ~ Normal(a[g] + x, s[g]); a[g] ~ Normal(0, t); s[g] ~ LogNormal(m, 0.5); "
    "t ~ HalfNormal(1); m ~ Normal(0, 1)",
}


class Work(NamedTuple):
    integrals: int  # values of θ at which the labels were integrated
    conditionals: int  # values of θ at which an effect's distribution was found, on average
    steps: float  # of the search for nodes, for each θ


@cache
def counted(name):
    integrals, conditionals, searches, steps = [], [], [], []
    integrate, read, place = effects.QuadratureIntegral.log_marginal, rows._read, quadrature.place

    def integrating(self, point, n):
        integrals.append(n * self._adaptive)
        return integrate(self, point, n)

    def reading(over, *args):
        found = read(over, *args)
        conditionals.append(over.size * found.values.shape[1])
        return found

    def placing(f, start, *args):
        searches.append(start[1].shape[-1])
        return place(lambda u, points: steps.append(len(points)) or f(u, points), start, *args)

    with (
        patch.object(effects.QuadratureIntegral, "log_marginal", integrating),
        patch.object(rows, "_read", reading),
        patch.object(quadrature, "place", placing),
    ):
        post = gb.fit(MODELS[name].replace("; ", "\n"), ROWS)
    assert "Laplace" not in post.summary().methods[0]
    return Work(sum(integrals), sum(conditionals) // 12, sum(steps) / max(sum(searches), 1))


@pytest.mark.parametrize("name", MODELS)
def test_a_surrogate_spares_most_integrals(name):
    assert counted(name).integrals < 10_000  # a sample without one takes over 20,000


def test_control_variates_spare_most_conditionals():
    assert counted("counts").conditionals < 5000


@pytest.mark.parametrize("name", ["funnel", "spreads"])
def test_a_search_for_nodes_mostly_ends_at_its_first_step(name):
    assert counted(name).steps < 2


def test_the_mode_of_many_labels_is_first_sought_on_few():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(3000), 3)
    x = rng.normal(size=len(g))
    data = {"g": g, "x": x, "count": rng.poisson(np.exp(x / 2 + rng.normal(size=3000)[g]))}
    integrate, sizes = effects.QuadratureIntegral.log_marginal, []

    def integrating(self, point, n):
        sizes.append(n * self._adaptive)
        return integrate(self, point, n)

    with patch.object(effects.QuadratureIntegral, "log_marginal", integrating):
        gb.fit(MODELS["counts"].replace("; ", "\n"), data)
    assert sum(sizes) < 400


def many_slopes():
    """Small slopes, whose mirror images are all nearly as high as the mode."""
    rng, g = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    x = rng.normal(size=(3, len(g)))
    counts = rng.poisson(np.exp(0.3 + [0.1, -0.15, 0.2] @ x + rng.normal(0, 0.6, 40)[g]))
    model = MODELS["counts"].replace("b * x", "b * x + c * v + d * w")
    model += "; c ~ Normal(0, 2.5); d ~ Normal(0, 2.5)"
    gb.fit(model.replace("; ", "\n"), dict(zip("xvw", x, strict=True), g=g, count=counts))


@cache
def starts_of_climbs():
    with patch.object(modes, "climb", wraps=modes.climb) as climb:
        many_slopes()
    return climb.call_args_list


def test_mirror_images_on_the_slopes_of_the_mode_are_not_climbed():
    assert len(starts_of_climbs()) == 1


def test_a_sparing_search_starts_from_no_hopeless_guess():
    assert starts_of_climbs()[0].kwargs["height"].min() > -1e4


def test_the_quantiles_of_bells_are_found_at_the_first_try():
    with (
        patch.object(mixture, "_newton_step", wraps=mixture._newton_step) as step,
        patch.object(rows, "_read", wraps=rows._read) as read,
    ):
        many_slopes()
    assert step.call_count <= 3 * read.call_count  # two are for readings, with a control and not


def weighted_lattice(dimensions):
    """Standard normal points from a proposal twice as wide, and their weights."""
    z = special.ndtri(lattice(4096, dimensions))
    return 2 * z, special.softmax(-1.5 * np.square(z).sum(axis=0), axis=1)


def typical_error(p, values, bounded, f):
    """Of subsamples of several sizes, each of which must be within its own."""
    errors, population = [], Population(p, values, bounded)
    for few in map(population.take, range(150, 400, 50)):
        errors.append(few.error(some := f(**few.point)))
        assert abs(few.expected(some).mean() - (p * f(**values)).sum() / len(p)) < errors[-1]
    return stats.gmean(errors)


@pytest.mark.parametrize(("spread", "most"), [(stats.halfnorm, 0.004), (stats.lognorm(1.5), 0.022)])
def test_a_subsample_of_a_funnel(spread, most):
    z, p = weighted_lattice(2)
    s = np.where(z[1] > 0, spread.isf(special.ndtr(-z[1])), spread.ppf(special.ndtr(z[1])))

    def f(m, s):
        return special.ndtr((m - 1) / np.hypot(1, s)) + 1 / (1 + 4 * s * s)

    assert typical_error(p, {"s": s, "m": z[0] * np.hypot(1, s / 2)}, [True, False], f) < most


def test_a_subsample_of_a_scale_that_seldom_vanishes():
    z, p = weighted_lattice(2)
    s = np.hypot(0.5 + 0.12 * z[1], 1e-4)

    def f(m, s):
        return special.ndtr(m / 2 + 3 * s * s / (s * s + 0.1))

    assert typical_error(p, {"s": s, "m": z[0]}, [True, False], f) < 1.05e-4


def test_a_subsample_is_spread_evenly():
    (z,), p = weighted_lattice(1)
    shuffled = np.random.default_rng(0).permutation(z.shape[1])
    error = typical_error(p[:, shuffled], {"m": z[:, shuffled]}, [False], lambda m: np.sin(6 * m))
    assert error < 0.05  # three standard errors of a random one are 0.14


def test_the_control_follows_a_skewed_distribution():
    true = stats.gamma(25, -5, 0.2)
    y, one = true.ppf([[0.05], [0.5], [0.95]]), np.ones((1, 1), np.float32)
    skewed, normal = (
        controls.chances(y, np.array([k]))(0 * one, one)[:3].ravel() for k in (0.4, 0)
    )
    levels = np.array([0.05, 0.5, 0.95])
    assert abs(skewed - levels).max() < abs(normal - levels).max() / 3
