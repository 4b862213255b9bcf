"""A mode's component, stretched along each of its axes to the posterior's own shape there.

The log of a scale that may vanish has a long tail on one side. No ellipse fits that, and a chain of
defensive components converges slowly. So the density is tabulated along each axis, and normal
scores are carried onto that table's quantiles. The axes stay straight, and so does any ridge.
"""

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.density import Density
from gridbayes.inference.importance.proposal import Component
from gridbayes.numerics.interpolation import RisingCurve
from gridbayes.numerics.resampling import scores_between

_STEPS = 2 * np.sinh(np.linspace(-3.6, 3.6, 97))
PLACES, EDGES = _STEPS[::2], _STEPS[1::2]  # in sds: 0.3 apart at the mode, and out to 37
WIDTHS = np.gradient(PLACES)
FURTHEST = 5.5  # normal scores, past which a map goes on straight


def skewed(density: Density, mode: Component) -> Component | None:
    """None if a table has a gap, or is too steep to interpolate."""
    basis = _nearest_to_coordinates(mode.basis)
    lines = mode.centre + PLACES[:, None] * basis.T[:, None]
    maps = []
    for heights in density(lines.reshape(-1, len(basis))).reshape(len(basis), -1):
        scores = scores_between(np.exp(heights - heights.max()) * WIDTHS)
        kept = abs(scores) < FURTHEST
        if kept.sum() < 3 or not (np.diff(scores[kept]) > 0).all():
            return None
        maps.append(RisingCurve(scores[kept], EDGES[kept]))
    return Component(mode.centre, basis, mode.share, maps=tuple(maps))


def _nearest_to_coordinates(basis: Array) -> Array:
    """The same ellipsoid, with the symmetric square root of its correlations for axes."""
    sds = np.sqrt(np.vecdot(basis, basis))[:, None]
    turn, lengths, _ = np.linalg.svd(basis / sds)
    return np.asarray(sds * (turn * lengths @ turn.T))
