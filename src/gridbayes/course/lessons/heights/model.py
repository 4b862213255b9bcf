"""The mean and spread of adult height, learnt together. The page quotes these functions.

adult-heights.csv holds 352 heights in cm, measured by Nancy Howell among the Dobe !Kung, as used
in Richard McElreath's Statistical Rethinking.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gridbayes.belief import Array, Joint

Z90 = 1.6448536  # 90% of a bell lies within this many sds of its mean
HEIGHTS = np.array(Path(__file__).with_name("adult-heights.csv").read_text().split()[1:], float)
MU = np.arange(600, 641) / 4  # 150 to 160 cm
SIGMA = np.arange(140, 181) / 20  # 7 to 9 cm


def gaussian(h: Array | float, mu: Array | float, sigma: Array | float) -> Array:
    """np.exp(x) is e to the power of x."""
    z = (h - mu) / sigma
    return np.asarray(np.exp(-(z**2) / 2) / (sigma * np.sqrt(2 * np.pi)))


def log_gaussian(h: ArrayLike, mu: ArrayLike, sigma: ArrayLike) -> Array:
    """The same as a logarithm, which cannot get too small to store."""
    z = np.subtract(h, mu) / sigma
    return np.asarray(-(z**2) / 2 - np.log(np.multiply(sigma, np.sqrt(2 * np.pi))))


def prior() -> Joint:
    """One row for each mean and one column for each sd. Every column is the same."""
    log_prior = log_gaussian(MU[:, None], 178, 20)
    return Joint({"mu": MU, "sigma": SIGMA}, log_prior)


def one_more(before: Array, height: float) -> Array:
    """before has a row for each mean and a column for each sd."""
    likelihood = gaussian(height, MU[:, None], SIGMA)
    products = before * likelihood
    return np.asarray(products / products.sum())


def log_likelihood(height: float) -> Array:
    """The simulator does the same in logarithms."""
    return log_gaussian(height, MU[:, None], SIGMA)


@cache
def posteriors() -> list[Joint]:
    """The belief after no heights, after one, and so on."""
    beliefs = [prior()]
    for height in HEIGHTS:
        before = beliefs[-1]
        after = before.update(log_likelihood(height))
        beliefs.append(after)
    return beliefs
