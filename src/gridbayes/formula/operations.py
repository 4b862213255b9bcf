"""The table of operations: how each is computed, and what is known of it without computing.

To add a function to the model language, add a row with a name. True is 1 and false is 0.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Operation, Value, add, gap, softplus, where
from gridbayes.numerics import special as sp

Range: TypeAlias = tuple[float, float]

ANYTHING = (-np.inf, np.inf)
NOT_NEGATIVE = (0.0, np.inf)
GAMMA_LEAST_AT = 1.4616321449683623  # where Γ turns, for positive arguments


class Rule(NamedTuple):
    value: Operation
    name: str | None = None  # as a function of the language
    arity: int | None = 1  # None is any number, taken two at a time
    # Either one makes its range known: where a function of one argument changes direction, or its
    # extreme values given its arguments' ranges.
    turns: tuple[float, ...] | None = None
    extremes: Callable[..., Sequence[float]] | None = None
    slopes: Callable[..., Sequence[Value]] | None = None  # the derivative in each argument
    curvature: float = np.nan  # 1 if convex and −1 if concave, on all the real line
    domain: Range = ANYTHING  # of its first argument
    steps: bool = False  # it moves only in jumps
    rests: bool = False  # it may stay at one number while its arguments move
    keeps_poles: bool = False  # it blows up like 1/x where an argument does
    grows_fast: bool = False  # it can outgrow every polynomial in its arguments
    # If its operands can be regrouped at will: the associative operation that then joins them,
    # and what is first applied to the second operand.
    chain: Operation | None = None
    inverse: Operation | None = None
    linear: tuple[set[int], ...] = ()  # the sets of arguments in which it is jointly linear
    link: bool = False  # monotone, and so gentle that a short quadrature rule can follow it
    monomial: bool = False  # a product of fixed powers of its arguments

    def is_linear_in(self, moving: Sequence[object]) -> bool:
        """Given, for each argument, whether it moves while the others are held."""
        places = {i for i, moves in enumerate(moving) if moves}
        return any(places <= together for together in self.linear)


def _gaps(x: Range, y: Range) -> list[float]:
    return [x[0] - y[1], x[1] - y[0]]


def _products(x: Range, y: Range) -> list[float]:
    return [a * b if a and b else 0.0 for a in x for b in y]


def _quotients(x: Range, y: Range) -> Sequence[float]:
    return _products(x, (np.divide(1, y[0] + 0.0), np.divide(1, y[1]))) if y[0] >= 0 else ANYTHING


def _powers(x: Range, y: Range) -> Sequence[float]:
    return [np.power(a, b) for a in x for b in y] if x[0] >= 0 else ANYTHING


def _wave(crest: float, x: Range) -> Sequence[float]:
    """Of a sine wave with a crest there."""
    low, high = np.subtract(x, crest)
    if not high - low < 2 * np.pi:
        return -1.0, 1.0
    turns = np.pi * np.arange(np.ceil(low / np.pi), np.floor(high / np.pi) + 1)
    return [np.cos(angle) for angle in (low, high, *turns)]


def _gammas(x: Range) -> Sequence[float]:
    return [sp.gamma(a) for a in (*x, np.clip(GAMMA_LEAST_AT, *x))] if x[0] >= 0 else ANYTHING


def _normal_density(x: Value) -> list[Value]:
    return [np.exp(-0.5 * np.square(x) - np.log(2 * np.pi) / 2)]


def _normal_hazard(x: Value) -> list[Value]:
    return [np.exp(-0.5 * np.square(x) - sp.log_ndtr(x) - np.log(2 * np.pi) / 2)]


MONOTONE = ()
FIRST, EITHER, BOTH = ({0},), ({0}, {1}), ({0, 1},)
OPERATIONS = {
    rule.value: rule
    for rule in [
        Rule(
            np.add,
            extremes=np.add,
            keeps_poles=True,
            chain=np.add,
            linear=BOTH,
            slopes=lambda x, y: (1.0, 1.0),
        ),
        Rule(
            np.subtract,
            extremes=_gaps,
            keeps_poles=True,
            chain=np.add,
            inverse=np.negative,
            linear=BOTH,
            slopes=lambda x, y: (1.0, -1.0),
        ),
        Rule(
            np.multiply,
            extremes=_products,
            keeps_poles=True,
            chain=np.multiply,
            linear=EITHER,
            monomial=True,
            slopes=lambda x, y: (y, x),
        ),
        Rule(
            np.divide,
            extremes=_quotients,
            keeps_poles=True,
            grows_fast=True,
            chain=np.multiply,
            inverse=partial(np.divide, 1.0),
            linear=FIRST,
            monomial=True,
            slopes=lambda x, y: (1 / y, -(x / y) / y),
        ),
        Rule(np.power, extremes=_powers, domain=NOT_NEGATIVE, keeps_poles=True, grows_fast=True),
        Rule(np.negative, turns=MONOTONE, keeps_poles=True, linear=FIRST, slopes=lambda x: [-1.0]),
        Rule(
            np.square,
            turns=(0,),
            curvature=1,
            keeps_poles=True,
            monomial=True,
            slopes=lambda x: [2 * x],
        ),
        Rule(
            np.exp,
            "exp",
            turns=MONOTONE,
            curvature=1,
            grows_fast=True,
            link=True,
            slopes=lambda x: [np.exp(x)],
        ),
        Rule(np.log, "log", turns=MONOTONE, domain=NOT_NEGATIVE, slopes=lambda x: [1 / x]),
        Rule(
            np.sqrt,
            "sqrt",
            turns=MONOTONE,
            domain=NOT_NEGATIVE,
            monomial=True,
            slopes=lambda x: [0.5 / np.sqrt(x)],
        ),
        Rule(
            np.abs, "abs", turns=(0,), curvature=1, keeps_poles=True, slopes=lambda x: [np.sign(x)]
        ),
        Rule(
            sp.expit,
            "logistic",
            turns=MONOTONE,
            link=True,
            slopes=lambda x: [sp.expit(x) * sp.expit(-x)],
        ),
        Rule(sp.logit, "logit", turns=MONOTONE, domain=(0.0, 1.0)),
        Rule(sp.ndtr, "Phi", turns=MONOTONE, slopes=_normal_density),
        Rule(np.sin, "sin", extremes=partial(_wave, np.pi / 2)),
        Rule(np.cos, "cos", extremes=partial(_wave, 0.0)),
        Rule(np.floor, "floor", turns=MONOTONE, steps=True, rests=True),
        Rule(sp.gamma, "gamma", extremes=_gammas, grows_fast=True),
        Rule(np.minimum, "min", None, extremes=np.minimum, rests=True, chain=np.minimum),
        Rule(np.maximum, "max", None, extremes=np.maximum, rests=True, chain=np.maximum),
        Rule(
            where,
            "where",
            3,
            extremes=lambda _, x, y: (*x, *y),
            rests=True,
            linear=({1, 2},),
            slopes=lambda c, x, y: (0.0, truth(c), 1 - truth(c)),
        ),
        Rule(np.log1p, turns=MONOTONE, slopes=lambda x: [1 / (1 + x)]),
        Rule(softplus, turns=MONOTONE, curvature=1, slopes=lambda x: [sp.expit(x)]),
        Rule(sp.log_ndtr, turns=MONOTONE, curvature=-1, slopes=_normal_hazard),
        Rule(np.ceil, turns=MONOTONE, steps=True, rests=True),
        Rule(np.sign, turns=MONOTONE, steps=True, rests=True),
        Rule(np.heaviside, extremes=lambda *_: (0.0, 1.0), steps=True, rests=True),
    ]
}
FUNCTIONS = {rule.name: rule for rule in OPERATIONS.values() if rule.name}


def rule_of(op: Operation) -> Rule:
    """Nothing is assumed of an operation that the table lacks."""
    return OPERATIONS.get(op) or Rule(op)


def truth(x: Value) -> Value:
    return np.abs(np.sign(x))


def equal(a: Value, b: Value) -> Value:
    return 1 - truth(gap(a, b))


# heaviside, unlike `>`, passes an undefined value on instead of calling it false.
COMPARISONS: dict[str, Operation] = {
    ">": lambda a, b: np.heaviside(gap(a, b), 0.0),
    ">=": lambda a, b: np.heaviside(gap(a, b), 1.0),
    "<": lambda a, b: np.heaviside(gap(b, a), 0.0),
    "<=": lambda a, b: np.heaviside(gap(b, a), 1.0),
    "==": equal,
    "!=": lambda a, b: truth(gap(a, b)),
}

OPERATORS: dict[str, Operation] = COMPARISONS | {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "negative": np.negative,
    "and": lambda a, b: where(a, truth(b), 0.0),
    "or": lambda a, b: where(a, 1.0, truth(b)),
    "not": lambda a: 1 - truth(a),
}


def call(name: str, *args: Value) -> Value:
    """An operator or a function of the language."""
    if name in OPERATORS:
        return OPERATORS[name](*args)
    rule = FUNCTIONS[name]
    return rule.value(*args) if rule.arity else reduce(rule.value, args)


def _total(x: Array | list[Value], counts: Array) -> Value:
    return add(x) if isinstance(x, list) else np.sum(x * counts)


def _mean(x: Array | list[Value], counts: Array) -> Value:
    return _total(x, counts) / counts.sum()


def _sd(x: Array | list[Value], counts: Array) -> Value:
    mean = _mean(x, counts)
    squares = [np.square(v - mean) for v in x] if isinstance(x, list) else np.square(x - mean)
    return np.sqrt(_total(squares, counts) / (counts.sum() - 1))


def _extreme(pick: np.ufunc, x: Array | list[Value]) -> Value:
    if not isinstance(x, list):
        return pick.reduce(x)
    half = len(x) // 2  # a balanced tree stays shallow
    return pick(_extreme(pick, x[:half]), _extreme(pick, x[half:])) if half else x[0]


# Of a column's values, each counted so often, or of a list of the members of a group.
STATISTICS: dict[str, Operation] = {
    "mean": _mean,
    "sd": _sd,
    "sum": _total,
    "min": lambda x, _: _extreme(np.minimum, x),
    "max": lambda x, _: _extreme(np.maximum, x),
}

CONSTANTS = {"inf": np.inf, "pi": np.pi, "True": 1.0, "False": 0.0}
