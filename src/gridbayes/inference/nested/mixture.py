"""The standard figures of conditional distributions, mixed over a subsample of θ.

Averaging whole distributions is Rao-Blackwellisation: only θ is left to add any error. Arrays are
[level or figure, row], with a row for each member of a group.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.nested import controls
from gridbayes.inference.nested.atoms import Opened, opened
from gridbayes.inference.nested.conditionals import (
    BEYOND,
    Conditionals,
    DiscreteConditionals,
    Distributions,
    Link,
    NormalConditionals,
)
from gridbayes.inference.nested.subsample import Subsample
from gridbayes.inference.sample import MOMENT_TARGET, QUANTILE_TARGET, replicate_error
from gridbayes.inference.summary import LEVELS
from gridbayes.numerics.special import ndtri

CHANCES = np.array(list(LEVELS.values()))[:, None]
SCORES = ndtri(CHANCES)
CLOSE = 0.02  # in normal scores: from here one step of Newton's method is exact enough
CLOSE_IF_LINKED = 0.002  # since `exp` can make much of a step that is slight on the log scale
MAX_STEPS = 60
NO_GUESS = np.array(np.nan)
NOISY = 0.5  # of its target: the error from which a figure gets a control variate
# In widths: a conditional sd under which chances are smoothed, and the kernel's. Its bias is then
# under a tenth of the target in a Normal marginal.
NARROW, BANDWIDTH = 0.15, 0.2


class Reading(NamedTuple):
    """The figures [figure, row], and their errors from three sources."""

    values: Array
    sample: Array  # the whole sample of θ
    subsample: Array
    rule: Array  # the conditionals' own


def mixture_summaries(of: Conditionals, over: Subsample, link: Link | None) -> Reading:
    """Of link(y): its mean, its sd and the standard quantiles."""
    rough = abs(over.expected(of.error)).mean(axis=-1)
    plain = _conditional_moments(of, None)
    mean, sd, _, cut_off = _conditional_moments(of, link) if link else plain
    moments = _moments(over, mean, sd)
    lost = BEYOND * abs(over.expected(cut_off)).mean(axis=-1) / (2 * moments[0, 1] + 1e-300)
    moments[3] = moments[0, 1] * rough + lost
    near = CLOSE_IF_LINKED if link else CLOSE
    if isinstance(of, DiscreteConditionals):
        found = _discrete_quantiles(of, over)
        quantiles = np.array([found, *[0 * found] * 3])
    elif smooth := opened(of, moments[0, 1]):
        quantiles = _mapped(_continuous_quantiles(smooth, over, plain, rough, near), smooth.closed)
    else:
        quantiles = _continuous_quantiles(of, over, plain, rough, near)
    quantiles = _mapped(quantiles, link) if link else quantiles
    return Reading(*np.concatenate([moments, quantiles], axis=1))


def _mapped(quantiles: Array, link: Link) -> Array:
    """A `Reading` of them, through a monotone function."""
    y, errors = quantiles[0, ..., None], quantiles[1:, ..., None]
    found = np.concatenate([[link(y)], abs(link(y + errors) - link(y - errors)) / 2])[..., 0]
    # The levels are symmetric, so a falling link swaps them.
    return np.where(found[0, 0] > found[0, -1], found[:, ::-1], found)


def _conditional_moments(of: Conditionals, link: Link | None) -> Array:
    """[mean, sd, skewness or the variance at the rule's ends, row, N]"""
    if link is None and isinstance(of, NormalConditionals):
        return np.array(np.broadcast_arrays(of.centre, of.scale, 0, 0))
    y, p = of.masses()
    x = y if link is None else np.where(p > 0, link(y), 0.0)
    mean = (p * x).sum(axis=0)
    squares = p * np.square(x := x - mean)
    sd = np.sqrt(squares.sum(axis=0))
    skewness = np.nan_to_num(np.einsum("k...,k...->...", squares, x) / sd**3)
    return np.array([mean, sd, skewness, squares[list(of.ends)].sum(axis=0)])


def _moments(over: Subsample, mean: Array, sd: Array) -> Array:
    """A `Reading` of the mean and the sd."""
    # About a typical mean, or rounding would give an error to a value that is certain or near 1e9.
    origin = np.nan_to_num(mean[:, over.weights[0].argmax()])
    means = over.expected(mean := mean - origin[:, None])
    mean = mean - (shift := means.mean(axis=1))[:, None]
    squares = mean * mean + sd * sd
    variances, noise = over.expected(squares), over.error(np.array([mean, squares]))
    typical = abs(variances.mean(axis=1))
    if len(rows := np.flatnonzero(noise[1] > 2 * NOISY * MOMENT_TARGET * typical)):
        unit = typical[rows, None]
        found, left = controls.mean_square(over, mean[rows] / unit**0.5, sd[rows] / unit**0.5)
        better = (left := left * typical[rows]) < noise[1, rows]
        variances[rows[better]], noise[1, rows[better]] = (found * unit)[better], left[better]
    spread = np.sqrt(np.maximum(variances.mean(axis=1), 0))
    errors = np.array([replicate_error(np.array([means, variances]), axis=2), noise])
    errors[:, 1] /= 2 * spread + 1e-300
    return np.array([[origin + shift, spread], *errors, [0 * spread] * 2])


def mixture_quantiles(
    of: Distributions, expected: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """Points near the quantiles, and the chance below and the density at each [..., replicate].

    Where the search fails the chance is NaN.
    """
    y, below, density = _near_quantiles(of, expected, CLOSE)
    return y, expected(below), expected(density)


def _near_quantiles(
    of: Distributions, expected: Callable[[Array], Array], near: float, bell: Array = NO_GUESS
) -> tuple[Array, Array, Array]:
    """The same before averaging. By Newton's method on the normal score, inside a bracket.

    It starts from the quantiles of a `bell`, where those are like a guess that ignores heavy tails.
    """
    middle = np.median(of.centre, axis=1, keepdims=True)
    width = expected(np.log(np.hypot(of.scale, of.centre - middle))).mean(axis=-1)
    stride = np.exp(width) + np.zeros(SCORES.shape)
    y = middle[:, 0] + 1.1 * stride * SCORES
    y = np.where(abs(bell - y) < stride, bell, y)
    low, high = np.full((2, *y.shape), np.inf) * [[[-1]], [[1]]]
    for _ in range(MAX_STEPS):
        below, density = of.cumulative(y[..., None])
        step, short = _newton_step(expected(below), expected(density))
        if ((close := abs(short) < near) | np.isnan(short)).all():
            break
        low, high, stride = np.where(short > 0, y, low), np.where(short > 0, high, y), 2 * stride
        inside = (y + step >= low) & (y + step <= high) & (abs(step) < stride)
        halved = np.where(np.isfinite(high - low), (low + high) / 2, y + np.sign(short) * stride)
        y = np.where(inside, y + step, np.where(close, y, halved))
    below[~close] = np.nan
    return y, below, density


def _bell_quantiles(over: Subsample, mean: Array, sd: Array, skewness: Array) -> Array:
    """From the mixture's first three moments, by the Cornish-Fisher expansion."""
    weights, variance = over.weights.mean(axis=0), sd * sd
    shift = mean - (centre := mean @ weights)[:, None]
    second = (shift * shift + variance) @ weights
    third = (shift * (shift * shift + 3 * variance) + skewness * sd * variance) @ weights
    return np.asarray(centre + np.sqrt(second) * SCORES + third / second * (SCORES**2 - 1) / 6)


def _newton_step(below: Array, density: Array) -> tuple[Array, Array]:
    """The step to each quantile, and how far short of its own the normal score is."""
    score = ndtri(below.mean(axis=-1).clip(0, 1))
    pace = np.exp(-np.square(score) / 2) / np.sqrt(2 * np.pi) / density.mean(axis=-1)
    return (SCORES - score) * pace, SCORES - score


def _continuous_quantiles(
    of: Distributions, over: Subsample, moments: Array, rough: Array, near: float
) -> Array:
    """A `Reading` of them."""

    def reading() -> Array:
        (step, short), slope = _newton_step(*found), abs(found[1].mean(axis=-1))
        sample, subsample = replicate_error(found[0], axis=-1), noise[0] + abs(step) * noise[1]
        errors = [sample / slope, subsample / slope + abs(step * short) / 2, rough / 2 / slope]
        values = y + np.nan_to_num(step, posinf=0, neginf=0)
        return np.array([values, *np.nan_to_num(errors, nan=np.inf)])

    y, *at_y = _near_quantiles(of, over.expected, near, _bell_quantiles(over, *moments[:3]))
    found, noise = over.expected(x := np.array(at_y)), over.error(x)
    first = reading()
    width = (y[-1] - y[0]) / (SCORES[-1] - SCORES[0])
    # Where a label has very many rows, the shared intercept all but fixes its effect. Its chances
    # are then steps in θ, which only a huge sample could average, and whose error is hard to see.
    narrow = over.expected(moments[1] ** 4).mean(axis=1) < (NARROW * width) ** 4
    narrow &= not isinstance(of, Opened)  # whose moments are not those of its chances
    noisy = (first[2] > NOISY * QUANTILE_TARGET * width).any(axis=0) & (not over.is_whole)
    if not len(rows := np.flatnonzero(noisy | narrow)):
        return first
    (mean, sd, skewness, _), middle, unit = moments[:, rows], y[1, rows, None], width[rows, None]
    x = np.concatenate([x[0][:, rows], x[1][:, rows] * unit])
    standard = (y[:, rows] - middle.T) / unit.T, (mean - middle) / unit, sd / unit
    each, left = _controlled_chances(over, x, *standard, skewness, narrow[rows])
    found[:, :, rows] = each[: len(y)], each[len(y) :] / unit
    noise[:, :, rows] = left[: len(y)], left[len(y) :] / unit.T
    # No better where conditionals are far from Normal, or smoothed across an edge or a gap.
    second = reading()
    better = second[2] < np.maximum(first[2], narrow * QUANTILE_TARGET * width)
    return np.where(better, second, first)


def _controlled_chances(
    over: Subsample, x: Array, y: Array, mean: Array, sd: Array, skewness: Array, narrow: Array
) -> tuple[Array, Array]:
    """The expectation of x, the chances below y and then the densities, and its error.

    Those of `narrow` rows are smoothed.
    """
    control = controls.chances(y, over.expected(skewness).mean(axis=1) * ~narrow)
    if not narrow.any():
        return controls.controlled(over, x, mean, sd, control)
    control = controls.smoothed(control, BANDWIDTH * narrow)
    x = np.where(narrow[:, None], control(mean, sd), np.concatenate([x, 0 * x]))
    (each, bias), (left, _) = (
        np.split(part, 2) for part in controls.controlled(over, x, mean, sd, control)
    )
    # The next term of the Edgeworth series, at most: smoothed conditionals are taken to be Normal.
    unskewed = narrow * abs(over.expected(skewness * sd**3)).mean(axis=1) / 15
    # The bias is a wave in y, so it may be 0 here by chance. With its slope it gives the height.
    chance, slope = np.split(bias := abs(bias.mean(axis=2)), 2)
    bias[: len(y)] = np.hypot(chance, 2 * BANDWIDTH * slope)
    return each, left + bias + unskewed


def _discrete_quantiles(of: DiscreteConditionals, over: Subsample) -> Array:
    p = over.expected(of.p).mean(axis=-1)
    order = np.argsort(values := np.broadcast_to(of.values[..., 0], p.shape), axis=0)
    running = np.cumsum(np.take_along_axis(p, order, axis=0), axis=0)
    picks = np.array([(running[:-1] < level - 1e-12).sum(axis=0) for level in LEVELS.values()])
    return np.take_along_axis(np.sort(values, axis=0), picks, axis=0)
