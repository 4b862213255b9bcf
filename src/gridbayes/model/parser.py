"""Reading a model: one statement a line, in any order."""

import re
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from gridbayes.errors import ModelError
from gridbayes.model.distribution import FAMILIES
from gridbayes.model.expressions import Line
from gridbayes.model.syntax import Call, Constant, Name, Statement

MAX_CHARACTERS = 200_000
MAX_STATEMENTS = 2_000

SIGNATURES = {name: tuple(family.domains) for name, family in FAMILIES.items()}
SUFFIXES: dict[str, tuple[str, ...]] = {
    "truncated": ("low", "high"),
    "censored": ("col",),
    "grid": ("n",),
}


@dataclass(frozen=True)
class Model:
    text: str
    statements: tuple[Statement, ...]  # as they were written


def parse(text: str) -> Model:
    """Check everything that can be checked without data."""
    if len(text) > MAX_CHARACTERS:
        raise ModelError(
            f"The model passes the limit of {MAX_CHARACTERS:,} characters. Put its data in a file."
        )
    rows = re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff"))
    lines = [line for number, row in enumerate(rows, 1) if (line := Line(number, row)).mask]
    if len(lines) > MAX_STATEMENTS:
        raise ModelError(
            f"The model passes the limit of {MAX_STATEMENTS:,} statements. "
            "One line such as `p[group] ~ Beta(1, 1)` can stand for many."
        )
    statements = tuple(map(_statement, lines))
    if not any(statement.kind == "~" for statement in statements):
        raise ModelError("The model has nothing unknown. Add a line such as `p ~ Beta(1, 1)`.")
    _refuse_repeats(statements)
    _refuse_cycles(statements)
    return Model(text, statements)


def _statement(line: Line) -> Statement:
    if action := re.match(r"\s*action\s+(?=[^\s~=])", line.text):
        colon = line.mask.find(":")
        if colon <= action.end():
            raise line.place(*action.span()).error("Write an action as `action name: payoff`.")
        return Statement(
            "action", _action(line, action.end(), colon), line.read(colon + 1).expression()
        )
    sign = re.search(r"~|(?<![<>=!])=(?!=)", line.mask)
    if not sign or line.depths[sign.start()]:
        raise line.place(0, len(line.mask)).error(
            "A line is `name ~ Family(...)`, `name = formula` or `action name: payoff`."
        )
    target = line.read(0, sign.start()).expression()
    if not isinstance(target, Name):
        raise target.place.error(
            "A single name belongs on the left. To observe a formula, name it first: "
            "`log_y = log(y)`, then `log_y ~ Normal(mu, sigma)`."
        )
    if sign[0] == "=":
        return Statement("=", target, line.read(sign.end()).data())
    return _distribution(line, target, sign.end())


def _action(line: Line, start: int, end: int) -> Name:
    """An action's name is any words, or a group such as `pick[variant]`."""
    words = line.text[start:end].strip()
    if re.fullmatch(r"_+\[_+\]\s*", line.mask[start:end]):
        group = line.read(start, end).expression()
        if isinstance(group, Name):
            return group
    return Name(line.place(start, end), words.strip("`\"'"))


def _distribution(line: Line, target: Name, start: int) -> Statement:
    size = len(line.mask)
    ends = [i + 1 for i in range(start, size - 1) if line.mask[i] == ")" and not line.depths[i]]
    family, *rest = zip([start, *ends], [*ends, size], strict=True)
    statement = Statement("~", target, line.read(*family).call(SIGNATURES, "family"))
    for span in rest:
        suffix = line.read(*span).call(SUFFIXES, "suffix")
        if getattr(statement, suffix.function):
            raise suffix.place.error(f"`{suffix.function}` appears twice. Keep one.")
        value: Any = _grid_size(suffix) if suffix.function == "grid" else suffix
        statement = replace(statement, **{suffix.function: value})
    return statement


def _grid_size(suffix: Call) -> int:
    match suffix.args[0]:
        case Constant(value=float(n)) if n >= 2 and n.is_integer():
            return int(n)
    raise suffix.place.error("A grid needs a whole number of candidates, 2 or more: `grid(201)`.")


def _refuse_repeats(statements: tuple[Statement, ...]) -> None:
    first: dict[tuple[str, str, str | None], Statement] = {}
    for statement in statements:
        target = statement.target
        earlier = first.setdefault((statement.kind, target.name, target.index), statement)
        if earlier is not statement:
            raise target.place.error(
                f"`{target.place}` is defined twice, here and on line {earlier.place.line}. "
                "Remove or rename one."
            )


def _refuse_cycles(statements: tuple[Statement, ...]) -> None:
    defined = {(s.target.name, s.target.index): s for s in statements if s.kind != "action"}
    groups = {name: (name, index) for name, index in defined}
    graph: dict[tuple[str, str | None], set[tuple[str, str | None]]] = {
        key: set() for key in defined
    }
    for statement in statements:
        if statement.kind == "action":
            continue
        pieces = list(statement.pieces())
        # A statistic is of the data, so `y ~ Normal(mean(y) + a, 1)` is no circle.
        data = [p.args[0] for p in pieces if isinstance(p, Call) and p.function in ("mean", "sd")]
        for use in statement.uses():
            if use.name in groups and not any(use is column for column in data):
                key = (use.name, use.index)
                graph[statement.target.name, statement.target.index].add(
                    key if key in defined else groups[use.name]
                )
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        circle = [defined[key].place for key in reversed(error.args[1])]
        raise circle[0].error(
            f"These definitions form a cycle: {' → '.join(map(str, circle[:12]))}. "
            "Define one of them without the others."
        ) from None
