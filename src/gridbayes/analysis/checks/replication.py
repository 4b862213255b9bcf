"""Graphical posterior predictive checks: the data beside replicated data sets.

Each function reduces both to one statistic, such as averages in bins or a survival curve, and
gives the observed value with the 5% and 95% points of the replicated ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridbayes.analysis.prediction.rows import on_rows
from gridbayes.analysis.simulation import affordable, by_draw, posterior_draws
from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution
from gridbayes.formula.tree import Formula
from gridbayes.inference.fitted import Fitted
from gridbayes.model.problem import Observation

SIMULATED = 400_000  # outcomes in all, unless that would leave fewer data sets than FEWEST
FEWEST, MOST = 200, 20_000
CURVE = 4_000  # draws at each point of a curve
BINS = 10
PLACES = 120  # along a curve that follows the rows
EM_STEPS = 100
FENCE = 5  # interquartile ranges beyond which a histogram is cut, lest a tail squash the rest
ENDS = (0.05, 0.95)


class Band(NamedTuple):
    """At each place, a value between the ends of the model's 90% range."""

    at: Array
    low: Array
    value: Array
    high: Array

    @property
    def inside(self) -> int:
        return int(np.count_nonzero((self.low <= self.value) & (self.value <= self.high)))


@dataclass(frozen=True, eq=False)
class Replicates:
    rows: Array  # positions in the table
    seen: Array
    upper: Array  # the most that the true value can be
    trials: Array | None  # where an outcome counts successes
    simulated: Array  # [row, data set]

    @property
    def censored(self) -> Array:
        return np.asarray(self.upper > self.seen)

    def shares(self, values: Array) -> Band:
        """Of the rows that have each value."""
        low, high = np.quantile([(self.simulated == x).mean(axis=0) for x in values], ENDS, axis=1)
        return Band(values, low, (self.seen == values[:, None]).mean(axis=1), high)

    def averages(self, codes: Array) -> Band:
        """Of the rows that share each code; rates, where there are trials."""
        sizes = np.bincount(codes, self.trials)
        totals = np.zeros((len(sizes), self.simulated.shape[1]))
        np.add.at(totals, codes, self.simulated)
        low, high = np.quantile(totals, ENDS, axis=1) / sizes
        return Band(np.arange(len(sizes)), low, np.bincount(codes, self.seen) / sizes, high)

    def binned(self, x: Array) -> Band:
        """Averages in sets of rows with similar x."""
        cuts = np.unique(x) if len(np.unique(x)) <= BINS else np.quantile(x, np.arange(BINS) / BINS)
        codes = np.unique(np.searchsorted(cuts, x, side="right"), return_inverse=True)[1]
        return self.averages(codes)._replace(at=np.bincount(codes, x) / np.bincount(codes))

    def along(self, x: Array, discrete: bool) -> Band:
        """The outcome's range at the values of the one column that it depends on."""
        at, first = np.unique(x, return_index=True)
        some = np.unique(np.linspace(0, len(at) - 1, PLACES).round().astype(int))
        return _predictive_band(at[some], self.simulated[first[some]], discrete)

    def edges(self, bins: int, whole: bool, cover: bool) -> Array:
        """For a histogram, which reaches every observed value if it is to `cover` them."""
        values = np.append(self.simulated, self.seen)
        low, q1, q3, high = np.quantile(values, [0.002, 0.25, 0.75, 0.998])
        if q3 > q1:
            low, high = max(low, q1 - FENCE * (q3 - q1)), min(high, q3 + FENCE * (q3 - q1))
        if cover:
            low, high = min(low, self.seen.min()), max(high, self.seen.max())
        if whole:
            step = np.ceil((high - low + 1) / bins)
            return np.arange(np.floor(low) - 0.5, high + step, step)
        return np.linspace(low, high, bins + 1)

    def counts(self, edges: Array) -> tuple[Band, Array]:
        """The rows in each bin, and the model's mean count there."""
        counts = np.diff([(self.simulated < edge).sum(axis=0) for edge in edges], axis=0)
        low, high = np.quantile(counts, ENDS, axis=1)
        seen = np.histogram(self.seen, edges)[0]
        return Band((edges[:-1] + edges[1:]) / 2, low, seen, high), counts.mean(axis=1)

    def survival(self) -> Band:
        """The share that last beyond each time, allowing for censoring."""
        last = np.where(np.isinf(self.upper), self.seen, self.upper).max()
        at = np.linspace(min(self.seen.min(), 0), last, 120)
        low, high = np.quantile([(self.simulated > t).mean(axis=0) for t in at], ENDS, axis=1)
        intervals = np.isfinite(self.upper[self.censored]).any()
        return Band(at, low, self._turnbull(at) if intervals else self._kaplan_meier(at), high)

    def _kaplan_meier(self, at: Array) -> Array:
        order = np.lexsort([self.censored, self.seen])
        times, ended = self.seen[order], ~self.censored[order]
        surviving = np.append(1, np.cumprod(1 - ended / np.arange(len(times), 0, -1)))
        return np.asarray(surviving[np.searchsorted(times, at, side="right")])

    def _turnbull(self, at: Array) -> Array:
        """By expectation–maximisation. Cell i ends at `at[i]`, and a last one lies beyond."""
        last = at.searchsorted(self.upper)
        first = np.minimum(at.searchsorted(self.seen, "right"), last)
        cells = np.arange(len(at) + 1)
        possible = 1.0 * ((first[:, None] <= cells) & (cells <= last[:, None]))
        p = np.full(len(cells), 1 / len(cells))
        for _ in range(EM_STEPS):
            p *= 1 / (possible @ p) @ possible / len(possible)
        return np.asarray(1 - np.cumsum(p)[:-1])


