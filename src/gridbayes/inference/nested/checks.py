"""Measuring an inner integral's own error, by comparing two versions of it at weighted points."""

from collections.abc import Callable

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.inference.density import Density
from gridbayes.inference.importance.proposal import Component, Proposal
from gridbayes.inference.importance.sampling import ImportanceSample
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.integral import Integral, MarginalBlock
from gridbayes.inference.nested.outer import Outer
from gridbayes.inference.surrogate import shift_of_figures
from gridbayes.model.block import Block
from gridbayes.numerics.differences import stencil
from gridbayes.numerics.lattice import MAX_DIMENSIONS
from gridbayes.numerics.resampling import inclusion_chances, thin

RULE_TOLERANCE = 3e-4  # of the log marginal likelihood, at points that are harder than most
TYPICAL = 2.2  # sds from the mode, where a rule is first tried: as far as most of a few dimensions
FAR = 3.0  # and where sites are fitted, so that they serve in the tails too
VAGUE = 0.35  # the sd of a scale's log, past which a pilot sample is drawn:
PILOT, KEPT = 128, 64  # so many points in each replicate, which are thinned to these
# A finished integral is checked at as many values of θ in each replicate as so much work allows.
CHECKED, CHECK_WORK = (12, 128), 1e5
SECOND_LOOK = 10  # times as many, before a sample is thrown away


def around_mode(density: Density, mode: Component) -> tuple[Array, Point]:
    """Weights, and points to either side of the mode along each axis.

    Where a scale is known only vaguely its posterior is too skewed for that, and they are drawn.
    """
    if (mode.sds[np.array(density.sides) > 0] > VAGUE).any():
        sizes = np.array([PILOT])
        pilot = ImportanceSample.draw(density, Proposal([mode], sizes), sizes)
        p, u = pilot.weighted.p.ravel(), pilot.u.reshape(density.dimensions, -1).T
        if np.isfinite(p).all():  # a replicate may miss a sliver
            picks = thin(chances := inclusion_chances(np.sqrt(p), KEPT))
            return (weights := p[picks] / chances[picks]) / weights.sum(), density.values(u[picks])
    u = mode.centre + TYPICAL * (mode.basis @ stencil(density.dimensions, diagonals=False)).T
    return np.full(len(u), 1 / len(u)), density.values(u)


def across_mode(density: Density, mode: Component) -> Point:
    """Points that fix a quadratic in θ or, in many dimensions, a plane."""
    d = density.dimensions
    return density.values(mode.centre + FAR * (mode.basis @ stencil(d, d <= MAX_DIMENSIONS)).T)


def typical_points(outer: Outer, cost: int, times: int = 1) -> tuple[Array, Point]:
    size = times * int(np.clip(CHECK_WORK / cost, *CHECKED))
    population = outer.population(outer.coarsest)
    assert population
    weights, point = population.independent(size)
    return weights.ravel() / len(weights), point


def measured(outer: Outer, cost: int, differences: Callable[[Point], Array], bar: float) -> float:
    """Their `discrepancy` on typical points. Much of that is noise, so near misses get more."""
    for times in (1, SECOND_LOOK):
        weights, point = typical_points(outer, cost, times)
        if not bar < (found := discrepancy(differences(point), weights, point)) < SECOND_LOOK * bar:
            break
    return found


def log_marginals(block: Block, integral: Integral, point: Point) -> Array:
    return np.ravel(evaluate(MarginalBlock.of(block, integral).log_likelihood, point))


def discrepancy(differences: Array, weights: Array, point: Point) -> float:
    """How far such errors in the log likelihood may move the evidence or a figure."""
    x = np.reshape([*point.values()], (-1, len(weights)))
    differences = np.where(weights > 0, differences, 0)
    mean = weights @ differences  # a common error moves the evidence alone
    shift = shift_of_figures(x, weights, weights * np.exp(differences - mean))
    return float(np.nan_to_num(np.maximum(shift, abs(mean)), nan=np.inf))


def fine_enough(block: Block, integral: Integral, weights: Array, point: Point) -> Integral:
    """With the first rule that agrees with the next, or else the finest.

    The points may miss the hardest θ, and to sample again is costly. So the less that the next rule
    would add to the work, the more closely they must agree.
    """
    last = None
    while finer := integral.refined(1):
        before = log_marginals(block, integral, point) if last is None else last
        last = log_marginals(block, finer, point)
        differences = np.where(before == last, 0, before - last)  # a point may be impossible
        price = min(finer.work / integral.work - 1, 1)
        if discrepancy(differences, weights, point) < price * RULE_TOLERANCE:
            break
        integral = finer
    return integral
