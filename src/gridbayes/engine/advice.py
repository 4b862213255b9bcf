"""Warnings: the answer is right for the model as written, but that is probably not what was meant."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from gridbayes.engine.problem import Parameter
from gridbayes.engine.solution import Solution
from gridbayes.engine.validity import arguments
from gridbayes.model.formula import Formula, Variable, parts
from gridbayes.model.program import evaluate

QUANTILE_NAMES = {"q05": "5% quantile", "q50": "median", "q95": "95% quantile"}


def advice(solution: Solution) -> Iterator[str]:
    for parameter in solution.block.parameters:
        name, summary = parameter.name, solution.summaries[parameter.name]
        if "sd" not in summary.figures:
            missing = "sd does" if "mean" in summary.figures else "mean and sd do"
            yield (
                f"The {missing} not exist for `{name}`, because its tails are too heavy. "
                "Use its median and intervals."
            )
        for gap in summary.gaps:
            yield (
                f"The {QUANTILE_NAMES[gap]} of `{name}` falls in the gap between separate modes, so "
                "the middle of the gap is given. Use its `hdi`."
            )
        if solution.block.observations:
            yield from _pressed(solution, parameter)
            yield from _coarse(solution, parameter)


def _coarse(solution: Solution, parameter: Parameter) -> Iterator[str]:
    grid, sd = parameter.grid, solution.summaries[parameter.name].figures.get("sd")
    if grid is not None and sd and sd.value < (grid[1] - grid[0]) / 2 and len(grid) > 3:
        yield (
            f"The grid of `{parameter.name}` is coarser than its posterior, which sits in one or "
            f"two of the {len(grid)} candidates. Drop `grid` to let the engine place one."
        )


def _pressed(solution: Solution, parameter: Parameter) -> Iterator[str]:
    """A posterior that piles up against a bound that the modeller chose."""
    name, prior = parameter.name, parameter.prior
    figures, width = solution.summaries[name].figures, solution.summaries[name].width
    if prior.family.discrete and np.ptp(parameter.range) < 8:
        return
    own = prior.family.outcomes
    for side, bound, natural in zip((-1, 1), prior.support(), (own.low, own.high), strict=True):
        edge = figures["q95" if side > 0 else "q05"].value
        if isinstance(bound, Formula) or bound == natural or abs(edge - bound) > width / 4:
            continue
        if prior.family.discrete and not prior.truncated and prior.family.name != "DiscreteUniform":
            continue
        p, x = solution.grid.cells.flat(Variable(name))
        piled = p[abs(x - bound) <= width / 4].sum() / len(p) > 0.1
        if (
            piled
            and width < np.ptp(parameter.range) / 4
            and not _natural(solution, parameter, bound + side * max(width / 10, 1e-6))
        ):
            yield (
                f"The posterior of `{name}` is pressed against the prior's bound at {bound:g}. "
                "Widen the prior, unless values beyond that are impossible."
            )


def _natural(solution: Solution, parameter: Parameter, beyond: float) -> bool:
    """Whether the bound is the parameter's own, as 0 is for a rate or a scale."""
    point = {name: summary.figures["q50"].value for name, summary in solution.summaries.items()}
    point[parameter.name] = beyond
    block = solution.block
    for line, of in [
        *((o.statement, o.distribution) for o in block.observations),
        *((p.statement, p.prior) for p in block.parameters),
    ]:
        for _, _, value, domain in arguments(line, of):
            if isinstance(value, Formula) and parameter.name in value.names:
                x = evaluate(value, point)
                share = (
                    parameter.range == (0, 1)
                    and domain.high == 1
                    and all(p.op is not expit for p in parts(value))
                )
                if share or not ((x >= domain.low) & (x <= domain.high)).all():
                    return True
    return False
