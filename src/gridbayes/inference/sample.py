"""A weighted sample in several replicates, and estimates with the error that those show."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import hypot, sqrt
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Value

# The accuracy that is promised, in the units of docs/limits.md.
MOMENT_TARGET = 1e-3
QUANTILE_TARGET = 3e-3
PROBABILITY_TARGET = 1e-3
WIDE_TOLERANCE = 10.0  # times those, where more than six parameters cannot be integrated out
# Row evaluations, some five seconds. A step in a large block's fit that would take many more
# settles for those looser targets.
PATIENCE = 2.5e9
MARGIN = 0.6  # an error is itself an estimate, so work goes on until it is this share of the target
FASTEST_FALL = 2.5  # of an error when the sample doubles; beyond it, replicates may agree by luck
UNDEFINED = 1e-7  # a chance that is too small to matter, where a formula has no value


class Estimate(NamedTuple):
    value: float
    error: float


def replicate_error(replicates: Array, axis: int = 0) -> Array:
    """Three standard errors of the replicates' average. A single replicate is an exact sum."""
    n = replicates.shape[axis]
    deviations = replicates - replicates.sum(axis, keepdims=True) / n
    return np.asarray(3 * np.sqrt(np.square(deviations).sum(axis) / (n * max(n - 1, 1))))


def pooled(replicates: Array) -> Estimate:
    """The average of a few numbers, with that error. NumPy would take ten times as long."""
    values, n = replicates.tolist(), len(replicates)
    mean = sum(values) / n
    return Estimate(mean, 3 * hypot(*(x - mean for x in values)) / sqrt(n * max(n - 1, 1)))


def granularity(p: Array) -> float:
    """Added to the error of a counted chance, since replicates can agree to a point by luck."""
    return float(p.max()) / 4


def improves(smooth: Estimate, counted: Estimate) -> bool:
    """Whether a chance read from a smooth tail agrees with the count, and is more precise."""
    agrees = abs(smooth.value - counted.value) <= smooth.error + counted.error
    return agrees and smooth.error < counted.error


@dataclass(frozen=True, eq=False)
class WeightedSample:
    """`p[replicate, ...]` sums to 1 in each replicate. Each of `values` broadcasts against it."""

    values: Mapping[str, Array]
    p: Array

    @property
    def exact(self) -> bool:
        return len(self.p) == 1

    def flat(self, *formulas: Value) -> list[Array]:
        """The probabilities, then each formula, as [replicate, point]. Unused axes are summed."""
        arrays = [
            np.array(evaluate(f, self.values), copy=None, ndmin=self.p.ndim) for f in formulas
        ]
        varies = [any(x.shape[axis] > 1 for x in arrays) for axis in range(self.p.ndim)]
        unused = tuple(i for i, n in enumerate(self.p.shape) if i and n > 1 and not varies[i])
        p = self.p.sum(unused, keepdims=True) if unused else self.p
        arrays = [
            _finite(x if x.shape == p.shape else np.broadcast_to(x, p.shape), p) for x in arrays
        ]
        return [array.reshape(len(p), -1) for array in (p, *arrays)]


class Undefined(FitError):
    """A formula has no finite value where the posterior has weight."""


def _finite(x: Array, p: Array) -> Array:
    """Where there is no weight a formula may well be undefined, and 0 × NaN must not spread."""
    finite = np.isfinite(x)
    if finite.all():
        return x
    if (lost := p[~finite].sum() / len(p)) > UNDEFINED:
        raise Undefined(
            f"The formula is undefined or infinite with probability {lost:.2g}, as when a log "
            "meets a negative number or a divisor is 0. Guard it with `where`, or bound the priors."
        )
    return np.where(finite, x, x.flat[(p * finite).argmax()])


def moments(p: Array, x: Array) -> tuple[Estimate, Estimate]:
    """The mean and the sd."""
    centre = x.flat[p.argmax()]  # sums about a likely value keep their digits near 1e9
    deviation = x - centre
    shift = pooled(np.vecdot(p, deviation))
    deviation -= shift.value
    variance = pooled(np.vecdot(p * deviation, deviation))
    sd = sqrt(max(variance.value, 0))
    return Estimate(centre + shift.value, shift.error), Estimate(
        sd, sd and variance.error / (2 * sd)
    )
