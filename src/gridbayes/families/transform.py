"""The constraining transform: a map from the real line onto the values between two bounds.

The free coordinate is the value itself with no bound, the log of the distance from one bound, and
the logit of the position between two. Bounds and values may be numbers, arrays or formulas.
"""

from math import isinf
from typing import NamedTuple

import numpy as np

from gridbayes.formula.tree import Value, softplus
from gridbayes.numerics.special import expit


def infinite(bound: Value) -> bool:
    return isinstance(bound, float) and isinf(bound)


class Transform(NamedTuple):
    low: Value = -np.inf
    high: Value = np.inf

    @property
    def sides(self) -> int:
        """The number of finite bounds."""
        return 2 - infinite(self.low) - infinite(self.high)

    @property
    def direction(self) -> int:
        """1 if the value rises with its coordinate; −1 under an upper bound alone."""
        return -1 if infinite(self.low) and not infinite(self.high) else 1

    def constrain(self, free: Value) -> Value:
        if self.sides == 2:
            return self.low + (self.high - self.low) * expit(free)
        if self.sides == 0:
            return free
        return self.high - np.exp(free) if infinite(self.low) else self.low + np.exp(free)

    def unconstrain(self, x: Value) -> Value:
        """The inverse. A value on or past a bound gives an infinity."""
        if self.sides == 0:
            return x
        above = 0.0 if infinite(self.low) else np.log(np.maximum(x - self.low, 0.0))
        below = 0.0 if infinite(self.high) else np.log(np.maximum(self.high - x, 0.0))
        return below if infinite(self.low) else above - below

    def log_jacobian(self, free: Value) -> Value:
        """The log of the absolute slope of `constrain`."""
        if self.sides == 2:
            return np.log(self.high - self.low) - softplus(free) - softplus(-free)
        return free if self.sides else 0.0
