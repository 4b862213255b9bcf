"""Straightening a curved ridge or a funnel.

One parameter is taken as the spine. At each of its values the others have a best position and a
spread; measured from that position in units of that spread, they are close to standard normal.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridbayes.belief import Array
from gridbayes.engine.newton import climb
from gridbayes.engine.patch import FLARE, Patch, triangular

MAX_NODES = 400
TOLERANCE = 0.04  # in sds: how far the ridge may stray from a straight line between nodes


@dataclass(frozen=True, eq=False)
class Spine:
    index: int
    nodes: Array  # increasing values of the spine's coordinate
    centres: Array  # [node, other]
    factors: Array  # [node, other, other]: Cholesky factors of the others' covariance

    def _at(self, t: Array) -> tuple[Array, Array]:
        i = np.clip(np.searchsorted(self.nodes, t) - 1, 0, len(self.nodes) - 2)
        along = ((t - self.nodes[i]) / np.diff(self.nodes)[i])[:, None]
        centres = self.centres[i] + along * np.diff(self.centres, axis=0)[i]
        factors = np.diff(self.factors, axis=0)[i]
        factors *= np.clip(along, 0, 1)[:, None]
        factors += self.factors[i]
        return centres, factors

    def bend(self, v: Array) -> tuple[Array, Array]:
        """Straight coordinates v[point, dimension], the spine first, as u; and the log Jacobian."""
        centres, factors = self._at(v[:, 0])
        others = centres + np.einsum("nij,nj->ni", factors, v[:, 1:])
        return np.insert(others, self.index, v[:, 0], axis=1), _log_determinant(factors)

    def straighten(self, u: Array) -> tuple[Array, Array]:
        centres, factors = self._at(u[:, self.index])
        others = np.linalg.solve(factors, (np.delete(u, self.index, axis=1) - centres)[..., None])
        return np.column_stack([u[:, self.index], others[..., 0]]), _log_determinant(factors)

    def carry(self, patch: Patch) -> Patch:
        """The patch in straight coordinates."""
        centre = self.straighten(patch.centre[None])[0][0]
        widths = np.full(len(centre), max(1.0, np.linalg.norm(centre[1:]) / 4))
        widths[0] = np.linalg.norm(patch.basis[self.index])
        return Patch(centre, np.diag(widths), patch.share, (FLARE, FLARE))


def _log_determinant(factors: Array) -> Array:
    return np.asarray(np.log(np.einsum("nii->ni", factors)).sum(axis=1))


def find_spine(
    f: Callable[[Array], Array], u: Array, weight: Array, landmarks: list[Patch], rough: int | None
) -> Spine | None:
    """The spine that best describes weighted points u[point, dimension], if any beats an ellipse.

    A `rough` coordinate has a head start: the lattice is at its best on jumps across a spine.
    """
    best, most = None, 0.02
    deviations = (u - weight @ u) * np.sqrt(weight)[:, None]
    for index in range(u.shape[1]):
        spine = _trace(f, index, u, weight, landmarks)
        if spine is None:
            continue
        v, log_jacobian = spine.straighten(u)
        order = [index, *np.delete(np.arange(u.shape[1]), index)]
        q, r = np.linalg.qr(deviations[:, order])
        plain = _log_score(q[:, 1:] / np.sqrt(weight)[:, None]) - np.log(abs(np.diag(r)[1:])).sum()
        gain = weight @ (_log_score(v[:, 1:]) - log_jacobian - plain)
        gain += 0.1 * (index == rough)
        astray = weight[np.square(v[:, 1:]).sum(axis=1) > 100].sum()  # as on the far side of a ring
        if gain > most and astray < 0.02:
            best, most = spine, gain
    return best


def _log_score(z: Array) -> Array:
    """The log density of a standard Student t, which forgives a few outliers."""
    return np.asarray(-(10 + z.shape[1]) / 2 * np.log1p(np.square(z).sum(axis=1) / 10))


def _trace(
    f: Callable[[Array], Array], index: int, u: Array, weight: Array, landmarks: list[Patch]
) -> Spine | None:
    """Climb to the ridge from some of the points, then from between nodes wherever it bends."""
    order = np.argsort(u[:, index])
    picks = order[np.unique(np.searchsorted(np.cumsum(weight[order]), np.linspace(1e-3, 0.999, 9)))]
    starts = np.concatenate([u[picks], [patch.centre for patch in landmarks]])
    nearest = np.argmax([patch.log_density(starts.T) for patch in landmarks], axis=0)
    bases = np.array([landmarks[k].split(index)[1] for k in nearest])
    found: list[Array] = []
    spine = None
    for _ in range(10):
        peaks = climb(f, starts, bases, steps=30, tolerance=1e-4)
        factors = triangular(np.delete(peaks.basis, index, axis=1))
        mass = peaks.height + _log_determinant(factors)
        new = [peaks.u[:, index], np.delete(peaks.u, index, axis=1), factors, mass]
        bent = np.isfinite(mass)
        if spine:
            stray = abs(spine.straighten(peaks.u)[0][:, 1:]).max(axis=1)
            warp = np.linalg.solve(spine._at(new[0])[1], factors) - np.eye(factors.shape[1])
            rare = np.exp(np.clip((found[3].max() - mass) / 8, 0, 5))  # thin parts may be rougher
            bent &= np.maximum(stray, abs(warp).max(axis=(1, 2))) > TOLERANCE * rare
            bent &= mass > found[3].max() - 40
        kept = [field[np.isfinite(mass)] for field in new]
        found = [np.concatenate(pair) for pair in zip(found, kept, strict=True)] if found else kept
        order = np.lexsort((-found[3], found[0]))
        found = [field[order[np.unique(found[0][order], return_index=True)[1]]] for field in found]
        if len(found[0]) < 2:
            return None
        spine = Spine(index, *found[:3])
        flagged = np.isin(spine.nodes, new[0][bent])
        middles = ((spine.nodes[1:] + spine.nodes[:-1]) / 2)[flagged[1:] | flagged[:-1]]
        if not len(middles) or len(spine.nodes) + len(middles) > MAX_NODES:
            break
        centres, factors = spine._at(middles)
        starts, bases = (
            np.insert(centres, index, middles, axis=1),
            np.insert(factors, index, 0, axis=1),
        )
    return spine
