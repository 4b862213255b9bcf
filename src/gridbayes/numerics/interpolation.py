"""Monotone rational quadratic interpolation (Gregory and Delbourgo), which inverts exactly."""

import numpy as np

from gridbayes.belief import Array


class RisingCurve:
    """A smooth, rising curve through rising points, continued straight beyond both ends.

    The slope at a knot is a weighted harmonic mean of the two secants beside it, as in PCHIP.
    Within a piece, t runs from 0 to 1 and slopes are in units of the secant.
    """

    def __init__(self, x: Array, y: Array) -> None:
        self._x, self._y, widths, rises = x, y, x[1:] - x[:-1], y[1:] - y[:-1]
        secants, left, right = rises / widths, widths[:-1], widths[1:]
        inner = 3 * (left + right)
        inner /= (2 * right + left) / secants[:-1] + (right + 2 * left) / secants[1:]
        slopes = np.concatenate([secants[:1], inner, secants[-1:]])
        first, bend = slopes[:-1] / secants, (slopes[:-1] + slopes[1:]) / secants - 2
        pieces = np.array([x[:-1], widths, y[:-1], rises, first, bend])
        before, after = ([x[i], 1, y[i], slopes[i], 1, 0] for i in (0, -1))
        self._pieces = np.column_stack([before, pieces, after])

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """The value and the slope at each x."""
        x0, width, y0, rise, first, bend = self._pieces.take(self._x.searchsorted(x), axis=1)
        share, slope = _piece((x - x0) / width, first, bend)
        return y0 + rise * share, rise / width * slope

    def inverse(self, y: Array) -> tuple[Array, Array]:
        """The x at which it has each value, and its slope there."""
        x0, width, y0, rise, first, bend = self._pieces.take(self._y.searchsorted(y), axis=1)
        share = (y - y0) / rise
        linear = first - share * bend  # the coefficient of t, in a quadratic equation
        t = 2 * share / (linear + np.sqrt(linear * linear + 4 * (1 - linear) * share))
        return x0 + width * t, rise / width * _piece(t, first, bend)[1]


def _piece(t: Array, first: Array, bend: Array) -> tuple[Array, Array]:
    """From 0 to 1 with the `first` slope at its start; and its slope."""
    square, bent = (1 - first) * t, bend * t
    divisor = 1 + bent * (1 - t)
    return t * (first + square) / divisor, (first + 2 * square + bent * t) / (divisor * divisor)
