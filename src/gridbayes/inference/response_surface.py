"""A polynomial response surface for a log likelihood, by weighted least squares.

Points are u[point, dimension], unconstrained. The polynomial is in their `Precisions`, which are
chosen by leave-one-out errors.

Away from its points a polynomial may soar. Refits to resampled residuals, a wild bootstrap, show
where it is unsure, and there it is lowered. They cannot show its bias, so it is also kept under the
highest of the points that lie about as far out, or further.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.precision_search import improved
from gridbayes.inference.precisions import Precisions
from gridbayes.numerics.polynomials import lowest_terms, monomials
from gridbayes.numerics.regression import Ridge
from gridbayes.numerics.threads import in_order

POINTS_PER_TERM = 1.6  # so few are safe, since the surface is lowered where it is unsure
MAX_TERMS, TRIAL_TERMS, TRIAL_POINTS = 800, 84, 400  # coordinates are chosen with the fewer
WEIGHT_POWER = 0.6  # of the posterior, for a point's squared residual; its tails matter to an sd
NEGLIGIBLE = 20.0  # a drop in it, past which a point would only pay for terms that it cannot fix
RESAMPLES = 6
# With more points than these the resamples agree ever better, but the surface soars as before.
# So their scatter is raised by this power of the excess: the best of those tried on 15 hierarchies.
AMPLE, OVERCONFIDENCE = 3000, 0.75
TILE = 2**18  # terms times points at once; with fewer, Python's overhead leads
REACH, HEADROOM = 1.25, 3.0  # times a point's distance, and in log likelihood: of the ceiling
BEYOND = 6  # past all the points, it falls as a Student t with these degrees of freedom


class Frame(NamedTuple):
    """Whitened coordinates, and the terms that are used."""

    precisions: Precisions
    centre: Array
    whitening: Array
    powers: Array

    @classmethod
    def of(cls, u: Array, weights: Array, precisions: Precisions, terms: float) -> "Frame":
        x, p = precisions(u)[0], weights / weights.sum()
        x -= (centre := x @ p)[:, None]
        whitening = np.linalg.inv(np.linalg.cholesky(x * p @ x.T))
        return cls(precisions, centre, whitening, lowest_terms(len(centre), int(terms)))

    def terms(self, z: Array, further: Array) -> Array:
        """[term, point]"""
        return monomials(z, self.powers, further)

    def whitened(self, u: Array) -> tuple[Array, Array]:
        """The coordinates z[dimension, point], and the further terms."""
        x, further = self.precisions(u)
        return self.whitening @ (x - self.centre[:, None]), further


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
        z, further = (x.astype(np.float32) for x in self.frame.whitened(u))
        parts = [slice(i, i + step) for i in range(0, len(u), step)]

        def values(part: slice) -> Array:
            return np.asarray(self.coefficients @ self.frame.terms(z[:, part], further[:, part]))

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
    start: Precisions,
    sides: Sequence[int] = (),
    terms: int = MAX_TERMS,
) -> Polynomial:
    """`drop` is the log posterior, less its highest.

    Given the number of each parameter's finite `sides`, it seeks better coordinates than `start`.
    """
    everywhere, near, top = u, drop > -NEGLIGIBLE, float(heights[drop.argmax()])
    u, y, weights = u[near], heights[near] - top, np.exp(drop[near] * WEIGHT_POWER)
    some = slice(None, None, -(-len(u) // TRIAL_POINTS))
    precisions = improved(start, sides, partial(_misfit, u[some], y[some], weights[some]))
    frame = Frame.of(u, weights, precisions, min(len(u) / POINTS_PER_TERM, terms))
    z, further = frame.whitened(everywhere)
    fit = Ridge(frame.terms(z[:, near], further[:, near]), weights)
    resampled = fit.residuals(y) * np.random.default_rng(0).standard_normal((RESAMPLES, len(y)))
    resampled *= max(len(y) / AMPLE, 1) ** OVERCONFIDENCE
    coefficients = fit.coefficients(np.vstack([y, resampled])).astype(np.float32)
    inwards = np.argsort(-(distances := np.linalg.norm(z, axis=0)))
    ceiling = np.maximum.accumulate(heights[inwards]) + HEADROOM
    return Polynomial(frame, top, coefficients, (REACH * distances[inwards][::-1], ceiling[::-1]))


def _misfit(u: Array, y: Array, weights: Array, precisions: Precisions) -> float:
    try:
        frame = Frame.of(u, weights, precisions, min(len(u) / POINTS_PER_TERM / 2, TRIAL_TERMS))
        fit = Ridge(frame.terms(*frame.whitened(u)), weights)
        return float(abs(fit.residuals(y)) @ np.sqrt(weights))
    except np.linalg.LinAlgError:  # a knee lies so far out that its precision is constant
        return np.inf
