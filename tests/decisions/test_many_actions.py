"""Decisions among many actions on one large block, against closed forms and brute force."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

from gridbayes.analysis.sampling.rare_events import AimedSampler

NORMAL = stats.norm
COEFFICIENTS, ACTIONS = 12, 40


class Regression:
    """With a known scale, the actions' linear predictors are jointly Normal."""

    def __init__(self):
        rng, k = np.random.default_rng(0), COEFFICIENTS
        x = rng.normal(size=(60, k))
        y = rng.normal(x @ rng.normal(0, 0.1, k))
        self.data = {f"x{i}": x[:, i] for i in range(k)} | {"y": y}
        terms = " + ".join(f"b{i} * x{i}" for i in range(k))
        priors = "; ".join(f"b{i} ~ Normal(0, 1)" for i in range(k))
        self.model = f"y ~ Normal({terms}, 1); {priors}"
        self.slopes = rng.normal(size=(ACTIONS, k)).round(2)
        covariance = np.linalg.inv(x.T @ x + np.eye(k))
        self.mean = self.slopes @ covariance @ x.T @ y
        self.root = self.slopes @ np.linalg.cholesky(covariance)
        self.sd = np.linalg.norm(self.root, axis=1)

    def with_actions(self, payoff, *more):
        predictors = (" + ".join(f"{w} * b{i}" for i, w in enumerate(row)) for row in self.slopes)
        actions = (f"action a{i}: {payoff.format(each)}" for i, each in enumerate(predictors))
        return "; ".join([self.model, *actions, *more])


@pytest.fixture(scope="module")
def regression():
    return Regression()


@pytest.fixture
def searches(monkeypatch):
    found, aim = [], AimedSampler.aim
    monkeypatch.setattr(AimedSampler, "aim", lambda *args: found.append(aim(*args)))
    return found


def test_close_actions_on_a_regression_need_little_memory(fit, regression):
    posterior = fit(regression.with_actions("{}"), regression.data)
    tracemalloc.start()
    decision = posterior.decide()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    sobol, wins, top = stats.qmc.Sobol(COEFFICIENTS, seed=0), np.zeros(ACTIONS), 0
    for _ in range(8):
        payoffs = regression.mean + NORMAL.ppf(sobol.random(2**17)) @ regression.root.T
        wins += np.bincount(payoffs.argmax(axis=1), minlength=ACTIONS) / 2**20
        top += payoffs.max(axis=1).mean() / 8
    expected, _, chances = np.transpose([[*vars(a).values()] for a in decision.actions.values()])
    assert (abs(expected - regression.mean) < 1e-3 * regression.sd).all()
    assert chances == pytest.approx(wins, abs=1e-3)
    assert decision.evpi == pytest.approx(top - regression.mean.max(), abs=1e-3 * decision.scale)
    assert peak < 2e8


def test_kinks_of_ordinary_size_need_no_search_and_a_huge_one_gets_it(fit, regression, searches):
    decision = fit(regression.with_actions("max({}, -0.3)"), regression.data).decide()
    z = (regression.mean + 0.3) / regression.sd
    first, second = (
        NORMAL.pdf(z) + z * NORMAL.cdf(z),
        z * NORMAL.pdf(z) + (1 + z * z) * NORMAL.cdf(z),
    )
    found = np.array([action.expected_payoff for action in decision.actions.values()])
    misses = (found + 0.3) / regression.sd - first
    assert (abs(misses) < 1e-3 * np.sqrt(second - first**2)).all()
    assert not searches
    limit = regression.mean[0] + 6 * regression.sd[0]
    first = " + ".join(f"{w} * b{i}" for i, w in enumerate(regression.slopes[0]))
    model = regression.with_actions("{}", f"action risk: b0 - b0 - 1e9 * ({first} > {limit})")
    risk = fit(model, regression.data).decide().actions["risk"]
    assert risk.expected_payoff == pytest.approx(-1e9 * NORMAL.sf(6), rel=0.01)


def test_an_action_that_seldom_leads_but_by_much_is_not_screened_out(fit):
    others = "; ".join(f"action a{i}: x - {i}" for i in range(12))
    decision = fit(f"x ~ Normal(0, 1); {others}; action bet: 1e5 * (x > 4.5) - 20").decide()
    exact = (1e5 - 20) * NORMAL.sf(4.5) - NORMAL.pdf(4.5)
    assert decision.evpi == pytest.approx(exact, rel=0.01)


def test_pooled_effects_that_are_often_all_zero_share_the_chance(fit, searches):
    y = np.random.default_rng(1).normal(size=9)
    model = "y ~ Normal(a[g], 1); a[g] ~ Mixture(w: Normal(0, 2), 1 - w: 0); w ~ Beta(2, 4)"
    decision = fit(f"{model}; action pick[g]: a[g]", {"g": np.arange(9), "y": y}).decide()
    w = np.linspace(0, 1, 201)[1:-1, None]
    on, off = w * NORMAL.pdf(y, 0, 5**0.5), (1 - w) * NORMAL.pdf(y)
    weights = stats.beta.pdf(w[:, 0], 2, 4) * (on + off).prod(axis=1)
    weights, q = weights / weights.sum(), (on / (on + off))[..., None]
    slab, t = NORMAL(0.8 * y[:, None], 0.8**0.5), np.linspace(0, 1, 801)

    def leading(density, below, x):
        return weights @ np.trapezoid(density * below.prod(axis=1, keepdims=True) / below, x)

    chances = leading(q * slab.pdf(8 * t), 1 - q * slab.sf(8 * t), 8 * t)
    chances += leading(1 - q, q * slab.cdf(0) + (1 - q) * t, t)  # ties, by a uniform lot t
    chances += leading(q * slab.pdf(-8 * t), q * slab.cdf(-8 * t) + 1e-300, 8 * t)
    assert [a.p_best for a in decision.actions.values()] == pytest.approx(chances, abs=1e-3)
    assert not searches


def test_a_clear_choice_on_a_regression_needs_no_search(fit, regression, searches):
    decision = fit(regression.with_actions("{}", "action sure: 5 + b0"), regression.data).decide()
    assert decision.evpi < 1e-5 * decision.scale
    assert not searches


def test_a_small_worth_of_knowing_is_settled_on_a_plain_sample(fit, searches):
    model = "a ~ Normal(0, 0.8); b ~ Normal(a, 0.6); action go: b + 2.4; action no: 0"
    decision, z = fit(model).decide(), 2.4 / 0.8
    exact = 0.8 * (NORMAL.pdf(z) - z * NORMAL.sf(z))
    assert decision.evppi["a"] == pytest.approx(exact, abs=0.01 * decision.evpi)
    assert not searches
