"""Sums over rows that algebra cannot remove, in pieces that fit the processor's cache.

Memory stays at one tile a thread, however many points and rows there are. The pieces, and the order
in which they are added, depend on sizes alone, so the number of threads never changes a result.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import Program
from gridbayes.formula.properties import linear
from gridbayes.formula.tree import (
    Formula,
    Value,
    Variable,
    arrays,
    by_row,
    softplus,
    take_rows,
)
from gridbayes.numerics.threads import in_order

# Numbers that fit the cache. Rows of a power of two would share cache lines, and a matrix product
# would take three times as long.
TILE = 64_000
SWEEP = 2**18  # numbers in one call to NumPy; with fewer, threads queue for the interpreter's lock
TASK = 2**21  # numbers that are worth a thread's while
FOLD = 16  # factors multiplied together before one logarithm is taken
SAFE_LOG = 500  # a product whose log is past this came near to underflow, at −709
BUFFER = 128  # numbers in NumPy's own buffer, which when larger only slows long broadcasts

# glibc keeps freed memory only up to the size of the largest block that it has had back. Without
# this one, every sweep would get its pages from the system anew, at three times the cost.
np.empty(8 * SWEEP)


class RowSum:
    """The operation that adds a term over its rows or, without weights, finds its least value."""

    @classmethod
    def of(cls, term: Formula, weights: Array | None) -> Formula:
        if weights is not None:
            term, weights = _merge_equal_rows(term, weights)
        operation = cls(term, weights)
        return Formula(operation, tuple(operation._inputs))

    def __init__(self, term: Formula, weights: Array | None) -> None:
        self._inputs: list[Formula] = []
        self._columns: list[Array] = []
        self._weights = weights
        self._log_of_product = (
            term.op in (np.log, softplus) and weights is not None and (weights == weights[0]).all()
        )
        self._outer, self._combine = term.op, np.minimum if weights is None else np.add
        self._program = Program(self._split(term.args[0] if self._log_of_product else term))
        self.rows = len(self._columns[0])

    def _split(self, value: Value) -> Value:
        """Name the parts that are fixed across rows, and those that are fixed across points."""
        if not isinstance(value, Formula):
            return self._column(value) if by_row(value) else value
        if not value.by_row:
            self._inputs.append(value)
            return Variable(f"input {len(self._inputs) - 1}")
        form = linear(value)
        if form and sum(by_row(c) for key, c in form.items() if key is not None):
            design = np.column_stack(np.broadcast_arrays(*form.values()))
            factors = [1.0 if key is None else self._split(key) for key in form]
            return Formula(_matrix_product, (self._column(design), Formula(_stack, tuple(factors))))
        return Formula(value.op, tuple(map(self._split, value.args)))

    def _column(self, column: Array) -> Variable:
        self._columns.append(column)
        return Variable(f"column {len(self._columns) - 1}")

    def __call__(self, *inputs: Array) -> Array:
        shapes = {getattr(x, "shape", ()) for x in inputs}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        inputs = tuple(np.array(x, copy=None, ndmin=len(shape)) for x in inputs)
        if prod(shape) * self.rows <= SWEEP:
            return self._sweep(inputs, range(0, self.rows, self.rows))
        tasks = []
        for tile in _tiles(shape, TILE // min(4 * FOLD, self.rows)):
            step = max(1, SWEEP // np.broadcast_to(0, shape)[tile].size // FOLD) * FOLD
            span = step * (TASK // SWEEP)
            tasks += [
                (tile, range(i, min(i + span, self.rows), step)) for i in range(0, self.rows, span)
            ]

        def run(task: tuple[tuple[Any, ...], range]) -> Array:
            return self._sweep([x[_fitted(task[0], x.shape)] for x in inputs], task[1])

        result = np.full(shape, np.inf if self._weights is None else 0.0)
        partials = in_order(run, tasks, parallel=result.size * self.rows > TASK)
        for (tile, _), partial in zip(tasks, partials, strict=True):
            result[tile] = self._combine(result[tile], partial)
        return result

    def _sweep(self, inputs: Sequence[Array], starts: range) -> Array:
        """Over the pieces of the rows that begin at these starts."""
        values, axes = {f"input {i}": x for i, x in enumerate(inputs)}, [1] * inputs[0].ndim
        partials = []
        with np.errstate(all="ignore"):
            if max(x.size for x in inputs) >= BUFFER:
                np.setbufsize(BUFFER)
            for rows in (slice(start, start + starts.step) for start in starts):
                for i, column in enumerate(self._columns):
                    values[f"column {i}"] = column[rows].reshape(-1, *axes, *column.shape[1:])
                partials.append(self._reduce(self._program(values), rows))
            return np.asarray(reduce(self._combine, partials))

    def _reduce(self, tile: Array, rows: slice) -> Any:
        if self._weights is None:
            return tile.min(axis=0)
        if not self._log_of_product:
            return np.einsum("i,i...->...", self._weights[rows], tile)
        factors = tile
        if self._outer is softplus:
            factors = np.exp(tile)
            factors += 1
        whole = len(factors) - len(factors) % FOLD
        folded = factors[:whole].reshape(FOLD, whole // FOLD, *tile.shape[1:]).prod(axis=0)
        if whole < len(factors):
            folded = np.concatenate([folded, factors[whole:].prod(axis=0, keepdims=True)])
        logs = np.log(folded, out=folded)
        result = np.asarray(logs.sum(axis=0))
        if not (logs.min() > -SAFE_LOG and result.max() < np.inf):
            redo = ~(abs(logs) < SAFE_LOG).all(axis=0)
            result[redo] = self._outer(tile[:, redo]).sum(axis=0)
        return self._weights[0] * result


def _stack(*factors: Array) -> Array:
    stacked = np.empty((len(factors), *np.broadcast(*factors).shape))
    for i, factor in enumerate(factors):
        stacked[i] = factor
    return stacked


def _matrix_product(design: Array, factors: Array) -> Array:
    flat = design.reshape(len(design), -1) @ factors.reshape(len(factors), -1)
    return np.asarray(flat.reshape(len(design), *factors.shape[1:]))


def _tiles(shape: tuple[int, ...], limit: int) -> Iterator[tuple[Any, ...]]:
    """Slices that cover the shape, each with at most `limit` points."""
    steps = [max(1, limit // prod(shape[axis + 1 :])) for axis in range(len(shape))]
    cuts = ([slice(i, i + s) for i in range(0, n, s)] for n, s in zip(shape, steps, strict=True))
    return ((*slices, ...) for slices in product(*cuts))


def _fitted(tile: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The tile's slices for an array that is broadcast along some axes."""
    return tuple(part if n > 1 else slice(None) for part, n in zip(tile, shape, strict=False))


def _merge_equal_rows(term: Formula, weights: Array) -> tuple[Formula, Array]:
    columns = arrays(term)
    if any(len(np.unique(column)) > len(weights) / 2 for column in columns):
        return term, weights  # too few repeats to make up for unequal weights
    order = np.lexsort(columns)
    starts = np.flatnonzero(np.diff(np.stack(columns)[:, order], prepend=np.nan).any(axis=0))
    if len(starts) > len(weights) / 2:
        return term, weights
    return take_rows(term, order[starts]), np.add.reduceat(weights[order], starts)
