"""Exploring the posterior of θ when each of its values costs an integral."""

import numpy as np

from gridbayes.formula.operations import MONOTONE, rule_of
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import parts
from gridbayes.inference.density import Density
from gridbayes.inference.importance.exploration import Exploration, explore
from gridbayes.inference.importance.modes import find_modes, separate
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.nested.integral import Integral, MarginalBlock
from gridbayes.inference.surrogate import EmulatedBlock, emulated
from gridbayes.model.block import Block
from gridbayes.numerics.newton import Maxima, climb

RIVAL = 3.0  # in log density: a rough peak this little below the highest is climbed too
GAIN = 0.05  # in log density; Newton's next step would move far less than a sample can notice
UNTESTED, SLIGHT = 12.0, 1e-4  # sds, and a share of a variance that may be misplaced beyond them


def outer_maxima(block: Block, integral: Integral, density: Density) -> Maxima | None:
    """Of θ's density. A quadrature is climbed only from the peak of a rough one."""
    sparing = _is_regression(block)
    rough = sparing and integral.rough()
    if rough and (start := find_modes(Density(MarginalBlock.of(block, rough), {}, {}), sparing)):
        integral.learn(density.values(start.u[:1]))
        start = start.take(start.height > start.height[0] - RIVAL)
        found = separate(density, climb(density, start.u, start.basis, tolerance=GAIN, merge=True))
        if len(found.u) and found.converged[0]:
            return found
    return find_modes(density, sparing)


def surrogate(marginal: Block, mode: Component) -> EmulatedBlock | None:
    """One that is also right far out in the tails, where its own test has no points.

    Under light-tailed priors it is enough to check the points of its own profile, which is cheap.
    """
    priors = [node.prior for node in marginal.nodes]
    light = all(prior.proper and not prior.family.heavy_tails for prior in priors)
    true = None if light else explore(marginal, {})
    if (true and min(true.powers.values()) < 2) or not (cheap := emulated(marginal, mode)):
        return None
    profile, other = (true, cheap) if true else (explore(cheap, {}), marginal)
    return cheap if _far_misfit(profile, other) < SLIGHT else None


def _far_misfit(profile: Exploration, other: Block) -> float:
    """The largest share of a variance that another likelihood would move, at a far point."""
    far = [
        (point.centre, mass + 2 * shifts.max())
        for tail in profile.tails
        for point, mass, shifts in zip(tail.points, tail.log_mass, tail.shifts, strict=True)
        if shifts.max() > np.log(UNTESTED)
    ]
    if not far:
        return 0.0
    u, shares = map(np.array, zip(*far, strict=True))
    own, theirs = (
        evaluate(block.log_likelihood, profile.density.values(u))
        for block in (profile.density.block, other)
    )
    return float(np.nanmax(abs(np.exp(shares + theirs - own) - np.exp(shares)), initial=0))


def _is_regression(block: Block) -> bool:
    """Whether the rows see the parameters only through arithmetic and rising functions.

    Other models, such as a wave or a mixture, need the full search for modes.
    """
    families = (seen.distribution.family for seen in block.observations)
    values = (value for seen in block.observations for value in seen.distribution.values)
    steps = (part for value in values for part in parts(value) if part.by_row and part.args)
    rules = (rule_of(step.op) for step in steps)
    plain = all(rule.linear or (rule.turns == MONOTONE and not rule.steps) for rule in rules)
    discrete = any(node.discrete for node in block.nodes)
    return plain and not discrete and not any(family.weighted_components() for family in families)
