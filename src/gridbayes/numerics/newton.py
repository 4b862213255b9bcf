"""Newton's method for maxima, from many starts at once, on finite differences about one sd wide.

Each start carries a basis `[dimension, direction]` whose columns are its current idea of one sd.
A step measures the gradient and the Hessian in that basis, rescales the basis so that the Hessian
becomes minus the identity, and searches along Newton's step. Differences that wide see the shape
that matters to an integral, and pass over kinks. With fewer directions than dimensions, the search
stays in their span.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from gridbayes.belief import Array

STRIDES = np.array([1 / 64, 1 / 8, 1 / 2, 1, 2, 6, 40])  # multiples of Newton's step to try
FLAT, SHARP = 0.01, 1e8  # limits on a curvature: a step widens a basis at most tenfold
WALL = 8.0  # the fall assumed at an impossible probe, which narrows the basis fourfold
RESOLVED = 1e-5  # times its root: the least step in sds that a huge log density can show
LAST_STEP = 5  # tolerances: where the curvature is steady, the next step would gain far less
STALLS = 5  # steps without a gain, after which a start on a kink or a cliff is left there
CRAWL = 0.01  # of the way up to a floor: at this pace, a climb would end long before reaching it
SETTLED = 0.5  # a gain so small that a start is near the top of its hill, for others to merge into
WAY = np.array([1 / 64, 1 / 8, 1 / 3, 2 / 3])  # where the line from one start to another is tested


class Maxima(NamedTuple):
    u: Array  # [start, dimension]
    height: Array
    basis: Array  # [start, dimension, direction]: steps of one sd
    converged: Array

    def take(self, index: Any) -> "Maxima":
        return Maxima(*(field[index] for field in self))


def climb(
    f: Callable[[Array], Array],
    u: Array,
    basis: Array,
    steps: int | Array = 80,
    tolerance: float = 0.01,
    merge: bool = False,
    height: Array | None = None,
    floor: float = -np.inf,
) -> Maxima:
    """Climb f, a function of u[point, dimension], until a step gains less than the tolerance.

    Each start may have its own most `steps`. One that only crawls far under a `floor` is left.
    With `merge`, a start is dropped, and its height becomes −∞, once it is on the hill of one that
    has settled: the line between them rises all the way. `height` spares a call, if f(u) is known.
    """
    u, basis, height = u.copy(), basis.copy(), f(u) if height is None else height.copy()
    converged, (d, k) = np.full(len(u), not basis.shape[2]), basis.shape[1:]
    active, stalls = np.flatnonzero(np.isfinite(height) & ~converged), np.zeros(len(u), int)
    settled, left = converged.copy(), steps + stalls
    while n := len(active):
        here, level, frame = u[active, None], height[active, None], basis[active]
        width = np.maximum(1, RESOLVED * np.sqrt(abs(level)))
        probes = here + width[..., None] * (_stencil(k)[0] @ frame.mT)
        probed = f(probes.reshape(-1, d)).reshape(n, -1)
        rise = (probed - level) / (width * width)
        rise = np.where(np.isfinite(rise), rise, -WALL).clip(-1e12, 1e12)
        slope = (rise[:, :k] - rise[:, k : 2 * k]) * width / 2
        bends = (rise @ _stencil(k)[1]).reshape(-1, k, k)
        curvature, directions = (
            np.linalg.eigh(bends) if k > 1 else (bends[:, 0], np.ones((n, 1, 1)))
        )
        curvature = abs(curvature).clip(FLAT, SHARP)  # so a saddle, too, is left uphill
        directions /= np.sqrt(curvature)[:, None]
        basis[active] = frame = frame @ directions
        trials = here + STRIDES[:, None] * (slope[:, None] @ directions @ frame.mT)
        tried = f(trials.reshape(-1, d)).reshape(n, -1)
        # Stop at the first dip: beyond it lies another hill, which is another start's to climb.
        tried[:, 1:][np.maximum.accumulate(tried[:, 1:] < tried[:, :-1] - 1, axis=1)] = -np.inf
        heights = np.concatenate([level, tried, probed], axis=1)
        best = np.arange(n), heights.argmax(axis=1)
        u[active] = np.concatenate([here, trials, probes], axis=1)[best]
        height[active] = reached = heights[best]
        gain = reached - level[:, 0]
        quadratic = abs(np.log2(curvature)).max(axis=1) < 1
        converged[active] = done = quadratic & (gain < LAST_STEP * tolerance)
        if done.all():
            break
        slight = gain < np.maximum(tolerance, CRAWL * (floor - reached))
        stalls[active] = stalled = slight * (stalls[active] + (curvature > FLAT).all(axis=1))
        settled[active] = gain < SETTLED
        left -= 1
        going = ~done & (stalled < STALLS) & (left[active] > 0)
        active = active[going & (abs(frame).max(axis=(1, 2)) < 1e100)]
        if merge and len(active) and settled.any():
            met = _on_known_hill(f, u, height, basis, active, np.flatnonzero(settled))
            height[active[met]] = -np.inf
            active = active[~met]
    return Maxima(u, height, basis, converged)


def inverse(basis: Array) -> Array:
    """Of square bases [..., dimension, direction], whose rows may differ hugely in size."""
    scale = abs(basis).max(axis=-1, keepdims=True) + 1e-300
    try:
        return np.asarray(np.linalg.inv(basis / scale) / scale.mT)
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.pinv(basis / scale, rcond=1e-16) / scale.mT)


def _on_known_hill(
    f: Callable[[Array], Array], u: Array, height: Array, basis: Array, active: Array, tops: Array
) -> Array:
    """For each active start, whether it is on that of the nearest of the tops that is higher."""
    here, level = u[active, None], height[active, None]
    ways = u[tops] - here
    distances = (np.square(ways) / np.square(basis[active]).sum(axis=2)[:, None]).sum(axis=2)
    nearest = np.where(height[tops] > level, distances, np.inf).argmin(axis=1)
    return rises_to(f, u[active], height[active], u[tops[nearest]], height[tops[nearest]])


def rises_to(
    f: Callable[[Array], Array], u: Array, height: Array, top: Array, top_height: Array
) -> Array:
    """The hill-valley test: whether the line from each point to its top rises all the way."""
    lines = u[:, None] + WAY[:, None] * (top - u)[:, None]
    between = f(lines.reshape(-1, u.shape[1])).reshape(len(u), -1)
    heights = np.column_stack([height, between, top_height + np.zeros(len(u))])
    return np.asarray((heights[:, 1:] > heights[:, :-1]).all(axis=1))


@cache
def _stencil(k: int) -> tuple[Array, Array]:
    """Points around the origin, and the matrix that turns rises there into minus the Hessian."""
    axes = np.eye(k)
    pairs = np.array([axes[i] + axes[j] for i, j in combinations(range(k), 2)]).reshape(-1, k)
    points = np.concatenate([axes, -axes, pairs, -pairs])
    return points, -2 * np.linalg.pinv(np.einsum("pi,pj->pij", points, points).reshape(-1, k * k)).T
