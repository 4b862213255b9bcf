"""Choosing the rows that a fit uses."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridbayes.belief import Array
from gridbayes.data import Table, read
from gridbayes.errors import DataError
from gridbayes.formula.operations import CONSTANTS
from gridbayes.language.expressions import parse_expression
from gridbayes.language.structure import Model
from gridbayes.language.syntax import listing, names_in, suggest
from gridbayes.model.computed_columns import TableWithGaps
from gridbayes.model.name_checks import refuse_unknown_labels
from gridbayes.model.roles import Roles
from gridbayes.model.scope import Scope

NO_MODEL = Model("", ())  # a filter sees the columns, and nothing else


@dataclass(frozen=True)
class Selection:
    where: str | None = None
    drop_missing: bool = False
    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    dates: str | None = None
    keep_rows: bool = False

    def read(self, data: Any) -> Table:
        return read(
            data,
            sheet=self.sheet,
            decimal=self.decimal,
            encoding=self.encoding,
            dates=self.dates,
            keep_rows=self.keep_rows,
        )

    def choose(self, table: Table, model: Model, also: Iterable[str] = ()) -> tuple[Table, int]:
        """The rows to use, and how many were dropped for missing values.

        Labels are checked against the whole table, since part of it may rightly lack one.
        """
        roles = Roles(model, table)
        refuse_unknown_labels(roles, model.expressions)
        if self.where is not None:
            refuse_unknown_labels(Roles(NO_MODEL, table), [parse_expression(self.where)])
        return self.keep(table, roles, also)

    def keep(self, table: Table, roles: Roles, also: Iterable[str] = ()) -> tuple[Table, int]:
        """The rows that pass the filter and, if asked, are complete; and how many were not."""
        used = [*roles.used_columns, *also]
        passing, undecided = self._filter(table)
        chosen = table if passing.all() else table.take(passing)
        chosen.check_totals(used)
        complete = self._complete(chosen, [c for c in used if c not in roles.open_columns])
        if not (dropped := int(np.count_nonzero(undecided) + np.count_nonzero(~complete))):
            return chosen, 0
        times = np.cumsum(passing | undecided)[passing]
        return TableWithGaps(chosen, times, np.flatnonzero(complete)), dropped

    def refuse_empty(self, table: Table) -> None:
        if len(table):
            return
        if self.where:
            cause = f"None is left after the filter `{self.where}`. Loosen it."
        elif self.drop_missing:
            cause = "Add rows with no missing values."
        else:
            cause = "Add some, or give no data to see the prior."
        raise DataError(f"There are no rows to fit in {table.source}. {cause}")

    def _filter(self, table: Table) -> tuple[Array, Array]:
        """Which rows pass, and for which a missing value leaves that unknown."""
        if self.where is None or not len(table):
            return np.ones(len(table), bool), np.zeros(len(table), bool)
        condition, roles = parse_expression(self.where), Roles(NO_MODEL, table)
        columns = []
        for use in names_in(condition):
            if roles.lags([use]):
                raise use.place.error("`lag` counts the rows that pass, so it cannot filter them.")
            if use.index is None and table.find(column := roles.stored(use.name)):
                columns.append(column)
            elif use.index is not None or use.name not in CONSTANTS:
                usual = f'It has {listing(table.names)}. Put a label in quotes: `group == "A"`.'
                fix = suggest(roles.stored(use.name), table.names, usual)
                raise use.place.error(f"There is no column `{use.place}` in {table.source}. {fix}")
        passing = self._complete(table, columns)
        undecided, table = ~passing, table if passing.all() else table.take(passing)
        if len(table):
            keep = np.broadcast_to(
                Scope(Roles(NO_MODEL, table), table).value(condition), len(table)
            )
            if (odd := ~np.isin(keep, (0, 1))).any():
                raise condition.place.error(
                    f"This filter is neither true nor false in {table.describe(odd, *columns)}. "
                    "Write a condition, such as `age >= 18`."
                )
            passing[~undecided] = keep == 1
        return passing, undecided

    def _complete(self, table: Table, columns: list[str]) -> Array:
        complete = np.ones(len(table), bool)
        for column in columns if self.drop_missing else ():
            complete &= ~table.missing(column)
        return complete
