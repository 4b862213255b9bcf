"""A bet on a second globe, and two ways to settle it. The page quotes these functions."""

from functools import cache

import numpy as np

from gridbayes.belief import Array, Belief

from ..globe.model import GRID, UNIFORM, count, toss, update

TRUTH = 0.71
# A seed whose tosses open with three water, and reach 6 water and 3 land as in the last lesson.
TOSSES = toss(TRUTH, 100, seed=20260735)
PRIZE = 100


@cache
def posterior_after(tosses: int) -> Belief:
    return update(UNIFORM, *count(TOSSES[:tosses]))


def expected_miss(d: float, posterior: Belief) -> float:
    """The miss under each candidate, weighted by that candidate's probability."""
    p = posterior.values
    return float(np.sum(abs(d - p) * posterior.p))


def walk(posterior: Belief, u: Array) -> Array:
    """For each u, the place in the grid of the first candidate whose running total reaches it."""
    running_total = np.cumsum(posterior.p)
    return np.searchsorted(running_total, u)


def tally(places: Array) -> Array:
    """How many draws fell on each candidate."""
    return np.bincount(places, minlength=len(GRID))


def running_median(places: Array) -> Array:
    """The median of the first draw, of the first two, and so on."""
    low, high = places.min(), places.max()
    at_most = np.cumsum(places[:, None] <= np.arange(low, high + 1), axis=0)
    return np.asarray(GRID[low + np.argmax(2 * at_most >= at_most[:, -1:], axis=1)])
