"""Ridge regression against least squares on an augmented design, refitted without each point."""

import numpy as np
import pytest

from gridbayes.numerics.regression import Ridge

RNG = np.random.default_rng(0)
X, WEIGHTS, Y = RNG.normal(size=30), RNG.lognormal(size=30), RNG.normal(size=(2, 30))
TERMS, PENALTIES = X ** np.arange(6)[:, None], np.array([0, 0, 0, 0.1, 1, 10])


def least_squares(weights):
    design = np.vstack([(TERMS * weights**0.5).T, np.diag(PENALTIES**0.5)])
    return np.linalg.lstsq(design, np.vstack([(Y * weights**0.5).T, np.zeros((6, 2))]))[0].T


def test_coefficients():
    assert Ridge(TERMS, WEIGHTS, PENALTIES).coefficients(Y) == pytest.approx(least_squares(WEIGHTS))


def test_each_residual_is_from_the_fit_without_its_point():
    fitted = [least_squares(WEIGHTS * (np.arange(30) != i)) @ TERMS[:, i] for i in range(30)]
    assert Ridge(TERMS, WEIGHTS, PENALTIES).residuals(Y) == pytest.approx(Y - np.transpose(fitted))


def test_a_repeated_or_empty_term_changes_no_residual():
    plain, padded = TERMS[:3], np.vstack([TERMS[:3], 1e6 * X, 0 * X])
    assert Ridge(padded, WEIGHTS).residuals(Y) == pytest.approx(
        Ridge(plain, WEIGHTS).residuals(Y), abs=1e-3
    )


def test_calibrated_weights_give_the_fitted_total():
    totals = RNG.normal(size=6)
    weights = Ridge(TERMS, WEIGHTS, PENALTIES).calibration(totals)
    assert Y @ weights == pytest.approx(least_squares(WEIGHTS) @ totals)
