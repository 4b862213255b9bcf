"""Each label's log integrand: its effects' prior times its own rows' likelihood.

Effects are on their unconstrained scale, as arrays [node, label, N]. Whatever is free of them is
computed once for each θ, and factors that are the same on all of a label's rows go outside the sum
over those rows. A Poisson regression then costs one pass over its rows, however many nodes it has.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from functools import partial
from itertools import filterfalse, product, starmap
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.affine import structure_of
from gridbayes.formula.pieces import weighted_pieces
from gridbayes.formula.program import Program
from gridbayes.formula.tree import (
    Formula,
    Value,
    Variable,
    add,
    apply,
    arrays,
    by_row,
    names,
    parts,
    softplus,
    summands,
    take_rows,
    times,
)
from gridbayes.inference.latent import Point, on_rows
from gridbayes.model.groups import distinct_rows
from gridbayes.numerics.batched import SumByLabel
from gridbayes.numerics.special import expit

FINITE = np.add, np.subtract, np.negative, np.square, softplus  # of a finite effect
MAX_PRODUCTS = 8  # beyond this many, multiplying a formula out costs more than it saves


class Factor(NamedTuple):
    """A log density on some rows, each of one label. An effect is a plain variable in it."""

    term: Value
    labels: Array
    weights: Array

    def merged(self) -> "Factor":
        """With like rows as one, and in the order of their labels."""
        first, kinds = distinct_rows([self.labels, *arrays(self.term)])
        return Factor(
            take_rows(self.term, first), self.labels[first], np.bincount(kinds, self.weights)
        )

    def of_labels(self, labels: Array) -> "Factor":
        """The rows of some labels, which are numbered afresh. Both must be in order."""
        starts, ends = (np.searchsorted(self.labels, labels, side) for side in ("left", "right"))
        codes = np.repeat(np.arange(len(labels)), ends - starts)
        rows = np.arange(len(codes)) + (ends - np.cumsum(ends - starts))[codes]
        return Factor(take_rows(self.term, rows), codes, self.weights[rows])


def alike_labels(factors: Sequence[Factor], labels: int) -> tuple[Array, Array]:
    """The first of each set of labels that have just the same rows, and each label's set."""
    rng, fingerprints = np.random.default_rng(0), np.zeros(labels, np.uint64)
    for factor in factors:
        first, kinds = distinct_rows([factor.weights, *arrays(factor.term)])
        marks = rng.integers(2**64, size=len(first), dtype=np.uint64)
        np.add.at(fingerprints, factor.labels, marks[kinds])
    first, kinds = distinct_rows([fingerprints])
    return np.sort(first), np.argsort(np.argsort(first))[kinds]


