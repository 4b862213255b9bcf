"""A model's statements, and what can be told about them without data."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from gridbayes.errors import Error
from gridbayes.language.syntax import (
    Call,
    Computed,
    Constant,
    Expression,
    Name,
    Place,
    Statement,
    lagged,
    names_in,
    pieces,
    rewritten,
)

MAX_LAGS_WITHIN = 20  # named formulas, one inside another
MAX_LAGGED = 2_000  # operations, in a line's lags of named formulas


@dataclass(frozen=True)
class Model:
    text: str
    statements: tuple[Statement, ...]  # as they were written

    @property
    def is_all_text(self) -> bool:
        """Whether the text states all of it. Priors and a likelihood can also come as objects."""
        return all(statement.place.line for statement in self.statements)

    @cached_property
    def definitions(self) -> dict[str, list[Statement]]:
        """The `~` and `=` lines, by the name on their left. A group's lines share one name."""
        lines: dict[str, list[Statement]] = {}
        for statement in self.statements:
            if statement.defines:
                lines.setdefault(statement.target.name, []).append(statement)
        return lines

    @cached_property
    def literals(self) -> dict[str, Constant]:
        """The names that are simply given: `n = 9`, or `y = [1, 0, 1]`."""
        lines = (s for s in self.statements if s.kind == "=" and s.target.index is None)
        return {s.target.name: s.body for s in lines if isinstance(s.body, Constant)}

    @cached_property
    def orders(self) -> dict[str, Statement]:
        """The `order` lines, by their column."""
        return {s.target.name: s for s in self.statements if s.kind == "order"}

    @cached_property
    def counters(self) -> frozenset[str]:
        """The names that run over ranges of actions."""
        return frozenset(s.span.name for s in self.statements if s.span)

    @property
    def expressions(self) -> list[Expression]:
        return [part for statement in self.statements for part in statement.parts]

    @cached_property
    def used(self) -> frozenset[str]:
        """The names that some line uses in a place where a parameter could stand."""
        groups = (use for s in self.statements for use in s.uses if use.keys)  # also in `mean`
        inputs = (use for s in self.statements for use in s.inputs)
        return frozenset(use.name for use in (*groups, *inputs))

    def reach(self, uses: Iterable[Name]) -> list[Name]:
        """These names, and those that they use through `=` lines."""
        found: dict[tuple[str, str | None, bool], Name] = {}
        pending, opened = deque(uses), set()
        while pending:
            use = pending.popleft()
            found.setdefault((use.name, use.index, use.quoted), use)
            if use.name not in opened:
                opened.add(use.name)
                pending += self._formula_inputs.get(use.name, ())
        return list(found.values())

    def has_unknowns(self, statement: Statement) -> bool:
        """Whether the line's arguments lead to another `~` line."""
        return any(use.name in self._random for use in self.reach(statement.inputs))

    def is_non_centred(self, group: Statement) -> bool:
        """Whether its prior stands at 0, and a shared unknown scales it, as in `tau * z[g]`."""
        name, keys = group.target.name, group.target.keys

        def scales(factor: Expression, other: Expression) -> bool:
            unknowns = (use for use in self.reach(names_in(factor)) if use.name in self._random)
            is_group = any((u.name, u.keys) == (name, keys) for u in self.reach(names_in(other)))
            return is_group and any(use.keys != keys for use in unknowns)

        if not any(isinstance(x, Constant) and x.value == 0 for x in pieces(group.body)):
            return False
        bodies = (statement.body for statement in self.statements if statement.defines)
        calls = (piece for body in bodies for piece in pieces(body) if isinstance(piece, Call))
        products = (call.args for call in calls if call.function == "*")
        return any(scales(a, b) or scales(b, a) for a, b in products)

    @cached_property
    def _formula_inputs(self) -> dict[str, list[Name]]:
        return {
            name: [use for s in lines if s.kind == "=" for use in s.inputs]
            for name, lines in self.definitions.items()
        }

    @cached_property
    def _random(self) -> frozenset[str]:
        return frozenset(s.target.name for s in self.statements if s.kind == "~")


