"""The posterior after each row."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, overload

import numpy as np

from gridbayes.analysis.sequential import candidates, every_step
from gridbayes.belief import Array
from gridbayes.belief.arrays import frozen
from gridbayes.families.labelled import numbers_of
from gridbayes.formula.program import evaluate
from gridbayes.formula.tree import names
from gridbayes.model.problem import Problem
from gridbayes.results.refusals import answering

if TYPE_CHECKING:
    from gridbayes.results.posterior import Posterior


class History(Sequence["Posterior"]):
    """Entry i is the posterior after i + 1 rows. Each is fitted when it is read."""

    def __init__(
        self, problem: Problem, after: Callable[[int], "Posterior"], counts: range
    ) -> None:
        self._problem, self._after, self._counts = problem, after, counts

    @property
    @answering
    def candidates(self) -> dict[str, Array]:
        """The values along the axes of `probabilities`, by parameter."""
        problem, axes, found = self._problem, candidates(self._problem), dict[str, Array]()
        for name, formula in problem.unknowns.items():
            if len(names(formula)) > 1:  # such as a choice between a value and a count
                found |= {part: frozen(axes[part]) for part in sorted(names(formula))}
            elif (labels := problem.labels(name)) and not numbers_of(labels):
                found[name] = np.array(list(labels.values()))
            else:
                found[name] = frozen(evaluate(formula, axes))
        return found

    @answering
    def probabilities(self) -> Array:
        """[entry, candidates...]: every entry at once, where all the parameters are discrete."""
        steps, counts = every_step(self._problem), self._counts
        return steps if counts == range(1, len(steps) + 1) else steps[np.array(counts, int) - 1]

    def __len__(self) -> int:
        return len(self._counts)

    @overload
    def __getitem__(self, index: int) -> "Posterior": ...
    @overload
    def __getitem__(self, index: slice) -> "History": ...
    def __getitem__(self, index: int | slice) -> "Posterior | History":
        if isinstance(index, slice):
            return History(self._problem, self._after, self._counts[index])
        return self._after(self._counts[index])

    def __repr__(self) -> str:
        return f"<History of {len(self):,} posteriors>"
