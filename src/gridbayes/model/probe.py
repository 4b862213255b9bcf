"""Looking for parameter values that the priors allow and an argument does not.

Interval arithmetic clears most arguments. It is too cautious to condemn one, as
`p * a + (1 - p) * b` shows, so that takes an actual counterexample.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.distribution import infinite
from gridbayes.families.family import Domain
from gridbayes.formula.operations import ANYTHING, rule_of
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import bounds
from gridbayes.formula.tree import Formula, Value, arrays, by_row, names, parts, take_rows
from gridbayes.model.parameter import ByMember
from gridbayes.model.problem import Problem

PROBES = 256  # points, enough to meet every corner of four parameters' ranges
ROW_PROBES = 16  # of those, tried singly on rows whose data look suspect
MANY_ROWS = 2000  # beyond which a subset is probed, to keep the arrays small
EDGE = 1e-9  # how near a probe comes to a finite bound, which itself has no weight
FURTHEST = 1e15  # how far one goes where there is no bound: whole numbers are still exact
ROUNDING = 1e-12  # a result this near to a whole number is taken for it


class Probe:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        nodes = (*problem.nodes, *problem.future_nodes)
        self._variables = (
            ByMember((n.members, n.member) for n in nodes)
            if problem.future_nodes
            else problem.parameters
        )
        self._known: dict[str, Array] = {}

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def values(self, value: Value, which: slice = slice(None)) -> Array:
        """The value at points from all over the priors, many of them extreme."""
        return _at(value, self._points(names(value)), which)

    def counterexample(self, value: Formula, domain: Domain) -> float | None:
        """A value outside the domain that the priors let this take; NaN if it is undefined."""
        if self._clears(value, domain) and not self._risks(value):
            return None
        value = _rows_to_probe(value)
        result = self.values(value)
        # A NaN from overflow, as in exp(x) / (1 + exp(x)), is no fault of the model.
        undefined = np.zeros(result.shape, bool)
        for inner, allowed in self._risks(value):
            of_data = isinstance(inner, np.ndarray)  # as the x of x**a is
            undefined |= ~allowed.reaches(inner[:, None] if of_data else self.values(inner))
        rounded = np.where(abs(result - np.round(result)) < ROUNDING, np.round(result), result)
        bad = result[np.where(np.isnan(result), undefined, ~domain.reaches(rounded))]
        if not len(bad):
            return None
        # The one that misses by nearest to a half reads best in a message.
        nearest = np.clip(np.round(bad) if domain.whole else bad, domain.low, domain.high)
        return float(bad[np.argsort(abs(np.log(2 * abs(bad - nearest))))[0]])

    def broken_rows(self, value: Formula) -> Array:
        """Rows whose data leave the formula without a finite value, as log(0) may or may not."""
        broken = np.any([~np.isfinite(column) for column in arrays(value)], axis=0)
        if broken.any():
            suspect = take_rows(value, broken)
            undefined, unbounded = np.zeros(broken.sum(), bool), np.ones(broken.sum(), bool)
            for i in range(ROW_PROBES):
                result = self.values(suspect, slice(i, i + 1))[:, 0]
                undefined |= np.isnan(result)
                unbounded &= np.isinf(result)
            broken[broken.copy()] = undefined | unbounded
        return np.asarray(broken)

    def _points(self, wanted: frozenset[str]) -> Mapping[str, Array]:
        points = self._known
        for name in sorted(wanted - points.keys()):
            parameter = self._variables[name]
            low, high = parameter.prior.support()
            self._points(names(low, high))
            if name in points:
                continue
            # A third of the points lie next to each end, so that corners are tried too.
            share = np.clip(3 * self._rng.random(PROBES) - 1, EDGE, 1 - EDGE)
            far = EDGE * (FURTHEST / EDGE) ** share
            if parameter.grid is not None:
                value = parameter.grid[(share * len(parameter.grid)).astype(int)]
            elif infinite(low) and infinite(high):
                value = far * self._rng.choice([-1, 1], PROBES)
            elif infinite(high):
                value = _at(low, points) + far
            elif infinite(low):
                value = _at(high, points) - far
            else:
                value = _at(low, points) * (1 - share) + _at(high, points) * share
            points[name] = np.round(value) if parameter.prior.family.discrete else value
        return points

    def _clears(self, value: Value, domain: Domain) -> bool:
        if domain.whole:
            return False
        if domain.low == -np.inf:
            return True
        low, high = bounds(value, self.problem.ranges)
        return domain.low <= low and high <= domain.high

    def _risks(self, value: Value) -> list[tuple[Value, Domain]]:
        """Arguments of log, sqrt and the like that might leave their domains."""
        domains = ((part, rule_of(part.op).domain) for part in parts(value))
        inner = [(part.args[0], Domain("", *ends)) for part, ends in domains if ends != ANYTHING]
        return [(arg, domain) for arg, domain in inner if not self._clears(arg, domain)]


def _at(value: Value, points: Mapping[str, Array], which: slice = slice(None)) -> Array:
    return evaluate(value, {name: points[name][which] for name in names(value)})


def _rows_to_probe(value: Formula) -> Value:
    """Of very many rows, the extreme ones and a spread of the rest."""
    columns = arrays(value)
    if not by_row(value) or len(columns[0]) <= MANY_ROWS:
        return value
    spread = np.linspace(0, len(columns[0]) - 1, MANY_ROWS // 2).astype(int)
    extremes = [pick(column) for column in columns for pick in (np.argmin, np.argmax)]
    return take_rows(value, np.concatenate([spread, extremes]))