def replicate(fitted: Fitted, observations: Sequence[Observation]) -> Replicates:
    """Data sets like the parts of one line."""
    n = affordable(
        fitted, np.clip(SIMULATED / sum(len(rows.x) for rows in observations), FEWEST, MOST)
    )
    draws = posterior_draws(fitted, n, *(v for o in observations for v in o.distribution.values))
    rng, known = np.random.default_rng(1), [n for n in map(trials, observations) if n is not None]
    return Replicates(
        np.concatenate([rows.rows for rows in observations]),
        np.concatenate([rows.x for rows in observations]),
        np.concatenate(list(map(_upper, observations))),
        np.concatenate(known) if known else None,
        np.concatenate([_outcomes(o.distribution, len(o.x), draws, rng) for o in observations]),
    )


def predictive_curve(fitted: Fitted, rows: Observation, at: Array) -> Band:
    """The outcome's median, or a count's mean, on each row. Common random numbers smooth it."""
    of = rows.distribution
    draws = posterior_draws(fitted, affordable(fitted, CURVE), *of.values)
    each = (_outcomes(on_rows(of, i), 1, draws, np.random.default_rng(1)) for i in range(len(at)))
    return _predictive_band(at, np.concatenate(list(each)), of.family.discrete)


def _predictive_band(at: Array, simulated: Array, discrete: bool) -> Band:
    if not discrete:
        return Band(at, *np.quantile(simulated, [0.05, 0.5, 0.95], axis=1))
    # Each count is spread over its unit, or the band's edge would jump with the simulation's noise.
    spread = simulated + np.linspace(-0.5, 0.5, simulated.shape[1])
    low, high = np.quantile(spread, ENDS, axis=1).clip(simulated.min(), simulated.max())
    return Band(at, low, simulated.mean(axis=1), high)


def rate_curve(fitted: Fitted, rows: Observation, at: Array) -> Band:
    """The posterior of the chance of a success, on each row."""
    family = rows.distribution.family
    rate = family.moments()[0] / family.trials()
    rates = by_draw(rate, posterior_draws(fitted, affordable(fitted, CURVE), rate), len(at))
    return Band(at, *np.quantile(rates, [0.05, 0.5, 0.95], axis=1))


def trials(rows: Observation) -> Array | None:
    """Of each row, if it counts successes in a known number."""
    n = rows.distribution.family.trials()
    return None if n is None or isinstance(n, Formula) else np.broadcast_to(n, len(rows.x))


def _upper(rows: Observation) -> Array:
    unbounded = np.full(len(rows.x), np.inf) if rows.censored else rows.x
    return unbounded if rows.upper is None else rows.upper


def _outcomes(
    of: Distribution, rows: int, draws: dict[str, Array], rng: np.random.Generator
) -> Array:
    """[row, draw]"""
    filled = of.map(lambda value: by_draw(value, draws, rows))
    return filled.draw(rng, by_draw(0.0, draws, rows).shape)
