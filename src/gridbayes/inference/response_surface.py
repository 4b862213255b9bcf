"""A polynomial response surface for a log likelihood, by weighted ridge regression.

Points are u[point, dimension], unconstrained. A scale τ acts through τ² + c, and so levels off as
log τ falls, which no polynomial does. Its coordinate is therefore bent at a knee, into
log(1 + exp(turn × (u − knee))). Leave-one-out errors choose each knee and turn.
"""

from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.importance.proposal import Component
from gridbayes.numerics.polynomials import monomials, ranked_terms, roughness
from gridbayes.numerics.regression import Ridge

POINTS_PER_TERM = 1.8  # the ridge makes so few safe
MAX_TERMS, TRIAL_TERMS = 700, 130  # the knees are chosen with the fewer
RIDGE, LENGTH = 1e-9, 4.0  # a faint prior that the log likelihood bends over so many sds
WEIGHT_POWER = 0.3  # of the posterior, for a point's residual; its tails matter to an sd
DEEPEST = 20.0  # in log density: the surface reaches as far as the points above this
HEADROOM = 2.0, 1.0  # it may pass by this the highest point whose quadratic is up to that higher
STRAIGHT = 0.05  # an sd on the log scale, within which a coordinate needs no knee
TURNS = (2, -2, 1, -1)  # for an sd, its inverse, a variance or a gap, and a precision
KNEES = (-0.5, -3.0, -2.0, -1.2, 0.2, 1.0)  # in sds from the mode; the turn is chosen at the first


class Frame(NamedTuple):
    """Bent and whitened coordinates, in which the points lie within a radius of 1."""

    bends: Array  # [knee or turn, dimension], with a turn of 0 for none
    centre: Array
    whitening: Array
    radius: float  # in sds

    def __call__(self, u: Array) -> Array:
        """[dimension, point]"""
        return np.asarray(self.whitening @ (_bent(u, self.bends) - self.centre).T / self.radius)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Beyond its frame's radius it falls away steeply.

    Between far points it could soar, so it is capped by the heights seen where a quadratic fit is
    no higher.
    """

    frame: Frame
    powers: Array
    coefficients: Array  # [its own or the quadratic's, term]
    ceiling: Array  # [the quadratic's height or the cap, i]

    def at(self, u: Array) -> Array:
        z = np.nan_to_num(self.frame(u), nan=1e100, posinf=1e100, neginf=-1e100)
        beyond = np.maximum(np.sqrt(np.einsum("ij,ij->j", z, z)), 1)
        z /= beyond
        step = 2**16 // len(self.powers)
        pieces = (monomials(z[:, i : i + step], self.powers) for i in range(0, len(u), step))
        own, quadratic = np.hstack([self.coefficients @ terms for terms in pieces])
        inside = np.minimum(own, np.interp(quadratic, *self.ceiling))
        return np.asarray(inside - (beyond**2 - 1) * self.frame.radius**2 / 2)

    def __call__(self, *u: Array) -> Array:
        arrays = np.broadcast_arrays(*u)
        return self.at(np.stack(arrays, axis=-1).reshape(-1, len(u))).reshape(arrays[0].shape)


def fit_polynomial(
    u: Array, heights: Array, drop: Array, bounded: Array, mode: Component, terms: int = MAX_TERMS
) -> Polynomial:
    """`drop` is the log posterior, less its highest. Only `bounded` coordinates may be bent."""
    weights = np.maximum(np.exp(drop * WEIGHT_POWER), 1e-4 / (1 - drop))
    order = np.argsort(~bounded, kind="stable")  # whitening leaves the first coordinates unmixed
    powers = ranked_terms(tuple(bounded[order]))[: int(min(len(u) / POINTS_PER_TERM, terms))]
    top, sds = heights.max(), np.linalg.norm(mode.basis, axis=1)

    def framed(bends: Array) -> tuple[Frame, Array, Array]:
        """With the points in it, and their weights."""
        bent = _bent(u, bends)
        centre = np.average(bent, axis=0, weights=weights**2)
        spread = np.atleast_2d(np.cov(bent[:, order].T, aweights=weights**2))
        whitening = np.linalg.inv(np.linalg.cholesky(spread))[:, np.argsort(order)]
        distance = np.linalg.norm(z := whitening @ (bent - centre).T, axis=0)
        radius = float(distance[drop > -DEEPEST].max())
        return Frame(bends, centre, whitening, radius), z / radius, weights * (distance <= radius)

    def tried(bends: Array) -> tuple[float, Array]:
        frame, z, inside = framed(bends)
        return _ridge(z, heights - top, inside, powers[:TRIAL_TERMS], frame.radius)[1], bends

    def bent(i: int, turn: float, knee: float) -> tuple[float, Array]:
        bends = best.copy()
        bends[:, i] = mode.centre[i] + np.sign(turn) * knee * max(sds[i], 0.5), turn
        return tried(bends)

    best, bendable = np.zeros((2, len(sds))), np.flatnonzero(bounded & (sds > STRAIGHT)).tolist()
    least = tried(best)[0] if bendable else 0.0
    for i in bendable + bendable[:-1]:  # the first again, now that the others are bent
        first = min((bent(i, turn, KNEES[0]) for turn in TURNS), key=itemgetter(0))
        others = (bent(i, first[1][1, i], knee) for knee in KNEES[1:])
        least, best = min((least, best), first, *others, key=itemgetter(0))

    frame, z, inside = framed(best)
    coefficients, quadratic = np.zeros((2, len(powers))), powers[powers.sum(axis=1) <= 2]
    for row, used in zip(coefficients, (powers, quadratic), strict=True):
        row[: len(used)] = _ridge(z, heights - top, inside, used, frame.radius)[0]
    coefficients[0, 0] += top
    levels = coefficients[1, : len(quadratic)] @ monomials(z[:, inside > 0], quadratic)
    highest = np.maximum.accumulate(heights[inside > 0][rising := np.argsort(levels)])
    ceiling = np.array([levels[rising] - HEADROOM[0], highest + HEADROOM[1]])
    return Polynomial(frame, powers, coefficients, ceiling)


def _ridge(z: Array, y: Array, weights: Array, powers: Array, radius: float) -> tuple[Array, float]:
    """The coefficients, and the sum of the leave-one-out errors' sizes."""
    penalties = RIDGE * roughness(powers) * (LENGTH / radius) ** (2 * powers.sum(axis=1))
    fit = Ridge(monomials(z, powers), np.square(weights), penalties)
    return fit.coefficients(y), float(abs(fit.residuals(y)) @ weights)


def _bent(u: Array, bends: Array) -> Array:
    bent, (knees, turns) = u.copy(), bends
    for i in np.flatnonzero(turns):
        bent[:, i] = np.logaddexp(0, turns[i] * (u[:, i] - knees[i]))
    return bent
