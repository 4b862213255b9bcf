"""The distribution of one continuous quantity, from a weighted sample `[replicate, point]`.

A sample that gives excellent means gives a staircase for a cumulative probability, with steps far
above the target. So this is a binned kernel estimate, by FFT, with a flat-top kernel that leaves
slow variation untouched. Each estimate is read at the bandwidth where the replicates and the
narrower bandwidths agree with it best (Lepski's method); their disagreement is its error.
"""

from functools import cached_property, lru_cache
from math import ceil, prod

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.formula.properties import Range
from gridbayes.inference.sample import Estimate, replicate_error
from gridbayes.numerics.batched import arcsinh
from gridbayes.numerics.resampling import inverse_cdf, systematic
from gridbayes.numerics.special import ndtr, ndtri

NEARBY = np.linspace(-0.25, 0.25, 5)  # errors are pooled over this many sds, to steady them
GAP = 1e-4  # a quantile is the middle of those this far to either side, so that a gap has one
LEAP = 0.2  # about a fifth of an sd: a quantile that so small a shift moves further is in a gap
TYPICAL = 200  # evenly spaced quantiles, from which the scale is chosen
DISTANT = 30  # times their range: a bound further off than this needs no transform
# Lengths that suit the FFT. Fewer bins save little time, and more leave the cache.
BINS = np.append(np.outer(2 ** np.arange(8, 13), [4, 5, 6]), 2**15)
FINENESS = 1.5  # binning errs as the step squared, so the step is this over the root of the points
WEIGHTLESS = 1e-13  # a point that need not lie within the bins
ONE_SD = ndtr(np.arange(-1, 2))  # the levels at which a Normal is matched to a curve,
NARROWEST = 0.25  # and its least sd, on a scale where 1/3 is usual, so that it adds no sharp rise
PADDING = 2.0  # beyond the points at either end, since the filter wraps around
ZOOMS = 3  # closer looks at a quantile, each up to some hundred times finer
FOR_CHANCES = 5  # of the widest bandwidths; the rest are no better than counting
RESOLVED = 12  # bins, across a tenth of the probability or the neighbourhood of a quantile
SMOOTHEST = 3.2  # the lowest cutoff, in radians a unit: a bell shape has next to nothing above it
CLOSE_CUTOFFS, CLOSE_RATIO = 5, 1.35  # most marginals are best read at the first few; then doubling
FILTER_ORDER = 10  # flat enough to leave slow variation, and smooth enough not to ring for long
BLURRED = 0.005  # sds by which the widest kernel moves a Student t's 5% quantile
SIGNIFICANT = 1.5  # times its noise: a difference from a narrower kernel that counts as bias


