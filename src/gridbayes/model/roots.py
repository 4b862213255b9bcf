"""Inverting many rising functions at once."""

from collections.abc import Callable

import numpy as np

from gridbayes.belief import Array


def first_reaching(f: Callable[[Array], Array], guess: Array, step: Array, whole: bool) -> Array:
    """The least x, or the least whole x, at which f is no longer negative.

    Steps outward until the root is bracketed, then closes in by false position (Illinois).
    """
    if whole:
        guess, step = np.round(guess), np.ceil(step)
    a, b = np.array(guess, dtype=float), guess + step
    fa, fb = f(a), f(b)
    for _ in range(400):
        down, up = fa >= 0, (fb < 0) & (fa < 0)
        if not (down | up).any():
            break
        x = np.where(down, a - 2 * (b - a), b + 3 * (b - a))
        fx = f(x)
        a, b = np.select([down, up], [x, b], a), np.select([down, up], [a, x], b)
        fa, fb = np.select([down, up], [fx, fb], fa), np.select([down, up], [fa, fx], fb)
    was_below = np.zeros(a.shape, bool)
    for turn in range(200):
        open_ = b - a > 1 if whole else (b - a > 1e-14 * abs(b)) & (fb > 1e-7)
        if not open_.any():
            break
        share = fa / (fa - fb)
        x = a + (b - a) * np.where(
            np.isfinite(share) & np.isfinite(fb) & (turn % 6 < 5), share, 0.5
        )
        x = np.clip(np.round(x), a + 1, b - 1) if whole else x
        fx = f(x)
        below, above = open_ & (fx < -1e-7 * (not whole)), open_ & ~(fx < -1e-7 * (not whole))
        fa, fb = (
            np.where(above & ~was_below, fa / 2, fa),
            np.where(below & was_below, np.maximum(fb / 2, 2e-7), fb),
        )
        a, fa = np.where(below, x, a), np.where(below, fx, fa)
        b, fb, was_below = np.where(above, x, b), np.where(above, fx, fb), below
    return np.asarray(b)
