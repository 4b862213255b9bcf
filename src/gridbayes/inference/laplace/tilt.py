"""A closer Gaussian for each prior that is not Normal and whose scale moves with φ.

A Normal of about its spread stands in for such a prior. In units of that spread, the true log
prior's slope is regressed on each coefficient, so one fit serves every φ.
"""

from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.derivative import Jumps
from gridbayes.inference.laplace.model import LatentModel
from gridbayes.inference.laplace.predictors import Draws
from gridbayes.inference.latent import Precision


class Tilt(NamedTuple):
    """Of the dense coefficients [P] or of the effects [q, 1, G]."""

    slope: Array
    added_precision: Array

    @classmethod
    def of(cls, x: Array, gradient: Array, precision: Array, exact: Array) -> "Tilt":
        """From arrays [..., draw, coefficient]. An `exact` prior has a precision of its own."""
        t, slopes = x * np.sqrt(precision), gradient / np.sqrt(precision)
        mean_t, mean_slope = t.mean(axis=-2, keepdims=True), slopes.mean(axis=-2, keepdims=True)
        bend = ((mean_t - t) * slopes).mean(axis=-2, keepdims=True) / t.var(axis=-2, keepdims=True)
        bend = np.maximum(bend, 0)  # a precision
        slope = mean_slope + bend * mean_t
        used = np.isfinite(slope) & ~exact.any(axis=-2, keepdims=True)
        return cls(np.where(used, slope, 0), np.where(used, bend - 1, 0))


def fitted_tilts(model: LatentModel, probes: Draws) -> tuple[Tilt, Tilt] | None:
    if not (lines := [line for line in model.densities if line not in model.sites]):
        return None
    n, total = len(probes.dense), Draws(probes.scales, 0 * probes.dense, 0 * probes.effects)
    try:
        for line in lines:
            line.add_gradient(total, probes, np.float64)
    except Jumps:
        return None
    precisions, exact = (priors.at(probes.scales, n) for priors in (model.stand_ins, model.priors))
    return (
        Tilt.of(probes.dense[:, :-1], total.dense[:, :-1], precisions[0], exact[0]),
        Tilt.of(probes.effects[:, 0], total.effects[:, 0], precisions[1], exact[1]),
    )


def add_tilts(form: Precision, linear: Draws, model: LatentModel, tilts: tuple[Tilt, Tilt]) -> None:
    """To a quadratic form and to its linear part."""
    precisions = model.stand_ins.at(linear.scales, len(linear.dense))[:2]
    diagonals = np.einsum("nii->ni", form.dense)[:, :-1], np.einsum("iing->ing", form.within)
    slopes = linear.dense[:, :-1], linear.effects[:, 0]
    for tilt, precision, diagonal, slope in zip(tilts, precisions, diagonals, slopes, strict=True):
        diagonal += tilt.added_precision * precision
        slope += tilt.slope * np.sqrt(precision)
