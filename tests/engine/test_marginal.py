"""Quantiles and chances from a weighted lattice, against the distribution that weighted it."""

import numpy as np
import pytest
from scipy import stats

from gridbayes.inference.importance.bell import bell_quantiles
from gridbayes.inference.marginal import Marginal
from gridbayes.numerics.lattice import lattice
from gridbayes.numerics.runtime import quietly

LEVELS = [0.05, 0.5, 0.95]
ANYWHERE = (-np.inf, np.inf)


def weighted(truth, n=1024):
    """A function of two coordinates, as most marginals are, from a proposal twice as wide."""
    z = 2 * stats.norm.ppf(lattice(n, 2))
    p = np.exp(-3 / 8 * np.square(z).sum(axis=0))
    score = (0.6 * z[0] + 0.8 * z[1]).clip(-8, 8)
    return p / p.sum(axis=1, keepdims=True), truth.ppf(stats.norm.cdf(score))


@pytest.mark.parametrize(
    "truth",
    [
        stats.norm(1e9),
        stats.t(3),
        stats.cauchy(),
        stats.lognorm(3),
        stats.beta(0.3, 4),
        stats.uniform(2, 1),
    ],
    ids=lambda truth: truth.dist.name,
)
@quietly
def test_quantiles_are_within_their_error_and_better_than_counting(truth):
    p, x = weighted(truth)
    values, errors = np.transpose(Marginal(p, x, truth.support()).quantiles(LEVELS))
    assert (abs(values - truth.ppf(LEVELS)) <= errors + np.spacing(values)).all()
    counted = np.quantile(x, LEVELS, weights=p, method="inverted_cdf")
    misses = [abs(truth.cdf(found) - LEVELS).max() for found in (values, counted)]
    assert misses[0] < misses[1] / (1.5 if truth.dist.name == "cauchy" else 5)


@quietly
def test_a_chance_is_within_its_error():
    value, error = Marginal(*weighted(stats.norm()), ANYWHERE).below(1.0)
    assert abs(value - stats.norm.cdf(1)) < error < 1e-4


@quietly
def test_an_atom_is_its_own_quantile():
    p, x = weighted(stats.norm(1))
    low, middle, _ = Marginal(p, x.clip(0), (0, np.inf), np.zeros(1)).quantiles(LEVELS)
    assert low == (0, 0)
    assert middle.value == pytest.approx(1, abs=1e-3)


@quietly
def test_a_quantile_in_a_narrow_peak_beside_a_vast_bulk_gets_a_closer_look():
    p, x = weighted(stats.norm())
    p, x = np.hstack([0.94 * p, 0.06 * p]), np.hstack([1e5 * x - 1e6, x])
    ((value, error),) = Marginal(p, x, ANYWHERE).quantiles([0.97])
    assert abs(value) < error < 0.01


@quietly
def test_only_a_quantile_between_modes_is_in_a_gap():
    p, x = weighted(stats.norm())
    marginal = Marginal(np.hstack([p, p]) / 2, np.hstack([x - 20, x + 20]), ANYWHERE)
    assert marginal.in_gaps(np.array(LEVELS), 1e-4).tolist() == [False, True, False]


@quietly
def test_bounds_far_away_cost_no_digits():
    truth = stats.norm(0, 1e-9)
    values, _ = np.transpose(Marginal(*weighted(truth), (-1e9, 1e9)).quantiles(LEVELS))
    assert values == pytest.approx(truth.ppf(LEVELS), abs=1e-12)


@quietly
def test_the_quantiles_of_bells_are_read_together_and_within_their_errors():
    truths = [stats.norm(1e6), stats.t(8), stats.gumbel_r(), stats.loggamma(3)]
    samples = [weighted(truth) for truth in truths]
    values, errors = bell_quantiles(samples[0][0], np.array([x for _, x in samples]))
    assert (abs(values - [truth.ppf(LEVELS) for truth in truths]) < errors).all()
    assert errors.max() < 3e-3


@quietly
def test_a_quantile_between_modes_is_no_bells():
    p, x = weighted(stats.norm())
    _, errors = bell_quantiles(np.hstack([p, p]) / 2, np.hstack([x - 20, x + 20])[None])
    assert errors[0, 1] == np.inf


@quietly
def test_a_quantile_barely_inside_an_atom_is_the_atom_with_an_error():
    p, x = weighted(stats.norm(1))
    level = (p * (x <= 0)).sum(axis=1).mean() - 1e-9
    ((value, error),) = Marginal(p, x.clip(0), (0, np.inf), np.zeros(1)).quantiles([level])
    assert value == 0 < error < 0.01
