"""Solving a problem, one independent block at a time, or many like ones together."""

from collections.abc import Iterable
from dataclasses import replace

from gridbayes.errors import DataError
from gridbayes.inference.approximation import Approximation
from gridbayes.inference.batch.approximation import solve_together
from gridbayes.inference.batch.blocks import FEWEST, are_alike
from gridbayes.inference.choice import approximate
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.importance.solve import is_possible
from gridbayes.language.syntax import listing
from gridbayes.model.block import Impossible
from gridbayes.model.problem import Problem
from gridbayes.model.splitting import independent_parts, split


def solve(problem: Problem, known: Iterable[Approximation] = ()) -> Fitted:
    """`known` are solutions of blocks that have not changed."""
    solved = {solution.block.first: solution for solution in known}
    blocks = []
    for block in split(problem):
        blocks += (parts := independent_parts(block))
        unsolved = [part for part in parts if part.first not in solved]
        if len(unsolved) >= FEWEST and are_alike(block):
            together = solve_together(block, unsolved, approximate)
            solved |= {solution.block.first: solution for solution in together}
    try:
        return Fitted(problem, [solved.get(b.first) or approximate(b) for b in blocks])
    except Impossible as error:
        raise _first_impossible_row(problem, error) from None


def _first_impossible_row(problem: Problem, error: Impossible) -> Exception:
    """Bisect for the row at which the data stop being possible."""
    mine = {node.name for node in error.block.nodes}
    members = {member for node in error.block.nodes for member in node.members}

    def possible(part: Problem) -> bool:
        blocks = [p for block in split(part) for p in independent_parts(block)]
        return all(is_possible(b) for b in blocks if b.first in members)

    facts = [fact.statement for fact in problem.facts if fact in error.block.observations]
    if facts and possible(problem.first(0)) and not possible(replace(problem, observations=())):
        return facts[-1].place.error(
            f"No value of {listing(sorted(mine))} that the priors allow agrees with all that is "
            "observed. Correct it, or widen the priors.",
            DataError,
        )
    if not possible(problem.first(0)):
        return error
    good, bad = 0, problem.rows
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if possible(problem.first(middle)) else (good, middle)
    seen = next(
        o
        for o in error.block.observations
        if o.table in problem.tables and (o.rows + problem.tables[o.table] == good).any()
    )
    row = seen.describe(seen.rows + problem.tables[seen.table] == good)
    return DataError(
        f"Line {seen.statement.place.line}: no value of {listing(sorted(mine))} can produce {row}"
        f"{', the first row at which the data become impossible' if good else ''}. "
        "Correct the data, or widen the priors."
    )
