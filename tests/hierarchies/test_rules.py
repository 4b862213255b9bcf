"""Quadrature rules: their accuracy, and how one is chosen and checked."""

from unittest.mock import patch

import numpy as np
import pytest
from scipy import special, stats

import gridbayes as gb
from gridbayes.inference.nested import checks, rules, solve


def walled(dimensions, level, direction):
    """The relative error in the mean of Φ(1 + 3 z) along a direction, which is Φ(1 / √10)."""
    z, log_weights = rules.rule(level, dimensions)
    masses = np.exp(log_weights + stats.norm.logpdf(z).sum(axis=0))
    return abs(masses @ special.ndtr(1 + 3 * direction @ z) / special.ndtr(10**-0.5) - 1)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_each_lattice_meets_a_soft_wall_better_than_the_last(dimensions):
    directions = [*np.eye(dimensions), *stats.uniform_direction(dimensions).rvs(30, 0)]
    worst = [max(walled(dimensions, level, d) for d in directions) for level in (4, 5, 6, 7)]
    assert (np.diff(np.log10(worst)) < -0.5).all()
    assert worst[-1] < 1e-8


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("level", [4, 5])
def test_a_lattice_has_fewer_nodes_than_a_product_and_is_as_good_along_an_axis(dimensions, level):
    assert (
        len(rules.rule(level, dimensions).log_weights)
        < 0.7 * rules.HERMITE_SIZES[level] ** dimensions
    )
    assert max(walled(dimensions, level, d) for d in np.eye(dimensions)) < walled(
        1, level, np.ones(1)
    )


class Prepared(Exception):
    """Stops a fit before it samples, and holds its integral."""


def prepared(model, data):
    def stop(marginal, integral, *_):
        raise Prepared(integral)

    with patch.object(solve, "_sampled", stop), pytest.raises(Prepared) as caught:
        gb.fit(model.replace("; ", "\n"), data)
    return caught.value.args[0]


RNG = np.random.default_rng(0)
BINARY = "y ~ Bernoulli(logistic(m + a[g] + {})); m ~ Normal(0, 2); a[g] ~ Normal(0, s); "
BINARY += "s ~ HalfCauchy(2); {}"
FEW = {"g": np.arange(32) % 4, "h": np.arange(32) % 3, "y": RNG.binomial(1, 0.6, 32)}
MANY = {"g": np.arange(4000) % 40, "y": RNG.binomial(1, np.tile(RNG.beta(5, 5, 40), 100))}
MANY["x"] = RNG.normal(size=4000)
SLOPES = BINARY.format("b[g] * x", "b[g] ~ Normal(0, t); t ~ HalfNormal(1)")


def test_a_pilot_finds_the_finer_rule_that_vague_scales_need(monkeypatch):
    crossed = BINARY.format("b[h]", "b[h] ~ Normal(0, t); t ~ HalfCauchy(2)")
    level = prepared(crossed, FEW).level
    monkeypatch.setattr(checks, "VAGUE", np.inf)
    assert level > prepared(crossed, FEW).level


def test_labels_with_many_rows_get_few_nodes_and_short_tables():
    integral = prepared(SLOPES, MANY)
    assert len(rules.rule(integral.level, 2).log_weights) == 5**2
    assert len(integral.line(0).z) < 0.8 * len(rules.trapezoid(0).z)


def test_a_near_miss_that_is_all_noise_passes_on_more_points():
    outer = gb.fit(BINARY.format("0", "").replace("; ", "\n"), MANY).fitted.approximations[0]._outer

    def noise(point):
        return 1e-3 * np.sin(1e6 * point["m"])

    first = checks.measured(outer, 10**6, noise, np.inf)
    assert checks.measured(outer, 10**6, noise, first / 2) < first / 2
    assert (
        checks.measured(outer, 10**6, lambda point: 0 * point["m"] + first, first / 2) > first / 2
    )


def test_a_rule_that_is_too_slow_from_the_start_is_never_searched(monkeypatch):
    monkeypatch.setattr(solve, "SLOW", 1)
    monkeypatch.setattr(solve, "SLOW_A_ROW", 0)
    with patch.object(solve, "_prepared") as search:
        post = gb.fit(SLOPES.replace("; ", "\n"), MANY)
    assert "Laplace" in post.summary().methods[0]
    assert not search.called
