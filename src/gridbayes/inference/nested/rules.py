"""Quadrature rules for ∫ f(z) dz, where f is roughly a standard normal density.

Gauss-Hermite rules need the fewest nodes when f is nearly Gaussian. The trapezoid rule on a sinh
scale also converges exponentially when f is skewed or heavy-tailed, and gives its running integral.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array

HERMITE_SIZES = (3, 5, 7, 9, 13, 19)
# The step and the reach of each trapezoid rule, on the scale t of z = BEND × sinh(t / BEND).
TRAPEZOIDS = ((0.4, 6.4), (0.28, 8.4), (0.2, 12.0), (0.1, 16.0), (0.04, 20.0), (0.02, 20.0))
BEND = 3.0  # the nodes are about evenly spaced out to this many sds
# The three finest reach millions of sds. A Gamma or Beta of shape a has a tail of length 1 / a on
# the log scale, and where no event has been seen a may be as near to 0 as its own prior allows.
FAR_BEND = 1.2
FINE = 0.1  # a step whose fourth power is far under the targets
NEGLIGIBLE = 1e-5  # a product rule drops corners lighter than this, relative to its lightest axis


class Rule(NamedTuple):
    nodes: Array  # [dimension, node]
    log_weights: Array


class Trapezoid:
    def __init__(self, step: float, reach: float, bend: float = BEND) -> None:
        self.step, self.bend, half = step, bend, round(reach / step)
        self.t = self.step * np.arange(-half, half + 1)
        self.z, self.log_weights = self.stretch(self.t), np.log(self.step * np.cosh(self.t / bend))

    def stretch(self, t: Array) -> Array:
        return self.bend * np.sinh(t / self.bend)

    def position(self, z: Array) -> tuple[Array, Array]:
        """Where z lies among the nodes, counted from the first, and the slope of that in z."""
        z = z / self.bend
        return (self.bend * np.arcsinh(z) - self.t[0]) / self.step, 1 / self.step / np.sqrt(
            1 + z * z
        )

    def running(self, p: Array) -> Array:
        """The integral up to each node, from the masses p[node, table].

        Sinc quadrature costs the square of the nodes, so a fine rule takes Euler and Maclaurin's.
        """
        if self.step > FINE:
            return np.asarray(self._sinc @ p)
        running = p.cumsum(axis=0) - p / 2
        running[1:-1] -= (p[2:] - p[:-2]) / 24
        return np.asarray(running)

    @cached_property
    def _sinc(self) -> Array:
        x, weights = np.polynomial.legendre.leggauss(12)
        lobes = np.sinc(np.arange(len(self.t) - 1)[:, None] + (x + 1) / 2) @ weights / 2
        apart = np.subtract.outer(np.arange(len(self.t)), np.arange(len(self.t)))
        return np.asarray(
            0.5 + np.sign(apart) * np.concatenate([[0], np.cumsum(lobes)])[abs(apart).astype(int)]
        )


@cache
def trapezoid(level: int, within: float = np.inf) -> Trapezoid:
    """Without the nodes that are not `within` so many sds."""
    step, reach = TRAPEZOIDS[level]
    bend = FAR_BEND if step <= FINE else BEND
    return Trapezoid(step, min(reach, bend * np.arcsinh(within / bend)), bend)


LEVELS = len(HERMITE_SIZES) + len(TRAPEZOIDS)


@cache
def rule(level: int, dimensions: int) -> Rule:
    """The product rule. Each level is finer than the last."""
    if level < len(HERMITE_SIZES):
        z, weights = np.polynomial.hermite_e.hermegauss(HERMITE_SIZES[level])
        log_weights, floor = np.log(weights) + np.square(z) / 2, np.log(NEGLIGIBLE * weights.min())
        size = np.log(weights)
    else:
        fine = trapezoid(level - len(HERMITE_SIZES))
        z, log_weights, size, floor = (
            fine.z,
            fine.log_weights,
            -np.square(fine.t),
            -1.2 * fine.t[0] ** 2,
        )
    index = np.indices([len(z)] * dimensions).reshape(dimensions, -1 if dimensions else 1)
    index = index[:, size[index].sum(axis=0) >= floor]
    return Rule(z[index], log_weights[index].sum(axis=0))
