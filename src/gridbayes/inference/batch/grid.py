"""Expectations and tails on a product of trapezoid rules, for many posteriors at once.

Arrays are [node, ..., node, row], with a row for each posterior. An error is how far a figure moves
when every other node is left out, which overstates it, plus whatever may lie past the grid's edge.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.nested.conditionals import TabulatedConditionals
from gridbayes.inference.nested.mixture import CHANCES, mixture_quantiles
from gridbayes.inference.nested.rules import Trapezoid
from gridbayes.inference.sample import PROBABILITY_TARGET
from gridbayes.inference.summary import NORMAL_RANGE

STENCIL = np.arange(-2, 5)  # the nodes through which a value is interpolated between 0 and 1
POLYNOMIAL = np.linalg.inv(np.vander(STENCIL))
LAST_TERMS = (3.6, 1.4)  # the most that the two highest coefficients add, each over the terms below
HERMITE_ERROR = 1 / 384  # of a cubic between two nodes, for each unit of its fourth derivative
LEVEL = 1e-6  # the fall from node to node that is assumed of terms that do not fall
ROUNDING = 1e-9  # sds by which a monotone function may seem to turn back
GAP = 0.02  # a density under this, in units of one over the width, may lie between two modes
TAIL = 1e-3  # of a line's probability, under which a running integral has few correct digits
RARE, TINY = 0.02, 1e-9  # a chance is right to this share of itself, unless it is tiny
LAGUERRE = np.polynomial.laguerre.laggauss(3)


@dataclass(frozen=True, eq=False)
class Grid:
    nodes: Trapezoid
    p: Array  # sums to 1 for each row
    doubt: Array  # the error of each, from the parameters that were summed out

    def take(self, rows: Array | slice) -> "Grid":
        return Grid(self.nodes, self.p[..., rows], self.doubt[..., rows])

    def expected(self, x: Array | float) -> tuple[Array, Array]:
        """For each row, the mean and its error."""
        terms = np.where(self.p > 0, self.p * x, 0.0)
        sums = _halves(len(terms), terms.ndim - 1).T @ terms.reshape(-1, terms.shape[-1])
        doubt = np.where(self.p > 0, self.doubt * abs(x), 0.0).reshape(-1, len(sums.T)).sum(axis=0)
        return sums.mean(axis=0), _spread(sums.T) + _beyond(terms) + doubt

    def moments(self, x: Array) -> tuple[Array, Array]:
        """Values and errors [mean or sd, row]."""
        centre = x[tuple(n // 2 for n in x.shape[:-1])]  # sums about it keep their digits
        shift, error = self.expected(x - centre)
        variance, doubt = self.expected(np.square(x - (centre + shift)))
        sd = np.sqrt(variance)
        return np.array([centre + shift, sd]), np.array([error, doubt / (2 * sd)])

    def quantiles(self, x: Array, mean: Array, sd: Array) -> tuple[Array, Array]:
        """Values and errors [standard level, row]."""
        lines = Lines(self, (x - mean) / sd)
        y, below, density = mixture_quantiles(lines, lines.expected)
        slope = density.mean(axis=-1)
        step = (CHANCES - below.mean(axis=-1)) / slope
        doubt = lines.error(below) / slope + np.square(step)
        doubt[slope * (y[-1] - y[0]) / NORMAL_RANGE < GAP] = np.inf
        return mean + sd * (y + step), sd * doubt


class Lines:
    """The distribution of a smooth quantity, along lines of the grid on which it only rises.

    The chance below a value is then a line's running integral up to where it is crossed, and that
    is smooth from line to line, so the rule keeps its accuracy. `x` is in units of about its sd.
    Arrays are [node, row, line].
    """

    def __init__(self, grid: Grid, x: Array) -> None:
        self._nodes = grid.nodes
        x, p, doubt = _along_steepest(x, grid.p, grid.doubt)
        self._halves = _halves(len(p), round(np.log(p.shape[-1]) / np.log(len(p))))
        if (falls := x[len(x) // 2 + 1] < x[len(x) // 2 - 1]).any():
            x, p, doubt = (np.where(falls, a[::-1], a) for a in (x, p, doubt))
        self._x, self._weights = np.nan_to_num(x, posinf=1e100, neginf=-1e100), p.sum(axis=0)
        self._table = self._tabulated(p / np.maximum(self._weights, 1e-300))
        self._doubts = doubt.cumsum(axis=0)
        turns = ~(x[1:] >= x[:-1] - ROUNDING).all(axis=0)
        self._lost = (self._weights * turns).sum(axis=-1) + _beyond(grid.p)
        bends = abs(np.diff(p.sum(axis=-1), 3, axis=0)).max(axis=0)
        self._doubt = self._lost + HERMITE_ERROR * bends
        self._slack = np.zeros(())  # of the last chances, from crossings and the nodes' errors

    @cached_property
    def centre(self) -> Array:
        return np.zeros((self._x.shape[1], 1))

    @cached_property
    def scale(self) -> Array:
        return np.ones((self._x.shape[1], 1))

    def expected(self, each: Array) -> Array:
        """[..., row, half]: over the lines, from every other one in each direction."""
        return np.asarray((each * self._weights) @ self._halves)

    def error(self, halves: Array) -> Array:
        """Of the last chance that was asked for, given by halves."""
        return np.asarray(_spread(halves) + self._doubt + self._slack)

    def cumulative(self, y: Array) -> tuple[Array, Array]:
        """On each line, the chance below y[..., row, 1] and the density there."""
        position, slope, miss = self._crossing(y)
        below, height = self._table.interpolated(position)
        density = np.where(slope > 0, height / slope, 0.0)
        self._slack = (abs(height) * miss * self._weights).sum(axis=-1)
        self._slack += self._summed_out(position, self.expected(below).mean(axis=-1))
        return below, density

    def chance_below(self, y: Array) -> tuple[Array, Array]:
        """At y[..., row], with its error over its target."""
        below = self.cumulative(y[..., None])[0]
        plain = halves = self.expected(below)
        if (plain < PROBABILITY_TARGET / RARE).any():
            tails = self._tail(self._crossing(y[..., None])[0])
            halves = self.expected(np.where(below < TAIL, tails, below))
        chance = halves.mean(axis=-1)
        error = self.error(plain) + abs(chance - plain.mean(axis=-1))
        relative = (_spread(halves) + self._lost + self._slack) / (RARE * chance + TINY)
        return chance.clip(0, 1), np.maximum(error / PROBABILITY_TARGET, relative)

    def shortfall(self, y: Array) -> tuple[Array, Array]:
        """For each row, the mean of max(y − x, 0), with its error."""
        table = self._tabulated(self._table.p * (y[:, None] - self._x))
        position = self._crossing(y[:, None])[0]
        halves = self.expected(table.interpolated(position)[0])
        doubt = self._doubt * (1 + abs(y)) + self._summed_out(position, 0.0) * (1 + y.clip(0))
        return np.maximum(halves.mean(axis=-1), 0), _spread(halves) + doubt

    def _summed_out(self, position: Array, chance: Array | float) -> Array:
        """By how much the nodes' own errors may move the chance short of a position."""
        below = _at(self._doubts, np.ceil(position).astype(np.intp)).sum(axis=-1)
        return np.asarray((1 - chance) * below + chance * (self._doubts[-1].sum(axis=-1) - below))

    def _tabulated(self, p: Array) -> TabulatedConditionals:
        return TabulatedConditionals(np.zeros(p.shape[1:]), np.ones(()), self._nodes, p)

    def _crossing(self, y: Array) -> tuple[Array, Array, Array]:
        """Where each line reaches y, in nodes from the first; x's slope; the error in nodes."""
        last = len(self._x) - 1
        passed = np.zeros(np.broadcast_shapes(y.shape, self._x.shape[1:]), np.int16)
        for values in self._x:
            passed += values < y
        node = (passed - 1).clip(0, last - 1).astype(np.intp)
        origin, coefficients = _polynomial(self._x, node)
        low, high = _at(self._x, node), _at(self._x, node + 1)
        s = (start := node - origin) + np.fmax(np.fmin((y - low) / (high - low), 1), 0)
        for _ in range(2):  # Newton's method, within one step of the rule
            value, slope = _with_slope(coefficients, s)
            s = s + (step := (y - value) / slope)
            s = np.fmax(np.fmin(s, start + 1), start)
        inside = (passed > 0) & (passed <= last)
        last_terms = np.tensordot(LAST_TERMS, abs(coefficients[:2]), 1)  # either may vanish
        miss = np.fmin(last_terms / (high - low) + np.square(step), 1)
        position = np.where(inside, origin + s, np.minimum(passed, last))
        return position, np.where(inside, slope, 0.0), inside * miss

    def _tail(self, position: Array) -> Array:
        """Each line's chance short of a far position, by Gauss-Laguerre on its log density."""
        logs = np.log(np.maximum(self._table.p, 1e-300))

        def log_density(at: Array) -> tuple[Array, Array]:
            origin, coefficients = _polynomial(logs, at.astype(np.intp))
            return _with_slope(coefficients, at - origin)

        height, rate = log_density(position)
        total = np.zeros(position.shape)
        for distance, weight in zip(*LAGUERRE, strict=True):
            at = np.fmax(np.fmin(position - distance / rate, position), 0)
            fall = np.where(at > 0, log_density(at)[0] - height + distance, 0.0)
            total += weight * np.exp(np.minimum(fall, 1))
        return np.where(
            (position > 0) & (rate > 0), np.fmin(total * np.exp(height) / rate, TAIL), 0
        )


