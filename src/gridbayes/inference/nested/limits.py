"""Bounds that the data alone put on each label's effect, as `shifted(onset[g])` does on `onset`.

As the end of the effect's range, such a cliff in the density costs a quadrature no accuracy.
"""

from collections.abc import Sequence

import numpy as np

from gridbayes.families.distribution import larger, smaller
from gridbayes.families.family import Pair
from gridbayes.families.transform import infinite
from gridbayes.formula.affine import NotAffine, affine
from gridbayes.formula.tree import Value, names
from gridbayes.model.locality import Positions
from gridbayes.model.parameter import Parameter


def limited(node: Parameter, support: Pair, slacks: Sequence[Value]) -> Pair:
    """The ends of a plate's prior, tightened by each slack that is a straight line in it alone."""
    (low, high), members = support, frozenset(node.members)
    for slack in (slack for slack in slacks if names(slack) <= members):
        try:
            terms = affine(slack, members)
        except NotAffine:
            continue
        own = [(term.leaf, term.data) for term in terms if term.leaf]
        if len(own) != 1 or np.ptp(slope := own[0][1]):
            continue
        offset, sign = sum(term.data for term in terms if not term.leaf), np.sign(np.max(slope))
        labels, room = np.broadcast_arrays(Positions([node]).of(own[0][0])[1], offset / abs(slope))
        least = np.full(len(members), np.inf)
        np.minimum.at(least, labels, room)
        # One transform serves all the labels, so one with no rows needs a bound from its prior.
        if np.isfinite(least).all() or not infinite(low if sign > 0 else high):
            low, high = (larger(low, -least), high) if sign > 0 else (low, smaller(high, least))
    return low, high
