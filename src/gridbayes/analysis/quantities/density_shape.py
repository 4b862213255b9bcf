"""The mode and the highest-density intervals of a continuous quantity, on its own scale.

Both are read from a marginal's kernel density estimates, at the bandwidth where the replicates and
the narrower bandwidths agree best. Their disagreement is the error.
"""

from operator import itemgetter

import numpy as np

from gridbayes.belief import Array
from gridbayes.belief.distribution import runs
from gridbayes.inference.marginal import Marginal, best_bandwidth
from gridbayes.inference.sample import replicate_error

LOCAL = 0.2 / 1.5 ** np.arange(6)  # bandwidths, on a scale where the bulk is about 1 wide
TAIL = 1e-7, 0.01  # the least and the most probability in a tail's bin
NOISES = 10  # of the cumulative curve, in a tail's bin, so that its density can be read
LEVEL_TAIL = 2e-3  # the least, where the density runs level into a bound
ENDS = np.array([0.02, 0.04, 0.96, 0.98])  # levels at which that is judged
ALIKE = 0.1  # the log ratio of the outermost two stretches' widths, if it does
STAYS_UP, FALLS = 0.8, 0.7  # a tail's density, over its neighbour's and the peak's; ripples do less
HILL = 0.9  # of the peak's height: the stretch over which its slope is measured
AS_HIGH = 0.999  # a bound with this share of the peak's density is the mode,
BESIDE = 0.1  # if no more probability than this lies between them


