"""Skewness for each standardised coefficient, by the Cornish-Fisher expansion.

An effect that rests on few counts has a skewed posterior. Each such error in the proposal is
slight, but the weights multiply hundreds of them. If the log density's third derivative along a
coordinate is s, then z + s (z² − 1) / 6 nearly has that density.
"""

from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array

PROBES = np.array([-3.0, -1.2, 0.0, 1.2, 3.0])  # in sds: where the derivative is measured
BEND = 3.0  # sds, beyond which the square goes on straight, so that the map keeps rising
MOST_SKEW = 0.66  # beyond this the expansion is no guide
MEAN_SQUARE = 18.933  # of the bent z², which is 2 BEND √(BEND² + z²), under a standard normal


class CornishFisher(NamedTuple):
    third: Array  # derivatives, at one value of φ
    root_precision: Array  # of each coefficient there

    @classmethod
    def of(cls, log_weights: Array, root_precision: Array) -> "CornishFisher":
        """From log weights [probe, ...] along each coordinate."""
        cubic = np.tensordot(np.linalg.inv(np.vander(PROBES, increasing=True))[3], log_weights, 1)
        return cls(6 * np.nan_to_num(cubic, posinf=0, neginf=0), root_precision)

    def __call__(self, z: Array, root_precision: Array) -> tuple[Array, Array]:
        """The mapped z and the log of the map's slope, given the precisions at some φ."""
        widened = np.fmax(np.fmin(self.root_precision / root_precision, 1e4), 1e-4).astype(z.dtype)
        twice = widened * widened
        skew = (self.third.astype(z.dtype) * twice * widened).clip(-MOST_SKEW, MOST_SKEW) / 6
        # The sites allow for the skew's pull on the mean, but only at the spread that they saw.
        shift = skew * (3 - 3 / twice - MEAN_SQUARE)
        square, root = 2 * BEND * skew, np.sqrt(BEND**2 + z * z)
        return z + square * root + shift, np.log(1 + square * z / root)
