"""Beliefs, tables and decisions against exact fractions and brute force."""

from fractions import Fraction
from itertools import accumulate, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gridbayes as gb
from gridbayes.belief import Belief, Joint, all_or_nothing, decide, value_of_sample

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
WEIGHTS = st.lists(st.integers(0, 9), min_size=1, max_size=7).filter(any)
LEVELS = st.fractions(0, 1, max_denominator=20)


def both(weights):
    """A belief over 0, 1, 4, 9, ..., and the same as exact fractions."""
    exact = {i * i: Fraction(w, sum(weights)) for i, w in enumerate(weights)}
    return Belief.from_weights(list(exact), weights), exact


@quick
@given(WEIGHTS, LEVELS)
def test_moments_and_quantiles(weights, level):
    belief, exact = both(weights)
    mean = sum(x * p for x, p in exact.items())
    assert belief.mean == pytest.approx(mean)
    assert belief.sd**2 == pytest.approx(sum((x - mean) ** 2 * p for x, p in exact.items()))
    running = zip(exact, accumulate(exact.values()), strict=True)
    assert belief.quantile(float(level)) == next(x for x, c in running if c >= level and c > 0)


@quick
@given(WEIGHTS, LEVELS)
def test_the_hdi_is_the_highest_level_set_that_holds_the_mass(weights, mass):
    belief, exact = both(weights)
    floor = max(p for p in exact.values() if sum(q for q in exact.values() if q >= p) >= mass)
    runs = belief.hdi(float(mass))
    inside = {x for x in exact if any(low <= x <= high for low, high in runs)}
    assert inside == {x for x, p in exact.items() if p >= floor}


@quick
@given(WEIGHTS, st.sampled_from(["absolute", "squared", "lopsided", "all or nothing"]))
def test_estimates_minimise_the_expected_loss(weights, kind):
    belief, exact = both(weights)
    loss, cost = {
        "absolute": ("absolute", abs),
        "squared": ("squared", lambda miss: miss**2),
        "lopsided": (gb.lopsided(3, 1), lambda miss: max(-3 * miss, miss)),
        "all or nothing": (all_or_nothing, bool),
    }[kind]
    least, best = min((sum(p * cost(d - x) for x, p in exact.items()), d) for d in exact)
    assert belief.estimate(loss) == pytest.approx((best, least))


def test_updates_neither_underflow_nor_change_the_prior():
    prior = Belief([0.25, 0.5, 0.75])
    assert prior.median == 0.5
    heads = prior.update(5000 * np.log(prior.values))
    post = heads.update(5000 * np.log(1 - prior.values))
    assert (heads.median, post.mode) == (0.75, 0.5)
    assert post.log_evidence == pytest.approx(10_000 * np.log(0.5) - np.log(3))
    assert prior.p == pytest.approx([1 / 3] * 3) and prior.mode is None
    with pytest.raises(ValueError, match="read-only"):
        prior.p[0] = 1


def test_moments_keep_their_digits_near_a_billion():
    belief = Belief(1e9 + np.arange(3), np.log([1, 2, 1]))
    assert (belief.mean - 1e9, belief.sd) == pytest.approx((1, 0.5**0.5))


def test_draws_are_seeded_and_never_impossible():
    belief, _ = both([0, 1, 0, 3])
    draws = belief.draw(4000, seed=1)
    assert set(draws) == {1, 9} and np.mean(draws == 9) == pytest.approx(0.75, abs=0.02)
    assert list(belief.draw(10, seed=1)) == list(draws[:10])


def test_a_joint_sums_to_its_marginals():
    joint = Joint({"a": [1, 2], "b": [0, 5, 9]}, np.log([[1, 2, 3], [4, 8, 2]]))
    assert joint.peak == {"a": 2, "b": 5}
    assert joint.marginal("a").p == pytest.approx([0.3, 0.7])
    assert joint.marginal("b").p == pytest.approx([0.25, 0.5, 0.25])


@quick
@given(WEIGHTS, st.randoms(use_true_random=False))
def test_decisions_and_the_worth_of_a_signal(weights, random):
    belief, exact = both(weights)
    p, states = list(exact.values()), range(len(weights))
    pay = {action: [random.randint(-2, 2) for _ in states] for action in "abc"}
    top = [max(row[s] for row in pay.values()) for s in states]
    ties = [sum(row[s] == top[s] for row in pay.values()) for s in states]
    decision = decide({action: np.array(row) for action, row in pay.items()}, belief.p)
    expected = {action: sum(p[s] * row[s] for s in states) for action, row in pay.items()}
    hindsight = sum(p[s] * top[s] for s in states)
    for name, action in decision.actions.items():
        assert action.expected_payoff == pytest.approx(expected[name])
        assert action.expected_regret == pytest.approx(hindsight - expected[name])
        assert action.p_best == pytest.approx(
            sum(p[s] / ties[s] for s in states if pay[name][s] == top[s])
        )
    assert expected[decision.best] == max(expected.values())
    assert decision.evpi == pytest.approx(hindsight - max(expected.values()))

    # The best rule from signal to action, found by trying every rule.
    yes = np.array([random.randint(1, 9) / 10 for _ in states])
    joint, table = belief.p * np.array([yes, 1 - yes]), np.array(list(pay.values()))
    best_rule = max((joint * table[list(rule)]).sum() for rule in product(range(3), repeat=2))
    chance = joint.sum(axis=1)
    worth = value_of_sample(table @ joint.T / chance, chance, "abc".index(decision.best))
    assert worth == pytest.approx(best_rule - max(expected.values()), abs=1e-12)


def test_a_table_keeps_fractions_exact():
    test = {"ill": Fraction(9, 10), "well": Fraction(1, 20)}
    table = gb.table({"ill": Fraction(1, 10), "well": Fraction(9, 10)}, test)
    assert (table.posterior["ill"], table.evidence) == (Fraction(2, 3), Fraction(27, 200))
    assert table.update(test).posterior["ill"] == Fraction(36, 37)
    assert "2/3" in repr(table)


def test_a_table_is_immutable_and_leaves_its_inputs_alone():
    prior = {"<a>": 0.5, "b": 0.5}
    table = gb.table(prior=prior, likelihood={"<a>": 0.75, "b": 0.5})
    assert table.posterior["<a>"] == pytest.approx(0.6) and prior == {"<a>": 0.5, "b": 0.5}
    assert "&lt;a&gt;" in table._repr_html_()
    with pytest.raises(TypeError):
        table.posterior["b"] = 1


@pytest.mark.parametrize(
    ("attempt", "says"),
    [
        (lambda: gb.table({"a": 1}, {"b": 1}), "needs both"),
        (lambda: gb.table({"a": 0}, {"a": 1}), "above zero"),
        (lambda: gb.table({"a": 1}, {"a": 0}), "impossible"),
        (lambda: gb.table({"a": -1}, {"a": 1}), "0 or more"),
        (lambda: gb.table({"a": 1}, {"a": float("nan")}), "0 or more"),
        (lambda: gb.table([1], [1]), "dict"),
        (lambda: gb.lopsided(0, 1), "above 0"),
        (lambda: Belief([2, 1]), "increasing"),
        (lambda: Belief([1, 2]).update([-np.inf] * 2), "weight zero"),
        (lambda: Belief([1, 2]).quantile(90), "between 0 and 1"),
        (lambda: Belief([1, 2]).estimate("cubed"), "no loss called"),
    ],
)
def test_refusals(attempt, says):
    with pytest.raises(gb.Error, match=says):
        attempt()
