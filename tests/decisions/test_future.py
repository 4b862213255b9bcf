"""Outcomes still to come, against their exact predictive distributions."""

import numpy as np
import pytest
from scipy import integrate, stats

import gridbayes as gb
from gridbayes.analysis.decision.future import averaged
from gridbayes.formula.program import evaluate

SOLD = "sold = [12, 17, 9, 14, 20, 11, 15, 13]; sold ~ Poisson(rate); rate ~ Gamma(2, 0.15)"
ORDER = "action order[q in 0..40]: 5 * min(q, demand) - 2 * q"
RATE, DEMAND = stats.gamma(113, scale=1 / 8.15), stats.nbinom(113, 8.15 / 9.15)


@pytest.fixture(scope="module")
def shop(fit):
    return fit(f"{SOLD}; future demand ~ Poisson(rate); profit = 5 * min(15, demand) - 30; {ORDER}")


def payoffs(demand_chances):
    """[order, ...], given the chances [..., demand]."""
    q, demand = np.arange(41)[:, None], np.arange(demand_chances.shape[-1])
    return (5 * np.minimum(q, demand) - 2 * q) @ demand_chances.T


def test_how_many_to_order(shop):
    decision = shop.decide()
    best = decision.actions["order[15]"]
    assert decision.best == "order[15]"
    assert (best.expected_payoff, best.p_best) == pytest.approx((33.901, 0.274), abs=1.5e-3)
    assert decision.evpi == pytest.approx(0.456, abs=2e-3)
    assert decision.evppi == pytest.approx({"rate": 0.456}, abs=5e-3)


def test_the_worth_of_data_leaves_out_what_no_study_can_reveal(shop):
    total = np.arange(400)[:, None]
    after = payoffs(stats.nbinom.pmf(np.arange(90), 113 + total, 18.15 / 19.15))
    chances = stats.nbinom.pmf(total[:, 0], 113, 8.15 / 18.15)
    exact = chances @ after.max(axis=0) - (after @ chances).max()
    assert shop.value_of(10).value == pytest.approx(exact, abs=0.01 * 0.456)


def test_summaries_and_probabilities_include_the_outcome(shop):
    demand, k = shop.derived["demand"], np.arange(90)
    assert (demand.mean, demand.sd) == pytest.approx((DEMAND.mean(), DEMAND.std()), abs=4e-3)
    assert (*demand.interval(0.9), demand.median) == (*DEMAND.interval(0.9), DEMAND.median())
    assert shop.prob("demand > 20") == pytest.approx(DEMAND.sf(20), abs=1e-3)
    profit = 5 * np.minimum(15, k) - 30
    sd = np.sqrt(np.cov(profit, aweights=DEMAND.pmf(k), ddof=0))
    assert shop["profit"].sd == pytest.approx(sd, rel=1e-3)
    high = integrate.quad(lambda r: RATE.pdf(r) * stats.poisson.sf(20, r), 15, 30)[0]
    assert shop.prob("demand > 20 given rate > 15") == pytest.approx(high / RATE.sf(15), abs=1e-3)


def test_draws_follow_their_parameters(shop):
    draws = shop.sample(40_000, seed=1)
    assert np.array_equal(draws["profit"], 5 * np.minimum(15, draws["demand"]) - 30)
    assert draws["demand"].var() == pytest.approx(DEMAND.var(), rel=0.03)
    assert np.cov(draws["demand"], draws["rate"])[0, 1] == pytest.approx(RATE.var(), rel=0.06)
    assert np.array_equal(draws["demand"], shop.sample(40_000, seed=1)["demand"])


def test_a_continuous_outcome(fit):
    y = np.array([12, 17, 9, 14, 20, 11, 15, 13])
    posterior = fit(
        "y ~ Normal(m, s); m ~ Flat(); s ~ HalfFlat(); future demand ~ Normal(m, s); "
        "action few: 5 * min(12, demand) - 24; action many: 5 * min(15, demand) - 30",
        {"y": y},
    )
    truth = stats.t(6, y.mean(), np.sqrt(y.var() * 9 / 6))
    exact = truth.expect(lambda d: 5 * min(15, d) - 30)
    assert posterior.decide().actions["many"].expected_payoff == pytest.approx(exact, abs=6e-3)
    figures = posterior["demand"].figures()
    assert figures["sd"] == pytest.approx(truth.std(), rel=1e-3)
    assert figures["q95"] == pytest.approx(truth.ppf(0.95), abs=3e-3 * 4.7)


