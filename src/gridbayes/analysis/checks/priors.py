"""Priors on their own: their marginals, and whether their bounds and grids suit the posterior."""

from collections.abc import Iterator, Mapping

import numpy as np

from gridbayes.analysis.simulation import medians
from gridbayes.families.family import PROBABILITY
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Formula, Variable, names, parts, substitute
from gridbayes.inference.approximation import Approximation
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.solver import solve
from gridbayes.model.block import Block
from gridbayes.model.parameter import Parameter, in_dependency_order
from gridbayes.model.problem import Problem
from gridbayes.model.validity import arguments
from gridbayes.numerics.special import expit

FEW = 3  # so few whole numbers are a list of hypotheses, and the first or last may simply be true
NEAR = 0.25  # posterior widths from a bound
PILED = 0.1  # of the posterior at least, near a bound that it presses against
GROWTH = 3  # times the prior's own probability there


def marginal_prior(problem: Problem, name: str) -> Fitted | None:
    """A fit of this parameter and those above it alone; None if one of their priors is flat."""
    needed, pending = dict[str, Parameter](), [name]
    while pending:
        parameter = problem.parameters[pending.pop()]
        needed[parameter.name] = parameter
        pending += sorted(parameter.prior.names - needed.keys())
    if not all(parameter.prior.proper for parameter in needed.values()):
        return None
    nodes = in_dependency_order(needed.values())
    return solve(Problem(problem.scope, nodes, (), {}, {}))


def grid_is_coarse(approximation: Approximation, parameter: Parameter) -> bool:
    """Whether the posterior sits in one or two candidates of a stated grid."""
    if parameter.grid is None:
        return False
    sd = approximation.summaries[parameter.name].estimates["sd"].value
    steps = sd / (parameter.grid[1] - parameter.grid[0])
    # On two or three candidates even an even spread has an sd of about half a step.
    return bool(steps < (0.5 if len(parameter.grid) > FEW else 0.1))


def pressed_bounds(fitted: Fitted, parameter: Parameter) -> Iterator[float]:
    """Bounds that could have been wider, against which the data have piled the posterior."""
    name, approximation = parameter.name, fitted.approximation_of[parameter.name]
    summary = approximation.summaries[name]
    for side, bound in _chosen_bounds(parameter):
        near = NEAR * summary.width
        if abs(summary.estimates["q95" if side > 0 else "q05"].value - bound) > near:
            continue
        p, x = next(approximation.refinements({name})).flat(Variable(name))
        piled = p[abs(x - bound) <= near].sum() / len(p)
        step = 1 if parameter.prior.family.discrete else max(near / 2, 1e-6)
        before = _prior_beyond(fitted, parameter, side, bound - side * near)
        if piled >= max(PILED, GROWTH * before) and allows(fitted, parameter, bound + side * step):
            yield bound


def allows(fitted: Fitted, parameter: Parameter, x: float) -> bool:
    """Whether the model has a meaning at this value, as it has not for a rate below 0."""
    approximation = fitted.approximation_of[parameter.name]
    point = medians(fitted, approximation.summaries) | {parameter.name: x}
    return _is_valid(approximation.block, parameter, point)


def _chosen_bounds(parameter: Parameter) -> Iterator[tuple[int, float]]:
    """The fixed ends that the modeller wrote, each with its side: −1 or 1."""
    prior = parameter.prior
    if prior.family.discrete and np.ptp(parameter.range) < FEW:
        return
    for side, bound, usual in zip((-1, 1), prior.support(), prior.family.support(), strict=True):
        fixed = not names(bound) and np.isfinite(bound)
        if fixed and (prior.family.bounds_are_chosen or bound != usual):
            yield side, bound


def _prior_beyond(fitted: Fitted, parameter: Parameter, side: int, x: float) -> float:
    """The prior probability between x and the bound on that side."""
    point = medians(fitted, parameter.prior.names)
    prior = parameter.prior.map(lambda value: substitute(value, point))
    if not prior.family.proper:
        low, high = prior.support()
        return float((high - x if side > 0 else x - low) / (high - low))
    x = np.ceil(x) - 1 if prior.family.discrete and side > 0 else x
    return float(np.exp(prior.log_tails(x)[side > 0]))


def _is_valid(block: Block, parameter: Parameter, point: Mapping[str, float]) -> bool:
    lines = [(o.statement, o.distribution) for o in block.observations]
    lines += [(p.statement, p.prior) for p in block.nodes]
    low, high = parameter.range
    leaves_a_share = low >= 0 and high <= 1 and not 0 <= point[parameter.name] <= 1
    for _, _, value, domain, _ in (argument for line in lines for argument in arguments(*line)):
        if isinstance(value, Formula) and parameter.name in value.names:
            x = evaluate(value, point)
            if not ((x >= domain.low) & (x <= domain.high)).all():
                return False
            # A prevalence is still a share when false alarms keep the probability above 0.
            direct = domain is PROBABILITY and all(p.op is not expit for p in parts(value))
            if direct and leaves_a_share:
                return False
    slacks = (slack for rows in block.observations for slack in rows.terms()[1])
    return all((evaluate(s, point) >= 0).all() for s in slacks if parameter.name in names(s))