@cache
def _halves(nodes: int, dimensions: int) -> Array:
    """Weights [point, half] for the even and the odd nodes of each axis."""
    if not dimensions:
        return np.ones((1, 1))
    odd = np.indices([nodes] * dimensions).reshape(dimensions, -1) % 2
    return 2.0 * np.vstack([odd, 1 - odd]).T


def _beyond(terms: Array) -> Array:
    """For each row, twice what lies past the grid's faces if the terms go on falling as there."""
    total = np.zeros(terms.shape[-1])
    for axis in range(terms.ndim - 1):
        faces = abs(np.moveaxis(terms, axis, 0)[[0, -1, 1, -2]])
        outer, inner = faces.reshape(2, 2, -1, len(total)).sum(axis=2)
        total += (2 * outer / np.fmax(1 - outer / inner, LEVEL)).sum(axis=0)
    return total


def _spread(halves: Array) -> Array:
    return np.asarray(np.ptp(halves, axis=-1) / 2)


def _along_steepest(x: Array, *others: Array) -> Array:
    """Each as [node, row, line], where a row's lines run the way in which x changes most."""
    n, *_, rows = x.shape
    middle = x[(slice(n // 2 - 2, n // 2 + 3, 2),) * (x.ndim - 1)]
    changes = (abs(np.diff(middle, axis=axis)).reshape(-1, rows) for axis in range(x.ndim - 1))
    steepest = np.argmax([change.sum(axis=0) for change in changes], axis=0)
    lines = np.empty((1 + len(others), n, rows, x.size // n // rows))
    for axis in np.unique(steepest):
        mine = slice(None) if (steepest == axis).all() else steepest == axis
        for turned, array in zip(lines, (x, *others), strict=True):
            some = np.moveaxis(array[..., mine], (axis, -1), (0, 1))
            turned[:, mine] = some.reshape(n, -1, lines.shape[-1])
    return lines


def _at(values: Array, node: Array) -> Array:
    """Each line's value at a node of its own."""
    size = values[0].size
    return np.asarray(values.take(node * size + np.arange(size).reshape(values.shape[1:])))


def _polynomial(values: Array, node: Array) -> tuple[Array, Array]:
    """Through each line's values around a node: its origin, and coefficients from the highest."""
    origin = node.clip(-STENCIL[0], len(values) - 1 - STENCIL[-1])
    near = _at(values, np.add.outer(STENCIL, origin))
    return origin, np.tensordot(POLYNOMIAL, near, 1)


def _with_slope(coefficients: Array, s: Array) -> tuple[Array, Array]:
    value, slope = coefficients[0].copy(), np.zeros(s.shape)
    for coefficient in coefficients[1:]:
        slope *= s
        slope += value
        value *= s
        value += coefficient
    return value, slope
