"""What one member of a large group can say about a payoff that rests on the others.

Members that share no row are independent given the rest of their block, their Markov blanket. So
such a payoff may be replaced by its expectation given that, which keeps what the member says of it
and drops most of its noise. With many members the blanket is well known, and a quadratic serves.
"""

from collections.abc import Iterable, Set

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Members, Value, Variable, parts
from gridbayes.inference.fitted import Fitted

FEWEST, MOST_BESIDE = 16, 24  # members of the group, and other parameters of its block
CROSSED = 6  # parameters of a blanket, up to which the quadratic has their products too
CLIPPED = 5  # sds, past which a heavy tail must not steer the fit


def markov_blanket(fitted: Fitted, used: Set[str]) -> tuple[frozenset[str], list[Value]]:
    """The members of the largest group, and their blanket; both empty if there is no such group."""
    block, *others = {fitted.approximation_of[name].block for name in used}
    group = max(block.nodes, key=lambda node: len(node.members))
    members = frozenset(group.members)
    beside = [name for node in block.nodes if node is not group for name in node.members]
    suits = not (others or group.statement.is_joint) and members.isdisjoint(group.prior.names)
    if suits and len(members) >= FEWEST and len(beside) <= MOST_BESIDE:
        lines = [seen.distribution for seen in block.observations] + [n.prior for n in block.nodes]
        if all(_one_a_row(line.values, members) for line in lines):
            return members, list(map(Variable, beside))
    return frozenset(), []


def _one_a_row(values: Iterable[Value], members: frozenset[str]) -> bool:
    leaves = [p for v in values for p in parts(v) if not p.args and p.names & members]
    codes = [p.codes for p in leaves if isinstance(p, Members)]
    return len(codes) == len(leaves) and all(np.array_equal(x, codes[0]) for x in codes)


def given_the_rest(replicate: Array, p: Array, blanket: Array, payoffs: Array) -> Array:
    """The payoffs' regression on blanket[parameter, point], within each replicate."""
    z = blanket - blanket @ p[:, None] / p.sum()
    z = (z / (np.sqrt(np.square(z) @ p[:, None] / p.sum()) + 1e-300)).clip(-CLIPPED, CLIPPED)
    first, second = np.triu_indices(len(z)) if len(z) <= CROSSED else np.diag_indices(len(z))
    design, fits = np.vstack([np.ones(len(p)), z, z[first] * z[second]]), np.empty(payoffs.shape)
    ends = np.searchsorted(replicate, np.arange(replicate[-1] + 2))
    for own in map(slice, ends, ends[1:]):
        x, origin = design[:, own], payoffs[:, own][:, :1]
        moments = (x * p[own]) @ (payoffs[:, own] - origin).T
        fits[:, own] = origin + np.linalg.lstsq((x * p[own]) @ x.T, moments)[0].T @ x
    return fits
