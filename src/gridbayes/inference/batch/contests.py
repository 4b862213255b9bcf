"""Which of several smooth formulas is the highest, for many like blocks: decisions and events.

Two kinds of contest come down to distributions of one quantity at a time. In the first, the gaps
between the formulas are straight lines in one quantity, as the gap between two always is. In the
second, the formulas are independent apart from a part that they share, as in an A/B/C test.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.affine import structure_of
from gridbayes.formula.pieces import weighted_pieces
from gridbayes.formula.tree import Value, add
from gridbayes.inference.batch.blocks import LikeBlocks
from gridbayes.inference.batch.grid import RARE, TINY, Grid, Lines
from gridbayes.inference.batch.questions import Chunk, Question, answer
from gridbayes.inference.sample import MOMENT_TARGET, PROBABILITY_TARGET

ROUNDING = 1e-12

# The chances [formula, row] and their errors over targets; the value of knowing, and its error.
Reading = tuple[Array, Array, Array, Array]


class Contest:
    def __init__(self, sets: Sequence[LikeBlocks], formulas: Sequence[Value], rows: int) -> None:
        self._constants, pieces, weights = _in_pieces(formulas, rows)

        def question(weights: Array) -> Question:
            terms = [w * piece for piece, w in zip(pieces, weights, strict=True) if w.any()]
            return Question(sets, add(terms), rows)

        self._varying = list(map(question, weights))
        gaps = weights - weights[0]
        widest = gaps[abs(gaps).sum(axis=(1, 2)).argmax()]
        slopes = (gaps * widest).sum(axis=1) / np.square(widest).sum(axis=0)
        self._questions, self._read = [question(widest)], partial(_in_one_quantity, slopes)
        if self.is_open and np.allclose(gaps, slopes[:, None] * widest, rtol=ROUNDING, atol=0):
            return
        # The weight that most of them give to a piece, or else 0.
        shared = np.median([*weights, *[0 * widest] * (1 - len(weights) % 2)], axis=0)
        unsure = (weights != shared).any(axis=(1, 2))
        own = list(map(question, (weights - shared)[unsure]))
        blocks = {part.like for each in own for part, _ in each.parts}
        apart = len(blocks) == sum(each.dimensions for each in own) == len(own)
        self._questions, self._read = own if apart else [], partial(_independent, unsure)

    @property
    def is_open(self) -> bool:
        return bool(self._questions) and all(each.is_open for each in self._questions)

    def answer(self, rows: Array, scale: Array | None = None) -> tuple[Array, Array]:
        """Each formula's chance to be the highest [formula, row], and the value of knowing which.

        That value is the mean of the highest less the highest mean, and its error is in `scale`s.
        """

        def read(chunks: list[Chunk]) -> tuple[Array, Array]:
            some = chunks[0].rows
            chances, excess, value, error = self._read(self._constants[:, some], chunks)
            if scale is not None:
                excess = np.maximum(excess, error / scale[some] / MOMENT_TARGET)
            return np.vstack([chances, value]), excess

        found = answer(self._questions, read, (len(self._constants) + 1,), rows)
        return found[:-1], found[-1]

    def decide(self, rows: Array) -> Array:
        """[action, figure, row]: the expected payoff and regret, and the chance to be the best."""

        def read(chunks: list[Chunk]) -> tuple[Array, Array]:
            values, errors = chunks[0].moments
            return values, errors[0] / values[1] / MOMENT_TARGET

        none = np.zeros((2, len(rows)))
        moments = [
            answer([each], read, (2,), rows) if each.parts else none for each in self._varying
        ]
        means, sds = np.stack(moments, axis=1)
        means += self._constants
        chances, evpi = self.answer(rows, np.where(sds > 0, sds, np.inf).min(axis=0))
        return np.stack([means, evpi + (means.max(axis=0) - means), chances], axis=1)


def _in_pieces(formulas: Sequence[Value], rows: int) -> tuple[Array, list[Value], Array]:
    """As constants [formula, row], plus pieces with weights [formula, piece, row]."""
    split = [weighted_pieces(formula, np.ones(rows)) for formula in formulas]
    pieces = {structure_of(piece): piece for _, own in split for piece, _ in own}
    weights = np.zeros((len(formulas), len(pieces), rows))
    for mine, (_, own) in zip(weights, split, strict=True):
        for piece, weight in own:
            mine[list(pieces).index(structure_of(piece))] = weight
    return np.array([constant for constant, _ in split]), list(pieces.values()), weights


def _in_one_quantity(slopes: Array, constants: Array, chunks: list[Chunk]) -> Reading:
    """The highest of some straight lines turns ever steeper as the quantity rises."""
    (chunk,) = chunks
    (mean, sd), slopes = chunk.grid.moments(chunk.x)[0], slopes[:, chunk.rows]
    order = slopes.argsort(axis=0)
    a, b = (np.take_along_axis(x, order, axis=0) for x in (constants, slopes))
    crossings = ((a[:, None] - a) / (b - b[:, None]) - mean) / sd
    below, (excess, value, error) = [], np.zeros((3, len(mean)))
    for j in range(1, len(a)):
        turn = crossings[:j, j:].min(axis=1).max(axis=0)  # from the first j lines to the others
        never, y = np.isinf(turn), -abs(turn)
        lines = Lines(chunk.grid, np.copysign(1, -turn) * (chunk.x - mean) / sd)
        rarer, over = np.where(never, 0, lines.chance_below(y))
        below.append(np.where(np.signbit(turn), rarer, 1 - rarer))
        gain, doubt = (b[j] - b[j - 1]) * sd * np.where(never, 0, lines.shortfall(y))
        excess += np.where(np.isnan(turn), np.inf, over)  # equal lines would share their chance
        value, error = value + gain, error + doubt
    chances = np.diff(below, axis=0, prepend=0, append=1).clip(0)
    return np.take_along_axis(chances, order.argsort(axis=0), axis=0), excess, value, error


def _independent(unsure: Array, constants: Array, chunks: list[Chunk]) -> Reading:
    """One is the highest, at each of its values, with the chance that all others lie below that.

    Those that are not `unsure` are constants, and the highest of them is a floor.
    """
    means, sds = np.stack([chunk.grid.moments(chunk.x)[0] for chunk in chunks], axis=1)
    scores = [(chunk.x - mean) / sd for chunk, mean, sd in zip(chunks, means, sds, strict=True)]
    lines = [Lines(chunk.grid, z) for chunk, z in zip(chunks, scores, strict=True)]
    constants[unsure] += means
    leads = constants - constants.max(axis=0)
    means, floor = leads[unsure], leads[~unsure].max(axis=0, initial=-np.inf)
    chances, (excess, value, error) = np.zeros(leads.shape), np.zeros((3, len(floor)))

    def all_below(x: Array, but: int | None = None) -> tuple[Array, Array]:
        chance, excess = np.ones(x.shape), np.zeros(x.shape)
        for b in (b for b in range(len(chunks)) if b != but):
            below, over = lines[b].chance_below((x - means[b]) / sds[b])
            chance, excess = chance * below, excess + over
        return chance, excess

    for a, (place, chunk) in enumerate(zip(np.flatnonzero(unsure), chunks, strict=True)):
        grid, x = chunk.grid, means[a] + sds[a] * scores[a]
        wins, over = all_below(x, but=a)
        (chance, doubt), (gain, miss) = grid.expected(wins), grid.expected(wins * x)
        own = (grid.p * wins * over).sum(axis=0) / (chance + TINY)
        own += doubt / np.minimum(PROBABILITY_TARGET, RARE * chance + TINY)
        error += miss + PROBABILITY_TARGET * (grid.p * wins * over * abs(x)).sum(axis=0)
        if not unsure.all():
            falling = Lines(Grid(grid.nodes, grid.p * wins, grid.doubt * wins), -scores[a])
            y = (means[a] - floor) / sds[a]
            (chance, over), (above, miss) = falling.chance_below(y), falling.shortfall(y)
            gain, own, error = sds[a] * above, own + over, error + sds[a] * miss
        chances[place], excess, value = chance, np.maximum(excess, own), value + gain
    if not unsure.all():
        (chance, over), highest = all_below(floor), leads[~unsure] == floor
        chances[~unsure] = chance * highest / highest.sum(axis=0)
        value, excess = value + floor, np.maximum(excess, over)
    return chances / chances.sum(axis=0), excess, value.clip(0), error
