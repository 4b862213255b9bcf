"""A Gaussian copula for the scales φ, from their density along lines through its mode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError, ImproperError
from gridbayes.formula.program import evaluate
from gridbayes.inference.approximation import OverBudget
from gridbayes.inference.density import Density
from gridbayes.inference.importance.modes import distinct, find_modes
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.laplace.marginal_maps import DEEPEST, SCORES, MarginalMap, radially
from gridbayes.language.syntax import listing
from gridbayes.numerics.special import ndtri

COSTLY = 3000  # row evaluations a point, from which the search for modes is sparing
RIVAL = 0.05  # a second mode's share of the points, past which it cannot be ignored
# Distances in sds at which φ's density is tabulated
SCALE_STEPS = np.sinh(np.linspace(-4.5, 4.5, 37))
LEVELLING = np.array([np.inf, 2.5, 1, 0])  # sds, from which the other coordinates stay put
RADIAL = 0.15  # the joint tails are made this much heavier, since a copula misses funnels' mouths


class Copula(NamedTuple):
    maps: Sequence[MarginalMap]  # one for each of φ
    shift: Array  # the mean and the Cholesky factor of the normals that go into the maps
    factor: Array

    def __call__(self, levels: Array) -> tuple[Array, Array, Array]:
        """From uniform points [N, d]: normal scores, the coordinates of φ, and minus the log of
        their density, but for the powers of 2π."""
        scores = ndtri(levels)
        log_volume = np.square(scores).sum(axis=1) / 2 + np.log(np.diag(self.factor)).sum()
        scores, log_radial = radially(scores, RADIAL * (len(self.maps) > 1))
        u = self.shift + scores @ self.factor.T
        for i, marginal_map in enumerate(self.maps):
            u[:, i], log_slope = marginal_map(u[:, i])
            log_volume += log_slope
        return scores, u, log_volume + log_radial

    def placed(self, scores: Array) -> Array:
        """The coordinates of φ [N, d] that have these normal scores in their marginals."""
        return np.array([m(z)[0] for m, z in zip(self.maps, scores.T, strict=True)]).T.reshape(
            scores.shape
        )

    def marginal_scores(self, u: Array) -> Array:
        """The inverse of that."""
        each = [np.interp(x, m.values, SCORES) for m, x in zip(self.maps, u.T, strict=True)]
        return np.array(each).T.reshape(u.shape)

    def diagonal(self, scores: Sequence[float]) -> Array:
        """With every coordinate at each of some scores."""
        return self.placed(np.outer(scores, np.ones(len(self.maps))))


def scale_mode(density: Density) -> Component:
    maxima = find_modes(density, sparing=density.cost > COSTLY)
    names = [parameter.name for parameter in density.block.continuous]
    if not maxima:
        raise FitError(
            f"No values of {listing(names)} were found that can produce the data. Widen the priors."
        )
    mode, *others = distinct(maxima)
    if apart := [other for other in others if other.share > RIVAL]:
        name = names[abs((apart[0].centre - mode.centre) / mode.sds).argmax()]
        raise several_modes(name)
    return mode


def several_modes(name: str) -> FitError:
    return OverBudget(
        f"Searches for the peak of `{name}` end in different places, and separate modes cannot be "
        "sampled among so many parameters. If labels or signs can swap, rule out all but one: "
        "`b ~ HalfNormal(1)`, or `b ~ Normal(0, 10) truncated(a, inf)` to put `b` above `a`."
    )


def fit_copula(
    density: Density, mode: Component, local: bool = False
) -> tuple[Copula, dict[str, int]]:
    """With each parameter's highest moment. A `local` density may soar far from its mode."""
    covariance = mode.basis @ mode.basis.T
    sds, maps, powers = np.sqrt(np.diag(covariance)), [], {}
    # The ridge follows the regression line, but may level off. Each marginal takes the highest.
    levelling = LEVELLING[: 1 if len(sds) == 1 else None]
    followed = np.clip(SCALE_STEPS[:, None], -levelling, levelling)[..., None, None]
    own = (SCALE_STEPS[:, None, None, None] - followed) * np.diag(sds)
    points = mode.centre + followed * covariance / sds[:, None] + own
    heights = density(points.reshape(-1, len(sds))).reshape(points.shape[:-1])
    middle = len(heights) // 2
    for outwards in (heights[middle:], heights[middle::-1]) if local else ():
        soared = np.logical_or.accumulate(outwards > outwards[0] + DEEPEST)
        outwards[:] = np.where(soared[-1], np.minimum.accumulate(outwards), outwards)
        outwards[soared] = -np.inf
    for i, parameter in enumerate(density.block.continuous):
        height = heights[..., i].max(axis=1)
        x = evaluate(density.formulas[parameter.name], density.inputs(points[:, 0, i]))
        size = np.log1p(
            np.nan_to_num(
                abs(x - x[len(x) // 2]) / abs(x[len(x) // 2 + 3] - x[len(x) // 2]), posinf=1e300
            )
        )
        # A moment is infinite if its integrand is rising at either end, and is not negligible.
        # Under a proper prior, a rise far along the regression line is only another ridge's foot.
        mass = heights[:, -3 if parameter.prior.proper else 0 :, i].max(axis=1)
        mass += 0 if density.sides[i] else np.log1p(abs(SCALE_STEPS))
        ends = np.array([(mass + k * size)[[[0, -1], [2, -3]]] for k in range(3)])
        rising = ends[:, 0] > np.maximum(ends[:, 1] - 0.01, mass.max() - DEEPEST)
        finite = ~rising.any(axis=1)
        if not finite[0]:
            raise _unbounded(parameter.name, parameter.prior.proper)
        powers[parameter.name] = 2 if all(finite) else 1 if finite[1] else 0
        standard = MarginalMap.of(SCALE_STEPS, height)
        maps.append(MarginalMap(mode.centre[i] + sds[i] * standard.values))
    correlation = covariance / sds / sds[:, None]
    return Copula(maps, np.zeros(len(maps)), np.linalg.cholesky(correlation)), powers


def _unbounded(name: str, proper: bool) -> FitError:
    if proper:
        return FitError(
            f"The data say too little of `{name}` for its vague prior, so its posterior is too "
            "wide to compute. Give it a more informative prior, such as HalfNormal for a scale."
        )
    return ImproperError(
        f"The posterior is improper: the data do not pin down `{name}`, so its total probability "
        "is infinite. Give it a proper prior, such as Normal(0, 10), or HalfNormal(1) for a scale."
    )
