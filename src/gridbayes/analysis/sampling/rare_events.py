"""Importance sampling aimed at a formula's tails, by the cross-entropy method.

The formula's inputs are functions of standard normal scores. A mixture of Gaussians in those scores
is fitted, round after round, to where the points' weight times some target is large. The search
starts from a wide sample. An event too narrow or too far for that is found by blurring the
formula's comparisons, which lets it be felt from a distance, and then sharpening them by steps.
Arrays are [replicate, point].
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import count

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import Range, bounds, piecewise_constant
from gridbayes.formula.tree import Formula, Value, Variable, apply, parts, where
from gridbayes.inference.product import Source
from gridbayes.inference.sample import WeightedSample
from gridbayes.numerics import gaussian_mixture
from gridbayes.numerics.gaussian_mixture import ROOM, Gaussian
from gridbayes.numerics.resampling import quantiles
from gridbayes.numerics.special import expit

SEARCH_POINTS = 512  # in each replicate of a round, and more with many dimensions
MAX_ROUNDS = 12
STEADY = 1.5  # the ratio between two rounds' totals at which one last, larger round follows
LAST_EFFORT = 4
UNUSUAL = 5  # times its average, from which a target needs points aimed at it
NEGLIGIBLE = 1e-3  # of the target
FURTHEST = 8.5  # the score past which a sample's ranks are too rough to steer by
SHARPENING = 3  # the blur shrinks by this factor each round
SHARPEST = 1e-12  # blur, as a share of a comparison's spread; rounding takes over beyond
IMPOSSIBLE = 1e-30  # an event with less chance than this is not pursued
WIDE = (2.5, 0.125), (5, 0.06)  # sds and shares: often past 6 sds in many dimensions, and in few
CENTRAL = 0.25  # the share of a component that is only a little wider than the scores

Target = Callable[[WeightedSample], Array]  # how much each point matters, apart from its weight


class AimedSampler:
    """`sources(level)` are the inputs, ever more finely tabulated."""

    def __init__(self, sources: Callable[[int], Sequence[Source]], seed: int) -> None:
        self._sources, self._seeds, self._seed = sources, count(1000 * seed), seed
        self._first = sources(0)
        self.dimensions = d = sum(source.dimensions for source in self._first)
        # Wide components stay in every sample, where they show up what the others have missed.
        self._wide = [
            Gaussian.spherical(d, sd, share) for sd, share in ((1 + ROOM / d, CENTRAL), *WIDE)
        ]
        self.aimed: list[Gaussian] = []

    def sample(self, level: int, n: int) -> WeightedSample:
        """Its weights are unbiased, so they sum to 1 only on average."""
        return self._draw(self._sources(level), self.aimed, n, self._seed)[1]

    def aim(self, target: Target, aimed: Sequence[Gaussian] = ()) -> None:
        """Add components where the target is, starting the search from those that are given."""
        total, effort = 0.0, 1
        for _ in range(MAX_ROUNDS):
            z, sample = self._search(aimed, effort)
            matters = target(sample)
            before, total = total, _product(sample.p, matters).sum()
            if not (weights := _unusual(sample.p, matters)).sum() > NEGLIGIBLE * total:
                break
            aimed = gaussian_mixture.fit(z, weights)
            if effort > 1:
                break
            effort = LAST_EFFORT if 1 / STEADY < before / total < STEADY else 1
        self.aimed += aimed

    def approach(
        self, formula: Value, ranges: Mapping[str, Range], size: Callable[[Array], Array]
    ) -> list[Gaussian]:
        """Components on the edges of the formula's events. `size` weighs a change in its value."""
        aimed: list[Gaussian] = []
        z, sample = self._search(aimed)
        blur = Blur(formula, ranges, sample)
        width = 1 / SHARPENING
        while blur.scales and width > SHARPEST:
            sharp = evaluate(formula, sample.values)
            change = evaluate(blur.formula(width), sample.values) - sharp
            felt, seen = (
                _product(sample.p, size(change)),
                _product(sample.p, size(sharp - blur.usual)),
            )
            if felt.sum() <= seen.sum() or felt @ sample.p.ravel() < IMPOSSIBLE * felt.sum():
                break
            if (weights := _unusual(sample.p, size(change))).any():
                aimed = gaussian_mixture.fit(z, weights)
            z, sample = self._search(aimed)
            width /= SHARPENING
        return aimed

    def emphasis(self, dimension: int, z: Array) -> Array:
        """How many times its usual share the aimed components give to each score of one input."""
        flat = z.reshape(1, -1).clip(-FURTHEST, FURTHEST)
        margins = (component.marginal(dimension) for component in self.aimed)
        ratios = (m.share * np.exp(m.log_ratio(flat) + flat[0] ** 2 / 2) for m in margins)
        return np.reshape(sum(ratios, np.zeros(z.size)), z.shape)

    def _search(self, aimed: Sequence[Gaussian], effort: int = 1) -> tuple[Array, WeightedSample]:
        n = SEARCH_POINTS * (1 + self.dimensions // 3) * (effort if aimed else 2)
        z, sample = self._draw(self._first, aimed, n, next(self._seeds))
        return z.reshape(len(z), -1), sample

    def _draw(
        self, sources: Sequence[Source], aimed: Sequence[Gaussian], n: int, seed: int
    ) -> tuple[Array, WeightedSample]:
        z, log_weights = gaussian_mixture.sample([*self._wide, *aimed], n, seed)
        values, start = dict[str, Array](), 0
        for source in sources:
            mine, log_weight = source.at(z[start : start + source.dimensions])
            values, start = values | mine, start + source.dimensions
            log_weights += log_weight
        return z, WeightedSample(values, np.nan_to_num(np.exp(log_weights), posinf=0))


def _product(p: Array, target: Array) -> Array:
    """Flat, and 0 where the target is undefined."""
    return np.asarray(np.nan_to_num(p * target, posinf=0).ravel())


def _unusual(p: Array, target: Array) -> Array:
    """The same, without the points that the plainest of the wide components serves well enough."""
    weights = _product(p, target)
    return np.asarray(weights * (target.ravel() > UNUSUAL * weights.sum() / len(p)))


def comparisons(formula: Value) -> list[Formula]:
    return list(dict.fromkeys(part for part in parts(formula) if part.op is np.heaviside))


class Blur:
    """A formula whose comparisons go from 0 to 1 along logistic curves, and not in steps."""

    def __init__(self, formula: Value, ranges: Mapping[str, Range], sample: WeightedSample) -> None:
        self._sharp, self._ranges = formula, ranges
        self.usual = _quartiles(sample, formula)[1]
        self.scales: dict[Formula, tuple[float, float]] = {}  # of each comparison's difference
        for step in comparisons(formula):
            low, middle, high = _quartiles(sample, step.args[0])
            self.scales[step] = middle, (high - low) or abs(middle) or 1.0

    def formula(self, width: float) -> Value:
        done: dict[Formula, Value] = {}

        def blurred(value: Value) -> Value:
            if not isinstance(value, Formula) or isinstance(value, Variable):
                return value
            if value not in done:
                done[value] = self._step(value, [blurred(arg) for arg in value.args], width)
            return done[value]

        return blurred(self._sharp)

    def _step(self, part: Formula, args: list[Value], width: float) -> Value:
        if part in self.scales:
            # On the scale of arcsinh, a heavy tail feels the edge from as far off as a light one.
            middle, scale = self.scales[part]
            distance = np.arcsinh((args[0] - middle) / scale) + np.arcsinh(middle / scale)
            return expit(distance / width)
        if part.op in (where, np.sign) and self._is_condition(part.args[0]):
            return args[0] if part.op is np.sign else args[0] * args[1] + (1 - args[0]) * args[2]
        return apply(part.op, *args)

    def _is_condition(self, value: Value) -> bool:
        low, high = bounds(value, self._ranges)
        return 0 <= low <= high <= 1 and piecewise_constant(value, frozenset())


def _quartiles(sample: WeightedSample, formula: Value) -> Array:
    x = np.broadcast_to(evaluate(formula, sample.values), sample.p.shape)
    return quantiles(sample.p * np.isfinite(x), x, np.array([0.25, 0.5, 0.75]))
