"""Long tails among the dense coefficients, and maps that stretch the proposal along them.

Where a few rows alone inform a coefficient and all point one way, as for a region with no
successes, the likelihood levels off on that side. The posterior then has a long tail in the
direction of those rows' predictor, the longer the wider φ lets it be. A Gaussian would seldom draw
from there, and the sample would not show that it had failed to.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.affine import Term
from gridbayes.formula.tree import take_rows
from gridbayes.inference.laplace.marginal_maps import MarginalMap
from gridbayes.inference.laplace.sites import StandIn
from gridbayes.inference.latent import Design, Gaussian, Point
from gridbayes.numerics.batched import log_sum

# A φ, and the log weights there of z[draw, P] under some skews
Place = tuple[Point, Callable[[Sequence["Skew"], Array], Array]]

STEPS = np.array([-14, -9, -6, -4, -2.5, -1.2, 0, 1.2, 2.5, 4, 6, 9, 14])  # in sds
TESTED = np.array([-4, -2, 0, 2, 4])
NON_GAUSSIAN = 1.5  # an excess in log density, four sds out, that is worth a map
ALIKE = 0.8  # a cosine above which two rows have one direction
MISSES, MOST = 3, 32  # directions in a row that need no map, and directions in all, to try
ACROSS = 16  # draws of the other directions


@dataclass(frozen=True, eq=False)
class Skew:
    """A map along one row's predictor, interpolated between those made at a few values of φ."""

    stand_in: StandIn
    design: Design
    step: Array  # [P]: the direction, in the coefficients themselves
    lengths: Array  # rising: how far the priors let the tail run at each of those values
    maps: Sequence[MarginalMap]

    def __call__(self, z: Array, gaussian: Gaussian, point: Point) -> tuple[Array, Array]:
        """Standardised coefficients z[N, draw, P], stretched; and the log Jacobian [N, draw]."""
        direction = _directions(gaussian, self.design, point)[0]
        along, length = (z @ direction)[..., 0], _length(self.stand_in, self.step, point, len(z))
        moved, slope = np.zeros(along.shape), np.ones(along.shape)
        for marginal_map, own in zip(self.maps, np.eye(len(self.maps)), strict=True):
            strength = np.interp(length, [0, *self.lengths], [0, *own])[:, None]
            mapped, log_slope = marginal_map(along)
            moved += strength * (mapped - along)
            slope += strength * np.expm1(log_slope)
        return z + moved[..., None] * direction.mT, np.log(slope)


def _length(stand_in: StandIn, step: Array, point: Point, n: int) -> Array:
    """[N]: the priors' sd along a step."""
    return np.asarray((stand_in.model.stand_ins.at(point, n)[0] @ np.square(step) + 1e-12) ** -0.5)


def _directions(gaussian: Gaussian, design: Design, point: Point) -> tuple[Array, Array]:
    """The unit vectors [N, P, row] in z that move each row's predictor, and its sd [N, row]."""
    labels = design.labels if design.touches_effects else None
    loadings = gaussian.loadings(design.at(point), labels).dense
    sd = np.linalg.norm(loadings, axis=1)
    return loadings / (sd[:, None] + 1e-300), sd


def find_skews(stand_in: StandIn, places: Sequence[Place]) -> list[Skew]:
    """`places` are ever larger values of φ. Long tails are looked for at the middle one.

    Each map mends what the earlier ones have left, and so is applied before them.
    """
    point, log_weights = places[len(places) // 2]
    gaussian, skews, tried = stand_in.given(point, 1), list[Skew](), list[Array]()
    for site in stand_in.sites if stand_in.model.layout.P else ():
        for i in site.density.latent:
            (directions,), (sds,) = _directions(gaussian, site.density.designs[i], point)
            misses = 0
            for row in islice(_least_known(directions, sds, tried), MOST):
                low, near, here, far, high = log_weights(
                    skews, np.outer(TESTED, directions[:, row])
                )
                if max(low + (far - near), high - (far - near)) - here < NON_GAUSSIAN:
                    if (misses := misses + 1) == MISSES:
                        break
                    continue
                picked = partial(take_rows, rows=np.array([row]))
                terms = [Term(*map(picked, term)) for term in site.density.terms[i]]
                ends = gaussian.dense_part(np.outer(directions[:, row], [0, 1])[None])[0, :-1]
                design, step = Design(stand_in.model.layout, terms, 1), ends[:, 1] - ends[:, 0]
                skews, misses = [_tabulated(stand_in, design, step, places, skews), *skews], 0
    return skews


def _tabulated(
    stand_in: StandIn, design: Design, step: Array, places: Sequence[Place], skews: Sequence[Skew]
) -> Skew:
    maps = {}
    for point, log_weights in places:
        direction = _directions(stand_in.given(point, 1), design, point)[0][0, :, 0]
        # Averaged over the other directions, since the line through the centre is not typical
        others = np.random.default_rng(0).standard_normal((ACROSS // 2, len(direction)))
        others -= np.outer(others @ direction, direction)
        z = STEPS[:, None, None] * direction + np.r_[others, -others]
        excess = log_sum(log_weights(skews, np.vstack(z)).reshape(len(STEPS), -1), axis=1)
        # Where the density is 0 at the centre, as at an extreme φ, there is no shape to follow.
        middle = excess[len(STEPS) // 2]
        excess = excess - middle if np.isfinite(middle) else np.zeros(len(STEPS))
        height = np.minimum(excess - STEPS**2 / 2, 3 - 0.3 * abs(STEPS))  # it must fall in the end
        maps[float(_length(stand_in, step, point, 1)[0])] = MarginalMap.of(STEPS, height)
    return Skew(stand_in, design, step, np.array(sorted(maps)), [maps[x] for x in sorted(maps)])


def _least_known(directions: Array, sds: Array, tried: list[Array]) -> Iterator[int]:
    """Rows by falling sd, each in a direction unlike any in `tried`, to which it is added."""
    fresh = sds > 0
    for direction in tried:
        fresh &= abs(direction @ directions) < ALIKE
    while fresh.any():
        row = int(np.argmax(sds * fresh))
        tried.append(directions[:, row])
        fresh &= abs(tried[-1] @ directions) < ALIKE
        yield row
