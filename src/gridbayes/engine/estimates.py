"""The best guess at a continuous quantity under any loss."""

import numpy as np
from numpy.polynomial import Polynomial

from gridbayes.belief import Array, Loss
from gridbayes.engine.cells import Figure
from gridbayes.engine.marginal import Marginal, steadiest
from gridbayes.errors import FitError

TRUTHS = 2**15  # a loss may jump, so it is averaged over each bin at about this many points in all
TAIL = 1e-3


def minimise(marginal: Marginal, loss: Loss) -> tuple[Figure, Figure]:
    """The guess with the least expected loss, and that loss."""
    # Smoothing ripples in the tails, where a loss may be huge, so those keep their raw masses.
    raw = marginal.cumulative[-1].mean(axis=0)
    blend = np.clip(np.log10(np.minimum(raw, 1 - raw).clip(1e-300) / TAIL) + 1, 0, 1)
    masses = np.diff(
        marginal.cumulative[-1] + blend * (marginal.cumulative - marginal.cumulative[-1]), prepend=0
    )
    masses = np.where(blend + np.roll(blend, 1) > 0, masses, marginal.masses[-1])
    bins = np.flatnonzero(abs(masses).max(axis=(0, 1)) > 0)
    masses, centres = masses[..., bins], marginal.start + marginal.step * bins

    def expected(guesses: Array, within: int) -> Array:
        truths = marginal.scale.back(
            centres[:, None] + marginal.step * ((np.arange(within) + 0.5) / within - 0.5)
        )
        costs = [
            np.broadcast_to(loss(np.array(g), truths), truths.shape).mean(axis=1) for g in guesses
        ]
        if not np.isfinite(costs).any() or np.isnan(costs).any():
            raise FitError(
                "The loss is undefined for some guesses and truths. Make it a finite number."
            )
        return np.asarray(masses @ np.minimum(costs, 1e300).T)

    likely = centres[(raw[bins] > 1e-7) & (raw[bins] < 1 - 1e-7)]
    inside = np.unique(
        marginal.scale.back(np.linspace(likely[0] - marginal.step, likely[-1] + marginal.step, 200))
    )
    beyond = np.ptp(inside) * 1.3 ** np.arange(-15, 60)
    guesses = np.concatenate([inside[0] - beyond[::-1], inside, inside[-1] + beyond])
    guesses = np.unique(np.clip(guesses, marginal.scale.low, marginal.scale.high))
    curves = expected(guesses, 1)
    for _ in range(6):  # close in until the curve is smooth, as it is not at an atom
        best = int(curves[len(curves) // 2].mean(axis=0).argmin())
        guesses = np.linspace(
            guesses[max(best - 3, 0)], guesses[min(best + 3, len(guesses) - 1)], 25
        )
        curves = expected(guesses, max(1, TRUTHS // len(bins)))
        curve = curves[len(curves) // 2].mean(axis=0)
        if abs(Polynomial.fit(guesses, curve, 4)(guesses) - curve).max() <= 0.01 * np.ptp(curve):
            break
    x = np.linspace(-1, 1, 2001)
    powers = np.polynomial.polynomial.polyvander
    smooth = curves @ (powers(x, 4) @ np.linalg.pinv(powers(np.linspace(-1, 1, 25), 4))).T
    minima = guesses[0] + (x[smooth.argmin(axis=2)] + 1) / 2 * np.ptp(guesses)
    rung, error = steadiest(minima[..., None], raw_bias=np.ptp(guesses) / 12)
    cost_rung, cost_error = steadiest(smooth.min(axis=2)[..., None], raw_bias=0.0)
    return Figure(float(minima[rung].mean()), error), Figure(
        float(smooth[cost_rung].min(axis=1).mean()), cost_error
    )
