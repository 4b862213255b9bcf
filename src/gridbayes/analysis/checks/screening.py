"""Which of many like blocks might get a warning. Only those need the checks of a single fit.

Each screen is a necessary condition for one of those checks, with room to spare.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from gridbayes.analysis.checks.conflict import (
    FEWEST_ROWS,
    HALF,
    ONE_SIDED,
    ROWS,
    SCORE,
    TELLING_ROWS,
    notable_shift,
    standing,
)
from gridbayes.analysis.checks.priors import NEAR
from gridbayes.analysis.simulation import by_line
from gridbayes.belief import Array
from gridbayes.families.transform import infinite
from gridbayes.formula.affine import replace_leaves
from gridbayes.formula.tree import Value
from gridbayes.inference.batch.blocks import LikeBlocks
from gridbayes.inference.batch.modes import sds
from gridbayes.inference.summary import NORMAL_RANGE
from gridbayes.inference.summary_table import SummaryTable
from gridbayes.model.observation import Observation
from gridbayes.model.parameter import Parameter

ROOM = 2  # the factor by which a screen is wider than its check
SAMPLING = 0.1  # by which the share of a few hundred rows may differ from that of them all


def may_conflict(like: LikeBlocks, tables: Mapping[str, SummaryTable], rows: Array) -> Array:
    """Whether a parameter is outlying, or held by its prior far from where the data put it."""
    suspect, unaided = np.zeros(like.effects.labels, bool), like.unaided
    for i, (node, transform) in enumerate(zip(like.block.nodes, like.transforms, strict=True)):
        if node.prior.proper:
            table = tables[node.name]
            outlying, dominant = standing(node.prior, table.values[2:])
            low, alone, high = (
                transform.constrain(unaided.u[:, i] + k * sds(unaided)[:, i]) for k in (-1, 0, 1)
            )
            unit = np.maximum(_width(table), abs(high - low) / 2)
            notable = notable_shift(np.exp(np.minimum(*node.prior.log_tails(alone))))
            near = abs(alone - table.values[3]) < notable / ROOM * unit
            stays = np.where(unaided.converged, near, like.gain < SCORE / 2 / ROOM)  # on a plateau
            suspect |= outlying | (dominant & (rows >= FEWEST_ROWS) & ~stays)
    return suspect


def may_press(node: Parameter, table: SummaryTable) -> Array:
    """Whether it lies against a bound that the modeller chose."""
    prior, suspect = node.prior, np.zeros(len(node.members), bool)
    for end, bound, usual in zip((2, 4), prior.support(), prior.family.support(), strict=True):
        if not infinite(bound):
            near = abs(table.values[end] - bound) < ROOM * NEAR * _width(table)
            suspect |= near & (prior.family.bounds_are_chosen | (bound != usual))
    return suspect


def may_run_to_one_side(
    observations: Iterable[Observation], segments: Array, tables: Mapping[str, SummaryTable]
) -> Array:
    """For each segment, whether nearly all of a line's rows lie on one side of their medians."""
    count = segments.max() + 1
    suspect = np.zeros(count, bool)

    def at_medians(value: Value) -> Value:
        def median(leaf: Value) -> Value:
            return tables[leaf.plate.name].values[3][leaf.codes]

        return replace_leaves(value, median, getattr(value, "names", frozenset()))

    for line in by_line(observations):
        rows = sum(np.bincount(segments[part.rows], part.weights, count) for part in line)
        if np.max(rows) < TELLING_ROWS:
            continue
        sides = np.zeros((2, count))
        for part in line:
            of = part.distribution.map(at_medians)
            tails = of.log_tails(part.x)[0], of.log_tails(np.nextafter(part.x, -np.inf))[1]
            for side, tail in zip(sides, tails, strict=True):
                side += np.bincount(segments[part.rows], part.weights * (tail < HALF), count)
        least = ONE_SIDED - SAMPLING * (rows > ROWS)
        censored = sum(np.bincount(segments[p.rows], minlength=count) for p in line if p.censored)
        suspect |= (rows >= TELLING_ROWS) & (censored == 0) & (sides.max(axis=0) / rows >= least)
    return suspect


def _width(table: SummaryTable) -> Array:
    _, sd, low, _, high = table.values
    return np.asarray(np.minimum(sd, (high - low) / NORMAL_RANGE))
