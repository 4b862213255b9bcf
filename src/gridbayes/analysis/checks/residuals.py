"""Patterns that a true model leaves out of its residuals: one side, a trend, or runs.

A row's residual is the middle of its probability integral transform, less a half. In every family
that has mean 0, and it is bounded, so an outlier cannot pass for a pattern.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridbayes.analysis.simulation import by_line, predictors
from gridbayes.belief import Array
from gridbayes.model.problem import Observation, Problem
from gridbayes.numerics.special import betainc, ndtr

LEVEL = 0.005  # the chance that a true model shows one kind of pattern in one outcome
FEWEST = 8  # rows
DEGREE = 3  # of the polynomials in a predictor's ranks; a fitted line hides the first degree
# Among very many rows any model is wrong beyond doubt. A pattern must also be this large to matter.
LOPSIDED = 0.05  # the mean residual: about 57% of the rows on one side
CORRELATED = 0.1


@dataclass(frozen=True)
class Pattern:
    outcome: str
    kind: Literal["above", "below", "trend", "runs"]
    p: float  # the chance of one as strong under a true model
    column: str | None = None  # along which a trend runs


def patterns(problem: Problem, residuals: Array) -> Iterator[Pattern]:
    """`residuals` run over the rows of all the observations in turn."""
    for line in by_line(problem.observations):
        own, residuals = np.split(residuals, [sum(len(part.x) for part in line)])
        yield from _in_line(problem, line, own)


def _in_line(problem: Problem, line: Sequence[Observation], residuals: Array) -> Iterator[Pattern]:
    statement, table = line[0].statement, line[0].table
    name, rows = statement.target.name, np.concatenate([part.rows for part in line])
    if len(rows) < FEWEST or not residuals.any():
        return
    mean = residuals.mean()
    if abs(mean) > LOPSIDED and (p := _t_test(residuals)) < LEVEL:
        yield Pattern(name, "above" if mean > 0 else "below", p)
    centred = residuals - mean
    columns = {c: x for c, x in predictors(problem, statement, table).items() if x is not None}
    for column, x in columns.items():
        if (p := _trend(x[rows], centred) * len(columns)) < LEVEL:
            yield Pattern(name, "trend", p, column)
    if len(np.unique(rows)) < len(rows):  # repeated rows have no order
        return
    in_order = centred[np.argsort(rows, kind="stable")]
    products = in_order[1:] * in_order[:-1]
    z = products.sum() / np.sqrt(np.square(products).sum() or np.inf)
    if products.sum() > CORRELATED * np.square(centred).sum() and (p := float(ndtr(-z))) < LEVEL:
        yield Pattern(name, "runs", p)


def _trend(x: Array, residuals: Array) -> float:
    """Neyman's smooth test, by degree, with White's errors since a count's spread may vary."""
    _, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[codes] / len(x) - 0.5
    if (degree := min(DEGREE, len(counts) - 1)) < 2:  # two values leave no room to bend
        return 1.0
    basis = np.linalg.qr(np.vander(ranks, degree + 1, increasing=True))[0][:, 1:]
    slopes, freedom = residuals @ basis, len(x) - degree - 1
    if np.square(slopes).sum() <= CORRELATED**2 * np.square(residuals).sum():
        return 1.0
    squares = np.square(residuals - basis @ slopes) * len(x) / freedom
    variances = np.maximum(squares @ np.square(basis), squares.mean())
    return degree * _tail(np.max(np.square(slopes) / variances), freedom)


def _t_test(x: Array) -> float:
    return _tail(len(x) * x.mean() ** 2 / x.var(ddof=1), len(x) - 1)


def _tail(t_squared: float, freedom: int) -> float:
    """Of Student's t, on both sides."""
    return float(betainc(freedom / 2, 0.5, freedom / (freedom + t_squared)))
