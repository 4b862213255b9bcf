"""Probabilities over candidates, kept as logarithms so that long products cannot underflow."""

import sys
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gridbayes.belief.arrays import Array, ReadOnly, frozen
from gridbayes.belief.loss import Estimate, Loss, resolve
from gridbayes.errors import Error

ROUNDING = 1e-12  # sums of probabilities that differ by less than this are equal


def normalise(log_weights: Array) -> tuple[Array, float]:
    """Probabilities in proportion to the weights, and the log of the total that divided them."""
    peak = log_weights.max()
    if peak == -np.inf:
        raise Error("Every candidate has weight zero. Allow a candidate that can produce the data.")
    if not np.isfinite(peak):
        raise Error("A weight is infinite or not a number. Give finite weights, none below zero.")
    weights = np.subtract(log_weights, peak)
    total = np.exp(weights, out=weights).sum()
    weights /= total
    return weights, float(peak + np.log(total))


def check_level(level: float) -> float:
    if not (isinstance(level, Real) and 0 <= float(level) <= 1):
        raise Error(f"A level is one number between 0 and 1, such as 0.9, not {level!r:.40}.")
    return float(level)


class Weights:
    """What beliefs of any shape share: probabilities `p`, and Bayes' theorem."""

    def __init__(self, log_weights: ArrayLike) -> None:
        self._log_weights = np.array(log_weights, dtype=float)
        self._p, self._log_total = normalise(self._log_weights)
        self._p.flags.writeable = False
        self._log_evidence = 0.0

    @property
    def p(self) -> Array:
        return self._p

    @property
    def log_p(self) -> Array:
        return np.asarray(self._log_weights - self._log_total)

    @property
    def log_evidence(self) -> float:
        """The log probability, under the first prior, of all that was seen since."""
        return self._log_evidence

    def update(self, log_likelihood: ArrayLike) -> Self:
        """The posterior: prior times likelihood, divided by the total."""
        posterior = copy(self)
        vars(posterior).pop("cumulative", None)
        Weights.__init__(posterior, self.log_p + log_likelihood)
        posterior._log_evidence = self._log_evidence + posterior._log_total
        return posterior


class Belief(Weights):
    """Probabilities over increasing numbers. With no weights, all are equally probable."""

    def __init__(self, values: ArrayLike, log_weights: ArrayLike = 0.0) -> None:
        self._values = frozen(values)
        if self._values.ndim != 1 or not np.all(self._values[1:] > self._values[:-1]):
            raise Error("Candidates must be a list of numbers in increasing order.")
        super().__init__(np.broadcast_to(log_weights, self._values.shape))

    @classmethod
    def from_weights(cls, values: ArrayLike, weights: ArrayLike) -> Self:
        """From plain weights. Values may come in any order, and equal ones pool their weight."""
        distinct, index = np.unique(values, return_inverse=True)
        pooled = np.bincount(index.ravel(), np.broadcast_to(weights, index.shape).ravel())
        with np.errstate(divide="ignore", invalid="ignore"):
            return cls(distinct, np.log(pooled))

    @property
    def values(self) -> Array:
        return self._values

    @cached_property
    def cumulative(self) -> Array:
        """The probability of each candidate or any smaller one."""
        running = np.cumsum(self.p)
        return frozen(running / running[-1])

    @property
    def mean(self) -> float:
        peak = self.values[self.p.argmax()]  # sums about a likely value keep their digits near 1e9
        return float(peak + self.p @ (self.values - peak))

    @property
    def sd(self) -> float:
        return float(np.sqrt(self.p @ (self.values - self.mean) ** 2))

    @property
    def median(self) -> float:
        return self.quantile(0.5)

    @property
    def mode(self) -> float | None:
        """The most probable candidate, or None where the top is a plateau of three or more."""
        top = self.p >= self.p.max() * (1 - 1e-9)
        flat = (top[:-2] & top[1:-1] & top[2:]).any() or (top.all() and len(top) > 1)
        return None if flat else float(self.values[top.argmax()])

    def quantile(self, level: float) -> float:
        """The smallest possible candidate whose cumulative probability reaches the level."""
        return float(self.values[self.index_at(check_level(level) * (1 - ROUNDING))])

    def index_at(self, levels: ArrayLike) -> Array:
        """Where a walk along the cumulative probability first reaches each level."""
        return np.searchsorted(self.cumulative, np.maximum(levels, sys.float_info.min))

    def interval(self, mass: float = 0.9) -> tuple[float, float]:
        """The interval that leaves equal probability in each tail."""
        tail = (1 - check_level(mass)) / 2
        return self.quantile(tail), self.quantile(1 - tail)

    def hdi(self, mass: float = 0.9) -> list[tuple[float, float]]:
        """The most probable candidates that hold the mass, as runs of neighbours."""
        descending = np.sort(self.p)[::-1]
        last = np.searchsorted(np.cumsum(descending), check_level(mass) * (1 - ROUNDING))
        inside = self.p >= descending[min(int(last), len(descending) - 1)] * (1 - 1e-9)
        return [(float(self.values[a]), float(self.values[b])) for a, b in runs(inside)]

    def draw_indices(self, n: int, seed: int) -> Array:
        """The positions of n seeded draws. A longer run begins with a shorter one."""
        return self.index_at(np.random.default_rng(seed).random(n))

    def draw(self, n: int, seed: int) -> Array:
        return np.asarray(self.values[self.draw_indices(n, seed)])

    def expected_loss(self, decisions: ArrayLike, loss: str | Loss = "absolute") -> Array:
        """For each decision, its loss under every candidate, weighted by their probabilities."""
        cost, guesses = resolve(loss), np.asarray(decisions, dtype=float)
        truths, p = self.values[self.p > 0], self.p[self.p > 0]
        batches = np.array_split(guesses.ravel(), 1 + guesses.size * len(p) // 2**18)
        expected = [cost(batch[:, None], truths) @ p for batch in batches]
        return np.concatenate(expected).reshape(guesses.shape)

    def estimate(self, loss: str | Loss = "absolute") -> Estimate:
        """The candidate with the least expected loss."""
        expected = self.expected_loss(self.values, loss)
        best = int(np.argmax(expected <= expected.min() + ROUNDING * abs(expected.min())))
        return Estimate(float(self.values[best]), float(expected[best]))


class Joint(Weights):
    """Probabilities over every combination of several unknowns, one array axis each."""

    def __init__(self, axes: Mapping[str, ArrayLike], log_weights: ArrayLike = 0.0) -> None:
        self._axes = {name: frozen(values) for name, values in axes.items()}
        super().__init__(np.broadcast_to(log_weights, [len(v) for v in self._axes.values()]))

    @property
    def axes(self) -> Mapping[str, Array]:
        return ReadOnly(self._axes)

    @property
    def peak(self) -> dict[str, float]:
        """The most probable combination."""
        index = np.unravel_index(self.p.argmax(), self.p.shape)
        return {name: float(v[i]) for (name, v), i in zip(self.axes.items(), index, strict=True)}

    def marginal(self, name: str) -> Belief:
        """The belief about one unknown, with the others summed out."""
        others = tuple(i for i, other in enumerate(self.axes) if other != name)
        return Belief.from_weights(self.axes[name], self.p.sum(others))


def runs(inside: Array) -> list[tuple[int, int]]:
    """The first and last index of each run of True."""
    edges = np.flatnonzero(np.diff(inside, prepend=False, append=False))
    return [(int(first), int(after) - 1) for first, after in edges.reshape(-1, 2)]
