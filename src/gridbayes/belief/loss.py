"""What a wrong guess costs. A loss takes arrays of decisions and truths that broadcast."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gridbayes.belief.arrays import Array
from gridbayes.errors import Error

Loss: TypeAlias = Callable[[Array, Array], Array]


class Estimate(NamedTuple):
    """The guess with the least expected loss, and that loss."""

    value: float
    expected_loss: float


def absolute(decision: Array, truth: Array) -> Array:
    """The size of the miss. The best guess is the median."""
    return np.asarray(np.abs(decision - truth))


def squared(decision: Array, truth: Array) -> Array:
    """The square of the miss. The best guess is the mean."""
    return np.asarray((decision - truth) ** 2)


def all_or_nothing(decision: Array, truth: Array) -> Array:
    """Every miss costs the same. The best guess is the mode."""
    return np.where(decision == truth, 0.0, 1.0)


def lopsided(too_low: float, too_high: float) -> Loss:
    """A cost per unit of guessing low and another of guessing high.

    The best guess is the quantile at too_low / (too_low + too_high).
    """
    if not (too_low > 0 and too_high > 0):
        raise Error(f"Both costs must be above 0, but they are {too_low} and {too_high}.")

    def loss(decision: Array, truth: Array) -> Array:
        miss = decision - truth
        return np.asarray(np.where(miss < 0, -too_low * miss, too_high * miss))

    return loss


def resolve(loss: str | Loss) -> Loss:
    """A loss from its name, or the function itself."""
    named: dict[str, Loss] = {"absolute": absolute, "squared": squared}
    if callable(loss):
        return loss
    if not isinstance(loss, str) or loss not in named:
        raise Error(
            f'There is no loss called {loss!r}. Use "absolute", "squared", '
            "gb.lopsided(too_low, too_high) or a function loss(decision, truth)."
        )
    return named[loss]