def test_chance_alone_leaves_no_regret(fit):
    model = "x ~ Normal(0, 1); future y ~ Normal(1, 5); action go: y; action stay: 0"
    decision = fit(model).decide()
    assert (decision.best, decision.evpi, decision.actions["go"].p_best) == ("go", 0, 1)


OUTCOMES = {
    "Normal(m, 2)": lambda m: stats.norm(m, 2),
    "LogNormal(log(m), 1)": lambda m: stats.lognorm(1, scale=m),
    "Gamma(0.5, 1 / m)": lambda m: stats.gamma(0.5, scale=m),
    "StudentT(3, m, 1)": lambda m: stats.t(3, m),
    "Uniform(0, 2 * m)": lambda m: stats.uniform(0, 2 * m),
    "Laplace(m, 1)": lambda m: stats.laplace(m),
    "Normal(m, 2) truncated(0, inf)": lambda m: stats.truncnorm(-m / 2, np.inf, m, 2),
    "Poisson(m)": stats.poisson,
    "NegativeBinomial(m, 0.5)": lambda m: stats.nbinom(0.5, 0.5 / (0.5 + m)),
    "Binomial(9, m / 10)": lambda m: stats.binom(9, m / 10),
}
FORMULAS = {
    "max(y - 3.3, 0)": lambda y, m: np.maximum(y - 3.3, 0),
    "where(y > m, 2 * y, -1)": lambda y, m: np.where(y > m, 2 * y, -1),
    "(1.1 < y < 1.2) + (y * y > 17)": lambda y, m: 1.0 * (y > 1.1) * (y < 1.2) + (y * y > 17),
    "abs(min(y, 4.5) - m)": lambda y, m: abs(np.minimum(y, 4.5) - m),
}


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_averages_against_quadrature(fit, outcome, formula):
    fitted = fit(f"m ~ Uniform(1, 9); future y ~ {outcome}; action go: {formula}").fitted
    m = np.array([1.5, 6.2])
    with np.errstate(all="ignore"):
        found = evaluate(*averaged(fitted, [fitted.problem.payoffs["go"]])[0], {"m": m})
    for value, at in zip(found, m, strict=True):
        truth = OUTCOMES[outcome](at)
        if hasattr(truth, "pmf"):
            y = np.arange(2000)
            chances = truth.pmf(y)
        else:
            fine = np.arange(-12_000, 12_001) / 1000
            far = np.geomspace(12, 1e5, 4000)[1:]
            edges = np.unique([*-far, *fine, *far, 17**0.5, -(17**0.5)])
            y, chances = (edges[1:] + edges[:-1]) / 2, np.diff(truth.cdf(edges))
        assert value == pytest.approx(chances @ FORMULAS[formula](y, at), abs=1e-4 * truth.std())


def test_outcomes_that_are_joined_chained_or_mixed(fit):
    posterior = fit(
        "r ~ Gamma(6, 2); future a ~ Poisson(r); future b ~ Poisson(r); "
        "future c ~ Binomial(a, 0.5); "
        "future s ~ Mixture(0.7: 0, 0.3: Exponential(1 / r)); action both: min(a + b, 5); "
        "action kept: min(c, 2); action spent: max(s - 2, 0) + (s == 0)"
    )
    k = np.arange(200)
    spent = 0.7 + 0.3 * stats.gamma(6, scale=0.5).expect(lambda r: r * np.exp(-2 / r))
    exact = [
        stats.nbinom.pmf(k, 6, 2 / 4) @ np.minimum(k, 5),
        stats.nbinom.pmf(k, 6, 2 / 2.5) @ np.minimum(k, 2),
        spent,
    ]
    found = [action.expected_payoff for action in posterior.decide().actions.values()]
    assert found == pytest.approx(exact, abs=3e-4)
    assert posterior["s"].median == 0
    assert posterior.prob("s == 0") == pytest.approx(0.7, abs=1e-3)


def test_an_outcome_with_no_mean_is_refused(fit):
    with pytest.raises(gb.Error, match="no finite expectation"):
        fit("m ~ Normal(0, 1); future y ~ Cauchy(m, 1); action go: y; action stay: 0").decide()


def test_three_failures_of_six_that_are_still_to_come(fit):
    parts = [f"b{i}" for i in range(6)]
    model = "; ".join(["p ~ Beta(2, 3000)", *(f"future {b} ~ Bernoulli(p)" for b in parts)])
    decision = fit(f"{model}; action risk: -1e9 * ({' + '.join(parts)} >= 3)").decide()
    exact = -1e9 * stats.betabinom.sf(2, 6, 2, 3000)
    assert decision.actions["risk"].expected_payoff == pytest.approx(exact, rel=0.01)
