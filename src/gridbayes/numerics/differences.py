"""Gradients and Hessians by central differences that are wide enough to average over a Gaussian.

At ±√3 sds, a difference equals the derivative's expectation under that Gaussian, to third order.
"""

from functools import cache
from itertools import combinations

import numpy as np

from gridbayes.belief import Array

REACH = np.sqrt(3)


@cache
def stencil(q: int, diagonals: bool = True) -> Array:
    """[dimension, point]: the origin, each axis both ways, then each pair's diagonal both ways."""
    axes = np.eye(q)
    between = [(axes[i] + axes[j]) / np.sqrt(2) for i, j in combinations(range(q), 2) if diagonals]
    directions = np.array([*axes, *between]).reshape(-1, q)
    return np.vstack([np.zeros(q), np.stack([directions, -directions], axis=1).reshape(-1, q)]).T


def derivatives(rises: Array, q: int) -> tuple[Array, Array]:
    """The gradient [q, ...] and minus the Hessian [q, q, ...], in sds.

    `rises[point, ...]` are the heights at REACH × stencil, without the origin and less its height.
    """
    up, down = rises[::2], rises[1::2]
    bends, precision = (up + down) / -(REACH**2), np.empty((q, q, *rises.shape[1:]))
    np.einsum("ii...->i...", precision)[...] = bends[:q]
    for bend, (i, j) in zip(bends[q:], combinations(range(q), 2), strict=True):
        precision[i, j] = precision[j, i] = bend - (bends[i] + bends[j]) / 2
    return (up[:q] - down[:q]) / (2 * REACH), precision
