"""Pairs of parameters: their posterior correlation, and a smoothed histogram to draw."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Variable
from gridbayes.inference.approximation import Approximation
from gridbayes.inference.fitted import Fitted

CLIPPED = 6  # widths; a heavy tail, whose variance may not exist, must not set a correlation
SMOOTH = 2**14  # points that draw a smooth map
DISTINCT = 2**10  # values of each parameter among them, or the tails break into stripes
AFFORDABLE = 3e7  # row evaluations that a picture may cost
BANDWIDTH = (
    0.8  # of the kernel's variance by Scott's rule, which blurs a lattice more than it needs
)
LEAST_BLUR = 0.3  # the kernel's variance at least, in squared bins


def correlations(fitted: Fitted, parameters: Sequence[str]) -> Iterator[tuple[float, str, str]]:
    """Of each pair that shares a block."""
    blocks: dict[Approximation, list[str]] = {}
    for name in parameters:
        if (approximation := fitted.approximation_of[name]).summaries[name].width:
            blocks.setdefault(approximation, []).append(name)
    for approximation, own in blocks.items():
        if len(own) < 2:
            continue
        p, *values = next(approximation.refinements(set(own))).flat(*map(Variable, own))
        summaries = (approximation.summaries[name] for name in own)
        scaled = [
            ((x.ravel() - s.estimates["q50"].value) / s.width).clip(-CLIPPED, CLIPPED)
            for x, s in zip(values, summaries, strict=True)
        ]
        covariance = np.cov(scaled, aweights=p.ravel(), ddof=0)
        sds = np.sqrt(np.diag(covariance))
        r = np.nan_to_num(covariance / np.outer(sds, sds))
        yield from ((float(r[i, j]), own[i], own[j]) for i, j in combinations(range(len(own)), 2))


def histogram(fitted: Fitted, pair: tuple[str, str], edges: Sequence[Array]) -> Array:
    """[bin of the first, bin of the second]: in proportion to the posterior probability."""
    approximation = fitted.approximation_of[pair[0]]
    for doublings, sample in enumerate(approximation.refinements(set(pair))):
        costly = approximation.work * 2**doublings >= AFFORDABLE
        p, x, y = (array.ravel() for array in sample.flat(*map(Variable, pair)))
        own = (len(np.unique(sample.values[name])) for name in pair if name not in fitted.discrete)
        if (p.size >= SMOOTH and min(own, default=DISTINCT) >= DISTINCT) or costly:
            break
    mass = np.histogram2d(x, y, bins=edges, weights=p)[0]
    if sample.exact:
        return mass
    effective = min(p.sum() ** 2 / np.square(p).sum(), float(np.prod(sample.p.shape[:2])))
    return _smoothed(mass, [name not in fitted.discrete for name in pair], effective)


def _smoothed(mass: Array, continuous: list[bool], points: float) -> Array:
    """Blurred by a small copy of the posterior's own ellipse, which keeps a ridge sharp."""
    index = np.indices(mass.shape).reshape(2, -1)
    spread = np.cov(index, aweights=mass.ravel(), ddof=0) * np.outer(continuous, continuous)
    least = np.diag(np.where(continuous, LEAST_BLUR, 1e-3))
    precision = np.linalg.inv(BANDWIDTH * spread / points ** (1 / 3) + least)
    size = 2 * np.array(mass.shape)
    offsets = np.stack(np.meshgrid(*(np.fft.fftfreq(n, 1 / n) for n in size), indexing="ij"))
    blur = np.fft.rfft2(np.exp(-np.einsum("ixy,ij,jxy->xy", offsets, precision, offsets) / 2))

    def blurred(values: Array) -> Array:
        whole = np.fft.irfft2(np.fft.rfft2(values, tuple(size)) * blur)
        return np.asarray(whole[: mass.shape[0], : mass.shape[1]])

    return np.asarray(blurred(mass) / blurred(np.ones_like(mass)))  # no dimming at a bound
