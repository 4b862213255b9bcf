"""What the expected payoffs might be once planned rows have been seen.

Blocks that share no planned row and no term of a payoff learn separately, so each such group is
worked out alone. In a group, every distinct planned row gets a table of its outcomes' log
probabilities in each cell. A lone row's outcomes are listed; several rows' are simulated.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, ndtr, ndtri

from gridbayes.belief import Array, value_of_sample
from gridbayes.engine.block import connect
from gridbayes.engine.cells import Figure, pooled
from gridbayes.engine.combine import Part, enumerable, even_combinations, every_combination
from gridbayes.engine.fitted import Fitted
from gridbayes.engine.lattice import COPIES, MAX_DIMENSIONS, lattice
from gridbayes.engine.rows import Weighted
from gridbayes.model.continuous import Gamma
from gridbayes.model.discrete import Binomial, Poisson
from gridbayes.model.distribution import Distribution
from gridbayes.model.formula import Value, Variable, add, defined, names, summands
from gridbayes.model.program import evaluate
from gridbayes.model.roots import first_reaching

MAX_WORK = 2e9  # simulated data sets times cells


@dataclass(frozen=True, eq=False)
class Planned:
    """One distinct planned row, and how many times it is to be observed."""

    distribution: Distribution
    repeats: int

    def reduced(self) -> "Planned":
        """A single draw that tells as much as all the repeats, where there is one."""
        family, m = self.distribution.family, float(self.repeats)
        first, last = family.args[0], family.args[-1]
        totals = {
            "Bernoulli": lambda: Binomial(m, last),
            "Binomial": lambda: Binomial(m * first, last),
            "Poisson": lambda: Poisson(m * last),
            "Exponential": lambda: Gamma(m, last),
        }
        if (
            self.distribution.truncated
            or family.name not in totals
            or (family.name == "Binomial" and names(first))
        ):
            return self
        return Planned(Distribution(totals[family.name]()), 1)


def estimates(fitted: Fitted, plan: list[Planned]) -> Iterator[Figure]:
    """The expected value of the plan's information, ever more exactly."""
    payoffs = list(fitted.problem.payoffs.values())
    terms = [(action, term) for action, payoff in enumerate(payoffs) for term in summands(payoff)]
    links = [names(term) for _, term in terms] + [row.distribution.names for row in plan]
    leader = connect([*links, *(frozenset(s.summaries) for s in fitted.solutions)])
    groups: dict[str | None, Group] = {}
    for action, term in terms:
        key = leader[min(names(term))] if names(term) else None
        group = groups.setdefault(key, Group(fitted, [[] for _ in payoffs], []))
        group.terms[action].append(term)
    for row in plan:
        if (key := leader[min(row.distribution.names)]) in groups:
            groups[key].plan.append(row.reduced())
    for level, outlooks in enumerate(
        zip(*(group.outlooks() for group in groups.values()), strict=False)
    ):
        yield _combined(list(outlooks), 2 ** min(11 + level, 17))


@dataclass(frozen=True, eq=False)
class Outlook:
    """One group's share of each action's expected payoff, after each possible outcome."""

    p: Array  # [copy, outcome]
    after: Array  # [copy, action, outcome]
    unresolved: float = 0.0  # how much of the gain may be an artefact of cells that are too few

    def part(self, number: int) -> Part:
        moves = self.after - np.einsum("ij,iaj->ia", self.p, self.after)[..., None]
        spread = np.einsum("j,aj,bj->ab", self.p[0], *[moves[0] - moves[0].mean(axis=0)] * 2)
        keys = np.einsum("ak,iaj->kij", np.linalg.eigh(spread)[1][:, :-3:-1], moves)
        sizes = np.linalg.eigvalsh(spread)[::-1]
        outcomes = np.broadcast_to(np.arange(self.p.shape[1]), self.p.shape)
        return Part(
            self.p,
            {str(number): outcomes},
            list(keys[: 1 + (len(sizes) > 1 and sizes[1] > 1e-6 * sizes[0])]),
        )


def _combined(outlooks: list[Outlook], n: int) -> Figure:
    now = sum(np.einsum("ij,iaj->a", o.p, o.after) / len(o.p) for o in outlooks)
    learning = [o for o in outlooks if o.p.shape[1] > 1]
    if not learning:
        return Figure(0.0, 0.0)
    parts = [outlook.part(i) for i, outlook in enumerate(learning)]
    if len(parts) == 1:
        p, picks = parts[0].p, parts[0].values
    else:
        cells = every_combination(parts) if enumerable(parts) else even_combinations(parts, n)
        p, picks = cells.p, dict(cells.values)
    gains = []
    for copy in range(len(p)):
        after = np.asarray(now)[:, None]
        for i, outlook in enumerate(learning):
            mine = outlook.after[copy % len(outlook.p)]
            moves = mine - (mine @ outlook.p[copy % len(outlook.p)])[:, None]
            after = after + moves[:, picks[str(i)][copy]]
        gains.append(value_of_sample(after, p[copy], int(np.argmax(now))))
    value, error = pooled(np.array(gains))
    return Figure(value, error + sum(outlook.unresolved for outlook in learning))