class Scale:
    """A rising map under which a distribution is unbounded, light-tailed and about 1 wide.

    It is a log or a logit where there are bounds, and then an arcsinh about the bulk, or about a
    stretch that is the `focus`.
    """

    def __init__(self, p: Array, x: Array, bounds: Range, focus: Array | None = None) -> None:
        typical = np.sort(x.ravel()[systematic(p, TYPICAL)])
        self.low, self.high = bounds
        reach = DISTANT * (typical[-1] - typical[0])
        self._transform = Transform(
            float(self.low) if typical[0] - self.low <= reach else -np.inf,
            float(self.high) if self.high - typical[-1] <= reach else np.inf,
        )
        self._typical = self._free(typical)
        free = self._typical if focus is None else self._free(focus)
        free = finite if len(finite := free[np.isfinite(free)]) else np.zeros(1)
        first, self._centre, last = (
            free[len(free) // 6],
            free[len(free) // 2],
            free[-1 - len(free) // 6],
        )
        self._unit = 1.5 * (last - first) or np.ptp(free) or abs(self._centre) or 1.0

    @property
    def widest_step(self) -> float:
        """Of bins that resolve the densest tenth, and a value whose log spans hundreds."""
        t, tenth = self._even(self._typical), TYPICAL // 10
        step = np.fmin.reduce(t[tenth:] - t[:-tenth], initial=1) / RESOLVED
        return float(min(step, np.sqrt(1e-3 / self._unit)) if self._transform.sides else step)

    def forward(self, x: Array) -> Array:
        return self._even(self._free(x))

    def back(self, t: Array) -> Array:
        free: Array = self._centre + self._unit * np.sinh(t / 3)
        x = self._transform.constrain(self._transform.direction * free)
        return np.asarray(x.clip(self.low, self.high))

    def _free(self, x: Array) -> Array:
        return np.asarray(self._transform.direction * self._transform.unconstrain(x))

    def _even(self, free: Array) -> Array:
        return np.asarray(3 * arcsinh((free - self._centre) / self._unit))


class Marginal:
    def __init__(
        self,
        p: Array,
        x: Array,
        bounds: Range,
        atoms: Array | None = None,
        focus: Array | None = None,
    ) -> None:
        """`atoms` are values that have probability of their own, as 0 has in `max(x, 0)`."""
        self._sample = p, x, bounds
        self.atoms = {
            float(a): ((p * (x < a)).sum(axis=1), (p * (x <= a)).sum(axis=1))
            for a in ([] if atoms is None else atoms)
        }
        smooth = p * ~np.isin(x, list(self.atoms)) + 1e-300 if self.atoms else p
        self.scale = Scale(smooth, x, bounds, focus)
        t = self.scale.forward(x)
        inner = t[(p > WEIGHTLESS) & np.isfinite(t)]
        first, last = (inner.min(), inner.max()) if len(inner) else (0.0, 0.0)
        self.start, span = first - PADDING, last - first + 2 * PADDING
        step = min(FINENESS / np.sqrt(p.size), self.scale.widest_step)
        bins = int(BINS[BINS[:-1].searchsorted(span / np.float64(step))])
        self.step, self._lowest = span / bins, max(2, ceil(SMOOTHEST * span / (2 * np.pi)))
        position = t.clip(first - 1, last + 1, out=t)
        position -= self.start
        position *= 1 / self.step
        self._binned = binned(p, position, bins)

    @cached_property
    def cumulative(self) -> Array:
        """[bandwidth, replicate, bin], smoothest first: the probability up to a bin's upper edge.

        Bin i is centred on start + i × step. Only a curve's difference from a Normal's is smoothed:
        that is periodic, and leaves a bell shape with next to no bias.
        """
        raw, bins = np.cumsum(self._binned, axis=1), self._binned.shape[1]
        free, gains = np.sinh(self.upper_edges / 3), filters(bins, self._lowest)
        low, middle, high = free[inverse_cdf(self._binned.sum(axis=0), ONE_SD)]
        normal = ndtr((free - middle) / max((high - low) / 2, NARROWEST))
        ramp = raw[:, -1:] * (normal - normal[0] + (1 - np.ptp(normal)) / bins * np.arange(bins))
        curves = np.empty((len(gains) + 1, *raw.shape))
        filtered = np.fft.rfft(raw - ramp).view(float) * gains[:, None]
        np.fft.irfft(filtered.view(complex), out=curves[:-1])
        curves[:-1] += ramp
        curves[-1] = raw
        return curves

    @cached_property
    def masses(self) -> Array:
        """The same for each bin alone."""
        return np.diff(self.cumulative, prepend=0)

    def positions(self, levels: Array) -> Array:
        """[bandwidth, replicate, level]: where each curve first reaches each, on the even scale.

        The stretches that matter are laid end to end without ripples, for one search to serve all.
        """
        curves, levels = self.cumulative, levels.clip(1e-12, 1 - 1e-12)
        first = max((curves.max(axis=(0, 1)) >= levels.min()).argmax() - 2, 0)
        last = (curves.min(axis=(0, 1)) >= levels.max()).argmax() or curves.shape[2]
        offsets = 2.0 * np.arange(curves[..., 0].size).reshape(len(curves), -1, 1)
        window = curves[..., first : last + 2] + offsets
        window[..., :1], window[..., -1:] = offsets, offsets + 1
        rising, targets = np.fmax.accumulate(window.ravel()), levels + offsets
        after = np.searchsorted(rising, targets)
        above, below = rising[after], rising[after - 1]
        bins = first + after % window.shape[2] + 0.5 - (above - targets) / (above - below)
        return np.asarray(self.start + self.step * bins)

    def quantiles(self, levels: list[float], zooms: int = ZOOMS) -> list[Estimate]:
        """One that falls in a peak too narrow for the bins is read again on a scale about it."""
        t = self.positions(_around(tuple(levels)))
        t = t.reshape(*t.shape[:2], 2, len(levels), -1).transpose(2, 3, 0, 1, 4)
        readings = (t[0] + t[1]) / 2  # [level, bandwidth, replicate, nearby]
        errors = bandwidth_errors(readings, raw_bias=self.step / 2)
        # The widest kernel's bias shows only beside the next, whose noise may hide it.
        errors[:, 0] += np.minimum(root_mean_square(replicate_error(readings[:, 1], 1)), BLURRED)
        best, middle, n = (
            (np.arange(len(levels)), errors.argmin(axis=1)),
            len(NEARBY) // 2,
            t.shape[3],
        )
        error = errors[best] + self.step**2 / 4  # curves are straight within a bin
        nearby, x = readings[best].sum(axis=1) / n, self._sample[1]
        centre = nearby[:, middle]
        ends = t[:, *best, :, middle].reshape(len(levels), -1).T
        back = self.scale.back(np.concatenate([[centre - error, centre + error], ends]))
        values = (back[2:].sum(axis=0) / (2 * n)).clip(x.min(), x.max())
        estimates = list(map(Estimate, values.tolist(), ((back[1] - back[0]) / 2).tolist()))
        crowded = (nearby[:, 1:] - nearby[:, :-1]).min(axis=1) < RESOLVED / 4 * self.step
        for i, level in enumerate(levels):
            if atom := self._atom_at(level, estimates[i]):
                estimates[i] = atom
            elif crowded[i] and zooms:
                focus = self.scale.back(nearby[i, middle] + RESOLVED * self.step * NEARBY)
                (closer,) = Marginal(*self._sample, focus=focus).quantiles([level], zooms - 1)
                estimates[i] = min(estimates[i], closer, key=lambda estimate: estimate.error)
        return estimates

    def _atom_at(self, level: float, smooth: Estimate) -> Estimate | None:
        """So near an atom's edge that the replicates disagree, the `smooth` one may be right."""
        for atom, (below, through) in self.atoms.items():
            if (room := level - below.mean()) > 0 and level <= through.mean():
                sure = room > replicate_error(below)
                sure &= level <= through.mean() - replicate_error(through)
                return Estimate(atom, 0.0 if sure else abs(smooth.value - atom) + smooth.error)
        return None

    def below(self, x: float) -> Estimate:
        """The probability of a value under x, from the wider bandwidths. Where they fail, count."""
        position = (self.scale.forward(np.array([x])) + NEARBY - self.start) / self.step - 0.5
        position = np.clip(position, 0, self._binned.shape[1] - 1.001)
        index = position.astype(int)
        before, after = self.cumulative[..., index], self.cumulative[..., index + 1]
        curves = before + (after - before) * (position - index)
        bandwidth, error = best_bandwidth(curves, np.inf, sharpest=FOR_CHANCES)
        error += self.step**2 / 16  # curves are straight within a bin
        return Estimate(float(np.clip(curves[bandwidth, :, len(NEARBY) // 2].mean(), 0, 1)), error)

    @cached_property
    def overall(self) -> tuple[int, float]:
        """The smoothed bandwidth that is best across the whole range, and its typical error."""
        raw = self.cumulative[-1].mean(axis=0)
        bins = np.searchsorted(raw, ndtr(np.linspace(-3.5, 3.5, 200)))
        bandwidth, error = best_bandwidth(self.cumulative[..., bins], np.inf)
        return min(bandwidth, len(self.cumulative) - 2), error

    @property
    def upper_edges(self) -> Array:
        """Of the bins, on the even scale."""
        return self.start + self.step * (np.arange(self._binned.shape[1]) + 0.5)

    def curve(self, x: Array) -> Array:
        """The cumulative probability at each x, smooth enough to draw."""
        rising = np.maximum.accumulate(self.cumulative[self.overall[0]].mean(axis=0))
        return np.asarray(np.interp(self.scale.forward(x), self.upper_edges, rising))

    def in_gaps(self, levels: Array, within: float) -> Array:
        """Whether so small a shift of probability carries each quantile to another mode."""
        either_side = np.concatenate([levels - within, levels + within])
        bins = np.array([raw.searchsorted(either_side) for raw in self.cumulative[-1]])
        leaps = bins[:, len(levels) :].min(axis=0) - bins[:, : len(levels)].max(axis=0)
        return np.asarray(leaps * self.step > LEAP)


def binned(p: Array, position: Array, bins: int) -> Array:
    """Masses [..., replicate, bin], with each point shared between two. Positions are used up."""
    index, shape = position.astype(np.intp), position.shape[:-1]
    position -= index
    upper, size = np.multiply(position, p, out=position), bins * prod(shape)
    index += np.arange(0, size, bins).reshape(*shape, 1)
    masses = np.bincount(index.ravel(), (p - upper).ravel(), size)
    masses[1:] += np.bincount(index.ravel(), upper.ravel(), size)[:-1]
    return masses.reshape(*shape, bins)


@lru_cache(maxsize=32)
def _around(levels: tuple[float, ...]) -> Array:
    """The levels that are NEARBY to each: all just below them, and then all just above."""
    near = ndtr(ndtri(np.array(levels))[:, None] + NEARBY).ravel()
    side = 2 * GAP * np.minimum(near, 1 - near)
    return np.concatenate([near - side, near + side])


def best_bandwidth(
    readings: Array, raw_bias: float, sharpest: int | None = None
) -> tuple[int, float]:
    """The best bandwidth of readings[bandwidth, replicate, reading], and its error."""
    errors = bandwidth_errors(readings, raw_bias)[:sharpest]
    return int(errors.argmin()), float(errors.min())


def bandwidth_errors(readings: Array, raw_bias: float) -> Array:
    """[..., bandwidth]: noise plus bias, from readings[..., bandwidth, replicate, reading].

    The last bandwidth is unsmoothed, and `raw_bias` is the most that binning can have moved it.
    """
    means = readings.sum(axis=-2) / readings.shape[-2]
    noise = root_mean_square(replicate_error(readings, axis=-2))
    # The worst reading differs by about √2 times the typical one.
    apart = np.sqrt(2) * root_mean_square(means[..., None, :] - means[..., None, :, :])
    narrower = np.arange(noise.shape[-1]) > np.arange(noise.shape[-1])[:, None]
    bias = np.where(narrower, apart - SIGNIFICANT * noise[..., None, :], 0).max(axis=-1)
    to_next = apart.diagonal(1, -2, -1)
    bias[..., :-1] = np.maximum(bias[..., :-1], to_next - noise[..., 1:] / 2)
    # Noise can hide the next step, so also expect the steps to go on shrinking as they have been.
    steps = np.maximum(to_next - noise[..., 1:], 1e-300)
    expected = steps[..., 1:] * np.minimum(steps[..., 1:] / steps[..., :-1], 1)
    bias[..., 2:] = np.maximum(bias[..., 2:], expected)
    bias[..., -1] = np.fmin(raw_bias, 2 * to_next[..., -1] + raw_bias / 8)
    return np.asarray(np.fmin(noise + bias, np.inf))


def root_mean_square(x: Array) -> Array:
    return np.asarray(np.sqrt(np.vecdot(x, x) / x.shape[-1]))


@lru_cache(maxsize=32)
def filters(bins: int, lowest: float) -> Array:
    """Flat-topped low-pass filters. Each also undoes the slight blur of binning."""
    frequencies = np.arange(bins // 2 + 1)
    cutoffs = [float(lowest)]
    while cutoffs[-1] < bins / 8:
        cutoffs.append(cutoffs[-1] * (CLOSE_RATIO if len(cutoffs) < CLOSE_CUTOFFS else 2))
    ratio = frequencies / np.array(cutoffs)[:, None]
    gains = np.exp(-np.minimum(ratio**FILTER_ORDER, 100)) / np.sinc(frequencies / bins) ** 3
    return np.asarray(gains.repeat(2, axis=1))  # for the real and the imaginary part
