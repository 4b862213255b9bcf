"""Weighted ridge regression, with the leave-one-out residuals that show how well it predicts.

The design is terms[term, point]. Responses are y[..., point], and all share one factorisation.
"""

from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.numerics.batched import lower_inverse

JITTER = 1e-12  # of a term's own square, so that terms which repeat each other can be solved for
LEAST_SLACK = 1e-4  # of 1 − leverage, which for a point that is fitted exactly is all rounding


class Ridge:
    """Minimises Σ weight × residual² + Σ penalty × coefficient²."""

    def __init__(self, terms: Array, weights: Array, penalties: Array | float = 0.0) -> None:
        gram = (rooted := terms * np.sqrt(weights)) @ rooted.T
        diagonal = np.einsum("ii->i", gram)
        diagonal += penalties + JITTER * diagonal + 1e-300
        unit = diagonal**-0.5  # high powers differ hugely in size
        self._root = lower_inverse(np.linalg.cholesky(gram * unit * unit[:, None])[None])[0] * unit
        # The terms made orthonormal. The inverse of `gram` itself would lose twice the digits.
        self.terms, self._weights, self._basis = terms, weights, self._root @ terms

    def coefficients(self, y: Array) -> Array:
        """[..., term]"""
        return np.asarray(y * self._weights @ self._basis.T @ self._root)

    def residuals(self, y: Array) -> Array:
        """[..., point]: each from the fit to all the other points."""
        fitted = (y * self._weights).reshape(-1, len(self._weights)) @ self._basis.T @ self._basis
        return np.asarray((y - fitted.reshape(*y.shape[:-1], -1)) * self._inflation)

    def calibration(self, totals: Array) -> Array:
        """[..., point]: weights on y that give its coefficients times totals[..., term]."""
        return np.asarray(totals @ self._root.T @ self._basis * self._weights)

    @cached_property
    def _inflation(self) -> Array:
        leverage = np.einsum("ki,ki->i", self._basis, self._basis) * self._weights
        return np.asarray(1 / np.maximum(1 - leverage, LEAST_SLACK))
