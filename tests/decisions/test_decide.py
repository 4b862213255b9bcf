"""Actions against closed forms and brute force."""

import numpy as np
import pytest
from scipy import integrate, stats

import gridbayes as gb
from gridbayes import belief
from gridbayes.analysis.decision import independent_utility

RATES = "sales ~ Binomial(visitors, p[variant])\np[variant] ~ Beta(1, 1)\n"
AB = {"variant": ["A", "B"], "visitors": [1000, 1000], "sales": [100, 120]}


def table(decision):
    return np.array(
        [(a.expected_payoff, a.expected_regret, a.p_best) for a in decision.actions.values()]
    )


def brute(payoffs, p):
    payoffs = np.array([np.broadcast_to(u, p.shape).ravel() for u in payoffs])
    p, top = p.ravel() / p.sum(), payoffs.max(axis=0)
    wins = np.isclose(payoffs, top, rtol=1e-12, atol=0)
    return np.column_stack([payoffs @ p, (top - payoffs) @ p, wins / wins.sum(axis=0) @ p])


def assert_close(decision, expected, sd):
    np.testing.assert_allclose(table(decision)[:, :2], np.array(expected)[:, :2], atol=1e-3 * sd)
    np.testing.assert_allclose(table(decision)[:, 2], np.array(expected)[:, 2], atol=1e-3)


def test_the_ab_test():
    post = gb.fit(RATES + "action ship: 100_000 * (p[B] - p[A]) - 1500\naction keep: 0", AB)
    decision = post.decide()
    assert decision.best == "ship"
    assert_close(decision, [(496.01, 345.03, 0.63828), (0, 841.04, 0.36172)], sd=1400)
    assert decision.evpi == pytest.approx(345.03, abs=1.4)
    assert decision.sentence.startswith("Choose ship: its expected payoff is 496")


def test_one_visitor_each():
    data = {"variant": ["A", "B"], "visitors": [1, 1], "sales": [1, 0]}
    decision = gb.fit(RATES + "action pick[variant]: p[variant]", data).decide()
    assert_close(decision, [(2 / 3, 1 / 30, 5 / 6), (1 / 3, 11 / 30, 1 / 6)], sd=0.236)


@pytest.mark.parametrize(
    ("arms", "factor"), [(2, "2"), (12, "2"), (100, "2"), (2, "price"), (12, "price")]
)
def test_many_arms(arms, factor):
    rng = np.random.default_rng(arms)
    visitors = rng.integers(60, 2000, arms)
    sales = rng.binomial(visitors, 0.1)
    model = RATES + f"price ~ Gamma(50, 25)\naction pick[variant]: {factor} * p[variant]"
    decision = gb.fit(
        model, {"variant": range(arms), "visitors": visitors, "sales": sales}
    ).decide()
    rates, x = stats.beta(1 + sales, 1 + visitors - sales), np.arange(0.5, 2400)[:, None] / 4000
    under = rates.cdf(x) + 1e-300
    wins = rates.pdf(x) * under.prod(axis=1, keepdims=True) / under / 4000
    expected = 2 * rates.mean(), 2 * ((x * wins).sum() - rates.mean()), wins.sum(axis=0)
    assert_close(decision, np.transpose(expected), sd=2 * rates.std()[rates.mean().argmax()])


@pytest.mark.parametrize(
    "payoffs",
    [
        ["min(b / a, 1.3)", "1.15"],
        ["max(b - a, 0)", "0"],
        ["max(a - 0.1, 0)", "max(b - 0.12, 0)", "0"],
        ["a * b", "a / 9", "0.012"],
        ["where(b > 0.125, 1, -1)", "where(a > 0.1, 1, -1)"],
        ["a", "a", "b - 0.02"],
        ["1e9 + 100 * a", "1e9 + 100 * b - 2"],
    ],
)
def test_kinks_products_and_ties(payoffs):
    lines = "".join(f"action act{i}: {u}\n" for i, u in enumerate(payoffs))
    decision = gb.fit(RATES + "a = p[A]\nb = p[B]\n" + lines, AB).decide()
    x = 0.04 + np.arange(0.5, 1400) / 1e4
    known = {
        "a": x[:, None],
        "b": x + 3e-9,
        "min": np.minimum,
        "max": np.maximum,
        "where": np.where,
    }
    values = [eval(u, known) - 1e9 * ("1e9" in u) for u in payoffs]
    known["b"] = x - 3e-9  # the mesh has whole cells on a diagonal, so they go each way in turn
    mirrored = [eval(u, known) - 1e9 * ("1e9" in u) for u in payoffs]
    p = stats.beta.pdf(x[:, None], 101, 901) * stats.beta.pdf(x, 121, 881)
    expected = (brute(values, p) + brute(mirrored, p)) / 2
    expected[:, 0] += 1e9 * ("1e9" in payoffs[0])
    assert_close(
        decision, expected, sd=np.sqrt(np.cov((values[0] + 0 * p).ravel(), aweights=p.ravel()))
    )


def test_a_term_that_every_action_shares():
    sales = np.random.default_rng(0).binomial(200, 0.1, 40)
    data = {"variant": range(40), "visitors": [200] * 40, "sales": sales}
    plain, lift = (
        gb.fit(RATES + f"action pick[variant]: {payoff}", data).decide()
        for payoff in ("100 * p[variant]", "100 * (p[variant] - p[0])")
    )
    assert_close(lift, table(plain) - [100 * (1 + sales[0]) / 202, 0, 0], sd=2)


def test_discrete_parameters_are_exact():
    model = "k ~ DiscreteUniform(0, 5)\nj ~ Binomial(4, 0.6)\naction a: k\naction b: j\naction c: 2"
    k, j = np.arange(6)[:, None], np.arange(5)
    expected = brute([k, j, 2], stats.binom.pmf(j, 4, 0.6) + 0 * k)
    np.testing.assert_allclose(table(gb.fit(model).decide()), expected, atol=1e-12)


