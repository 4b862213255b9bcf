"""The posterior of a quantity whose values are labels: a table of chances, and never a mean."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from gridbayes.belief import Array
from gridbayes.belief.arrays import ReadOnly
from gridbayes.errors import Error
from gridbayes.families.labelled import numbers_of
from gridbayes.formula.tree import Value
from gridbayes.inference.fitted import Fitted
from gridbayes.results import text
from gridbayes.results.quantity import FIGURES, Quantity, Written, plain
from gridbayes.results.refusals import answering

BAR = 20  # characters, for a chance of 1


def named(name: str, fitted: Fitted, formula: Value) -> Quantity:
    """A parameter or a derived name, as the kind of quantity that it is."""
    if not (labels := fitted.problem.labels(name)):
        return Quantity(name, fitted, formula, named=True)
    return (Labelled if numbers_of(labels) else Worded)(name, fitted, formula, labels)


class Labelled(Quantity):
    """Labels that are numbers, such as those of three doors, still have a mean when asked."""

    def __init__(
        self, name: str, fitted: Fitted, formula: Value, labels: Mapping[float, str]
    ) -> None:
        super().__init__(name, fitted, formula, named=True)
        self._labels = labels

    @property
    def labelled(self) -> bool:
        return True

    @cached_property
    @answering
    def chances(self) -> Mapping[str, float] | None:
        """Of every label as it is written, in their order."""
        if (found := self._estimand.chances()) is None:
            return None
        values, chances = np.array(list(self._labels)), dict.fromkeys(self._labels.values(), 0.0)
        for value, chance in found.items():
            chances[self._labels[values[abs(values - value).argmin()]]] += chance
        return ReadOnly(chances)

    @cached_property
    def probabilities(self) -> Mapping[Any, float] | None:
        chances = self.chances
        return chances and ReadOnly({plain(float(label)): p for label, p in chances.items()})

    def percent(self, label: str) -> str:
        """A label's chance as it is shown."""
        return self.as_percent((self.chances or {}).get(label))

    def to_dict(self) -> dict[str, Any]:
        return {"probabilities": self.chances and dict(self.chances)}

    @cached_property
    def written(self) -> Written:
        """In a table of figures, the likeliest label stands in for the median."""
        chances = self.chances or {}
        label = max(chances, key=chances.__getitem__, default="–")
        return Written(self.name, "–", "–", label, f"chance {self.percent(label)}")

    @property
    def warnings(self) -> list[str]:
        return [] if self.chances else [self._why_missing(["chances"])]

    def __str__(self) -> str:
        return "\n".join([sketched_chances([self]), *map(text.paragraph, self.warnings)])


class Worded(Labelled):
    """Labels of text have no arithmetic, so every figure but the mode is None or refused."""

    @cached_property
    def probabilities(self) -> Mapping[Any, float] | None:
        return self.chances

    @cached_property
    def mode(self) -> Any:
        """The likeliest label; None if several tie."""
        found = super().mode
        return None if found is None else self._labels[found]

    def figures(self) -> dict[str, float | None]:
        return dict.fromkeys(FIGURES)

    def as_labels(self, codes: Array) -> Array:
        return np.take(list(self._labels.values()), codes.astype(int))

    def _standard(self, name: str) -> None:
        return None

    def _needs_numbers(self, *_: Any, **__: Any) -> Any:
        raise Error(f"`{self.name}` is a label, and not a number. Use its `probabilities`.")

    quantile = hdi = estimate = _needs_numbers


def _rows(quantities: Iterable[Quantity]) -> list[tuple[str, str, str, float]]:
    return [
        (q.name * (not i), label, q.percent(label), chance)
        for q in quantities
        if isinstance(q, Labelled)
        for i, (label, chance) in enumerate((q.chances or {}).items())
    ]


def tabulated_chances(quantities: Iterable[Quantity]) -> text.Table:
    rows = [row[:3] for row in _rows(quantities)]
    return text.Table("Chances", ("quantity", "value", "chance"), rows, left=(0, 1))


def sketched_chances(quantities: Iterable[Quantity]) -> str:
    """Their table for a terminal, with a bar for each chance."""
    rows = [(*row[:3], text.BARS[-1] * round(BAR * row[3])) for row in _rows(quantities)]
    return text.table(("", "value", "chance", ""), rows, left=(0, 1, 3))
