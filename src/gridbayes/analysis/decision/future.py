"""A formula's expectation given the parameters, with its future outcomes averaged out.

Outcomes are taken one at a time, the latest first. The average passes through sums, and through
factors that are free of the outcome. What remains is summed over a discrete outcome's values, or
integrated by Gauss-Legendre quadrature on panels that are split wherever the formula has a kink or
a jump. The result is a formula again, and is interpolated where that serves (see `interpolant`).
Inside it, arrays have the outcome's nodes as a first axis.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np

from gridbayes.analysis.decision.future_regression import Regressed
from gridbayes.analysis.decision.interpolant import interpolated
from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution
from gridbayes.families.transform import Transform, infinite
from gridbayes.formula.operations import rule_of
from gridbayes.formula.program import Program
from gridbayes.formula.properties import switches
from gridbayes.formula.tree import (
    Formula,
    Value,
    Variable,
    add,
    apply,
    defined,
    names,
    parts,
    substitute,
    summands,
)
from gridbayes.inference.fitted import Fitted
from gridbayes.numerics.special import ndtr

# Edges of panels, as rough normal scores. The outer ones are for heavy tails.
_OUTWARD = np.array([0.45, 0.95, 1.55, 2.25, 3, 3.9, 5, 6.3, 8, 11, 17, 30, 70, 250, 2e3, 1e5])
EDGES = np.concatenate([-_OUTWARD[::-1], [0], _OUTWARD])
ANCHOR = 2.25  # the normal score, on each side, at which an edge is an exact quantile
NODES, WEIGHTS = np.polynomial.legendre.leggauss(3)
PANEL_NODES = len(EDGES) * len(NODES)
FINER = 16  # times the panels, for a formula such as floor(y) whose jumps are too many to find
MAX_CROSSINGS = 4  # of one comparison, that split panels
REACH = 8  # sds on each side over which a discrete outcome is summed, at first
NEGLIGIBLE = 1e-16  # the chance of a value at which that sum may stop
MAX_VALUES = 20_000  # of a discrete outcome; one with more is integrated like a continuous one
CHUNK = 2**18  # nodes times points that are held at once
KEPT = 2**22  # weights, since each action asks for the same ones
MAX_NODES = 2**16  # at each point, over all the outcomes that one term joins
HALVINGS = 12  # of a panel, at most, in seeking a crossing
STRAIGHT = 1e-4  # the bend, as a share of the rise, at which false position is exact enough
LARGEST_LOG = 700  # whose exponential does not overflow


class _TooMany(Exception):
    """Outcomes in one term, for quadrature."""


def averaged(fitted: Fitted, formulas: list[Value]) -> tuple[list[Value], float]:
    """Also the error, over its target, of terms that had to be regressed (`future_regression`)."""
    outcomes = [_Outcome(fitted, name, of) for name, of in reversed([*fitted.future.items()])]

    def exactly(term: Value) -> Value | None:
        with suppress(_TooMany):
            return reduce(lambda value, outcome: outcome.average(value), outcomes, term)
        return None

    found = list(map(exactly, formulas))
    if not (hard := [i for i, formula in enumerate(found) if formula is None]):
        return found, 0.0
    terms = [[(term, exactly(term)) for term in summands(formulas[i])] for i in hard]
    rest = Regressed(fitted, [add([term for term, x in own if x is None]) for own in terms])
    for i, own, regressed in zip(hard, terms, rest.formulas, strict=True):
        found[i] = add([regressed, *(x for _, x in own if x is not None)])
    return found, rest.shortfall


class Panels(NamedTuple):
    """A rule of integration at some points. A discrete outcome's has no edges."""

    nodes: Array  # [node, ...]
    weights: Array
    edges: Array | None = None  # [edge, ...], on the free scale


