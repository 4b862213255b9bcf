"""The worth of information: of knowing some quantities, of more data, and how much to buy."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from gridbayes.analysis.evppi.partial import PartialInformation
from gridbayes.analysis.evsi.appraisal import Appraisal
from gridbayes.analysis.evsi.plans import Plan
from gridbayes.errors import DataError, Error
from gridbayes.formula.tree import names
from gridbayes.inference.fitted import Fitted
from gridbayes.language.expressions import parse_expression
from gridbayes.language.syntax import listing
from gridbayes.results import text
from gridbayes.results.decisions import Decision
from gridbayes.results.result import Result


@dataclass(frozen=True, repr=False)
class Worth(Result):
    value: float
    error: float
    observations: int
    decision: Decision
    unit: str  # "row" or "trial"

    @property
    def sentence(self) -> str:
        return self.said_of("The planned data", "are")

    def said_of(self, plan: str, verb: str) -> str:
        """The sentence, with the plan in other words."""
        subject = f"{plan} ({text.count(self.observations, self.unit)}) {verb}"
        return _worth(subject, self.value, self.error, self.decision)

    def at_cost(self, price: float) -> str:
        """The plan's worth against its cost, at this price for one observation."""
        money, cost = self.decision.money, price * self.observations
        return (
            f"Your plan ({text.count(self.observations, self.unit)}) is worth {money(self.value)} "
            f"and costs {money(cost)}, a net {'gain' if self.value > cost else 'loss'} of "
            f"{money(abs(self.value - cost))}."
        )

    def __str__(self) -> str:
        return text.paragraph(self.sentence)


@dataclass(frozen=True, repr=False)
class Knowledge(Result):
    """The worth of learning some quantities exactly."""

    value: float
    error: float
    quantities: tuple[str, ...]
    decision: Decision

    @property
    def sentence(self) -> str:
        knowing = f"Knowing {listing(self.quantities)} is"
        return _worth(knowing, self.value, self.error, self.decision)

    def __str__(self) -> str:
        return text.paragraph(self.sentence)


def _worth(subject: str, value: float, error: float, decision: Decision) -> str:
    """The error is given only where it shows in the digits of the worth."""
    worth, evpi = decision.money(value, error / text.KNOWN), decision.money(decision.evpi)
    spread = decision.money(error, np.inf)
    within = f" ± {spread}" if value and spread.strip("0.") else ""
    return f"{subject} worth {worth}{within}, of the {evpi} that perfect information is worth."


@dataclass(frozen=True, repr=False)
class SampleSize(Result):
    size: int  # observations in all; 0 means stop and decide now
    value: float
    cost: float
    curve: tuple[tuple[int, float], ...]  # each size that was tried, and its worth
    price: float  # of one observation
    decision: Decision
    unit: str  # "row" or "trial"

    @property
    def net(self) -> float:
        return self.value - self.cost

    @property
    def stop(self) -> bool:
        return self.size == 0

    @property
    def amount(self) -> str:
        return text.count(self.size, f"more {self.unit}")

    @property
    def balance(self) -> str:
        """A sentence on the worth against the cost."""
        if self.stop:
            return f"At {self.price:g} a {self.unit}, no amount of data is worth its cost."
        worth, cost, net = map(self.decision.money, (self.value, self.cost, self.net))
        return f"They are worth {worth} and cost {cost}, a net gain of {net}."

    @property
    def sentence(self) -> str:
        if self.stop:
            return f"Stop and decide now. {self.balance} Choose {self.decision.best}."
        return f"Collect about {self.amount} before deciding. {self.balance}"

    def __str__(self) -> str:
        return text.paragraph(self.sentence)


def value_of_knowing(fitted: Fitted, decision: Decision, quantities: Sequence[str]) -> Knowledge:
    if not quantities or not all(isinstance(quantity, str) for quantity in quantities):
        raise Error('Name what would be learnt, as in `value_of_knowing("a", "b")`.')
    problem = fitted.problem  # a label is no number, but can be learnt as well as one
    formulas = [problem.unknowns.get(q) or problem.value(parse_expression(q)) for q in quantities]
    if future := sorted(names(*formulas) & fitted.future.keys()):
        raise Error(
            f"No study can reveal {listing(future)}, which is still to come. Name the parameters "
            "that it depends on, or drop `future` if it could be known before the choice."
        )
    estimate = PartialInformation(fitted, decision.utilities).of(formulas)
    decision.vouch(f"knowing {listing(quantities)}", estimate.error)
    return Knowledge(*estimate, tuple(quantities), decision)


def value_of(decision: Decision, plan: Plan, brief: bool = False) -> Worth:
    """If `brief`, with a small part of the usual budget."""
    if not plan.observations:
        return Worth(0.0, 0.0, 0, decision, plan.unit)
    estimate = Appraisal(decision.utilities, plan, brief).evsi()
    decision.vouch("this plan", estimate.error)
    return Worth(*estimate, plan.observations, decision, plan.unit)


def best_size(decision: Decision, plan: Plan, price: float) -> SampleSize:
    if not (isinstance(price, Real) and 0 < price < np.inf):
        raise Error("Give the cost of one observation, above 0, in the units of the payoffs.")
    if not plan.observations:
        raise DataError("The plan is empty. Give rows in the proportions that you would collect.")
    tried = Appraisal(decision.utilities, plan).curve(price)
    best = max(tried, key=lambda size: tried[size].value - price * size)
    decision.vouch("this plan", tried[best].error)
    curve = tuple((size, estimate.value) for size, estimate in tried.items())
    return SampleSize(best, tried[best].value, price * best, curve, price, decision, plan.unit)
