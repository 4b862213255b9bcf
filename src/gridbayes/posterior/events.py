"""The probability that a condition holds."""

import numpy as np

from gridbayes.engine.figures.cells import PROBABILITY_TARGET, Cells, Figure, improves, luck, pooled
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

    comparison = _smooth_comparison(event, fitted)

    def count(cells: Cells) -> Figure:
        p, holds = cells.flat(event)
        if not np.isin(holds, (0, 1)).all():
            raise mistake
        share, error = pooled((p * holds).sum(axis=1))
        if not cells.exact and not names(event) <= fitted.discrete:
            error += luck(p)
        return Figure(min(share, 1.0), error)

    def read(cells: Cells) -> tuple[float, float]:
        chance = count(cells)
        if comparison:
            difference, threshold, above = comparison
            if isinstance(of := Reading(fitted, difference, cells).distribution, Marginal):
                below, error = of.below(threshold)
                if improves(smooth := Figure(abs(above - below), error), chance):
                    chance = smooth
        return chance.value, chance.error / PROBABILITY_TARGET

    return settle(fitted.ladder(comparison[0] if comparison else event), read)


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
