"""A log density as a weighted sum of pieces, each of which need be computed only once."""

from collections.abc import Hashable

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.affine import structure_of
from gridbayes.formula.tree import Formula, Value, names, softplus, times


def weighted_pieces(term: Value, weights: Array) -> tuple[Array, list[tuple[Formula, Array]]]:
    """weights × term on each row, as a constant plus formulas with weights of their own.

    A weight of 0 is to give 0, even where its piece is infinite.
    """
    constant, pieces = np.zeros(len(weights)), dict[Hashable, tuple[Formula, Array]]()

    def split(part: Value, factor: Array) -> None:
        if not isinstance(part, Formula):
            constant[:] += times(factor, part)
            return
        op, (first, *_), (*_, last) = part.op, part.args or [part], part.args or [part]
        if op in (np.add, np.subtract):
            split(first, factor)
            split(last, factor if op is np.add else -factor)
        elif op is np.negative:
            split(first, -factor)
        elif op in (np.multiply, times) and not names(first):
            split(last, factor * first)
        elif op is np.divide and not names(last):
            split(first, factor / last)
        elif op is softplus and first.op is np.negative:  # successes and failures share a softplus
            split(softplus(first.args[0]) - first.args[0], factor)
        else:
            known = pieces.get(key := structure_of(part))
            pieces[key] = part, known[1] + factor if known else factor

    split(term, weights)
    return constant, [(piece, factor) for piece, factor in pieces.values() if factor.any()]
