"""Where each label's search for its nodes starts.

A site is a Normal that is like the label's likelihood, held as its natural parameters
[q + 1, q, label, N]: the precision matrix, and then the precision times the mean. Times the prior
it gives a placement at any θ. Sites change slowly with θ, so a linear fit serves near the mode, and
the search mostly ends at its first step.
"""

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.placement import Placement
from gridbayes.numerics import batched

BEYOND = 2.0  # times the reach of the fitted points, past which sites stay as they are


class Sites:
    def __init__(self, point: Point, found: Placement, prior: Array) -> None:
        """From placements at some typical θ, and the prior's [centre or scale, q, label, N]."""
        x = np.reshape([*point.values()], (len(point), prior.shape[-1]))
        self._names, self._middle = list(point), x.mean(axis=1, keepdims=True)
        self._unit = abs(x - self._middle).max(axis=1, keepdims=True) + 1e-300
        lower, identity = found.triangular(list(range(len(found.centre)))).basis, _identity(prior)
        root = batched.solve_lower(lower[:, :, None], identity)
        precision = np.einsum("ki...,kj...->ij...", root, root)
        pull = np.einsum("ij...,j...->i...", precision, found.centre) - prior[0] / prior[1] ** 2
        natural = np.nan_to_num([*(precision - identity / prior[1] ** 2), pull], posinf=0, neginf=0)
        self._coefficients = natural @ np.linalg.pinv(self._terms(point, x.shape[1]), rcond=1e-6)

    def _terms(self, point: Point, n: int) -> Array:
        x = np.reshape([point[name] for name in self._names], (len(self._names), n))
        return np.vstack([np.ones(n), ((x - self._middle) / self._unit).clip(-BEYOND, BEYOND)])

    def at(self, point: Point, n: int, labels: Array) -> Array:
        return np.asarray(self._coefficients[:, :, labels] @ self._terms(point, n))


def times_prior(sites: Array, prior: Array) -> tuple[Placement, Array]:
    """The placement and its log volume. It is never wider than the prior."""
    (centre, scale), precision, identity = prior, sites[:-1], _identity(prior)
    lower = batched.cholesky(identity + precision * scale * scale[:, None], floor=1.0)
    slope = scale * (sites[-1] - np.einsum("ij...,j...->i...", precision, centre))
    basis = batched.solve_lower(lower[:, :, None], identity * scale).swapaxes(0, 1)
    centre = centre + (basis * batched.solve_lower(lower, slope)).sum(axis=1)
    return Placement(centre, basis), np.log(scale).sum(axis=0) - batched.log_determinant(lower)


def _identity(prior: Array) -> Array:
    return np.eye(prior.shape[1])[..., None, None]
