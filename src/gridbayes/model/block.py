"""A block: parameters that are independent of the others in the posterior, and their density."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError
from gridbayes.families.continuous import Normal
from gridbayes.families.distribution import larger, smaller
from gridbayes.formula.operations import rule_of
from gridbayes.formula.properties import Range, bounds, curvature
from gridbayes.formula.regions import Cell
from gridbayes.formula.sufficient import least, total
from gridbayes.formula.tree import (
    Formula,
    Value,
    Variable,
    add,
    alike,
    defined,
    log_indicator,
    names,
    parts,
    substitute,
    summands,
)
from gridbayes.language.syntax import listing
from gridbayes.model.facts import cells_of, is_convex
from gridbayes.model.parameter import Parameter
from gridbayes.model.problem import Observation
from gridbayes.numerics.newton import Maxima

FEW = 100  # parameters, beyond which the bounds that data set are not worth working out


@dataclass(frozen=True, eq=False)
class Block:
    """Its `parameters`, and all that is built from them, are single: plates are unrolled there."""

    nodes: tuple[Parameter, ...]  # parameters and plates, each after those that its prior uses
    observations: tuple[Observation, ...]
    maxima: Maxima | None = field(default=None, kw_only=True)  # unconstrained, if already found

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(member for node in self.nodes for member in node.unrolled)

    @property
    def first(self) -> str:
        """Its first parameter's name, which no other block has."""
        return self.nodes[0].members[0]

    @property
    def dimensions(self) -> int:
        """The number of continuous parameters."""
        return sum(len(node.members) for node in self.nodes if not node.discrete)

    @cached_property
    def _unrolled(self) -> list[Observation]:
        return [part for observation in self.observations for part in observation.by_member()]

    @cached_property
    def continuous(self) -> list[Parameter]:
        """Each after those that its prior, or its limits, can depend on."""
        parents = frozenset().union(*(p.prior.names for p in self.parameters))

        def goes_last(parameter: Parameter) -> bool:
            solved = [_solve(s, parameter.name) for s in self.slack if parameter.name in s.names]
            return bool(solved) and all(solved) and parameter.name not in parents

        return sorted((p for p in self.parameters if not p.discrete), key=goes_last)

    @cached_property
    def discrete(self) -> list[Parameter]:
        return [member for node in self.nodes if node.discrete for member in node.unrolled]

    @cached_property
    def _terms(self) -> list[tuple[Value, list[Value]]]:
        return [observation.terms() for observation in self._unrolled]

    @cached_property
    def log_likelihood(self) -> Value:
        ones = (np.ones(len(observation.x)) for observation in self._unrolled)
        return add([total(term, w) for (term, _), w in zip(self._terms, ones, strict=True)])

    @cached_property
    def log_prior(self) -> Value:
        return add([_log_prior(parameter) for parameter in self.parameters])

    @property
    def log_joint(self) -> Value:
        """Of the parameters and the data: −∞ wherever a slack is negative."""
        return self.log_prior + self.log_likelihood + add([*map(log_indicator, self.slack)])

    @cached_property
    def slack(self) -> list[Formula]:
        """What the data, or a discrete prior, require not to be negative."""
        bounded = (seen for seen in self.observations if names(*seen.distribution.support()))
        slacks = (s for seen in bounded for part in seen.by_member() for s in part.terms()[1])
        slack = [least(s) for s in slacks if isinstance(s, Formula)]
        nodes = (node for node in self.nodes if node.discrete and names(*node.prior.support()))
        moving = (p for node in nodes for p in node.unrolled)
        return slack + [s for p in moving for s in p.prior.slack(Variable(p.name))]

    @cached_property
    def limits(self) -> Mapping[str, tuple[Value, Value]]:
        """Bounds that the data put on parameters, as `y ~ Uniform(0, top)` does on `top`.

        As the end of a coordinate's range, a cliff in the density costs no accuracy.
        """
        order = [p.name for p in self.discrete + self.continuous]
        limits = dict.fromkeys(order, (-np.inf, np.inf))
        for slack in self.slack:
            name = max(slack.names, key=order.index)
            if solved := _solve(slack, name):
                (slope, root), (low, high) = solved, limits[name]
                limits[name] = (
                    (larger(low, root), high) if slope > 0 else (low, smaller(high, root))
                )
        return limits

    def support(self, parameter: Parameter) -> tuple[Value, Value]:
        """The ends of its prior, or its limits where those are tighter."""
        (low, high), (floor, ceiling) = parameter.prior.support(), self.limits[parameter.name]
        return larger(low, floor), smaller(high, ceiling)

    @cached_property
    def ranges(self) -> Mapping[str, Range]:
        """Where each parameter can lie, given the data."""
        ranges = {name: span for node in self.nodes for name, span in node.member_ranges.items()}
        few = len(ranges) <= FEW
        for p in self.discrete + self.continuous if few and self.slack else ():
            low, high = self.support(p)
            ranges[p.name] = bounds(low, ranges)[0], bounds(high, ranges)[1]
        return ranges

    @cached_property
    def ragged_facts(self) -> list[Observation]:
        """Those that may leave a region in separate parts, or that give no slack to aim by."""
        continuous = {member for node in self.nodes if not node.discrete for member in node.members}
        facts = (seen for seen in self.observations if seen.statement.kind == "observe")
        return [f for f in facts if f.distribution.names & continuous and not is_convex(f)]

    @cached_property
    def cells(self) -> list[Cell]:
        """Of the region that the facts allow, if any is ragged."""
        if not self.ragged_facts:
            return []
        return cells_of(self.ragged_facts, tuple(self.slack), {p.name for p in self.discrete})

    @cached_property
    def jumps(self) -> frozenset[str]:
        """The parameters along which the likelihood moves in steps, as at a change point."""
        steps = (part for term, _ in self._terms for part in parts(term) if rule_of(part.op).steps)
        return names(*(step for step in steps if len(step.names) == 1))

    @cached_property
    def log_concave(self) -> bool:
        """If so there is one mode at most, and the tails fall at least exponentially."""
        if self.discrete or np.isfinite(list(self.ranges.values())).any() or self.slack:
            return False
        return all(curvature(term) <= 0 for term in [self.log_prior, *(t for t, _ in self._terms)])

    @cached_property
    def has_one_peak(self) -> bool:
        """Whether the likelihood is known to have a single hill, and the priors are fixed.

        A log likelihood that is concave has. So has that of a Normal with a linear mean and one
        unknown scale, which is concave in coefficients / scale and 1 / scale, censored or not.
        """
        if self.discrete or self.slack or any(p.prior.names for p in self.parameters):
            return False
        if any(seen.distribution.names - self.ranges.keys() for seen in self.observations):
            return False  # those others have been integrated out
        lines = [observation.distribution for observation in self._unrolled]
        if lines and all(isinstance(of.family, Normal) and not of.truncated for of in lines):
            means, (scale, *others) = zip(*(of.family.args for of in lines), strict=True)
            if isinstance(scale, Variable) and all(alike(scale, other) for other in others):
                return scale.name not in names(*means) and all(curvature(m) == 0 for m in means)
        return bool(lines) and all(curvature(term) <= 0 for term, _ in self._terms)


class Impossible(FitError):
    """No parameter values can produce the block's data."""

    def __init__(self, block: Block) -> None:
        names = listing(node.name for node in block.nodes)
        super().__init__(f"The priors of {names} allow no values at all. Check their bounds.")
        self.block = block


def _solve(slack: Formula, name: str) -> tuple[float, Value] | None:
    """If the slack is a straight line in this parameter: its slope, and where it is zero."""
    terms = summands(slack)
    mine = add([term for term in terms if name in names(term)])
    if mine.names != {name} or curvature(mine) != 0 or not (slope := substitute(mine, {name: 1.0})):
        return None
    return slope, add([term for term in terms if name not in names(term)]) / -slope


def _log_prior(parameter: Parameter) -> Value:
    x, prior = Variable(parameter.name), parameter.prior
    if parameter.grid is None:
        return prior.log_density_inside(x)
    # The candidates' densities, divided by their sum. Truncation cancels.
    candidates: Array = parameter.grid
    weights = defined(prior.family.log_density(candidates))
    peak = -least(-weights)
    return (
        prior.family.log_density(x)
        - peak
        - np.log(total(np.exp(weights - peak), np.ones(len(candidates))))
    )
