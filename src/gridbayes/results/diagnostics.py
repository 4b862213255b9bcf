"""Warnings: the answer is right for the model as written, which is probably not what was meant."""

from collections.abc import Iterator

import numpy as np

from gridbayes.analysis.checks.conflict import Conflict, OneSided, conflicts, one_sided
from gridbayes.analysis.checks.priors import grid_is_coarse, pressed_bounds
from gridbayes.inference.fitted import Fitted
from gridbayes.results import text

QUANTILE_NAMES = {"q05": "5% quantile", "q50": "median", "q95": "95% quantile"}
EXAMINED = 1_000  # members of one group


def misfits(fitted: Fitted) -> tuple[list[str], list[str]]:
    """The priors in conflict with the data, one for each line, and the warnings of a bad fit."""
    if not fitted.problem.observations:
        return [], []
    sides = list(one_sided(fitted))
    found = {c.parameter.statement.place.line: c for c in reversed(conflicts(fitted, bool(sides)))}
    lines = [found[line] for line in sorted(found)]
    off = (_one_sided(side, bool(lines)) for side in sides if side.telling)
    return [c.parameter.name for c in lines], [*map(_conflict, lines), *off]


def advice(fitted: Fitted) -> Iterator[str]:
    """On quantiles between modes, bounds that hold a posterior in, and coarse grids."""
    nodes = fitted.problem.nodes
    for parameter in (n.member(i) for n in nodes for i in range(min(len(n.members), EXAMINED))):
        name, approximation = parameter.name, fitted.approximation_of[parameter.name]
        for gap in approximation.summaries[name].gaps:
            yield (
                f"The {QUANTILE_NAMES[gap]} of `{name}` falls in the gap between separate modes, "
                "where any value would serve as well as the one given. Use its `hdi`."
            )
        if all(seen.statement.kind == "observe" for seen in approximation.block.observations):
            continue
        for bound in pressed_bounds(fitted, parameter):
            yield (
                f"The posterior of `{name}` is pressed against the prior's bound at {bound:g}. "
                "Widen the prior, unless values beyond that are impossible."
            )
        if parameter.grid is not None and grid_is_coarse(approximation, parameter):
            yield (
                f"The grid of `{name}` is coarser than its posterior, which sits in one or two of "
                f"the {len(parameter.grid):,} candidates. Drop `grid` to let the engine place one."
            )


def _conflict(conflict: Conflict) -> str:
    parameter, line = conflict.parameter, conflict.parameter.statement
    far = f"The prior for `{parameter.name}`, `{line.body.place}`, is far from the data"
    if not conflict.unaided:
        return f"{far}, and holds the answer back. Check the units, or widen the prior."
    centre = conflict.unaided.estimates["q50"].value
    better = _wider_prior(parameter.range, centre, conflict.unaided.width)
    remedy = f"try `{line.target.place} ~ {better}`" if better else "widen the prior"
    return (
        f"{far}, which alone put it near {text.roughly(centre)}, so the answer is not to be "
        f"trusted. Check the units, or {remedy}."
    )


def _wider_prior(span: tuple[float, float], centre: float, width: float) -> str | None:
    """One that is weak on the data's own scale."""

    def typed(x: float) -> str:
        return f"{float(f'{x:.2g}'):.15g}"

    return {
        (-np.inf, np.inf): f"Normal({typed(centre)}, {typed(max(abs(centre), 10 * width))})",
        (0, np.inf): f"Exponential(1 / {typed(centre)})",
        (0, 1): "Beta(1, 1)",
    }.get(span)


def _one_sided(found: OneSided, explained: bool) -> str:
    share = "All" if found.share == 1 else "Nearly all"
    side, name = "above" if found.above else "below", found.line.target.name
    remedy = (
        "Mend the prior first."
        if explained
        else "Check that the priors allow values on the data's scale, that the model has an "
        "intercept, and that its family suits skewed data."
    )
    if found.pooled:
        return f"{share} the members of `{name}` lie {side} the centre of their prior. {remedy}"
    return f"The fit runs to one side: {share.lower()} the rows of `{name}` lie {side} it. {remedy}"
