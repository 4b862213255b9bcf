"""The fitted model laid over the data. Each outcome gets the views that suit its line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gridbayes.analysis.checks import replication
from gridbayes.analysis.checks.replication import Band, Replicates
from gridbayes.analysis.prediction.rows import needs, new_rows
from gridbayes.analysis.simulation import by_line, predictors, size, thinned
from gridbayes.belief import Array
from gridbayes.data import read
from gridbayes.formula.tree import Members, parts
from gridbayes.language.syntax import Call, Name, Statement
from gridbayes.model.problem import Observation
from gridbayes.results import text
from gridbayes.results.posterior import Posterior
from gridbayes.results.refusals import answering

MOST_ROWS = 10_000
MOST_TRUNCATED = 500  # rows whose every simulated outcome takes a search
MOST_VIEWS = 4  # for one outcome, and outcomes in all
FEW = 10  # values that are shown one by one
STEPS = 41  # along a curve


@dataclass(frozen=True)
class Overlay:
    """`observed` has the data's values within the model's range for each; `curve` is the fit."""

    kind: Literal["labels", "bins", "curve", "counts", "values", "survival"]
    title: str
    sentence: str
    across: str  # what the axes measure
    up: str
    observed: Band | None = None
    curve: Band | None = None
    curve_label: str = ""
    points: tuple[Array, Array] | None = None  # single rows
    labels: Sequence[str] = ()
    shares: bool = False  # the values are rates


@answering
def overlays(posterior: Posterior) -> tuple[list[Overlay], list[str]]:
    """The views, and sentences on what they leave out."""
    lines = by_line(posterior.fitted.problem.observations)
    shown, notes = lines[:MOST_VIEWS], []
    most = MOST_TRUNCATED if any(line[0].distribution.truncated for line in shown) else MOST_ROWS
    if any(sum(map(size, line)) > most for line in shown):
        notes.append(f"Drawn from {most:,} rows chosen at random; the fit itself uses every row.")
    if len(lines) > len(shown):
        notes.append(f"These are the first {MOST_VIEWS} outcomes.")
    return [view for line in shown for view in _views(posterior, thinned(line, most))], notes


def _views(posterior: Posterior, pieces: list[Observation]) -> list[Overlay]:
    line, data = pieces[0].statement, replication.replicate(posterior.fitted, pieces)
    name = line.target.name
    if data.censored.any():
        band = data.survival()
        lasting = f"{band.value[-1]:.0%} last beyond {text.datum(band.at[-1])}"
        told = f"An estimated {lasting}, allowing for censored rows."
        up = "share that last longer"
        return [
            Overlay(
                "survival", f"The share that last, by {name}", told, name, up, band, shares=True
            )
        ]
    family = pieces[0].distribution.family
    if family.labels:  # they have no average
        band, labels = data.shares(np.array(list(family.labels))), list(family.labels.values())
        return [
            Overlay(
                "labels",
                f"The values of {name}",
                "",
                name,
                "share",
                band,
                labels=labels,
                shares=True,
            )
        ]
    return list(_by_column(posterior, pieces[0], data)) or [
        _distribution(name, data, family.discrete)
    ]


def _by_column(posterior: Posterior, rows: Observation, data: Replicates) -> Iterator[Overlay]:
    problem, line = posterior.fitted.problem, rows.statement
    name, shares = line.target.name, data.trials is not None
    trials, discrete = _first_argument(line) if shares else None, rows.distribution.family.discrete
    columns = {c: x for c, x in predictors(problem, line, rows.table).items() if c != trials}
    labelled: dict[str, Array | None] = {c: x for c, x in columns.items() if x is None}
    if labelled and len(data.rows) < FEW:  # the other columns would show the same rows again
        columns = labelled
    up = f"rate of {name}" if shares else f"average {name}"
    if not columns and data.trials is not None and np.ptp(data.trials):  # counts would not compare
        numbered = [f"row {number}" for number in rows.table.row_numbers[data.rows]]
        band = data.averages(np.arange(len(numbered)))
        yield Overlay("labels", f"{name} by row", "", "row", up, band, labels=numbered, shares=True)
    for column, numbers in list(columns.items())[:MOST_VIEWS]:
        x = None if numbers is None else numbers[data.rows]
        if x is None or len(np.unique(x)) <= 2:
            every, codes = problem.roles.labels(rows.table, column)
            present, codes = np.unique(codes[data.rows], return_inverse=True)
            labels = [every[i] for i in present]
            if len(labels) > 1:
                band, title = data.averages(codes), f"{name} by {column}"
                yield Overlay("labels", title, "", column, up, band, labels=labels, shares=shares)
            continue
        title, curve = f"{name} against {column}", None
        if [*columns] == [column] and _is_alone(rows):
            if [c for c in needs(problem, line) if c != trials] == [column]:
                curve = _curve(posterior, line, column, x, {trials: data.trials} if trials else {})
            elif not shares:  # it is computed, as `days(date)` is, so no new rows can be made up
                curve = data.along(x, discrete)
        if curve and not shares:
            label = "Its mean" if discrete else "Its median"
            told = _course(curve, column, f"the fitted {name}")
            yield Overlay("curve", title, told, column, name, None, curve, label, (x, data.seen))
            continue
        band = data.binned(x)
        sets = f"Of {len(band.at)} sets of rows with similar {column}"
        told = f"{sets}, {band.inside} lie in the model's range."
        told = f"{_course(curve, column, 'the rate', shares)} {told}" if curve else told
        label = "The fitted rate, with its 90% interval"
        yield Overlay("bins", title, told, column, up, band, curve, label, shares=shares)


def _is_alone(rows: Observation) -> bool:
    """Whether no row has a parameter of its own, as with `theta[row]`."""
    return not any(isinstance(p, Members) for v in rows.distribution.values for p in parts(v))


def _first_argument(line: Statement) -> str | None:
    first = line.body.args[0] if isinstance(line.body, Call) else None
    counts = isinstance(line.body, Call) and len(line.body.args) > 1  # unlike Bernoulli(p)
    return first.name if counts and isinstance(first, Name) else None


def _curve(
    posterior: Posterior, line: Statement, column: str, x: Array, trials: dict[str, Array | None]
) -> Band:
    at = np.linspace(x.min(), x.max(), STEPS)
    if (x == x.round()).all():  # a count may have no meaning between whole numbers
        at = np.unique(at.round())
    table = read({column: at} | {name: np.ones(len(at)) for name in trials})
    _, rows = new_rows(posterior.fitted, line, table)
    counts = replication.trials(rows) is not None
    return (replication.rate_curve if counts else replication.predictive_curve)(
        posterior.fitted, rows, at
    )


def _course(curve: Band, column: str, what: str, shares: bool = False) -> str:
    width = 10 * float(np.median(curve.high - curve.low))  # a picture's figures are rough
    first, last = (
        text.percent(y) if shares else text.number(y, width) for y in curve.value[[0, -1]]
    )
    start, end = map(text.datum, curve.at[[0, -1]])
    return (
        f"As {column} goes from {start} to {end}, {what} goes from about {first} to about {last}."
    )


def _distribution(name: str, data: Replicates, discrete: bool) -> Overlay:
    """A few values stand on the model's distribution; more get a histogram of their own."""
    few = len(data.seen) < FEW
    bins = 30 if discrete else int(np.clip(1.5 * np.sqrt(len(data.seen)), 16 if few else 8, 30))
    band, expected = data.counts(data.edges(bins, discrete, cover=few))
    if few:
        told = f"The observed {name} against the values that the fitted model expects."
        curve, points = band._replace(value=expected), (data.seen, np.zeros(len(data.seen)))
        return Overlay("values", name, told, name, "", curve=curve, points=points)
    told = f"Of {len(band.at)} counts, {band.inside} lie in the model's range."
    if outside := len(data.seen) - band.value.sum():
        told += f" Rows beyond the ends of the chart: {outside:,}."
    return Overlay("counts", f"The values of {name}", told, name, "rows", band)
