"""A polynomial surrogate for a log likelihood that is costly but smooth.

Many rows or labels make a posterior expensive, but also nearly Gaussian. So the log likelihood is
evaluated at a few hundred points, and a polynomial is fitted to it by weighted least squares; the
prior stays exact. Each round's points are drawn from the last round's tempered posterior, and test
that polynomial before they help to fit the next. Points are u[point, dimension], unconstrained.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.formula.program import Program
from gridbayes.formula.tree import Formula, Value, Variable
from gridbayes.inference.density import Density
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.response_surface import POINTS_PER_TERM, fit_polynomial
from gridbayes.inference.sample import MOMENT_TARGET
from gridbayes.model.block import Block
from gridbayes.numerics.lattice import REPLICATES, lattice
from gridbayes.numerics.polynomials import total_degree
from gridbayes.numerics.resampling import inclusion_chances, thin
from gridbayes.numerics.special import ndtri

TOLERANCE = 0.7 * MOMENT_TARGET  # in sds; the sample's own error is independent, and under 0.6
QUANTILE_UNIT = 3.3  # 1 over a Normal's density at its 5% quantile, and 3 times the target
# Points follow a power of the posterior, so that they reach its tails. In few dimensions a typical
# point lies near the peak, and the power must be lower.
TEMPERING = (0.1, 0.2, 0.3, 0.4, 0.4, 0.4)
FURTHEST = 20.0  # sds, beyond which a point counts no more in an sd
MAX_POINTS = 5000  # nor more than a fifth of those that it is to save
DIRECT = (1500, 3000, 10_000, 25_000, 50_000, 100_000)  # points, by dimension, without a surrogate
OVERHEAD = 1.2e7  # row evaluations that building one takes
FAIR_TRIAL, HOPELESS = 4, 0.05  # rounds, and an error from which no polynomial is likely to do
GROWTH = 0.7  # of the points so far, that each round adds
FIRST_CLOUD, CHOICE = 1024, 40  # points are picked from a lattice, with so many for each pick


@dataclass(frozen=True, eq=False)
class EmulatedBlock(Block):
    exact: Block
    emulation: Value = 0.0
    error: float = 0.0  # about the most that it moves a figure, in sds
    log_concave = False

    @cached_property
    def log_likelihood(self) -> Value:
        return self.emulation

    @cached_property
    def slack(self) -> list[Formula]:
        return self.exact.slack

    @cached_property
    def jumps(self) -> frozenset[str]:
        return frozenset()


def direct_work(dimensions: int, cost: float) -> float:
    """Of a usual sample. `cost` is that of one point, in evaluations of a row's log likelihood."""
    return cost * (1, *DIRECT)[min(dimensions, len(DIRECT))]


def worth_emulating(dimensions: int, cost: float) -> bool:
    return dimensions <= len(DIRECT) and direct_work(dimensions, cost) > OVERHEAD


def emulated(block: Block, mode: Component) -> EmulatedBlock | None:
    """The block with a surrogate likelihood, if one proves faithful around its only mode."""
    if block.discrete or block.jumps or block.ragged_facts:
        return None
    blank = EmulatedBlock(block.nodes, block.observations, block, maxima=block.maxima)
    prior, d = Density(blank, {}, {}), len(mode.centre)
    likelihood, bounded = Program(block.log_likelihood), np.array(prior.sides) > 0
    cloud, (log_proposal, log_prior, heights) = np.empty((0, d)), np.empty((3, 0))
    size, polynomial = int(POINTS_PER_TERM * len(total_degree(d, 3 if d > 2 else 5))), None
    errors: list[float] = []
    while (known := np.count_nonzero(~np.isnan(heights))) < min(MAX_POINTS, DIRECT[d - 1] / 5):
        size, had = max(size, int(GROWTH * known)), len(cloud) // REPLICATES
        if not had or len(cloud) < CHOICE * size:
            scores = ndtri(lattice(2 * had or FIRST_CLOUD, d, had=had))
            new, logs = mode.place(scores.reshape(d, -1))
            cloud, log_proposal = np.vstack([cloud, new.T]), np.append(log_proposal, logs)
            log_prior = np.append(log_prior, prior(new.T))
            heights = np.append(heights, np.full(len(logs), np.nan))  # until they are picked
        if polynomial:
            guess = np.fmax(polynomial.at(cloud) + log_prior, -np.inf)
        else:
            guess = np.where(log_prior > -np.inf, mode.log_density(cloud.T, spread=1.0), -np.inf)
        tempered = np.exp(TEMPERING[d - 1] * (guess - guess.max()) - log_proposal)
        chances = inclusion_chances(tempered * np.isnan(heights), size)
        if len(picks := thin(chances)) < size / 2:
            return None
        point = prior.values(cloud[picks])
        heights[picks] = np.fmax(likelihood(point), -np.inf)
        if polynomial:
            log_volume = -np.log(chances[picks]) - log_proposal[picks] - guess.max()
            true = np.exp(heights[picks] + log_prior[picks] + log_volume)
            found = np.exp(guess[picks] + log_volume)
            errors.append(error := shift_of_figures(np.array([*point.values()]), true, found))
            if error < TOLERANCE:
                return replace(blank, emulation=Formula(polynomial, _free(block)), error=error)
            if len(errors) >= FAIR_TRIAL and not min(errors) < HOPELESS:
                return None
        if (used := np.isfinite(heights)).sum() < size / 2:
            return None
        drop = (heights + log_prior)[used] - (heights + log_prior)[used].max()
        polynomial = fit_polynomial(cloud[used], heights[used], drop, bounded, mode)
    return None


def _free(block: Block) -> tuple[Value, ...]:
    """The unconstrained coordinates, from the parameters."""
    transforms = ((Transform(*block.support(p)), Variable(p.name)) for p in block.continuous)
    return tuple(transform.unconstrain(x) for transform, x in transforms)


def shift_of_figures(x: Array, true: Array, found: Array) -> float:
    """The most that the wrong weights on x[parameter, point] may move a figure, in sds.

    Each shift is estimated by its influence function, and three standard errors are added.
    """
    p, wrong = true / true.sum(), (found - true) / true.sum()
    z = x - (x @ p)[:, None]
    z = (z / (np.sqrt(np.square(z) @ p)[:, None] + 1e-300)).clip(-FURTHEST, FURTHEST)
    tails = [z < -1.645, z < 0, z < 1.645]
    of_quantiles = [QUANTILE_UNIT * (tail - (tail @ p)[:, None]) for tail in tails]
    parts = np.vstack([np.ones(len(p)), z, (np.square(z) - 1) / 2, *of_quantiles]) * wrong
    return float((abs(parts.sum(axis=1)) + 3 * np.linalg.norm(parts, axis=1)).max())
