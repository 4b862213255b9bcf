"""What model text is made of, and errors that point at it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal, TypeAlias

from gridbayes.errors import ModelError


@dataclass(frozen=True)
class Place:
    """A stretch of one line. Line 0 is an expression that was given on its own."""

    line: int
    text: str
    start: int
    end: int

    def __str__(self) -> str:
        return self.text[self.start : self.end]

    def error(self, message: str) -> ModelError:
        first = max(0, self.start - 60)
        shown = self.text[first : first + 120]
        carets = " " * (self.start - first) + "^" * max(1, min(self.end - self.start, 60))
        heading = f"Line {self.line}: {message}" if self.line else message
        return ModelError(f"{heading}\n\n    {shown}\n    {carets}", self.line or None)


@dataclass(frozen=True)
class Constant:
    place: Place
    value: float | str | tuple[float | str, ...]


@dataclass(frozen=True)
class Name:
    """`mu`, `p[variant]`, or `p["new page"]`, whose quoted index can only be a label."""

    place: Place
    name: str
    index: str | None = None
    quoted: bool = False


@dataclass(frozen=True)
class Call:
    """A function, an operator or a family, with its arguments in their standard order."""

    place: Place
    function: str
    args: tuple["Expression", ...]


Expression: TypeAlias = Constant | Name | Call


@dataclass(frozen=True)
class Statement:
    kind: Literal["~", "=", "action"]
    target: Name
    body: Expression
    truncated: Call | None = None
    censored: Call | None = None
    grid: int | None = None

    @property
    def place(self) -> Place:
        return self.target.place

    @property
    def text(self) -> str:
        return self.place.text.strip()

    def pieces(self) -> Iterator[Expression]:
        for part in (self.body, self.truncated, self.censored):
            if part:
                yield from pieces(part)

    def uses(self) -> list[Name]:
        return [piece for piece in self.pieces() if isinstance(piece, Name)]


def pieces(expression: Expression) -> Iterator[Expression]:
    pending = [expression]
    while pending:
        yield (piece := pending.pop())
        if isinstance(piece, Call):
            pending += reversed(piece.args)


def indexed(name: str, label: str) -> str:
    """How one member of a group is written."""
    if label.isidentifier() or (label.isdecimal() and label == str(int(label[:20]))):
        return f"{name}[{label}]"
    escaped = label.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'{name}["{escaped}"]'


def suggest(word: str, options: Iterable[str], otherwise: str) -> str:
    """The likely fix for a misspelling."""
    folded = {option.casefold(): option for option in options}
    close = get_close_matches(word.casefold()[:100], folded, n=1, cutoff=0.65)
    return f"Did you mean `{folded[close[0]]}`?" if close else otherwise


def listing(items: Iterable[str], most: int = 8) -> str:
    quoted = [f"`{item}`" for item in items]
    if len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most:,} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))
