"""Polynomials in several variables. A term is a row of `powers[term, dimension]`.

Terms always come in graded lexicographic order: 1, x, y, x², xy, y², x³ and so on.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from gridbayes.belief import Array

MAX_DEGREE = 12  # beyond it, double precision can hardly tell the powers apart


@cache
def total_degree(dimensions: int, degree: int) -> Array:
    """All the terms up to a degree."""
    terms = (
        c for k in range(degree + 1) for c in combinations_with_replacement(range(dimensions), k)
    )
    return np.array([[term.count(i) for i in range(dimensions)] for term in terms], int)


def lowest_terms(dimensions: int, count: int) -> Array:
    """So many terms, or all of those up to `MAX_DEGREE`."""
    degrees = (k for k in range(MAX_DEGREE) if comb(dimensions + k, k) >= count)
    return total_degree(dimensions, next(degrees, MAX_DEGREE))[:count]


def roughness(powers: Array) -> Array:
    """Each term's ridge penalty under a Gaussian kernel of length 1, but none for a quadratic's."""
    factorials = np.cumprod(np.maximum(np.arange(MAX_DEGREE + 1), 1.0))
    return np.asarray(factorials[powers].prod(axis=1) * (powers.sum(axis=1) > 2))


def monomials(x: Array, powers: Array, further: Sequence[Array] | Array = ()) -> Array:
    """[term, point] at x[dimension, point]: the lowest terms, and then any `further` ones."""
    values = np.empty((len(powers) + len(further), x.shape[1]), x.dtype)
    values[0] = 1
    for variable, lower, terms in _products(len(x), len(powers)):
        np.multiply(x[variable], values[lower], out=values[terms])
    for row, term in enumerate(further, len(powers)):
        values[row] = term
    return values


@cache
def _products(dimensions: int, count: int) -> list[tuple[int, slice, slice]]:
    """A degree's terms are each variable times those of the last that have no earlier variable."""
    steps, starts, end, filled = [], [0] * dimensions, 1, 1
    while filled < count:
        for variable, start in enumerate(starts):
            starts[variable], size = filled, min(end - start, count - filled)
            steps.append((variable, slice(start, start + size), slice(filled, filled + size)))
            filled += size
        end = filled
    return steps
