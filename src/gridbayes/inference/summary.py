"""The standard estimates of one quantity from one weighted sample, with their errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from math import isfinite, ulp

import numpy as np

from gridbayes.belief import Array, Belief
from gridbayes.formula.properties import Range
from gridbayes.formula.tree import Variable
from gridbayes.inference.marginal import GAP, Marginal
from gridbayes.inference.sample import (
    MOMENT_TARGET,
    PROBABILITY_TARGET,
    QUANTILE_TARGET,
    Estimate,
    WeightedSample,
    moments,
)
from gridbayes.model.block import Block
from gridbayes.model.parameter import Parameter

LARGE = 2**19  # points, from which a gap is judged by the target for a probability
NORMAL_RANGE = 3.29  # sds from the 5% to the 95% quantile of a Normal
FAR_OUT = 10  # widths from the median, past which an error is judged relative to the distance
LEVELS = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


@dataclass(frozen=True)
class Summary:
    estimates: dict[str, Estimate]  # mean, sd and LEVELS; a moment that does not exist is left out
    gaps: tuple[str, ...] = ()  # quantiles that fall between modes

    @property
    def width(self) -> float:
        """The unit of a quantile's error."""
        width = (self.estimates["q95"].value - self.estimates["q05"].value) / NORMAL_RANGE
        sd = self.estimates["sd"].value if "sd" in self.estimates else np.inf
        return float(min(width or np.inf, sd))

    def unit(self, *values: float) -> float:
        """The width, or more for points so far out in a heavy tail that widths mean little."""
        return max(
            self.width, *(abs(value - self.estimates["q50"].value) / FAR_OUT for value in values)
        )

    def error(self, name: str) -> float:
        """In posterior sds for a moment, and in widths for a quantile."""
        value, error = self.estimates[name]
        unit = (
            self.estimates["sd"].value
            if name not in LEVELS and "sd" in self.estimates
            else self.width
        )
        if not isfinite(value + error):
            return np.inf
        return error and (float(error + ulp(value)) / unit if unit else np.inf)

    def error_over_target(self, name: str) -> float:
        """The error as a multiple of its target."""
        return self.error(name) / (QUANTILE_TARGET if name in LEVELS else MOMENT_TARGET)


def summarise(p: Array, x: Array, of: Belief | Marginal, power: int) -> Summary:
    """`power` is the highest moment that exists."""
    estimates = dict(zip(("mean", "sd")[:power], moments(p, x), strict=False))
    if isinstance(of, Belief):
        return Summary(
            estimates | {name: Estimate(of.quantile(q), 0.0) for name, q in LEVELS.items()}
        )
    estimates |= zip(LEVELS, of.quantiles(list(LEVELS.values())), strict=True)
    # Between modes a quantile is known by its probability alone, as closely as the sample can tell.
    within = GAP if p.size < LARGE else PROBABILITY_TARGET
    gaps = tuple(compress(LEVELS, of.in_gaps(np.array([*LEVELS.values()]), within)))
    return Summary(estimates | {name: estimates[name]._replace(error=0.0) for name in gaps}, gaps)


def distribution(p: Array, x: Array, bounds: Range, discrete: bool) -> Belief | Marginal:
    return Belief.from_weights(x, p) if discrete else Marginal(p, x, bounds)


def summarise_block(
    block: Block, sample: WeightedSample, powers: Mapping[str, int], known: Mapping[str, Summary]
) -> dict[str, Summary]:
    """Each parameter's summary, unless it is `known`. Some lack moments past their `powers`."""

    def of(parameter: Parameter) -> Summary:
        p, x = sample.flat(Variable(parameter.name))
        found = distribution(p, x, block.ranges[parameter.name], parameter.discrete)
        return summarise(p, x, found, powers.get(parameter.name, 2))

    return {p.name: known.get(p.name) or of(p) for p in block.parameters}
