"""A sum of squares over a label's many rows, as the same sum over a few: those of its QR factor."""

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.pieces import weighted_pieces
from gridbayes.formula.properties import linear
from gridbayes.formula.tree import Value, add, by_row, names
from gridbayes.inference.nested.integrand import Factor


def condensed(factor: Factor, count: int) -> list[Factor]:
    """Factors with the same total for each of `count` labels and, if it can be, few rows."""
    labels, everyone = factor.labels, np.arange(count)
    constant, pieces = weighted_pieces(factor.term, factor.weights)
    found = [Factor(np.bincount(labels, constant, count), everyone, np.ones(count))]
    for piece, weights in pieces:
        if not by_row(piece):
            found.append(Factor(piece, everyone, np.bincount(labels, weights, count)))
            continue
        square, divisor = piece.args if piece.op is np.divide else (piece, 1.0)
        is_square = names(square) and square.op is np.square and not by_row(divisor)
        form = linear(square.args[0]) if is_square and (weights <= 0).all() else None
        if not form or len(labels) <= count * len(form):
            return [factor]
        r = _triangular([np.sqrt(-weights) * column for column in form.values()], labels, count)
        keys: list[Value] = [1.0 if key is None else key for key in form]
        rows = (add(list(map(np.multiply, r[i:, i], keys[i:]))) for i in range(len(keys)))
        found.append(Factor(add(list(map(np.square, rows))) / divisor, everyone, -np.ones(count)))
    return found


def _triangular(columns: list[Array], labels: Array, count: int) -> Array:
    """[column, row, label] of R, by the modified Gram-Schmidt process."""
    r = np.zeros((len(columns), len(columns), count))
    for i in range(len(columns)):
        r[i, i] = np.sqrt(np.bincount(labels, np.square(columns[i]), count))
        unit = columns[i] / np.where(r[i, i] > 0, r[i, i], 1)[labels]
        for j in range(i + 1, len(columns)):
            r[j, i] = np.bincount(labels, unit * columns[j], count)
            columns[j] = columns[j] - r[j, i][labels] * unit
    return r
