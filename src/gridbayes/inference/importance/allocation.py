"""Where a sample's next points should go, judged by the influence of those that it has.

To first order an estimate's error is the sum of the points' weights times its influence function,
held here as `[replicate, point]`. Strata whose sums scatter get more points (Neyman allocation),
and a single point that carries much of the sum marks a place that needs a component of its own.
"""

from dataclasses import replace

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.importance.approximation import ImportanceApproximation
from gridbayes.inference.importance.proposal import Component
from gridbayes.inference.sample import MARGIN
from gridbayes.inference.summary import LEVELS
from gridbayes.numerics.special import expit

WORST = 3  # estimates are attended to, since the worst alone changes from one sample to the next
HEAVY = 0.003, 300  # a heavy point's share of the squared influence; and that over the average
ADDED, MAX_COMPONENTS = 8, 192  # at a time and in all, since every point pays for each
RELIEVED = 2.0  # sds of an added component, within which other heavy points need none
MOST_DOUBLINGS = 4  # of one stratum, whose variance is judged from only four replicates
SHARPNESS = 20  # of a quantile's step, per width: about as smooth as a marginal's kernel leaves it


class Allocation:
    def __init__(self, result: ImportanceApproximation) -> None:
        self._sample, worst = result.sample, result.errors_over_targets[-WORST:]
        urgency = np.square(np.clip([ratio for ratio, _, _ in worst], 1e-9, 1e9))
        self._shortfall = max(result.error_over_target / MARGIN, 1) * 2  # aim well inside
        self._urgency = urgency / urgency.sum()
        self._parts = [self._sample.parts(_influence(result, *which)) for _, *which in worst]

    @property
    def _variance_shares(self) -> Array:
        owner = self._sample.owner
        return self._pooled([np.var([np.bincount(owner, r) for r in p], 0) for p in self._parts])

    @property
    def sizes(self) -> Array:
        """Enough to finish, up to twice the points, as is best if errors fall like 1 / n."""
        sizes, first = self._sample.sizes, self._sample.proposal.sizes
        ideal = np.cbrt(self._variance_shares * np.square(sizes, dtype=float))
        ideal *= min(self._shortfall * np.sqrt(ideal.sum()), 2 * sizes.sum() / ideal.sum())
        # A stratum that has yet to meet its heaviest points looks quiet, so all must grow.
        least = first * np.sqrt(sizes.sum() / first.sum())
        doublings = (
            np.round(np.log2(np.maximum(ideal, least) / sizes)).clip(0, MOST_DOUBLINGS).astype(int)
        )
        neediest = (ideal / sizes).argmax()
        doublings[neediest] = max(doublings[neediest], 1)
        return np.asarray(sizes << doublings)

    @property
    def reinforcements(self) -> list[Component]:
        """Components at the heaviest points, each shaped like the nearest one."""
        sample, shares = self._sample, self._pooled([np.square(p.ravel()) for p in self._parts])
        heavy = np.flatnonzero(shares > max(HEAVY[0], HEAVY[1] / sample.points))
        u = sample.u.reshape(len(sample.u), -1)[:, heavy[np.argsort(-shares[heavy])]]
        added, room = list[Component](), min(ADDED, MAX_COMPONENTS - len(sample.sizes))
        while u.size and len(added) < room:
            near = sample.proposal.components[sample.proposal.log_counts(u[:, :1]).argmax()]
            added.append(replace(near, centre=u[:, 0], maps=()))
            u = u[:, np.square(added[-1].whiten(u)).sum(axis=0) > RELIEVED**2]
        return added

    def _pooled(self, variances: list[Array]) -> Array:
        variances = [np.nan_to_num(v, posinf=0) + 1e-300 for v in variances]
        return np.asarray(self._urgency @ [v / v.sum() for v in variances])


def _influence(result: ImportanceApproximation, name: str, figure: str) -> Array | float:
    if not figure:
        return 1.0  # on the evidence
    summary, x = result.summaries[name], result.sample.weighted.values[name]
    value = summary.estimates[figure].value
    if figure in LEVELS:
        return np.asarray(expit(SHARPNESS * (value - x) / summary.width) - LEVELS[figure])
    deviation = x - summary.estimates["mean"].value
    return deviation if figure == "mean" else deviation**2 - value**2
