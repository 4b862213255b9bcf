"""Ranges, labels, mixtures, facts and suffixes, against closed forms and brute force."""

import json
import re

import numpy as np
import pytest
from scipy import integrate, special, stats

import gridbayes as gb
from gridbayes.data import read
from gridbayes.formula.program import evaluate
from gridbayes.language.parser import parse
from gridbayes.model.problem import bind
from gridbayes.model.roles import Roles

DICE = "a ~ DiscreteUniform(1, 6); b ~ DiscreteUniform(1, 6)"
BOWLS = 'bowl ~ Categorical(one: 1, two: 1); v = 1; v ~ Bernoulli(where(bowl == "one", 0.75, 0.5))'
POLL = "vote ~ Categorical(share) repeated(n); share[vote] ~ Dirichlet(1)"
VOTES = {"vote": ["yes", "no", "unsure"], "n": [52, 45, 20]}
RATINGS = {"rating": [1, 2, 3] * 2, "x": [0, 0, 0, 1, 1, 1], "n": [10, 20, 10, 5, 15, 20]}
ORDINAL = (
    "rating ~ OrderedLogistic(b * x, cut) repeated(n); b ~ Normal(0, 1); "
    "cut[rating] ~ Normal(0, 2) ordered"
)
COUNTS = {"y": [0] * 6 + [1, 2, 3, 4, 2, 5]}


def near(value, sd=1.0, within=1e-3):
    return pytest.approx(value, abs=within * sd)


def test_a_range_gives_the_member_with_those_quantiles(fit):
    cost = fit("cost ~ LogNormal(800 to 1500)")["cost"]
    assert (cost.median, cost.mean) == (near(1095.45, 215, 3e-3), near(1115.63, 215))
    assert fit("p ~ Beta(0.1 to 0.4)")["p"].mean == near(0.23488, 0.092)


@pytest.mark.parametrize(
    ("family", "oracle", "ends"),
    [
        ("Normal", stats.norm, [(-5, 3), (1e9, 1e9 + 1)]),
        ("LogNormal", lambda m, s: stats.lognorm(s, scale=np.exp(m)), [(1e-9, 1e6), (99, 100)]),
        ("Gamma", lambda k, r: stats.gamma(k, scale=1 / r), [(2, 9), (1e-12, 5), (999, 1000)]),
        ("Beta", stats.beta, [(0.1, 0.4), (1e-9, 1e-6), (0.001, 0.999), (0.99, 0.9901)]),
    ],
)
def test_ranges_of_any_width(family, oracle, ends):
    for low, high in ends:
        prior = bound(f"x ~ {family}({low} to {high})").parameters["x"].prior
        np.testing.assert_allclose(oracle(*prior.family.args).cdf([low, high]), [0.05, 0.95], 1e-5)


def bound(model, data=None):
    with np.errstate(all="ignore"):
        return bind(Roles(parse(model.replace("; ", "\n")), data and read(data)))


def test_ranges_may_come_from_a_groups_rows(fit):
    rows = {"y": [1, 1], "item": ["a", "b"], "lo": [1, 10], "hi": [3, 50]}
    post = fit("cost[item] ~ Gamma(lo to hi); y ~ Bernoulli(p); p ~ Beta(1, 1)", rows)
    assert post["cost[b]"].interval() == (near(10, 12, 3e-3), near(50, 12, 3e-3))
    assert post["cost[a]"].interval() == (near(1, 0.6, 3e-3), near(3, 0.6, 3e-3))


@pytest.mark.parametrize("family", ["Beta", "Gamma", "LogNormal"])
def test_a_mean_and_an_sd_are_of_the_value_itself(fit, family):
    x = fit(f"x ~ {family}(sd=0.05, mean=0.3)")["x"]
    assert (x.mean, x.sd) == (near(0.3, 0.05), near(0.05, 0.05))


def test_a_mean_and_an_sd_may_be_formulas_on_an_observed_line(fit):
    y, x, m = np.array([2.0, 5, 9]), np.array([1.0, 2, 3]), np.linspace(1, 5, 9)[:, None]
    post = fit("y ~ Gamma(mean=m * x, sd=2); m ~ Uniform(1, 5) grid(9)", {"y": y, "x": x})
    likelihood = stats.gamma((m * x / 2) ** 2, scale=4 / (m * x)).pdf(y).prod(axis=1)
    assert post.log_evidence == pytest.approx(np.log(likelihood.mean()))


def test_three_point_estimates(fit):
    post = fit("a ~ PERT(800, 1000, 1500); b ~ Triangular(800, 1000, 1500)")
    assert (post["a"].mean, post["a"].sd) == (near(1050, 127), near(126.77, 127))
    assert (post["b"].mean, post["b"].median) == (near(1100, 147), near(1081.67, 147, 3e-3))


def test_named_hypotheses_are_a_table_of_chances(fit):
    post = fit(BOWLS)
    bowl = post["bowl"]
    assert bowl.probabilities == pytest.approx({"one": 0.6, "two": 0.4})
    assert (bowl.mode, bowl.mean, post.warnings) == ("one", None, [])
    found = json.loads(json.dumps(post.summary().to_dict()))
    assert found["parameters"] == {"bowl": {"probabilities": pytest.approx(bowl.probabilities)}}
    assert "60.0%" in str(post) and "mean" not in str(post) and "60.0%" in str(bowl)
    assert np.mean(post.sample(4000)["bowl"] == "one") == near(0.6, within=0.03)
    assert post.prob('bowl != "ONE"') == pytest.approx(0.4)
    with pytest.raises(gb.Error, match="probabilities"):
        bowl.quantile(0.3)


