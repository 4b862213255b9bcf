"""What model text is made of, and errors that point at it."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from gridbayes.errors import Error, ModelError, listed
from gridbayes.formula.operations import CONSTANTS, STATISTICS

KEYWORDS = ("and", "or", "not")
DATE_PARTS = ("days", "year", "month", "weekday")
LIKENESS = 0.75  # of a misspelling to its word; one wrong letter in three is another word
COMPARED = 100  # letters of each word, since comparing two costs their product
SHOWN = 120  # characters of a line that an error quotes
WHOLE_NUMBER = re.compile("0|[1-9][0-9]{0,99}")


@dataclass(frozen=True)
class Place:
    """A stretch of one line. Line 0 is an expression that was given on its own."""

    line: int
    text: str
    start: int
    end: int

    def __str__(self) -> str:
        return self.text[self.start : self.end]

    def error(self, message: str, kind: type[Error] = ModelError) -> Error:
        """The message, then the line with carets under this stretch."""
        first = max(0, self.start - SHOWN // 2)
        shown = self.text[first : first + SHOWN]
        carets = " " * (self.start - first) + "^" * max(1, min(self.end - self.start, SHOWN // 2))
        heading = f"Line {self.line}: {message}" if self.line else message
        return kind(f"{heading}\n\n    {shown}\n    {carets}", self.line or None)


@dataclass(frozen=True)
class Constant:
    place: Place
    value: float | str | tuple[float | str, ...]

    @property
    def label(self) -> str:
        """The label that it stands for. A long number keeps all its digits."""
        if isinstance(self.value, float):
            return str(self.place) if str(self.place).isdecimal() else f"{self.value:.15g}"
        return str(self.value)


class Key(NamedTuple):
    """One item between a group's brackets: a column or a label. In quotes it is always a label."""

    word: str
    quoted: bool = False


@dataclass(frozen=True)
class Name:
    """`mu`, `p[variant]`, `p["new page"]` or `a[site, year]`.

    `lag(y)` and `month(date)` are names too: see `Computed`.
    """

    place: Place
    name: str
    keys: tuple[Key, ...] = ()

    @property
    def index(self) -> str | None:
        """What stands between the brackets."""
        return ", ".join(key.word for key in self.keys) if self.keys else None

    @property
    def quoted(self) -> bool:
        return bool(self.keys) and any(key.quoted for key in self.keys)


class Computed(NamedTuple):
    """A column that is computed from another: its value some rows earlier, or part of its date."""

    column: str
    lag: int = 0
    part: str | None = None

    @classmethod
    def of(cls, name: str) -> "Computed":
        """The inverse of `name`. Any other name is a column as it stands."""
        part = re.fullmatch(rf"({'|'.join(DATE_PARTS)})\((.+)\)", name)
        lag = re.fullmatch(r"lag\((.+?)(?:, (\d{1,15}))?\)", part[2] if part else name)
        column = lag[1] if lag else part[2] if part else name
        return cls(column, int(lag[2] or 1) if lag else 0, part[1] if part else None)

    @property
    def name(self) -> str:
        steps = f", {self.lag}" if self.lag > 1 else ""
        lagged = f"lag({self.column}{steps})" if self.lag else self.column
        return f"{self.part}({lagged})" if self.part else lagged


@dataclass(frozen=True)
class Call:
    """A function, an operator or a family, with its arguments in their standard order."""

    place: Place
    function: str
    args: tuple["Expression", ...]
    # A Categorical's labels, or the names of a family's arguments if they are not its own.
    labels: tuple[str, ...] = ()


Expression: TypeAlias = Constant | Name | Call


class Span(NamedTuple):
    """The `q in 0..40` of a range of actions."""

    name: str
    values: range


