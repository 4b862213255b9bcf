"""A quantity's mode and highest-density intervals, with errors as multiples of their targets."""

import numpy as np

from gridbayes.analysis.quantities.density_shape import Shape
from gridbayes.analysis.quantities.plateau import plateau
from gridbayes.analysis.quantities.pushforward import Pushforward
from gridbayes.belief import Belief
from gridbayes.inference.marginal import Marginal
from gridbayes.inference.sample import MARGIN, QUANTILE_TARGET

MODE_TARGET = 1e-2  # a peak is level on top, so its place is harder to tell than a quantile's
NOISY_BELL = 0.6  # of the probability: the most that noise makes look level on a plain peak
DOUBTFUL = 2  # times the target: the least error of a mode on a top that may yet prove level
CHEAP = 2**16  # points

Intervals = list[tuple[float, float]]


def mode(sample: Pushforward) -> tuple[float | None, float]:
    of = sample.distribution
    if isinstance(of, Belief):
        return of.mode, 0
    if of.atoms:
        return next(iter(of.atoms)), 0
    if (level := plateau(of)) and level.is_plain:
        return None, min(level.hidden_slope, 1)
    if level and level.last - level.first > NOISY_BELL:
        return None, np.inf
    value, error = Shape(of).mode()
    return value, max(error / sample.summary.width / MODE_TARGET, DOUBTFUL * bool(level))


def hdi(sample: Pushforward, mass: float) -> tuple[Intervals, float]:
    of = sample.distribution
    if isinstance(of, Belief):
        return of.hdi(mass), 0
    # An atom's density is infinite, so atoms come first, the heaviest first.
    points, held = Intervals(), 0.0
    for atom, (below, through) in of.atoms.items():
        if held < mass:
            points.append((atom, atom))
            held += float((through - below).mean())
    if held >= mass:
        return sorted(points), 0
    enough = MARGIN * QUANTILE_TARGET * sample.summary.width
    intervals, error = _densest(sample.without_atoms(), (mass - held) / (1 - held), enough)
    if not intervals:
        return [], np.inf
    over_target = error / sample.summary.unit(*np.ravel(intervals)) / QUANTILE_TARGET
    if sample.p.size < CHEAP:  # narrow modes far apart make the width generous, so try for more
        strict = error / sum(high - low for low, high in intervals) / QUANTILE_TARGET
        over_target = max(over_target, min(strict, 1))
    return _joined(
        points + intervals, QUANTILE_TARGET * sample.summary.width * bool(points)
    ), over_target


def _densest(of: Marginal, mass: float, enough: float) -> tuple[Intervals, float]:
    level = plateau(of)
    if level and mass <= level.last - level.first:  # any stretch of it would do; take the middle
        middle = (level.first + level.last) / 2
        low, high = of.quantiles([middle - mass / 2, middle + mass / 2])
        error = max(low.error, high.error) if level.is_plain else np.inf
        return [(low.value, high.value)], error
    ends, error = Shape(of).hdi(mass, enough)
    return [(float(low), float(high)) for low, high in ends.reshape(-1, 2)], error


def _joined(intervals: Intervals, within: float) -> Intervals:
    joined = Intervals()
    for low, high in sorted(intervals):
        if joined and low <= joined[-1][1] + within:
            low, high = joined[-1][0], max(joined.pop()[1], high)
        joined.append((low, high))
    return joined
