"""Hamiltonian chains and bridge sampling, against exact posteriors."""

import pytest

from gridbayes.inference import solver
from gridbayes.inference.laplace import approximation
from gridbayes.inference.laplace.chains import Chains
from gridbayes.inference.laplace.readers import converged

from .test_posteriors import LAPLACE, by_laplace, check, simulated


@pytest.fixture
def by_chains(monkeypatch):
    monkeypatch.setattr(solver, "approximate", by_laplace)
    monkeypatch.setattr(approximation, "_race", lambda p, groups: converged(Chains(p), groups))


@pytest.mark.usefixtures("by_chains")
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("logistic_regression", {}),
        ("linear_regression", {"size": 12, "rows": 40}),
        ("logistic_normal", {}),
        ("crossed_counts", {}),
    ],
)
def test_every_figure_and_the_evidence(name, sizes):
    assert "Hamiltonian" in check(simulated(name, **sizes), LAPLACE).summary().methods[0]
