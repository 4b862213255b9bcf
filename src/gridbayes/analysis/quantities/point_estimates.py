"""The best guess at a continuous quantity under any loss.

The expected loss of a guess is a sum over the bins of the quantity's smoothed marginal. A scan
finds the least, windows close in on it, and a quartic through the last window places it. Replicates
and bandwidths that disagree give the error.
"""

import numpy as np
from numpy.polynomial.polynomial import polyvander

from gridbayes.analysis.refusal import Reason, Refusal
from gridbayes.belief import Array, Loss
from gridbayes.inference.marginal import Marginal, best_bandwidth
from gridbayes.inference.sample import Estimate

TRUTHS = 2**17  # a loss may jump, so it is averaged within the bins, at this many points in all
TRIED = np.linspace(-1, 1, 25)  # guesses across a window, to which a quartic is fitted
FINE = np.linspace(-1, 1, 24 * 100 + 1)
SMOOTH = (polyvander(FINE, 4) @ np.linalg.pinv(polyvander(TRIED, 4))).T
ZOOMS = 6  # at most, on the least loss
SMOOTH_ENOUGH = 0.02  # of the curve's range: the misfit of a polynomial that can place its minimum
OVERFLOWING = 1e280  # a loss this large stands for an infinite one
OUTERMOST = 1e-7  # the probability beyond the first guesses that are evenly spread
FURTHER = 1.2 ** np.arange(-25, 90)  # ranges past those, for a loss whose best guess lies outside


def minimise(marginal: Marginal, loss: Loss) -> tuple[Estimate, Estimate]:
    """The guess with the least expected loss, and that loss."""
    masses, centres = _bins(marginal)
    usual = min(marginal.overall[0], len(masses) - 1)

    def expected(guesses: Array, within: int) -> Array:
        """[bandwidth, replicate, guess]"""
        offsets = marginal.step * ((np.arange(within) + 0.5) / within - 0.5)
        truths = marginal.scale.back(centres[:, None] + offsets)
        costs = (np.broadcast_to(loss(guess, truths), truths.shape) for guess in guesses)
        means = np.nan_to_num([cost.mean(axis=1) for cost in costs], nan=1e300, posinf=1e300)
        return np.asarray(masses @ means.T)

    guesses = _first_guesses(marginal)
    curves = expected(guesses, 1)
    coarse = curves[usual].mean(axis=0)
    if min(coarse[0], coarse[-1]) < coarse[1:-1].min():
        raise Refusal(Reason.FALLING_LOSS)
    for _ in range(ZOOMS):  # close in until the curve is smooth, as it is not at an atom or a bound
        best = int(curves[usual].mean(axis=0).argmin())
        low, high = guesses[np.clip([best - 4, best + 4], 0, len(guesses) - 1)]
        guesses = low + (TRIED + 1) / 2 * (high - low)
        curves = expected(guesses, max(1, TRUTHS // len(centres)))
        curve = curves[usual].mean(axis=0)
        if abs(curve @ SMOOTH[:, ::100] - curve).max() <= SMOOTH_ENOUGH * np.ptp(curve):
            break
    if not abs(curve).min() < OVERFLOWING:
        raise Refusal(Reason.UNDEFINED_LOSS)
    smooth = curves @ SMOOTH
    minima = low + (FINE[smooth.argmin(axis=2)] + 1) / 2 * (high - low)
    return _read(minima, (high - low) / 12), _read(smooth.min(axis=2), 0.0)


def _read(estimates: Array, raw_bias: float) -> Estimate:
    bandwidth, error = best_bandwidth(estimates[..., None], raw_bias)
    return Estimate(float(estimates[bandwidth].mean()), error)


def _bins(marginal: Marginal) -> tuple[Array, Array]:
    """Masses [bandwidth, replicate, bin] and the bins' centres.

    Smoothing ripples in the tails, where a loss may be huge, so those keep their raw masses.
    """
    raw = marginal.cumulative[-1]
    tail = np.minimum(raw.mean(axis=0), 1 - raw.mean(axis=0)).clip(1e-300)
    blend = np.clip(np.log10(tail) + 4, 0, 1)
    masses = marginal.masses[-1] + np.diff(blend * (marginal.cumulative - raw), prepend=0)
    used = np.flatnonzero(abs(masses).max(axis=(0, 1)) > 0)
    return masses[..., used], marginal.upper_edges[used] - marginal.step / 2


def _first_guesses(marginal: Marginal) -> Array:
    """Across the likely values, and far beyond: a decision need not be on the truth's scale."""
    first, last = marginal.positions(np.array([OUTERMOST, 1 - OUTERMOST]))[-1].mean(axis=0)
    inside = np.unique(marginal.scale.back(np.linspace(first, last, 200)))
    beyond = np.ptp(inside) * FURTHER
    return np.concatenate([inside[0] - beyond[::-1], inside, inside[-1] + beyond])
