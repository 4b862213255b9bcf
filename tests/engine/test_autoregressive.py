"""The map that is fitted to a sample, on two funnels whose normal scores are known."""

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb
from gridbayes.inference.importance.autoregressive import AutoregressiveMap, fit_autoregressive
from gridbayes.inference.importance.proposal import Component
from gridbayes.numerics.lattice import normal_lattice

Z = normal_lattice(2048, 4).reshape(4, -1)


def log_density(u):
    """Of two means, each followed by the log of its scale. The second leans on the first."""
    a, s, b, t = u.T
    means = stats.norm.logpdf(a, 0, np.exp(s / 2)) + stats.norm.logpdf(b, 3 * a, np.exp(t / 2))
    return means + stats.norm.logpdf(s) + stats.norm.logpdf(t)


@pytest.fixture(scope="module")
def transport():
    a, s, b, t = z = 1.5 * Z  # wider than the posterior, as a proposal is
    u = np.column_stack([a := a * np.exp(s / 2), s, 3 * a + b * np.exp(t / 2), t])
    p = np.exp((np.square(Z) - np.square(z)).sum(axis=0) / 2)
    return fit_autoregressive(u, p / p.sum())


def test_it_leaves_nearly_a_standard_normal_with_the_same_mass(transport):
    u, log_jacobian = transport.forward(Z.T)
    log_weights = log_density(u) + log_jacobian - stats.norm.logpdf(Z).sum(axis=0)
    assert np.exp(log_weights).mean() == pytest.approx(1, abs=0.01)
    assert log_weights.std() < 0.3  # under the best Gaussian it is over 2


def test_it_is_inverted_exactly_however_far_out(transport):
    assert transport.backward(transport.forward(9 * Z.T)[0]) == pytest.approx(9 * Z.T)


def test_a_carried_component_has_the_same_place_and_volume(transport):
    component = Component(np.array([0.5, 1, 2, -1]), 0.01 * np.eye(4))
    (carried,) = transport.carry([component])
    (centre,), (log_jacobian,) = transport.forward(carried.centre[None])
    assert centre == pytest.approx(component.centre)
    assert carried.log_volume + log_jacobian == pytest.approx(component.log_volume, abs=0.01)


@pytest.mark.parametrize("seed", [0, 153, 193, 194])  # in three, noise hides a kernel's bias
def test_a_line_on_few_rows_against_the_closed_form(judge, seed):
    """Under the reference prior each coefficient is a Student t about its least squares value."""
    rng, rows = np.random.default_rng(seed), 12
    y = (x := rng.normal(1, size=rows)) + rng.normal(size=rows)
    model = "y ~ Normal(a + b * x, exp(s))\na ~ Flat()\nb ~ Flat()\ns ~ Flat()"
    post, line = gb.fit(model, {"x": x, "y": y}), stats.linregress(x, y)
    (solved,) = post.fitted.approximations
    assert isinstance(solved.sample.density.transport, AutoregressiveMap)
    slope = stats.t(rows - 2, line.slope, line.stderr)
    truths = {"a": stats.t(rows - 2, line.intercept, line.intercept_stderr), "b": slope}
    judge.right_and_honest(post, {name: judge.figures(t) for name, t in truths.items()})
    assert stats.kstest(post.sample(20_000, seed=0)["b"], slope.cdf).pvalue > 0.001


def test_an_intercept_and_a_slope_that_each_widen_with_a_scale_take_few_points():
    model = "y = [1, -1, 0, 2, 1]; z = [0, 1, -2, 1, 0]; y ~ Normal(a, s); z ~ Normal(b + a / 9, t)"
    model += "; a ~ Normal(0, 9); b ~ Normal(0, 9); s ~ HalfNormal(3); t ~ HalfNormal(3)"
    (solved,) = gb.fit(model.replace("; ", "\n")).fitted.approximations
    assert solved.sample.points < 100_000  # with no such map it takes 200,000
