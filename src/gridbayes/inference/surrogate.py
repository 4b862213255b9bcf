"""A polynomial surrogate for a log likelihood that is costly but smooth.

Many rows or labels make a posterior expensive, but also nearly Gaussian. So the log likelihood is
evaluated at a few hundred points, and a polynomial is fitted to it by weighted least squares; the
prior stays exact. Each round's points are drawn from the last round's tempered posterior, and test
that polynomial before they help to fit the next. Points are u[point, dimension], unconstrained.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.formula.program import Program
from gridbayes.formula.tree import Formula, Value, Variable
from gridbayes.inference.density import Density
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.sample import MOMENT_TARGET
from gridbayes.model.block import Block
from gridbayes.numerics.lattice import lattice
from gridbayes.numerics.polynomials import monomials, ranked_terms, roughness, total_degree
from gridbayes.numerics.resampling import inclusion_chances, thin
from gridbayes.numerics.special import ndtri

TOLERANCE = MOMENT_TARGET / 2  # in sds; the sample has an error too
QUANTILE_UNIT = 3.3  # 1 over a Normal's density at its 5% quantile, and 3 times the target
# Points follow a power of the posterior, so that they reach its tails. In few dimensions a typical
# point lies near the peak, and the power must be lower.
TEMPERING = (0.1, 0.2, 0.3, 0.4, 0.4, 0.4)
FURTHEST = 20.0  # sds, beyond which a point counts no more in an sd
POINTS_PER_TERM = 1.8
MAX_TERMS, MAX_POINTS = 700, 5000
TRIAL_TERMS = 130  # with which the knees are chosen
DIRECT = (1500, 3000, 10_000, 25_000, 50_000, 100_000)  # points, by dimension, without a surrogate
OVERHEAD = 1.2e7  # row evaluations that building one takes
HEADROOM = 1.25, 1.0  # it may pass by this much the highest point that is so many times nearer
PROGRESS = 0.7  # of the error in two rounds, without which no polynomial is likely to do
RIDGE, LENGTH = 1e-9, 4.0  # a faint prior that the log likelihood bends over so many sds
STRAIGHT = 0.05  # an sd on the log scale, within which a coordinate needs no knee
TURNS = (2, -2, 1, -1)  # for an sd, its inverse, a variance or a gap, and a precision
KNEES = (-0.5, -3.0, -2.0, -1.2, 0.2, 1.0)  # in sds from the mode; the turn is chosen at the first
CANDIDATES = 2048  # in each replicate of the cloud from which points are drawn


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Of whitened coordinates, out to a radius. Beyond that it falls away steeply.

    A scale τ acts through τ² + c, and so levels off as log τ falls. Its coordinate is therefore
    bent at a knee: log(1 + exp(turn × (u − knee))), with a turn of 0 for none.
    """

    knees: Array
    turns: Array
    centre: Array
    whitening: Array
    radius: float
    powers: Array
    coefficients: Array
    ceiling: Array  # [distance or height, i]: between far points a polynomial could soar

    def coordinates(self, u: Array) -> Array:
        """[dimension, point]"""
        return np.asarray(self.whitening @ (_bent(u, self.knees, self.turns) - self.centre).T)

    def at(self, u: Array) -> Array:
        z = np.nan_to_num(self.coordinates(u), nan=1e100, posinf=1e100, neginf=-1e100)
        distance = np.sqrt(np.einsum("ij,ij->j", z, z))
        beyond = np.maximum(distance / self.radius, 1)
        z /= beyond * self.radius
        step = 2**16 // len(self.powers)
        pieces = (monomials(z[:, i : i + step], self.powers) for i in range(0, len(u), step))
        inside = np.concatenate([self.coefficients @ terms for terms in pieces])
        inside = np.minimum(inside, np.interp(distance, *self.ceiling))
        return np.asarray(inside - (beyond**2 - 1) * self.radius**2 / 2)

    def __call__(self, *u: Array) -> Array:
        arrays = np.broadcast_arrays(*u)
        return self.at(np.stack(arrays, axis=-1).reshape(-1, len(u))).reshape(arrays[0].shape)


