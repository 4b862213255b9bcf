"""The local maxima of a function along some lines, by an adaptive scan.

Where turning points crowd together, the scan is too coarse for the function, and a higher peak may
lie between two points. Those stretches are bisected until the turning points stand apart. A
smooth function therefore costs one call, and a periodogram is resolved to the width of its lobes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridbayes.belief import Array

RIPPLE = 0.05  # a change in a log density that is too small to make a peak
ROUNDING = 1e-7  # of a log density; far from a mode, its sums over rows are this noisy
CROWDED = 2  # points; pure noise turns every 1.5, and a resolved curve less often than this


class Peaks(NamedTuple):
    u: Array  # [peak, dimension], the highest first
    height: Array
    points: int  # that were evaluated
    resolved: bool  # whether the budget sufficed


def scan(f: Callable[[Array], Array], lines: Array, budget: int) -> Peaks:
    """`lines[line, point, dimension]` are in order along each line. The budget counts points."""
    u, line = lines.reshape(-1, lines.shape[2]), np.repeat(np.arange(len(lines)), lines.shape[1])
    height = f(u)
    while True:
        turns, is_peak = _turning_points(line, height)
        close = (turns[1:] - turns[:-1] <= CROWDED) & (line[turns[1:]] == line[turns[:-1]])
        if len(gaps := turns[1:][close]):
            gaps = np.unique((gaps[:, None] + np.arange(-2 * CROWDED, CROWDED)).clip(0, len(u) - 2))
            gaps = gaps[line[gaps] == line[gaps + 1]]
        if not len(gaps) or len(u) + len(gaps) > budget:
            peaks = turns[is_peak][np.argsort(-height[turns[is_peak]])]
            return Peaks(u[peaks], height[peaks], len(u), resolved=not len(gaps))
        new = (u[gaps] + u[gaps + 1]) / 2
        u, line = np.insert(u, gaps + 1, new, axis=0), np.insert(line, gaps + 1, line[gaps])
        height = np.insert(height, gaps + 1, f(new))


def _turning_points(line: Array, height: Array) -> tuple[Array, Array]:
    """Their indices, and which of them are peaks."""
    height = np.maximum(height, -1e300)
    rise, rounding = height[1:] - height[:-1], ROUNDING * abs(height[1:])
    moves = np.flatnonzero((abs(rise) > RIPPLE + rounding) & (line[1:] == line[:-1]))
    up = rise[moves] > 0
    turning = (up[:-1] != up[1:]) & (line[moves[:-1]] == line[moves[1:]])
    return moves[:-1][turning] + 1, up[:-1][turning]
