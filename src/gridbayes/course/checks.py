"""Claims that a lesson makes, tried against its code whenever the page is built."""

from dataclasses import dataclass
from numbers import Real


@dataclass(frozen=True)
class Check:
    claim: str
    found: object
    expected: object
    within: float

    @property
    def passed(self) -> bool:
        if isinstance(self.found, Real) and isinstance(self.expected, Real):
            return abs(float(self.found) - float(self.expected)) <= self.within
        return bool(self.found == self.expected)


def check(claim: str, found: object, expected: object, within: float = 1e-12) -> Check:
    """The claim holds if what the code found is what was expected. List these in `CHECKS`."""
    return Check(claim, found, expected, within)