class Integrand:
    def __init__(self, factors: Sequence[Factor], effects: Set[str], labels: Array) -> None:
        self.labels = len(labels)
        self._effects = effects
        self._own = set(effects)  # variables with a value for each label
        self._given: dict[str, tuple[Value, Callable[[Array], Array] | None]] = {}
        self._variables: dict[Hashable, Variable] = {}  # of those, so that like parts run once
        self.rows = self.rows_per_node = 0
        terms: list[Value] = []
        for term, codes, weights in (factor.of_labels(labels) for factor in factors):
            if len(codes):
                self._codes, self._total = codes, SumByLabel(codes, self.labels, axis=-2)
                self._on_rows = OnRows(codes)
                terms += self._summed_pieces(term, weights)
                self.rows += len(codes)
        self._coefficients: dict[str, Program] = {}
        free = tuple(value for value, _ in self._given.values())
        self._free = Program(Formula(_together, free)) if free else None
        total = self._collected(add(terms))
        self._program, self._needed = Program(total), names(total) - effects

    def given(self, point: Point, n: int) -> dict[str, Array]:
        """All that depends on θ alone, as arrays [label or row, N or 1]."""
        values = {}
        results = self._free(point) if self._free else ()
        for result, (name, (formula, by_label)) in zip(results, self._given.items(), strict=True):
            value = on_rows(result, formula).T
            values[name] = by_label(value) if by_label else value
        values |= {name: program(values) for name, program in self._coefficients.items()}
        return {name: values[name] for name in self._needed}

    def __call__(self, given: Mapping[str, Array], effects: Mapping[str, Array]) -> Array:
        """[node, label, N]"""
        return np.asarray(np.fmax(self._program({**given, **effects}), -np.inf))

    def _collected(self, total: Value) -> Value:
        """With like terms as one, whose coefficient is then computed once for all the nodes."""
        alike: dict[Hashable, list[tuple[Value, Value, Value]]] = {}
        for term in summands(total):
            coefficient, own = self._factored(term)
            alike.setdefault(structure_of(own), []).append((coefficient, own, term))
        terms: list[Value] = []
        for coefficients, (own, *_), whole in (zip(*same, strict=True) for same in alike.values()):
            if names(coefficient := add(coefficients)):
                self._coefficients[name := f"coefficient {len(terms)}"] = Program(coefficient)
                coefficient = Variable(name)
            may_be_infinite = any(part.op not in FINITE for part in parts(own) if part.args)
            guarded = may_be_infinite and any(part.op is times for part in parts(add(whole)))
            terms.append(apply(times if guarded else np.multiply, coefficient, own))
        return add(terms)

    def _factored(self, term: Value) -> tuple[Value, Value]:
        """The factors that are free of the effects, and the others."""
        if names(term).isdisjoint(self._effects):
            return term, 1.0
        if term.op is times and names(term.args[0]).isdisjoint(self._effects):
            coefficient, own = self._factored(term.args[1])
            return times(term.args[0], coefficient), own
        if term.op in (np.multiply, np.divide):
            (a, x), (b, y) = map(self._factored, term.args)
            return apply(term.op, a, b), x if term.op is np.divide and not names(y) else apply(
                term.op, x, y
            )
        return 1.0, term

    def _is_free(self, value: Value) -> bool:
        return names(value).isdisjoint(self._own)

    def _summed_pieces(self, term: Value, weights: Array) -> list[Value]:
        constant, pieces = weighted_pieces(term, weights)
        return [self._summed_free(1.0, constant), *starmap(self._summed, pieces)]

    def _summed(self, term: Value, weights: Array) -> Value:
        """Over each label's rows."""
        scaled = np.multiply if weights.all() else times
        if (products := self._separated(term)) is None:
            if term.op is np.multiply and not all(map(by_row, term.args)):
                factor, rest = sorted(term.args, key=by_row)
                return self._lowered(factor) * add(self._summed_pieces(rest, weights))
            self.rows_per_node += len(weights)
            if weights.all() and not np.ptp(weights):
                return weights[0] * Formula(self._total, (self._lowered(term),))
            weighted = apply(scaled, self._hoisted(weights), self._lowered(term))
            return Formula(self._total, (weighted,))
        sums = ((self._summed_free(rows, weights), own) for rows, own in products)
        return add([apply(scaled, rows, self._lowered(own)) for rows, own in sums])

    def _summed_free(self, value: Value, weights: Array) -> Value:
        """What is the same at every θ is added up now."""
        if by_row(value) and names(value):
            return self._hoisted(_weighted(weights, value), self._total)
        if not names(value):
            value, weights = 1.0, _weighted(weights, value)
        return self._hoisted(_weighted(self._total(weights[:, None])[:, 0], value))

    def _separated(self, value: Value) -> list[tuple[Value, Value]] | None:
        """The value as a sum of products of a part free of effects and a part free of rows."""
        if self._is_free(value):
            return [(value, 1.0)]
        if not by_row(value):
            return [(1.0, value)]
        if value.op is np.square:
            return self._square(value.args[0])
        op, parts = value.op, [self._separated(arg) for arg in value.args]
        first, last = parts[0], parts[-1]
        if first is None or last is None:
            return None
        if op in (np.add, np.subtract):
            return first + [(rows if op is np.add else -rows, own) for rows, own in last]
        if op is np.negative:
            return [(-rows, own) for rows, own in first]
        if op in (np.multiply, times) and len(first) * len(last) <= MAX_PRODUCTS:
            return [(apply(op, a, c), b * d) for (a, b), (c, d) in product(first, last)]
        if op is np.divide and len(last) == 1:
            return [(rows / last[0][0], own / last[0][1]) for rows, own in first]
        if op is np.log and len(first) == 1:
            return [(np.log(np.abs(first[0][0])), 1.0), (1.0, np.log(np.abs(first[0][1])))]
        return self._exponential(value.args[0]) if op is np.exp else None

    def _exponential(self, exponent: Value) -> list[tuple[Value, Value]] | None:
        parts = self._anchored(exponent)
        return [(np.exp(parts[0]), np.exp(parts[1]))] if parts else None

    def _square(self, residual: Value) -> list[tuple[Value, Value]] | None:
        if not (parts := self._anchored(residual)):
            return None
        rows, own = parts
        return [(np.square(rows), 1.0), (2 * rows, own), (1.0, np.square(own))]

    def _anchored(self, value: Value) -> tuple[Value, Value] | None:
        """A sum as a part free of effects and a part free of rows.

        Each label's first row goes with its effects, or else the parts could overflow or cancel.
        """
        free, own = self._split(value)
        if by_row(own) or not by_row(free):
            return None
        first = np.searchsorted(self._codes, np.arange(self.labels)).clip(max=len(self._codes) - 1)
        anchor = self._hoisted(take_rows(free, first))
        self._own |= names(anchor)
        of_rows = first[self._codes]
        return apply(partial(_less, of_rows), free), own + anchor

    def _split(self, value: Value) -> tuple[Value, Value]:
        """The summands that are free of effects, and the others."""
        terms = summands(value)
        return add(list(filter(self._is_free, terms))), add(list(filterfalse(self._is_free, terms)))

    def _lowered(self, value: Value) -> Value:
        """In the variables of `given`, with the value's own rows or else one for each label."""
        if self._is_free(value):
            return self._hoisted(value)
        if isinstance(value, Variable):
            return value
        op, args = value.op, value.args
        if op is softplus and by_row(value) and (factors := self._exponential(args[0])):
            return np.log(1 + self._lowered(factors[0][0] * factors[0][1]))  # no exp at each node
        if op is expit:
            return 1 / (1 + self._lowered(np.exp(-args[0])))  # several times quicker
        if op in (np.add, np.subtract) and names((split := self._split(value))[0]):
            op, args = np.add, split
        lowered = list(map(self._lowered, args))
        one_each = np.array_equal(self._codes, np.arange(self.labels))
        for i, arg in enumerate(() if one_each else args):
            if by_row(value) and not by_row(arg) and not self._is_free(arg):
                lowered[i] = Formula(self._on_rows, (lowered[i],))
        return Formula(op, tuple(lowered))

    def _hoisted(self, value: Value, by_label: Callable[[Array], Array] | None = None) -> Value:
        if not names(value) and not np.ptp(value):
            return float(np.ravel(value)[0])
        if (key := (structure_of(value), by_label)) not in self._variables:
            self._variables[key] = Variable(name := f"given {len(self._given)}")
            self._given[name] = value, by_label
        return self._variables[key]


def _weighted(weights: Array, value: Value) -> Value:
    """A weight of 0 gives 0, even where the value is infinite."""
    return apply(np.multiply if weights.all() else times, weights, value)


def _together(*results: Array) -> tuple[Array, ...]:
    """Lets one program compute several formulas, and their shared parts only once."""
    return results


def _less(rows: Array, x: Array) -> Array:
    return np.asarray(x - x[rows])


class OnRows:
    """Gives each row its label's value."""

    def __init__(self, codes: Array) -> None:
        self._codes = codes

    def __call__(self, x: Array) -> Array:
        return x.take(self._codes, axis=-2) if x.shape[-2] > 1 else x
