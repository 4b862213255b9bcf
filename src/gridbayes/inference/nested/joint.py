"""Ever larger joint samples of θ and some inner parameters: values of θ, each with many draws."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import count, tee
from typing import Any

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Value
from gridbayes.inference.approximation import MAX_HELD
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.integral import Integral, Sampler, batches
from gridbayes.inference.nested.outer import Outer
from gridbayes.inference.nested.quadrature import MAX_EFFECTS
from gridbayes.inference.nested.scores import active_subspace, scores
from gridbayes.inference.nested.streaming import stages
from gridbayes.inference.product import FIRST_POINTS
from gridbayes.inference.sample import WeightedSample
from gridbayes.inference.streamed import Stage, growing
from gridbayes.numerics.lattice import MAX_DIMENSIONS, REPLICATES
from gridbayes.numerics.threads import in_order

MAX_WORK = 1.5e9  # row evaluations for a sample; a few seconds
DRAWS = 64  # for each value of θ, at first: enough for a lattice of their own, and cheaper than θ
RECENT, MAX_KEPT = 6, 2**22  # samples that are kept, and the numbers in each
STREAMS = 2  # that are kept: a pilot's, and the one that follows
BEFORE_FINER = 2  # doublings, after which what error is left may be that of θ's own sample
FIRST_APART = 256  # values of θ in each replicate, where rows are asked about one at a time
FEWEST = 8  # draws at each, doubled for every dimension; with half, their error leads
FINEST = 3  # doublings of θ's own sample, for those
TYPICAL = 8  # values of θ in each replicate, at which formulas are probed


class JointSamples:
    """The latest are kept, since the next figure of a formula asks for the same."""

    def __init__(self, integral: Integral, outer: Outer) -> None:
        self._integral, self._outer = integral, outer
        self._recent: dict[object, WeightedSample] = {}
        self._streams: dict[object, Iterator[Stage]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recent": {}, "_streams": {}}

    def refinements(
        self, inner: list[str], coarse: int, focus: Sequence[Value], apart: bool
    ) -> Iterator[WeightedSample]:
        sampler = self._integral.sampler(inner, focus if apart else ())
        if apart and sampler.dimensions <= MAX_EFFECTS + 1:
            return self._apart(sampler, len(inner))
        room = MAX_HELD // 8 // REPLICATES // len(inner)
        n = max(min(FIRST_POINTS, 1 << room.bit_length()) // coarse, 16)
        active = active_subspace(sampler, self._outer.points(TYPICAL)[1], focus) if focus else None
        if active is not None or sampler.dimensions <= MAX_DIMENSIONS:
            return self._held(sampler, inner, n, active)
        if (key := (n, *inner)) not in self._streams:
            stream = tee(stages(sampler, self._outer.points, inner, n), 1)[0]
            self._streams = dict([*self._streams.items(), (key, stream)][-STREAMS:])
        return growing(copy(self._streams[key]))

    def _apart(self, sampler: Sampler, members: int) -> Iterator[WeightedSample]:
        """In so few dimensions a θ's own small lattice is nearly exact. The two double in turn."""
        for turn in count():
            size, draws = FIRST_APART * 2 ** ((turn + 1) // 2), FEWEST * 2 ** (turn // 2)
            draws <<= sampler.dimensions
            work = REPLICATES * size * (sampler.cost + draws * sampler.draw_cost)
            if turn and (work > 2 * MAX_WORK or REPLICATES * size * draws * members > MAX_HELD):
                return
            yield self._sample(sampler, size, min(turn, FINEST), draws, None, signed=True)

    def _held(
        self, sampler: Sampler, inner: list[str], n: int, active: Array | None
    ) -> Iterator[WeightedSample]:
        draws = int(np.clip(n // 64, 1, DRAWS))
        for turn in count():
            level = max(turn - BEFORE_FINER, 0) // 2
            key = tuple(inner), n, draws, level, active is not None and active.tobytes()
            sample = self._recent.pop(key, None)
            sample = sample or self._sample(sampler, n // draws, level, draws, active)
            if sample.p.size * len(sample.values) <= MAX_KEPT:
                self._recent = dict([*self._recent.items(), (key, sample)][-RECENT:])
            yield sample
            n *= 2
            costly = REPLICATES * n * (sampler.cost / draws + sampler.draw_cost) > MAX_WORK
            draws *= 2 if draws < n // 256 and (costly or 4 * draws**2 < n) else 1
            work = REPLICATES * n * (sampler.cost / draws + sampler.draw_cost)
            if REPLICATES * n * len(inner) > MAX_HELD or work > 2 * MAX_WORK:
                return

    def _sample(
        self,
        sampler: Sampler,
        size: int,
        level: int,
        draws: int,
        active: Array | None,
        signed: bool = False,
    ) -> WeightedSample:
        """About `size` values of θ in each replicate, each with several evenly spread draws."""
        weights, point = self._outer.points(size, level, signed)
        draws *= max(1, 1 << (size // weights.shape[1]).bit_length() - 1)  # where θ has few values
        normal, spread = scores(weights.shape[1], draws, sampler.dimensions, active)
        values = draws_given(sampler, point, normal.reshape(len(normal), -1, draws))
        values |= {name: np.repeat(x, draws) for name, x in point.items()}
        shaped = {name: x.reshape(REPLICATES, -1) for name, x in values.items()}
        p = (weights[..., None] * spread).reshape(REPLICATES, -1)
        return WeightedSample(shaped, p / p.sum(axis=1, keepdims=True))


def draws_given(sampler: Sampler, point: Point, normal: Array) -> dict[str, Array]:
    """Values [N, draw] at N values of θ, from scores normal[dimension, N, draw]."""

    def run(batch: tuple[Point, slice]) -> dict[str, Array]:
        return sampler(batch[0], normal[:, batch[1]])

    each = min(sampler.draw_cost, sampler.size + len(sampler.coordinates) + len(normal))
    pieces = list(batches(point, normal.shape[1], sampler.size + each * normal.shape[2]))
    parts = list(in_order(run, pieces, parallel=True))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
