"""An affine autoregressive transport map, fitted to a weighted sample by regression.

The coordinates are taken in turn. Each is a location plus a scale times a residual, where the
location and the log scale are additive in the earlier coordinates' normal scores, and the residual
is a rising function of its own. That undoes several funnels at once, as where an intercept and a
slope each widen with the scale of their effects. Points are `u[point, dimension]`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.importance.tails import probes
from gridbayes.numerics.interpolation import RisingCurve
from gridbayes.numerics.regression import Ridge
from gridbayes.numerics.resampling import inclusion_chances, quantiles, thin
from gridbayes.numerics.special import ndtr

POINTS = 6000  # that the fit uses
TEMPERING = 0.6  # points count by this power of their weight, since the tails weigh more in an sd
KNOTS = np.linspace(-3.75, 3.75, 7)  # of a residual's map; closer ones would follow the noise
CLOSEST = 1e-3  # of its values there, which tie where a single point has much of the weight
LEVELLING = 3.0  # normal scores, past which a coordinate's effect on the later ones levels off
PENALTY = 1e-3  # on those effects
ROUNDS, NU = 2, 6  # of reweighted least squares, for a Student t with these degrees of freedom
SPREAD = 1.8  # so close a fit needs less than a mode's component does


class Conditional(NamedTuple):
    """One coordinate given the earlier ones."""

    coefficients: Array  # [location or log scale, term]
    residual: RisingCurve


@dataclass(frozen=True, eq=False)
class AutoregressiveMap:
    centre: Array
    conditionals: dict[int, Conditional]  # by coordinate, in their order

    def forward(self, v: Array) -> tuple[Array, Array]:
        """Normal scores as u; and the log Jacobians."""
        x, log_jacobian, earlier = np.empty(v.shape[::-1]), np.zeros(len(v)), Earlier(*v.shape)
        for i, conditional in self.conditionals.items():
            location, log_scale = conditional.coefficients @ earlier.terms
            residual, slope = conditional.residual(v[:, i])
            x[i] = location + residual * np.exp(log_scale)
            log_jacobian += log_scale + np.log(slope)
            earlier.add(v[:, i], x[i])
        return x.T + self.centre, log_jacobian

    def backward(self, u: Array) -> Array:
        v, x, earlier = np.empty(u.shape), (u - self.centre).T, Earlier(*u.shape)
        for i, conditional in self.conditionals.items():
            location, log_scale = conditional.coefficients @ earlier.terms
            v[:, i] = conditional.residual.inverse((x[i] - location) * np.exp(-log_scale))[0]
            earlier.add(v[:, i], x[i])
        return v

    def carry(self, components: list[Component]) -> list[Component]:
        """Roughly the same ones in normal scores."""
        d = len(self.centre)
        u = [probes(replace(each, basis=each.basis / 2)) for each in components]
        v = self.backward(np.reshape(u, (-1, d))).reshape(-1, 2 * d + 1, d)
        bases = (v[:, 1 : d + 1] - v[:, d + 1 :]).mT
        carried = zip(components, v[:, 0], bases, strict=True)
        return [replace(each, centre=centre, basis=basis) for each, centre, basis in carried]

    @property
    def component(self) -> Component:
        """The one that covers the whole posterior."""
        return Component(0 * self.centre, np.eye(len(self.centre)), spread=SPREAD)


class Earlier:
    """The coordinates that have been taken so far, as regressors: a 1, and three for each."""

    def __init__(self, points: int, dimensions: int) -> None:
        self._all = np.ones((1 + 3 * dimensions, points))
        self.terms = self._all[:1]

    def add(self, score: Array, x: Array) -> None:
        self.terms = self._all[: len(self.terms) + 3]
        self.terms[-3] = levelled = np.tanh(score / LEVELLING)
        self.terms[-2], self.terms[-1] = levelled * levelled, x


def fit_autoregressive(u: Array, p: Array) -> AutoregressiveMap:
    """To points with probabilities p."""
    tempered = p**TEMPERING
    kept = thin(chances := inclusion_chances(tempered, POINTS))
    p, weights = p[kept] / chances[kept], tempered[kept] / chances[kept]
    weights /= weights.sum()
    x = (u[kept] - (centre := weights @ u[kept])).T
    conditionals, earlier = {}, Earlier(*x.T.shape)
    for i in _order(x, weights).tolist():
        conditionals[i], residuals = _regressed(x[i], earlier.terms, weights, p)
        earlier.add(conditionals[i].residual.inverse(residuals)[0], x[i])
    return AutoregressiveMap(centre, conditionals)


def _order(x: Array, weights: Array) -> Array:
    """First the coordinates that most set the others' spread, and last those that they set."""
    precision = np.linalg.inv(x * weights @ x.T)
    # The size of each one's residual from all the others, on a scale that tames outliers.
    sizes = np.sqrt(abs(precision @ x))
    covariance = np.cov(x, sizes, aweights=weights)
    variances = covariance.diagonal()
    explained = (covariance**2 / np.outer(variances, variances))[: len(x), len(x) :]
    return np.asarray(np.argsort(explained.sum(axis=0) - explained.sum(axis=1)))


def _regressed(x: Array, terms: Array, weights: Array, p: Array) -> tuple[Conditional, Array]:
    """With the standardised residuals. The log scale is fitted by Fisher scoring.

    It takes no coordinate itself, since it would then grow without limit.
    """
    levelled = np.arange(len(terms)) % 3 > 0
    penalties, bounded = PENALTY * levelled, terms * levelled[:, None]
    bounded[0] = 1
    of_scale = Ridge(bounded, weights, penalties)
    precisions = weights
    for turn in range(ROUNDS):
        location = Ridge(terms, precisions, penalties * precisions.sum()).coefficients(x)
        residuals = x - location @ terms
        if not turn:
            log_scale = np.log(abs(residuals) @ weights) * terms[0]
        for _ in range(ROUNDS):
            squares = np.square(residuals / np.exp(log_scale))
            score = (NU + 1) * squares / (NU + squares) - 1
            coefficients = of_scale.coefficients(log_scale + score * (NU + 3) / (2 * NU))
            log_scale = coefficients @ terms
        precisions = weights * np.exp(-2 * log_scale) / (NU + squares)
    residuals /= np.exp(log_scale)
    knots = quantiles(p, residuals, ndtr(KNOTS))
    knots[1:] = knots[0] + np.maximum(np.diff(knots), CLOSEST).cumsum()
    return Conditional(np.array([location, coefficients]), RisingCurve(KNOTS, knots)), residuals
