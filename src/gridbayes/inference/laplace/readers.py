"""Reading the standard figures of some formulas' rows from a sample that grows in stages."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.derivative import Jumps
from gridbayes.inference.laplace.histograms import Histograms, linear_table
from gridbayes.inference.laplace.predictors import Draws, RowFunction
from gridbayes.inference.laplace.stein import Control, Stein
from gridbayes.inference.sample import MOMENT_TARGET, WIDE_TOLERANCE, Estimate, improves
from gridbayes.inference.summary_table import SummaryTable

MARGIN = 0.9  # nearer 1 than for a small block, since the worst of many errors is overstated
BRIEF = 1.5e8  # row evaluations, past which a margin would cost seconds and is not worth them
SURELY = 0.75  # of the target: a formula that is within this is read no further
FREAK = 1 / 3  # of an error, from which its doubt is taken to be the cause

Result = TypeVar("Result")


class ControlVariate(NamedTuple):
    """The linear function that is nearest to a formula."""

    on: Callable[[Any], Control]  # any batch of the sample that it came from
    is_exact: bool


class Batch(Protocol):
    @property
    def draws(self) -> Draws:
        """With one node for each label."""

    @property
    def weights(self) -> Array:
        """[N, draw], in one unit for the whole sample."""

    def values(self, function: RowFunction) -> tuple[Array, Array]:
        """[node, draw, row], and weights that broadcast to them."""

    def control_variate(self, function: RowFunction) -> ControlVariate | None: ...


class Sample(Protocol):
    """Independent replicates. Work is in evaluations of a usual row's log likelihood."""

    method: str
    replicates: int

    @property
    def kept(self) -> int:
        """The stages that can be read again without drawing them afresh."""

    def size(self, stage: int) -> int:
        """Draws in each replicate, up to and including a stage."""

    def work(self, stage: int) -> float: ...

    def affordable(self, stage: int) -> bool: ...

    def hopeless(self, stages: int, over_target: float) -> bool:
        """Whether the budget will surely end before such an error is within its target."""

    def pilot(self) -> Batch:
        """A few draws apart from the sample."""

    def read(self, stage: int, reader: Callable[[Batch], Result]) -> Iterator[tuple[int, Result]]:
        """What the reader makes of each batch of a stage, with its replicate."""

    def doubt(self, stages: int) -> float:
        """In sds: what replicates that agree can still hide."""

    def smooth_quantiles(self, name: str, stages: int) -> Sequence[Estimate]:
        """Of a parameter, if it has another way to them."""

    def log_evidence(self, stages: int) -> Estimate: ...

    def draw(
        self, stages: int, reader: Callable[[Draws], Array], n: int, rng: np.random.Generator
    ) -> Array:
        """What the reader makes of n independent draws, along its last axis."""


class Rows(NamedTuple):
    function: RowFunction
    powers: Array  # each row's highest moment
    members: Sequence[str] = ()  # their names, if they are parameters


class Reader:
    """Of one formula's rows."""

    def __init__(self, rows: Rows, pilot: Batch, replicates: int, stein: bool) -> None:
        self._rows, self._stein, self._histograms = rows, None, None
        self._control = pilot.control_variate(rows.function) if stein else None
        if self._control:
            self._stein = Stein(replicates, self._control.on(pilot), pilot.weights)
        if not (self._control and self._control.is_exact):
            self._histograms = Histograms(replicates, rows.function(pilot.draws)[0])

    def read(self, batch: Batch) -> list[list[Array]]:
        """What `add` takes. Threads may do this at once."""
        found = []
        if self._stein and self._control:
            found.append(self._stein.read(self._control.on(batch), batch.weights))
        if self._histograms:
            found.append(self._histograms.read(*batch.values(self._rows.function)))
        return found

    def add(self, replicate: int, found: list[list[Array]]) -> None:
        if self._stein:
            self._stein.add(replicate, found[0])
        if self._histograms:
            self._histograms.add(replicate, found[-1])

    def table(self) -> SummaryTable:
        """To be asked once a stage."""
        if self._histograms:
            return self._histograms.table(self._stein, self._rows.powers)
        assert self._stein
        return linear_table(self._stein, self._rows.powers)


class Summaries:
    """Of some formulas, from the stages of a sample that have been read so far."""

    def __init__(self, sample: Sample, formulas: Sequence[Rows]) -> None:
        self.sample, self._formulas, self._stein = sample, formulas, True
        self.stages, self.tables = 0, dict[int, SummaryTable]()
        self.doubt = self.over_target = np.inf
        self._pending: dict[int, Reader] = {}

    def advance(self) -> None:
        """Read one more stage."""
        try:
            self._advance()
        except Jumps:  # Stein's identity needs a continuous density, so start again and count
            self._stein, self.stages = False, 0
            self._advance()

    def _advance(self) -> None:
        sample = self.sample
        if not self.stages:
            pilot, formulas = sample.pilot(), enumerate(self._formulas)
            self._pending = {
                i: Reader(f, pilot, sample.replicates, self._stein) for i, f in formulas
            }
        readers = self._pending.values()
        for replicate, found in sample.read(self.stages, lambda b: [r.read(b) for r in readers]):
            for reader, sums in zip(readers, found, strict=True):
                reader.add(replicate, sums)
        self.stages += 1
        for i, reader in self._pending.items():
            self.tables[i] = self._smoothed(reader.table(), self._formulas[i].members)
        self.doubt = sample.doubt(self.stages)
        errors = [
            (table.errors_over_targets.max() + self.doubt / MOMENT_TARGET) / WIDE_TOLERANCE
            for table in self.tables.values()
        ]
        self.over_target = max(errors)
        self._pending = {i: r for i, r in self._pending.items() if not errors[i] <= SURELY}

    def _smoothed(self, table: SummaryTable, members: Sequence[str]) -> SummaryTable:
        for row, name in compress(enumerate(members), np.isfinite(table.values.sum(axis=0))):
            for i, smooth in enumerate(self.sample.smooth_quantiles(name, self.stages), 2):
                if improves(smooth, Estimate(table.values[i, row], table.errors[i, row])):
                    table.values[i, row], table.errors[i, row] = smooth
        return table

    def work_left(self, over_target: float) -> float:
        """Expected, to bring such an error within the target; infinite if the budget forbids it."""
        sample, done = self.sample, self.sample.work(self.stages - 1)
        if over_target <= (MARGIN if done < BRIEF else 1):
            return 0.0
        if sample.hopeless(self.stages, over_target) or not sample.affordable(self.stages):
            return np.inf
        # An error falls as the root of the draws, unless a single heavy one is to blame.
        is_freak = self.doubt / MOMENT_TARGET / WIDE_TOLERANCE > FREAK * over_target
        return float(np.fmin(done * ((over_target / MARGIN) ** (1 if is_freak else 2) - 1), 1e300))


def converged(sample: Sample, formulas: Sequence[Rows]) -> Summaries:
    """Or as near to that as the budget allows."""
    found = Summaries(sample, formulas)
    while not found.stages or 0 < found.work_left(found.over_target) < np.inf:
        found.advance()
    return found
