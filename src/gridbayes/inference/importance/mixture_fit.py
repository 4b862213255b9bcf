"""Fitting a mixture proposal to a weighted sample, by expectation-maximisation for Student t's.

The target is the posterior tilted towards its tails, since those weigh more in a mean and an sd.
The mixture grows by splitting its heaviest components.
Points are `u[dimension, point]`, and the mixture is held as arrays over its components.
"""

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.importance.proposal import SHARE_POWER, Component, whitened
from gridbayes.inference.importance.sampling import ImportanceSample
from gridbayes.numerics.newton import inverse
from gridbayes.numerics.resampling import thin

ROUNDS = 8  # the first half split components, and the rest let them settle
SPLIT = 0.7  # sds to either side, for a component's halves
CLIPPED = 10  # of the largest weights, for each dimension: they say where to go, but not the shape
POINTS, POINTS_EACH = 2000, 80  # that the fit uses, and more for each component
NU = 30  # degrees of freedom in the fit: nearly Gaussian, so that components divide the space
TAIL_WEIGHT = 0.2  # when sampling, to cover what the fitted sample missed
SPREAD = 1.5  # many components overlap, and so need less than one alone


def tilted(sample: ImportanceSample, powers: dict[str, int]) -> Array:
    """Each point's part in the estimates: its weight, and more if it lies far out."""
    weight = sample.weighted.p.reshape(sample.points, -1).sum(axis=1)
    weight /= weight.sum()
    parts = []
    for name, power in powers.items():
        x = sample.weighted.values[name].reshape(sample.points, -1)[:, 0]
        part = weight * np.where(weight > 0, abs(x - x[weight.argmax()]), 0) ** power
        parts.append(part / part.sum() if 0 < part.sum() < np.inf else weight)
    return np.asarray((weight + np.mean(parts, axis=0)) / 2)


def thinned(u: Array, weight: Array, n: int) -> tuple[Array, Array]:
    """About n points with weights, that stand for all."""
    enough = CLIPPED * len(u)
    weight = np.minimum(weight, np.partition(weight, -enough)[-enough] or weight[weight > 0].min())
    weight /= weight.sum()
    kept = thin(np.minimum(weight * n, 1))
    weight = np.maximum(weight[kept], 1 / n)
    return u[:, kept], weight / weight.sum()


def fit_mixture(u: Array, weight: Array, start: list[Component], count: int) -> list[Component]:
    """The components, moved to fit, and split until there are about `count`."""
    x, p = thinned(u, weight, n := POINTS + POINTS_EACH * max(count, len(start)))
    centres, bases = np.array([c.centre for c in start]), np.array([c.basis for c in start])
    masses = np.full(len(start), 1 / len(start))
    for turn in range(ROUNDS):
        z = whitened(centres, inverse(bases), x).clip(-1e6, 1e6).astype("f4")
        squared = np.einsum("kij,kij->kj", z, z) + NU
        peaks = np.log(masses) - np.linalg.slogdet(bases)[1]
        logs = peaks.astype("f4")[:, None] - (NU + len(x)) / 2 * np.log(squared)
        claims = np.exp(np.maximum(logs - logs.max(axis=0), -30))
        claims *= p.astype("f4") / claims.sum(axis=0)
        masses = claims.sum(axis=1, dtype=float)
        alive = masses > min(len(u) / n, masses.max() / 2)
        shifts, factors = _weighted_fit(z[alive], (claims / squared)[alive])
        centres, bases, masses = centres[alive], bases[alive], masses[alive]
        centres, bases = centres + (bases @ shifts)[..., 0], bases @ factors
        if turn < ROUNDS // 2 and len(masses) < count:
            centres, bases, masses = _split(centres, bases, masses, count, turn)
    shape = (TAIL_WEIGHT,) * len(start[0].tail_weights), SPREAD
    fitted = zip(centres, bases, masses**SHARE_POWER, strict=True)
    return [Component(*fields, *shape) for fields in fitted]


def _weighted_fit(z: Array, weight: Array) -> tuple[Array, Array]:
    """Means and Cholesky factors from z[component, dimension, point], each in its own sds."""
    d, weight = z.shape[1], weight / weight.sum(axis=1, keepdims=True)
    means = z @ weight[..., None]
    z = z - means
    covariances = (1 + 2 / (NU + d)) * ((z * weight[:, None]) @ z.mT)
    return means, np.linalg.cholesky(covariances * (1 + 1e-4 * np.eye(d)) + 1e-6 * np.eye(d))


def _split(centres: Array, bases: Array, masses: Array, count: int, seed: int) -> tuple[Array, ...]:
    """With the heavier half of the components each cut in two, in a random direction."""
    heavy = np.argsort(-masses)[: min(count - len(masses), (len(masses) + 1) // 2)]
    directions = np.random.default_rng(seed).standard_normal((len(heavy), centres.shape[1], 1))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    shifts = SPLIT * (bases[heavy] @ directions)[..., 0]
    both = np.concatenate([np.arange(len(masses)), heavy])
    centres, masses = centres[both], masses[both] / np.bincount(both)[both]
    centres[heavy] -= shifts
    centres[-len(heavy) :] += shifts
    return centres, bases[both], masses
