"""Systematic resampling: evenly spaced picks along the running total of some weights.

Each point is picked as often as its weight deserves, to within one pick. Sorting the points first
spreads the picks evenly over whatever they were sorted by.
"""

import numpy as np

from gridbayes.belief import Array
from gridbayes.numerics.special import ndtri


def systematic(weights: Array, n: int, offset: float = 0.5) -> Array:
    """The indices of n picks, in proportion to the flattened weights. `offset` is in [0, 1)."""
    return inverse_cdf(weights, (np.arange(n) + offset) / n)


def inverse_cdf(weights: Array, levels: Array) -> Array:
    """The index at which the flattened weights first reach each share of their total."""
    running = np.asarray(weights).cumsum()
    return np.asarray(running.searchsorted(levels * running[-1]))


def quantiles(p: Array, x: Array, levels: Array) -> Array:
    """Of values x with weights p."""
    order = np.argsort(x, axis=None)
    return np.asarray(x.ravel()[order[inverse_cdf(p.ravel()[order], levels)]])


def scores_between(weights: Array) -> Array:
    """The normal score of the running share at each boundary between two weights.

    Summing each tail from its own end keeps shares far below 1e-16.
    """
    below, above = np.cumsum(weights)[:-1], np.cumsum(weights[::-1])[-2::-1]
    return np.asarray(np.copysign(ndtri(np.minimum(below, above) / weights.sum()), below - above))


def thin(chances: Array, offset: float = 0.5) -> Array:
    """The indices of points kept with these chances, each 1 at most, and so never twice.

    Dividing the weight of a kept point by its chance leaves every expectation unbiased.
    """
    return np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + offset), prepend=0))


def inclusion_chances(sizes: Array, total: int) -> Array:
    """In proportion to the sizes but never above 1, and adding up to `total` if they can."""
    falling = np.sort(sizes)[::-1]
    if total >= np.count_nonzero(falling):
        return np.asarray(np.sign(sizes))
    # With the k largest taken for certain, the rest share what is left.
    rates = (total - np.arange(total)) / np.cumsum(falling[::-1])[::-1][:total]
    return np.asarray(np.minimum(sizes * rates[np.argmax(rates * falling[:total] <= 1)], 1))
