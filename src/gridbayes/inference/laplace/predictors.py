"""A formula as a function of a few linear predictors on each row.

Arrays are [node, draw, row]. There are several nodes where each label's effects are drawn several
times, and otherwise one.
"""

from collections.abc import Hashable, Iterator, Sequence, Set
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.affine import NotAffine, Term, affine, structure_of
from gridbayes.formula.derivative import derivative
from gridbayes.formula.pieces import weighted_pieces
from gridbayes.formula.program import Program
from gridbayes.formula.row_sum import RowSum
from gridbayes.formula.tree import (
    Formula,
    Value,
    Variable,
    add,
    apply,
    by_row,
    log_indicator,
    names,
    substitute,
    summands,
    times,
)
from gridbayes.inference.laplace.columns import OnColumns, predictor, together
from gridbayes.inference.latent import Design, Layout, Point, on_rows
from gridbayes.numerics.batched import SumByLabel
from gridbayes.numerics.differences import REACH

TILE = 2**17  # numbers that fit the cache
FOR_BLAS = 32  # draws that repay the reading of a wide design matrix


class Draws(NamedTuple):
    scales: Point  # φ, each [draw]
    dense: Array  # [draw, P + 1], ending in a 1
    effects: Array  # [q, node, draw, G]

    def take(self, part: slice) -> "Draws":
        scales = {name: x[part] for name, x in self.scales.items()}
        return Draws(scales, self.dense[part], self.effects[:, :, part])


class Predictors:
    """Gives names to the largest parts of some formulas that are linear in x."""

    def __init__(self, latent: Set[str]) -> None:
        self._latent, self._seen = latent, dict[Hashable, Variable]()
        self.terms: list[list[Term]] = []

    def named(self, value: Value) -> Value:
        """The value, in variables that stand for predictors."""
        if not isinstance(value, Formula):
            return value
        if (key := structure_of(value)) in self._seen:
            return self._seen[key]
        if (terms := self._terms(value)) is not None:
            self.terms.append(terms)
            return self._seen.setdefault(key, predictor(len(self.terms) - 1))
        if len(pieces := summands(value)) == 1:
            return apply(value.op, *map(self.named, value.args))
        linear = [self._terms(piece) is not None for piece in pieces]
        others = (
            self.named(p) for p, is_linear in zip(pieces, linear, strict=True) if not is_linear
        )
        whole = add([piece for piece, is_linear in zip(pieces, linear, strict=True) if is_linear])
        return add([self.named(whole), *others])

    def _terms(self, value: Value) -> list[Term] | None:
        try:
            return affine(value, self._latent)
        except NotAffine:
            return None


class Part(NamedTuple):
    """Of a predictor: a fixed design matrix, times a formula in φ."""

    factor: Value
    program: Program
    dense: Array | None  # [P + 1, row]
    grouped: list[tuple[int, Array | None]]  # each plate that it uses, with its data unless all 1

    def scales(self, point: Point) -> tuple[Array | None, Array | None]:
        """The factor, as [draw, 1] for the coefficients if it can be, or else as [draw, row]."""
        scale = on_rows(self.program(point), self.factor) if names(self.factor) else None
        return (None, scale) if by_row(self.factor) else (scale, None)


