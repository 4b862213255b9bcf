"""Payoffs that join many future outcomes, against the distributions of their sums and minima."""

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb

LEVELS = (np.arange(20_000) + 0.5) / 20_000


def outcomes(count, family):
    lines = "; ".join(f"future y{i} ~ {family.format(i=i)}" for i in range(count))
    return lines, [f"y{i}" for i in range(count)]


def check(decision, payoffs):
    """`payoffs` are [action, equally likely point]."""
    best, actions = payoffs.mean(axis=1).argmax(), decision.actions.values()
    slack, chances = 1e-3 * payoffs[best].std(), np.bincount(payoffs.argmax(axis=0))
    found = [action.expected_payoff for action in actions]
    assert found == pytest.approx(payoffs.mean(axis=1), abs=1e-3 * payoffs.std(axis=1).max())
    assert decision.evpi == pytest.approx((payoffs.max(axis=0) - payoffs[best]).mean(), abs=slack)
    found = [action.p_best for action in actions][: len(chances)]
    assert found == pytest.approx(chances / chances.sum(), abs=1e-3)


def capped(cap, mean, sd):
    """The expectation of the lesser of a cap and a Normal."""
    z = (cap - mean) / sd
    return cap - sd * (z * stats.norm.cdf(z) + stats.norm.pdf(z))


@pytest.mark.parametrize(("count", "doubt"), [(4, 0.5), (7, 4)])
def test_a_cap_on_a_total_of_measurements(fit, count, doubt):
    lines, y = outcomes(count, "Normal(m, 3)")
    caps = 9 * count, 11 * count
    actions = "; ".join(f"action a{q}: 2 * min({q}, {' + '.join(y)}) - {q}" for q in caps)
    m = stats.norm.ppf(LEVELS, 10, doubt)
    exact = np.array([2 * capped(q, count * m, 3 * count**0.5) - q for q in caps])
    check(fit(f"m ~ Normal(10, {doubt}); {lines}; {actions}").decide(), exact)


def test_a_cap_on_a_total_of_counts(fit):
    lines, y = outcomes(5, "Poisson(rate)")
    order = f"action order[q in 18..24]: 5 * min(q, {' + '.join(y)}) - 2 * q"
    k, q = np.arange(90)[:, None], np.arange(18, 25)[:, None]
    chances = stats.poisson.pmf(k, 5 * stats.gamma.ppf(LEVELS, 80, scale=0.05))
    exact = 5 * np.minimum(q, k.T) @ chances - 2 * q
    check(fit(f"rate ~ Gamma(80, 20); {lines}; {order}").decide(), exact)


def test_the_first_of_several_parts_to_fail(fit):
    lines, y = outcomes(4, "Exponential(r{i})")
    priors = "; ".join(f"r{i} ~ Gamma(20, 20)" for i in range(4))
    posterior = fit(f"{priors}; {lines}; action go: min({', '.join(y)}); action stay: 0.25")
    total = stats.gamma.ppf(LEVELS, 80, scale=0.05)
    check(posterior.decide(), np.array([1 / total, 0.25 + 0 * total]))


def test_parameters_so_uncertain_that_the_kinks_show(fit):
    lines, y = outcomes(4, "Normal(m{i}, 1)")
    priors = "; ".join(f"m{i} ~ Normal(10, 3)" for i in range(4))
    decision = fit(f"{priors}; {lines}; action go: min({', '.join(y)}); action no: 6.7").decide()
    m, t = stats.norm.ppf(stats.qmc.Sobol(4, seed=0).random(2**15), 10, 3), np.arange(-12, 28, 0.5)
    above = np.prod([stats.norm.sf(t, mean[:, None]) for mean in m.T], axis=0)
    least = t[0] + np.trapezoid(above, t)
    assert decision.actions["go"].expected_payoff == pytest.approx(least.mean(), abs=2e-3)
    assert decision.evpi == pytest.approx(np.maximum(6.7 - least, 0).mean(), abs=2e-3)


def test_outcomes_with_no_parameter(fit):
    lines, y = outcomes(6, "Uniform(0, 1)")
    decision = fit(f"x ~ Normal(0, 1); {lines}; action go: max({', '.join(y)})").decide()
    assert decision.actions["go"].expected_payoff == pytest.approx(6 / 7, abs=1.2e-5)


def test_a_rare_event_among_many_outcomes_is_refused(fit):
    lines, y = outcomes(4, "Normal(m, 1)")
    with pytest.raises(gb.Error, match="very rare event"):
        fit(f"m ~ Normal(0, 0.1); {lines}; action go: m + 1e12 * ({' + '.join(y)} > 13)").decide()


def test_an_average_that_misses_its_target_says_so(fit, monkeypatch):
    monkeypatch.setattr("gridbayes.analysis.decision.future_regression.MAX_DEGREE", 1)
    monkeypatch.setattr("gridbayes.analysis.decision.future_regression.ROUGH_DRAWS", 2)
    lines, y = outcomes(4, "Normal(m, 1)")
    with pytest.warns(gb.AccuracyWarning, match="averaging out the future outcomes"):
        fit(f"m ~ Normal(0, 3); {lines}; action go: min({', '.join(y)}, 0)").decide()