@pytest.mark.parametrize("doors", [("A", "B", "C"), (1, 2, 3), (10, 30, 20)])
def test_monty_hall(fit, doors):
    a, b, c = map(json.dumps, doors)
    post = fit(
        f"car ~ Categorical({a}: 1, {b}: 1, {c}: 1); "
        f"opened ~ Categorical({b}: car != {b}, {c}: car != {c}); observe opened == {c}; "
        f"action stay: car == {a}; action switch: car != {a} and car != opened"
    )
    assert post["car"].probabilities == pytest.approx(
        dict(zip(doors, [1 / 3, 2 / 3, 0], strict=True))
    )
    assert post.decide().best == "switch" and "mean" not in str(post["car"])
    assert post.log_evidence == pytest.approx(np.log(0.5))


def test_segments_print_hypotheses_as_chances():
    model = BOWLS.replace("v = 1; ", "").replace("; ", "\n")
    heading, first, *_ = str(gb.fit_by(model, {"v": [1, 0], "g": ["a", "b"]}, "g")).splitlines()
    assert heading.split() == ["g", "rows", "quantity", "chance"] and first.endswith("60.0%")


def test_labels_that_are_numbers_have_arithmetic(fit):
    post = fit("p ~ Categorical(0.25: 1, 0.75: 3); y = 1; y ~ Bernoulli(p); d = 4 * p")
    assert post["p"].probabilities == pytest.approx({0.25: 0.1, 0.75: 0.9})
    assert post["d"].probabilities == pytest.approx({1: 0.1, 3: 0.9})
    assert post["p"].mean == pytest.approx(0.7)


def test_a_hypothesis_may_pick_from_a_group(fit):
    model = "bowl ~ Categorical(one: 1, the other: 1); v = 1; v ~ Bernoulli(p[bowl]); "
    post = fit(model + 'p[one] = 0.75; p["the other"] = 0.5')
    assert post["bowl"].probabilities == pytest.approx({"one": 0.6, "the other": 0.4})


def test_discrete_quantities_have_probabilities(fit):
    post = fit(f"{DICE}; x ~ Normal(0, 1)")
    assert post["a + b"].probabilities == pytest.approx(
        {k: (6 - abs(k - 7)) / 36 for k in range(2, 13)}
    )
    assert post["floor(x)"].probabilities[0] == near(stats.norm.cdf(1) - 0.5)
    assert post["x"].probabilities is None


def test_an_observed_column_of_labels_with_weights_that_are_formulas(fit):
    seen = {"type": ["AA"] * 5 + ["Ab"] * 3 + ["bb"] * 2}
    line = "type ~ Categorical(AA: p**2, Ab: 2 * p * (1 - p), bb: (1 - p)**2)"
    post = fit(f"{line}; p ~ Beta(1, 1)", seen)
    assert post["p"].mean == near(14 / 22, 0.1)
    assert post.log_evidence == near(3 * np.log(2) + special.betaln(14, 8))


def test_observing_a_fact(fit):
    post = fit(f"{DICE}; observe a == 6 or b == 6")
    assert post.prob("a == b") == pytest.approx(1 / 11)
    assert post.log_evidence == pytest.approx(np.log(11 / 36))
    assert post.prior()["a"].mean == pytest.approx(3.5) and post.rows == 0
    assert fit(f"{DICE}; observe a + b == 12").warnings == []
    assert "a == 6 or b == 6" in str(post) and "-1.186" in str(post)


def test_observing_facts_about_continuous_parameters(fit):
    post = fit("a ~ Normal(0, 1); b ~ Normal(0, 1); observe a + b >= 6")
    tail = stats.truncnorm(6 / 2**0.5, np.inf, scale=2**0.5)
    assert post["a"].mean == near(tail.mean() / 2, 0.72)
    assert post.log_evidence == near(stats.norm.logsf(6 / 2**0.5))
    post = fit("a ~ Normal(0, 1); observe 1 < a < 2")
    assert post["a"].sd == near(stats.truncnorm(1, 2).std(), 0.27)
    post = fit("a ~ Uniform(0, 1); b ~ Uniform(0, 1); observe a**2 + b**2 < 1")
    assert post.log_evidence == near(np.log(np.pi / 4))


def test_given(fit):
    assert fit(DICE).prob("a == 6 given a + b >= 11") == pytest.approx(2 / 3)
    post = fit("a ~ Normal(0, 1); b ~ Normal(0, 1)")
    assert post.prob("a > 0 given a + b > 0") == near(0.75)
    assert post.prob("a > 5.2 given a > 5") == near(stats.norm.sf(5.2) / stats.norm.sf(5))
    with pytest.raises(gb.Error, match="probability 0"):
        fit(DICE).prob("a == 1 given b > 6")


def test_a_point_hypothesis(fit):
    post = fit("heads = 7; heads ~ Binomial(10, p); p ~ Mixture(1: 0.5, 1: Beta(1, 1))")
    assert post.prob("p == 0.5") == near(0.56314)
    assert list(post.parameters) == ["p"] and post.warnings == []
    assert post["p"].mean == near(0.56314 * 0.5 + 0.43686 * 8 / 12, 0.12)
    assert post["p"].median == 0.5


