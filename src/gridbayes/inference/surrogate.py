"""A polynomial surrogate for a log likelihood that is costly but smooth.

Many rows or labels make a posterior expensive, but also nearly Gaussian. So the log likelihood is
evaluated at a few hundred points, and a polynomial is fitted to it by weighted least squares; the
prior stays exact. Each round's points are drawn from the last round's tempered posterior, and test
that polynomial before they help to fit the next. Points are u[point, dimension], unconstrained.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.families.transform import Transform
from gridbayes.formula.program import Program, evaluate
from gridbayes.formula.tree import Formula, Value, Variable, add
from gridbayes.inference.density import Density
from gridbayes.inference.importance.proposal import Component, Proposal
from gridbayes.inference.importance.sampling import ImportanceSample
from gridbayes.inference.precisions import Precisions
from gridbayes.inference.response_surface import POINTS_PER_TERM, Polynomial, fit_polynomial
from gridbayes.inference.sample import MOMENT_TARGET
from gridbayes.model.block import Block
from gridbayes.numerics.lattice import REPLICATES
from gridbayes.numerics.polynomials import total_degree
from gridbayes.numerics.resampling import inclusion_chances, thin

TOLERANCE = 0.7 * MOMENT_TARGET  # in sds; the sample's own error is independent, and under 0.6
# The standard quantiles' scores, each with 1 over the density there and over 3 times the target.
# That density is a Normal's in the tails, and as low as a Uniform's at the median.
QUANTILES = (-1.645, 3.3), (0.0, 1.2), (1.645, 3.3)
# Points follow a power of the posterior, so that they reach its tails. In few dimensions a typical
# point lies near the peak, and the power must be lower.
TEMPERING = (0.1, 0.2, 0.3, 0.4, 0.4, 0.4)
DEFENSIVE = 0.1  # of the points, beside those, that come from anywhere around the mode
DEEP = 10.0  # in log density: a place that is surely further down than this gets fewer of them
FALL = 4.0  # in log density for each e-fold of a scale: enough for any prior to have an sd
FITTING = 1e5  # a point's share of the fits, in row evaluations
WITH_TAILS = 512  # points in a round, at least; fewer can pass by missing a heavy tail
FAIR_TRIAL = 8  # times the first round's points
DIRECT = (1500, 3000, 10_000, 25_000, 50_000, 100_000)  # points, by dimension, without a surrogate
AWKWARD = 4  # times those, which a posterior that is slow to fit usually takes
BUDGET = 8e9  # row evaluations; some ten seconds
OVERHEAD = 1.2e7  # row evaluations that building one takes
CONVERGENCE = 2.5  # the error falls as about this power of the points
GROWTH = 0.7  # of the points so far, that each round adds
# Points are picked from a cloud of so many times more: a lattice on a Student t around the mode.
CLOUD, CLOUD_NU = 16, 14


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


class Regressors(NamedTuple):
    """From θ, coordinates and further terms in which its effects are nearly polynomials."""

    precisions: Precisions
    free: tuple[Value, ...]

    def __call__(self, point: Mapping[str, Array]) -> tuple[Array, Array]:
        u = np.array([evaluate(formula, point) for formula in self.free])
        return self.precisions.for_effects(np.nan_to_num(u, posinf=700, neginf=-700).T)


def direct_work(dimensions: int, cost: float) -> float:
    """Of a usual sample. `cost` is that of one point, in evaluations of a row's log likelihood."""
    return cost * (1, *DIRECT)[min(dimensions, len(DIRECT))]


def worth_emulating(block: Block, cost: float) -> bool:
    smooth = not (block.discrete or block.jumps or block.ragged_facts)
    return (
        smooth
        and block.dimensions <= len(DIRECT)
        and direct_work(block.dimensions, cost) > OVERHEAD
    )


