"""Running moments and histograms of many quantities, so that no sample need be kept.

A quantity in the latent coefficients has a control: the linear predictor that is nearest to it.
Stein's identity shows that control's sampling error, which is subtracted. If the control is the
quantity itself, no histogram is needed. Arrays end in an axis with a row for each quantity.
"""

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.laplace.stein import Stein
from gridbayes.inference.sample import replicate_error
from gridbayes.inference.summary import LEVELS
from gridbayes.inference.summary_table import SummaryTable

BINS = 256
REACH = 4.0  # bins are even in z / (REACH + |z|), which is bounded; z is in sds
SLOPE_SPAN = 0.01  # of probability, to either side, over which a density is measured


def _position(z: Array) -> Array:
    return np.asarray((z / (np.abs(z) + REACH) + 1) * (BINS / 2))


def _value(position: Array) -> Array:
    bounded = position / (BINS / 2) - 1
    return np.asarray(REACH * bounded / (1 - abs(bounded)))


def _table(
    figures: list[tuple[Array, Array]], of: "Stein | Histograms", powers: Array
) -> SummaryTable:
    """From the standardised figures, each with its error."""
    values, errors = of.scale * np.array(figures).swapaxes(0, 1)
    values[np.arange(len(values)) != 1] += of.centre
    return SummaryTable(values, errors, powers)


def _mean_and_sd(moments: Array, largest: Array) -> list[tuple[Array, Array]]:
    """Ratio estimates from sums [replicate, power, row], with errors from their linearisation.

    `largest` is the most that one draw added to the squares.
    """
    unit = moments[:, 0].mean(axis=0)
    total, first, second = np.moveaxis(moments / unit, 1, 0)
    mean = first.mean(axis=0)
    squares = second - 2 * mean * first + mean**2 * total
    sd, lone = np.sqrt(squares.mean(axis=0)), largest / (unit * len(total))
    return [
        (mean, replicate_error(first - mean * total)),
        (sd, np.hypot(replicate_error(squares - sd**2 * total), lone) / (2 * sd)),
    ]


def linear_table(stein: Stein, powers: Array) -> SummaryTable:
    quantiles = zip(*stein.quantiles(), strict=True)
    return _table([*_mean_and_sd(stein.moments, stein.largest), *quantiles], stein, powers)


class Histograms:
    def __init__(self, replicates: int, pilot: Array) -> None:
        """`pilot[draw, row]` sets each row's centre and scale."""
        low, self.centre, high = np.quantile(pilot, [0.05, 0.5, 0.95], axis=0)
        self.scale, rows = (high - low) / 3.29 + 1e-300, pilot.shape[1]
        self._moments, self._largest = np.zeros((replicates, 3, rows)), np.zeros(rows)
        self._masses = np.zeros((replicates, rows, BINS))

    def read(self, x: Array, weights: Array) -> list[Array]:
        """What `add` takes, from values [node, draw, row] and weights that broadcast to them."""
        rows = x.shape[-1]
        z = ((x - self.centre) / self.scale).reshape(-1, rows)
        weights = np.broadcast_to(weights, x.shape).reshape(-1, rows)
        if not np.isfinite(z.sum()):
            z = np.where(weights > 0, z, 0)
        second = (first := weights * z) * z
        moments = np.array([weights.sum(axis=0), first.sum(axis=0), second.sum(axis=0)])
        index = _position(z).astype(np.intp).clip(0, BINS - 1) + BINS * np.arange(rows)
        masses = np.bincount(index.ravel(), weights.ravel(), rows * BINS)
        return [second.max(axis=0), moments, masses.reshape(rows, BINS)]

    def add(self, replicate: int, found: list[Array]) -> None:
        self._largest = np.maximum(self._largest, found[0])
        self._moments[replicate] += found[1]
        self._masses[replicate] += found[2]

    def table(self, control: Stein | None, powers: Array) -> SummaryTable:
        moments, excess = self._moments.copy(), np.zeros((1, 2 + len(LEVELS), 1))
        if control:
            excess, ratio = control.excess, np.minimum(control.scale / self.scale, 2)
            moments[:, 1:] -= excess[:, :2] * [ratio, ratio**2]
            control.quantiles()
        figures, unit = _mean_and_sd(moments, self._largest), moments[:, 0].mean(axis=0)
        total, each = moments[:, 0] / unit, self._masses / unit[:, None]
        masses, row = each.mean(axis=0), np.arange(len(unit))
        running = np.cumsum(masses, axis=1)

        def position(level: Array) -> Array:
            at = np.minimum((running < level[:, None]).sum(axis=1), BINS - 1)
            past = (running[row, at] - level) / masses[row, at]
            return np.asarray(np.nan_to_num(at + 1 - past))

        for level, known in zip(LEVELS.values(), excess.swapaxes(0, 1)[2:] / unit, strict=True):
            wanted = level + known.mean(axis=0)
            low, here, high = (position(wanted + side * SLOPE_SPAN) for side in (-1, 0, 1))
            below = (each * (here[:, None] - np.arange(BINS)).clip(0, 1)).sum(axis=2)
            noise = replicate_error(below - level * total - known)
            # Within a bin the density is taken to be level, which fails in one that is crowded.
            crowded = masses[row, here.astype(int).clip(0, BINS - 1)] / min(level, 1 - level)
            binning = (_value(here + 0.5) - _value(here - 0.5)) * np.minimum(crowded / 8, 1)
            slope = (_value(high) - _value(low)) / (2 * SLOPE_SPAN)
            figures.append((_value(here), noise * slope + binning))
        return _table(figures, self, powers)
