"""The non-centred form of a hierarchy is pooled, although its prior names no unknown."""

import numpy as np
import pytest

import gridbayes as gb

SHARED = "\nm ~ Normal(0, 2)\ntau ~ HalfNormal(1)\naction go: m + 0.7\naction stay: 0"
CENTRED = "y ~ Binomial(9, logistic(a[g]))\na[g] ~ Normal(m, tau)"
NON_CENTRED = [
    "y ~ Binomial(9, logistic(m + tau * z[g]))\nz[g] ~ Normal(0, 1)",
    "y ~ Binomial(9, logistic(a[g]))\na[g] = m + z[g] * tau\nz[g] ~ Normal(0, 1)",
]
DATA = {"g": np.arange(8).repeat(2), "y": [1, 2, 5, 4, 0, 2, 3, 3, 7, 5, 2, 1, 4, 2, 3, 6]}
ROWS = {"g": [3, 20]}


@pytest.mark.parametrize("model", NON_CENTRED)
def test_new_labels_are_predicted_as_in_the_centred_form(model):
    found, centred = (gb.fit(text + SHARED, DATA) for text in (model, CENTRED))
    assert found.predict(ROWS).mean == pytest.approx(centred.predict(ROWS).mean, rel=3e-3)
    assert found.predict(ROWS)[1].sd > found.predict(ROWS)[0].sd
    worth, expected = found.value_of(ROWS), centred.value_of(ROWS)
    assert worth.value == pytest.approx(expected.value, abs=worth.error + expected.error)


def test_a_non_centred_group_is_checked_as_a_pooled_one():
    found, centred = (gb.fit(text + SHARED, DATA) for text in (NON_CENTRED[0], CENTRED))
    assert "z[g]" not in str(found.sensitivity())
    z, a = (
        next(g for g in p.groups if g.name in "za").unpooled(np.arange(8)) for p in (found, centred)
    )
    assert found["m"].median + found["tau"].median * z == pytest.approx(a, abs=0.01)


@pytest.mark.parametrize(
    ("rate", "prior", "keys"),
    [("r[g] * q[g]", "LogNormal(0, 1)", "[g]"), ("r[g] * q", "Gamma(2, 1)", "")],
)
def test_an_unpooled_group_takes_no_new_label(rate, prior, keys):
    post = gb.fit(f"y ~ Poisson({rate})\nr[g] ~ {prior}\nq{keys} ~ Gamma(9, 9)", DATA)
    with pytest.raises(gb.Error, match=r"There is no `r\[20\]`"):
        post.predict(ROWS)
