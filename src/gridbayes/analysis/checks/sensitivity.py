"""How the posterior and the best action move when one line's prior is made wider or narrower.

A cheap block is fitted again. A costly one has its draws reweighted by the ratio of the two priors,
which is importance sampling, and is fitted again only if the weights' tail is too heavy.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridbayes.analysis.checks.priors import allows
from gridbayes.analysis.decision.utility import Utilities, weigh
from gridbayes.analysis.simulation import HUGE, is_cheap, is_small, posterior_draws
from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Value, Variable, by_row, names
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.solver import solve
from gridbayes.inference.summary import LEVELS
from gridbayes.model import validity
from gridbayes.model.parameter import Parameter
from gridbayes.numerics.pareto import pareto_k

DRAWS = 8_000  # which give a shift to about 0.01 widths
FEWEST = 200  # draws, in a huge block, whose data leave the weights nearly even
ROWS = 500  # beyond which a draw costs more and the weights are more even, so that fewer serve
FEWEST_FOR_ROWS = 1_000
WATCHED = 200  # members of one group whose shifts are measured
HEAVIEST = 10  # times the mean weight, up to which weights need no test of their tail
PARETO_K = 0.6  # the tail's shape from which weights miss too much of a wider prior
EFFECTIVE = 0.03  # the least share of the draws that the weights may be worth
WINDOW = 0.3  # of the nearer tail, on each side of a quantile's level
BISECTIONS = 50
ROOM = 10  # widths from the median, beyond which a bound can move without adding any probability

Priors = Mapping[str, Distribution]


@dataclass(frozen=True)
class Effect:
    shifts: dict[str, float]  # of each parameter's median, in its posterior widths
    stretches: dict[str, float]  # the factor by which its 90% interval grows
    best: list[str]  # the best action, then those that tie with it


def varied(fitted: Fitted, node: Parameter, factor: float) -> Priors:
    """One line's priors, about `factor` times as wide; none if they cannot be changed so."""
    if fitted.problem.is_pooled(node):  # that is part of the model, and the data set its width
        return {}
    if node.statement.is_joint:  # one of several nodes
        return {}
    own = any(map(by_row, node.prior.values))
    priors = {p.name: _widened(fitted, p, factor) for p in (node.unrolled if own else [node])}
    return {name: prior for name, prior in priors.items() if prior}


def _widened(fitted: Fitted, parameter: Parameter, factor: float) -> Distribution | None:
    """It never passes a bound beyond which the model has no meaning."""
    prior = parameter.prior.widened(factor, parameter.grid is not None)
    if prior is None or names(*prior.support()):
        return prior
    sides = zip((-1, 1), parameter.range, prior.support(), strict=True)
    ends = [_furthest(fitted, parameter.member(0), *side) for side in sides]
    if ends == list(prior.support()):
        return prior
    is_a_range = prior.family.args == prior.family.support()
    if not is_a_range or ends == list(parameter.range):
        return None
    return replace(prior, family=prior.family.with_args(*ends))


def _furthest(fitted: Fitted, parameter: Parameter, side: int, old: float, new: float) -> float:
    """How far a bound can move on its way out, by bisection."""
    if side * new <= side * old or allows(fitted, parameter, new):
        return new
    for _ in range(BISECTIONS):
        middle = (old + new) // 2 if parameter.prior.family.discrete else (old + new) / 2
        old, new = (middle, new) if allows(fitted, parameter, middle) else (old, middle)
    return float(f"{old:.9g}") if abs(old) > 1e-9 else 0.0


def _reliable(weights: Array) -> bool:
    """Of weights that add up to 1."""
    n = len(weights)
    if not 1 / np.square(weights).sum() >= EFFECTIVE * n:
        return False
    return bool(weights.max() * n < HEAVIEST or pareto_k(weights) < PARETO_K)


