"""One of many like blocks. Its figures come from the batch, and all else from the usual solver."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Value
from gridbayes.inference.approximation import Approximation
from gridbayes.inference.batch.blocks import LikeBlocks
from gridbayes.inference.batch.questions import Question, summaries
from gridbayes.inference.sample import Estimate, WeightedSample
from gridbayes.inference.summary import Summary
from gridbayes.inference.summary_table import SummaryTable
from gridbayes.model.block import Block

METHOD = "adaptive quadrature"


@dataclass(frozen=True, eq=False)
class BatchApproximation:
    block: Block
    summaries: Mapping[str, Summary]
    error: float
    log_evidence: Estimate
    among: LikeBlocks
    solve: Callable[[Block], Approximation]

    method = METHOD
    tolerance = 1.0

    @cached_property
    def _alone(self) -> Approximation:
        return self.solve(self.block)

    @property
    def work(self) -> float:
        return self._alone.work

    def refinements(self, names: Set[str], coarse: int = 1) -> Iterator[WeightedSample]:
        return self._alone.refinements(names, coarse)

    def draw(self, names: Set[str], n: int, rng: np.random.Generator) -> dict[str, Array]:
        return self._alone.draw(names, n, rng)

    def summarise_rows(self, formula: Value, rows: int) -> SummaryTable | None:
        return summarise_across([self], formula, rows)

    def highest_moment(self, formula: Value, proven: bool = False) -> int:
        return self._alone.highest_moment(formula, proven)


def parameters_of(like: LikeBlocks) -> tuple[list[SummaryTable], Array]:
    """Each plate's standard figures, and each label's log evidence [value or error, label]."""
    tables = []
    for node in like.block.nodes:
        question = Question([like], node.variable, len(like.trusted))
        table, evidence = summaries(question, like.trusted)
        like.trusted &= np.isfinite(evidence[0])  # what spoils one parameter may spoil them all
        tables.append(table)
    return tables, evidence


def solve_together(
    block: Block, parts: Sequence[Block], solve: Callable[[Block], Approximation]
) -> Iterator[Approximation]:
    """Those of a block's independent parts that quadrature answers to target."""
    like = LikeBlocks(block)
    tables, evidence = parameters_of(like)
    errors = np.max([table.row_errors for table in tables], axis=0).tolist()
    evidences, nodes = list(map(Estimate._make, evidence.T.tolist())), block.nodes
    for part in parts:
        i = like.effects.positions[part.first][1]
        if len(part.nodes) == len(nodes) and like.trusted[i]:
            own = {node.members[i]: table[i] for node, table in zip(nodes, tables, strict=True)}
            yield BatchApproximation(part, own, errors[i], evidences[i], like, solve)


def summarise_across(
    approximations: Sequence[Approximation], formula: Value, rows: int
) -> SummaryTable | None:
    """Each row's standard figures, if the blocks that the formula uses were solved in batches."""
    sets = dict.fromkeys(a.among for a in approximations if isinstance(a, BatchApproximation))
    return summaries(Question(list(sets), formula, rows), np.ones(rows, bool))[0] if sets else None
