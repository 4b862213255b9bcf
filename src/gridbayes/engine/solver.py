"""Solving one block: find its mass, lay a grid, and improve that until every error is in bounds."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from gridbayes.belief import Array
from gridbayes.engine import adapt
from gridbayes.engine.block import Block
from gridbayes.engine.candidates import first_candidates, widened
from gridbayes.engine.cells import MARGIN, MOMENT_TARGET
from gridbayes.engine.density import Density
from gridbayes.engine.grid import ExactGrid, Grid, allot, first_size
from gridbayes.engine.lattice import COPIES, MAX_DIMENSIONS
from gridbayes.engine.patch import Patch, log_coverage
from gridbayes.engine.problem import MAX_CELLS
from gridbayes.engine.spine import find_spine
from gridbayes.engine.summary import Summary, distribution, summarise
from gridbayes.engine.survey import SAMPLER, Impossible, Survey, survey
from gridbayes.engine.tails import Tail
from gridbayes.errors import FitError
from gridbayes.model.formula import Variable
from gridbayes.model.syntax import listing

log = logging.getLogger("gridbayes")

MAX_PATCHES = 32
MAX_ROUNDS = 45
MAX_REFITS = 25
FARO = 4
BLIND = 0.25
FIT = 0.5


@dataclass(frozen=True, eq=False)
class Solution:
    block: Block
    grid: Grid | ExactGrid
    tails: list[Tail]
    summaries: dict[str, Summary]

    @property
    def error(self) -> float:
        return max(s.error(figure) for s in self.summaries.values() for figure in s.figures)

    @property
    def excess(self) -> tuple[float, str]:
        """The worst error as a multiple of its target, and the parameter that has it."""
        worst, name = max((s.excess(f), name) for name, s in self.summaries.items() for f in s.figures)
        evidence = np.nan_to_num(self.grid.log_evidence.error, nan=np.inf) / MOMENT_TARGET
        return max(worst, float(evidence)), name


def solve(block: Block) -> Solution:
    if len(block.continuous) > MAX_DIMENSIONS:
        raise FitError(
            f"The parameters {listing(p.name for p in block.continuous)} are coupled: "
            f"{len(block.continuous)} continuous ones, past the limit of {MAX_DIMENSIONS}. {SAMPLER}"
        )
    axes = first_candidates(block)
    while True:
        try:
            solution = _place(survey(block, axes)) if block.continuous else _enumerate(block, axes)
            wider = widened(block, axes, solution.grid.cells)
        except Impossible:
            if not (wider := widened(block, axes, None)):
                raise
        if not wider:
            return solution
        axes = wider


def _enumerate(block: Block, axes: dict[str, Array]) -> Solution:
    grid = ExactGrid(Density(block, axes, {}))
    peak = grid.log_joint.max(initial=-np.inf)
    if peak == -np.inf:
        raise Impossible(block)
    if peak == np.inf:
        raise FitError(
            f"The likelihood is infinite at some candidates of {listing(axes)}, where the data fit "
            "exactly. Move the grid's ends in, so that no scale or width can be 0."
        )
    return _measure(grid, [], {})


def _measure(grid: Grid | ExactGrid, tails: list[Tail], powers: dict[str, int]) -> Solution:
    block, summaries = grid.density.block, {}
    for parameter in block.parameters:
        p, x = grid.cells.flat(Variable(parameter.name))
        of = distribution(p, x, block.ranges[parameter.name], parameter.discrete)
        summaries[parameter.name] = summarise(p, x, of, powers.get(parameter.name, 2))
    return Solution(block, grid, tails, summaries)


def _place(found: Survey) -> Solution:
    best = None
    for solution in _attempts(found):
        excess, name = solution.excess
        if excess <= MARGIN:
            return solution
        log.info("Refining the grid for %s: error %.0e", name, solution.error)
        best = solution if best is None or excess < best.excess[0] else best
    if best and best.excess[0] <= 1:
        return best
    raise found.failure(best and (best.excess[1], best.error))


def _attempts(found: Survey) -> Iterator[Solution]:
    """Ever better grids: recentred, then straightened, then in more patches, then just finer."""
    density, patches, outposts = found.density, found.modes, found.outposts
    n = first_size(density)

    def lay() -> Grid:
        return Grid.lay(density, patches + _uncovered(outposts, patches, n), n)

    grid, refits, fitted, may_straighten = lay(), 0, 0.0, density.dimensions > 1
    for _ in range(MAX_ROUNDS):
        if not np.isfinite(grid.log_evidence.value):  # the mass is a sliver that no point has hit
            patches = [replace(patch, basis=patch.basis / 3) for patch in patches]
            grid = lay()
            continue
        yield (solution := _measure(grid, found.tails, found.powers))
        excess, weight = solution.excess[0], adapt.importance(grid, found.powers)
        fit = adapt.efficiency(weight, density.dimensions)
        log.debug("points %d patches %d fit %.3f excess %.1f", grid.points, len(grid.patches), fit, excess)
        density = _pruned(grid) if fit > 0.2 else density
        if may_straighten and refits and excess > FARO:
            may_straighten = False
            u, weights = adapt.thinned(grid, weight)
            if spine := find_spine(density, u.T, weights, found.modes + outposts):
                log.debug("spine %d %d", spine.index, len(spine.nodes))
                density, refits, fitted = density.along(spine), 0, 0.0
                patches, outposts = ([spine.carry(p) for p in group] for group in (found.modes, outposts))
                grid = lay()
                continue
        if excess > 2 and (not refits or fit < FIT or (excess > 30 and refits < 3)) and grid.points <= 2**18 and refits < MAX_REFITS:
            if fit < 1.5 * fitted and grid.can_refine:  # moving patches has stopped paying
                n *= 2
            extra = min(len(patches) + 1, MAX_PATCHES - len(patches), n // 128) if refits else 0
            patches = adapt.refit(grid, weight, patches, max(extra, 0))
            grid, refits, fitted = lay(), refits + 1, fit
        elif density is not grid.density:
            grid = lay()
        elif grid.can_refine:
            grid, n = grid.finer, 2 * n
        else:
            return


def _uncovered(outposts: list[Patch], patches: list[Patch], n: int) -> list[Patch]:
    """The stations of the tails that these patches would leave with too few points."""
    if not outposts:
        return []
    centres = np.array([outpost.centre for outpost in outposts]).T
    points = np.exp(log_coverage(patches, allot(patches, n), centres) + [o.log_volume for o in outposts])
    return [o for o, count in zip(outposts, points, strict=True) if count < BLIND]


def _pruned(grid: Grid) -> Density:
    """The density without the discrete candidates that have no weight, if that saves much."""
    density, axes = grid.density, {}
    for name in density.axes:
        p, x = grid.cells.flat(Variable(name))
        axes[name] = x[0, p.max(axis=0) > 1e-14]
    if prod(map(len, axes.values())) > 0.7 * prod(density.shape):
        return density
    return Density(density.block, axes, density.pulls).along(density.spine)
