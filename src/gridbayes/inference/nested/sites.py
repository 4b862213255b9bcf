"""Where each label's search for its nodes starts.

A site is a Normal that is like the label's likelihood, held as its natural parameters
[q + 1, q, label, N]: the precision matrix, and then the precision times the mean. Times the prior
it gives a placement at any θ. Sites hardly change with the parameters that only the prior has, and
slowly with the others, so a quadratic in those serves. The search then mostly ends at once.
"""

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.placement import Placement
from gridbayes.numerics import batched
from gridbayes.numerics.polynomials import monomials, total_degree

BEYOND = 2.0  # times the reach of the fitted points, past which sites stay as they are


class Sites:
    def __init__(self, point: Point, found: Placement, prior: Placement) -> None:
        """From the placements at some typical θ, and the prior's. `point` has what rows use."""
        x = np.reshape([*point.values()], (len(point), prior.centre.shape[-1]))
        quadratic = total_degree(len(x), 2)
        self._powers = quadratic if len(quadratic) <= x.shape[1] else total_degree(len(x), 1)
        self._names, self._middle = list(point), x.mean(axis=1, keepdims=True)
        self._unit = abs(x - self._middle).max(axis=1, keepdims=True) + 1e-300
        found = found.triangular(list(range(len(found.centre))))
        natural = np.nan_to_num(_natural(found) - _natural(prior), posinf=0, neginf=0)
        self._coefficients = natural @ np.linalg.pinv(self._terms(point, x.shape[1]), rcond=1e-6)

    def _terms(self, point: Point, n: int) -> Array:
        x = np.reshape([point[name] for name in self._names], (len(self._names), n))
        return monomials(((x - self._middle) / self._unit).clip(-BEYOND, BEYOND), self._powers)

    def at(self, point: Point, n: int, labels: Array) -> Array:
        return np.asarray(self._coefficients[:, :, labels] @ self._terms(point, n))


def times_prior(sites: Array, prior: Placement) -> tuple[Placement, Array]:
    """The placement and its log volume. It is never wider than the prior."""
    (centre, root), precision = prior, sites[:-1]
    whitened = np.einsum("ki...,kl...,lj...->ij...", root, precision, root)
    lower = batched.cholesky(_identity(prior) + whitened, floor=1.0)
    pull = sites[-1] - np.einsum("ij...,j...->i...", precision, centre)
    step = batched.solve_lower(lower, np.einsum("ki...,k...->i...", root, pull))
    basis = batched.solve_lower(lower[:, :, None], root.swapaxes(0, 1)).swapaxes(0, 1)
    log_volume = prior.log_volume - batched.log_determinant(lower)
    return Placement(centre + (basis * step).sum(axis=1), basis), log_volume


def _natural(normal: Placement) -> Array:
    """Of a triangular one."""
    root = batched.solve_lower(normal.basis[:, :, None], _identity(normal))
    precision = np.einsum("ki...,kj...->ij...", root, root)
    return np.array([*precision, np.einsum("ij...,j...->i...", precision, normal.centre)])


def _identity(like: Placement) -> Array:
    return np.eye(len(like.centre))[..., None, None]
