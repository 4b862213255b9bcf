"""Linear algebra on very many very small matrices, and sums by label.

A small matrix's own axes come first, as in a[i, j, ...], so that each step is one long operation.
"""

from itertools import pairwise

import numpy as np

from gridbayes.belief import Array

SMALLEST_BLOCK = 16  # rows of a matrix, from which products of its blocks beat a loop over them
SLIM = 4  # rows, up to which their dot products beat a call of BLAS for each matrix
FEW = 8  # matrices, under which LAPACK on each beats a loop over their rows
MANY = 3000  # numbers of one label, from which a call of BLAS for each beats NumPy's `reduceat`


def cholesky(a: Array, floor: float = 0.0) -> Array:
    """The lower triangular factors. No pivot is taken to be under `floor`."""
    lower = np.zeros(a.shape)
    for j in range(len(a)):
        column = a[j:, j]
        for k in range(j):
            column = column - lower[j:, k] * lower[j, k]
        np.sqrt(np.maximum(column[0], floor), out=lower[j, j, ...])
        np.divide(column[1:], lower[j, j], out=lower[j + 1 :, j])
    return lower


def solve_lower(lower: Array, b: Array) -> Array:
    """x[i, ...] such that lower x = b."""
    if len(b) <= 1:
        return np.asarray((b[0] / lower[0, 0])[None]) if len(b) else b
    x = np.empty((len(b), *np.broadcast(b[0], lower[0, 0]).shape), np.result_type(b, lower))
    for i, left in enumerate(b):
        for k in range(i):
            left = left - lower[i, k] * x[k]
        np.divide(left, lower[i, i], out=x[i, ...])
    return x


def solve_transposed(lower: Array, b: Array) -> Array:
    """x[i, ...] such that lowerᵀ x = b."""
    return solve_lower(lower.swapaxes(0, 1)[::-1, ::-1], b[::-1])[::-1]


def log_determinant(lower: Array) -> Array:
    return np.asarray(np.log(np.einsum("ii...->i...", lower)).sum(axis=0))


def gram(a: Array) -> Array:
    """a aᵀ for each a[n, i, k]."""
    return np.asarray(np.vecdot(a[:, None], a[:, :, None]) if a.shape[1] <= SLIM else a @ a.mT)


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
    if len(a) < FEW and np.isfinite(pivots).all():  # an upper triangle is never pivoted
        return np.asarray(np.linalg.inv(a.mT).mT)
    rows = a * -pivots[..., None]
    np.einsum("nii->ni", inverse)[...] = pivots
    for i in np.flatnonzero(np.tril(a.any(axis=0), -1).any(axis=1)).tolist():
        inverse[:, i : i + 1, :i] = rows[:, i : i + 1, :i] @ inverse[:, :i, :i]
    return inverse


def log_sum(logs: Array, axis: int) -> Array:
    """log Σ exp, without overflow."""
    if logs.shape[axis] == 1:
        return logs.squeeze(axis)
    peak = np.maximum(logs.max(axis=axis, keepdims=True), -1e308)
    return np.asarray(np.log(np.exp(logs - peak).sum(axis=axis)) + peak.squeeze(axis))


def relative_exp(logs: Array, axis: int) -> tuple[Array, Array]:
    """The exponentials over the largest along an axis, and the log of that, with the axis kept.

    In single precision, which is three times quicker and ample for the terms of a quadrature.
    """
    peak = np.maximum(logs.max(axis=axis, keepdims=True), -1e308)
    parts = np.subtract(logs, peak, out=np.empty(logs.shape, np.float32))
    return np.exp(parts, out=parts), peak


def arcsinh(x: Array) -> Array:
    """With a tiny absolute error, and several times quicker than NumPy's on long arrays."""
    size = abs(x)
    root = np.sqrt(np.square(np.minimum(size, 1e9)) + 1)  # beyond that the 1 is lost in rounding
    return np.asarray(np.copysign(np.log(size + np.maximum(root, size)), x))


class SumByLabel:
    """Adds up the rows of each label, along one axis. A label with no rows gets 0."""

    def __init__(self, codes: Array, labels: int, axis: int) -> None:
        self._labels, self._axis, self._rows = labels, axis, len(codes)
        self._order = None if (np.diff(codes) >= 0).all() else np.argsort(codes, kind="stable")
        self._present, self._starts = np.unique(np.sort(codes), return_index=True)

    def __call__(self, x: Array) -> Array:
        axis = self._axis
        if x.shape[axis] < self._rows:  # it is the same on every row
            x = x.repeat(self._rows, axis)
        if self._order is not None:
            x = x.take(self._order, axis)
        if axis == -2 and len(self._starts) < min(self._rows, x.size / MANY):
            return self._one_by_one(x)
        if len(self._starts) < self._rows:
            x = np.add.reduceat(x, self._starts, axis)
        if len(self._starts) == self._labels:
            return x
        shape = list(x.shape)
        shape[axis] = self._labels
        sums = np.zeros(shape)
        np.moveaxis(sums, axis, 0)[self._present] = np.moveaxis(x, axis, 0)
        return sums

    def _one_by_one(self, x: Array) -> Array:
        sums, ones = np.zeros((*x.shape[:-2], self._labels, x.shape[-1])), np.ones(self._rows)
        ranges = pairwise([*self._starts.tolist(), self._rows])
        for label, (start, stop) in zip(self._present.tolist(), ranges, strict=True):
            np.matmul(ones[start:stop], x[..., start:stop, :], out=sums[..., label, :])
        return sums
