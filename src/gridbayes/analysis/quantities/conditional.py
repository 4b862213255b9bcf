"""The probability of one condition given another.

It is a ratio of two weighted counts on one sample. Where the given condition is too rare for that
to be accurate, it becomes a fact of the model, so that inference aims its points inside it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.errors import DataError, FitError
from gridbayes.formula.tree import names
from gridbayes.inference.fitted import Fitted, converge
from gridbayes.inference.sample import (
    PROBABILITY_TARGET,
    WeightedSample,
    granularity,
    pooled,
)
from gridbayes.inference.solver import solve
from gridbayes.language.syntax import Expression, Name, Statement
from gridbayes.model.facts import facts_of, refuse_non_condition

Probability = Callable[[Fitted, Expression], float | None]


def conditional(
    fitted: Fitted, event: Expression, given: Expression, unconditional: Probability
) -> float | None:
    problem = fitted.problem
    a, b = problem.value(event), problem.value(given)
    refuse_non_condition(problem.scope, given, b, fitted.discrete)
    impossible = Refusal(Reason.IMPOSSIBLE_GIVEN, given=given.place)

    def read(sample: WeightedSample) -> tuple[float, float]:
        p, holds, counts = sample.flat(a, b)
        for values, written in ((holds, event), (counts, given)):
            if not np.isin(values, (0, 1)).all():
                raise Refusal(Reason.NO_CONDITION, place=written.place)
        if not (totals := (p * counts).sum(axis=1, keepdims=True)).all():
            if sample.exact:
                raise impossible
            return np.nan, np.inf
        p = p * counts / totals
        share, error = pooled((p * holds).sum(axis=1))
        if not sample.exact and not names(a, b) <= fitted.discrete:
            error += granularity(p)
        return min(share, 1.0), error / PROBABILITY_TARGET

    found = converge(fitted.refinements(a, b), read, fitted.accuracy(a, b))
    if found is not None or not all(name in problem.parameters for name in names(b)):
        return found
    line = Statement("observe", Name(given.place, "observe"), given)
    facts = (*problem.facts, *facts_of(problem.scope, line, fitted.discrete))
    unchanged = set(fitted.approximations) - set(fitted.involved(b))
    try:
        return unconditional(solve(replace(problem, facts=facts), unchanged), event)
    except DataError:
        raise impossible from None
    except FitError:
        return None
