"""Choosing a surrogate for θ's marginal likelihood.

A surrogate is fitted and tested on points around the mode. With few labels that is not enough: a
scale and the mean beside it spread out together, and the funnel's mouth holds much of their
variances. So the integral is first tried along lines from the mode. Where a tail is heavy,
points are put there too, more widely than the posterior spreads there.
"""

from collections.abc import Iterator

import numpy as np

from gridbayes.inference.density import Density
from gridbayes.inference.importance.modes import distinct
from gridbayes.inference.importance.profiles import log_shifts
from gridbayes.inference.importance.proposal import SHARE_POWER, Component
from gridbayes.inference.nested.integral import Integral, MarginalBlock
from gridbayes.inference.surrogate import TOLERANCE, EmulatedBlock, Emulator, worth_emulating
from gridbayes.numerics.newton import climb

OFFSETS = np.array([2.0, 3.25, 4.75, 6.5, 9.0, 13.0, 20.0, 32.0])  # sds, at which a tail is tried
FAINT = 14.0  # a fall in log share that leaves under 10⁻⁴, though the others be 100 times wider
# A tail is heavy if it matters this many sds out, or where a parameter has moved so many times
# further than its coordinate. Otherwise the points around the mode cover it.
LONG, STRETCHED = 8.0, 2.0
STEPS = 3  # of Newton's method, which find roughly how the others lie and spread
WIDER = 2.0  # times that spread, since a surrogate falls away past its last points
FAR_SHARES = 0.02, 0.25  # of the mode's points: the least, and for a place with a whole variance


def emulator_for(marginal: MarginalBlock, integral: Integral) -> Emulator | None:
    modes = distinct(marginal.maxima) if marginal.maxima else []
    if len(modes) != 1 or not worth_emulating(marginal, integral.work):
        return None
    coarse = MarginalBlock.of(marginal.whole, integral.coarsest())
    far = _along_heavy_tails(Density(coarse, {}, {}), modes[0])
    return None if far is None else Emulator(marginal, modes[0], far)


def surrogates(emulator: Emulator, cost: int, loosest: float) -> Iterator[EmulatedBlock]:
    """Those that are within the tolerance; at last, the best that is within `loosest` times it."""
    loose = []
    for cheap in emulator.surrogates(cost, loosest):
        if cheap.error < TOLERANCE:
            yield cheap
        else:
            loose.append(cheap)
    yield from sorted(loose, key=lambda cheap: cheap.error)[:1]


def _along_heavy_tails(density: Density, mode: Component) -> list[Component] | None:
    """Places that may hold a share of a variance. None if those go on past the last offset."""
    (along, across), d = mode.split(), density.dimensions
    steps = np.stack([-along, along], axis=1)[:, :, None]
    u = mode.centre + OFFSETS[:, None] * steps  # [coordinate, side, offset, dimension]
    top, *heights = density(np.vstack([mode.centre, u.reshape(-1, d)]))
    shifts = log_shifts(density, mode, u.reshape(-1, d)).max(axis=1).reshape(u.shape[:3])
    matters = np.reshape(heights - top, shifts.shape) + 2 * shifts > -FAINT
    heavy = matters & ((OFFSETS > LONG) | (shifts > np.log1p(STRETCHED * OFFSETS)))
    i, side, k = np.nonzero(matters & heavy.any(axis=2, keepdims=True))
    if not len(i):
        return []
    if (matters & (shifts > np.log(OFFSETS)))[..., -1].any():
        return None
    found = climb(density, u[i, side, k], across[i], STEPS)
    lengths = np.gradient(OFFSETS)[k, None] / 2 * along[i]
    bases = np.concatenate([lengths[..., None], found.basis], axis=2)
    volumes = np.linalg.slogdet(bases)[1] - np.linalg.slogdet(mode.basis)[1]
    parts = found.height - top + volumes + 2 * log_shifts(density, mode, found.u).max(axis=1)
    far_shares = np.clip(FAR_SHARES[1] * np.exp(SHARE_POWER * parts), *FAR_SHARES)
    bases[..., 1:] *= WIDER
    return [Component(*each) for each in zip(found.u, bases, far_shares.tolist(), strict=True)]
