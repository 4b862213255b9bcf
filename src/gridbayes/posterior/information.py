"""The worth of more data, and how much of it to buy."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from gridbayes.data import Table, read
from gridbayes.engine.cells import Figure
from gridbayes.engine.fitted import Fitted, settle
from gridbayes.engine.preposterior import Planned, estimates
from gridbayes.engine.rows import needs, new_rows, outcome_lines
from gridbayes.errors import DataError, Error, FitError
from gridbayes.model.formula import Formula, take_rows
from gridbayes.model.syntax import listing
from gridbayes.posterior import text
from gridbayes.posterior.decisions import Decision
from gridbayes.posterior.result import Result

TARGET = 0.01  # of the value of perfect information
MAX_OBSERVATIONS = 10**9
MAX_DISTINCT_ROWS = 2_000


@dataclass(frozen=True, repr=False)
class Worth(Result):
    value: float
    error: float
    observations: int
    decision: Decision

    @property
    def sentence(self) -> str:
        money = self.decision.money
        return (
            f"The planned data ({text.count(self.observations, 'observation')}) are worth "
            f"{money(self.value)} ± {text.number(self.error, self.decision.evpi / 10)}, of the "
            f"{money(self.decision.evpi)} that perfect information is worth."
        )

    def __str__(self) -> str:
        return text.paragraph(self.sentence)


@dataclass(frozen=True, repr=False)
class SampleSize(Result):
    size: int  # observations in all; 0 means stop and decide now
    value: float
    cost: float
    curve: tuple[tuple[int, float], ...]  # each size that was tried, and its worth
    price: float  # of one observation
    decision: Decision

    @property
    def net(self) -> float:
        return self.value - self.cost

    @property
    def stop(self) -> bool:
        return self.size == 0

    @property
    def sentence(self) -> str:
        money = self.decision.money
        if self.stop:
            return (
                f"Stop and decide now: at {self.price:g} an observation, no amount of data is "
                f"worth its cost. Choose {self.decision.best}."
            )
        return (
            f"Collect about {text.count(self.size, 'more observation')} before deciding: they are "
            f"worth {money(self.value)} and cost {money(self.cost)}, a net gain of {money(self.net)}."
        )

    def __str__(self) -> str:
        return text.paragraph(self.sentence)


@dataclass(frozen=True)
class Plan:
    """Distinct planned rows. A Binomial row counts as its number of trials, and any other as one."""

    rows: list[Planned]
    outcomes: int  # observed on each row

    @property
    def observations(self) -> int:
        return round(sum(row.repeats * _trials(row) for row in self.rows) / self.outcomes)

    def scaled(self, size: float) -> "Plan":
        """About that many observations, in the same proportions."""
        factor, rows = size / self.observations, []
        for row in self.rows:
            family = row.distribution.family
            if _has_trials(row):
                trials = float(round(family.args[0] * row.repeats * factor))
                row = Planned(
                    replace(row.distribution, family=family.with_args(trials, family.args[1])),
                    int(trials > 0),
                )
            else:
                row = replace(row, repeats=round(row.repeats * factor))
            rows += [row] if row.repeats else []
        return Plan(rows, self.outcomes)


def _has_trials(row: Planned) -> bool:
    family = row.distribution.family
    return (
        family.name == "Binomial"
        and not isinstance(family.args[0], Formula)
        and not row.distribution.truncated
    )


def _trials(row: Planned) -> float:
    return float(row.distribution.family.args[0]) if _has_trials(row) else 1.0


def planned(fitted: Fitted, plan: Any) -> Plan:
    problem, lines = fitted.problem, outcome_lines(fitted.problem)
    repeats = 1
    if isinstance(plan, Real):
        if not (0 <= float(plan) <= MAX_OBSERVATIONS and float(plan).is_integer()):
            raise Error(
                f"Give a whole number of rows, from 0 to the limit of {MAX_OBSERVATIONS:,}."
            )
        if columns := list(dict.fromkeys(c for line in lines for c in needs(problem, line))):
            raise DataError(
                f"A count alone cannot describe the new rows, because they need {listing(columns)}. "
                "Give planned rows with those columns."
            )
        plan, repeats = {"": [0]}, int(float(plan))
    table, rows = read(plan), []
    for line in lines if repeats and len(table) else []:
        distinct, counts = _distinct(
            table,
            [
                c
                for c in table.names
                if c in problem.roles.members
                or any(table.find(n) == c for n in needs(problem, line))
            ],
        )
        for part in new_rows(problem, line, distinct):
            for i, row in enumerate(part.rows):
                rows.append(
                    Planned(
                        part.distribution.map(lambda v, i=i: take_rows(v, i)),
                        repeats * int(counts[row]),
                    )
                )  # type: ignore[misc]
    result = Plan(rows, len(lines))
    if result.observations > MAX_OBSERVATIONS:
        raise Error(f"The plan passes the limit of {MAX_OBSERVATIONS:,} observations. Plan fewer.")
    return result


def _distinct(table: Table, columns: list[str]) -> tuple[Table, Any]:
    codes = np.column_stack([np.zeros(len(table), int), *(table.labels(c)[1] for c in columns)])
    _, first, counts = np.unique(codes, axis=0, return_index=True, return_counts=True)
    if len(first) > MAX_DISTINCT_ROWS:
        raise DataError(
            f"The plan passes the limit of {MAX_DISTINCT_ROWS:,} distinct rows. Round its values, "
            "so that more rows are alike."
        )
    return table.take(first), counts


def value_of(fitted: Fitted, decision: Decision, plan: Plan) -> Worth:
    # Where the decision is all but certain, a share of next to nothing is not worth chasing.
    tolerance = TARGET * max(decision.evpi, 1e-4 * decision.scale)
    figure: Figure | None = Figure(0.0, 0.0)
    if plan.observations and decision.evpi > 0:
        figure = settle(estimates(fitted, plan.rows), lambda f: (f, f.error / tolerance))
    if figure is None:
        raise FitError(
            "The worth of this plan cannot be had to 1% of the value of perfect information "
            "within the budget. Plan fewer distinct rows, or simplify the payoffs."
        )
    return Worth(
        float(np.clip(figure.value, 0, decision.evpi)), figure.error, plan.observations, decision
    )


def best_size(fitted: Fitted, decision: Decision, plan: Plan, price: float) -> SampleSize:
    if not (isinstance(price, Real) and 0 < price < np.inf):
        raise Error("Give the cost of one observation, above 0, in the units of the payoffs.")
    if not plan.observations:
        raise DataError("The plan is empty. Give rows in the proportions that you would collect.")
    worth = {0: 0.0}

    def net(size: int) -> float:
        return worth[size] - price * size

    def attempt(size: float) -> None:
        scaled = plan.scaled(size)
        if scaled.observations not in worth:
            worth[scaled.observations] = value_of(fitted, decision, scaled).value

    # No more is ever worth buying than perfect information would pay for. Worth only falls with
    # size, so the halving stops once a size's whole worth is less than the best net gain.
    size = min(decision.evpi / price, MAX_OBSERVATIONS)
    while size >= 0.75 and (len(worth) < 2 or worth[min(set(worth) - {0})] > max(map(net, worth))):
        attempt(size)
        size /= 2
    for ratio in (2**0.5, 2**0.25, 2**0.125):
        if centre := max(worth, key=net):
            attempt(centre * ratio if centre > 8 else centre + 1)
            attempt(centre / ratio if centre > 8 else centre - 1)
    best = max(worth, key=net)
    return SampleSize(
        best, worth[best], price * best, tuple(sorted(worth.items())), price, decision
    )
