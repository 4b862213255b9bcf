"""Joint samples of many inner parameters, where no few directions carry what is asked of them.

Each value of θ gets a whole lattice of draws, and those interleave to make a larger one, as in
`product.nested_scores`. Coordinates are folded by the tent transform, so the draws come in
antithetic pairs. Normal scores are looked up in a table, which is ten times quicker.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import count

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.integral import Sampler, batches
from gridbayes.inference.product import scattered
from gridbayes.inference.streamed import Piece, Stage
from gridbayes.numerics.lattice import REPLICATES, WIDE_GENERATOR
from gridbayes.numerics.special import ndtri

TABLE, COARSE = 2**16, 3  # scores; and the size past which their steps are too wide to be fixed
FEWEST_DRAWS, ENOUGH = 8, 128  # with fewer values of θ than that, their error would lead
MAX_DRAWS = 2**12  # for each value of θ, past which a larger lattice gains little
MAX_WORK, MAX_POINTS = 2e9, 2**23  # row evaluations, which take some seconds; and points

Outer = Callable[[int], tuple[Array, Point]]  # so many values of θ, and their weights


def stages(sampler: Sampler, outer: Outer, wanted: Sequence[str], first: int) -> Iterator[Stage]:
    """From `first` points in each replicate. The values of θ and their draws double in turn."""
    work = 0.0
    for level in count():
        n = first << level
        weights, point = outer(
            size := max(1 << n.bit_length() // 2, min(n // FEWEST_DRAWS, ENOUGH))
        )
        draws = min(n // size << max((size // weights.shape[1]).bit_length() - 1, 0), MAX_DRAWS)
        copies = max(round(n / draws / weights.shape[1]), 1)  # where θ has few values
        weights = np.repeat(weights, copies, axis=1) / copies
        point = {name: np.repeat(x, copies) for name, x in point.items()}
        work += weights.size * (sampler.cost + draws * sampler.draw_cost)
        if level and (work > MAX_WORK or 2 * REPLICATES * n > MAX_POINTS):
            return
        pieces = list(_pieces(sampler, point, weights.shape[1], draws, level))
        yield Stage(np.repeat(weights / draws, draws, axis=1), [*wanted, *point], pieces)


def _pieces(sampler: Sampler, point: Point, size: int, draws: int, seed: int) -> Iterator[Piece]:
    rng, d = np.random.default_rng(seed), sampler.dimensions
    # Past the generator's length the lattice starts again, with its points in another order.
    orders = np.array([rng.permutation(draws) for _ in range(0, d, len(WIDE_GENERATOR))])
    generator, n = (
        np.resize(np.array(WIDE_GENERATOR, np.int64), (d, 1)),
        1 << (size - 1).bit_length(),
    )
    steps = generator * orders[np.arange(d) // len(WIDE_GENERATOR)]
    lattice = (steps % draws * (TABLE // draws)).astype(np.intp)
    offsets = generator * scattered(size, n) % (n * draws) * TABLE // (n * draws)

    def draw(some: Point, shifts: Array) -> Mapping[str, Array]:
        index = lattice[:, None] + shifts[..., None]
        index &= TABLE - 1
        values = sampler(some, _scores(np.random.default_rng(shifts[:, 0])).take(index))
        flat = {name: x.ravel() for name, x in values.items()}
        return flat | {name: np.repeat(x, draws) for name, x in some.items()}

    for replicate in range(REPLICATES):
        own = {name: x.reshape(REPLICATES, -1)[replicate] for name, x in point.items()}
        shifts = (offsets + rng.integers(TABLE, size=(d, 1))).astype(np.intp)
        for some, part in batches(own, size, sampler.cost // 8 + d * draws):
            points = slice(part.start * draws, part.stop * draws)
            yield Piece(replicate, points, partial(draw, some, shifts[:, part]))


def _scores(rng: np.random.Generator) -> Array:
    """One for each cell of the folded unit interval: at its middle or, far out, anywhere in it."""
    middles, far = _middles()
    scores = middles.copy()
    scores[far] = ndtri(abs(2 * (far + rng.random(len(far))) / TABLE - 1))
    return scores


@cache
def _middles() -> tuple[Array, Array]:
    scores = ndtri(abs(2 * (np.arange(TABLE) + 0.5) / TABLE - 1))
    return scores, np.flatnonzero(abs(scores) > COARSE)
