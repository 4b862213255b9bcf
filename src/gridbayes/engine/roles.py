"""Which names are data, which are parameters, and which are derived from those."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.data import Table, read
from gridbayes.errors import ModelError
from gridbayes.model.functions import CONSTANTS, STATISTICS
from gridbayes.model.parser import Model
from gridbayes.model.syntax import (
    Call,
    Constant,
    Expression,
    Name,
    Statement,
    indexed,
    listing,
    pieces,
    suggest,
)

Inline = Mapping[str, tuple[float | str, ...]]


@dataclass(frozen=True)
class Member:
    """One defined name: a plain one, or one label's share of a line such as `p[group] ~ ...`."""

    statement: Statement
    labels: Mapping[str, str] = field(default_factory=dict)  # by column


class Roles:
    """A model read against its data. `inline` replaces data that stand in the model's text."""

    def __init__(self, model: Model, table: Table | None, inline: Inline | None = None) -> None:
        self.model, self.table = model, table
        self._by_name: dict[str, list[Statement]] = {}
        for statement in model.statements:
            if statement.kind != "action":
                self._by_name.setdefault(statement.target.name, []).append(statement)
        self.inline = {**self._inline_data(), **(inline or {})}
        self._inline_tables = _tables_by_length(self.inline)
        self._groups: dict[str, dict[str, Array]] = {}
        self._reach: dict[str, tuple[Name, ...]] = {}
        self._used = {use.name for s in model.statements for use in _uses_as_value(s)}
        self.observed = [s for s in model.statements if s.kind == "~" and self._is_observed(s)]
        self.outcomes = {s.target.name for s in self.observed}
        self._defined = {s.target.name for s in model.statements if self._defines(s)}
        for statement in model.statements:
            self._refuse_clash(statement)
            for use in statement.uses():
                self.check(use)

    def source(self, name: str) -> Table | None:
        """The table that has this name as a column."""
        if name in self.inline:
            return self._inline_tables[len(self.inline[name])]
        if name in self._defined or self.table is None:
            return None
        return self.table if self.table.find(name) else None

    def rows_by_label(self, column: str) -> dict[str, Array]:
        if column not in self._groups:
            table = self.source(column)
            assert table is not None
            labels, codes = table.labels(column)
            rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
            self._groups[column] = dict(zip(labels, rows, strict=True))
        return self._groups[column]

    def group_column(self, use: Name) -> str | None:
        """The column that picks the member in `p[variant]`; None for a label, as in `p[A]`."""
        if use.index is None or use.quoted or self.source(use.index) is None:
            return None
        declared = any(s.target.index == use.index for s in self._by_name.get(use.name, []))
        return use.index if declared or indexed(use.name, use.index) not in self.members else None

    def reach(self, uses: list[Name]) -> list[Name]:
        """These names, and those that they use through `=` lines."""
        found = list(uses)
        for name in dict.fromkeys(use.name for use in uses):
            if name not in self._reach:
                self._reach[name] = ()  # a group may use its own members
                lines = [s for s in self._by_name.get(name, []) if s.kind == "="]
                reached = self.reach([use for s in lines for use in _uses_as_value(s)])
                self._reach[name] = tuple({(u.name, u.index): u for u in reached}.values())
            found += self._reach[name]
        return found

    def columns(self, uses: list[Name]) -> list[str]:
        """The columns whose rows these names depend on."""
        names = (self.group_column(use) or use.name for use in self.reach(uses))
        return [name for name in dict.fromkeys(names) if self.source(name) is not None]

    def inputs(self, statement: Statement, outcome: bool = True) -> list[Name]:
        """What a row of an observed line needs: all of it, or just what predicts the outcome."""
        if outcome:
            return [statement.target, *_uses_as_value(statement)]
        return [u for part in (statement.body, statement.truncated) if part for u in _values(part)]

    @cached_property
    def used_columns(self) -> list[str]:
        """Every column of the data file that the model names. No cell is read to find them."""
        uses = [use for s in self.model.statements for use in s.uses()]
        targets = [s.target for s in self.model.statements if not s.target.quoted]
        names = [use.name for use in uses] + [s.target.name for s in self.observed]
        names += [t.index for t in targets if t.index]
        names += [
            use.index
            for use in uses
            if use.index
            and not use.quoted
            and self.table is not None
            and use.index in self.table.names
        ]
        return [
            n for n in dict.fromkeys(names) if n not in self.inline and self.source(n) is not None
        ]

    @cached_property
    def members(self) -> dict[str, Member]:
        """Parameters and derived names."""
        return dict(self._expand([s for s in self.model.statements if self._defines(s)]))

    @cached_property
    def actions(self) -> dict[str, Member]:
        return dict(self._expand([s for s in self.model.statements if s.kind == "action"]))

    @cached_property
    def unobserved_outcomes(self) -> list[Statement]:
        """The `~` lines that would be outcomes if they had data: nothing else uses them."""
        lines = [s for s in self.model.statements if s.kind == "~" and self._defines(s)]
        return [s for s in lines if s.target.name not in self._used and self._has_unknowns(s)]

    def refuse_slips(self) -> None:
        """A misspelt outcome would otherwise hand back the prior as if it were an answer."""
        unused = [name for name in self._literals() if name not in self._used | self.outcomes]
        if self.table is None and not self.inline and not unused:
            return
        offered = [*(self.table.names if self.table is not None else ()), *self.inline, *unused]
        for statement in self.unobserved_outcomes:
            name = statement.target.name
            fix = suggest(name, offered, f"The data have {listing(offered)}.")
            raise statement.place.error(f"`{name}` is not in the data, and nothing uses it. {fix}")
        if not self.observed and (self.table is not None or self.inline):
            raise ModelError(
                f"No `~` line names any of the data ({listing(offered)}), so nothing would be "
                "learnt. Add a line such as `y ~ Normal(mu, sigma)` for the column you observed."
            )

    def check(self, use: Name) -> None:
        """Refuse a name that nothing defines."""
        lines = self._by_name.get(use.name, [])
        is_group = any(s.target.index is not None for s in lines)
        if is_group and use.index is None and all(s.target.index is not None for s in lines):
            raise use.place.error(
                f"`{use.name}` is a group. Pick from it: `{lines[0].target.place}`."
            )
        known = bool(lines) or use.name in CONSTANTS or self.source(use.name) is not None
        if known and use.index is not None and not is_group:
            raise use.place.error(
                f"`{use.name}` is not a group. Define it as one: `{use.place} ~ ...`."
            )
        if not known:
            columns = self.table.names if self.table is not None else ()
            usual = f"Give it a prior (`{use.place} ~ ...`), a formula, or a column in the data."
            if columns:
                usual += f" The data have {listing(columns)}."
            fix = suggest(use.name, [*self._by_name, *columns], usual)
            raise use.place.error(f"`{use.name}` is not defined. {fix}")

    def _literals(self) -> dict[str, Constant]:
        lines = (s for s in self.model.statements if s.kind == "=" and s.target.index is None)
        return {s.target.name: s.body for s in lines if isinstance(s.body, Constant)}

    def _inline_data(self) -> Inline:
        return {
            name: literal.value if isinstance(literal.value, tuple) else (literal.value,)
            for name, literal in self._literals().items()
            if isinstance(literal.value, tuple) or len(self._by_name[name]) > 1
        }

    def _is_observed(self, statement: Statement) -> bool:
        name = statement.target.name
        if statement.target.index is not None:
            return False
        if any(s.kind == "=" for s in self._by_name[name]):
            return True
        if self.table is None or name in self.table.names:
            return self.table is not None
        # Letter case is forgiven only in what can be nothing but an outcome.
        return (
            name not in self._used and self._has_unknowns(statement) and bool(self.table.find(name))
        )

    def _has_unknowns(self, statement: Statement) -> bool:
        names = {use.name for use in self.reach(_uses_as_value(statement))}
        return any(s.kind == "~" for name in names for s in self._by_name.get(name, []))

    def _defines(self, statement: Statement) -> bool:
        if statement.kind == "=":
            return statement.target.name not in self.inline
        return statement.kind == "~" and statement.target.name not in self.outcomes

    def _expand(self, statements: list[Statement]) -> Iterator[tuple[str, Member]]:
        seen: dict[str, Statement] = {}
        for statement in statements:
            name, index = statement.target.name, statement.target.index
            if index is None:
                members = {name: Member(statement)}
            elif not statement.target.quoted and self.source(index) is not None:
                labels = self.rows_by_label(index)
                members = {indexed(name, k): Member(statement, {index: k}) for k in labels}
            elif statement.target.quoted or sum(s.target.name == name for s in statements) > 1:
                members = {indexed(name, index): Member(statement)}
            else:
                columns = [*(self.table.names if self.table is not None else ()), *self.inline]
                fix = suggest(index, columns, "Give data with that column of labels.")
                raise statement.place.error(
                    f"There is no column `{index}` to take labels from. {fix}"
                )
            for member in members:
                if seen.setdefault(member, statement) is not statement:
                    raise statement.place.error(
                        f"`{member}` is defined twice, here and on line "
                        f"{seen[member].place.line}. Remove or rename one."
                    )
            yield from members.items()

    def _refuse_clash(self, statement: Statement) -> None:
        name = statement.target.name
        if statement.kind == "=" and self.table is not None and name in self.table.names:
            raise statement.place.error(
                f"`{name}` is defined here, which clashes with the column `{name}` of "
                f"{self.table.source}. Remove this line, or rename one of them."
            )


def _values(expression: Expression) -> list[Name]:
    """The names in an expression, apart from those inside `mean` and `sd`."""
    if isinstance(expression, Call):
        inner = () if expression.function in STATISTICS else expression.args
        return [use for arg in inner for use in _values(arg)]
    return [expression] if isinstance(expression, Name) else []


def _uses_as_value(statement: Statement) -> list[Name]:
    parts = (statement.body, statement.truncated, statement.censored)
    return [use for part in parts if part for use in _values(part)]


def names_in(expression: Expression) -> list[Name]:
    return [piece for piece in pieces(expression) if isinstance(piece, Name)]


def _tables_by_length(inline: Inline) -> dict[int, Table]:
    """Lists of one length are the columns of one table, so that two samples may differ in size."""
    lengths = dict.fromkeys(map(len, inline.values()))
    return {n: read({k: list(v) for k, v in inline.items() if len(v) == n}) for n in lengths}
