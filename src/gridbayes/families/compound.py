"""Families that are made from others: a shift, a mixture, and the least of several draws."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator

from gridbayes.belief import Array
from gridbayes.families.discrete import Bernoulli
from gridbayes.families.distribution import Distribution, infinite
from gridbayes.families.family import REAL, WHOLE, Domain, Family, Pair, Requirement, Size
from gridbayes.families.labelled import (
    complementary,
    drawn_position,
    log_shares,
    numbered,
    weight_requirements,
)
from gridbayes.formula.logarithms import log1mexp, log_add
from gridbayes.formula.operations import equal
from gridbayes.formula.tree import Formula, Value, add, defined, log_indicator, names, times, where


class Shifted(Family):
    """An onset plus a draw from a family. The onset is its last argument."""

    def __init__(self, inner: Family, onset: Value) -> None:
        super().__init__(*inner.args, onset)
        self.inner, self.onset, self.domains = inner, onset, inner.domains
        self.proper, self.heavy_tails = inner.proper, inner.heavy_tails
        self.outcomes = Domain(f"{inner.outcomes.phrase}, once shifted back", whole=inner.discrete)

    def with_args(self, *args: Value) -> Family:
        return Shifted(self.inner.with_args(*args[:-1]), args[-1])

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def has_point_masses(self) -> bool:
        return self.inner.has_point_masses

    def requirements(self) -> Iterator[Requirement]:
        yield from self.inner.requirements()
        yield Requirement(f"The shift of {self.name}", self.onset, WHOLE if self.discrete else REAL)

    def produces(self, x: Array) -> Array:
        return self.outcomes.holds(x) if names(self.onset) else self.inner.produces(x - self.onset)

    def has_mass(self, x: Value) -> Value:
        return self.inner.has_mass(x - self.onset)

    def weighted_components(self) -> list[tuple[Value, Distribution]]:
        def shifted(part: Distribution) -> Distribution:
            ends = map(self._moved, (part.low, part.high))
            return Distribution(Shifted(part.family, self.onset), *ends)

        return [(weight, shifted(part)) for weight, part in self.inner.weighted_components()]

    def _moved(self, end: Value) -> Value:
        return end if infinite(end) else end + self.onset

    def atoms(self) -> list[Value]:
        return [atom + self.onset for atom in self.inner.atoms()]

    def support(self) -> Pair:
        low, high = map(self._moved, self.inner.support())
        return low, high

    def to_normal(self, x: Value) -> Pair | None:
        return self.inner.to_normal(x - self.onset)

    def log_density(self, x: Value) -> Value:
        return self.inner.log_density(x - self.onset)

    def log_tails(self, x: Value) -> Pair:
        return Distribution(self.inner).log_tails(x - self.onset)

    def moments(self) -> Pair:
        mean, variance = self.inner.moments()
        return mean + self.onset, variance

    def spread(self) -> Pair | None:
        spread = self.inner.spread()
        if spread and all(map(infinite, self.support())):  # a bound would carry the shift itself
            return spread[0] + self.onset, spread[1]
        return spread

    def draw(self, rng: Generator, size: Size) -> Any:
        return self.onset + self.inner.draw(rng, size)

    def widened(self, factor: float, on_grid: bool) -> Family | None:
        wider = self.inner.widened(factor, on_grid)
        return wider and Shifted(wider, self.onset)


class Point(Family):
    """A single value, as a component of a mixture."""

    @property
    def has_point_masses(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("A single value in a Mixture", self.args[0], REAL)

    @property
    def discrete(self) -> bool:
        return not names(*self.args) and bool(WHOLE.holds(np.asarray(self.args[0])).all())

    def has_mass(self, x: Value) -> Value:
        return equal(x, self.args[0])

    def atoms(self) -> list[Value]:
        return [self.args[0]]

    def support(self) -> Pair:
        return self.args[0], self.args[0]

    def produces(self, x: Array) -> Array:
        return np.asarray(self.has_mass(x) > 0)

    def log_density(self, x: Value) -> Value:
        return 0.0

    def log_tails(self, x: Value) -> Pair:
        return 0.0, -np.inf

    def moments(self) -> Pair:
        return self.args[0], 0.0

    def draw(self, rng: Generator, size: Size) -> Any:
        return np.broadcast_to(self.args[0], size)


class Mixture(Family):
    """Its arguments are the weights, and then the values of each component in turn.

    A probability outweighs any density, so at a value to which some component gives probability
    the continuous components add nothing.
    """

    def __init__(self, weights: Sequence[Value], components: Sequence[Distribution]) -> None:
        super().__init__(*weights, *(value for part in components for value in part.values))
        self.weights, self.components = weights, components
        self.heavy_tails = any(part.family.heavy_tails for part in components)
        whole = all(part.family.discrete for part in components)
        self.outcomes = Domain("a value that one of its components can give", whole=whole)

    def with_args(self, *args: Value) -> Family:
        rest = iter(args)
        weights = list(islice(rest, len(self.weights)))
        parts = [part.with_values(*islice(rest, len(part.values))) for part in self.components]
        return Mixture(weights, parts)

    @property
    def has_point_masses(self) -> bool:
        return any(part.family.has_point_masses for part in self.components)

    def requirements(self) -> Iterator[Requirement]:
        yield from weight_requirements(self.name, self.weights)
        for part in self.components:
            yield from (found._replace(position=None) for found in part.family.requirements())

    def produces(self, x: Array) -> Array:
        each = (part.family.produces(x) * _within(part, x) for part in self.components)
        return np.asarray(add(list(each)) > 0)

    def has_mass(self, x: Value) -> Value:
        return np.sign(add([_has_mass(part, x) for part in self.components]))

    def support(self) -> Pair:
        lows, highs = zip(*(part.support() for part in self.components), strict=True)
        return _outermost(np.minimum, lows), _outermost(np.maximum, highs)

    def _sources(self, x: Value) -> list[Value]:
        """For each component: 1 where x may have come from it, and 0 elsewhere."""
        is_density = 1 - self.has_mass(x)
        return [
            _has_mass(part, x)
            if part.family.discrete or isinstance(part.family, Point)
            else np.maximum(_has_mass(part, x), is_density * _within(part, x))
            for part in self.components
        ]

    def log_density(self, x: Value) -> Value:
        terms = []
        each = zip(log_shares(self.weights), self.components, self._sources(x), strict=True)
        for log_share, part, possible in each:
            if not isinstance(possible, Formula) and not np.any(possible):
                continue
            moves = names(*part.support()) and not isinstance(part.family, Point)
            own = defined(part.log_density(x)) if moves else part.log_density_inside(x)
            always = not isinstance(possible, Formula) and np.all(possible)
            terms.append(log_share + (own if always else where(possible, own, -np.inf)))
        return log_add(terms)

    def factors(self, x: Array) -> Iterator[tuple[Array, Array, Distribution]]:
        """A row that only one component can give is a choice of it, and then a draw from it.

        So the two parts of a hurdle are fitted apart, each by the method that suits it.
        """
        if names(*(sources := self._sources(x))):
            return
        possible = np.array([np.broadcast_to(source, x.shape) for source in sources]) > 0
        known, position = possible.sum(axis=0) == 1, 1.0 * possible.argmax(axis=0)
        yield ~known, x, Distribution(self)
        if complementary(self.weights):
            yield known, position, Distribution(Bernoulli(self.weights[1]))
        else:
            yield known, position, Distribution(numbered(self.weights))
        for part, own in zip(self.components, possible, strict=True):
            if not isinstance(part.family, Point):
                yield known & own, x, part

    def log_tails(self, x: Value) -> Pair:
        shares, tails = log_shares(self.weights), [part.log_tails(x) for part in self.components]
        below, above = (
            log_add([share + tail[side] for share, tail in zip(shares, tails, strict=True)])
            for side in (0, 1)
        )
        return below, above

    def moments(self) -> Pair:
        shares = [weight / add(self.weights) for weight in self.weights]
        each = list(zip(shares, (part.moments() for part in self.components), strict=True))
        mean = add([times(share, centre) for share, (centre, _) in each])
        variance = add([times(share, v + np.square(centre - mean)) for share, (centre, v) in each])
        return mean, np.fmin(variance, np.inf)  # ∞ − ∞, where a component has no mean

    def weighted_components(self) -> list[tuple[Value, Distribution]]:
        return list(zip(self.weights, self.components, strict=True))

    def atoms(self) -> list[Value]:
        return [atom for part in self.components for atom in part.family.atoms()]

    def draw(self, rng: Generator, size: Size) -> Any:
        position = drawn_position(log_shares(self.weights), rng, size)
        draws = np.stack([part.draw(rng, size) for part in self.components])
        return np.take_along_axis(draws, position[None], axis=0)[0]

    def widened(self, factor: float, on_grid: bool) -> Family | None:
        wider = [part.widened(factor, on_grid) or part for part in self.components]
        return Mixture(self.weights, wider)


def _within(part: Distribution, x: Value) -> Value:
    """1 where x is between those ends of the support that are known."""
    low, high = part.support()
    ends = ((1, low), (-1, high))
    inside = [
        log_indicator(sign * (x - end)) for sign, end in ends if not (infinite(end) or names(end))
    ]
    return np.exp(add(inside))


def _has_mass(part: Distribution, x: Value) -> Value:
    if isinstance(part.family, Point):
        return part.family.has_mass(x)
    own = equal(x, np.floor(x)) if part.family.discrete else part.family.has_mass(x)
    return own * _within(part, x) if isinstance(own, Formula) or np.any(own) else 0.0


def _outermost(pick: np.ufunc, ends: Sequence[Value]) -> Value:
    result = ends[0]
    for end in ends:
        if infinite(end):
            return end
        result = result if end is result else pick(result, end)
    return result


class Minimum(Family):
    """The least of `count` independent draws from a continuous distribution."""

    def __init__(self, inner: Distribution, count: int) -> None:
        super().__init__(*inner.values)
        self.inner, self.count = inner, count
        self.outcomes, self.heavy_tails = inner.family.outcomes, inner.family.heavy_tails

    def with_args(self, *args: Value) -> Family:
        return Minimum(self.inner.with_values(*args), self.count)

    @property
    def name(self) -> str:
        return self.inner.family.name

    def requirements(self) -> Iterator[Requirement]:
        return self.inner.family.requirements()

    def support(self) -> Pair:
        return self.inner.support()

    def log_density(self, x: Value) -> Value:
        others_above = (self.count - 1) * self.inner.log_tails(x)[1]
        return np.log(self.count) + self.inner.log_density_inside(x) + others_above

    def log_tails(self, x: Value) -> Pair:
        all_above = self.count * self.inner.log_tails(x)[1]
        return log1mexp(all_above), all_above

    def moments(self) -> Pair:
        """Those of one draw. This is never an outcome, so they only start a quantile's search."""
        return self.inner.family.moments()

    def spread(self) -> Pair | None:
        return None if self.inner.truncated else self.inner.family.spread()

    def draw(self, rng: Generator, size: Size) -> Any:
        return self.inner.draw(rng, (self.count, *size)).min(axis=0)

    def widened(self, factor: float, on_grid: bool) -> Family | None:
        wider = self.inner.widened(factor, on_grid)
        return Minimum(wider, self.count) if wider else None


class Factor(Family):
    """A term of the likelihood that belongs to no row, taken as the density of an outcome of 0.

    Its arguments are its log, and a slack that must not be negative. The slack is an end of the
    support, so that inference can bound a coordinate by it and meet no cliff.
    """

    def support(self) -> Pair:
        return -self.args[1], np.inf

    def log_density(self, x: Value) -> Value:
        return self.args[0]