class _Outcome:
    def __init__(self, fitted: Fitted, name: str, of: Distribution) -> None:
        self._fitted = fitted
        self.name, self.of, self._kept = name, of, dict[tuple[object, ...], Panels]()
        low, high = fitted.ranges[name]
        self.nodes = min(high - low + 1, PANEL_NODES) if of.family.discrete else PANEL_NODES
        self._components: list[tuple[Value, _Outcome]] = []
        if (mixed := of.family.weighted_components()) and not of.truncated:
            total = add([weight for weight, _ in mixed])
            self._components = [(w / total, _Outcome(fitted, name, part)) for w, part in mixed]

    def average(self, value: Value) -> Value:
        if self.name not in names(value):
            return value
        if self._components:
            return add([share * part.average(value) for share, part in self._components])
        low, high = self.of.support()
        if low is high:  # a single value, as a component
            return substitute(value, {self.name: low})
        if isinstance(value, Variable):
            return self.of.moments()[0]
        if rule_of(value.op).is_linear_in([self.name in names(arg) for arg in value.args]):
            return apply(value.op, *map(self.average, value.args))
        inputs: dict[str, Value] = {}
        integral = _Integral(self, self._with_inputs(value, inputs), list(inputs))
        return interpolated(self._fitted, integral, [*self.of.values, *inputs.values()])

    def _with_inputs(self, value: Value, inputs: dict[str, Value]) -> Value:
        """With a variable in the place of each largest part that is free of the outcome."""
        if not names(value) or (isinstance(value, Variable) and value.name == self.name):
            return value
        if self.name in value.names:
            return Formula(value.op, tuple(self._with_inputs(arg, inputs) for arg in value.args))
        inputs[name := f"input {len(inputs)}"] = value
        return Variable(name)

    def panels(self, of: Distribution, ndim: int, fineness: int) -> Panels:
        """For this outcome's distribution with numbers for arguments."""
        key = (ndim, fineness, *((np.shape(x), np.asarray(x).tobytes()) for x in of.values))
        if (found := self._kept.get(key)) is None:
            found = _listed(of, ndim) or _integrated(of, ndim, fineness)
            full = sum(panels.weights.size for panels in self._kept.values()) > KEPT
            self._kept = {key: found} if full else self._kept | {key: found}
        return found


