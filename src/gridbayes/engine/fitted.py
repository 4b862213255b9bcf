"""A solved problem, and ever finer cells on which to answer a question about it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import TypeVar

import numpy as np

from gridbayes.engine.binding.problem import Problem
from gridbayes.engine.figures.cells import MARGIN, Cells
from gridbayes.engine.figures.combine import Part, enumerable, even_combinations, every_combination
from gridbayes.engine.geometry.lattice import COPIES
from gridbayes.engine.placing.candidates import moment_within
from gridbayes.engine.placing.grid import MAX_POINTS, ExactGrid, Grid
from gridbayes.engine.placing.solution import Solution
from gridbayes.engine.placing.survey import highest_moment
from gridbayes.model.analysis import Range, bounds, denominators, piecewise_constant
from gridbayes.model.formula import Formula, Value, Variable, names, substitute

MAX_NUMBERS = 2**26  # cells times the quantities held on them

Level = TypeVar("Level")
Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False)
class Fitted:
    problem: Problem
    solutions: list[Solution]

    @cached_property
    def solution_of(self) -> dict[str, Solution]:
        return {name: solution for solution in self.solutions for name in solution.summaries}

    @cached_property
    def ranges(self) -> dict[str, Range]:
        return {name: solution.block.ranges[name] for name, solution in self.solution_of.items()}

    @cached_property
    def discrete(self) -> frozenset[str]:
        return frozenset(name for name, p in self.problem.parameters.items() if p.discrete)

    def involved(self, *formulas: Value) -> list[Solution]:
        return list(dict.fromkeys(self.solution_of[name] for name in sorted(names(*formulas))))

    def ladder(self, *formulas: Value, coarse: int = 1, skip: int = 0) -> Iterator[Cells]:
        """Cells with the formulas' parameters, each set finer than the last, up to the budget.

        A smooth question may start `coarse` times below the grid of the fit, and one that has
        seen the first few sets may `skip` them.
        """
        solutions = self.involved(*formulas)
        width = len(names(*formulas)) + len(formulas)
        if len(solutions) > 1:
            yield from self._across(solutions, formulas, width, 2**12 // coarse, skip)
        elif not solutions:
            yield from [Cells({}, np.ones((1, 1)))][skip:]
        else:
            for grid in islice(_grids(solutions[0].grid, coarse), skip, None):
                yield grid.cells
                if 2 * grid.cells.p.size * len(formulas) > MAX_NUMBERS:
                    return

    def _across(
        self, solutions: list[Solution], formulas: tuple[Value, ...], width: int, n: int, skip: int
    ) -> Iterator[Cells]:
        used, keys = names(*formulas), self._keys(formulas)

        def part(solution: Solution, grid: Grid | ExactGrid) -> Part:
            own = [name for name in solution.summaries if name in used]
            sorters = list(keys[solution].values())[:2] if len(own) > 1 else []
            p, *x = grid.cells.flat(*map(Variable, own), *sorters)
            return Part(
                p,
                dict(zip(own, x, strict=False)),
                x[len(own) :] or x,
                frozenset(own) - self.discrete,
            )

        grids = [solution.grid for solution in solutions]
        parts = list(map(part, solutions, grids))
        if enumerable(parts):
            if not skip:
                yield every_combination(parts)
            return
        for level in count():
            if level >= skip:
                yield even_combinations(parts, n)
            n *= 2
            if COPIES * n > min(MAX_POINTS, MAX_NUMBERS // width):
                return
            for i, grid in enumerate(grids):  # the blocks' own cells must keep pace
                if (
                    isinstance(grid, Grid)
                    and grid.can_refine
                    and grid.points * len(grids) < n * len(grid.u) ** 2
                ):
                    grids[i] = finer = grid.finer
                    parts[i] = part(solutions[i], finer)

    def _keys(self, formulas: Iterable[Value]) -> dict[Solution, dict[frozenset[str], Formula]]:
        """For each block, the largest parts of the formulas that depend on it alone."""
        keys: dict[Solution, dict[frozenset[str], Formula]] = {}
        pending = list(formulas)[::-1]
        while pending:
            if isinstance(formula := pending.pop(), Formula):
                first, *others = self.involved(formula)
                if others or formula.by_row:
                    pending += reversed(formula.args)
                else:
                    keys.setdefault(first, {}).setdefault(formula.names, formula)
        return keys

    def highest_moment(self, formula: Value) -> int:
        """0 if the mean plainly does not exist, 1 if only the sd does not, or else 2."""
        if np.isfinite(bounds(formula, self.ranges)).all():
            return 2
        for denominator in denominators(formula):
            if not piecewise_constant(denominator, self.discrete):
                p, x = next(self.ladder(denominator)).flat(denominator)
                if min(p[x < 0].sum(), p[x > 0].sum()) > 1e-9:
                    return 0
        power = 2
        for solution in self.involved(formula):
            others = formula.names - set(solution.summaries)
            typical = {n: self.solution_of[n].summaries[n].figures["q95"].value for n in others}
            tails = [tail for tail in solution.tails if tail.far]
            counts = [n for n in solution.grid.density.axes if self.ranges[n][1] == np.inf]
            if tails or counts:
                own = substitute(formula, typical)
                within = [moment_within(solution.grid.cells, name, own) for name in counts]
                power = min(power, highest_moment(tails, own), *within)
        return power


def _grids(grid: Grid | ExactGrid, coarse: int) -> Iterator[Grid | ExactGrid]:
    while isinstance(grid, Grid) and coarse > 1:
        yield Grid(grid.density, grid.patches, [max(8, n // coarse) for n in grid.sizes])
        coarse //= 2
    yield grid
    while isinstance(grid, Grid) and grid.can_refine:
        yield (grid := grid.tighter() if grid.is_turning_rough else grid.finer)


def settle(levels: Iterable[Level], read: Callable[[Level], tuple[Answer, float]]) -> Answer | None:
    """The first answer whose error is in bounds. `read` gives it as a multiple of the target."""
    best: tuple[Answer | None, float] = None, 1.0
    for tries, level in enumerate(levels):
        answer, excess = read(level)
        if excess <= MARGIN:
            return answer
        if excess <= best[1]:
            best = answer, excess
        if tries >= 6 and not excess < 100:  # it is not converging
            break
    return best[0]
