"""The posterior distribution of one formula: its moments, quantiles, mode and intervals.

Each figure is read from ever larger samples of the formula until its measured error is within its
target, and is None if that never happens. A formula in several parameters of a large block may
cost too much for that. If its figure meets the looser targets, it is given with its `shortfall`.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import tee
from typing import TypeVar

import numpy as np

from gridbayes.analysis.quantities import peaks
from gridbayes.analysis.quantities.existence import highest_moment
from gridbayes.analysis.quantities.expectation import Expectation, Moments
from gridbayes.analysis.quantities.point_estimates import minimise
from gridbayes.analysis.quantities.pushforward import Pushforward, pushforwards
from gridbayes.analysis.simulation import SMALL, block_size
from gridbayes.belief import Array, Belief, Estimate, Loss, absolute
from gridbayes.formula.operations import rule_of
from gridbayes.formula.properties import Range, bounds, piecewise_constant
from gridbayes.formula.tree import Value, Variable, names, parts
from gridbayes.inference.approximation import is_rough
from gridbayes.inference.fitted import Accuracy, Fitted, converge
from gridbayes.inference.marginal import Marginal
from gridbayes.inference.sample import (
    MOMENT_TARGET,
    PROBABILITY_TARGET,
    QUANTILE_TARGET,
    WIDE_TOLERANCE,
    Undefined,
    pooled,
    replicate_error,
)
from gridbayes.inference.summary import LEVELS, Summary
from gridbayes.numerics.runtime import quietly

Answer = TypeVar("Answer")
Read = Callable[[Pushforward], tuple[Answer, float]]  # an answer, and its error over its target

SKETCH = 8  # times fewer points, for a picture of an effect whose draws are costly
KEPT = 2**17  # points, up to which a sample is kept for the next figure
DRAWN = 1.5  # 90% intervals drawn beyond each end of one, as a heavy tail would squash the rest


class Estimand:
    def __init__(self, fitted: Fitted, formula: Value, solved: Summary | None = None) -> None:
        self.fitted, self.formula = fitted, formula
        self._standard: dict[str, float | None] = {}
        self.errors: dict[str, float] = {}  # of the standard figures that have been read
        self.shortfall = 0.0  # the worst error so far over its target, if it has been missed
        self._kept: tuple[Pushforward, ...] = ()
        self._solved = solved  # a parameter's figures come with the fit
        if isinstance(formula, Variable) and formula.name in fitted.approximation_of:
            self._solved = fitted.approximation_of[formula.name].summaries[formula.name]

    @property
    def discrete(self) -> bool:
        if self._solved:
            return piecewise_constant(self.formula, self.fitted.discrete)
        return isinstance(self.distribution, Belief)

    @cached_property
    def distribution(self) -> Belief | Marginal:
        """From the smallest sample, which is enough to draw it."""
        fitted, formula = self.fitted, self.formula
        if self._solved and any(map(is_rough, fitted.involved(formula))):
            sample = next(fitted.refinements(formula, coarse=SKETCH))  # its figures need none
            return Pushforward(fitted, formula, *sample.flat(formula)).distribution
        return next(self._samples()).distribution

    @property
    def support(self) -> Range:
        return bounds(self.formula, self.fitted.ranges)

    @cached_property
    def undefined(self) -> str:
        """Why the formula has no value where the posterior has weight; empty if it has."""
        try:
            if not self._solved:
                next(self._samples())
        except Undefined as error:
            return str(error)
        return ""

    @cached_property
    def highest_moment(self) -> int:
        """0 if the mean is infinite or out of reach, 1 if only the sd is, or else 2."""
        if self._solved:
            return sum(name in self._solved.estimates for name in ("mean", "sd"))
        return highest_moment(self.fitted, self.formula)

    @quietly
    def is_infinite(self, moment: str) -> bool:
        """Whether the "mean" or the "sd" is known not to exist."""
        return highest_moment(self.fitted, self.formula, proven=True) <= (moment == "sd")

    def standard(self, name: str) -> float | None:
        """The "mean", the "sd" or one of the quantiles in LEVELS."""
        if name not in self._standard:
            found = self._compute(name)
            self._standard[name] = float(found[0]) if found else None
            self.errors[name] = found[1] if found else 0.0
        return self._standard[name]

    def mode(self) -> tuple[float | None] | None:
        """Holds None where the density is level on top."""

        def read(sample: Pushforward) -> tuple[tuple[float | None], float]:
            value, error = peaks.mode(sample)
            return (value,), error

        return self._converge(read)

    def quantile(self, level: float) -> float | None:
        def read(sample: Pushforward) -> tuple[float, float]:
            of = sample.distribution
            if isinstance(of, Belief):
                return of.quantile(level), sample.step_error(level)
            if level in (0, 1):
                return self.support[int(level)], 0
            value, error = of.quantiles([level])[0]
            return value, error / sample.summary.unit(value) / QUANTILE_TARGET

        return self._converge(read)

    def chances(self) -> dict[float, float] | None:
        """Of each value that a discrete quantity takes."""
        if found := self._chances_from_moments():
            return found

        def read(sample: Pushforward) -> tuple[dict[float, float], float]:
            of = sample.distribution
            assert isinstance(of, Belief)
            nearest = np.searchsorted((of.values[1:] + of.values[:-1]) / 2, sample.x)
            replicates = zip(nearest, sample.p, strict=True)
            masses = np.array([np.bincount(i, p, len(of.values)) for i, p in replicates])
            chances = dict(zip(of.values.tolist(), of.p.tolist(), strict=True))
            return chances, replicate_error(masses).max() / PROBABILITY_TARGET

        return self._converge(read) if not self.undefined and self.discrete else None

    def _chances_from_moments(self) -> dict[float, float] | None:
        """The mean and sd fix the chances of three whole values, which spares a plate's samples."""
        fitted, formula = self.fitted, self.formula
        if not (isinstance(formula, Variable) and self._solved and self.discrete):
            return None
        (low, high), parameter = self.support, fitted.problem.parameters[formula.name]
        many = parameter.statement.target.keys and fitted.approximation_of[formula.name].error
        if not many or parameter.grid is not None or not 1 <= high - low <= 2:
            return None
        (mean, mean_error), (sd, sd_error) = map(self._solved.estimates.__getitem__, ("mean", "sd"))
        mean -= low
        last = (sd**2 + mean * (mean - 1)) / 2 if high - low == 2 else 0.0
        error = mean_error if high - low == 1 else 2 * (abs(1 - mean) * mean_error + sd * sd_error)
        if error > PROBABILITY_TARGET * fitted.accuracy(formula).allowed:
            return None
        chances = np.clip([1 - mean + last, mean - 2 * last, last], 0, 1).tolist()
        return dict(zip(np.arange(low, high + 1).tolist(), chances, strict=False))

    def hdi(self, mass: float) -> list[tuple[float, float]] | None:
        if mass == 1 and not self.discrete:
            return [self.support]
        return self._converge(lambda sample: peaks.hdi(sample, mass))

    def best_guess(self, loss: Loss) -> Estimate | None:
        """The guess of least expected loss, and that loss."""

        def read(sample: Pushforward) -> tuple[Estimate, float]:
            of = sample.distribution
            if loss is absolute and (median := self.standard("q50")) is not None:
                if self.highest_moment == 0:
                    return Estimate(median, np.inf), 0
                miss = pooled((sample.p * abs(sample.x - median)).sum(axis=1))
                error = miss.error and miss.error / miss.value / MOMENT_TARGET
                return Estimate(median, miss.value), error
            if isinstance(of, Belief):
                return of.estimate(loss), 0
            guess, miss = minimise(of, loss)
            losses = 1.0 * loss(np.array(guess.value), np.array(self._quantiles))
            size = abs(miss.value) + np.ptp(losses)
            error = max(guess.error / sample.summary.width, miss.error / (size or 1))
            return Estimate(guess.value, miss.value), error / QUANTILE_TARGET

        return self._converge(read)

    def edges(self, bins: int, mass: float) -> Array:
        """Of equal bins over the central mass. Few candidates get a bin each."""
        of, tail = self.distribution, (1 - mass) / 2
        if isinstance(of, Marginal):
            low, high = (figure.value for figure in of.quantiles([tail, 1 - tail]))
            first, _, last = self._quantiles
            reach = DRAWN * (last - first) or np.inf
            return np.linspace(max(low, first - reach), min(high, last + reach), bins + 1)
        low, high = of.interval(mass)
        values = of.values[(of.values >= low) & (of.values <= high)]
        gap = np.diff(values).min() if len(values) > 1 else 1.0
        step = gap * np.ceil(((high - low) / gap + 0.5) / bins)
        return np.asarray(low - gap / 2 + step * np.arange((high - low + gap / 2) // step + 2))

    def masses(self, edges: Array) -> Array:
        """The probability between each edge and the next."""
        of = self.distribution
        if isinstance(of, Marginal):
            return np.diff(of.curve(edges.clip(of.scale.low, of.scale.high)))
        return np.histogram(of.values, edges, weights=of.p)[0]

    def _compute(self, name: str) -> tuple[float, float] | None:
        """The figure and its error."""
        if self._solved:
            return self._solved.estimates.get(name)
        if self._from_its_block:
            return self._from_its_block.estimates.get(name)
        if name not in LEVELS:
            return self._moment(1 if name == "mean" else 2)
        return self._levels.get(name)

    @cached_property
    def _from_its_block(self) -> Summary | None:
        """A contrast or an odds ratio in a large block, which can do better than a plain sample."""
        blocks, used = self.fitted.involved(self.formula), names(self.formula)
        rules = [rule_of(part.op) for part in parts(self.formula) if part.args]
        # Only the outermost may be a link: an inner one could hide a rare, huge value.
        inner = rules[1:] if rules and rules[0].link else rules
        gentle = all(rule.linear and not (rule.rests or rule.grows_fast) for rule in inner)
        if len(blocks) != 1 or not gentle:
            return None
        if not used.isdisjoint(self.fitted.future) or self.undefined or self.highest_moment < 2:
            return None
        table = blocks[0].summarise_rows(self.formula, 1)
        return table[0] if table and table.errors_over_targets[0] <= blocks[0].tolerance else None

    @cached_property
    def _levels(self) -> dict[str, tuple[float, float] | None]:
        """The standard quantiles. Finding them all at once makes each sample only once."""

        def read(name: str, sample: Pushforward) -> tuple[tuple[float, float], float]:
            if isinstance(sample.distribution, Belief):
                return sample.summary.estimates[name], sample.step_error(LEVELS[name])
            return sample.summary.estimates[name], sample.summary.error_over_target(name)

        copies = zip(LEVELS, tee(self._samples(), len(LEVELS)), strict=True)
        return {name: self._converge(partial(read, name), samples) for name, samples in copies}

    def _moment(self, power: int) -> tuple[float, float] | None:
        if self.undefined or self.highest_moment < power:
            return None
        moments = self._moments[power - 1]
        if moments:
            self._reached(moments.error_over_target(power, self.highest_moment == 2))
        return moments and pooled(moments.mean if power == 1 else np.sqrt(moments.variance))

    @cached_property
    def _moments(self) -> tuple[Moments | None, Moments | None]:
        """Good enough for the mean, and for the sd. Finding both at once lets the samples go."""
        expectation = Expectation(self.fitted, self.formula, self.highest_moment, mean_only=False)
        mean = expectation.moments(1, self._accuracy)
        return mean, expectation.moments(
            2, self._accuracy
        ) if mean and self.highest_moment == 2 else None

    def _converge(
        self, read: Read[Answer], samples: Iterator[Pushforward] | None = None
    ) -> Answer | None:
        if self.undefined:
            return None
        readings = map(read, samples or self._samples())
        if not (found := converge(readings, lambda each: (each, each[1]), self._accuracy)):
            return None
        self._reached(found[1])
        return found[0]

    def _reached(self, error: float) -> None:
        if (over := error / self.fitted.accuracy(self.formula).allowed) > 1:
            self.shortfall = max(self.shortfall, over)

    @cached_property
    def _accuracy(self) -> Accuracy:
        """It aims at the formula's own targets, whatever it may settle for."""
        allowed, margin = own = self.fitted.accuracy(self.formula)
        if len(names(self.formula)) < 2 or block_size(self.fitted, self.formula) <= SMALL:
            return own
        return Accuracy(WIDE_TOLERANCE, margin * allowed / WIDE_TOLERANCE)

    def _samples(self) -> Iterator[Pushforward]:
        kept = self._kept
        yield from kept
        for sample in pushforwards(self.fitted, self.formula, skip=len(kept)):
            if sample.p.size <= KEPT or not kept:
                self._kept = kept = (*kept, sample)
            yield sample

    @property
    def _quantiles(self) -> list[float]:
        estimates = (self._solved or next(self._samples()).summary).estimates
        return [estimates[name].value for name in LEVELS]
