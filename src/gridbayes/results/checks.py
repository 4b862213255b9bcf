"""The posterior predictive check: could the fitted model have produced these rows?"""

from dataclasses import dataclass, replace

import numpy as np

from gridbayes.analysis.checks.outliers import (
    places,
    predictive_intervals,
    search,
    share_under,
    single,
)
from gridbayes.analysis.checks.residuals import Pattern, patterns
from gridbayes.analysis.prediction.rows import outcome_lines
from gridbayes.analysis.simulation import by_line, thinned
from gridbayes.belief import Array
from gridbayes.belief.arrays import frozen
from gridbayes.errors import DataError, FitError
from gridbayes.inference.fitted import Fitted
from gridbayes.language.syntax import listing
from gridbayes.results import text
from gridbayes.results.result import Result

FALSE_ALARM = 0.05  # the chance that a true model has any row flagged, at most
SHOWN = 10
MOST_REPEATED = 200_000  # rows that are written out, where a line has `repeated`
ENOUGH = 20  # rows from which their shares tell something
PATTERNS = {
    "above": "The rows of `{outcome}` lie mostly above the fit. Check the priors and the family.",
    "below": "The rows of `{outcome}` lie mostly below the fit. Check the priors and the family.",
    "trend": "The misses in `{outcome}` follow a trend against {columns}. Let the model bend "
    "there, as with a square or a log, and check the prior on that effect.",
    "runs": "The misses in `{outcome}` come in runs, in the order of the rows. Unless the rows are "
    "sorted by it, add what changes along them, such as time: the intervals are too narrow.",
}


@dataclass(frozen=True)
class Surprise:
    outcome: str
    row: int  # as the user's editor numbers it
    observed: float
    low: float  # of the 90% predictive interval
    high: float
    p: float  # the chance of a value as far out, on either side


@dataclass(frozen=True, repr=False, eq=False)
class Check(Result):
    surprises: tuple[Surprise, ...]  # the rows that the model cannot explain, the worst first
    flagged: int  # how many there are; only the worst are listed
    patterns: tuple[Pattern, ...]  # in the residuals
    observations: int
    inside: int  # how many of them lie in their 90% intervals
    coverage: float  # that share, with a count spread over the levels that it spans
    calibration: Array  # their share in each tenth of their predictive distributions
    parameters: int = 0
    unit: str = "row"  # or "value", where a row may hold several outcomes

    @property
    def faults(self) -> list[str]:
        """A sentence on each."""
        columns: dict[tuple[str, str], list[str]] = {}
        for pattern in sorted(self.patterns, key=lambda pattern: pattern.p):
            columns.setdefault((pattern.kind, pattern.outcome), []).append(pattern.column or "")
        found = [
            PATTERNS[kind].format(outcome=outcome, columns=listing(some, most=3))
            for (kind, outcome), some in columns.items()
        ]
        if self.flagged:
            found.append(
                f"The model cannot explain {text.count(self.flagged, 'row')}. Check for slips in "
                "the data, or try a family with heavier tails."
            )
        slack = 3 * np.sqrt(0.09 / self.observations) + 0.02
        fitted_to = self.parameters / self.observations  # a fit leans toward its own rows
        if not -slack <= self.coverage - 0.9 <= slack + fitted_to / 2:
            found.append(
                f"The model's spread is too {'wide' if self.coverage > 0.9 else 'narrow'}."
            )
        return found

    @property
    def verdict(self) -> str:
        fine = "No row stands out" + ", and the misses show no pattern" * (not self.few)
        return " ".join(self.faults) or f"{fine}."

    @property
    def few(self) -> bool:
        """Whether there are so few rows that only a gross misfit can show."""
        return self.observations < ENOUGH

    @property
    def sentence(self) -> str:
        rows = f"{self.inside:,} of {text.count(self.observations, self.unit)}"
        return f"{self.verdict} The 90% predictive intervals hold {rows}."

    @property
    def table(self) -> text.Table:
        rows = [
            (
                str(s.row),
                s.outcome,
                f"{s.observed:.12g}",
                " to ".join(text.ends(s.low, s.high, s.high - s.low)),
                f"{s.p:.1g}" if s.p > 1e-9 else "under 1e-09",
            )
            for s in self.surprises
        ]
        headings = "row", "outcome", "observed", "90% interval", "chance"
        return text.Table("The most surprising rows", headings, rows, left=(1,))

    def __str__(self) -> str:
        return text.paragraph(self.sentence) + f"\n\n{self.table}" * bool(self.surprises)


def check(fitted: Fitted, most: int | None = None) -> Check:
    """Of all the rows, or of so many chosen at random."""
    outcome_lines(fitted.problem)
    if not fitted.problem.observations:
        raise DataError("There are no data to check the model against. Fit it to some.")
    repeated = any(rows.counts is not None for rows in fitted.problem.observations)
    if most := most or repeated * MOST_REPEATED:
        sample = tuple(thinned(fitted.problem.observations, most))
        fitted = replace(fitted, problem=replace(fitted.problem, observations=sample))
    observations = fitted.problem.observations
    found = places(fitted, observations)
    if np.isnan(found.p).any():
        raise FitError("The predictive check cannot be computed for this model.")
    limit = FALSE_ALARM / len(found.p)
    p, judge = search(fitted, found, limit)
    flagged, surprises = np.flatnonzero(p < limit), []
    worst = flagged[np.argsort(p[flagged], kind="stable")][:SHOWN]
    singles = [single(observations, i) for i in worst]
    intervals = predictive_intervals(judge, singles) if singles else []
    for i, row, ends in zip(worst, singles, intervals, strict=True):
        low, high = ends.tolist()
        name, number = row.statement.target.name, int(row.table.row_numbers[row.rows[0]])
        surprises.append(Surprise(name, number, float(row.x[0]), low, high, float(p[i])))
    return Check(
        tuple(dict.fromkeys(surprises)),
        len(flagged),
        tuple(patterns(fitted.problem, (found.below + found.through - 1) / 2)),
        len(p),
        int(np.count_nonzero(found.p >= 0.1)),
        share_under(found, 0.95) - share_under(found, 0.05),
        frozen(np.diff([0, *(share_under(found, k / 10) for k in range(1, 10)), 1])),
        len(fitted.problem.parameters),
        "row" if len(by_line(observations)) == 1 else "value",
    )
