"""The proposal's skewed component, on parameters whose logs or logits have one long tail."""

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb
from gridbayes.inference.importance.proposal import Proposal
from gridbayes.numerics.lattice import normal_lattice

TRUTHS = {"a": stats.expon(), "b": stats.beta(0.7, 3), "c": stats.halfnorm()}
MODEL = """
a ~ Exponential(1)
b ~ Beta(0.7, 3)
c ~ HalfNormal(1)
y = 0
y ~ Normal(1e-9 * (a + b + c), 1)
"""


@pytest.fixture(scope="module")
def post():
    return gb.fit(MODEL)


@pytest.fixture(scope="module")
def component(post):
    (skewed,) = post.fitted.approximations[0].sample.proposal.components
    assert skewed.maps
    return skewed


def test_the_figures(post, judge):
    truths = {name: judge.figures(truth) for name, truth in TRUTHS.items()}
    judge.right_and_honest(post, truths, stats.norm.logpdf(0))


def test_the_draws(post):
    for name, x in post.sample(20_000, seed=0).items():
        assert stats.kstest(x, TRUTHS[name].cdf).pvalue > 0.001


def test_its_density_is_that_of_the_points_that_it_places(component):
    u, log_density = component.place(normal_lattice(256, 3).reshape(3, -1))
    assert component.log_density(u) == pytest.approx(log_density)
    claimed = Proposal([component], np.ones(1)).log_counts(u)[0]
    assert np.median(abs(claimed - log_density)) < 0.2


@pytest.mark.parametrize("seed", range(4))
def test_a_first_sample_or_two_serve_scales_that_may_vanish(seed):
    rng, (g, h) = np.random.default_rng(seed), np.indices([6, 4]).reshape(2, -1).repeat(2, axis=1)
    y = rng.normal(rng.normal(0, 0.3, 6)[g] + rng.normal(0, 0.3, 4)[h])
    model = "y ~ Normal(m + a[g] + b[h], s); m ~ Normal(0, 3); s ~ HalfNormal(2); "
    model += "a[g] ~ Normal(0, t); b[h] ~ Normal(0, w); t ~ HalfNormal(1); w ~ HalfNormal(1)"
    (nested,) = gb.fit(model.replace("; ", "\n"), {"g": g, "h": h, "y": y}).fitted.approximations
    assert nested._outer.approximation.sample.points < 10_000  # ellipses alone take 20,000 or more
