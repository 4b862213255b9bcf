"""A shift, a scale and a skew for each standardised coefficient, which follow φ.

An effect that rests on few counts is skewed, and its sites suit only a typical φ. Each such error
in the proposal is slight, but the weights multiply hundreds of them. So the gradient of the log
weight along each coordinate z is regressed on Hermite polynomials, as a + b z + c (z² − 1). By the
Cornish-Fisher expansion, a + z / √(1 − b) + c (z² − 1) / 3 then nearly has the true density.
Each of a, b and c is a sum of quadratics in the normal scores of φ.
"""

from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array

REACH = 2.5  # normal scores of φ, beyond which the quadratics are held level
LIMITS = (-1, 1), (-0.5, 0.5), (-0.33, 0.33)  # of a, b and c; beyond them the expansion is no guide
STEEPEST = 1.0  # a gradient is clipped to this, or a few draws that met a wall would decide the fit
BEND = 3.0  # sds, beyond which the square goes on straight, so that the map keeps rising
MEAN_SQUARE = 18.933  # of the bent z², which is 2 BEND √(BEND² + z²), under a standard normal


def _basis(scores: Array) -> Array:
    scores = scores.clip(-REACH, REACH)
    return np.hstack([np.ones((len(scores), 1)), scores, np.square(scores)])


class CornishFisher(NamedTuple):
    coefficients: Array  # [a b c, term in φ, coordinate]

    @classmethod
    def of(cls, scores: Array, z: Array, gradient: Array) -> "CornishFisher":
        """From φ's scores [N, d], and standard normals and that gradient [N, draw, coordinate]."""
        gradient = np.nan_to_num(gradient).clip(-STEEPEST, STEEPEST)
        products = np.array([gradient * h for h in (1, z, (z * z - 1) / 2)])
        pairs = products.reshape(3, len(z), 2, -1, z.shape[2]).mean(axis=2)  # antithetic
        solver = np.linalg.pinv(basis := _basis(scores))
        coefficients = solver @ pairs.mean(axis=2)
        scatter = np.square(pairs - (basis @ coefficients)[:, :, None]).mean(axis=2)
        noise = np.square(solver) @ scatter / pairs.shape[2]
        # Shrunk as by James and Stein, so that a coefficient that is mostly noise is dropped
        return cls(coefficients * np.fmax(1 - noise / np.square(coefficients), 0))

    def __call__(self, scores: Array, z: Array) -> tuple[Array, Array]:
        """The mapped z[..., N, draw, coordinate], and the log of the map's slope."""
        each = (_basis(scores) @ self.coefficients)[:, :, None].astype(z.dtype)
        a, b, c = (x.clip(*limits) for x, limits in zip(each, LIMITS, strict=True))
        scale, root = 1 / np.sqrt(1 - b), np.sqrt(BEND**2 + z * z)
        square = 2 * BEND / 3 * c
        return a - MEAN_SQUARE / 3 * c + scale * z + square * root, np.log(
            scale + square * z / root
        )
