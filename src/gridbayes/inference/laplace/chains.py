"""A sample from many Hamiltonian chains, for a posterior that importance weights cannot bridge.

The chains start from the Laplace proposal's draws, and are tuned during a warm-up only. After that
they are independent, so groups of them serve as replicates. As in zero-variance MCMC, the gradient
at each draw gives control variates, which remove most of the noise of a nearly Gaussian posterior.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.laplace.bridge import log_evidence
from gridbayes.inference.laplace.hamiltonian import DIVERGENT, WARM_UP, Kernel, warmed_up
from gridbayes.inference.laplace.joint import JointDensity
from gridbayes.inference.laplace.predictors import Draws, RowFunction
from gridbayes.inference.laplace.proposal import Proposal
from gridbayes.inference.laplace.readers import Batch, ControlVariate, Result
from gridbayes.inference.laplace.sample import BATCH, budget
from gridbayes.inference.laplace.stein import Control
from gridbayes.inference.sample import Estimate
from gridbayes.numerics.threads import in_order

RUNS = 32  # replicates; with fewer, the worst of many errors is far overstated
CHAINS = 256, 1024  # the more where they are cheap, so that Python's overhead does not lead
TRANSITION_WORK = 3e5  # of a gradient for all the chains, up to which there are more of them
FIRST_LENGTH, GROWTH = 24, 2**0.5  # of each chain in the first stage, and from one to the next
MAX_DIMENSIONS = 1000  # whitening costs their square, and fitting it their cube
MAX_KEPT = 2**26  # coordinates
USUAL_GRADIENTS = 3e5  # that an answer takes, with its evidence
FUNNEL = 4  # and how many times more if the priors have unknown scales
MORE_WORK = 1.5  # than weights are allowed, since chains can tell early whether they will finish
READING = 2  # the work of a draw's density and of summarising it, in gradients
ROUNDING = 1e-4  # sds: a linear function that is this near to a formula is the formula itself
FAR = 3.0  # sds: where the mass may lie that divergent trajectories fail to reach


def gradient_cost(proposal: Proposal) -> float:
    """In evaluations of a usual row's log likelihood."""
    assert proposal.stand_in
    model, size = proposal.stand_in.model, proposal.dimensions
    products = sum(density.rows for density in model.densities) * model.layout.P + 3 * size**2
    passes = 4 + 2 * proposal.shape[0] * model.stand_ins.move  # over the coordinates
    single = model.cost / 2 + products / 250 + passes * size + 40 * (1 + proposal.shape[0])
    return single if proposal.dtype is np.float32 else 2.5 * single


def usual_work(proposal: Proposal) -> float:
    """Of the chains; infinite if they do not apply, or could hardly finish."""
    if not proposal.stand_in or proposal.dimensions > MAX_DIMENSIONS:
        return np.inf
    work = USUAL_GRADIENTS * gradient_cost(proposal)
    work *= FUNNEL if proposal.stand_in.model.stand_ins.move else 1
    return work if work <= MORE_WORK * budget(proposal) else np.inf


