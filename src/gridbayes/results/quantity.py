"""The posterior of one parameter or expression."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from math import inf
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gridbayes.analysis.quantities.estimand import Estimand
from gridbayes.analysis.simulation import HUGE, block_size
from gridbayes.belief import Array, Estimate, Loss, squared
from gridbayes.belief.arrays import ReadOnly
from gridbayes.belief.distribution import check_level
from gridbayes.belief.loss import resolve
from gridbayes.errors import Error, FitError, listed
from gridbayes.formula.tree import Value
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.summary import LEVELS
from gridbayes.results import text
from gridbayes.results.refusals import answering
from gridbayes.results.result import Result, warn

Answer = TypeVar("Answer")

FIGURES = ("mean", "sd", *LEVELS)
HEADINGS = ("quantity", "mean", "sd", "median", "90% interval")
MOST_DRAWN = 40  # coupled priors; each picture takes a sample, whose cost grows with them all
MOST_BINS = 10**6
SKEW = 3  # a figure rounds by the spread beside it, if that differs this much from the whole's
ZERO = 1e-4  # widths: in an interval that holds 0, no figure is trusted more finely


class Written(NamedTuple):
    """A quantity's standard figures as they are shown, under HEADINGS."""

    name: str
    mean: str
    sd: str
    median: str
    interval: str


class Quantity(Result):
    """Each figure is computed when first asked for.

    One that does not exist, or cannot be had to the target accuracy, is None.
    """

    def __init__(self, name: str, fitted: Fitted, formula: Value, named: bool = False) -> None:
        solved = fitted.derived_summaries.get(name) if named else None
        self._name, self._estimand = name, Estimand(fitted, formula, solved)
        self._named = named  # if so the posterior's own warnings speak for its standard figures

    @property
    def name(self) -> str:
        return self._name

    @property
    def mean(self) -> float | None:
        return self._standard("mean")

    @property
    def sd(self) -> float | None:
        return self._standard("sd")

    @property
    def median(self) -> float | None:
        return self._standard("q50")

    @property
    @answering
    def discrete(self) -> bool:
        return self._estimand.discrete

    @property
    def drawable(self) -> bool:
        """Whether it has a histogram that is cheap enough to show unasked."""
        estimand = self._estimand
        lines = (len(a.block.nodes) for a in estimand.fitted.involved(estimand.formula))
        small = block_size(estimand.fitted, estimand.formula) <= HUGE
        return small and max(lines, default=0) <= MOST_DRAWN and not estimand.undefined

    @property
    def labelled(self) -> bool:
        return False

    @cached_property
    @answering
    def probabilities(self) -> Mapping[Any, float] | None:
        """Of each value that a discrete quantity takes; None for a continuous one."""
        if not self.discrete or not (found := self._explained("chances", self._estimand.chances())):
            return None
        return ReadOnly({plain(value): chance for value, chance in found.items() if chance})

    @cached_property
    @answering
    def mode(self) -> float | None:
        """The peak of the density on this quantity's own scale; None where that is flat."""
        return (self._explained("mode", self._estimand.mode()) or (None,))[0]

    @answering
    def quantile(self, level: float) -> float | None:
        level = check_level(level)
        for name, standard in LEVELS.items():
            if abs(level - standard) < 1e-12:
                return self._standard(name)
        return self._explained(f"{level:g} quantile", self._estimand.quantile(level))

    def interval(self, mass: float = 0.9) -> tuple[float | None, float | None]:
        """The interval that leaves equal probability in each tail."""
        tail = (1 - check_level(mass)) / 2
        return self.quantile(tail), self.quantile(1 - tail)

    @answering
    def hdi(self, mass: float = 0.9) -> list[tuple[float, float]] | None:
        """The values of highest density that hold the mass, split where the density dips."""
        if not (mass := check_level(mass)):
            raise Error("An interval that holds no probability is a single point. Use `mode`.")
        return self._explained("highest-density interval", self._estimand.hdi(mass))

    @answering
    def estimate(self, loss: str | Loss = "absolute") -> Estimate:
        """The guess of least expected loss: "absolute", "squared", or loss(decision, truth)."""
        cost = resolve(loss)
        if cost is squared:
            if self.mean is not None:
                return Estimate(self.mean, inf if self.sd is None else self.sd**2)
        elif (estimate := self._estimand.best_guess(cost)) is not None:
            return estimate
        raise FitError(
            f"`{self.name}` has no best guess under this loss that can be had to the target "
            'accuracy: the expected loss may be infinite, or level. Try "absolute".'
        )

    @answering
    def histogram(self, bins: int | ArrayLike = 100, mass: float = 0.998) -> tuple[Array, Array]:
        """For drawing: bin edges, and each bin's probability.

        `bins` is the edges themselves, or a number of bins to lay over the central `mass`.
        """
        if isinstance(bins, Integral) and 0 < int(bins) <= MOST_BINS:
            edges = self._estimand.edges(int(bins), check_level(mass))
        else:
            edges = _checked_edges(bins)
        return edges, self._estimand.masses(edges)

    @answering
    def figures(self) -> dict[str, float | None]:
        """The mean, the sd and the 5%, 50% and 95% quantiles."""
        return {name: self._estimand.standard(name) for name in FIGURES}

    def to_dict(self) -> dict[str, Any]:
        """Its entry in the JSON."""
        return self.figures()

    @cached_property
    def written(self) -> Written:
        figures = self.figures()
        discrete = figures["q50"] is not None and self.discrete
        mean, sd, low, median, high = rounded(figures, self._estimand.errors, discrete)
        return Written(self.name, mean, sd, median, f"{low} to {high}")

    def as_percent(self, chance: float | None) -> str:
        """One of its `probabilities` as it is shown."""
        blocks = self._estimand.fitted.involved(self._estimand.formula)
        return text.percent(chance, text.USUAL_ERROR * any(block.error for block in blocks))

    @property
    def warnings(self) -> list[str]:
        """Why any of the standard figures is None, or is rough."""
        missing = [name for name, value in self.figures().items() if value is None]
        return [self._why_missing(missing)] if missing else self._roughness

    def __str__(self) -> str:
        return "\n".join([sketched([self]), *map(text.paragraph, self.warnings)])

    @answering
    def _standard(self, name: str) -> float | None:
        value = self._estimand.standard(name)
        return value if self._named else self._explained(name, value)

    def _explained(self, figure: str, answer: Answer | None) -> Answer | None:
        if answer is None:
            warn(self._why_missing([figure]))
        elif self._roughness:
            warn(*self._roughness)
        return answer

    @property
    def _roughness(self) -> list[str]:
        over = self._estimand.shortfall
        return [
            f"The error of some figures of `{self.name}` is up to {over:.1f} times its target, "
            "since the budget of work ran out."
        ] * bool(over)

    def _why_missing(self, figures: list[str]) -> str:
        if self._estimand.undefined:
            return f"`{self.name}` has no summary. {self._estimand.undefined}"
        infinite = [f for f in figures if f in ("mean", "sd") and self._estimand.is_infinite(f)]
        unreached, reasons = [f for f in figures if f not in infinite], []
        if infinite:
            verb = "do" if len(infinite) > 1 else "does"
            reasons.append(
                f"The {listed(infinite)} of `{self.name}` {verb} not exist, because its tails are "
                "too heavy."
            )
        if unreached:
            reasons.append(
                f"The {listed(unreached)} of `{self.name}` could not be computed to the target "
                "accuracy."
            )
        if set(figures) <= {"mean", "sd"}:
            remedy = "Use its median and intervals, or bound the priors with `truncated`."
            return " ".join([*reasons, remedy])
        return " ".join([*reasons, "Try a simpler expression, such as its log, or use `sample`."])


