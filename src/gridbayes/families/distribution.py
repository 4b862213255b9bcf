"""A family, perhaps truncated: the right-hand side of a `~`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.family import Family
from gridbayes.families.transform import infinite
from gridbayes.formula.logarithms import log_between
from gridbayes.formula.tree import (
    Formula,
    Value,
    add,
    apply,
    by_row,
    defined,
    log_indicator,
    names,
    where,
)
from gridbayes.numerics.roots import first_reaching
from gridbayes.numerics.special import logit, ndtr, ndtri

__all__ = ["Distribution", "infinite", "larger", "smaller"]

# Normal scores for the trapezoid rule, which converges geometrically on a smooth quantile function.
SPACING = 0.5
SCORES = np.arange(-7.5, 8, SPACING)
NEGLIGIBLE = 1e-12  # in each tail, when a truncated count's moments are summed
MAX_TERMS = 10_000  # of such a sum
MAX_MISSED = 1e-5  # probability that those terms may leave out, far below any target
UNDERFLOW = -690  # the log of 1e-300, below which a tail has begun to lose digits
STEP = 1e-3  # of a central difference, as a share of the room on either side
LEAST_STEP = 1e-9  # of a search, relative to its start, so that rounding does not swallow it
MAX_SCORE = 9  # Normal scores beyond this are levels that round to 1


def larger(a: Value, b: Value) -> Value:
    """The tighter of two lower bounds."""
    return _tighter(np.maximum, -np.inf, a, b)


def smaller(a: Value, b: Value) -> Value:
    """The tighter of two upper bounds."""
    return _tighter(np.minimum, np.inf, a, b)


def _tighter(pick: np.ufunc, absent: float, a: Value, b: Value) -> Value:
    if infinite(a) and a == absent:
        return _number(b)
    return _number(a if infinite(b) and b == absent else pick(a, b))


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
        return self.with_values(*(change(v) if not infinite(v) else v for v in self.values))

    def with_values(self, *values: Value) -> "Distribution":
        *args, low, high = values
        return Distribution(self.family.with_args(*args), low, high)

    def support(self) -> tuple[Value, Value]:
        """The least and the greatest possible value."""
        low, high = self.family.support()
        if not self.truncated:
            return _number(low), _number(high)
        if self.family.discrete:
            return larger(low, np.ceil(self.low)), smaller(high, np.floor(self.high))
        return larger(low, self.low), smaller(high, self.high)

    def components(self) -> list[tuple[Value, "Distribution"]]:
        """As a plain mixture, after weights that need not add up to 1. Most have one component.

        Nested mixtures are multiplied out, and truncation is passed on to each part.
        """
        found = []
        for weight, part in self.family.weighted_components():
            inner = part.components()
            total = add([share for share, _ in inner])
            for share, leaf in inner:
                own = weight * share / total if len(inner) > 1 else weight
                if self.truncated:
                    ends = larger(leaf.low, self.low), smaller(leaf.high, self.high)
                    cut = Distribution(leaf.family, *ends)
                    own, leaf = own * np.exp(cut._log_mass() - leaf._log_mass()), cut
                found += [(own, leaf)] if names(own) or np.any(own) else []
        return found or [(1.0, self)]

    def slack(self, x: Value) -> list[Value]:
        """How far x lies inside each finite end of the support."""
        low, high = self.support()
        return [sign * (x - end) for sign, end in ((1, low), (-1, high)) if not infinite(end)]

    def log_density_inside(self, x: Value) -> Value:
        """The log density, for x known to be inside the support."""
        return self.family.log_density(x) - self._log_mass()

    def log_density(self, x: Value) -> Value:
        return sum(map(log_indicator, self.slack(x)), self.log_density_inside(x))

    def log_tails(self, x: Value) -> tuple[Value, Value]:
        """log P(X ≤ x) and log P(X > x)."""
        if not self.truncated:
            return self._family_tails(x)
        start, end = self._tails_at_ends()
        here, mass = self._family_tails(np.minimum(x, self.high)), self._log_mass()
        below, above = log_between(*start, *here) - mass, log_between(*here, *end) - mass
        return np.minimum(below, 0), np.minimum(above, 0)

    def moments(self) -> tuple[Value, Value]:
        """The mean and the variance. Those of a truncated family are found numerically."""
        if not self.truncated:
            return self.family.moments()
        mean, variance = (apply(partial(_truncated_moment, self, k), *self.values) for k in (1, 2))
        return mean, variance

    def quantile(self, levels: Array) -> Array:
        """Needs numbers for arguments."""
        if not self.truncated and (known := self.family.quantile(levels)) is not None:
            return np.asarray(known)
        low, high = self.support()
        centre, variance = self.family.moments()
        shape = np.broadcast(levels, *self.values).shape
        centre = np.nan_to_num(centre, posinf=0.0)
        step = np.nan_to_num(np.sqrt(variance), nan=1.0, posinf=1.0)
        step = step + LEAST_STEP * abs(centre) + np.exp(UNDERFLOW)
        score = np.nan_to_num(ndtri(levels)).clip(-MAX_SCORE, MAX_SCORE)
        # The first bracket is half a step wide, about the quantile of a Normal like this.
        guess = np.clip(centre + step * (score - 0.25), low, high)

        odds, found = logit(levels), np.full(shape, np.nan)
        for atom in () if self.family.discrete else self.family.atoms():
            # A search would only close in on a jump.
            before, through = (self._log_odds(x) for x in (np.nextafter(atom, -np.inf), atom))
            found = np.where((before < odds) & (odds <= through), atom, found)
        rest = np.isnan(found)

        def flat(x: Value) -> Array:
            return np.asarray(np.broadcast_to(x, shape)[rest])

        every, odds = self.map(lambda x: flat(x) if np.ndim(x) else x), flat(odds)

        def excess(x: Array, which: Array) -> Array:
            some = every.map(lambda value: value[which] if np.ndim(value) else value)
            return np.asarray(some._log_odds(x) - odds[which])

        found[rest] = first_reaching(excess, flat(guess), flat(step / 2), self.family.discrete)
        return found

    def _log_odds(self, x: Array) -> Array:
        below, above = self.log_tails(x)
        return np.asarray(below - above)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        """Needs numbers for arguments."""
        if not self.truncated:
            return np.asarray(self.family.draw(rng, size), dtype=float)
        return self.quantile(rng.random(size))

    def widened(self, factor: float, on_grid: bool) -> "Distribution | None":
        """About `factor` times as wide; None if its width cannot be changed alone."""
        wider = self.family.widened(factor, on_grid)
        return replace(self, family=wider) if wider and wider.args != self.family.args else None

    def _log_mass(self) -> Value:
        """The log probability that truncation keeps."""
        if not (self.truncated and self.proper):
            return 0.0
        if not self.family.proper:
            low, high = self.support()
            return np.log(high - low)
        start, end = self._tails_at_ends()
        if infinite(self.low) or infinite(self.high):  # a single tail is far quicker
            return end[0] if infinite(self.low) else start[1]
        return log_between(*start, *end)

    def _tails_at_ends(self) -> tuple[tuple[Value, Value], tuple[Value, Value]]:
        before = np.ceil(self.low) - 1 if self.family.discrete else self.low
        if self.family.has_point_masses and not (self.family.discrete or infinite(before)):
            before = np.nextafter(before, -np.inf)  # a single value at the lower end is kept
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
    return value if isinstance(value, Formula) or by_row(value) else float(value)


def _choose(condition: Value, usual: Value, otherwise: float) -> Value:
    """`where`, leaving the usual formula open to simplification if it always applies."""
    always = not isinstance(condition, Formula) and np.asarray(condition).all()
    return usual if always else where(condition, usual, otherwise)


def _truncated_moment(template: Distribution, power: int, *values: Array) -> Value:
    """By summing over whole outcomes, or else by integrating the quantile function."""
    of = template.with_values(*(v if infinite(v) else np.asarray(v)[..., None] for v in values))
    if of.family.discrete:
        first, last = np.split(of.quantile(np.array([NEGLIGIBLE, 1 - NEGLIGIBLE])), 2, axis=-1)
        x = first + np.arange(min(np.max(last - first) + 1, MAX_TERMS))
        p = np.exp(defined(of.log_density(x)))
    else:
        x, p = of.quantile(ndtr(SCORES)), np.exp(-(SCORES**2) / 2) * SPACING / np.sqrt(2 * np.pi)
    mean = (p * x).sum(axis=-1, keepdims=True) / p.sum(axis=-1, keepdims=True)
    moment = mean[..., 0] if power == 1 else (p * np.square(x - mean)).sum(axis=-1)
    lost = abs(p.sum(axis=-1) - 1) > MAX_MISSED
    if any(map(infinite, of.support())):
        lost = lost | np.isinf(template.with_values(*values).family.moments()[power - 1])
    return np.where(lost, np.inf, moment)[()]


def _far_tail(template: Family, side: int, x: Array, *args: Array) -> Value:
    """One log tail. Past underflow it is found from how fast the density falls at x."""
    family = template.with_args(*args)
    tail = family.log_tails(x)[side]
    if not np.any(lost := tail < UNDERFLOW):
        return tail
    outward = 2 * side - 1
    if family.discrete:  # a geometric series
        first = family.log_density(x + side)
        ratio = np.nan_to_num(family.log_density(x + side + outward) - first, nan=-np.inf)
        far = first - np.log(-np.expm1(ratio))
    else:  # exact for an exponential tail, and for a power law
        (low, high), mean = family.support(), family.moments()[0]
        room = np.minimum(np.minimum(x - low, high - x), np.abs(x - np.nan_to_num(mean, posinf=0)))
        step = STEP * room
        inner, here, outer = (family.log_density(x + k * outward * step) for k in (-1, 0, 1))
        fall, bend = (inner - outer) / 2, inner - 2 * here + outer
        far = here + np.log(step) - np.log(fall - bend / fall)
    return np.where(lost & np.isfinite(far), far, tail)[()]
