"""Choosing the rows that a fit uses."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridbayes.data import Table, read
from gridbayes.engine.roles import Roles, names_in
from gridbayes.engine.scope import Scope
from gridbayes.errors import DataError
from gridbayes.model.expressions import parse_expression
from gridbayes.model.parser import Model


@dataclass(frozen=True)
class Selection:
    where: str | None = None
    drop_missing: bool = False
    sheet: str | None = None
    decimal: str | None = None

    def read(self, data: Any) -> Table:
        return read(data, sheet=self.sheet, decimal=self.decimal)

    def choose(self, table: Table, model: Model, also: Iterable[str] = ()) -> tuple[Table, int]:
        """The rows to use, and how many were dropped for missing values."""
        dropped = 0
        if self.where is not None and len(table):
            condition = parse_expression(self.where)
            roles, uses = Roles(Model("", ()), table), names_in(condition)
            for use in uses:
                roles.check(use)
            table, dropped = self._complete(table, roles.columns(uses))
            keep = np.broadcast_to(
                Scope(Roles(Model("", ()), table), table).value(condition), len(table)
            )
            if not np.isin(keep, (0, 1)).all():
                raise condition.place.error(
                    "A filter must be true or false on every row: `age >= 18`."
                )
            table = table.take(keep == 1)
        used = Roles(model, table).used_columns
        table.check_totals(used)
        table, incomplete = self._complete(table, [*used, *also])
        return table, dropped + incomplete

    def _complete(self, table: Table, columns: list[str]) -> tuple[Table, int]:
        if not self.drop_missing or not columns:
            return table, 0
        missing = np.any([table.missing(column) for column in columns], axis=0)
        return table.take(~missing), int(missing.sum())

    def refuse_empty(self, table: Table) -> None:
        if not len(table):
            cause = (
                f"No row is left after the filter `{self.where}`. Loosen it."
                if self.where
                else "Add some."
            )
            raise DataError(f"There are no rows to fit in {table.source}. {cause}")
