"""The derivative of a formula, by the chain rule on the table of operations."""

from functools import partial

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.logarithms import digamma, log_beta, log_plus, log_rising
from gridbayes.formula.operations import rule_of
from gridbayes.formula.tree import (
    Formula,
    Operation,
    Value,
    Variable,
    add,
    log_indicator,
    names,
    times,
    where,
)
from gridbayes.numerics.special import expit

STEP = 1e-6  # of a central difference, relative to the argument
IN_DENSITIES: dict[Operation, Operation] = {  # the slopes of operations that only families use
    times: lambda x, y: (y, x),
    log_plus: lambda x, y: (expit(x - y), expit(y - x)),
    log_beta: lambda a, b: [digamma(x) - digamma(a + b) for x in (a, b)],
    log_rising: lambda x, k: (digamma(x + k) - digamma(x), digamma(x + k)),
}


class Jumps(Exception):
    """The formula may not be continuous in the variable."""


def derivative(value: Value, name: str) -> Value:
    """In one variable."""
    seen: dict[int, Value] = {}

    def of(part: Formula) -> Value:
        if isinstance(part, Variable):
            return 1.0
        if id(part) not in seen:
            rule = rule_of(part.op)
            switches = part.op in (where, log_indicator) and name in names(part.args[0])
            if rule.steps or switches:
                raise Jumps
            # What these two leave out may well be undefined.
            product = times if part.op in (times, where) else np.multiply
            known = rule.slopes or IN_DENSITIES.get(part.op)
            slopes = known(*part.args) if known else _by_differences(part)
            pairs = zip(slopes, part.args, strict=True)
            seen[id(part)] = add(
                [_product(product, s, of(x)) for s, x in pairs if name in names(x)]
            )
        return seen[id(part)]

    return of(value) if name in names(value) else 0.0


def _product(multiply: Operation, slope: Value, inner: Value) -> Value:
    return slope if isinstance(inner, float) and inner == 1 else multiply(slope, inner)


def _by_differences(part: Formula) -> list[Value]:
    return [Formula(partial(_difference, part.op, i), part.args) for i in range(len(part.args))]


def _difference(op: Operation, i: int, *args: Array) -> Array:
    """For an operation whose derivative the table lacks."""
    x = np.asarray(args[i], float)
    step = STEP * (abs(x) + STEP)
    high, low = (op(*args[:i], x + side * step, *args[i + 1 :]) for side in (1, -1))
    return np.asarray(np.where(high == low, 0, high - low) / (2 * step))
