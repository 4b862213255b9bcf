"""Control variates for a mixture over θ.

A label with many rows is known far better given θ than overall, so its conditional chance of lying
below a point is no polynomial in θ. Its conditional mean and sd still nearly are. Distributions
with the fitted means and sds are cheap to average over the whole sample, which leaves only their
difference from the true ones to the subsample. Arrays are [figure, row, N].
"""

from collections.abc import Callable

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.nested.subsample import Subsample

Control = Callable[[Array, Array], Array]  # from conditional means and sds

# Φ(z) is within 0.0002 of 1 / (1 + exp(−a z − b z³)), which is many times quicker.
SLOPE, CUBIC = 1.5976, 0.0706
HEIGHT = 1.7733  # makes Φ (1 − Φ) a density, which is near enough to the Normal's
REACH = 4.0  # sds, beyond which that is level
MOST_SKEW = 0.6  # up to which a skewed version of it still rises
# From four evenly spaced values: a quadratic's value a step before them, and what a cubic adds
EXTRAPOLATION = np.array([[3, -3, 1, 0], [1, -3, 3, -1]], np.float32)


def controlled(
    over: Subsample, x: Array, mean: Array, sd: Array, control: Control
) -> tuple[Array, Array]:
    """The expectation of x [figure, row, replicate], and its error against the whole sample's.

    The means and sds must be about 1 in size, since the work is done in single precision.
    """
    known = np.nan_to_num([mean, sd])
    least = np.maximum(known[1].min(axis=1, keepdims=True), 1e-6).astype(np.float32)
    coefficients = over.fit.coefficients(known.reshape(-1, over.size)).astype(np.float32)

    def at(fitted: Array) -> Array:
        mean, sd = fitted.astype(np.float32, copy=False).reshape(2, len(least), -1)
        return control(mean, np.maximum(sd, least))

    count, width = over.terms, 6 * len(mean)
    whole = over.population.expected(lambda terms: at(coefficients @ terms), count, width)
    left = x - at(coefficients @ over.fit.terms.astype(np.float32))
    return whole + over.expected(left), over.error(x - at(known - over.fit.residuals(known)))


def mean_square(over: Subsample, mean: Array, sd: Array) -> tuple[Array, Array]:
    """Its expectation [row, replicate] and error.

    A polynomial may soar where the subsample has no point, and no residual shows that. So all that
    the fit adds above the subsample's largest square counts as error.
    """
    squares = mean * mean + sd * sd
    largest = squares.max(axis=1, keepdims=True).astype(np.float32)

    def control(mean: Array, sd: Array) -> Array:
        fitted = mean * mean + sd * sd
        return np.array([fitted, np.maximum(fitted - largest, 0)])

    found, errors = controlled(over, np.array([squares, 0 * squares]), mean, sd, control)
    return found[0], errors[0] + abs(found[1].mean(axis=1))


def chances(y: Array, skewness: Array) -> Control:
    """The chance below each y[level, row], and then about the density there.

    Of a Normal that is skewed by the first term of the Cornish-Fisher expansion.
    """
    y = y[..., None].astype(np.float32)
    bend = (SLOPE / 6 * skewness.clip(-MOST_SKEW, MOST_SKEW))[:, None].astype(np.float32)

    def control(mean: Array, sd: Array) -> Array:
        both = np.empty((2, len(y), *mean.shape), np.float32)
        (below, density), precision = both, 1 / sd
        z = np.subtract(mean, y, out=density)  # negated, as the exponent is
        z *= precision
        z.clip(-REACH, REACH, out=z)
        np.multiply(z, CUBIC, out=below)
        below += bend
        below *= z
        below += SLOPE
        below *= z
        below -= bend
        odds = np.exp(below, out=density)
        np.reciprocal(np.add(odds, 1, out=below), out=below)
        odds *= below
        odds *= below
        density *= HEIGHT * precision
        return both.reshape(-1, *mean.shape)

    return control


def smoothed(control: Control, bandwidths: Array) -> Control:
    """Its figures, as if each row had a Normal noise of that sd added; and then their bias.

    The noise is taken out again by Richardson extrapolation, as a kernel of the sixth order would.
    """
    variances = np.square(bandwidths, dtype=np.float32)[:, None]

    def extrapolated(mean: Array, sd: Array) -> Array:
        each = [control(mean, np.sqrt(sd * sd + k * variances)) for k in (1, 2, 3, 4)]
        return np.tensordot(EXTRAPOLATION, each, 1).reshape(-1, *mean.shape)

    return extrapolated
