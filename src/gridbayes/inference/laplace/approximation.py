"""The posterior from a Laplace proposal, whose sample grows until it is within the target.

Importance sampling goes first. Where its weights are so uneven that it would take long, Hamiltonian
chains are started too, and whichever has less work left goes on.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from itertools import count

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import infinite
from gridbayes.formula.derivative import Jumps
from gridbayes.formula.tree import Value, names
from gridbayes.inference.approximation import OverBudget
from gridbayes.inference.laplace.chains import Chains, usual_work
from gridbayes.inference.laplace.predictors import Draws, Predictors, RowFunction
from gridbayes.inference.laplace.proposal import Proposal
from gridbayes.inference.laplace.readers import Rows, Summaries, converged
from gridbayes.inference.laplace.sample import StagedSample
from gridbayes.inference.latent import Layout, SeveralLabels
from gridbayes.inference.nested.linear import as_rows
from gridbayes.inference.sample import MOMENT_TARGET, WIDE_TOLERANCE, WeightedSample
from gridbayes.inference.summary import Summary
from gridbayes.inference.summary_table import SummaryTable
from gridbayes.model.block import Block
from gridbayes.model.parameter import ByMember, Parameter
from gridbayes.numerics.lattice import REPLICATES

MAX_NUMBERS = 2**26  # in a sample


class LaplaceApproximation:
    tolerance = WIDE_TOLERANCE

    def __init__(self, block: Block, proposal: Proposal, powers: Mapping[str, int]) -> None:
        self.block, self._proposal, self._powers = block, proposal, powers
        groups = [
            Rows(
                self._function(formula, len(members)),
                np.array([powers.get(member, 2) for member in members]),
                members,
            )
            for nodes in self._kinds()
            for members, formula in as_rows(nodes, [m for node in nodes for m in node.members])
        ]
        found = _race(proposal, groups)
        tables = list(found.tables.values())
        self.error = max(table.error for table in tables) + found.doubt
        if not found.over_target <= 1:
            worst = np.concatenate([table.errors_over_targets for table in tables]).argmax()
            raise _out_of_reach([m for group in groups for m in group.members][worst], self.error)
        self._sample, self._stages = found.sample, found.stages
        self.method, self.work = found.sample.method, found.sample.work(found.stages - 1)
        self.log_evidence = found.sample.log_evidence(found.stages)
        self.summaries: Mapping[str, Summary] = ByMember(
            (tuple(group.members), table.__getitem__)
            for group, table in zip(groups, tables, strict=True)
        )

    def _kinds(self) -> list[list[Parameter]]:
        """Scales, unbounded coefficients and bounded ones, since each is read in its own way."""
        kinds = dict[str, list[Parameter]]()
        for node in self.block.nodes:
            kind = "unbounded" if all(map(infinite, node.prior.support())) else "bounded"
            is_scale = node in self._proposal.rest.block.nodes
            kinds.setdefault("scale" if is_scale else kind, []).append(node)
        return list(kinds.values())

    def _function(self, formula: Value, rows: int) -> RowFunction:
        if self._proposal.stand_in:
            return self._proposal.stand_in.model.function(formula, rows)
        predictors = Predictors(frozenset())
        return RowFunction(Layout((), ()), predictors.terms, predictors.named(formula), rows)

    def summarise_rows(self, formula: Value, rows: int) -> SummaryTable | None:
        powers = np.full(rows, self.highest_moment(formula))
        try:
            return converged(self._sample, [Rows(self._function(formula, rows), powers)]).tables[0]
        except SeveralLabels:
            return None

    def highest_moment(self, formula: Value, proven: bool = False) -> int:
        if proven:
            return 2  # a line through the posterior proves nothing
        return min((self._powers.get(name, 2) for name in names(formula)), default=2)

    def _values(self, wanted: Set[str]) -> tuple[list[str], Callable[[Draws], Array]]:
        """Some parameters, and a function that gives their values [parameter, draw]."""
        groups = as_rows(self.block.nodes, sorted(wanted))
        functions = [self._function(formula, len(members)) for members, formula in groups]

        def values(draws: Draws) -> Array:
            return np.vstack([np.empty((0, len(draws.dense))), *(f(draws)[0].T for f in functions)])

        return [member for members, _ in groups for member in members], values

    def refinements(self, names: Set[str], coarse: int = 1) -> Iterator[WeightedSample]:
        sample, (members, reader) = self._sample, self._values(names)
        due = sample.size(max(min(self._stages, sample.kept) - 1, 0)) / coarse
        pieces: list[list[Array]] = [[] for _ in range(sample.replicates)]

        def within_reach(stage: int) -> bool:
            numbers = sample.replicates * sample.size(stage) * len(names)
            return sample.affordable(stage) and numbers <= MAX_NUMBERS

        for stage in count():
            for replicate, found in sample.read(
                stage, lambda batch: np.vstack([batch.weights.ravel(), reader(batch.draws)])
            ):
                pieces[replicate].append(found)
            is_last = not within_reach(stage + 1)
            if is_last or sample.size(stage) > 0.9 * due:  # sizes are rounded
                joined = np.hstack([piece for own in pieces for piece in own])
                weights, *values = joined.reshape(len(joined), REPLICATES, -1)
                named, due = dict(zip(members, values, strict=True)), 2 * sample.size(stage)
                yield WeightedSample(named, weights / weights.sum(axis=1, keepdims=True))
            if is_last:
                return

    def draw(self, names: Set[str], n: int, rng: np.random.Generator) -> dict[str, Array]:
        members, reader = self._values(names)
        return dict(zip(members, self._sample.draw(self._stages, reader, n, rng), strict=True))


def _race(proposal: Proposal, groups: Sequence[Rows]) -> Summaries:
    """The first that is within the target, or else the nearest when both budgets end."""
    sample, before_chains = StagedSample(proposal), usual_work(proposal)
    weighted = Summaries(sample, groups)

    def work_left(found: Summaries) -> float:
        """The weights give the evidence too, and chains see to theirs afterwards."""
        evidence = found.sample.log_evidence(found.stages).error if found is weighted else 0.0
        return found.work_left(max(found.over_target, evidence / MOMENT_TARGET / WIDE_TOLERANCE))

    left, leader, least = {weighted: 0.0}, weighted, np.inf
    while True:
        leader.advance()
        left[leader], least = work_left(leader), min(least, weighted.over_target)
        if left[leader] > before_chains:
            before_chains = np.inf
            with suppress(Jumps, np.linalg.LinAlgError):
                left[Summaries(Chains(proposal), groups)] = 0.0
        is_lost = min(left.values()) == np.inf
        if is_lost and sample.extend(weighted.stages, weighted.over_target, least):
            left[weighted] = work_left(weighted)
        leader = min(left, key=left.__getitem__)
        if leader.stages and not 0 < left[leader] < np.inf:
            return leader if left[leader] == 0 else min(left, key=lambda found: found.over_target)


def _out_of_reach(name: str, error: float) -> OverBudget:
    reached = f"got no nearer than {error:.2g} sd" if error < 1 else "could not settle"
    return OverBudget(
        f"`{name}` cannot be had to the target accuracy within the budget: sampling {reached}. "
        "The posterior is too far from Gaussian for its size. Give it and any scales more "
        "informative priors, or use fewer parameters. Otherwise a sampler such as PyMC suits this "
        "model."
    )
