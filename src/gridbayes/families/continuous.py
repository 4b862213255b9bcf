"""The continuous families.

Densities are sums of products with the parameters kept apart from x where possible, because the
engine finds sufficient statistics by taking such factors out of a sum over rows.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from gridbayes.belief import Array
from gridbayes.families.family import (
    NOT_NEGATIVE,
    POSITIVE,
    REAL,
    Domain,
    Family,
    Pair,
    Size,
    stretched,
)
from gridbayes.formula.logarithms import log1m, log1mexp, log_beta, log_rising
from gridbayes.formula.properties import linear
from gridbayes.formula.tree import Value, add, by_row, names, recorded, times, where
from gridbayes.numerics import special as sp

LOG_2 = np.log(2)
JEFFREYS = 0.5  # the shape of Jeffreys' prior for a chance or a rate
# Rounded, since they only set the scale on which a search begins.
SD_OF_LOG_HALF_NORMAL, SD_OF_LOG_HALF_CAUCHY, SD_OF_LOG_EXPONENTIAL = 1.0, 1.5, 1.3
NORMAL_NU = 1e8  # a Student t is Normal by then to 8 digits; beyond it two logs would cancel
TINY = 1e-12  # an x below this keeps fewer than four digits in 1 − x
LARGEST_SHAPE = 1e12  # of a Gamma: the terms of its log density then cancel to two decimals


class Normal(Family):
    domains = {"mu": REAL, "sigma": POSITIVE}
    width_powers = (0, 1)
    gaussian = True

    def to_normal(self, x: Value) -> Pair:
        return x, 0.0

    def log_density(self, x: Value) -> Value:
        mu, sigma = self.args
        return -0.5 * (np.square(x - mu) / np.square(sigma)) - np.log(sigma) - np.log(2 * np.pi) / 2

    def log_tails(self, x: Value) -> Pair:
        z = (x - self.args[0]) / self.args[1]
        return sp.log_ndtr(z), sp.log_ndtr(-z)

    def quantile(self, levels: Array) -> Value:
        return self.args[0] + self.args[1] * sp.ndtri(levels)

    def moments(self) -> Pair:
        return self.args[0], np.square(self.args[1])

    def spread(self) -> Pair:
        return self.args[0], self.args[1]

    def draw(self, rng: Generator, size: Size) -> Any:
        return rng.normal(self.args[0], self.args[1], size)

    def sufficient(self, repeats: Array) -> list[Family] | None:
        """A QR rotation leaves a few rows to carry the mean. The others' squares tell of sigma."""
        mean, scale = map(linear, self.args)
        if mean is None or scale is None or len(scale) > 1:
            return None
        [(unknown, known)] = scale.items()
        sigma = 1.0 if unknown is None else unknown
        factors = [factor for factor in mean if factor is not None]
        design = np.empty((len(repeats), len(factors)))
        for column, factor in zip(design.T, factors, strict=True):
            column[:] = mean[factor] * np.sqrt(repeats) / known
        rotated: list[Family] = [
            Normal(add([c * f for c, f in zip(row, factors, strict=True) if c]), sigma)
            for row in np.linalg.qr(design, mode="r")
        ]
        spare = float(repeats.sum()) - len(rotated)
        return [*rotated, Gamma(spare / 2, 0.5 / np.square(sigma))] if spare else rotated


class LogNormal(Normal):
    outcomes = POSITIVE
    gaussian = False

    def to_normal(self, x: Value) -> Pair:
        return np.log(x), -np.log(x)

    def log_density(self, x: Value) -> Value:
        return super().log_density(np.log(x)) - np.log(x)

    def log_tails(self, x: Value) -> Pair:
        return super().log_tails(np.log(x))

    def quantile(self, levels: Array) -> Value:
        return np.exp(super().quantile(levels))

    def moments(self) -> Pair:
        mu, variance = super().moments()
        return np.exp(mu + variance / 2), np.expm1(variance) * np.exp(2 * mu + variance)

    def draw(self, rng: Generator, size: Size) -> Any:
        return np.exp(super().draw(rng, size))


