"""The distribution of a formula, from its values x[replicate, point] with probabilities p."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gridbayes.analysis.sampling.propagation import Propagation
from gridbayes.belief import Array, Belief
from gridbayes.formula.properties import Range, bounds, may_stick, piecewise_constant
from gridbayes.formula.tree import Value, Variable
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.marginal import Marginal
from gridbayes.inference.sample import PROBABILITY_TARGET, replicate_error
from gridbayes.inference.summary import Summary, summarise
from gridbayes.numerics.special import ndtri

DIGITS = 13  # that a sum of a few hundred terms keeps
EXACT_POWERS = 22  # of ten, in floating point
NEAR, PILED = (
    0.02,
    1e-3,
)  # this much probability within so many mean deviations of an end is a bound
MAX_ATOMS, LIGHTEST_ATOM = 16, 1e-5  # lighter ones move no figure


class Pushforward:
    def __init__(self, fitted: Fitted, formula: Value, p: Array, x: Array) -> None:
        self.fitted, self.formula, self.p, self.x = fitted, formula, p, x

    @cached_property
    def distribution(self) -> Belief | Marginal:
        p, x, formula, discrete = self.p, self.x, self.formula, self.fitted.discrete
        if piecewise_constant(formula, discrete) or not np.ptp(x):
            # Sums that differ by rounding alone, as 0.1 + 0.2 and 0.3 do, are one value.
            digits = DIGITS - int(np.log10(np.abs(x).max() or 1))
            tidy = (
                x
                if isinstance(formula, Variable) or not 0 <= digits <= EXACT_POWERS
                else x.round(digits)
            )
            return Belief.from_weights(
                np.where(abs(tidy - x) <= 1e-9 * abs(x) + 1e-15 * np.ptp(x), tidy, x), p
            )
        atoms = _atoms(p, x) if may_stick(formula, self.fitted.with_point_masses) else None
        return Marginal(p, x, self._bounds(p, x), atoms)

    def without_atoms(self) -> Marginal:
        """The continuous part alone."""
        whole = self.distribution
        assert isinstance(whole, Marginal)
        if not whole.atoms:
            return whole
        stuck = np.isin(self.x, list(whole.atoms))
        p = self.p * ~stuck / (self.p * ~stuck).sum(axis=1, keepdims=True)
        x = np.where(stuck, self.x.flat[p.argmax()], self.x)
        return Marginal(p, x, self._bounds(p, x))

    def _bounds(self, p: Array, x: Array) -> Range:
        """From the formula, or from the points where they stop short, as `p * (1 - p)` does."""
        low, high = bounds(self.formula, self.fitted.ranges)
        if not isinstance(self.formula, Variable):
            least, most = x[p > 0].min(), x[p > 0].max()
            near = NEAR * np.vdot(p, abs(x - x.flat[p.argmax()])) / len(p)
            if least - low > near / 100 and p[x < least + near].sum() > PILED * len(p):
                low = float(least)
            if high - most > near / 100 and p[x > most - near].sum() > PILED * len(p):
                high = float(most)
        return low, high

    @cached_property
    def summary(self) -> Summary:
        return summarise(self.p, self.x, self.distribution, power=2)

    def step_error(self, level: float) -> float:
        """Of a discrete quantile, over its target. It is exact unless a step is near the level."""
        assert isinstance(self.distribution, Belief)
        x = self.distribution.quantile(level)
        steps = np.stack([(self.p * side).sum(axis=1) for side in (self.x < x, self.x <= x)])
        return float(discrete_quantile_error(steps, level))


def discrete_quantile_error(steps: Array, level: float) -> Array:
    """Over its target, given P(X < x) and P(X ≤ x) as steps[2, ..., replicate]."""
    target = PROBABILITY_TARGET * np.exp(-(ndtri(level) ** 2) / 2)
    room = np.maximum(abs(steps.mean(axis=-1) - level), max(target, 1e-300))
    return np.asarray((replicate_error(steps, axis=-1) / room).max(axis=0))


def pushforwards(fitted: Fitted, formula: Value, skip: int = 0) -> Iterator[Pushforward]:
    """From ever larger samples."""
    propagation = Propagation(fitted, [formula])
    for sample in propagation.refinements(tails=False, skip=skip):
        yield Pushforward(fitted, formula, *sample.flat(propagation.focus))


def _atoms(p: Array, x: Array) -> Array:
    """The values on which every replicate has weight, the heaviest first."""
    values, index = np.unique(x, return_inverse=True)
    replicates = zip(index.reshape(x.shape), p, strict=True)
    masses = np.min([np.bincount(i, weights, len(values)) for i, weights in replicates], axis=0)
    heaviest = np.argsort(-masses)[:MAX_ATOMS]
    return np.asarray(values[heaviest[masses[heaviest] > LIGHTEST_ATOM]])
