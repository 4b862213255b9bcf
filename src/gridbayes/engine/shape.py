"""The mode and the highest-density intervals of a continuous quantity, on its own scale."""

from collections.abc import Iterator

import numpy as np

from gridbayes.belief import Array
from gridbayes.belief.distribution import runs
from gridbayes.engine.cells import disagreement
from gridbayes.engine.marginal import Marginal, steadiest

TILT = 3e-4  # favours the middle just enough to break the ties of a flat density


class Shape:
    """Densities [rung, copy, bin], with all beyond the outermost levels lumped into end bins."""

    def __init__(self, marginal: Marginal, outermost: float = 1e-4) -> None:
        cumulative, scale = marginal.cumulative, marginal.scale
        first, last = np.searchsorted(cumulative[-1].mean(axis=0), [outermost, 1 - outermost])
        inner = slice(max(first - 1, 0), last + 1)
        edges = scale.back(marginal.start + marginal.step * (np.arange(cumulative.shape[2]) + 0.5))
        distinct = np.flatnonzero(np.diff(edges[inner], prepend=-np.inf) > 0)
        self.edges = np.concatenate([[scale.low], edges[inner][distinct], [scale.high]])
        smoothest = steadiest(cumulative[..., inner][..., :: 1 + (last - first) // 256], np.inf)[0]
        cumulative = cumulative[max(smoothest - 2, 0) :, :, inner][..., distinct]
        self.masses = np.diff(cumulative, prepend=0, append=1)
        self.density = np.nan_to_num(self.masses / np.diff(self.edges), posinf=1e300)
        self.levels = np.cumsum(self.masses[-1].mean(axis=0))
        finite = np.clip(
            self.edges,
            2 * self.edges[1] - self.edges[2 % len(self.edges)],
            2 * self.edges[-2] - self.edges[-3],
        )
        self.centres = (finite[1:] + finite[:-1]) / 2

    def hdi(self, mass: float) -> tuple[Array, float]:
        """The ends of the intervals, in pairs, and their error."""
        tilt = 1 - TILT * np.square(2 * self.levels - 1)
        readings = [
            [self._region(d * tilt, m, mass) for d, m in zip(density, masses, strict=True)]
            for density, masses in zip(self.density, self.masses, strict=True)
        ]
        return _agreed(readings)

    def _region(self, density: Array, masses: Array, mass: float) -> Array:
        descending = np.argsort(-density)
        enough = min(int(np.argmax(np.cumsum(masses[descending]) >= mass)), len(density) - 1)
        running, level = np.concatenate([[0], np.cumsum(masses)]), density[descending[enough]]
        # Whole bins hold a little too much, so raise the level until the ends between bins fit.
        nearby = density[descending[np.clip([enough - 3, enough + 3], 0, len(density) - 1)]]
        levels, held = np.linspace(*nearby, 5) if nearby[1] > 0 else np.array([level]), []
        for level in levels:
            held.append(
                np.diff(np.interp(self._ends(density, level), self.edges, running))[::2].sum()
            )
        return self._ends(density, float(np.interp(mass, np.nan_to_num(held), levels)))

    def _ends(self, density: Array, level: float) -> Array:
        ends = []
        for first, last in runs(density >= level):
            for inside, outside, bound in ((first, first - 1, 0), (last, last + 1, -1)):
                if not 0 <= outside < len(density):
                    ends.append(self.edges[bound])
                    continue
                share = (density[inside] - level) / (density[inside] - density[outside])
                ends.append(
                    self.centres[inside] + share * (self.centres[outside] - self.centres[inside])
                )
        return np.array(ends)

    def mode(self) -> tuple[float | None, float]:
        """The highest point and its error; None where the top is flat."""
        central = (self.levels > 0.01) & (self.levels < 0.99)
        for density, masses in zip(self.density, self.masses, strict=True):
            mean, noise = density.mean(axis=0)[central], disagreement(density)[central]
            top = mean + noise > 0.998 * np.max(mean - noise, initial=0)
            if (
                masses.mean(axis=0)[central][top].sum() > 0.3
                and np.median(noise[top] / mean[top]) < 0.01
            ):
                return None, 0.0
        mode, error = _agreed([list(self._peaks(density)) for density in self.density])
        return float(mode[0]), error

    def _peaks(self, density: Array) -> Iterator[Array]:
        """Each copy's reading of the peak that they show together."""
        mean = density.mean(axis=0)
        top = int(mean.argmax())
        for end, near in ((0, self.levels[top] < 0.01), (-1, self.levels[top] > 0.99)):
            if top == end % len(mean) or (near and mean[end] > 0.7 * mean[top]):
                yield from np.full((len(density), 1), self.edges[end])
                return
        x = self.centres[top - 1 : top + 2]
        slopes = np.diff(density[:, top - 1 : top + 2]) / np.diff(x)
        share = slopes[:, :1] / (slopes[:, :1] - slopes[:, 1:])
        yield from (x[0] + x[1]) / 2 + share * (x[2] - x[0]) / 2


def _agreed(readings: list[list[Array]]) -> tuple[Array, float]:
    """Of readings[rung][copy], those on which the copies and the next rung agree best."""
    best: tuple[Array, float] = readings[0][0], np.inf
    for copies, sharper in zip(readings, [*readings[1:], readings[-2]], strict=True):
        if len({len(reading) for reading in copies + sharper}) == 1:
            mean = np.mean(copies, axis=0)
            error = (disagreement(np.array(copies)) + abs(mean - np.mean(sharper, axis=0))).max()
            best = (mean, float(error)) if error < best[1] else best
    return best
