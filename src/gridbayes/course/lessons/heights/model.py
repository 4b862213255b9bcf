"""The mean and spread of adult height, learnt together. The page quotes these functions.

adult-heights.csv holds 352 heights in cm, measured by Nancy Howell among the Dobe !Kung, as used
in Richard McElreath's Statistical Rethinking.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gridbayes.belief import Array, Joint

HEIGHTS = np.loadtxt(Path(__file__).with_name("adult-heights.csv"), skiprows=1)
MU = np.arange(600, 641) / 4  # 150 to 160 cm
SIGMA = np.arange(140, 181) / 20  # 7 to 9 cm


def log_gaussian(h: ArrayLike, mu: ArrayLike, sigma: ArrayLike) -> Array:
    """The logarithm of the bell curve's height at h."""
    z = np.subtract(h, mu) / sigma
    return np.asarray(-(z**2) / 2 - np.log(np.multiply(sigma, np.sqrt(2 * np.pi))))


def prior() -> Joint:
    """One row for each mean and one column for each sd. Every column is the same."""
    log_prior = log_gaussian(MU[:, None], 178, 20)
    return Joint({"mu": MU, "sigma": SIGMA}, log_prior)


def log_likelihood(height: float) -> Array:
    """How well each pair of a mean and an sd explains one height."""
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
