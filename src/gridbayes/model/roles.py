"""Which names are data, which are parameters, and which are derived from those."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.data import Table
from gridbayes.language.structure import Model
from gridbayes.language.syntax import (
    Computed,
    Key,
    Name,
    Place,
    Statement,
    listing,
    values_in,
)
from gridbayes.model import computed_columns, name_checks
from gridbayes.model.definitions import Definition, by_member, of_line
from gridbayes.model.groups import Grouping, Labels
from gridbayes.model.inline import Inline, inline_data, tables_by_length

ROW = "row"  # numbers the fitted rows, unless the model or the data have that name


class Roles:
    """A model read against its data. `inline` replaces data that stand in the model's text."""

    def __init__(self, model: Model, table: Table | None, inline: Inline | None = None) -> None:
        self.model, self.table = model, table
        self.headers = () if table is None else table.names
        self.inline = {**inline_data(model), **(inline or {})}
        self._inline_tables = tables_by_length(self.inline)
        self._found: dict[str, str | None] = {}
        self._pickers: dict[tuple[str, tuple[Key, ...]], tuple[str | None, ...]] = {}
        self._groupings: dict[tuple[str, ...], Grouping] = {}
        self.observed = [s for s in model.statements if s.kind == "~" and self._is_observed(s)]
        self.outcomes = {s.target.name for s in self.observed}
        self._defining = [s for s in model.statements if self._defines(s)]
        self._defined = {s.target.name for s in self._defining}
        for statement in model.statements:
            name_checks.refuse_clash(self, statement)
        for statement in model.statements:
            for use in self._needed(statement):
                self.check(use)

    def check(self, use: Name) -> None:
        """Refuse a name that nothing defines."""
        name_checks.refuse_undefined(self, use)

    def refuse_slips(self) -> None:
        """Refuse a model that would hand back its prior as if that were an answer."""
        name_checks.refuse_unobserved(self)

    def source(self, name: str) -> Table | None:
        """The table that has this name as a column."""
        if name in self.inline:
            return self._inline_tables[len(self.inline[name])]
        if self.counts_rows(name):
            return self._observed_table
        if computed := self.computed(name):
            return self.source(computed.column)
        return None if name in self._defined or not self._header(name) else self.table

    def computed(self, name: str) -> Computed | None:
        """How a name such as `lag(y)` comes from another column, unless it is one itself."""
        if not name.endswith(")") or name in self.model.definitions or self._header(name):
            return None
        return found if (found := Computed.of(name)).column != name else None

    def stored(self, name: str) -> str:
        """The column that a computed one comes from; any other name is its own."""
        return (self.computed(name) or Computed(name)).column

    def lags(self, uses: Iterable[Name]) -> list[Computed]:
        """The lagged columns that these names depend on."""
        names = dict.fromkeys(name for use in self.reach(uses) for name in self.data_names(use))
        lagged = (found for found in map(self.computed, names) if found and found.lag)
        return list(dict.fromkeys(found._replace(part=None) for found in lagged))

    def new_columns(self, uses: list[Name]) -> list[str]:
        """The columns that new rows need for these names. A lag is a column of its own there."""
        names = dict.fromkeys(name for use in self.reach(uses) for name in self.data_names(use))
        data = (n for n in names if self.source(n) is not None and not self.counts_rows(n))
        computed = (self.computed(name) or Computed(name) for name in data)
        return list(dict.fromkeys(column._replace(part=None).name for column in computed))

    def has_lags(self, table: Table, uses: Iterable[Name]) -> Array:
        """Whether each fitted row has all the earlier values that these names need."""
        found = np.ones(len(table), bool)
        for lag in self.lags(uses):
            found &= computed_columns.earlier(table, lag)[1]
        return found

    def counts_rows(self, name: str) -> bool:
        """Whether this is the built-in `row`."""
        return name == ROW and name not in self.model.definitions and not self._header(name)

    @cached_property
    def _observed_table(self) -> Table | None:
        """The data file or else the longest data in the model."""
        return (
            self.table
            if self.table is not None
            else max(self._inline_tables.values(), key=len, default=None)
        )

    @cached_property
    def members(self) -> dict[str, Definition]:
        """The line that defines each parameter and each derived name."""
        return by_member(self.definitions)

    @cached_property
    def definitions(self) -> list[Definition]:
        return [of_line(self, statement) for statement in self._defining]

    def line(self, statement: Statement) -> Definition:
        return next(d for d in self.definitions if d.statement is statement)

    @cached_property
    def actions(self) -> dict[str, Definition]:
        return by_member(of_line(self, s) for s in self.model.statements if s.kind == "action")

    @cached_property
    def unobserved_outcomes(self) -> list[Statement]:
        """The `~` lines that would be outcomes if they had data: nothing else uses them."""
        return [s for s in self._defining if s.kind == "~" and self._can_only_be_outcome(s)]

    def inputs(self, statement: Statement, outcome: bool = True) -> list[Name]:
        """What a row of an observed line needs: all of it, or just what predicts the outcome."""
        if not outcome:
            return statement.inputs
        return [statement.target, *statement.inputs, *_recording(statement)]

    def reach(self, uses: Iterable[Name]) -> list[Name]:
        return self.model.reach(uses)

    def columns(self, uses: Iterable[Name]) -> list[str]:
        """The columns whose rows these names depend on."""
        data = (name for use in self.reach(uses) for name in self.data_names(use))
        names = dict.fromkeys(map(self.stored, data))
        return [n for n in names if self.source(n) is not None and not self.counts_rows(n)]

    @cached_property
    def used_columns(self) -> list[str]:
        """Every column of the data file that the model names."""
        statements = self.model.statements
        uses = [*(use for s in statements for use in s.uses), *(s.target for s in self.observed)]
        names = [name for use in uses for name in self.data_names(use)]
        names += (column for line in statements for column in self.declared_columns(line))
        stored = dict.fromkeys(map(self.stored, names))
        in_file = (name for name in stored if self.source(name) is self.table is not None)
        return [name for name in in_file if not self.counts_rows(name)]

    @cached_property
    def open_columns(self) -> list[str]:
        """Those that serve only as the bound of `upto`, where an empty cell means no bound."""
        lines = self.model.statements
        bounds = [s.upto.args[0] for s in lines if s.upto and isinstance(s.upto.args[0], Name)]
        uses = [*(use for s in lines for use in s.uses), *(s.target for s in self.observed)]
        others = {self.stored(use.name) for use in uses if not any(use is b for b in bounds)}
        return [bound.name for bound in bounds if bound.name not in others]

    def group_columns(self, use: Name) -> tuple[str | None, ...]:
        """The column that each key names, as in `p[variant]`; None for a label, as in `p[A]`."""
        if (use.name, use.keys) not in self._pickers:
            self._pickers[use.name, use.keys] = tuple(
                None
                if key.quoted or not (column := self.column(key.word)) or self._is_label(use, i)
                else column
                for i, key in enumerate(use.keys)
            )
        return self._pickers[use.name, use.keys]

    def data_names(self, use: Name) -> list[str]:
        """The names that may be columns: those that pick a group's member, or else its own."""
        return [column for column in self.group_columns(use) if column] or [use.name]

    def numbers(self, table: Table, column: str, new: bool = False) -> Array:
        """A column of a table. The `row` of new rows goes on from that of the fitted ones."""
        if self.counts_rows(column):
            return np.arange(1.0, len(table) + 1) + new * len(self._observed_table or ())
        table, stored = self.cells(table, column, new)
        if (computed := self.computed(column)) and computed.part:
            return computed_columns.date_part(table, stored, computed.part, self._first_date)
        return table.numbers(stored)

    def cells(self, table: Table, column: str, new: bool = False) -> tuple[Table, str]:
        """The table and the column that hold a name's cells, row for row. A lag's lie elsewhere."""
        computed = self.computed(column) or Computed(column)
        if not computed.lag:
            return table, computed.column
        if new:
            return table, computed._replace(part=None).name
        return computed_columns.earlier(table, computed)[0], computed.column

    def _first_date(self) -> np.datetime64:
        """One origin serves every `days` in the model, so that differences are true."""
        names = (name for s in self.model.statements for u in s.uses for name in self.data_names(u))
        columns = {c.column for c in map(self.computed, names) if c and c.part == "days"}
        tables = ((self.source(column), column) for column in columns)
        firsts = [table.dates(column).min() for table, column in tables if table]
        return min(firsts, default=np.datetime64("NaT", "us"))

    def labels(self, table: Table, column: str, new: bool = False) -> Labels:
        if self.counts_rows(column):
            numbers = self.numbers(table, column, new).astype(int).tolist()
            return Labels(tuple(map(str, numbers)), np.arange(len(table)))
        computed = self.computed(column) or Computed(column)
        if computed.part:
            numbers, codes = np.unique(self.numbers(table, column, new), return_inverse=True)
            return Labels(tuple(f"{number:.15g}" for number in numbers), codes)
        table, stored = self.cells(table, column, new)
        labels = Labels(*table.labels(stored))
        if not (order := self.order(computed.column)):
            return labels
        return computed_columns.reordered(labels, order, table, stored)

    def order(self, column: str) -> Statement | None:
        """The column's `order` line."""
        own = self.column(column) or column
        lines = self.model.orders.items()
        return next((line for name, line in lines if (self.column(name) or name) == own), None)

    def outcome_labels(self, target: Name, column: str) -> tuple[str, ...]:
        """Those of its `order` line, or else those seen, ascending."""
        if (table := self.source(column)) is not None:
            return self.labels(table, column).distinct
        if order := self.order(column):
            return computed_columns.listed_in(order)
        raise target.place.error(
            f"The labels of `{column}` are not known. Give data with that column, or list them: "
            f"`order {column}: Low, Medium, High`."
        )

    def grouping(self, columns: tuple[str, ...], place: Place) -> Grouping:
        if columns not in self._groupings:
            table, *others = dict.fromkeys(map(self.source, columns))
            if table is None or others:
                raise place.error(f"{listing(columns)} are not columns of one table. Make them so.")
            labels = {column: self.labels(table, column) for column in columns}
            self._groupings[columns] = Grouping.of(table, labels)
        return self._groupings[columns]

    def filled_labels(self, column: str) -> tuple[str, ...]:
        """A column's labels, before any row has been dropped for a missing one."""
        table = self.source(column)
        assert table is not None
        if self.counts_rows(column):
            return ()
        computed = self.computed(column) or Computed(column)
        missing = table.missing(computed.column)
        filled = table.take(~missing) if missing.any() else table
        return self.labels(filled, computed._replace(lag=0).name).distinct

    def _header(self, name: str) -> str | None:
        if name not in self._found:
            self._found[name] = None if self.table is None else self.table.find(name)
        return self._found[name]

    def column(self, name: str) -> str | None:
        """A column's one spelling, however the model writes it."""
        if self.source(name) is None:
            return None
        if computed := self.computed(name):
            return computed._replace(column=self.column(computed.column) or computed.column).name
        return name if name in self.inline or self.counts_rows(name) else self._header(name)

    def declared_columns(self, statement: Statement) -> tuple[str, ...]:
        """The columns of `p[variant] ~ ...`; none for a label's own line, `p[A] ~ ...`."""
        columns = []
        for word, quoted in statement.target.keys:
            column = None if quoted else self.column(word)
            if column is None or not (column == word or self.is_sole(statement)):
                return ()
            columns.append(column)
        return tuple(columns)

    def is_sole(self, statement: Statement) -> bool:
        """Whether no other line has its name, as those of single labels do."""
        return self._line_counts[statement.kind == "action", statement.target.name] == 1

    @cached_property
    def _line_counts(self) -> Counter[tuple[bool, str]]:
        lines = (s for s in self.model.statements if s.defines or s.kind == "action")
        return Counter((s.kind == "action", s.target.name) for s in lines)

    def _is_label(self, use: Name, i: int) -> bool:
        """Whether a key that could name a column is one of the group's labels."""
        word, lines = use.keys[i].word, self.model.definitions.get(use.name, [])
        lines = [line for line in lines if len(line.target.keys) == len(use.keys)]
        declared = {columns[i] for columns in map(self.declared_columns, lines) if columns}
        written = [line for line in lines if line.target.keys[i].word == word]
        if any(map(self.declared_columns, written)):
            return False
        return bool(written) or any(word in self.filled_labels(column) for column in declared)

    def _is_observed(self, statement: Statement) -> bool:
        name = statement.target.name
        if statement.target.index is not None:
            return False
        if name in self.headers or any(s.kind == "=" for s in self.model.definitions[name]):
            return True
        # Letter case is forgiven only in what can be nothing but an outcome.
        header = self._header(name) if self._can_only_be_outcome(statement) else None
        return header is not None and header not in self.model.definitions

    def _can_only_be_outcome(self, statement: Statement) -> bool:
        return statement.target.name not in self.model.used and self.model.has_unknowns(statement)

    def _defines(self, statement: Statement) -> bool:
        if statement.kind == "=":
            return statement.target.name not in self.inline
        return statement.defines and statement.target.name not in self.outcomes

    def _needed(self, statement: Statement) -> list[Name]:
        """An outcome that is yet to come needs no column to say whether it was censored."""
        if statement.target.name not in self.outcomes:
            recording = _recording(statement)
            return [use for use in statement.uses if use not in recording]
        return statement.uses


def _recording(statement: Statement) -> list[Name]:
    return [use for suffix in statement.data_suffixes for use in values_in(suffix)]


def table_of(roles: Roles, uses: list[Name]) -> Table | None:
    """The one table whose rows these names run over."""
    data = (name for use in roles.reach(uses) for name in roles.data_names(use))
    tables = {table: name for name in data if (table := roles.source(name))}
    if len(tables) > 1:
        (first, a), (second, b), *_ = tables.items()
        raise uses[0].place.error(
            f"`{a}` and `{b}` are used together but are not columns of one table: their lengths "
            f"are {len(first):,} and {len(second):,}. Put both in the data file, or make them "
            "lists of one length."
        )
    return next(iter(tables), None)
