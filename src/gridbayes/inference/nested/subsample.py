"""A few values of θ that stand for a large weighted sample of them.

Points are thinned systematically, along a space-filling curve. Their weights are then calibrated,
as in a survey's regression estimator, so that many polynomials have the whole sample's
expectations. A smooth function of θ is nearly such a polynomial, so little is lost, and its
leave-one-out residuals show how much. Weights may come out negative.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.properties import Range
from gridbayes.formula.tree import Variable
from gridbayes.inference.latent import Point
from gridbayes.inference.sample import WeightedSample
from gridbayes.inference.surrogate import Regressors
from gridbayes.numerics.batched import arcsinh
from gridbayes.numerics.polynomials import lowest_terms, monomials, roughness
from gridbayes.numerics.regression import Ridge
from gridbayes.numerics.resampling import inclusion_chances, systematic, thin
from gridbayes.numerics.threads import in_order

POINTS_PER_TERM = 3  # fewer would let calibration add more noise than it removes
POINTS_PER_TERM_UNSIGNED = 24  # with so many, hardly any weight comes out negative
MAX_TERMS = 330  # more gain little, and every point of the whole sample pays for each
LINEAR = 4.0  # coordinates are linear in θ for this many sds, and logarithmic beyond
LENGTH = 2.0  # sds along each axis, over which a function of θ is expected to change
RIDGE = 1e-4  # the variance of its roughness, relative to that change
LOPSIDED = 1.3  # the ratio of two tails' lengths
KNEES = 0.3, 0.5  # of a low value and of the median: the quickest of those tried on 27 hierarchies
FURTHEST = 20.0  # sds, beyond which a point is no more worth keeping: the sd may not exist
TEMPERING = 0.55  # points are kept by this power of their weight, so that some lie far out
LIGHTEST = 1e-7  # the share of the variance that is left out with the lightest points
TILE, THREADED = 2**18, 12  # numbers that fit the cache, and tiles that are worth several threads


class Population:
    """The whole sample, with its replicates end to end. Each one's weights `p` add up to 1."""

    def __init__(
        self, p: Array, values: Point, bounded: Sequence[bool], regressors: Regressors | None = None
    ) -> None:
        """From arrays [replicate, point]. Functions of θ bend most along its `bounded` parts."""
        x, typical = np.reshape([*values.values()], (len(values), p.size)), systematic(p, 256)
        # A scale near 0 is far in its log alone, and yet moves the effects by many of their sds.
        logs = np.reshape([np.log(row) if row.min() > 0 else row for row in x], x.shape)
        sds = np.maximum(*(abs(_standardised(each, typical)) for each in (x, logs)))
        far = np.square(sds.clip(max=FURTHEST)).sum(axis=0)
        importance = p.ravel() * (1 + far / max(len(x), 1))  # far points weigh more in an sd
        rising = np.sort(importance)
        least = rising[np.searchsorted(rising.cumsum(), LIGHTEST * len(p))]
        kept = np.flatnonzero(importance >= least)
        self.replicate, self._tempered = kept // p.shape[1], importance[kept] ** TEMPERING
        self._ends = np.searchsorted(self.replicate, np.arange(len(p) + 1))
        self.p = p.ravel()[kept] / np.bincount(self.replicate, p.ravel()[kept])[self.replicate]
        self.values = dict(zip(values, x := x[:, kept], strict=True))
        first, typical = np.argsort(np.logical_not(bounded), kind="stable"), systematic(self.p, 256)
        if regressors:
            x, further = regressors(self.values)
        else:
            x, further = np.reshape([_straightened(row, typical) for row in x], x.shape), x[:0]
        self._z = _coordinates(_standardised(x[first], typical), self.p / len(p))
        self._further = (_standardised(further, typical) / LINEAR).clip(-1e9, 1e9).astype("f4")
        self._order = _along_a_curve(self._z)
        self._powers = lowest_terms(len(bounded), MAX_TERMS)
        self.replicates, self._moments = len(p), dict[int, Array]()
        self._independent: dict[tuple[int, bool], tuple[Array, Point]] = {}

    @classmethod
    def of(
        cls,
        sample: WeightedSample,
        ranges: Mapping[str, Range],
        regressors: Regressors | None = None,
    ) -> "Population":
        p, *values = sample.flat(*map(Variable, ranges))
        bounded = [bool(np.isfinite(ends).any()) for ends in ranges.values()]
        return cls(p, dict(zip(ranges, values, strict=True)), bounded, regressors)

    def __len__(self) -> int:
        return len(self.p)

    def take(self, size: int) -> "Subsample":
        """About `size` points, which serve all the replicates."""
        index, chances = self._thinned(self._order, size, 0.5)
        weights = self.p[index] / chances / self.replicates
        # A point that was sure to be kept stands only for itself, and so for its own replicate.
        own = self.replicate[index] == np.arange(self.replicates)[:, None]
        each = weights * (1 - chances + chances * self.replicates * own)
        return Subsample(self, index, chances, each, len(index) // POINTS_PER_TERM)

    def independent(self, size: int, signed: bool = False) -> tuple[Array, Point]:
        """Weights [replicate, i] on about `size` of each replicate's own points.

        If they are `signed`, they are calibrated far more closely, and some are negative.
        """
        if (size, signed) not in self._independent:  # many questions ask for the same
            self._independent[size, signed] = self._drawn_apart(size, signed)
        return self._independent[size, signed]

    def _drawn_apart(self, size: int, signed: bool) -> tuple[Array, Point]:
        per_term, least = (
            (POINTS_PER_TERM + 1, -np.inf) if signed else (POINTS_PER_TERM_UNSIGNED, 0)
        )
        index, weights = np.zeros((self.replicates, size), int), np.zeros((self.replicates, size))
        for r in range(self.replicates):
            order = self._order[self.replicate[self._order] == r]
            kept, chances = self._thinned(order, size, (r + 0.5) / self.replicates)
            terms, plain = len(kept) // per_term, self.p[kept] / chances
            few = Subsample(self, kept, chances, np.tile(plain, (self.replicates, 1)), terms)
            index[r], index[r, : len(kept)] = kept[plain.argmax()], kept
            weights[r, : len(kept)] = np.maximum(few.weights[r], least)
        used = weights.any(axis=0)
        point = {name: x[index[:, used]].ravel() for name, x in self.values.items()}
        return weights[:, used] / weights.sum(axis=1, keepdims=True), point

    def _thinned(self, order: Array, size: int, offset: float) -> tuple[Array, Array]:
        """Some of these points, and the chance that each had of being kept."""
        chances = inclusion_chances(self._tempered[order], size)
        kept = thin(chances, offset)[:size]
        return order[kept], chances[kept]

    def terms(self, points: Array | slice, count: int) -> Array:
        """[term, point], in single precision, since they only help to cancel noise."""
        powers, further = self._chosen(count)
        return monomials(self._z[:, points], powers, further[:, points])

    def penalties(self, count: int) -> Array:
        """Of so many terms, in a ridge regression. The first term is the constant."""
        powers, further = self._chosen(count)
        penalties = np.append(RIDGE * roughness(powers), np.zeros(len(further)))
        penalties[1:] += 1e-8
        return penalties

    def _chosen(self, count: int) -> tuple[Array, Array]:
        """The powers and the further terms, which need twice their number."""
        further = self._further[: len(self._further) * (count > 2 * len(self._further))]
        return self._powers[: count - len(further)], further

    def expected(self, f: Callable[[Array], Array], count: int, width: int = 0) -> Array:
        """[..., replicate]: of f(terms)[..., point], which holds `width` numbers for each point."""
        step = max(TILE // max(count, width), 64)

        def of_replicate(ends: tuple[int, int]) -> Array:
            tiles = (slice(i, min(i + step, ends[1])) for i in range(*ends, step))
            sums = [f(self.terms(i, count)) @ self.p[i].astype(np.float32) for i in tiles]
            return np.asarray(np.sum(sums, axis=0, dtype=float))

        each = in_order(of_replicate, list(pairwise(self._ends)), len(self) > THREADED * step)
        return np.stack(list(each), axis=-1)

    def moments(self, count: int) -> Array:
        """[replicate, term]"""
        if count not in self._moments:
            sums = self.expected(lambda terms: terms, count).T
            self._moments[count] = sums / sums[:, :1]
        return self._moments[count]


class Subsample:
    """N values of θ in their order along the curve, with `weights[replicate, N]`."""

    def __init__(
        self, population: Population, index: Array, chances: Array, weights: Array, terms: int
    ) -> None:
        self.population = population
        self.point = {name: x[index] for name, x in population.values.items()}
        self.size, self.is_whole = len(index), len(index) == len(population)
        self.terms = count = 1 if self.is_whole else min(max(terms, 1), MAX_TERMS)
        t = population.terms(index, count).astype(float)
        self.fit = Ridge(t, weights.mean(axis=0), population.penalties(count) / self.size)
        self.weights = weights + self.fit.calibration(population.moments(count) - weights @ t.T)
        self._exposure = self.weights.mean(axis=0) * np.sqrt(
            1 - chances
        )  # none, if sure to be kept

    def expected(self, x: Array) -> Array:
        """[..., replicate], of x[..., N]."""
        if x.shape[-1] < self.size:  # it is the same at every θ
            x = x.repeat(self.size, axis=-1)
        return np.asarray(x.reshape(-1, self.size) @ self.weights.T).reshape(*x.shape[:-1], -1)

    def error(self, x: Array) -> Array:
        """Three standard errors of the expectation of x[..., N], against the whole sample's.

        By successive differences, as is usual for a systematic sample.
        """
        parts = self.fit.residuals(x) * self._exposure
        steps = parts[..., 1:] - parts[..., :-1]
        return np.asarray(3 * np.sqrt(np.vecdot(steps, steps) / 2))


def _coordinates(z: Array, p: Array) -> Array:
    """Uncorrelated, light-tailed and in units of `LENGTH`. The first are left unmixed."""
    z = arcsinh(z.clip(-1e30, 1e30).astype(np.float32) / LINEAR)
    z -= (z @ p).astype(np.float32)[:, None]
    factor = np.linalg.cholesky((z * p) @ z.T + 1e-9 * np.eye(len(z))) * LENGTH * len(z) ** 0.5
    return np.asarray(np.linalg.inv(factor).astype(np.float32) @ z)


def _standardised(x: Array, typical: Array) -> Array:
    ranked = np.sort(x[:, typical])
    low, middle, high = ranked[:, [len(typical) // 6, len(typical) // 2, -len(typical) // 6]].T
    unit = np.where(high > low, (high - low) / 2, np.ptp(x, axis=1) + 1e-300)
    return np.asarray((x - middle[:, None]) / unit[:, None])


def _straightened(x: Array, typical: Array) -> Array:
    """The log of a positive parameter, which may span orders of magnitude, plus a little.

    Near 0 all is smooth in a scale itself, and a few points far out in its log would sway the fit.
    One that is likely to vanish, known by its log's long lower tail, has more added.
    """
    if not x.min() > 0:
        return x
    edge = len(typical) // 50
    low, middle, high = np.sort(x[typical])[[edge, len(typical) // 2, -edge - 1]]
    may_vanish = middle / low > (high / middle) ** LOPSIDED
    return np.asarray(np.log(x + (KNEES[1] * middle if may_vanish else KNEES[0] * low)))


def _along_a_curve(z: Array) -> Array:
    """Morton's order of the points z[axis, i], which keeps neighbours together."""
    bits = min(10, 40 // max(len(z), 1))
    cells = (np.tanh(z * len(z) ** 0.5) + 1) * (2**bits / 2.001)
    keys = _spread_bits(bits, len(z))[cells.astype(np.intp)] << np.arange(len(z))[::-1, None]
    # Sorting keys that end in their own index is several times quicker than a stable argsort.
    return np.asarray(np.sort(keys.sum(axis=0) * z.shape[1] + np.arange(z.shape[1])) % z.shape[1])


@cache
def _spread_bits(bits: int, apart: int) -> Array:
    numbers, places = np.arange(2**bits, dtype=np.int64)[:, None], np.arange(bits)
    return np.asarray(((numbers >> places & 1) << places * apart).sum(axis=1))
