"""The marginal posterior of a few of each like block's parameters, on a grid.

The parameters that a question uses get a product of trapezoid rules. At each of its nodes Newton's
method finds the others, which are summed out by two coarse rules that interleave. Half the gap
between those is taken as the error of their average. Arrays are [node, ..., node, label].
"""

from collections.abc import Sequence, Set
from functools import cache, cached_property
from itertools import product
from typing import cast

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.batch.blocks import LikeBlocks
from gridbayes.inference.nested.placement import ROUGHLY, Placement, on_axes, place
from gridbayes.inference.nested.quadrature import Given
from gridbayes.inference.nested.rules import TRAPEZOIDS, Trapezoid
from gridbayes.numerics.batched import relative_exp
from gridbayes.numerics.differences import stencil
from gridbayes.numerics.threads import in_order

# For each level, the step and the reach of the grid, and of each coarse rule.
GRIDS = [Trapezoid(*sizes) for sizes in ((0.5, 6.5), (0.33, 8.3), *TRAPEZOIDS[2:-1])]
COARSE = ((1.1, 6.1), (0.8, 7.7), (0.7, 9.1), (0.35, 14.0), (0.1, 20.0))
FAR = np.outer([1, -1], 2.0 ** np.arange(4, 28, 1.5)).ravel()  # sds, beyond the grid
CACHE = 2**17  # numbers at once: more would leave the cache, and fewer let Python's overhead lead


class Marginal:
    """`used` are the indices of the parameters that it is of."""

    def __init__(self, like: LikeBlocks, used: Sequence[int]) -> None:
        self.like, self.used = like, list(used)
        order = [*used, *(i for i in range(like.dimensions) if i not in used)]
        centre, basis = like.modes.u.T, like.modes.basis.transpose(1, 2, 0)
        modes = Placement(centre[..., None], basis[..., None])
        self._placement = modes.triangular(order)  # only its first directions move those used
        self._known: dict[int, Array] = {}  # by level, [label, mass or error, node]

    @classmethod
    def of(cls, like: LikeBlocks, names: Set[str]) -> "Marginal":
        used = tuple(i for i, node in enumerate(like.block.nodes) if node.name in names)
        if used not in like.marginals:
            like.marginals[used] = cls(like, used)
        return cast(Marginal, like.marginals[used])

    def points(self, level: int) -> int:
        inner = _coarse(level, self.like.dimensions - len(self.used))[0]
        return int(len(GRIDS[level].z) ** len(self.used) * inner.shape[1])

    def masses(self, level: int, labels: Array) -> Array:
        """[mass or its error, node, ..., label], in units of the mode's height and volume."""
        if len(self.used) > 1:
            return self._computed(level, labels)
        if level not in self._known:  # these are small, and other questions will want them
            self._known[level] = np.zeros((self.like.effects.labels, 2, len(GRIDS[level].z)))
        known = self._known[level]
        if len(new := np.unique(labels[~known[labels, 0].any(axis=1)])):
            known[new] = np.moveaxis(self._computed(level, new), -1, 0)
        return np.moveaxis(known[labels], 0, -1).copy()

    def free(self, z: Sequence[Array], labels: Array) -> dict[str, Array]:
        """The used parameters' free variables [..., label], at standard coordinates z."""
        centre, basis = (x[..., labels, 0] for x in self._placement)
        return {
            self.like.block.nodes[i].name: sum(
                (z[j][..., None] * basis[i, j] for j in range(k + 1)), centre[i]
            )
            for k, i in enumerate(self.used)
        }

    @cached_property
    def far(self) -> Array:
        """[axis, far point, label]: the log density along each axis, less that at the mode."""
        axes, everyone = np.eye(self.like.dimensions), np.arange(self.like.effects.labels)
        parts = [
            [given(self._on(given).at(np.outer(axis, FAR)))[..., 0] for axis in axes]
            for given in self.like.in_chunks(everyone)
        ]
        return np.asarray(np.concatenate(parts, axis=-1) - self.like.modes.height)

    def _on(self, given: Given) -> Placement:
        return Placement(*(x[..., given.of.labels, :] for x in self._placement))

    def _computed(self, level: int, labels: Array) -> Array:
        grid, count = GRIDS[level], len(self.used)
        nodes = np.indices([len(grid.z)] * count).reshape(count, -1)
        coarse = _coarse(level, self.like.dimensions - count)
        parts = [
            _summed(given, self._on(given), grid.z[nodes], *coarse)
            for given in self.like.in_chunks(labels)
        ]
        weights = np.exp(grid.log_weights[nodes].sum(axis=0))[:, None]
        first, second, beyond = np.concatenate(parts, axis=-1) * weights
        both = np.array([(first + second) / 2, abs(first - second) / 2 + beyond])
        return both.reshape(2, *[len(grid.z)] * count, -1)


