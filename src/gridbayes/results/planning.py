"""Reading a plan: a number of rows, or rows without their outcomes."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from gridbayes.analysis.evsi.plans import MAX_OBSERVATIONS, Batch, Plan
from gridbayes.analysis.prediction.rows import distinct, given, needs, new_rows, outcome_lines
from gridbayes.belief import Array
from gridbayes.data import Table, read
from gridbayes.errors import DataError, Error
from gridbayes.inference.fitted import Fitted
from gridbayes.language.syntax import Statement, listing, values_in
from gridbayes.model.problem import Problem
from gridbayes.model.statistics import counts_of


def planned(fitted: Fitted, plan: Any) -> Plan:
    problem = fitted.problem
    table, copies = (read({"": [0]}), _count(plan)) if isinstance(plan, Real) else (read(plan), 1)
    lines = _lines(problem, table)
    columns = list(dict.fromkeys(column for line in lines for column in needs(problem, line)))
    if columns and isinstance(plan, Real):
        raise DataError(
            f"A count alone cannot describe the new rows, because they need {listing(columns)}. "
            "Give planned rows with those columns."
        )
    batches = []
    for line in lines if len(table) else ():
        codes = [_codes(table, column) for column in given(problem, line, table)]
        first, kinds = distinct(len(table), codes)
        fitted, rows = new_rows(fitted, line, table.take(first))
        repeats = np.bincount(kinds, _repeats(problem, line, table)) * float(copies)
        batches.append(
            [Batch.of(part.distribution, repeats[part.rows]) for part in rows.by_member()]
        )
    result = Plan(fitted, batches)
    if result.observations > MAX_OBSERVATIONS:
        raise Error(f"The plan passes the limit of {MAX_OBSERVATIONS:,} observations. Plan fewer.")
    return result if result.observations == len(table) * copies else replace(result, unit="trial")


def _repeats(problem: Problem, line: Statement, table: Table) -> Array | None:
    """The counts of `repeated`, if the plan has their columns."""
    columns = problem.roles.columns(values_in(line.repeated)) if line.repeated else []
    if not (line.repeated and columns and all(map(table.find, columns))):
        return None
    return counts_of(problem.scope.over(table, new=True), line.repeated)


def _count(rows: Real) -> int:
    if not (0 <= float(rows) <= MAX_OBSERVATIONS and float(rows).is_integer()):
        raise Error(f"Give a whole number of rows, from 0 to the limit of {MAX_OBSERVATIONS:,}.")
    return int(float(rows))


def _lines(problem: Problem, table: Table) -> list[Statement]:
    """The outcomes that the plan would observe. A side study in the model is not repeated."""
    lines, roles = outcome_lines(problem), problem.roles
    in_file = [line for line in lines if line.target.name not in roles.inline]
    named = [line for line in lines if given(problem, line, table)]
    if named and not any(line in in_file for line in named):
        return named
    return [line for line in lines if line in in_file or line in named] or lines


def _codes(table: Table, column: str) -> Array:
    """A new label may be a word among numbered ones."""
    try:
        return table.numbers(column)
    except DataError:
        return table.labels(column)[1]
