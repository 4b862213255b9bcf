"""Figures of a finite mixture: an outcome's distribution at each point of one sample, by weight.

Arrays run over the rows, and then over the replicates where they have a second axis.
"""

from collections.abc import Mapping

import numpy as np

from gridbayes.analysis.prediction.rows import Points, on_rows
from gridbayes.analysis.quantities.pushforward import discrete_quantile_error
from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution
from gridbayes.formula.properties import Range, bounds
from gridbayes.formula.row_sum import TILE
from gridbayes.formula.tree import defined, where
from gridbayes.inference.sample import replicate_error
from gridbayes.numerics.roots import first_reaching
from gridbayes.numerics.special import ndtri

NEWTON_STEPS = 4
MAX_SUMMED = 200  # counts, whose chances cost about as much as a search along their tails
SURE = 1.5  # widths past a guess at a quantile, within which it nearly always lies
ROUNDING = 1e-9  # of a level, so that a step that reaches it exactly counts
PANELS = np.sinh(np.linspace(-12, 12, 33))  # in widths, for integrating over an outcome
NODES, WEIGHTS = np.polynomial.legendre.leggauss(3)
CLOSE = 0.02  # normal scores: a last Newton step this long errs by about its square


def cumulative(sample: Points, of: Distribution, x: Array) -> Array:
    """[row, replicate]: P(Y ≤ x)."""
    return sample.expect(np.exp(of.log_tails(x)[0]), len(x))


def _bracketed(sample: Points, of: Distribution, level: float, guess: Array, width: Array) -> Array:
    """Slow but sure. The search is on the normal score, where the curve is nearly straight."""
    target = ndtri(level * (1 - ROUNDING))

    def shortfall(x: Array, rows: Array) -> Array:
        return np.asarray(
            ndtri(cumulative(sample, on_rows(of, rows), x).mean(axis=1).clip(0, 1)) - target
        )

    step = np.maximum(width / 2, of.family.discrete)
    return first_reaching(shortfall, guess - step, step, of.family.discrete)


def whole_quantile(
    sample: Points, of: Distribution, level: float, guess: Array, width: Array
) -> tuple[Array, Array]:
    """The quantile, and its error over the target. It is exact unless a step is near the level."""
    x, steps = _summed(sample, of, level, np.ceil(guess + SURE * width) + 1)
    if len(rest := np.flatnonzero(np.isnan(x))):
        left = on_rows(of, rest)
        x[rest] = _bracketed(sample, left, level, guess[rest], width[rest])
        through = cumulative(sample, left, x[rest])
        chance = sample.expect(np.exp(defined(left.log_density(x[rest]))), len(rest))
        steps[:, rest] = through - chance, through
    return x, discrete_quantile_error(steps, level)


def _summed(sample: Points, of: Distribution, level: float, last: Array) -> tuple[Array, Array]:
    """The quantile of small counts, by adding up chances, which are far cheaper than tails.

    It is NaN on rows where it lies past `last`. Also gives P(Y < x) and P(Y ≤ x), as
    [2, row, replicate].
    """
    x, steps = np.full(len(last), np.nan), np.zeros((2, len(last), len(sample.p)))
    low = of.support()[0]
    if not isinstance(low, float):
        return x, steps
    order = np.argsort(last)[: np.count_nonzero(last - low < MAX_SUMMED)]
    sizes = np.cumsum(np.maximum(last[order] - low, 1)) * sample.p.size
    for rows in (
        np.split(order, np.flatnonzero(np.diff(sizes // (2 * TILE))) + 1) if len(order) else ()
    ):
        values = np.arange(low, max(last[rows[-1]], low) + 1)
        known = on_rows(of, rows).map(sample.evaluate)
        chances = np.exp(defined(known.log_density(values.reshape(-1, 1, 1, 1))))
        chances = np.broadcast_to(chances, (len(values), len(rows), *sample.p.shape))
        chances = np.einsum("kijp,jp->kij", chances, sample.p)
        through = np.cumsum(chances, axis=0)
        reached = through.mean(axis=2) >= level * (1 - ROUNDING)
        at = reached.argmax(axis=0), np.arange(len(rows))
        x[rows] = np.where(reached[-1], values[at[0]], np.nan)
        steps[:, rows] = through[at] - chances[at], through[at]
    return x, steps


def smooth_quantile(
    sample: Points, of: Distribution, level: float, guess: Array, width: Array
) -> tuple[Array, Array]:
    """The quantile and its error: by Newton's method, or by bracketing on rows where that fails."""
    x, error, rows, target = guess.copy(), np.empty(len(guess)), np.arange(len(guess)), ndtri(level)
    for step in range(NEWTON_STEPS + 1):
        left = on_rows(of, rows)
        if step == NEWTON_STEPS:
            x[rows] = _bracketed(sample, left, level, guess[rows], width[rows])
        replicates = cumulative(sample, left, x[rows])
        density = sample.expect(np.exp(defined(left.log_density(x[rows]))), len(rows)).mean(axis=1)
        score, spread = ndtri(replicates.mean(axis=1)), replicate_error(replicates, axis=1)
        error[rows] = np.where(spread > 0, spread / density, 0)
        if step < NEWTON_STEPS:
            x[rows] -= (score - target) * np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi) / density
        close = (abs(score - target) < CLOSE / (1 + abs(target))) & np.isfinite(x[rows])
        if not len(rows := rows[~close]):
            break
    return x, error


def integrated_moments(
    sample: Points, of: Distribution, centre: Array, width: Array, ranges: Mapping[str, Range]
) -> tuple[Array, Array]:
    """[row, replicate]: two moments about the centre, as areas beside the cumulative curve."""
    first, second = np.empty((2, len(centre), len(sample.p)))
    for i in range(len(centre)):
        row = on_rows(of, i)
        low, high = (bounds(end, ranges)[side] for side, end in enumerate(row.support()))
        edges = np.unique(np.clip(width[i] * PANELS, low - centre[i], high - centre[i]))
        halves = np.diff(edges)[:, None] / 2
        x, weights = (edges[:-1, None] + halves * (1 + NODES)).ravel(), (halves * WEIGHTS).ravel()
        below, above = row.log_tails(centre[i] + x)
        tails = sample.expect(np.exp(where(1.0 * (x > 0), above, below)), len(x))
        first[i], second[i] = np.sign(x) * weights @ tails, 2 * abs(x) * weights @ tails
    return first, second
