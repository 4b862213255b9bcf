"""Each action's expected payoff, expected regret and chance of being best, to the target."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np

from gridbayes.belief import Array
from gridbayes.belief.decision import weigh as weigh_candidates
from gridbayes.engine.cells import MOMENT_TARGET, PROBABILITY_TARGET, Cells, Undefined, disagreement
from gridbayes.engine.contest import BINS, contest
from gridbayes.engine.fitted import Fitted, settle
from gridbayes.engine.marginal import Marginal
from gridbayes.errors import FitError, ModelError
from gridbayes.model.analysis import bounds, may_stick
from gridbayes.model.formula import Value, names

# The worth of more data is measured against the value of perfect information, however small. So
# that is refined to this share of itself, for as long as the cells are few enough to be cheap.
EVPI_WISH = 5e-3
CHEAP = 2**17
NO_WEIGHT = 1e-40  # an expectation that rests on cells this unlikely is only cut short by overflow

Weighed = tuple[Array, float]  # figures[action, 3], and how much the payoffs vary
Payoff = tuple[Array, Array]  # probabilities and values, each [copy, cell]


def weigh(fitted: Fitted) -> Weighed:
    payoffs = list(fitted.problem.payoffs.values())
    for action, payoff in fitted.problem.payoffs.items():
        if not fitted.highest_moment(payoff):
            why = "Its tails are too heavy, or it divides by something that can be 0."
            raise _infinite(fitted, action, f"{why} Cap it with `min` and `max`.")
    blocks = [solution for payoff in payoffs for solution in fitted.involved(payoff)]
    apart = len(blocks) == len(set(blocks)) and sum(bool(names(u)) for u in payoffs) > 1
    levels = _apart(fitted, payoffs) if apart else _together(fitted, payoffs)
    if (weighed := settle(levels, lambda level: level)) is None:
        raise FitError(
            "The expected payoffs cannot be had to the target accuracy, so one of them may not be "
            "finite. Cap the payoffs with `min` and `max`, or use priors with lighter tails."
        )
    return weighed


def _together(fitted: Fitted, payoffs: list[Value]) -> Iterator[tuple[Weighed, float]]:
    """On cells that hold every payoff."""
    # Between two actions, a chance may be the tail of a smooth lead, which needs far fewer cells.
    lead = payoffs[-1] - payoffs[0]
    smooth = len(payoffs) == 2 and not may_stick(lead, fitted.discrete)
    for cells in fitted.ladder(*payoffs):
        p, *values = _flat(fitted, cells, *fitted.problem.payoffs)
        copies = np.array(
            [weigh_candidates(np.array([x[i] for x in values]), p[i]) for i in range(len(p))]
        )
        errors = disagreement(copies)
        if not names(*payoffs) <= fitted.discrete:
            errors[:, 2] += p.max() / 4  # the copies can agree to within one cell by luck
        if smooth and np.ptp(x := values[1] - values[0]) > 1e-12 * abs(values[0]).max():
            chance, error = Marginal(p, x, bounds(lead, fitted.ranges)).below(0.0)
            if error < errors[0, 2]:
                copies[..., 2], errors[:, 2] = (chance, 1 - chance), error
        yield _judged(copies.mean(axis=0), errors, [(p, x) for x in values])


def _apart(fitted: Fitted, payoffs: list[Value]) -> Iterator[tuple[Weighed, float]]:
    """On each payoff's own cells, as they share no block."""
    own: dict[str, Payoff] = {}
    for level, rungs in enumerate(zip_longest(*map(fitted.ladder, payoffs))):
        for action, cells in zip(fitted.problem.payoffs, rungs, strict=True):
            if cells:
                p, x = _flat(fitted, cells, action)
                own[action] = p, x
        count = max(len(p) for p, _ in own.values())
        bins = BINS << min(level, 4) if count > 1 else 2**22 // len(own)
        by_copy = ([(p[i % len(p)], x[i % len(p)]) for p, x in own.values()] for i in range(count))
        copies = np.array([contest(copy, bins) for copy in by_copy])
        yield _judged(copies.mean(axis=0), disagreement(copies), list(own.values()))


def _judged(figures: Array, errors: Array, payoffs: Sequence[Payoff]) -> tuple[Weighed, float]:
    """With the worst error, as a multiple of its target."""
    scales, runaway = np.zeros(len(payoffs)), np.False_
    for i, (p, x) in enumerate(payoffs):
        if np.ptp(x) > 1e-14 * abs(figures[i, 0]):
            scales[i] = _scale(p, abs(x - figures[i, 0]))
            runaway |= np.vdot(p * (p < NO_WEIGHT), abs(x)) > MOMENT_TARGET * scales[i]
        else:  # a sure payoff is reported as it was written
            figures[i, 0] = x.flat[0]
    units = np.maximum(scales, scales[figures[:, 0].argmax()] or scales.max())
    worst = np.max(errors[:, :2].max(axis=1) / units, initial=0, where=units > 0)
    excess = max(worst / MOMENT_TARGET, errors[:, 2].max() / PROBABILITY_TARGET)
    best = figures[:, 0].argmax()
    if figures[best, 1] and sum(p.size for p, _ in payoffs) < CHEAP:
        excess = max(excess, min(errors[best, 1] / figures[best, 1] / EVPI_WISH, 1))
    figures[:, 2] = figures[:, 2].clip(0, 1)
    return (figures, float(units.min())), np.inf if runaway else float(excess)


def _scale(p: Array, deviation: Array) -> float:
    """The sd, capped so that one that runs away cannot excuse an error."""
    size = p * deviation / len(p)
    return float(min(np.sqrt(np.vdot(size, deviation)), 4 * size.sum()))


def _flat(fitted: Fitted, cells: Cells, *actions: str) -> list[Array]:
    try:
        return cells.flat(*(fitted.problem.payoffs[action] for action in actions))
    except Undefined as error:
        for action in actions[:-1]:  # to find the one at fault
            _flat(fitted, cells, action)
        raise _infinite(fitted, actions[-1], str(error)) from None


def _infinite(fitted: Fitted, action: str, why: str) -> ModelError:
    place = fitted.problem.roles.actions[action].statement.body.place
    return place.error(f"The payoff of `{action}` has no finite expectation. {why}")
