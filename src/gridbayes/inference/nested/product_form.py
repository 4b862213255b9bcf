"""The largest, or the sum, of many quantities that each rest on one label's effects.

Given θ and what the labels share, the quantities are independent. The distribution function of the
largest is then the product of theirs, and the cumulants of the sum are the sums of theirs. Each
gets a few weighted nodes, and those rules count every combination of them, where a plain sample has
one combination for each draw. It is a product-form estimator.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.program import Program
from gridbayes.formula.tree import Operation, Value, names
from gridbayes.inference.approximation import REDUCED, Reduction
from gridbayes.inference.latent import Point
from gridbayes.inference.nested.integral import Draws, batches
from gridbayes.inference.product import nested_scores
from gridbayes.inference.sample import WeightedSample
from gridbayes.numerics.lattice import GOLDEN, MAX_DIMENSIONS, REPLICATES
from gridbayes.numerics.special import ndtr
from gridbayes.numerics.threads import in_order

NODES = 16  # for each of a label's coordinates, at each of `DRAWS` draws of what is shared
DRAWS, PICKS = 16, 32  # and the picks of the result at each of those
ALONE = 4  # times as many nodes and picks, where nothing but θ is shared
PILOT, FIRST_SIZE = 32, 256  # values of θ in each replicate, or `ALONE` times that if θ is wide
MOST_SHARED = 2  # coordinates beside θ, which a lattice of `DRAWS` points can cover
DROPPED = 5e-5  # the chance, in the pilot, that the largest is among those that are then left out
TIE = 1e-11  # of a value: far above its rounding, and far below any target
MAX_COUNT = 1024  # of a sum of whole numbers, which is found exactly
LAST_TERM = 2e-3  # in sds: the most, on average, for a series to be cut off there
MAX_WORK, MAX_POINTS = 2**27, 2**23  # nodes and picks in one sample; some seconds

Outer = Callable[[int], tuple[Array, Point]]  # so many values of θ, and their weights


def reductions(
    sampler_of: Callable[[Set[str]], Draws],
    outer: Outer,
    op: Operation,
    operands: Sequence[Value],
    beside: Set[str],
) -> Iterator[Reduction] | None:
    """As `Marginalising.reductions`. A pilot shows whether it serves, and which operands matter."""
    product = _Product(sampler_of, op, operands, beside)
    # Only Normal effects share more than θ. Their sum varies in one direction, and if they share
    # many then those make most of the noise. A plain sample does better in both cases.
    if not product.apart or len(product.shared) > (0 if op is np.add else MOST_SHARED):
        return None
    _, mean, means, chances = product.read(outer, PILOT, 1)
    if not np.isfinite(mean).all() or (op is np.add and not chances.mean() < LAST_TERM):
        return None
    kept = np.arange(len(operands))
    if op is np.maximum:
        order, leading = (
            np.argsort(chances := chances.mean(axis=0)),
            np.argsort(-means.mean(axis=0)),
        )
        kept = np.union1d(order[np.cumsum(chances[order]) > DROPPED], leading[: MAX_DIMENSIONS + 1])
        product = _Product(sampler_of, op, [operands[i] for i in kept.tolist()], beside)

    def refinements() -> Iterator[Reduction]:
        size = FIRST_SIZE * (ALONE if len(outer(1)[1]) > 3 else 1)
        while True:
            found = product.read(outer, size, DRAWS)
            means, chances = (np.full((REPLICATES, len(operands)), x) for x in (np.nan, 0.0))
            means[:, kept], chances[:, kept] = found.means, found.chances
            yield found._replace(means=means, chances=chances)
            size, points = 2 * size, 2 * found.sample.p.size
            if points > MAX_POINTS or points * len(kept) > MAX_WORK:
                return

    return refinements()


class _Product:
    def __init__(
        self,
        sampler_of: Callable[[Set[str]], Draws],
        op: Operation,
        operands: Sequence[Value],
        beside: Set[str],
    ) -> None:
        self._sampler = sampler = sampler_of(names(*operands) | beside)
        self._reduce = _total if op is np.add else _largest
        self._operands, self._beside = operands, beside
        own = sampler.coordinates
        labels = [{own[name] for name in used if name in own} for used in map(names, operands)]
        self._own = {i: label for i, mine in enumerate(labels) for label in mine}
        distinct = sum(map(len, labels)) == len({*self._own.values()}) > MAX_DIMENSIONS
        self.apart = distinct and beside.isdisjoint(own)
        taken = [k for coordinates in self._own.values() for k in coordinates]
        self.shared = np.setdiff1d(np.arange(sampler.dimensions), taken)
        self._each = len(taken) // max(len(self._own), 1) or 1

    def read(self, outer: Outer, size: int, draws: int) -> Reduction:
        (weights, point), sampler = outer(size), self._sampler
        draws, more = (draws, 1) if len(self.shared) else (1, ALONE)
        points, nodes = weights.shape[1], NODES * more << self._each - 1
        draws <<= max((size // points).bit_length() - 1, 0)  # where θ has few values
        p, shared = np.repeat(weights, draws, axis=1), np.empty((0, weights.size, draws))
        if d := len(self.shared):
            shared, spread = nested_scores(points, draws, d, seed=2)
            shared, p = shared.reshape(d, -1, draws), p * spread.reshape(p.shape)
        p /= p.sum(axis=1, keepdims=True)
        own, shares = nested_scores(p.shape[1], nodes, self._each, seed=3)
        own, shares = own.reshape(self._each, -1, nodes), shares.reshape(-1, nodes)
        order = np.argsort(own[0], axis=1)
        own, shares = np.take_along_axis(own, order[None], 2), np.take_along_axis(shares, order, 1)
        shares /= shares.sum(axis=1, keepdims=True)
        shuffled = np.random.default_rng(0).permutation(len(shares))
        picks, spread = nested_scores(p.shape[1], PICKS * more, 1, seed=4)
        picks, programs = picks.reshape(p.size, -1), list(map(Program, self._operands))

        def run(batch: tuple[Point, slice]) -> tuple[Array, ...]:
            some, part = batch
            rows = np.arange(part.start * draws, part.stop * draws)
            normal = np.empty((sampler.dimensions, len(rows), nodes))
            normal[self.shared] = shared[:, part].reshape(d, len(rows), 1)
            x, chances = np.full((2, len(rows), len(programs), nodes), 1 / nodes)
            for i, coordinates in self._own.items():  # each takes its nodes from another point
                mine = shuffled[(rows + i) % len(shuffled)]
                normal[coordinates], chances[:, i] = own[:, mine], shares[mine]
            values = sampler(some, normal.reshape(len(normal), -1, draws * nodes))
            values = {name: y.reshape(-1, nodes) for name, y in values.items()}
            values |= {name: np.repeat(y, draws)[:, None] for name, y in some.items()}
            for i, program in enumerate(programs):
                x[:, i] = program(values)
            beside = (values[name][:, 0] for name in self._beside)
            return *self._reduce(x, chances, picks[rows]), np.vecdot(x, chances), *beside

        cost = sampler.size + len(programs) * draws * nodes
        results = in_order(run, list(batches(point, weights.size, cost)), parallel=True)
        drawn, mean, wins, means, *beside = (
            np.concatenate(x).reshape(*p.shape, -1) for x in zip(*results, strict=True)
        )
        values: Mapping[str, Array] = dict(zip(self._beside, beside, strict=True))
        spread *= p[..., None]
        sample = WeightedSample(
            {**values, REDUCED: drawn}, spread / spread.sum(axis=(1, 2), keepdims=True)
        )
        mean, means, wins = (np.einsum("rn,rna->ra", p, y) for y in (mean, means, wins))
        return Reduction(sample, mean[:, 0], means, wins)


def _largest(x: Array, p: Array, z: Array) -> tuple[Array, Array, Array]:
    """Of independent x[point, operand, node]: its value at scores z, its mean, and who has it."""
    (n, operands, nodes), rows = x.shape, np.arange(len(x))[:, None]
    keys = x
    if (x[..., 1:] == x[..., :-1]).any():  # ties go by evenly spread lots, which shares them fairly
        lots = np.random.default_rng(z[0, :1].view(np.uint32)).random((n, operands, 1))
        keys = x + TIE * (abs(x) + np.ptp(x)) * ((lots + GOLDEN * np.arange(nodes)) % 1)
    if not (keys[..., 1:] >= keys[..., :-1]).all():
        order = np.argsort(keys, axis=2) + nodes * np.arange(n * operands).reshape(n, -1, 1)
        keys, x, p = keys.take(order), x.take(order), p.take(order)
    falls = 1 - p / np.cumsum(p, axis=2)  # of a distribution function, on the way down past a node
    order = np.argsort(keys.reshape(n, -1), axis=1)[:, ::-1] + operands * nodes * rows
    for kept in (operands * nodes // 4, None):  # the lower nodes seldom have any chance
        below = np.cumprod(falls.take(order[:, :kept]), axis=1)
        if below[:, -1].max() < 1e-7:
            break
    order, below[:, -1] = order[:, :kept], 0
    x, chances = x.take(order), -np.diff(below, axis=1, prepend=1)
    wins = np.bincount((order // nodes).ravel(), chances.ravel(), n * operands)
    picks = np.searchsorted((2 * rows - below).ravel(), 2 * rows - ndtr(z))
    return x.take(picks), np.vecdot(x, chances), wins.reshape(n, operands)


def _total(x: Array, p: Array, z: Array) -> tuple[Array, Array, Array]:
    """Likewise, by Cornish and Fisher's series. In place of who has it, the last term's size."""
    means, above = np.vecdot(x, p), x - x.min(axis=2, keepdims=True)
    if (above == above.round()).all() and above.max(axis=2).sum(axis=1).max() < MAX_COUNT:
        counts = _count(above.astype(np.intp), p, ndtr(z))
        return x.min(axis=2).sum(axis=1)[:, None] + counts, means.sum(axis=1), np.zeros((len(x), 1))
    sticks = ((np.diff(x, axis=2) == 0).mean(axis=2) > 0.5) & above.any(axis=2)
    steps, weighted, central = x - means[..., None], p, []
    for _ in range(5):
        central.append((weighted := weighted * steps).sum(axis=2))
    _, m2, m3, m4, m5 = central
    sd = np.sqrt(m2.sum(axis=1, keepdims=True))
    cumulants = enumerate([m3, m4 - 3 * m2**2, m5 - 10 * m2 * m3], 3)
    a, b, c = (np.nan_to_num(y.sum(axis=1, keepdims=True) / sd**k) for k, y in cumulants)

    def last(z: Array) -> Array:
        u = z * z
        both = a**3 * (12 * u * u - 53 * u + 17) / 324 - a * b * (u * u - 5 * u + 2) / 24
        return np.asarray(both + c * (u * u - 6 * u + 3) / 120)

    w = z + a * (z * z - 1) / 6 + b * z * (z * z - 3) / 24 - a * a * z * (2 * z * z - 5) / 36
    mean, size = means.sum(axis=1), abs(last(np.arange(3.0))).max(axis=1, keepdims=True)
    return mean[:, None] + sd * (w + last(z)), mean, size + sticks.any(axis=1)[:, None]


def _count(k: Array, p: Array, levels: Array) -> Array:
    """Quantiles of a sum of whole numbers k[point, operand, node], by convolution."""
    (n, operands, _), rows = k.shape, np.arange(len(k))[:, None]
    size, values = k.max(axis=2).sum(axis=1).max() + 1, k.max() + 1
    cells = k + values * np.arange(n * operands).reshape(n, -1, 1)
    chances = np.bincount(cells.ravel(), p.ravel(), n * operands * values).reshape(n, operands, -1)
    below = (
        np.fft.irfft(np.fft.rfft(chances, size).prod(axis=1), size) if size > 1 else 1 + 0 * rows
    )
    below = np.cumsum(below.clip(0), axis=1)
    picks = np.searchsorted((below + 2 * rows).ravel(), levels * below[:, -1:] + 2 * rows)
    return np.asarray(picks - size * rows)