class RowFunction:
    """A formula in predictors and columns of data."""

    def __init__(
        self, layout: Layout, terms: Sequence[list[Term]], formula: Value, rows: int
    ) -> None:
        self.terms, self.formula, self.rows, self.layout = terms, formula, rows, layout
        self.designs = [Design(layout, each, rows) for each in terms]
        self.labels = next((d.labels for d in self.designs if d.touches_effects), None)
        self.latent = [i for i, each in enumerate(terms) if any(term.leaf for term in each)]
        self._narrow = [  # whether all rows share the predictor
            not (design.touches_effects or any(by_row(v) for term in each for v in term))
            for design, each in zip(self.designs, terms, strict=True)
        ]
        self._parts: dict[Any, list[list[Part]]] = {}  # by precision

    def _parts_in(self, dtype: Any) -> list[list[Part]]:
        def parts(design: Design, columns: int | None) -> Iterator[Part]:
            for factor, (grouped, dense) in design.parts.values():
                plates = [
                    (k, None if (data == 1).all() else data[0].astype(dtype))
                    for k, data in enumerate(grouped)
                    if data.any()
                ]
                used = dense.any() or not plates
                matrix = dense[0, :, :columns].astype(dtype) if used else None
                yield Part(factor, Program(factor), matrix, plates)

        if dtype not in self._parts:
            pairs = zip(self.designs, self._narrow, strict=True)
            self._parts[dtype] = [list(parts(d, 1 if narrow else None)) for d, narrow in pairs]
        return self._parts[dtype]

    def predictor(self, i: int, draws: Draws, dtype: Any = np.float64) -> Array:
        """If all rows share it, its last axis is 1."""
        pieces, design = [], self.designs[i]
        for part in self._parts_in(dtype)[i]:
            early, late = part.scales(draws.scales)
            if part.dense is not None:
                used = slice(None) if i in self.latent else slice(-1, None)
                dense = _scaled(draws.dense[:, used], early).astype(dtype, copy=False)
                pieces.append(_scaled(dense @ part.dense[used], late)[None])
            for k, data in part.grouped:
                effects = _scaled(draws.effects[k], early).astype(dtype, copy=False)
                pieces.append(_scaled(_scaled(self._on_rows(effects, design), data), late))
        return _added(pieces)

    def predictors(self, draws: Draws, dtype: Any = np.float64) -> list[Array]:
        return [self.predictor(i, draws, dtype) for i in range(len(self.terms))]

    def _on_rows(self, effects: Array, design: Design) -> Array:
        return effects.take(design.labels, axis=2)

    def stacked(self, draws: Draws) -> Array:
        """[predictor, draw, row], with one node."""
        shape = len(draws.dense), self.rows
        return np.array([np.broadcast_to(x[0], shape) for x in self.predictors(draws)])

    @cached_property
    def of(self) -> OnColumns:
        """The formula, from its predictors."""
        return OnColumns(self.formula, np.float64)

    def __call__(self, draws: Draws) -> Array:
        x = self.of(self.predictors(draws))
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, (1, len(draws.dense), self.rows)))

    def linearised(self, draws: Draws) -> "RowFunction":
        """The sum of its predictors that comes closest to it, over the spread of some draws."""
        if isinstance(self.formula, Variable):
            return self
        drawn = self.stacked(draws)
        centres, steps, terms = np.median(drawn, axis=1), REACH * drawn.std(axis=1), []
        for i, own in enumerate(self.terms):
            probes = centres[:, None].repeat(2, axis=1)
            probes[i] += np.outer([1, -1], steps[i])
            high, low = self.of(list(probes))
            slope = np.nan_to_num((high - low) / (2 * steps[i]), posinf=0, neginf=0)
            terms += [term._replace(data=term.data * slope) for term in own]
        return RowFunction(self.layout, [terms], predictor(0), self.rows)


def _scaled(x: Array, scale: Array | None) -> Array:
    return x if scale is None else x * scale.astype(x.dtype, copy=False)


def _added(pieces: list[Array]) -> Array:
    total, *rest = sorted(pieces, key=np.size, reverse=True)
    for piece in rest:
        total += piece
    return total


