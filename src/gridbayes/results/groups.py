"""A fit's quantities as the model declares them: alone, or as the members of a group."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from gridbayes.analysis.checks.priors import marginal_prior
from gridbayes.analysis.checks.unpooled import unpooled
from gridbayes.belief import Array
from gridbayes.errors import Error, listed
from gridbayes.formula.tree import Value, Variable, names, take_rows
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.summary import LEVELS
from gridbayes.model.definitions import Definition
from gridbayes.results import text
from gridbayes.results.description import comment
from gridbayes.results.labelled import Labelled
from gridbayes.results.quantity import FIGURES, Quantity
from gridbayes.results.refusals import answering

FEW = 4  # members that are told of one by one
BLANK = re.compile(r"…|(?<!\S)\.\.\.(?!\S)")  # in a comment, where the estimate belongs


@dataclass(frozen=True, eq=False)
class Group:
    """A lone quantity is a group with one member and no labels."""

    name: str
    definitions: list[Definition]  # one line, or a line for each label
    _quantities: Mapping[str, Quantity] = field(repr=False)
    _fitted: Fitted = field(repr=False)

    @cached_property
    def members(self) -> list[str]:
        return [member for definition in self.definitions for member in definition.members]

    @cached_property
    def labels(self) -> list[str]:
        """Of each member; none for a lone quantity."""
        return [label for definition in self.definitions for label in _labels(definition)]

    @property
    def title(self) -> str:
        """Such as "a[county]"."""
        first, *others = self.definitions
        return self.name if others else str(first.statement.target.place)

    @cached_property
    def comment(self) -> str:
        """What the model's line says that it means."""
        comments = {comment(self._fitted.problem, d.statement) for d in self.definitions}
        return comments.pop() if len(comments) == 1 else ""

    @property
    def is_effect(self) -> bool:
        """Whether its comment is a sentence with a blank for the estimate."""
        return bool(BLANK.search(self.comment))

    @property
    def is_derived(self) -> bool:
        return self.definitions[0].statement.kind != "~"

    @property
    def is_plain(self) -> bool:
        """Whether its members are numeric parameters as inference sees them."""
        parameters = self._fitted.approximation_of
        return all(d.members[-1] in parameters for d in self.definitions) and not self[0].labelled

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Quantity]:
        return map(self._quantities.__getitem__, self.members)

    def __getitem__(self, i: int) -> Quantity:
        return self._quantities[self.members[i]]

    @cached_property
    def entries(self) -> dict[str, dict[str, Any]]:
        """Each member's entry in the JSON. Those that came with the fit need no `Quantity`."""
        fitted, plain = self._fitted, self.is_plain
        ready = fitted.derived_summaries if self.is_derived and not self[0].labelled else {}
        found = {}
        for member in self.members:
            solved = (
                fitted.approximation_of[member].summaries[member] if plain else ready.get(member)
            )
            if solved and len(solved.estimates) == len(FIGURES):
                found[member] = {name: float(e.value) for name, e in solved.estimates.items()}
            else:
                found[member] = self._quantities[member].to_dict()
        return found

    @property
    def warnings(self) -> list[str]:
        """Why any member lacks a figure."""
        lacking = (name for name, entry in self.entries.items() if None in entry.values())
        return [warning for name in lacking for warning in self._quantities[name].warnings]

    @cached_property
    def quantiles(self) -> Array:
        """[member, 3]: the 5%, 50% and 95% points, with NaN for any that cannot be had."""
        return np.array([list(map(entry.get, LEVELS)) for entry in self.entries.values()], float)

    @cached_property
    def ranked(self) -> list[int]:
        """The members that have a median, from the lowest up."""
        medians = self.quantiles[:, 1]
        return [i for i in np.argsort(medians, kind="stable").tolist() if not np.isnan(medians[i])]

    @answering
    def unpooled(self, members: Array) -> Array | None:
        """What their own rows alone say of some members, if the group is pooled."""
        formula = self._formula
        return (
            None
            if formula is None or not names(formula) <= self._fitted.approximation_of.keys()
            else unpooled(self._fitted, take_rows(formula, members))
        )

    @answering
    def prior(self, i: int) -> Quantity | None:
        """Of a parameter; None if it is flat, or too wide to compute."""
        name = self.members[i]
        try:
            alone = marginal_prior(self._fitted.problem, name)
        except Error:
            return None
        return Quantity(name, alone, Variable(name), named=True) if alone else None

    @property
    def findings(self) -> list[str]:
        """A sentence on each member, or one on them all, in the words of the model's comment."""
        if self[0].labelled:
            return [self._likeliest(q) for q in islice(self, FEW) if isinstance(q, Labelled)]
        if len(self.ranked) <= FEW:
            return [self._finding(i) for i in sorted(self.ranked)]
        ends = (f"{self[i].written.median} (for {self.labels[i]})" for i in self._extremes)
        span = f"from {' to '.join(ends)}"
        if self.is_effect:
            return [f"Across the {len(self):,} members of `{self.title}`, {self._filled(span)}."]
        return [f"Across its {len(self):,} members, `{self.title}`{self._aside} runs {span}."]

    def _finding(self, i: int) -> str:
        name, _, _, median, interval = self[i].written
        low, _, high = self.quantiles[i]
        chances = self[i].probabilities if low == high or (low, high) == (0, 1) else None
        if chances and chances.keys() == {0, 1}:
            chance = self[i].as_percent(chances[1])
            return f"The chance that `{name}`{self._aside} is true, or 1, is {chance}."
        if chances and low == high:
            chance = self[i].as_percent(max(chances.values()))
            return f"`{name}`{self._aside} is {median}, with a chance of {chance}."
        if not self.is_effect:
            return f"`{name}`{self._aside} is about {median}, with a 90% chance of {interval}."
        said = self._filled(median)
        said = f"For {self.labels[i]}, {said}" if self.labels else text.capitalised(said)
        return f"{said} (`{name}`, with a 90% chance of {interval})."

    def _likeliest(self, quantity: Labelled) -> str:
        chances = sorted((quantity.chances or {}).items(), key=lambda item: -item[1])[:FEW]
        each = listed([f"{quantity.percent(label)} that it is {label}" for label, _ in chances])
        return f"For `{quantity.name}`{self._aside.rstrip(',')}, the chance is {each}."

    def _filled(self, estimate: str) -> str:
        return BLANK.sub(lambda _: estimate, self.comment, count=1).rstrip(".")

    @property
    def _aside(self) -> str:
        coming = ", still to come," * (self.definitions[0].statement.kind == "future")
        return f" ({self.comment.rstrip('.')})" * bool(self.comment) + coming

    @property
    def _extremes(self) -> tuple[int, int]:
        return self.ranked[0], self.ranked[-1]

    @property
    def _formula(self) -> Value | None:
        """With a row for each member, if one line defines them all."""
        problem, definition = self._fitted.problem, self.definitions[0]
        if len(self.definitions) > 1 or not definition.plate:
            return None
        plates = (node.variable for node in problem.nodes if node.plate is definition.plate)
        return next(plates, problem.formulas.get(definition))


def _labels(definition: Definition) -> Iterable[str]:
    if definition.grouping:
        return map(", ".join, definition.grouping.labels)
    keys = definition.statement.target.keys
    return definition.joint_labels or [", ".join(key.word for key in keys)] * bool(keys)


def grouped(fitted: Fitted, quantities: Mapping[str, Quantity]) -> list[Group]:
    """In the order of the model's lines."""
    lines: dict[tuple[str, bool], list[Definition]] = {}
    for definition in fitted.problem.roles.definitions:
        if definition.members[0] in quantities:
            target = definition.statement.target
            lines.setdefault((target.name, bool(target.keys)), []).append(definition)
    return [Group(name, own, quantities, fitted) for (name, _), own in lines.items()]