def _summed(given: Given, at: Placement, outer: Array, inner: Array, weights: Array) -> Array:
    """[sum, outer node, label]: weighted sums of the density over its peak, on the inner nodes."""
    peak, z = given(at.centre[:, None])[..., 0], np.vstack([inner, np.ones(inner.shape[1])]).T
    step = max(1, CACHE // (given.of.integrand.rows_per_node + peak.size))  # points at a time

    def summed(nodes: Array) -> Array:
        frames, log_volume = _conditioned(given, at, nodes)
        sums, together = np.zeros((nodes.shape[1], len(weights), peak.size)), max(1, step // len(z))
        for i, j in product(range(0, len(sums), together), range(0, len(z), step)):
            logs = _density(given, z[j : j + step] @ frames[:, i : i + together])
            masses, log_unit = relative_exp(logs, axis=1)
            sums[i : i + together] += weights[:, j : j + step] @ masses * np.exp(log_unit - peak)
        return np.asarray(sums * np.exp(log_volume)[:, None])

    size = max(1, step // stencil(len(inner)).shape[1]) if len(inner) else step
    groups = [outer[:, i : i + size] for i in range(0, outer.shape[1], size)]
    return np.concatenate(list(in_order(summed, groups, parallel=True))).swapaxes(0, 1)


def _conditioned(given: Given, at: Placement, outer: Array) -> tuple[Array, Array]:
    """Where the other parameters lie at each node, and their log volume [node, label].

    The first is [parameter, node, direction or centre, label].
    """
    centres, basis = at.at(outer)[..., 0], at.basis[:, len(outer) :, :, 0]
    directions = basis.swapaxes(0, 1)[:, :, None, None].copy()

    def log_density(z: Array, nodes: Array) -> Array:
        steps = z.transpose(0, 3, 1, 2).copy()  # with the labels last, far quicker than an einsum
        u = sum(map(np.multiply, directions, steps), centres[:, nodes, None])
        return np.moveaxis(_density(given, u), 0, -1)

    origin = np.zeros((*basis.shape[1:], outer.shape[1]))
    found, log_volume = start = on_axes(origin, origin + 1)
    if len(origin):
        found, log_volume = place(log_density, start, np.full(len(origin), np.inf), ROUGHLY)
    frames = np.einsum("ikl,kjln->injl", basis, np.hstack([found.basis, found.centre[:, None]]))
    frames[:, :, -1] += centres
    return frames, log_volume.T


def _density(given: Given, u: Array) -> Array:
    """Its logarithm, at u[parameter, ..., label]."""
    return given(u.reshape(len(u), -1, u.shape[-1], 1)).reshape(u.shape[1:])


@cache
def _coarse(level: int, dimensions: int) -> tuple[Array, Array]:
    """Nodes [dimension, node] in a ball, and weights [either rule or the rim, node]."""
    if not dimensions:
        return np.empty((0, 1)), np.array([[1.0], [1.0], [0.0]])
    step, reach = COARSE[level]
    line = Trapezoid(step / 2, reach)
    index = np.indices([len(line.t)] * dimensions).reshape(dimensions, -1)
    radius = np.linalg.norm(line.t[index], axis=0)
    kept = (np.ptp(index % 2, axis=0) == 0) & (radius <= reach)
    index, rim = index[:, kept], radius[kept] > reach - step / 2
    weights, odd = np.exp(line.log_weights[index].sum(axis=0)) * 2**dimensions, index[0] % 2
    return line.z[index], weights * np.array([odd, 1 - odd, rim])
