"""Independent draws from a block's posterior, by rejection sampling from the mixture proposal.

The importance sample shows how high the envelope must be.
"""

from dataclasses import replace
from math import prod

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.importance.sampling import ImportanceSample
from gridbayes.numerics.batched import log_sum
from gridbayes.numerics.resampling import inverse_cdf

SPREADS = (1.05, 1.2, 1.5, 2.0)  # a lattice wants a wide proposal, but rejection a close one
CLIPPED = 1e-4  # the share of the probability that may lie above the envelope
SPARE = 1.05  # times the expected tries, so that one batch nearly always suffices
BATCH = 2**18  # weights at a time
TEST_POINTS = 2**16  # about, from which the envelope is set


def draw(sample: ImportanceSample, n: int, rng: np.random.Generator) -> dict[str, Array]:
    """Continuous parameters by rejection from the components, then discrete ones given those."""
    density, shares = sample.cheapest, sample.proposal.sizes / sample.proposal.sizes.sum()
    components, ceiling = _envelope(sample, shares)
    rate = np.exp(sample.log_evidence.value - ceiling)
    batches, needed = [], n
    while needed > 0:
        size = int(min(needed / rate * SPARE + 50, max(BATCH // prod(density.shape), 256)))
        normals = (rng.standard_normal((len(sample.u), k)) for k in rng.multinomial(size, shares))
        u = np.hstack([c.place(z)[0] for c, z in zip(components, normals, strict=True)])
        joint = density.joint(u.T).reshape(size, -1)
        height = log_sum(joint, axis=1)
        ratio = height - _log_mixture(components, shares, u)
        kept = rng.permutation(np.flatnonzero(np.log(rng.random(size)) < ratio - ceiling))[:needed]
        running = np.cumsum(np.exp(joint[kept] - height[kept, None]), axis=1)
        picks = (running[:, :-1] < rng.random((len(kept), 1))).sum(axis=1)
        index = (
            np.arange(len(kept)),
            *(np.unravel_index(picks, density.shape) if density.axes else ()),
        )
        if len(kept):
            values = density.values(u.T[kept]).items()
            batches.append(
                {k: np.broadcast_to(x, (len(kept), *density.shape))[index] for k, x in values}
            )
        needed -= len(kept)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _envelope(sample: ImportanceSample, shares: Array) -> tuple[list[Component], float]:
    """The components at the spread that wastes the fewest draws, and the log ratio to accept by."""
    stride = 1 + 2 * (sample.points // (2 * TEST_POINTS))  # odd, so that it thins a lattice evenly
    u = sample.u.reshape(len(sample.u), -1)[:, ::stride]
    p = sample.weighted.p.reshape(sample.points, -1)[::stride].sum(axis=1)
    height = log_sum(sample.log_joint.reshape(sample.points, -1)[::stride], axis=1)
    options = []
    for spread in SPREADS:
        components = [replace(component, spread=spread) for component in sample.proposal.components]
        ratio = height - _log_mixture(components, shares, u)
        order = np.argsort(-ratio)
        highest = order[inverse_cdf(p[order], np.array(CLIPPED))]
        options.append((components, float(ratio[highest])))
    return min(options, key=lambda option: option[1])


def _log_mixture(components: list[Component], shares: Array, u: Array) -> Array:
    return log_sum(np.log(shares)[:, None] + [c.log_density(u) for c in components], axis=0)
