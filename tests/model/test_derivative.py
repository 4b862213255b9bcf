"""Derivatives of formulas, against differences of their values."""

import numpy as np
import pytest
from scipy import special

from gridbayes.formula.derivative import IN_DENSITIES, Jumps, derivative
from gridbayes.formula.logarithms import digamma
from gridbayes.formula.operations import OPERATIONS
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Variable, apply, times, where

X = Variable("x")
SMOOTH = [op for op, rule in OPERATIONS.items() if not rule.steps and op is not where]


@pytest.mark.parametrize("op", [*SMOOTH, *IN_DENSITIES], ids=lambda op: op.__name__)
def test_every_operation_under_the_chain_rule(op):
    arity = getattr(op, "nin", None) or op.__wrapped__.__code__.co_argcount
    formula = apply(op, *[0.9 * X * X, 1.3 - X][:arity])
    x = np.linspace(0.2, 0.9, 9)
    high, low = (evaluate(formula, {"x": x + step}) for step in (1e-6, -1e-6))
    found = evaluate(derivative(formula, "x"), {"x": x})
    assert found == pytest.approx((high - low) / 2e-6, rel=1e-5, abs=1e-6)


@np.errstate(all="ignore")
def test_a_branch_that_is_left_out_may_be_undefined():
    flags = np.array([0.0, 1.0])
    formula = where(flags, np.log(flags * X), 3 * X) + times(flags, np.log(flags * X))
    assert evaluate(derivative(formula, "x"), {"x": 2.0}) == pytest.approx([3, 1])


@pytest.mark.parametrize("formula", [np.floor(X), where(np.heaviside(X, 0.0), X, 1.0)])
def test_a_formula_that_jumps_has_none(formula):
    with pytest.raises(Jumps):
        derivative(formula, "x")


def test_digamma():
    x = np.logspace(-8, 12, 200)
    assert digamma(x) == pytest.approx(special.digamma(x), abs=1e-7, rel=1e-12)