class StudentT(Family):
    domains = {"nu": POSITIVE, "mu": REAL, "sigma": POSITIVE}
    width_powers = (0, 0, 1)
    heavy_tails = underflows = True

    def log_density(self, x: Value) -> Value:
        nu, mu, sigma = self.args
        nu = np.minimum(nu, NORMAL_NU)
        width = nu * np.square(sigma)
        kernel = np.log(width + np.square(x - mu)) - np.log(width)
        return log_rising(nu / 2, 0.5) - np.log(np.pi * width) / 2 - (nu + 1) / 2 * kernel

    def log_tails(self, x: Value) -> Pair:
        nu, mu, sigma = self.args
        return np.log(sp.stdtr(nu, (x - mu) / sigma)), np.log(sp.stdtr(nu, (mu - x) / sigma))

    def moments(self) -> Pair:
        nu, mu, sigma = self.args
        mean = where(np.heaviside(nu - 1, 0), mu, np.inf)
        return mean, nu * sigma * sigma / np.maximum(nu - 2, 0)

    def spread(self) -> Pair:
        return self.args[1], self.args[2]

    def draw(self, rng: Generator, size: Size) -> Any:
        nu, mu, sigma = self.args
        return mu + sigma * rng.standard_t(nu, size)


class Cauchy(Family):
    domains = {"loc": REAL, "scale": POSITIVE}
    width_powers = (0, 1)
    heavy_tails = True

    def log_density(self, x: Value) -> Value:
        loc, scale = self.args
        return np.log(scale) - np.log(np.pi) - np.log(np.square(scale) + np.square(x - loc))

    def log_tails(self, x: Value) -> Pair:
        loc, scale = self.args
        below, above = np.arctan2(scale, loc - x), np.arctan2(scale, x - loc)
        return np.log(below / np.pi), np.log(above / np.pi)

    def moments(self) -> Pair:
        return np.inf, np.inf

    def spread(self) -> Pair:
        return self.args[0], self.args[1]

    def draw(self, rng: Generator, size: Size) -> Any:
        return self.args[0] + self.args[1] * rng.standard_cauchy(size)


class Laplace(Family):
    domains = {"loc": REAL, "scale": POSITIVE}
    width_powers = (0, 1)

    def log_density(self, x: Value) -> Value:
        loc, scale = self.args
        return -np.abs(x - loc) / scale - np.log(scale) - LOG_2

    def log_tails(self, x: Value) -> Pair:
        z = (x - self.args[0]) / self.args[1]
        near, right = -np.abs(z) - LOG_2, np.heaviside(z, 0)
        return where(right, log1mexp(near), near), where(right, near, log1mexp(near))

    def moments(self) -> Pair:
        return self.args[0], 2 * np.square(self.args[1])

    def spread(self) -> Pair:
        return self.args[0], self.args[1]

    def draw(self, rng: Generator, size: Size) -> Any:
        return rng.laplace(self.args[0], self.args[1], size)


class HalfNormal(Family):
    domains = {"sigma": POSITIVE}
    width_powers = (1,)
    outcomes = NOT_NEGATIVE

    def log_density(self, x: Value) -> Value:
        return Normal(0.0, *self.args).log_density(x) + LOG_2

    def log_tails(self, x: Value) -> Pair:
        z = x / self.args[0]
        return np.log(sp.erf(z / np.sqrt(2))), sp.log_ndtr(-z) + LOG_2

    def moments(self) -> Pair:
        return np.sqrt(2 / np.pi) * self.args[0], (1 - 2 / np.pi) * np.square(self.args[0])

    def spread(self) -> Pair:
        return np.log(self.args[0]), SD_OF_LOG_HALF_NORMAL

    def draw(self, rng: Generator, size: Size) -> Any:
        return np.abs(rng.normal(0, self.args[0], size))


