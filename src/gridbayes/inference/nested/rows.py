"""The standard figures of many inner quantities, each refined until it is within its target.

A figure's error has three sources: the sample of θ, the subsample that stands for it, and the rule
behind the conditionals. Each round refines those that matter, for the rows that still need it.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import count
from math import comb
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Value, take_rows
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.conditionals import Conditionals, Marginals
from gridbayes.inference.nested.integral import Integral, batches
from gridbayes.inference.nested.mixture import Reading, mixture_summaries
from gridbayes.inference.nested.outer import Outer
from gridbayes.inference.nested.rules import TRAPEZOIDS, trapezoid
from gridbayes.inference.nested.subsample import POINTS_PER_TERM, Subsample
from gridbayes.inference.summary_table import SummaryTable
from gridbayes.numerics.threads import in_order

FIRST_SIZES = (1, 48, 96, 192, 256, 256, 384)  # of a subsample, by the number of outer parameters
FIRST_CONDITIONALS = 2**20  # rows times that size, at most
# Work is in evaluations of a row's log likelihood. The rounds together may take some ten seconds.
BUDGET = 6e9
CALIBRATING, READING = 4000, 150  # of a subsample's point, and of each of its conditionals
CONTROLLING = 10  # of each row's control variates, at a point of the whole sample
ROWS_AT_ONCE, CONDITIONALS_AT_ONCE = 512, 2**15  # which fit the cache
NUMBERS_AT_ONCE = 2**13  # for each θ. With more, a batch has too few θ for NumPy's inner loops.
MOST_CONDITIONALS = 2**20  # where each lot of rows must solve for all the others again
ALLOWED = 0.85  # of its target, for the worst of many rows; the integral has an error too
ROUGH, SCARCE = 0.25, 0.75  # of a target: the errors from which the rule and the sample are refined
AIM, MOST_GROWTH = 0.6, 6  # a subsample grows to leave this share of the room, by so much at most
UNDERSTATED = 1.4  # against exact answers, the worst of many rows passes its replicates' error so
FAIR_TRIAL, HOPELESS = 3, 10  # rounds after which a moment that errs so many targets is given up


class Effort(NamedTuple):
    level: int  # of the sample
    size: int  # of the subsample
    accuracy: int  # of the rule


def summarise_rows(
    integral: Integral,
    outer: Outer,
    formula: Value,
    rows: int,
    tolerances: tuple[float, float],
    share: float = 1.0,
) -> SummaryTable | None:
    """None unless the integral has the rows' conditional distributions.

    It aims at the first of the `tolerances`, and settles for the second if that would take long,
    given its `share` of the budget.
    """
    first, kinds = integral.alike(formula, rows)
    formula, pending = take_rows(formula, first), np.arange(len(first))

    @cache
    def kept(rows: tuple[int, ...]) -> Marginals | None:
        return integral.marginals(take_rows(formula, np.array(rows)), len(rows))

    def marginals(rows: Array) -> Marginals | None:
        return (kept if len(first) <= ROWS_AT_ONCE else kept.__wrapped__)(tuple(rows.tolist()))

    def highest_moments(rows: Array) -> Array:
        """By bisection, since few rows if any lack one."""
        if len(rows) <= ROWS_AT_ONCE:
            size = partial(_size, cache(partial(marginals, rows)))  # light tails never ask
            if (power := outer.highest_moment(size, integral.cost)) == 2 or len(rows) == 1:
                return np.full(len(rows), power)
        return np.concatenate([highest_moments(half) for half in np.array_split(rows, 2)])

    if not (some := marginals(pending[:ROWS_AT_ONCE])):
        return None
    most = min(ROWS_AT_ONCE, min(len(first), ROWS_AT_ONCE) * NUMBERS_AT_ONCE // some.size)
    table, (tolerance, loosest) = SummaryTable.empty(highest_moments(pending)), tolerances
    effort, spent = _first_effort(outer, len(first)), list[float]()
    for turn in count():
        population = outer.population(effort.level)
        assert population
        size = min(effort.size, len(population))
        step = _rows_at_once(integral, size, most)
        lots = np.split(pending, np.arange(step, len(pending), step))
        found = [of for lot in lots if (of := marginals(lot))]
        spent.append(_work(found, len(pending), effort.accuracy, size, len(population)))
        extra = (sum(spent) - 2 * spent[0]) / share  # very many rows make any round costly
        if extra > BUDGET / 2:
            tolerance = max(tolerance, loosest)
        is_done = turn and (table.errors_over_targets[pending] <= ALLOWED * tolerance).all()
        if len(found) < len(lots) or extra > BUDGET or is_done:
            break
        subsample = population.take(effort.size)
        readings = in_order(partial(_read, subsample, effort.accuracy), found, len(found) > 2)
        values, sample, own, rule = np.concatenate(list(readings), axis=-1)
        table.values[:, pending] = values
        table.errors[:, pending] = np.hypot(sample := UNDERSTATED * sample, own) + rule
        if turn >= FAIR_TRIAL:
            table = table.without_far_moments(HOPELESS * tolerance)
        failing = ~(table.errors_over_targets[pending] <= ALLOWED * tolerance)
        if not (failing := failing & np.isfinite(values[2:]).all(axis=0)).any():
            break
        parts = (SummaryTable(values, part, table.powers[pending]) for part in (sample, own, rule))
        worst = (part.errors_over_targets[failing].max() / tolerance for part in parts)
        more = _more(effort, outer, *worst)
        if more == effort or (subsample.is_whole and more._replace(size=effort.size) == effort):
            break
        pending, effort = pending[failing], more
    return table.without_far_moments(tolerance).take(kinds)


def _first_effort(outer: Outer, rows: int) -> Effort:
    """Very many labels pin θ down, and then a quadratic in it is enough."""
    d = min(len(outer.ranges), len(FIRST_SIZES) - 1)
    fewest = (POINTS_PER_TERM + 1) * comb(d + 2, 2)
    return Effort(outer.coarsest, min(FIRST_SIZES[d], max(fewest, FIRST_CONDITIONALS // rows)), 0)


def _more(effort: Effort, outer: Outer, sample: float, own: float, rule: float) -> Effort:
    """The next round's, from the worst errors of each source over their targets."""
    level, size, accuracy = effort
    accuracy += rule > ROUGH and accuracy < len(TRAPEZOIDS) - 1
    if rule > max(sample, own):
        return Effort(level, size, accuracy)
    finer = 0
    if level < 0 and sample > SCARCE:  # those points are drawn already, and errors fall as 1 / n
        finer = int(min(np.ceil(np.log2(sample / SCARCE)), -level))
    elif sample > max(own / 2, SCARCE) and outer.population(level + 1):
        finer = 1
    room = AIM * np.sqrt(ALLOWED**2 - min(sample / 2**finer, SCARCE) ** 2)
    growth = np.clip(own / room, 1 if finer else 1.5, MOST_GROWTH)
    return Effort(level + finer, int(size * growth), accuracy)


