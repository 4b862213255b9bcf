"""Independent draws from an importance sample's proposal."""

import numpy as np
import pytest
from scipy import stats

import gridbayes as gb
from gridbayes.inference.density import Density


def fit(model, data=None):
    return gb.fit(model.replace("; ", "\n"), data)


def test_draws_from_two_modes_come_in_proportion_and_in_no_order():
    posterior = fit("y ~ Normal(abs(a), 0.1); a ~ Normal(0.2, 2)", {"y": [3.0]})
    share = stats.norm.pdf(3, 0.2, 4.01**0.5) / stats.norm.pdf([3, -3], 0.2, 4.01**0.5).sum()
    for part in np.split(posterior.sample(8000)["a"], 4):
        assert np.mean(part > 0) == pytest.approx(share, abs=0.035)


@pytest.mark.parametrize(
    ("model", "data", "most"),
    [
        ("y ~ Normal(a + b + c + d, 1); a ~ Normal(0, 1); b ~ Normal(0, 1); c ~ Normal(0, 1); "
         "d ~ Normal(0, 1)", {"y": [0.0]}, 2),
        ("y ~ Normal(m, s); m ~ Flat(); s ~ HalfFlat()", {"y": np.sin(np.arange(12))}, 5),
    ],
)  # fmt: skip
def test_few_draws_are_rejected(monkeypatch, model, data, most):
    posterior, tried, joint = fit(model, data), [], Density.joint
    monkeypatch.setattr(Density, "joint", lambda self, u: tried.append(len(u)) or joint(self, u))
    posterior.sample(2000)
    assert sum(tried) < most * 2000
