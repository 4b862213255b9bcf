"""From a block and an inner integral to its posterior, with the integral's own error measured."""

from collections.abc import Callable
from dataclasses import replace
from math import hypot, prod

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError
from gridbayes.formula.program import evaluate
from gridbayes.inference.approximation import Approximation, OverBudget
from gridbayes.inference.candidates import first_candidates
from gridbayes.inference.density import Density
from gridbayes.inference.importance.modes import distinct
from gridbayes.inference.importance.sampling import MAX_WORK
from gridbayes.inference.importance.solve import is_possible
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.approximation import NestedApproximation
from gridbayes.inference.nested.checks import (
    around_mode,
    discrepancy,
    fine_enough,
    log_marginals,
    typical_points,
)
from gridbayes.inference.nested.integral import Integral, MarginalBlock
from gridbayes.inference.nested.outer import Outer
from gridbayes.inference.nested.search import outer_maxima, surrogates
from gridbayes.inference.sample import MOMENT_TARGET
from gridbayes.inference.surrogate import direct_work
from gridbayes.model.block import Block, Impossible
from gridbayes.numerics.newton import Maxima

ASTRAY = 0.3  # in log density: a surrogate so far out has led the sample where it was never tested


def solve_nested(
    block: Block, integral: Integral, solve_outer: Callable[[Block], Approximation]
) -> NestedApproximation:
    integral, maxima = _prepared(block, integral)
    marginal, modes = MarginalBlock.of(block, integral), distinct(maxima) if maxima else []
    choices = prod(map(len, first_candidates(marginal).values()))
    marginal = replace(marginal, maxima=maxima)
    candidates = surrogates(marginal, modes, integral.work)
    while True:
        cheap = next(candidates, None)
        if not cheap and direct_work(marginal.dimensions, integral.work * choices) > MAX_WORK:
            raise OverBudget(
                f"The model is too large for {integral.method} to finish within the budget. Use "
                "fewer rows, labels, parameters or Mixture priors. Otherwise a sampler such as "
                "PyMC suits it."
            )
        try:
            outer = solve_outer(cheap or marginal)
        except Impossible as error:
            raise (is_possible(marginal.plain) and integral.why_undefined()) or error from None
        except FitError:
            if not cheap:
                raise
            candidates = iter(())  # the fault may be the surrogate's
            continue
        if marginal.nodes and not maxima:
            integral.vet(outer.draw(outer.summaries.keys(), 1, np.random.default_rng(0)))
        samples = Outer(outer)
        other = integral.refined(1) or integral.refined(-1)  # past the finest, the last must do
        if not (cheap or other):
            return NestedApproximation(block, integral, samples, 0.0)
        weights, point = typical_points(samples, integral.cost)
        heights = log_marginals(block, integral, point)
        if cheap and _is_astray(heights - evaluate(cheap.log_likelihood, point), weights, point):
            continue
        gaps = heights - log_marginals(block, other, point) if other else np.zeros(len(weights))
        if (doubt := discrepancy(gaps, weights, point)) <= MOMENT_TARGET * outer.tolerance / 2:
            doubt = hypot(doubt, cheap.error if cheap else 0)
            return NestedApproximation(block, integral, samples, doubt)
        if (finer := fine_enough(block, integral, weights, point)) is integral:
            raise OverBudget(
                f"The likelihood is too rough or too heavy in the tails for {integral.method} to "
                "reach the target accuracy. Try a smoother family, or priors with lighter tails. "
                "Otherwise a sampler such as PyMC suits this model."
            )
        integral, marginal = finer, replace(MarginalBlock.of(block, finer), maxima=maxima)
        candidates = surrogates(marginal, modes, integral.work)


def _prepared(block: Block, integral: Integral) -> tuple[Integral, Maxima | None]:
    """The integral, vetted and fine enough around θ's highest mode; and θ's modes, if found."""
    marginal = MarginalBlock.of(block, integral)
    if not marginal.nodes:
        integral.vet({})
    if not marginal.dimensions or marginal.discrete:
        return integral, None
    density = Density(marginal, {}, {})
    if maxima := outer_maxima(block, integral, density):
        integral.vet(density.values(maxima.u[:1]))
    if not (maxima and maxima.converged[0]):
        return integral, None
    weights, point = around_mode(density, distinct(maxima)[0])
    integral.learn(point)
    return fine_enough(block, integral, weights, point), maxima


def _is_astray(misfit: Array, weights: Array, point: Point) -> bool:
    """Whether a surrogate's gross errors matter. Its own test has measured the slight ones."""
    return not discrepancy(misfit * (abs(misfit) > ASTRAY), weights, point) < MOMENT_TARGET
