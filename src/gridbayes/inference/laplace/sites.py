"""A Gaussian stand-in for each row's likelihood: a quadratic in that row's linear predictors.

Slopes and curvatures are averaged over the predictors' current spread, as in a variational Gaussian
approximation, which centres the proposal on the mean rather than the mode. Newton's method iterates
that to a fixed point. One set of these sites then serves every value of the scales φ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations, product

import numpy as np

from gridbayes.belief import Array
from gridbayes.errors import FitError, ImproperError
from gridbayes.formula.affine import Term
from gridbayes.formula.tree import Value, Variable, names
from gridbayes.inference.approximation import OverBudget
from gridbayes.inference.laplace.model import LatentModel
from gridbayes.inference.laplace.predictors import Draws, RowDensity
from gridbayes.inference.laplace.tilt import Tilt, add_tilts, fitted_tilts
from gridbayes.inference.latent import Gaussian, Point, QuadraticForm
from gridbayes.language.syntax import listing
from gridbayes.numerics import batched
from gridbayes.numerics.differences import REACH

MAX_STEPS = 80
STRIDES = np.array([1, 0, 16, 4, 2, 1 / 2, 1 / 4, 1 / 16, 1 / 64, 1 / 1024])  # of Newton's step
SETTLED = 0.05  # in sds, for each coefficient on average
PATIENCE = 5  # steps in which that grows by as much again, since sites that curve up can cycle
MAX_REFITS, GAIN = 12, 0.1  # and the least gain in the bound that is worth another
NOISE = 1.0  # of that bound
PROBES = 32, 128  # draws from which the predictors' spreads are taken; fewer for many rows
PROBED = 2**19  # rows in all
FIRST_SPREAD = 1e-2  # of a predictor, before anything is known
WEAK = 25.0  # the precision must stay positive with priors this much weaker, as at a larger φ


@cache
def _rule(m: int) -> tuple[Array, Array, Array, Array]:
    """Nodes [m, probe] for a standard normal, exact to degree 5, the origin first. Then
    the weights that turn rises at the others into a mean slope [m], precision [m, m] and rise."""
    axes, ends = REACH * np.eye(m), (1, -1)
    probes = [(x * axis, (4 - m) / 18) for axis in axes for x in ends] + [
        (x * first + y * second, 1 / 36)
        for first, second in combinations(axes, 2)
        for x, y in product(ends, ends)
    ]
    z, w = (np.array(x).T for x in zip(*probes, strict=True))
    return np.c_[np.zeros(m), z], w * z, w * (np.eye(m)[..., None] - z * z[:, None]), w


def _rises(heights: Array) -> Array:
    rises = heights[1:] - heights[0]
    return np.asarray(
        rises if np.isfinite(rises.sum()) else np.nan_to_num(rises, posinf=0, neginf=0)
    )


@dataclass(frozen=True, eq=False)
class Site:
    """Of one line: its log density is about slope · d − d · precision · d / 2, d = η − centre.

    Predictors that are dispersions are `held` out of d. As they move, the slopes are measured
    afresh, and the precisions are all multiplied by one number.
    """

    density: RowDensity
    held: Array  # [predictor]
    centre: Array  # [predictor, row]
    spread: Array
    basis: Array  # [free predictor, direction, row]: steps of one sd

    @classmethod
    def of(
        cls, density: RowDensity, held: Array, centre: Array, deviations: Array, usual: Array
    ) -> "Site":
        """`deviations[predictor, draw, row]` show the spread; if 0, it is the `usual`."""
        sd = np.sqrt(np.square(deviations).mean(axis=1))
        least = 1e-9 * abs(centre) + 1e-12
        spread = np.where(sd > least, sd, usual)
        standard = (deviations / np.maximum(sd, least)[:, None])[~held]
        correlation = np.einsum("idr,jdr->ijr", standard, standard) * (0.999 / deviations.shape[1])
        np.einsum("ii...->i...", correlation)[...] = 1
        site = cls(
            density, held, centre, spread, batched.cholesky(correlation) * spread[~held, None]
        )
        for _ in range(6):  # step back from where the density is 0
            if not (lost := ~np.isfinite(site._own_heights).all(axis=(0, 1))).any():
                break
            site = replace(site, basis=np.where(lost, site.basis / 10, site.basis))
        return site

    def _heights(self, centres: Sequence[Array]) -> Array:
        """[probe, N, row]: about each predictor's centres [N, row]."""
        moves = iter(self._offsets[:, :, None])
        probes = [
            x if held else x + next(moves) for x, held in zip(centres, self.held, strict=True)
        ]
        return np.asarray(self.density.of(probes) * self.density.weights)

    @cached_property
    def _offsets(self) -> Array:
        return np.asarray(np.einsum("ijr,js->isr", self.basis, _rule(len(self.basis))[0]))

    @cached_property
    def _own_heights(self) -> Array:
        return self._heights(list(self.centre[:, None]))

    def _derivatives(self, heights: Array) -> tuple[Array, Array, Array]:
        """The slopes [predictor, N, row], the precisions in sds, and their total size [N]."""
        _, for_slope, for_precision, _ = _rule(len(self.basis))
        slope, precision = (np.tensordot(x, _rises(heights), 1) for x in (for_slope, for_precision))
        bends = np.einsum("iinr->nr", precision)
        size = np.maximum(bends.sum(axis=1), abs(bends).sum(axis=1) / 4) + 1e-300
        return batched.solve_transposed(self.basis[:, :, None], slope), precision, size

    @cached_property
    def _own(self) -> tuple[Array, Array, Array]:
        return self._derivatives(self._own_heights)

    @cached_property
    def precision(self) -> Array:
        """[predictor, predictor, row]"""
        basis = self.basis[:, :, None]
        half = batched.solve_transposed(basis, self._own[1][:, :, 0]).swapaxes(0, 1)
        return batched.solve_transposed(basis, half)

    def bent(self, kept: float) -> Array:
        """The precision with only a share of any upward curvature."""
        if kept == 1:
            return self.precision
        units = self.spread[~self.held] * self.spread[~self.held, None]
        sizes, axes = np.linalg.eigh(np.moveaxis(self.precision * units, -1, 0))
        sizes = np.where(sizes < 0, kept * sizes, sizes)
        return np.asarray(np.moveaxis(axes * sizes[:, None] @ axes.mT, 0, -1) / units)

    def add_to(self, form: QuadraticForm, precision: Array, power: Value) -> None:
        moved = [
            [*self.density.terms[i], Term(None, 1.0, -self.centre[i])]
            for i in np.flatnonzero(~self.held).tolist()
        ]
        for i, j in product(range(len(moved)), repeat=2):
            if i <= j and precision[i, j].any():
                form.add(moved[i], moved[j], Term(None, power, precision[i, j]), self.density.rows)
        for terms, slope in zip(moved, () if self.held.any() else self._own[0], strict=False):
            form.add(terms, None, Term(None, 1.0, -slope[0]), self.density.rows)

    def _moved(self, at: Sequence[Array]) -> tuple[Array, Array]:
        """The slopes [predictor, N, row] and the precisions' multiplier [N] at some dispersions."""
        centres = [x[0] if h else c for x, c, h in zip(at, self.centre, self.held, strict=True)]
        slopes, _, size = self._derivatives(self._heights(centres))
        return slopes, size / self._own[2]

    def add_slopes(self, total: Draws) -> Array:
        """Of its linear part in [x, 1], at each φ. Gives the precisions' multiplier."""
        powers, ones = [], np.ones(total.dense.shape)  # the held predictors read only the last
        for tile in map(total.take, self.density.tiles(len(total.dense), len(self._own_heights))):
            slopes, power = self._moved(
                self.density.predictors(tile._replace(dense=ones[: len(tile.dense)]))
            )
            for i, slope in zip(np.flatnonzero(~self.held).tolist(), slopes, strict=True):
                self.density.add_transposed(tile, i, slope)
                tile.dense[:, -1] -= slope @ self.centre[i]
            powers.append(power)
        return np.concatenate(powers)

    def shortfall(self, precision: Array, means: Draws) -> Array:
        """[N]: the true log density less this quadratic, averaged over the spread about means."""
        at, free, m = self.density.predictors(means), ~self.held, len(self.basis)
        slopes, power = self._moved(at)
        heights = self._heights([x[0] for x in at])
        d = self.density.stacked(means)[free] - self.centre[free, None]
        bend = np.einsum("inr,ijr,jnr->n", d, precision, d)
        bend += np.einsum("ikr,ijr,jkr->", self.basis, precision, self.basis)
        true = heights[0].sum(axis=1) + _rule(m)[3] @ _rises(heights).sum(axis=2)
        return np.asarray(true - np.einsum("inr,inr->n", slopes, d) + power * bend / 2)


