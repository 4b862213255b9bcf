"""Parameters and their priors. A plate is a group of parameters held as one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from math import isfinite
from typing import Generic, TypeVar

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution
from gridbayes.formula.operations import ANYTHING
from gridbayes.formula.properties import Range, bounds
from gridbayes.formula.tree import Members, Plate, Value, Variable, by_row, names, take_rows
from gridbayes.language.structure import cycle_error
from gridbayes.language.syntax import Statement

MAX_CELLS = 20_000_000  # candidates, at 160 MB for each array over them

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Parameter:
    """One parameter or, with a `plate`, one for each of its members.

    The arguments of a plate's prior then have a row for each member.
    """

    name: str
    statement: Statement
    prior: Distribution
    plate: Plate | None = None
    range: Range = (-np.inf, np.inf)  # of all that the prior allows
    grid: Array | None = None  # the candidates of `grid(n)`
    ranges: tuple[Range, ...] = ()  # of each member, where those differ
    codes: Array | None = None  # in rising order, if it holds only some of the plate's members

    @property
    def discrete(self) -> bool:
        return self.grid is not None or self.prior.family.discrete

    @cached_property
    def members(self) -> tuple[str, ...]:
        every = self.plate.members if self.plate else (self.name,)
        return every if self.codes is None else tuple(every[i] for i in self.codes.tolist())

    @property
    def variable(self) -> Value:
        """As a formula, which for a plate has a row for each member."""
        if not self.plate:
            return Variable(self.name)
        every = np.arange(len(self.members))
        return Members(self.plate, every if self.codes is None else self.codes)

    @property
    def member_ranges(self) -> dict[str, Range]:
        if self.ranges:
            return dict(zip(self.members, self.ranges, strict=True))
        return dict.fromkeys(self.members, self.range)

    @property
    def unrolled(self) -> list["Parameter"]:
        return list(map(self.member, range(len(self.members))))

    def member(self, i: int) -> "Parameter":
        if not self.plate:
            return self
        prior = self.prior.map(lambda value: take_rows(value, i))
        span = self.ranges[i] if self.ranges else self.range
        return Parameter(self.members[i], self.statement, prior, None, span, self.grid)

    def take(self, codes: Array) -> "Parameter":
        """Some of its members. It must hold its whole plate, if it has one."""
        if len(codes) == 1:
            return self.member(int(codes[0]))
        if len(codes) == len(self.members):
            return self
        prior = self.prior.map(lambda value: take_rows(value, codes))
        ranges = tuple(self.ranges[i] for i in codes) if self.ranges else ()
        return replace(self, prior=prior, ranges=ranges, codes=codes)


class ByMember(Mapping[str, Item], Generic[Item]):
    """A mapping from members' names, whose entries are made when first read.

    Each group of names comes with the function that makes its ith entry.
    """

    def __init__(self, groups: Iterable[tuple[tuple[str, ...], Callable[[int], Item]]]) -> None:
        self._makers = {
            name: (make, i) for members, make in groups for i, name in enumerate(members)
        }
        self._made: dict[str, Item] = {}

    def __getitem__(self, name: str) -> Item:
        if name not in self._made:
            make, i = self._makers[name]
            self._made[name] = make(i)
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __repr__(self) -> str:
        return repr(dict(self))


def in_dependency_order(parameters: Iterable[Parameter]) -> tuple[Parameter, ...]:
    """Each after those that its prior uses, with its range and its stated grid filled in."""
    nodes = {parameter.name: parameter for parameter in parameters}
    owner = {member: name for name, node in nodes.items() for member in node.members}
    parents = {name: sorted({owner[m] for m in node.prior.names}) for name, node in nodes.items()}
    try:
        order = list(TopologicalSorter(parents).static_order() if any(parents.values()) else nodes)
    except CycleError as error:
        circle = error.args[1][::-1]
        raise cycle_error(nodes[circle[0]].statement.place, circle) from None
    ordered, ranges = [], dict[str, Range]()
    for node in map(nodes.__getitem__, order):
        ordered.append(_completed(node, ranges))
        ranges |= ordered[-1].member_ranges
    return tuple(ordered)


def _completed(node: Parameter, ranges: Mapping[str, Range]) -> Parameter:
    statement, (low, high) = node.statement, node.prior.support()

    def span(rows: int | slice) -> Range:
        return bounds(take_rows(low, rows), ranges)[0], bounds(take_rows(high, rows), ranges)[1]

    each = map(span, range(len(node.members))) if by_row(low) or by_row(high) else ()
    grid = (
        _stated_grid(statement, node.prior)
        if statement.grid and not node.prior.family.labels
        else None
    )
    return replace(node, range=span(slice(None)), grid=grid, ranges=tuple(each))


def _stated_grid(statement: Statement, prior: Distribution) -> Array:
    assert statement.grid
    if prior.family.discrete:
        raise statement.body.place.error("This family is discrete already. Remove `grid`.")
    lows, highs = (ANYTHING if names(end) else bounds(end, {}) for end in prior.support())
    low, high = lows[0], highs[1]
    if lows[1] != low or highs[0] != high or not isfinite(high - low):
        raise statement.body.place.error(
            "`grid` needs a prior with two fixed bounds. Add `truncated(low, high)`, "
            "or drop `grid` and let the engine place one."
        )
    if statement.grid > MAX_CELLS:
        raise statement.place.error(f"This passes the limit of {MAX_CELLS:,} cells. Drop `grid`.")
    steps = np.arange(float(statement.grid))
    # One division, so that 0.665 on a grid from 0 to 1 is the number that people type.
    candidates: Array = (low * steps[::-1] + high * steps) / steps[-1]
    candidates[0], candidates[-1] = low, high
    return candidates
