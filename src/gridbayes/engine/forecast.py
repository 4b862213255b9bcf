"""The predictive distribution of some rows: the outcome's own, averaged over the posterior."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from gridbayes.belief import Array
from gridbayes.engine.cells import (
    MARGIN,
    MOMENT_TARGET,
    PROBABILITY_TARGET,
    QUANTILE_TARGET,
    disagreement,
)
from gridbayes.engine.fitted import Fitted, settle
from gridbayes.engine.problem import Observation
from gridbayes.engine.rows import Weighted
from gridbayes.model.analysis import bounds
from gridbayes.model.distribution import Distribution
from gridbayes.model.formula import Value, defined, take_rows
from gridbayes.model.program import evaluate
from gridbayes.model.roots import first_reaching


class Forecast:
    """Figures are arrays over the rows, with NaN for any that cannot be had."""

    def __init__(self, fitted: Fitted, rows: Observation) -> None:
        self.fitted, self.rows, self.of = fitted, rows, rows.distribution
        self.count = len(rows.rows)

    def below(self, x: Array, strictly: bool = False) -> Array:
        """P(Y ≤ x), or P(Y < x)."""
        x = np.ceil(x) - 1 if strictly and self.of.family.discrete else x

        def read(cells: Weighted, of: Distribution, rows: Array) -> tuple[Array, Array]:
            copies = cells.expect(np.exp(of.log_tails(x[rows])[0]), len(rows))
            return copies.mean(axis=1), disagreement(copies, axis=1) / PROBABILITY_TARGET

        return np.clip(self._settle(read), 0, 1)

    def quantile(self, level: float) -> Array:
        whole = self.of.family.discrete
        if level in (0, 1):
            return self._limit(int(level))

        def read(cells: Weighted, of: Distribution, rows: Array) -> tuple[Array, Array]:
            def cumulative(x: Array) -> Array:
                return cells.expect(np.exp(of.log_tails(x)[0]), len(rows))

            centre, width = (rough[rows] for rough in self._rough)
            target = level * (1 - 1e-9)
            guess = centre + width * (ndtri(level) - 0.25)
            x = first_reaching(
                lambda x: cumulative(x).mean(axis=1) - target, guess, width / 2, whole
            )
            here = cumulative(x)
            if whole:  # exact, unless a cumulative probability is within its error of the level
                return x, disagreement(here, axis=1) / PROBABILITY_TARGET
            density = cells.expect(np.exp(defined(of.log_density(x))), len(rows)).mean(axis=1)
            unit = np.maximum(width, abs(x - centre) / 10)
            return x, disagreement(here, axis=1) / density / unit / QUANTILE_TARGET

        return self._settle(read)

    def moment(self, power: int) -> Array:
        """The mean (1) or the sd (2)."""
        mean, variance = self.of.moments()
        highest = self.fitted.highest_moment
        for row in {0, self.count - 1}:
            if (
                highest(take_rows(mean, row)) < power
                or highest(take_rows(variance, row)) < power - 1
            ):
                return np.full(self.count, np.nan)

        def read(cells: Weighted, of: Distribution, rows: Array) -> tuple[Array, Array]:
            (mean, variance), (centre, width) = of.moments(), (rough[rows] for rough in self._rough)
            copies = cells.expect(mean - centre, len(rows))
            value = centre + copies.mean(axis=1)
            if power == 2:
                copies = np.sqrt(cells.expect(variance + np.square(mean - value), len(rows)))
                value = width = np.sqrt(np.square(copies).mean(axis=1))
            excess = np.nan_to_num(
                disagreement(copies, axis=1) / width / MOMENT_TARGET, posinf=1e300
            )
            return np.where(np.isfinite(value), value, np.nan), excess

        return self._settle(read)

    def draw(self, values: dict[str, Array], n: int, rng: np.random.Generator) -> Array:
        """[row, draw], given draws of the parameters."""
        return self.of.map(lambda v: _spread_over(evaluate(v, values), v)).draw(
            rng, (self.count, n)
        )

    @cached_property
    def _rough(self) -> tuple[Array, Array]:
        """A centre and a width for each row, from a few draws, to start from and to measure by."""
        cells, rng = next(self._ladder()), np.random.default_rng(0)
        picks = np.searchsorted(np.cumsum(cells.p[0]), (np.arange(100) + 0.5) / 100)
        draws = self.draw({name: x[0, picks] for name, x in cells.values.items()}, 100, rng)
        low, centre, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=1)
        return centre, np.maximum((high - low) / 3.29, 0.3 * self.of.family.discrete)

    def _limit(self, side: int) -> Array:
        end = self.of.support()[side]
        return np.array(
            [bounds(take_rows(end, i), self.fitted.ranges)[side] for i in range(self.count)]
        )

    def _ladder(self) -> Iterator[Weighted]:
        for cells in self.fitted.ladder(*self.of.values, coarse=8):
            yield Weighted.of(cells, self.of.names)

    def _settle(
        self, read: Callable[[Weighted, Distribution, Array], tuple[Array, Array]]
    ) -> Array:
        """Only the rows that need finer cells get them."""
        values, excesses = np.full(self.count, np.nan), np.full(self.count, np.inf)

        def improve(cells: Weighted) -> tuple[None, float]:
            rows = np.flatnonzero(~(excesses <= MARGIN))
            of = self.of if len(rows) == self.count else self.of.map(lambda v: take_rows(v, rows))
            values[rows], excesses[rows] = read(cells, of, rows)
            return None, float(np.nan_to_num(excesses, nan=np.inf).max())

        settle(self._ladder(), improve)
        return np.where(excesses <= 1, values, np.nan)


def _spread_over(x: Array, value: Value) -> Array:
    """Data with one entry a row need an axis for the draws."""
    return x[:, None] if isinstance(value, np.ndarray) and x.ndim == 1 else x
