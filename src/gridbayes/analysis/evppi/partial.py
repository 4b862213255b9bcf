"""The expected value of partial perfect information (EVPPI): the worth of learning some quantities.

It is the expected gain from choosing by each payoff's expectation given those quantities. Terms
that are independent of them are replaced by their means (see `separation`). If the quantities fix
all that is left, the EVPPI is the EVPI of that. Otherwise the conditional expectations come from a
regression (see `regression`), and the parameters of one block share their samples.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from gridbayes.analysis.decision.separation import separate
from gridbayes.analysis.decision.utility import (
    Utilities,
    compare,
    regret_of_first,
    rivals,
)
from gridbayes.analysis.evppi.blanket import given_the_rest, markov_blanket
from gridbayes.analysis.evppi.regression import Points, Regression
from gridbayes.analysis.quantities.existence import highest_moment
from gridbayes.analysis.quantities.expectation import Expectation, Moments
from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.analysis.sampling.propagation import FEW_LISTED, Propagation
from gridbayes.analysis.simulation import is_small
from gridbayes.belief import Array
from gridbayes.formula.tree import Value, Variable, names, substitute
from gridbayes.inference.approximation import Marginalising
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.sample import MARGIN, Estimate

TARGET = 0.01  # of the EVPI, for the worth of any information
NOTHING = 3e-4  # of the payoffs' scale; a share of an EVPI below this is not worth chasing
MAX_QUANTITIES = 8  # of a regression, whose grid must at least halve each
FEWEST = 4000  # points; on fewer, replicates often agree by luck
SLIGHT = 1e-14  # the weight below which a point of a plain sample is not worth its payoffs
BATCH = 256  # parameters of one block that share their samples
BRIEF = 2**15, 2**20  # points, and those times regressions, at which an unasked ranking stops
MAX_NUMBERS = 2**25  # points times actions and quantities, in one sample
MAX_PAIRS = 10**6  # parameters times actions, of a ranking; about a minute


def tolerance(fitted: Fitted, utilities: Utilities) -> float:
    """The error that is allowed in the worth of any information."""
    floor = NOTHING * utilities.scale * fitted.accuracy(*utilities.payoffs).allowed
    return TARGET * max(utilities.evpi, floor)


class PartialInformation:
    """If `brief`, a large model's samples stay small, whatever error that leaves."""

    def __init__(self, fitted: Fitted, utilities: Utilities, brief: bool = False) -> None:
        self._fitted, self._evpi = fitted, utilities.evpi
        large = not all(map(is_small, fitted.involved(*utilities.payoffs)))
        self._most = BRIEF if brief and large else (np.inf, np.inf)
        self.tolerance = tolerance(fitted, utilities)
        self._payoffs = rivals(fitted, utilities).payoffs
        self._means: dict[Value, float] = {}

    def of_each(self, parameters: Mapping[str, Value]) -> dict[str, Estimate]:
        """The worth of learning each parameter alone."""
        found = dict.fromkeys(parameters, Estimate(0.0, 0.0))
        by_block: dict[frozenset[str], list[str]] = {}
        for name, formula in parameters.items():
            if (blocks := frozenset(map(self._fitted.block_of, names(formula)))) & self._blocks:
                by_block.setdefault(blocks, []).append(name)
        if sum(map(len, by_block.values())) * len(self._payoffs) > MAX_PAIRS:
            raise Refusal(Reason.TOO_MANY_TO_RANK)
        for block in by_block.values():
            for batch in (block[i : i + BATCH] for i in range(0, len(block), BATCH)):
                worths = self._worths([[parameters[name]] for name in batch])
                found.update(zip(batch, worths, strict=True))
        return found

    def of(self, quantities: Sequence[Value]) -> Estimate:
        """The worth of learning all of these."""
        return self._worths([[quantity for quantity in quantities if names(quantity)]])[0]

    @cached_property
    def _blocks(self) -> set[str]:
        return set(map(self._fitted.block_of, names(*self._payoffs)))

    def _worths(self, studies: list[list[Value]]) -> list[Estimate]:
        """Each study reveals some quantities, and all the studies bear on the same blocks."""
        payoffs = self._given([quantity for study in studies for quantity in study])
        if not names(*payoffs) or not self._evpi:
            return [Estimate(0.0, 0.0)] * len(studies)
        found: dict[int, Estimate] = {}
        for i, study in enumerate(studies):
            if names(*payoffs) <= {q.name for q in study if isinstance(q, Variable)}:
                evpi = compare(self._fitted, payoffs, list(map(self._moments, payoffs))).evpi
                found[i] = Estimate(evpi, self.tolerance * MARGIN * bool(evpi))
        if rest := {i: study for i, study in enumerate(studies) if i not in found}:
            found |= self._by_regression(payoffs, rest)
        return [
            found[i]._replace(value=float(np.clip(found[i].value, 0, self._evpi)))
            for i in range(len(studies))
        ]

    def _given(self, quantities: list[Value]) -> list[Value]:
        """The payoffs, with each term that is independent of the quantities as its mean.

        Of those that are then sure, only the best can matter.
        """
        block_of = self._fitted.block_of
        used = names(*self._payoffs, *quantities)
        links = [frozenset([name, block_of(name)]) for name in used]
        separation = separate(self._payoffs, links + [quantity.names for quantity in quantities])
        known = {separation.leader[name] for name in names(*quantities)}
        terms = {
            name: term if leader in known else self._mean(term)
            for leader, group in separation.terms.items()
            for name, term in group.items()
        }
        payoffs = [substitute(payoff, terms) for payoff in separation.payoffs]
        sure = [i for i, payoff in enumerate(payoffs) if not names(payoff)]
        best = max(sure, key=payoffs.__getitem__, default=None)
        return [payoff for i, payoff in enumerate(payoffs) if i == best or names(payoff)]

    def _mean(self, term: Value) -> float:
        if term not in self._means:
            self._means[term] = float(self._moments(term).mean.mean())
        return self._means[term]

    def _moments(self, value: Value) -> Moments:
        power = max(highest_moment(self._fitted, value), 1)
        if (moments := Expectation(self._fitted, value, power).moments(1)) is None:
            raise Refusal(Reason.ROUGH_TERM)
        return moments

    def _by_regression(
        self, payoffs: list[Value], studies: dict[int, list[Value]]
    ) -> dict[int, Estimate]:
        if max(map(len, studies.values())) > MAX_QUANTITIES:
            raise Refusal(Reason.TOO_MANY_TO_KNOW, most=MAX_QUANTITIES)
        regressions = [Regression(study, np.arange(len(payoffs))) for study in studies.values()]
        pending, level = regressions, 0
        while pending:
            pending, level = self._refine(payoffs, pending, level)
        return {i: each.estimate for i, each in zip(studies, regressions, strict=True)}

    def _refine(
        self, payoffs: list[Value], pending: list[Regression], first: int
    ) -> tuple[list[Regression], int]:
        """On ever larger samples, until those still rough could do with a far narrower one."""
        actions, formulas = _needs(payoffs, pending)
        fitted, n, rough = self._fitted, len(actions), pending
        separable = all(isinstance(b, Marginalising) for b in fitted.involved(*formulas))
        members, blanket = markov_blanket(fitted, names(*formulas))
        propagation = Propagation(
            fitted,
            formulas + blanket,
            1,
            lambda mine: regret_of_first(mine[:n]),
            listed=FEW_LISTED,
            harmless=self.tolerance / 3,
        )
        held = dict(zip(map(id, formulas + blanket), propagation.formulas, strict=True))
        enough = fitted.accuracy(*formulas).margin * self.tolerance
        for level, sample in islice(enumerate(propagation.refinements()), first, None):
            actions, needed = _needs(payoffs, rough)
            weights, *columns = sample.flat(*(held[id(each)] for each in needed + blanket))
            listed = sample.exact or propagation.listed
            kept = np.nonzero(weights > (0 if listed or propagation.stratified else SLIGHT))
            replicate, p, values = kept[0], weights[kept], np.array([x[kept] for x in columns])
            own, known, given = np.split(values, [len(actions), len(needed)])
            smooth = given_the_rest(replicate, p, given, own) if members else own
            ahead, rows = (smooth >= smooth[0]).any(axis=1), iter(known)
            for each in rough:
                x, mine = [next(rows) for _ in each.quantities], names(*each.quantities)
                places, member = np.searchsorted(actions, each.rivals), mine and mine <= members
                apart = np.array(
                    [member and mine.isdisjoint(names(payoffs[k])) for k in each.rivals], bool
                )
                if apart[0]:  # it can promote only its own actions, and those that the rest can
                    some = ahead[places] | ~apart
                    each.rivals, places, apart = each.rivals[some], places[some], apart[some]
                u = [(smooth if a else own)[i] for a, i in zip(apart, places, strict=True)]
                points = Points(replicate, p, np.array(x), [y - u[0] for y in u])
                (each.tabulate if listed else each.fit)(points)
            if len(p) >= FEWEST or listed:
                rough = [r for r in rough if not r.estimate.error <= enough]
            spent = len(p) / (4 if separable else 1), len(p) * len(rough)
            if not rough or np.greater_equal(spent, self._most).any():
                break
            full = 2 * len(p) * len(held) > MAX_NUMBERS
            if (full or separable) and 2 * len(_needs(payoffs, rough)[1]) < len(formulas):
                return rough, level + 1
            if full:
                break
        return [], 0


def _needs(payoffs: list[Value], regressions: list[Regression]) -> tuple[Array, list[Value]]:
    """The actions that they weigh; and the payoffs of those, and then their quantities."""
    actions = np.unique(np.concatenate([each.rivals for each in regressions]))
    return actions, [payoffs[k] for k in actions] + [q for r in regressions for q in r.quantities]
