"""A block's grid together with its parameters' figures."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbayes.engine.figures.cells import MOMENT_TARGET
from gridbayes.engine.figures.summary import Summary, distribution, summarise
from gridbayes.engine.placing.grid import ExactGrid, Grid
from gridbayes.engine.placing.tails import Tail
from gridbayes.engine.terms.block import Block
from gridbayes.model.formula import Variable


@dataclass(frozen=True, eq=False)
class Solution:
    grid: Grid | ExactGrid
    tails: list[Tail]
    summaries: dict[str, Summary]

    @classmethod
    def of(cls, grid: Grid | ExactGrid, tails: list[Tail], powers: dict[str, int]) -> "Solution":
        block, summaries = grid.density.block, {}
        for parameter in block.parameters:
            p, x = grid.cells.flat(Variable(parameter.name))
            of = distribution(p, x, block.ranges[parameter.name], parameter.discrete)
            summaries[parameter.name] = summarise(p, x, of, powers.get(parameter.name, 2))
        return cls(grid, tails, summaries)

    @property
    def block(self) -> Block:
        return self.grid.density.block

    @property
    def error(self) -> float:
        return max(s.error(figure) for s in self.summaries.values() for figure in s.figures)

    @cached_property
    def excesses(self) -> list[tuple[float, str]]:
        """Each error as a multiple of its target, with its parameter; the worst is last."""
        figures = sorted(
            (s.excess(f), name) for name, s in self.summaries.items() for f in s.figures
        )
        evidence = np.nan_to_num(self.grid.log_evidence.error, nan=np.inf) / MOMENT_TARGET
        return sorted([*figures, (float(evidence), figures[-1][1])])

    @property
    def excess(self) -> float:
        return self.excesses[-1][0]

    @property
    def worst(self) -> str:
        return self.excesses[-1][1]
