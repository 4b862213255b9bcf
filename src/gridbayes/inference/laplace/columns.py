"""Running a formula in predictors on columns of data, in single or double precision."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.logarithms import log_beta, log_rising, stirling
from gridbayes.formula.program import Program
from gridbayes.formula.tree import (
    OVERFLOW,
    Formula,
    Operation,
    Value,
    Variable,
    by_row,
    recorded,
    softplus,
)
from gridbayes.inference.laplace.normal_tail import log_below
from gridbayes.numerics.special import expit, log_ndtr


@recorded
def _softplus(x: Array) -> Value:
    if not x.max(initial=0) < OVERFLOW:
        return softplus(x)
    y = np.exp(x)
    y += 1
    return np.log(y, out=y)


# In single precision NumPy's exp and log are some ten times quicker than these functions.
QUICKER: dict[Operation, Operation] = {
    softplus: _softplus,
    expit: lambda x: 1 / (1 + np.exp(-x)),
    log_ndtr: log_below,
    log_beta: lambda a, b: stirling(a, 2) + stirling(b, 2) - stirling(a + b, 2),
    log_rising: lambda x, k: stirling(x + k, 2) - stirling(x, 2),
}


@cache
def predictor(i: int) -> Variable:
    return Variable(f"predictor {i}")


def _as_tuple(*results: Array) -> tuple[Array, ...]:
    return results


def together(*formulas: Value) -> Formula:
    """One that gives all their results, and so computes only once what they share."""
    return Formula(_as_tuple, formulas)


class OnColumns:
    """Rows are the last axis."""

    def __init__(self, formula: Value, dtype: Any) -> None:
        self._columns: dict[str, Array] = {}
        self._dtype, self._seen = dtype, dict[int, Value]()
        self._program = Program(self._lowered(formula))

    def _lowered(self, value: Value) -> Value:
        if not isinstance(value, Formula) and not by_row(value):
            return float(value)
        if isinstance(value, Variable):
            return value
        if id(value) not in self._seen:
            if not isinstance(value, Formula):
                self._columns[name := f"column {len(self._columns)}"] = value.astype(self._dtype)
                self._seen[id(value)] = Variable(name)
            elif value.op in QUICKER and self._dtype is np.float32:
                self._seen[id(value)] = QUICKER[value.op](*map(self._lowered, value.args))
            else:
                self._seen[id(value)] = Formula(value.op, tuple(map(self._lowered, value.args)))
        return self._seen[id(value)]

    def __call__(self, predictors: Sequence[Array]) -> Value:
        named = {predictor(i).name: x for i, x in enumerate(predictors)}
        return self._program(self._columns | named)
