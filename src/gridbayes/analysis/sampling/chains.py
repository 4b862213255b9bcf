"""The largest, the smallest or the sum of many members of a hierarchy, as one variable.

Their block may have a better way to it than a sample of them all (see `Marginalising.reductions`).
If not, the members that are never the largest or the smallest need not be drawn.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from weakref import WeakKeyDictionary

import numpy as np

from gridbayes.analysis.sampling.evaluation import leaders
from gridbayes.analysis.sampling.modules import ASSOCIATIVE, interned, is_chain, joined, operands
from gridbayes.belief import Array
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import bounds, may_stick, piecewise_constant
from gridbayes.formula.tree import Formula, Operation, Value, Variable, apply, gap, names, parts
from gridbayes.inference.approximation import REDUCED, Marginalising, Reduction, refinements_for
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.product import BlockSamples, Source
from gridbayes.inference.sample import Estimate, WeightedSample, pooled
from gridbayes.numerics.lattice import MAX_DIMENSIONS

_LAST = WeakKeyDictionary[Fitted, dict[object, tuple[list[Value], Iterator[Reduction] | None]]]()


def reductions(
    fitted: Fitted, op: Operation, formulas: Sequence[Value], beside: frozenset[str] = frozenset()
) -> Iterator[Reduction] | None:
    """None unless they are all in one block that can. A mean and a quantile share their samples."""
    block, *others = {*map(fitted.approximation_of.get, names(*formulas))} or {None}
    if others or not isinstance(block, Marginalising):
        return None
    asked = [Formula(op, tuple(formulas)), *map(Variable, sorted(beside))]
    before, found = _LAST.setdefault(fitted, {}).get(block, ([], None))
    alike = list(map(id, interned(before + asked)))
    if alike[: len(before)] != alike[len(before) :]:
        found = block.reductions(op, formulas, beside)
    kept, found = tee(found) if found else (None, None)
    _LAST[fitted][block] = asked, kept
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
            yes, no = (_replaced(event, {part: x}) for x in (0.0, _upright(chain, side)))
            settled = not names(yes, no) and {yes, no} == {0, 1}
            places = [i for i, other in enumerate(members) if other is mine and names(mine)]
            if settled and places and without_ties(fitted, members):
                found, i = reductions(fitted, np.maximum, members), places[0]
                return (pooled(abs(no - each.chances[:, i])) for each in found) if found else None
    return None


@dataclass(frozen=True, eq=False)
class Chain:
    formulas: list[Value]  # with a variable in the place of each long chain
    samples: BlockSamples  # of those, and of the formulas' other parameters in their block
    written: dict[str, Value]  # those variables, as formulas in the members

    @classmethod
    def within(cls, fitted: Fitted, formulas: Sequence[Value]) -> "Chain | None":
        """Those in the block of the longest, if that can do better than to sample every member."""
        chains = sorted(dict.fromkeys(_chains(formulas)), key=lambda c: -len(operands(c)))
        block = fitted.approximation_of.get(min(chains[0].names)) if chains else None
        if not isinstance(block, Marginalising):
            return None
        chains = [
            c for c in chains if all(fitted.approximation_of.get(n) is block for n in c.names)
        ]
        if not 0 < len(chains) <= MAX_DIMENSIONS:
            return None
        named = {REDUCED + "'" * i: chain for i, chain in enumerate(chains)}
        written = {name: _upright(chain, chain) for name, chain in named.items()}
        stand_ins = {chain: _upright(chain, Variable(name)) for name, chain in named.items()}
        rest = [_replaced(formula, stand_ins) for formula in formulas]
        beside = frozenset(n for n in names(*rest) if fitted.approximation_of.get(n) is block)
        samples = _reduced(fitted, chains, beside) or _screened(
            fitted, chains, list(written), beside
        )
        if not samples:
            return None
        whole = (name for name, x in written.items() if piecewise_constant(x, fitted.discrete))
        held = BlockSamples(
            block, [*written, *sorted(beside)], [], fitted.discrete.union(whole), samples
        )
        return cls(rest, held, written)

    def tails(self, fitted: Fitted) -> Source | None:
        members = names(*self.written.values()).union(self.samples.names).difference(self.written)
        source = fitted.tails(self.samples.approximation, members)
        return source and _Reduced(source, self.written, source.dimensions)


def _reduced(
    fitted: Fitted, chains: list[Formula], beside: frozenset[str]
) -> Iterator[WeightedSample] | None:
    chain, *others = chains
    op = np.add if ASSOCIATIVE[chain.op] is np.add else np.maximum
    if others or not (found := reductions(fitted, op, _members(chain), beside)):
        return None
    ends = bounds(_upright(chain, chain), fitted.ranges)  # which a series may pass, far out
    return (
        replace(s, values={**s.values, REDUCED: s.values[REDUCED].clip(*ends)}) for s, *_ in found
    )


def _screened(
    fitted: Fitted, chains: list[Formula], own: list[str], beside: frozenset[str]
) -> Iterator[WeightedSample] | None:
    """Of maxima and minima alone, since a sum needs all its members."""
    members, (block,) = list(map(_members, chains)), fitted.involved(*chains)
    sums = any(ASSOCIATIVE[chain.op] is np.add for chain in chains)
    rests = any(may_stick(x, fitted.with_point_masses) for each in members for x in each)
    if sums or rests or len(beside) > MAX_DIMENSIONS:
        return None
    formulas = []
    for each in members:
        pilots = refinements_for([], block, names(*each), held=False)
        formulas.append(
            joined(np.maximum, [each[i] for i in leaders(each, pilots, block.tolerance)])
        )
    formulas += map(Variable, sorted(beside))
    samples = refinements_for(formulas, block, names(*formulas), held=False)
    columns = (sample.flat(*formulas) for sample in samples)
    return (
        WeightedSample(dict(zip([*own, *sorted(beside)], x, strict=True)), p) for p, *x in columns
    )


@dataclass(frozen=True, eq=False)
class _Reduced:
    members: Source
    written: dict[str, Value]
    dimensions: int

    def at(self, scores: Array) -> tuple[dict[str, Array], Array | float]:
        values, log_weights = self.members.at(scores)
        return values | {n: evaluate(x, values) for n, x in self.written.items()}, log_weights


def _chains(values: Sequence[Value]) -> Iterator[Formula]:
    """The outermost sums, maxima and minima that have many operands."""
    for value in (value for value in values if len(names(value)) > MAX_DIMENSIONS):
        inner = operands(value) if is_chain(value) else value.args
        if (
            len(inner) > MAX_DIMENSIONS
            and is_chain(value)
            and ASSOCIATIVE[value.op] is not np.multiply
        ):
            yield value
        else:
            yield from _chains(inner)


def _members(chain: Formula) -> list[Value]:
    return [_upright(chain, x) for x in operands(chain)]


def _upright(chain: Formula, value: Value) -> Value:
    """The smallest of some values is the negative of the largest of their negatives."""
    return -value if chain.op is np.minimum else value


def _replaced(value: Value, new: Mapping[Formula, Value]) -> Value:
    if not isinstance(value, Formula) or not value.args:
        return value
    if value in new:
        return new[value]
    return apply(value.op, *(_replaced(arg, new) for arg in value.args))