def test_a_point_hypothesis_against_much_data_and_for_each_of_a_group(fit):
    rows = {"g": ["a", "b", "c"], "y": [5140, 7, 600], "n": [10_000, 10, 1000]}
    post = fit("y ~ Binomial(n, p[g]); p[g] ~ Mixture(1: 0.5, 1: Beta(1, 1))", rows)
    for label, y, n in zip(*rows.values(), strict=True):
        fair = stats.binom(n, 0.5).pmf(y)
        assert post.prob(f"p[{label}] == 0.5") == near(fair / (fair + 1 / (n + 1)))


def test_a_model_with_no_parameter_has_an_evidence(fit):
    fair = fit("heads = 7; heads ~ Binomial(10, 0.5)")
    free = fit("heads = 7; heads ~ Binomial(10, p); p ~ Beta(1, 1)")
    assert gb.compare({"fair": fair, "free": free}).bayes_factor("fair", "free") == near(1.28906)
    assert "Nothing was estimated" in str(fair) and not fair.parameters and fair.rows == 1


def test_a_bayes_factor_past_floating_point(fit):
    fits = {name: fit(f"y = 0; y ~ Normal({mu}, 1)") for name, mu in (("near", 0), ("far", 100))}
    assert "10^-2171.5" in str(gb.compare(fits))


def test_a_hurdle(fit):
    model = "y ~ Mixture(p: LogNormal(mu, 1), 1 - p: 0); mu ~ Normal(3, 2); p ~ Beta(1, 1)"
    post = fit(model, {"y": [0] * 7 + [12, 30, 75]})
    assert (post["p"].mean, post["mu"].mean) == (near(1 / 3, 0.13), near(3.37034, 0.55))
    assert post["p * exp(mu + 0.5)"].mean == near(18.645, 14)


def test_extra_zeros_share_with_a_discrete_component(fit):
    post = fit("y ~ Mixture(w: Poisson(r), 1 - w: 0); r ~ Gamma(2, 1); w ~ Beta(1, 1)", COUNTS)
    assert (post["w"].mean, post["r"].mean) == (near(0.55849, 0.15), near(2.47070, 0.68))


def test_components_may_be_truncated_and_weights_are_normalised(fit):
    post = fit(
        "y ~ Mixture(3: Poisson(r) truncated(1, inf), 1: 0); r ~ Uniform(1, 4) grid(4)", COUNTS
    )
    r, y = np.arange(1, 5)[:, None], np.array(COUNTS["y"][6:])
    likelihood = 0.25**6 * (0.75 * stats.poisson(r).pmf(y) / -np.expm1(-r)).prod(axis=1)
    assert post.log_evidence == pytest.approx(np.log(likelihood.mean()))


def test_a_mixture_of_continuous_priors(fit):
    post = fit("y = 2; y ~ Normal(m, 1); m ~ Mixture(1: Normal(0, 0.1), 3: Uniform(1, 4))")

    def moment(k):
        def f(m):
            prior = stats.norm(0, 0.1).pdf(m) / 4 + (1 < m < 4) / 4
            return m**k * prior * stats.norm.pdf(2 - m)

        return integrate.quad(f, -1, 4, points=[0, 1])[0]

    assert post.log_evidence == near(np.log(moment(0)))
    assert post["m"].mean == near(moment(1) / moment(0), 0.9)


TWO = "y ~ Mixture(w: Normal(a, 1), 1 - w: Normal(b, 1)); w ~ Beta(2, 2); a ~ Normal(0, 5); "


def test_components_that_can_swap_are_refused_with_the_line_that_orders_them(fit):
    with pytest.raises(gb.ModelError, match="`observe a < b`"):
        fit(f"{TWO}b ~ Normal(0, 5)", COUNTS)
    three = "y ~ Mixture(1: Poisson(a), 1: Poisson(b), 1: Poisson(c))"
    with pytest.raises(gb.ModelError, match="`observe a < b < c`"):
        fit("; ".join([three, *(f"{name} ~ Gamma(2, 1)" for name in "abc")]), COUNTS)


@pytest.mark.parametrize(
    ("lines", "order"),
    [
        ("y ~ {a,b} shifted(1); a ~ Gamma(2, 1); b ~ Gamma(2, 1)", "a < b"),
        ("y ~ {a,b}; z ~ {a,b}; a ~ Gamma(2, 1); b ~ Gamma(2, 1)", "a < b"),
        ("y ~ {a[g],b[g]}; a[g] ~ Gamma(2, 1); b[g] ~ Gamma(2, 1)", "a[u] < b[u]"),
        (
            "y ~ {a[g],b[g]}; a[g] ~ Gamma(k, r); b[g] ~ Gamma(k, s); "
            "k ~ Gamma(2, 1); r ~ Gamma(2, 1); s ~ Gamma(2, 1)",
            "r < s",
        ),
        ("y ~ {a,b}; z ~ Poisson(a); a ~ Gamma(2, 1); b ~ Gamma(2, 1)", None),
        ("y ~ {a,b}; a ~ Gamma(2, r); b ~ Gamma(2, 1); r ~ Gamma(2, 1)", None),
    ],
)
def test_a_swap_may_run_through_groups_priors_and_other_lines(fit, lines, order):
    model = re.sub("{(.*?),(.*?)}", r"Mixture(1: Poisson(\1), 1: Poisson(\2))", lines)
    data = {"y": [1, 2, 9, 8], "z": [2, 1, 1, 7], "g": list("uvuv")}
    if order is None:
        assert fit(model, data).error < 0.003
        return
    with pytest.raises(gb.ModelError, match=re.escape(f"`observe {order}`")):
        fit(model, data)


