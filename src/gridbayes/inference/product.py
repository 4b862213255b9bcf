"""Joint samples of independent inputs, from a sample of each.

Finite inputs are combined in every way, which is exact. Otherwise each input's sample is sorted, so
that a standard normal score picks one of its points by inversion, and the scores come from a
lattice with one dimension for each input. Arrays are [replicate, point].
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Protocol

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution
from gridbayes.formula.tree import Value, Variable
from gridbayes.inference.approximation import Approximation
from gridbayes.inference.sample import WeightedSample
from gridbayes.numerics.lattice import GOLDEN, even_points
from gridbayes.numerics.resampling import scores_between
from gridbayes.numerics.special import ndtr, ndtri

FIRST_POINTS = 2**12  # of a joint sample, in each replicate; each level has twice the last's
MAX_POINTS = 2**20  # the lattice is good up to here
MAX_LISTED = 2**21  # combinations of finite inputs
STRIPS = 64  # of equal probability, in which points are sorted by a second key
FEW = 6  # inputs, up to which spreading the points into their tails costs little efficiency
FURTHEST = 8.0  # normal score whose level floating point can tell from 1
DRAWS = 16  # of the normal scores, for each point of a block's sample
NUDGE = 1e-9  # far below any target, and far above rounding


class Source(Protocol):
    """Some variables as a function of independent standard normal scores."""

    @property
    def dimensions(self) -> int: ...

    def at(self, scores: Array) -> tuple[dict[str, Array], Array | float]:
        """Given scores[dimension, replicate, point]: the values, and the log weights they need."""


@dataclass(frozen=True)
class StandardNormal:
    """A variable that is its own score."""

    name: str
    dimensions = 1

    def at(self, scores: Array) -> tuple[dict[str, Array], float]:
        return {self.name: scores[0]}, 0.0

    def source(self, level: int, inputs: int) -> "StandardNormal":
        return self


@dataclass(frozen=True, eq=False)
class Inversion:
    """The operation that gives a distribution's value at a normal score, for any arguments."""

    of: Distribution

    def __call__(self, score: Array, *values: Value) -> Array:
        return self.of.with_values(*values).quantile(ndtr(np.clip(score, -FURTHEST, FURTHEST)))


@dataclass(frozen=True, eq=False)
class SortedSample:
    p: Array
    values: Mapping[str, Array]
    keys: Sequence[Array]  # what the question depends on most, so that neighbours are alike
    finite: bool = False  # its points are all the values that there are
    continuous: frozenset[str] = frozenset()  # parameters that never take a value twice
    dimensions = 1

    @cached_property
    def _sorted(self) -> list[tuple[Array, Array]]:
        """For each replicate: the order of its points, and the scores at which they change."""
        found = []
        for i, p in enumerate(self.p):
            order = np.argsort(self.keys[0][i])
            if len(self.keys) > 1:  # up one strip of the first key, and down the next
                strip = (np.cumsum(p[order]) * STRIPS).astype(int)
                order = order[np.lexsort((self.keys[1][i][order] * (1 - 2 * (strip % 2)), strip))]
            order = order[p[order] > 0]
            found.append((order, scores_between(p[order])))
        return found

    def at(self, scores: Array) -> tuple[dict[str, Array], float]:
        replicates = np.arange(scores.shape[1]) % len(self.p)
        picks = np.stack(
            [
                self._sorted[i][0][np.searchsorted(self._sorted[i][1], z)]
                for i, z in zip(replicates, scores[0], strict=True)
            ]
        )
        return {name: x[replicates[:, None], picks] for name, x in self.values.items()}, 0.0

    def score(self, x: Array) -> Array:
        """Roughly the score that picks each value of the first key."""
        order, changes = self._sorted[0]
        ends = np.concatenate([changes[:1], changes, changes[-1:]] if len(changes) else [[0, 0]])
        low, high = (np.searchsorted(self.keys[0][0][order], x, side) for side in ("left", "right"))
        return np.asarray(np.clip(0, ends[low], ends[high]))


