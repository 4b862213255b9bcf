"""The largest, the smallest or the sum of many members of a hierarchy, as one variable.

Their block has a better way to it than a sample of them all (see `Marginalising.reductions`).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from weakref import WeakKeyDictionary

import numpy as np

from gridbayes.analysis.sampling.modules import ASSOCIATIVE, interned, is_chain, operands
from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import bounds, may_stick, piecewise_constant
from gridbayes.formula.tree import Formula, Operation, Value, Variable, apply, gap, names, parts
from gridbayes.inference.approximation import REDUCED, Marginalising, Reduction
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.product import BlockSamples, Source
from gridbayes.inference.sample import Estimate, pooled
from gridbayes.numerics.lattice import MAX_DIMENSIONS

_LAST = WeakKeyDictionary[Fitted, tuple[list[Value], Iterator[Reduction] | None]]()


def reductions(
    fitted: Fitted, op: Operation, formulas: Sequence[Value], beside: frozenset[str] = frozenset()
) -> Iterator[Reduction] | None:
    """None unless they are all in one block that can. A mean and a quantile share their samples."""
    block, *others = {*map(fitted.approximation_of.get, names(*formulas))} or {None}
    if others or not isinstance(block, Marginalising):
        return None
    asked = [Formula(op, tuple(formulas)), *map(Variable, sorted(beside))]
    before, found = _LAST.get(fitted, ([], None))
    alike = list(map(id, interned(before + asked)))
    if alike[: len(before)] != alike[len(before) :]:
        found = block.reductions(op, formulas, beside)
    kept, found = tee(found) if found else (None, None)
    _LAST[fitted] = asked, kept
    return found


def without_ties(fitted: Fitted, formulas: Sequence[Value]) -> bool:
    distinct = len(set(interned(formulas))) == len(formulas)
    return distinct and not any(may_stick(each, fitted.with_point_masses) for each in formulas)


def chances_of_leading(fitted: Fitted, event: Value) -> Iterator[Estimate] | None:
    """Of an event that says whether one member is the extreme, as `a[north] == max(a[g])` does."""
    for part in (part for part in parts(event) if part.op is gap):
        for side, (member, chain) in (-1.0, part.args), (1.0, part.args[::-1]):
            if not is_chain(chain) or chain.op not in (np.maximum, np.minimum):
                continue
            mine, *members = interned([_upright(chain, x) for x in (member, *operands(chain))])
            yes, no = (_replaced(event, part, x) for x in (0.0, _upright(chain, side)))
            settled = not names(yes, no) and {yes, no} == {0, 1}
            places = [i for i, other in enumerate(members) if other is mine and names(mine)]
            if settled and places and without_ties(fitted, members):
                found, i = reductions(fitted, np.maximum, members), places[0]
                return (pooled(abs(no - each.chances[:, i])) for each in found) if found else None
    return None


@dataclass(frozen=True, eq=False)
class Chain:
    formulas: list[Value]  # with a variable in its place
    samples: BlockSamples  # of that variable, and of the formulas' other parameters in its block
    written: Value  # that variable, as a formula in the members

    @classmethod
    def within(cls, fitted: Fitted, formulas: Sequence[Value]) -> "Chain | None":
        """The one with the most operands, if it is long enough and its block can reduce it."""
        chain = max(_chains(formulas), key=lambda part: len(operands(part)), default=None)
        if chain is None or len(own := operands(chain)) <= MAX_DIMENSIONS:
            return None
        op = np.add if ASSOCIATIVE[chain.op] is np.add else np.maximum
        block = fitted.approximation_of.get(min(chain.names))
        if not block:
            return None
        rest = [_replaced(f, chain, _upright(chain, Variable(REDUCED))) for f in formulas]
        beside = frozenset(n for n in names(*rest) if fitted.approximation_of.get(n) is block)
        if not (found := reductions(fitted, op, [_upright(chain, x) for x in own], beside)):
            return None
        written = _upright(chain, chain)
        ends = bounds(written, fitted.ranges)  # which a series may pass, far out
        samples = (
            replace(s, values={**s.values, REDUCED: s.values[REDUCED].clip(*ends)})
            for s, *_ in found
        )
        discrete = fitted.discrete.union([REDUCED] * piecewise_constant(chain, fitted.discrete))
        held = BlockSamples(block, [REDUCED, *sorted(beside)], [], discrete, samples)
        return cls(rest, held, written)

    def tails(self, fitted: Fitted) -> Source | None:
        members = names(self.written).union(self.samples.names) - {REDUCED}
        source = fitted.tails(self.samples.approximation, members)
        return source and _Reduced(source, self.written, source.dimensions)


@dataclass(frozen=True, eq=False)
class _Reduced:
    members: Source
    written: Value
    dimensions: int

    def at(self, scores: Array) -> tuple[dict[str, Array], Array | float]:
        values, log_weights = self.members.at(scores)
        return values | {REDUCED: evaluate(self.written, values)}, log_weights


def _chains(values: Sequence[Value]) -> Iterator[Formula]:
    """The whole sums, maxima and minima that have many parameters."""
    for value in (value for value in values if len(names(value)) > MAX_DIMENSIONS):
        if is_chain(value) and ASSOCIATIVE[value.op] is not np.multiply:
            yield value
        yield from _chains(operands(value) if is_chain(value) else value.args)


def _upright(chain: Formula, value: Value) -> Value:
    """The smallest of some values is the negative of the largest of their negatives."""
    return -value if chain.op is np.minimum else value


def _replaced(value: Value, old: Formula, new: Value) -> Value:
    if value is old:
        return new
    if not old.names <= names(value):
        return value
    return apply(value.op, *(_replaced(arg, old, new) for arg in value.args))
