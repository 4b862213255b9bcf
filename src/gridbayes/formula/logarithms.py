"""Logarithms of special functions, accurate where the textbook formula loses its digits."""

from collections.abc import Sequence

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Formula, Value, recorded
from gridbayes.numerics.special import betaln, gammaln

STIRLING = 1e4  # from here the series' next term, 1/(360 x³), is below rounding
SERIES = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188
LONG = 4000  # numbers, from which that series in NumPy is some four times quicker than SciPy
CANCELS = 1e6  # past this, a difference of log Γs keeps under nine decimals


def log1m(p: Value) -> Value:
    """log(1 − p)."""
    return np.log(1 - p) if isinstance(p, Formula) else np.log1p(-p)


@recorded
def log1mexp(x: Array) -> Value:
    """log(1 − exp(x)): the log probability of the opposite event."""
    x = np.minimum(x, 0)
    return np.where(x > -np.log(2), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))[()]


@recorded
def log_rising(x: Array, k: Array) -> Value:
    """log Γ(x + k) − log Γ(x). Stirling's series takes over where the two would cancel."""
    plain = _log_gamma(x + k) - _log_gamma(x)
    if not np.count_nonzero(large := x > STIRLING):
        return plain
    series = (x + k - 0.5) * np.log1p(k / x) + k * (np.log(x) - 1 - 1 / (12 * x * (x + k)))
    return np.where(large, series, plain)[()]


@recorded
def log_beta(a: Array, b: Array) -> Value:
    if np.size(total := a + b) < LONG or not total.max() < CANCELS:
        return betaln(a, b)
    return _log_gamma(a) + _log_gamma(b) - _log_gamma(total)


def _log_gamma(x: Array) -> Value:
    is_plain = getattr(x, "size", 1) >= LONG and x.min() > 0 and x.max() < CANCELS
    return stirling(x) if is_plain else gammaln(x)


def stirling(x: Value, terms: int = len(SERIES)) -> Value:
    """log Γ(x), by the series at x + 4. Two terms give six decimals, and five give nine."""
    shifted, pair = x + 4.0, x * (x + 3.0)
    square, series = 1.0 / np.square(shifted), SERIES[terms - 1]
    for coefficient in SERIES[: terms - 1][::-1]:
        series = series * square + coefficient
    leading = (shifted - 0.5) * np.log(shifted) - shifted + float(np.log(2 * np.pi) / 2)
    return leading + series / shifted - np.log(pair * (pair + 2.0))


@recorded
def digamma(x: Array) -> Value:
    """The derivative of log Γ, to six decimals: Stirling's series at x + 4, and the recurrence."""
    inverse, pair = 1 / (x + 4), x * (x + 3)
    square = inverse * inverse
    series = inverse / 2 + square * (1 / 12 - square * (1 / 120 - square / 252))
    return -np.log(inverse) - series - (2 * x + 3) * (1 / pair + 1 / (pair + 2))


def log_choose(n: Value, k: Value) -> Value:
    return -np.log1p(n) - log_beta(n - k + 1, k + 1)


@recorded
def log_between(cdf_low: Array, sf_low: Array, cdf_high: Array, sf_high: Array) -> Value:
    """The log probability of an interval, from the log tails at its ends; the smaller are exact."""
    from_left = cdf_high + log1mexp(cdf_low - cdf_high)
    from_right = sf_low + log1mexp(sf_high - sf_low)
    between = np.where(cdf_high < sf_low, from_left, from_right)
    return np.where(np.isnan(between), -np.inf, between)[()]


@recorded
def log_plus(a: Array, b: Array) -> Value:
    """log(exp(a) + exp(b)), several times quicker than NumPy's `logaddexp` on long arrays."""
    larger = np.maximum(a, b)
    return larger + np.log1p(np.exp(np.minimum(a, b) - np.clip(larger, -1e308, 1e308)))


def log_add(logs: Sequence[Value]) -> Value:
    """The log of the sum of the exponentials, as a balanced tree."""
    if half := len(logs) // 2:
        return log_plus(log_add(logs[:half]), log_add(logs[half:]))
    return logs[0] if logs else -np.inf
