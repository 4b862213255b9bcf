"""A latent Gaussian model: coefficients x that are jointly Normal given some other parameters θ.

Its log density is a quadratic form in [x, 1]. The effects of the largest grouping (q of them for
each of G labels) never share a row with another label's, so their part of the precision matrix is
block diagonal. They are eliminated first, which leaves a dense Schur complement on the P other
coefficients. Everything is computed for N values of θ at once.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.affine import Term, structure_of
from gridbayes.formula.program import Program
from gridbayes.formula.tree import Value, by_row, take_rows
from gridbayes.model.locality import Positions, largest_grouping
from gridbayes.model.parameter import Parameter
from gridbayes.numerics import batched

Point = Mapping[str, Array]  # θ by name, each of shape [N]

NUMBERS_AT_ONCE = 2**21  # in one piece of a design matrix
RESOLUTION = 1e-12  # a pivot under this share of its diagonal is mostly rounding error


class Layout:
    """Where each coefficient stands: among the effects by label, or in the dense part."""

    def __init__(self, nodes: Sequence[Parameter], predictors: Iterable[list[Term]]) -> None:
        """`predictors` holds, for each line, the terms of all its linear predictors."""
        self.grouped = largest_grouping(nodes, ([t.leaf for t in terms] for terms in predictors))
        # Large plates come first, and so are drawn last, given what they share.
        self.dense = sorted(
            (n for n in nodes if n not in self.grouped), key=lambda n: -len(n.members)
        )
        self._positions, ends = (
            Positions(nodes),
            np.cumsum([0, *(len(n.members) for n in self.dense)]),
        )
        self._starts = dict(zip(self.dense, ends.tolist(), strict=False))
        self.q, self.P = len(self.grouped), int(ends[-1])
        self.G = len(self.grouped[0].members) if self.grouped else 0

    def place(self, leaf: Value) -> tuple[int | None, Value]:
        """For an effect, its plate's number and each row's label. Otherwise None and the index."""
        if leaf is None:
            return None, self.P
        node, position = self._positions.of(leaf)
        if node in self._starts:
            return None, self._starts[node] + position
        return self.grouped.index(node), position

    @property
    def cost(self) -> int:
        """Of solving at one θ, in evaluations of a row's log likelihood."""
        effects, side = self.q * self.G, self.P + 1
        return 20 + effects * (2 + side // 3 + side**2 // 150) + side**2 // 3 + side**3 // 300


class Matrix(NamedTuple):
    """A design matrix. N may be 1, where it is the same at every θ."""

    grouped: Array  # [q, N, row], for the row's own label
    dense: Array  # [N, P + 1, row]; the last entry is the offset


class Design:
    """A linear predictor on some rows, as a sum of fixed matrices times formulas in θ."""

    def __init__(self, layout: Layout, terms: Sequence[Term], rows: int) -> None:
        self.rows, self.labels = rows, np.zeros(rows, int)
        self.parts: dict[Hashable, tuple[Value, Matrix]] = {}
        self.touches_effects, every_row = False, np.arange(rows)
        for leaf, factor, data in terms or [Term(None, 1.0, 0.0)]:
            if (key := structure_of(factor)) not in self.parts:
                empty = Matrix(np.zeros((layout.q, 1, rows)), np.zeros((1, layout.P + 1, rows)))
                self.parts[key] = factor, empty
            matrix, (plate, index) = self.parts[key][1], layout.place(leaf)
            if plate is None:
                matrix.dense[0, index, every_row if np.ndim(index) else slice(None)] += data
                continue
            if self.touches_effects and (self.labels != index).any():
                raise SeveralLabels
            matrix.grouped[plate] += data
            self.labels[:], self.touches_effects = index, True

    @cached_property
    def _factors(self) -> list[Program]:
        return [Program(factor) for factor, _ in self.parts.values()]

    def at(self, point: Point) -> Matrix:
        grouped = dense = np.zeros(())
        for program, (factor, matrix) in zip(self._factors, self.parts.values(), strict=True):
            scale = on_rows(program(point), factor)
            grouped, dense = grouped + scale * matrix.grouped, dense + scale[:, None] * matrix.dense
        return Matrix(grouped, dense)


class SeveralLabels(Exception):
    """A predictor's row uses the effects of more than one label."""


def on_rows(result: Value, formula: Value) -> Array:
    """A formula's result at N points, as [N, row] or something that broadcasts against that."""
    if by_row(formula):
        return np.asarray(result).reshape(len(result), -1).T
    return np.reshape(result, (-1, 1))


class Precision(NamedTuple):
    """A quadratic form in [x, 1]."""

    within: Array  # [q, q, N, G]
    between: Array  # [q, N, P + 1, G]
    dense: Array  # [N, P + 1, P + 1]


class QuadraticForm:
    """A sum over rows of products of predictors, with as much as possible added up beforehand."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._fixed: dict[Hashable, tuple[Value, Precision]] = {}
        self._moving: list[tuple[Design, Design | None, Value, Program, batched.SumByLabel]] = []
        self.cost = layout.cost

    @property
    def pieces(self) -> int:
        """The fixed matrices, each of which is scaled by a formula in θ."""
        return len(self._fixed)

    def add(self, a: list[Term], b: list[Term] | None, weight: Term, rows: int) -> None:
        """Σ weight × a², if b is a. Otherwise twice Σ weight × a × b, where None stands for 1."""
        layout = self.layout
        step = max(64, NUMBERS_AT_ONCE // (layout.P + 1))
        for part in (slice(i, min(i + step, rows)) for i in range(0, rows, step)):
            size = part.stop - part.start
            left = Design(layout, _on(a, part, rows), size)
            right = left if b is a else b and Design(layout, _on(b, part, rows), size)
            labels = right.labels if right and right.touches_effects else left.labels
            total = batched.SumByLabel(labels, max(layout.G, 1), axis=-1)
            _, scale, data = _on([weight], part, rows)[0]
            if by_row(scale) or any(by_row(term.factor) for term in a + (b or [])):
                self._moving.append(
                    (left, right or None, data * scale, Program(data * scale), total)
                )
                self.cost += size * (
                    1 + (layout.P + layout.q) ** 2 // 50 + layout.P * (1 + layout.q) // 2
                )
                continue
            others = list(right.parts.values()) if right else [(1.0, None)]
            for i, (f, first) in enumerate(left.parts.values()):
                for g, second in others[i:] if right is left else others:
                    key = frozenset([structure_of(f), structure_of(g)]), structure_of(scale)
                    piece = self._product(first, second, np.reshape(data, (1, -1)), total)
                    if key in self._fixed:
                        piece = Precision(*map(np.add, piece, self._fixed[key][1]))
                    self._fixed[key] = f * g * scale, piece

    def _product(
        self, a: Matrix, b: Matrix | None, weight: Array, total: batched.SumByLabel
    ) -> Precision:
        """The symmetric form of a × a, or of a × b + b × a."""
        grouped, dense, labels = a.grouped * weight, a.dense * weight[:, None], self.layout.G
        if b is None:
            n, side = dense.shape[:2]
            form = Precision(
                np.zeros((len(grouped), len(grouped), n, labels)),
                np.zeros((len(grouped), n, side, labels)),
                np.zeros((n, side, side)),
            )
            form.between[:, :, -1], form.dense[:, -1] = (
                total(grouped)[..., :labels],
                dense.sum(axis=2),
            )
            return form._replace(dense=form.dense + form.dense.mT)
        within, between, square = (
            grouped[:, None] * b.grouped,
            grouped[:, :, None] * b.dense,
            dense @ b.dense.mT,
        )
        if b is not a:
            within, square = within + within.swapaxes(0, 1), square + square.mT
            between = between + b.grouped[:, :, None] * dense
        return Precision(total(within)[..., :labels], total(between)[..., :labels], square)

    @cached_property
    def _stacked(self) -> tuple[list[Program], Precision]:
        """The fixed pieces along the axis of N, flattened for one matrix product."""
        scales, pieces = zip(*self._fixed.values(), strict=True)
        within, between, dense = zip(*pieces, strict=True)
        q, size = self.layout.q, (self.layout.P + 1) * self.layout.G
        return list(map(Program, scales)), Precision(
            np.concatenate(within, axis=2),
            np.concatenate(between, axis=1).reshape(q, len(scales), size),
            np.concatenate(dense).reshape(len(scales), -1),
        )

    def at(self, point: Point, n: int) -> Precision:
        q, side, labels = self.layout.q, self.layout.P + 1, self.layout.G
        if self._fixed:
            programs, pieces = self._stacked
            scales = np.empty((n, len(programs)))
            for i, program in enumerate(programs):
                scales[:, i] = program(point)
            total = Precision(
                scales @ pieces.within,
                (scales @ pieces.between).reshape(q, n, side, labels),
                (scales @ pieces.dense).reshape(n, side, side),
            )
        else:
            shapes = (q, q, n, labels), (q, n, side, labels), (n, side, side)
            total = Precision(*map(np.zeros, shapes))
        for left, right, formula, weight, by_label in self._moving:
            first = left.at(point)
            second = first if right is left else right.at(point) if right else None
            piece = self._product(first, second, on_rows(weight(point), formula), by_label)
            for whole, part in zip(total, piece, strict=True):
                whole += part
        return total


def _on(terms: list[Term], part: slice, rows: int) -> list[Term]:
    if part.stop - part.start == rows:
        return terms
    return [Term(*(take_rows(value, part) for value in term)) for term in terms]


class Loadings(NamedTuple):
    """A predictor's rows as mean + dense · z + grouped · (its own label's z), z standard normal."""

    mean: Array  # [N, row]
    dense: Array  # [N, P, row]
    grouped: Array  # [q, N, row]

    @property
    def sd(self) -> Array:
        return np.asarray(
            np.sqrt(
                np.einsum("npr,npr->nr", self.dense, self.dense)
                + np.square(self.grouped).sum(axis=0)
            )
        )


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The coefficients given θ, whose density is exp(−form / 2)."""

    within: Array  # [q, q, N, G]: Cholesky factors of each label's precision
    between: Array  # [q, N, P + 1, G]: the off-diagonal block, divided by those
    dense: Array  # [N, P + 1, P + 1]: the Cholesky factor of the Schur complement
    log_mass: Array  # [N]: the log of the density's integral; −∞ where rounding has swamped it

    @classmethod
    def of(cls, form: Precision) -> "Gaussian":
        within = batched.cholesky(form.within)
        between = batched.solve_lower(within[:, :, :, None], form.between)
        diagonal, schur = form.dense.diagonal(0, 1, 2), form.dense.copy()
        for part in between:
            schur -= batched.gram(part)
        # The corner is raised so that it cannot stop the factorisation; it is not read from it.
        corner = schur[:, -1, -1].copy()
        schur[:, -1, -1] = 1e300
        np.einsum("nii->ni", schur)[...] += RESOLUTION / 1000 * diagonal
        if not np.isfinite(schur).all():
            broken = ~np.isfinite(schur).all(axis=(1, 2))
            schur[broken], corner[broken] = np.eye(schur.shape[1]), np.nan
        dense = batched.dense_cholesky(schur)
        pivots, solved = dense.diagonal(0, 1, 2)[:, :-1], dense[:, -1, :-1]
        residual = corner - np.vecdot(solved, solved)
        log_mass = -0.5 * residual - np.einsum("ni->n", np.log(pivots))
        log_mass -= np.einsum("ngi->n", np.log(within.diagonal()))
        log_mass += (pivots.shape[1] + len(between) * between.shape[-1]) * np.log(2 * np.pi) / 2
        sound = (np.square(pivots) > RESOLUTION * diagonal[:, :-1]).all(axis=1)
        sound &= RESOLUTION / 10 * abs(diagonal[:, -1]) < 1 + abs(residual)
        return cls(within, between, dense, np.where(sound & (log_mass < np.inf), log_mass, -np.inf))

    @property
    def root_precisions(self) -> tuple[Array, Array]:
        """[N, P] and [q, N, G]: of each coefficient, given those that are drawn before it."""
        return np.einsum("nii->ni", self.dense)[:, :-1], np.einsum("iing->ing", self.within)

    @property
    def log_determinant(self) -> Array:
        """[N]: half that of the precision; infinite where the mass is unknown."""
        dense, within = map(np.log, self.root_precisions)
        total = dense.sum(axis=1) + within.sum(axis=(0, 2))
        return np.where(np.isfinite(self.log_mass), total, np.inf)

    @property
    def _inverse(self) -> Array:
        """[N, P, P]: of the dense factor. In Python 3.11 threads queue for a `cached_property`."""
        if "inverse" not in (kept := vars(self)):
            kept["inverse"] = batched.lower_inverse(self.dense[:, :-1, :-1])
        return np.asarray(kept["inverse"])

    def dense_part(self, z: Array) -> Array:
        """[N, P + 1, draw]: the dense coefficients and a 1, from standard normal z[N, P, draw]."""
        x = self._inverse.mT @ (z - self.dense[:, -1, :-1, None])
        return np.concatenate([x, np.ones((len(x), 1, x.shape[2]))], axis=1)

    def effects(self, dense: Array, z: Array) -> Array:
        """[q, N, G, draw]: given the dense part, from standard normal z of that shape."""
        return batched.solve_transposed(self.within[..., None], z - self.between.mT @ dense)

    def solve(self, dense: Array, effects: Array) -> tuple[Array, Array]:
        """The covariance times vectors, whose parts are [N, P, draw] and [q, N, G, draw]."""
        between = self.between[:, :, :-1]
        effects = batched.solve_lower(self.within[..., None], effects)
        dense = self._inverse.mT @ (self._inverse @ (dense - (between @ effects).sum(axis=0)))
        return dense, batched.solve_transposed(self.within[..., None], effects - between.mT @ dense)

    def loadings(self, matrix: Matrix, labels: Array | None) -> Loadings:
        dense, grouped = matrix.dense, matrix.grouped[:0]
        if labels is not None:
            grouped = batched.solve_lower(self.within[..., labels], matrix.grouped)
            for loading, between in zip(grouped, self.between, strict=True):
                dense = dense - loading[:, None] * between.take(labels, axis=-1)
        used = np.flatnonzero(dense[:, :-1].any(axis=(0, 2)))
        span = slice(used[0], used[-1] + 1) if len(used) else slice(0)  # one plate's, say
        whitened = self._inverse[:, :, span] @ dense[:, span]
        mean = dense[:, -1] - (self.dense[:, -1:, :-1] @ whitened)[:, 0]
        return Loadings(mean, whitened, grouped)
