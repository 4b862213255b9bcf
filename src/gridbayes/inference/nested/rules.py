"""Quadrature rules for ∫ f(z) dz, where f is roughly a standard normal density.

Gauss-Hermite rules need the fewest nodes when f is nearly Gaussian. The trapezoid rule on a sinh
scale also converges exponentially when f is skewed or heavy-tailed, and gives its running integral.
In several dimensions it needs the fewest nodes on a hexagonal or body-centred cubic lattice.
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
# From this level, the step and the reach in several dimensions. Each is about as good as that
# level's rule in one, and the last has more nodes than any fit allows.
FIRST_LATTICE = 4
LATTICES = ((0.8, 5.0), (0.6, 5.4), (0.43, 6.2), (0.3, 8.0), (0.2, 12.0), (0.12, 16.0))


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
    """Each level is finer than the last."""
    if dimensions > 1 and level >= FIRST_LATTICE:
        return _on_a_lattice(*LATTICES[level - FIRST_LATTICE], dimensions)
    if level < len(HERMITE_SIZES):
        z, weights = np.polynomial.hermite_e.hermegauss(HERMITE_SIZES[level])
        log_weights = np.log(weights) + np.square(z) / 2
    else:
        fine = trapezoid(level - len(HERMITE_SIZES))
        z, log_weights = fine.z, fine.log_weights
    index = np.indices([len(z)] * dimensions).reshape(dimensions, -1 if dimensions else 1)
    return Rule(z[index], log_weights[index].sum(axis=0))


def _on_a_lattice(step: float, reach: float, dimensions: int) -> Rule:
    """A ball of the lattice Aₙ*, whose planes are a step apart at most, with a sinh-scale radius.

    It is turned askew, since a wall or a kink often lies along an axis.
    """
    dual = np.linalg.cholesky((np.eye(dimensions) + 1) / 2)
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal(dual.shape))[0]
    basis, half = step * turn @ np.linalg.inv(dual), int(reach / step)
    t = basis @ (np.indices([2 * half + 1] * dimensions).reshape(dimensions, -1) - half)
    t = t[:, np.linalg.norm(t, axis=0) <= reach]
    radius = np.linalg.norm(t, axis=0) / BEND + 1e-300
    stretch = np.sinh(radius) / radius
    volumes = abs(np.linalg.det(basis)) * np.cosh(radius) * stretch ** (dimensions - 1)
    return Rule(t * stretch, np.log(volumes))
