"""A polynomial response surface for a log likelihood, by weighted least squares.

Points are u[point, dimension], unconstrained. A scale τ acts through the precision w = 1 / (τ² + c)
and its log: a Normal's log density is (log w − w x²) / 2. So a bounded coordinate may be replaced
by such a w, with log w as one more term. A funnel is then a polynomial of low degree, however far
τ goes either way. In general w = logistic(−turn × (u − knee)), and leave-one-out errors choose
each knee and turn.

Away from its points a polynomial may soar. Refits to resampled residuals, a wild bootstrap, show
where it is unsure, and there it is lowered. They cannot show its bias, so it is also kept under the
highest of the points that lie about as far out, or further.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.importance.proposal import Component
from gridbayes.numerics.polynomials import lowest_terms, monomials
from gridbayes.numerics.regression import Ridge
from gridbayes.numerics.threads import in_order

POINTS_PER_TERM = 1.6  # so few are safe, since the surface is lowered where it is unsure
MAX_TERMS, TRIAL_TERMS, TRIAL_POINTS = 800, 130, 400  # the knees are chosen with the fewer
WEIGHT_POWER = 0.7  # of the posterior, for a point's squared residual; its tails matter to an sd
NEGLIGIBLE = 20.0  # a drop in it, past which a point would only pay for terms that it cannot fix
RESAMPLES = 6
# With more points than these the resamples agree ever better, but the surface soars as before.
# So their scatter is raised by this power of the excess: the best of those tried on 15 hierarchies.
AMPLE, OVERCONFIDENCE = 3000, 0.75
TILE = 2**18  # terms times points at once; with fewer, Python's overhead leads
STRAIGHT = 0.05  # an sd on the log scale, within which a coordinate needs no knee
TURNS = (2, 1, -1)  # for an sd, a variance or a gap, and a precision
REACH, HEADROOM = 1.25, 3.0  # times a point's distance, and in log likelihood: of the ceiling
BEYOND = 6  # past all the points, it falls as a Student t with these degrees of freedom
KNEES, NUDGE = (-2.0, -0.5, 1.0), 0.4  # in sds: the first knees from the mode, and later moves


class Frame(NamedTuple):
    """Bent and whitened coordinates."""

    bends: Array  # [knee or turn, dimension], with a turn of 0 for none
    centre: Array
    whitening: Array
    powers: Array

    @classmethod
    def of(cls, u: Array, weights: Array, bends: Array, terms: float) -> "Frame":
        bent, p = _bent(u, bends)[0], weights / weights.sum()
        bent -= (centre := bent @ p)[:, None]
        whitening = np.linalg.inv(np.linalg.cholesky(bent * p @ bent.T))
        return cls(bends, centre, whitening, lowest_terms(len(centre), int(terms)))

    def terms(self, z: Array, logs: Array) -> Array:
        """[term, point]"""
        return monomials(z, self.powers, logs)

    def whitened(self, u: Array) -> tuple[Array, Array]:
        """The coordinates z[dimension, point], and the logs of those that are bent."""
        bent, logs = _bent(u, self.bends)
        return self.whitening @ (bent - self.centre[:, None]), logs


@dataclass(frozen=True, eq=False)
class Polynomial:
    frame: Frame
    top: float  # the height from which it is measured
    coefficients: Array  # [its own or a resample's change to it, term]
    ceiling: tuple[Array, Array]  # distances, and the most that it may be there

    def at(self, u: Array) -> Array:
        return np.asarray(self.with_upper_bound(u)[0])

    def with_upper_bound(self, u: Array) -> Array:
        """Its height, and the most that the truth may be.

        The height is less its variance squared: nothing beside a small error, and more than any
        far rise. In single precision, whose rounding is tested with the rest of its error.
        """
        step = TILE // self.coefficients.shape[1]
        z, logs = (x.astype(np.float32) for x in self.frame.whitened(u))
        parts = [slice(i, i + step) for i in range(0, len(u), step)]

        def values(part: slice) -> Array:
            return np.asarray(self.coefficients @ self.frame.terms(z[:, part], logs[:, part]))

        found = np.concatenate(list(in_order(values, parts, len(parts) > 4)), axis=1, dtype=float)
        variance = np.einsum("ij,ij->j", found[1:], found[1:]) / RESAMPLES
        distance, furthest = np.linalg.norm(z, axis=0), self.ceiling[0][-1]
        ceiling = np.interp(distance, *self.ceiling)
        ceiling -= (len(z) + BEYOND) * np.log(np.maximum(distance / furthest, 1))
        heights = self.top + found[0] + [-np.square(variance), 3 * np.sqrt(variance)]
        return np.asarray(np.fmax(np.minimum(heights, ceiling), -np.inf))

    def __call__(self, *u: Array) -> Array:
        arrays = np.broadcast_arrays(*u)
        return self.at(np.stack(arrays, axis=-1).reshape(-1, len(u))).reshape(arrays[0].shape)


def fit_polynomial(
    u: Array,
    heights: Array,
    drop: Array,
    bounded: Array,
    mode: Component,
    terms: int = MAX_TERMS,
    last: Polynomial | None = None,
) -> Polynomial:
    """`drop` is the log posterior, less its highest. Only `bounded` coordinates may be bent.

    The search for their knees goes on from those of the `last` fit.
    """
    everywhere, near, top = u, drop > -NEGLIGIBLE, float(heights[drop.argmax()])
    u, y, weights = u[near], heights[near] - top, np.exp(drop[near] * WEIGHT_POWER)
    some = slice(None, None, -(-len(u) // TRIAL_POINTS))
    bends = last.frame.bends if last else np.zeros((2, len(bounded)))
    bends = _better_bends(u[some], y[some], weights[some], bounded, mode, bends)
    frame = Frame.of(u, weights, bends, min(len(u) / POINTS_PER_TERM, terms))
    z, logs = frame.whitened(everywhere)
    fit = Ridge(frame.terms(z[:, near], logs[:, near]), weights)
    resampled = fit.residuals(y) * np.random.default_rng(0).standard_normal((RESAMPLES, len(y)))
    resampled *= max(len(y) / AMPLE, 1) ** OVERCONFIDENCE
    coefficients = fit.coefficients(np.vstack([y, resampled])).astype(np.float32)
    inwards = np.argsort(-(distances := np.linalg.norm(z, axis=0)))
    ceiling = np.maximum.accumulate(heights[inwards]) + HEADROOM
    return Polynomial(frame, top, coefficients, (REACH * distances[inwards][::-1], ceiling[::-1]))


def _better_bends(
    u: Array, y: Array, weights: Array, bounded: Array, mode: Component, bends: Array
) -> Array:
    """By one round of coordinate search."""

    def misfit(bends: Array) -> float:
        try:
            frame = Frame.of(u, weights, bends, min(len(u) / POINTS_PER_TERM, TRIAL_TERMS))
            fit = Ridge(frame.terms(*frame.whitened(u)), weights)
            return float(abs(fit.residuals(y)) @ np.sqrt(weights))
        except np.linalg.LinAlgError:  # the knee lies so far out that w is constant
            return np.inf

    sds, least = np.linalg.norm(mode.basis, axis=1), None
    for i in np.flatnonzero(bounded & (sds > STRAIGHT)):
        least, (knee, turn), unit = least or misfit(bends), bends[:, i], max(sds[i], 0.5)
        if turn:
            trials = [(knee + side * NUDGE * unit, turn) for side in (-1, 1)]
            trials += [(knee, other) for other in TURNS if other != turn]
        else:
            trials = [(mode.centre[i] + np.sign(t) * k * unit, t) for k, t in product(KNEES, TURNS)]
        for trial in trials:
            tried = bends.copy()
            tried[:, i] = trial
            if (found := misfit(tried)) < least:
                least, bends = found, tried
    return bends


def _bent(u: Array, bends: Array) -> tuple[Array, Array]:
    """The coordinates [dimension, point], and the logs of those that are bent."""
    bent, (knees, turns) = u.T.copy(), bends[..., None]
    which = np.flatnonzero(turns)
    x = turns[which] * (knees[which] - bent[which])
    logs = np.minimum(x, 0) - np.log1p(np.exp(-abs(x)))
    bent[which] = np.exp(logs)
    return bent, logs