def test_a_stated_grid_is_exact():
    model = "w = 6\nw ~ Binomial(9, p)\np ~ Uniform(0, 1) grid(11)\naction a: 3 * p\naction b: 2.1"
    p = np.arange(11) / 10
    expected = brute([3 * p, 2.1], stats.binom.pmf(6, 9, p))
    assert expected[0, 2] % 1  # 3 × 0.7 ties with 2.1, rounding apart
    np.testing.assert_allclose(table(gb.fit(model).decide()), expected, atol=1e-12)


def test_sure_payoffs():
    decision = gb.fit("x ~ Normal(0, 1)\naction a: 5\naction b: 5\naction c: 1").decide()
    assert table(decision).tolist() == [[5, 0, 0.5], [5, 0, 0.5], [1, 4, 0]]
    assert decision.sentence.startswith("Choose a or b")


@pytest.mark.parametrize("z", [0, 2, 3.5, 9])
def test_a_choice_that_is_all_but_certain(z):
    decision = gb.fit(f"x ~ Normal({z}, 1)\naction go: x\naction stay: 0").decide()
    evpi = stats.norm.pdf(z) - z * stats.norm.sf(z)
    assert decision.evpi == pytest.approx(evpi, rel=0.01, abs=1e-8)
    assert decision.actions["stay"].p_best == pytest.approx(stats.norm.sf(z), abs=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        "x ~ Cauchy(0, 1)\naction risky: x",
        "x ~ StudentT(3, 0, 1)\naction risky: exp(x)",
        "x ~ Normal(1, 1)\naction risky: 1 / x",
        "x ~ Normal(1, 1)\naction risky: min(1 / x, 5)",
        "x ~ Beta(1, 20)\naction risky: 1 / x",
        "x ~ Exponential(1)\ny ~ Gamma(5, 1)\naction risky: y / x",
        "x ~ Exponential(1)\naction risky: exp(x)",
        "x ~ Poisson(3)\naction risky: 1 / x",
        "x ~ Normal(1, 1)\naction risky: log(x)",
    ],
)
def test_a_payoff_with_no_finite_expectation_is_refused(model):
    with pytest.raises(gb.Error, match="finite"):
        gb.fit(model + "\naction safe: 0").decide()


@pytest.mark.parametrize(
    ("prior", "payoff", "density", "function"),
    [
        ("Cauchy(0, 1)", "max(min(x, 5), -1)", stats.cauchy.pdf, lambda x: np.clip(x, -1, 5)),
        (
            "Normal(1, 1)",
            "max(min(1 / x, 5), -5)",
            stats.norm(1).pdf,
            lambda x: np.clip(1 / x, -5, 5),
        ),
        ("Gamma(4, 1)", "1 / x", stats.gamma(4).pdf, lambda x: 1 / x),
        ("StudentT(3, 1, 1)", "x", stats.t(3, 1).pdf, lambda x: x),
    ],
)
def test_a_capped_or_tame_payoff_is_answered(prior, payoff, density, function):
    decision = gb.fit(f"x ~ {prior}\naction risky: {payoff}\naction safe: 0").decide()
    halves = (-np.inf, 0), (0, np.inf)
    mean = sum(integrate.quad(lambda x: density(x) * function(x), *half)[0] for half in halves)
    assert decision.actions["risky"].expected_payoff == pytest.approx(mean, abs=2e-3 * mean)


def test_refusals_name_the_cause():
    with pytest.raises(gb.ModelError, match="`rate` is not defined"):
        gb.fit("p ~ Beta(1, 1)\naction go: rate")
    with pytest.raises(gb.ModelError, match="no actions"):
        gb.fit("p ~ Beta(1, 1)").decide()
    with pytest.raises(gb.ModelError, match="`risky`"):
        gb.fit("x ~ Normal(1, 1)\naction risky: log(x)\naction safe: x").decide()


@pytest.mark.parametrize("seed", range(10))
def test_the_product_of_distributions_equals_every_combination(seed):
    rng = np.random.default_rng(seed)
    payoffs = [(rng.dirichlet(np.ones(n)), rng.integers(0, 6, n) * 1.0) for n in (1, 4, 5, 6)]
    p = np.prod(np.meshgrid(*(p for p, _ in payoffs)), axis=0)
    expected = brute(np.meshgrid(*(x for _, x in payoffs)), p)
    regrets, chances = independent_utility.largest(payoffs, 1024)
    found = np.column_stack([regrets, [*map(sum, chances)]])
    np.testing.assert_allclose(found, expected[:, 1:], atol=1e-12)


def test_candidates_can_be_weighed_directly():
    decision = belief.decide(
        {"a": np.array([0.1 + 0.2, 1, 0]), "b": 0.3}, np.array([0.5, 0.3, 0.2])
    )
    np.testing.assert_allclose(table(decision), [(0.45, 0.06, 0.55), (0.3, 0.21, 0.45)])


def test_estimates_under_a_loss():
    p, exact = gb.fit("w = 6\nw ~ Binomial(9, p)\np ~ Beta(1, 1)")["p"], stats.beta(7, 4)
    assert p.estimate("squared") == pytest.approx((exact.mean(), exact.var()), abs=1e-4)
    assert p.estimate("absolute").value == pytest.approx(exact.median(), abs=4e-4)
    assert p.estimate(gb.lopsided(3, 1)).value == pytest.approx(0.7391, abs=4e-4)
    relative = p.estimate(lambda guess, truth: (guess - truth) ** 2 / truth)
    assert relative.value == pytest.approx(6 / 10, abs=4e-4)  # the harmonic mean
