"""Solving a problem, one independent block at a time."""

from collections.abc import Iterable

import numpy as np

from gridbayes.belief import Array
from gridbayes.engine.binding.problem import Problem
from gridbayes.engine.fitted import Fitted
from gridbayes.engine.geometry.lattice import MAX_DIMENSIONS
from gridbayes.engine.placing.candidates import first_candidates, widened
from gridbayes.engine.placing.grid import ExactGrid
from gridbayes.engine.placing.refine import refine
from gridbayes.engine.placing.solution import Solution
from gridbayes.engine.placing.survey import Impossible, locate, survey
from gridbayes.engine.terms.block import Block, split
from gridbayes.engine.terms.density import Density
from gridbayes.errors import DataError, FitError
from gridbayes.model.syntax import listing


def solve(problem: Problem, known: Iterable[Solution] = ()) -> Fitted:
    """`known` are solutions of blocks that have not changed."""
    solved = {solution.block.parameters[0].name: solution for solution in known}
    blocks = split(problem)
    for block in blocks:
        if len(block.continuous) > MAX_DIMENSIONS:
            raise FitError(
                f"The {len(block.continuous)} continuous parameters "
                f"{listing(p.name for p in block.continuous)} are coupled, which is past the limit "
                f"of {MAX_DIMENSIONS}. A sampler such as PyMC suits this model."
            )
    try:
        return Fitted(problem, [solved.get(b.parameters[0].name) or solve_block(b) for b in blocks])
    except Impossible as error:
        raise _first_impossible_row(problem, error) from None


def solve_block(block: Block) -> Solution:
    axes = first_candidates(block)
    while True:
        try:
            if block.continuous:
                solution = refine(survey(block, axes))
            else:
                solution = Solution.of(_enumerate(block, axes), [], {})
            wider = widened(block, axes, solution.grid.cells)
        except Impossible:
            if not (wider := widened(block, axes, None)):
                raise
        except np.linalg.LinAlgError:
            raise FitError(
                f"The posterior of {listing(p.name for p in block.continuous)} is too extreme "
                "for floating point. Use more informative priors, or rescale the data."
            ) from None
        if not wider:
            return solution
        axes = wider


def _enumerate(block: Block, axes: dict[str, Array]) -> ExactGrid:
    if not all(map(len, axes.values())):
        raise Impossible(block)
    grid = ExactGrid(Density(block, axes, {}))
    peak = grid.log_joint.max()
    if peak == -np.inf:
        raise Impossible(block)
    if peak == np.inf:
        raise FitError(
            f"The likelihood is infinite at some candidates of {listing(axes)}, where the data fit "
            "exactly. Move the grid's ends in, so that no scale or width can be 0."
        )
    return grid


def _first_impossible_row(problem: Problem, error: Impossible) -> Exception:
    """Bisect for the row at which the data stop being possible."""
    mine = {parameter.name for parameter in error.block.parameters}

    def possible(rows: int) -> bool:
        blocks = split(problem.first(rows))
        try:
            for block in (b for b in blocks if b.parameters[0].name in mine):
                (locate if block.continuous else _enumerate)(block, first_candidates(block))
        except Impossible:
            return False
        return True

    if not possible(0):
        return error
    good, bad = 0, problem.rows
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if possible(middle) else (good, middle)
    seen = next(
        o for o in error.block.observations if (o.rows + problem.tables[o.table] == good).any()
    )
    row = seen.describe(seen.rows + problem.tables[seen.table] == good)
    return DataError(
        f"Line {seen.statement.place.line}: no value of {listing(sorted(mine))} can produce {row}"
        f"{', the first row at which the data become impossible' if good else ''}. "
        "Correct the data, or widen the priors."
    )
