"""The mean and the sd of a formula, to the target accuracy even where rare events decide them.

The moments of a sum or a product of independent terms follow from those of the terms. What
cannot be taken apart is integrated on its own samples (see `propagation`). All arithmetic is done
on each replicate apart, so the scatter of the results measures their error.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from gridbayes.analysis.sampling.modules import (
    ASSOCIATIVE,
    independent_groups,
    is_chain,
    joined,
    operands,
)
from gridbayes.analysis.sampling.propagation import Propagation
from gridbayes.analysis.sampling.unseen import RELATIVE_TARGET
from gridbayes.belief import Array
from gridbayes.formula.tree import Formula, Value, Variable
from gridbayes.inference.fitted import Accuracy, Fitted
from gridbayes.inference.product import Inversion
from gridbayes.inference.sample import (
    MOMENT_TARGET,
    WIDE_TOLERANCE,
    Estimate,
    pooled,
    replicate_error,
)
from gridbayes.inference.summary import Summary
from gridbayes.numerics.lattice import REPLICATES

OVERFLOWING = 1e100  # a moment that rests on values past this may go on beyond floating point
ROUGH_SD = 0.1  # the relative error up to which an sd can be the unit of a mean's error
PATIENCE = 4  # doublings without halving the error, after which it is taken not to converge
SD_PER_DEVIATION = 1.25  # as in a Normal
LOST = 1e-4  # the share of a moment that may rest on overflowing values, far below the target


class Moments(NamedTuple):
    mean: Array  # [replicate]
    variance: Array  # [replicate]
    size: float  # about the mean absolute value, or less
    deviation: float  # about the mean absolute deviation, or less

    @classmethod
    def sure(cls, value: float) -> "Moments":
        return cls(np.array([value]), np.zeros(1), abs(value), 0.0)

    @classmethod
    def of(cls, summary: Summary) -> "Moments | None":
        """The replicates are made to show its error."""
        if "sd" not in summary.estimates:
            return None
        scatter = (-1.0) ** np.arange(REPLICATES)
        scatter /= replicate_error(scatter)
        mean, sd = (
            x + scatter * error for x, error in map(summary.estimates.__getitem__, ("mean", "sd"))
        )
        deviation = summary.width / SD_PER_DEVIATION
        return cls(mean, sd**2, max(abs(mean.mean()), deviation), deviation)

    @property
    def sd(self) -> float:
        return float(np.sqrt(self.variance.mean()))

    def plus(self, other: "Moments") -> "Moments":
        mean, deviation = self.mean + other.mean, float(np.hypot(self.deviation, other.deviation))
        return Moments(
            mean, self.variance + other.variance, max(abs(mean.mean()), deviation), deviation
        )

    def times(self, other: "Moments") -> "Moments":
        (a, u, *_), (b, v, *_) = self, other
        variance = np.nan_to_num([u * v, u * b**2, v * a**2], posinf=np.inf).sum(axis=0)
        deviation = max(self.deviation * other.size, other.deviation * self.size)
        return Moments(a * b, variance, self.size * other.size, deviation)

    def with_noise(self, variance: "Moments") -> "Moments":
        """Of an outcome, given those of its conditional mean and of its conditional variance."""
        return self._replace(variance=self.variance + variance.mean)

    def error_over_target(self, power: int, has_sd: bool) -> float:
        """Of the mean (1) or the sd (2)."""
        variance = pooled(self.variance)
        sd_error = variance.error and variance.error / variance.value / 2
        if power == 2:
            return float(np.nan_to_num(sd_error / MOMENT_TARGET, nan=np.inf, posinf=np.inf))
        unit = self.sd if has_sd and sd_error < ROUGH_SD else SD_PER_DEVIATION * self.deviation
        error = float(replicate_error(self.mean - self.mean[0]))
        target = np.float64(min(MOMENT_TARGET * unit, RELATIVE_TARGET * self.size))
        return error and float(np.nan_to_num(error / target, nan=np.inf, posinf=np.inf))


Refinable = Callable[[int], tuple[Moments, bool]]  # at a level; and whether it is the last


def _sampled(later: Iterator[Moments], known: list[Moments], level: int) -> tuple[Moments, bool]:
    known += islice(later, max(level + 1 - len(known), 0))
    return known[-1], len(known) <= level


class Expectation:
    """`highest_moment` is 1 if the sd is known to be infinite, or else 2.

    If `mean_only`, the sd serves only as the unit of the mean's error.
    `terms` are the parts that need samples. The caller may put the moments of some in `known`.
    """

    def __init__(
        self, fitted: Fitted, formula: Value, highest_moment: int = 2, mean_only: bool = True
    ) -> None:
        self._fitted, self._power, self._mean_only = fitted, highest_moment, mean_only
        self.terms, self.known = list[Formula](), dict[Formula, Moments]()
        self._accuracy = fitted.accuracy(formula)
        self._at = self._planned(fitted.expanded(formula))

    def moments(self, power: int, accuracy: Accuracy | None = None) -> Moments | None:
        """With the mean (1) or the sd (2) within its target; None if that cannot be had."""
        accuracy, errors = accuracy or self._accuracy, list[float]()
        best: Moments | None = None
        for level in count():
            moments, last = self._at(level)
            error = moments.error_over_target(power, self._power == 2)
            errors.append(error / accuracy.allowed)
            best = moments if errors[-1] <= min(1, *errors) else best
            recent, earlier = errors[-PATIENCE:], errors[:-PATIENCE]
            stalled = earlier and min(recent) > max(min(earlier[-2:]) / 2, 2) and level > PATIENCE
            lost = np.isnan(moments[power - 1]).any()
            if accuracy.suffices(error) or last or stalled or lost:
                break
        return best

    def mean_within(self, levels: int) -> Estimate:
        """On the first of so many samples that meets the target, or else on the last."""
        for level in range(levels):
            moments, last = self._at(level)
            if last or self._accuracy.suffices(moments.error_over_target(1, True)):
                break
        return pooled(moments.mean)

    def _planned(self, value: Value) -> Refinable:
        if not isinstance(value, Formula):
            return lambda level: (Moments.sure(value), True)
        if value.op is np.negative:
            return self._combined(Moments.times, -1.0, value.args[0])
        if is_chain(value) and (op := ASSOCIATIVE[value.op]) in (np.add, np.multiply):
            groups = independent_groups(operands(value), self._fitted.block_of)
            if len(groups) > 1:
                rule = Moments.plus if op is np.add else Moments.times
                terms = (joined(op, group) for group in groups)
                return self._combined(lambda *all_: reduce(rule, all_), *terms)
        if isinstance(value.op, Inversion):
            of = value.op.of.with_values(*value.args[1:])
            return self._combined(Moments.with_noise, *of.moments())
        self.terms += [value] * (not isinstance(value, Variable))
        return partial(_sampled, self._integrated(value), [])

    def _combined(self, rule: Callable[..., Moments], *values: Value) -> Refinable:
        terms = list(map(self._planned, values))

        def at(level: int) -> tuple[Moments, bool]:
            moments, last = zip(*(term(level) for term in terms), strict=True)
            return rule(*moments), all(last)

        return at

    def _solved(self, name: str) -> Moments | None:
        """A continuous parameter's come with the fit."""
        if name in self._fitted.discrete or name not in self._fitted.approximation_of:
            return None
        return Moments.of(self._fitted.approximation_of[name].summaries[name])

    def _integrated(self, formula: Formula) -> Iterator[Moments]:
        if isinstance(formula, Variable) and (solved := self._solved(formula.name)):
            yield solved
            if self._fitted.approximation_of[formula.name].tolerance >= WIDE_TOLERANCE:
                return  # such a block's samples are costly, and no better than its fit
        if formula in self.known:
            yield self.known[formula]
        propagation = Propagation(self._fitted, [formula], self._power, mean_only=self._mean_only)
        for sample in propagation.refinements():
            p, x = sample.flat(propagation.focus)
            centre = x.flat[p.argmax()]  # sums about a likely value keep their digits near 1e9
            steps = np.where(p > 0, x - centre, 0.0)
            shift = np.einsum("ij,ij->i", p, steps)
            steps -= shift.mean()
            sizes = p * abs(steps)
            squares = np.where(p > 0, sizes * abs(steps), 0.0)
            far = abs(steps) > OVERFLOWING
            lost = [
                propagation.blind or part[far].sum() > LOST * part.sum()
                for part in (sizes, squares)
            ]
            yield Moments(
                centre + shift + (np.nan if lost[0] else 0.0),
                squares.sum(axis=1) + (np.nan if lost[1] else 0.0),
                float(np.vdot(p, abs(x))) / len(p),
                float(sizes.sum()) / len(p),
            )