class RowDensity(RowFunction):
    """A log density, whose rows are in the order of their labels and count `weights` times."""

    def __init__(
        self, layout: Layout, terms: Sequence[list[Term]], formula: Value, weights: Array
    ) -> None:
        super().__init__(layout, terms, formula, len(weights))
        constant, pieces = weighted_pieces(formula, weights)
        self.weights, self.pieces, shared = weights, [], list[Value]([float(constant.sum())])
        in_scales = {  # pieces in these alone are summed apart, over distinct rows
            predictor(i).name: add([term.data * term.factor for term in each])
            for i, each in enumerate(terms)
            if self._narrow[i] and i not in self.latent
        }
        for piece, own in pieces:
            if not piece.names <= in_scales.keys():
                self.pieces.append((piece, own))
            elif by_row(piece := substitute(piece, in_scales)):
                shared.append(RowSum.of(piece, own))
            else:
                shared.append(own.sum() * piece)
        self._of_scales = Program(add(shared))
        self._programs = {
            dtype: [(OnColumns(piece, dtype), own.astype(dtype)) for piece, own in self.pieces]
            for dtype in (np.float32, np.float64)
        }
        self._slopes: dict[tuple[Any, tuple[int, ...]], OnColumns] = {}
        self._moving = [i for i, each in enumerate(terms) if names(*(t.factor for t in each))]
        if self.labels is not None:
            self._by_label = SumByLabel(self.labels, layout.G, axis=-1)
            self._sizes = np.bincount(self.labels, minlength=layout.G)

    def _on_rows(self, effects: Array, design: Design) -> Array:
        return effects.repeat(self._sizes, axis=2)  # several times quicker than picking

    def _slopes_in(self, dtype: Any, wanted: tuple[int, ...]) -> OnColumns:
        """In some predictors. Within its wall, an indicator is level."""
        if (dtype, wanted) not in self._slopes:
            smooth = (pair for pair in self.pieces if pair[0].op is not log_indicator)
            total = add([own * piece if own.all() else times(own, piece) for piece, own in smooth])
            slopes = (derivative(total, predictor(i).name) for i in wanted)
            self._slopes[dtype, wanted] = OnColumns(together(*slopes), dtype)
        return self._slopes[dtype, wanted]

    def tiles(self, n: int, each: int = 1) -> list[slice]:
        """Of n draws that take so many numbers a row."""
        step = max(max(1, TILE // (self.rows * each)), min(self.layout.P // 4, FOR_BLAS))
        return [slice(i, i + step) for i in range(0, n, step)]

    def total(self, draws: Draws, dtype: Any, each: Array | None) -> Array:
        """[draw]: over the rows, but for those that can be added to `each[node, draw, G]`."""
        _, nodes, n, _ = draws.effects.shape
        by_label = each is not None and self.labels is not None
        total = np.zeros(n) + self._of_scales(draws.scales)
        for tile in self.tiles(n, nodes if by_label else 1):
            predictors, rows = self.predictors(draws.take(tile), dtype), []
            for program, weights in self._programs[dtype]:
                values = program(predictors)
                if by_label:
                    rows.append(values * weights)
                    continue
                sums = (
                    values @ weights if values.shape[-1] > 1 else values[..., 0] * weights.sum()
                )[0]
                if np.isnan(sums).any():  # 0 × ∞ on a row that does not count
                    sums = times(weights, values).sum(axis=-1)[0]
                total[tile] += sums
            if rows and each is not None:
                summed = _added(rows)
                if len(rows) > 2:
                    np.nan_to_num(summed, copy=False, nan=-np.inf)
                each[:, tile] += self._by_label(summed)
        return np.asarray(total)

    def add_gradient(
        self, total: Draws, draws: Draws, dtype: Any, nudged: Sequence[Point] = ()
    ) -> Array:
        """Of the log density in x, at draws with one node. Gives its rises [nudge, draw] to some
        nearby values of φ, to first order."""
        moving = self._moving if nudged else []
        wanted = tuple(sorted({*self.latent, *moving}))
        rises = np.zeros((len(nudged), len(draws.dense)))
        for tile in self.tiles(len(draws.dense)):
            here = draws.take(tile)
            found = self._slopes_in(dtype, wanted)(self.predictors(here, dtype))
            for i, slope in zip(wanted, found, strict=True):
                slopes = np.broadcast_to(slope, (1, len(here.dense), self.rows))[0]
                if i in self.latent:
                    self.add_transposed(total.take(tile), i, slopes.astype(dtype, copy=False))
                if i in moving:
                    summed = slopes.sum(axis=1, keepdims=True) if self._narrow[i] else slopes
                    before = self.predictor(i, here)
                    for rise, point in zip(rises, nudged, strict=True):
                        after = self.predictor(i, draws._replace(scales=point).take(tile))
                        rise[tile] += np.vecdot(summed, (after - before)[0])
        for rise, point in zip(rises, nudged, strict=True):
            rise += self._of_scales(point) - self._of_scales(draws.scales)
        return rises

    def add_transposed(self, total: Draws, i: int, slopes: Array) -> None:
        """The chain rule, from slopes [draw, row] in a predictor to those in x and in its 1."""
        for part in self._parts_in(slopes.dtype.type)[i]:
            early, late = part.scales(total.scales)
            own = _scaled(slopes, late)
            if part.dense is not None:
                whole = own if part.dense.shape[1] == self.rows else own.sum(axis=1, keepdims=True)
                total.dense[:] += _scaled(whole @ part.dense.T, early)
            for k, data in part.grouped:
                total.effects[k, 0] += _scaled(self._by_label(_scaled(own, data)), early)
