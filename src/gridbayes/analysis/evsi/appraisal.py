"""The EVSI of a plan to the target accuracy, and the size of plan that gains most over its cost."""

import numpy as np

from gridbayes.analysis.decision.utility import FEW_ACTIONS, Utilities, rivals
from gridbayes.analysis.evppi.partial import tolerance
from gridbayes.analysis.evsi.plans import MAX_OBSERVATIONS, Draw, Plan
from gridbayes.analysis.evsi.preposterior import Preposterior
from gridbayes.inference.sample import MARGIN, Estimate

MAX_WORK = 2.5e8  # of one round on one replicate, in data sets times points; a few seconds in all
BRIEF = MAX_WORK / 25  # for a plan that nobody asked about
THINNING = 1e-6  # of the payoffs' scale: what leaving out the slightest points can cost
SMALL = 8  # observations, up to which the net gain moves in fits and starts


class Appraisal:
    """Values one plan at any size."""

    def __init__(self, utilities: Utilities, plan: Plan, brief: bool = False) -> None:
        self._plan, self._utilities = plan, rivals(plan.fitted, utilities)
        self._budget = BRIEF if brief else MAX_WORK
        self.tolerance = tolerance(plan.fitted, utilities)
        self._links = [batch.distribution.names for line in plan.lines for batch in line]
        self._preposterior = Preposterior(plan.fitted, self._utilities, self._links)

    def evsi(self, size: int | None = None, to_beat: float = -np.inf) -> Estimate:
        """A plan that is plainly worth less than `to_beat` may be valued more roughly."""
        evpi, plan = self._utilities.evpi, self._plan if size is None else self._plan.scaled(size)
        if evpi <= self.tolerance:
            return Estimate(0.0, evpi and self.tolerance)
        best, draws = Estimate(0.0, np.inf), plan.draws()
        for estimate in self._screened(draws).estimates(draws, self._budget):
            best = estimate if estimate.error <= 2 * best.error else best
            beaten = best.value + best.error < to_beat
            if best.error <= self.tolerance * (2 if beaten else MARGIN):
                break
        value = float(np.clip(best.value, 0, evpi))
        error = best.error + abs(best.value - value) + THINNING * self._utilities.scale
        return Estimate(value, error)

    def _screened(self, draws: list[Draw]) -> Preposterior:
        """Of many actions, only those that a trial run of these draws brings near the lead."""
        actions = len(self._utilities.payoffs)
        if actions <= FEW_ACTIONS or 2 * len(near := self._preposterior.rivals(draws)) > actions:
            return self._preposterior
        return Preposterior(self._plan.fitted, self._utilities.among(near), self._links)

    def curve(self, price: float) -> dict[int, Estimate]:
        """The EVSI at each size that a search for the highest net gain tries, 0 among them."""
        tried = {0: Estimate(0.0, 0.0)}

        def net(size: int) -> float:
            return tried[size].value - price * size

        def attempt(size: int) -> None:
            if size not in tried and size <= MAX_OBSERVATIONS:
                tried[size] = self.evsi(size, max(map(net, tried)) + price * size)

        # No more is ever worth buying than perfect information would pay for. The EVSI only falls
        # with the size, so the descent stops once it is no more than the best net gain.
        size = int(min(self._utilities.evpi / price, MAX_OBSERVATIONS))
        size = size // 2 if size > 2 * SMALL else size
        while size:
            attempt(size)
            step = 4 if size > 4 * SMALL else 2
            size = size // step if tried[size].value > max(map(net, tried)) else 0
        # The net gain is so flat at its peak that a size within 2**0.25 of the best will do.
        for _ in range(1 + (max(tried, key=net) <= SMALL)):
            best = max(tried, key=net)
            for other in range(best // 2, 2 * best) if best <= SMALL else (best // 2, 2 * best):
                attempt(other)
        around, best = sorted(tried)[1:], max(tried, key=net)
        if best > SMALL and 0 < (i := around.index(best)) < len(around) - 1:
            near = around[i - 1 : i + 2]
            bend, slope, _ = np.polyfit(np.log2(near) - np.log2(best), list(map(net, near)), 2)
            if abs(step := -slope / (2 * bend)) > 0.25:  # to the top of a parabola
                attempt(round(best * 2**step))
        return dict(sorted(tried.items()))
