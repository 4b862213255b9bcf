"""Linear algebra on very many very small matrices, and sums by label.

A small matrix's own axes come first, as in a[i, j, ...], so that each step is one long operation.
"""

import numpy as np

from gridbayes.belief import Array

SMALLEST_BLOCK = 16  # rows of a matrix, from which products of its blocks beat a loop over them


def cholesky(a: Array, floor: float = 0.0) -> Array:
    """The lower triangular factors. No pivot is taken to be under `floor`."""
    lower = np.zeros(a.shape)
    for j in range(len(a)):
        column = a[j:, j] - sum(lower[j:, k] * lower[j, k] for k in range(j))
        lower[j, j] = np.sqrt(np.maximum(column[0], floor))
        lower[j + 1 :, j] = column[1:] / lower[j, j]
    return lower


def solve_lower(lower: Array, b: Array) -> Array:
    """x[i, ...] such that lower x = b."""
    x: list[Array] = []
    for i in range(len(b)):
        x.append((b[i] - sum(lower[i, k] * x[k] for k in range(i)) if i else b[0]) / lower[i, i])
    return np.stack(x) if len(x) > 1 else x[0][None] if x else b


def solve_transposed(lower: Array, b: Array) -> Array:
    """x[i, ...] such that lowerᵀ x = b."""
    return solve_lower(lower.swapaxes(0, 1)[::-1, ::-1], b[::-1])[::-1]


def log_determinant(lower: Array) -> Array:
    return np.asarray(sum((np.log(lower[i, i]) for i in range(len(lower))), np.zeros(())))


def dense_cholesky(a: Array) -> Array:
    """Of larger matrices a[n, i, j], by LAPACK; NaN for any that is not positive definite."""
    try:
        return np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        if len(a) == 1:
            return np.full(a.shape, np.nan)
        return np.concatenate([dense_cholesky(half) for half in np.array_split(a, 2)])


def lower_inverse(a: Array) -> Array:
    """Of lower triangular a[n, i, j], by substitution; NumPy's inverse ignores the zeros."""
    inverse, pivots = np.zeros(a.shape), 1 / np.einsum("nii->ni", a)
    if (half := a.shape[1] // 2) >= SMALLEST_BLOCK:
        first = inverse[:, :half, :half] = lower_inverse(a[:, :half, :half])
        second = inverse[:, half:, half:] = lower_inverse(a[:, half:, half:])
        inverse[:, half:, :half] = -(second @ a[:, half:, :half] @ first)
        return inverse
    rows = a * -pivots[..., None]
    np.einsum("nii->ni", inverse)[...] = pivots
    for i in np.flatnonzero(np.tril(a.any(axis=0), -1).any(axis=1)).tolist():
        inverse[:, i : i + 1, :i] = rows[:, i : i + 1, :i] @ inverse[:, :i, :i]
    return inverse


def log_sum(logs: Array, axis: int) -> Array:
    """log Σ exp, without overflow."""
    peak = np.maximum(logs.max(axis=axis, keepdims=True), -1e308)
    return np.asarray(np.log(np.exp(logs - peak).sum(axis=axis)) + peak.squeeze(axis))


class SumByLabel:
    """Adds up the rows of each label, along one axis. A label with no rows gets 0."""

    def __init__(self, codes: Array, labels: int, axis: int) -> None:
        self._labels, self._axis = labels, axis
        self._order = None if (np.diff(codes) >= 0).all() else np.argsort(codes, kind="stable")
        self._present, self._starts = np.unique(np.sort(codes), return_index=True)

    def __call__(self, x: Array) -> Array:
        axis = self._axis
        if self._order is not None:
            x = x.take(self._order, axis)
        if len(self._starts) < x.shape[axis]:
            x = np.add.reduceat(x, self._starts, axis)
        if len(self._starts) == self._labels:
            return x
        shape = list(x.shape)
        shape[axis] = self._labels
        sums = np.zeros(shape)
        np.moveaxis(sums, axis, 0)[self._present] = np.moveaxis(x, axis, 0)
        return sums
