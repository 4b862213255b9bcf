"""A likelihood written in Python, with SciPy priors."""

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb


def tosses(p):
    return stats.binom.logpmf(6, 9, p)


def test_a_rate_with_derived_names_and_actions():
    post = gb.fit_likelihood(tosses, {"p": stats.beta(1, 1)}, "q = 1 - p\naction a: p\naction b: q")
    assert post["q"].mean == pytest.approx(4 / 11, abs=1e-4)
    assert post.log_evidence == pytest.approx(np.log(0.1), abs=1e-3)
    assert post.decide().actions["a"].p_best == pytest.approx(0.828125, abs=1e-3)
    assert post.warnings == [] and "q" in str(post)


def test_it_equals_the_same_model_in_the_language(fit):
    y = np.array([1.0, 2.5, 0.3, 4.0])
    post = gb.fit_likelihood(
        lambda m, s: stats.norm.logpdf(y[:, None], m, s).sum(axis=0),
        {"m": stats.norm(0, 5), "s": stats.halfnorm(0, 3)},
    )
    written = fit("y ~ Normal(m, s); m ~ Normal(0, 5); s ~ HalfNormal(3)", {"y": y})
    for name in "ms":
        assert post[name].figures() == pytest.approx(written[name].figures(), abs=3e-3)


def test_a_discrete_prior():
    post = gb.fit_likelihood(lambda n: stats.binom.logpmf(4, n, 0.5), {"n": stats.poisson(10)})
    assert post["n"].mean == pytest.approx(9, abs=1e-5)  # the misses are Poisson(5)


def test_a_posterior_at_the_end_of_its_prior():
    post = gb.fit_likelihood(lambda p: 20 * np.log1p(-p), {"p": stats.uniform(0, 1)})
    assert post["p"].mean == pytest.approx(1 / 22, abs=1e-4)
    assert post.warnings == []


@pytest.mark.parametrize(
    ("function", "priors", "extra", "says"),
    [
        (tosses, {}, "", "by name"),
        (tosses, [stats.beta(1, 1)], "", "by name"),
        (tosses, {"p": stats.beta}, "", "frozen"),
        (tosses, {"p": stats.beta(-1, 1)}, "", "frozen"),
        (tosses, {"p": 0.5}, "", "frozen"),
        (tosses, {"p": stats.bernoulli(0.5, loc=0.25)}, "", "whole values"),
        (tosses, {"p": stats.norm(5, 1)}, "", "NaN"),
        (tosses, {"p": stats.beta(1, 1)}, "y ~ Bernoulli(p)", "`extra` takes"),
        (lambda p: tosses(p).sum(), {"p": stats.beta(1, 1)}, "", "one number for each"),
        ("p", {"p": stats.beta(1, 1)}, "", "function"),
    ],
)
def test_refusals(function, priors, extra, says):
    with pytest.raises(gb.ModelError, match=says):
        gb.fit_likelihood(function, priors, extra)


def test_it_has_no_rows_to_add_to():
    with pytest.raises(gb.ModelError, match="no rows"):
        gb.fit_likelihood(tosses, {"p": stats.beta(1, 1)}).update({"y": [1]})
