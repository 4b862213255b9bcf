"""A family, perhaps truncated: the right-hand side of a `~`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridbayes.belief import Array
from gridbayes.model import continuous, discrete
from gridbayes.model.family import Family
from gridbayes.model.formula import Formula, Value, apply, names, wall, where
from gridbayes.model.special import log_between

FAMILIES: dict[str, type[Family]] = {
    name: family
    for module in (continuous, discrete)
    for name, family in vars(module).items()
    if isinstance(family, type) and Family in family.__mro__[1:] and family is not discrete.Summed
}


def infinite(bound: Value) -> bool:
    return isinstance(bound, float) and bool(np.isinf(bound))


def larger(a: Value, b: Value) -> Value:
    """The tighter of two lower bounds."""
    return _number(b if infinite(a) and a < 0 else a if infinite(b) and b < 0 else np.maximum(a, b))


def smaller(a: Value, b: Value) -> Value:
    return _number(b if infinite(a) and a > 0 else a if infinite(b) and b > 0 else np.minimum(a, b))


@dataclass(frozen=True)
class Distribution:
    family: Family
    low: Value = -np.inf
    high: Value = np.inf

    @property
    def values(self) -> tuple[Value, ...]:
        return (*self.family.args, self.low, self.high)

    @property
    def names(self) -> frozenset[str]:
        return names(*self.values)

    @property
    def truncated(self) -> bool:
        return not (infinite(self.low) and infinite(self.high))

    @property
    def proper(self) -> bool:
        return self.family.proper or not any(map(infinite, self.support()))

    def map(self, change: Callable[[Value], Value]) -> "Distribution":
        *args, low, high = (change(v) if not infinite(v) else v for v in self.values)
        return Distribution(self.family.with_args(*args), low, high)

    def support(self) -> tuple[Value, Value]:
        """The least and the greatest possible value."""
        low, high = self.family.support()
        if self.family.discrete:
            return larger(low, np.ceil(self.low)), smaller(high, np.floor(self.high))
        return larger(low, self.low), smaller(high, self.high)

    def slack(self, x: Value) -> list[Value]:
        """How far x lies inside each finite end of the support."""
        low, high = self.support()
        return [sign * (x - end) for sign, end in ((1, low), (-1, high)) if not infinite(end)]

    def log_density_inside(self, x: Value) -> Value:
        """The log density, for x known to be inside the support."""
        return self.family.log_density(x) - self._log_mass()

    def log_density(self, x: Value) -> Value:
        return sum(map(wall, self.slack(x)), self.log_density_inside(x))

    def log_tails(self, x: Value) -> tuple[Value, Value]:
        """log P(X ≤ x) and log P(X > x)."""
        if not self.truncated:
            return self._family_tails(x)
        start, end = self._tails_at_ends()
        here, mass = self._family_tails(np.minimum(x, self.high)), self._log_mass()
        below, above = log_between(*start, *here) - mass, log_between(*here, *end) - mass
        return np.minimum(below, 0), np.minimum(above, 0)

    def _log_mass(self) -> Value:
        """The log probability that truncation keeps."""
        if not (self.truncated and self.proper):
            return 0.0
        if not self.family.proper:
            low, high = self.support()
            return np.log(high - low)
        start, end = self._tails_at_ends()
        return log_between(*start, *end)

    def _tails_at_ends(self) -> tuple[tuple[Value, Value], tuple[Value, Value]]:
        before = np.ceil(self.low) - 1 if self.family.discrete else self.low
        return self._family_tails(before), self._family_tails(self.high)

    def _family_tails(self, x: Value) -> tuple[Value, Value]:
        if infinite(x):
            return (0.0, -np.inf) if x > 0 else (-np.inf, 0.0)
        family = self.family
        x = np.floor(x) if family.discrete else x
        low, high = map(_number, family.support())
        if family.underflows:
            cdf, sf = (apply(partial(_far_tail, family, side), x, *family.args) for side in (0, 1))
        else:
            cdf, sf = family.log_tails(x)
        if not infinite(low):
            reached = np.heaviside(x - low, 1.0)
            cdf, sf = _choose(reached, cdf, -np.inf), _choose(reached, sf, 0.0)
        if not infinite(high):
            short = np.heaviside(high - x, 0.0)
            cdf, sf = _choose(short, cdf, 0.0), _choose(short, sf, -np.inf)
        return cdf, sf


def _number(value: Value) -> Value:
    return value if isinstance(value, Formula) or np.ndim(value) else float(value)


def _choose(condition: Value, usual: Value, otherwise: float) -> Value:
    """`where`, leaving the usual formula open to simplification if it always applies."""
    always = not isinstance(condition, Formula) and np.all(condition)
    return usual if always else where(condition, usual, otherwise)


def _far_tail(template: Family, side: int, x: Array, *args: Array) -> Value:
    """One log tail. Past underflow the density falls almost exponentially, which sums exactly."""
    family = template.with_args(*args)
    tail = family.log_tails(x)[side]
    if not np.any(lost := tail < -690):
        return tail
    outward = 2 * side - 1
    if family.discrete:
        first = family.log_density(x + side)
        ratio = np.nan_to_num(family.log_density(x + side + outward) - first, nan=-np.inf)
        far = first - np.log(-np.expm1(ratio))
    else:
        step = 1e-6 * np.abs(x) + 1e-300
        first = family.log_density(x)
        far = first - np.log((first - family.log_density(x + outward * step)) / step)
    return np.where(lost & np.isfinite(far), far, tail)[()]
