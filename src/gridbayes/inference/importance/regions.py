"""A component for each separate part of the region that the facts allow.

No slope leads from one part to another, and a sliver or a far tail is hit by no guess. So guesses
are projected into each cell of the region by the Gauss–Newton method, and those that can see each
other along a straight line count as one part. Curvature says nothing of a part's size, so that is
measured by a short run of differential-evolution Metropolis. Points are `u[point, dimension]`.
"""

from collections.abc import Callable

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import Program
from gridbayes.formula.regions import Cell
from gridbayes.formula.tree import names, substitute
from gridbayes.inference.density import Density
from gridbayes.inference.importance.guesses import LOG_STEP, guesses
from gridbayes.inference.importance.proposal import triangular
from gridbayes.numerics.newton import Maxima, climb

Slacks = Callable[[Array], Array]  # [point, slack]

STARTS, PROJECTIONS = 256, 40  # for each cell; Newton's method needs few steps once it is near
WIDER = 3  # times their spread, for more starts: a part 4 sds out in the prior still moves a mean
INSIDE = 1e-10  # of a coordinate's size: how far past an edge a projection aims
DIFFERENCE = 1e-7  # of that size, for slopes
MAX_PARTS = 32  # in all; yet each cell has one. More make a comb or a ring, which a sample finds
SIGHT = np.linspace(0, 1, 19)[1:-1, None, None]  # where a line between two points is tested
WALKERS, MOVES = 12, 150  # for each dimension and two more; enough to spread from INSIDE to 1


def points_inside(density: Density) -> Array:
    """The highest point found in each part."""
    cells, found = density.block.cells, [np.empty((0, density.dimensions))]
    if not cells:
        return found[0]
    starts, centres = guesses(density, STARTS)[0], np.array(density.typical)[:, 0]
    starts = np.vstack([starts, centres + WIDER * (starts - centres)])
    for cell in cells:
        slacks = _slacks(density, cell)
        u = _projected(slacks, starts)
        heights = density(u)
        u = u[np.argsort(-heights)[: np.isfinite(heights).sum()]]
        for _ in range(max(MAX_PARTS // len(cells), 1)):
            if not len(u):
                break
            found.append(u[:1])
            lines = u[0] + SIGHT * (u - u[0])
            clear = slacks(lines.reshape(-1, u.shape[1])) >= -INSIDE
            u = u[1:][~clear.reshape(len(SIGHT), len(u), -1)[:, 1:].all(axis=(0, 2))]
    return np.vstack(found)


def separate_parts(density: Density) -> Maxima | None:
    """For each part, a central point and the spread around it. The same part may come twice."""
    if not len(u := points_inside(density)):
        return None
    n, d = u.shape
    # A climb that is pressed against an edge stalls, so first move what the facts leave free.
    bound = names(*(slack for cell in density.block.cells for slack in cell))
    axes = np.tile(LOG_STEP * np.eye(d), (n, 1, 1))
    free = climb(density, u, axes[..., [name not in bound for name in density.formulas]])
    walkers, heights = _spread_out(density, climb(density, free.u, axes).u, free.basis)
    deviations = walkers - walkers.mean(axis=1, keepdims=True)
    basis = triangular(deviations.mT / np.sqrt(walkers.shape[1]))
    distances = np.square(deviations @ np.linalg.pinv(basis).mT).sum(axis=2)
    central = np.arange(n), distances.argmin(axis=1)
    return Maxima(walkers[central], heights[central], basis, np.ones(n, bool))


def _slacks(density: Density, cell: Cell) -> Slacks:
    """Where a slack depends on candidates, at the most favourable."""
    programs = [Program(substitute(slack, density.formulas)) for slack in cell]

    def slacks(u: Array) -> Array:
        inputs, shape = density.inputs(u), (len(u), *density.shape)
        each = (np.broadcast_to(program(inputs), shape) for program in programs)
        return np.column_stack([x.max(axis=tuple(range(1, x.ndim))) for x in each])

    return slacks


def _projected(slacks: Slacks, u: Array) -> Array:
    """By the shortest steps that would meet the slacks that fail, if those were linear."""
    u, d = u.copy(), u.shape[1]
    active = np.arange(len(u))
    for _ in range(PROJECTIONS):
        here = u[active]
        size, values = 1 + abs(here), slacks(here)
        probes = here[:, None] + DIFFERENCE * size[:, None] * np.eye(d)
        rises = slacks(probes.reshape(-1, d)).reshape(len(here), d, -1) - values[:, None]
        slopes = np.nan_to_num(rises.mT / DIFFERENCE, posinf=0, neginf=0)
        steepness = np.linalg.norm(slopes, axis=2) + 1e-300
        depth = np.nan_to_num(values / steepness)
        near = depth < 2 * INSIDE
        normals, wanted = slopes / steepness[..., None] * near[..., None], (INSIDE - depth) * near
        steps = (np.linalg.pinv(normals, rcond=1e-6) @ wanted[..., None])[..., 0]
        outside = (depth < INSIDE / 2).any(axis=1)
        u[active] += np.nan_to_num(size * steps) * outside[:, None]
        if not len(active := active[outside]):
            break
    return u


def _spread_out(density: Density, u: Array, known: Array) -> tuple[Array, Array]:
    """Walkers [part, walker, dimension] that set out from each point, and their heights.

    `known[part, dimension, direction]` are sds in the directions that meet no edge.
    """
    rng, (n, d) = np.random.default_rng(0), u.shape
    count = WALKERS * (d + 2)
    walkers = np.repeat(u[:, None], count, axis=1)
    heights = np.repeat(density(u)[:, None], count, axis=1)
    for _ in range(MOVES):
        apart = walkers[:, rng.permutation(count)] - walkers[:, rng.permutation(count)]
        jitter = INSIDE * (1 + abs(walkers)) * rng.standard_normal(walkers.shape)
        jitter += rng.standard_normal((n, count, known.shape[2])) @ known.mT / d
        moved = walkers + rng.uniform(0, 2.4 / np.sqrt(d), (count, 1)) * apart + jitter
        there = density(moved.reshape(-1, d)).reshape(n, count)
        taken = there > heights - rng.exponential(size=heights.shape)
        walkers[taken], heights[taken] = moved[taken], there[taken]
    return walkers, heights
