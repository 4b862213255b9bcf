"""Expectations that rest on rare events, against closed forms and quadrature."""

import itertools
import re

import numpy as np
import pytest
from scipy import integrate, stats

import gridbayes as gb
from gridbayes.analysis.sampling.modules import Decomposition
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Variable
from gridbayes.numerics import gaussian_mixture
from gridbayes.numerics.resampling import systematic, thin

NORMAL = stats.norm
BEYOND = "20**n", "1.999**n", "exp(-x**2) * exp(x**2)"  # floating point, or any search


def each(template, n, between="; "):
    return between.join(template.format(i=i) for i in range(n))


def assert_payoff(posterior, exact):
    """`risk` is worse than a sure loss 5% smaller, and better than one 5% larger."""
    decision = posterior.decide()
    assert decision.actions["risk"].expected_payoff == pytest.approx(exact, rel=0.01)
    assert decision.best == "smaller"


@pytest.fixture
def weighed(fit):
    def check(model, loss, exact, data=None):
        actions = f"action risk: -({loss}); action smaller: {-0.95 * exact}"
        assert_payoff(fit(f"{model}; {actions}", data), -exact)

    return check


def test_a_fault_tree(fit):
    decision = fit(
        "storm ~ Bernoulli(0.01); pump ~ Bernoulli(0.01); level ~ Normal(3, 1); "
        "action upgrade: -50; action risk: -1e9 * storm * pump * (level > 6)"
    ).decide()
    chance = 1e-4 * NORMAL.sf(3)
    assert decision.best == "upgrade"
    assert decision.actions["risk"].expected_payoff == pytest.approx(-134.99, rel=0.01)
    assert decision.evpi == pytest.approx(50 * (1 - chance), rel=1e-3)
    assert decision.actions["upgrade"].p_best == pytest.approx(chance, abs=1e-6)


def test_the_regret_of_running_a_rare_risk(fit):
    decision = fit("x ~ Normal(0, 1); action risk: -1e10 * (x > 6); action pay: -50").decide()
    assert decision.best == "risk"
    assert decision.evpi == pytest.approx((1e10 - 50) * NORMAL.sf(6), rel=0.01)


def test_six_causes_and_a_cost(fit):
    loss = fit(each("b{i} ~ Bernoulli(0.15)", 6) + "; c ~ Normal(1e9, 1e8)")[
        "c * " + each("b{i}", 6, " * ")
    ]
    mean = 1e9 * 0.15**6
    assert loss.mean == pytest.approx(mean, rel=1e-4)
    assert loss.sd == pytest.approx(np.sqrt(1.01e18 * 0.15**6 - mean**2), rel=1e-3)


def test_three_causes_and_a_cost(weighed):
    weighed(each("b{i} ~ Bernoulli(0.03)", 3) + "; c ~ Normal(1e9, 1e8)", "b0 * b1 * b2 * c", 27000)


@pytest.mark.parametrize(("inputs", "z"), [(2, 6), (6, 5)])
@pytest.mark.parametrize("blocks", ["one", "many"])
def test_a_sum_far_in_its_tail(weighed, inputs, z, blocks):
    total = each("x{i}", inputs, " + ")
    link = f"; y = 0; y ~ Normal(0 * ({total}), 1)" * (blocks == "one")
    model = each("x{i} ~ Normal(0, 1)", inputs) + link
    weighed(model, f"1e10 * ({total} > {z} * sqrt({inputs}))", 1e10 * NORMAL.sf(z))


@pytest.mark.parametrize(
    ("prior", "truth"),
    [
        ("Cauchy(0, 1)", stats.cauchy),
        ("Gamma(2, 1)", stats.gamma(2)),
        ("Beta(2, 3)", stats.beta(2, 3)),
        ("Uniform(0, 1)", stats.uniform),
        ("LogNormal(0, 2)", stats.lognorm(2)),
    ],
)
def test_one_in_a_billion_in_either_tail(fit, prior, truth):
    posterior = fit(f"x ~ {prior}")
    for event in (f"x > {truth.isf(1e-9)}", f"x < {truth.ppf(1e-9)}"):
        assert posterior.prob(event) == pytest.approx(1e-9, rel=0.01)
        loss = posterior[f"1e9 * ({event})"]
        assert (loss.mean, loss.sd) == (
            pytest.approx(1, rel=0.01),
            pytest.approx(1e9**0.5, rel=1e-3),
        )


