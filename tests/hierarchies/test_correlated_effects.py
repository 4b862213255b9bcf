"""Correlated intercepts and slopes on the logit scale, against sums on a grid."""

from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from scipy import special

import gridbayes as gb
from gridbayes.formula.tree import Variable
from gridbayes.inference.nested import quadrature

from .oracles import LEVELS, Grid, errors

LABELS, TRIALS = 12, 6
RNG = np.random.default_rng(4)
EFFECTS = RNG.multivariate_normal([0, 0], [[1, 0.5], [0.5, 0.6]], LABELS)
WINS = RNG.binomial(TRIALS, special.expit(EFFECTS.cumsum(axis=1)))  # [label, arm]
DATA = {"g": np.repeat(np.arange(LABELS), 2), "x": [0, 1] * LABELS, "k": WINS.ravel()}
SHARED = "s ~ HalfNormal(1); t ~ HalfNormal(1); rho ~ Uniform(-1, 1)"
FORMS = {
    "centred": "a[g] ~ Normal(0, s); b[g] ~ Normal(rho * t / s * a[g], t * sqrt(1 - rho**2))",
    "non-centred": "a[g] = s * u[g]; b[g] = t * (rho * u[g] + sqrt(1 - rho**2) * v[g]); "
    "u[g] ~ Normal(0, 1); v[g] ~ Normal(0, 1)",
}


@cache
def fit(form):
    model = f"k ~ Binomial({TRIALS}, logistic(a[g] + b[g] * x)); {FORMS[form]}; {SHARED}"
    return gb.fit(model.replace("; ", "\n"), DATA)


def integrals(s, t, rho, of=lambda intercept, slope: 1):
    """[label, point]: of a label's likelihood times a function of its effects, over the prior."""
    z = np.linspace(-5.4, 5.4, 37)
    weights, sums = special.softmax(-z * z / 2), 0
    for u, weight in zip(z, weights, strict=True):
        slope = t * (rho * u + np.sqrt(1 - rho**2) * z[:, None])
        first, second = (
            np.array([p**k * (1 - p) ** (TRIALS - k) for k in range(TRIALS + 1)])
            for p in (special.expit(s * u), special.expit(s * u + slope))
        )
        sums += weight * first[WINS[:, 0]] * (weights @ (second * of(s * u, slope)))[WINS[:, 1]]
    return sums


@cache
def shared_grid():
    def log_density(s, t, rho):
        return np.log(integrals(s, t, rho)).sum(axis=0) - (s * s + t * t) / 2

    return Grid(log_density, 20, s=(0, 5), t=(0, 5), rho=(-1, 1))


def given_shared(of):
    """[label, point]: the expectation of a function of each label's effects."""
    return integrals(*shared_grid().points, of) / integrals(*shared_grid().points)


@cache
def by_brute_force():
    grid = shared_grid()
    means, squares = (given_shared(lambda _, b, k=k: b**k) @ grid.weights for k in (1, 2))
    slopes = zip(means, np.sqrt(squares - means**2), strict=True)
    truths = grid.figures() | {f"b[{g}]": {"mean": m, "sd": sd} for g, (m, sd) in enumerate(slopes)}
    constants = np.log(special.comb(TRIALS, WINS)).sum() - np.log(np.pi)
    return truths, grid.log_evidence + constants


@pytest.mark.parametrize("form", FORMS)
def test_they_meet_the_strict_targets(form):
    post, (truths, log_evidence) = fit(form), by_brute_force()
    assert post.error < 3e-3
    for (name, figure), error in errors(post, truths).items():
        assert error < (3e-3 if figure in LEVELS else 1e-3), (name, figure)
    assert post.log_evidence == pytest.approx(log_evidence, abs=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_predictions(form):
    predicted = fit(form).predict({"g": range(4), "x": [2] * 4})
    p, square = (
        given_shared(lambda a, b, k=k: special.expit(a + 2 * b) ** k)[:4] @ shared_grid().weights
        for k in (1, 2)
    )
    sd = np.sqrt(TRIALS * (p - square) + TRIALS**2 * (square - p * p))
    assert (abs(predicted.mean - TRIALS * p) < 1e-3 * sd).all()
    assert predicted.sd == pytest.approx(sd, rel=1e-3)


def test_a_contrast_of_slopes_with_the_intercepts_left_integrated_out():
    weights, (mean, square) = (
        shared_grid().weights,
        (given_shared(lambda _, b, k=k: b**k) for k in (1, 2)),
    )
    gap = (mean[0] - mean[1]) @ weights
    sd = np.sqrt((square[0] - 2 * mean[0] * mean[1] + square[1]) @ weights - gap**2)
    found = fit("centred")["b[0] - b[1]"]
    assert [found.mean, found.sd] == pytest.approx([gap, sd], abs=1e-3 * sd)


def test_the_best_label_by_the_sum_of_its_effects():
    model = fit("centred").model + "\naction pick[g]: a[g] + b[g]"
    post = gb.fit(model, DATA)
    decision, draws = post.decide(), post.sample(40_000)
    payoffs = np.array([draws[f"a[{g}]"] + draws[f"b[{g}]"] for g in range(LABELS)])
    exact = given_shared(np.add) @ shared_grid().weights
    for g, action in enumerate(decision.actions[f"pick[{g}]"] for g in range(LABELS)):
        assert action.expected_payoff == pytest.approx(exact[g], abs=1e-3 * payoffs[g].std())
        assert action.p_best == pytest.approx(np.mean(payoffs.argmax(axis=0) == g), abs=0.01)
    regrets = payoffs.max(axis=0) - payoffs[exact.argmax()]
    assert decision.evpi == pytest.approx(regrets.mean(), abs=4 * regrets.std() / 200)


@np.errstate(all="ignore")
def test_weighted_draws_of_one_effect_leave_the_other_integrated_out():
    integral = next(iter(fit("centred")._fitted.approximations))._integral
    z, shared = np.linspace(-7, 7, 141), {"s": 1.2, "t": 0.8, "rho": 0.5}
    point = {name: np.full(len(z), x) for name, x in shared.items()}
    values, log_weights = integral.sampler(["b[2]"]).weighted(point, z[None])
    p = special.softmax(-z * z / 2) * np.exp(log_weights)
    mass, moment = (
        integrals(*np.array([*shared.values()])[:, None], of)[2, 0]
        for of in (lambda a, b: 1, lambda a, b: np.exp(b))
    )
    assert [p.sum(), p @ np.exp(values["b[2]"])] == pytest.approx([1, moment / mass], rel=1e-4)


def test_labels_share_their_scores_only_if_no_row_uses_two():
    integral = next(iter(fit("centred")._fitted.approximations))._integral
    names = ["a[0]", "b[0]", "a[1]", "b[1]"]
    a0, b0, a1, _ = map(Variable, names)
    assert integral.sampler(names, [a0 + b0]).dimensions == 2
    assert integral.sampler(names, [a0, a1]).dimensions == 4


def test_the_search_for_nodes_starts_from_the_correlated_prior():
    place, searches, steps = quadrature.place, [], []

    def placing(f, start, *args):
        searches.append(start[1].shape[-1])
        return place(lambda u, points: steps.append(len(points)) or f(u, points), start, *args)

    with patch.object(quadrature, "place", placing):
        fit.__wrapped__("centred")
    assert sum(steps) < 1.5 * sum(searches)