@pytest.mark.parametrize("weights", [("p", "1 - p"), ("3 * p", "3 - 3 * p"), ("0.3", "0.7")])
def test_a_hurdle_with_pooled_effects_is_its_two_parts(fit, weights):
    rng, g = np.random.default_rng(0), np.arange(60) % 10
    y = np.exp(rng.normal(size=10)[g] + rng.normal(size=60)) * (rng.random(60) < 0.7)
    priors = "a[g] ~ Normal(0, tau); tau ~ HalfNormal(1); p ~ Beta(1, 1)"
    line = "y ~ Mixture({}: LogNormal(a[g], 1), {}: 0)".format(*weights)
    whole = fit(f"{line}; {priors}", {"y": y, "g": g})
    positive = fit(f"y ~ LogNormal(a[g], 1); {priors}", {"y": y[y > 0], "g": g[y > 0]})
    k, zeros = (y > 0).sum(), (y == 0).sum()
    choices = special.betaln(k + 1, zeros + 1)
    if weights[0] == "0.3":
        choices = k * np.log(0.3) + zeros * np.log(0.7)
    assert whole.log_evidence == pytest.approx(positive.log_evidence + choices, abs=1e-3)
    assert whole["a[3]"].mean == near(positive["a[3]"].mean, positive["a[3]"].sd)


@pytest.mark.parametrize(
    ("prior", "mean"),
    [
        ("Mixture(1: Normal(0, 1), 1: Normal(3000, 0.1))", 1500),
        ("Mixture(99: Exponential(1), 1: Normal(1e6, 1))", 10_000.99),
        ("Mixture(1: Poisson(2), 1: Poisson(1000))", 501),
        ("Mixture(1: Exponential(1), 1: 0) shifted(3)", 3.5),
        ("Mixture(2: Uniform(-1, 1), 1: -5, 2: Mixture(1: 0, 3: 8)) truncated(0, 9)", 12.5 / 3),
    ],
)
def test_a_prior_keeps_every_component(fit, prior, mean):
    x = fit(f"x ~ {prior}")["x"]
    assert x.mean == near(mean, x.sd)


@pytest.mark.parametrize(
    "model",
    [
        "x ~ Mixture(1: Normal(0, 1), 1: Gamma(2, 1), 1: Cauchy(0, 1), 1: Beta(2, 2))",
        "x ~ Mixture(1: Cauchy(0, 1), 999: Normal(0, 1), 1: 3)",
        "c ~ Cauchy(0, 1); k ~ Bernoulli(0.01); x = k * c",
        "c ~ Cauchy(0, 1); b ~ Normal(0, 1); x = where(b < 0, c, 0)",
    ],
)
def test_a_heavy_tail_counts_however_seldom_it_is_chosen(fit, model):
    assert any("mean and sd of `x` do not exist" in warning for warning in fit(model).warnings)


def test_a_heavy_tail_with_no_weight_does_not_count(fit):
    assert fit("x ~ Mixture(0: Cauchy(0, 1), 1: Normal(2, 1), 1: 4)")["x"].mean == near(3)


def test_too_many_spikes_and_slabs_are_refused_by_their_own_names(fit):
    rng = np.random.default_rng(0)
    rows = {f"x{i}": rng.normal(size=40) for i in range(8)} | {"y": rng.integers(2, size=40)}
    line = f"y ~ Bernoulli(logistic({' + '.join(f'b{i} * x{i}' for i in range(8))}))"
    priors = (f"b{i} ~ Mixture(1: 0, 1: Normal(0, 1))" for i in range(8))
    with pytest.raises(gb.FitError, match=r"Mixture priors of `b0`, .* continuous prior") as caught:
        fit("; ".join([line, *priors]), rows)
    assert caught.value.line == 2


def test_a_prior_that_is_truncated_to_nothing_is_refused(fit):
    with pytest.raises(gb.ModelError, match="none of the components"):
        fit("x ~ Mixture(1: 0, 1: 1) truncated(2, 3)")


def test_a_spike_and_slab_for_each_of_a_group(fit):
    y, w = np.array([0, 0.3, -1, 1, 8, 0.2, -6, 0.1]), (np.arange(2000) + 0.5) / 2000
    model = "y ~ Normal(x[row], 1); x[row] ~ Mixture(w: Normal(0, 0.01), 1 - w: Normal(0, 5))"
    post = fit(f"{model}; w ~ Beta(1, 1)", {"y": y})
    spike, slab = (stats.norm.pdf(y[:, None], 0, np.hypot(1, sd)) for sd in (0.01, 5))
    p = (w * spike + (1 - w) * slab).prod(axis=0)
    assert post.log_evidence == pytest.approx(np.log(p.mean()), abs=1e-3)
    assert post["w"].mean == near(p @ w / p.sum(), post["w"].sd)


def test_truncation_keeps_a_single_value_at_its_end(fit):
    line = "y ~ Mixture(p: Exponential(1), 1 - p: 0) truncated(0, 1)"
    post = fit(f"{line}; p ~ Beta(1, 1)", {"y": [0, 0.5]})
    mass = integrate.quad(lambda p: (1 - p) * p * np.exp(-0.5) / (1 - p / np.e) ** 2, 0, 1)[0]
    assert post.log_evidence == pytest.approx(np.log(mass), abs=1e-3)


