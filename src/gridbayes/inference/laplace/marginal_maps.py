"""Monotone maps that carry a standard normal onto a skewed or heavy-tailed coordinate.

Each is the quantile function of a density tabulated along a line through the posterior, composed
with Φ. Applied to correlated normals, they make a Gaussian copula.
"""

from dataclasses import dataclass

import numpy as np

from gridbayes.belief import Array
from gridbayes.numerics.resampling import scores_between

SCORES = np.linspace(-6, 6, 241)  # the knots; beyond them a map goes on straight
FINE = 2000  # points at which a density is integrated
DEEPEST = 40.0  # a fall in log density past which nothing is tabulated


@dataclass(frozen=True, eq=False)
class MarginalMap:
    values: Array  # at SCORES

    @classmethod
    def of(cls, t: Array, log_density: Array) -> "MarginalMap":
        """From a density at a few rising t, by interpolating its nearly straight signed root."""
        drop = np.minimum(log_density.max() + 1e-9 - log_density, DEEPEST)
        near, top = np.flatnonzero(drop < DEEPEST), int(drop.argmin())
        first, last = np.arcsinh(t[[max(near[0] - 1, 0), min(near[-1] + 1, len(t) - 1)]] - t[top])
        fine = t[top] + np.sinh(np.linspace(first, last, FINE))
        density = np.exp(
            -np.square(np.interp(fine, t, np.sqrt(2 * drop) * np.sign(t - t[top]))) / 2
        )
        scores = scores_between((density[1:] + density[:-1]) * np.diff(fine))
        values = np.interp(SCORES, scores, fine[1:-1])
        # Where the table ends first, the map keeps its last slope.
        slopes = np.diff(values)
        known = np.flatnonzero((SCORES[:-1] > scores[20]) & (SCORES[1:] < scores[-20]))
        slopes = slopes[np.clip(np.arange(len(slopes)), known[0], known[-1])]
        rebuilt = np.concatenate([[0], np.cumsum(slopes)])
        return cls(rebuilt + values[known[0]] - rebuilt[known[0]])

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """The values, and the log of the map's slope."""
        step = SCORES[1] - SCORES[0]
        knot = np.clip(np.nan_to_num(z - SCORES[0]) / step, 0, len(SCORES) - 2).astype(np.intp)
        slope = (np.diff(self.values) / step)[knot]
        return self.values[knot] + slope * (z - SCORES[knot]), np.log(slope)


def radially(z: Array, strength: float) -> tuple[Array, Array]:
    """z[..., dimension] with exponential tails in its radius; and the log Jacobian.

    Heavier ones would reach where rounding swamps a log density, and could pass for a spike.
    """
    square = 2 * strength * np.square(z).sum(axis=-1) / max(z.shape[-1], 1)
    growth = 1 - 2 * strength + square
    log_jacobian = z.shape[-1] * np.log(growth) / 2 + np.log1p(square / growth)
    return z * np.sqrt(growth)[..., None], log_jacobian