@dataclass(frozen=True, eq=False)
class Group:
    fitted: Fitted
    terms: list[list[Value]]  # of each action's payoff
    plan: list[Planned]

    def outlooks(self) -> Iterator[Outlook]:
        payoffs = [add(terms) for terms in self.terms]
        used = names(*payoffs).union(*(row.distribution.names for row in self.plan))
        ladder = self.fitted.ladder(*map(Variable, used), coarse=2 if self.plan else 1)
        cells = Weighted.of(next(ladder), used, least=1e-8)
        for level in range(12):
            payoff = np.stack(
                [np.broadcast_to(evaluate(u, cells.values), cells.p.shape) for u in payoffs], axis=1
            )
            if not self.plan:
                outlook = Outlook(
                    np.ones((len(cells.p), 1)), np.einsum("iaj,ij->ia", payoff, cells.p)[..., None]
                )
            elif len(self.plan) == 1 and self.plan[0].repeats == 1:
                outlook = _listed(cells, payoff, _table(self.plan[0].distribution, cells))
            elif level and 2 ** (10 + level) * cells.p.size > MAX_WORK:
                return
            else:
                outlook = _simulated(cells, payoff, self.plan, 2 ** (10 + level))
            yield outlook
            if level % 2 and cells.p.size < 2**16 and (finer := next(ladder, None)):
                cells = Weighted.of(finer, used, least=1e-8)


def _table(of: Distribution, cells: Weighted) -> Array:
    """[copy, outcome, cell]: log probabilities over nodes that span the predictive distribution."""
    picks = np.searchsorted(np.cumsum(cells.p[0]), (np.arange(4096) + 0.5) / 4096)
    typical = of.map(
        lambda value: evaluate(value, {k: x[0, picks] for k, x in cells.values.items()})
    )
    draws, again = (
        np.sort(typical.draw(np.random.default_rng(0), (2, 4096)), axis=None),
        typical.draw(np.random.default_rng(1), (2, 4096)),
    )
    # Enough nodes to resolve the spread of outcomes within one cell.
    ratio = np.ptp(draws[[1024, -1024]]) / (np.median(abs(again[0] - again[1])) or np.inf)
    nodes = np.quantile(draws, ndtr(np.linspace(-4, 4, int(np.clip(20 * ratio, 64, 1024)))))
    if of.family.discrete:
        few = np.ptp(nodes) < 300
        nodes = np.arange(nodes[0] - 2, nodes[-1] + 3) if few else np.round(nodes)
    nodes = np.unique(nodes)
    widths = np.log(np.gradient(nodes))[:, None] if len(nodes) > 1 else 0.0
    logs = np.broadcast_to(
        evaluate(defined(of.log_density(nodes)), cells.values), (len(nodes), *cells.p.shape)
    )
    logs = np.moveaxis(logs, 0, 1)[:, np.isfinite(logs).any(axis=(1, 2))] + (
        widths[np.isfinite(logs).any(axis=(1, 2))] if len(nodes) > 1 else 0
    )
    logs = np.clip(logs, -1e7, 1e7)
    logs -= logs.max(axis=1, keepdims=True)
    return np.asarray(logs - np.log(np.exp(logs).sum(axis=1, keepdims=True)))


def _listed(cells: Weighted, payoff: Array, table: Array) -> Outlook:
    joint = np.exp(table) * cells.p[:, None]
    p = joint.sum(axis=2)
    after = payoff @ joint.mT / np.maximum(p, 1e-300)[:, None]
    return Outlook(
        p, after, _unresolved(p[0], after[0], after[-1], payoff[0] @ cells.p[0], p[-1] > 0)
    )


def _simulated(cells: Weighted, payoff: Array, plan: list[Planned], n: int) -> Outlook:
    """Draw a true cell, then data from it; the first few choices are spread evenly."""
    tables = [_table(row.distribution, cells) for row in plan]
    bases = [_basis(table, cells.p, row.repeats) for table, row in zip(tables, plan, strict=True)]
    weights = np.concatenate(
        [basis.T @ table for basis, table in zip(bases, tables, strict=True)], axis=1
    )
    wanted = 1 + sum(1 if row.repeats == 1 else 3 for row in plan)
    even, rng = lattice(n, min(wanted, MAX_DIMENSIONS), seed=2), np.random.default_rng(0)
    lead = Outlook(cells.p, payoff).part(0)
    after, doubt = [], 0.0
    for copy in range(COPIES):
        own, levels = copy % len(cells.p), iter(even[:, copy])
        truth = lead.index_at(own, next(levels))
        statistics = np.hstack(
            [
                _statistics(np.exp(table[own]).T, truth, row.repeats, basis, levels, rng)
                for table, row, basis in zip(tables, plan, bases, strict=True)
            ]
        )
        after.append(_updated(statistics, weights[own], cells.p[own], payoff[own]))
        if copy == 0 and len(cells.p) > 1:
            other = _updated(statistics, weights[1], cells.p[1], payoff[1])
            doubt = _unresolved(
                np.full(n, 1 / n), after[0], other, payoff[0] @ cells.p[0], np.True_
            )
        after[-1] += (payoff[own] @ cells.p[own] - after[-1].mean(axis=1))[:, None]
    return Outlook(np.full((COPIES, n), 1 / n), np.stack(after), doubt)


