"""What a profile of one tail shows: whether the mass is finite, and which moments exist.

A profile is the marginal density at some points ever further from the mode (see `profiles`).
Distance is in e-folds: the coordinate itself if that is a log or a logit, and otherwise the log of
the number of sds from the mode. A power-law tail is a straight line on that scale, so everything
follows from the slope at the far end.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.belief.arrays import tied
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Value
from gridbayes.inference.density import Density
from gridbayes.inference.importance.proposal import Component
from gridbayes.model.parameter import Parameter

VANISHED = 300.0  # a fall that ends even a profile under a heavy-tailed prior
LOST = 7.5  # a fall past which mass that cannot be computed is within half the target
FARTHEST = 150.0  # e-folds; much further, the square of a value would overflow
SPAN = 9.0  # e-folds over which a rate of decay is measured
# Rates of decay, per e-fold:
SLOWEST, LEVEL = 0.02, 1e-5  # that can be integrated, and that cannot be told from none
VAGUEST = 1e-4  # that a proper prior may have: Gamma(0.001, 0.001) has ten times this
BENDING = 0.02  # a change of rate over two steps that shows a tail to be no power law
SPIKE = 0.25  # at which a likelihood counts as growing; one exactly fitted row gives 1


@dataclass(eq=False)
class TailProfile:
    """Points along one side of one coordinate."""

    density: Density
    mode: Component
    i: int
    side: int
    points: list[Component] = field(default_factory=list)
    log_mass: list[float] = field(default_factory=list)  # around each, relative to the mode's
    shifts: list[Array] = field(default_factory=list)  # the log of each parameter's shift, in sds
    offsets: list[float] = field(default_factory=lambda: [0.0])  # from the mode, which is first
    far: bool = False  # whether it went far enough to show the tail's power
    undefined: float = np.inf  # the least offset found at which floating point fails

    @property
    def parameter(self) -> Parameter:
        return self.density.block.continuous[self.i]

    def diverges(self, formula: Value, power: int, proven: bool = False) -> bool:
        """Whether the mean of |formula| ** power is beyond reach or, if `proven`, infinite."""
        if self.undefined < np.inf and not self.far and not proven:
            size = self._log_deviation(formula)
            if len(size) > 2:  # rounding may have spoilt the last point already
                size[-1] = min(size[-1], 2 * size[-2] - size[-3])
            return self.overflows(power * size)
        if not self.far:
            return False
        # On a plateau the others' widths are noise, which is no growth unless it sets records.
        size = np.maximum.accumulate(self._log_deviation(formula))
        if (size > 2 * VANISHED).any():  # it outgrew floating point on the way
            return True
        if self._rate(size) <= SLOWEST:
            return False
        rate, bend = self._growth(power * size)
        if proven:
            return rate > -LEVEL and bend > -BENDING
        return rate > -SLOWEST or self._is_cut_short(power * size)

    def _is_cut_short(self, log_size: Array, lost: float = LOST) -> bool:
        """Whether size × mass is falling, but so slowly that it still matters past the end."""
        if (rate := self._growth(log_size)[0]) > -SLOWEST or self._logarithmic:
            return False
        found = np.logaddexp.reduce([0, *(self.log_mass + log_size)])
        return bool(self._log_densities[-1] + log_size[-1] - np.log(-rate) > found - lost)

    def overflows(self, log_size: Array | float = 0.0) -> bool:
        """Whether size × mass would still matter beyond where floating point fails."""
        if self.undefined == np.inf or len(self.points) < 2:
            return self.undefined < np.inf and self.log_mass[-1] > -LOST
        levels = self._log_densities + log_size
        decay = (levels[-2] - levels[-1]) / np.diff(self._distances)[-1]
        found = np.add(self.log_mass, log_size).max(initial=0)
        return bool(levels[-1] - np.log(max(decay, 10 * VAGUEST)) > found - LOST)

    @cached_property
    def limit(self) -> float | None:
        """Where it ends, if the data set that. A likelihood can have a spike there."""
        if not self.density.block.slack:
            return None
        u = self.mode.centre + self.side * FARTHEST * np.eye(self.density.dimensions)[self.i]
        name, values = self.parameter.name, self.density.values(u[None])
        ends = (evaluate(limit, values) for limit in self.density.block.limits[name])
        return next((float(np.max(x)) for x in ends if tied(values[name] - x, x).all()), None)

    @property
    def is_unbounded(self) -> bool:
        return self.density.sides[self.i] < (2 if self.side > 0 else 1)

    @property
    def is_improper(self) -> bool:
        """Under a proper prior, that takes a marginal likelihood which grows without limit."""
        if not self.far:
            return False
        rate, bend = self._growth(0.0)
        if not self.parameter.prior.proper:
            return rate > -SLOWEST
        if not (rate > -VAGUEST and bend > -BENDING and self.is_spike):
            return False
        # Two points fix a line exactly, but its width shrinks as fast as the likelihood grows.
        centres = np.array([point.centre for point in self.points])
        widths = self._log_densities - self.density(centres)
        return self._rate(self.density.log_likelihood(centres) + widths) > SPIKE

    @property
    def is_spike(self) -> bool:
        """Whether the likelihood still grows at the far end, as when a scale vanishes."""
        seen = self.density.block.observations
        if all(rows.censored or rows.distribution.family.discrete for rows in seen):
            return False  # a probability cannot pass 1
        centres = np.array([point.centre for point in self.points])
        return self.far and self._rate(self.density.log_likelihood(centres)) > SPIKE

    @cached_property
    def sd(self) -> float:
        return float(self.mode.sds[self.i])

    @property
    def _logarithmic(self) -> bool:
        return self.density.sides[self.i] > 0

    @property
    def _distances(self) -> Array:
        offsets = np.array(self.offsets[1:])
        return offsets if self._logarithmic else np.log(offsets / self.sd)

    @property
    def _log_densities(self) -> Array:
        """The mass for each e-fold."""
        per_fold = (1 if self._logarithmic else np.array(self.offsets[1:])) / np.diff(self.offsets)
        return np.asarray(self.log_mass + np.log(per_fold))

    def _growth(self, log_size: Array | float) -> tuple[float, float]:
        """The rate at which size × marginal density grows at the end, and that rate's change."""
        series = self._log_densities + log_size
        rate = self._rate(series)
        return rate, rate - self._rate(series, back=2)

    def _rate(self, series: Array, back: int = 0) -> float:
        """The slope over the last few steps. A median ignores a jump from one ridge to another."""
        distances = self._distances[: len(series) - back]
        slopes = np.diff(series[: len(distances)]) / np.diff(distances)
        steps = max(3, int((distances[:-1] > distances[-1] - SPAN).sum()))
        last = np.sort(slopes[-steps:])  # NumPy's own median takes ten times as long
        if not len(last) or np.isnan(last[-1]):
            return np.nan
        return float(last[len(last) // 2] + last[(len(last) - 1) // 2]) / 2

    def _log_deviation(self, formula: Value) -> Array:
        """How far the formula is from its value at the mode, relative to its spread there."""
        shape = np.broadcast_shapes(*(x.shape for x in self._values.values()))
        x = np.broadcast_to(evaluate(formula, self._values), shape)
        deviation = np.nan_to_num(abs(x - x[0, 0]), posinf=1e308).reshape(len(x), -1).max(axis=1)
        return np.asarray(np.log(np.maximum(deviation[1:] / (deviation[0] or 1), 1)))

    @cached_property
    def _values(self) -> dict[str, Array]:
        """Each parameter [point, probe, candidates...], at the mode and then along the profile."""
        return self.density.values(np.array([probes(p) for p in [self.mode, *self.points]]))


def highest_moment(tails: list[TailProfile], formula: Value, proven: bool = False) -> int:
    within = (k for k in (2, 1) if not any(tail.diverges(formula, k, proven) for tail in tails))
    return next(within, 0)


def probes(component: Component) -> Array:
    """The centre, and one sd either way along each axis."""
    steps = component.basis.T
    return np.asarray(component.centre + np.concatenate([0 * steps[:1], steps, -steps]))