class Shape:
    """Densities [bandwidth, replicate, bin]. Each tail is one bin, from where noise swamps it."""

    def __init__(self, marginal: Marginal) -> None:
        smoothest, noise = marginal.overall
        cumulative, scale = marginal.cumulative[max(smoothest - 3, 0) :], marginal.scale
        self.usual = min(smoothest, 3)  # that bandwidth's place among those kept
        tails = np.maximum(np.clip(NOISES * noise, *TAIL), LEVEL_TAIL * _level_at_ends(marginal))
        first, last = np.searchsorted(cumulative[-1].mean(axis=0), [tails[0], 1 - tails[1]])
        edges = scale.back(marginal.upper_edges)
        inner = np.arange(first - 1, last + 1)
        inner = inner[np.diff(edges[inner], prepend=-np.inf) > 0]
        self.edges = np.concatenate([[scale.low], edges[inner], [scale.high]])
        self.masses = np.diff(cumulative[..., inner], prepend=0, append=1)
        self.density = np.nan_to_num(self.masses / np.diff(self.edges), posinf=1e300)
        self._marginal, self._inner = marginal, inner
        self.levels = np.cumsum(self.masses[-1].mean(axis=0))
        self.centres = np.concatenate([edges[inner[:1]], edges[inner]]) / 2
        self.centres += np.concatenate([edges[inner], edges[inner[-1:]]]) / 2

    def hdi(self, mass: float, enough: float) -> tuple[Array, float]:
        """The ends of the intervals, in pairs, and their error, of which `enough` will do."""
        estimates = [
            [self._region(d, m, mass) for d, m in zip(density, masses, strict=True)]
            for density, masses in zip(self.density, self.masses, strict=True)
        ]
        ends, error = _agreed(estimates)
        if error > enough:
            masses = self.masses[self.usual]
            local = [
                [self._region(d, m, mass) for d, m in zip(self._local(sd), masses, strict=True)]
                for sd in LOCAL
            ]
            ends, error = min((ends, error), _agreed(local), key=itemgetter(1))
        density = self.density[0].mean(axis=0)
        for tail, beside, side in ((0, 1, -1), (-1, -2, 1)):
            # An end inside a tail's bin could be anywhere there, unless the density stays up.
            stays_up = ends[tail] == self.edges[tail] and density[tail] > STAYS_UP * density[beside]
            if side * (ends[tail] - self.centres[beside]) > 0 and not stays_up:
                error += abs(self.edges[tail] - self.edges[beside])
        return ends, error

    def _local(self, sd: float) -> Array:
        """[replicate, bin]: the density by a fourth-order Gaussian kernel.

        A sharp peak makes a flat-top kernel ring all through the tails, where this one is quiet.
        """
        raw = self._marginal.masses[-1]
        u = np.square(2 * np.pi * np.fft.rfftfreq(raw.shape[1], self._marginal.step) * sd) / 2
        masses = np.fft.irfft(np.fft.rfft(raw) * (1 + u) * np.exp(-u))[:, self._inner[1:]]
        density = self.density[self.usual].copy()
        density[:, 1:-1] = masses / np.diff(self.edges)[1:-1]
        return np.asarray(density)

    def _region(self, density: Array, masses: Array, mass: float) -> Array:
        descending = np.argsort(-density)
        enough = np.argmax(np.cumsum(masses[descending]) >= mass)
        # Whole bins hold a little too much, so adjust the level until the ends between them fit.
        high, low = density[descending[np.clip([enough - 4, enough + 4], 0, len(density) - 1)]]
        levels, running = np.linspace(high, low, 9), np.concatenate([[0], np.cumsum(masses)])
        reached = (np.interp(self._ends(density, x), self.edges, running) for x in levels)
        held = np.nan_to_num([np.diff(pairs)[::2].sum() for pairs in reached])
        return self._ends(density, float(np.interp(mass, held, levels)))

    def _ends(self, density: Array, level: float) -> Array:
        inside = np.ravel(runs(density >= level)).astype(int)
        outside = np.clip(inside + np.resize([-1, 1], len(inside)), 0, len(density) - 1)
        share = (density[inside] - level) / (density[inside] - density[outside])
        ends = self.centres[inside] + share * (self.centres[outside] - self.centres[inside])
        return np.where(inside == outside, np.resize(self.edges[[0, -1]], len(inside)), ends)

    def mode(self) -> tuple[float, float]:
        """The highest point and its error."""
        mean = self.density[self.usual].mean(axis=0).clip(0, 1e300)
        top = int(mean.argmax())
        for end, beyond in ((0, self.levels), (-1, 1 - self.levels + self.masses[-1].mean(axis=0))):
            if self._peaks_at(end, top, beyond):
                return float(self.edges[end]), 0.0
        # Newton's step from the highest bin, since slopes show their noise better than peaks do.
        hill = next(run for run in runs(mean >= HILL * mean[top]) if run[0] <= top <= run[1])
        around = np.clip(
            top + max(1, (hill[1] - hill[0]) // 8) * np.arange(-3, 4), 0, len(mean) - 1
        )
        x = self.centres[around]
        slopes = np.gradient(self.density[: self.usual + 3][..., around], x, axis=2)[..., 1:-1]
        bend = np.gradient(slopes[self.usual].mean(axis=0), x[1:-1])[2]
        bandwidth, error = best_bandwidth(slopes / bend, raw_bias=np.inf)
        mode = x[3] - slopes[bandwidth, :, 2].mean() / bend
        return float(np.clip(mode, x[0], x[-1])), error

    def _peaks_at(self, end: int, top: int, beyond: Array) -> bool:
        """Whether the density beside a bound is as high as any, to within its noise."""
        density, near = self.density[self.usual].mean(axis=0), beyond <= max(beyond[end], TAIL[1])
        edge = self.masses[self.usual][:, near].sum(axis=1) / np.diff(self.edges)[near].sum()
        if near[top]:
            return bool(top == end % len(near) or density[end] > FALLS * density[top])
        level = edge.mean() + min(replicate_error(edge), edge.mean() / 100) > AS_HIGH * density[top]
        return bool(level and beyond[top] < BESIDE)


def _level_at_ends(marginal: Marginal) -> Array:
    """Whether the density runs level into each bound. If so, a closer look shows only ripples."""
    t = marginal.positions(ENDS)[marginal.overall[0]].mean(axis=0)
    widths = np.diff([marginal.scale.low, *marginal.scale.back(t), marginal.scale.high])
    return np.asarray(abs(np.log(widths[[0, -1]] / widths[[1, -2]])) < ALIKE)


def _agreed(estimates: list[list[Array]]) -> tuple[Array, float]:
    """Of estimates[bandwidth][replicate], those that agree best, and their error."""
    best: tuple[Array, float] = estimates[0][0], np.inf
    for size in sorted({len(replicates[0]) for replicates in estimates} - {0}):
        alike = np.array(
            [replicates for replicates in estimates if {*map(len, replicates)} == {size}]
        )
        if len(alike) > 1:
            bandwidth, error = best_bandwidth(alike, raw_bias=np.inf)
            if (error := error * size**0.5) < best[1]:  # the worst end's, not the average
                best = alike[bandwidth].mean(axis=0), error
    return best
