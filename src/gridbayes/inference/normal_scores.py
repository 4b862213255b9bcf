"""A small block's posterior as a weighted function of standard normal scores, far into its tails.

A fit's own sample is laid where the probability is, and says little of a chance of 1e-9. This map
reaches anywhere. Parameters are freed of their bounds and whitened. Each whitened axis is then
stretched so that the density along it, through the centre, is that of a standard normal score. The
weights are the exact posterior density over the map's, so a rough map costs efficiency and no bias.
A discrete parameter is the whole part of a continuous coordinate.
"""

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.formula.program import Program
from gridbayes.formula.tree import Value, Variable, add, defined, log_indicator
from gridbayes.inference.approximation import Approximation
from gridbayes.model.block import Block
from gridbayes.numerics.resampling import scores_between, systematic

MAX_PARAMETERS = 32  # beyond this one Gaussian shape is too poor a guide
SHAPE_POINTS = 2048  # of the fit's sample, from which the centre and the covariance are taken
# Positions on a whitened axis: close in the core, and out to 1e68 for tails like the Cauchy's.
_OUTWARD = np.sinh(
    np.concatenate([np.arange(0.02, 4, 0.02), np.arange(4, 40, 0.2), np.arange(40, 160)])
)
KNOTS = np.concatenate([-_OUTWARD[::-1], [0], _OUTWARD])


def log_joint(block: Block) -> Value:
    """The log of prior times likelihood, which is −∞ outside their support."""
    inside = [s for p in block.parameters for s in p.prior.slack(Variable(p.name))]
    return defined(block.log_joint + add([*map(log_indicator, inside)]))


class NormalScores:
    def __init__(self, approximation: Approximation, block: Block, depth: float = np.inf) -> None:
        """`block` has the exact density, where the approximation's own may be a surrogate.

        A positive parameter is followed down to `depth` e-folds below its usual values.
        """
        self._parameters, self.dimensions = block.parameters, len(block.parameters)
        self._log_posterior = Program(log_joint(block) - approximation.log_evidence.value)
        self._transforms = [self._transform(i, block) for i in range(self.dimensions)]
        free = self._typical(approximation)
        positive = [block.ranges[parameter.name] == (0, np.inf) for parameter in self._parameters]
        self._lowest = np.where(positive, free.min(axis=1) - depth, -np.inf)[:, None]
        self._centre, units = free.mean(axis=1), free.std(axis=1)
        correlation = np.atleast_2d(np.corrcoef(free)) + 1e-12 * np.eye(self.dimensions)
        self._basis = units[:, None] * np.linalg.cholesky(correlation)
        self._axes = [self._axis(step) for step in np.eye(self.dimensions)]

    def at(self, scores: Array) -> tuple[dict[str, Array], Array]:
        white, log_weight = np.empty(scores.shape), np.zeros(scores.shape[1:])
        for i, (z, (knots, levels)) in enumerate(zip(scores, self._axes, strict=True)):
            k = np.clip(np.searchsorted(levels, z) - 1, 0, len(levels) - 2)
            slope = (np.diff(knots) / np.diff(levels))[k]
            white[i] = knots[k] + slope * (z - levels[k])
            log_weight += np.log(slope) + (z * z + np.log(2 * np.pi)) / 2
        values, log_density = self._density(white.reshape(self.dimensions, -1))
        shaped = {name: x.reshape(log_weight.shape) for name, x in values.items()}
        return shaped, log_weight + log_density.reshape(log_weight.shape)

    def _transform(self, i: int, block: Block) -> Transform:
        parameter = self._parameters[i]
        low, high = map(float, block.ranges[parameter.name])
        if parameter.grid is not None:
            return Transform(0.0, float(len(parameter.grid)))
        if parameter.discrete:
            return Transform(float(np.ceil(low - 1e-9)), float(np.floor(high + 1e-9)) + 1)
        return Transform(low, high)

    def _typical(self, approximation: Approximation) -> Array:
        """[parameter, point]: equally likely points, on the free scale."""
        names = [parameter.name for parameter in self._parameters]
        p, *columns = next(approximation.refinements(set(names))).flat(*map(Variable, names))
        picks, rng, free = systematic(p, SHAPE_POINTS), np.random.default_rng(0), []
        for parameter, transform, x in zip(
            self._parameters, self._transforms, columns, strict=True
        ):
            x = x.ravel()[picks]
            x = x if parameter.grid is None else np.searchsorted(parameter.grid, x)
            free.append(transform.unconstrain(x + parameter.discrete * rng.random(len(x))))
        # A heavy tail must not set the scale.
        low, high = np.percentile(np.nan_to_num(free, posinf=40, neginf=-700), [1, 99], axis=1)
        return np.asarray(np.clip(free, low[:, None], high[:, None]))

    def _density(self, white: Array) -> tuple[dict[str, Array], Array]:
        """The parameters at whitened points [dimension, point], and the log density there."""
        values, log_jacobian = {}, np.log(np.diagonal(self._basis)).sum()
        free = np.maximum(self._centre[:, None] + self._basis @ white, self._lowest)
        for parameter, transform, u in zip(self._parameters, self._transforms, free, strict=True):
            x = np.floor(transform.constrain(u)) if parameter.discrete else transform.constrain(u)
            if parameter.grid is not None:
                x = parameter.grid.take(x.astype(np.intp), mode="clip")
            values[parameter.name] = x
            log_jacobian = log_jacobian + transform.log_jacobian(u)
        log_density = self._log_posterior(values) + log_jacobian
        known = (log_density < np.inf) & (free > self._lowest).all(axis=0)
        return values, np.where(known, log_density, -np.inf)

    def _axis(self, step: Array) -> tuple[Array, Array]:
        """Positions along one whitened axis, and the normal score of each."""
        log_density = self._density(np.outer(step, KNOTS[1:] + KNOTS[:-1]) / 2)[1]
        mass = np.exp(log_density - max(log_density.max(), -1e300)) * np.diff(KNOTS)
        # A slice through several parameters is narrower than their margin, and may have holes.
        normal = np.exp(-np.square(KNOTS[1:] + KNOTS[:-1]) / 8) * np.diff(KNOTS)
        share = 1.0 if self.dimensions > 1 else 1e-30
        mass = mass / (mass.sum() or 1) + share * normal / normal.sum()
        levels = scores_between(mass)
        rising = np.isfinite(levels) & (np.diff(levels, prepend=-np.inf) > 1e-9)
        return KNOTS[1:-1][rising], levels[rising]
