"""The best of many independent payoffs, without listing their combinations.

The largest is under x when each of them is, so its distribution is the product of theirs.
"""

from collections.abc import Sequence

import numpy as np

from gridbayes.belief import Array

BINS = 1024  # at first; enough for 0.001 sd where each bin keeps its own mean
PER_BIN = 2  # points of each payoff, which are enough to place the bins
IMPOSSIBLE = 1e-14  # a value with less chance than this need not be beaten
NODES, WEIGHTS = np.polynomial.legendre.leggauss(8)


def largest(payoffs: Sequence[tuple[Array, Array]], bins: int) -> tuple[Array, list[Array]]:
    """By how much it exceeds each payoff on average, and each point's chance of being it.

    Each payoff is its points' probabilities and values. Those that fall in one bin count as a tie.
    """
    edges = _edges(payoffs, bins)
    masses, sums = np.empty((2, len(payoffs), len(edges) + 1))
    places = [np.searchsorted(edges, x, side="right") for _, x in payoffs]
    for i, ((p, x), index) in enumerate(zip(payoffs, places, strict=True)):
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
    chances = [p * own[index] for (p, _), own, index in zip(payoffs, wins, places, strict=True)]
    return max(gain, 0) + means.max() - means, chances


def _edges(payoffs: Sequence[tuple[Array, Array]], bins: int) -> Array:
    """Values at which bins start: close together wherever points that might win are."""
    floor = max(x[p > IMPOSSIBLE].min() for p, x in payoffs)
    steps = (len(p) // (PER_BIN * bins) | 1 for p, _ in payoffs)  # odd, to cut across a lattice
    some = ((k * p[::k], x[::k]) for k, (p, x) in zip(steps, payoffs, strict=True))
    p, x = map(np.concatenate, zip(*some, strict=True))
    values, index = np.unique(np.maximum(x, floor), return_inverse=True)
    masses = np.bincount(index, p * (x >= floor))
    running = np.cumsum(np.sqrt(masses))
    starts = np.searchsorted(running, np.arange(bins) / bins * running[-1])
    alone = np.flatnonzero(masses > 1 / bins)  # a likely value has a bin to itself
    return np.asarray(
        values[np.unique(np.concatenate([starts, alone, alone + 1])).clip(max=len(values) - 1)]
    )
