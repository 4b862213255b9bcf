"""Bounds that the data put on each label's effect, as `shifted(onset[g])` does on `onset`.

As the end of the effect's range, such a cliff in the density costs a quadrature no accuracy.
"""

from collections.abc import Sequence, Set

import numpy as np

from gridbayes.families.distribution import larger, smaller
from gridbayes.families.family import Pair
from gridbayes.families.transform import infinite
from gridbayes.formula.affine import NotAffine, affine
from gridbayes.formula.tree import Value, add, by_row, names
from gridbayes.model.locality import Positions
from gridbayes.model.parameter import Parameter


def limited(node: Parameter, support: Pair, slacks: Sequence[Value], inner: Set[str]) -> Pair:
    """The ends of a plate's prior, tightened by each slack that is a straight line in it.

    Other parameters may move that line, if they move it alike on every row.
    """
    (low, high), members = support, frozenset(node.members)
    for slack in (slack for slack in slacks if names(slack) & inner <= members):
        try:
            terms = affine(slack, members)
        except NotAffine:
            continue
        own = [(term.leaf, term.factor * term.data) for term in terms if term.leaf]
        others = [term.factor * term.data for term in terms if not term.leaf]
        moving = add([term for term in others if names(term)])
        if len(own) != 1 or names(slope := own[0][1]) or np.ptp(slope) or by_row(moving):
            continue
        offset, slope = add([term for term in others if not names(term)]), np.max(slope)
        least = np.full(len(members), np.inf)
        np.minimum.at(least, *np.broadcast_arrays(Positions([node]).of(own[0][0])[1], offset))
        # One transform serves all the labels, so one with no rows needs a bound from its prior.
        if np.isfinite(least).all() or not infinite(low if slope > 0 else high):
            root = (least + moving) / -slope
            low, high = (larger(low, root), high) if slope > 0 else (low, smaller(high, root))
    return low, high
