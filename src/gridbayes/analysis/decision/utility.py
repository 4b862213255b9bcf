"""Expected utility: each action's expected payoff, expected regret and chance of being best.

Expected payoffs are found one by one (see `expectation`). The expected regret of the best action is
the expected value of perfect information (EVPI), and any other action's is that plus what it falls
short by. The EVPI and the chances need the payoffs jointly: from the product of their distributions
if they are independent, and otherwise from one sample, evaluated a few points at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from gridbayes.analysis.decision import independent_utility
from gridbayes.analysis.decision.expected_payoffs import expectations
from gridbayes.analysis.decision.future import averaged
from gridbayes.analysis.quantities.existence import highest_moment, highest_moments
from gridbayes.analysis.quantities.expectation import Moments
from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.analysis.sampling.chains import reductions, without_ties
from gridbayes.analysis.sampling.evaluation import (
    Evaluation,
    chances_of_best,
    leaders,
    with_one_product,
)
from gridbayes.analysis.sampling.modules import independent_places, interned, joined
from gridbayes.analysis.sampling.propagation import Propagation
from gridbayes.analysis.sampling.unseen import RELATIVE_TARGET
from gridbayes.belief import Array
from gridbayes.formula.properties import bounds, may_stick
from gridbayes.formula.tree import Formula, Value, Variable, add, names, summands
from gridbayes.inference.approximation import REDUCED, Reduction
from gridbayes.inference.fitted import Fitted, converge
from gridbayes.inference.marginal import Marginal
from gridbayes.inference.sample import (
    MOMENT_TARGET,
    PROBABILITY_TARGET,
    Estimate,
    Undefined,
    improves,
    pooled,
    replicate_error,
)
from gridbayes.inference.sample import moments as moments_of
from gridbayes.numerics.lattice import MAX_DIMENSIONS

# The worth of data is measured against the EVPI, however small that is. So the EVPI is refined to
# this share of itself, for as long as the sample is small enough to be cheap.
EVPI_WISH = 5e-3
CHEAP = 2**17
FEW_ACTIONS = 10  # which cost too little to be worth screening for those that can lead
HARMLESS = MOMENT_TARGET / 3  # of the payoffs' scale: what a sample of regrets may miss outright
RUNNERS_UP = 2  # kept beside any action that a noisy screen puts first
MAX_SHORTFALL = 5  # times their target: regrets and chances this rough still support the choice
DEVIATIONS = 4  # mean absolute deviations at which the scale stops following a runaway sd
RARE = 20  # mean absolute deviations: a larger sd comes from an event that few nodes would meet
ROUNDING = 1e-12  # two payoffs whose difference varies less than this, relative, are the same
MAX_DOUBLINGS, MAX_BINNED = 4, 2**22  # of the bins; and bins times actions, for exact payoffs


@dataclass(frozen=True, eq=False)
class Utilities:
    """Arrays run over the actions."""

    payoffs: list[Value]  # as formulas in the parameters, less any term that all of them have
    expected: Array
    p_best: Array
    evpi: float
    scale: float  # how much the best payoff varies or, if it is sure, the others
    shortfall: float = 0.0  # the regrets' and chances' error over its target, if that was missed
    averaging: float = 0.0  # likewise, of averaging future outcomes out of the payoffs

    @property
    def regrets(self) -> Array:
        return np.asarray(self.evpi + (self.expected.max() - self.expected))

    def among(self, actions: Array) -> "Utilities":
        """With only these actions, and the EVPI of them all."""
        payoffs = [self.payoffs[i] for i in actions]
        return replace(
            self, payoffs=payoffs, expected=self.expected[actions], p_best=self.p_best[actions]
        )

    def best_first(self) -> "Utilities":
        return self.among(np.argsort(-self.expected, kind="stable"))

    def contenders(self, shift: Array | float = 0.0) -> list[int]:
        """The best action, then those that it leads by no more than the figures' accuracy.

        `shift` is added to the expected payoffs first.
        """
        expected = self.expected + shift
        ranked = np.argsort(-expected, kind="stable").tolist()
        lead, best = expected.max() - expected, self.payoffs[ranked[0]]
        close = (i for i in ranked if lead[i] <= MOMENT_TARGET * self.scale)
        return [
            i for i in close if names(best, self.payoffs[i]) or lead[i] <= ROUNDING * self.scale
        ]


class Hindsight(NamedTuple):
    """What one sample says about choosing with perfect information."""

    evpi: Estimate
    regret_sd: float
    p_best: Array
    p_error: float
    points: int


def weigh(fitted: Fitted, like: Utilities | None = None) -> Utilities:
    """With those of a `like` fit, its averages over future outcomes serve, and regrets are NaN."""
    actions, moments = fitted.problem.payoffs, []
    payoffs, rough = (like.payoffs, 0.0) if like else averaged(fitted, list(actions.values()))
    powers = highest_moments(fitted, list(actions.values()))
    each = zip(actions.items(), powers, expectations(fitted, payoffs, powers), strict=True)
    for (action, written), power, expectation in each:
        place = fitted.problem.roles.actions[action].statement.body.place
        if not (power or highest_moment(fitted, written, proven=True)):
            raise Refusal(Reason.INFINITE_PAYOFF, action=action, place=place)
        try:
            found = expectation.moments(1) if power else None
        except Undefined as error:
            raise Refusal(Reason.UNDEFINED_PAYOFF, action=action, place=place, why=error) from None
        if found is None:
            raise Refusal(Reason.ROUGH_PAYOFF, action=action)
        moments.append(found)
    utilities = compare(fitted, payoffs, moments, hindsight=not like)
    return replace(utilities, averaging=rough * (rough > 1))


def compare(
    fitted: Fitted, payoffs: list[Value], moments: Sequence[Moments], hindsight: bool = True
) -> Utilities:
    expected = np.array([each.mean.mean() for each in moments])
    scales = np.fmin([m.sd for m in moments], [DEVIATIONS * m.deviation for m in moments])
    best = int(expected.argmax())
    scale, accuracy = float(scales[best] or scales.max()), fitted.accuracy(*payoffs)
    own = _without_shared_terms(payoffs)
    if not hindsight:
        return Utilities(own, expected, np.full(len(own), np.nan), np.nan, scale)
    seen: list[tuple[Hindsight, float]] = []

    def read(found: Hindsight) -> tuple[Hindsight, float]:
        value, error = found.evpi
        # Where a rare event makes the regret, the best payoff's own spread is no fair unit.
        rare = min(RELATIVE_TARGET * value, MOMENT_TARGET * found.regret_sd)
        over = error and error / np.float64(max(MOMENT_TARGET * scale, rare))
        if value and found.points < CHEAP / max(1, len(own) / FEW_ACTIONS):
            over = max(over, min(error / value / EVPI_WISH, 1))
        seen.append((found, max(over, found.p_error / PROBABILITY_TARGET)))
        return seen[-1]

    light = len(own) > MAX_DIMENSIONS and all(m.sd <= RARE * m.deviation for m in moments)
    order = [best, *(i for i in range(len(own)) if i != best)]
    if groups := _independent(fitted, own, order):
        levels = _apart(fitted, own, groups)
    else:
        reduced = _given_what_is_shared(fitted, own, best) if light else None
        levels = reduced or _together(fitted, own, order, scale)
    found = converge(levels, read, accuracy)
    shortfall = 0.0 if found else seen[-1][1] / accuracy.allowed
    if not shortfall <= MAX_SHORTFALL:
        raise Refusal(Reason.ROUGH_REGRETS)
    found = found or seen[-1][0]
    evpi = max(found.evpi.value, 0.0)
    return Utilities(own, expected, found.p_best.clip(0, 1), evpi, scale, shortfall)


def rivals(fitted: Fitted, utilities: Utilities) -> Utilities:
    """The best action first. Of many others, only those that beat it somewhere in a first sample.

    Information cannot favour an action that always does worse.
    """
    ranked = utilities.best_first()
    if len(ranked.payoffs) <= FEW_ACTIONS:
        return ranked
    propagation = Propagation(
        fitted, ranked.payoffs, 1, regret_of_first, harmless=HARMLESS * utilities.scale
    )
    beating = Evaluation(propagation.formulas, lambda p, x: (x > x[0]) @ p)
    ahead = beating.totals(next(propagation.refinements())).sum(axis=0) > 0
    ahead[: RUNNERS_UP + 1] = True
    return ranked.among(np.flatnonzero(ahead | (ranked.p_best > 0)))


def regret_of_first(payoffs: Sequence[Value]) -> Value:
    payoffs = with_one_product(payoffs)
    return joined(np.maximum, payoffs) - payoffs[0]


def _independent(fitted: Fitted, payoffs: list[Value], order: list[int]) -> list[list[int]] | None:
    """The actions in groups that share no block, if several are uncertain and none has ties."""
    groups = independent_places([payoffs[i] for i in order], fitted.block_of)
    groups = [[order[i] for i in group] for group in groups]
    own = [[payoffs[i] for i in group] for group in groups]
    several = sum(bool(names(*each)) for each in own) > 1
    return groups if several and all(len(u) == 1 or without_ties(fitted, u) for u in own) else None


def _together(
    fitted: Fitted, payoffs: list[Value], group: list[int], scale: float
) -> Iterator[Hindsight]:
    """The best action is the first of the group, which has them all."""
    propagation, kept = _contending(fitted, payoffs, group, regret_of_first, HARMLESS * scale)
    # Between two actions, a chance may be the tail of a smooth lead, which needs far fewer points.
    lead = payoffs[kept[-1]] - payoffs[kept[0]]
    smooth = len(kept) == 2 and not may_stick(lead, fitted.with_point_masses)

    def summed(p: Array, x: Array) -> Array:
        regret = x.max(axis=0) - x[0]
        return np.append([regret @ p, np.square(regret) @ p], chances_of_best(p, x))

    evaluation = Evaluation(propagation.formulas, summed)
    for sample in propagation.refinements():
        (regret, square), chances = np.vsplit(evaluation.totals(sample).T, [2])
        p_best, error = chances.mean(axis=1), replicate_error(chances, axis=1).max()
        if smooth:
            p, first, second = sample.flat(*propagation.formulas)
            if np.ptp(second - first) > ROUNDING * abs(first).max():
                tail = Marginal(p, second - first, bounds(lead, fitted.ranges)).below(0.0)
                if improves(tail, Estimate(p_best[0], error)):
                    p_best, error = np.array([tail.value, 1 - tail.value]), tail.error
        p_best = np.bincount(kept, p_best, len(payoffs))
        yield Hindsight(pooled(regret), square.mean() ** 0.5, p_best, float(error), sample.p.size)


def _given_what_is_shared(
    fitted: Fitted, payoffs: list[Value], best: int
) -> Iterator[Hindsight] | None:
    """Where each rests on one label of a hierarchy."""

    def read(found: Reduction) -> Hindsight:
        (p, x), chances = found.sample.flat(Variable(REDUCED)), found.chances
        evpi, error = pooled(found.mean - found.means[:, best]), replicate_error(chances).max()
        return Hindsight(evpi, _sd(p, x), chances.mean(axis=0), error, p.size)

    levels = reductions(fitted, np.maximum, payoffs)
    return map(read, levels) if levels else None


def _apart(fitted: Fitted, payoffs: list[Value], groups: list[list[int]]) -> Iterator[Hindsight]:
    """Groups of payoffs that are independent. The best action is the first of the first."""
    streams = [_tops(fitted, payoffs, group) for group in groups]
    finest: dict[int, list[Array]] = {}
    for level, samples in enumerate(zip_longest(*streams)):
        finest |= {i: sample for i, sample in enumerate(samples) if sample}
        count = max(len(p) for p, *_ in finest.values())
        bins = independent_utility.BINS << min(level, MAX_DOUBLINGS)
        bins = bins if count > 1 else MAX_BINNED // len(payoffs)
        regrets, chances = np.empty(count), np.empty((count, len(payoffs)))
        for i in range(count):
            p, top, winner, first = zip(
                *([x[i % len(x)] for x in each] for each in finest.values()), strict=True
            )
            excess, shares = independent_utility.largest(list(zip(p, top, strict=True)), bins)
            regrets[i] = excess[0] + p[0] @ (top[0] - first[0])
            chances[i] = np.bincount(np.hstack(winner).astype(int), np.hstack(shares), len(payoffs))
        spread = max(_sd(p, x) for p, x, *_ in finest.values())
        points = sum(p.size for p, *_ in finest.values())
        error = replicate_error(chances).max()
        yield Hindsight(pooled(regrets), spread, chances.mean(axis=0), error, points)


def _tops(fitted: Fitted, payoffs: list[Value], group: list[int]) -> Iterator[list[Array]]:
    """[replicate, point]: probabilities, the group's largest payoff, whose it is, and its first."""
    propagation, kept = _contending(fitted, payoffs, group, partial(joined, np.maximum))
    own = with_one_product(propagation.formulas)
    winner = Formula(
        lambda *x: np.take(kept, np.argmax(np.broadcast_arrays(*x), axis=0)), tuple(own)
    )
    for sample in propagation.refinements():
        yield sample.flat(propagation.focus, winner if len(own) > 1 else kept[0], own[0])