@pytest.mark.parametrize(
    ("first", "second", "y"),
    [
        ("LogNormal(m, 1)", "0", [0, 1.5]),
        ("Normal(m, 1)", "0.5", [0.5, 1.5]),
        ("Exponential(exp(m))", "Poisson(3)", [2, 1.5]),
    ],
)
def test_a_planned_row_tells_which_component_it_is_from(fit, first, second, y):
    model = f"y ~ Mixture(p: {first}, 1 - p: {second}); p ~ Beta(1, 1); m ~ Normal(0, 1)"
    post = fit(f"{model}; action go: p; action stay: 0.5", {"y": y})
    # From Beta(2, 2), one row moves the mean to 0.6 half of the time.
    assert post.value_of(1).value == pytest.approx(0.05, abs=1e-3)


def test_a_plan_may_be_repeated_and_a_hypothesis_may_be_learnt(fit):
    post = fit(f"{POLL}; action a: share[yes]; action b: share[no]", VOTES)
    assert post.value_of({"n": [30, 20]}).value == post.value_of(50).value > 0
    bowls = fit(f'{BOWLS}; action a: bowl == "one"; action b: bowl == "two"')
    assert bowls.value_of_knowing("bowl").value == pytest.approx(0.4)


def test_a_row_whose_only_component_has_no_weight_is_refused(fit):
    with pytest.raises(gb.DataError, match="cannot produce row 2"):
        fit("y ~ Mixture(1: LogNormal(m, 1), x: 0); m ~ Normal(0, 1)", {"y": [2, 0], "x": [1, 0]})


@pytest.mark.parametrize(("line", "centre"), [("observe a < b", 0), ("", 2)])
def test_components_that_can_be_told_apart_keep_all_their_modes(fit, line, centre):
    y = np.array([-4.2, -3.1, -3.9, -2.8, 3.3, 4.1, 2.6, 3.8, 4.4, 3.0, 3.5, 2.9])
    post = fit(f"{TWO}b ~ Normal({centre}, 5); {line}", {"y": y})
    w, a, b = np.ix_((np.arange(60) + 0.5) / 60, *[np.arange(-7, 7, 0.1)] * 2)
    p = (
        w
        * (1 - w)
        * stats.norm(0, 5).pdf(a)
        * stats.norm(centre, 5).pdf(b)
        * ((a < b) | (not line))
    )
    for value in y:
        p = p * (w * stats.norm.pdf(value - a) + (1 - w) * stats.norm.pdf(value - b))
    assert post["a"].mean == near((p * a).sum() / p.sum(), post["a"].sd)
    assert post.log_evidence == near(np.log(6 * p.sum() / 60 / 100))


def test_a_poll(fit):
    post = fit(POLL, VOTES)
    assert list(post.parameters) == ["share[no]", "share[unsure]", "share[yes]"]
    assert post["share[yes]"].mean == near(0.44167, 0.045)
    assert post["share[unsure]"].sd == near(stats.beta(21, 99).std(), 0.035)
    assert post.prob("share[yes] > share[no]") == near(0.76015)
    counts = np.array(VOTES["n"])
    exact = special.gammaln(counts + 1).sum() - special.gammaln(120) + np.log(2)
    assert (post.log_evidence, post.rows) == (near(exact), 3)


def test_many_shares_are_fitted_apart_and_exactly(fit):
    counts = np.random.default_rng(0).integers(0, 50, 20) * (np.arange(20) != 3)
    rows = {"vote": [f"p{i}" for i in range(20)], "n": counts, "before": np.arange(20) / 4 + 0.5}
    post, a = fit(POLL.replace("Dirichlet(1)", "Dirichlet(before)"), rows), counts + rows["before"]
    for i in (0, 3, 19):
        exact, found = stats.beta(a[i], a.sum() - a[i]), post[f"share[p{i}]"]
        assert (found.mean, found.median) == (
            near(exact.mean(), exact.std()),
            near(exact.median(), exact.std(), 3e-3),
        )

    def log_beta(a):
        return special.gammaln(a).sum() - special.gammaln(a.sum())

    assert post.log_evidence == near(log_beta(a) - log_beta(rows["before"]))


def test_shares_include_labels_that_are_only_listed(fit):
    post = fit(f"{POLL}; order vote: yes, no, unsure, spoilt", VOTES)
    assert post["share[spoilt]"].mean == near(1 / 121, 0.008)


def test_ratings(fit):
    post = fit(ORDINAL, RATINGS)
    assert (post["b"].mean, post["b"].sd) == (near(0.8730, 0.4), near(0.3956, 0.4))
    assert (post["cut[1]"].mean, post["cut[2]"].mean) == (near(-1.122), near(0.974))


def test_text_ratings_follow_their_order(fit):
    words = RATINGS | {"rating": ["Low", "Medium", "Very high"] * 2}
    post = fit(f"{ORDINAL}; order rating: Low, Medium, Very high", words)
    assert list(post.parameters) == ["b", "cut[Low]", "cut[Medium]"]
    assert post.log_evidence == near(fit(ORDINAL, RATINGS).log_evidence)


def test_a_statistic_of_shares_counts_a_label_that_no_row_has(fit):
    shares = "order v: a, b, c, d; v ~ Categorical(share); share[v] ~ Dirichlet(1)"
    post = fit(shares, {"v": ["a", "b", "c", "a"], "price": [1, 2, 3, 1]})
    a = np.array([3, 2, 2, 1])
    squares = (a * (a + 1)).sum() / (a.sum() * (a.sum() + 1))
    assert post["sum(share[v])"].mean == near(1)
    assert post["sum((share[v] - mean(share[v]))**2)"].mean == near(squares - 1 / 4, 0.1)
    with pytest.raises(gb.Error, match="`price` cannot be matched"):
        post["sum(share[v] * price)"]
    prior = fit(shares.replace("v ~", "future v ~"))
    assert prior["min(share[v])"].mean == near(1 / 4**2, 0.05)


