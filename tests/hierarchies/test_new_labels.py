"""A label that the data lack is a new draw from its group's prior, in either form of pooling."""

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
ROWS = {"g": [3, 20, 21]}


@pytest.mark.parametrize("model", NON_CENTRED)
def test_the_non_centred_form_agrees_with_the_centred(model):
    found, centred = (gb.fit(text + SHARED, DATA) for text in (model, CENTRED))
    assert found.predict(ROWS).mean == pytest.approx(centred.predict(ROWS).mean, rel=3e-3)
    assert found.predict(ROWS)[1].sd > found.predict(ROWS)[0].sd
    worth, expected = found.value_of(ROWS), centred.value_of(ROWS)
    assert worth.value == pytest.approx(expected.value, abs=worth.error + expected.error)


def test_a_group_that_shares_nothing_takes_no_new_label():
    post = gb.fit("y ~ Poisson(2 * r[g] * q[g])\nr[g] ~ Gamma(2, 1)\nq[g] ~ Gamma(9, 9)", DATA)
    with pytest.raises(gb.Error, match=r"There is no `r\[20\]`"):
        post.predict(ROWS)