def _work(lots: list[Marginals], rows: int, accuracy: int, subsample: int, sample: int) -> float:
    finer = len(trapezoid(accuracy).z) / len(trapezoid(0).z)
    each = sum(of.cost for of in lots) * finer + rows * READING * finer**1.5 + CALIBRATING
    return float(subsample * each + sample * (rows + 10) * CONTROLLING)


def _rows_at_once(integral: Integral, points: int, most: int) -> int:
    worth_solving = min(integral.shared_cost // 16, MOST_CONDITIONALS // points)
    return max(1, min(CONDITIONALS_AT_ONCE // points, most), worth_solving)


def _size(marginals: Callable[[], Marginals | None], point: Point, n: int) -> Array:
    """[N]: how large the rows are, all together."""
    of = marginals()
    assert of
    found = of.given(point, n, -1)
    ends = found.centre + np.array([-2, 2])[:, None, None] * found.scale
    return np.asarray(abs(of.link(ends) if of.link else ends).sum(axis=(0, 1)) + np.zeros(n))


def _read(over: Subsample, accuracy: int, of: Marginals) -> Reading:
    def given(batch: tuple[Point, slice]) -> Conditionals:
        return of.given(batch[0], batch[1].stop - batch[1].start, accuracy)

    pieces = list(batches(over.point, over.size, of.size))
    parts = list(in_order(given, pieces, parallel=True))
    return mixture_summaries(parts[0].joined(parts), over, of.link)