class BlockSamples:
    """Ever larger samples of some parameters of one block. Only the latest is held."""

    def __init__(
        self,
        approximation: Approximation,
        names: list[str],
        keys: list[Value],
        discrete: Set[str],
        samples: Iterator[WeightedSample],
    ) -> None:
        self.approximation, self.names = approximation, names
        self._continuous = frozenset(name for name in names if name not in discrete)
        self.finite = not self._continuous
        self._keys = keys[:2] if len(names) > 1 else []
        self._later = samples
        self._sample, self._level, self.exhausted = next(self._later), 0, False
        self._source: SortedSample | None = None

    def sample(self, level: int) -> WeightedSample:
        """After so many doublings, or as many as the budget allows."""
        while self._level < level and not self.exhausted:
            finer = next(self._later, None)
            self._level, self.exhausted = self._level + 1, finer is None
            if finer:
                self._sample, self._source = finer, None
        return self._sample

    def source(self, level: int, inputs: int) -> SortedSample:
        """Fine enough to be one of so many inputs of a joint sample at this level."""
        dimensions = min(len(self.approximation.summaries), FEW)
        wanted = FIRST_POINTS * 2.0**level * dimensions**2 / inputs
        while self._level < level and not self.exhausted and self._coarser_than(wanted):
            self.sample(self._level + 1)
        return self._sorted()

    def _coarser_than(self, points: float) -> bool:
        return self.finite or self._sorted().p.size < points

    def _sorted(self) -> SortedSample:
        if self._source is None:
            p, *x = self._sample.flat(*map(Variable, self.names), *self._keys)
            values, keys = dict(zip(self.names, x, strict=False)), x[len(self.names) :] or x
            self._source = SortedSample(p, values, keys, self.finite, self._continuous)
        return self._source


def combine(
    sources: Sequence[SortedSample | StandardNormal], n: int, seed: int = 1, most: int = MAX_LISTED
) -> WeightedSample:
    """Every combination, if there are `most` or fewer, or else n evenly spread ones."""
    finite = [source for source in sources if isinstance(source, SortedSample) and source.finite]
    if len(finite) == len(sources) and listed_size(finite) <= most:
        return _every_combination(finite)
    scores, p = _spread(ndtri(even_points(n, len(sources), seed)))
    values: dict[str, Array] = {}
    for i, source in enumerate(sources):
        values |= source.at(scores[i : i + 1])[0]
        # Blocks with the same data have the same points, which must not tie.
        for name in source.continuous if isinstance(source, SortedSample) else ():
            values[name] += NUDGE * (np.roll(values[name], n // 3, axis=1) - values[name])
    return WeightedSample(values, p / p.sum(axis=1, keepdims=True))


def with_scores(
    sample: WeightedSample, used: list[str], scores: list[str], seed: int = 1
) -> WeightedSample:
    """One block's own points, each with a few evenly spread values of some normal scores."""
    p, *columns = sample.flat(*map(Variable, used))
    z, weights = nested_scores(p.shape[1], DRAWS, len(scores), seed)
    weights *= p[..., None]
    values = {name: x[..., None] for name, x in zip(used, columns, strict=True)}
    values |= zip(scores, z, strict=True)
    return WeightedSample(values, weights / weights.sum(axis=(1, 2), keepdims=True))


def nested_scores(points: int, draws: int, dimensions: int, seed: int) -> tuple[Array, Array]:
    """Normal scores [dimension, replicate, point, draw], and their weights.

    Every nth point of a lattice is a lattice too, so each of n points can have one of its own.
    Neighbouring points are often alike, so they take theirs from far apart, by golden-ratio steps.
    In order, they would lie on a few slanted lines, and more points would not lessen the error.
    """
    n = 1 << (points - 1).bit_length()
    lattice = even_points(n * draws, dimensions, seed).reshape(dimensions, -1, draws, n)
    lattice = lattice.swapaxes(2, 3).take(scattered(points, n), axis=2)  # and the first is let go
    return _spread(ndtri(lattice))


def scattered(points: int, n: int) -> Array:
    """A different place in range(n) for each point, with neighbours far apart."""
    return np.asarray(np.argsort(np.argsort(np.arange(points) * GOLDEN % 1)) * n // points)


def _spread(scores: Array) -> tuple[Array, Array]:
    """Scores[dimension, ...] made wider, and weights that undo it.

    Weights that fade at the faces of the cube suit a lattice, and the tails get more points.
    """
    if len(scores) > FEW:
        return scores, np.ones(scores.shape[1:])
    spread = 1 + 1.2 / len(scores)
    return spread * scores, np.exp((1 - spread**2) / 2 * np.einsum("i...,i...", scores, scores))


def lone_block(inputs: Sequence[BlockSamples | StandardNormal]) -> BlockSamples | None:
    """The one block among the inputs, if its own sample serves, with any scores added."""
    blocks = [each for each in inputs if isinstance(each, BlockSamples)]
    return blocks[0] if len(blocks) == 1 and (len(inputs) == 1 or not blocks[0].finite) else None


def listed_size(sources: Sequence[SortedSample]) -> int:
    replicates = max((len(source.p) for source in sources), default=1)
    return replicates * prod(source.p.shape[1] for source in sources)


def _every_combination(sources: Sequence[SortedSample]) -> WeightedSample:
    p, values = np.ones((1, 1)), dict[str, Array]()
    for source in sources:
        values = {name: np.repeat(x, source.p.shape[1], axis=1) for name, x in values.items()}
        values |= {name: np.tile(x, p.shape[1]) for name, x in source.values.items()}
        p = p[:, :, None] * source.p[:, None]
        p = p.reshape(len(p), -1)
    return WeightedSample(values, p)
