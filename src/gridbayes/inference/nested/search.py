"""Exploring the posterior of θ when each of its values costs an integral."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from gridbayes.formula.operations import MONOTONE, rule_of
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import parts
from gridbayes.inference.density import Density
from gridbayes.inference.importance.exploration import Exploration, explore
from gridbayes.inference.importance.modes import find_modes, separate
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.nested.integral import Integral, MarginalBlock
from gridbayes.inference.surrogate import EmulatedBlock, Emulator, worth_emulating
from gridbayes.model.block import Block
from gridbayes.numerics.newton import Maxima, climb

RIVAL = 3.0  # in log density: a rough peak this little below the highest is climbed too
GAIN = 0.05  # in log density; Newton's next step would move far less than a sample can notice
UNTESTED, SLIGHT = 12.0, 1e-4  # sds, and a share of a variance that may be misplaced beyond them
GROSS = 0.1  # in log density: a smaller misfit is like those that the surrogate's own test met
ROUNDED = 1e12  # a fall in log mass so deep that no height can be compared with it
ATTEMPTS = 4  # surrogates that may pass their own test and yet fail a later one
FAR_SHARE = 0.02  # of the points from which a surrogate's are picked, for a place that it missed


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


def surrogates(marginal: Block, modes: list[Component], cost: float) -> Iterator[EmulatedBlock]:
    """Ever better ones that are also right far out in the tails, where their own test is blind.

    Under light-tailed priors it is enough to check each along its own profile, which is cheap.
    """
    if len(modes) != 1 or not worth_emulating(marginal, cost):
        return
    priors = [node.prior for node in marginal.nodes]
    light = all(prior.proper and not prior.family.heavy_tails for prior in priors)
    true = None if light else explore(marginal, {})
    if true and min(true.powers.values()) < 2:
        return
    emulator = Emulator(
        marginal, modes[0], true.defensive if true and not true.density.centring else []
    )
    for cheap in islice(emulator.surrogates(cost), ATTEMPTS):
        profile = true or explore(cheap, {})
        if not (missed := _far_misfits(profile, cheap if true else marginal)):
            yield cheap
        elif not profile.density.centring:  # or else its coordinates are not the surrogate's
            emulator.attend_to(missed)


def _far_misfits(profile: Exploration, other: Block) -> list[Component]:
    """The far points at which another likelihood would move a share of a variance."""
    far = [
        (point, mass + 2 * shifts.max())
        for tail in profile.tails
        for point, mass, shifts in zip(tail.points, tail.log_mass, tail.shifts, strict=True)
        if shifts.max() > np.log(UNTESTED) and mass > -ROUNDED
    ]
    if not far:
        return []
    values = profile.density.values(np.array([point.centre for point, _ in far]))
    own, theirs = (evaluate(b.log_likelihood, values) for b in (profile.density.block, other))
    shares = np.array([share for _, share in far])
    moved = abs(np.exp(shares - own + theirs) - np.exp(shares)) * (abs(theirs - own) > GROSS)
    return [replace(far[i][0], share=FAR_SHARE) for i in np.flatnonzero(moved > SLIGHT).tolist()]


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
