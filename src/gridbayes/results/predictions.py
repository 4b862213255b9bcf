"""What new rows will show, with the uncertainty of the parameters included."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from operator import index
from typing import Any

import numpy as np

from gridbayes.analysis.draws import draws
from gridbayes.analysis.prediction.predictive import PosteriorPredictive
from gridbayes.analysis.prediction.rows import batched, needs, new_rows, outcome_lines
from gridbayes.belief import Array
from gridbayes.belief.arrays import ReadOnly, frozen
from gridbayes.belief.distribution import check_level
from gridbayes.data import Table, read
from gridbayes.errors import DataError, Error, ModelError
from gridbayes.families.labelled import numbers_of
from gridbayes.formula.operations import COMPARISONS, OPERATORS
from gridbayes.inference.fitted import Fitted
from gridbayes.language.expressions import parse_expression
from gridbayes.language.syntax import Call, Constant, Expression, Name, Statement, listing
from gridbayes.model.comparisons import position_of
from gridbayes.results import text
from gridbayes.results.quantity import plain
from gridbayes.results.refusals import answering, check_request
from gridbayes.results.result import Result, warn


class Predictions(Result):
    """Figures are arrays with one entry a row; `predictions[i]` gives one row's as numbers."""

    @answering
    def __init__(self, fitted: Fitted, line: Statement, table: Table) -> None:
        self._line, self._table = line, table
        self._fitted, whole = new_rows(fitted, line, table)
        parts = batched(self._fitted, whole)
        self._parts = [PosteriorPredictive(self._fitted, rows) for rows in parts]
        self._distinct = [predictive.distinct() for predictive in self._parts]
        self._quantiles: dict[float, Array] = {}

    @property
    def outcome(self) -> str:
        return self._line.target.name

    @cached_property
    def mean(self) -> Array:
        return self._gather("mean", lambda predictive: predictive.moment(1))

    @cached_property
    def sd(self) -> Array:
        return self._gather("sd", lambda predictive: predictive.moment(2))

    @property
    def probabilities(self) -> Mapping[Any, Array] | None:
        """Of each label; None for an outcome that has none."""
        return None

    @property
    def median(self) -> Array:
        return self.quantile(0.5)

    def quantile(self, level: float) -> Array:
        level = round(check_level(level), 14)
        if level not in self._quantiles:
            self._quantiles[level] = self._gather("quantile", lambda f: f.quantile(level))
        return self._quantiles[level]

    def interval(self, mass: float = 0.9) -> tuple[Array, Array]:
        tail = (1 - check_level(mass)) / 2
        return self.quantile(tail), self.quantile(1 - tail)

    @answering
    def prob(self, condition: str) -> Array:
        """Such as "sales >= 120" or "150 < height < 160"."""
        expression = parse_expression(condition)
        cuts = sorted({cut for cut in self._cuts(expression) if np.isfinite(cut)})

        def chance(predictive: PosteriorPredictive) -> Array:
            edges = [np.zeros(predictive.count)]
            for cut in cuts:
                at = np.full(predictive.count, cut)
                through = predictive.below(at)
                steps = predictive.of.family.has_point_masses
                edges += [predictive.below(at, strictly=True) if steps else through, through]
            stretches = np.diff([*edges, np.ones(predictive.count)], axis=0)
            return np.asarray(np.clip(holds @ stretches, 0, 1))

        # The condition is the same all through each stretch between cuts, so one point tests it.
        ends = [-1e308, *cuts, 1e308]
        points = [x for a, b in pairwise(ends) for x in (a / 2 + b / 2, b)][:-1]
        holds = self._holds(expression, np.array(points))
        return self._gather("probability", chance)

    @answering
    def sample(self, n: int, seed: int = 0) -> Array:
        """[draw, row]. Within a draw, the rows share their parameters."""
        check_request(n, seed, len(self))
        rng = np.random.default_rng([seed, 1])
        values = draws(self._fitted, n, seed, *(v for f in self._parts for v in f.of.values))
        outcomes = np.empty((n, len(self)))
        for predictive in self._parts:
            outcomes[:, predictive.rows.rows] = predictive.draw(values, n, rng).T
        return outcomes

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, row: int) -> "Prediction":
        return Prediction(self, range(len(self))[index(row)])

    def __iter__(self) -> Iterator["Prediction"]:
        return map(self.__getitem__, range(len(self)))

    def rows(self, most: int = 20) -> list[tuple[str, ...]]:
        """The first rows as text, under a row of headings."""
        shown = self if len(self) <= most else self._part(slice(most))
        columns = needs(self._fitted.problem, self._line)
        inputs = [
            [labels[code] for code in codes] for labels, codes in map(shown._table.labels, columns)
        ]
        headings, figures = shown._figures()
        body = [(*(column[i] for column in inputs), *row) for i, row in enumerate(figures)]
        return [(*columns, *headings), *body]

    def _figures(self) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
        """Their headings, and each row's as text."""
        rows: list[tuple[str, ...]] = []
        for mean, low, high in zip(self.mean, *self.interval(0.9), strict=True):
            width, error = (high - low) / 3 or mean, None if low < 0 else 0
            rows.append((text.number(mean, width, error), *text.ends(low, high, width, error)))
        return (f"mean {self.outcome}", "5%", "95%"), rows

    def _part(self, rows: slice | list[int]) -> "Predictions":
        return type(self)(self._fitted, self._line, self._table.take(rows))

    def __str__(self) -> str:
        headings, *body = self.rows()
        more = f"\n… and {text.count(len(self) - len(body), 'more row')}" * (len(self) > len(body))
        return text.table(headings, body, left=()) + more

    @answering
    def _gather(self, what: str, figure: Callable[[PosteriorPredictive], Array]) -> Array:
        values = np.empty(len(self))
        for predictive, (once, kinds) in zip(self._parts, self._distinct, strict=True):
            values[predictive.rows.rows] = figure(once)[kinds]
        if missing := int(np.isnan(values).sum()):
            warn(
                f"The predictive {what} of `{self.outcome}` does not exist, or cannot be had to "
                f"the target accuracy, on {text.count(missing, 'row')}."
            )
        return frozen(values)

    def _is_outcome(self, expression: Expression) -> bool:
        return isinstance(expression, Name) and expression.name == self.outcome

    def _cuts(self, expression: Expression) -> Iterator[float]:
        match expression:
            case Call(function="and" | "or" | "not", args=args):
                yield from (cut for arg in args for cut in self._cuts(arg))
                return
            case Call(function=function, args=(a, b)) if function in COMPARISONS:
                others = [side for side in (a, b) if not self._is_outcome(side)]
                if len(others) == 1 and isinstance(cut := self._value(others[0]), float):
                    yield cut
                    return
        raise expression.place.error(
            f"Compare the outcome with a number, as in `{self.outcome} > 3`."
        )

    def _holds(self, expression: Expression, outcomes: Array) -> Any:
        if self._is_outcome(expression):
            return outcomes
        if isinstance(expression, Call) and expression.function in OPERATORS:
            return OPERATORS[expression.function](
                *(self._holds(a, outcomes) for a in expression.args)
            )
        return self._value(expression)

    def _value(self, expression: Expression) -> Any:
        return self._fitted.problem.value(expression)


