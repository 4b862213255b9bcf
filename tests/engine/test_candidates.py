"""Counts with no upper bound, whose candidates must reach all that matters."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import gridbayes as gb


def agrees(model, data, n, logs):
    p = softmax(logs)
    sd = np.sqrt(p @ (n - p @ n) ** 2)
    found = gb.fit(model.replace("; ", "\n"), data)["N"]
    return (found.mean, found.sd) == pytest.approx((p @ n, sd), abs=1e-4 * sd + 1e-9)


def test_a_prior_that_runs_past_the_first_candidates():
    n = np.arange(10_000)
    assert agrees("N ~ NegativeBinomial(20, 1)", None, n, stats.nbinom.logpmf(n, 1, 1 / 21))


def test_data_that_none_of_the_first_candidates_can_produce():
    n = np.arange(1, 20_000)
    logs = stats.poisson.logpmf(n, 300) + np.where(n**2 > 40_000, -2 * np.log(n), -np.inf)
    assert agrees("y ~ Uniform(0, N**2); N ~ Poisson(300)", {"y": [40_000.5]}, n, logs)


def test_a_far_spike_at_an_observed_count():
    y, n = np.array([12] * 3 + [30_011] * 5), np.arange(40_000)
    logs = stats.t.logpdf(y[:, None], 1, n, 0.001).sum(axis=0)
    logs += stats.nbinom.logpmf(n, 0.01, 0.01 / 5.01)
    assert agrees("y ~ Cauchy(N, 0.001); N ~ NegativeBinomial(5, 0.01)", {"y": y}, n, logs)


def test_a_faint_far_mode_counts_in_the_sd():
    n = np.arange(40_000)
    logs = stats.norm.logpdf(0, (n - 10) * (n - 5000) / 5000, 3) + stats.geom.logpmf(n + 1, 0.004)
    model = "y ~ Normal((N - 10) * (N - 5000) / 5000, 3); N ~ NegativeBinomial(249, 1)"
    assert agrees(model, {"y": [0]}, n, logs)


def test_a_variance_that_lies_in_counts_of_next_to_no_probability():
    assert gb.fit("N ~ NegativeBinomial(1e-6, 1e-8)")["N"].sd == pytest.approx(101e-6**0.5, 1e-4)
