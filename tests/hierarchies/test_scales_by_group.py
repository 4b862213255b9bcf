"""Gaussian hierarchies whose outcome has a scale for each label of some column."""

import numpy as np
import pytest

import gridbayes as gb
from gridbayes.inference import choice

MODEL = """
y ~ Normal(a[shop], sigma[till])
a[shop] ~ Normal(0, 0.8)
sigma[till] ~ HalfNormal(2)
"""


def test_against_a_dense_grid_over_the_scales():
    rng, shop, till = np.random.default_rng(0), np.arange(72) % 9, np.arange(72) % 2
    y = rng.normal(rng.normal(0, 0.8, 9)[shop], 0.5 + till)
    post = gb.fit(MODEL, {"y": y, "shop": shop, "till": till})

    axis = np.linspace(0.1, 4, 400)
    sigma = np.array(np.meshgrid(axis, axis, indexing="ij")).reshape(2, -1)
    weights, shops = sigma[till] ** -2, np.eye(9)[shop].T
    precision, pull = shops @ weights + 0.8**-2, shops @ (weights * y[:, None])
    log_p = np.log(weights).sum(axis=0) - y**2 @ weights - (sigma**2).sum(axis=0) / 4
    log_p = (log_p + (pull**2 / precision - np.log(precision)).sum(axis=0)) / 2
    p = np.exp(log_p - log_p.max())
    exact = {"sigma[0]": sigma[0], "sigma[1]": sigma[1], "a[3]": (pull / precision)[3]}
    for name, values in exact.items():
        assert post[name].mean == pytest.approx(values @ p / p.sum(), abs=1e-3 * post[name].sd)
    assert "exact integration" in post.summary().methods[0]


def test_a_method_that_breaks_down_leaves_the_block_to_the_next(monkeypatch):
    def singular(*_):
        raise np.linalg.LinAlgError

    rng, shop, till = np.random.default_rng(1), np.arange(72) % 9, np.arange(72) % 2
    data = {"y": rng.normal(shop / 5, 0.5 + till), "shop": shop, "till": till}
    expected = gb.fit(MODEL, data)["a[3]"]
    monkeypatch.setattr(choice, "solve_nested", singular)
    post = gb.fit(MODEL, data)
    assert "exact integration" not in post.summary().methods[0]
    assert post["a[3]"].mean == pytest.approx(expected.mean, abs=0.01 * expected.sd)
