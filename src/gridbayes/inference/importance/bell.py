"""The quantiles of all of a sample's coordinates at once, where their marginals are bell-shaped.

This is the binned kernel estimate of `inference/marginal.py`, with the same choice of bandwidth.
A bell needs no scale of its own, and its quantiles are known roughly from the counts, so the curves
are smoothed only there, by one matrix product. What is smoothed is their difference from a Normal
of the same mean and sd, so the widest kernel has next to no bias that noise could hide.
Points are `u[coordinate, replicate, point]`.
"""

from functools import cache

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.marginal import (
    CLOSE_RATIO,
    SMOOTHEST,
    bandwidth_errors,
    binned,
    filters,
    root_mean_square,
)
from gridbayes.inference.summary import LEVELS
from gridbayes.numerics.special import ndtr, ndtri

PER_SD = 20  # bins
WINDOW = 256  # bins under a kernel: over 6 sds to either side, which hold all but a trace of a bell
BINS = 2 * WINDOW  # a 5% quantile is within 4.4 sds of the mean, so its window lies inside these
APART = 3  # bins between the five readings around a quantile, over which errors are pooled
BELL = 0.4, 2.5  # the least and the most density at a quantile, over a Normal's of the same sd
READINGS = APART * np.arange(-2, 3)
EDGES = np.arange(BINS) + 0.5 - BINS / 2  # each bin's upper one, in bins from the mean
NORMAL, BINNED_NORMAL = ndtr(EDGES / PER_SD), ndtr(EDGES / np.sqrt(PER_SD**2 + 1 / 12))
LEFT = 0.4  # of the last step between bandwidths: the bias that remains, under a Student t
CHANCES = np.array([*LEVELS.values()])
SCORES = ndtri(CHANCES)


def bell_quantiles(p: Array, u: Array) -> tuple[Array, Array]:
    """Values and errors [coordinate, level]. An error is infinite where the shape is no bell's."""
    weight, z = p.ravel() / len(p), u.reshape(len(u), -1)
    centre = (z @ weight)[:, None]
    z = z - centre
    step = np.sqrt(np.square(z) @ weight)[:, None] / PER_SD
    z /= step
    z += BINS / 2
    raw = binned(p, np.fmin(np.fmax(z, 0, out=z), BINS - 2, out=z).reshape(u.shape), BINS).cumsum(2)
    near = (raw.sum(axis=1)[:, None] < len(p) * CHANCES[:, None]).sum(axis=2)
    starts = BINS * np.arange(raw[..., 0].size).reshape(len(u), 1, -1) + near[..., None]
    raw -= BINNED_NORMAL
    windows = raw.take(starts[..., None] + np.arange(-WINDOW // 2, WINDOW // 2), mode="clip")
    curves = (windows.reshape(-1, WINDOW) @ _kernels()).reshape(*starts.shape, -1, len(READINGS))
    curves += NORMAL.take(near[..., None] + READINGS, mode="clip")[:, :, None, None]
    scores = ndtri(curves).swapaxes(2, 3)  # [coordinate, level, bandwidth, replicate, reading]
    # Noise can hide the bias of the widest kernel in use, but not its step from a still wider one.
    lead = (scores[:, :, 1] - scores[:, :, 0]).sum(axis=2) / len(p)
    errors = bandwidth_errors(scores, raw_bias=np.inf)
    errors[..., 0] = np.inf
    errors[..., 1] += LEFT * root_mean_square(lead)
    best = np.arange(len(u))[:, None], np.arange(len(CHANCES)), errors.argmin(axis=2)
    # Normal scores rise almost in a straight line, so a quadratic inverts them.
    height, slope, bend, twist = (scores[best].sum(axis=2) @ _TAYLOR / len(p)).transpose(2, 0, 1)
    straight = (SCORES - height) / slope
    correction = bend / slope * straight**2
    neglected = abs(twist / slope * straight) + 2 * abs(correction * bend / slope * straight)
    steepness = slope * (PER_SD / APART)
    is_bell = (steepness > BELL[0]) & (steepness < BELL[1]) & (abs(straight) < 1)
    values = centre + step * (near + (0.5 - BINS / 2) + APART * (straight - correction))
    return values, np.where(is_bell, step * APART * (errors[best] / slope + neglected), np.inf)


# From five evenly spaced readings to the coefficients of a cubic about the middle one.
_TAYLOR = np.linalg.inv(np.vander(np.arange(-2, 3), increasing=True))[:4].T


@cache
def _kernels() -> Array:
    """[bin of a window, bandwidth × reading]. The last bandwidth is no smoothing at all."""
    lowest = round(SMOOTHEST * WINDOW / PER_SD / (2 * np.pi))
    gains = np.vstack([filters(WINDOW, lowest / CLOSE_RATIO)[0], filters(WINDOW, lowest)])[:, ::2]
    gains = gains * np.sinc(np.fft.rfftfreq(WINDOW)) ** 2  # these curves are not interpolated
    kernels = np.fft.irfft(np.vstack([gains, np.ones(gains.shape[1])]))
    centres = WINDOW // 2 + READINGS
    kernels = np.stack([np.roll(kernels, centre, axis=1) for centre in centres], axis=1)
    # Kernels wrap around, and a curve is periodic only after a straight ramp is taken from it.
    ramp = (centres - kernels @ np.arange(WINDOW)) / WINDOW
    kernels[..., 0] -= ramp
    kernels[..., -1] += ramp
    return kernels.reshape(-1, WINDOW).T
