"""A point's mirror images, in which parameters of the same range trade places or change sign.

They find the other labellings of a mixture, and the other roots of an even function.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, islice, product

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.properties import Range
from gridbayes.inference.density import Density
from gridbayes.inference.importance.proposal import Component
from gridbayes.model.parameter import Parameter

MAX_IMAGES = 300  # about, of each kind; six parameters have fewer
ALIKE = 4.5  # in log units: a mirror image this near in height is the same fit relabelled


@lru_cache(maxsize=64)
def symmetries(ranges: tuple[Range, ...]) -> tuple[Array, Array]:
    """The order and the signs, each [image, dimension], that make a point's mirror images.

    Those are swaps of parameters that share a range, with any p turned to 1 − p, and sign changes.
    """
    same, sides = tuple(range(len(ranges))), np.isfinite(ranges).sum(axis=1)
    pairs = [pair for pair in combinations(same, 2) if ranges[pair[0]] == ranges[pair[1]]]
    swaps = []
    for chosen in islice((c for k in range(4) for c in combinations(pairs, k)), 2 * MAX_IMAGES):
        partners = {i: j for pair in chosen for i, j in (pair, pair[::-1])}
        if len(partners) == 2 * len(chosen):
            swaps.append(tuple(partners.get(i, i) for i in same))

    def flips(of: int) -> Iterator[tuple[int, ...]]:
        own = np.flatnonzero(sides == of).tolist()
        sizes = [0, len(own), *range(1, len(own))] if own else [0]
        chosen = islice((c for k in sizes for c in combinations(own, k)), MAX_IMAGES // 4)
        return (tuple(-1 if i in flipped else 1 for i in same) for flipped in chosen)

    images = np.array([*product(swaps, flips(2)), *product([same], flips(0))])
    return images[:, 0], images[:, 1]


def swappable(density: Density, mode: Component) -> list[Parameter]:
    """Two parameters that trade places in a mirror image of the mode, as a mixture's means do."""
    order, signs = symmetries(density.ranges)
    u, d = mode.centre, density.dimensions
    alike = abs(density(u[order] * signs) - density(u[None])) < ALIKE
    moves = abs(u[order] - u) / mode.sds * alike[:, None]
    image, i = divmod(int(moves.argmax()), d)
    pair = sorted([i, order[image, i]]) if moves.max() > 1 else []
    return [density.block.continuous[j] for j in pair]
