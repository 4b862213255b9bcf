"""The probability that a condition holds.

It is the share of a sample in which the condition holds or, for one comparison of a smooth
quantity, the tail of that quantity's smoothed distribution. A small chance, or one close to 1, is
then worked out to a relative accuracy too, where that can be had.
"""

from collections.abc import Set

import numpy as np

from gridbayes.analysis.quantities.conditional import conditional
from gridbayes.analysis.quantities.expectation import Expectation
from gridbayes.analysis.quantities.pushforward import Pushforward
from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.analysis.sampling.chains import chances_of_leading
from gridbayes.analysis.sampling.propagation import Propagation
from gridbayes.analysis.simulation import block_size
from gridbayes.formula.properties import may_stick, piecewise_constant
from gridbayes.formula.tree import Value, add, gap, names, summands
from gridbayes.inference.fitted import Fitted, converge
from gridbayes.inference.marginal import Marginal
from gridbayes.inference.sample import (
    MARGIN,
    PROBABILITY_TARGET,
    Estimate,
    WeightedSample,
    granularity,
    improves,
    moments,
    pooled,
)
from gridbayes.language.expressions import parse_conditional
from gridbayes.language.syntax import Expression
from gridbayes.numerics.lattice import MAX_DIMENSIONS

SMALL = 0.01  # a chance of which the usual target is a tenth or more
LEVELS = 2, 9  # samples that are aimed at it: in a large block, where they are costly, and a small
LARGE = 100  # parameters of a block, past which a search for a small chance takes many seconds


def probability(fitted: Fitted, condition: str) -> float | None:
    event, given = parse_conditional(condition)
    return conditional(fitted, event, given, _of_event) if given else _of_event(fitted, event)


def _of_event(fitted: Fitted, expression: Expression) -> float | None:
    event = fitted.problem.value(expression)
    mistake = Refusal(Reason.NO_CONDITION, place=expression.place)
    if not piecewise_constant(event, fitted.discrete):
        raise mistake
    if chances := chances_of_leading(fitted, event):
        readings = ((c.value, c.error / PROBABILITY_TARGET) for c in chances)
        return converge(readings, lambda reading: reading, fitted.accuracy(event))
    comparison = _smooth_comparison(event, fitted.with_point_masses)
    if comparison and (chance := _of_independent_sum(fitted, *comparison)):
        return chance
    propagation = Propagation(fitted, [event, comparison[0]] if comparison else [event])

    def read(sample: WeightedSample) -> tuple[Estimate, float]:
        p, holds, *x = sample.flat(*propagation.formulas)
        if not np.isin(holds, (0, 1)).all():
            raise mistake
        share, error = pooled((p * holds).sum(axis=1))
        found = Estimate(min(share, 1.0), error if propagation.listed else error + granularity(p))
        if comparison:
            difference, threshold, above = comparison
            of = Pushforward(fitted, difference, p, *x).distribution
            if isinstance(of, Marginal) and not of.atoms:
                below, error = of.below(threshold)
                smooth = Estimate(abs(above - below), error)
                found = smooth if improves(smooth, found) else found
        return found, found.error / PROBABILITY_TARGET

    found = converge(propagation.refinements(tails=False), read, fitted.accuracy(event))
    if found is None or (rarer := min(found.value, 1 - found.value)) >= SMALL:
        return found and found.value
    if block_size(fitted, event) > LARGE or rarer * SMALL > found.error > 0:
        return found.value
    likely = found.value > 0.5
    small = block_size(fitted, event) <= MAX_DIMENSIONS
    aimed = Expectation(fitted, 1 - event if likely else event).mean_within(LEVELS[small])
    return abs(likely - aimed.value) if aimed.error < found.error else found.value


def _of_independent_sum(
    fitted: Fitted, total: Value, threshold: float, above: bool
) -> float | None:
    """For a sum of two small blocks' terms, as in an A/B test; None if their own samples won't do.

    It is the wider term's distribution function, averaged over the other's points.
    """
    blocks, terms = fitted.involved(total), summands(total - threshold)
    if len(blocks) != 2 or may_stick(total, set()) or block_size(fitted, total) > MAX_DIMENSIONS:
        return None
    first = add([term for term in terms if names(term) <= blocks[0].summaries.keys()])
    second = add([term for term in terms if not names(term) <= blocks[0].summaries.keys()])
    if not (names(first) and names(second) <= blocks[1].summaries.keys()):
        return None
    samples = (next(fitted.refinements(term)).flat(term) for term in (first, second))
    (p, x), (q, y) = sorted(samples, key=lambda sample: -moments(*sample)[1].value)
    order = np.arange(len(x))[:, None], x.argsort()
    p, x = p[order], x[order]
    tails = map(np.interp, -y, x, p.cumsum(axis=1) - p / 2)
    below, error = pooled(np.vecdot(q, np.array(list(tails))))
    error += p.max() ** 2  # the bias of interpolating, which the replicates share
    if error > min(MARGIN * PROBABILITY_TARGET, SMALL * below, SMALL * (1 - below)):
        return None
    return abs(above - below)


def _smooth_comparison(event: Value, discrete: Set[str]) -> tuple[Value, float, bool] | None:
    """For a lone `a > b`: a smooth quantity, a threshold, and whether the event lies above it."""
    if not names(event) or event.op is not np.heaviside or event.names & discrete:
        return None
    assert event.args[0].op is gap
    larger, smaller = event.args[0].args
    if not names(smaller):
        return larger, float(smaller), True
    return (smaller - larger, 0.0, False) if names(larger) else (smaller, float(larger), False)
