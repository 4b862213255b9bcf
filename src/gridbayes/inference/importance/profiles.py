"""Profiling the posterior's tails: one parameter is pushed out, with the others at their mode.

A Laplace approximation across each point gives the marginal density there, which `tails` reads.
The points also find the long ridges, funnels and plateaus that a proposal around the mode would
miss. Points are `u[point, dimension]`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.density import Density
from gridbayes.inference.importance.modes import NEGLIGIBLE, too_narrow
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.importance.tails import (
    BENDING,
    FARTHEST,
    LOST,
    VANISHED,
    TailProfile,
    probes,
)
from gridbayes.numerics.newton import Maxima, climb

FIRST_STEP = 3.0  # sds
LEAP = 16.0  # sds: a tail that is still nearly Gaussian this far out needs no profile
DEEP = 50.0  # a fall in log mass that a plateau 10⁴ times further out could not make up for
FAR = 20.0  # e-folds, by which a tail has settled into its power law
MAX_ROUNDS = 60  # of a profile; doubling steps pass FARTHEST or FAR well before
FEWEST_POINTS = 5  # from which a rate and its change can be measured
# The next offset is this multiple of the last, by whether the mass there still matters:
GROWTH = {True: 2, False: 8}
LOG_STEP = {True: 2, False: 4}  # but on a log scale a step is at most these e-folds, or two sds
LOG_GROWTH = 1.2  # and this multiple, past FAR
STEPS_A_WIDTH = 2.5  # a point's component has this many sds to the last point, so the two overlap
CLOSE = 0.85  # of the offset at which floating point fails: near enough to judge what is left
HORIZON = 1e4  # times the size of the data or the prior, past which neither shapes a tail
STEPS, TOLERANCE = 25, 0.05  # of Newton's method at each point; a rate needs no more
HASTY_STEPS = 2  # at a point that is tried ahead of its turn, and is kept only if it was foreseen
AT_ONCE = 16  # points, which take most profiles to their ends
FORESEEN = 1.0  # the most that a climb may gain, for a point to have lain where it was expected


@dataclass(eq=False, kw_only=True)
class GrowingProfile(TailProfile):
    """One that is being followed: where its next point goes, and when it ends."""

    across: Array  # [dimension, direction]: the others' sds at the last point
    heading: Array  # the change in u for a unit change in this coordinate

    def starts(self, offset: float, turn: int) -> Array:
        """Where to look, so many turns ahead: straight on, by steps like the last, or abreast."""
        *_, before, here = [self.mode.centre] * 2 + [point.centre for point in self.points[-2:]]
        ahead = here + self.side * (offset - self.offsets[-1]) * self.heading
        starts = np.array([ahead, here + turn * (here - before), here])
        starts[:, self.i] = self.mode.centre[self.i] + self.side * offset
        return starts

    def is_lost_in_rounding(self, log_height: float, across: Array, narrow: bool) -> bool:
        """Whether a funnel has got too narrow to follow, or a sum has lost all its digits.

        The first makes any mass seem level. The second makes a faded tail leap up again.
        """
        if len(self.points) < 2 or not np.isfinite(across).all():
            return False
        if not self._logarithmic:
            faded = self.offsets[-1] > self._horizon and self.log_mass[-1] < -DEEP
            return faded and log_height + self.points[-1].log_volume > self.log_mass[-1] + DEEP
        return narrow

    def add(self, offset: float, u: Array, log_height: float, across: Array, shift: Array) -> bool:
        """Record a point, unless it has no mass, with a component that reaches towards the last."""
        step = u - (self.points[-1] if self.points else self.mode).centre
        point = Component(u, np.concatenate([step[:, None] / STEPS_A_WIDTH, across], axis=1))
        if not np.isfinite(log_height + point.log_volume):
            return False
        self.heading, self.across = step / step[self.i], across
        self.points.append(point)
        self.log_mass.append(log_height + point.log_volume)
        self.shifts.append(shift)
        self.offsets.append(offset)
        return True

    def after_zero_density(self, offset: float, u: Array) -> float | None:
        """The next offset after a point with no density: none at a true wall, where that is −∞."""
        is_wall = self.density.block.slack and self.density.shortfall(u[None])[0] < 0
        if is_wall or self.density.log_likelihood(u[None])[0] < np.inf:
            return None
        self.undefined = offset
        return self.short_of_undefined(offset)

    def short_of_undefined(self, offset: float | None) -> float | None:
        """Close in by bisection on where floating point fails, to see what is left there."""
        last = self.offsets[-1]
        if not offset or offset < self.undefined:
            return offset
        return (last + self.undefined) / 2 if last < CLOSE * self.undefined else None

    def next_offset(self, regardless: bool) -> float | None:
        """None where the profile ends. `regardless` goes on even when the tail is negligible."""
        offset, mass, shift = self.offsets[-1], self.log_mass[-1], self.shifts[-1].max()
        if mass < -VANISHED:
            return None
        matters = self._matters
        enough = len(self.points) >= FEWEST_POINTS
        self.far = enough and self._distances[-1] > FAR and offset > self._horizon
        if self.far:
            if self.limit is not None and mass < -LOST and self.is_spike and not self.is_improper:
                return offset + LOG_STEP[True]  # the mass may yet turn upwards
            if mass > -NEGLIGIBLE and not (self.is_improper or self.is_spike):
                return GROWTH[True] * offset  # it is slow to fade, as under Gamma(0.001, 0.001)
            bends = self._growth(2 * np.max(self.shifts, axis=1))[1] < -BENDING
            further = offset * (LOG_GROWTH if self._logarithmic else GROWTH[False])
            own = np.array(self.shifts)[:, self.i]
            unfinished = (matters and bends) or any(
                self._is_cut_short(k * own, 1.5 * LOST) for k in (1, 2)
            )
            return further if unfinished and self._distances[-1] < FARTHEST else None
        # Past a valley, a plateau can still matter if values go on growing.
        open_ended = len(self.points) < 2 or shift > self.shifts[-2].max() + 0.1
        if not (matters or regardless or (open_ended and mass + 2 * shift > -DEEP)):
            return None
        return self.ahead(offset, 2)[1]

    def ahead(self, offset: float, count: int) -> list[float]:
        """This offset, and those that will follow it if the tail goes on as it has."""
        longest = max(LOG_STEP[self._matters], 2 * self.sd) if self._logarithmic else np.inf
        offsets = [offset]
        while len(offsets) < count:
            offsets.append(min(offsets[-1] * GROWTH[self._matters], offsets[-1] + longest))
        return offsets

    @property
    def _matters(self) -> bool:
        return not self.points or bool(self.log_mass[-1] + 2 * self.shifts[-1].max() > -NEGLIGIBLE)

    @cached_property
    def _horizon(self) -> float:
        """A narrow peak is no yardstick for its tail, so a profile also passes data and prior."""
        if self._logarithmic:
            return LEAP * self.sd
        data = (abs(seen.x).max(initial=0) for seen in self.density.block.observations)
        return float(HORIZON * max([self.density.typical[self.i][1], *data]))


def profile_tails(density: Density, mode: Component, thorough: bool) -> list[TailProfile]:
    """Both tails of every coordinate, in step to share calls of the density.

    A tail is left once it is negligible, unless a heavy prior could let it run on for ever.
    """
    d, parameters = density.dimensions, density.block.continuous
    heavy = [p.prior.family.heavy_tails or bool(p.prior.names) for p in parameters]
    along, across = mode.split()
    light = np.array([not thorough and (density.block.log_concave or not h) for h in heavy])
    top, vanished = _leap(density, mode, along, across, np.column_stack([light, light]))
    tails = [
        GrowingProfile(
            density, mode, i, 2 * side - 1, across=across[i], heading=along[i] / along[i, i]
        )
        for i, side in np.argwhere(~vanished).tolist()
    ]
    if not tails:
        return []
    wanted: dict[GrowingProfile, float | None] = {tail: FIRST_STEP * tail.sd for tail in tails}
    # Points to try at once: one more for each that was foreseen, unless there is no ridge to lose.
    trust = dict.fromkeys(tails, 1 if d > 1 else AT_ONCE)
    for _ in range(MAX_ROUNDS):
        offsets = {tail: tail.ahead(first, trust[tail]) for tail, first in wanted.items() if first}
        tries = [(tail, x, k) for tail, own in offsets.items() for k, x in enumerate(own, 1)]
        if not tries:
            break
        starts = np.array([tail.starts(offset, turn) for tail, offset, turn in tries])
        heights = density(starts.reshape(-1, d)).reshape(len(tries), -1)
        best = np.arange(len(tries)), heights.argmax(axis=1)
        bases = np.array([tail.across for tail, *_ in tries])
        steps = np.array([STEPS if turn == 1 else HASTY_STEPS for *_, turn in tries])
        start, height = starts[best], heights[best]
        found = climb(density, start, bases, steps, TOLERANCE, height=height, floor=top - VANISHED)
        foreseen = found.converged & (found.height - height < FORESEEN)
        shifts = log_shifts(density, mode, found.u)
        narrow = _too_narrow_across(found, [tail.i for tail, *_ in tries])
        for k, (tail, offset, turn) in enumerate(tries):
            if offset != wanted[tail] or not (foreseen[k] or turn == 1):
                trust[tail] = 1
                continue
            u, basis = found.u[k], found.basis[k]
            log_height = float(found.height[k] - top) - mode.log_volume
            if tail.is_lost_in_rounding(log_height, basis, narrow[k]):
                tail.undefined, wanted[tail] = offset, None
            elif tail.add(offset, u, log_height, basis, shifts[k]):
                endless = heavy[tail.i] and tail.is_unbounded
                regardless = thorough or endless or tail.limit is not None
                wanted[tail] = tail.short_of_undefined(tail.next_offset(regardless))
            else:
                wanted[tail] = tail.after_zero_density(offset, u)
            trust[tail] = trust[tail] + 1 if foreseen[k] else 1
    return [tail for tail in tails if tail.points]


def _too_narrow_across(found: Maxima, held: list[int]) -> Array:
    """Which points have a width that rounding would swamp, beside the coordinate that each held."""
    axes = np.eye(found.u.shape[1])
    bases = np.concatenate([axes[held, :, None], found.basis], axis=2)
    bases[~np.isfinite(bases).all(axis=(1, 2))] = axes
    return np.asarray(too_narrow(found.u, bases).any(axis=1))


def _leap(
    density: Density, mode: Component, along: Array, across: Array, tried: Array
) -> tuple[float, Array]:
    """The mode's height, and which tails vanish like a Gaussian's, of those [coordinate, side]."""
    i, side = tried.nonzero()
    starts = mode.centre + LEAP * (2 * side[:, None] - 1) * along[i]
    heights = density(np.concatenate([mode.centre[None], starts]))
    top, heights, lowest = heights[0], heights[1:], heights[0] - DEEP - 2 * np.log(LEAP)
    if density.dimensions > 1 and (low := heights < lowest).any():
        after = climb(density, starts[low], across[i[low]], steps=1, height=heights[low]).height
        heights[low] = 2 * after - heights[low]  # allow for twice what one Newton step gains
    vanished = tried.copy()
    vanished[i, side] = heights < lowest
    return top, vanished


def log_shifts(density: Density, mode: Component, u: Array) -> Array:
    """[point, parameter]: log(1 + its distance from the mode), in its own sds there.

    Where a bound depends on discrete parameters, they take their first candidates.
    """
    points = np.vstack([probes(mode), u])
    values = density.values(points)
    x = np.column_stack([values[name].reshape(len(points), -1)[:, 0] for name in density.formulas])
    distances = abs(x - x[0])
    return np.asarray(np.log1p(distances[-len(u) :] / (distances[: -len(u)].max(axis=0) + 1e-300)))
