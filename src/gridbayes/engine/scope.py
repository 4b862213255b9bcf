"""Turning expressions into values, for some rows of data or for none."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gridbayes.belief import Array
from gridbayes.data import Table
from gridbayes.engine.roles import Roles, names_in
from gridbayes.errors import DataError, ModelError
from gridbayes.model.distribution import FAMILIES, Distribution
from gridbayes.model.formula import Formula, Value, Variable, names
from gridbayes.model.functions import CONSTANTS, FUNCTIONS, OPERATORS, STATISTICS
from gridbayes.model.syntax import (
    Call,
    Constant,
    Expression,
    Name,
    Statement,
    indexed,
    listing,
    suggest,
)

MAX_CHAIN = 300


class VariesByRow(ModelError):
    """One value was needed, and the expression has one for each row."""


@dataclass(frozen=True)
class Scope:
    roles: Roles
    table: Table | None = None
    rows: Array | slice = field(default_factory=lambda: slice(None))
    labels: Mapping[str, str] = field(default_factory=dict)  # what these rows share, by column
    new: bool = False  # the rows are planned, or to be predicted
    statistics: dict[int, tuple[Call, float]] = field(default_factory=dict)
    known: dict[str, Value] = field(default_factory=dict)

    def over(self, table: Table, uses: list[Name], new: bool = False) -> Iterator["Scope"]:
        """A scope for each set of the table's rows that pick the same group members."""
        reached = self.roles.reach(uses)
        columns = list(dict.fromkeys(filter(None, map(self.roles.group_column, reached))))
        whole = replace(self, table=table, rows=np.arange(len(table)), new=new, known={})
        if not columns:
            yield whole
            return
        labels, codes = zip(*map(table.labels, columns), strict=True)
        order = np.lexsort(codes[::-1])
        changes = np.flatnonzero(np.diff(np.stack(codes)[:, order]).any(axis=0)) + 1
        for rows in np.split(order, changes):
            shared = {
                c: k[code[rows[0]]] for c, k, code in zip(columns, labels, codes, strict=True)
            }
            yield replace(whole, rows=rows, labels=shared, known={})

    def within(self, labels: Mapping[str, str]) -> "Scope":
        if labels.items() <= self.labels.items():
            return self
        return replace(self, labels={**self.labels, **labels}, known={})

    def distribution(self, statement: Statement) -> Distribution:
        assert isinstance(statement.body, Call)
        family = FAMILIES[statement.body.function](*map(self.value, statement.body.args))
        cut = statement.truncated.args if statement.truncated else ()
        return Distribution(family, *map(self.value, cut))

    def value(self, expression: Expression, depth: int = 0) -> Value:
        if depth > MAX_CHAIN:
            raise expression.place.error(
                f"Definitions chain past the limit of {MAX_CHAIN} levels. Simplify them."
            )
        match expression:
            case Constant(value=float(number)):
                return number
            case Constant():
                raise expression.place.error(
                    'Text can only be compared with a column, as in `group == "A"`.'
                )
            case Name():
                return self._name(expression, depth)
            case Call(function="==" | "!=", args=(a, b)) if self._is_text(a) or self._is_text(b):
                return 1.0 * (self._same_text(a, b) == (expression.function == "=="))
            case Call(function=function) if function in STATISTICS:
                return self._statistic(expression)
        args = [self.value(arg, depth + 1) for arg in expression.args]
        result = (OPERATORS.get(expression.function) or FUNCTIONS[expression.function][0])(*args)
        if isinstance(result, float) and not np.isfinite(result) and np.isfinite(args).all():
            raise expression.place.error(f"This comes to {result}. Make it a finite number.")
        return result

    def member(self, name: str, depth: int = 0) -> Value:
        if name not in self.known:
            member = self.roles.members[name]
            self.known[name] = (
                Variable(name)
                if member.statement.kind == "~"
                else self.within(member.labels).value(member.statement.body, depth + 1)
            )
        return self.known[name]

    def _name(self, use: Name, depth: int) -> Value:
        roles = self.roles
        if use.index is None:
            if self._is_column(use.name):
                table, rows = self._rows_of(use, use.name)
                return self._single(use, table.numbers(use.name)[rows])
            return (
                self.member(use.name, depth) if use.name in roles.members else CONSTANTS[use.name]
            )
        column = roles.group_column(use)
        if column and column not in self.labels:
            raise self._varies(use, f"Name one label, as in `{self._siblings(use.name)[0]}`.")
        name = indexed(use.name, self.labels[column] if column else use.index)
        if name not in roles.members:
            siblings = self._siblings(use.name)
            raise use.place.error(
                f"There is no `{name}`: the group has {listing(siblings)}. Use one of those labels."
            )
        return self.member(name, depth)

    def _siblings(self, group: str) -> list[str]:
        return [name for name in self.roles.members if name.startswith(f"{group}[")]

    def _is_column(self, name: str) -> bool:
        member = self.roles.members.get(name)
        if member and self.new and isinstance(member.statement.body, Constant):
            return self.table is not None and name in self.table.names  # such as a larger `n`
        return self.roles.source(name) is not None

    def _rows_of(self, use: Name, column: str) -> tuple[Table, Array | slice]:
        if self.table is not None:
            if self.new and not self.table.find(column):
                raise DataError(
                    f"The new rows lack the column `{column}`, which is needed. Add it."
                )
            return self.table, self.rows
        table = self.roles.source(column)
        assert table is not None
        for group, label in self.labels.items():
            if self.roles.source(group) is table:
                return table, self.roles.rows_by_label(group)[label]
        return table, slice(None)

    def _single(self, use: Name, values: Array) -> Value:
        """Away from the rows, a column has a value only if it is the same all through."""
        if self.table is not None:
            return values
        if (values != values[0]).any():
            raise self._varies(use, f"Put a number, or `mean({use.place})`, in its place.")
        return values[0]

    @staticmethod
    def _varies(use: Name, remedy: str) -> VariesByRow:
        error = use.place.error(f"`{use.place}` varies by row, but one value is needed. {remedy}")
        return VariesByRow(str(error), error.line)

    def _is_text(self, expression: Expression) -> bool:
        if isinstance(expression, Name) and expression.index is None:
            table = self.roles.source(expression.name)
            return table is not None and not table.is_numeric(expression.name)
        return isinstance(expression, Constant) and isinstance(expression.value, str)

    def _same_text(self, a: Expression, b: Expression) -> Value:
        a, b = (b, a) if isinstance(a, Constant) else (a, b)
        labels = self._labels(a)
        if not isinstance(b, Constant):
            if isinstance(b, Name) and b.name not in self.roles.members:
                self.roles.check(b)
            return labels == self._labels(b)
        assert isinstance(a, Name)
        word = f"{b.value:.15g}" if isinstance(b.value, float) else str(b.value)
        seen = self.roles.rows_by_label(a.name)
        if word.casefold() not in map(str.casefold, seen):
            fix = suggest(word, seen, f"It has {listing(seen)}.")
            raise b.place.error(f"The column `{a.name}` never has this label. {fix}")
        return labels == word.casefold()

    def _labels(self, use: Expression) -> Value:
        if not (isinstance(use, Name) and use.index is None and self._is_column(use.name)):
            raise use.place.error("Only a column can be compared with text. Name a column here.")
        table, rows = self._rows_of(use, use.name)
        labels, codes = table.labels(use.name)
        return self._single(use, np.array([label.casefold() for label in labels])[codes[rows]])

    def _statistic(self, call: Call) -> float:
        if id(call) not in self.statistics:
            uses = names_in(call.args[0])
            scope = Scope(self.roles, table_of(self.roles, uses), statistics=self.statistics)
            values = scope.value(call.args[0])
            if isinstance(values, Formula) or scope.table is None:
                about = f", not on {listing(sorted(names(values)))}" if names(values) else ""
                raise call.place.error(f"`{call.function}` works on a column of the data{about}.")
            if np.size(values) < 2 and call.function == "sd":
                raise call.place.error("`sd` needs two rows or more. Put a number in its place.")
            self.statistics[id(call)] = call, float(STATISTICS[call.function](values))
        return self.statistics[id(call)][1]


def table_of(roles: Roles, uses: list[Name]) -> Table | None:
    """The one table whose rows these names run over."""
    tables = {
        id(t): (name, t) for name in roles.columns(uses) if (t := roles.source(name)) is not None
    }
    if len(tables) > 1:
        (a, first), (b, second), *_ = tables.values()
        raise uses[0].place.error(
            f"`{a}` ({len(first)} values) and `{b}` ({len(second)}) are used together but are not "
            "columns of one table. Put both in the data file, or make them lists of one length."
        )
    return next((table for _, table in tables.values()), None)
