"""What every method of inference gives to the questions that are asked of it."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError
from gridbayes.formula.tree import Operation, Value
from gridbayes.inference.sample import Estimate, WeightedSample
from gridbayes.inference.summary import Summary
from gridbayes.inference.summary_table import SummaryTable
from gridbayes.model.block import Block

if TYPE_CHECKING:
    from gridbayes.inference.product import Source


class OverBudget(FitError):
    """A method could not reach its accuracy in time, though another may."""


class Approximation(Protocol):
    """The posterior of one block. Nothing above `inference` knows which kind it holds."""

    @property
    def block(self) -> Block: ...

    @property
    def method(self) -> str:
        """How it was computed, as a phrase that can follow "computed by"."""

    @property
    def tolerance(self) -> float:
        """Its accuracy targets, as a multiple of the standard ones."""

    @property
    def summaries(self) -> Mapping[str, Summary]:
        """The standard figures of each parameter, with their errors."""

    @property
    def error(self) -> float:
        """The worst of those errors."""

    @property
    def log_evidence(self) -> Estimate: ...

    @property
    def work(self) -> float:
        """What its own sample cost, in evaluations of one row's log likelihood."""

    def refinements(self, names: Set[str], coarse: int = 1) -> Iterator[WeightedSample]:
        """Samples that hold at least these parameters, each about twice the size of the last.

        They start `coarse` times smaller than the fit's own, and end with the budget.
        """

    def draw(self, names: Set[str], n: int, rng: np.random.Generator) -> dict[str, Array]:
        """Independent draws of at least these parameters."""

    def summarise_rows(self, formula: Value, rows: int) -> SummaryTable | None:
        """Each row's standard figures, if it has a quicker way to them than through its samples."""

    def highest_moment(self, formula: Value, proven: bool = False) -> int:
        """Of a formula in this block: 0 if its mean is out of reach, 1 if only its sd is, or 2.

        If `proven`, only a moment that is known to be infinite counts as out of reach.
        """


MAX_HELD = 2**25  # numbers in a sample
REDUCED = "the reduction"  # its name in a sample


class Reduction(NamedTuple):
    """The largest of some formulas, or their sum."""

    sample: WeightedSample
    mean: Array  # [replicate]
    means: Array  # [replicate, formula], on the same points; NaN for one that is never the largest
    chances: Array  # [replicate, formula], of being the largest


@runtime_checkable
class Marginalising(Protocol):
    """An approximation that can sample some of its parameters without the others."""

    exact_tails: bool  # its samples are right however far out, as those from tables are not

    def tails(self, names: Set[str]) -> "Source | None":
        """At least these parameters, by normal scores; None if that is too costly."""

    def refinements(
        self, names: Set[str], coarse: int = 1, focus: Sequence[Value] = (), apart: bool = False
    ) -> Iterator[WeightedSample]:
        """As an approximation's, and at their best for the formulas in `focus`.

        If their rows are asked about `apart`, each is right by itself, and perhaps not together.
        Some weights may then be negative.
        """

    def reductions(
        self, op: Operation, formulas: Sequence[Value], beside: Set[str]
    ) -> Iterator[Reduction] | None:
        """By `maximum` or `add`, ever more exactly, in samples that hold the parameters `beside`.

        None if it has no better way than a sample of them all.
        """


def is_rough(of: Approximation) -> bool:
    """Whether its samples come from tables, which are rough in their tails."""
    return isinstance(of, Marginalising) and not of.exact_tails


def refinements_for(
    formulas: Sequence[Value],
    of: Approximation,
    names: Set[str],
    coarse: int = 1,
    held: bool = True,
    apart: bool = False,
) -> Iterator[WeightedSample]:
    """If they are to be `held` whole, they end before they are too large for that."""
    if not isinstance(of, Marginalising):
        return of.refinements(names, coarse)
    samples = of.refinements(names, coarse, formulas, apart)
    return takewhile(lambda s: not held or s.p.size * len(names) <= MAX_HELD, samples)