@dataclass(frozen=True)
class Statement:
    """The target of an `observe` line is that word. The body of an `order` line is its labels."""

    kind: Literal["~", "=", "future", "action", "observe", "order"]
    target: Name
    body: Expression
    shifted: Call | None = None
    truncated: Call | None = None
    censored: Call | None = None
    upto: Call | None = None
    repeated: Call | None = None
    grid: int | None = None
    ordered: bool = False
    span: Span | None = None

    @property
    def defines(self) -> bool:
        return self.kind in ("~", "=", "future")

    @property
    def family(self) -> str | None:
        drawn = self.kind in ("~", "future")
        return self.body.function if drawn and isinstance(self.body, Call) else None

    @property
    def is_joint(self) -> bool:
        """Whether it gives all the members of a group one joint prior."""
        return self.ordered or self.family == "Dirichlet"

    @property
    def is_labelled(self) -> bool:
        """Whether its values are labels."""
        return self.family in ("Categorical", "OrderedLogistic")

    @property
    def data_suffixes(self) -> list[Call]:
        """Those that say how an outcome was recorded, and not how it arises."""
        return [suffix for suffix in (self.censored, self.upto, self.repeated) if suffix]

    @property
    def place(self) -> Place:
        return self.target.place

    @property
    def text(self) -> str:
        return self.place.text.strip()

    @cached_property
    def parts(self) -> list[Expression]:
        return [self.body, *filter(None, (self.shifted, self.truncated)), *self.data_suffixes]

    @cached_property
    def uses(self) -> list[Name]:
        """Every name on the right."""
        return [use for part in self.parts for use in names_in(part)]

    @cached_property
    def inputs(self) -> list[Name]:
        """The names on the right that could be parameters, unlike those in `mean` or `censored`."""
        parts = (self.body, self.shifted, self.truncated)
        return [use for part in parts if part for use in values_in(part)]


def pieces(expression: Expression, closed: Container[str] = ()) -> Iterator[Expression]:
    """An expression and all that is inside it, short of the arguments of `closed` functions."""
    pending = [expression]
    while pending:
        yield (piece := pending.pop())
        if isinstance(piece, Call) and not (piece.function in closed and len(piece.args) == 1):
            pending += reversed(piece.args)


def names_in(expression: Expression) -> list[Name]:
    return [piece for piece in pieces(expression) if isinstance(piece, Name)]


def values_in(expression: Expression) -> list[Name]:
    """The names in an expression, apart from those inside `mean` and `sd`."""
    return [piece for piece in pieces(expression, STATISTICS) if isinstance(piece, Name)]


def rewritten(expression: Expression, change: Callable[[Name], Expression]) -> Expression:
    """The expression with each name replaced."""
    if isinstance(expression, Call):
        return replace(expression, args=tuple(rewritten(arg, change) for arg in expression.args))
    return change(expression) if isinstance(expression, Name) else expression


def lagged(expression: Expression, steps: int) -> Expression:
    """A formula of columns, so many rows earlier: the same formula of each column then."""
    match expression:
        case Name(keys=(), name=name):
            now = Computed.of(name)
            return replace(expression, name=now._replace(lag=now.lag + steps).name)
        case Name():
            raise expression.place.error("`lag` takes a column. Lag the label: `a[lag(group)]`.")
        case Call(function=function, args=args) if function not in STATISTICS or len(args) > 1:
            fixed = [isinstance(arg, Name) and arg.name in CONSTANTS for arg in args]
            earlier = (a if same else lagged(a, steps) for a, same in zip(args, fixed, strict=True))
            return replace(expression, args=tuple(earlier))
    return expression


def indexed(name: str, *labels: str) -> str:
    """How one member of a group is written."""
    return f"{name}[{', '.join(map(_written, labels))}]"


def _written(label: str) -> str:
    if (label.isidentifier() and label not in KEYWORDS) or WHOLE_NUMBER.fullmatch(label):
        return label
    escaped = label.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def suggest(word: str, options: Iterable[str], otherwise: str) -> str:
    """The likely fix for a misspelling."""
    folded = {option.casefold(): option for option in options}
    word = word.casefold()[:COMPARED]
    best = max(folded, key=lambda option: _likeness(word, option), default="")
    return f"Did you mean `{folded[best]}`?" if _likeness(word, best) >= LIKENESS else otherwise


def _likeness(word: str, option: str) -> float:
    """From 0 to 1. Swapped or doubled letters are a slip however short the word."""
    ratio = SequenceMatcher(None, word, option[:COMPARED]).ratio()
    slip = set(word) == set(option) and abs(len(word) - len(option)) <= 1
    return max(ratio, LIKENESS * slip)


def listing(items: Iterable[str], most: int = 8) -> str:
    """Such as "`a`, `b` and 3 more"."""
    quoted = [f"`{item}`" for item in items]
    return listed(quoted[:most], len(quoted))
