"""The predictive distribution of some rows: the outcome's own, averaged over the posterior.

Each figure is that of a finite mixture over a sample of the parameters (see `predictive_mixture`).
The sample is doubled for the rows whose measured error is still above its target.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from gridbayes.analysis.prediction import predictive_mixture as mixture
from gridbayes.analysis.prediction.rows import Points, distinct, on_rows
from gridbayes.analysis.quantities.existence import highest_moment
from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution, infinite
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import bounds
from gridbayes.formula.tree import Value, arrays, by_row, take_rows
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.sample import (
    MOMENT_TARGET,
    PROBABILITY_TARGET,
    QUANTILE_TARGET,
    moments,
    replicate_error,
)
from gridbayes.inference.summary import NORMAL_RANGE
from gridbayes.model.problem import Observation
from gridbayes.numerics.lattice import MAX_DIMENSIONS
from gridbayes.numerics.resampling import systematic
from gridbayes.numerics.special import ndtri

TRIALS = 100  # draws for each row, which give a rough centre and width
LEAST_WIDTH = 0.3  # of a count, about the sd of rounding
KEPT = 2**16  # points, up to which a sample is kept for the next figure
COARSE = 8  # times fewer points than the fit has, at first

Read = Callable[[Points, Distribution, Array], tuple[Array, Array]]


class PosteriorPredictive:
    """Figures are arrays over the rows, with NaN for any that cannot be had.

    Averaging is a smooth question, so it starts on a sample `coarse` times fewer than the fit's.
    """

    def __init__(self, fitted: Fitted, rows: Observation, coarse: int = COARSE) -> None:
        self.fitted, self.rows, self.of = fitted, rows, rows.distribution
        self.count, self._coarse = len(rows.rows), coarse
        self._kept: tuple[Points, ...] = ()

    def distinct(self) -> tuple["PosteriorPredictive", Array]:
        """That of the distinct rows, and each row's place among them."""
        first, kinds = distinct(self.count, arrays(*self.of.values))
        return PosteriorPredictive(self.fitted, self.rows.take(first)), kinds

    def below(self, x: Array, strictly: bool = False) -> Array:
        """P(Y ≤ x), or P(Y < x)."""
        if strictly:
            x = np.ceil(x) - 1 if self.of.family.discrete else np.nextafter(x, -np.inf)

        def read(sample: Points, of: Distribution, rows: Array) -> tuple[Array, Array]:
            replicates = mixture.cumulative(sample, of, x[rows])
            return replicates.mean(axis=1), replicate_error(replicates, axis=1) / PROBABILITY_TARGET

        return np.clip(self._converge(read), 0, 1)

    def quantile(self, level: float) -> Array:
        if level in (0, 1):
            return self._limit(int(level))
        found = np.full(self.count, np.nan)
        for atom in () if self.of.family.discrete else self.of.family.atoms():
            x = np.broadcast_to(atom, self.count)
            found = np.where(
                (self.below(x, strictly=True) < level) & (level <= self.below(x)), x, found
            )
        rest = np.flatnonzero(np.isnan(found))
        if len(rest) == self.count:
            return self._searched_quantile(level)
        if len(rest):
            others = PosteriorPredictive(self.fitted, self.rows.take(rest), self._coarse)
            found[rest] = others._searched_quantile(level)
        return found

    def _searched_quantile(self, level: float) -> Array:
        centre, width = self._rough
        guess = centre + width * ndtri(level)  # then each sample starts from the last

        def read(sample: Points, of: Distribution, rows: Array) -> tuple[Array, Array]:
            start = guess[rows], width[rows]
            if of.family.discrete:
                guess[rows], over_target = mixture.whole_quantile(sample, of, level, *start)
                return guess[rows], over_target
            x, error = mixture.smooth_quantile(sample, of, level, *start)
            guess[rows] = np.where(np.isfinite(x), x, guess[rows])
            unit = np.maximum(width[rows], abs(x - centre[rows]) / 10)
            return x, error / unit / QUANTILE_TARGET

        return self._converge(read)

    def moment(self, power: int) -> Array:
        """The mean (1) or the sd (2)."""
        if not self._has_moment(power):
            return np.full(self.count, np.nan)

        def read(sample: Points, of: Distribution, rows: Array) -> tuple[Array, Array]:
            centre, width = (rough[rows] for rough in self._rough)
            if of.truncated and not of.family.discrete:
                first, second = mixture.integrated_moments(
                    sample, of, centre, width, self.fitted.ranges
                )
            else:
                mean, variance = of.moments()
                first = sample.expect(mean - centre, len(rows))
                square = variance + np.square(mean - centre) if power == 2 else 0.0
                second = sample.expect(square, len(rows))
            replicates = first if power == 1 else np.sqrt(np.maximum(second - first**2, 0))
            value, error = replicates.mean(axis=1), replicate_error(replicates, axis=1)
            over_target = error / np.maximum(width if power == 1 else value, 1e-300) / MOMENT_TARGET
            exists = np.isfinite(value)
            return np.where(exists, value + centre * (power == 1), np.nan), np.where(
                exists, over_target, 0
            )

        return self._converge(read)

    def draw(self, values: dict[str, Array], n: int, rng: np.random.Generator) -> Array:
        """[row, draw], given draws of the parameters."""

        def filled(value: Value) -> Array:
            x = evaluate(value, values)
            return x[:, None] if by_row(value) and x.ndim == 1 else x

        return self.of.map(filled).draw(rng, (self.count, n))

    def _has_moment(self, power: int) -> bool:
        """False where the tails of the family, or of the posterior, are plainly too heavy."""
        family, open_ends = self.of.family, sum(map(infinite, self.of.support()))
        mean, variance = family.moments()
        if self.of.truncated and not open_ends:
            return True
        needs = [(mean, power), (variance, power - 1)]
        if open_ends == 2 and not family.heavy_tails:  # a centre is no mean if the scale has none
            needs.append((np.sqrt(variance), 1))
        rows = {0, self.count - 1}
        ends = [
            (take_rows(v, row), k) for v, k in needs if k for row in (rows if by_row(v) else [0])
        ]
        sample = next(self._refinements())
        return all(
            highest_moment(self.fitted, value) >= k and np.isfinite(sample.expect(value, 1)).all()
            for value, k in ends
        )

    @cached_property
    def _rough(self) -> tuple[Array, Array]:
        """A centre and a width for each row, from a few draws, to start from and to measure by."""
        sample, rng = next(self._refinements()), np.random.default_rng(0)
        picks = systematic(abs(sample.p[0]), TRIALS)
        draws = self.draw({name: x[0, picks] for name, x in sample.values.items()}, TRIALS, rng)
        low, centre, high = np.sort(draws, axis=1)[
            :, [TRIALS // 20 - 1, TRIALS // 2, -TRIALS // 20]
        ].T
        width = np.where(high > low, (high - low) / NORMAL_RANGE, 0.0)
        if self.of.family.atoms():  # nearly all the draws may be one value
            width = np.where(
                width > 0, width, np.where(np.ptp(draws, axis=1), draws.std(axis=1), 1)
            )
        return centre, np.maximum(width, LEAST_WIDTH * self.of.family.discrete)

    def _limit(self, side: int) -> Array:
        end = self.of.support()[side]
        ends = (take_rows(end, i) for i in range(self.count if by_row(end) else 1))
        return np.resize([bounds(end, self.fitted.ranges)[side] for end in ends], self.count)

    def _refinements(self) -> Iterator[Points]:
        """The smaller samples are kept for the next figure."""
        kept = self._kept
        yield from kept
        for sample in self.fitted.refinements(
            *self.of.values, coarse=self._coarse, skip=len(kept), apart=True
        ):
            weighted = Points.of(sample, self.of.names)
            if weighted.p.size <= KEPT or not kept:
                self._kept = kept = (*kept, weighted)
            yield weighted

    def _known_miss(self, sample: Points) -> float:
        """Of a few parameters' means and sds, over the target. Replicates can agree by luck."""
        known, misses = self.fitted.approximation_of, [0.0]
        for name in sample.values.keys() & known if len(sample.values) <= MAX_DIMENSIONS else ():
            if "sd" in (exact := known[name].summaries[name].estimates) and exact["sd"].value:
                mean, sd = moments(sample.p, sample.values[name])
                gaps = mean.value - exact["mean"].value, sd.value - exact["sd"].value
                misses.append(max(map(abs, gaps)) / exact["sd"].value / MOMENT_TARGET)
        return max(misses)

    def _converge(self, read: Read) -> Array:
        """`read` gives values, and errors over their target. Only rows in need are refined."""
        values, errors = np.full(self.count, np.nan), np.full(self.count, np.inf)
        accuracy, rows = self.fitted.accuracy(*self.of.values), np.arange(self.count)
        for tries, sample in enumerate(self._refinements()):
            if 2**tries < self._coarse and self._known_miss(sample) > accuracy.allowed:
                continue
            found, error = read(sample, on_rows(self.of, rows), rows)
            better = ~(errors[rows] <= np.minimum(error, accuracy.allowed))
            values[rows[better]], errors[rows[better]] = found[better], error[better]
            rows = rows[np.logical_not(accuracy.suffices(errors[rows]))]
            if not len(rows) or accuracy.is_hopeless(errors.max(), tries):
                break
        return np.where(errors <= accuracy.allowed, values, np.nan)
