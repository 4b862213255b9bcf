"""Quantiles of a quantity that has a value with probability of its own, as a spike and slab has.

The axis is cut at that value, and the atom is spread evenly over a gap there. That leaves a
continuous distribution, whose quantiles give the true ones when the gap is closed again.
"""

from dataclasses import dataclass

import numpy as np

from gridbayes.belief import Array
from gridbayes.inference.nested.conditionals import Conditionals, MixedConditionals


@dataclass(frozen=True, eq=False)
class Opened:
    of: Conditionals
    atom: Array  # [row, 1]
    chance: Array  # [row, N]
    gap: Array  # [row, 1]

    @property
    def centre(self) -> Array:
        return self.of.centre

    @property
    def scale(self) -> Array:
        return np.asarray(np.hypot(self.of.scale, self.gap))

    def closed(self, y: Array) -> Array:
        return np.where(y < self.atom, y, np.maximum(y - self.gap, self.atom))

    def cumulative(self, y: Array) -> tuple[Array, Array]:
        inside = (y >= self.atom) & ((closed := self.closed(y)) == self.atom)
        below, density = self.of.cumulative(np.where(inside, np.nextafter(closed, -np.inf), closed))
        level = self.chance / np.maximum(self.gap, 1e-300)
        return below + inside * level * (y - self.atom), np.where(
            inside, level, np.nan_to_num(density)
        )


def opened(of: Conditionals, sd: Array) -> Opened | None:
    """None if no conditional is a single value, or if those of one row differ."""
    parts, shares = (of.parts, of.shares) if isinstance(of, MixedConditionals) else ([of], 1.0)
    if not (single := np.array([part.scale == 0 for part in parts])).any():
        return None
    centres = np.array([part.centre for part in parts])
    atom = np.where(single, centres, -np.inf).max(axis=(0, 2))[:, None]
    if (single & (centres != atom)).any():
        return None
    has = np.isfinite(atom)
    return Opened(of, np.where(has, atom, 0), (single * shares).sum(axis=0), has * sd[:, None])
