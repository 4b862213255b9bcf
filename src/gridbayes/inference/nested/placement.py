"""Where to put each label's quadrature nodes: Newton's method, for every label and θ at once.

Differences are taken √3 sds to either side, which is the three-point Gauss-Hermite rule. So the
result matches the integrand's mean and spread rather than its peak, and passes over kinks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.nested.rules import trapezoid
from gridbayes.numerics import batched
from gridbayes.numerics.differences import REACH, derivatives, stencil

MAX_STEPS = 40
RECOVERY = 1.5  # of a pace that was halved; at 2 a swing could last for ever
SETTLED = 0.4  # a last step under this many sds, or log ratios of scale, leaves a far smaller one
ROUGHLY = 1.2  # the same for a table, which is far less particular about its nodes
WIDENING = 5.0  # the most that a scale grows in one step
CLIFF, LOPSIDED = 2.5, 2.0  # the most that a probe falls: this, and so many times its opposite
WALL = 100.0  # in log density, across the probes; Newton's method only creeps down such a slope
SETBACK = 3.0  # a step that loses more log density than this has overshot
HARMLESS = 1 / 2 - 12**-0.5  # a root of the second Bernoulli polynomial


class Placement(NamedTuple):
    centre: Array  # [q, label, N]
    basis: Array  # [q, k, label, N]: k directions, each one sd long

    def at(self, z: Array) -> Array:
        """[q, node, label, N] from standard nodes z[k, node]."""
        steps = (self.basis[:, j, None] * z[j, :, None, None] for j in range(len(z)))
        return np.asarray(sum(steps, self.centre[:, None]))

    @property
    def scales(self) -> Array:
        """[q, label, N], of a triangular one: each effect's sd given those before it."""
        return np.asarray(np.einsum("ii...->i...", self.basis))

    @property
    def log_volume(self) -> Array:
        """[label, N], of a triangular one."""
        return np.asarray(np.log(self.scales).sum(axis=0))

    def take(self, points: Array) -> "Placement":
        return Placement(self.centre[..., points], self.basis[..., points])

    def along(self, slopes: Array) -> "Placement":
        """The same ellipsoids, such that only the first direction moves Σ slopes[q, ...] × u."""
        if self.basis.shape[1] == 1:
            return self
        normal = (slopes[:, None] * self.basis).sum(axis=0)  # of a Householder reflection
        normal /= np.linalg.norm(normal, axis=0) + 1e-300
        normal[0] += np.copysign(1, normal[0])
        parts = (self.basis * normal).sum(axis=1) * (2 / np.square(normal).sum(axis=0))
        return Placement(self.centre, self.basis - parts[:, None] * normal)

    def astride(self, kink: Array, level: int) -> "Placement":
        """Of one effect: moved so that a kink, as in a Laplace prior, costs a trapezoid rule least.

        That is at the share of a step where Euler and Maclaurin's second-order term vanishes.
        """
        line, z = trapezoid(level), (kink - self.centre) / self.basis[0]
        position = np.round(line.position(z)[0] - HARMLESS) + HARMLESS
        move = z - line.stretch(line.t[0] + line.step * position)
        return self._replace(centre=self.centre + np.where(abs(move) < 1, move, 0) * self.basis[0])

    def triangular(self, order: list[int]) -> "Placement":
        """The same ellipsoids, such that direction j moves no effect before `order[j]`."""
        basis = self.basis[order]
        lower = batched.cholesky(np.einsum("ik...,jk...->ij...", basis, basis))
        return Placement(self.centre, lower[np.argsort(order)])


def on_axes(centre: Array, scale: Array) -> tuple[Placement, Array]:
    """An uncorrelated placement and its log volume."""
    placement = Placement(centre.copy(), np.eye(len(centre))[..., None, None] * scale)
    return placement, placement.log_volume


def _narrowed(placement: Placement, log_volume: Array, widest: Array) -> tuple[Placement, Array]:
    if np.isinf(widest).all():
        return placement, log_volume
    excess = np.maximum(np.linalg.norm(placement.basis, axis=1) / widest[:, None, None], 1)
    narrower = Placement(placement.centre, placement.basis / excess[:, None])
    return narrower, log_volume - np.log(excess).sum(axis=0)


def _without_cliffs(rises: Array) -> Array:
    """A steep fall to one side, as where a count of 0 meets a wide prior, shows no narrow peak."""
    rises = np.fmin(np.fmax(rises, -1e300), 1e8)
    opposite = rises.reshape(-1, 2, *rises.shape[1:])[:, ::-1].reshape(rises.shape)
    return np.asarray(np.maximum(rises, -CLIFF - LOPSIDED * np.minimum(abs(opposite), 1e8)))


