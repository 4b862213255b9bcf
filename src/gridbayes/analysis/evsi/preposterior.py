"""Preposterior analysis: the expected gain from choosing after a plan's rows rather than now.

The groups' posterior means are combined into each action's expected payoff after each data set.
Choosing by the points that made the data overstates the gain, and choosing by other points
understates it, so the estimate is midway and its error includes half of the gap.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gridbayes.analysis.decision.separation import separate
from gridbayes.analysis.decision.utility import RUNNERS_UP, Utilities
from gridbayes.analysis.evsi.group import Group
from gridbayes.analysis.evsi.outcomes import Outcomes
from gridbayes.analysis.evsi.plans import Draw
from gridbayes.analysis.evsi.posterior_means import PosteriorMeans, listed, simulated
from gridbayes.belief import Array, value_of_sample
from gridbayes.formula.program import Program
from gridbayes.formula.tree import Value, Variable, names
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.product import SortedSample, combine
from gridbayes.inference.sample import Estimate, pooled
from gridbayes.numerics.special import ndtri

DATA_SETS = 256  # in each replicate, at first
MAX_NUMBERS = 2**21  # combined data sets times terms, in one replicate
MAX_ROUNDS = 14
COMBINATIONS = 4  # of the groups' data sets, for each data set of one group
MAX_SPREAD = 2.2  # of simulated data sets; beyond it their weights are too uneven
FASTEST_FALL = 2  # of the sampling error as a sample doubles; any faster is the replicates' luck
FEW_DRAWS = 8  # up to which finer nodes are cheap
# Measured, in reweightings of a point: a table's entry, a simulated outcome, and a term's average.
NODE_COST, DRAW_COST, TERM_COST = 5, 3, 0.02
SPREAD, SPREAD_PER_SCORE = 0.4, 0.5  # data sets that overturn the choice come about 2 sds out
UNLIKELY = 1e-6  # added to each chance of being best, so that a sure choice still has a direction


class Preposterior:
    """For plans whose rows link these sets of parameters."""

    def __init__(self, fitted: Fitted, utilities: Utilities, links: list[frozenset[str]]) -> None:
        used, chances = names(*utilities.payoffs).union(*links), utilities.p_best
        parents = ((name, fitted.expanded(Variable(name)).names) for name in used)
        blocks = [frozenset([name, *map(fitted.block_of, mine)]) for name, mine in parents]
        separation = separate(utilities.payoffs, links + blocks)
        self._leader, self._payoffs = separation.leader, separation.payoffs
        self._programs = list(map(Program, self._payoffs))
        seen: dict[str, set[str]] = {leader: set() for leader in self._leader.values()}
        for name in frozenset().union(*links):
            seen[self._leader[name]].add(name)
        self._groups = {
            leader: Group(fitted, terms, frozenset(seen[leader]))
            for leader, terms in separation.terms.items()
        }
        # The surer the choice, the further out are the points that could overturn it.
        self._spread = float(
            np.clip(SPREAD + SPREAD_PER_SCORE * ndtri(chances.max()), 1, MAX_SPREAD)
        )
        now = {name: float(x.mean()) for name, x in self._means(0).items()}
        self._directions = {
            leader: group.directions(self._effects(list(group.terms), now, chances))
            for leader, group in self._groups.items()
        }

    def estimates(self, draws: Sequence[Draw], budget: float) -> Iterator[Estimate]:
        """Each round has more points if those limit the accuracy, and otherwise more data sets."""
        if not (plans := self._by_group(draws)):
            yield Estimate(0.0, 0.0)
            return
        level, n, last, noise = 0, DATA_SETS, None, 0.0
        # Too few points add noise as well as optimism, so they double now and then in any case.
        period = 2 if all(map(_is_lone, plans.values())) else 3
        for turn in range(MAX_ROUNDS):
            posterior_means = self._posterior_means(plans, level, n, turn, budget)
            if posterior_means is None:
                return
            in_sample, held_out, coarser = self._gains(
                posterior_means, self._means(level), COMBINATIONS * n
            )
            value, scatter = pooled((in_sample + held_out) / 2)
            optimism, coarseness = (
                (in_sample - held_out).mean() / 2,
                abs((coarser - in_sample).mean()),
            )
            noise = max(scatter, noise / FASTEST_FALL)
            if last is not None:  # the replicates share their nodes, so a change may show more
                yield Estimate(value, float(max(noise + optimism + coarseness, abs(value - last))))
            last = value
            level += optimism > noise / 2 or turn % period == 0
            n *= 2 if noise > optimism / 2 else 1

    def rivals(self, draws: Sequence[Draw]) -> Array:
        """The first action, and those in or near the lead after any data set of a trial run."""
        found = [np.zeros(1, np.intp)]
        if trial := self._posterior_means(self._by_group(draws), 0, DATA_SETS, 0):
            for *_, after in self._after_data(trial, self._means(0), COMBINATIONS * DATA_SETS):
                found.append(
                    np.argpartition(-after[0], RUNNERS_UP, axis=0)[: RUNNERS_UP + 1].ravel()
                )
        return np.unique(np.concatenate(found))

    def _by_group(self, draws: Sequence[Draw]) -> dict[str, list[Draw]]:
        plans: dict[str, list[Draw]] = {}
        for draw in draws:
            if (leader := self._leader[min(draw.distribution.names)]) in self._groups:
                plans.setdefault(leader, []).append(draw)
        return plans

    def _posterior_means(
        self, plans: Mapping[str, list[Draw]], level: int, n: int, turn: int, budget: float = np.inf
    ) -> dict[str, PosteriorMeans] | None:
        """None past the budget, though the two rounds of a first estimate are always allowed."""
        posterior_means = {}
        for leader, draws in plans.items():
            direction, lone = self._directions[leader][0], _is_lone(draws)
            replicates = self._groups[leader].replicates(level, direction)
            # The many nodes of many draws are costly, and their coarseness averages out.
            fineness = 2 + 2 * turn if lone else min(1 + turn, 4 if len(draws) <= FEW_DRAWS else 2)
            trial_points = replicates[0].trial_points()
            plan = [Outcomes(draw, trial_points, fineness) for draw in draws]
            points, nodes = len(replicates[0].p), sum(len(outcomes.nodes) for outcomes in plan)
            each = points * (1 + TERM_COST * len(self._groups[leader].terms)) + DRAW_COST * nodes
            work = points * nodes * NODE_COST + (not lone) * n * each
            if turn > 1 and work > budget:
                return None
            posterior_means[leader] = (
                listed(replicates, plan[0])
                if lone
                else simulated(replicates, plan, direction, n, self._spread)
            )
        return posterior_means

    def _gains(
        self, posterior_means: Mapping[str, PosteriorMeans], means: Mapping[str, Array], n: int
    ) -> Array:
        """[3, replicate]: the gain by each of the three versions of the posterior means."""
        gains = []
        for p, best, (after, by_others, coarser) in self._after_data(posterior_means, means, n):
            chosen = np.take_along_axis(after, by_others.argmax(axis=0)[None], axis=0)[0]
            in_sample, rough = (value_of_sample(u, p, best) for u in (after, coarser))
            gains.append((in_sample, p @ (chosen - after[best]), rough))
        return np.array(gains).T

    def _after_data(
        self, posterior_means: Mapping[str, PosteriorMeans], means: Mapping[str, Array], n: int
    ) -> Iterator[tuple[Array, int, Array]]:
        """By replicate: the data sets' chances, the best action now, and [version, action, set]."""
        p, picks = self._combinations(posterior_means, min(n, MAX_NUMBERS // len(means)))
        for replicate in range(max(len(p), *map(len, means.values()))):
            now = {name: x[replicate % len(x)] for name, x in means.items()}
            terms = dict(now)
            for leader, after_data in posterior_means.items():
                mine = picks[leader][replicate % len(p)]
                moves = after_data.moves[:, replicate % len(after_data.p)].take(mine, 2)
                for i, name in enumerate(self._groups[leader].terms):
                    terms[name] = now[name] + moves[:, i]
            best = int(self._expected(now).argmax())
            yield p[replicate % len(p)], best, self._expected(terms).swapaxes(0, 1)

    def _combinations(
        self, posterior_means: Mapping[str, PosteriorMeans], n: int
    ) -> tuple[Array, Mapping[str, Array]]:
        """The chance of each combination of the groups' data sets, and each group's pick."""
        parts = [
            SortedSample(
                after_data.p,
                {leader: np.indices(after_data.p.shape)[1]},
                [direction @ after_data.moves[0] for direction in self._directions[leader]],
                finite=len(after_data.p) == 1,
            )
            for leader, after_data in posterior_means.items()
        ]
        if len(parts) == 1:
            return parts[0].p, parts[0].values
        size = 1 << n.bit_length() - 1
        points = combine(parts, size)
        return points.p, points.values

    def _means(self, level: int) -> dict[str, Array]:
        """Each term's expectation now, in each replicate."""
        return {
            name: mean
            for group in self._groups.values()
            for name, mean in zip(group.terms, group.means(level).T, strict=True)
        }

    def _expected(self, terms: Mapping[str, Value]) -> Array:
        """[action, ...]: the expected payoffs, given the terms' expectations."""
        return np.array(np.broadcast_arrays(*(program(terms) for program in self._programs)))

    def _effects(self, terms: list[str], now: Mapping[str, float], chances: Array) -> Array:
        """[action, term]: how far a term moves an action's lead, weighted by its chance."""
        if len(terms) == 1:
            return np.ones((1, 1))
        steps = np.array([abs(now[name]) or 1.0 for name in terms])
        moved = {name: now[name] + step for name, step in zip(terms, np.diag(steps), strict=True)}
        slopes = (self._expected({**now, **moved}) - self._expected(now)[:, None]) / steps
        return np.asarray(np.sqrt(chances + UNLIKELY)[:, None] * (slopes - chances @ slopes))


def _is_lone(draws: Sequence[Draw]) -> bool:
    """Whether there is a single outcome, whose values can all be listed."""
    return len(draws) == draws[0].repeats == 1
