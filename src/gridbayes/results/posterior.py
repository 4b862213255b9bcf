"""A fitted model, and every question that can be asked of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridbayes import display
from gridbayes.analysis.quantities.probability import probability
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import Value
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.sample import MOMENT_TARGET, WIDE_TOLERANCE, Estimate
from gridbayes.inference.solver import solve
from gridbayes.language.expressions import parse_expression
from gridbayes.model.parameter import ByMember
from gridbayes.model.selection import Selection
from gridbayes.results import text
from gridbayes.results.decisions import Decision, decide
from gridbayes.results.description import Description
from gridbayes.results.diagnostics import advice, misfits
from gridbayes.results.exports import Draws
from gridbayes.results.groups import Group, grouped
from gridbayes.results.history import History
from gridbayes.results.labelled import Worded, named
from gridbayes.results.quantity import Quantity
from gridbayes.results.refusals import answering, check_request
from gridbayes.results.result import Result, warn
from gridbayes.results.slips import slips
from gridbayes.results.summary import Summary

if TYPE_CHECKING:  # these load when first used, which keeps a plain fit quick to start
    from gridbayes.results.checks import Check
    from gridbayes.results.information import Knowledge, SampleSize, Worth
    from gridbayes.results.predictions import Predictions
    from gridbayes.results.sensitivity import Sensitivity


@dataclass(frozen=True)
class Origin:
    """Where a fit's rows came from."""

    selection: Selection = field(default_factory=Selection)
    dropped: int = 0  # rows with missing values
    files: tuple[Path, ...] = ()  # that were read, and so must never be written over


def _quantity(
    fitted: Fitted, formulas: Mapping[str, Value], names: Sequence[str], i: int
) -> Quantity:
    return named(names[i], fitted, formulas[names[i]])


