"""Moving and adding patches until they fit the shape that a grid has revealed."""

import numpy as np

from gridbayes.belief import Array
from gridbayes.engine.density import log_sum
from gridbayes.engine.grid import Grid
from gridbayes.engine.patch import Patch

SAMPLE = 6000
ROUNDS = 12
LEFT = 1e-4


def importance(grid: Grid, powers: dict[str, int]) -> Array:
    """Each point's part in the figures: its weight, and more if it lies far out."""
    log_weight = log_sum(grid.log_weight.reshape(grid.points, -1), axis=1)
    weight = np.exp(log_weight - log_weight.max())
    weight /= weight.sum()
    parts = []
    for name, power in powers.items():
        x = grid.cells.values[name].reshape(grid.points, -1)[:, 0]
        part = weight * np.where(weight > 0, abs(x - x[weight.argmax()]), 0) ** power
        parts.append(part / part.sum() if 0 < part.sum() < np.inf else weight)
    return np.asarray((weight + np.mean(parts, axis=0)) / 2)


def efficiency(weight: Array, dimensions: int) -> float:
    """The effective share of the points, relative to what a perfectly fitting patch gives."""
    return float(1 / np.square(weight).sum() / len(weight) / 0.7**dimensions)


def thinned(grid: Grid, weight: Array) -> tuple[Array, Array]:
    """A few thousand points [dimension, i] with weights, that stand for the whole grid."""
    enough = 10 * grid.density.dimensions  # a few huge weights say where to go, but not the shape
    weight = np.minimum(weight, np.partition(weight, -enough)[-enough] or weight[weight > 0].min())
    weight /= weight.sum()
    # Keep points with a chance in proportion to their weight, and all the heavy ones.
    kept = np.flatnonzero(np.diff(np.floor(np.cumsum(np.minimum(weight * SAMPLE, 1)) + 0.5), prepend=0))
    weight = np.maximum(weight[kept], 1 / SAMPLE)
    return grid.u.reshape(len(grid.u), -1)[:, kept], weight / weight.sum()


def refit(grid: Grid, importance: Array, patches: list[Patch], extra: int) -> list[Patch]:
    """Fit a mixture of Gaussians to the weighted points, with new parts where weights are largest."""
    everywhere = grid.u.reshape(len(grid.u), -1), importance
    patches = [*patches, *_seeds(*everywhere, patches, extra)]
    u, weight = thinned(grid, importance)
    masses = np.full(len(patches), 1 / len(patches))
    for _ in range(ROUNDS if len(patches) > 1 else 3):
        steps = [patch.whiten(u) for patch in patches]
        distance = np.array([np.einsum("ij,ij->j", z, z) for z in steps])
        logs = (np.log(masses) - [patch.log_volume for patch in patches])[:, None] - distance / 2
        claims = np.exp(logs - log_sum(logs, axis=0)) * weight
        alive = np.flatnonzero(claims.sum(axis=1) > 1 / SAMPLE)
        patches = [_fitted(patches[k], steps[k], claims[k]) for k in alive]
        masses = claims[alive].sum(axis=1)
    return _flared(patches, *everywhere)


def _flared(patches: list[Patch], u: Array, weight: Array) -> list[Patch]:
    """Flare each patch until nearly all the weight that is nearest to it lies well inside it."""
    u, weight = u[:, weight > LEFT / len(weight)], weight[weight > LEFT / len(weight)]
    distance = np.array([np.square(patch.whiten(u)).sum(axis=0) for patch in patches])
    nearest, flared = distance.argmin(axis=0), []
    for k, patch in enumerate(patches):
        mine = np.flatnonzero(nearest == k)
        inward = mine[np.argsort(-distance[k, mine])]
        inside = inward[np.cumsum(weight[inward]) > LEFT]
        flared.append(patch.reaching(distance[k, inside[0]] if len(inside) else 0.0))
    return flared


def _fitted(patch: Patch, z: Array, weight: Array) -> Patch:
    mass = weight.sum()
    weight = weight / mass
    mean = z @ weight
    z = z - mean[:, None]
    covariance = (z * weight) @ z.T
    trust = 1 / (1 + len(z) * np.square(weight).sum() / 2)  # few points keep some of the old shape
    sizes, directions = np.linalg.eigh(trust * covariance + (1 - trust) * np.eye(len(z)))
    basis = patch.basis @ (directions * np.sqrt(np.maximum(sizes, 1e-4)))
    return Patch(patch.centre + patch.basis @ mean, basis, float(mass**0.7))


def _seeds(u: Array, weight: Array, patches: list[Patch], count: int) -> list[Patch]:
    """Small patches at points that carry too much weight, each shaped like its nearest."""
    excess = np.cumsum(np.square(weight))
    picks = np.unique(np.searchsorted(excess, (np.arange(count) + 0.5) / max(count, 1) * excess[-1]))
    nearest = np.argmax([patch.log_density(u[:, picks]) for patch in patches], axis=0)
    return [Patch(u[:, i], 0.6 * patches[k].basis) for i, k in zip(picks, nearest, strict=True)]
