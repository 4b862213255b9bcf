"""Seeded draws from a posterior."""

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Value, Variable, names
from gridbayes.inference.fitted import Fitted


def draws(fitted: Fitted, n: int, seed: int, *formulas: Value) -> dict[str, Array]:
    """Of the variables that the formulas use. Each block and each outcome has its own stream."""
    wanted, values = set(fitted.involved(*formulas)), dict[str, Array]()
    used = names(*map(fitted.expanded, formulas))
    for i, approximation in enumerate(fitted.approximations):
        if approximation in wanted:
            values |= approximation.draw(used, n, np.random.default_rng([seed, 0, i]))
    for i, (name, of) in enumerate(fitted.future.items()):
        if names(fitted.expanded(Variable(name))) <= used:
            known = of.map(lambda value: evaluate(value, values))
            values[name] = known.draw(np.random.default_rng([seed, 2, i]), (n,))
    return values
