"""Finding the modes of θ when each of its values costs an integral."""

from gridbayes.formula.operations import MONOTONE, rule_of
from gridbayes.formula.tree import parts
from gridbayes.inference.density import Density
from gridbayes.inference.importance.modes import find_modes, separate
from gridbayes.inference.nested.integral import Integral, MarginalBlock
from gridbayes.model.block import Block
from gridbayes.numerics.newton import Maxima, climb

RIVAL = 3.0  # in log density: a rough peak this little below the highest is climbed too
GAIN = 0.05  # in log density; Newton's next step would move far less than a sample can notice


def outer_maxima(block: Block, integral: Integral, density: Density) -> Maxima | None:
    """Of θ's density. A quadrature is climbed only from the peak of a rough one."""
    sparing = _is_regression(block)
    rough = sparing and integral.rough()
    cheap = rough and Density(MarginalBlock.of(block, rough), {}, density.centring)
    if cheap and (start := find_modes(cheap, sparing)):
        integral.learn(density.values(start.u[:1]))
        start = start.take(start.height > start.height[0] - RIVAL)
        found = separate(density, climb(density, start.u, start.basis, tolerance=GAIN, merge=True))
        if len(found.u) and found.converged[0]:
            return found
    return find_modes(density, sparing)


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