class _Integral:
    """The operation that averages a formula, given the outcome's arguments and then its inputs."""

    def __init__(self, outcome: _Outcome, formula: Formula, inputs: list[str]) -> None:
        self._outcome, self._inputs, self._program = outcome, inputs, Program(formula)
        self._count = len(outcome.of.values)
        mine = [part for part in dict.fromkeys(parts(formula)) if outcome.name in part.names]
        self._switches = [
            Program(each) for each in switches(formula) if outcome.name in names(each)
        ]
        self._fineness = FINER if any(part.op in (np.floor, np.ceil) for part in mine) else 1
        inner = (part.op.nodes for part in mine if isinstance(part.op, _Integral))
        self._inner = max(inner, default=1)
        self.nodes: float = self._inner * outcome.nodes
        if self.nodes > MAX_NODES:
            raise _TooMany

    def __call__(self, *args: Array) -> Value:
        shape = np.broadcast_shapes(*map(np.shape, args))
        full = shape or (1,)
        # Points that need about as many nodes are taken together.
        widths = np.broadcast_to(_width(self._outcome.of.with_values(*args[: self._count])), full)
        widths = widths.reshape(-1, full[-1]).max(axis=0)
        order, result = np.argsort(widths), np.empty(full)
        inner = self._inner * self._fineness * result.size / full[-1]
        chunks = np.flatnonzero(np.diff(np.cumsum(widths[order]) * inner // CHUNK)) + 1
        for points in np.split(order, chunks):
            some = [x[..., points] if np.shape(x)[-1:] > (1,) else x for x in args]
            result[..., points] = self._average(some, len(full))
        return result.reshape(shape)[()]

    def _average(self, args: list[Array], ndim: int) -> Array:
        of = self._outcome.of.with_values(*args[: self._count])
        inputs = dict(zip(self._inputs, args[self._count :], strict=True))
        nodes, weights, edges = self._outcome.panels(of, ndim, self._fineness)
        terms = self._terms(inputs, nodes, weights)
        if edges is None or not (cuts := list(self._cuts(of, inputs, edges))):
            return np.asarray(terms.sum(axis=0))
        # Each panel that holds a cut is done again, in pieces.
        panel, low, cut, high = (np.array(np.broadcast_arrays(*x)) for x in zip(*cuts, strict=True))
        ends = np.sort(np.concatenate([low, cut, high]), axis=0)
        middles = (ends[1:] + ends[:-1]) / 2
        again = ((low[:, None] < middles) & (middles < high[:, None])).any(axis=0)
        pieces = self._terms(inputs, *_gauss_legendre(of, ends, again))
        index = np.arange(len(edges) - 1).reshape(-1, *[1] * ndim)
        whole = terms.reshape(len(index), len(NODES), *terms.shape[1:]).sum(axis=1)
        uncut = (index != panel[:, None]).all(axis=0)
        return np.asarray((whole * uncut).sum(axis=0) + pieces.sum(axis=0))

    def _terms(self, inputs: Mapping[str, Array], nodes: Array, weights: Array) -> Array:
        x = self._program({**inputs, self._outcome.name: nodes})
        x = x if np.isfinite(x).all() else np.where(weights > NEGLIGIBLE, x, 0.0)
        return np.asarray(x * weights)

    def _cuts(
        self, of: Distribution, inputs: Mapping[str, Array], edges: Array
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Where a switch changes sign: the panel, its lower edge, the place, and its upper edge."""
        transform = _transform(of)
        for program in self._switches:

            def switch(free: Array, program: Program = program) -> Array:
                x = transform.constrain(free)
                return np.asarray(program({**inputs, self._outcome.name: x}))

            heights, ends = np.broadcast_arrays(switch(edges), edges)
            changes = np.diff(heights > 0, axis=0)
            for _ in range(min(changes.sum(axis=0).max(), MAX_CROSSINGS)):
                panel = changes.argmax(axis=0)[None]
                np.put_along_axis(changes, panel, False, axis=0)
                low, high = (np.take_along_axis(ends, panel + k, axis=0) for k in (0, 1))
                yield panel[0], low[0], _crossing(switch, low, high)[0], high[0]


def _crossing(f: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Where f changes sign between the ends, by false position after each halving."""
    below, above = f(low), f(high)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        here = f(middle)
        if (abs(2 * here - below - above) <= STRAIGHT * abs(above - below)).all():
            break
        left = (here > 0) == (below > 0)
        low, below = np.where(left, middle, low), np.where(left, here, below)
        high, above = np.where(left, high, middle), np.where(left, above, here)
    return np.asarray(low + (high - low) * np.nan_to_num(below / (below - above)).clip(0, 1))


def _width(of: Distribution) -> Array:
    """About the number of nodes that each point needs."""
    if not of.family.discrete:
        return np.array(PANEL_NODES)
    low, high = of.support()
    values = np.minimum(2 * REACH * (np.sqrt(of.family.moments()[1]) + 1), high - low + 1)
    return np.where(values < MAX_VALUES, values, PANEL_NODES)


def _listed(of: Distribution, ndim: int) -> Panels | None:
    """All the values that matter, if there are not too many."""
    if not of.family.discrete:
        return None
    (low, high), (mean, variance) = of.support(), of.family.moments()
    mean, reach = np.clip(mean, low, high), REACH * (np.sqrt(variance) + 1)
    first, last = np.maximum(np.floor(mean - reach), low), np.minimum(np.ceil(mean + reach), high)
    while np.max(last - first) < MAX_VALUES:
        if not (cut_short := (last < high) & (of.log_density(last) > np.log(NEGLIGIBLE))).any():
            shared = np.max(last) - np.min(first) < 2 * np.max(last - first)  # and far quicker
            first = np.min(first) if shared else first
            nodes = first + np.arange(np.max(last - first) + 1).reshape(-1, *[1] * ndim)
            return Panels(nodes, np.exp(defined(of.log_density(nodes))))
        last = np.minimum(last + (last - first) * cut_short, high)
    return None


def _transform(of: Distribution) -> Transform:
    low, high = of.support()
    pad = 0.5 * of.family.discrete
    return Transform(low if infinite(low) else low - pad, high if infinite(high) else high + pad)


def _integrated(of: Distribution, ndim: int, fineness: int) -> Panels:
    anchors = ndtr(np.array([-ANCHOR, 0, ANCHOR])).reshape(-1, *[1] * ndim)
    below, centre, above = _transform(of).unconstrain(of.quantile(anchors))
    if bounded := _transform(of).sides:
        below, centre, above = np.clip([below, centre, above], -LARGEST_LOG, LARGEST_LOG)
    steps = np.arange(fineness * (len(EDGES) - 1) + 1) / fineness
    scores = np.interp(steps, np.arange(len(EDGES)), EDGES).reshape(-1, *[1] * ndim)
    edges = centre + scores / ANCHOR * np.where(scores < 0, centre - below, above - centre)
    edges = edges.clip(-LARGEST_LOG, LARGEST_LOG) if bounded else edges
    return Panels(*_gauss_legendre(of, edges, True), edges)


def _gauss_legendre(of: Distribution, edges: Array, counted: Array | bool) -> tuple[Array, Array]:
    """Nodes and weights between the edges. Each panel's weights add up to its exact chance."""
    transform, shape = _transform(of), (1, -1, *[1] * (edges.ndim - 1))
    below, above = np.exp(np.broadcast_arrays(*of.log_tails(transform.constrain(edges))))
    chances = abs(np.where(below[1:] < 0.5, np.diff(below, axis=0), np.diff(above, axis=0)))
    free = edges[:-1, None] + np.diff(edges, axis=0)[:, None] * (1 + NODES.reshape(shape)) / 2
    nodes = transform.constrain(free)
    logs = np.maximum(defined(of.log_density_inside(nodes) + transform.log_jacobian(free)), -1e300)
    weights = np.exp(np.nan_to_num(logs - logs.max(axis=1, keepdims=True))) * WEIGHTS.reshape(shape)
    weights *= (np.nan_to_num(chances) * counted)[:, None] / weights.sum(axis=1, keepdims=True)
    return nodes.reshape(-1, *nodes.shape[2:]), weights.reshape(-1, *weights.shape[2:])
