"""A weighted sample from a proposal, in stages that each double every replicate's lattice.

A stage's draws are kept while they are small enough, and otherwise made again from their seeds.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.derivative import Jumps
from gridbayes.inference.laplace.predictors import Draws, RowFunction
from gridbayes.inference.laplace.proposal import Proposal, Weighted
from gridbayes.inference.laplace.readers import Batch, ControlVariate, Result
from gridbayes.inference.laplace.stein import Control
from gridbayes.inference.latent import Gaussian
from gridbayes.inference.marginal import Marginal
from gridbayes.inference.sample import Estimate, replicate_error
from gridbayes.inference.summary import LEVELS
from gridbayes.numerics.lattice import GENERATORS, WIDE_GENERATOR, wide_lattice
from gridbayes.numerics.pareto import pareto_k
from gridbayes.numerics.threads import in_order

RUNS = 8  # replicates: the worst of many parameters' errors needs more than a small block's four
FIRST_SIZES, MAX_SIZE = (256, 1024), 2**18  # draws in each replicate
FIRST_WORK = 1.3e7  # row evaluations; in a smaller first stage Python's overhead would lead
FEWEST_SCALES = 32  # values of φ in each replicate
MAX_DRAWS = 64  # for each value of φ
MAX_WORK = 1.8e9  # row evaluations; some ten seconds on two cores
USUAL_SIZE, LARGEST = 80, 3  # a model with more parameters gets more work, up to so many times
OVERTIME = 4  # times the work, for a fit that would otherwise be refused just short of its target
MAX_KEPT = 2**23  # coordinates
BATCH = 2**17  # coordinates drawn at once
PILOT_PAIRS = 8, 256
WORST_K = 0.7
WALLED = 1e-4  # the share of draws that may be impossible before Stein's identity fails
CLIPPED = 1e-3  # the share of the probability that may lie above the envelope of `draw`


def budget(proposal: Proposal) -> float:
    return MAX_WORK * float(np.clip(proposal.dimensions / USUAL_SIZE, 1, LARGEST))


class WeightedBatch:
    """Its control variates are linear predictors, which the stand-in makes Normal given φ."""

    def __init__(self, proposal: Proposal, batch: Weighted, log_unit: float) -> None:
        self._proposal, self._batch, self.draws = proposal, batch, batch.one_node()
        self.weights = np.exp(batch.log_weights - log_unit).reshape(len(batch.scores), -1)
        self._newton: tuple[Gaussian, Draws] | None = None

    def values(self, function: RowFunction) -> tuple[Array, Array]:
        x, weights = function(self._batch.draws), self.weights.reshape(-1, 1)
        return x, weights * self._batch.shares[..., function.labels] if len(x) > 1 else weights

    def control_variate(self, function: RowFunction) -> ControlVariate | None:
        if not function.latent:
            return None
        linear = function.linearised(self.draws)
        return ControlVariate(partial(WeightedBatch._control, linear=linear), linear is function)

    def _stepped(self) -> tuple[Gaussian, Draws]:
        """Raises Jumps unless the density is continuous in x."""
        gaussian, stepped = self._proposal.stepped(self._batch, self.draws)
        slopes = stepped.dense.sum(axis=1) + stepped.effects.sum(axis=(0, 1, 3))
        lost = ~np.isfinite(self._batch.log_weights + slopes).reshape(self.weights.shape)
        if self.weights.sum(axis=1) @ lost.mean(axis=1) > WALLED * self.weights.sum():
            raise Jumps
        return gaussian, stepped

    def _control(self, linear: RowFunction) -> Control:
        gaussian, moved = self._newton = self._newton or self._stepped()
        loadings = gaussian.loadings(linear.designs[0].at(self._batch.point), linear.labels)
        shape, nodes, shares = (*self.weights.shape, linear.rows), None, self._batch.shares
        if shares.ndim and linear.labels is not None:
            nodes = linear(self._batch.draws).reshape(-1, *shape)
            shares = shares[..., linear.labels].reshape(-1, *shape)
        values, stepped = (linear(draws).reshape(shape) for draws in (self.draws, moved))
        return Control(values, stepped, loadings.mean[:, None], loadings.sd[:, None], nodes, shares)


class StagedSample:
    replicates = RUNS

    def __init__(self, proposal: Proposal) -> None:
        self.proposal, (of_scales, of_draw) = proposal, proposal.costs
        ratio = 2 ** np.round(np.log2(of_scales / of_draw))
        self.draws = int(np.clip(ratio, 2, MAX_DRAWS)) if proposal.stand_in else 1
        self.draws = self.draws if proposal.shape[0] else 2
        self.cost = of_draw + of_scales / self.draws * bool(proposal.shape[0])
        self._budget, self._log_unit = budget(proposal), 0.0
        source = "Laplace approximation" if proposal.stand_in else "Gaussian copula"
        self.method = f"importance sampling from a {source}"
        self._numbers = sum(proposal.shape[:2]) + proposal.shape[2] * proposal.shape[3] * (
            1 + proposal.nodes // 2
        )
        self._kept: list[list[tuple[int, Weighted]]] = []
        self._log_weights: list[Array] = []  # of each stage, [replicate, draw]
        self._scales: list[dict[str, Array]] = []  # likewise, [replicate, φ]

    @property
    def kept(self) -> int:
        return len(self._kept)

    def size(self, stage: int) -> int:
        first = 2 ** int(np.log2(np.clip(FIRST_WORK / RUNS / self.cost, *FIRST_SIZES)))
        return int(max(first, FEWEST_SCALES * self.draws) << stage)

    def work(self, stage: int) -> float:
        return RUNS * self.size(stage) * self.cost

    def affordable(self, stage: int) -> bool:
        return stage < 1 or (self.work(stage) <= self._budget and self.size(stage) <= MAX_SIZE)

    def hopeless(self, stages: int, over_target: float) -> bool:
        """At best an error falls as fast as the sample grows, as when one far draw is to blame."""
        leeway = 4 ** max(3 - stages, 0)  # the first errors are rough
        return bool(self.work(stages - 1) * np.fmin(over_target, 1e3) > leeway * self._budget)

    def extend(self, stages: int, over_target: float, least: float) -> bool:
        """Raise the budget, if an error that falls as the root of the draws would then do.

        What one far draw has added to the `least` error so far falls as fast as they grow.
        """
        longer = OVERTIME * budget(self.proposal)
        if is_near := self.work(stages - 1) * over_target * least < longer:
            self._budget = longer
        return is_near

    def read(self, stage: int, reader: Callable[[Batch], Result]) -> Iterator[tuple[int, Result]]:
        def run(
            task: tuple[int, Weighted | Callable[[], Weighted]],
        ) -> tuple[int, Weighted, Result]:
            replicate, batch = task
            batch = batch if isinstance(batch, Weighted) else batch()
            result = reader(WeightedBatch(self.proposal, batch, self._log_unit))
            return replicate, batch._replace(gaussian=None), result

        n = self.size(stage) // self.draws
        index = np.arange(1, n, 2) if stage else np.arange(n)
        tasks: Sequence[tuple[int, Weighted | Callable[[], Weighted]]] = (
            self._kept[stage]
            if stage < self.kept
            else [(r, batch) for r in range(RUNS) for batch in self.batches(n, index, [2, r])]
        )
        keep = stage == self.kept and RUNS * self.size(stage) * self._numbers <= MAX_KEPT
        kept, logs, points = [], [], []
        for start in range(0, len(tasks), 16):  # few at a time, so that they need not all be held
            for replicate, batch, result in in_order(run, tasks[start : start + 16], parallel=True):
                kept += [(replicate, batch)] * keep
                logs.append(batch.log_weights)
                points.append(batch.point)
                yield replicate, result
        self._kept += [kept] * keep
        if stage == len(self._log_weights):
            self._log_weights.append(np.concatenate(logs).reshape(RUNS, -1))
            joined = {name: np.concatenate([p[name] for p in points]) for name in points[0]}
            self._scales.append({name: x.reshape(RUNS, -1) for name, x in joined.items()})

    def pilot(self) -> Batch:
        """With as many values of φ as its draws can have. It sets the unit of the weights."""
        pairs = 2 ** int(np.log2(np.clip(4 * BATCH // self._numbers, *PILOT_PAIRS)))
        batch = self._batch(pairs, np.arange(pairs), [3], 2)
        self._log_unit = float(batch.log_weights.max())
        return WeightedBatch(self.proposal, batch, self._log_unit)

    def batches(self, n: int, index: Array, seed: list[int]) -> list[Callable[[], Weighted]]:
        """Some points of a lattice of n values of φ, in pieces of a size that suits the cache."""
        pieces = np.array_split(
            index, min(len(index), 1 + len(index) * self.draws * self._numbers // BATCH)
        )
        return [partial(self._batch, n, piece, seed, self.draws) for piece in pieces]

    def _batch(self, n: int, index: Array, seed: list[int], draws: int) -> Weighted:
        rng = np.random.default_rng([*seed, n, index[0]])
        if not (d := self.proposal.shape[0]):
            return self.proposal(np.empty((1, 0)), len(index) * draws, rng)
        return self.proposal(
            _levels(index, n, d, seed), draws if self.proposal.stand_in else 1, rng
        )

    def weights(self, stages: int) -> tuple[Array, float]:
        """[replicate, draw], and the log of their unit."""
        logs = np.concatenate(self._log_weights[:stages], axis=1)
        return np.exp(logs - logs.max()), float(logs.max())

    def smooth_quantiles(self, name: str, stages: int) -> Sequence[Estimate]:
        """φ has few values and no control variate, so its quantiles gain much from a kernel."""
        if name not in (ranges := self.proposal.rest.block.ranges):
            return ()
        x = np.hstack([stage[name] for stage in self._scales[:stages]])
        p = self.weights(stages)[0].reshape(*x.shape, -1).sum(axis=2)
        x = np.where(p > 0, x, x.flat[p.argmax()])
        marginal = Marginal(p / p.sum(axis=1, keepdims=True), x, ranges[name])
        return marginal.quantiles(list(LEVELS.values()))

    def log_evidence(self, stages: int) -> Estimate:
        weights, log_unit = self.weights(stages)
        means = weights.mean(axis=1)
        return Estimate(
            float(np.log(means.mean()) + log_unit), float(replicate_error(means) / means.mean())
        )

    def doubt(self, stages: int) -> float:
        """Large weights, and rounding."""
        weights = self.weights(stages)[0].ravel()
        largest = float(np.nan_to_num(weights.max() / weights.sum(), nan=np.inf))
        heavy = largest < np.inf and pareto_k(weights) >= WORST_K
        return largest * (10 if heavy else 1) + self.proposal.rounding

    def draw(
        self, stages: int, reader: Callable[[Draws], Array], n: int, rng: np.random.Generator
    ) -> Array:
        """By rejection from the proposal."""
        (weights, log_unit), proposal, pieces = self.weights(stages), self.proposal, []
        descending = np.sort(weights, axis=None)[::-1]
        above = np.cumsum(descending) - descending * np.arange(1, descending.size + 1)
        ceiling = descending[np.searchsorted(above, CLIPPED * descending.sum()) - 1]
        size = max(16, BATCH // (proposal.dimensions * proposal.nodes))
        while n > 0:
            batch = proposal(rng.random((min(size, 4 * n + 16), proposal.shape[0])), 1, rng)
            chances = np.exp(batch.log_weights - log_unit) / ceiling
            accepted = np.flatnonzero(rng.random(len(chances)) < chances)[:n]
            pieces.append(reader(batch.one_node())[:, accepted])
            n -= len(accepted)
        return np.hstack(pieces)


def _levels(index: Array, n: int, d: int, seed: list[int]) -> Array:
    """[point, d]. In a few dimensions the weights fade at the cube's faces, and need no folding."""
    rng = np.random.default_rng(seed)
    if d not in GENERATORS:
        return wide_lattice(index, n, d, seed, rng.permutation(WIDE_GENERATOR[:d]).tolist()).T
    return np.asarray((np.outer(index, rng.permutation(GENERATORS[d])) % n / n + rng.random(d)) % 1)
