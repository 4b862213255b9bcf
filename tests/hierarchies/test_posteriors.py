"""Every figure of every parameter against its oracle, by each method that applies."""

import pickle
from functools import cache

import numpy as np
import pytest

import gridbayes as gb
from gridbayes.inference import solver
from gridbayes.inference.importance.solve import solve_block
from gridbayes.inference.laplace.approximation import LaplaceApproximation
from gridbayes.inference.laplace.model import LatentModel, latent_nodes
from gridbayes.inference.laplace.tuning import for_latent_model
from gridbayes.inference.nested.effects import QuadratureIntegral
from gridbayes.inference.nested.quadrature import local_effects
from gridbayes.inference.nested.solve import solve_nested

from . import cases
from .oracles import LEVELS, errors

EXACT, QUADRATURE, SUM, LAPLACE = "exact integration", "quadrature", "exact sum", "Laplace"
CHOSEN = {
    "meta_analysis": EXACT,
    "studies_that_agree": EXACT,
    "one_way": EXACT,
    "nested": EXACT,
    "crossed": EXACT,
    "correlated_slopes": EXACT,
    "pairs_of_labels": EXACT,
    "linear_regression": EXACT,
    "beta_binomial": QUADRATURE,
    "gamma_poisson": QUADRATURE,
    "logistic_normal": QUADRATURE,
    "nonlinear_curves": QUADRATURE,
    "continuous_latent": QUADRATURE,
    "discrete_latent": SUM,
    "logistic_regression": LAPLACE,
    "crossed_counts": LAPLACE,
}


@cache
def simulated(name, **sizes):
    return getattr(cases, name)(np.random.default_rng(0), **sizes)


def check(case, method):
    """Within the targets, and within the stated error, which is an estimate and so gets leeway."""
    post = gb.fit(case.model, case.data)
    assert method in " ".join(post.summary().methods)
    target, found = 0.01 if method == LAPLACE else 0.001, errors(post, case.truths)
    assert not {k: e for k, e in found.items() if e > target * (3 if k[1] in LEVELS else 1)}
    worst = max(e for (name, _), e in found.items() if name in post.parameters)
    assert worst <= 2 * post.error + 1e-5
    assert post.error <= 3 * target
    assert post.log_evidence == pytest.approx(case.log_evidence, abs=target)
    return post


@pytest.mark.parametrize("name", CHOSEN)
def test_the_chosen_method(name):
    check(simulated(name), CHOSEN[name])


@pytest.mark.parametrize("name", ["one_way", "logistic_normal", "logistic_regression"])
def test_each_kind_of_fit_survives_pickling(name):
    post = gb.fit(*simulated(name)[:2])
    total = " + ".join(list(post.parameters)[:2])
    assert pickle.loads(pickle.dumps(post))[total].sd == pytest.approx(post[total].sd)


def test_the_check_notices_a_slightly_different_prior():
    case = simulated("one_way")
    with pytest.raises(AssertionError):
        check(case._replace(model=case.model.replace("HalfNormal(3)", "HalfNormal(3.1)")), EXACT)


def by_quadrature(block):
    return solve_nested(block, QuadratureIntegral(block, local_effects(block)), solve_block)


def by_laplace(block):
    model = LatentModel(block, latent_nodes(block))
    return LaplaceApproximation(block, *for_latent_model(block, model))


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("one_way", QUADRATURE),
        ("pairs_of_labels", QUADRATURE),
        ("meta_analysis", LAPLACE),
        ("beta_binomial", LAPLACE),
        ("logistic_normal", LAPLACE),
        ("continuous_latent", LAPLACE),
    ],
)
def test_another_method_that_applies(name, method, monkeypatch):
    monkeypatch.setattr(solver, "approximate", by_laplace if method == LAPLACE else by_quadrature)
    check(simulated(name), method)


def test_a_small_hierarchy_with_and_without_integrating_out(monkeypatch):
    case = simulated("one_way", groups=2, rows=12)
    check(case, EXACT)
    monkeypatch.setattr(solver, "approximate", solve_block)
    check(case, "importance sampling")


@pytest.mark.parametrize(
    ("name", "label"), [("meta_analysis", "study"), ("one_way", "g"), ("logistic_normal", "g")]
)
def test_the_non_centred_form(name, label):
    case, centred = simulated(name), f"a[{label}] ~ Normal(mu, tau)"
    assert centred in case.model
    lines = f"a[{label}] = mu + tau * z[{label}]\nz[{label}] ~ Normal(0, 1)"
    check(case._replace(model=case.model.replace(centred, lines)), CHOSEN[name])


@pytest.mark.parametrize("name", ["one_way", "nested"])
def test_values_near_a_billion(name):
    case = simulated(name)
    moved = {
        quantity: truth
        if quantity in ("s", "t", "tau", "sigma")
        else {figure: x + 1e9 * (figure != "sd") for figure, x in truth.items()}
        for quantity, truth in case.truths.items()
    }
    model = case.model.replace("mu ~ Normal(0, 10)", "mu ~ Normal(1e9, 10)")
    data = case.data | {"y": case.data["y"] + 1e9}
    check(case._replace(model=model, data=data, truths=moved), EXACT)


def test_two_hundred_coefficients():
    check(simulated("linear_regression", size=200, rows=260), EXACT)


@pytest.mark.parametrize("name", ["one_way", "beta_binomial", "logistic_regression"])
def test_draws_fall_between_the_true_quantiles_as_often_as_they_should(name):
    case, n = simulated(name), 4000
    draws = gb.fit(case.model, case.data).sample(n, seed=1)
    for quantity, truth in case.truths.items():
        for figure, p in LEVELS.items():
            share = np.mean(draws[quantity] <= truth[figure])
            assert share == pytest.approx(p, abs=4.5 * np.sqrt(p * (1 - p) / n)), quantity