def test_a_statistic_counts_a_member_that_has_its_own_line_and_no_row(fit):
    rates = "y ~ Binomial(10, p[v]); p[A] ~ Beta(1, 1); p[B] ~ Beta(1, 1); p[C] ~ Beta(9, 1)"
    post = fit(rates, {"v": ["A", "B"], "y": [1, 2]})
    assert post["sum(p[v])"].mean == near(2 / 12 + 3 / 12 + 9 / 10, 0.2)


def test_a_statistic_of_cuts_leaves_out_the_last_label(fit):
    post = fit(ORDINAL, RATINGS)
    assert post["max(cut[rating])"].mean == near(post["cut[2]"].mean, post["cut[2]"].sd)


def test_labels_need_no_quotes(fit):
    labels = ["<18", "18-25", "Don't know", "65+", "not at all", "01", "a, b"]
    model = f"order r: {', '.join(labels[:-1])}, 'a, b'; r ~ Categorical(s); s[r] ~ Dirichlet(1)"
    assert list(fit(model, {"r": labels}).predict()[0].probabilities) == labels


def test_a_history_of_hypotheses_as_one_array(fit):
    model = "y ~ Bernoulli(p); p ~ Categorical(0.75: 3, 0.25: 1)"
    history = fit(model, {"y": [1, 0]}).history()
    assert history.probabilities() @ history.candidates["p"] == pytest.approx([0.7, 0.625])
    history = fit(f'{BOWLS}; k ~ Bernoulli(0.5); observe k or bowl == "one"').history()
    assert list(history.candidates["bowl"]) == ["one", "two"]
    assert history.probabilities()[0].sum(axis=1) == pytest.approx([0.75, 0.25])


def test_labels_are_predicted_as_chances(fit):
    votes = fit(POLL, VOTES).predict()
    assert votes[0].probabilities == {
        "no": near(46 / 120),
        "unsure": near(0.175),
        "yes": near(53 / 120),
    }
    assert votes.prob('vote != "yes"')[0] == near(67 / 120) and votes[0].mean is None
    assert set(votes.sample(200)[:, 0]) == set(VOTES["vote"]) and "44.2%" in votes._repr_html_()
    words = RATINGS | {"rating": ["Low", "Medium", "High"] * 2}
    post = fit(f"{ORDINAL}; order rating: Low, Medium, High", words)
    at_least = post.predict({"x": [0, 1]}).prob('rating >= "Medium"')
    assert at_least[1] == near(post["logistic(b - cut[Low])"].mean)
    numbers = fit(ORDINAL, RATINGS).predict({"x": [1]})[0]
    assert numbers.mean == near(sum(k * p for k, p in numbers.probabilities.items()), within=3e-3)
    assert numbers.probabilities[1] == near(1 - at_least[1])


def test_a_hurdle_predicts_exact_zeros(fit):
    model = "y ~ Mixture(p: LogNormal(mu, 1), 1 - p: 0); mu ~ Normal(3, 2); p ~ Beta(1, 1)"
    spend = fit(model, {"y": [0] * 7 + [12, 30, 75]}).predict()[0]
    assert (spend.prob("y == 0"), spend.prob("y < 0"), spend.median) == (near(2 / 3), 0, 0)
    assert spend.mean == near(18.645, 60)
    positive = stats.lognorm((1 + 1 / 3.25) ** 0.5, scale=np.exp(3.37034))
    assert spend.quantile(0.95) == pytest.approx(positive.ppf(0.85), rel=2e-3)


def test_an_ordered_prior_is_that_of_sorted_draws(fit):
    rows = {"y": [1, 1, 1], "g": list("abc")}
    post = fit("m[g] ~ Uniform(0, 1) ordered; y ~ Bernoulli(p); p ~ Beta(1, 1)", rows)
    for k, label in enumerate("abc", 1):
        exact = stats.beta(k, 4 - k)
        assert (post[f"m[{label}]"].mean, post[f"m[{label}]"].sd) == (
            near(exact.mean(), 0.2),
            near(exact.std(), 0.2),
        )


def test_repeated_rows_are_as_if_written_out(fit):
    rows = {"y": [1.0, 4, 2, 9], "x": [0.0, 1, 5, 7], "n": [3, 1, 2, 0]}
    model = "y ~ Normal(a + b * (x - mean(x)) / sd(x), 2){}; a ~ Normal(0, 5); b ~ Normal(0, 5)"
    short = fit(model.format(" repeated(n)"), rows)
    long = fit(model.format(""), {name: np.repeat(x, rows["n"]) for name, x in rows.items()})
    assert short.log_evidence == near(long.log_evidence)
    assert (short["b"].mean, short["a"].sd) == (near(long["b"].mean), near(long["a"].sd))
    assert (short.rows, len(short.history())) == (4, 4)
    assert short.history()[0]["a"].sd > short["a"].sd


@pytest.mark.parametrize("last", ["inf", ""])
def test_intervals(fit, tmp_path, last):
    (tmp_path / "t.csv").write_text(f"t,by\n0,10\n10,20\n20,40\n30,{last}\n")
    for drop in (False, True):
        post = fit(
            "t ~ Exponential(r) upto(by); r ~ Gamma(2, 40)", tmp_path / "t.csv", drop_missing=drop
        )
        assert post["r"].mean == near(0.042558, 0.019)


