"""The posterior after every row at once, for a model whose parameters are all discrete."""

from itertools import chain
from math import prod

import numpy as np

from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.sufficient import running_total
from gridbayes.formula.tree import Value, log_indicator, names, summands
from gridbayes.inference.candidates import first_candidates
from gridbayes.inference.density import Density
from gridbayes.model.block import Block
from gridbayes.model.problem import Observation, Problem

MAX_NUMBERS = 10**8


def candidates(problem: Problem) -> dict[str, Array]:
    used = (name for formula in problem.unknowns.values() for name in sorted(names(formula)))
    parameters = [problem.parameters[name] for name in dict.fromkeys(used)]
    if not all(p.discrete and np.isfinite(p.range).all() for p in parameters):
        raise Refusal(Reason.NO_CANDIDATES)
    return first_candidates(Block(tuple(parameters), ()))


def every_step(problem: Problem) -> Array:
    """[row, candidates...]"""
    axes, rows = candidates(problem), problem.rows
    prior = Density(Block(tuple(problem.parameters.values()), problem.facts), axes, {})
    if rows * prod(prior.shape) > MAX_NUMBERS:
        raise Refusal(Reason.TOO_MANY_STEPS, most=MAX_NUMBERS)
    mesh = dict(zip(axes, np.ix_(*axes.values()), strict=True))
    running = (part for seen in problem.observations for part in _running(problem, seen))
    parts: dict[tuple[int, ...], Array] = {}  # added up by shape, before they are spread out
    for part in chain([prior.joint(np.empty((1, 0)))], (evaluate(part, mesh) for part in running)):
        parts[part.shape] = parts[part.shape] + part if part.shape in parts else part
    shape = rows, *prior.shape
    steps = parts.pop(shape) if shape in parts and rows > 1 else np.zeros(shape)
    rest = [np.broadcast_to(part, shape) for part in parts.values() if np.ptp(part) != 0]
    others, chunk = tuple(range(1, steps.ndim)), 1 + 2**15 // prod(prior.shape)
    for start in range(0, rows, chunk):  # a few rows at a time, to stay in the cache
        out = steps[start : start + chunk]
        for part in rest:
            out += part[start : start + chunk]
        if np.isnan(peak := out.max(axis=others, keepdims=True)).any():
            peak = np.fmax(out, -np.inf, out=out).max(axis=others, keepdims=True)
        out -= peak
        np.exp(out, out=out)
        out *= 1 / out.sum(axis=others, keepdims=True)
    return steps


def _running(problem: Problem, seen: Observation) -> list[Value]:
    """Parts of the log likelihood so far, after each of the problem's rows."""
    counts = np.searchsorted(
        seen.rows + problem.tables[seen.table], np.arange(problem.rows), "right"
    )

    def cumulative(x: Array) -> Array:
        sums = np.cumsum(x, axis=0)
        return sums if len(x) == len(counts) else np.insert(sums, 0, 0, axis=0)[counts]

    term, slack = seen.terms()
    varying = [part for part in [*summands(term), *map(log_indicator, slack)] if names(part)]
    return [running_total(part, np.ones(len(seen.rows)), cumulative) for part in varying]