def _contending(
    fitted: Fitted,
    payoffs: list[Value],
    group: list[int],
    focus: Callable[[list[Value]], Value],
    harmless: float = 0.0,
) -> tuple[Propagation, list[int]]:
    """Samples for the first of some actions and those others that may lead; and who they are."""

    def sampled(actions: list[int]) -> Propagation:
        return Propagation(fitted, [payoffs[i] for i in actions], 1, focus, harmless=harmless)

    propagation = sampled(group)
    if len(group) <= FEW_ACTIONS:
        return propagation, group
    allowed = fitted.accuracy(*payoffs).allowed
    leading = leaders(propagation.formulas, propagation.refinements(), allowed)
    kept = [group[i] for i in np.union1d(leading, 0)]
    return sampled(kept), kept


def _sd(p: Array, x: Array) -> float:
    return moments_of(p, x)[1].value


def _without_shared_terms(payoffs: list[Value]) -> list[Value]:
    """A term that every action has, such as a control's rate, moves no regret and no chance."""
    written = list(map(summands, payoffs))
    alike = iter(interned([term for own in written for term in own]))
    terms = [[next(alike) for _ in own] for own in written]
    shared = False
    for term in terms[0].copy():
        places = [next((i for i, t in enumerate(own) if t is term), None) for own in terms]
        if names(term) and None not in places:
            shared = True
            terms = [
                [t for i, t in enumerate(own) if i != place]
                for own, place in zip(terms, places, strict=True)
            ]
    return list(map(add, terms)) if shared else payoffs
