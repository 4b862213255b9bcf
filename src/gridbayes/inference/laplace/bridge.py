"""The log evidence from posterior draws, by bridge sampling with a standard normal.

The draws are whitened, and the posterior is averaged with its mirror image, which keeps its total
and removes its skew. With l the log of that density over the normal's, the optimal bridge solves
mean(σ(c − l)) over the posterior's draws = odds × mean(σ(l − c)) over the normal's, for a logistic
function σ. Both are bounded, so their errors can be trusted where importance weights' cannot.

Arrays of l are [replicate, draw]. Work is in gradients.
"""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.laplace.hamiltonian import Kernel
from gridbayes.inference.laplace.readers import MARGIN
from gridbayes.inference.laplace.sample import BATCH
from gridbayes.inference.sample import MOMENT_TARGET, WIDE_TOLERANCE, Estimate, replicate_error
from gridbayes.numerics.special import expit
from gridbayes.numerics.threads import in_order

TARGET = MOMENT_TARGET * WIDE_TOLERANCE
FIRST_SIZE, GROWTH = 256, 0.4  # normal draws in each replicate, and the share that is then added
FIRST_STAGES = 3  # of the posterior's draws
CORRELATED = 2  # draws of a chain that are worth one independent draw, roughly
PAIR = 1.2  # the work of a normal draw's two densities
ITERATIONS = 30  # at most


def log_evidence(
    kernel: Kernel,
    stages: Iterator[tuple[Array, Array]],
    drawn: int,
    replicates: int,
    draw_cost: float,
    budget: float,
) -> Estimate:
    """`stages` gives positions and log densities [transition, chain, ...], some already `drawn`.

    Whichever sample gains more for its work grows, until the target is met or is out of reach.
    """

    def of_posterior(positions: Array, log_densities: Array) -> Array:
        by_chain = positions.swapaxes(0, 1).reshape(replicates, -1, positions.shape[2])
        pairs = list(zip(by_chain, log_densities.T.reshape(replicates, -1), strict=True))
        return np.array(list(in_order(lambda pair: _log_ratios(kernel, *pair), pairs, True)))

    def of_normal(n: int, turn: int) -> Array:
        def run(replicate: int) -> Array:
            rng = np.random.default_rng([6, turn, replicate])
            return _log_ratios(kernel, rng.standard_normal((n, len(kernel.root)), np.float32))

        return np.array(list(in_order(run, range(replicates), True)))

    posterior = np.hstack([of_posterior(*stage) for stage in islice(stages, FIRST_STAGES)])
    normal = of_normal(FIRST_SIZE, 0)
    for turn in count(1):
        value, errors = _bridged(posterior, normal)
        works = np.array([posterior.size * draw_cost, normal.size * PAIR])
        least = np.square(errors @ np.sqrt(works) / TARGET)  # at the best allocation
        if np.hypot(*errors) <= MARGIN * TARGET or not max(least, works.sum()) <= budget:
            break
        works[0] = works[0] if posterior.size >= drawn else posterior.size * PAIR / 2
        if np.argmax(np.square(errors) / works) == 0 and (stage := next(stages, None)):
            posterior = np.hstack([posterior, of_posterior(*stage)])
        else:
            normal = np.hstack([normal, of_normal(int(GROWTH * normal.shape[1]), turn)])
    log_volume = np.linalg.slogdet(kernel.root.astype(float))[1]
    log_volume += len(kernel.root) * np.log(2 * np.pi) / 2
    return Estimate(float(value + log_volume), float(np.hypot(*errors)))


def _log_ratios(kernel: Kernel, positions: Array, known: Array | None = None) -> Array:
    """l, but for the normal's constant. The log densities at the positions may be `known`."""

    def log_density(x: Array) -> Array:
        pieces = np.array_split(x, 1 + x.size // BATCH)
        return np.concatenate([kernel.density(kernel.point(piece)) for piece in pieces])

    positions = positions.astype(np.float32, copy=False)
    both = np.logaddexp(log_density(positions) if known is None else known, log_density(-positions))
    return np.asarray(both - np.log(2) + np.vecdot(positions, positions) / 2)


def _bridged(posterior: Array, normal: Array) -> tuple[float, Array]:
    """The log of the ratio of the densities' totals, and the error that each sample gives it."""
    value, log_odds = float(np.median(posterior)), np.log(CORRELATED * normal.size / posterior.size)
    for _ in range(ITERATIONS):
        c = value + log_odds
        means = np.array([expit(c - posterior).mean(axis=1), expit(normal - c).mean(axis=1)])
        first, second = means.mean(axis=1)
        value += (change := np.log(second / first) + log_odds)
        if not abs(change) > TARGET / 100:
            break
    return value, replicate_error(means, axis=1) / means.mean(axis=1) + abs(change)