def _bent(u: Array, knees: Array, turns: Array) -> Array:
    bent = u.copy()
    for i in np.flatnonzero(turns):
        bent[:, i] = np.logaddexp(0, turns[i] * (u[:, i] - knees[i]))
    return bent


@dataclass(frozen=True, eq=False)
class EmulatedBlock(Block):
    exact: Block
    emulation: Value = 0.0
    error: float = 0.0  # about the most that it moves a figure, in sds
    log_concave = False

    @cached_property
    def log_likelihood(self) -> Value:
        return self.emulation

    @cached_property
    def slack(self) -> list[Formula]:
        return self.exact.slack

    @cached_property
    def jumps(self) -> frozenset[str]:
        return frozenset()


def direct_work(dimensions: int, cost: float) -> float:
    """Of a usual sample. `cost` is that of one point, in evaluations of a row's log likelihood."""
    return cost * (1, *DIRECT)[min(dimensions, len(DIRECT))]


def worth_emulating(dimensions: int, cost: float) -> bool:
    return dimensions <= len(DIRECT) and direct_work(dimensions, cost) > OVERHEAD


def emulated(block: Block, mode: Component) -> EmulatedBlock | None:
    """The block with a surrogate likelihood, if one proves faithful around its only mode."""
    if block.discrete or block.jumps or block.ragged_facts:
        return None
    blank = EmulatedBlock(block.nodes, block.observations, block, maxima=block.maxima)
    prior, d = Density(blank, {}, {}), len(mode.centre)
    likelihood, bounded = Program(block.log_likelihood), np.array(prior.sides) > 0
    placed, log_proposal = mode.place(ndtri(lattice(CANDIDATES, d)).reshape(d, -1))
    cloud = placed.T
    log_prior = prior(cloud)
    guess = np.where(log_prior > -np.inf, mode.log_density(cloud.T, spread=1.0), -np.inf)
    known, heights, polynomial = np.zeros(len(cloud), bool), np.full(len(cloud), -np.inf), None
    size = int(POINTS_PER_TERM * len(total_degree(d, 3 if d > 2 else 5)))
    errors: list[float] = []
    while known.sum() < MAX_POINTS:
        tempered = np.exp(TEMPERING[d - 1] * (guess - guess.max()) - log_proposal) * ~known
        if len(picks := thin(chances := inclusion_chances(tempered, size))) < size / 2:
            return None
        heights[picks] = np.fmax(likelihood(prior.values(cloud[picks])), -np.inf)
        known[picks] = True
        if polynomial:
            log_volume = -np.log(chances[picks]) - log_proposal[picks] - guess.max()
            true, found = np.exp(
                np.add([heights[picks] + log_prior[picks], guess[picks]], log_volume)
            )
            x = np.array(list(prior.values(cloud[picks]).values()))
            errors.append(error := shift_of_figures(x, true, found))
            if len(errors) > 3 and not min(errors[-2:]) < PROGRESS * min(errors[:-2]):
                return None
            if error < TOLERANCE:
                ends = (
                    Transform(*block.support(p)).unconstrain(Variable(p.name))
                    for p in block.continuous
                )
                return replace(blank, emulation=Formula(polynomial, tuple(ends)), error=error)
        used = known & np.isfinite(heights)
        posterior = heights[used] + log_prior[used]
        if used.sum() < size / 2:
            return None
        drop = posterior - posterior.max()
        polynomial = fit_polynomial(cloud[used], heights[used], drop, bounded, mode)
        guess, size = (
            np.fmax(polynomial.at(cloud) + log_prior, -np.inf),
            max(size, int(0.7 * known.sum())),
        )
    return None