def _newton_step(slope: Array, precision: Array) -> tuple[Array, Array]:
    """The precision's Cholesky factor, and the step in its units.

    Where the integrand is not concave, the precision's eigenvalues are replaced by their sizes.
    """
    lower = batched.cholesky(precision, floor=WIDENING**-2)
    if (weak := (np.einsum("ii...->i...", lower) < 1.01 / WIDENING).any(axis=0)).any():
        bends, axes = np.linalg.eigh(np.moveaxis(precision[..., weak], -1, 0))
        sizes = np.maximum(abs(bends), WIDENING**-2)
        changed = np.einsum("nij,nj,nkj->ikn", axes, sizes, axes)
        lower[..., weak] = batched.cholesky(changed, floor=WIDENING**-2)
    return lower, batched.solve_lower(lower, slope)


def _slowed(lower: Array, step: Array, pace: Array) -> tuple[Array, Array]:
    """A share of the step, and of the change of scale."""
    diagonal, slowed = np.einsum("ii...->i...", lower), lower * pace
    np.einsum("ii...->i...", slowed)[...] = narrowing = diagonal**pace
    return slowed, step * pace * narrowing / diagonal


def place(
    f: Callable[[Array, Array], Array],
    start: tuple[Placement, Array],
    widest: Array,
    settled: float = SETTLED,
    refuge: Array | None = None,
) -> tuple[Placement, Array]:
    """The placement and its log volume [label, N], from a first guess at them.

    `f(u, points)` is the log integrand at u[q, node, label, i], for some of the N values of θ.
    No scale grows past `widest[q]`. A guess that lies on a wall retreats towards the `refuge`.
    """
    found, log_volume = _narrowed(*start, widest)
    q = len(found.centre)
    active: Array = np.arange(found.centre.shape[-1])
    here, best, height = found, found.centre, np.full(log_volume.shape, -np.inf)
    pace: Array = np.ones(height.shape)
    volume, last = log_volume, np.array([0 * pace] * (q + 1))
    for turn in range(MAX_STEPS):
        values = f(here.at(REACH * stencil(q)), active)
        if not turn and refuge is not None and not np.ptp(values, axis=0).max() < WALL:
            best, height = refuge, f(refuge[:, None], active)[0]
        overshot = values[0] < height - SETBACK
        lower, step = _newton_step(*derivatives(_without_cliffs(values[1:] - values[0]), q))
        change = np.concatenate([step, (narrowing := batched.log_determinant(lower))[None]])
        if turn:  # as in Rprop, a search that swings to and fro slows down
            turned = ((change * last).sum(axis=0) < 0) & ~overshot
            pace = np.where(turned, pace / 2, np.minimum(pace * RECOVERY**~overshot, 1))
            (lower, step), narrowing = _slowed(lower, step, pace), narrowing * pace
        basis = batched.solve_lower(lower[:, :, None], here.basis.swapaxes(0, 1)).swapaxes(0, 1)
        moved = Placement(here.centre + (basis * step).sum(axis=1), basis)
        (centre, basis), growth = _narrowed(moved, -narrowing, widest)
        stretch = np.log(np.square(basis).sum(axis=1) / np.square(here.basis).sum(axis=1)) / 2
        size = np.max([abs(step).sum(axis=0), abs(growth), *abs(stretch)], axis=0)
        moving = (size > settled * np.sqrt(pace)) | overshot  # slowing down is not yet settling
        if overshot.any():
            centre = np.where(overshot, best + (here.centre - best) / 4, centre)
            basis, growth = np.where(overshot, here.basis, basis), np.where(overshot, 0, growth)
            change = np.where(overshot, last, change)
        best, height = np.where(overshot, best, here.centre), np.where(overshot, height, values[0])
        here, volume, last = Placement(centre, basis), volume + growth, change
        going = moving.any(axis=0) & (turn < MAX_STEPS - 1)
        if not going.any() and len(active) == log_volume.shape[-1]:
            return here, volume
        if not going.all():
            found.centre[..., active], found.basis[..., active] = here
            log_volume[:, active] = volume
            if not going.any():
                break
            here = here.take(going)
            kept = (x[..., going] for x in (active, best, height, volume, last, pace))
            active, best, height, volume, last, pace = kept
    return found, log_volume
