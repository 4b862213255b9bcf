"""One formula read on one set of cells."""

from functools import cached_property

import numpy as np

from gridbayes.belief import Belief
from gridbayes.engine.figures.cells import Cells, cut_short
from gridbayes.engine.figures.marginal import Marginal
from gridbayes.engine.figures.summary import Summary, summarise
from gridbayes.engine.fitted import Fitted
from gridbayes.model.analysis import bounds, may_stick, piecewise_constant
from gridbayes.model.formula import Value, Variable


class Reading:
    def __init__(self, fitted: Fitted, formula: Value, cells: Cells) -> None:
        self.fitted, self.formula, self.exact = fitted, formula, cells.exact
        self.p, self.x = cells.flat(formula)

    @cached_property
    def distribution(self) -> Belief | Marginal:
        p, x, formula, discrete = self.p, self.x, self.formula, self.fitted.discrete
        if piecewise_constant(formula, discrete) or not np.ptp(x):
            # Sums that differ by rounding alone, as 0.1 + 0.2 and 0.3 do, are one value.
            digits = 13 - int(np.log10(np.abs(x).max() or 1))
            tidy = x if isinstance(formula, Variable) or not 0 <= digits <= 22 else x.round(digits)
            return Belief.from_weights(
                np.where(abs(tidy - x) <= 1e-9 * abs(x) + 1e-15 * np.ptp(x), tidy, x), p
            )
        atoms = None
        if may_stick(formula, discrete):
            values, index, counts = np.unique(x, return_inverse=True, return_counts=True)
            masses = np.bincount(index.ravel(), p.ravel()) * (counts > 3) / len(p)
            heaviest = np.argsort(-masses)[:16]
            atoms = values[heaviest[masses[heaviest] > 1e-5]]
        return Marginal(p, x, bounds(formula, self.fitted.ranges), atoms)

    @cached_property
    def summary(self) -> Summary:
        return summarise(self.p, self.x, self.distribution, power=2)

    def runs_away(self, power: int) -> bool:
        """Whether this moment is infinite, though the cells give a number for it."""
        deviation = abs(self.x - self.summary.figures["q50"].value)
        return not self.exact and cut_short(self.p, np.minimum(deviation**power, 1e300))
