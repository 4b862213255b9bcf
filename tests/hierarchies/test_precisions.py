"""A surrogate's coordinates, against a Normal hierarchy's closed form and against plain ones."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from scipy import special

import gridbayes as gb
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.nested import effects, rows, solve
from gridbayes.inference.precisions import Precisions
from gridbayes.inference.response_surface import fit_polynomial
from gridbayes.inference.surrogate import Emulator

ESTIMATES = np.random.default_rng(0).multivariate_normal([1, 0], [[1, 0.4], [0.4, 0.7]], 6)
ERRORS = np.random.default_rng(1).uniform(0.3, 0.6, 6)
MODE = Component(np.array([1.0, -0.1, 0, -0.3, 0]), np.diag([0.4, 0.4, 0.35, 0.4, 1]))
SIDES = 0, 1, 0, 1, 2  # of a mean, its scale, another mean, its scale, and their correlation


def log_marginal(u):
    s, t, rho = np.exp(u[:, 1]), np.exp(u[:, 3]), np.tanh(u[:, 4] / 2)
    prior, total = np.array([[s * s, rho * s * t], [rho * s * t, t * t]]).transpose(2, 0, 1), 0
    for estimate, error in zip(ESTIMATES, ERRORS, strict=True):
        covariance, gap = prior + error**2 * np.eye(2), estimate - u[:, [0, 2]]
        squares = np.vecdot(gap, np.linalg.solve(covariance, gap[..., None])[..., 0])
        total = total - (np.linalg.slogdet(covariance)[1] + squares) / 2
    return total


def funnel(n, seed):
    """Points whose means spread with their scales."""
    z = 1.5 * np.random.default_rng(seed).normal(size=(n, 5)) @ MODE.basis
    z[:, [0, 2]] *= np.exp(z[:, [1, 3]])
    return MODE.centre + z


@cache
def surface(sides):
    u, found = funnel(600, 0), Precisions(MODE)
    heights = log_marginal(u)
    for _ in range(4):
        polynomial = fit_polynomial(u, heights, heights - heights.max(), found, sides)
        found = polynomial.frame.precisions
    return polynomial


def test_the_search_finds_each_parameter_s_part():
    found = surface(SIDES).frame.precisions
    assert (found.means, found.correlation) == ({0: 1, 2: 3}, (4, 1, 3))
    for knee, _ in found.scales.values():
        assert ERRORS.min() < np.exp(knee) < ERRORS.max()


def test_a_polynomial_in_them_is_right_where_a_plain_one_is_not():
    u = funnel(2000, 1)
    true = log_marginal(u)
    good, plain = (
        abs(surface(s).at(u) - true).clip(max=1) @ special.softmax(true) for s in (SIDES, ())
    )
    assert good < 0.001 < plain / 30


RNG = np.random.default_rng(3)
G, X = np.repeat(np.arange(8), 10), RNG.normal(size=80)
EFFECTS = RNG.multivariate_normal([1, 0.3], [[0.3, 0.1], [0.1, 0.2]], 8)[G]
COUNTS = {"g": G, "x": X, "y": RNG.poisson(np.exp(EFFECTS[:, 0] + EFFECTS[:, 1] * X))}
MODEL = """y ~ Poisson(exp(a[g] + b[g] * x))
a[g] ~ Normal(m, s)
b[g] ~ Normal(n + rho * t / s * (a[g] - m), t * sqrt(1 - rho**2))
m ~ Normal(0, 2)
n ~ Normal(0, 2)
s ~ HalfNormal(1)
t ~ HalfNormal(1)
rho ~ Uniform(-1, 1)"""


def counted():
    """The fit, and the values of θ at which it found integrals and conditionals."""
    integral = effects.QuadratureIntegral
    with (
        patch.object(
            integral, "log_marginal", side_effect=integral.log_marginal, autospec=True
        ) as a,
        patch.object(rows, "_read", wraps=rows._read) as b,
    ):
        post = gb.fit(MODEL, COUNTS)
    return post, sum(c.args[2] for c in a.mock_calls), sum(c.args[0].size for c in b.mock_calls)


usual = cache(counted)


def test_correlated_slopes_on_few_labels_agree_with_the_integral_itself(monkeypatch):
    post, integrals, _ = usual()
    monkeypatch.setattr(solve, "emulator_for", lambda *_: None)
    direct, many, _ = counted()
    assert post.error < 0.003
    assert integrals < many / 10
    assert post.log_evidence == pytest.approx(direct.log_evidence, abs=0.001)
    for name, found in post.parameters.items():
        sd = direct[name].sd
        assert found.figures() == pytest.approx(direct[name].figures(), abs=0.003 * sd)
        assert (found.mean, found.sd) == pytest.approx((direct[name].mean, sd), abs=0.001 * sd)


def test_they_spare_half_of_the_effects_conditionals(monkeypatch):
    conditionals = usual()[2]
    monkeypatch.setattr(Emulator, "regressors", None)
    assert conditionals < counted()[2] / 2
