"""Draws of φ and x, and their importance weights.

φ follows a Gaussian copula, on evenly spread points. Each of its N values has several draws of x
from the stand-in's Gaussian. They are antithetic pairs, since a weight's error is mostly odd.

Small errors in each label's proposal multiply over many labels. So a label's effects may be drawn
several times, at evenly spaced levels, and their weights averaged: an unbiased quadrature, as in
pseudo-marginal methods.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gridbayes.belief import Array
from gridbayes.formula.tree import Value
from gridbayes.inference.density import Density
from gridbayes.inference.laplace.copula import Copula
from gridbayes.inference.laplace.cornish_fisher import CornishFisher
from gridbayes.inference.laplace.marginal_maps import radially
from gridbayes.inference.laplace.predictors import Draws
from gridbayes.inference.laplace.sites import StandIn
from gridbayes.inference.laplace.skews import Skew
from gridbayes.inference.latent import Gaussian, Point
from gridbayes.numerics import batched
from gridbayes.numerics.lattice import GENERATORS, latin_hypercube
from gridbayes.numerics.special import ndtri

LOG_ROOT_2_PI = np.log(2 * np.pi) / 2
# Nodes are logistic quantiles, so wide that a label's weight fades smoothly at both ends.
SCALES = {1: 1.6, 2: 1.2, 3: 1.4}  # by effects a label
PER_COORDINATE = 20  # the work of drawing and summarising one, in row evaluations
EDGE = 2.0**-24  # the nearest that a level comes to 0 or 1 in single precision


class Weighted(NamedTuple):
    draws: Draws
    log_weights: Array  # [N × draw]
    shares: Array  # [node, N × draw, G]: of each label's weight
    scores: Array  # [N, d]: the standard normal points behind φ
    point: Point
    gaussian: Gaussian | None  # let go when draws are kept

    def one_node(self) -> Draws:
        """The draws with one node for each label, picked by its share."""
        if not self.shares.ndim:
            return self.draws
        seed = np.frombuffer(self.log_weights[:1].tobytes(), np.uint32)  # whichever thread runs
        rng = np.random.default_rng(seed)
        left, effects = rng.random(self.shares.shape[1:], np.float32), self.draws.effects
        picked = effects[:, :1].copy()
        for node, share in enumerate(self.shares[:-1]):
            left -= share
            picked[:, 0] += (left > 0) * (effects[:, node + 1] - effects[:, node])
        return self.draws._replace(effects=picked)


@dataclass(frozen=True, eq=False)
class Proposal:
    rest: Density  # the prior of φ, and any likelihood that involves φ alone
    copula: Copula
    stand_in: StandIn | None = None  # None if there is no x
    skews: Sequence[Skew] = ()
    nodes: int = 1  # draws of each label's effects
    dtype: Any = np.float64  # of the arithmetic on rows and labels
    radial: float = 0.0  # how much heavier the dense coefficients' joint tails are made
    rounding: float = 0.0  # what single precision may do to a log weight
    dense_skew: CornishFisher | None = None
    effect_skew: CornishFisher | None = None  # for one node; several follow a skew by themselves

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The numbers of scales, dense coefficients, effects for each label, and labels."""
        if not self.stand_in:
            return self.rest.dimensions, 0, 0, 0
        layout = self.stand_in.model.layout
        return self.rest.dimensions, layout.P, layout.q, layout.G

    @property
    def dimensions(self) -> int:
        d, dense, q, labels = self.shape
        return d + dense + q * labels

    @property
    def costs(self) -> tuple[float, float]:
        """Of a value of φ and of a draw, in evaluations of a row's log likelihood."""
        if not self.stand_in:
            return self.rest.cost, 5 * self.dimensions
        (_, dense, q, labels), rows = self.shape, self.stand_in.model.cost
        each = rows * (self.nodes + dense / 60) / (1 if self.dtype is np.float64 else 3)
        of_scales = self.rest.cost + 3 * self.stand_in.cost + 6 * self.dimensions
        return of_scales, each + PER_COORDINATE * (dense + q * labels * (1 + self.nodes / 3))

    def __call__(self, levels: Array, draws: int, rng: np.random.Generator) -> Weighted:
        """From uniform points [N, d], each with one draw of x or with antithetic pairs."""
        (d, dense, _, _), n = self.shape, len(levels)
        scores, u, log_volume = self.copula(levels)
        z, within = self.variates(n, draws, rng)
        found = self.at(u, z, *self.standard_nodes(within))
        log_volume = log_volume[:, None] + np.square(z).sum(axis=2) / 2
        log_weights = found.log_weights + log_volume.ravel() + (d + dense) * LOG_ROOT_2_PI
        return found._replace(
            log_weights=np.where(log_weights < np.inf, log_weights, -np.inf), scores=scores
        )

    def variates(self, n: int, draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Normals z[N, draw, P], and [q, N × draw, G] for `standard_nodes`: normal, or else uniform
        about 0. Each coordinate's size is stratified, which evens out most of its even errors."""
        (_, dense, q, labels), pairs = self.shape, max(1, draws // 2)
        x = latin_hypercube(n * pairs, dense + q * labels, rng)
        x = np.copysign(x / 2, rng.random(x.shape, np.float32) - 0.5)
        normal = np.s_[:, : dense if self.nodes > 1 else None]
        x[normal] = ndtri(x[normal] + 0.5)
        x = x.reshape(n, pairs, x.shape[1])
        z, within = np.split(np.hstack([x, -x][:draws]), [dense], axis=2)
        return z, within.reshape(n * draws, q, labels).swapaxes(0, 1)

    def standard_nodes(self, variates: Array) -> tuple[Array, Array]:
        """Effects [q, node, ...] from variates [q, ...], and minus the log of their density."""
        q, nodes, z = len(variates), self.nodes, variates[:, None].astype(self.dtype)
        if nodes == 1:
            return z, np.square(z).sum(axis=0) / 2 + float(q * LOG_ROOT_2_PI)
        steps = np.array(GENERATORS[q])[:, None] * np.arange(nodes) % nodes / nodes
        levels = (z + 0.5) / (nodes if q == 1 else 1) + steps[..., None, None].astype(self.dtype)
        levels = (levels if q == 1 else levels - (levels >= 1)).clip(EDGE, 1 - EDGE)
        low, high, scale = np.log(levels), np.log(1 - levels), SCALES[q]
        return scale * (low - high), float(q * np.log(scale)) - (low + high).sum(axis=0)

    def at(self, u: Array, z: Array, within: Array, log_volumes: Array) -> Weighted:
        """At φ = u[N, d], with standardised x: z[N, draw, P] and within[q, node, N × draw, G].

        The weights lack the density of u and z.
        """
        (n, draws, _), point = z.shape, self.rest.values(u)
        scales = {name: np.repeat(x, draws) for name, x in point.items()}
        log_weights, shares = np.repeat(self.rest(u), draws), np.ones(())
        if not self.stand_in:
            drawn = Draws(scales, np.ones((n * draws, 1)), within)
            return Weighted(drawn, log_weights, shares, u, point, None)
        gaussian = self.stand_in.given(point, n)
        dense, log_jacobian = self._dense(
            z, gaussian, point, scores := self.copula.marginal_scores(u)
        )
        effects, log_slopes = self._effects(within, dense, gaussian, scores)
        drawn = Draws(scales, dense.mT.reshape(n * draws, -1), effects)
        total, each = self.stand_in.model.log_joint(
            drawn, self.dtype, by_label=len(log_volumes) > 1
        )
        each = each + (log_volumes + log_slopes)
        if len(each) > 1:
            peak = np.maximum(each.max(axis=0), -1e30)
            sums = (shares := np.exp(each - peak)).sum(axis=0)
            each, shares = (np.log(sums / len(each)) + peak)[None], shares / (sums + 1e-30)
        log_weights += total + log_jacobian.ravel() + each[0].sum(axis=1, dtype=float)
        return Weighted(drawn, log_weights, shares, u, point, gaussian)

    def _dense(
        self, z: Array, gaussian: Gaussian, point: Point, scores: Array
    ) -> tuple[Array, Array]:
        """The coefficients [N, P + 1, draw], and the log Jacobian [N, draw] of the Gaussian too."""
        z, log_jacobian = radially(z, self.radial)
        log_jacobian -= gaussian.log_determinant[:, None]
        for skew in self.skews:
            z, log_slope = skew(z, gaussian, point)
            log_jacobian += log_slope
        if self.dense_skew:
            z, log_slope = self.dense_skew(scores, z.astype(self.dtype))
            log_jacobian += log_slope.sum(axis=2)
        return gaussian.dense_part(z.mT), log_jacobian

    def _effects(
        self, within: Array, dense: Array, gaussian: Gaussian, scores: Array
    ) -> tuple[Array, Value]:
        """Given the dense coefficients; and the log slope [node, N × draw, G] of their skew."""
        (q, nodes, _, labels), (n, _, draws) = within.shape, dense.shape
        z, log_slopes = within.reshape(q, nodes, n, draws, labels), 0.0
        if self.effect_skew and self.nodes == 1:
            z, each = self.effect_skew(scores, np.concatenate(z, axis=3))
            z = np.moveaxis(z.reshape(nodes, n, draws, q, labels), 3, 0)
            log_slopes = each.reshape(nodes, n * draws, q, labels).sum(axis=2)
        centres = gaussian.effects(dense, np.zeros(())).mT[:, None].astype(z.dtype, order="C")
        lower = gaussian.within[:, :, None, :, None].astype(z.dtype)
        return np.reshape(centres + batched.solve_transposed(lower, z), within.shape), log_slopes

    def _newton_step(self, batch: Weighted, draws: Draws) -> tuple[Gaussian, Array, Array]:
        """The stand-in's Gaussian, and the step's parts [N, P, draw] and [q, N, G, draw]."""
        assert self.stand_in
        (_, dense, q, labels), n = self.shape, len(batch.scores)
        gaussian = batch.gaussian or self.stand_in.given(batch.point, n)
        gradient, each = self.stand_in.model.slopes(draws, self.dtype)[0], len(draws.dense) // n
        return gaussian, *gaussian.solve(
            gradient.dense[:, :-1].reshape(n, each, dense).mT,
            gradient.effects.reshape(q, n, each, labels).mT,
        )

    def stepped(self, batch: Weighted, draws: Draws) -> tuple[Gaussian, Draws]:
        """The stand-in's Gaussian, and a batch's draws after one step of Newton's method."""
        gaussian, of_dense, of_effects = self._newton_step(batch, draws)
        moved = draws.dense.copy()
        moved[:, :-1] += of_dense.mT.reshape(len(moved), -1)
        effects = draws.effects + of_effects.mT.reshape(draws.effects.shape)
        return gaussian, Draws(draws.scales, moved, effects)

    def standardised_gradient(self, batch: Weighted) -> tuple[Array, Array]:
        """Of the log density in the normals behind a batch: [N, draw, P] and [N, draw, q × G]."""
        gaussian, dense, effects = self._newton_step(batch, batch.draws)
        effects = np.einsum("jing,jngk->ingk", gaussian.within, effects)
        effects += gaussian.between[:, :, :-1].mT @ dense
        of_effects = effects.transpose(1, 3, 0, 2).reshape(len(dense), dense.shape[2], -1)
        return dense.mT @ gaussian.dense[:, :-1, :-1], of_effects
