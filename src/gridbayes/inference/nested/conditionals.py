"""Distributions of inner quantities given θ.

Arrays are [row, N]: one row for each member of a group, and N values of θ.
"""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.affine import NotAffine, Term, affine
from gridbayes.formula.operations import rule_of
from gridbayes.formula.tree import Formula, Value
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.rules import HERMITE_SIZES, Trapezoid, rule
from gridbayes.numerics.special import ndtr

Link = Callable[[Array], Array]  # monotone, on arrays [..., row, N]

GENTLE = 1.0  # a scale under which a link is nearly a polynomial, and a short rule will do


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
        """The most that a conditional probability or moment may be out."""

    def masses(self) -> tuple[Array, Array]:
        """Values [node, row, N] and their probabilities, from which to take expectations."""

    def joined(self, parts: Sequence[Any]) -> "Conditionals":
        """Several of this kind, side by side along N."""


class Marginals(NamedTuple):
    """How to get the distribution of link(y) on each of some rows."""

    given: Callable[[Point, int, int], Conditionals]  # y, from θ, N and a level of accuracy
    link: Link | None
    cost: int  # of one θ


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


def _joined(parts: Sequence[Any], *fields: str) -> list[Array]:
    if len(parts) == 1:
        return [getattr(parts[0], field) for field in fields]
    return [np.concatenate([getattr(part, field) for part in parts], axis=-1) for field in fields]


@dataclass(frozen=True, eq=False)
class NormalConditionals:
    centre: Array
    scale: Array
    error = np.zeros((1, 1))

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
        ends = (self.p[0] + self.p[-1]) * self.nodes.z[-1] ** 2
        return np.asarray(abs(self.p[::2].sum(axis=0) - 0.5) / 2 + ends)

    def masses(self) -> tuple[Array, Array]:
        return self.centre + self.scale * self.nodes.z[:, None, None], self.p

    @cached_property
    def _running(self) -> Array:
        return np.asarray(self.nodes.running @ self.p.reshape(len(self.p), -1))

    def interpolated(self, position: Array) -> tuple[Array, Array]:
        """The running integral and its slope between nodes, by cubic Hermite interpolation."""
        position = np.clip(position, 0, len(self.p) - 1 - 1e-9)
        node = position.astype(np.intp)
        s, size = position - node, self.centre.size
        at = node * size + np.arange(size).reshape(self.centre.shape)
        low, first, last = self._running.take(at), self.p.take(at), self.p.take(at + size)
        rise = self._running.take(at + size) - low
        square, cube = 3 * rise - 2 * first - last, first + last - 2 * rise
        return low + s * (first + s * (square + s * cube)), first + s * (2 * square + 3 * s * cube)

    def cumulative(self, y: Array) -> tuple[Array, Array]:
        position, pace = self.nodes.position((y - self.centre) / self.scale)
        below, slope = self.interpolated(np.nan_to_num(position))
        return np.where(np.signbit(self.scale), 1 - below, below), slope * pace / abs(self.scale)

    def joined(self, parts: Sequence["TabulatedConditionals"]) -> "TabulatedConditionals":
        centre, scale, p = _joined(parts, "centre", "scale", "p")
        return TabulatedConditionals(centre, scale, self.nodes, np.ascontiguousarray(p))

    def standard_quantile(self, levels: Array) -> Array:
        """z[..., row, N] at which the running integral reaches these levels."""
        running = np.maximum.accumulate(self._running).reshape(self.p.shape)
        node = sum(row <= levels for row in running[1:-1])
        position = node + np.full(np.shape(node), 0.5)
        for _ in range(4):  # Newton's method, within one step of the rule
            below, slope = self.interpolated(position)
            position = np.clip(
                position + (levels - below) / np.maximum(slope, 1e-300), node, node + 1
            )
        return self.nodes.stretch(self.nodes.t[0] + self.nodes.step * position)


@dataclass(frozen=True, eq=False)
class DiscreteConditionals:
    values: Array  # [candidate, row, 1]
    p: Array  # [candidate, row, N]
    centre = scale = error = np.zeros((1, 1))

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

    parts: Sequence[TabulatedConditionals]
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

    def masses(self) -> tuple[Array, Array]:
        values, p = zip(*(part.masses() for part in self.parts), strict=True)
        return np.concatenate(values), np.concatenate(list(map(np.multiply, p, self.shares)))

    def cumulative(self, y: Array) -> tuple[Array, Array]:
        below, density = zip(*(part.cumulative(y) for part in self.parts), strict=True)
        return self._mean(below), self._mean(density)

    def joined(self, parts: Sequence["MixedConditionals"]) -> "MixedConditionals":
        each = zip(*(part.parts for part in parts), strict=True)
        return MixedConditionals([same[0].joined(same) for same in each], *_joined(parts, "shares"))
