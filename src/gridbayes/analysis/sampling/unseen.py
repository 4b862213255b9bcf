"""How many plain points make a search for rare events needless.

An event that n points miss has a chance of about 1/n at most. Interval arithmetic bounds how far a
formula can move in any such event, and so how much of a moment it can hide. A jump or a kink of
ordinary size then needs only some tens of thousands of points, and a huge one needs a search.
A pilot in a few dimensions is spread far into its tails, and misses far less than 1/n there.
"""

import numpy as np

from gridbayes.formula.operations import ANYTHING, OPERATIONS
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import Range, bounds, curvature, is_monotone, may_stick, switches
from gridbayes.formula.tree import Formula, Value, Variable, gap, parts
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.sample import MOMENT_TARGET, WeightedSample

RELATIVE_TARGET = 1e-2  # of a mean, as a share of the mean absolute value
BEYOND = 0.5  # of the range that a pilot shows, on each side: about 8 sds in all
COMMON, FEW_EDGES = 1e-3, 4  # the chance on each side of an edge that is in no tail; and edges
SLIGHT = 1e-3  # of the average weight; a lighter point is already far out


class Unseen:
    """Of formulas in the variables that are `used`."""

    def __init__(self, fitted: Fitted, pilot: WeightedSample, used: list[str]) -> None:
        p, *columns = (x.ravel() for x in pilot.flat(*map(Variable, used)))
        self._fitted, self._p = fitted, p[p > 0] / p.sum()
        self._values = {name: x[p > 0] for name, x in zip(used, columns, strict=True)}
        self._ranges = {name: fitted.ranges.get(name, ANYTHING) for name in used}

    def mean(self, formula: Value) -> float:
        """Roughly."""
        return float(self._p @ evaluate(formula, self._values))

    def points(self, formula: Value, power: int, allowed: float, rough: bool) -> float:
        """For its mean (1), or its sd too (2), to be within `allowed` times the target.

        A sample that is `rough` in its tails is no measure of a mean that rests on them.
        """
        x = evaluate(formula, self._values)
        mean, size, target = self._p @ x, self._p @ abs(x), MOMENT_TARGET * allowed
        sd = np.sqrt(self._p @ np.square(x - mean))
        reach = np.abs(np.subtract(self._range(formula), mean)).max()
        # An event adds to the sd too, so it moves the mean by 1/√n sds at most (Cauchy-Schwarz).
        in_sds = (reach / sd) ** 2 / 2 if power == 2 else np.fmin(reach / sd, 1 / target)
        needs = np.array([in_sds / target, reach / size / RELATIVE_TARGET / allowed])
        if not needs.max() <= len(x):
            needs[(needs * self._beyond(formula) < 1) & [True, not rough]] = 0
        return float(np.nan_to_num(needs.max(), nan=np.inf, posinf=np.inf))

    def _beyond(self, formula: Value) -> float:
        """The chance past the pilot's furthest points, across each jump or kink.

        It is infinite unless nothing else can be missed, as a thin slice between two of them can.
        """
        edges = [
            edge.args[0] - edge.args[1] if edge.op is gap else edge for edge in switches(formula)
        ]
        steps = any(part.op in (np.floor, np.ceil) for part in parts(formula))
        if steps or not 0 < len(edges) <= FEW_EDGES or not all(map(is_monotone, edges)):
            return np.inf
        sides = [evaluate(edge, self._values) for edge in edges]
        far = [x for x in sides if not COMMON < self._p @ (x > 0) < 1 - COMMON]
        if len(sides) > len(far) + 1 or formula.names & self._fitted.with_point_masses:
            return np.inf
        return float(sum(self._p[[x.argmin(), x.argmax()]].sum() for x in far))

    def _range(self, value: Value) -> Range:
        """With every comparison open, and the linear parts well beyond what the pilot shows."""
        if not isinstance(value, Formula):
            return value, value
        smooth = not may_stick(value, self._fitted.with_point_masses)
        if smooth and (value.op not in OPERATIONS or curvature(value) == 0):
            x = evaluate(value, self._values)[self._p > SLIGHT * self._p.mean()]
            ends = np.array([x.min(), x.max()]) + BEYOND * np.ptp(x) * np.array([-1, 1])
            low, high = ends.clip(*bounds(value, self._ranges))
            return low, high
        if isinstance(value, Variable):
            return self._ranges[value.name]
        args = {str(i): self._range(arg) for i, arg in enumerate(value.args)}
        low, high = bounds(Formula(value.op, tuple(map(Variable, args))), args)
        if value.op in (np.floor, np.ceil):
            return low - 1, high + 1
        if value.op in (np.minimum, np.maximum):  # however far off the kink, its slope counts
            widest = max(b - a for a, b in args.values())
            if value.op is np.maximum:
                return low, max(high, low + widest)
            return min(low, high - widest), high
        return low, high
