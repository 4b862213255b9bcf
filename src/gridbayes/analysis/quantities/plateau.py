"""Whether the top of a density is level, so that it has no one mode or shortest interval.

The density is taken as each twentieth of the probability over its width. A plateau is a long run of
those that equal the highest, to within their noise.
"""

from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.belief.distribution import runs
from gridbayes.inference.marginal import Marginal
from gridbayes.inference.sample import replicate_error

LEVELS = np.linspace(0, 1, 21)  # slices this wide have far less noise than the density at a point
INNER = LEVELS.clip(0.005, 0.995)  # the ends themselves may be infinite
LEVEL = 2e-4  # densities within this share of each other count as equal
NARROWEST = 0.29  # of the probability; the top of any smooth peak is level over a short stretch
PLAIN = 5  # a stretch that hides more slope than this many times LEVEL needs a larger sample


class Plateau(NamedTuple):
    first: float  # the levels between which it lies
    last: float
    hidden_slope: float  # the most that noise could hide, over the least that counts

    @property
    def is_plain(self) -> bool:
        return self.hidden_slope < PLAIN


def plateau(marginal: Marginal) -> Plateau | None:
    """The stretch where the density is at its highest, if that holds much of the probability."""
    edges: Array = marginal.scale.back(marginal.positions(INNER)[marginal.overall[0]])
    density = np.diff(INNER) / np.diff(edges)
    mean, noise = (
        density.mean(axis=0),
        float(np.median(replicate_error(density) / density.mean(axis=0))),
    )
    noise = max(noise, marginal.overall[1] / LEVELS[1])  # ripples, which the replicates share
    top = mean >= mean.max() * (1 - LEVEL - 3 * noise)
    first, last = max(runs(top), key=lambda run: run[1] - run[0], default=(0, 0))
    if LEVELS[last + 1] - LEVELS[first] < NARROWEST:
        return None
    return Plateau(float(LEVELS[first]), float(LEVELS[last + 1]), noise / LEVEL / 3)
