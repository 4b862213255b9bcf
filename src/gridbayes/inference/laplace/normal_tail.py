"""The standard normal's density and tails, quickly and in the precision of their argument."""

from functools import cache

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Value, recorded
from gridbayes.numerics.special import log_ndtr

ROOT_2_PI = float(np.sqrt(2 * np.pi))
FURTHEST = 10.0  # sds, beyond which 1 / density would overflow in single precision
KNEE = 4.0  # Mills' ratio is nearly a polynomial in 1 / (KNEE + t)
DEGREE = 8


def density(t: Array) -> Array:
    return np.asarray(np.exp(-0.5 * np.minimum(t * t, FURTHEST**2)) / ROOT_2_PI)


def mills(t: Array) -> Array:
    """The tail beyond |t| over the density there, to six digits."""
    u = KNEE / (KNEE + abs(t))
    first, *rest = _mills_polynomial()
    ratio = first * u
    for coefficient in rest:
        ratio += coefficient
        ratio *= u
    return np.asarray(ratio)


@recorded
def log_below(t: Array) -> Value:
    """log Φ(t)."""
    log_tail = np.log(mills(t) / ROOT_2_PI) - t * t / 2
    return np.where(t > 0, np.log(1 - np.exp(log_tail)), log_tail)


@cache
def _mills_polynomial() -> list[float]:
    u = np.sin(np.linspace(0.05, np.pi / 2, 40)) ** 2
    t = KNEE / u - KNEE
    return list(np.polyfit(u, ROOT_2_PI * np.exp(log_ndtr(-t) + t * t / 2) / u, DEGREE).tolist())
