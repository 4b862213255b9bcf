"""Bounded samples of a fit's rows and of its posterior, for checks and pictures.

These are seeded Monte Carlo: the same every time, but short of the accuracy of the summary.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gridbayes.belief import Array
from gridbayes.data import Table
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Value, Variable, by_row, names
from gridbayes.inference.approximation import Approximation
from gridbayes.inference.fitted import Fitted
from gridbayes.language.syntax import Statement
from gridbayes.model.problem import Observation, Problem
from gridbayes.numerics.resampling import systematic

SMALL = 6  # parameters in a block, up to which its own sample is cheap to hold
CHEAP = 2e7  # row evaluations, up to which a small block is quick to fit again
HUGE = 1_000  # parameters in a block, beyond which a sample fine enough to draw is too costly
COSTLY_DRAWS = 2_000
PART = 2**19  # numbers that are worked on at once


def is_small(approximation: Approximation) -> bool:
    return len(approximation.summaries) <= SMALL


def is_cheap(approximation: Approximation) -> bool:
    return is_small(approximation) and approximation.work < CHEAP


def block_size(fitted: Fitted, *formulas: Value) -> int:
    """The parameters in the largest block that they use. A draw of one may cost as much as all."""
    return max((len(a.summaries) for a in fitted.involved(*formulas)), default=0)


def affordable(fitted: Fitted, draws: float) -> int:
    """So many draws, or fewer where each evaluates the likelihood."""
    return int(draws if all(map(is_small, fitted.approximations)) else min(draws, COSTLY_DRAWS))


def posterior_draws(fitted: Fitted, n: int, *formulas: Value) -> dict[str, Array]:
    """n draws of the formulas' parameters.

    A small block's are resampled from its own sample, which evaluates no likelihood.
    """
    rng, values = np.random.default_rng(0), dict[str, Array]()
    wanted: dict[Approximation, list[str]] = {}
    for name in sorted(names(*formulas)):
        if name in fitted.approximation_of:
            wanted.setdefault(fitted.approximation_of[name], []).append(name)
        else:  # the normal score of a future outcome
            values[name] = rng.standard_normal(n)
    for approximation, own in wanted.items():
        if is_small(approximation):
            p, *x = next(approximation.refinements(set(own))).flat(*map(Variable, own))
            picks = rng.permutation(systematic(p, n))
            values |= {name: column.ravel()[picks] for name, column in zip(own, x, strict=True)}
        else:
            values |= approximation.draw(set(own), n, rng)
    return values


def medians(fitted: Fitted, parameters: Iterable[str]) -> dict[str, float]:
    return {n: fitted.approximation_of[n].summaries[n].estimates["q50"].value for n in parameters}


def by_draw(value: Value, draws: Mapping[str, Array], rows: int) -> Array:
    """[row, draw]: a value under each draw."""
    x = evaluate(value, {name: draws[name] for name in names(value)})
    x = x[:, None] if by_row(value) and x.ndim == 1 else x
    return np.broadcast_to(x, (rows, len(next(iter(draws.values()), [0]))))


def in_parts(rows: Observation, draws: int) -> Iterator[Observation]:
    """The rows, few enough at a time that an array [row, draw] stays small."""
    step = max(1, PART // draws)
    for start in range(0, len(rows.x), step):
        yield rows.take(np.arange(start, min(start + step, len(rows.x))))


def pointwise_log_likelihood(
    line: Sequence[Observation], draws: Mapping[str, Array]
) -> tuple[Array, Array]:
    """The outcomes of one line in the order of their rows, and their log likelihood [row, draw]."""
    n, rows = len(next(iter(draws.values()))), np.sort(np.concatenate([part.rows for part in line]))
    x, logs = np.empty(len(rows)), np.empty((len(rows), n))
    for part in (part for whole in line for part in in_parts(whole, n)):
        at = rows.searchsorted(part.rows)
        x[at], logs[at] = part.x, by_draw(part.terms()[0], draws, len(at))
    return x, logs


def thinned(observations: Sequence[Observation], most: int) -> list[Observation]:
    """At most so many rows in all, chosen at random. A repeated row is written out."""
    if sum(map(size, observations)) <= most and all(rows.counts is None for rows in observations):
        return list(observations)
    starts = np.cumsum([0, *map(size, observations)])
    vast = starts[-1] >= 2**31  # without replacement, a browser's 32-bit NumPy would never finish
    chosen = np.random.default_rng(0).choice(starts[-1], min(most, starts[-1]), replace=vast)
    chosen.sort()
    parts = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
    return [
        replace(rows.take(_holding(rows, part - start)), counts=None)
        for rows, part, start in zip(observations, parts, starts, strict=False)
        if len(part)
    ]


def size(rows: Observation) -> int:
    """The number of rows, with repeated ones written out."""
    return len(rows.x) if rows.counts is None else int(rows.counts.sum())


def _holding(rows: Observation, written_out: Array) -> Array:
    return (
        written_out
        if rows.counts is None
        else rows.counts.cumsum().searchsorted(written_out, "right")
    )


def predictors(problem: Problem, line: Statement, table: Table) -> dict[str, Array | None]:
    """The columns that an outcome depends on, even `lag(y)`, with their numbers or else None."""
    roles, found = problem.roles, dict[str, Array | None]()
    for use in roles.reach(roles.inputs(line, outcome=False)):
        groups = [column for column in roles.group_columns(use) if column]
        found |= {column: None for column in groups if not roles.counts_rows(column)}
        if not groups and use.name not in found and roles.source(use.name) is not None:
            computed = roles.computed(use.name)
            made = roles.counts_rows(use.name) or (computed and computed.part)
            numeric = made or table.is_numeric(roles.stored(use.name))
            found[use.name] = roles.numbers(table, use.name) if numeric else None
    return found


def by_line(observations: Iterable[Observation]) -> list[list[Observation]]:
    """The parts of each observed line."""
    lines: dict[int, list[Observation]] = {}
    for rows in observations:
        lines.setdefault(rows.statement.place.line, []).append(rows)
    return list(lines.values())
