"""Distributions of inner quantities given θ.

Arrays are [row, N]: one row for each member of a group, and N values of θ.
"""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Protocol

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.formula.affine import NotAffine, Term, affine
from gridbayes.formula.operations import rule_of
from gridbayes.formula.tree import Formula, Value
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.rules import HERMITE_SIZES, Trapezoid, rule
from gridbayes.numerics.special import ndtr, ndtri

Link = Callable[[Array], Array]  # monotone, on arrays [..., row, N]

GENTLE = 1.0  # a scale under which a link is nearly a polynomial, and a short rule will do
BEYOND = 10  # times what a rule's last node holds: what may lie past it, in a tail like a power's
KNOTS = np.linspace(-6, 6, 41)  # normal scores, between which many draws from one table are splined


class Distributions(Protocol):
    """All that a search for quantiles needs."""

    @property
    def centre(self) -> Array: ...

    @property
    def scale(self) -> Array: ...

    def cumulative(self, y: Array) -> tuple[Array, Array]:
        """The probability below each y[..., row, 1], and the density there."""


class Conditionals(Distributions, Protocol):
    @property
    def error(self) -> Array:
        """The most that a conditional probability may be out."""

    @property
    def ends(self) -> Sequence[int]:
        """The nodes past which a tail is cut off."""

    def masses(self) -> tuple[Array, Array]:
        """Values [node, row, N] and their probabilities, from which to take expectations."""

    def joined(self, parts: Sequence[Any]) -> "Conditionals":
        """Several of this kind, side by side along N."""


class Marginals(NamedTuple):
    """How to get the distribution of link(y) on each of some rows.

    At a level of −1, only its centre and its scale need be right.
    """

    given: Callable[[Point, int, int], Conditionals]  # y, from θ, N and a level of accuracy
    link: Link | None
    cost: int  # of one θ
    size: int  # the numbers that it holds at once


def linked(formula: Value, unknowns: Set[str]) -> tuple[list[Term], Link | None] | None:
    """The formula as a smooth monotone function, free of θ, of a linear predictor."""
    try:
        return affine(formula, unknowns), None
    except NotAffine:
        op, inner = formula.op, [arg for arg in formula.args if isinstance(arg, Formula)]
    rule = rule_of(op)
    is_link = rule.link or rule.is_linear_in([isinstance(arg, Formula) for arg in formula.args])
    if not is_link or rule.rests or len(inner) > 1 or not (found := linked(inner[0], unknowns)):
        return None
    terms, first = found

    def link(y: Array) -> Array:
        y = first(y) if first else y
        return np.asarray(
            op(*(y if arg is inner[0] else np.reshape(arg, (-1, 1)) for arg in formula.args))
        )

    return terms, link


def _cubic(s: Array, *ends: Array | float) -> tuple[Array, Array]:
    """Hermite's interpolant and its slope, from the values at s = 0 and 1 and then the slopes."""
    low, high, first, last = ends
    cube = first + last - 2 * (high - low)
    square = high - low - first - cube
    return low + s * (first + s * (square + s * cube)), first + s * (2 * square + 3 * s * cube)


def _joined(parts: Sequence[Any], *fields: str) -> list[Array]:
    if len(parts) == 1:
        return [getattr(parts[0], field) for field in fields]
    return [np.concatenate([getattr(part, field) for part in parts], axis=-1) for field in fields]


@dataclass(frozen=True, eq=False)
class NormalConditionals:
    centre: Array
    scale: Array
    error, ends = np.zeros((1, 1)), ()

    def masses(self) -> tuple[Array, Array]:
        (z,), log_weights = rule(len(HERMITE_SIZES) + (-2 if self.scale.max() < GENTLE else 2), 1)
        p = np.exp(log_weights - np.square(z) / 2) / np.sqrt(2 * np.pi)
        return self.centre + self.scale * z[:, None, None], p[:, None, None]

    def cumulative(self, y: Array) -> tuple[Array, Array]:
        z = (y - self.centre) / self.scale
        return ndtr(z), np.exp(-np.square(z) / 2) / (np.sqrt(2 * np.pi) * self.scale)

    def joined(self, parts: Sequence["NormalConditionals"]) -> "NormalConditionals":
        return NormalConditionals(*_joined(parts, "centre", "scale"))


