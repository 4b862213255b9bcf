"""Places to start a search for modes: from the prior, from the data, and at many scales.

Guesses are `u[guess, dimension]`. They are random, but always from the same seed.
"""

from functools import lru_cache

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.inference.density import Density

RANKED = 128  # of the best guesses are ranked by how isolated they are
ELITE = 32  # guesses from which each generation of differential evolution is bred
PATIENCE = 8  # generations without progress, after which the data count as impossible
PROGRESS = 0.99  # of the best shortfall so far, which a generation must beat
LOG_SPREAD = 4.0  # of guesses that ignore the prior, on a log or logit scale: e±8 is 3e-4 to 3e3
MAGNITUDES = -3, 4  # their powers of ten on any other scale
LOG_STEP, STEP = 0.1, 0.01  # first steps: on such a scale, and as a share of any other guess


def guesses(density: Density, n: int) -> tuple[Array, Array]:
    """The points, and for each of their coordinates a first step, which errs on the short side."""
    block = density.block
    seen = [o.x[:: 1 + len(o.x) // 100] for o in block.observations[:20]]
    outcomes = np.concatenate(seen) if any(map(len, seen)) else np.zeros(1)
    sizes = np.concatenate([abs(outcomes), np.full(len(outcomes), outcomes.std())])
    u, steps = np.empty((2, density.dimensions, n))
    for i, (sides, (centre, scale)) in enumerate(zip(density.sides, density.typical, strict=True)):
        normal, magnitude, pick, source = _variates(n, i)
        pool, bounds = (sizes, (0.0, np.inf)) if sides == 1 else (outcomes, density.ranges[i])
        data = Transform(*bounds).unconstrain(pool[(pick * len(pool)).astype(int)])
        u[i] = np.where((source == 1) & np.isfinite(data), data, centre + scale * normal)
        np.copyto(u[i], normal * (LOG_SPREAD if sides else magnitude), where=source == 0)
        steps[i] = LOG_STEP if sides else STEP * (abs(u[i]) + min(scale, 1))
    return u.T, steps.T


@lru_cache(maxsize=64)
def _variates(n: int, seed: int) -> tuple[Array, ...]:
    """A quarter of the guesses have any magnitude, a quarter are data, half follow the prior."""
    rng = np.random.default_rng(seed)
    normal, magnitude = rng.standard_normal(n), 10 ** rng.uniform(*MAGNITUDES, n)
    return normal, magnitude, rng.random(n), rng.integers(4, size=n)


def most_promising(u: Array, heights: Array) -> Array:
    """An order for the guesses: the best, then by turns an isolated one and any other.

    An isolated guess is a good one far from any better, and so perhaps on a hill of its own.
    """
    best = np.argsort(-heights)[:RANKED]
    ranks = np.array([np.searchsorted(np.sort(column), column[best]) for column in u.T], "f4").T
    squares = np.square(ranks).sum(axis=1)
    distances = squares[:, None] + squares - 2 * ranks @ ranks.T
    apart = distances.min(axis=1, where=np.tri(len(best), k=-1, dtype=bool), initial=np.inf)
    turns = 2.0 * np.arange(len(u)) + 0.5
    isolated = best[np.argsort(-apart, kind="stable")]
    turns[isolated] = np.minimum(turns[isolated], np.arange(len(best)))
    return np.argsort(turns, kind="stable")


def made_possible(density: Density, u: Array) -> Array:
    """Move the guesses towards where the data are possible, by differential evolution."""
    rng, record, idle = np.random.default_rng(0), -np.inf, 0
    while density.block.slack and idle < PATIENCE:
        shortfall = density.shortfall(u)
        # Guesses taken from the data repeat, and an elite of equals could breed nothing new.
        elite = u[np.unique(-shortfall.astype("f4"), return_index=True)[1][:ELITE]]
        if shortfall.max() == 0:
            break
        idle += 1
        if shortfall.max() > PROGRESS * record:
            record, idle = shortfall.max(), 0
        a, b, c = (elite[rng.integers(len(elite), size=len(u))] for _ in range(3))
        u = a + (b - c) * rng.exponential(size=(len(u), 1))
        u[: len(elite)] = elite
    return u
