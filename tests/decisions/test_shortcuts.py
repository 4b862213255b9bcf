"""Models that are answered wrongly, or not at all, or on far more points, without some shortcut."""

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb
from gridbayes.analysis.sampling.evaluation import Evaluation
from gridbayes.analysis.sampling.propagation import Propagation

NORMAL = stats.norm


def inputs(count, prior="Normal(0, 1)"):
    return "; ".join(f"x{i} ~ {prior}" for i in range(count)), [f"x{i}" for i in range(count)]


def expected(fit, model):
    return fit(model).decide().actions["go"].expected_payoff


@pytest.fixture
def points(monkeypatch):
    """The sizes of the samples that regrets are read from."""
    sizes, totals = [], Evaluation.totals

    def counted(evaluation, sample):
        sizes.append(sample.p.size)
        return totals(evaluation, sample)

    monkeypatch.setattr(Evaluation, "totals", counted)
    return sizes


def test_a_smooth_mean_that_rests_on_its_tail_is_aimed_at(fit):
    priors, x = inputs(3)
    found = expected(fit, f"{priors}; action go: exp(3 * ({' + '.join(x)}))")
    assert found == pytest.approx(np.exp(13.5), rel=0.01)


def test_modules_are_aimed_at_what_the_whole_needs(fit):
    priors, x = inputs(10)
    found = expected(fit, f"{priors}; action go: 1e9 * (min({', '.join(x)}) > 1.2)")
    assert found == pytest.approx(1e9 * NORMAL.sf(1.2) ** 10, rel=0.01)


def test_aimed_points_are_dropped_where_a_plain_sample_does_better(fit):
    fitted = fit(f"{inputs(3, 'Uniform(0, 1)')[0]}; action go: max(x0, x1, x2)").fitted
    propagation = Propagation(fitted, [fitted.problem.payoffs["go"]])
    with np.errstate(all="ignore"):
        next(propagation.refinements())
    assert not propagation.stratified


def test_an_outcomes_moments_come_from_its_family(fit):
    found = fit("m ~ Normal(0, 0.1); future y ~ StudentT(2.2, m, 1)")["y"].sd
    assert found == pytest.approx(11.01**0.5, rel=1e-3)


def test_a_chance_between_two_actions_is_read_from_a_smooth_tail(fit, points):
    model = "a ~ Normal(0, 1); b ~ Normal(a, 1); c ~ Normal(b, 1); action go: c; action no: 0.1"
    assert fit(model).decide().actions["go"].p_best == pytest.approx(
        NORMAL.sf(0.1, 0, 3**0.5), 2e-3
    )
    assert max(points) < 2**14


def test_a_term_that_all_payoffs_share_needs_no_joint_sample(fit, points):
    priors, x = inputs(8)
    actions = "; ".join(f"action a{i}: {name} - control" for i, name in enumerate(x))
    decision = fit(f"{priors}; control ~ Normal(0, 5); {actions}").decide()
    assert decision.evpi == pytest.approx(1.42360, abs=2e-3)  # the mean of the largest of eight
    assert not points


@pytest.mark.parametrize("lead", [2, 2.5, 3, 3.5])
def test_a_small_worth_of_perfect_information_has_its_own_digits(fit, lead):
    model = f"a ~ Normal(0, 0.6); b ~ Normal(a, 0.8); action go: b + {lead}; action no: 0"
    exact = NORMAL.pdf(lead) - lead * NORMAL.sf(lead)
    assert fit(model).decide().evpi == pytest.approx(exact, rel=5e-3)


def test_chances_among_three_actions_on_a_small_sample(fit):
    for cut in np.linspace(0.05, 1, 40):
        model = f"x ~ Normal(0, 1); action a: x - {cut}; action b: -x - {cut}; action c: 0"
        found = fit(model).decide().actions["c"].p_best
        assert found == pytest.approx(1 - 2 * NORMAL.sf(cut), abs=1e-3)


def test_members_that_say_little_of_a_close_choice_are_ranked_to_the_target():
    y = np.r_[3, 3, np.random.default_rng(0).normal(size=78)]
    model = "y ~ Normal(a[g], 1)\na[g] ~ Normal(m, 1)\nm ~ Normal(0, 1)\naction pick[g]: a[g]"
    decision = gb.fit(model, {"g": np.arange(80), "y": y}).decide()
    ranking = decision.ranking
    assert ranking.error <= decision.tolerance
    assert ranking.worths[f"a[{y.argmin()}]"] <= decision.tolerance


def test_data_sets_that_could_overturn_a_sure_choice_are_sought_out(fit):
    x, m, rng = np.linspace(0.2, 1, 60), np.linspace(-8, 6, 281), np.random.default_rng(0)
    model = "y ~ Bernoulli(logistic(m * x)); m ~ Normal(0, 1); action go: m + 3; action no: 0"
    worth = fit(model, {"x": [0], "y": [1]}).value_of({"x": x})
    truths = rng.normal(-4, 1, 20_000)  # and weights that make them the prior's
    totals = (rng.logistic(size=(len(truths), 60)) < np.outer(truths, x)) @ x
    after = np.exp(np.outer(totals, m) - np.logaddexp(0, np.outer(m, x)).sum(axis=1) - m**2 / 2)
    gains = np.maximum(-3 - after @ m / after.sum(axis=1), 0)
    exact = np.mean(gains * NORMAL.pdf(truths) / NORMAL.pdf(truths, -4))
    assert worth.value == pytest.approx(exact, abs=0.015 * worth.decision.evpi)


def test_an_outcome_that_is_rounded_down_gets_fine_panels(fit):
    found = expected(
        fit, "m ~ Uniform(0, 0.01); future y ~ Exponential(1); action go: floor(y) + m"
    )
    assert found == pytest.approx(1 / (np.e - 1) + 0.005, abs=2e-3)


def test_aimed_weights_stay_sane_where_a_scale_vanishes(fit):
    model = "y ~ Poisson(exp(a[g])); a[g] ~ Normal(m, tau); m ~ Normal(0, 2); tau ~ HalfNormal(1)"
    fitted = fit(model, {"g": np.arange(20), "y": np.arange(20) % 7}).fitted
    with np.errstate(all="ignore"):
        tails = fitted.tails(fitted.approximations[0], ["a[0]"])
        _, log_weights = tails.at(np.random.default_rng(0).normal(size=(3, 4, 1000)))
    assert np.exp(log_weights).mean() == pytest.approx(1, abs=0.1)