class Visits:
    """A batch of draws, as whitened positions and gradients [draw, coordinate]."""

    def __init__(self, kernel: Kernel, positions: Array, gradients: Array) -> None:
        self.positions, self.gradients = (
            x.reshape(-1, x.shape[-1]).astype(np.float32) for x in (positions, gradients)
        )
        self.draws = kernel.density.draws(kernel.point(self.positions))
        self.weights = np.ones((1, len(self.positions)))

    def values(self, function: RowFunction) -> tuple[Array, Array]:
        return function(self.draws), self.weights.T

    @cached_property
    def _regressions(self) -> tuple[Array, Array, Array]:
        """The centred positions, their inverse Gram matrix, and the Newton step for a gradient."""
        positions, gradients = (
            x - x.mean(axis=0, dtype=float) for x in (self.positions, self.gradients)
        )
        step = -np.linalg.solve(gradients.T @ gradients, gradients.T @ positions)
        return positions, np.linalg.inv(positions.T @ positions), step

    def control_variate(self, function: RowFunction) -> ControlVariate:
        """By least squares on these draws."""
        (positions, inverse, step), x = self._regressions, function(self.draws)[0]
        centre = x.mean(axis=0)
        slopes = inverse @ (positions.T @ (x - centre))
        is_exact = ((x - centre - positions @ slopes).std(axis=0) <= ROUNDING * x.std(axis=0)).all()
        steps = step @ slopes
        offset = centre - self.positions.mean(axis=0, dtype=float) @ slopes
        mean = (centre + self.gradients.mean(axis=0, dtype=float) @ steps)[None, None]
        sd = np.sqrt((slopes * steps).sum(axis=0))[None, None]
        slopes, steps = slopes.astype(np.float32), steps.astype(np.float32)

        def on(batch: Visits) -> Control:
            values = offset + (batch.positions @ slopes)[None]
            return Control(values, values + batch.gradients @ steps, mean, sd, None, np.ones(()))

        return ControlVariate(on, bool(is_exact))


class Stage(NamedTuple):
    """Arrays are [transition, chain, ...]. Half precision is ample for whitened coordinates."""

    positions: Array
    gradients: Array
    log_densities: Array
    divergences: int
    sums: Array  # [power, chain, coordinate], of the points' deviations and their squares


