"""Improving a grid until its measured error is in bounds.

Two layouts race: one on the plain coordinates and, if that one struggles, one along a spine.
Each turn goes to the layout that looks nearer to finishing.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from gridbayes.engine import adapt
from gridbayes.engine.cells import MARGIN
from gridbayes.engine.density import Density
from gridbayes.engine.grid import MAX_WORK, Grid, allot, first_size
from gridbayes.engine.patch import Patch, log_counts
from gridbayes.engine.solution import Solution
from gridbayes.engine.spine import find_spine
from gridbayes.engine.survey import Survey
from gridbayes.model.formula import Variable

log = logging.getLogger("gridbayes")

MAX_PATCHES = 32
MAX_REFITS = 20
GOOD_FIT = 0.5


@dataclass(frozen=True, eq=False)
class Attempt:
    grid: Grid
    solution: Solution
    patches: list[Patch]  # those that were fitted, without the outposts
    n: int

    @property
    def forecast(self) -> float:
        """The work that finishing would take, by the rate at which errors usually fall."""
        excesses = np.array([excess for excess, _ in self.solution.excesses])
        return float(self.grid.work * (np.sqrt(np.mean(excesses**2)) * 2 / MARGIN) ** 1.2)


def refine(survey: Survey) -> Solution:
    plain = Layout(survey, survey.density, survey.modes, survey.outposts)
    racers, best, may_straighten = [plain], None, survey.density.dimensions > 1
    while racers:
        layout = min(racers, key=lambda racer: racer.forecast)
        if (attempt := next(layout.attempts, None)) is None:
            racers = [r for r in racers if r is not layout and r.forecast < MAX_WORK]
            continue
        solution = attempt.solution
        if layout is not plain and _misses_mass(attempt.grid, plain.best.grid):
            racers = [plain]
            continue
        if solution.excess <= MARGIN:
            return solution
        best = solution if best is None or solution.excess < best.excess else best
        log.info("Refining the grid for %s: error %.0e so far", best.worst, best.error)
        if (
            may_straighten
            and plain.tries > 1
            and plain.forecast
            > 2e4 * plain.best.grid.work / plain.best.grid.points * survey.density.dimensions
        ):
            may_straighten = False
            racers += plain.straightened()
    if best and best.excess <= 1:
        return best
    raise survey.failure(best and (best.worst, best.error))


def _misses_mass(grid: Grid, other: Grid) -> bool:
    """Whether a grid that has settled found plainly less probability than another did."""
    (found, error), (rival, doubt) = grid.log_evidence, other.log_evidence
    return error < 1e-3 and rival - found > 3 * (error + doubt) + 1e-3


class Layout:
    """A series of ever better grids on one system of coordinates."""

    best: Attempt

    def __init__(
        self, survey: Survey, density: Density, modes: list[Patch], outposts: list[Patch]
    ) -> None:
        self.survey, self.density, self.modes, self.outposts = survey, density, modes, outposts
        self.tries = 0
        self.attempts = self._improve()

    @property
    def forecast(self) -> float:
        return self.best.forecast if self.tries > 1 else 0.0

    def straightened(self) -> list["Layout"]:
        grid, solution = self.best.grid, self.best.solution
        u, weight = adapt.thinned(grid, adapt.importance(grid, self.survey.powers))
        names = [parameter.name for parameter in solution.block.continuous]
        rough = names.index(solution.worst) if solution.worst in names else None
        spine = find_spine(self.density, u.T, weight, self.modes + self.outposts, rough)
        if spine is None:
            return []
        modes, outposts = ([spine.carry(p) for p in group] for group in (self.modes, self.outposts))
        return [Layout(self.survey, self.density.along(spine), modes, outposts)]

    def _improve(self) -> Iterator[Attempt]:
        """Fit patches to the posterior while that pays; from then on, double the points."""
        powers, d = self.survey.powers, self.density.dimensions
        if (first := self._lay(self.modes, first_size(self.density))) is None:
            return
        self.best = first
        yield first
        failures = 0
        for refits in range(MAX_REFITS):
            now = self.best
            weight = adapt.importance(now.grid, powers)
            fit = adapt.efficiency(weight, d)
            if (
                now.solution.excess < 2
                or (refits and fit > GOOD_FIT)
                or (failures > 2 and fit > 0.1)
            ):
                break
            n = 2 * now.n if refits > 1 and now.grid.points < 2**16 else now.n
            extra = (
                min(len(now.patches) + 1 + 2 * failures, MAX_PATCHES - len(now.patches))
                if refits
                else 0
            )
            if new := self._lay(adapt.refit(now.grid, weight, now.patches, max(extra, 0)), n):
                better = (
                    new.forecast < now.forecast or fit < 0.03
                )  # so poor a grid misjudges its error
                self.best, failures = (new, 0) if better else (now, failures + 1)
                yield new
        while (now := self.best).grid.can_refine:
            self.density = _pruned(now.grid)
            added = adapt.reinforcements(now.grid, adapt.importance(now.grid, powers))
            added = added if now.solution.excess > 1 and len(now.patches) < 2 * MAX_PATCHES else []
            if added or self.density is not now.grid.density:
                self.best = self._lay(now.patches + added, 2 * now.n) or self._finer(now)
            else:
                self.best = self._finer(now)
            yield self.best

    def _lay(self, patches: list[Patch], n: int) -> Attempt | None:
        for _ in range(8):
            grid = Grid.lay(self.density, patches + _uncovered(self.outposts, patches, n), n)
            if np.isfinite(grid.log_evidence.value):
                return self._measured(grid, patches, n)
            patches = [replace(p, basis=p.basis / 3) for p in patches]  # the mass is a mere sliver
        return None

    def _finer(self, attempt: Attempt) -> Attempt:
        return self._measured(attempt.grid.finer, attempt.patches, 2 * attempt.n)

    def _measured(self, grid: Grid, patches: list[Patch], n: int) -> Attempt:
        self.tries += 1
        return Attempt(grid, Solution.of(grid, self.survey.tails, self.survey.powers), patches, n)


def _uncovered(outposts: list[Patch], patches: list[Patch], n: int) -> list[Patch]:
    """The stations of the tails in which these patches would seldom put a point."""
    if not outposts:
        return []
    centres = np.array([outpost.centre for outpost in outposts]).T
    counts = log_counts(patches, allot(patches, n), centres).max(axis=0)
    return [
        o for o, count in zip(outposts, counts, strict=True) if count + o.log_volume < np.log(0.25)
    ]


def _pruned(grid: Grid) -> Density:
    """The density without the discrete candidates that have no weight, if that saves much."""
    density, axes = grid.density, {}
    for name in density.axes:
        p, x = grid.cells.flat(Variable(name))
        axes[name] = x[0, p.max(axis=0) > 1e-14]
    if prod(map(len, axes.values())) > 0.7 * prod(density.shape):
        return density
    return Density(density.block, axes, density.pulls).along(density.spine)
