"""The best of many independent payoffs, without listing their combinations.

The largest is under x when each of them is, so its distribution is the product of theirs.
"""

from collections.abc import Sequence

import numpy as np

from gridbayes.belief import Array

BINS = 1024  # at first; enough for 0.001 sd where each bin keeps its own mean
IMPOSSIBLE = 1e-14  # a value with less chance than this need not be beaten
NODES, WEIGHTS = np.polynomial.legendre.leggauss(8)


def weigh(payoffs: Sequence[tuple[Array, Array]], bins: int = BINS) -> Array:
    """[action, figure]: expected payoff, expected regret and chance of being best.

    Each payoff is its points' probabilities and values. Those that fall in one bin count as a tie.
    """
    edges = _edges(payoffs, bins)
    masses, sums = np.empty((2, len(payoffs), len(edges) + 1))
    for i, (p, x) in enumerate(payoffs):
        index = np.searchsorted(edges, x, side="right")
        masses[i], sums[i] = (np.bincount(index, w, len(edges) + 1) for w in (p, p * x))
    through = np.cumsum(masses, axis=1)
    # Break ties by a uniform draw t, and integrate the chance that all the others fall below it.
    wins = np.zeros(masses.shape)
    for node, weight in zip(NODES, WEIGHTS, strict=True):
        under = np.maximum(through - masses * (1 - node) / 2, 1e-300)
        wins += weight * under.prod(axis=0) / under
    wins *= np.diff(through.prod(axis=0), prepend=0) / ((wins * masses).sum(axis=0) + 1e-300)
    means = sums.sum(axis=1)
    gain = (wins * (sums - masses * means.max())).sum()
    regrets = max(gain, 0) + means.max() - means
    return np.column_stack([means, regrets, (wins * masses).sum(axis=1)])


def _edges(payoffs: Sequence[tuple[Array, Array]], bins: int) -> Array:
    """Values at which bins start: close together wherever points that might win are."""
    floor = max(x[p > IMPOSSIBLE].min() for p, x in payoffs)
    p, x = map(np.concatenate, zip(*payoffs, strict=True))
    values, index = np.unique(np.maximum(x, floor), return_inverse=True)
    masses = np.bincount(index, p * (x >= floor))
    running = np.cumsum(np.sqrt(masses))
    starts = np.searchsorted(running, np.arange(bins) / bins * running[-1])
    alone = np.flatnonzero(masses > 1 / bins)  # a likely value has a bin to itself
    return np.asarray(
        values[np.unique(np.concatenate([starts, alone, alone + 1])).clip(max=len(values) - 1)]
    )