def refuse_repeats(model: Model) -> None:
    first: dict[tuple[str, str, str | None], Statement] = {}
    for statement in model.statements:
        if statement.kind == "observe":
            continue
        target = statement.target
        earlier = first.setdefault((statement.kind, target.name, target.index), statement)
        if earlier is not statement:
            raise repeat_error(str(target.place), statement, earlier)
        if target.index and all((kind, target.name, target.index) in first for kind in "~="):
            raise statement.place.error(
                f"`{target.place}` is defined twice, by `~` and by `=`. Only a plain name can be "
                f"observed: put the values in a list, `{target.name} = [...]`, and the labels in "
                "another."
            )


def refuse_cycles(model: Model) -> None:
    """A cycle through the labels of a group may only show once the data name them."""
    lines = [s for s in model.statements if s.defines]
    numbers: dict[tuple[str, str | None], list[int]] = {}
    for i, line in enumerate(lines):
        numbers.setdefault((line.target.name, line.target.index), []).append(i)
        if len(model.definitions[line.target.name]) == 1:
            numbers[line.target.name, "*"] = [i]

    def needs(line: Statement) -> Iterable[int]:
        # `mean(y)` and `censored(y > 9)` speak of y's data, and not of its distribution.
        inputs = set(map(id, line.inputs))
        for use in line.uses:
            for i in numbers.get((use.name, use.index)) or numbers.get((use.name, "*"), []):
                if id(use) in inputs or lines[i].kind == "=":
                    yield i

    try:
        TopologicalSorter(dict(enumerate(map(needs, lines)))).prepare()
    except CycleError as error:
        circle = [lines[i].place for i in reversed(error.args[1])]
        raise cycle_error(circle[0], list(map(str, circle))) from None


def with_lags_of_columns(model: Model) -> Model:
    """The model with each lag of a named formula written out, so that only columns are lagged."""
    formulas = {
        s.target.name: s.body for s in model.statements if s.kind == "=" and not s.target.keys
    }
    size = 0

    def written_out(use: Name, within: tuple[str, ...] = ()) -> Expression:
        nonlocal size
        column, lag, part = Computed.of(use.name)
        body = formulas.get(column)
        if body is None or part or not lag or use.name in model.definitions:
            return use
        if isinstance(body, Constant):
            is_data = isinstance(body.value, tuple) or len(model.definitions[column]) > 1
            return use if is_data else replace(use, name=column)
        if column in within:
            raise cycle_error(use.place, [*within, column])
        size += sum(1 for _ in pieces(body))
        if size > MAX_LAGGED or len(within) > MAX_LAGS_WITHIN:
            raise use.place.error("Written out, this lag is too long. Make its formula a column.")
        return rewritten(lagged(body, lag), lambda inner: written_out(inner, (*within, column)))

    statements = []
    for line in model.statements:
        if any(use.name.startswith("lag(") for use in line.uses):
            size, fields = 0, vars(line).items()
            parts = {name: part for name, part in fields if any(part is p for p in line.parts)}
            line = replace(line, **{n: rewritten(p, written_out) for n, p in parts.items()})  # type: ignore[arg-type]
        statements.append(line)
    return Model(model.text, tuple(statements))


def repeat_error(name: str, statement: Statement, earlier: Statement) -> Error:
    return statement.place.error(
        f"`{name}` is defined twice, here and on line {earlier.place.line}. Remove or rename one."
    )


def cycle_error(place: Place, circle: list[str]) -> Error:
    shown = circle if len(circle) <= 12 else [*circle[:10], "…", circle[-1]]
    return place.error(
        f"These definitions form a cycle: {' → '.join(shown)}. "
        "Define one of them without the others."
    )
