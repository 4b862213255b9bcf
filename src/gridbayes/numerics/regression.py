"""Weighted ridge regression, with the leave-one-out residuals that show how well it predicts.

The design is terms[term, point]. Responses are y[..., point], and all share one factorisation.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np

from gridbayes.belief import Array
from gridbayes.numerics.batched import lower_inverse
from gridbayes.numerics.threads import in_order

JITTER = 1e-12  # of a term's own square, so that terms which repeat each other can be solved for
LEAST_SLACK = 1e-4  # of 1 − leverage, which for a point that is fitted exactly is all rounding
TILE = 2**19  # numbers that are worth a thread's while
BAND = 96  # terms that are worth a product of their own


class Ridge:
    """Minimises Σ weight × residual² + Σ penalty × coefficient²."""

    def __init__(self, terms: Array, weights: Array, penalties: Array | float = 0.0) -> None:
        self.terms, self._weights = terms, weights
        gram = sum(self._by_tile(_gram))
        diagonal = np.einsum("ii->i", gram)
        diagonal += penalties + JITTER * diagonal + 1e-300
        unit = diagonal**-0.5  # high powers differ hugely in size
        # It makes the terms orthonormal. The inverse of `gram` itself would lose twice the digits.
        self._root = lower_inverse(np.linalg.cholesky(gram * unit * unit[:, None])[None])[0] * unit

    def coefficients(self, y: Array) -> Array:
        """[..., term]"""
        return self._solved(y * self._weights @ self.terms.T)

    def residuals(self, y: Array) -> Array:
        """[..., point]: each from the fit to all the other points."""
        fitted = self.coefficients(y.reshape(-1, y.shape[-1])) @ self.terms
        return np.asarray((y - fitted.reshape(y.shape)) * self._inflation)

    def calibration(self, totals: Array) -> Array:
        """[..., point]: weights on y that give its coefficients times totals[..., term]."""
        return np.asarray(self._solved(totals) @ self.terms * self._weights)

    def _solved(self, totals: Array) -> Array:
        return np.asarray(totals @ self._root.T @ self._root)

    @cached_property
    def _inflation(self) -> Array:
        leverage = np.concatenate(self._by_tile(self._leverage))
        return np.asarray(1 / np.maximum(1 - leverage, LEAST_SLACK))

    def _leverage(self, terms: Array, weights: Array) -> Array:
        """In bands of the root's rows, which skips most of its zeros."""
        ends = range(BAND, len(terms) + BAND, BAND)
        bands = (self._root[end - BAND : end, :end] @ terms[:end] for end in ends)
        return np.asarray(weights * sum(np.einsum("ki,ki->i", band, band) for band in bands))

    def _by_tile(self, f: Callable[[Array, Array], Array]) -> list[Array]:
        """f of the terms and the weights, on some of the points at a time."""
        count = -(-self.terms.size // TILE)
        cuts = np.linspace(0, len(self._weights), count + 1).astype(int).tolist()
        tiles = [(self.terms[:, i:j], self._weights[i:j]) for i, j in pairwise(cuts)]
        return list(in_order(lambda tile: f(*tile), tiles, parallel=True))


def _gram(terms: Array, weights: Array) -> Array:
    return np.asarray((rooted := terms * np.sqrt(weights)) @ rooted.T)
