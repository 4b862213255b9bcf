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
    across_mode,
    around_mode,
    fine_enough,
    log_marginals,
    measured,
    typical_points,
)
from gridbayes.inference.nested.emulation import emulator_for, surrogates
from gridbayes.inference.nested.integral import Integral, MarginalBlock
from gridbayes.inference.nested.outer import Outer
from gridbayes.inference.nested.search import outer_maxima
from gridbayes.inference.sample import MOMENT_TARGET, PATIENCE, WIDE_TOLERANCE
from gridbayes.inference.surrogate import TOLERANCE, EmulatedBlock, direct_work
from gridbayes.model.block import Block, Impossible
from gridbayes.numerics.lattice import MAX_DIMENSIONS
from gridbayes.numerics.newton import Maxima

ASTRAY = 0.3  # in log density: a surrogate so far out has led the sample where it was never tested
# The work of one θ, in all and for each row. Past both, as with a fine rule for three effects of
# each label, the strict targets are out of reach, and a Laplace approximation is far quicker.
SLOW, SLOW_A_ROW = 1.5e6, 1500


def solve_nested(
    block: Block, integral: Integral, solve_outer: Callable[[Block], Approximation]
) -> NestedApproximation:
    """Sampled again with a finer rule, for as long as the sample shows a need for one."""
    _affordable(block, integral)  # before a search for modes, which would itself take long
    integral, maxima = _prepared(block, integral)
    integral = _affordable(block, integral)
    # The next method for a large block would aim no higher than its looser targets.
    loosest = WIDE_TOLERANCE if block.dimensions > MAX_DIMENSIONS else 1.0
    while True:
        marginal = replace(MarginalBlock.of(block, integral), maxima=maxima)
        outer, doubt = _sampled(marginal, integral, solve_outer, loosest)
        tolerance = max(outer.approximation.tolerance, doubt / TOLERANCE)
        gap, finer = _gap(block, integral, outer, tolerance), integral
        if (needed := 2 * gap / MOMENT_TARGET) > tolerance:
            finer = fine_enough(block, integral, *typical_points(outer, integral.cost))
        is_last = finer is integral or direct_work(marginal.dimensions, finer.work) > PATIENCE
        if needed <= max(tolerance, loosest * is_last):
            tolerances = max(tolerance, needed), loosest
            return NestedApproximation(block, integral, outer, hypot(gap, doubt), tolerances)
        if finer is integral:
            raise OverBudget(
                f"The likelihood is too rough or too heavy in the tails for {integral.method} to "
                "reach the target accuracy. Try a smoother family, or priors with lighter tails. "
                "Otherwise a sampler such as PyMC suits this model."
            )
        integral = finer


def _sampled(
    marginal: MarginalBlock,
    integral: Integral,
    solve_outer: Callable[[Block], Approximation],
    loosest: float,
) -> tuple[Outer, float]:
    """The posterior of θ, through a surrogate if one serves; and the error which that adds."""
    choices = prod(map(len, first_candidates(marginal).values()))
    work = direct_work(marginal.dimensions, integral.work * choices)
    loosest = loosest if work > PATIENCE else 1.0  # or else the integral itself will do
    emulator = emulator_for(marginal, integral)
    for cheap in surrogates(emulator, integral.work, loosest) if emulator else ():
        try:
            outer = Outer(solve_outer(cheap), emulator.regressors if emulator else None)
        except FitError:  # the fault may be the surrogate's
            break
        error = max(cheap.error, _gross_error(cheap, outer, integral.cost))
        if error < TOLERANCE * (1.0 if cheap.error < TOLERANCE else loosest):
            return outer, error
    if work > MAX_WORK:
        raise _too_large(integral)
    try:
        found = solve_outer(marginal)
    except Impossible as error:
        raise (is_possible(marginal.plain) and integral.why_undefined()) or error from None
    if marginal.nodes and not marginal.maxima:
        integral.vet(found.draw(found.summaries.keys(), 1, np.random.default_rng(0)))
    return Outer(found, emulator.regressors if emulator else None), 0.0


def _prepared(block: Block, integral: Integral) -> tuple[Integral, Maxima | None]:
    """The integral, vetted and fine enough around θ's highest mode; and θ's modes, if found."""
    marginal = MarginalBlock.of(block, integral)
    if not marginal.nodes:
        integral.vet({})
    if not marginal.dimensions or marginal.discrete:
        return integral, None
    density = Density(marginal, {}, {})
    if not (maxima := outer_maxima(block, integral, density)):
        return integral, None
    moving = {p.name: (0.0, 0.0) for p in marginal.continuous if p.prior.names}
    if moving and not maxima.converged[0]:  # a funnel has a mode only once it is non-centred
        density = Density(marginal, {}, moving)
        maxima = outer_maxima(block, integral, density) or maxima
    integral.vet(density.values(maxima.u[:1]))
    if not maxima.converged[0]:  # a rule that is too coarse leaves ripples, which stop a climb
        finer = fine_enough(block, integral, np.ones(1), density.values(maxima.u[:1]))
        if finer is not integral:
            return _prepared(block, finer)
        if not density.centring:
            return integral, None
    if coarser := integral.refined(-1):  # or else it is exact
        mode = distinct(maxima)[0]
        coarser.learn(across_mode(density, mode))
        rough = Density(MarginalBlock.of(block, integral.coarsest()), {}, density.centring)
        integral = fine_enough(block, coarser, *around_mode(rough, mode))
    return integral, None if density.centring else maxima


def _affordable(block: Block, integral: Integral) -> Integral:
    """A slow rule for several effects is tried a step coarser, as its first test was hard."""
    rows = sum(len(seen.x) for seen in block.observations)
    is_slow = len(integral.nodes) > 1 and integral.work > max(SLOW, SLOW_A_ROW * rows)
    if not (is_slow and _has_rival(block)):
        return integral
    coarser = integral.refined(-1) or integral
    if coarser.work > max(2 * SLOW, SLOW_A_ROW * rows):
        raise _too_large(integral)
    return coarser


def _has_rival(block: Block) -> bool:
    """Whether a Laplace approximation is tried next."""
    return block.dimensions > MAX_DIMENSIONS and not (block.discrete or block.ragged_facts)


def _too_large(integral: Integral) -> OverBudget:
    return OverBudget(
        f"The model is too large for {integral.method} to finish within the budget, or too far "
        "from Gaussian. Use fewer rows, labels, parameters or Mixture priors, or Normal priors "
        "for the effects. Otherwise a sampler such as PyMC suits it."
    )


def _gap(block: Block, integral: Integral, outer: Outer, tolerance: float) -> float:
    """Between its rule and the next. Past the finest, the last must do."""
    if not (other := integral.refined(1) or integral.refined(-1)):
        return 0.0

    def differences(point: Point) -> Array:
        return log_marginals(block, integral, point) - log_marginals(block, other, point)

    return measured(outer, integral.cost, differences, tolerance * MOMENT_TARGET / 2)


def _gross_error(cheap: EmulatedBlock, outer: Outer, cost: int) -> float:
    """Of a surrogate, in the sample that it led to. Its own test has measured the slight ones."""

    def differences(point: Point) -> Array:
        misfit = evaluate(cheap.exact.log_likelihood - cheap.log_likelihood, point)
        return misfit * (abs(misfit) > ASTRAY)

    return measured(outer, cost, differences, max(cheap.error, TOLERANCE))
