"""A number as someone types it into a box."""

import re
from fractions import Fraction

from gridbayes.errors import Error

PLAIN = r"(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:e[-+]?\d{1,2})?"


def number(typed: str, what: str) -> float | Fraction:
    """0.25, 0,25, 25% or 1/4. A fraction stays exact."""
    text = "".join(typed.lower().split())
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}%?", text):
        raise Error(f"{what} is {text}, which can be read in two ways. Write it without the comma.")
    match = re.fullmatch(rf"({PLAIN})(?:(%)|/({PLAIN}))?", text.replace(",", "."))
    if not match or (match[3] and not Fraction(match[3])):
        problem = f"is {typed[:40]!r}" if text else "is empty"
        raise Error(f"{what} {problem}. Give a number, 0 or more, such as 0.25, 25% or 1/4.")
    if match[3]:
        return Fraction(match[1]) / Fraction(match[3])
    return float(Fraction(match[1]) / (100 if match[2] else 1))
