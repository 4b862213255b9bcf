"""From a block to its posterior, to the target accuracy.

Adaptive samplers compete: one on the plain coordinates and, if that one struggles, others behind
transport maps. The first map is fitted to its sample, which is cheap, and the second is traced
along a ridge. Each turn goes to the sampler that looks nearest to finishing.
"""

import logging
from dataclasses import replace

import numpy as np

from gridbayes.errors import FitError
from gridbayes.inference.approximation import Approximation
from gridbayes.inference.candidates import first_candidates, widened
from gridbayes.inference.enumeration import Enumeration
from gridbayes.inference.importance import refusals
from gridbayes.inference.importance.adaptive import AdaptiveSampler
from gridbayes.inference.importance.approximation import ImportanceApproximation
from gridbayes.inference.importance.exploration import Exploration, explore, locate
from gridbayes.inference.importance.mirrors import swappable
from gridbayes.inference.sample import MARGIN, PATIENCE
from gridbayes.model.block import Block, Impossible

log = logging.getLogger("gridbayes")

TRACING_COST = 1e4  # of a ridge's map, in points of a sample, times the square of the dimensions
SPENT = 1 / 4  # of that price goes on sampling first, since the first errors foretell little
LAGGING = 1 / 8  # of its rival's work: a sampler then gets a turn, lest one freak error bar it
HOPELESS = 50  # times its target: a moment's error that the rest of the budget cannot mend,
FAIR_TRIAL = 2**19  # after this many points. Chasing it would starve the other figures.


def solve_block(block: Block, loosest: float = 1.0) -> Approximation:
    """By enumeration if all its parameters are discrete, and otherwise by importance sampling.

    If that would take long, it may settle for targets up to `loosest` times the usual.
    """
    axes = first_candidates(block)
    while True:
        try:
            result = (
                _converged(explore(block, axes), loosest)
                if block.continuous
                else Enumeration(block, axes)
            )
            wider = widened(block, axes, next(result.refinements(axes.keys())))
        except Impossible:
            if not (wider := widened(block, axes, None)):
                raise
        except np.linalg.LinAlgError:
            raise refusals.beyond_floating_point(block.continuous) from None
        if not wider:
            return result
        axes = wider


def is_possible(block: Block) -> bool:
    """Whether some values of the parameters can produce the block's data."""
    try:
        if block.continuous:
            locate(block, first_candidates(block), {}, sparing=True)
        else:
            Enumeration(block, first_candidates(block))
    except Impossible:
        return False
    return True


def _converged(exploration: Exploration, loosest: float) -> ImportanceApproximation:
    density = exploration.density
    plain = AdaptiveSampler(exploration, density, exploration.modes, exploration.defensive)
    samplers = [plain]
    may_fit = may_trace = density.dimensions > 1
    best: ImportanceApproximation | None = None
    while samplers:
        most = max(each.work for each in samplers)
        lagging = [each for each in samplers if each.work <= LAGGING * most]
        sampler = lagging[0] if lagging else min(samplers, key=lambda each: each.work_left)
        if (result := next(sampler.iterations, None)) is None:
            if sampler.work:  # it has spent the budget
                break
            samplers.remove(sampler)
            continue
        if astray := [each for each in samplers if each.misses_mass(plain)]:
            samplers, best = [each for each in samplers if each not in astray], plain.best
            if sampler in astray:
                continue
        if result.error_over_target <= MARGIN:
            return result
        sample = result.sample
        if sample.points >= FAIR_TRIAL and (lower := result.unsettled_moments(HOPELESS)):
            return _converged(exploration.with_powers(lower), loosest)
        best = min(best or result, result, key=lambda each: each.error_over_target)
        is_slow = sample.work > PATIENCE / 4 and sampler.work_left > max(PATIENCE, sample.work)
        if is_slow and best.error_over_target <= MARGIN * loosest:
            break
        log.info("Refining the sample for %s: error %.0e so far", best.worst, best.error)
        if may_fit and best.error_over_target > 1:
            may_fit = False
            if rival := plain.behind_fitted_map():
                samplers.append(rival)
                continue
        price = TRACING_COST * density.dimensions**2 * sample.work / sample.points
        left = min(each.work_left for each in samplers if each.work)
        is_worth_it = price < min(left, sample.work / SPENT)
        if may_trace and is_worth_it and (loosest == 1 or price < PATIENCE):
            may_trace = False
            samplers += filter(None, [plain.behind_ridge_map()])
    if best and (strict := _without_far_moments(best, 1)).error_over_target <= 1:
        return strict
    best = best and _without_far_moments(best, max(MARGIN * loosest, 1))
    if best and best.error_over_target <= MARGIN * loosest:
        return replace(best, tolerance=best.error_over_target / MARGIN)
    raise _failure(exploration, best)


def _without_far_moments(found: ImportanceApproximation, beyond: float) -> ImportanceApproximation:
    """Those that rest on far points, and err so many times their target."""
    while lower := found.unsettled_moments(beyond):
        found = ImportanceApproximation.of(found.sample, found.exploration.with_powers(lower))
    return found


def _failure(exploration: Exploration, best: ImportanceApproximation | None) -> FitError:
    """Why no sample was good enough."""
    density, mode = exploration.density, exploration.modes[0]
    name, error = (best.worst, best.error) if best else (next(iter(density.formulas)), np.inf)
    return refusals.beyond_budget(density.block, name, error, swappable(density, mode))
