"""A block's posterior density, on coordinates `u` that are free of bounds.

Continuous parameters are functions of `u`. Discrete ones each take an array axis of candidates.
"""

from collections.abc import Callable, Mapping
from copy import copy
from functools import cached_property
from math import prod
from typing import Protocol, TypeAlias

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.distribution import infinite, larger, smaller
from gridbayes.families.transform import Transform
from gridbayes.formula.program import Program, evaluate
from gridbayes.formula.properties import Range, curvature
from gridbayes.formula.tree import (
    Formula,
    Value,
    Variable,
    add,
    defined,
    names,
    parts,
    substitute,
    summands,
)
from gridbayes.model.block import Block
from gridbayes.numerics.batched import log_sum

Centring: TypeAlias = Mapping[str, tuple[float, float]]

OVERHEAD = 20  # the cost of a point apart from its rows, in row evaluations
BATCH = 2**15  # values at a time, so that temporary arrays stay in the cache
UNKNOWN_SPREAD = 0.0, 1.5  # about that of a uniform prior, on the logit scale


class Transport(Protocol):
    def forward(self, v: Array) -> tuple[Array, Array]:
        """Reference coordinates v[point, dimension] as u; and the log Jacobians."""


class Density:
    """`centring` gives, for a parameter whose prior moves, where the data put it and how precisely.

    Its coordinate is then measured from the compromise between that and the prior. This partial
    non-centring undoes the funnel of a hierarchical model whether the data are weak or strong.

    If the candidates are `listed`, they share one axis, which runs over some of their combinations.
    """

    def __init__(
        self, block: Block, axes: Mapping[str, Array], centring: Centring, listed: bool = False
    ) -> None:
        self.block, self.axes, self.centring = block, axes, centring
        self.transport: Transport | None = None
        self._surrogate: Callable[[Array], Array] | None = None
        self.dimensions = len(block.continuous)
        self._coordinates = [f"u {i}" for i in range(self.dimensions)]
        self.shape = tuple(map(len, axes.values()))[: 1 if listed else None]
        self.formulas: dict[str, Value] = {}  # each continuous parameter, from u
        self.free: dict[str, Value] = {}  # its logit, its log or itself
        self.sides: list[int] = []  # the number of its finite bounds
        terms = [term for i in range(self.dimensions) for term in self._add_coordinate(i)]
        joint = block.log_joint
        terms += summands(substitute(joint, self.formulas))
        self._fixed: dict[str, Array] = {}
        self._formula = _smallest_first(terms)
        formula = self._hoisted(self._formula, {})
        self._program = Program(formula if self.dimensions else defined(formula))
        self.cost = OVERHEAD * prod(self.shape)  # of one point, in row evaluations
        for part in parts(joint):
            if hasattr(part.op, "rows") and part.names - axes.keys():
                combinations = prod(len(axes[name]) for name in part.names & axes.keys())
                self.cost += part.op.rows * min(combinations, prod(self.shape))

    def _hoisted(self, value: Value, seen: dict[int, Value]) -> Value:
        """With the parts that depend on candidates alone computed once, not at every point."""
        if not (self.axes and self.dimensions and names(value) & self.axes.keys()):
            return value
        if id(value) not in seen:
            if value.names <= self.axes.keys():
                seen[id(value)] = variable = Variable(f"fixed {len(self._fixed)}")
                mesh = self.inputs(np.zeros((1, self.dimensions)))
                self._fixed[variable.name] = evaluate(value, mesh)
            else:
                seen[id(value)] = Formula(
                    value.op, tuple(self._hoisted(a, seen) for a in value.args)
                )
        return seen[id(value)]

    def _add_coordinate(self, i: int) -> list[Value]:
        """Define a parameter from its coordinate, and return the terms of the log Jacobian."""
        parameter, free = self.block.continuous[i], Variable(self._coordinates[i])
        prior = parameter.prior.map(lambda value: substitute(value, self.formulas))
        low, high = prior.support()
        floor, ceiling = (substitute(v, self.formulas) for v in self.block.limits[parameter.name])
        low, high = larger(low, floor), smaller(high, ceiling)
        jacobian: list[Value] = []
        spread = self.spread(i)
        if parameter.name in self.centring and spread:
            centre, scale = (substitute(value, self.formulas) for value in spread)
            target, precision = self.centring[parameter.name]
            if precision:
                shrink = 1 / (1 + precision * np.square(scale))
                centre, scale = target + (centre - target) * shrink, scale * np.sqrt(shrink)
            free = centre + scale * free
            jacobian.append(np.log(scale))
        transform = Transform(low, high)
        self.formulas[parameter.name], self.free[parameter.name] = transform.constrain(free), free
        self.sides.append(transform.sides)
        return jacobian + summands(transform.log_jacobian(free))

    def spread(self, i: int) -> tuple[Value, Value] | None:
        """The prior's rough centre and scale on the free scale, unless other bounds change that."""
        parameter = self.block.continuous[i]
        cut = parameter.prior.truncated or not all(map(infinite, self.block.limits[parameter.name]))
        return None if cut else parameter.prior.family.spread()

    @cached_property
    def typical(self) -> list[tuple[float, float]]:
        """For each coordinate, a rough centre and scale of its prior."""
        spreads = map(self.spread, range(self.dimensions))
        return [
            (float(spread[0]), float(spread[1])) if spread and not p.prior.names else UNKNOWN_SPREAD
            for p, spread in zip(self.block.continuous, spreads, strict=True)
        ]

    @cached_property
    def ranges(self) -> tuple[Range, ...]:
        """Of each coordinate's parameter."""
        return tuple(self.block.ranges[name] for name in self.formulas)

    @cached_property
    def unimodal(self) -> bool:
        """Whether that is known: from the model, or because the log density is concave in u."""
        return self.block.log_concave or (not self.axes and curvature(self._formula) <= 0)

    def transported(self, transport: Transport | None) -> "Density":
        """The same posterior, on the map's reference coordinates."""
        if transport is self.transport:
            return self
        straight = copy(self)
        straight.transport = transport
        return straight

    def with_surrogate(self, surrogate: Callable[[Array], Array], cost: int) -> "Density":
        """The same posterior, with its log density from a cheaper function."""
        cheap = copy(self)
        cheap._surrogate, cheap.cost = surrogate, cost
        return cheap

    def inputs(self, u: Array) -> dict[str, Array]:
        """The variables at points `u[..., dimension]`, shaped to broadcast against each other."""
        if not (extra := len(self.shape)):
            return {name: u[..., i] for i, name in enumerate(self._coordinates)}
        mesh = {
            name: candidates.reshape(
                *[1] * (u.ndim - 1 + i % extra), -1, *[1] * (extra - i % extra - 1)
            )
            for i, (name, candidates) in enumerate(self.axes.items())
        }
        columns = (u[..., i].reshape(*u.shape[:-1], *[1] * extra) for i in range(self.dimensions))
        return mesh | dict(zip(self._coordinates, columns, strict=True))

    def untransported(self, u: Array) -> Array:
        """Those points on the plain coordinates."""
        if not self.transport:
            return u
        flat = u.reshape(-1, self.dimensions)
        pieces = (
            self.transport.forward(flat[i : i + BATCH])[0] for i in range(0, len(flat), BATCH)
        )
        return np.concatenate(list(pieces)).reshape(u.shape)

    def values(self, u: Array) -> dict[str, Array]:
        """Every parameter at those points."""
        inputs = self.inputs(self.untransported(u))
        continuous = {name: program(inputs) for name, program in self._value_programs.items()}
        return continuous | {name: inputs[name] for name in self.axes}

    @cached_property
    def _value_programs(self) -> dict[str, Program]:
        return {name: Program(formula) for name, formula in self.formulas.items()}

    def joint(self, u: Array) -> Array:
        """The log of prior times likelihood, for each point and each combination of candidates."""
        step = max(1, BATCH // prod(self.shape))
        if len(u) > step:
            return np.concatenate([self.joint(u[i : i + step]) for i in range(0, len(u), step)])
        u, log_jacobian = self.transport.forward(u) if self.transport else (u, None)
        result = (
            self._surrogate(u) if self._surrogate else self._program(self.inputs(u) | self._fixed)
        )
        if np.shape(result) != (len(u), *self.shape):
            result = np.broadcast_to(result, (len(u), *self.shape))
        if log_jacobian is not None:
            result = result + log_jacobian.reshape(-1, *[1] * len(self.shape))
        return np.asarray(np.where(result < np.inf, result, -np.inf) if self.dimensions else result)

    def __call__(self, u: Array) -> Array:
        """The same with the candidates summed out."""
        if not self.axes:
            return self.joint(u)
        batches = np.array_split(u, min(len(u), 1 + len(u) * prod(self.shape) // 2**20))
        return np.concatenate([log_sum(self.joint(b).reshape(len(b), -1), axis=1) for b in batches])

    def log_likelihood(self, u: Array) -> Array:
        """At each point, beside the candidates that suit it best. It may be +∞ or NaN."""
        heights = np.broadcast_to(self._likelihood(self.values(u)), (len(u), *self.shape))
        return np.asarray(heights.reshape(len(u), -1).max(axis=1))

    @cached_property
    def _likelihood(self) -> Program:
        return Program(self.block.log_likelihood)

    def shortfall(self, u: Array) -> Array:
        """How far each point is from allowing the data: 0 if it does, and negative if not."""
        gaps = add([np.minimum(substitute(s, self.formulas), 0.0) for s in self.block.slack])
        result = np.broadcast_to(Program(defined(gaps))(self.inputs(u)), (len(u), *self.shape))
        return np.asarray(result.reshape(len(u), -1).max(axis=1))


def _smallest_first(terms: list[Value]) -> Value:
    """The sum, with terms in the same variables added before they are spread over more axes."""
    groups: dict[frozenset[str], list[Value]] = {}
    for term in terms:
        groups.setdefault(names(term), []).append(term)
    sums = [add(groups[variables]) for variables in sorted(groups, key=len)]
    return add(sums[:-1]) + sums[-1]
