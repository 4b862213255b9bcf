"""Probability by counting. A circle is the set of its features, such as {"red", "dot"}."""

from collections.abc import Sequence
from fractions import Fraction
from typing import TypeAlias

Circle: TypeAlias = frozenset[str]

BLUE, RED, GREY = frozenset({"blue"}), frozenset({"red"}), frozenset({"grey"})
DOTTED_BLUE, DOTTED_RED = BLUE | {"dot"}, RED | {"dot"}
SIZE = 24


def bag(blue: int, size: int = SIZE) -> list[Circle]:
    """So many blue circles, and the rest red."""
    return [BLUE] * blue + [RED] * (size - blue)


def having(feature: str, circles: Sequence[Circle]) -> list[Circle]:
    """The circles that have a feature, such as "blue" or "dot"."""
    return [circle for circle in circles if feature in circle]


def probability(feature: str, circles: Sequence[Circle]) -> Fraction:
    """len counts the things in a list."""
    return Fraction(len(having(feature, circles)), len(circles))


def conditional(feature: str, given: str, circles: Sequence[Circle]) -> Fraction:
    """Set aside what the news rules out, then count as before."""
    remaining = having(given, circles)
    return probability(feature, remaining)
