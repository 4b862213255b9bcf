"""A triangular transport map, which straightens a curved ridge or a funnel.

One coordinate leads. At each of its values the others have a conditional mode and covariance;
standardised by those, they are close to standard Normal. So is the leading coordinate itself,
measured by its normal score.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.importance.proposal import TAIL_WEIGHT, Component
from gridbayes.numerics.batched import log_determinant, solve_lower
from gridbayes.numerics.interpolation import RisingCurve
from gridbayes.numerics.resampling import scores_between

SCORE_STEPS = 1e-3, 1.0  # scores rise by at least this over the ridge, and at most this a node
NARROWEST = 0.3  # normal scores, of a carried component: its own may be crushed in a thin part


@dataclass(frozen=True, eq=False)
class TransportMap:
    index: int  # of the leading coordinate
    nodes: Array  # increasing values of the leading coordinate
    centres: Array  # [node, other]
    factors: Array  # [node, other, other]: Cholesky factors of the others' covariance
    mass: Array  # the log of the probability across the ridge, roughly

    def at(self, t: Array) -> tuple[Array, Array]:
        """The others' centre and factor at each value of the leading coordinate."""
        i = np.clip(np.searchsorted(self.nodes, t) - 1, 0, len(self.nodes) - 2)
        along = ((t - self.nodes[i]) / np.diff(self.nodes)[i])[:, None]
        centres = self.centres[i] + along * np.diff(self.centres, axis=0)[i]
        factors = np.diff(self.factors, axis=0)[i]
        factors *= np.clip(along, 0, 1)[:, None]
        factors += self.factors[i]
        return centres, factors

    @cached_property
    def _scores(self) -> Array:
        """Each node's normal score, under the mass along the ridge."""
        heights = np.exp(self.mass - self.mass.max())
        pieces = np.diff(self.nodes) * (heights[1:] + heights[:-1]) / 2 + 1e-300
        plain = scores_between(np.pad(pieces, 1, "edge"))
        # The scores must rise, and must not leap where the mass all but vanishes.
        least, most = SCORE_STEPS
        steps = np.clip(np.diff(plain), least * np.diff(self.nodes) / np.ptp(self.nodes), most)
        scores = np.cumsum([0, *np.maximum(steps, 1e-9)])
        return np.asarray(scores - np.interp(0, plain, scores))

    @cached_property
    def _quantile_curve(self) -> RisingCurve:
        return RisingCurve(self._scores, self.nodes)

    def forward(self, v: Array) -> tuple[Array, Array]:
        """Reference coordinates v[point, dimension], the leading first, as u; and log Jacobians."""
        t, pace = self._quantile_curve(v[:, 0])
        centres, factors = self.at(t)
        others = centres + np.einsum("nij,nj->ni", factors, v[:, 1:])
        return np.insert(others, self.index, t, axis=1), log_determinant(factors.T) + np.log(pace)

    def across(self, u: Array) -> tuple[Array, Array]:
        """How far u[point, dimension] lies off the ridge, in its sds; and the log Jacobian."""
        centres, factors = self.at(u[:, self.index])
        off = np.delete(u, self.index, axis=1) - centres
        return solve_lower(np.moveaxis(factors, 0, -1), off.T).T, log_determinant(factors.T)

    def carry(self, component: Component) -> Component:
        """Roughly the same component in reference coordinates."""
        off, t = self.across(component.centre[None])[0][0], component.centre[self.index]
        ends = t + component.sds[self.index] * np.array([-1, 0, 1])
        low, score, high = np.interp(ends, self.nodes, self._scores)
        widths = [max((high - low) / 2, NARROWEST), *[1.0] * len(off)]
        return Component(
            np.array([score, *off]), np.diag(widths), component.share, (TAIL_WEIGHT, TAIL_WEIGHT)
        )

    @property
    def component(self) -> Component:
        """The one that covers the whole ridge."""
        d = self.centres.shape[1] + 1
        return Component(np.zeros(d), np.eye(d), 1.0, (TAIL_WEIGHT, TAIL_WEIGHT))