class Chains:
    method = "Hamiltonian Monte Carlo from a Laplace approximation"
    replicates = RUNS

    def __init__(self, proposal: Proposal) -> None:
        """Raises Jumps if the density may not be continuous."""
        self._budget, self._cost = MORE_WORK * budget(proposal), gradient_cost(proposal)
        self._chains = 2 ** int(np.log2(np.clip(TRANSITION_WORK / self._cost, *CHAINS)))
        self._rounding, self._stages = proposal.rounding, list[Stage]()
        density = JointDensity(proposal)
        starts = _starts(proposal, density, max(self._chains, 2 * proposal.dimensions))
        self._kernel, self._pilot, self._state = warmed_up(density, starts, self._chains)

    @property
    def kept(self) -> int:
        return len(self._stages)

    def _length(self, stage: int) -> int:
        return round(FIRST_LENGTH * GROWTH**stage) if stage >= 0 else 0

    def size(self, stage: int) -> int:
        return int(self._length(stage) * self._chains // RUNS)

    def work(self, stage: int) -> float:
        return RUNS * self.size(stage) * (self._kernel.steps + READING) * self._cost

    def affordable(self, stage: int) -> bool:
        numbers = RUNS * self.size(stage) * len(self._kernel.root)
        return stage < 1 or (self.work(stage) <= self._budget and numbers <= MAX_KEPT)

    def hopeless(self, stages: int, over_target: float) -> bool:
        """An error falls as the root of the sample's size, but the first are rough."""
        *_, last = takewhile(self.affordable, count())
        return not self.size(stages - 1) * over_target**2 <= (1 + 2 / stages) * self.size(last)

    def pilot(self) -> Batch:
        return Visits(self._kernel, *self._pilot)

    def _stage(self, stage: int) -> Stage:
        while stage >= len(stages := self._stages):
            transitions = self._length(len(stages)) - self._length(len(stages) - 1)
            starts = range(0, transitions, FIRST_LENGTH)  # in pieces, to save memory
            pieces = [
                self._run(min(FIRST_LENGTH, transitions - start), [5, len(stages), start])
                for start in starts
            ]
            *visited, divergences, sums = zip(*pieces, strict=True)
            positions, gradients, logs = map(np.concatenate, visited)
            stages.append(Stage(positions, gradients, logs, sum(divergences), np.sum(sums, axis=0)))
        return stages[stage]

    def _run(self, transitions: int, seed: list[int]) -> Stage:
        path = self._kernel.run(self._state, transitions, seed)
        self._state, deviations = path.last, path.positions @ self._kernel.root
        return Stage(
            path.positions.astype(np.float16),
            path.gradients.astype(np.float16),
            path.log_densities,
            int((path.rises > DIVERGENT).sum()),
            np.array([x.sum(axis=0, dtype=float) for x in (deviations, np.square(deviations))]),
        )

    def read(self, stage: int, reader: Callable[[Batch], Result]) -> Iterator[tuple[int, Result]]:
        positions, gradients, *_ = self._stage(stage)
        each = self._chains // RUNS
        step = max(1, BATCH // (each * positions.shape[2]))

        def run(task: tuple[int, int]) -> tuple[int, Result]:
            replicate, start = task
            part = np.s_[start : start + step, replicate * each : (replicate + 1) * each]
            return replicate, reader(Visits(self._kernel, positions[part], gradients[part]))

        for replicate in range(0, RUNS, 4):  # few at a time, so that they need not all be held
            starts = range(0, len(positions), step)
            tasks = [(r, start) for r in range(replicate, replicate + 4) for start in starts]
            yield from in_order(run, tasks, parallel=True)

    def _autocorrelation_time(self, stages: int) -> float:
        """Of the slowest coordinate. It is a chain's whole length if the chains never meet."""
        length = self._length(stages - 1)
        means, squares = np.sum([stage.sums for stage in self._stages[:stages]], axis=0) / length
        variances = squares.mean(axis=0) - np.square(means.mean(axis=0))
        return float(length * (means.var(axis=0) / variances).max())

    def doubt(self, stages: int) -> float:
        """What is left of starts that were an sd out, what divergences may hide, and rounding."""
        time, length = self._autocorrelation_time(stages), self._length(stages - 1)
        memory = time / length * np.exp(-sum(WARM_UP) / time)
        divergences = sum(stage.divergences for stage in self._stages[:stages])
        return float(memory + FAR * divergences / (length * self._chains) + self._rounding)

    def smooth_quantiles(self, name: str, stages: int) -> Sequence[Estimate]:
        return ()

    def log_evidence(self, stages: int) -> Estimate:
        drawn = RUNS * self.size(stages - 1)
        most = min(self._budget / MORE_WORK + self.work(stages - 1), self._budget) / self._cost
        more = map(self._stage, takewhile(self.affordable, count()))
        visits = ((stage.positions, stage.log_densities) for stage in more)
        return log_evidence(self._kernel, visits, drawn, RUNS, self._kernel.steps + 1, most)

    def draw(
        self, stages: int, reader: Callable[[Draws], Array], n: int, rng: np.random.Generator
    ) -> Array:
        """At random from enough stages that they are nearly independent, if the budget allows."""
        wanted = n * self._autocorrelation_time(stages)
        while RUNS * self.size(stages - 1) < wanted and self.affordable(stages):
            stages += 1
        positions = np.concatenate([self._stage(i).positions for i in range(stages)])
        positions = positions.reshape(-1, positions.shape[2])
        picked = rng.choice(len(positions), n, replace=n > len(positions))
        pieces = np.array_split(picked, 1 + n * positions.shape[1] // BATCH)
        points = (self._kernel.point(positions[piece].astype(np.float32)) for piece in pieces)
        return np.hstack([reader(self._kernel.density.draws(at)) for at in points])


def _starts(proposal: Proposal, density: JointDensity, n: int, each: int = 8) -> Array:
    """The likelier half of some draws from the proposal, whose far tails could trap a chain."""
    rng, points, logs = np.random.default_rng(4), [], []
    for _ in range(0, 2 * n, 16 * each):
        levels = rng.random((16, proposal.shape[0]))
        batch = proposal(levels, each, rng)
        u = proposal.copula(levels)[1].repeat(each, axis=0)
        points.append(density.coordinates(u, batch.one_node()))
        logs.append(batch.log_weights)
    likeliest = np.argsort(-np.concatenate(logs))[:n]
    return np.asarray(np.vstack(points)[rng.permutation(likeliest)])
