"""A sample of many variables that is never held whole.

A formula in sixty effects needs millions of points. So they are drawn a piece at a time, from fixed
seeds, and only what a question makes of them is kept. A larger sample is the last one and a further
stage, so little is drawn twice for one question.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.affine import structure_of
from gridbayes.formula.program import Program
from gridbayes.formula.tree import Value, Variable
from gridbayes.inference.sample import WeightedSample
from gridbayes.numerics.threads import in_order

POOLED = 2**17  # points; a smaller stage adds more error to a larger one than it takes away
KEPT = 2**21  # numbers, up to which a stage keeps its draws

Reader = Callable[[Array, Mapping[str, Array]], Array]  # of some points' probabilities and values


class Piece(NamedTuple):
    replicate: int
    points: slice
    draw: Callable[[], Mapping[str, Array]]


@dataclass(eq=False)
class Stage:
    p: Array  # [replicate, point]
    names: Sequence[str]
    pieces: list[Piece]  # in order
    _last: tuple[Hashable, list[Array]] = field(default=(None, []), init=False)

    def __post_init__(self) -> None:
        if self.p.size * len(self.names) <= KEPT:
            self.pieces = [piece._replace(draw=cache(piece.draw)) for piece in self.pieces]

    def read(self, question: Hashable, reader: Reader) -> list[Array]:
        """What the reader makes of each piece. The answer to the last question is kept."""

        def run(piece: Piece) -> Array:
            return reader(self.p[piece.replicate, piece.points], piece.draw())

        if self._last[0] != question:
            self._last = question, list(in_order(run, self.pieces, parallel=True))
        return self._last[1]


class StreamedSample(WeightedSample):
    """The stages' average, weighted by their sizes."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages, sizes = stages, np.array([stage.p.size for stage in stages])
        self.shares = sizes / sizes.sum()
        p = np.hstack([share * stage.p for share, stage in zip(self.shares, stages, strict=True)])
        super().__init__(_Values(self), p)

    def flat(self, *formulas: Value) -> list[Array]:
        programs, question = list(map(Program, formulas)), tuple(map(structure_of, formulas))

        def reader(p: Array, values: Mapping[str, Array]) -> Array:
            return np.array([np.broadcast_to(program(values), len(p)) for program in programs])

        by_stage = (np.hstack(stage.read(question, reader)) for stage in self.stages)
        x = np.concatenate([y.reshape(len(y), len(self.p), -1) for y in by_stage], axis=2)
        held = {str(i): column for i, column in enumerate(x)}
        return WeightedSample(held, self.p).flat(*map(Variable, held))

    def totals(self, reader: Reader) -> Array:
        """[replicate, ...]: the sum over the pieces, for a reader that is linear in p."""
        parts: list[list[Array]] = [[] for _ in self.p]
        for share, stage in zip(self.shares, self.stages, strict=True):
            for piece, found in zip(stage.pieces, stage.read(reader, reader), strict=True):
                parts[piece.replicate].append(share * found)
        return np.array(list(map(sum, parts)))


def growing(stages: Iterator[Stage]) -> Iterator[StreamedSample]:
    pooled: list[Stage] = []
    for stage in stages:
        pooled = [*(each for each in pooled if each.p.size >= POOLED), stage]
        yield StreamedSample(pooled)


class _Values(Mapping[str, Array]):
    """For the few questions that need them all."""

    def __init__(self, sample: StreamedSample) -> None:
        self._stages, self._names = sample.stages, sample.stages[0].names

    @cached_property
    def _held(self) -> dict[str, Array]:
        columns = StreamedSample(self._stages).flat(*map(Variable, self._names))[1:]
        return dict(zip(self._names, columns, strict=True))

    def __getitem__(self, name: str) -> Array:
        return self._held[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
