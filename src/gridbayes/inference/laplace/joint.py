"""The posterior density of φ and x together, with its gradient, on one set of coordinates.

A point is [u, ζ]: the unconstrained scales, and each coefficient measured from the compromise
between its prior at that φ and its own data, in that compromise's sds. This partial non-centring
undoes a hierarchy's funnel whether the data are weak or strong. The sds also follow the outcome's
dispersions, as powers of them. Arrays are [draw, coordinate].
"""

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.laplace.predictors import Draws
from gridbayes.inference.laplace.proposal import Proposal
from gridbayes.inference.laplace.sites import StandIn
from gridbayes.inference.latent import Point

NUDGE = 1e-5  # sds: the step of a forward difference in u


class JointDensity:
    def __init__(self, proposal: Proposal) -> None:
        assert proposal.stand_in
        self.model, self.dtype = proposal.stand_in.model, proposal.dtype
        self._rest, self._shape = proposal.rest, proposal.shape
        self._typical, above = proposal.copula.diagonal([0, 1])
        sds = above - self._typical
        self._nudges = NUDGE * sds
        # The stand-in at a typical φ, and then with each dispersion raised by an sd
        raised = sds * [p.name in self.model.dispersions for p in self._rest.block.continuous]
        u = self._typical + np.vstack([0 * sds, np.diag(raised)])
        typical = self._rest.values(u[:1])
        untilted = StandIn(self.model, proposal.stand_in.sites, typical)  # tilts are not data
        gaussian = untilted.given(self._rest.values(u), len(u))
        roots = _side_by_side(*gaussian.root_precisions)
        self._powers = np.nan_to_num(np.log(roots[0] / roots[1:])) / sds[:, None]
        dense = gaussian.dense_part(np.zeros((len(u), self._shape[1], 1)))
        mean = _side_by_side(dense[:, :-1, 0], gaussian.effects(dense, np.zeros(()))[..., 0])[0]
        # What the data add to a coefficient's precision, and to its precision times its mean
        prior = self._prior_precision(typical, 1)
        self._information = np.maximum(np.square(roots[0]) - prior, 0)
        self._pull = mean * (prior + self._information)

    def _prior_precision(self, point: Point, n: int) -> Array:
        """With one row, if that serves for every φ."""
        priors = self.model.stand_ins
        return _side_by_side(*priors.at(point, n if priors.move else 1)[:2])

    def _compromise(self, point: Point, n: int) -> tuple[Array, Array]:
        """Each coefficient's centre and sd, at typical dispersions."""
        variance = 1 / (self._prior_precision(point, n) + self._information)
        return self._pull * variance, np.sqrt(variance)

    def _units(self, u: Array) -> tuple[Point, Array, Array]:
        """φ, and each coefficient's centre and sd there."""
        centre, sd = self._compromise(point := self._rest.values(u), len(u))
        return point, centre, sd * np.exp((u - self._typical) @ self._powers)

    def _as_draws(self, point: Point, x: Array) -> Draws:
        (_, dense, q, labels), n = self._shape, len(x)
        effects = x[:, dense:].reshape(1, n, q, labels).transpose(2, 0, 1, 3)
        return Draws(point, np.hstack([x[:, :dense], np.ones((n, 1))]), effects)

    def draws(self, at: Array) -> Draws:
        u, standard = np.hsplit(at, self._shape[:1])
        point, centre, sd = self._units(u)
        return self._as_draws(point, centre + sd * standard)

    def coordinates(self, u: Array, draws: Draws) -> Array:
        """The inverse of that."""
        _, centre, sd = self._units(u)
        return np.hstack([u, (_coefficients(draws) - centre) / sd])

    def __call__(self, at: Array) -> Array:
        """The log of prior times likelihood."""
        u, standard = np.hsplit(at, self._shape[:1])
        point, centre, sd = self._units(u)
        total = self.model.log_joint(self._as_draws(point, centre + sd * standard), self.dtype)[0]
        total += self._rest(u) + np.log(sd).sum(axis=1)
        return np.where(total < np.inf, total, -np.inf)

    def gradient(self, at: Array) -> Array:
        """Raises Jumps if the density may not be continuous."""
        u, standard = np.hsplit(at, self._shape[:1])
        point, centre, sd = self._units(u)
        nudged = u + np.vstack([0 * self._nudges, np.diag(self._nudges)])[:, None]
        points = list(map(self._rest.values, nudged[1:]))
        draws = self._as_draws(point, centre + sd * standard)
        in_x, rises = self.model.slopes(draws, self.dtype, points)
        here, *there = self._rest(np.vstack(nudged)).reshape(len(nudged), -1)
        slopes = _coefficients(in_x)
        # With ζ held, φ moves x and the Jacobian through each coefficient's centre and sd.
        in_log_sd = (in_standard := slopes * sd) * standard + 1
        old_sd = self._compromise(point, len(u))[1]
        for rise, rest, new in zip(rises, there, points, strict=True):
            rise += rest - here
            if self.model.stand_ins.move:
                new_centre, new_sd = self._compromise(new, len(u))
                rise += np.vecdot(slopes, new_centre - centre)
                rise += np.vecdot(in_log_sd, new_sd / old_sd - 1)
        return np.hstack([rises.T / self._nudges + in_log_sd @ self._powers.T, in_standard])


def _side_by_side(dense: Array, effects: Array) -> Array:
    """[draw, coefficient], from [draw, P] and [q, draw, G]."""
    return np.hstack([dense, *effects])


def _coefficients(draws: Draws) -> Array:
    return _side_by_side(draws.dense[:, :-1], draws.effects[:, 0])