@dataclass(frozen=True, eq=False)
class TabulatedConditionals:
    """Probabilities `p[node, row, N]` at the nodes of a trapezoid rule. `scale` may be negative."""

    centre: Array
    scale: Array
    nodes: Trapezoid
    p: Array

    @cached_property
    def error(self) -> Array:
        """The running integral is as good as the rule on every other node, if the ends are bare."""
        ends = BEYOND * (self.p[0] + self.p[-1])
        return np.asarray(abs(self.p[::2].sum(axis=0) - 0.5) / 2 + ends)

    @property
    def ends(self) -> list[int]:
        return [0, len(self.p) - 1]

    def masses(self) -> tuple[Array, Array]:
        return self.centre + self.scale * self.nodes.z[:, None, None], self.p

    @cached_property
    def _running(self) -> Array:
        return self.nodes.running(self.p.reshape(len(self.p), -1))

    def interpolated(self, position: Array) -> tuple[Array, Array]:
        """The running integral and its slope between nodes."""
        position = np.fmin(np.fmax(position, 0), len(self.p) - 1 - 1e-9)
        node, size = position.astype(np.intp), self.centre.size
        at = node * size + np.arange(size).reshape(self.centre.shape)
        ends = (x.take(i) for x, i in product((self._running, self.p), (at, at + size)))
        return _cubic(position - node, *ends)

    def cumulative(self, y: Array) -> tuple[Array, Array]:
        position, pace = self.nodes.position((y - self.centre) / self.scale)
        below, slope = self.interpolated(position)
        return np.where(np.signbit(self.scale), 1 - below, below), slope * pace / abs(self.scale)

    def joined(self, parts: Sequence["TabulatedConditionals"]) -> "TabulatedConditionals":
        centre, scale, p = _joined(parts, "centre", "scale", "p")
        return TabulatedConditionals(centre, scale, self.nodes, np.ascontiguousarray(p))

    def quantiles(self, scores: Array) -> Array:
        """y[row, N, draw], which falls with the scores if the scale is negative."""
        z = self.standard_quantiles(scores)
        return np.asarray(self.centre[..., None] + self.scale[..., None] * z)

    def standard_quantiles(self, scores: Array) -> Array:
        """z[row, N, draw] at which the running integral has these normal scores."""
        if scores.shape[-1] <= len(KNOTS):
            return self.nodes.stretch(self._inverse(scores)[0])
        t, slopes = self._inverse(np.broadcast_to(KNOTS, (*scores.shape[:-1], len(KNOTS))))
        step = KNOTS[1] - KNOTS[0]
        position = ((scores - KNOTS[0]) / step).clip(0, len(KNOTS) - 1 - 1e-9)
        knot = position.astype(np.intp)
        at = knot + len(KNOTS) * np.arange(self.centre.size).reshape(*self.centre.shape, 1)
        slopes = np.minimum(slopes * step, 2 * np.gradient(t, axis=-1))  # a table's ends are ragged
        ends = (x.take(i) for x, i in product((t, slopes), (at, at + 1)))
        return self.nodes.stretch(_cubic(position - knot, *ends)[0])

    def _inverse(self, scores: Array) -> tuple[Array, Array]:
        """The rule's coordinate t, which is nearly straight in the score, and its slope."""
        size, levels = self.centre.size, ndtr(scores.clip(KNOTS[0], KNOTS[-1]))
        # Sinc quadrature leaves ripples, which would send a rare draw far beyond all the mass.
        counted = self.p.cumsum(axis=0)
        running = self._running.reshape(self.p.shape).clip(counted - self.p, counted)[..., None]
        node = (running[1:-1] <= levels).sum(axis=0, dtype=np.int16).astype(np.intp)
        at = np.array([node, node + 1]) * size + np.arange(size).reshape(*self.centre.shape, 1)
        ends = ndtri(running.take(at).clip(1e-15, 1 - 1e-15))
        gap = np.maximum(ends[1] - ends[0], 1e-9)
        slopes = gap * np.exp(-ends * ends / 2) / (np.sqrt(2 * np.pi) * self.p.take(at))
        # Slopes under 3 keep the cubic rising, even where rounding has left the table ragged.
        s, slope = _cubic(((scores - ends[0]) / gap).clip(0, 1), 0, 1, *np.fmin(slopes, 3))
        return self.nodes.t[0] + self.nodes.step * (node + s), self.nodes.step * slope / gap


