"""Where to put each label's quadrature nodes: Newton's method, for every label and θ at once.

Differences are taken √3 sds to either side, which is the three-point Gauss-Hermite rule. So the
result matches the integrand's mean and spread rather than its peak, and passes over kinks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.numerics import batched
from gridbayes.numerics.differences import REACH, derivatives, stencil

MAX_STEPS = 40
UNDAMPED = 6  # steps after which changes of scale are halved, since they can swing to and fro
PATIENCE = 3  # steps of that, after which a search is left where it is
SETTLED = 0.4  # a last step under this many sds, or log ratios of scale, leaves a far smaller one
ROUGHLY = 1.2  # the same for a table, which is far less particular about its nodes
WIDENING = 5.0  # the most that a scale grows in one step
TRUSTED = 4.0  # sds: the longest step where the integrand is not concave
STEEPEST = 1e8  # of a fall to a probe, which may be infinite
SETBACK = 3.0  # a step that loses more log density than this has overshot


class Placement(NamedTuple):
    centre: Array  # [q, label, N]
    basis: Array  # [q, k, label, N]: k directions, each one sd long

    def at(self, z: Array) -> Array:
        """[q, node, label, N] from standard nodes z[k, node]."""
        steps = (self.basis[:, j, None] * z[j, :, None, None] for j in range(len(z)))
        return np.asarray(sum(steps, self.centre[:, None]))

    def triangular(self, order: list[int]) -> "Placement":
        """The same ellipsoids, such that direction j moves no effect before `order[j]`."""
        basis = self.basis[order]
        lower = batched.cholesky(np.einsum("ik...,jk...->ij...", basis, basis))
        return Placement(self.centre, lower[np.argsort(order)])


def on_axes(centre: Array, scale: Array) -> tuple[Placement, Array]:
    """An uncorrelated placement and its log volume."""
    basis = np.eye(len(centre))[..., None, None] * scale
    return Placement(centre.copy(), basis), np.log(scale).sum(axis=0)


def _narrowed(placement: Placement, log_volume: Array, widest: Array) -> tuple[Placement, Array]:
    if np.isinf(widest).all():
        return placement, log_volume
    excess = np.maximum(np.linalg.norm(placement.basis, axis=1) / widest[:, None, None], 1)
    narrower = Placement(placement.centre, placement.basis / excess[:, None])
    return narrower, log_volume - np.log(excess).sum(axis=0)


def _newton_step(slope: Array, precision: Array) -> tuple[Array, Array]:
    """The precision's Cholesky factor, and the step in its units.

    Where the integrand is not concave, the precision's eigenvalues are replaced by their sizes,
    and a long step is not trusted along a direction that had to be changed.
    """
    lower = batched.cholesky(precision, floor=WIDENING**-2)
    if (weak := (np.einsum("ii...->i...", lower) < 1.01 / WIDENING).any(axis=0)).any():
        bends, axes = np.linalg.eigh(np.moveaxis(precision[..., weak], -1, 0))
        sizes = np.maximum(abs(bends), WIDENING**-2)
        along = np.einsum("nij,in->nj", axes, slope[:, weak])
        limit = np.where(bends == sizes, np.inf, TRUSTED * np.sqrt(sizes))
        slope[:, weak] = np.einsum("nij,nj->in", axes, along.clip(-limit, limit))
        changed = np.einsum("nij,nj,nkj->ikn", axes, sizes, axes)
        lower[..., weak] = batched.cholesky(changed, floor=WIDENING**-2)
    return lower, batched.solve_lower(lower, slope)


def place(
    f: Callable[[Array, Array], Array],
    start: tuple[Placement, Array],
    widest: Array,
    settled: float = SETTLED,
) -> tuple[Placement, Array]:
    """The placement and its log volume [label, N], from a first guess at them.

    `f(u, points)` is the log integrand at u[q, node, label, i], for some of the N values of θ.
    No scale grows past `widest[q]`.
    """
    found, log_volume = _narrowed(*start, widest)
    q, active = len(found.centre), np.arange(found.centre.shape[-1])
    here, best, height = found, found.centre, np.full(log_volume.shape, -np.inf)
    volume, highest, grown, idle = log_volume, height, 0 * log_volume, 0 * log_volume
    for turn in range(MAX_STEPS):
        values = f(here.at(REACH * stencil(q)), active)
        overshot = values[0] < height - SETBACK
        rises = np.fmin(np.fmax(values[1:] - values[0], -STEEPEST), STEEPEST)
        lower, step = _newton_step(*derivatives(rises, q))
        if turn >= UNDAMPED:
            np.einsum("ii...->i...", lower)[...] **= 0.5
        basis = batched.solve_lower(lower[:, :, None], here.basis.swapaxes(0, 1)).swapaxes(0, 1)
        moved = Placement(here.centre + (basis * step).sum(axis=1), basis)
        (centre, basis), growth = _narrowed(moved, -batched.log_determinant(lower), widest)
        # One that neither climbs nor keeps widening or narrowing only swings to and fro.
        idle = (idle + ~overshot) * (values[0] < highest + settled) * (growth * grown < settled**2)
        moving = (abs(step).sum(axis=0) > settled) | (abs(growth) > settled)
        moving = overshot | moving & ((idle < PATIENCE) | (turn < UNDAMPED))
        highest, grown = np.fmax(highest, values[0]), growth
        if overshot.any():
            centre = np.where(overshot, best + (here.centre - best) / 4, centre)
            basis, growth = np.where(overshot, here.basis, basis), np.where(overshot, 0, growth)
        best, height = np.where(overshot, best, here.centre), np.where(overshot, height, values[0])
        here, volume = Placement(centre, basis), volume + growth
        going = moving.any(axis=0) & (turn < MAX_STEPS - 1)
        if not going.all():
            found.centre[..., active], found.basis[..., active] = here
            log_volume[:, active] = volume
            if not going.any():
                break
            here = Placement(centre[..., going], basis[..., going])
            kept = (x[..., going] for x in (active, best, height, highest, volume, grown, idle))
            active, best, height, highest, volume, grown, idle = kept
    return found, log_volume
