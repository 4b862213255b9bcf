"""A posterior in two parts: a sample of the outer parameters θ, and the inner ones given θ."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cache, lru_cache, partial
from itertools import count
from math import comb

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Operation, Value, names, take_rows
from gridbayes.inference.approximation import Approximation, OverBudget, Reduction
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.conditionals import Marginals
from gridbayes.inference.nested.integral import (
    Integral,
    MarginalBlock,
    OverPoints,
    Sampler,
    batches,
)
from gridbayes.inference.nested.mixture import Reading, mixture_summaries
from gridbayes.inference.nested.product_form import reductions
from gridbayes.inference.nested.rules import TRAPEZOIDS
from gridbayes.inference.nested.scores import active_subspace, scores
from gridbayes.inference.nested.subsample import POINTS_PER_TERM, Population, Subsample
from gridbayes.inference.nested.tails import Tails
from gridbayes.inference.sample import (
    QUANTILE_TARGET,
    Estimate,
    WeightedSample,
)
from gridbayes.inference.summary import Summary
from gridbayes.inference.summary_table import SummaryTable
from gridbayes.model.block import Block
from gridbayes.model.parameter import ByMember
from gridbayes.numerics.lattice import REPLICATES
from gridbayes.numerics.threads import in_order

FIRST_SIZES = (1, 48, 96, 192, 256, 256, 384)  # of a subsample, by the number of outer parameters
FIRST_CONDITIONALS = 2**20  # rows times that size, at most
MAX_WORK = 1.5e9  # row evaluations for a round of summaries, or for a sample; a few seconds
MAX_NUMBERS = 2**25  # in a sample
ROWS_AT_ONCE, CONDITIONALS_AT_ONCE, MOST_CONDITIONALS = 512, 2**15, 2**20
ALLOWED = 0.85  # of its target, for the worst of many rows; the integral has an error too
ROUGH = 0.25  # of a target: an error of the tables from which finer ones are used
UNDERSTATED = 1.4  # against exact answers, the worst of many rows passes its replicates' error so
SCARCE = 0.75  # of a target: the error of θ's own sample, from which that is refined
AIM, MOST_GROWTH = 0.6, 6  # a subsample grows to leave this share of the room, by so much at most
FAIR_TRIAL, HOPELESS = 3, 10  # rounds after which a moment that errs so many targets is given up
DRAWS = 64  # for each value of θ: enough for a lattice of their own, and cheaper than more θ
THINNED = 16  # times fewer values of θ than in its own sample, whose error must not lead
RECENT, MAX_KEPT = 6, 2**22  # samples that are kept, and the numbers in each
TYPICAL = 8  # values of θ in each replicate, at which formulas are probed
FIRST_POINTS = 2**12  # in each replicate of a sample with inner parameters


class NestedApproximation:
    def __init__(
        self, block: Block, integral: Integral, outer: Approximation, doubt: float
    ) -> None:
        """`doubt` is the error that the integral, or its surrogate, may add to any figure."""
        self.block, self._integral, self._outer = block, integral, outer
        self.tolerance, self.work = outer.tolerance, outer.work
        self.method = f"{integral.method}, and {outer.method} for the rest"
        self.log_evidence = Estimate(outer.log_evidence.value, outer.log_evidence.error + doubt)
        self._outer_names = list(outer.summaries)
        self._recent: dict[object, WeightedSample] = {}
        self._ranges = {name: outer.block.ranges[name] for name in outer.summaries}
        self._populations: list[Population] = []
        self._subsample = lru_cache(maxsize=4)(Population.take)
        self._finer = outer.refinements(set(self._outer_names))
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

    def _population(self, level: int) -> Population | None:
        """The outer sample, refined so many times; None past the last."""
        if level > 1 and self._outer.work * 2**level > 2 * MAX_WORK:
            return None
        while len(self._populations) <= level and (sample := next(self._finer, None)):
            self._populations.append(Population.of(sample, self._ranges))
        return self._populations[level] if level < len(self._populations) else None

    def summarise_rows(self, formula: Value, rows: int) -> SummaryTable | None:
        if names(formula).isdisjoint(self._inner):
            return None
        first, kinds = self._integral.alike(formula, rows)
        formula, pending = take_rows(formula, first), np.arange(len(first))
        if not self._marginals(formula, pending[:ROWS_AT_ONCE]):
            return None
        table = SummaryTable.empty(self._highest_moments(formula, pending))
        # Very many labels pin θ down, and then a quadratic in it is enough.
        d, level, accuracy = min(len(self._outer_names), 6), 0, 0
        fewest = (POINTS_PER_TERM + 1) * comb(d + 2, 2)
        size = min(FIRST_SIZES[d], max(fewest, FIRST_CONDITIONALS // len(first)))
        for turn in count():
            population = self._population(level)
            assert population is not None
            subsample = self._subsample(population, size)
            step = self._rows_at_once(subsample.size)
            chunks = np.split(pending, np.arange(step, len(pending), step))
            found = [of for chunk in chunks if (of := self._marginals(formula, chunk))]
            work = sum(of.cost for of in found) * subsample.size * 2**accuracy
            if len(found) < len(chunks) or (turn and work > MAX_WORK):
                break
            results = in_order(partial(_read, subsample, accuracy), found, parallel=len(found) > 2)
            values, *errors = np.concatenate(list(results), axis=-1)
            errors[0] = _floored(errors[0], values)
            table.values[:, pending], table.errors[:, pending] = (
                values,
                np.hypot(*errors[:2]) + errors[2],
            )
            if turn >= FAIR_TRIAL:
                table = table.without_far_moments(HOPELESS * self.tolerance)
            failing = ~(table.errors_over_targets[pending] <= ALLOWED * self.tolerance)
            failing &= np.isfinite(values[2:]).all(axis=0)
            if not failing.any():
                break
            sample, own, rule = (
                SummaryTable(values, each, table.powers[pending]).errors_over_targets[failing].max()
                / self.tolerance
                for each in errors
            )
            pending, before = pending[failing], (accuracy, level, subsample.size)
            accuracy += rule > ROUGH and accuracy < len(TRAPEZOIDS) - 1
            if rule > max(sample, own):
                if accuracy > before[0]:
                    continue
                break
            level += sample > max(own / 2, SCARCE) and self._population(level + 1) is not None
            room = AIM * np.sqrt(ALLOWED**2 - min(sample, SCARCE) ** 2)
            size = int(size * np.clip(own / room, 1.5 if level == before[1] else 1, MOST_GROWTH))
            if subsample.is_whole and (accuracy, level) == before[:2]:
                break
        return table.without_far_moments(self.tolerance).take(kinds)

    def _rows_at_once(self, points: int) -> int:
        """Few enough for the cache, unless each lot must solve for all the others again."""
        worth_solving = min(self._integral.shared_cost // 16, MOST_CONDITIONALS // points)
        return max(1, min(CONDITIONALS_AT_ONCE // points, ROWS_AT_ONCE), worth_solving)

    def _marginals(self, formula: Value, rows: Array) -> Marginals | None:
        return self._integral.marginals(take_rows(formula, rows), len(rows))

    def _highest_moments(self, formula: Value, rows: Array) -> Array:
        """For each row. Heavy tails of θ reach an inner quantity through its centre and scale."""
        if len(rows) <= ROWS_AT_ONCE:
            marginals = cache(lambda: self._marginals(formula, rows))  # light tails never ask

            def size(point: Point, n: int) -> Array:
                of = marginals()
                assert of is not None
                found = of.given(point, n, 0)
                ends = found.centre + np.array([-2, 2])[:, None, None] * found.scale
                return np.asarray(
                    abs(of.link(ends) if of.link else ends).sum(axis=(0, 1)) + np.zeros(n)
                )

            power = self._highest_moment_of(size)
            if power == 2 or len(rows) == 1:
                return np.full(len(rows), power)
        return np.concatenate(
            [self._highest_moments(formula, half) for half in np.array_split(rows, 2)]
        )

    def _highest_moment_of(self, size: Callable[[Point, int], Array], proven: bool = False) -> int:
        if not self._outer_names:
            return 2
        return self._outer.highest_moment(
            OverPoints(size, self._outer_names, self._integral.cost).formula, proven
        )

    def highest_moment(self, formula: Value, proven: bool = False) -> int:
        if not (inner := sorted(names(formula) & self._inner)):
            return self._outer.highest_moment(formula, proven)
        sampler = self._integral.sampler(inner)
        normal = np.random.default_rng(0).standard_normal((sampler.dimensions, 1, 4))

        def size(point: Point, n: int) -> Array:
            drawn = sampler(point, np.repeat(normal, n, axis=1))
            return np.asarray(
                abs(evaluate(formula, {k: x[:, None] for k, x in point.items()} | drawn)).sum(
                    axis=1
                )
            )

        return self._highest_moment_of(size, proven)

    def refinements(
        self, names: Set[str], coarse: int = 1, focus: Sequence[Value] = ()
    ) -> Iterator[WeightedSample]:
        if not (inner := sorted(self._inner & names)):
            yield from self._outer.refinements(names, coarse)
            return
        sampler = self._integral.sampler(inner)
        n = max(
            min(FIRST_POINTS, 1 << (MAX_NUMBERS // 8 // REPLICATES // len(inner)).bit_length())
            // coarse,
            16,
        )
        draws = int(np.clip(n // 64, 1, DRAWS))
        active = active_subspace(sampler, self._outer_points(TYPICAL)[1], focus) if focus else None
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
        return reductions(sampler, self._outer_points, op, formulas, beside)

    def _outer_points(self, size: int) -> tuple[Array, Point]:
        """Weights [replicate, point] and values of θ: so many in each replicate, if there are."""
        for level in count():
            population = self._population(level)
            assert population
            enough = len(population) >= REPLICATES * size * (THINNED if level < 2 else 1)
            if enough or not self._population(level + 1):
                break
        assert population
        weights, point = population.independent(size)
        copies = REPLICATES // len(weights)
        return np.tile(weights, (copies, 1)), {k: np.tile(x, copies) for k, x in point.items()}

    def _sample(
        self, sampler: Sampler, size: int, draws: int, active: Array | None
    ) -> WeightedSample:
        """About `size` values of θ in each replicate, each with several evenly spread draws."""
        weights, point = self._outer_points(size)
        draws *= max(1, 1 << (size // weights.shape[1]).bit_length() - 1)  # where θ has few values
        normal, spread = scores(weights.shape[1], draws, sampler.dimensions, active)
        values = _drawn(sampler, point, normal.reshape(len(normal), -1, draws))
        values |= {name: np.repeat(x, draws) for name, x in point.items()}
        shaped = {name: x.reshape(REPLICATES, -1) for name, x in values.items()}
        p = (weights[..., None] * spread).reshape(REPLICATES, -1)
        return WeightedSample(shaped, p / p.sum(axis=1, keepdims=True))

    def tails(self, names: Set[str]) -> Tails | None:
        outer = MarginalBlock.of(self.block, self._integral)
        return Tails.of(self._outer, outer, self._integral, sorted(self._inner & names))

    def draw(self, names: Set[str], n: int, rng: np.random.Generator) -> dict[str, Array]:
        point = self._outer.draw(set(self._outer_names), n, rng) if self._outer_names else {}
        if not (inner := sorted(self._inner & names)):
            return point
        sampler = self._integral.sampler(inner)
        drawn = _drawn(sampler, point, rng.standard_normal((sampler.dimensions, n, 1)))
        return point | {name: x[:, 0] for name, x in drawn.items()}


def _read(over: Subsample, accuracy: int, of: Marginals) -> Reading:
    with np.errstate(all="ignore"):
        pieces = batches(over.point, over.size, of.cost + 1)
        parts = [of.given(point, i.stop - i.start, accuracy) for point, i in pieces]
        return mixture_summaries(parts[0].joined(parts), over, of.link)


def _floored(errors: Array, values: Array) -> Array:
    """Among many rows, some replicates agree by luck. So no row counts as easier than most."""
    widths = np.nan_to_num(values[-1] - values[2])
    relative = np.nan_to_num(errors / np.where(widths > 0, widths, np.inf))
    floor = widths * np.median(relative, axis=1, keepdims=True)
    return np.asarray(UNDERSTATED * np.maximum(errors, floor))


def _drawn(sampler: Sampler, point: Point, normal: Array) -> dict[str, Array]:
    def run(batch: tuple[Point, slice]) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            return sampler(batch[0], normal[:, batch[1]])

    cost = sampler.cost + sampler.draw_cost * normal.shape[2]
    pieces = list(batches(point, normal.shape[1], cost))
    parts = list(in_order(run, pieces, parallel=True))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