class Perturbation:
    """Of one fit, and of its decision if it has one."""

    def __init__(self, fitted: Fitted, utilities: Utilities | None) -> None:
        self.fitted, self.utilities = fitted, utilities
        nodes = (node for node in fitted.problem.nodes if not node.prior.family.labels)
        self.watched = [name for node in nodes for name in node.members[:WATCHED]]
        largest = max((len(a.summaries) for a in fitted.approximations), default=1)
        costly = (a.block.observations for a in fitted.approximations if not is_small(a))
        rows = max(sum(len(part.x) for each in costly for part in each), 1)
        most = np.clip(DRAWS * ROWS // rows, FEWEST_FOR_ROWS, DRAWS)
        self._count = int(np.clip(DRAWS * HUGE // largest, FEWEST, most))

    def effect(self, node: Parameter, priors: Priors) -> Effect:
        changed = {self.fitted.approximation_of[name] for name in node.members}
        if not all(map(is_cheap, changed)) and (found := self._reweighted(node, priors)):
            return found
        problem = self.fitted.problem.with_priors(priors)
        validity.check(problem)
        refit = solve(problem, (a for a in self.fitted.approximations if a not in changed))
        before, after = (self._quantiles(fit) for fit in (self.fitted, refit))
        best = weigh(refit, self.utilities).contenders() if self.utilities else []
        return self._effect(before, after, best)

    def _reweighted(self, node: Parameter, priors: Priors) -> Effect | None:
        if node.grid is not None or not set(node.members) <= set(self.watched):
            return None
        logs = np.zeros(self._count)
        for member in node.unrolled:
            new, x = priors.get(member.name) or priors.get(node.name), Variable(member.name)
            if new and not self._has_room(member, new):
                return None
            if new:
                logs += evaluate(new.log_density(x) - member.prior.log_density(x), self._draws)
        weights = np.exp(logs - logs.max())
        weights /= weights.sum()
        if not _reliable(weights):
            return None
        # The same draws give both answers, so that most of their noise cancels in the change.
        even = np.full(self._count, 1 / self._count)
        before, after = self._before, self._weighted_quantiles(weights)
        if not self.utilities:
            return self._effect(before, after, [])
        changes = [np.sum((weights - even) * evaluate(u, self._draws)) for u in self._payoffs]
        return self._effect(before, after, self.utilities.contenders(np.array(changes)))

    def _has_room(self, parameter: Parameter, prior: Distribution) -> bool:
        """Whether every bound that moves outward is far from the posterior."""
        summary = self.fitted.approximation_of[parameter.name].summaries[parameter.name]
        ends = zip((-1, 1), parameter.range, prior.support(), strict=True)
        median = summary.estimates["q50"].value
        gaps = (abs(old - median) for side, old, new in ends if side * new > side * old)
        return all(gap > ROOM * summary.width for gap in gaps)

    def _effect(self, before: Array, after: Array, best: list[int]) -> Effect:
        """From the quantiles [parameter, level] of the watched parameters."""
        widths, moves = self._widths, after[:, 1] - before[:, 1]
        shifts = np.nan_to_num(moves / np.where(widths, widths, abs(moves)))
        stretches = np.nan_to_num(np.ptp(after, axis=1) / np.ptp(before, axis=1), nan=1, posinf=1)
        actions = list(self.fitted.problem.payoffs)
        return Effect(
            dict(zip(self.watched, shifts.tolist(), strict=True)),
            dict(zip(self.watched, stretches.tolist(), strict=True)),
            [actions[i] for i in best],
        )

    @cached_property
    def _widths(self) -> list[float]:
        return [self.fitted.approximation_of[n].summaries[n].width for n in self.watched]

    def _quantiles(self, fitted: Fitted) -> Array:
        summaries = (fitted.approximation_of[name].summaries[name] for name in self.watched)
        return np.array([[s.estimates[level].value for level in LEVELS] for s in summaries])

    def _weighted_quantiles(self, weights: Array) -> Array:
        """Each averaged over nearby levels, since a single one moves in steps from draw to draw."""
        centres = np.array(list(LEVELS.values()))[:, None]
        levels = centres + WINDOW * np.minimum(centres, 1 - centres) * np.linspace(-1, 1, 21)
        order, starts, x = self._sorted
        rows = 2 * np.arange(len(x))[:, None]  # laid end to end, for one interpolation
        shares = np.add.reduceat(weights.take(order), starts, axis=1)
        middles = np.cumsum(shares, axis=1) - shares / 2 + rows
        at = np.clip(levels + rows[..., None], middles[:, :1, None], middles[:, -1:, None])
        return np.asarray(np.interp(at, middles.ravel(), x.ravel()).mean(axis=2))

    @cached_property
    def _before(self) -> Array:
        return self._weighted_quantiles(np.full(self._count, 1 / self._count))

    @cached_property
    def _draws(self) -> dict[str, Array]:
        return posterior_draws(
            self.fitted, self._count, *map(Variable, self.watched), *self._payoffs
        )

    @property
    def _payoffs(self) -> list[Value]:
        return list(map(self.fitted.expanded, self.utilities.payoffs)) if self.utilities else []

    @cached_property
    def _sorted(self) -> tuple[Array, Array, Array]:
        """Each parameter's order of the draws, where runs of those start, and their middles."""
        x = np.array([self._draws[name] for name in self.watched])
        order, edges = np.argsort(x, axis=1), np.arange(FEWEST + 1) * self._count // FEWEST
        return order, edges[:-1], np.take_along_axis(x, order[:, (edges[1:] + edges[:-1]) // 2], 1)
