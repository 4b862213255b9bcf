"""Weighted ridge regression, with the leave-one-out residuals that show how well it predicts.

The design is terms[term, point]. Responses are y[..., point], and all share one factorisation.
"""

from functools import cached_property

import numpy as np

from gridbayes.belief import Array

JITTER = 1e-12  # of a term's own square, so that terms which repeat each other can be solved for
LEAST_SLACK = 1e-4  # of 1 − leverage, which for a point that is fitted exactly is all rounding


class Ridge:
    """Minimises Σ weight × residual² + Σ penalty × coefficient²."""

    def __init__(self, terms: Array, weights: Array, penalties: Array | float = 0.0) -> None:
        weighted = terms * weights
        gram = weighted @ terms.T
        diagonal = np.einsum("ii->i", gram)
        diagonal += penalties + JITTER * diagonal + 1e-300
        unit = diagonal**-0.5  # high powers differ hugely in size
        self.terms = terms
        # [term, point]: the linear map from a response to its coefficients
        self.solver = (np.linalg.inv(gram * unit * unit[:, None]) * unit * unit[:, None]) @ weighted

    def coefficients(self, y: Array) -> Array:
        """[..., term]"""
        return np.asarray(y @ self.solver.T)

    def residuals(self, y: Array) -> Array:
        """[..., point]: each from the fit to all the other points."""
        return np.asarray((y - self.coefficients(y) @ self.terms) * self._inflation)

    @cached_property
    def _inflation(self) -> Array:
        leverage = np.einsum("ki,ki->i", self.solver, self.terms)
        return np.asarray(1 / np.maximum(1 - leverage, LEAST_SLACK))
