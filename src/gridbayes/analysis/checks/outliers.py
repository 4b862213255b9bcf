"""Where each observation lies in its predictive distribution, and which ones are outliers.

The place is the probability integral transform (PIT), averaged over posterior draws. An outlier
drags the fit toward itself and hides, so each row is judged by leave-one-out cross-validation,
through truncated importance sampling. That falls short for the rows that pull hardest, so where a
refit is cheap those are really left out. Arrays run over the rows of all the observations in turn.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gridbayes.analysis.prediction.rows import on_rows
from gridbayes.analysis.simulation import (
    HUGE,
    affordable,
    block_size,
    by_draw,
    in_parts,
    is_small,
    posterior_draws,
    size,
)
from gridbayes.belief import Array
from gridbayes.errors import Error
from gridbayes.families.distribution import Distribution
from gridbayes.formula.tree import Variable, by_row, defined, names
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.solver import solve
from gridbayes.model.problem import Observation
from gridbayes.numerics.resampling import systematic
from gridbayes.numerics.roots import first_reaching

EVALUATIONS = 400_000  # rows times draws, unless that would leave fewer draws than FEWEST
FEWEST, MOST = 32, 8_000
GUESSES = 100  # simulated outcomes, from which the search for a quantile starts
COARSEST = 6  # halvings of the sample of a huge block
MANY = 2_000  # rows in a block, among which no one has much pull
SUSPECTS = 2  # rows that are left out in turn, when none is plainly an outlier
SUSPECT_WITHIN = 40  # times the chance that marks an outlier
STRONG_PULL = 1.0  # a row that drags the fit this hard is a suspect, wherever it seems to lie
MAX_ROUNDS = 4
MAX_LEFT_OUT = 0.25  # of the rows; beyond that the fault is the model's


class Places(NamedTuple):
    """A count or a censored time spans the levels from `below` to `through`."""

    below: Array
    through: Array
    p: Array  # the chance of a value as far out, on either side
    p_left_out: Array  # the same, under the posterior of the other rows
    pull: Array  # the posterior variance of the row's log likelihood


def places(fitted: Fitted, observations: Sequence[Observation]) -> Places:
    distinct, kinds = zip(*map(_distinct, observations), strict=True)
    n = affordable(
        fitted, np.clip(EVALUATIONS / sum(len(rows.x) for rows in distinct), FEWEST, MOST)
    )
    draws = posterior_draws(fitted, n, *(v for rows in distinct for v in rows.distribution.values))
    found = (np.hstack([_places(part, draws) for part in in_parts(rows, n)]) for rows in distinct)
    return Places(*np.hstack([each[:, kind] for each, kind in zip(found, kinds, strict=True)]))


def search(fitted: Fitted, start: Places, limit: float) -> tuple[Array, Fitted]:
    """Each row's chance of being as far out, and the fit without the rows below the limit."""
    observations, judge, found = fitted.problem.observations, fitted, start
    few = np.concatenate([_refittable(fitted, rows) for rows in observations])
    out, p = np.zeros(len(few), bool), start.p_left_out
    for _ in range(MAX_ROUNDS):
        candidates = few & ~out
        if not (more := candidates & (p < limit)).any():
            far, pull = np.where(candidates, p, 1), np.where(candidates, found.pull, 0)
            suspects = [i for i in np.argsort(far)[:SUSPECTS] if far[i] < SUSPECT_WITHIN * limit]
            suspects += [pull.argmax()] if pull.max() > STRONG_PULL else []
            more = _hidden(fitted, out, dict.fromkeys(suspects), limit)
        out |= more
        refit = _without(fitted, out) if more.any() and out.mean() <= MAX_LEFT_OUT else None
        if refit is None:
            break
        judge, found = refit, places(refit, observations)
        p = np.where(out, found.p, found.p_left_out)
    return p, judge


