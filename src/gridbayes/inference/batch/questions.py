"""Figures of formulas whose every row uses one label of each of some sets of like blocks.

Each row is read from ever finer grids until it meets its targets, or a grid would cost more than
the usual solver. A row that never meets them is NaN.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.operations import rule_of
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import bounds, curvature, denominators, switches
from gridbayes.formula.tree import Formula, Value, Variable, names, parts, take_rows
from gridbayes.inference.batch.blocks import LikeBlocks
from gridbayes.inference.batch.grid import Grid
from gridbayes.inference.batch.marginals import FAR, GRIDS, Marginal
from gridbayes.inference.batch.modes import log_mass
from gridbayes.inference.nested.quadrature import MAX_EFFECTS
from gridbayes.inference.sample import MOMENT_TARGET
from gridbayes.inference.summary_table import FIGURES, SummaryTable
from gridbayes.numerics.special import gamma

READING = 40  # the cost of reading a node, in evaluations of a row's density
BUDGET = 2**22  # row evaluations for a block: about what the usual solver spends on an awkward one
AT_ONCE = 2**17  # nodes that are read in one step: few enough for the cache
UNDERFLOW = -700.0  # a log density past which a tail has ended
NEGLIGIBLE = np.log(MOMENT_TARGET / 100)  # of the variance, around each far point

# From each formula on its grid: figures [..., row], and errors over their targets [row].
Reader = Callable[[list["Chunk"]], tuple[Array, Array]]


class Question:
    """One formula, and the marginals that it needs."""

    def __init__(self, sets: Sequence[LikeBlocks], formula: Value, rows: int) -> None:
        self.formula, self.rows = formula, rows
        self.parts: list[tuple[Marginal, Array]] = []  # each with every row's label
        self.open = np.ones(rows, bool)  # whether a row may get an answer
        for each in sets:
            if not names(formula).isdisjoint(each.effects.members):
                self.formula, picks = each.effects.expand(self.formula, rows)
                self.parts.append((Marginal.of(each, names(self.formula)), picks))
                self.open &= (picks >= 0) & each.trusted[picks]
        self.dimensions = sum(len(marginal.used) for marginal, _ in self.parts)
        ranges = {k: x for part, _ in self.parts for k, x in part.like.block.ranges.items()}
        self.open &= 0 < self.dimensions <= MAX_EFFECTS and _is_smooth(formula, ranges)

    @property
    def is_open(self) -> bool:
        return bool(self.open.any())

    def work(self, level: int) -> Array:
        """For each row."""
        costs = (part.like.cost[picks] * part.points(level) for part, picks in self.parts)
        return np.asarray(sum(costs) + READING * len(GRIDS[level].z) ** self.dimensions)


def answer(
    questions: Sequence[Question], read: Reader, shape: tuple[int, ...], rows: Array
) -> Array:
    """The figures [..., row] of those rows that a mask picks."""
    found = np.full((*shape, len(rows)), np.nan)
    pending = rows & np.all([question.open for question in questions], axis=0)
    for level, grid in enumerate(GRIDS):
        if not pending.any():
            break
        due = np.flatnonzero(pending & (sum(each.work(level) for each in questions) <= BUDGET))
        step = max(1, AT_ONCE // len(grid.z) ** max(each.dimensions for each in questions))
        for some in (due[i : i + step] for i in range(0, len(due), step)):
            figures, excess = read([Chunk(question, some, level) for question in questions])
            done = excess <= 1
            found[..., some[done]], pending[some[done]] = figures[..., done], False
    return found


class Chunk:
    """A formula's values `x` on some rows' grids."""

    def __init__(self, question: Question, rows: Array, level: int) -> None:
        self.rows, self._formula = rows, take_rows(question.formula, rows)
        self._parts = [(part, picks[rows]) for part, picks in question.parts]
        p, doubt, self.log_evidence = np.ones(1), np.zeros(1), np.zeros(len(rows))
        for part, labels in self._parts:
            own = part.masses(level, labels)
            mass = own[0].reshape(-1, len(rows)).sum(axis=0)
            self.log_evidence += np.log(mass) + log_mass(part.like.modes.take(labels))
            axes = (..., *[None] * len(part.used), slice(None))
            mine, unsure = own / mass
            p, doubt = p[axes] * mine, doubt[axes] * mine + p[axes] * unsure
        self.grid = Grid(GRIDS[level], p, doubt)
        self.x = self._at(np.ix_(*[GRIDS[level].z] * question.dimensions))

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """Values and errors [mean or sd, row]."""
        values, errors = self.grid.moments(self.x)
        return values, np.where(self._vanishes(*values), errors, np.inf)

    def _vanishes(self, mean: Array, sd: Array) -> Array:
        """Whether the variance gains nothing from beyond the grid, as it would from a plateau."""
        moves = [np.arange(part.like.dimensions) < len(part.used) for part, _ in self._parts]
        axes = np.eye(sum(map(len, moves)))[np.concatenate(moves)]
        logs = np.concatenate([part.far[..., labels] for part, labels in self._parts])
        levels = logs + np.log1p(np.square((self._at(np.multiply.outer(axes, FAR)) - mean) / sd))
        levels += len(logs) * np.log(abs(FAR))[:, None]
        levels[(logs <= UNDERFLOW) | (abs(FAR) < self.grid.nodes.z[-1])[:, None]] = -np.inf
        sides = levels.reshape(2 * len(logs), -1, len(mean))
        falling = sides[:, -1] <= sides[:, -2] - 1
        return np.asarray(((sides < NEGLIGIBLE).all(axis=1) & falling).all(axis=0))

    def _at(self, z: Any) -> Array:
        """The formula, at points with these standard coordinates."""
        variables: dict[str, Array] = {}
        for part, labels in self._parts:
            variables |= part.free(z[len(variables) :], labels)
        return _on_rows(self._formula, variables)


def summaries(question: Question, rows: Array) -> tuple[SummaryTable, Array]:
    """The standard figures, and the log evidence [value or error, row]."""

    def read(chunks: list[Chunk]) -> tuple[Array, Array]:
        (chunk,) = chunks
        grid, both = chunk.grid, np.full((2, len(FIGURES) + 1, len(chunk.rows)), np.nan)
        both[:, :2] = (mean, sd), errors = chunk.moments
        both[:, -1] = chunk.log_evidence, grid.expected(1.0)[1]
        if (hopeful := np.vstack([errors / sd, both[1, -1]]).max(axis=0) <= MOMENT_TARGET).any():
            some = slice(None) if hopeful.all() else hopeful  # quantiles cost the most
            both[:, 2:-1, some] = grid.take(some).quantiles(
                chunk.x[..., some], mean[some], sd[some]
            )
        both[:, :-1, sd == 0] = 0  # as for `p[v] / p[A]`, where v is A
        both[0, [0, 2, 3, 4]] += np.where(sd == 0, mean, 0)
        return both, _table(both[:, :-1]).errors_over_targets

    found = answer([question], read, (2, len(FIGURES) + 1), rows)
    return _table(found[:, :-1]), found[:, -1]


def _table(both: Array) -> SummaryTable:
    return SummaryTable(both[0], both[1], np.full(both.shape[-1], 2))


def _is_smooth(formula: Value, ranges: dict[str, tuple[float, float]]) -> bool:
    """And has no infinite moment that a grid could miss."""
    if not names(formula) <= ranges.keys():
        return False
    if switches(formula) or any(rule_of(part.op).steps for part in parts(formula)):
        return False
    spans = (bounds(divisor, ranges) for divisor in denominators(formula))
    if any(low < 0 < high for low, high in spans):
        return False
    for part in () if np.isfinite(bounds(formula, ranges)).all() else parts(formula):
        is_fast = part.op in (np.exp, np.power, gamma) and names(part.args[-1])
        if is_fast and bounds(part, ranges)[1] == np.inf and not _is_tame(part, ranges):
            return False
    return True


def _is_tame(part: Formula, ranges: dict[str, tuple[float, float]]) -> bool:
    """Whether it grows no faster than the exponential of a coordinate of the grid."""
    exponent = part.args[-1]
    unbounded = all(np.isinf(ranges[name]).all() for name in exponent.names)
    return part.op is np.exp and unbounded and curvature(exponent) == 0


def _on_rows(formula: Value, variables: dict[str, Array]) -> Array:
    """The formula, where its data and the variables both have their rows on the last axis."""
    like, values = next(iter(variables.values())), dict(variables)

    def lowered(value: Value) -> Value:
        if isinstance(value, Formula):
            return Formula(value.op, tuple(map(lowered, value.args))) if value.by_row else value
        if not np.ndim(value):
            return value
        values[name := f"column {len(values)}"] = value
        return Variable(name)

    return np.asarray(
        evaluate(lowered(formula), values) + np.zeros((1,) * (like.ndim - 1) + like.shape[-1:])
    )
