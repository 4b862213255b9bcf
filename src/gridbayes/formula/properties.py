"""What can be told about a formula without running it: its range, linearity and curvature."""

from collections.abc import Iterator, Mapping, Set
from typing import TypeAlias

import numpy as np

from gridbayes.formula.operations import ANYTHING, MONOTONE, Range, rule_of
from gridbayes.formula.tree import Formula, Members, Value, Variable, names, parts, times, where

__all__ = [
    "Linear",
    "Range",
    "bounds",
    "curvature",
    "denominators",
    "is_monotone",
    "linear",
    "may_stick",
    "piecewise_constant",
    "switches",
]

Linear: TypeAlias = dict[Formula | None, Value]  # coefficients by row; None is the constant term

MAX_TERMS = 16  # more belong to a model that is solved through its design matrix instead


def bounds(value: Value, ranges: Mapping[str, Range]) -> Range:
    """A range that holds the value on every row, by interval arithmetic. It may be too wide."""
    if isinstance(value, float):
        return float(value), float(value)
    if not isinstance(value, Formula):
        return float(np.min(value)), float(np.max(value))
    if isinstance(value, Variable):
        return ranges[value.name]
    if isinstance(value, Members):
        lows, highs = zip(*set(map(ranges.__getitem__, value.names)), strict=True)
        return min(lows), max(highs)
    rule = rule_of(value.op)
    if rule.turns is not None:
        low, high = bounds(value.args[0], ranges)
        ends = [value.op(x) for x in (low, high, *(min(max(t, low), high) for t in rule.turns))]
    elif rule.extremes:
        ends = list(rule.extremes(*(bounds(arg, ranges) for arg in value.args)))
    else:
        return ANYTHING
    return ANYTHING if np.isnan(sum(map(abs, ends))) else (float(min(ends)), float(max(ends)))


def linear(value: Value) -> Linear | None:
    """The value as a sum of terms, each a column of data times a formula free of data."""
    if not isinstance(value, Formula):
        return {None: value}
    if not value.by_row:
        return {value: 1.0}
    op, args = value.op, value.args
    if op is np.negative:
        return _scaled(linear(args[0]), -1.0)
    if op in (np.add, np.subtract):
        return _added(linear(args[0]), _scaled(linear(args[1]), 1.0 if op is np.add else -1.0))
    if op is np.multiply and _factor(args[0]):
        return _scaled(linear(args[1]), args[0])
    if op in (np.multiply, np.divide) and _factor(args[1]):
        return _scaled(linear(args[0]), args[1] if op is np.multiply else 1 / args[1])
    if op is where and not isinstance(args[0], Formula):
        yes, no = linear(args[1]), linear(args[2])
        if yes and no:
            return {key: where(args[0], yes.get(key, 0.0), no.get(key, 0.0)) for key in yes | no}
    return None


def _factor(value: Value) -> bool:
    return not (isinstance(value, Formula) and value.by_row)


def _scaled(form: Linear | None, factor: Value) -> Linear | None:
    if form is None:
        return None
    if isinstance(factor, Formula):
        return {factor if key is None else factor * key: c for key, c in form.items()}
    return {key: factor * c for key, c in form.items()}


def _added(a: Linear | None, b: Linear | None) -> Linear | None:
    if a is None or b is None or len(a) + len(b) > MAX_TERMS:
        return None
    return a | {key: a[key] + c if key in a else c for key, c in b.items()}


def curvature(value: Value) -> float:
    """0 if the value is affine in its variables, 1 if convex, −1 if concave, or else NaN."""
    if not isinstance(value, Formula) or isinstance(value, Variable | Members):
        return 0.0
    op, args = value.op, value.args
    if op in (np.add, np.subtract):
        a, b = curvature(args[0]), curvature(args[1]) * (1 if op is np.add else -1)
        return (a or b) if a * b >= 0 else np.nan
    if op is np.negative:
        return -curvature(args[0])
    if op in (np.multiply, np.divide, times):
        inner, factor = args if op is np.divide else args[::-1]
        if isinstance(factor, Formula):
            return np.nan
        low, high = bounds(factor, {})
        sign = 1 if low >= 0 else -1 if high <= 0 else np.nan
        return (bend := curvature(inner)) and bend * sign
    bend = rule_of(op).curvature
    return np.nan if np.isnan(bend) or curvature(args[0]) != 0 else bend


def is_monotone(value: Formula) -> bool:
    """Whether it only rises, or only falls, with one affine function of its variables."""
    if curvature(value) == 0:
        return True
    rule, moving = rule_of(value.op), [isinstance(arg, Formula) for arg in value.args]
    keeps_order = rule.turns == MONOTONE or rule.is_linear_in(moving)
    return keeps_order and sum(moving) == 1 and is_monotone(value.args[moving.index(True)])


def piecewise_constant(value: Value, discrete: Set[str]) -> bool:
    """Whether the value moves only in jumps, given the names of the discrete variables."""
    if not isinstance(value, Formula) or rule_of(value.op).steps:
        return True
    if isinstance(value, Variable | Members):
        return value.names <= discrete
    args = value.args[1:] if value.op is where else value.args
    return all(piecewise_constant(arg, discrete) for arg in args)


def may_stick(value: Value, discrete: Set[str]) -> bool:
    """Whether a value that moves smoothly may also rest at one number, as `max(x, 0)` does."""
    return bool(names(value) & discrete) or any(rule_of(part.op).rests for part in parts(value))


def denominators(value: Value) -> Iterator[Formula]:
    """The divisors whose zeros make the whole value blow up."""
    if isinstance(value, Formula) and rule_of(value.op).keeps_poles:
        first, last = value.args[0], value.args[-1]
        if value.op is np.divide and isinstance(last, Formula):
            yield last
        if value.op is np.power and isinstance(last, float) and last <= -1:
            yield first
        elif value.op is not np.power or (isinstance(last, float) and last >= 1):
            for arg in value.args[:1] if value.op is np.divide else value.args:
                yield from denominators(arg)


def switches(value: Value) -> list[Formula]:
    """The formulas that change sign where the value has a kink or a jump."""
    inner = dict.fromkeys(parts(value))
    jumps = [part.args[0] for part in inner if part.op in (np.heaviside, np.abs)]
    return jumps + [
        np.subtract(*part.args) for part in inner if part.op in (np.minimum, np.maximum)
    ]