class HalfCauchy(Family):
    domains = {"scale": POSITIVE}
    width_powers = (1,)
    outcomes = NOT_NEGATIVE
    heavy_tails = True

    def log_density(self, x: Value) -> Value:
        return Cauchy(0.0, *self.args).log_density(x) + LOG_2

    def log_tails(self, x: Value) -> Pair:
        scale, quarter = self.args[0], np.pi / 2
        return np.log(np.arctan2(x, scale) / quarter), np.log(np.arctan2(scale, x) / quarter)

    def moments(self) -> Pair:
        return np.inf, np.inf

    def spread(self) -> Pair:
        return np.log(self.args[0]), SD_OF_LOG_HALF_CAUCHY

    def draw(self, rng: Generator, size: Size) -> Any:
        return self.args[0] * np.abs(rng.standard_cauchy(size))


class Uniform(Family):
    domains = {"low": REAL, "high": REAL}
    bounds_are_chosen = True

    def support(self) -> Pair:
        return self.args[0], self.args[1]

    def log_density(self, x: Value) -> Value:
        return -np.log(self.args[1] - self.args[0])

    def log_tails(self, x: Value) -> Pair:
        low, high = self.args
        return np.log((x - low) / (high - low)), np.log((high - x) / (high - low))

    def quantile(self, levels: Array) -> Value:
        return self.args[0] + (self.args[1] - self.args[0]) * levels

    def moments(self) -> Pair:
        low, high = self.args
        return (low + high) / 2, np.square(high - low) / 12

    def draw(self, rng: Generator, size: Size) -> Any:
        low, high = self.args
        return low + (high - low) * rng.random(size)

    def widened(self, factor: float, on_grid: bool) -> Family | None:
        if names(*self.args):
            return None
        if self.args == (0, 1):
            return Beta(1.0, 1.0).widened(factor, on_grid)
        return Uniform(*stretched(self.args[0], self.args[1], factor))


class Beta(Family):
    domains = {"a": POSITIVE, "b": POSITIVE}
    width_powers = (-2, -2)
    outcomes = Domain("above 0 and below 1", 0, 1, strict=True)
    underflows = True

    def log_density(self, x: Value) -> Value:
        a, b = self.args
        return times(a - 1, np.log(x)) + times(b - 1, log1m(x)) - log_beta(a, b)

    def log_tails(self, x: Value) -> Pair:
        a, b = self.args
        below = sp.betainc(a, b, x)
        # 1 − x loses the digits of a tiny x, and `betaincc` is many times slower.
        above = np.where((below < 0.5) | (x < TINY), 1 - below, sp.betainc(b, a, 1 - x))
        return np.log(below), np.log(above)

    def moments(self) -> Pair:
        a, b = self.args
        return a / (a + b), a * b / (np.square(a + b) * (a + b + 1))

    def spread(self) -> Pair:
        a, b = self.args
        return np.log(a) - np.log(b), np.hypot(_sd_of_log_gamma(a), _sd_of_log_gamma(b))

    def draw(self, rng: Generator, size: Size) -> Any:
        return rng.beta(self.args[0], self.args[1], size)

    def widened(self, factor: float, on_grid: bool) -> Family | None:
        factor = _short_of_jeffreys(factor, np.minimum(*self.args), on_grid)
        return None if factor == 1 else super().widened(factor, on_grid)


@recorded
def _log_gamma(shape: Value) -> Value:
    """Undefined where rounding would swamp a Gamma's log density, and could pass for a spike."""
    return np.where(shape < LARGEST_SHAPE, sp.gammaln(shape), np.nan)[()]