def shift_of_figures(x: Array, true: Array, found: Array) -> float:
    """The most that the wrong weights on x[parameter, point] may move a figure, in sds.

    Each shift is estimated by its influence function, and three standard errors are added.
    """
    p, wrong = true / true.sum(), (found - true) / true.sum()
    z = x - (x @ p)[:, None]
    z = (z / (np.sqrt(np.square(z) @ p)[:, None] + 1e-300)).clip(-FURTHEST, FURTHEST)
    tails = [z < -1.645, z < 0, z < 1.645]
    of_quantiles = [QUANTILE_UNIT * (tail - (tail @ p)[:, None]) for tail in tails]
    parts = np.vstack([np.ones(len(p)), z, (np.square(z) - 1) / 2, *of_quantiles]) * wrong
    return float((abs(parts.sum(axis=1)) + 3 * np.linalg.norm(parts, axis=1)).max())


def fit_polynomial(
    u: Array, heights: Array, drop: Array, bounded: Array, mode: Component, terms: int = MAX_TERMS
) -> Polynomial:
    """`drop` is the log posterior, less its highest. Points count the less the lower they are."""
    weights, d = np.maximum(np.exp(drop * (1 - TEMPERING[-1]) / 2), 1e-4 / (1 - drop)), u.shape[1]
    order = np.argsort(~bounded, kind="stable")  # whitening leaves the first coordinates unmixed

    def fit(bends: Array, powers: Array) -> tuple[float, Polynomial]:
        """With its leave-one-out error."""
        knees, turns = bends
        bent = _bent(u, knees, turns)
        centre = np.average(bent, axis=0, weights=weights**2)
        spread = np.atleast_2d(np.cov(bent[:, order].T, aweights=weights**2))
        whitening = np.linalg.inv(np.linalg.cholesky(spread))[:, np.argsort(order)]
        z = whitening @ (bent - centre).T
        distance = np.linalg.norm(z, axis=0)
        radius = float(distance[drop > -20].max())
        design = monomials(z / radius, powers) * (inside := weights * (distance <= radius))
        unit = np.linalg.norm(design, axis=1, keepdims=True)
        design, target = design / unit, (heights - heights.max()) * inside
        penalty = RIDGE * roughness(powers) * (LENGTH / radius) ** (2 * powers.sum(axis=1))
        inverse = (
            np.linalg.inv(design @ design.T + np.diag(1e-12 + penalty / unit[:, 0] ** 2)) @ design
        )
        solved, leverage = inverse @ target, np.einsum("ij,ij->j", inverse, design)
        coefficients = solved / unit[:, 0]
        coefficients[0] += heights.max()
        misfit = float(abs((solved @ design - target) / np.maximum(1 - leverage, 1e-6)).sum())
        inwards = np.argsort(-distance)
        highest = np.maximum.accumulate(heights[inwards])
        ceiling = np.array([distance[inwards] * HEADROOM[0], highest + HEADROOM[1]])[:, ::-1]
        shape = knees, turns, centre, whitening, radius
        return misfit, Polynomial(*shape, powers, coefficients, ceiling)

    powers = ranked_terms(tuple(bounded[order]))[: int(min(len(u) / POINTS_PER_TERM, terms))]
    trial, sds = powers[:TRIAL_TERMS], np.linalg.norm(mode.basis, axis=1)
    best = np.zeros((2, d))  # the knees and the turns

    def bent(i: int, turn: float, knee: float) -> tuple[float, Array]:
        other = best.copy()
        other[:, i] = mode.centre[i] + np.sign(turn) * knee * max(sds[i], 0.5), turn
        return fit(other, trial)[0], other

    bendable = np.flatnonzero(bounded & (sds > STRAIGHT)).tolist()
    least = fit(best, trial)[0] if bendable else 0.0
    for i in bendable + bendable[:-1]:  # the first again, now that the others are bent
        first = min((bent(i, turn, KNEES[0]) for turn in TURNS), key=itemgetter(0))
        others = (bent(i, first[1][1, i], knee) for knee in KNEES[1:])
        least, best = min((least, best), first, *others, key=itemgetter(0))
    return fit(best, powers)[1]
