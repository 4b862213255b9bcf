"""Skewness and kurtosis for each standardised coefficient, by the Cornish-Fisher expansion.

An effect that rests on few counts has a skewed posterior. Each such error in the proposal is
slight, but the weights multiply hundreds of them. If the log density's third and fourth derivatives
along a coordinate are s and k, then z + s (z² − 1) / 6 + k (z³ − 3z) / 24 nearly has that density.
"""

from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array

PROBES = np.array([-3.0, -1.2, 0.0, 1.2, 3.0])  # in sds: where the derivatives are measured
BEND = 3.0  # sds, beyond which the polynomials go on straight, so that the map keeps rising
MOST_SKEW, MOST_KURTOSIS = 0.66, 0.6  # beyond these the expansion is no guide
# With r = √(BEND² + z²), the bent z² is 2 BEND r, and the bent z³ is 2 BEND² z (1 − BEND / r).
# These are the mean of the first and the mean slope of the second, under a standard normal.
MEAN_SQUARE, MEAN_SLOPE = 18.933, 2.205


class CornishFisher(NamedTuple):
    third: Array  # derivatives, at one value of φ
    fourth: Array
    root_precision: Array  # of each coefficient there

    @classmethod
    def of(cls, log_weights: Array, root_precision: Array) -> "CornishFisher":
        """From log weights [probe, ...] along each coordinate."""
        inverse = np.linalg.inv(np.vander(PROBES, increasing=True))
        powers = np.nan_to_num(np.tensordot(inverse, log_weights, 1), posinf=0, neginf=0)
        third = 6 * powers[3]
        return cls(third, 24 * powers[4] + 4 / 3 * np.square(third), root_precision)

    def __call__(self, z: Array, root_precision: Array) -> tuple[Array, Array]:
        """The mapped z and the log of the map's slope, given the precisions at some φ."""
        widened = np.fmax(np.fmin(self.root_precision / root_precision, 1e4), 1e-4).astype(z.dtype)
        twice, third, fourth = widened * widened, *(x.astype(z.dtype) for x in self[:2])
        skew = (third * twice * widened).clip(-MOST_SKEW, MOST_SKEW) / 6
        kurtosis = (fourth * twice * twice).clip(0, MOST_KURTOSIS) / 24
        # The sites allow for the skew's pull on the mean, but only at the spread that they saw.
        shift = skew * (3 - 3 / twice - MEAN_SQUARE)
        square, cube = 2 * BEND * skew, 2 * BEND**2 * kurtosis
        line, root = 1 - MEAN_SLOPE * kurtosis + cube, np.sqrt(BEND**2 + z * z)
        ratio = BEND / root
        slope = line + square * z / root - cube * ratio * ratio * ratio
        return z * (line - cube * ratio) + square * root + shift, np.log(slope)
