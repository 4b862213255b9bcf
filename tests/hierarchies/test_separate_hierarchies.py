"""One group whose members fall into separate hierarchies, as with a prior for each region.

Each must be solved as if it stood alone, and so by the same method and to the same target.
"""

import numpy as np
import pytest

import gridbayes as gb

PRIORS = """
a[shop] ~ Normal(m[region], tau[region])
m[region] ~ Normal(0, 2)
tau[region] ~ HalfNormal(1)
"""
OUTCOMES = {
    "exact integration": "y ~ Normal(a[shop], s[region])\ns[region] ~ HalfNormal(2)",
    "adaptive quadrature": "y ~ Poisson(exp(a[shop]))",
    "Laplace": "y ~ Poisson(exp(a[shop] + d[region, day]))\nd[region, day] ~ Normal(0, 0.3)",
}


@pytest.fixture(scope="module")
def data():
    """The regions' shops alternate, so that no shop's place in its part is its place overall."""
    rng, shop = np.random.default_rng(0), np.arange(24).repeat(7)
    y = rng.poisson(np.exp(1 + shop % 2 + rng.normal(0, 0.5, 24)[shop]))
    region = np.array(["north", "south"])[shop % 2]
    return {"y": y, "shop": shop, "region": region, "day": np.arange(len(y)) % 7}


@pytest.mark.parametrize("method", OUTCOMES)
def test_each_is_as_if_it_stood_alone(method, data):
    model, rows = (
        OUTCOMES[method] + PRIORS,
        {"shop": [5, 21], "region": ["south"] * 2, "day": [0, 3]},
    )
    whole = gb.fit(model, data)
    north, south = (gb.fit(model, data, where=f'region == "{r}"') for r in ("north", "south"))
    assert whole.summary().methods == south.summary().methods
    assert method in whole.summary().methods[0]
    allowed = whole.error + max(north.error, south.error)
    for alone in (north, south):
        for name, expected in alone.parameters.items():
            assert whole[name].mean == pytest.approx(expected.mean, abs=allowed * expected.sd)
            assert whole[name].sd == pytest.approx(expected.sd, rel=allowed)
    assert whole.log_evidence == pytest.approx(north.log_evidence + south.log_evidence, abs=0.02)
    assert whole.predict(rows).mean == pytest.approx(south.predict(rows).mean, rel=0.01)
    draws = whole.sample(4000, seed=1)["a[21]"]
    assert draws.mean() == pytest.approx(south["a[21]"].mean, abs=0.07 * south["a[21]"].sd)


def test_a_label_with_no_rows_yet_leaves_the_others_pooled(data):
    model = """
    y ~ Poisson(exp(m[region] + a[shop]))
    a[shop] ~ Normal(0, tau)
    m[region] ~ Normal(0, 2)
    tau ~ HalfNormal(1)
    """
    by_region = np.argsort(data["region"], kind="stable")
    rows = {name: column[by_region] for name, column in data.items()}
    early, north = gb.fit(model, rows).history()[83], gb.fit(model, rows, where='region == "north"')
    assert early["m[south]"].sd == pytest.approx(2, rel=1e-3)
    assert early["a[4]"].mean == pytest.approx(north["a[4]"].mean, abs=2e-3 * north["a[4]"].sd)
    assert any("quadrature over `a[shop]`" in method for method in early.summary().methods)
