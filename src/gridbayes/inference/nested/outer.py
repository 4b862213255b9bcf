"""The outer parameters θ of a nested posterior, as ever larger samples and subsamples."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count, islice
from math import prod
from typing import Any

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.approximation import Approximation
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.integral import OverPoints
from gridbayes.inference.nested.subsample import Population
from gridbayes.inference.sample import WeightedSample
from gridbayes.inference.surrogate import Regressors
from gridbayes.numerics.lattice import REPLICATES

MAX_WORK = 3e9  # row evaluations for a finer sample; a few seconds
AMPLE, MOST_HALVINGS = 2**15, 3  # points of θ, with which most inner figures are within target
THINNED = 16  # times fewer values of θ than in its own sample, whose error must not lead


class Outer:
    def __init__(self, approximation: Approximation, regressors: Regressors | None = None) -> None:
        self.approximation, self._regressors = approximation, regressors
        self.ranges = {name: approximation.block.ranges[name] for name in approximation.summaries}
        self._populations: list[Population] = []
        self._coarser: dict[int, Population] = {}
        self._finer: Iterator[WeightedSample] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_finer": None}

    @cached_property
    def coarsest(self) -> int:
        """The level to start from. Inner figures need far fewer points than a funnel's scale."""
        sample = next(self.approximation.refinements(self.ranges.keys()))
        points = 0 if sample.exact else prod(sample.p.shape[:2])
        return -int(np.clip((points // AMPLE).bit_length() - 1, 0, MOST_HALVINGS))

    def population(self, level: int) -> Population | None:
        """The sample, doubled so many times or else halved; None past the last."""
        if level < 0:
            if level not in self._coarser:
                samples = self.approximation.refinements(self.ranges.keys(), coarse=2**-level)
                self._coarser[level] = Population.of(next(samples), self.ranges, self._regressors)
            return self._coarser[level]
        if level > 1 and self.approximation.work * 2**level > MAX_WORK:
            return None
        known = self._populations
        self._finer = self._finer or islice(
            self.approximation.refinements(self.ranges.keys()), len(known), None
        )
        while len(known) <= level and (sample := next(self._finer, None)):
            known.append(Population.of(sample, self.ranges, self._regressors))
        return known[level] if level < len(known) else None

    def points(self, size: int, least: int = 0, signed: bool = False) -> tuple[Array, Point]:
        """Weights [replicate, point] and values of θ: so many in each replicate, if there are.

        They are only as accurate as the sample that they come from, whose level is `least` or more.
        """
        for level in count():
            population = self.population(level)
            assert population
            enough = len(population) >= REPLICATES * size * (THINNED if level < 2 else 1)
            if (enough and level >= least) or not self.population(level + 1):
                break
        assert population
        weights, point = population.independent(size, signed)
        copies = REPLICATES // len(weights)
        return np.tile(weights, (copies, 1)), {k: np.tile(x, copies) for k, x in point.items()}

    def highest_moment(
        self, size: Callable[[Point, int], Array], cost: int, proven: bool = False
    ) -> int:
        """Of an inner quantity, whose size given θ is all that θ's heavy tails can act on."""
        if not self.ranges:
            return 2
        formula = OverPoints(size, list(self.ranges), cost).formula
        return self.approximation.highest_moment(formula, proven)