class Posterior(Result):
    def __init__(self, fitted: Fitted, origin: Origin) -> None:
        self._fitted, self._origin = fitted, origin

    @property
    def fitted(self) -> Fitted:
        """The engine's own view, for the layers above. It is no part of the stable interface."""
        return self._fitted

    @property
    def origin(self) -> Origin:
        return self._origin

    @property
    def model(self) -> str:
        return self._fitted.problem.roles.model.text

    @property
    def rows(self) -> int:
        return self._fitted.problem.rows

    @cached_property
    def parameters(self) -> Mapping[str, Quantity]:
        return self._on_demand(self._fitted.problem.unknowns)

    @cached_property
    def derived(self) -> Mapping[str, Quantity]:
        return self._on_demand(self._fitted.problem.derived)

    def _on_demand(self, formulas: Mapping[str, Value]) -> Mapping[str, Quantity]:
        """A group may have very many members, of which few are ever asked about."""
        names = tuple(formulas)
        return ByMember([(names, partial(_quantity, self._fitted, formulas, names))])

    @cached_property
    def groups(self) -> list[Group]:
        """The parameters and then the derived quantities, by the lines that define them."""
        return grouped(self._fitted, self.parameters) + grouped(self._fitted, self.derived)

    @property
    def description(self) -> Description:
        return Description(self._fitted, self._origin.selection)

    @answering
    def __getitem__(self, expression: str) -> Quantity:
        """A parameter, a derived name, or any expression in them."""
        if isinstance(expression, str) and (
            q := self.parameters.get(expression) or self.derived.get(expression)
        ):
            return q
        return Quantity(
            expression, self._fitted, self._fitted.problem.value(parse_expression(expression))
        )

    def __iter__(self) -> Iterator[str]:
        return iter([*self.parameters, *self.derived])

    @answering
    def prob(self, condition: str) -> float | None:
        """The probability that a condition such as "a > b" holds."""
        chance = probability(self._fitted, condition)
        if chance is None:
            warn(f"The probability of `{condition}` cannot be had to the target accuracy.")
        return chance

    @cached_property
    @answering
    def log_evidence(self) -> float | None:
        """The log probability of the data under the model.

        None under an improper prior, or with a warning if it cannot be had to the target accuracy.
        """
        found = self._evidence
        return found.value if found and found.error <= MOMENT_TARGET * WIDE_TOLERANCE else None

    @cached_property
    def _evidence(self) -> Estimate | None:
        """With the worst of the blocks' errors."""
        problem = self._fitted.problem
        if not all(node.prior.proper for node in problem.nodes):
            return None
        each = [s.log_evidence for s in self._fitted.approximations if s.block.observations]
        total = problem.constant_log_likelihood + float(sum(value for value, _ in each))
        return Estimate(total, max((error for _, error in each), default=0.0))

    @cached_property
    @answering
    def error(self) -> float:
        """The worst measured numerical error of the parameters' summary, in posterior sds."""
        return max((solution.error for solution in self._fitted.approximations), default=0.0)

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)

    @cached_property
    @answering
    def _warnings(self) -> tuple[str, ...]:
        dropped = self._origin.dropped
        left_out = [f"Left out {text.count(dropped, 'row')} with missing values."] * (dropped > 0)
        missing = (sentence for group in self.groups for sentence in group.warnings)
        rough = []
        if (found := self._evidence) and self.log_evidence is None:
            rough.append(
                "The log evidence cannot be had to the target accuracy."
                + f" It is about {found.value:,.2f} ± {found.error:.2f}." * (found.error < 1)
            )
        return (
            *self._misfits[1],
            *left_out,
            *slips(self._fitted.problem),
            *advice(self._fitted),
            *missing,
            *rough,
        )

    @cached_property
    @answering
    def _misfits(self) -> tuple[list[str], list[str]]:
        return misfits(self._fitted)

    @answering
    def summary(self) -> Summary:
        return Summary(
            self.rows,
            self.description.observed,
            self.parameters,
            self.derived,
            self.groups,
            self.decide() if self._fitted.problem.payoffs else None,
            self.log_evidence,
            self.error,
            tuple(dict.fromkeys(a.method for a in self._fitted.approximations)),
            self._warnings,
        )

    def __str__(self) -> str:
        return str(self.summary())

    @answering
    def update(self, rows: Any) -> "Posterior":
        """The posterior with more rows, which equals fitting them all at once."""
        from gridbayes.results.fitting import extended

        return extended(self, rows)

    def history(self) -> History:
        """The posterior after each row, with the means and labels of the full data."""
        return History(self._fitted.problem, self._after, range(1, self.rows + 1))

    def prior(self) -> "Posterior":
        """What was believed before any row."""
        return self._after(0)

    @answering
    def _after(self, rows: int) -> "Posterior":
        if rows == self.rows and (rows or not self._fitted.problem.facts):
            return self
        return Posterior(solve(self._fitted.problem.first(rows)), replace(self._origin, dropped=0))

    @answering
    def sample(self, n: int = 4000, seed: int = 0) -> Draws:
        """Independent draws of the parameters and the derived quantities."""
        from gridbayes.analysis.draws import draws

        formulas = {**self._fitted.problem.unknowns, **self._fitted.problem.derived}
        check_request(n, seed, len(formulas))
        values = draws(self._fitted, n, seed, *formulas.values())
        drawn = {name: np.full(n, evaluate(f, values)) for name, f in formulas.items()}
        for quantity in (q for group in self.groups if group[0].labelled for q in group):
            if isinstance(quantity, Worded):
                drawn[quantity.name] = quantity.as_labels(drawn[quantity.name])
        groups = {
            g.name: dict(zip(g.labels, g.members, strict=True)) for g in self.groups if g.labels
        }
        return Draws(drawn, groups, self._fitted.problem.observations)

    @answering
    def predict(self, rows: Any = None, outcome: str | None = None) -> "Predictions":
        """The distribution of the outcome on new rows; with none, on one that needs no columns."""
        from gridbayes.data import read
        from gridbayes.results.predictions import predict

        return predict(self._fitted, None if rows is None else read(rows), outcome)

    def decide(self) -> Decision:
        """The action with the highest expected payoff, and how each action fares."""
        return self._decision

    @cached_property
    @answering
    def _decision(self) -> Decision:
        return decide(self._fitted)

    @answering
    def value_of(self, plan: Any) -> "Worth":
        """The expected worth of more data: a number of rows, or planned rows without outcomes."""
        from gridbayes.results.information import value_of
        from gridbayes.results.planning import planned

        return value_of(self.decide(), planned(self._fitted, plan))

    @answering
    def value_of_knowing(self, *quantities: str) -> "Knowledge":
        """The expected worth of learning some parameters, or expressions in them, exactly."""
        from gridbayes.results.information import value_of_knowing

        return value_of_knowing(self._fitted, self.decide(), quantities)

    @answering
    def sample_size(self, cost: float, plan: Any = 1) -> "SampleSize":
        """How many more observations to buy at this cost each, in the proportions of the plan."""
        from gridbayes.results.information import best_size
        from gridbayes.results.planning import planned

        return best_size(self.decide(), planned(self._fitted, plan), cost)

    @answering
    def check(self) -> "Check":
        """The rows that the fitted model cannot explain, and patterns in its misses."""
        from gridbayes.results.checks import check

        return check(self._fitted)

    @answering
    def sensitivity(self) -> "Sensitivity":
        """How the estimates and the decision move when each prior is weakened or strengthened."""
        from gridbayes.results.sensitivity import sensitivity

        decision = self.decide() if self._fitted.problem.payoffs else None
        return sensitivity(self._fitted, decision, self._misfits[0])

    def report(
        self, path: str | PathLike[str], plan: Any = None, cost: float | None = None
    ) -> None:
        """Write one self-contained HTML file. A plan and a cost add the worth of more data."""
        display.write_report(self, Path(path), plan, cost)