class Emulator:
    """Fits ever better surrogates around a block's only mode."""

    def __init__(self, block: Block, mode: Component, far: Sequence[Component]) -> None:
        """Its points also go to any `far` places that are known to matter."""
        self._blank = EmulatedBlock(block.nodes, block.observations, block, maxima=block.maxima)
        self._prior, self._likelihood = Density(self._blank, {}, {}), Program(block.log_likelihood)
        self._mode = replace(mode, share=1.0, tail_weights=(len(mode.centre) / CLOUD_NU,))
        self._far, self._precisions = far, Precisions(self._mode)
        self._known = np.empty((0, len(mode.centre))), np.empty(0), np.empty(0)

    def surrogates(self, cost: float, loosest: float) -> Iterator[EmulatedBlock]:
        """Each that is within `loosest` times the tolerance, while the budget lasts.

        `cost` is that of one point.
        """
        d, sides = self._prior.dimensions, self._prior.sides
        size = int(POINTS_PER_TERM * len(total_degree(d, 3 if d > 2 else 5)))
        size, polynomial, least = max(size, WITH_TAILS * bool(self._far)), None, 1.0
        # A few rounds are allowed however costly, since no other method would be cheaper.
        budget = min(BUDGET, AWKWARD * direct_work(d, cost))
        allowed = max(budget / (cost + FITTING), FAIR_TRIAL * size)
        for turn in count():
            size = max(size, int(GROWTH * len(self._known[0])))
            new, log_volume = self._picked(polynomial, size, turn)
            true, log_prior = self._evaluate(new)
            if np.isfinite(true + log_prior).sum() < size / 2:
                return
            if polynomial:
                logs = np.array([true, polynomial.at(new)]) + log_prior + log_volume
                x = np.array([*self._prior.values(new).values()])
                error = shift_of_figures(x, *np.exp(logs - logs[0].max()))
                if error < loosest * TOLERANCE:
                    yield replace(self._blank, emulation=self._formula(polynomial), error=error)
                least, used = min(least, error), len(self._known[0]) / allowed
                if used * (1 + GROWTH) > 1 or least * used**CONVERGENCE > loosest * TOLERANCE:
                    return
            u, heights, posterior = self._known
            try:
                drop = posterior - posterior.max()
                polynomial = fit_polynomial(u, heights, drop, self._precisions, sides)
            except np.linalg.LinAlgError:
                return
            self._precisions = polynomial.frame.precisions

    @property
    def regressors(self) -> Regressors | None:
        """What it has learnt of the parameters' parts, even if no surrogate was good enough."""
        return Regressors(self._precisions, _free(self._blank)) if self._precisions.scales else None

    def _formula(self, polynomial: Polynomial) -> Value:
        """It falls past the largest scale that was tried, where it knows nothing.

        A polynomial in a precision levels off there, which would pass for a heavy tail.
        """
        free, edges = _free(self._blank), self._known[0].max(axis=0).tolist()
        each = zip(free, edges, self._prior.sides, strict=True)
        beyond = [np.maximum(u - edge, 0.0) for u, edge, sides in each if sides == 1]
        return Formula(polynomial, free) - FALL * add(beyond)

    def _evaluate(self, u: Array) -> tuple[Array, Array]:
        """The log likelihood and the log prior, which are kept for later fits."""
        true, log_prior = np.fmax(self._likelihood(self._prior.values(u)), -np.inf), self._prior(u)
        used, (points, heights, posterior) = np.isfinite(true + log_prior), self._known
        self._known = (
            np.vstack([points, u[used]]),
            np.append(heights, true[used]),
            np.append(posterior, (true + log_prior)[used]),
        )
        return true, log_prior

    def _picked(self, polynomial: Polynomial | None, size: int, turn: int) -> tuple[Array, Array]:
        """Fresh points by the tempered posterior, and the log volume that each stands for."""
        components = [self._mode, *self._far]
        proposal = Proposal.of(components, 1 << (CLOUD * size // REPLICATES).bit_length())
        sizes = proposal.sizes
        cloud = ImportanceSample.draw(self._prior, proposal, sizes, seed=turn * len(components))
        u, log_prior = cloud.u.reshape(len(cloud.u), -1), cloud.log_joint.ravel()
        log_volume = (cloud.log_volume - np.log(sizes)[cloud.owner]).ravel()
        power, doubtful = TEMPERING[len(u) - 1], log_prior > -np.inf
        if polynomial:
            guess, most = polynomial.with_upper_bound(u.T) + log_prior
            doubtful = np.exp(power * np.minimum(most - self._known[2].max() + DEEP, 0))
        else:
            guess = np.log(doubtful) - np.square(self._mode.whiten(u)).sum(axis=0) / 2
        tempered = power * guess + log_volume
        weights = np.nan_to_num(np.exp(tempered - tempered.max()))
        # A place where the polynomial is too low would otherwise never be tested.
        own = np.array([DEFENSIVE, *(place.share for place in self._far)]) / sizes / REPLICATES
        weights += weights.sum() * np.tile(own[cloud.owner], REPLICATES) * doubtful
        chances = inclusion_chances(weights, size)
        picks = thin(chances)
        return u.T[picks], log_volume[picks] - np.log(chances[picks])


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
    z = z / (np.sqrt(np.square(z) @ p)[:, None] + 1e-300)
    tails = [unit * (z < score) for score, unit in QUANTILES]
    of_quantiles = [tail - (tail @ p)[:, None] for tail in tails]
    parts = np.vstack([np.ones(len(p)), z, (np.square(z) - 1) / 2, *of_quantiles]) * wrong
    return float((abs(parts.sum(axis=1)) + 3 * np.linalg.norm(parts, axis=1)).max())
