"""The fields of a simulator's state. Each knows its range, and how it is spelt in a link."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

from gridbayes.errors import Error


class Kind(Protocol):
    def read(self, text: str) -> Any:
        """The value that the text spells. Raises ValueError if there is none in range."""

    def write(self, value: Any) -> str: ...

    @property
    def expected(self) -> str:
        """What `read` accepts, in words."""


@dataclass(frozen=True)
class Number:
    low: float
    high: float
    step: float
    whole: bool = False

    def read(self, text: str) -> float:
        value = float(text)
        if not self.low <= value <= self.high or (self.whole and value % 1):
            raise ValueError(text)
        nearest = self.low + round((value - self.low) / self.step) * self.step
        return int(value) if self.whole else min(round(float(nearest), 12), float(self.high))

    def write(self, value: float) -> str:
        return f"{value:.15g}"

    @property
    def expected(self) -> str:
        return f"a {'whole ' * self.whole}number from {self.low:,.15g} to {self.high:,.15g}"


@dataclass(frozen=True)
class Choice:
    options: dict[str, Any]  # from the spelling in a link to the value

    def read(self, text: str) -> Any:
        if text not in self.options:
            raise ValueError(text)
        return self.options[text]

    def write(self, value: Any) -> str:
        return next((text for text, known in self.options.items() if known == value), repr(value))

    @property
    def expected(self) -> str:
        return "one of " + ", ".join(self.options)


@dataclass(frozen=True)
class Outcomes:
    """Spelt out when short. A long run is packed, as web hosts refuse addresses over 8 kB."""

    letters: str
    most: int

    def read(self, text: str) -> str:
        if re.fullmatch("0x[1-9a-f][0-9a-f]*", text):
            text = f"{int(text, 16):b}"[1:].translate(str.maketrans("10", self.letters))
        if len(text) > self.most or text.strip(self.letters):
            raise ValueError(text)
        return text

    def write(self, value: str) -> str:
        if len(value) <= 40:
            return value
        return hex(int("1" + value.translate(str.maketrans(self.letters, "10")), 2))

    @property
    def expected(self) -> str:
        return f"at most {self.most:,} letters, each {' or '.join(self.letters)}"


def number(default: float, low: float, high: float, step: float) -> float:
    """A number, rounded to the nearest step from `low`."""
    return field(default=default, metadata={"kind": Number(low, high, step)})


def integer(default: int, low: int, high: int) -> int:
    return field(default=default, metadata={"kind": Number(low, high, 1, whole=True)})


def choice(options: Iterable[str]) -> str:
    """One of several names. The first is the default."""
    names = {name: name for name in options}
    return field(default=next(iter(names)), metadata={"kind": Choice(names)})


def flag(default: bool = False) -> bool:
    return field(default=default, metadata={"kind": Choice({"no": False, "yes": True})})


def outcomes(letters: str, most: int, default: str = "") -> str:
    """A run of two kinds of outcome, as text: `outcomes("HT", 100)` holds "HHT"."""
    if len(letters) != 2 or not letters.isalpha():
        raise Error(f'Outcomes are two letters, such as "HT"; these are "{letters}".')
    return field(default=default, metadata={"kind": Outcomes(letters, most)})
