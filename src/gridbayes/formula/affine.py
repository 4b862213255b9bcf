"""A formula as a linear predictor in some of its variables, with the others in its coefficients."""

from collections.abc import Callable, Hashable, Iterable, Set
from typing import NamedTuple

import numpy as np

from gridbayes.formula.tree import Formula, Members, Value, Variable, apply, where

Leaf = Variable | Members


class Term(NamedTuple):
    """data × factor × leaf. The offset's terms have no leaf."""

    leaf: Leaf | None
    factor: Value  # 1, or a formula in the other variables
    data: Value  # a number, or an array with one for each row


class NotAffine(Exception):
    """`names` would have to be left out of the unknowns."""

    def __init__(self, names: Set[str]) -> None:
        self.names = names


def affine(value: Value, unknowns: Set[str]) -> list[Term]:
    """Terms that add up to the value. Like terms are merged, so that `a - a` leaves none."""
    seen: dict[int, list[Term]] = {}

    def terms(part: Value) -> list[Term]:
        if not isinstance(part, Formula):
            return [Term(None, 1.0, part)] if np.any(part) else []
        if id(part) not in seen:
            known = part.names.isdisjoint(unknowns)
            found = expand(part) if part.by_row or not known else None
            if found is None and not known:
                raise NotAffine(part.names & unknowns)
            seen[id(part)] = [Term(None, part, 1.0)] if found is None else _merged(found)
        return seen[id(part)]

    def expand(part: Formula) -> list[Term] | None:
        if isinstance(part, Variable | Members):
            return [Term(part, 1.0, 1.0)] if part.names <= unknowns else None
        op, first, last = part.op, part.args[0], part.args[-1]
        if op is np.negative:
            return scaled(first, -1.0)
        if op in (np.add, np.subtract):
            return terms(first) + (terms(last) if op is np.add else scaled(last, -1.0))
        if op is np.multiply:
            multiplier, rest = sorted(part.args, key=held)
            if held(multiplier):
                raise NotAffine(multiplier.names & unknowns)
            return scaled(rest, multiplier)
        if op is np.divide and not held(last):
            return scaled(first, 1 / last)
        if op is where and isinstance(first, Formula) and not held(part):
            return None  # a known factor, such as `yes` below
        if op is where and not held(first):
            yes = where(first, 1.0, 0.0)
            return scaled(part.args[1], yes) + scaled(last, 1 - yes)
        if op is np.divide or op is where:
            raise NotAffine((last if op is np.divide else first).names & unknowns)
        return None

    def held(part: Value) -> int:
        return len(part.names & unknowns) if isinstance(part, Formula) else 0

    def scaled(part: Value, multiplier: Value) -> list[Term]:
        is_reciprocal = isinstance(multiplier, Formula) and multiplier.op is np.divide
        split = [] if is_reciprocal else terms(multiplier)
        _, factor, data = split[0] if len(split) == 1 else (None, multiplier, 1.0)
        if not isinstance(multiplier, Formula):
            factor, data = 1.0, multiplier
        # A branch of `where` may be undefined on the rows that do not use it.
        return [
            Term(t.leaf, t.factor * factor if isinstance(factor, Formula) else t.factor, product)
            for t in terms(part)
            if np.any(product := np.where(data == 0, 0.0, t.data * data)[()])
        ]

    return terms(value)


def _merged(terms: Iterable[Term]) -> list[Term]:
    """Only a sum can have become 0, so a long predictor's columns are not searched again."""
    merged: dict[Hashable, Term] = {}
    summed: set[Hashable] = set()
    for term in terms:
        key = structure_of(term.leaf), structure_of(term.factor)
        if key in merged:
            summed.add(key)
        merged[key] = term._replace(data=merged[key].data + term.data) if key in merged else term
    return [term for key, term in merged.items() if key not in summed or np.any(term.data)]


def structure_of(value: Value) -> Hashable:
    """Equal for formulas that are written alike."""
    if isinstance(value, Variable):
        return value.name
    if isinstance(value, Members):
        return value.plate, value.codes.tobytes()
    if isinstance(value, Formula):
        return value.op, *map(structure_of, value.args)
    return bytes(value.tobytes()) if getattr(value, "ndim", 0) else value


def replace_leaves(value: Value, new: Callable[[Leaf], Value], among: Set[str]) -> Value:
    """The value with the leaves that hold any of some names replaced, and simplified afresh."""
    seen: dict[int, Value] = {}

    def replaced(part: Value) -> Value:
        if not isinstance(part, Formula) or part.names.isdisjoint(among):
            return part
        if id(part) not in seen:
            is_leaf = isinstance(part, Variable | Members)
            seen[id(part)] = new(part) if is_leaf else apply(part.op, *map(replaced, part.args))  # type: ignore[arg-type]
        return seen[id(part)]

    return replaced(value)
