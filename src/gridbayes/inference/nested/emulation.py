"""Choosing a surrogate for θ's marginal likelihood.

Its own test is blind to the far tails, which can hold much of a variance: with few labels, a scale
and the mean beside it spread out together. Where such a tail exists, the integral itself is
profiled along it, and the surrogate is fitted and tested there too.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Variable
from gridbayes.inference.density import Density
from gridbayes.inference.importance.exploration import Exploration
from gridbayes.inference.importance.modes import distinct
from gridbayes.inference.importance.profiles import log_shifts, profile_tails
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.importance.tails import TailProfile, highest_moment, probes
from gridbayes.inference.surrogate import TOLERANCE, EmulatedBlock, Emulator, worth_emulating
from gridbayes.model.block import Block

UNTESTED, SLIGHT = 12.0, 1e-4  # sds, and a share of a variance that may be misplaced beyond them
OFFSETS = 3.0, 4.5, 6.5, 9.0, 13.0, 20.0  # sds, at which a tail is tried
FAINT = 14.0  # a fall in log density that leaves under SLIGHT, though the others be 100 times wider
GROSS = 0.1  # in log density: a smaller misfit is like those that the surrogate's own test met
ROUNDED = 1e12  # a fall in log mass so deep that no height can be compared with it
FAR_SHARE = 0.02  # of the points from which a surrogate's are picked, for a place that it missed


def surrogates(marginal: Block, cost: float, loosest: float) -> Iterator[EmulatedBlock]:
    """Those that are within the tolerance; at last, the best that is within `loosest` times it."""
    modes = distinct(marginal.maxima) if marginal.maxima else []
    if len(modes) != 1 or not worth_emulating(marginal, cost):
        return
    density = Density(marginal, {}, {})
    long = _long_tailed(density, modes[0])
    tails = profile_tails(density, modes[0], thorough=False, only=long) if long else []
    powers = {p.name: highest_moment(tails, Variable(p.name)) for p in marginal.continuous}
    if min(powers.values()) < 2:
        return
    emulator = Emulator(marginal, modes[0], Exploration(density, modes, tails, powers).defensive)
    far, loose = FarPoints(density, tails), list[EmulatedBlock]()
    for cheap in emulator.surrogates(cost, loosest):
        moved = far.misplaced(cheap)
        cheap = replace(cheap, error=cheap.error + float(moved.sum()) / 2)
        if cheap.error < TOLERANCE:
            yield cheap
        elif cheap.error < loosest * TOLERANCE:
            loose.append(cheap)
        missed = (point for point, share in zip(far.points, moved, strict=True) if share > SLIGHT)
        emulator.attend_to([replace(point, share=FAR_SHARE) for point in missed])
    yield from sorted(loose, key=lambda cheap: cheap.error)[:1]


def _long_tailed(density: Density, mode: Component) -> list[int]:
    """The coordinates whose far tails may hold a share of a variance, judged on straight lines."""
    along = mode.split()[0]
    lines = mode.centre + np.outer(OFFSETS, (-1, 1)).reshape(-1, 1) * along[:, None]
    u = np.vstack([mode.centre, lines.reshape(-1, density.dimensions)])
    heights, shifts = density(u), log_shifts(density, mode, u)[1:].max(axis=1)
    matters = ~(heights[1:] - heights[0] + 2 * shifts < -FAINT) & (shifts > np.log(UNTESTED))
    return np.flatnonzero(matters.reshape(len(lines), -1).any(axis=1)).tolist()


class FarPoints:
    """Those of some profiles that lie beyond a surrogate's own test."""

    def __init__(self, density: Density, tails: list[TailProfile]) -> None:
        far = [
            (point, mass + 2 * shifts.max())
            for tail in tails
            for point, mass, shifts in zip(tail.points, tail.log_mass, tail.shifts, strict=True)
            if shifts.max() > np.log(UNTESTED) and mass > -ROUNDED
        ]
        self.points, self._shares = [point for point, _ in far], np.exp([log for _, log in far])
        if far:
            self._around = density.values(np.vstack([probes(point) for point in self.points]))
            self._true = evaluate(density.block.log_likelihood, self._around)

    def misplaced(self, cheap: Block) -> Array:
        """The share of a variance that a surrogate moves around each."""
        if not self.points:
            return np.zeros(0)
        misfits = evaluate(cheap.log_likelihood, self._around) - self._true
        moved = np.where(abs(misfits) > GROSS, abs(np.expm1(misfits)), 0)
        return np.asarray(self._shares * moved.reshape(len(self.points), -1).mean(axis=1))