def test_an_interval_may_be_open_below(fit):
    post = fit("y ~ Normal(m, 1) upto(h); m ~ Normal(0, 2)", {"y": [-np.inf, 2], "h": [0, 2]})
    m = np.linspace(-9, 9, 2001)
    p = stats.norm(0, 2).pdf(m) * stats.norm.cdf(-m) * stats.norm.pdf(2 - m)
    assert post["m"].mean == near(p @ m / p.sum(), post["m"].sd)
    assert post.log_evidence == pytest.approx(np.log(np.trapezoid(p, m)), abs=1e-3)


def test_bounds_may_stand_in_the_model(fit):
    model = "t = {}; by = {}; t ~ Exponential(r) upto(by); r ~ Gamma(2, 40)"
    assert fit(model.format([0, 10, 20, 30], "[10, 20, 40, inf]"))["r"].mean == near(
        0.042558, 0.019
    )
    post = fit(model.format([0, 10], [10, 20])).update({"t": [20, 30], "by": [40, np.inf]})
    assert post["r"].mean == near(0.042558, 0.019)


def test_equal_ends_are_exact_and_counts_leave_the_lower_end_out(fit):
    post = fit("k ~ Poisson(3) upto(high)", {"k": [2, 0, -1, 4], "high": [2, 3, 1, np.inf]})
    of = stats.poisson(3)
    exact = of.pmf(2) * (of.cdf(3) - of.cdf(0)) * of.cdf(1) * of.sf(4)
    assert post.log_evidence == pytest.approx(np.log(exact))


def test_wear_that_starts_late(fit):
    post = fit(
        "t = [410, 520, 630, 740]; t ~ Weibull(k, s) shifted(onset); onset ~ Uniform(0, 410); "
        "k ~ LogNormal(0.5, 0.5); s ~ LogNormal(5, 1)"
    )
    assert (post["onset"].mean, post["onset"].sd) == (near(301.02, 93), near(92.93, 93))


SHIFTED = (
    "y ~ {} shifted(onset); onset ~ Uniform(0, 10); k ~ LogNormal(0, 1){}; s ~ LogNormal(0, 1)"
)


@pytest.mark.parametrize("family", ["Weibull(k, s)", "Gamma(k, s)"])
@pytest.mark.parametrize("counts", [[2, 0, 1], [2, 4, 7, 4, 2, 1]])
def test_tied_minima_are_refused_unless_the_shape_stays_above_1(fit, family, counts):
    """With two ties the likelihood grows as gap ** (2 k − 2), of infinite area if k ≤ 1/2."""
    rows = {"y": np.repeat(4.0 + np.arange(len(counts)), counts)}
    with pytest.raises(gb.FitError, match="`onset` piles up at 4,"):
        fit(SHIFTED.format(family, ""), rows)
    assert fit(SHIFTED.format(family, " truncated(1, inf)"), rows)["onset"].median < 4


def test_one_shifted_row_under_proper_priors_is_never_called_improper(fit):
    model = SHIFTED.format("Gamma(mean=10 * k, sd=3 * s)", "")
    rng = np.random.default_rng(0)
    mean, sd = [[10], [3]] * rng.lognormal(size=(2, 400_000))
    gap = 14.5 - rng.uniform(0, 10, len(sd))
    evidence = stats.gamma.pdf(gap, (mean / sd) ** 2, scale=sd**2 / mean).mean()
    assert fit(model, {"y": [14.5]}).log_evidence == near(np.log(evidence), within=0.02)
    with pytest.raises(gb.FitError, match="too narrow for floating point"):
        fit(model, {"y": [7.3]})


def test_other_suffixes_refer_to_the_shifted_value(fit):
    line = "t ~ Gamma(2, 1) censored(c) truncated(0, 14) shifted(10)"
    post, of = fit(line, {"t": [11, 12], "c": [0, 1]}), stats.gamma(2, loc=10)
    exact = of.pdf(11) * (of.cdf(14) - of.cdf(12)) / of.cdf(14) ** 2
    assert post.log_evidence == pytest.approx(np.log(exact))
    assert fit("n ~ Poisson(2) shifted(5)")["n"].mean == pytest.approx(7)


def test_future_outcomes_are_bound_and_never_fitted():
    problem = bound(
        "sold = [12, 17]; sold ~ Poisson(rate); rate ~ Gamma(2, 0.15); "
        "future waste ~ Binomial(demand, 0.1); future demand ~ Poisson(rate); "
        "profit = 5 * min(q, demand) - 2 * q; action order[q in 0..40]: profit"
    )
    assert list(problem.parameters) == ["rate"] and list(problem.future) == ["demand", "waste"]
    assert set(problem.derived) == {"demand", "waste"}
    assert list(problem.payoffs) == [f"order[{q}]" for q in range(41)]
    assert problem.payoffs["order[15]"].names == {"demand"}


def test_future_labels_and_hurdles(fit):
    post = fit(
        "p ~ Beta(2, 3); future sky ~ Categorical(sun: p, rain: 1 - p); "
        "future spend ~ Mixture(p: LogNormal(1, 1), 1 - p: 0)"
    )
    assert post["sky"].probabilities == {"sun": near(0.4), "rain": near(0.6)}
    assert (post["spend"].mean, post["spend"].median) == (near(0.4 * np.exp(1.5), 4), 0)
    assert post.prob("spend > 0") == near(0.4)
    assert post.prob('p > 0.5 given sky == "sun"') == near(0.5)