@pytest.mark.parametrize(
    ("model", "loss", "exact"),
    [
        ("", "1e9 * (abs(x - 1) < 1e-8)", 20 * NORMAL.pdf(1)),
        ("", "abs(x) + 1e10 * (abs(x) > 6)", (2 / np.pi) ** 0.5 + 2e10 * NORMAL.sf(6)),
        ("; c ~ Gamma(4, 1)", "where(x > 6, 1e10, c)", 4 + 1e10 * NORMAL.sf(6)),
        ("; c ~ Gamma(4, 1)", "max(1e10 * (x > 6), c)", 4 + 1e10 * NORMAL.sf(6)),
        ("", "1e10 * max(x - 6, 0)", 1e10 * (NORMAL.pdf(6) - 6 * NORMAL.sf(6))),
        ("", "exp(5 * x)", np.exp(12.5)),
        ("; n ~ Geometric(0.25)", "1e9 * (n > 70)", 1e9 * 0.75**70),
        ("; future y ~ Normal(x, 1)", "1e9 * (y > 8)", 1e9 * NORMAL.sf(8 / 2**0.5)),
        (
            "; p ~ Beta(2, 50); k ~ Binomial(100, p)",
            "1e9 * (k >= 50)",
            1e9 * stats.betabinom.sf(49, 100, 2, 50),
        ),
    ],
)
def test_events_of_many_shapes(weighed, model, loss, exact):
    weighed(f"x ~ Normal(0, 1){model}", loss, exact)


def test_a_load_against_three_strengths(weighed):
    def failing(load):
        return -NORMAL.pdf(load) * np.expm1(3 * NORMAL.logsf(load - 8))

    model = each("s{i} ~ Normal(8, 1)", 3) + "; load ~ Normal(0, 1)"
    exact = integrate.quad(failing, 0, 10, epsabs=0)[0]
    weighed(model, f"1e9 * ({each('load > s{i}', 3, ' or ')})", 1e9 * exact)


def test_a_tail_that_the_data_set(weighed):
    y = np.random.default_rng(0).normal(size=20)
    model = "y ~ Normal(m, s); m ~ Flat(); s ~ HalfFlat(); z ~ Normal(0, 1)"
    mean, new = (stats.t(18, y.mean(), np.sqrt(y.var() * k / 18)) for k in (1, 21))
    weighed(model, f"1e9 * (m > {mean.isf(1e-9)})", 1, {"y": y})
    weighed(model, f"1e9 * (m + s * z > {new.isf(1e-8)})", 10, {"y": y})


def test_a_sum_that_one_heavy_tail_carries(weighed):
    limit = stats.cauchy(0, 4).isf(1e-8)
    weighed(each("x{i} ~ Cauchy(0, 1)", 4), f"1e9 * ({each('x{i}', 4, ' + ')} > {limit})", 10)


