"""How many plain points make a search for rare events needless.

An event that n points miss has a chance of about 1/n at most. Interval arithmetic bounds how far a
formula can move in any such event, and so how much of a moment it can hide. A jump or a kink of
ordinary size then needs only some tens of thousands of points, and a huge one needs a search.
A pilot in a few dimensions is spread far into its tails, and misses far less than 1/n there.
"""

from collections.abc import Set

import numpy as np

from gridbayes.formula.operations import ANYTHING, OPERATIONS, rule_of
from gridbayes.formula.program import evaluate
from gridbayes.formula.properties import Range, bounds, curvature, is_monotone, may_stick, switches
from gridbayes.formula.tree import Formula, Value, Variable, gap, parts
from gridbayes.inference.fitted import Fitted
from gridbayes.inference.sample import MOMENT_TARGET, WeightedSample

RELATIVE_TARGET = 1e-2  # of a mean, as a share of the mean absolute value
BEYOND = 0.5  # of the range that a pilot shows, on each side: about 8 sds in all
COMMON, FEW_EDGES = 1e-3, 4  # the chance on each side of an edge that is in no tail; and edges
SLIGHT = 1e-3  # of the average weight; a lighter point is already far out


def is_piecewise_linear(formula: Value, discrete: Set[str]) -> bool:
    """Whether it has only sums and products, apart from what it makes of the discrete variables."""
    rules = (rule_of(part.op) for part in parts(formula) if part.args and part.names - discrete)
    return all(rule.linear and not rule.grows_fast for rule in rules)


class Unseen:
    """Of formulas in the variables that are `used`."""

    def __init__(self, fitted: Fitted, pilot: WeightedSample, used: list[str]) -> None:
        p, *columns = (x.ravel() for x in pilot.flat(*map(Variable, used)))
        self._fitted, self._p = fitted, p[p > 0] / p.sum()
        self._values = {name: x[p > 0] for name, x in zip(used, columns, strict=True)}
        self._ranges = {name: fitted.ranges.get(name, ANYTHING) for name in used}

    def moments(self, formula: Value) -> tuple[float, float, float, float]:
        """Roughly: its mean, sd, mean absolute value and mean absolute deviation."""
        x = evaluate(formula, self._values)
        steps = x - (mean := self._p @ x)
        return mean, np.sqrt(self._p @ np.square(steps)), self._p @ abs(x), self._p @ abs(steps)

    def points(
        self, formula: Value, power: int, allowed: float, rough: bool, harmless: float = 0.0
    ) -> float:
        """For its mean (1), or its sd too (2), to be within `allowed` times the target.

        A sample that is `rough` in its tails is no measure of a mean that rests on them. An error
        under `harmless` will do in any case.
        """
        (mean, sd, size, _), target = self.moments(formula), MOMENT_TARGET * allowed
        reach = np.abs(np.subtract(self._range(formula), mean)).max()
        # An event adds to the sd too, so it moves the mean by 1/√n sds at most (Cauchy-Schwarz).
        in_sds = (reach / sd) ** 2 / 2 if power == 2 else np.fmin(reach / sd, 1 / target)
        needs = np.array([in_sds / target, reach / size / RELATIVE_TARGET / allowed])
        if not needs.max() <= len(self._p):
            needs[(needs * self._beyond(formula) < 1) & [True, not rough]] = 0
        return float(
            np.nan_to_num(np.fmin(needs.max(), reach / harmless), nan=np.inf, posinf=np.inf)
        )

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

    def _switched(self, value: Formula) -> bool:
        """Whether it is linear but for one switch that is seen both ways, like a spike and slab."""
        own = value.names & self._fitted.with_point_masses
        if len(own) != 1 or self._ranges[switch := min(own)] != (0, 1):
            return False
        common = COMMON < self._p @ (self._values[switch] == 1) < 1 - COMMON
        return common and switch in self._fitted.discrete and is_piecewise_linear(value, own)

    def _range(self, value: Value) -> Range:
        """With every comparison open, and the linear parts well beyond what the pilot shows."""
        if not isinstance(value, Formula):
            return value, value
        smooth = not may_stick(value, self._fitted.with_point_masses)
        if (smooth and (value.op not in OPERATIONS or curvature(value) == 0)) or self._switched(
            value
        ):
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
