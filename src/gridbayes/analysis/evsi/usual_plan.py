"""A plan for someone who gave none: as many rows again, like those seen."""

import numpy as np

from gridbayes.analysis.prediction.rows import needs
from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.belief import Array
from gridbayes.data import Table
from gridbayes.model.computed_columns import earlier
from gridbayes.model.problem import Observation, Problem

KINDS = 12  # of row, that stand for all the rows seen
MOST_GROUPS = 100


def rows_again(problem: Problem) -> Table | int:
    """The planned rows, or their number if they need no columns."""
    # A side study in the model's text is not repeated where there is a file.
    table = problem.roles.table if problem.roles.table in problem.tables else None
    seen = [rows for rows in problem.observations if table in (None, rows.table)]
    first = seen[0]
    columns = list(dict.fromkeys(c for rows in seen for c in needs(problem, rows.statement)))
    if not columns:
        return len(first.table)
    line = [rows for rows in seen if rows.statement is first.statement]
    crowded = any(len(rows.distribution.names) > 2 * MOST_GROUPS for rows in line)
    parts = [] if crowded else [part for rows in line for part in rows.by_member()]
    if len({rows.table for rows in seen}) > 1 or not 0 < len(parts) <= MOST_GROUPS:
        raise Refusal(Reason.DATA_TOO_VARIED)
    kinds = max(KINDS // len(parts), 2)
    table = first.table
    for lag in problem.roles.lags(use for rows in seen for use in rows.statement.inputs):
        table = table.beside(lag.name, earlier(first.table, lag)[0], lag.column)
    typical = np.concatenate([_typical(table, rows, columns, kinds) for rows in parts])
    return table.select(columns).take(typical)


def _typical(table: Table, rows: Observation, columns: list[str], kinds: int) -> Array:
    """Each row's stand-in: the middle one of its stretch, once they are sorted."""
    keys = [table.numbers(c)[rows.rows] for c in columns if table.is_numeric(c)]
    ordered, n = rows.rows[np.lexsort([rows.rows, *keys[::-1]])], len(rows.rows)
    kinds = min(kinds, n)
    return np.asarray(ordered[((np.arange(n) * kinds // n + 0.5) * n / kinds).astype(int)])
