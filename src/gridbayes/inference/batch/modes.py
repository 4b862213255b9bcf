"""Each label's mode, and whether it may have another. Arrays are [label, parameter, ...]."""

from itertools import product

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.nested.quadrature import Given, Labels
from gridbayes.numerics import newton
from gridbayes.numerics.newton import Maxima

SAME = 3  # sds from a mode, within which a search has found it again
NEAR_STEPS, FAR_STEPS = 25, 150  # of a search from a mode, and of one that may follow a long ridge
DISTANCES = 4 * 1.3 ** np.arange(28)  # sds from a mode, at which rays are scanned
FEW = 8  # labels, which are quicker to carry along than to drop
HILLS = 3  # the highest on those rays, that are climbed


def climb(given: Given, start: Array, basis: Array, steps: int = FAR_STEPS) -> Maxima:
    """From start[label, parameter], which is NaN for a label that is to be left alone."""
    count, q = start.shape
    density, among = given, np.arange(count)

    def heights(points: Array) -> Array:
        """Each point carries its start's number as one more coordinate, which cannot move."""
        nonlocal density, among
        each = np.count_nonzero(points[:, q] == points[0, q])
        active = points[::each, q].astype(int)
        if len(active) < len(among) / 4 > FEW:  # those that have arrived are dropped
            density, among = Labels(given.of.effects, given.of.labels[active]).given({}, 1), active
        u, places = np.zeros((q, each, len(among), 1)), np.searchsorted(among, active)
        u[:, :, places, 0] = points[:, :q].reshape(-1, each, q).T
        return np.asarray(density(u)[:, places, 0].T.ravel())

    numbered = np.column_stack([start, np.arange(count)])
    top = newton.climb(heights, numbered, np.pad(basis, ((0, 0), (0, 1), (0, 0))), steps)
    return Maxima(top.u[:, :q], top.height, top.basis[:, :q], top.converged)


def log_mass(modes: Maxima) -> Array:
    return np.asarray(modes.height + np.linalg.slogdet(modes.basis)[1])


def sds(modes: Maxima) -> Array:
    return np.asarray(np.linalg.norm(modes.basis, axis=2))


def has_rival(given: Given, modes: Maxima, starts: Array) -> Array:
    """Whether any of starts[start, label, parameter] leads somewhere else.

    However slight another mode is, it is a sign that more may hide.
    """
    which, labels = np.nonzero(np.isfinite(starts).all(axis=2))
    if not len(labels):
        return np.zeros(len(modes.u), bool)
    own, each = modes.take(labels), Labels(given.of.effects, given.of.labels[labels])
    found = climb(each.given({}, 1), starts[which, labels], own.basis)
    squares = np.square(newton.inverse(own.basis) @ (found.u - own.u)[..., None]).sum(axis=(1, 2))
    return np.bincount(labels, squares > SAME**2, len(modes.u)) > 0


def corners(given: Given) -> Array:
    """Starts one sd to either side of the centre of every prior."""
    centre, scale = (x[..., 0].T for x in (given.prior.centre, given.prior.scales))
    signs = np.array(list(product([-1, 1], repeat=len(centre.T))))
    return np.asarray(centre + scale * signs[:, None])


def hills(given: Given, modes: Maxima) -> Array:
    """Starts at the highest points where the density rises again, along rays from the mode."""
    count, q = modes.u.shape
    rays = np.array([ray for ray in product([-1, 0, 1], repeat=q) if any(ray)]).T
    steps = (modes.basis @ (rays / np.linalg.norm(rays, axis=0))).transpose(1, 2, 0)
    u = modes.u.T[:, None, None] + steps[:, None] * DISTANCES[:, None, None]
    heights = np.array([given(ring[..., None])[..., 0] for ring in u.swapaxes(0, 1)])
    tops = (heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])
    heights = np.where(tops, heights[1:-1], -np.inf).reshape(-1, count)
    best = np.argsort(-heights, axis=0)[:HILLS], np.arange(count)
    starts = np.where(heights[best] > -np.inf, u[:, 1:-1].reshape(q, -1, count)[:, *best], np.nan)
    return np.moveaxis(starts, 0, -1)