def _unresolved(p: Array, after: Array, other: Array, now: Array, seen: Array) -> float:
    """What is lost when another copy's cells, given the same data, choose for this copy's."""
    after, other = after - now[:, None], other - now[:, None]
    chosen = np.take_along_axis(after, other.argmax(axis=0)[None], axis=0)[0]
    return float((p * seen) @ (after.max(axis=0) - chosen))


def _basis(table: Array, p: Array, repeats: int) -> Array:
    """[outcome, k]: a few functions of the outcome that carry all that it says about the cells.

    For an exponential family they are its sufficient statistics.
    """
    sample = table[0][
        :, np.searchsorted(np.cumsum(p[0]), ndtr(np.linspace(-4, 4, 96)) * (1 - 1e-9))
    ]
    vectors = np.linalg.svd(
        np.hstack([sample, table[0][:, :: 1 + table.shape[2] // 64]]), full_matrices=False
    )[0]
    for k in (2, 3, 4, 8, 16, 32):
        basis = vectors[:, :k]
        if abs(table[-1] - basis @ (basis.T @ table[-1])).max() * np.sqrt(repeats) < 1e-2:
            return np.asarray(basis)
    return np.eye(table.shape[1])


def _statistics(
    chances: Array,
    truth: Array,
    repeats: int,
    basis: Array,
    levels: Iterator[Array],
    rng: np.random.Generator,
) -> Array:
    """[data set, k]: the basis functions, summed over simulated outcomes of one planned row."""

    def uniform() -> Array:
        return level if (level := next(levels, None)) is not None else rng.random(len(truth))

    if repeats == 1:
        running = np.cumsum(chances, axis=1).clip(max=1) + np.arange(len(chances))[:, None]
        found = np.searchsorted(running.ravel(), truth + uniform() * (1 - 1e-9), side="right")
        return np.asarray(basis[np.clip(found - truth * len(basis), 0, len(basis) - 1)])
    # Split the count between halves of the outcomes, then quarters, then at random within those.
    pieces = [(np.arange(len(basis)), np.full(len(truth), repeats))]
    for _ in range(3):
        outcomes, total = pieces.pop(0)
        running = np.cumsum(chances[truth[:: 1 + len(truth) // 64]].sum(axis=0)[outcomes])
        first, second = np.split(
            outcomes, [np.searchsorted(running, running[-1] / 2) if len(outcomes) else 0]
        )
        share = chances[:, first].sum(axis=1) / np.maximum(chances[:, outcomes].sum(axis=1), 1e-300)
        count = _binomial_quantile(uniform(), total, share.clip(0, 1)[truth])
        pieces += [(first, count), (second, total - count)] if len(first) else [(second, total)]
    sums = np.zeros((len(truth), basis.shape[1]))
    for outcomes, total in pieces:
        within = chances[:, outcomes] + 1e-300
        sums += (
            rng.multinomial(total, (within / within.sum(axis=1, keepdims=True))[truth])
            @ basis[outcomes]
        )
    return sums


def _binomial_quantile(level: Array, n: Array, p: Array) -> Array:
    def excess(k: Array) -> Array:
        return np.asarray(np.where(k < 0, 0, bdtr(np.clip(k, 0, n), n, p)) - level)

    guess = n * p + np.sqrt(n * p * (1 - p)) * ndtri(level) - 1
    return first_reaching(excess, guess, np.full(len(n), 2.0), whole=True).astype(np.int64)


def _updated(statistics: Array, weights: Array, p: Array, payoff: Array) -> Array:
    """[action, data set]: the expected payoffs under each data set's posterior."""
    columns, after = np.vstack([payoff, np.ones(len(p))]).T, []
    for start in range(0, len(statistics), step := 1 + 2**16 // len(p)):
        logs = statistics[start : start + step] @ weights
        logs += np.log(p)
        logs -= logs.max(axis=1, keepdims=True)
        sums = np.exp(np.maximum(logs, -60, out=logs), out=logs) @ columns
        after.append(sums[:, :-1] / sums[:, -1:])
    return np.concatenate(after).T