def predictive_intervals(fitted: Fitted, singles: Sequence[Observation]) -> list[Array]:
    """The 5% and 95% points of each single row's outcome, over the fit's own sample."""
    values = [value for row in singles for value in row.distribution.values]
    used, levels = sorted(names(*values)), np.array([0.05, 0.95])
    coarse = 2 ** min(block_size(fitted, *values) // HUGE, COARSEST)
    sample = next(fitted.refinements(*values, coarse=coarse))
    p, *columns = (x.ravel() for x in sample.flat(*map(Variable, used)))
    points = {name: x[p > 0] for name, x in zip(used, columns, strict=True)}
    p = p[p > 0] / p.sum()

    def interval(of: Distribution) -> Array:
        def excess(x: Array, which: Array) -> Array:
            return np.asarray(
                by_draw(np.exp(of.log_tails(x)[0]), points, len(x)) @ p - levels[which]
            )

        some = of.map(lambda value: by_draw(value, points, 1)[0, systematic(p, GUESSES)])
        guess = np.quantile(some.draw(np.random.default_rng(0), (GUESSES,)), levels)
        step = np.full(2, np.ptp(guess) / 4 or 1.0)
        return first_reaching(excess, guess, step, of.family.discrete)

    return [interval(on_rows(row.distribution, 0)) for row in singles]


def share_under(found: Places, level: float) -> float:
    """Of the rows, each spread evenly over the levels that it spans."""
    spans = np.maximum(found.through - found.below, 1e-300)
    return float(np.clip((level - found.below) / spans, 0, 1).mean())


def single(observations: Sequence[Observation], i: int) -> Observation:
    """The ith of all their rows."""
    for rows in observations:
        if i < len(rows.x):
            break
        i -= len(rows.x)
    return rows.take(np.array([i]))


def _distinct(rows: Observation) -> tuple[Observation, Array | slice]:
    """Rows that share a distribution need a place only for each distinct outcome."""
    if rows.upper is not None or any(map(by_row, rows.distribution.values)):
        return rows, slice(None)
    _, first, kinds = np.unique(rows.x, return_index=True, return_inverse=True)
    return rows.take(first), kinds


def _places(rows: Observation, draws: dict[str, Array]) -> Array:
    of, count = rows.distribution, len(rows.x)
    log_likelihood = by_draw(defined(rows.terms()[0]), draws, count).clip(-1e100)
    below = through = by_draw(np.exp(of.log_tails(rows.x)[0]), draws, count)
    if rows.upper is not None:
        through = by_draw(np.exp(of.log_tails(rows.upper)[0]), draws, count)
    elif rows.censored:
        through = np.ones_like(below)
    elif (has_mass := by_draw(of.family.has_mass(rows.x), draws, count) > 0).any():
        below = np.maximum(through - np.where(has_mass, np.exp(log_likelihood), 0), 0)
    weights = np.exp(log_likelihood.min(axis=1, keepdims=True) - log_likelihood)
    weights = np.minimum(weights, weights.sum(axis=1, keepdims=True) / np.sqrt(weights.shape[1]))
    plain = [x.mean(axis=1) for x in (below, through)]
    left_out = [np.average(x, axis=1, weights=weights) for x in (below, through)]
    return np.stack([*plain, _two_sided(*plain), _two_sided(*left_out), log_likelihood.var(axis=1)])


def _two_sided(below: Array, through: Array) -> Array:
    return np.asarray(np.clip(2 * np.minimum(through, 1 - below), 0, 1))


def _refittable(fitted: Fitted, rows: Observation) -> Array:
    """Whether each row is one of a few in a small block."""
    if len(blocks := fitted.involved(*rows.distribution.values)) == 0:
        return np.zeros(len(rows.x), bool)
    sizes = [sum(map(size, a.block.observations)) for a in blocks]
    return np.full(len(rows.x), all(map(is_small, blocks)) and 2 < max(sizes) <= MANY)


def _hidden(fitted: Fitted, out: Array, suspects: Iterable[int], limit: float) -> Array:
    """A mask of the first suspect that is an outlier once it is left out, or of none."""
    for i in suspects:
        mask = np.arange(len(out)) == i
        refit = _without(fitted, out | mask)
        if refit and places(refit, [single(fitted.problem.observations, i)]).p < limit:
            return np.asarray(mask)
    return np.zeros(len(out), bool)


def _without(fitted: Fitted, out: Array) -> Fitted | None:
    """None if the other rows have no fit on their own."""
    observations = fitted.problem.observations
    masks = np.split(out, np.cumsum([len(rows.x) for rows in observations])[:-1])
    pairs = list(zip(observations, masks, strict=True))
    kept = tuple(rows.take(~mask) for rows, mask in pairs if not mask.all())
    dropped = (rows.take(mask).distribution for rows, mask in pairs if mask.any())
    changed = fitted.involved(*(value for of in dropped for value in of.values))
    try:
        same = (a for a in fitted.approximations if a not in changed)
        return solve(replace(fitted.problem, observations=kept), same)
    except Error:
        return None
