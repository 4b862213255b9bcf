"""A posterior in two parts: a sample of the outer parameters θ, and the inner ones given θ."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Operation, Value, names
from gridbayes.inference.approximation import OverBudget, Reduction
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.integral import Integral, MarginalBlock, Sampler, batches
from gridbayes.inference.nested.outer import Outer
from gridbayes.inference.nested.product_form import reductions
from gridbayes.inference.nested.rows import summarise_rows
from gridbayes.inference.nested.scores import active_subspace, scores
from gridbayes.inference.nested.tails import Tails
from gridbayes.inference.sample import QUANTILE_TARGET, Estimate, WeightedSample
from gridbayes.inference.summary import Summary
from gridbayes.inference.summary_table import SummaryTable
from gridbayes.model.block import Block
from gridbayes.model.parameter import ByMember
from gridbayes.numerics.lattice import REPLICATES
from gridbayes.numerics.threads import in_order

MAX_WORK = 1.5e9  # row evaluations for a sample; a few seconds
MAX_NUMBERS = 2**25  # in a sample
DRAWS = 64  # for each value of θ: enough for a lattice of their own, and cheaper than more θ
RECENT, MAX_KEPT = 6, 2**22  # samples that are kept, and the numbers in each
TYPICAL = 8  # values of θ in each replicate, at which formulas are probed
FIRST_POINTS = 2**12  # in each replicate of a sample with inner parameters


class NestedApproximation:
    def __init__(self, block: Block, integral: Integral, samples: Outer, doubt: float) -> None:
        """`doubt` is the error that the integral, or its surrogate, may add to any figure."""
        self.block, self._integral, self._outer = block, integral, samples
        outer = samples.approximation
        self.tolerance, self.work = outer.tolerance, outer.work
        self.method = f"{integral.method}, and {outer.method} for the rest"
        self.log_evidence = Estimate(outer.log_evidence.value, outer.log_evidence.error + doubt)
        self._recent: dict[object, WeightedSample] = {}
        self._inner = frozenset(member for node in integral.nodes for member in node.members)
        tables = [
            (members, self.summarise_rows(formula, len(members)))
            for members, formula in integral.members()
        ]
        self.error, room = outer.error, np.sqrt(1 - (doubt / QUANTILE_TARGET / self.tolerance) ** 2)
        for members, table in tables:
            assert table is not None
            if not (worst := table.errors_over_targets / self.tolerance).max() <= room:
                raise OverBudget(
                    f"`{members[np.nan_to_num(worst, nan=np.inf).argmax()]}` cannot be had to the "
                    "target accuracy within the budget, since its posterior is too heavy in the "
                    "tails or too rough. Give it, or its prior's scale, a prior with lighter "
                    "tails. Otherwise a sampler such as PyMC suits this model."
                )
            self.error = max(self.error, table.error)
        self.error = float(np.hypot(self.error, doubt))
        own = ByMember((tuple(members), table.__getitem__) for members, table in tables if table)
        self.summaries: Mapping[str, Summary] = ChainMap(own, outer.summaries)  # type: ignore[arg-type]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recent": {}}

    def summarise_rows(self, formula: Value, rows: int) -> SummaryTable | None:
        if names(formula).isdisjoint(self._inner):
            return None
        return summarise_rows(self._integral, self._outer, formula, rows)

    def highest_moment(self, formula: Value, proven: bool = False) -> int:
        if not (inner := sorted(names(formula) & self._inner)):
            return self._outer.approximation.highest_moment(formula, proven)
        sampler = self._integral.sampler(inner)
        normal = np.random.default_rng(0).standard_normal((sampler.dimensions, 1, 4))

        def size(point: Point, n: int) -> Array:
            drawn = sampler(point, np.repeat(normal, n, axis=1))
            values = evaluate(formula, {k: x[:, None] for k, x in point.items()} | drawn)
            return np.asarray(abs(values).sum(axis=1))

        return self._outer.highest_moment(size, self._integral.cost, proven)

    def refinements(
        self, names: Set[str], coarse: int = 1, focus: Sequence[Value] = ()
    ) -> Iterator[WeightedSample]:
        if not (inner := sorted(self._inner & names)):
            yield from self._outer.approximation.refinements(names, coarse)
            return
        sampler = self._integral.sampler(inner)
        n = max(
            min(FIRST_POINTS, 1 << (MAX_NUMBERS // 8 // REPLICATES // len(inner)).bit_length())
            // coarse,
            16,
        )
        draws = int(np.clip(n // 64, 1, DRAWS))
        active = active_subspace(sampler, self._outer.points(TYPICAL)[1], focus) if focus else None
        while True:
            key = tuple(inner), n, draws, active is not None and active.tobytes()
            sample = self._recent.pop(key, None) or self._sample(sampler, n // draws, draws, active)
            if sample.p.size * len(sample.values) <= MAX_KEPT:  # the next figure may ask the same
                self._recent = dict([*self._recent.items(), (key, sample)][-RECENT:])
            yield sample
            n *= 2
            costly = REPLICATES * n * (sampler.cost / draws + sampler.draw_cost) > MAX_WORK
            draws *= 2 if draws < n // 256 and (costly or draws < DRAWS) else 1
            work = REPLICATES * n * (sampler.cost / draws + sampler.draw_cost)
            if REPLICATES * n * len(inner) > MAX_NUMBERS or work > 2 * MAX_WORK:
                return

    def reductions(
        self, op: Operation, formulas: Sequence[Value], beside: Set[str]
    ) -> Iterator[Reduction] | None:
        def sampler(wanted: Set[str]) -> Sampler:
            return self._integral.sampler(sorted(self._inner & wanted))

        if names(*formulas).isdisjoint(self._inner):
            return None
        return reductions(sampler, self._outer.points, op, formulas, beside)

    def _sample(
        self, sampler: Sampler, size: int, draws: int, active: Array | None
    ) -> WeightedSample:
        """About `size` values of θ in each replicate, each with several evenly spread draws."""
        weights, point = self._outer.points(size)
        draws *= max(1, 1 << (size // weights.shape[1]).bit_length() - 1)  # where θ has few values
        normal, spread = scores(weights.shape[1], draws, sampler.dimensions, active)
        values = _drawn(sampler, point, normal.reshape(len(normal), -1, draws))
        values |= {name: np.repeat(x, draws) for name, x in point.items()}
        shaped = {name: x.reshape(REPLICATES, -1) for name, x in values.items()}
        p = (weights[..., None] * spread).reshape(REPLICATES, -1)
        return WeightedSample(shaped, p / p.sum(axis=1, keepdims=True))

    def tails(self, names: Set[str]) -> Tails | None:
        outer = MarginalBlock.of(self.block, self._integral)
        return Tails.of(
            self._outer.approximation, outer, self._integral, sorted(self._inner & names)
        )

    def draw(self, names: Set[str], n: int, rng: np.random.Generator) -> dict[str, Array]:
        outer = self._outer.ranges.keys()
        point = self._outer.approximation.draw(outer, n, rng) if outer else {}
        if not (inner := sorted(self._inner & names)):
            return point
        sampler = self._integral.sampler(inner)
        drawn = _drawn(sampler, point, rng.standard_normal((sampler.dimensions, n, 1)))
        return point | {name: x[:, 0] for name, x in drawn.items()}


def _drawn(sampler: Sampler, point: Point, normal: Array) -> dict[str, Array]:
    def run(batch: tuple[Point, slice]) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            return sampler(batch[0], normal[:, batch[1]])

    cost = sampler.cost + sampler.draw_cost * normal.shape[2]
    pieces = list(batches(point, normal.shape[1], cost))
    parts = list(in_order(run, pieces, parallel=True))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