class LabelPredictions(Predictions):
    """Of an outcome whose values are labels. Only labels that are whole numbers have figures."""

    @cached_property
    def labels(self) -> Mapping[float, str]:
        return self._parts[0].of.family.labels or {}

    @cached_property
    def probabilities(self) -> Mapping[Any, Array]:
        """Of each label, on each row."""
        values = sorted(self.labels)

        def through(value: float) -> Array:
            return self._gather("probability", lambda f: f.below(np.full(f.count, value)))

        steps = np.diff(
            [np.zeros(len(self)), *map(through, values[:-1]), np.ones(len(self))], axis=0
        )
        chances = dict(zip(values, np.maximum(steps, 0), strict=True))
        key = plain if self._are_numbers else self.labels.__getitem__
        return ReadOnly({key(value): frozen(chances[value]) for value in self.labels})

    @cached_property
    def mean(self) -> Array:
        return super().mean if self._are_numbers else frozen(np.full(len(self), np.nan))

    @cached_property
    def sd(self) -> Array:
        return super().sd if self._are_numbers else self.mean

    def quantile(self, level: float) -> Array:
        if not self._are_numbers:
            raise Error(f"`{self.outcome}` is a label, and not a number. Use `probabilities`.")
        return super().quantile(level)

    def sample(self, n: int, seed: int = 0) -> Array:
        drawn = super().sample(n, seed)
        return (
            drawn if self._are_numbers else np.take(list(self.labels.values()), drawn.astype(int))
        )

    def _figures(self) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
        chances = zip(*self.probabilities.values(), strict=True)
        return tuple(self.labels.values()), [tuple(map(text.percent, row)) for row in chances]

    @property
    def _are_numbers(self) -> bool:
        return numbers_of(self.labels) == list(self.labels)

    def _value(self, expression: Expression) -> Any:
        if self._are_numbers or not isinstance(expression, Constant):
            return super()._value(expression)
        target, labels = self._line.target, tuple(self.labels.values())
        return list(self.labels)[position_of(target, expression, labels)]


class Prediction(Result):
    """One row of some predictions. A figure that does not exist is None."""

    def __init__(self, predictions: Predictions, row: int) -> None:
        self._all, self._row = predictions, row

    @property
    def mean(self) -> float | None:
        return self._mine(self._all.mean)

    @property
    def sd(self) -> float | None:
        return self._mine(self._all.sd)

    @property
    def median(self) -> float | None:
        return self.quantile(0.5)

    def quantile(self, level: float) -> float | None:
        return self._mine(self._all.quantile(level))

    def interval(self, mass: float = 0.9) -> tuple[float | None, float | None]:
        low, high = self._all.interval(mass)
        return self._mine(low), self._mine(high)

    @property
    def probabilities(self) -> Mapping[Any, float | None] | None:
        """Of each label; None for an outcome that has none."""
        if (chances := self.alone().probabilities) is None:
            return None
        return ReadOnly({label: self._mine(p, 0) for label, p in chances.items()})

    def prob(self, condition: str) -> float | None:
        return self._mine(self.alone().prob(condition), 0)

    def sample(self, n: int, seed: int = 0) -> Array:
        return self.alone().sample(n, seed)[:, 0]

    def alone(self) -> Predictions:
        return self._all._part([self._row])

    def __str__(self) -> str:
        return str(self.alone())

    def _mine(self, values: Array, row: int | None = None) -> float | None:
        value = float(values[self._row if row is None else row])
        return None if np.isnan(value) else value


def predict(fitted: Fitted, table: Table | None, outcome: str | None) -> Predictions:
    lines = {line.target.name: line for line in outcome_lines(fitted.problem)}
    if outcome not in lines and (outcome is not None or len(lines) > 1):
        raise ModelError(f"Say which outcome to predict, with `outcome=`: {listing(lines)}.")
    table = read({"": [0]}) if table is None else table
    if not len(table):
        raise DataError("There are no rows to predict. Give at least one.")
    line = lines[outcome or next(iter(lines))]
    kind = LabelPredictions if line.is_labelled else Predictions
    return kind(fitted, line, fitted.problem.continued(line, table))
