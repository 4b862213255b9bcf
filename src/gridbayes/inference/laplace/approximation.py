"""The posterior from a Laplace proposal, whose sample doubles until it is within the target."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from itertools import count

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import infinite
from gridbayes.formula.derivative import Jumps
from gridbayes.formula.tree import Value, names
from gridbayes.inference.approximation import OverBudget
from gridbayes.inference.laplace.predictors import Predictors, RowFunction
from gridbayes.inference.laplace.proposal import Proposal, Weighted
from gridbayes.inference.laplace.readers import Reader, Reading
from gridbayes.inference.laplace.sample import BATCH, RUNS, StagedSample, one_node
from gridbayes.inference.latent import Layout, SeveralLabels
from gridbayes.inference.marginal import Marginal
from gridbayes.inference.nested.linear import as_rows
from gridbayes.inference.sample import (
    MOMENT_TARGET,
    WIDE_TOLERANCE,
    Estimate,
    WeightedSample,
    improves,
)
from gridbayes.inference.summary import LEVELS, Summary
from gridbayes.inference.summary_table import SummaryTable
from gridbayes.model.block import Block
from gridbayes.model.parameter import ByMember, Parameter
from gridbayes.numerics.lattice import REPLICATES

MARGIN = 0.9  # nearer 1 than for a small block, since the worst of many errors is overstated
SURELY = 0.75  # of the target: a group that is within this is read no further
MAX_NUMBERS = 2**26  # in a sample
CLIPPED = 1e-3  # the share of the probability that may lie above the envelope of `draw`


def _over_target(log_evidence: Estimate) -> float:
    return log_evidence.error / MOMENT_TARGET / WIDE_TOLERANCE


class LaplaceApproximation:
    tolerance = WIDE_TOLERANCE

    def __init__(self, block: Block, proposal: Proposal, powers: Mapping[str, int]) -> None:
        self.block, self._proposal, self._powers = block, proposal, powers
        self._sample = sample = StagedSample(proposal)
        source = "Laplace approximation" if proposal.stand_in else "Gaussian copula"
        self.method = f"importance sampling from a {source}"
        kinds = dict[tuple[bool, bool], list[Parameter]]()  # each is read in its own way
        for node in block.nodes:
            is_linear = all(map(infinite, node.prior.support()))
            kinds.setdefault(
                (is_scale := node in proposal.rest.block.nodes, is_scale or is_linear), []
            ).append(node)
        groups = [
            group
            for nodes in kinds.values()
            for group in as_rows(nodes, [member for node in nodes for member in node.members])
        ]
        tables = self._summarise(
            [(formula, [powers.get(m, 2) for m in members]) for members, formula in groups],
            [members for members, _ in groups],
        )
        self._stages, self.work = sample.stages, sample.work(sample.stages - 1)
        self.log_evidence = sample.log_evidence(self._stages)
        doubt = sample.doubt(self._stages)
        self.error = max(table.error for table in tables) + doubt
        errors = np.concatenate([table.errors_over_targets for table in tables])
        if (
            not errors.max() + doubt / MOMENT_TARGET <= WIDE_TOLERANCE
            or _over_target(self.log_evidence) > 1
        ):
            worst = errors.argmax()
            name = [member for members, _ in groups for member in members][worst]
            reached = (
                f"got no nearer than {self.error:.2g} sd" if self.error < 1 else "could not settle"
            )
            raise OverBudget(
                f"`{name}` cannot be had to the target accuracy within the budget: sampling "
                f"{reached}. The posterior is too far from Gaussian for its size. Give its scales "
                "more informative priors, or use fewer parameters. Otherwise a sampler such as "
                "PyMC suits this model."
            )
        self.summaries: Mapping[str, Summary] = ByMember(
            (tuple(members), table.__getitem__)
            for (members, _), table in zip(groups, tables, strict=True)
        )

    def _function(self, formula: Value, rows: int) -> RowFunction:
        if self._proposal.stand_in:
            return self._proposal.stand_in.model.function(formula, rows)
        predictors = Predictors(frozenset())
        return RowFunction(Layout((), ()), predictors.terms, predictors.named(formula), rows)

    def _summarise(
        self, formulas: Sequence[tuple[Value, Sequence[int]]], members: Sequence[Sequence[str]] = ()
    ) -> list[SummaryTable]:
        """Of formulas, each given with the highest moment of each of its rows.

        `members` are the names of the rows, where they are parameters.
        """
        functions = [(self._function(f, len(powers)), np.array(powers)) for f, powers in formulas]
        if any(function.latent for function, _ in functions):
            with suppress(Jumps):
                return self._converge(functions, members, stein=True)
        return self._converge(functions, members, stein=False)

    def _converge(
        self,
        functions: Sequence[tuple[RowFunction, Array]],
        members: Sequence[Sequence[str]],
        stein: bool,
    ) -> list[SummaryTable]:
        proposal, sample, pilot = self._proposal, self._sample, self._sample.pilot()
        log_unit = float(pilot.log_weights.max())
        first = Reading.of(proposal, pilot, log_unit, stein)
        pending = {i: Reader(*function, first) for i, function in enumerate(functions)}

        def read(batch: Weighted) -> list[list[list[Array]]]:
            reading = Reading.of(proposal, batch, log_unit, any(r.stein for r in pending.values()))
            return [reader.read(reading) for reader in pending.values()]

        tables, errors = dict[int, SummaryTable](), dict[int, float]()
        for stage in count():
            for replicate, found in sample.read(stage, read):
                for reader, sums in zip(pending.values(), found, strict=True):
                    reader.add(replicate, sums)
            for i, reader in pending.items():
                tables[i] = reader.table()
                if members:
                    self._smooth_scales(tables[i], members[i], stage + 1)
            doubt = sample.doubt(stage + 1) / MOMENT_TARGET
            errors = {
                i: (t.errors_over_targets.max() + doubt) / WIDE_TOLERANCE for i, t in tables.items()
            }
            worst = max(*errors.values(), _over_target(sample.log_evidence(stage + 1)))
            # At best an error falls as fast as the sample grows, as when one far draw is to blame.
            hopeless = stage >= 2 and not sample.work(stage) * worst <= sample.budget
            if worst <= MARGIN or hopeless or not sample.affordable(stage + 1):
                break
            for i in [i for i in pending if errors[i] <= SURELY]:
                del pending[i]
        return list(tables.values())

    def _smooth_scales(self, table: SummaryTable, members: Sequence[str], stages: int) -> None:
        """φ has few values and no control variate, so its quantiles gain much from a kernel."""
        ranges = self._proposal.rest.block.ranges
        for row in np.flatnonzero(np.isfinite(table.values).all(axis=0)).tolist():
            if (name := members[row]) in ranges:
                marginal = Marginal(*self._sample.of_scale(name, stages), ranges[name])
                for i, smooth in enumerate(marginal.quantiles(list(LEVELS.values())), 2):
                    if improves(smooth, Estimate(table.values[i, row], table.errors[i, row])):
                        table.values[i, row], table.errors[i, row] = smooth

    def _random(self, n: int, rng: np.random.Generator) -> Weighted:
        d = self._proposal.shape[0]
        return self._proposal(rng.random((n, d)), 1, rng)

    def summarise_rows(self, formula: Value, rows: int) -> SummaryTable | None:
        try:
            return self._summarise([(formula, [self.highest_moment(formula)] * rows)])[0]
        except SeveralLabels:
            return None

    def highest_moment(self, formula: Value, proven: bool = False) -> int:
        if proven:
            return 2  # a line through the posterior proves nothing
        return min((self._powers.get(name, 2) for name in names(formula)), default=2)

    def _values(self, wanted: Set[str]) -> tuple[list[str], Callable[[Weighted], Array]]:
        """Some parameters, and a function that gives their values [parameter, draw] in a batch."""
        groups = as_rows(self.block.nodes, sorted(wanted))
        functions = [self._function(formula, len(members)) for members, formula in groups]

        def values(batch: Weighted) -> Array:
            draws = one_node(batch)
            return np.vstack([np.empty((0, len(draws.dense))), *(f(draws)[0].T for f in functions)])

        return [member for members, _ in groups for member in members], values

    def refinements(self, names: Set[str], coarse: int = 1) -> Iterator[WeightedSample]:
        sample, (members, reader) = self._sample, self._values(names)
        first = max(min(self._stages, sample.kept) - coarse.bit_length(), 0)
        columns: list[list[Array]] = [[] for _ in range(RUNS)]
        for stage in count():
            if stage and (
                not sample.affordable(stage) or RUNS * sample.size(stage) * len(names) > MAX_NUMBERS
            ):
                return
            for replicate, found in sample.read(stage, reader):
                columns[replicate].append(found)
            if stage >= first:
                weights = sample.weights(stage + 1)[0].reshape(REPLICATES, -1)
                values = np.hstack([piece for pieces in columns for piece in pieces])
                named = dict(
                    zip(members, values.reshape(len(members), *weights.shape), strict=True)
                )
                yield WeightedSample(named, weights / weights.sum(axis=1, keepdims=True))

    def draw(self, names: Set[str], n: int, rng: np.random.Generator) -> dict[str, Array]:
        """By rejection from the proposal."""
        (members, reader), pieces = self._values(names), []
        weights, log_unit = self._sample.weights(self._stages)
        descending = np.sort(weights, axis=None)[::-1]
        above = np.cumsum(descending) - descending * np.arange(1, descending.size + 1)
        log_ceiling = (
            np.log(descending[np.searchsorted(above, CLIPPED * descending.sum()) - 1]) + log_unit
        )
        size = max(16, BATCH // (self._proposal.dimensions * self._proposal.nodes))
        while n > 0:
            batch = self._random(min(size, 4 * n + 16), rng)
            chances = np.exp(batch.log_weights - log_ceiling)
            pieces.append(reader(batch)[:, np.flatnonzero(rng.random(len(chances)) < chances)[:n]])
            n -= pieces[-1].shape[1]
        return dict(zip(members, np.hstack(pieces), strict=True))
