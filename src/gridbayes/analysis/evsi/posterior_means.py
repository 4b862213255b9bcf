"""The posterior means of one group's terms, after each data set that a plan might bring.

They come from importance sampling: the present sample's points, reweighted by the data set's
likelihood. One draw's outcomes are all listed, and the data sets of several draws are simulated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gridbayes.analysis.evsi.outcomes import QUARTERS, TRIAL_POINTS, Outcomes
from gridbayes.analysis.evsi.simulation import Simulation
from gridbayes.analysis.evsi.statistics import TOLERANCE, Statistics
from gridbayes.belief import Array
from gridbayes.formula.row_sum import TILE
from gridbayes.numerics.lattice import REPLICATES
from gridbayes.numerics.resampling import systematic

TRIAL_RUN = 1024  # data sets, at most, to which the linear surrogate is fitted
PER_SLOPE = 16  # data sets for each of its slopes, so that it does not fit their noise
UNREACHED = 1e-60  # the evidence below which an outcome is far from every point
FLOOR = -40  # of a log weight in single precision, since subnormal numbers are slow
COLLINEAR = 1e-8  # a direction of the statistics with less than this of their size gets no slope


@dataclass(frozen=True, eq=False)
class Replicate:
    """One replicate of a group's points."""

    p: Array
    parameters: Mapping[str, Array]
    terms: Array  # [term, point]

    def trial_points(self) -> dict[str, Array]:
        """Points from all over the posterior, its tails more than their share."""
        picks = systematic(np.sqrt(self.p), TRIAL_POINTS)
        return {name: x[picks] for name, x in self.parameters.items()}


@dataclass(frozen=True, eq=False)
class PosteriorMeans:
    """How far each term's mean moves, in three versions whose differences measure two biases.

    The first uses the points that the data set was simulated from. If those are too few, the data
    seem to single one out, so the second uses another replicate's points. The third treats the
    outcomes' nodes as twice as coarse.
    """

    p: Array  # [replicate, data set]
    moves: Array  # [version, replicate, term, data set]

    @classmethod
    def of(cls, p: list[Array], *expectations: list[Array]) -> "PosteriorMeans":
        """Expectations do not move on average, and holding them to that removes noise."""
        weights = np.array(p)
        after: Array = np.array(expectations)
        return cls(weights, after - after @ weights[..., None])


def listed(replicates: Sequence[Replicate], outcomes: Outcomes) -> PosteriorMeans:
    """Every outcome of a single draw."""
    p, expectations = [], []
    for replicate in replicates:
        chances, logs = outcomes.table(replicate.parameters)
        evidence = chances @ replicate.p
        expected = (replicate.terms * replicate.p) @ chances.T / evidence
        lost = evidence < UNREACHED  # so the nearest point is taken to be the truth
        expected[:, lost] = replicate.terms[:, logs[lost].argmax(axis=1)]
        p.append(np.repeat(evidence / len(QUARTERS), len(QUARTERS)))
        expectations.append(expected)
    after, coarser = ([outcomes.spread(x, b) for x in expectations] for b in (False, True))
    return PosteriorMeans.of(p, after, after[1:] + after[:1], coarser)


def simulated(
    replicates: Sequence[Replicate],
    plan: Sequence[Outcomes],
    direction: Array,
    n: int,
    spread: float,
) -> PosteriorMeans:
    """n data sets a replicate, spread most evenly in what they say of one sum of the terms."""
    repeats = [outcomes.repeats for outcomes in plan]
    chances, logs = _tables(plan, replicates[0])
    statistics = Statistics(replicates[0].p, chances, logs, repeats)
    reweightings = [Reweighting(replicates[0], statistics.coefficients(logs))]
    slopes = _linear_surrogate(reweightings[0], chances, repeats, statistics, min(n, TRIAL_RUN))
    effects = [statistic @ (slopes @ direction) for statistic in statistics.by_draw]
    p, totals = [], []
    for i in range(REPLICATES):
        if 0 < i < len(replicates):  # an exact sample's one replicate serves for all
            chances, logs = _tables(plan, replicates[i])
            reweightings.append(Reweighting(replicates[i], statistics.coefficients(logs)))
        simulation = Simulation(reweightings[-1].replicate.p, chances, repeats, effects)
        weights, sums = simulation.run(statistics.by_draw, n, spread, seed=n + i)
        p.append(weights)
        totals.append(sums)
    after = [reweightings[i % len(reweightings)].expected(totals[i]) for i in range(REPLICATES)]
    if len(reweightings) == 1:
        return PosteriorMeans.of(p, after, after, after)
    held_out = (reweightings[i - 1].expected(totals[i]) for i in range(REPLICATES))
    guesses = zip(held_out, ((t @ slopes).T for t in totals), strict=True)
    return PosteriorMeans.of(p, after, list(map(_blend, p, after, guesses)), after)


