"""A solved problem, and ever larger samples on which to answer a question about it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, islice
from typing import NamedTuple, TypeVar

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution
from gridbayes.formula.operations import ANYTHING
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import Range, bounds
from gridbayes.formula.tree import Formula, Value, Variable, names, substitute
from gridbayes.inference.approximation import Approximation, Marginalising, refinements_for
from gridbayes.inference.batch.approximation import summarise_across
from gridbayes.inference.normal_scores import MAX_PARAMETERS, NormalScores
from gridbayes.inference.product import (
    DRAWS,
    FIRST_POINTS,
    MAX_POINTS,
    BlockSamples,
    Inversion,
    Source,
    StandardNormal,
    combine,
    with_scores,
)
from gridbayes.inference.sample import MARGIN, WeightedSample
from gridbayes.inference.summary import Summary
from gridbayes.model.problem import Problem
from gridbayes.numerics.lattice import MAX_DIMENSIONS, REPLICATES

MAX_NUMBERS = 2**26  # points times the quantities held on them
FEW = 4  # parameters of a large block: with its scales, as many as a lattice covers well
WIDE_MARGIN = 0.8  # in place of `MARGIN`, where the error falls only as the root of the work
HOPELESS, HOPELESS_AFTER = 100, 6  # so many times its target, after so many doublings
LIKELY = 1.0  # a normal score: well within a distribution, and off a centre that may be 0

Level = TypeVar("Level")
Answer = TypeVar("Answer")


class Accuracy(NamedTuple):
    allowed: float = 1.0  # as a multiple of the standard targets
    margin: float = MARGIN

    def suffices(self, error: Array | float) -> Array | bool:
        return error <= self.margin * self.allowed

    def is_hopeless(self, error: float, tries: int) -> bool:
        return tries >= HOPELESS_AFTER and not error < HOPELESS * self.allowed


@dataclass(frozen=True, eq=False)
class Fitted:
    problem: Problem
    approximations: list[Approximation]

    @cached_property
    def approximation_of(self) -> dict[str, Approximation]:
        return {
            name: approximation
            for approximation in self.approximations
            for name in approximation.summaries
        }

    @property
    def future(self) -> Mapping[str, Distribution]:
        """Outcomes still to come, each after those that it depends on."""
        return self.problem.future

    @cached_property
    def ranges(self) -> dict[str, Range]:
        ranges = {name: span for a in self.approximations for name, span in a.block.ranges.items()}
        for name, of in self.future.items():
            low, high = of.support()
            ranges[name] = bounds(low, ranges)[0], bounds(high, ranges)[1]
            ranges[_score(name)] = ANYTHING
        return ranges

    @cached_property
    def discrete(self) -> frozenset[str]:
        whole = [name for name, of in self.future.items() if of.family.discrete]
        nodes = (node for node in self.problem.nodes if node.discrete)
        return frozenset([*whole, *map(_score, whole)]).union(*(node.members for node in nodes))

    @cached_property
    def with_point_masses(self) -> frozenset[str]:
        """The variables that give some single value a probability, as a hurdle gives 0."""
        mixed = [name for name, of in self.future.items() if of.family.has_point_masses]
        return self.discrete.union(mixed, map(_score, mixed))

    def expanded(self, formula: Value) -> Value:
        """With each future outcome as a function of the parameters and of a normal score."""
        return substitute(formula, self._inversions) if self.future else formula

    @cached_property
    def _inversions(self) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for name, of in self.future.items():
            args = (substitute(value, found) for value in of.values)
            found[name] = Formula(Inversion(of), (Variable(_score(name)), *args))
        return found

    @cached_property
    def derived_summaries(self) -> dict[str, Summary]:
        """Of the derived names and Mixture priors that their block can summarise in groups."""
        found: dict[str, Summary] = {}
        for definition, formula in {**self.problem.formulas, **self.problem.mixtures}.items():
            if not names(formula).isdisjoint(self.future):
                continue
            blocks, members = self.involved(formula), definition.members
            read = (
                blocks[0].summarise_rows if len(blocks) == 1 else partial(summarise_across, blocks)
            )
            if table := read(formula, len(members)):
                accurate = np.flatnonzero(table.errors_over_targets <= blocks[0].tolerance)
                found |= {members[i]: table[i] for i in accurate.tolist()}
        return found

    def involved(self, *formulas: Value) -> list[Approximation]:
        used = sorted(names(*map(self.expanded, formulas)) & self.approximation_of.keys())
        return list(dict.fromkeys(self.approximation_of[name] for name in used))

    def block_of(self, name: str) -> str:
        """The first parameter of a variable's block. A normal score is a block of its own."""
        approximation = self.approximation_of.get(name)
        return approximation.block.first if approximation else name

    def likely(self, name: str) -> float:
        """A value of the variable that has posterior weight, and is seldom 0."""
        if name in self.approximation_of:
            return float(self.approximation_of[name].summaries[name].estimates["q95"].value)
        if name not in self.future:
            return LIKELY
        outcome = self._inversions[name]
        return float(evaluate(outcome, {other: self.likely(other) for other in outcome.names}))

    def tails(self, approximation: Approximation, used: Iterable[str]) -> Source | None:
        """Some parameters by normal scores, however far out; None if their block is too large."""
        if (key := (approximation, frozenset(used))) not in self._tails:
            found = (
                approximation.tails(key[1]) if isinstance(approximation, Marginalising) else None
            )
            if not found and len(approximation.summaries) <= MAX_PARAMETERS:
                found = NormalScores(approximation, approximation.block)
            self._tails[key] = found
        return self._tails[key]

    @cached_property
    def _tails(self) -> dict[tuple[Approximation, frozenset[str]], Source | None]:
        return {}

    def accuracy(self, *formulas: Value) -> Accuracy:
        """The loosest targets of the formulas' blocks."""
        used = names(*map(self.expanded, formulas))
        counts = Counter(self.approximation_of[n] for n in used if n in self.approximation_of)
        wide = any(n > FEW and len(block.summaries) > MAX_DIMENSIONS for block, n in counts.items())
        allowed = max((block.tolerance for block in counts), default=1.0)
        return Accuracy(allowed, WIDE_MARGIN if wide else MARGIN)

    def refinements(
        self, *formulas: Value, coarse: int = 1, skip: int = 0, apart: bool = False
    ) -> Iterator[WeightedSample]:
        """Samples of the formulas' variables, each about twice the last, up to the budget.

        A smooth question may start `coarse` times smaller than the fit, and one that has seen the
        first few samples may `skip` them. One that takes the formulas' rows `apart` may get samples
        that are right only for one row at a time.
        """
        used, expanded = names(*formulas), list(map(self.expanded, formulas))
        for sample in self._joint(expanded, coarse, skip, apart):
            future = used & self.future.keys()
            outcomes = {name: evaluate(self._inversions[name], sample.values) for name in future}
            yield WeightedSample({**sample.values, **outcomes}, sample.p) if future else sample
            if 2 * sample.p.size * len(formulas) > MAX_NUMBERS:
                return

    def _joint(
        self, formulas: list[Value], coarse: int, skip: int, apart: bool
    ) -> Iterator[WeightedSample]:
        used, blocks = names(*formulas), self.involved(*formulas)
        scores = sorted(used - self.approximation_of.keys())
        if len(blocks) == 1:
            own = used.difference(scores)
            samples = refinements_for(formulas, blocks[0], own, coarse, apart=apart and not scores)
            for sample in islice(samples, skip, None):
                if scores and sample.exact:
                    break
                yield with_scores(sample, sorted(own), scores) if scores else sample
                if scores and DRAWS * sample.p.size > MAX_POINTS:
                    return
            else:
                return
        inputs = self.inputs(formulas)
        for level in count(skip - coarse.bit_length() + 1):
            sources = [each.source(level, len(inputs)) for each in inputs]
            sample = combine(sources, int(FIRST_POINTS * 2.0**level))
            if not (skip and sample.exact):
                yield sample
            if sample.exact or not affordable(level + 1, len(used) + len(formulas)):
                return

    def inputs(
        self, formulas: Sequence[Value], without: Set[str] = frozenset()
    ) -> list[BlockSamples | StandardNormal]:
        """The independent sources of some expanded formulas' variables."""
        own: dict[str, list[str]] = {}
        for name in sorted(names(*formulas) - without):
            own.setdefault(self.block_of(name), []).append(name)
        several = len(own) + len(without) > 1 and any(len(mine) > 1 for mine in own.values())
        keys = self._largest_parts(formulas) if several else {}
        found: list[BlockSamples | StandardNormal] = []
        # A lone block's every point gets several values of the normal scores, so fewer will do.
        lone = len(own) > 1 == len(own.keys() & self.approximation_of.keys()) and not without
        coarse = (
            DRAWS // 2
            if lone and len(self.involved(*formulas)[0].summaries) > MAX_DIMENSIONS
            else 1
        )
        for block, mine in own.items():
            if of := self.approximation_of.get(block):
                samples = refinements_for(
                    formulas, of, set(mine), coarse, len(own) + len(without) > 1
                )
                found.append(BlockSamples(of, mine, keys.get(block, []), self.discrete, samples))
            else:
                found.append(StandardNormal(block))
        return found

    def _largest_parts(self, formulas: Sequence[Value]) -> dict[str, list[Value]]:
        """For each block, the largest parts of the formulas that depend on it alone."""
        found: dict[str, dict[frozenset[str], Formula]] = {}
        pending = list(formulas)[::-1]
        while pending:
            if isinstance(formula := pending.pop(), Formula):
                first, *others = set(map(self.block_of, formula.names))
                if others or formula.by_row:
                    pending += reversed(formula.args)
                else:
                    found.setdefault(first, {}).setdefault(formula.names, formula)
        return {block: list(parts.values()) for block, parts in found.items()}


def _score(name: str) -> str:
    return f"score of {name}"


def affordable(level: int, quantities: int) -> bool:
    """Whether a joint sample at this level may hold so many quantities."""
    return FIRST_POINTS * 2.0**level <= min(MAX_POINTS, MAX_NUMBERS / REPLICATES / quantities)


def converge(
    levels: Iterable[Level], read: Callable[[Level], tuple[Answer, float]], accuracy: Accuracy
) -> Answer | None:
    """The first answer whose error is in bounds. `read` gives it as a multiple of the target."""
    best: tuple[Answer | None, float] = None, accuracy.allowed
    for tries, level in enumerate(levels):
        answer, error = read(level)
        if accuracy.suffices(error):
            return answer
        if error <= best[1]:
            best = answer, error
        if accuracy.is_hopeless(error, tries):
            break
    return best[0]