@dataclass(frozen=True, eq=False)
class BoundedConditionals:
    """Of offset + factor × an effect between 0 and 1 or ∞, as when its bounds move with θ."""

    free: TabulatedConditionals  # its logit or its log
    transform: Transform
    offset: Array
    factor: Array

    def _value(self, free: Array) -> Array:
        return np.asarray(self.offset + self.factor * self.transform.constrain(free))

    @property
    def centre(self) -> Array:
        return self._value(self.free.centre)

    @property
    def scale(self) -> Array:
        middle, step = self.free.centre, self.free.scale
        return np.asarray((self._value(middle + step) - self._value(middle - step)) / 2)

    @property
    def error(self) -> Array:
        return self.free.error

    @property
    def ends(self) -> list[int]:
        return self.free.ends

    def masses(self) -> tuple[Array, Array]:
        free, p = self.free.masses()
        return self._value(np.where(p > 0, free, 0)), p

    def cumulative(self, y: Array) -> tuple[Array, Array]:
        free = self.transform.unconstrain((y - self.offset) / self.factor)
        below, density = self.free.cumulative(free)
        density = density / abs(self.factor) / np.exp(self.transform.log_jacobian(free))
        inside = np.isfinite(density)
        return np.where(np.signbit(self.factor), 1 - below, below), np.where(inside, density, 0)

    def quantiles(self, scores: Array) -> Array:
        return np.moveaxis(self._value(np.moveaxis(self.free.quantiles(scores), -1, 0)), 0, -1)

    def joined(self, parts: Sequence["BoundedConditionals"]) -> "BoundedConditionals":
        free = self.free.joined([part.free for part in parts])
        return BoundedConditionals(free, self.transform, *_joined(parts, "offset", "factor"))


Continuous = TabulatedConditionals | BoundedConditionals


@dataclass(frozen=True, eq=False)
class DiscreteConditionals:
    values: Array  # [candidate, row, 1]
    p: Array  # [candidate, row, N]
    centre = scale = error = np.zeros((1, 1))
    ends = ()

    def masses(self) -> tuple[Array, Array]:
        return self.values, self.p

    def cumulative(self, y: Array) -> tuple[Array, Array]:
        below = sum(p * (value <= y) for value, p in zip(self.values, self.p, strict=True))
        return np.asarray(below), np.zeros(np.shape(below))

    def joined(self, parts: Sequence["DiscreteConditionals"]) -> "DiscreteConditionals":
        return DiscreteConditionals(self.values, *_joined(parts, "p"))


@dataclass(frozen=True, eq=False)
class MixedConditionals:
    """One continuous distribution for each candidate of the discrete effects."""

    parts: Sequence[Continuous]
    shares: Array  # [candidate, row, N]

    def _mean(self, each: Sequence[Array]) -> Array:
        return np.asarray(sum(map(np.multiply, np.nan_to_num(each), self.shares)))

    @property
    def centre(self) -> Array:
        return self._mean([part.centre for part in self.parts])

    @property
    def scale(self) -> Array:
        return self._mean([part.scale for part in self.parts])

    @property
    def error(self) -> Array:
        return self._mean([part.error for part in self.parts])

    @property
    def ends(self) -> list[int]:
        ends = self.parts[0].ends  # all have one rule
        return [k * (ends[-1] + 1) + end for k in range(len(self.parts)) for end in ends]

    def masses(self) -> tuple[Array, Array]:
        values, p = zip(*(part.masses() for part in self.parts), strict=True)
        return np.concatenate(values), np.concatenate(list(map(np.multiply, p, self.shares)))

    def cumulative(self, y: Array) -> tuple[Array, Array]:
        below, density = zip(*(part.cumulative(y) for part in self.parts), strict=True)
        return self._mean(below), self._mean(density)

    def joined(self, parts: Sequence["MixedConditionals"]) -> "MixedConditionals":
        each = zip(*(part.parts for part in parts), strict=True)
        return MixedConditionals([same[0].joined(same) for same in each], *_joined(parts, "shares"))