def test_four_failures_of_thirty_are_summed_exactly(fit):
    chance = fit(each("b{i} ~ Bernoulli(0.001)", 30)).prob(each("b{i}", 30, " + ") + " >= 4")
    assert chance == pytest.approx(stats.binom.sf(3, 30, 0.001), rel=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_random_fault_trees_against_their_truth_tables(fit, seed):
    """Some causes are thresholds, and some feed several gates."""
    rng = np.random.default_rng(seed)
    chances = 10 ** rng.uniform(-4, -1.5, 7)
    causes = [f"b{i}" for i in range(5)] + [f"(x{i} > {NORMAL.isf(chances[i])})" for i in (5, 6)]
    model = [f"b{i} ~ Bernoulli({chances[i]})" for i in range(5)]
    model += [f"x{i} ~ Normal(0, 1)" for i in (5, 6)]
    cuts = [rng.choice(7, 3, replace=False) for _ in range(3)]
    tree = " or ".join("(" + " and ".join(causes[i] for i in cut) + ")" for cut in cuts)
    states = np.array(list(itertools.product([False, True], repeat=7)))
    fails = np.any([states[:, cut].all(axis=1) for cut in cuts], axis=0)
    exact = np.where(states, chances, 1 - chances).prod(axis=1) @ fails
    assert fit("; ".join(model))[f"1e9 * ({tree})"].mean == pytest.approx(1e9 * exact, rel=0.01)


@pytest.mark.parametrize("event", ["x > 50", "x * x < 0", "exp(x) < x"])
def test_what_cannot_happen_costs_nothing(fit, event):
    assert fit("x ~ Normal(0, 1)")[f"1e9 * ({event})"].mean == pytest.approx(0, abs=1e-20)


@pytest.mark.parametrize("inputs", [10, 30])
def test_a_long_product(fit, judge_figures, inputs):
    product = fit(each("x{i} ~ LogNormal(0, 0.3)", inputs))[each("x{i}", inputs, " * ")]
    judge_figures(product, stats.lognorm(0.3 * inputs**0.5))


def test_a_long_sum_and_a_ratio_of_sums(fit, judge_figures):
    posterior = fit(each("x{i} ~ Gamma(3, 1)", 30))
    judge_figures(posterior[each("x{i}", 30, " + ")], stats.gamma(90))
    ratio = posterior["(x0 + x1 + x2 + x3) / (x4 + x5 + x6)"]
    judge_figures(ratio, stats.betaprime(12, 9))


@pytest.fixture
def judge_figures():
    def judge(quantity, truth):
        figures, sd = quantity.figures(), truth.std()
        width = min(sd, np.ptp(truth.interval(0.9)) / 3.29)
        moments = [figures.pop("mean"), figures.pop("sd")]
        assert moments == pytest.approx([truth.mean(), sd], abs=1e-3 * sd)
        assert [*figures.values()] == pytest.approx(truth.ppf([0.05, 0.5, 0.95]), abs=3e-3 * width)

    return judge


@pytest.mark.parametrize(
    ("model", "expression"),
    [
        ("x ~ LogNormal(0, 0.1)", "exp(x)"),
        ("x ~ LogNormal(0, 0.1)", "2**(1 / x) + 3"),
        ("x ~ LogNormal(0, 0.1); y ~ Beta(2, 2)", "max(y * exp(x / 100) - 1, 0)"),
        ("x ~ Gamma(50, 50)", "exp(x**1.1)"),
        ("x ~ Normal(0, 0.1)", "exp(x**3)"),
        ("x ~ Weibull(0.9, 0.01)", "exp(x)"),
        ("x ~ LogNormal(0, 0.1)", "gamma(1 + 1 / x)"),
        ("n ~ Poisson(1)", "1.01**(n * n)"),
        ("n ~ Geometric(0.5)", "2**n"),
        ("m ~ Normal(0, 1); future y ~ LogNormal(m, 0.1)", "exp(y)"),
    ],
)
def test_a_mean_that_is_infinite_only_far_out(fit, model, expression):
    with pytest.warns(gb.AccuracyWarning, match="does not exist"):
        assert fit(model)[expression].mean is None


@pytest.mark.parametrize(
    ("model", "expression", "mean"),
    [
        ("n ~ Geometric(0.5)", "1.9**n", 19),
        ("n ~ Poisson(3)", "20**n", np.exp(57)),
        ("x ~ Exponential(1)", "exp(0.9 * x)", 10),
        ("x ~ Normal(0, 1)", "exp(0.4 * x**2)", 5**0.5),
        ("x ~ Cauchy(0, 1)", "exp(-x**2) * exp(x**2)", 1),
        ("x ~ Gamma(3, 1)", "log(exp(x))", 3),
        ("n ~ Geometric(0.5)", "1.999**n", 1999),
    ],
)
def test_a_mean_that_exists_is_right_or_not_denied(fit, model, expression, mean):
    quantity = fit(model)[expression]
    found = quantity.figures()["mean"]
    assert not re.search(
        r"The mean[^.]* not exist", " ".join(quantity.warnings).replace(expression, "")
    )
    assert found == pytest.approx(mean, rel=0.01) or (found is None and expression in BEYOND)


@pytest.mark.parametrize("seed", range(30))
def test_modules_leave_a_formula_as_it_was_and_share_nothing(seed):
    rng = np.random.default_rng(seed)
    variables = [Variable(f"x{i}") for i in range(12)]
    operations = [np.add, np.subtract, np.multiply, np.divide, np.minimum, np.maximum]

    def formula(depth):
        if not depth or rng.random() < 0.15:
            return variables[rng.integers(12)] if rng.random() < 0.9 else 1.0
        return operations[rng.integers(6)](formula(depth - 1), formula(depth - 1))

    with np.errstate(all="ignore"):
        written = [formula(4), formula(2)]
        parts = Decomposition(written, lambda name: name, frozenset())
        values = {x.name: rng.uniform(1, 2, 5) for x in variables}
        known = values | {name: evaluate(module, values) for name, module in parts.modules.items()}
        for before, after in zip(written, parts.formulas, strict=True):
            np.testing.assert_allclose(evaluate(after, known), evaluate(before, values), atol=1e-12)
    used = [name for module in parts.modules.values() for name in module.names]
    used += {name for rest in parts.formulas for name in getattr(rest, "names", ())}
    assert len(used) == len(set(used))


def test_a_mixture_finds_each_direction_and_its_weights_are_unbiased():
    wide = [gaussian_mixture.Gaussian.spherical(3, 3, 0.3)]
    aimed = []
    for seed in range(4):
        z, log_weights = gaussian_mixture.sample(wide + aimed, 2**13, seed)
        weights = np.exp(log_weights) * (z.max(axis=0) > 5)
        aimed = gaussian_mixture.fit(z.reshape(3, -1), weights.ravel())
    assert sorted(component.centre.argmax() for component in aimed) == [0, 1, 2]
    assert weights.sum(axis=1).mean() == pytest.approx(3 * NORMAL.sf(5), rel=0.01)


def test_systematic_resampling_is_fair_to_within_one_pick():
    weights = np.random.default_rng(0).dirichlet(np.ones(20))
    assert abs(np.bincount(systematic(weights, 100), minlength=20) - 100 * weights).max() < 1
    kept = np.concatenate([thin(weights, offset) for offset in np.arange(1000) / 1000])
    np.testing.assert_allclose(np.bincount(kept, minlength=20) / 1000, weights, atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        "x ~ Mixture(1: Normal(0, 1), 1: Cauchy(0, 1), 1: Gamma(2, 1), 1: Beta(2, 2))",
        "a ~ Bernoulli(0.01); b ~ Bernoulli(0.01); c ~ Cauchy(0, 1); x = a * b * c",
    ],
)
def test_a_heavy_tail_behind_a_switch(fit, model):
    with pytest.warns(gb.AccuracyWarning, match="does not exist"):
        assert fit(model)["x + 1"].mean is None
