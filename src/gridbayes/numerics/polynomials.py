"""Polynomials in several variables. A term is a row of `powers[term, dimension]`."""

from functools import cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from gridbayes.belief import Array

MAX_DEGREE, RANKED = 12, 6000  # of the terms that are ranked, which is far more than are ever used
UNBOUNDED_COST = 1.25  # a power of a coefficient counts this much, since scales need higher ones


@cache
def total_degree(dimensions: int, degree: int) -> Array:
    """All the terms up to a degree, the lowest first."""
    terms = (
        c for k in range(degree + 1) for c in combinations_with_replacement(range(dimensions), k)
    )
    return np.array([[term.count(i) for i in range(dimensions)] for term in terms], int)


@cache
def ranked_terms(bounded: tuple[bool, ...]) -> Array:
    """Terms in the order in which they are worth having: all those of a quadratic first."""
    d = len(bounded)
    powers = total_degree(d, max(k for k in range(MAX_DEGREE + 1) if comb(d + k, d) <= RANKED))
    worth = powers @ np.where(bounded, 1, UNBOUNDED_COST) * (powers.sum(axis=1) > 2)
    return powers[np.argsort(worth, kind="stable")]


def roughness(powers: Array) -> Array:
    """Each term's ridge penalty under a Gaussian kernel of length 1, but none for a quadratic's."""
    factorials = np.cumprod(np.maximum(np.arange(MAX_DEGREE + 1), 1.0))
    return np.asarray(factorials[powers].prod(axis=1) * (powers.sum(axis=1) > 2))


def monomials(x: Array, powers: Array) -> Array:
    """[term, point] at x[dimension, point]. Whatever divides a term must be a term too."""
    values = np.empty((len(powers), x.shape[1]), x.dtype)
    values[0] = 1
    for terms, lower, variables in _recipe(powers.tobytes(), powers.shape[1]):
        values[terms] = values[lower] * x[variables]
    return values


@cache
def _recipe(powers: bytes, dimensions: int) -> list[Array]:
    """For the terms of each degree: their places, a divisor of each, and the variable left over."""
    terms = list(map(tuple, np.frombuffer(powers, int).reshape(-1, dimensions or 1).tolist()))
    position, steps = {term: k for k, term in enumerate(terms)}, dict[int, list[list[int]]]()
    for k, term in enumerate(terms[1:], 1):
        i = next(i for i, power in enumerate(term) if power)
        lower = position[(*term[:i], term[i] - 1, *term[i + 1 :])]
        steps.setdefault(sum(term), []).append([k, lower, i])
    return [np.array(steps[degree]).T for degree in sorted(steps)]
