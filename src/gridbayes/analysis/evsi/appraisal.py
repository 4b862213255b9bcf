"""The EVSI of a plan to the target accuracy, and the size of plan that gains most over its cost."""

from collections.abc import Iterator

import numpy as np

from gridbayes.analysis.decision.utility import FEW_ACTIONS, Utilities, rivals
from gridbayes.analysis.evppi.partial import tolerance
from gridbayes.analysis.evsi.plans import MAX_OBSERVATIONS, Draw, Plan
from gridbayes.analysis.evsi.preposterior import Preposterior
from gridbayes.inference.sample import MARGIN, Estimate

MAX_WORK = 2.5e8  # of one round on one replicate, in data sets times points; a few seconds in all
BRIEF = MAX_WORK / 25  # for a plan that nobody asked about
THINNING = 1e-6  # of the payoffs' scale: what leaving out the slightest points can cost
ROUGH = 2  # times the tolerance: the error of a size that is only tried on the way to the best
UNKNOWN = Estimate(0.0, np.inf)
SMALL = 8  # observations, up to which the net gain moves in fits and starts


class Appraisal:
    """Values one plan at any size."""

    def __init__(self, utilities: Utilities, plan: Plan, brief: bool = False) -> None:
        self._plan, self._utilities = plan, rivals(plan.fitted, utilities)
        self._budget = BRIEF if brief else MAX_WORK
        self.tolerance = tolerance(plan.fitted, utilities)
        self._links = [batch.distribution.names for line in plan.lines for batch in line]
        self._preposterior = Preposterior(plan.fitted, self._utilities, self._links)

    def evsi(self) -> Estimate:
        return _within(self._estimates(self._plan), MARGIN * self.tolerance, UNKNOWN)

    def _estimates(self, plan: Plan) -> Iterator[Estimate]:
        """Ever better, until the budget ends."""
        if (evpi := self._utilities.evpi) <= self.tolerance:
            yield Estimate(0.0, evpi and self.tolerance)
            return
        draws = plan.draws()
        for found in self._screened(draws).estimates(draws, self._budget):
            value = float(np.clip(found.value, 0, evpi))
            error = found.error + abs(found.value - value) + THINNING * self._utilities.scale
            yield Estimate(value, error)

    def _screened(self, draws: list[Draw]) -> Preposterior:
        """Of many actions, only those that a trial run of these draws brings near the lead."""
        actions = len(self._utilities.payoffs)
        if actions <= FEW_ACTIONS or 2 * len(near := self._preposterior.rivals(draws)) > actions:
            return self._preposterior
        return Preposterior(self._plan.fitted, self._utilities.among(near), self._links)

    def curve(self, price: float) -> dict[int, Estimate]:
        """The EVSI at each size that a search for the highest net gain tries, 0 among them."""
        tried, finer = {0: Estimate(0.0, 0.0)}, dict[int, Iterator[Estimate]]()

        def net(size: int) -> float:
            return tried[size].value - price * size

        def attempt(size: int) -> None:
            if size not in tried and size <= MAX_OBSERVATIONS:
                finer[size] = self._estimates(self._plan.scaled(size))
                tried[size] = _within(finer[size], ROUGH * self.tolerance, UNKNOWN)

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
        # Only the best size needs its full accuracy, and any that may yet prove clearly better.
        while True:
            best = max(tried, key=net)
            close = (n for n in finer if net(n) + tried[n].error > net(best) + self.tolerance)
            if (size := best if best in finer else next(close, 0)) not in finer:
                return dict(sorted(tried.items()))
            tried[size] = _within(finer.pop(size), MARGIN * self.tolerance, tried[size])


def _within(estimates: Iterator[Estimate], allowed: float, best: Estimate) -> Estimate:
    """The first with no more error than that. A later one is believed unless it is far rougher."""
    while best.error > allowed and (found := next(estimates, None)):
        best = found if found.error <= 2 * best.error else best
    return best
