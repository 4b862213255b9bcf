"""The probability that a condition holds."""

import numpy as np

from gridbayes.engine.figures.cells import PROBABILITY_TARGET, Cells, pooled
from gridbayes.engine.figures.marginal import Marginal
from gridbayes.engine.fitted import Fitted, settle
from gridbayes.engine.questions.reading import Reading
from gridbayes.model.analysis import may_stick, piecewise_constant
from gridbayes.model.expressions import parse_expression
from gridbayes.model.formula import Value, gap, names


def probability(fitted: Fitted, condition: str) -> float | None:
    expression = parse_expression(condition)
    event = fitted.problem.value(expression)
    mistake = expression.place.error("A probability needs a condition, such as `a > b`.")
    if not piecewise_constant(event, fitted.discrete):
        raise mistake

    def count(cells: Cells) -> tuple[float, float]:
        p, holds = cells.flat(event)
        if not np.isin(holds, (0, 1)).all():
            raise mistake
        share, error = pooled((p * holds).sum(axis=1))
        if not cells.exact and not names(event) <= fitted.discrete:
            error += p.max() / 4  # the copies can agree to within one cell by luck
        return min(share, 1.0), error / PROBABILITY_TARGET

    def smooth(cells: Cells) -> tuple[float, float]:
        of, counted = Reading(fitted, difference, cells).distribution, count(cells)
        if not isinstance(of, Marginal):
            return counted
        share, error = of.below(threshold)
        share, excess = abs(above - share), error / PROBABILITY_TARGET
        agrees = abs(share - counted[0]) / PROBABILITY_TARGET <= excess + counted[1]
        return (share, excess) if agrees and excess < counted[1] else counted

    if comparison := _smooth_comparison(event, fitted):
        difference, threshold, above = comparison
        return settle(fitted.ladder(difference), smooth)
    return settle(fitted.ladder(event), count)


def _smooth_comparison(event: Value, fitted: Fitted) -> tuple[Value, float, bool] | None:
    """A lone `a > b` is a tail of a smooth distribution, which takes far fewer cells to read."""
    if (
        not names(event)
        or event.op is not np.heaviside
        or may_stick(event.args[0], fitted.discrete)
    ):
        return None
    assert event.args[0].op is gap
    larger, smaller = event.args[0].args
    if not names(smaller):
        return larger, float(smaller), True
    return (smaller - larger, 0.0, False) if names(larger) else (smaller, float(larger), False)
