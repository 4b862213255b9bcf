"""Payoffs, as sums and products of terms that learn independently.

Blocks that no new information links stay independent whatever is seen, so the expectation of their
sum or product is that of their expectations. Any other operation ties them together.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from gridbayes.formula.operations import rule_of
from gridbayes.formula.tree import Formula, Value, Variable, apply, names
from gridbayes.model.splitting import connect


@dataclass
class Separation:
    leader: Mapping[str, str]  # for each parameter, one that stands for its group
    terms: dict[str, dict[str, Formula]] = field(default_factory=dict)  # by leader, then by name
    payoffs: list[Value] = field(default_factory=list)  # formulas in the terms' names
    ties: list[frozenset[str]] = field(default_factory=list)  # between groups that must be merged

    def groups(self, value: Value) -> set[str]:
        return {self.leader[name] for name in names(value)}

    def expectation(self, value: Value) -> Value:
        """The value's expectation, as a formula in the expectations of terms."""
        groups = self.groups(value)
        if not groups:
            return value
        if len(groups) == 1:
            return self._term(groups.pop(), value)
        op, first, last = value.op, value.args[0], value.args[-1]
        independent = self.groups(first).isdisjoint(self.groups(last))
        is_linear = rule_of(op).is_linear_in([True] * len(value.args))
        if is_linear or (op is np.multiply and independent):
            return apply(op, *map(self.expectation, value.args))
        if op is np.divide and independent and names(first):
            return self.expectation(first) * self.expectation(1 / last)
        self.ties.append(value.names)
        return value

    def _term(self, group: str, formula: Formula) -> Variable:
        terms = self.terms.setdefault(group, {})
        name = formula.name if isinstance(formula, Variable) else f"{group} term {len(terms)}"
        terms[name] = formula
        return Variable(name)


def separate(payoffs: Iterable[Value], links: list[frozenset[str]]) -> Separation:
    """`links` are sets of parameters that are not independent; every parameter is in some set."""
    payoffs, separation = list(payoffs), Separation(connect(links))
    separation.payoffs = [separation.expectation(payoff) for payoff in payoffs]
    return separate(payoffs, links + separation.ties) if separation.ties else separation
