"""Randomised quasi-Monte Carlo points: an extensible rank-1 lattice in the unit cube.

Point i of n is i × generator / n, modulo 1. No two points share any coordinate, and doubling n
keeps the points that it had. Each replicate permutes the axes and adds a random shift (a
Cranley-Patterson rotation), so the scatter between replicates measures the error.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gridbayes.belief import Array
from gridbayes.numerics.special import ndtri

REPLICATES = 4
MAX_DIMENSIONS = 6
KEPT = 2**13, 2**8  # the largest sets that are kept: of the first seed, and of the many others
GOLDEN = (5**0.5 - 1) / 2  # its multiples, modulo 1, are as evenly spread as any number's
GENERATORS = {  # from tools/find_lattices.py; good up to 2**20 points
    1: (1,),
    2: (1, 444633),
    3: (1, 29851, 301169),
    4: (1, 335465, 341231, 444133),
    5: (1, 99219, 274699, 285143, 400687),
    6: (1, 42375, 217449, 313937, 384237, 516981),
}
# From tools/find_wide_lattice.py, for more dimensions than those.
WIDE_GENERATOR = (
    1, 372269, 71581, 836173, 380293, 162359, 69493, 680545, 109369, 433047, 481829, 299907, 608495,
    290027, 730099, 1009307, 415581, 503851, 727215, 857149, 884083, 308687, 778293, 316303, 391511,
    194295, 945031, 549813, 542031, 720743, 145653, 789243, 746335, 784965, 257643, 315459, 869989,
    632099, 1019457, 840645, 500243, 84453, 923617, 224887, 939591, 573677, 633347, 224089, 680045,
    1021145, 997909, 815825, 445463, 201699, 81293, 463171, 750321, 636127, 339993, 155187, 83163,
    475041, 544519, 888051, 225365, 100533, 334633, 93053, 7355, 978771, 232149, 963219, 149543,
    783129, 842985, 925759, 106291, 230457, 319397, 649105, 150209, 482895, 461225, 420945, 769159,
    510025, 338525, 627907, 216201, 400625, 576409, 306545, 275463, 139429, 962353, 221513, 629351,
    531065, 595269, 788461, 94755, 833509, 607483, 31365, 127203, 892669, 96209, 7569, 1025113,
    431087, 72873, 714173, 387263, 435233, 101367, 48049, 867711, 761187, 496787, 786793, 374507,
    825897, 1015213, 402169, 859285, 83953, 727627, 31159,
)  # fmt: skip


def lattice_index(n: int, had: int) -> Array:
    index = np.arange(n)
    return index[index % (n // had) > 0] if had else index


def lattice(n: int, dimensions: int, seed: int = 0, had: int = 0) -> Array:
    """Points [dimension, replicate, i], less a smaller lattice's. Sizes are powers of two."""
    index = lattice_index(n, had)
    generators, offsets = _randomisations(dimensions, seed)
    points = (generators[:, :, None] * index & (n - 1)) / n + offsets[:, :, None]
    points -= points >= 1
    return np.asarray(points)


def normal_lattice(n: int, dimensions: int, seed: int = 0, had: int = 0) -> Array:
    """The same as standard normal points, which must not be changed: small sets are kept."""
    return (_kept if n <= KEPT[bool(seed)] else _normal)(n, dimensions, seed, had)


def _normal(n: int, dimensions: int, seed: int, had: int) -> Array:
    return np.asarray(ndtri(lattice(n, dimensions, seed, had)))


_kept = lru_cache(maxsize=128)(_normal)


@lru_cache(maxsize=1024)
def _randomisations(dimensions: int, seed: int) -> tuple[Array, Array]:
    """Generators and shifts [dimension, replicate]. Permuted axes keep their faults apart."""
    rng = np.random.default_rng(seed)
    offsets = rng.random((dimensions, REPLICATES))
    if dimensions == 1:  # fifths stay evenly spaced at every n, so replicates never agree by luck
        return np.ones((1, REPLICATES), np.int64), (offsets[:, :1] + np.arange(REPLICATES) / 5) % 1
    turned = [np.roll(GENERATORS[dimensions], replicate) for replicate in range(REPLICATES)]
    generators = np.array(turned, np.int64).T
    generators[1::2, REPLICATES // 2 :] *= -1
    return generators, offsets


def even_points(n: int, dimensions: int, seed: int = 0) -> Array:
    """Points [dimension, replicate, i] in any number of dimensions."""
    if dimensions <= MAX_DIMENSIONS:
        return lattice(n, dimensions, seed)
    replicates = (wide_lattice(np.arange(n), n, dimensions, [seed, i]) for i in range(REPLICATES))
    return np.stack(list(replicates), axis=1)


def wide_lattice(
    index: Array, n: int, dimensions: int, seed: list[int], axes: Sequence[int] = WIDE_GENERATOR
) -> Array:
    """Some points [dimension, i] of one replicate of n.

    Coordinates are folded by the tent transform, so point i + n/2 is the antithetic of point i.
    Past the generator's length the lattice starts again, with its points in another order, which
    is Latin supercube sampling.
    """
    rng, runs = np.random.default_rng(seed), []
    shifts = rng.random((dimensions, 1))
    for start in range(0, dimensions, len(axes)):
        generator = np.array(axes[: dimensions - start], np.int64)[:, None]
        runs.append(generator * (rng.permutation(index) if start else index) & (n - 1))
    points = np.concatenate(runs) / n + shifts
    return np.asarray(abs(2 * (points - (points >= 1)) - 1).clip(1e-15, 1 - 1e-15))


def latin_hypercube(n: int, dimensions: int, rng: np.random.Generator) -> Array:
    """Points [i, dimension], one in each of n equal slices of every axis."""
    slices = rng.permuted(np.tile(np.arange(n), (dimensions, 1)), axis=1).T
    return np.asarray(((slices + rng.random(dimensions)) / n).clip(1e-15, 1 - 1e-15))