def _tables(
    plan: Sequence[Outcomes], replicate: Replicate
) -> tuple[Sequence[Array], Sequence[Array]]:
    chances, logs = zip(*(outcomes.table(replicate.parameters) for outcomes in plan), strict=True)
    return chances, logs


@dataclass(frozen=True, eq=False)
class Reweighting:
    """A replicate of the points, ready to be updated by any data set."""

    replicate: Replicate
    coefficients: Array  # [statistic, point] of the log likelihood; the last row is its constant

    def expected(self, totals: Array) -> Array:
        """[term, data set]: how far each expectation moves."""
        blend = np.random.default_rng(0).random(totals.shape[1])  # data sets of few counts recur
        _, first, kinds = np.unique(np.vecdot(totals, blend), True, True)
        return self._expected(totals[first])[:, kinds]

    def _expected(self, totals: Array) -> Array:
        p, usual, slopes = self.replicate.p, totals.mean(axis=0), self.coefficients[:-1]
        telling = np.ptp(totals, axis=0) * np.ptp(slopes, axis=1) > TOLERANCE / len(slopes)
        base = np.log(p) + self.coefficients[-1] + usual @ slopes
        coefficients = np.vstack([slopes[telling], base])
        totals = np.column_stack([(totals - usual)[:, telling], np.ones(len(totals))])
        # Single precision is ample for weights, and for terms that are measured from their means.
        moves = self.replicate.terms - (self.replicate.terms @ p)[:, None]
        units = abs(moves).max(axis=1, keepdims=True) + 1e-300
        terms, sums = np.vstack([moves / units, np.ones(len(p))]).T.astype(np.float32), []
        for start in range(0, len(totals), step := max(16, TILE // len(p))):
            logs = totals[start : start + step] @ coefficients
            logs -= logs.max(axis=1, keepdims=True)
            weights = logs.astype(np.float32)
            sums.append(np.exp(np.maximum(weights, FLOOR, out=weights), out=weights) @ terms)
        *weighted, evidence = np.concatenate(sums).T
        return np.asarray(units * weighted / evidence)


def _linear_surrogate(
    reweighting: Reweighting,
    chances: Sequence[Array],
    repeats: list[int],
    statistics: Statistics,
    n: int,
) -> Array:
    """[statistic, term]: how far a total moves a term, by a straight line through a trial run."""
    effects = [statistic[:, 0] for statistic in statistics.by_draw]
    p, totals = Simulation(reweighting.replicate.p, chances, repeats, effects).run(
        statistics.by_draw, n, 1, REPLICATES
    )
    slopes = np.zeros((totals.shape[1], len(reweighting.replicate.terms)))
    slopes[: n // PER_SLOPE] = _slopes(
        p, totals[:, : n // PER_SLOPE], reweighting.expected(totals).T
    )
    return slopes


def _blend(p: Array, after: Array, guesses: tuple[Array, Array]) -> Array:
    """For each term, the mixture of the guesses at it that comes closest."""
    pairs = np.stack(guesses, axis=2)
    return np.array(
        [x @ _slopes(p, x, y[:, None])[:, 0] for x, y in zip(pairs, after, strict=True)]
    )


def _slopes(p: Array, x: Array, y: Array) -> Array:
    x, y = ((z - p @ z) * np.sqrt(p)[:, None] for z in (x, y))
    units = np.linalg.norm(x, axis=0) + 1e-300
    return np.asarray(np.linalg.lstsq(x / units, y, rcond=COLLINEAR)[0] / units[:, None])
