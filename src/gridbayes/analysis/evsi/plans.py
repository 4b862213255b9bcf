"""Planned rows, reduced to as few draws as tell the same about the parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from gridbayes.analysis.prediction.rows import on_rows
from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.belief import Array
from gridbayes.families.distribution import Distribution
from gridbayes.formula.tree import by_row, names
from gridbayes.inference.fitted import Fitted

MAX_OBSERVATIONS = 10**9
MAX_DRAWS = 2_000


class Draw(NamedTuple):
    """An outcome that is to be observed some number of times."""

    distribution: Distribution
    repeats: int = 1


@dataclass(frozen=True, eq=False)
class Batch:
    """Distinct planned rows of one line, and how many times each is to be observed."""

    distribution: Distribution
    repeats: Array

    @classmethod
    def of(cls, rows: Distribution, repeats: Array) -> "Batch":
        """A Binomial row counts as its trials, so that a plan can grow by one of them."""
        trial, trials = rows.family.one_trial(), rows.family.trials()
        if trial and not rows.truncated and not names(trials):
            return cls(Distribution(trial), repeats * trials)
        return cls(rows, repeats)

    def draws(self) -> Iterator[Draw]:
        kept = np.flatnonzero(self.repeats)
        if not len(kept):
            return
        rows, repeats = on_rows(self.distribution, kept), self.repeats[kept]
        if not rows.truncated and (sufficient := rows.family.sufficient(repeats)) is not None:
            yield from (Draw(Distribution(family)) for family in sufficient if names(*family.args))
        elif not any(map(by_row, rows.values)):
            yield Draw(rows, int(repeats.sum()))
        else:
            for i in range(len(kept)):
                yield from Batch(on_rows(rows, i), repeats[i : i + 1]).draws()


@dataclass(frozen=True)
class Plan:
    fitted: Fitted  # with the effects of any new labels among its future outcomes
    lines: list[list[Batch]]  # for each outcome, its planned rows
    unit: str = "row"  # what one observation is: a row, or a trial in one

    @property
    def observations(self) -> int:
        """A Binomial row counts as its number of trials, and any other as one."""
        counts = (sum(batch.repeats.sum() for batch in line) for line in self.lines)
        return int(max(counts, default=0))

    def scaled(self, size: int) -> "Plan":
        """That many observations, in proportions as near to these as whole numbers allow."""
        return replace(self, lines=[_scaled(line, size / self.observations) for line in self.lines])

    def draws(self) -> list[Draw]:
        draws: list[Draw] = []
        for batch in (batch for line in self.lines for batch in line):
            draws += islice(batch.draws(), MAX_DRAWS + 1)
            if len(draws) > MAX_DRAWS:
                raise Refusal(Reason.TOO_MANY_ROWS, most=MAX_DRAWS)
        return draws


def _scaled(line: list[Batch], factor: float) -> list[Batch]:
    """Rounding the running total spreads the remainders evenly over the rows."""
    running = np.cumsum(np.concatenate([batch.repeats for batch in line]))
    repeats = np.diff(np.floor(running * factor + 0.5), prepend=0)
    pieces = np.split(repeats, np.cumsum([len(batch.repeats) for batch in line])[:-1])
    return [replace(batch, repeats=piece) for batch, piece in zip(line, pieces, strict=True)]