def test_a_hidden_label_for_each_row_is_the_same_as_a_mixture(fit):
    rest = "w ~ Beta(1, 1); r ~ Gamma(2, 1)"
    mixture = fit(f"y ~ Mixture(w: Poisson(r), 1 - w: 0); {rest}", COUNTS)
    for line in (
        "y ~ Poisson(z[row] * r); z[row] ~ Bernoulli(w)",
        'y ~ Poisson(where(z[row] == "on", r, 0)); z[row] ~ Categorical(on: w, off: 1 - w)',
    ):
        post = fit(f"{line}; {rest}", COUNTS)
        assert (post["w"].mean, post["r"].mean) == (near(0.55849, 0.15), near(2.47070, 0.68))
        assert post.log_evidence == near(mixture.log_evidence)
    assert post["z[12]"].probabilities == {"on": near(1), "off": near(0)}


def test_each_rows_chances_of_three_labels(fit):
    y, w = np.array([0.2, 1.4, 2.9, 4.6, 5.5, -1, 3.3, 6.1]), np.linspace(0.0005, 0.9995, 1000)
    post = fit(
        'y ~ Normal(3 * (k[row] == "b") + 6 * (k[row] == "c"), 1); w ~ Beta(1, 1); '
        "k[row] ~ Categorical(a: w, b: 1, c: 1 - w)",
        {"y": y},
    )
    joint = np.stack([w, 1 + 0 * w, 1 - w])[:, None] * stats.norm([[0], [3], [6]]).pdf(y)[..., None]
    likelihood = joint.sum(axis=0).prod(axis=0)
    exact = (joint / joint.sum(axis=0))[:, 1] @ likelihood / likelihood.sum()
    assert list(post["k[2]"].probabilities.values()) == [near(p) for p in exact]


def test_a_range_of_actions(fit):
    decision = fit("m ~ Normal(-2.2, 1); action aim[q in -5..5]: -(q - m)**2").decide()
    assert decision.best == "aim[-2]" and len(decision.actions) == 11
    assert decision.actions["aim[-2]"].expected_payoff == near(-1.04, 1.5)


@pytest.mark.parametrize(
    "word", ["row", "pi", "to", "given", "future", "observe", "order", "lag", "days"]
)
def test_no_word_is_reserved(fit, word):
    post = fit(f"{word} ~ Uniform(0, 1) grid(3); x = 1; x ~ Binomial(1, {word}); d = 2 * {word}")
    assert post.prob(f"{word} > 0.7 given {word} > 0") == pytest.approx(2 / 3)
    column = fit(f"y ~ Normal({word} - {word} * m, 1); m ~ Normal(0, 1)", {"y": [0], word: [2]})
    assert column["m"].mean == near(0.8, 0.45)


@pytest.mark.parametrize(
    ("model", "says"),
    [
        ("y ~ Normal(t, 1); t ~ Normal(mu, tau); mu ~ Normal(0, 5); tau ~ Gamma(4, 2)", "`t[row]`"),
        ("y ~ Poisson(z * r); z ~ Bernoulli(w); w ~ Beta(1, 1); r ~ Gamma(2, 1)", "`z[row]`"),
        ("y ~ Normal(b * row, 1); b ~ Normal(0, tau); tau ~ LogNormal(0, 0.3)", None),
        ("y ~ Normal(theta, tau); theta ~ Normal(0, tau); tau ~ LogNormal(0, 1)", None),
    ],
)
def test_one_value_shared_by_all_rows_is_a_warning(fit, model, says):
    shared = [w for w in fit(model, COUNTS).warnings if "shared by all 12 rows" in w]
    assert [says in warning for warning in shared] == [True] if says else not shared


def test_a_payoff_that_names_a_past_outcome_is_a_warning(fit):
    model = "sold ~ Poisson(r); r ~ Gamma(2, 0.2); gain = 5 * {}; action a: gain; action b: 40"
    [warning] = fit(model.format("sold"), {"sold": [12]}).warnings
    assert "past value" in warning and "`future next_sold ~ Poisson(r)`" in warning
    assert fit(model.format("mean(sold) * r"), {"sold": [12]}).warnings == []
    with pytest.raises(gb.ModelError, match="future next_sold"):
        fit(model.format("sold"), {"sold": [12, 13]})


def test_a_linear_predictor_with_200_coefficients():
    rng = np.random.default_rng(0)
    x, b, signs = rng.uniform(1, 2, (200, 5)), rng.normal(size=200), rng.choice([-1, 1], 200)
    terms = (
        f"{'+-'[int(s < 0)]} b{i} * (log(x{i}) - mean(log(x{i}))) / sd(x{i})"
        for i, s in enumerate(signs)
    )
    priors = "; ".join(f"b{i} ~ Normal(0, 1)" for i in range(200))
    data = {f"x{i}": column for i, column in enumerate(x)} | {"y": np.zeros(5)}
    [seen] = bound(f"y ~ Normal(1 {' '.join(terms)}, 1); {priors}", data).observations
    z = (np.log(x) - np.log(x).mean(axis=1, keepdims=True)) / x.std(axis=1, ddof=1, keepdims=True)
    found = evaluate(seen.distribution.family.args[0], {f"b{i}": v for i, v in enumerate(b)})
    np.testing.assert_allclose(found, 1 + (signs * b) @ z)
