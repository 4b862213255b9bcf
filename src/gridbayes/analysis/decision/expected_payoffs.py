"""The expected payoffs of many actions.

Each payoff is taken apart into independent terms (see `quantities/expectation`). Terms that rest on
the same block share its samples. Any that those do not settle, as when a rare event may matter,
then gets samples of its own.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gridbayes.analysis.quantities.expectation import Expectation, Moments
from gridbayes.analysis.sampling.evaluation import Evaluation
from gridbayes.analysis.sampling.unseen import Unseen, is_piecewise_linear
from gridbayes.belief import Array
from gridbayes.formula.properties import curvature, may_stick
from gridbayes.formula.tree import Formula, Value, names
from gridbayes.inference.approximation import Approximation, is_rough, refinements_for
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.sample import WeightedSample
from gridbayes.numerics.lattice import MAX_DIMENSIONS

FEWEST = 4  # terms of one block that are worth a shared sample
MOST_POINTS = 2**18  # of that sample, past which a term's own, which suits it, costs less


def expectations(fitted: Fitted, payoffs: Sequence[Value], powers: list[int]) -> list[Expectation]:
    """`powers` are their highest moments."""
    found = [Expectation(fitted, *each) for each in zip(payoffs, powers, strict=True)]
    by_block, known = dict[Approximation, list[Formula]](), dict[Formula, Moments]()
    for expectation, power in zip(found, powers, strict=True):
        expectation.known = known
        for term in expectation.terms if power == 2 else ():
            block, *others = set(map(fitted.approximation_of.get, term.names))
            if block and block.error and not others:
                by_block.setdefault(block, []).append(term)
    for block, terms in by_block.items():
        known.update(_tabulated(block, terms))
        if len(terms := [term for term in terms if term not in known]) >= FEWEST:
            known.update(_together(fitted, block, list(dict.fromkeys(terms))))
    return found


def _tabulated(block: Approximation, terms: list[Formula]) -> Iterator[tuple[Formula, Moments]]:
    """Sums of one label's effects. Draws of several would each need a table, and this needs one."""
    if not is_rough(block):
        return
    plates = [node.members for node in block.block.nodes if node.plate and not node.discrete]
    members = frozenset().union(*plates)
    for term in dict.fromkeys(terms):
        is_sum = len(term.names & members) > 1 and curvature(term) == 0
        if is_sum and (moments := _from_its_block(block, term)):
            yield term, moments


def _from_its_block(block: Approximation, term: Formula) -> Moments | None:
    table = block.summarise_rows(term, 1)
    return Moments.of(table[0]) if table else None


def _together(
    fitted: Fitted, block: Approximation, terms: list[Formula]
) -> Iterator[tuple[Formula, Moments]]:
    """Those that it can settle."""
    used, accuracy = names(*terms), fitted.accuracy(*terms)
    samples = refinements_for(terms, block, used, held=False)
    unseen = Unseen(fitted, sample := next(samples), sorted(used))

    # A switch that is seldom on would take millions of points, and its block may sum over it.
    switched = [
        t for t in terms if t.names & fitted.discrete and is_piecewise_linear(t, fitted.discrete)
    ]
    for term in switched:
        if moments := _from_its_block(block, term):
            terms.remove(term)
            *_, size, deviation = unseen.moments(term)
            yield term, moments._replace(size=size, deviation=deviation)

    def points(term: Formula) -> float:
        plain = len(block.summaries) <= MAX_DIMENSIONS or curvature(term) == 0
        if plain and not may_stick(term, fitted.with_point_masses):
            return 0
        return unseen.points(term, 1, accuracy.allowed, is_rough(block))

    needed = {term: n for term in terms if (n := points(term)) <= MOST_POINTS}
    reading: _Reading | None = None
    while len(needed) >= FEWEST:
        if not reading or 2 * len(needed) <= len(reading.terms):
            reading = _Reading(list(needed), np.array([unseen.moments(t)[0] for t in needed]))
        for term, moments in zip(reading.terms, reading.moments(sample), strict=True):
            large_enough = sample.p.size >= needed.get(term, np.inf)
            if large_enough and accuracy.suffices(moments.error_over_target(1, True)):
                del needed[term]
                yield term, moments
        finer = len(needed) >= FEWEST and sample.p.size < MOST_POINTS and next(samples, None)
        if not finer:
            return
        sample = finer


class _Reading:
    """Sums about `centres`, which are near the means, keep their digits near 1e9."""

    def __init__(self, terms: list[Formula], centres: Array) -> None:
        self.terms, self._centres = terms, centres
        self._evaluation = Evaluation(terms, self._sums)

    def _sums(self, p: Array, x: Array) -> Array:
        steps = x - self._centres[:, None]
        return np.array([steps @ p, np.square(steps) @ p, abs(steps) @ p, abs(x) @ p])

    def moments(self, sample: WeightedSample) -> Iterator[Moments]:
        for centre, (shift, square, deviation, size) in zip(
            self._centres, self._evaluation.totals(sample).T, strict=True
        ):
            yield Moments(centre + shift, square - shift.mean() ** 2, size.mean(), deviation.mean())