class StandIn:
    """The latent Gaussian model in which sites take the place of the likelihood."""

    def __init__(
        self,
        model: LatentModel,
        sites: Sequence[Site],
        scales: Point,
        tilts: tuple[Tilt, Tilt] | None = None,
    ) -> None:
        self.model, self.sites, self._tilts = model, sites, tilts
        self._moving = {
            site: Variable(f"power {i}") for i, site in enumerate(sites) if site.held.any()
        }
        bends = any(len(s.basis) > 1 or (s.precision < 0).any() for s in sites)
        for kept in (1.0, 0.5, 0.0, -1.0) if bends else (1.0,):
            self.form, self._precisions = QuadraticForm(model.layout), {}
            for site in sites:
                self._precisions[site] = site.bent(kept)
                site.add_to(self.form, self._precisions[site], self._moving.get(site, 1.0))
            if not bends or np.isfinite(
                self.given(scales, 1, 1 / WEAK if kept > 0 else 1).log_mass[0]
            ):
                break

    @property
    def cost(self) -> int:
        """Of one φ, in evaluations of a usual row's log likelihood."""
        return self.form.cost + int(3 * self.model.cost * bool(self._moving))

    def given(self, scales: Point, n: int, strength: float = 1.0) -> Gaussian:
        """x given φ."""
        layout = self.model.layout
        linear = Draws(scales, np.zeros((n, layout.P + 1)), np.zeros((layout.q, 1, n, layout.G)))
        powers = {power.name: site.add_slopes(linear) for site, power in self._moving.items()}
        form = self.form.at({**scales, **powers}, n)
        if self._tilts and strength == 1:
            add_tilts(form, linear, self.model, self._tilts)
        form.between[:, :, -1] -= linear.effects[:, 0]
        form.dense[:, -1] -= linear.dense
        form.dense[:, :, -1] -= linear.dense
        log_constant = self.model.stand_ins.add_to(form, scales, strength)
        gaussian = Gaussian.of(form)
        return replace(gaussian, log_mass=gaussian.log_mass + log_constant)

    def log_marginal(self, scales: Point, n: int) -> Array:
        """The log probability of the data given φ, up to a constant."""
        gaussian = self.given(scales, n)
        total = gaussian.log_mass
        if self._moving:
            dense = gaussian.dense_part(np.zeros((n, self.model.layout.P, 1)))
            effects = gaussian.effects(dense, np.zeros(()))
            means = Draws(scales, dense[..., 0], effects[:, None, ..., 0])
            total = total + sum(s.shortfall(self._precisions[s], means) for s in self._moving)
        return np.asarray(np.fmax(total, -np.inf))

    def probes(self, scales: Point, n: int) -> Draws:
        """An antithetic pair of draws of x for each of n values of φ, or many pairs for one."""
        layout, rng = self.model.layout, np.random.default_rng(0)
        pairs = max(1, int(np.clip(PROBED // self.model.cost, *PROBES)) // 2 // n)
        z = [rng.standard_normal(s) for s in ((n, layout.P, pairs), (layout.q, n, layout.G, pairs))]
        gaussian = self.given(scales, n)
        dense = gaussian.dense_part(np.concatenate([z[0], -z[0]], axis=-1))
        effects = gaussian.effects(dense, np.concatenate([z[1], -z[1]], axis=-1))
        return Draws(
            {name: np.repeat(x, 2 * pairs) for name, x in scales.items()},
            dense.mT.reshape(2 * n * pairs, -1),
            effects.mT.reshape(layout.q, 1, 2 * n * pairs, layout.G),
        )

    def refitted(self, probes: Draws, scales: Point, centre: Draws | None = None) -> "StandIn":
        """With sites for the spread of these draws, about `centre` or else their mean."""
        sites = []
        for site in self.sites:
            drawn = site.density.stacked(probes)
            mean = drawn.mean(axis=1)
            at = site.density.stacked(centre or probes.take(slice(1))._replace(scales=scales))[:, 0]
            at = at if centre else np.where(site.held[:, None], at, mean)
            sites.append(Site.of(site.density, site.held, at, drawn - mean[:, None], site.spread))
        tilts = None if centre else fitted_tilts(self.model, probes)
        return StandIn(self.model, sites, scales, tilts)

    def for_spread(self, around: Point, n: int, typical: Point) -> "StandIn":
        """Refitted over n values of φ while that raises the evidence lower bound."""
        best, highest, stand_in, idle = self, -np.inf, self, 0
        for _ in range(MAX_REFITS):
            probes = stand_in.probes(around, n)
            entropy = -stand_in.given(around, n).log_determinant
            bound = self.model.log_joint(probes)[0].mean() + entropy.mean()
            idle = 0 if bound > highest + GAIN else idle + 1
            if bound > highest - NOISE:  # a near tie goes to the later, which has seen the spread
                best, highest = stand_in, max(bound, highest)
            if idle > (not self.model.log_concave):
                break
            stand_in = stand_in.refitted(probes, typical)
        return best


def newton(model: LatentModel, scales: Point, start: Draws) -> tuple[StandIn, Draws]:
    """The stand-in and its mean at one value of φ."""
    sites, here = [], start
    for density in model.sites:
        centre = density.stacked(start)[:, 0]
        spread = FIRST_SPREAD * (1 + abs(centre) / 1000)
        deviations = np.eye(len(centre))[..., None] * spread * np.sqrt(len(centre))
        uses = (names(*(term.factor for term in each)) for each in density.terms)
        held = np.array([not model.dispersions.isdisjoint(used) for used in uses])
        held[density.latent] = False
        sites.append(Site.of(density, held, centre, deviations, spread))
    stand_in, along = (
        StandIn(model, sites, scales),
        {k: np.repeat(x, len(STRIDES)) for k, x in scales.items()},
    )
    for turn in range(MAX_STEPS):
        if not np.isfinite(stand_in.given(scales, 1).log_mass[0]):
            break
        probes = stand_in.probes(scales, 1)
        steps = [
            new.mean(axis=-2, keepdims=True) - old
            for new, old in zip(probes[1:], here[1:], strict=True)
        ]
        trials = Draws(
            along,
            *(old + STRIDES[:, None] * step for old, step in zip(here[1:], steps, strict=True)),
        )
        heights = model.log_joint(trials)[0]
        # The mean lies a little below the peak, so a full step stands unless another is far better.
        slack = 1 + (model.layout.P + model.layout.q * model.layout.G) / 8
        best = (
            0
            if heights[0] > heights.max() - slack
            else int(np.argmax(np.where(STRIDES, heights, -np.inf)))
        )
        here = trials.take(slice(best, best + 1))
        moves = np.concatenate(
            [
                (step / (new.std(axis=-2, keepdims=True) + 1e-300)).ravel()
                for step, new in zip(steps, probes[1:], strict=True)
            ]
        )
        refitted = stand_in.refitted(probes, scales, here)
        widened = (
            max(
                np.max(new.spread / old.spread)
                for new, old in zip(refitted.sites, stand_in.sites, strict=True)
            )
            if sites
            else 1
        )
        stand_in = refitted
        if np.sqrt(np.mean(np.square(moves))) < SETTLED * (1 + turn / PATIENCE) and widened < 2:
            return stand_in, here
    raise _lost(model, start, here, along)


def _lost(model: LatentModel, start: Draws, here: Draws, along: Point) -> FitError:
    """Why Newton's method found no peak. A ray along which the density never falls proves it."""
    flat = [node for node in model.nodes if not node.prior.proper]
    reach = 10.0 ** np.arange(len(STRIDES))[:, None]
    ray = Draws(
        along, *(old + reach * (new - old) for old, new in zip(start[1:], here[1:], strict=True))
    )
    heights = model.log_joint(ray)[0]
    if (
        flat
        and abs(ray.dense[0] - start.dense).max() > 0
        and np.isfinite(heights[0])
        and (np.diff(heights) > -1e-6).all()
    ):
        return ImproperError(
            "The posterior is improper: the data do not pin down "
            f"{listing(node.name for node in flat)}. Give them proper priors, such as "
            "Normal(0, 10)."
        )
    names = listing(node.name for node in flat or model.nodes)
    return OverBudget(
        f"No single peak was found for {names}: the data may not tell them apart. Give them more "
        "informative priors, or drop a predictor that repeats others. Otherwise a sampler such as "
        "PyMC suits this model."
    )