def rounded(
    figures: Mapping[str, Any], errors: Mapping[str, float] | None = None, discrete: bool = False
) -> list[str]:
    """FIGURES as they are shown. A discrete quantity's quantiles are left as they are."""
    _, sd, low, median, high = values = [figures[name] for name in FIGURES]
    if None in (low, median, high):
        return list(map(text.number, values))
    width = min((high - low) / 3.29 or sd or 0, sd or inf)
    gaps = median - low, min(median - low, high - median), high - median
    widths = [max(width, (sd or 0) / SKEW)] * 2
    widths += [0 if discrete else min(width, SKEW * gap / 1.645 or inf) for gap in gaps]
    least = ZERO * width * (low < 0 < high)
    return [
        text.year_like(text.number(x, w, max(errors[name] if errors else 0, least)), low, high)
        for name, x, w in zip(FIGURES, values, widths, strict=True)
    ]


def plain(value: float) -> float:
    return int(value) if value.is_integer() else value


def records_of(name: str, entry: Mapping[str, Any]) -> list[dict[str, Any]]:
    """An entry of the JSON as rows of a table. A label's chance is the mean of being that label."""
    if "probabilities" not in entry:
        return [{"name": name, **entry}]
    chances, blank = entry["probabilities"] or {}, dict.fromkeys(FIGURES)
    return [{"name": f'{name} == "{label}"', **blank, "mean": p} for label, p in chances.items()]


def tabulated(quantities: Iterable[Quantity]) -> text.Table:
    return text.Table("Estimates", HEADINGS, [q.written for q in quantities])


def sketched(quantities: Iterable[Quantity]) -> str:
    """Their table for a terminal, with a small picture of each."""

    def sketch(q: Quantity) -> str:
        return text.sparkline(q.histogram(bins=20)[1]) if q.drawable else ""

    rows = [(*q.written, sketch(q)) for q in quantities]
    last = "posterior" * any(row[-1] for row in rows)
    return text.table(("", *HEADINGS[1:], last), rows, left=(0, len(HEADINGS)))


def _checked_edges(bins: ArrayLike) -> Array:
    try:
        edges = np.array(bins, dtype=float)
    except (TypeError, ValueError):
        edges = np.zeros(0)
    if edges.ndim != 1 or len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise Error(
            f"Give a whole number of bins, from 1 to {MOST_BINS:,}, or two or more edges in "
            "increasing order."
        )
    return edges