class Gamma(Family):
    domains = {"shape": POSITIVE, "rate": POSITIVE}
    width_powers = (-2, -2)
    outcomes = POSITIVE
    underflows = True

    def log_density(self, x: Value) -> Value:
        shape, rate = self.args
        log_gamma = _log_gamma(shape) if names(shape) else sp.gammaln(shape)
        return shape * np.log(rate) - log_gamma + times(shape - 1, np.log(x)) - rate * x

    def log_tails(self, x: Value) -> Pair:
        shape, rate = self.args
        return np.log(sp.gammainc(shape, rate * x)), np.log(sp.gammaincc(shape, rate * x))

    def moments(self) -> Pair:
        shape, rate = self.args
        return shape / rate, shape / np.square(rate)

    def spread(self) -> Pair:
        shape, rate = self.args
        return np.log(shape) - np.log(rate), _sd_of_log_gamma(shape)

    def draw(self, rng: Generator, size: Size) -> Any:
        return rng.gamma(self.args[0], 1 / self.args[1], size)

    def widened(self, factor: float, on_grid: bool) -> Family | None:
        factor = _short_of_jeffreys(factor, self.args[0], on_grid)
        return None if factor == 1 else super().widened(factor, on_grid)


class Exponential(Family):
    domains = {"rate": POSITIVE}
    width_powers = (-1,)
    outcomes = NOT_NEGATIVE

    def log_density(self, x: Value) -> Value:
        return np.log(self.args[0]) - self.args[0] * x

    def log_tails(self, x: Value) -> Pair:
        return log1mexp(-self.args[0] * x), -self.args[0] * x

    def quantile(self, levels: Array) -> Value:
        return -np.log1p(-levels) / self.args[0]

    def moments(self) -> Pair:
        return 1 / self.args[0], 1 / np.square(self.args[0])

    def spread(self) -> Pair:
        return -np.log(self.args[0]), SD_OF_LOG_EXPONENTIAL

    def draw(self, rng: Generator, size: Size) -> Any:
        return rng.exponential(1 / self.args[0], size)

    def sufficient(self, repeats: Array) -> list[Family] | None:
        return None if by_row(self.args[0]) else [Gamma(float(repeats.sum()), self.args[0])]


class Weibull(Family):
    domains = {"shape": POSITIVE, "scale": POSITIVE}
    width_powers = (-1, 0)
    outcomes = POSITIVE

    def log_density(self, x: Value) -> Value:
        shape, scale = self.args
        z = np.log(x) - np.log(scale)
        return np.log(shape) - np.log(scale) + times(shape - 1, z) - np.exp(shape * z)

    def log_tails(self, x: Value) -> Pair:
        shape, scale = self.args
        hazard = np.exp(shape * (np.log(x) - np.log(scale)))
        return log1mexp(-hazard), -hazard

    def quantile(self, levels: Array) -> Value:
        return self.args[1] * (-np.log1p(-levels)) ** (1 / self.args[0])

    def moments(self) -> Pair:
        shape, scale = self.args
        mean = scale * sp.gamma(1 + 1 / shape)
        return mean, np.square(scale) * sp.gamma(1 + 2 / shape) - np.square(mean)

    def spread(self) -> Pair:
        return np.log(self.args[1]), SD_OF_LOG_EXPONENTIAL / self.args[0]

    def draw(self, rng: Generator, size: Size) -> Any:
        return self.args[1] * rng.weibull(self.args[0], size)


class Flat(Family):
    proper = False
    heavy_tails = gaussian = True

    def log_density(self, x: Value) -> Value:
        return 0.0


class HalfFlat(Flat):
    gaussian = False
    outcomes = NOT_NEGATIVE


def _short_of_jeffreys(factor: float, shape: Value, on_grid: bool) -> float:
    """A widening that keeps the least shape from falling below Jeffreys', or on a grid below 1."""
    if names(shape):
        return factor
    return min(factor, float(np.sqrt(max(shape / (1.0 if on_grid else JEFFREYS), 1.0))))


def _sd_of_log_gamma(shape: Value) -> Value:
    """Roughly the root of the trigamma function, which is 1/shape² near 0 and then 1/shape."""
    return np.sqrt(1 / shape + 0.7 / np.square(shape))
