"""The distributions of new rows, and expectations that vary by row."""

from dataclasses import dataclass, replace

import numpy as np

from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.belief import Array
from gridbayes.data import Table
from gridbayes.families.distribution import Distribution
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import bounds
from gridbayes.formula.row_sum import TILE
from gridbayes.formula.tree import Value, Variable, by_row, take_rows
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.sample import WIDE_TOLERANCE, WeightedSample
from gridbayes.language.syntax import Statement
from gridbayes.model.groups import distinct_rows
from gridbayes.model.parameter import Parameter
from gridbayes.model.problem import Observation, Problem
from gridbayes.model.validity import Probe, check_arguments
from gridbayes.numerics.threads import in_order

# Parameters that share a sample. Each adds a dimension, which the strict targets can ill afford.
BATCH, STRICT_BATCH = 256, 12
SLIGHT = 1e-12  # a point with less probability than this adds nothing to a prediction


def outcome_lines(problem: Problem) -> list[Statement]:
    """The lines that describe data: those observed or, with no data, those that could be."""
    if lines := problem.roles.observed or problem.roles.unobserved_outcomes:
        return lines
    raise Refusal(Reason.NO_OUTCOME)


def needs(problem: Problem, line: Statement) -> list[str]:
    """The columns that a row must have before its outcome has a distribution."""
    return problem.roles.new_columns(problem.roles.inputs(line, outcome=False))


def given(problem: Problem, line: Statement, table: Table) -> list[str]:
    """The table's columns that bear on the outcome. One may stand in for a number in the model."""
    reached = problem.roles.reach(problem.roles.inputs(line, outcome=False))
    numbers = (use.name for use in reached if use.name in table.names)
    return list(dict.fromkeys([*filter(table.find, needs(problem, line)), *numbers]))


def distinct(rows: int, columns: list[Array]) -> tuple[Array, Array]:
    """The first row of each kind, in the order of the rows, and each row's kind."""
    first, kinds = distinct_rows(columns or [np.zeros(rows)])
    return np.sort(first), np.argsort(np.argsort(first))[kinds]


def on_rows(of: Distribution, rows: Array | int) -> Distribution:
    return of.map(lambda value: take_rows(value, rows))


def new_rows(fitted: Fitted, line: Statement, table: Table) -> tuple[Fitted, Observation]:
    """The rows as observations whose outcomes are yet to come.

    The effect of a label that the data lack is a new draw from its group's prior, and so the fit
    comes back with each of those as one more future outcome.
    """
    problem = fitted.problem
    columns = needs(problem, line)
    if lacking := [column for column in columns if not table.find(column)]:
        raise Refusal(
            Reason.LACKING_COLUMNS, lacking=lacking, outcome=line.target.name, needed=columns
        )
    scope, rows = problem.scope.over(table, new=True), np.arange(len(table))
    of = scope.distribution(line)
    if unseen := {name: prior for name, prior in scope.unseen.items() if name not in fitted.future}:
        fitted = Fitted(_with_future(problem, line, unseen), fitted.approximations)
    whole = Observation(line, table, rows, tuple(columns), np.full(len(rows), np.nan), of)
    check_arguments(whole, Probe(fitted.problem))
    return fitted, whole


def batched(fitted: Fitted, whole: Observation) -> list[Observation]:
    """In parts with few parameters. Rows that use one and the same block share its samples."""
    batches: list[tuple[object, set[str], list[Array]]] = []
    for part in whole.by_member():
        used, blocks = part.distribution.names, fitted.involved(*part.distribution.values)
        block = blocks[0] if len(blocks) == 1 and used.isdisjoint(fitted.future) else None
        most = BATCH if block and block.tolerance >= WIDE_TOLERANCE else STRICT_BATCH
        if not (
            block and batches and batches[-1][0] is block and len(batches[-1][1] | used) <= most
        ):
            batches.append((block, set(), []))
        batches[-1][1].update(used)
        batches[-1][2].append(part.rows)
    return [whole.take(np.concatenate(rows)) for *_, rows in batches]


def _with_future(problem: Problem, line: Statement, more: dict[str, Distribution]) -> Problem:
    nodes, ranges = list(problem.future_nodes), dict(problem.ranges)
    for name, of in more.items():
        low, high = of.support()
        ranges[name] = bounds(low, ranges)[0], bounds(high, ranges)[1]
        nodes.append(Parameter(name, line, of, range=ranges[name]))
    return replace(problem, future_nodes=tuple(nodes))


@dataclass(frozen=True, eq=False)
class Points:
    """The points that have weight, as arrays [replicate, point]."""

    p: Array
    values: dict[str, Array]

    @classmethod
    def of(cls, sample: WeightedSample, names: frozenset[str]) -> "Points":
        p, *values = sample.flat(*map(Variable, sorted(names)))
        order = np.argsort(-abs(p), axis=1, kind="stable")[:, : (abs(p) > SLIGHT).sum(axis=1).max()]
        kept, *picked = (np.take_along_axis(x, order, axis=1) for x in (p, *values))
        # A replicate with fewer points is padded with its likeliest, where formulas are defined.
        picked = [np.where(kept != 0, x, x[:, :1]) for x in picked]
        kept /= kept.sum(axis=1, keepdims=True)
        return cls(kept, dict(zip(sorted(names), picked, strict=True)))

    def evaluate(self, value: Value) -> Array:
        """As an array that broadcasts against [row, replicate, point]."""
        x = evaluate(value, self.values)
        return x.reshape(-1, 1, 1) if by_row(value) and x.ndim == 1 else x

    def expect(self, value: Value, rows: int) -> Array:
        """[row, replicate]: the value's expectation on each row."""

        def chunk(part: slice) -> Array:
            x = self.evaluate(take_rows(value, part))
            x = np.broadcast_to(x, (len(x) if by_row(value) else 1, *self.p.shape))
            return np.asarray(np.einsum("ijk,jk->ij", x, self.p))

        if not by_row(value):
            return np.repeat(chunk(slice(None)), rows, axis=0)
        step = max(1, 2 * TILE // self.p.size)
        return np.concatenate(
            list(in_order(chunk, [slice(i, i + step) for i in range(0, rows, step)], True))
        )
